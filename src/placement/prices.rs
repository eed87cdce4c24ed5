//! The shadow prices that give the highest bound, by subgradient ascent.

use rayon::prelude::*;

use super::bound::{Alone, Prices, Splits, by_hour, worth_of_owned};
use super::layouts::{Choice, Layouts};
use super::problem::{Inventory, Problem, Service, Work};

/// At the first step and the last. A price changes by this share of its typical size for an excess
/// that is worth as much as the whole fleet.
const PRICE_STEPS: (f64, f64) = (0.7, 0.015);
pub const SPLIT_STEPS: (f64, f64) = (0.1, 0.005);
/// The share of the last direction that the next keeps.
const MOMENTUM: f64 = 0.7;
/// How often every choice of layouts is priced. In between, only those that have lately won are.
const REVIEWS: usize = 6;
const LATELY_WON: usize = 2;

pub struct Ascent {
    pub prices: Prices,
    /// For each service, with the layouts that it prefers.
    pub splits: Vec<Splits>,
    pub choices: Vec<Choice>,
    pub bound: f64,
}

pub fn ascend(problem: &Problem, steps: usize) -> Ascent {
    let zeros = || vec![vec![0.0; problem.hours]; problem.types()];
    let all = Vec::from_iter(problem.services.iter().map(Layouts::all));
    let mut winners = vec![Vec::new(); all.len()];
    let (mut prices, mut direction, mut average) = (zeros(), zeros(), zeros());
    for (gpu, kind) in problem.inventory.iter().enumerate() {
        let rent = kind.on_demand.or(kind.reserved);
        prices[gpu].fill(rent.unwrap_or(problem.typical_price(gpu) / 2.0));
        project(kind, &mut prices[gpu]);
    }
    let mut splits = Vec::from_iter(
        problem
            .services
            .iter()
            .map(|own| first_splits(problem, own)),
    );
    let mut mean_splits = vec![zeros(); all.len()];
    let averaged = steps / 6;
    for step in 0..steps {
        let reviews = step % (steps / REVIEWS) == 0;
        let each = respond_all(problem, &all, &mut winners, &prices, &splits, reviews);
        let size = |sizes| step_size(sizes, step, steps);
        for ((service, splits), alone) in problem.services.iter().zip(&mut splits).zip(&each) {
            shift(service, splits, alone, size(SPLIT_STEPS));
        }
        let used = |gpu: usize, hour: usize| each.iter().map(|own| own.usage[gpu][hour]).sum();
        adjust(
            problem,
            &mut prices,
            used,
            size(PRICE_STEPS),
            (&mut direction, MOMENTUM),
        );
        if step >= steps - averaged {
            let means = average
                .iter_mut()
                .chain(mean_splits.iter_mut().flatten())
                .flatten();
            let values = prices.iter().chain(splits.iter().flatten()).flatten();
            means
                .zip(values)
                .for_each(|(mean, value)| *mean += value / averaged as f64);
        }
    }
    mean_splits
        .iter_mut()
        .flatten()
        .flatten()
        .for_each(|split| *split = split.min(1.0));
    let each = respond_all(problem, &all, &mut winners, &average, &mean_splits, true);
    let paid: f64 = each.iter().map(|alone| alone.cost).sum();
    let bound = (paid - worth_of_owned(problem, &average)).max(0.0);
    let choices = all
        .iter()
        .zip(&winners)
        .map(|(all, won)| all[won[0]].choice);
    Ascent {
        prices: average,
        splits: mean_splits,
        choices: choices.collect(),
        bound,
    }
}

/// The busier of two hours pays.
fn first_splits(problem: &Problem, service: &Service) -> Splits {
    let split = |hour: usize| match &service.work {
        Work::Online(rates) if rates[hour] > rates[problem.after(hour)] => 1.0,
        Work::Online(rates) if rates[hour] < rates[problem.after(hour)] => 0.0,
        _ => 0.5,
    };
    vec![Vec::from_iter((0..problem.hours).map(split)); problem.types()]
}

/// Moves each split towards the hour with more GPUs, by `step` if it has all of the service's.
pub fn shift(service: &Service, splits: &mut Splits, alone: &Alone, step: f64) {
    let peak = service.work.peak();
    for ((splits, falls), offered) in splits.iter_mut().zip(&alone.falls).zip(&service.replicas) {
        let Some(replica) = offered.first() else {
            continue;
        };
        let gpus = (peak / replica.capacity.highest()).ceil() * f64::from(replica.gpus);
        for (split, fall) in splits.iter_mut().zip(falls) {
            *split = (*split + step * fall / gpus).clamp(0.0, 1.0);
        }
    }
}

fn respond_all(
    problem: &Problem,
    all: &[Vec<Layouts>],
    winners: &mut [Vec<usize>],
    prices: &Prices,
    splits: &[Splits],
    reviews: bool,
) -> Vec<Alone> {
    crate::cancel::checkpoint();
    let each = all.par_iter().zip(winners).zip(splits);
    each.filter_map(|((all, won), splits)| respond(problem, all, won, prices, splits, reviews))
        .collect()
}

/// What a service does at the prices. Its winning layouts move to the front of `won`.
pub fn respond(
    problem: &Problem,
    all: &[Layouts],
    won: &mut Vec<usize>,
    prices: &Prices,
    splits: &Splits,
    reviews: bool,
) -> Option<Alone> {
    let tried = if reviews {
        (0..all.len()).collect()
    } else {
        won.clone()
    };
    let priced = tried
        .into_iter()
        .map(|place| (place, by_hour(problem, &all[place], prices, splits)));
    let (place, alone) = priced.min_by(|(_, a), (_, b)| a.cost.total_cmp(&b.cost))?;
    won.retain(|other| *other != place);
    won.insert(0, place);
    won.truncate(LATELY_WON);
    Some(alone)
}

pub fn step_size((first, last): (f64, f64), step: usize, steps: usize) -> f64 {
    first * (last / first).powf(step as f64 / steps as f64)
}

/// Raises the prices where more GPUs are `used` than owned, and lowers the others.
pub fn adjust(
    problem: &Problem,
    prices: &mut Prices,
    used: impl Fn(usize, usize) -> f64,
    size: f64,
    (direction, momentum): (&mut Prices, f64),
) {
    let typical_bill = problem.typical_bill();
    for (gpu, kind) in problem.inventory.iter().enumerate() {
        let gpus = typical_bill / problem.typical_price(gpu);
        let size = size * problem.typical_price(gpu) / gpus;
        for hour in 0..problem.hours {
            // Owned GPUs that far outnumber the demand would swamp the step.
            let excess = (used(gpu, hour) - f64::from(kind.owned)).max(-gpus);
            let direction = &mut direction[gpu][hour];
            *direction = momentum * *direction + (1.0 - momentum) * excess;
            prices[gpu][hour] += size * *direction;
        }
        project(kind, &mut prices[gpu]);
    }
}

/// The nearest prices at which neither renting on demand nor reserving is a bargain.
fn project(kind: &Inventory, prices: &mut [f64]) {
    let ceiling = kind.on_demand.unwrap_or(f64::INFINITY);
    let cut = kind.reserved.map_or(0.0, |reserved| {
        least_cut(prices, ceiling, reserved * prices.len() as f64)
    });
    for price in prices {
        *price = (*price - cut).clamp(0.0, ceiling);
    }
}

/// What to take off every price for them to add up to no more than `total`, each counted between
/// zero and `ceiling`.
pub fn least_cut(prices: &[f64], ceiling: f64, total: f64) -> f64 {
    let is_enough = |cut: f64| {
        let each = prices.iter().map(|price| (price - cut).clamp(0.0, ceiling));
        each.sum::<f64>() <= total
    };
    if is_enough(0.0) {
        return 0.0;
    }
    let (mut low, mut high) = (0.0_f64, prices.iter().copied().fold(0.0, f64::max));
    for _ in 0..40 {
        let middle = low.midpoint(high);
        *(if is_enough(middle) {
            &mut high
        } else {
            &mut low
        }) = middle;
    }
    high
}
