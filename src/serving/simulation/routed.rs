//! Runs in which the router's choices and the caches' contents matter.
//!
//! Workers then depend on each other, so they are simulated together. A few stand in for many,
//! with their share of the load.

use std::ops::ControlFlow;

use super::measure::{Measurements, Tail};
use super::run::{Run, WarmStart};
use super::slicing::{self, Scaled};
use super::{
    Effort, FEWEST_REQUESTS, MOST_REQUESTS, SATURATED, SATURATION_SEED, Saturation, gaps,
    over_duration,
};
use crate::serving::reuse::ReuseSolver;
use crate::serving::{Load, Means, Outcome, Policy, Router, System, Traffic};
use crate::units::{PerSecond, Seconds};

/// The workers that are simulated at most. A trace's prefixes cannot be thinned with the load, so
/// it takes more, and the length of a finite benchmark bounds its cost.
const WORKERS: u32 = 8;
const SHORT_RUN_WORKERS: u32 = 4;
const TRACE_WORKERS: u32 = 64;
const BENCHMARK_WORKERS: u32 = 512;
/// How far the stand-in's share of the prefill workers may be off. Their speed and caches make up for it.
const PREFILL_ROUNDING: f64 = 0.1;
/// A full run measures a generation of conversations, but within these numbers of requests.
const REQUESTS: (f64, f64) = (6_144.0, 12_288.0);
/// Whatever its share, a run measures this many requests for each user, after a warm-up of some.
const TURNOVERS: f64 = 3.0;
const WARM_UP_TURNOVERS: f64 = 1.5;

pub fn simulate(
    real: &System,
    traffic: &Traffic,
    load: Load,
    seed: u64,
    effort: Effort,
) -> Option<Outcome> {
    let (decoders, prefills) = stand_in(real, traffic, effort);
    let size = f64::from(decoders) / f64::from(real.decode.workers);
    let shrunk = |count: u32| ((f64::from(count) * size).round() as u32).max(1);
    let (mut system, station): (System, _) = (*real, real.prefilling());
    system.decode.workers = decoders;
    let slowdown = f64::from(prefills) / (f64::from(station.workers) * size);
    let cost = Scaled(station.cost, slowdown);
    let policy = Policy {
        cache_tokens: station.policy.cache_tokens / slowdown,
        ..station.policy.clone()
    };
    if let Some((station, _)) = &mut system.prefill {
        (station.workers, station.cost, station.policy) = (prefills, &cost, &policy);
        slicing::slow_intake(&mut system, slowdown);
        system.offload = system.offload / slowdown;
    }
    let mut classes = traffic.classes.to_vec();
    for own in classes
        .iter_mut()
        .filter(|_| real.router == Router::CacheAware)
    {
        own.traffic.prefix_groups = shrunk(own.traffic.prefix_groups);
    }
    let traffic = Traffic {
        classes: classes.into(),
        requests: traffic.requests.map(shrunk),
        // Only a router that reads prompts gives each worker a share of the prefixes.
        prefix_groups: match real.router {
            Router::CacheAware if traffic.mix().is_none() => shrunk(traffic.prefix_groups),
            _ => traffic.prefix_groups,
        },
        ..traffic.clone()
    };
    let experiment = Experiment {
        system: &system,
        traffic: &traffic,
        solver: ReuseSolver::new(&system, &traffic),
        copies: match real.router.has_affinity() {
            true => 1.0,
            false => f64::from(station.workers) / f64::from(system.prefilling().workers),
        },
        seed,
        effort,
    };
    let (outcome, size) = match load {
        Load::Concurrency(users) => (
            experiment.closed_loop(shrunk(users))?,
            f64::from(shrunk(users)) / f64::from(users),
        ),
        Load::Rate(rate) => (experiment.open_arrivals(rate * size)?, size),
    };
    Some(outcome.over(size))
}

/// The decode and prefill workers to simulate.
fn stand_in(real: &System, traffic: &Traffic, effort: Effort) -> (u32, u32) {
    let most = match (traffic.requests, &traffic.trace) {
        (Some(_), _) => BENCHMARK_WORKERS,
        (None, Some(_)) => TRACE_WORKERS,
        (None, None) if effort.share < 1.0 => SHORT_RUN_WORKERS,
        (None, None) => WORKERS,
    };
    let (workers, prefills) = (real.decode.workers, real.prefilling().workers);
    let share = |decoders: u32| f64::from(prefills) * f64::from(decoders) / f64::from(workers);
    let is_enough = |&decoders: &u32| {
        let share = share(decoders);
        share.max(decoders.into()) >= f64::from(most)
            && (share.round() - share).abs() <= share * PREFILL_ROUNDING
    };
    let decoders = (1..workers).find(is_enough).unwrap_or(workers);
    (decoders, share(decoders).round() as u32)
}

struct Experiment<'a> {
    system: &'a System<'a>,
    traffic: &'a Traffic,
    /// Sizes the run and its first population. No result is taken from it.
    solver: ReuseSolver<'a>,
    /// The real workers that each simulated one stands for, under a router without affinity.
    copies: f64,
    seed: u64,
    effort: Effort<'a>,
}

impl Experiment<'_> {
    /// From the steady state of so many users, whose requests take `e2e`.
    fn steady_run(&self, load: Load, users: f64, e2e: Seconds) -> Run {
        let turns = self.traffic.conversations.map_or(1.0, |each| each.turns);
        let wanted = match load {
            Load::Concurrency(_) => (users * turns).clamp(REQUESTS.0, REQUESTS.1),
            Load::Rate(_) => REQUESTS.1,
        };
        let wanted = wanted.max(users * TURNOVERS).min(MOST_REQUESTS);
        let rows = (self.traffic.trace.as_ref()).map(|trace| trace.rows.len() as f64);
        // Each request of a trace counts equally, in whole passes.
        let full = rows.map_or(wanted, |rows| rows * (wanted / rows).round().max(1.0));
        let least = (users * TURNOVERS).clamp(FEWEST_REQUESTS, full);
        let measured = (full * self.effort.share).max(least) as usize;
        let has_users = matches!(load, Load::Concurrency(_)) || turns > 1.0;
        Run {
            warm_up: (users * WARM_UP_TURNOVERS) as usize + measured / 50,
            measured: measured.next_multiple_of(rows.map_or(gaps::GRAIN, |_| 1)),
            ramps_down: false,
            warm_start: Some(WarmStart {
                users: if has_users { users.round() as usize } else { 0 },
                e2e,
            }),
            ..self.cold_run(load, 0)
        }
    }

    fn cold_run(&self, load: Load, requests: u32) -> Run {
        Run {
            copies: self.copies,
            ..Run::cold(load, 1, requests as usize)
        }
    }

    fn closed_loop(&self, users: u32) -> Option<Outcome> {
        let Some(requests) = self.traffic.requests else {
            return self.steady_loop(users, self.seed, self.effort.give_up);
        };
        let users = users.min(requests);
        slicing::fits(self.system, 1, users.into()).then_some(())?;
        let run = self.cold_run(Load::Concurrency(users), requests);
        let mut measurements = Measurements::new(run.measured, self.effort.give_up);
        let duration = run.finish(self.system, self.traffic, self.seed, &mut measurements)?;
        Some(over_duration(measurements, 1, duration))
    }

    fn steady_loop(&self, users: u32, seed: u64, give_up: Option<Tail>) -> Option<Outcome> {
        slicing::fits(self.system, 1, users.into()).then_some(())?;
        let e2e = self.solver.with_users(users).means.e2e;
        let run = self.steady_run(Load::Concurrency(users), users.into(), e2e);
        let mut measurements = Measurements::new(run.measured, give_up);
        run.finish(self.system, self.traffic, seed, &mut measurements)?;
        let pause = self.traffic.mean_pause();
        let rate = |e2e: Seconds| PerSecond(f64::from(users) / (e2e + pause).0);
        Some(measurements.into_outcome(self.traffic.mean_output(), rate))
    }

    /// Stops with the outcome if a queue, once it has formed, would never empty at this rate.
    fn check_capacity(&self, rate: PerSecond) -> ControlFlow<Option<Outcome>> {
        let saturated = || {
            let users = self.solver.saturating_users().ceil() as u32;
            let traffic = &self.traffic.without_priorities();
            let in_order = Experiment {
                traffic,
                solver: ReuseSolver::new(self.system, traffic),
                ..*self
            };
            let outcome = in_order.steady_loop(users, SATURATION_SEED, None);
            outcome.map(Outcome::into_overloaded)
        };
        let own = Saturation::new();
        match (self.effort.saturation.unwrap_or(&own)).get_or_init(saturated) {
            Some(full) if rate < full.requests_per_s * SATURATED => ControlFlow::Continue(()),
            full => ControlFlow::Break(full.clone()),
        }
    }

    /// A full queue evicts the prefixes of those who wait in it, so a saturated deployment may
    /// serve far less than one that keeps up. Its capacity counts only once a queue has formed.
    fn open_arrivals(&self, rate: PerSecond) -> Option<Outcome> {
        /// Where requests all but never meet, longer gaps would only cost the clock its precision.
        const SPARSEST: f64 = 1e-5;
        let (requests, load) = (
            self.traffic.requests,
            Load::Rate(PerSecond(rate.0.max(SPARSEST))),
        );
        let is_played_out = requests.is_some() && self.traffic.is_measured_run;
        let expected = self.solver.at_rate(rate).map(|steady| steady.means);
        let mut is_checked = is_played_out;
        let most = || self.solver.highest_rate(|_| true);
        let expected = expected.or_else(|| Some(most()?.means));
        let Means {
            requests_per_s,
            e2e,
            ..
        } = expected.unwrap_or_else(|| self.solver.with_users(1).means);
        // The solver is not so far off that a run could clear this rate.
        if !is_checked && rate > requests_per_s * 1.5 {
            is_checked = true;
            if let ControlFlow::Break(outcome) = self.check_capacity(rate) {
                return outcome;
            }
        }
        let pause = self
            .traffic
            .conversations
            .map(|_| self.traffic.mean_pause());
        let usual = requests_per_s.0 * e2e.0;
        let users = usual + rate.0 * pause.unwrap_or_default().0;
        let queued = requests.filter(|_| is_played_out).unwrap_or(0);
        slicing::fits(self.system, 1, users + f64::from(queued)).then_some(())?;
        let run = match requests {
            Some(requests) => self.cold_run(load, requests),
            None => self.steady_run(load, users, e2e),
        };
        let suspicious = (usual * 1.5 + 4.0 * usual.sqrt()).max(self.solver.saturating_in_flight());
        let mut measurements = Measurements::new(run.measured, self.effort.give_up);
        let watch = |so_far: &Measurements, in_flight: usize| {
            if so_far.must_miss() {
                return ControlFlow::Break(None);
            }
            if in_flight as f64 > suspicious && !std::mem::replace(&mut is_checked, true) {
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
        // A run may end before a queue that grows slowly is long.
        if played.is_continue()
            && !is_checked
            && rate > requests_per_s
            && measurements.is_slowing_down()
            && let ControlFlow::Break(outcome) = self.check_capacity(rate)
        {
            return outcome;
        }
        match played {
            ControlFlow::Break(outcome) => outcome,
            ControlFlow::Continue(duration) if requests.is_some() => {
                let stretch = (SPARSEST / rate.0).max(1.0);
                Some(over_duration(measurements, 1, duration * stretch))
            }
            ControlFlow::Continue(_) => Some(Outcome {
                utilisation: Some(self.solver.utilisation(rate)),
                ..measurements.into_outcome(self.traffic.mean_output(), |_| rate)
            }),
        }
    }
}
