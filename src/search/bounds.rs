//! Upper bounds on what one worker can serve, and on what a search can score with it.

use super::bisect::Bisection;
use super::evaluator::{Evaluator, MAX_SEARCHED_USERS, Target};
use super::goal::Demand;
use super::sizing::Allowed;
use super::space::{Variant, WorkerConfig};
use crate::deployment::Role;
use crate::ranges::{self, Calibration, ErrorWidths};
use crate::serving::{Conditions, Decoder, Load, Means, Prefiller, Solver, System, Targets};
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

pub struct Bounds<'a> {
    pub evaluator: Evaluator<'a>,
    /// False under `exhaustive`, where no bound rules anything out.
    pub prunes: bool,
    /// What every deployment must meet, once the confidence asked for is allowed for.
    pub limits: Targets,
    pub mean_output: f64,
}

impl<'a> Bounds<'a> {
    pub fn new(evaluator: Evaluator<'a>) -> Self {
        let (question, mut limits) = (evaluator.question, evaluator.goal.targets);
        let prunes = !question.scenario.exhaustive;
        let confident = ranges::bound_targets(&limits, question.predictor.calibration.as_deref());
        // Whatever the confidence, no row misses a target.
        for target in Target::ALL.into_iter().filter(|_| prunes) {
            let both = target.of(&confident).zip(target.of(&limits));
            limits = target.set(limits, both.map(|(a, b)| a.min(b)));
        }
        Self {
            evaluator,
            prunes,
            limits,
            mean_output: question.traffic.mean_output(),
        }
    }

    /// The error ranges to bound the confidence with, if one is asked for.
    pub fn narrowest(
        &self,
        widths: impl FnOnce(Conditions, Option<&Calibration>) -> ErrorWidths,
    ) -> Option<ErrorWidths> {
        let Evaluator { question, goal } = &self.evaluator;
        goal.targets.confidence.filter(|_| self.prunes)?;
        let conditions = self.evaluator.conditions(goal.unit_load());
        Some(widths(
            conditions,
            question.predictor.calibration.as_deref(),
        ))
    }

    /// False if no latencies as high as these meet the targets, with the confidence asked for.
    #[inline]
    pub fn may_meet(&self, widths: Option<&ErrorWidths>, means: &Means) -> bool {
        let (limits, targets) = (&self.limits, &self.evaluator.goal.targets);
        let holds = |limit: Option<Seconds>, value| limit.is_none_or(|limit| value <= limit);
        let may_be_confident = |(widths, confidence): (&ErrorWidths, f64)| {
            widths.best_chance(targets, [means.ttft, means.tpot, means.e2e]) * SLACK >= confidence
        };
        holds(limits.ttft, means.ttft)
            && holds(limits.tpot, means.tpot)
            && holds(limits.e2e, means.e2e)
            && widths.zip(targets.confidence).is_none_or(may_be_confident)
    }

    /// No such worker serves more requests a second within the targets, whatever its partner. It is
    /// zero for a decoding worker that cannot score `floor`.
    pub fn max_rate_bound(&self, variant: &Variant, config: &WorkerConfig, floor: f64) -> f64 {
        if !self.prunes {
            return UNBOUNDED;
        }
        let Evaluator { question, goal } = &self.evaluator;
        let (traffic, front_end) = (&question.traffic, &variant.front_end);
        let station = config.prepared.station(1);
        let on_rank = match goal.demand {
            Demand::MaxUsers => config.max_requests.min(MAX_SEARCHED_USERS),
            _ => config.max_requests,
        };
        let max_users = f64::from(on_rank) * f64::from(config.layout.dp);
        // To find anything at all, a loose bound is enough.
        let width = |share: f64| {
            if goal.first_feasible {
                f64::INFINITY
            } else {
                1.0 + share
            }
        };
        let widths = self.narrowest(|conditions, calibration| {
            ErrorWidths::narrowest_with(variant.worker(config), conditions, calibration)
        });
        let may_meet = |means: &Means| self.may_meet(widths.as_ref(), means);
        let rate = |bound: Means| may_meet(&bound).then_some(bound.requests_per_s.0);
        let may_score = |&rate: &f64| {
            let feed = (config.role == Role::Decode).then_some(UNBOUNDED);
            let score = || self.score_bound(variant, config, rate.min(UNBOUNDED), feed);
            floor == f64::NEG_INFINITY || score().is_some_and(|score| score >= floor)
        };
        match config.role {
            Role::Prefill => {
                let prefiller = Prefiller::new(station.cost, station.policy, front_end, traffic);
                let in_time = |rate: f64| {
                    let ttft = prefiller.ttft(PerSecond(rate));
                    may_meet(&Means {
                        ttft,
                        e2e: ttft,
                        ..INSTANT
                    })
                };
                match in_time(0.0) {
                    false => 0.0,
                    // Arrivals that are dealt to many workers in turn queue less than Poisson ones.
                    true if goal.is_open() => prefiller.capacity().0,
                    true => first_failing_rate(prefiller.capacity().0, in_time),
                }
            }
            Role::Decode => {
                let decoder = Decoder::new(station.cost, station.policy, front_end, traffic);
                let bound = |low, high| rate(decoder.bound(low, high)).filter(may_score);
                highest_bound(max_users, width(0.004), bound).min(UNBOUNDED)
            }
            Role::Aggregated => {
                let system = System {
                    decode: station,
                    prefill: None,
                    front_end: *front_end,
                    router: variant.template.router,
                    offload: variant.template.offload,
                };
                let solver = Solver::new(&system, traffic);
                let bound = |low: f64, high: f64| solver.bound(low as u32..=high as u32);
                if !goal.is_open() {
                    return highest_bound(max_users, width(0.06), |low, high| {
                        rate(bound(low, high)).filter(may_score)
                    });
                }
                // Only a closed loop's TPOT carries over to open arrivals.
                let capacity = solver.capacity().0;
                let decoding = |low, high: f64| {
                    let tpot = bound(low, high).tpot;
                    may_meet(&Means { tpot, ..INSTANT })
                        .then(|| (high / (tpot.0 * (self.mean_output - 1.0))).min(UNBOUNDED))
                        .filter(|rate| may_score(&rate.min(capacity)))
                };
                highest_bound(max_users, width(0.06), decoding).min(capacity)
            }
        }
    }

    /// No deployment that serves this many requests a second at this cost scores more.
    pub fn score_at(&self, rate: f64, cost: f64) -> f64 {
        self.evaluator
            .goal
            .score(rate * self.mean_output * SLACK, cost)
    }

    /// The requests a second that a load sends when the targets hold, by Little's law.
    pub fn min_rate(&self, load: Load) -> f64 {
        let users = match load {
            Load::Rate(rate) => return rate.0,
            Load::Concurrency(users) => f64::from(users),
        };
        let Targets {
            ttft, tpot, e2e, ..
        } = self.limits;
        let by_parts = ttft
            .zip(tpot)
            .map(|(ttft, tpot)| ttft + tpot * self.mean_output);
        let longest = by_parts.into_iter().chain(e2e).map(|limit| limit.0);
        users / longest.fold(f64::INFINITY, f64::min) / SLACK
    }

    /// The fewest decode workers that could carry the load, if each serves at most `max_rate`.
    pub fn min_workers(&self, config: &WorkerConfig, max_rate: f64, load: Load) -> Option<u32> {
        let holds = f64::from(config.max_requests) * f64::from(config.layout.dp);
        let for_memory = match load {
            Load::Concurrency(users) => f64::from(users) / holds,
            Load::Rate(_) => 0.0,
        };
        let workers = (self.min_rate(load) / max_rate).max(for_memory).ceil();
        Allowed::new(&self.evaluator.question.scenario.workers).at_least(workers as u32)
    }

    /// No deployment with this decoding worker scores more; nothing if none is possible. `feed` is
    /// the most requests a second that a GPU of its prefill workers serves, if it has any.
    pub fn score_bound(
        &self,
        variant: &Variant,
        config: &WorkerConfig,
        max_rate: f64,
        feed: Option<f64>,
    ) -> Option<f64> {
        let Evaluator { question, goal } = &self.evaluator;
        let room = variant.room(&question.scenario, goal.budget);
        let (gpus, budget) = (f64::from(config.layout.gpus()), f64::from(room.all));
        let [unit, prefill_unit] = goal.unit_costs(variant);
        if feed == Some(0.0) {
            return None;
        }
        if let Demand::Fixed(load) = goal.demand {
            let workers = f64::from(self.min_workers(config, max_rate, load)?);
            let prefill = feed.map_or(0.0, |feed| (self.min_rate(load) / feed / SLACK).max(1.0));
            let billed = (workers + f64::from(goal.spares)) * gpus + prefill;
            let fits = billed <= budget && prefill <= f64::from(room.prefill);
            return fits.then(|| goal.score(0.0, billed * unit + prefill * (prefill_unit - unit)));
        }
        let affordable = (room.all.saturating_sub(u32::from(feed.is_some()))).min(room.decode)
            / config.layout.gpus();
        let most = f64::from(Allowed::new(&question.scenario.workers).at_most(affordable)?);
        Some(match feed {
            None => self.score_at(most * max_rate, most * gpus * unit),
            Some(feed) if goal.by_cost => {
                self.score_at(1.0, gpus / max_rate * unit + prefill_unit / feed)
            }
            Some(feed) => {
                let balanced = budget / (gpus + max_rate / feed);
                let rate =
                    |workers: f64| (workers * max_rate).min((budget - workers * gpus) * feed);
                let [below, above] = [balanced.floor(), balanced.ceil()]
                    .map(|workers| rate(workers.clamp(1.0, most)));
                self.score_at(below.max(above).min(f64::from(room.prefill) * feed), unit)
            }
        })
    }
}

/// A rate a little above the last at which `holds`, or else `capacity`.
fn first_failing_rate(capacity: f64, holds: impl Fn(f64) -> bool) -> f64 {
    const SHARES: u32 = 1 << 14;
    let rate = |share: u32| capacity * f64::from(share) / f64::from(SHARES);
    let last = Bisection::new(SHARES / 2, SHARES / 2)
        .highest(1..=SHARES - 1, |share| holds(rate(share)).then_some(()));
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
