//! The scheduler simulation: event-driven and seeded.
//!
//! Where requests are dealt to workers in turn and any worker serves them as well, equal slices of
//! a deployment behave alike and only one is simulated. Other runs are in `routed`.

mod fleet;
mod gaps;
mod measure;
mod mix;
mod policy;
mod rank;
mod request;
mod routed;
mod router;
mod run;
mod running;
mod sessions;
mod slicing;
mod source;
mod steps;
mod turns;
mod worker;

use std::ops::ControlFlow;
use std::sync::OnceLock;

use measure::Measurements;
pub use measure::Tail;
use run::Run;
pub use sessions::Turn;
pub use slicing::greatest_common_divisor;

use super::{Load, Means, Outcome, Solver, System, Traffic};
use crate::error::{Error, Result};
use crate::limits;
use crate::units::{PerSecond, Seconds};

/// The requests that a full run measures at least, under open arrivals and in a closed loop.
const OPEN_REQUESTS: f64 = 20_480.0;
const CLOSED_REQUESTS: f64 = 6_000.0;
/// Dealt to this many slices, arrivals are so even that half as many requests do.
const MANY_SLICES: u32 = 16;
/// A run also measures this many times the requests in flight, up to the limit.
const TURNOVERS: f64 = 3.0;
/// The solver knows the population of a pool that only decodes, so that needs less time to settle.
const DISAGGREGATED_TURNOVERS: f64 = 1.5;
const MOST_REQUESTS: f64 = 1_000_000.0;
const FEWEST_REQUESTS: f64 = 200.0;
/// Shortens the runs of prompts that take hundreds of chunks.
const MOST_CHUNKS: f64 = 4_000_000.0;
/// A smaller benchmark is repeated, to average over its lengths.
const BENCHMARK_REQUESTS: usize = 400;
/// Above this share of its capacity, a queue takes longer to settle than any run. The margin also
/// covers the noise of the run that measures the capacity.
const SATURATED: f64 = 0.98;
/// Above this share of the solver's capacity, the simulation finds its own.
const NEAR_CAPACITY: f64 = 0.75;
/// The capacity is measured under one seed, so that all seeds agree on what is an overload.
const SATURATION_SEED: u64 = 0;

/// In requests a second, and in requests in flight.
const SPARSEST: f64 = 1e-5;

/// What a deployment serves with a queue that never empties, once a run has measured it.
pub type Saturation = OnceLock<Option<Outcome>>;

/// How much work a simulation may take.
#[derive(Clone, Copy, Debug)]
pub struct Effort<'a> {
    /// Of a full run's length. A finite benchmark is never shortened.
    pub share: f64,
    /// Stops the run once it is certain to miss one of these.
    pub give_up: Option<Tail>,
    /// Shared by runs of one deployment, traffic and `share`, which then measure it only once.
    pub saturation: Option<&'a Saturation>,
}

impl Effort<'_> {
    pub const FULL: Self = Self {
        share: 1.0,
        give_up: None,
        saturation: None,
    };
}

/// Refuses a deployment whose smallest slice is too large.
pub fn simulate(system: &System, traffic: &Traffic, load: Load, seed: u64) -> Result<Outcome> {
    simulate_in_full(system, traffic, load, seed, None)
}

/// The same, for a caller that keeps the deployment's capacity from run to run.
pub fn simulate_in_full(
    system: &System,
    traffic: &Traffic,
    load: Load,
    seed: u64,
    saturation: Option<&Saturation>,
) -> Result<Outcome> {
    let effort = Effort {
        saturation,
        ..Effort::FULL
    };
    // A run with no limits is never given up, so only its size can stop it.
    simulate_with(system, traffic, load, seed, effort).ok_or_else(|| {
        Error::input(format!(
            "the simulation would hold more than the limit of {} ranks and requests at once; \
             lower the load, or use `--method steady`",
            limits::SIMULATED_AT_ONCE
        ))
    })
}

/// Nothing, if it gave up or is too large.
pub fn simulate_with(
    system: &System,
    traffic: &Traffic,
    load: Load,
    seed: u64,
    effort: Effort,
) -> Option<Outcome> {
    let outcome = match system.is_routed(traffic) {
        true => routed::simulate(system, traffic, load, seed, effort),
        false => in_slices(system, traffic, load, seed, effort),
    }?;
    Some(Outcome {
        front_end_capacity: system.front_end_capacity(traffic),
        prefill: (system.prefill).and_then(|_| Solver::new(system, traffic).prefill_limits()),
        ..outcome.with_classes_of(traffic)
    })
}

fn in_slices(
    system: &System,
    traffic: &Traffic,
    load: Load,
    seed: u64,
    effort: Effort,
) -> Option<Outcome> {
    slicing::with_small_slices(
        system,
        traffic,
        load,
        effort.share < 1.0,
        |system, traffic, load| {
            let experiment = Experiment {
                system,
                traffic,
                solver: Solver::new(system, traffic),
                seed,
                effort,
            };
            match (load, traffic.requests) {
                (Load::Concurrency(users), Some(requests)) => {
                    experiment.benchmark(users.min(requests), requests)
                }
                (Load::Concurrency(users), None) => {
                    experiment.closed_loop(users, seed, effort.give_up)
                }
                (Load::Rate(rate), _) => experiment.open_arrivals(rate),
            }
        },
    )
}

struct Experiment<'a> {
    system: &'a System<'a>,
    traffic: &'a Traffic,
    /// Sizes the run and its first population. No result is taken from it.
    solver: Solver<'a>,
    seed: u64,
    effort: Effort<'a>,
}

impl Experiment<'_> {
    fn slices(&self, counts: &[u32]) -> u32 {
        slicing::slices(self.system, counts)
    }

    fn check_size(&self, slices: u32, in_flight: impl Into<f64>) -> Option<()> {
        slicing::fits(self.system, slices, in_flight.into()).then_some(())
    }

    /// A run from the steady state that `means` describe, which measures at least `requests`.
    fn steady_run(&self, load: Load, slices: u32, means: Means, requests: f64) -> Run {
        let in_slice =
            |time: Seconds| (means.requests_per_s.0 * time.0 / f64::from(slices)).round();
        let in_flight = in_slice(means.e2e);
        let station = self.system.prefilling();
        let chunks = self.traffic.mean_input() / f64::from(station.policy.token_budget);
        let trace = self
            .traffic
            .trace
            .as_ref()
            .map(|trace| trace.rows.len() as f64);
        let turnovers = self
            .system
            .prefill
            .map_or(TURNOVERS, |_| DISAGGREGATED_TURNOVERS);
        let least = requests.min(MOST_CHUNKS / chunks);
        // It grows by doubling, so that nearby loads have runs of one length, and so the same gaps.
        let doublings = (in_flight * turnovers / least).log2().ceil().max(0.0);
        let wanted = (least * doublings.exp2()).min(MOST_REQUESTS);
        // Each request of a trace counts equally, in whole passes.
        let full = trace.map_or(wanted, |rows| rows * (wanted / rows).round().max(1.0));
        let turnover = in_flight * (self.effort.share * TURNOVERS).min(1.0);
        let measured = (full * self.effort.share)
            .max(FEWEST_REQUESTS)
            .max(turnover.min(MOST_REQUESTS));
        let grain = if trace.is_some() { 1 } else { gaps::GRAIN };
        Run {
            under_way: in_slice(means.e2e - means.ttft).min(in_flight) as usize,
            // The users who start together in the queue are never measured.
            warm_up: (turnover.max(in_slice(means.ttft)) + measured / 50.0) as usize,
            measured: (measured as usize).next_multiple_of(grain),
            ramps_down: false,
            ..Run::cold(load, slices, 0)
        }
    }

    fn play(&self, run: Run, seed: u64, measurements: &mut Measurements) -> Option<Seconds> {
        run.finish(self.system, self.traffic, seed, measurements)
    }

    fn benchmark(&self, users: u32, requests: u32) -> Option<Outcome> {
        let is_random = self.traffic.trace.is_none();
        let slices = if is_random {
            self.slices(&[users, requests])
        } else {
            1
        };
        self.check_size(slices, users)?;
        let run = Run::cold(Load::Concurrency(users), slices, requests as usize);
        let varies = is_random && self.traffic.length_floor < 1.0;
        let repeats = if varies {
            BENCHMARK_REQUESTS.div_ceil(run.measured)
        } else {
            1
        };
        let mut measurements = Measurements::new(run.measured * repeats, self.effort.give_up);
        let seeds = (0..repeats as u64).map(|repeat| self.seed.wrapping_add(repeat << 32));
        let duration = seeds
            .map(|seed| self.play(run, seed, &mut measurements))
            .sum::<Option<Seconds>>()?;
        Some(over_duration(measurements, slices, duration))
    }

    fn closed_loop(&self, users: u32, seed: u64, give_up: Option<Tail>) -> Option<Outcome> {
        let run = self.steady_run(
            Load::Concurrency(users),
            self.slices(&[users]),
            self.solver.means(users),
            CLOSED_REQUESTS,
        );
        self.check_size(run.slices, users)?;
        let mut measurements = Measurements::new(run.measured, give_up);
        self.play(run, seed, &mut measurements)?;
        // Little's law, which has no edges of a window to add noise.
        Some(
            measurements.into_outcome(self.traffic.mean_output(), |e2e| {
                PerSecond(f64::from(users) / e2e.0)
            }),
        )
    }

    fn saturated(&self) -> Option<Outcome> {
        let (slices, users) = (self.slices(&[]), self.solver.saturating_users());
        let in_slice = (users / f64::from(slices)).ceil() as u32;
        let traffic = &self.traffic.without_priorities();
        let in_order = Experiment {
            traffic,
            solver: Solver::new(self.system, traffic),
            ..*self
        };
        in_order
            .closed_loop(
                in_slice.min(u32::MAX / slices) * slices,
                SATURATION_SEED,
                None,
            )
            .map(Outcome::into_overloaded)
    }

    /// Stops with the outcome if the deployment serves less than `rate` even with a queue that never
    /// empties, and with none if that run is too large.
    fn check_capacity(&self, rate: PerSecond) -> ControlFlow<Option<Outcome>> {
        let own = Saturation::new();
        match self
            .effort
            .saturation
            .unwrap_or(&own)
            .get_or_init(|| self.saturated())
        {
            Some(saturated) if rate < saturated.requests_per_s * SATURATED => {
                ControlFlow::Continue(())
            }
            saturated => ControlFlow::Break(saturated.clone()),
        }
    }

    fn open_arrivals(&self, rate: PerSecond) -> Option<Outcome> {
        let capacity = self.solver.capacity();
        let played_out = self
            .traffic
            .requests
            .filter(|_| self.traffic.is_measured_run);
        let is_near = rate >= capacity * NEAR_CAPACITY;
        // Most runs that may be given up are, and then the capacity need never be measured.
        let is_known = (self.effort.saturation).is_some_and(|kept| kept.get().is_some());
        let is_put_off = self.effort.give_up.is_some() && rate < capacity && !is_known;
        let mut is_checked = (is_near && !is_put_off) || played_out.is_some();
        if is_checked
            && played_out.is_none()
            && let ControlFlow::Break(outcome) = self.check_capacity(rate)
        {
            return outcome;
        }
        // Near the capacity a population takes many lifetimes to build up, so it starts in full.
        let expected = self
            .solver
            .at_rate(PerSecond(rate.0.min(capacity.0 * SATURATED)));
        let expected = expected.unwrap_or_else(|| self.solver.means(1));
        // Where requests all but never meet, longer gaps would only cost the clock its precision.
        let sparsest = f64::from(self.slices(&[])) * SPARSEST / expected.e2e.0.max(1.0);
        let hurry = (sparsest / rate.0).max(1.0);
        let run = self.open_run(rate * hurry, expected);
        let usual = expected.requests_per_s.0 * expected.e2e.0 / f64::from(run.slices);
        let queued =
            played_out.map_or(0.0, |all| f64::from(all) * (1.0 - capacity / rate).max(0.0));
        self.check_size(run.slices, usual * f64::from(run.slices) + queued)?;
        let suspicious =
            (usual * 1.5 + 4.0 * usual.sqrt() + (run.measured as f64).sqrt() / 2.0) as usize;
        let mut measurements = Measurements::new(run.measured, self.effort.give_up);
        let watch = |so_far: &Measurements, in_flight: usize| {
            if so_far.must_miss() {
                return ControlFlow::Break(None);
            }
            if in_flight > suspicious && !std::mem::replace(&mut is_checked, true) {
                return self.check_capacity(rate);
            }
            ControlFlow::Continue(())
        };
        let played = run.play(
            self.system,
            self.traffic,
            self.seed,
            &mut measurements,
            watch,
        );
        if played.is_continue()
            && is_near
            && !is_checked
            && let ControlFlow::Break(outcome) = self.check_capacity(rate)
        {
            return outcome;
        }
        match played {
            ControlFlow::Break(outcome) => outcome,
            ControlFlow::Continue(duration) if self.traffic.requests.is_some() => {
                Some(over_duration(measurements, run.slices, duration * hurry))
            }
            ControlFlow::Continue(_) => Some(Outcome {
                utilisation: Some(rate / capacity),
                ..measurements.into_outcome(self.traffic.mean_output(), |_| rate)
            }),
        }
    }

    fn open_run(&self, rate: PerSecond, expected: Means) -> Run {
        let load = Load::Rate(rate);
        let rows = self.traffic.trace.as_ref().map(|trace| trace.rows.len());
        match (self.traffic.requests, rows) {
            (Some(requests), None) => Run::cold(load, self.slices(&[requests]), requests as usize),
            (Some(requests), Some(_)) => Run::cold(load, 1, requests as usize),
            (None, _) => {
                let slices = self.slices(&[]);
                let is_even = rows.is_none()
                    && self.traffic.burstiness * f64::from(slices) >= f64::from(MANY_SLICES);
                self.steady_run(
                    load,
                    slices,
                    expected,
                    OPEN_REQUESTS / if is_even { 2.0 } else { 1.0 },
                )
            }
        }
    }
}

fn over_duration(measurements: Measurements, slices: u32, duration: Seconds) -> Outcome {
    let count = measurements.count() as f64;
    let mean_output = measurements.output_tokens / count;
    measurements.into_outcome(mean_output, |_| {
        PerSecond(count * f64::from(slices) / duration.0)
    })
}
