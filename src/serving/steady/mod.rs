//! The steady-state solver: closed-form, and free of noise. docs/internals/solver.md derives it.

mod aggregated;
mod benchmark;
mod convoy;
mod decoder;
mod disaggregated;
mod open_loop;
mod prefiller;
mod prompts;
mod step_mix;

use std::ops::RangeInclusive;

use aggregated::Aggregated;
pub use decoder::Decoder;
use disaggregated::Disaggregated;
pub use prefiller::Prefiller;

use super::outcome::PrefillLimits;
use super::{FrontEnd, Load, Method, Outcome, Spread, Station, System, Traffic};
use crate::units::{PerSecond, Seconds};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Means {
    pub requests_per_s: PerSecond,
    pub ttft: Seconds,
    pub tpot: Seconds,
    pub e2e: Seconds,
}

impl Means {
    fn on(self, workers: u32) -> Self {
        Self {
            requests_per_s: self.requests_per_s * f64::from(workers),
            ..self
        }
    }

    fn best(self, other: Self) -> Self {
        Self {
            requests_per_s: PerSecond(self.requests_per_s.0.max(other.requests_per_s.0)),
            ttft: self.ttft.min(other.ttft),
            tpot: self.tpot.min(other.tpot),
            e2e: self.e2e.min(other.e2e),
        }
    }

    /// Keeps a bound a bound through rounding.
    fn with_slack(self) -> Self {
        const KEPT: f64 = 1.0 - 1e-9;
        Self {
            requests_per_s: self.requests_per_s / KEPT,
            ttft: self.ttft * KEPT,
            tpot: self.tpot * KEPT,
            e2e: self.e2e * KEPT,
        }
    }
}

/// A deployment and its traffic, ready to be solved at many loads. It allocates nothing, and
/// describes the steady state even if the traffic is a finite benchmark.
#[derive(Clone, Copy)]
pub struct Solver<'a> {
    serving: Serving<'a>,
    decode: Station<'a>,
    front_end: FrontEnd,
    front_end_capacity: PerSecond,
    traffic: &'a Traffic,
}

#[derive(Clone, Copy)]
enum Serving<'a> {
    Aggregated(Aggregated<'a>),
    Disaggregated(Disaggregated<'a>),
}

impl<'a> Solver<'a> {
    pub fn new(system: &System<'a>, traffic: &'a Traffic) -> Self {
        let serving = match system.prefill {
            None => Serving::Aggregated(Aggregated::new(system.decode, &system.front_end, traffic)),
            Some((prefill, transfer)) => {
                Serving::Disaggregated(Disaggregated::new(system, prefill, transfer, traffic))
            }
        };
        Self {
            serving,
            decode: system.decode,
            front_end: system.front_end,
            front_end_capacity: system.front_end_capacity(traffic),
            traffic,
        }
    }

    fn on_each(&self, total: impl Into<f64>) -> f64 {
        total.into() / f64::from(self.decode.workers)
    }

    /// Under a closed loop of `concurrency` users over all workers.
    pub fn means(&self, concurrency: u32) -> Means {
        match &self.serving {
            Serving::Aggregated(worker) => worker
                .means(self.on_each(concurrency))
                .on(self.decode.workers),
            Serving::Disaggregated(pair) => pair.means(concurrency.into()),
        }
    }

    /// No concurrency in the range has a lower latency or a higher rate.
    pub fn bound(&self, concurrencies: RangeInclusive<u32>) -> Means {
        let (low, high) = concurrencies.into_inner();
        match &self.serving {
            Serving::Aggregated(worker) => worker
                .bound(self.on_each(low), self.on_each(high))
                .on(self.decode.workers),
            Serving::Disaggregated(pair) => pair.bound(low.into(), high.into()),
        }
    }

    /// No closed loop that serves this rate or more has a lower TTFT.
    pub fn least_ttft(&self, rate: PerSecond) -> Seconds {
        match &self.serving {
            Serving::Aggregated(worker) => worker.delay + worker.intake,
            Serving::Disaggregated(pair) => pair.ttft(rate, 1.0),
        }
    }

    /// No closed loop does better that serves `rate` or more, and so has a [`Self::least_ttft`] of
    /// `ttft`, with from `low` to `high` requests decoding on each worker. The rate that it returns
    /// is one worker's, and its `e2e` leaves out the TTFT.
    pub fn decode_bound(&self, rate: PerSecond, ttft: Seconds, low: f64, high: f64) -> Means {
        match &self.serving {
            Serving::Aggregated(worker) => Means {
                ttft,
                ..worker.decoder.bound(low, high)
            },
            Serving::Disaggregated(pair) => pair.decode_bound(rate, ttft, low, high),
        }
    }

    /// The rate of open arrivals from which the deployment is overloaded.
    pub fn capacity(&self) -> PerSecond {
        match &self.serving {
            Serving::Aggregated(worker) => {
                let each = worker.capacity().0.min(self.own_prefiller().capacity().0);
                PerSecond(each) * f64::from(self.decode.workers)
            }
            Serving::Disaggregated(pair) => pair.capacity(),
        }
    }

    /// Under open arrivals; nothing if they overload it.
    pub fn at_rate(&self, rate: PerSecond) -> Option<Means> {
        if rate >= self.capacity() {
            return None;
        }
        let variability = self
            .traffic
            .trace
            .as_ref()
            .map_or(1.0 / self.traffic.burstiness, |trace| trace.variability);
        Some(match &self.serving {
            Serving::Aggregated(worker) => {
                // Dealing arrivals in turn evens out each worker's gaps.
                let (each, variability) =
                    (PerSecond(self.on_each(rate.0)), self.on_each(variability));
                let alone = self.own_prefiller().ttft_under(each, variability);
                Means {
                    requests_per_s: rate,
                    ..worker.at_rate(each, variability, alone)
                }
            }
            Serving::Disaggregated(pair) => pair.at_rate(rate, variability),
        })
    }

    pub(super) fn prefill_limits(&self) -> Option<PrefillLimits> {
        match &self.serving {
            Serving::Aggregated(_) => None,
            Serving::Disaggregated(pair) => Some(PrefillLimits {
                capacity: pair.prefill_capacity(),
                idle_ttft: pair.ttft(PerSecond(0.0), 1.0),
            }),
        }
    }

    fn own_prefiller(&self) -> Prefiller {
        Prefiller::new(
            self.decode.cost,
            self.decode.policy,
            &self.front_end,
            self.traffic,
        )
    }

    fn benchmark(&self, concurrency: u32, requests: u32) -> Means {
        let users = concurrency.min(requests);
        match &self.serving {
            Serving::Aggregated(worker) => {
                let (users, requests) = (self.on_each(users), self.on_each(requests));
                benchmark::benchmark(worker, users, requests).on(self.decode.workers)
            }
            Serving::Disaggregated(pair) => pair.benchmark(users.into(), requests.into()),
        }
    }

    /// The users who fill every slot to run, and leave a queue.
    pub(super) fn saturating_users(&self) -> f64 {
        let (slots, prefill) = match &self.serving {
            Serving::Aggregated(worker) => (worker.most_running, 0.0),
            Serving::Disaggregated(pair) => {
                let rate = pair.capacity();
                let decode = pair.at_rate(rate * 0.99, 1.0);
                // Prefill workers that may be the limit need one full batch running and one waiting.
                let may_bind = f64::from(pair.prefill_capacity() < rate * 1.25);
                let backlog = may_bind * 2.0 * pair.prefiller.full_batch() * pair.prefill_workers;
                (
                    self.on_each(rate.0 * (decode.e2e - decode.ttft).0),
                    rate.0 * decode.ttft.0 + backlog,
                )
            }
        };
        (slots * 1.5 + 4.0) * f64::from(self.decode.workers) + prefill
    }

    fn outcome(&self, means: Means, users: f64) -> Outcome {
        let rate = means.requests_per_s;
        let (running, prefill_running, decode_steps, prefill_steps) = match &self.serving {
            Serving::Aggregated(worker) => {
                let users = self.on_each(users);
                (
                    users.min(worker.most_running),
                    0,
                    worker.typical_steps(users),
                    Vec::new(),
                )
            }
            Serving::Disaggregated(Disaggregated {
                prefiller,
                decoder,
                prefill_workers,
                ..
            }) => {
                let decoding = self
                    .on_each(users * ((means.e2e - means.ttft) / means.e2e))
                    .min(decoder.most_running);
                let each = rate / *prefill_workers;
                (
                    decoding,
                    prefiller.running(each),
                    vec![decoder.typical_step(decoding)],
                    vec![prefiller.typical_step(each)],
                )
            }
        };
        Outcome {
            method: Method::Steady,
            overloaded: false,
            utilisation: None,
            front_end_capacity: self.front_end_capacity,
            prefill: self.prefill_limits(),
            requests_per_s: rate,
            output_tokens_per_s: rate * self.traffic.mean_output(),
            ttft: Spread::of_mean(means.ttft),
            tpot: Spread::of_mean(means.tpot),
            e2e: Spread::of_mean(means.e2e),
            running: ((running / f64::from(self.decode.policy.ranks) - 1e-6).ceil() as u32).max(1),
            prefill_running,
            decode_steps,
            prefill_steps,
            reuse: Default::default(),
            classes: Vec::new(),
        }
    }
}

pub fn solve(system: &System, traffic: &Traffic, load: Load) -> Outcome {
    crate::cancel::checkpoint();
    let solver = Solver::new(system, traffic);
    match (load, traffic.requests) {
        (Load::Concurrency(users), None) => solver.outcome(solver.means(users), users.into()),
        (Load::Concurrency(users), Some(requests)) => solver.outcome(
            solver.benchmark(users, requests),
            users.min(requests).into(),
        ),
        (Load::Rate(rate), _) => match solver.at_rate(rate) {
            Some(means) => Outcome {
                utilisation: traffic.requests.is_none().then(|| rate / solver.capacity()),
                ..solver.outcome(means, rate.0 * means.e2e.0)
            },
            None => {
                let users = solver.saturating_users().ceil();
                let saturated = Means {
                    requests_per_s: solver.capacity(),
                    ..solver.means(users as u32)
                };
                solver.outcome(saturated, users).into_overloaded()
            }
        },
    }
}

/// Narrows a range to a point where `below` stops holding, and returns its two sides.
fn bisect(mut low: f64, mut high: f64, below: impl Fn(f64) -> bool) -> (f64, f64) {
    const PRECISION: f64 = 1e-5;
    const MOST_STEPS: u32 = 100;
    for _ in 0..MOST_STEPS {
        if high - low <= high * PRECISION {
            break;
        }
        let middle = low.midpoint(high);
        if below(middle) {
            low = middle;
        } else {
            high = middle;
        }
    }
    (low, high)
}

/// The mean wait for one server, by Kingman's formula: exact for Poisson arrivals.
fn queueing(rate: PerSecond, service: Seconds, variability: f64) -> Seconds {
    let load = rate.0 * service.0;
    if load >= 1.0 {
        return Seconds(f64::INFINITY);
    }
    service * (load * variability / (2.0 * (1.0 - load)))
}
