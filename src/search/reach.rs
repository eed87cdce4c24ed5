//! Upper bounds on what one worker can serve, and on what a search can score with it.

use super::goal::Demand;
use super::judge::Judge;
use super::ladder::{Probe, highest};
use super::space::{Side, Variant};
use super::users::SEARCHED_USERS;
use crate::deployment::Role;
use crate::ranges::Spreads;
use crate::serving::{Decoder, Load, Means, Prefiller, Solver, System};
use crate::units::{PerSecond, Seconds};

/// Stands for no bound, and stays finite in products.
const UNBOUNDED: f64 = 1e30;
/// Keeps a bound a bound through rounding.
pub const SLACK: f64 = 1.0 + 1e-7;

const INSTANT: Means = Means {
    requests_per_s: PerSecond(0.0),
    ttft: Seconds::ZERO,
    tpot: Seconds::ZERO,
    e2e: Seconds::ZERO,
};

/// A rate a little above the last at which `holds`, or else `capacity`.
fn least_that_fails(capacity: f64, holds: impl Fn(f64) -> bool) -> f64 {
    const SHARES: u32 = 1 << 14;
    let rate = |share: u32| capacity * f64::from(share) / f64::from(SHARES);
    let probe = Probe {
        start: SHARES / 2,
        stride: SHARES / 2,
        precision: 1,
    };
    let last = highest(1..=SHARES - 1, probe, |share| {
        holds(rate(share)).then_some(())
    });
    rate(last.map_or(0, |(share, ())| share) + 1)
}

/// The highest of the bounds on ranges of load, splitting the leading range until it is narrow.
fn highest_bound(most: f64, narrow: f64, bound: impl Fn(f64, f64) -> Option<f64>) -> f64 {
    let mut ranges: Vec<(f64, f64, f64)> =
        Vec::from_iter(bound(1.0, most).map(|rate| (rate, 1.0, most)));
    while let Some(leader) = (0..ranges.len()).max_by(|&a, &b| ranges[a].0.total_cmp(&ranges[b].0))
    {
        let (rate, low, high) = ranges.swap_remove(leader);
        if high <= (low * narrow).max(low + 1.0) {
            return rate;
        }
        let middle = (low * high).sqrt().round().clamp(low + 1.0, high - 1.0);
        for (low, high) in [(low, middle), (middle, high)] {
            ranges.extend(bound(low, high).map(|rate| (rate, low, high)));
        }
    }
    0.0
}

impl Judge<'_> {
    /// No such worker serves more requests a second within the targets, whatever its partner.
    pub fn reach(&self, variant: &Variant, side: &Side) -> f64 {
        if self.exhaustive {
            return UNBOUNDED;
        }
        let (traffic, front_end) = (&self.question.traffic, &variant.front_end);
        let station = side.prepared.station(1);
        let on_rank = if self.goal.searches_users() {
            side.room.min(SEARCHED_USERS)
        } else {
            side.room
        };
        let most = f64::from(on_rank) * f64::from(side.layout.dp);
        let narrow = |width: f64| {
            if self.goal.any {
                f64::INFINITY
            } else {
                1.0 + width
            }
        };
        let worker = variant.worker(side);
        let spreads = self.narrowest(|conditions, calibration| {
            Spreads::narrowest_with(worker, conditions, calibration)
        });
        let may_hold = |means: &Means| self.may_hold(spreads.as_ref(), means);
        let rate = |bound: Means| may_hold(&bound).then_some(bound.requests_per_s.0);
        match side.role {
            Role::Prefill => {
                let prefiller = Prefiller::new(station.cost, station.policy, front_end, traffic);
                let in_time = |rate: f64| {
                    let ttft = prefiller.ttft(PerSecond(rate));
                    may_hold(&Means {
                        ttft,
                        e2e: ttft,
                        ..INSTANT
                    })
                };
                match in_time(0.0) {
                    false => 0.0,
                    // Arrivals that are dealt to many workers in turn queue less than Poisson ones.
                    true if self.goal.is_open() => prefiller.capacity().0,
                    true => least_that_fails(prefiller.capacity().0, in_time),
                }
            }
            Role::Decode => {
                let decoder = Decoder::new(station.cost, station.policy, front_end, traffic);
                highest_bound(most, narrow(0.004), |low, high| {
                    rate(decoder.bound(low, high))
                })
                .min(UNBOUNDED)
            }
            Role::Aggregated => {
                let solver = Solver::new(
                    &System {
                        decode: station,
                        prefill: None,
                        front_end: *front_end,
                    },
                    traffic,
                );
                let bound = |low: f64, high: f64| solver.bound(low as u32..=high as u32);
                if !self.goal.is_open() {
                    return highest_bound(most, narrow(0.06), |low, high| rate(bound(low, high)));
                }
                // Only a closed loop's TPOT carries over to open arrivals.
                let decoding = |low, high: f64| {
                    let tpot = bound(low, high).tpot;
                    let in_time = may_hold(&Means { tpot, ..INSTANT });
                    in_time
                        .then(|| (high / (tpot.0 * (traffic.mean_output() - 1.0))).min(UNBOUNDED))
                };
                highest_bound(most, narrow(0.06), decoding).min(solver.capacity().0)
            }
        }
    }

    /// An upper bound on the output of this many requests a second.
    pub fn tokens(&self, rate: f64) -> f64 {
        rate * self.mean_output * SLACK
    }

    /// The requests a second that a load sends when the targets hold.
    pub fn least_rate(&self, load: Load) -> f64 {
        let users = match load {
            Load::Rate(rate) => return rate.0,
            Load::Concurrency(users) => f64::from(users),
        };
        let limits = &self.limits;
        let by_parts = limits
            .ttft
            .zip(limits.tpot)
            .map(|(ttft, tpot)| ttft + tpot * self.mean_output);
        let longest = by_parts
            .into_iter()
            .chain(limits.e2e)
            .map(|limit| limit.0)
            .fold(f64::INFINITY, f64::min);
        users / longest / SLACK
    }

    /// The fewest decode workers that could carry the load.
    pub fn least_workers(&self, side: &Side, reach: f64, load: Load) -> Option<u32> {
        let to_hold = match load {
            Load::Concurrency(users) => {
                f64::from(users) / (f64::from(side.room) * f64::from(side.layout.dp))
            }
            Load::Rate(_) => 0.0,
        };
        self.workers()
            .at_least((self.least_rate(load) / reach).max(to_hold).ceil() as u32)
    }

    /// No deployment with this decoding worker scores more; nothing if none is possible. `feed` is
    /// the most requests a second that a GPU of its prefill workers serves, if it has any.
    pub fn ceiling(
        &self,
        variant: &Variant,
        side: &Side,
        reach: f64,
        feed: Option<f64>,
    ) -> Option<f64> {
        let goal = &self.goal;
        let (gpus, budget) = (f64::from(side.layout.gpus()), f64::from(goal.budget));
        let unit = goal.unit_cost(variant.price);
        if feed == Some(0.0) {
            return None;
        }
        if let Demand::Exactly(load) = goal.demand {
            let workers =
                f64::from(self.least_workers(side, reach, load)?) + f64::from(goal.spares);
            let billed = workers * gpus
                + feed.map_or(0.0, |feed| (self.least_rate(load) / feed / SLACK).max(1.0));
            return (billed <= budget).then(|| goal.score(0.0, billed * unit));
        }
        let most = f64::from(
            self.workers()
                .at_most((goal.budget - u32::from(feed.is_some())) / side.layout.gpus())?,
        );
        Some(match feed {
            None => goal.score(self.tokens(most * reach), most * gpus * unit),
            Some(feed) if goal.by_cost => {
                goal.score(self.tokens(1.0), (gpus / reach + 1.0 / feed) * unit)
            }
            Some(feed) => {
                let balanced = budget / (gpus + reach / feed);
                let rate = |workers: f64| (workers * reach).min((budget - workers * gpus) * feed);
                let [below, above] = [balanced.floor(), balanced.ceil()]
                    .map(|workers| rate(workers.clamp(1.0, most)));
                goal.score(self.tokens(below.max(above)), unit)
            }
        })
    }
}
