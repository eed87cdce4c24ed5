//! Cutting a deployment into equal slices, of which one is simulated.

use crate::limits;
use crate::serving::{Load, Outcome, Ranks, Solver, StepCost, System, Traffic};
use crate::units::Seconds;

/// A slice with more workers than this is replaced by a smaller one of nearly its proportions.
const EXACT_WORKERS: u32 = 8;
/// The same for a finite benchmark, whose length bounds its cost.
const EXACT_BENCHMARK_WORKERS: u32 = 512;
/// How far such a slice's share of the prefill workers may be off. Their speed makes up for it.
const PREFILL_ROUNDING: f64 = 0.03;
/// Short runs only guide a search. They round further, and most where workers are costly to run.
const SHORT_RUN_ROUNDING: f64 = 0.06;
const CROWDED_SHORT_RUN_ROUNDING: f64 = 0.15;
const CROWDED_USERS: f64 = 1000.0;
/// The same for users and requests. A closed loop turns each user too many into queueing.
const LOAD_ROUNDING: f64 = 0.001;

pub fn greatest_common_divisor(a: u32, b: u32) -> u32 {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}

/// The most equal parts that the workers and all these counts divide into.
pub fn slices(system: &System, counts: &[u32]) -> u32 {
    let prefill = system.prefill.map(|(station, _)| station.workers);
    counts
        .iter()
        .copied()
        .chain(prefill)
        .fold(system.decode.workers, greatest_common_divisor)
}

/// Whether a slice can be held, when so many requests are in flight in the whole.
pub fn fits(system: &System, slices: u32, in_flight: f64) -> bool {
    let stations = system
        .prefill
        .iter()
        .map(|(station, _)| station)
        .chain([&system.decode]);
    let ranks: f64 = stations
        .map(|station| f64::from(station.workers) * f64::from(station.policy.ranks))
        .sum();
    (ranks + in_flight) / f64::from(slices) <= f64::from(limits::SIMULATED_AT_ONCE)
}

/// A step cost that takes a multiple of another's time.
pub struct Scaled<'a>(pub &'a dyn StepCost, pub f64);

impl StepCost for Scaled<'_> {
    fn time(&self, step: &[Ranks]) -> Seconds {
        self.0.time(step) * self.1
    }

    fn least_time(&self, step: &[Ranks]) -> Seconds {
        self.0.least_time(step) * self.1
    }
}

/// Runs `simulate` on the system or, if its counts have no large common factor, on one of about its
/// size that divides into small slices. Every worker there is as busy as in the real one.
pub fn with_small_slices(
    real: &System,
    traffic: &Traffic,
    load: Load,
    is_short: bool,
    simulate: impl FnOnce(&System, &Traffic, Load) -> Option<Outcome>,
) -> Option<Outcome> {
    let workers = real.decode.workers;
    let prefills = real.prefill.map_or(0, |(station, _)| station.workers);
    let users = match load {
        Load::Concurrency(users) => users,
        Load::Rate(_) => 0,
    };
    let requests = traffic.requests.unwrap_or(0);
    let exact_slices = slices(real, &[users, requests]);
    let most = traffic
        .requests
        .map_or(EXACT_WORKERS, |_| EXACT_BENCHMARK_WORKERS);
    let share =
        |count: u32, decoders: u32| f64::from(count) * f64::from(decoders) / f64::from(workers);
    let is_near_whole =
        |share: f64, rounding: f64| (share.round() - share).abs() <= share * rounding;
    let on_worker = || Solver::new(real, traffic).saturating_users() / f64::from(workers);
    let rounding = match is_short && prefills > 0 {
        false => PREFILL_ROUNDING,
        true if on_worker() < CROWDED_USERS => SHORT_RUN_ROUNDING,
        true => CROWDED_SHORT_RUN_ROUNDING,
    };
    let decoders = (1..=workers / exact_slices / 2).find(|&decoders| {
        is_near_whole(share(prefills, decoders), rounding)
            && is_near_whole(share(users, decoders), LOAD_ROUNDING)
            && is_near_whole(share(requests, decoders), LOAD_ROUNDING)
    });
    let Some(decoders) = decoders.filter(|_| (workers + prefills) / exact_slices > most) else {
        return simulate(real, traffic, load);
    };
    let slices = (workers + decoders / 2) / decoders;
    let rounded = |count: u32| share(count, decoders).round() as u32 * slices;
    let size = f64::from(rounded(workers)) / f64::from(workers);
    let slowdown = f64::from(rounded(prefills)) / (f64::from(prefills) * size);
    let cost = real
        .prefill
        .map(|(station, _)| Scaled(station.cost, slowdown));
    let mut system: System = *real;
    system.decode.workers = rounded(workers);
    if let Some(((station, _), cost)) = system.prefill.as_mut().zip(cost.as_ref()) {
        (station.workers, station.cost) = (rounded(prefills), cost);
        slow_intake(&mut system, slowdown);
    }
    let traffic = Traffic {
        requests: traffic.requests.map(rounded),
        ..traffic.clone()
    };
    let load = match load {
        Load::Concurrency(users) => Load::Concurrency(rounded(users)),
        Load::Rate(rate) => Load::Rate(rate * size),
    };
    Some(simulate(&system, &traffic, load)?.over(size))
}

/// Slows the front ends and the links of the prefill workers, as their steps have been.
pub fn slow_intake(system: &mut System, slowdown: f64) {
    if let Some((_, transfer)) = &mut system.prefill {
        transfer.bandwidth = transfer.bandwidth / slowdown;
    }
    system.front_end.per_request = system.front_end.per_request * slowdown;
    system.front_end.per_prompt_token = system.front_end.per_prompt_token * slowdown;
}
