//! Lower bounds on the cost, from what each service would pay alone at shadow prices.
//!
//! If no price is above that on demand, and a type's prices add up to no more than a reservation,
//! then any placement costs at least what its GPUs are worth at those prices, less the owned ones.
//!
//! An hour holds its own replicas or the next hour's, whichever are more. That is at least any blend
//! of the two, so its price can be split between them, and each hour then be solved by itself.

use rayon::prelude::*;

use super::covers::CoverSearch;
use super::layouts::Layouts;
use super::problem::{Counts, Problem, Replica, Service, Window, Work};

/// By GPU type and hour, in dollars.
pub type Prices = Vec<Vec<f64>>;

/// For one service, by GPU type and hour: the share of a price that the hour's own replicas pay.
/// Those of the next hour pay the rest.
pub type Splits = Vec<Vec<f64>>;

/// The covers that are told apart when starts are counted: for a service in an hour, and in all.
const FEWEST_STATES: usize = 30;
const MOST_STATES: usize = 300;
const ALL_STATES: usize = 100_000;

/// No schedule of a service costs less than this at the prices.
pub struct Alone {
    pub cost: f64,
    /// The GPUs with which it comes nearest, by type and hour.
    pub usage: Vec<Vec<f64>>,
    /// How many more of them serve in each hour than in the next.
    pub falls: Vec<Vec<f64>>,
}

pub fn worth_of_owned(problem: &Problem, prices: &Prices) -> f64 {
    let kinds = problem.inventory.iter().zip(prices);
    kinds
        .map(|(kind, prices)| f64::from(kind.owned) * prices.iter().sum::<f64>())
        .sum()
}

/// What a GPU that serves in an hour pays, for that hour and the one before.
fn serving_price(
    problem: &Problem,
    prices: &Prices,
    splits: &Splits,
    gpu: usize,
    hour: usize,
) -> f64 {
    let (prices, splits, before) = (&prices[gpu], &splits[gpu], problem.before(hour));
    prices[hour] * splits[hour] + prices[before] * (1.0 - splits[before])
}

/// Each hour is taken by itself.
pub fn by_hour(problem: &Problem, layouts: &Layouts, prices: &Prices, splits: &Splits) -> Alone {
    crate::cancel::checkpoint();
    let zeros = vec![vec![0.0; problem.hours]; problem.types()];
    let mut alone = Alone {
        cost: 0.0,
        usage: zeros.clone(),
        falls: zeros,
    };
    match &layouts.service.work {
        Work::Online(rates) => {
            let most = layouts.most(problem, layouts.service.work.peak());
            let mut search = CoverSearch::new(layouts, most, 1);
            for (hour, &rate) in rates.iter().enumerate() {
                let covers = search.run(rate, |gpu| {
                    serving_price(problem, prices, splits, gpu, hour)
                });
                alone.cost += covers.least();
                let Some((_, counts)) = covers.cheapest.first() else {
                    continue;
                };
                for &(gpu, replica) in &layouts.replicas {
                    let (gpus, before) = (
                        f64::from(counts[gpu]) * f64::from(replica.gpus),
                        problem.before(hour),
                    );
                    alone.usage[gpu][hour] += gpus * splits[gpu][hour];
                    alone.usage[gpu][before] += gpus * (1.0 - splits[gpu][before]);
                    alone.falls[gpu][hour] += gpus;
                    alone.falls[gpu][before] -= gpus;
                }
            }
        }
        Work::Batch(windows) => {
            for window in windows {
                let before = problem.before(window.start);
                let serves_before =
                    |other: &Window| other.each_hour(problem.hours).any(|hour| hour == before);
                let is_warm = windows.iter().any(serves_before);
                add_cheapest_run(problem, layouts, prices, window, is_warm, &mut alone);
            }
        }
    }
    alone
}

/// A whole volume in the run of hours that is cheapest for each request, its start included. In a
/// window that `is_warm`, replicas may be up from the last one.
fn add_cheapest_run(
    problem: &Problem,
    layouts: &Layouts,
    prices: &Prices,
    window: &Window,
    is_warm: bool,
    alone: &mut Alone,
) {
    let hours = Vec::from_iter(window.each_hour(problem.hours));
    let starts = |first: usize| (first > 0 || !is_warm).then(|| problem.before(hours[first]));
    let mut best = ((f64::INFINITY, 0.0), 0, 0, 0);
    for &(gpu, replica) in &layouts.replicas {
        let gpu_hours = window.volume / replica.capacity.highest() * f64::from(replica.gpus);
        for first in 0..hours.len() {
            let mut price = starts(first).map_or(0.0, |hour| prices[gpu][hour]);
            for last in first..hours.len() {
                price += prices[gpu][hours[last]];
                let gpus = gpu_hours / (last - first + 1) as f64;
                if (price * gpus, gpus) < best.0 {
                    best = ((price * gpus, gpus), gpu, first, last);
                }
            }
        }
    }
    let ((cost, gpus), gpu, first, last) = best;
    alone.cost += cost;
    for hour in hours[first..=last].iter().copied().chain(starts(first)) {
        alone.usage[gpu][hour] += gpus;
    }
}

/// The bound that also counts what whole replicas cost to start beyond the blend.
pub fn with_starts(problem: &Problem, prices: &Prices, splits: &[Splits]) -> f64 {
    let least = |(service, splits): (&Service, &Splits)| {
        let priced = |layouts| (by_hour(problem, &layouts, prices, splits).cost, layouts);
        let mut all = Vec::from_iter(Layouts::all(service).into_iter().map(priced));
        all.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        let mut least = f64::INFINITY;
        for (by_hour, layouts) in &all {
            least = match &service.work {
                Work::Online(rates) if *by_hour < least => {
                    least.min(cheapest_path(problem, layouts, rates, prices, splits).max(*by_hour))
                }
                _ => least.min(*by_hour),
            };
        }
        least
    };
    let each: Vec<f64> = problem.services.par_iter().zip(splits).map(least).collect();
    each.iter().sum::<f64>() - worth_of_owned(problem, prices)
}

/// Through the cheapest covers of each hour. All dearer covers count as one, which may follow or
/// lead to any at no further cost.
fn cheapest_path(
    problem: &Problem,
    layouts: &Layouts,
    rates: &[f64],
    prices: &Prices,
    splits: &Splits,
) -> f64 {
    let most = layouts.most(problem, layouts.service.work.peak());
    let states = ALL_STATES / (problem.hours * problem.services.len());
    let mut search = CoverSearch::new(layouts, most, states.clamp(FEWEST_STATES, MOST_STATES));
    let mut paths: Vec<(f64, Option<Counts>)> = vec![(0.0, None)];
    for (hour, &rate) in rates.iter().enumerate() {
        let before = problem.before(hour);
        let covers = search.run(rate, |gpu| {
            serving_price(problem, prices, splits, gpu, hour)
        });
        let unpaid = |earlier: &Counts, counts: &Counts| -> f64 {
            let of_type = |&(gpu, replica): &(usize, &Replica)| {
                let rise = f64::from(counts[gpu]) - f64::from(earlier[gpu]);
                let split = splits[gpu][before];
                (rise * split).max(rise * (split - 1.0))
                    * prices[gpu][before]
                    * f64::from(replica.gpus)
            };
            layouts.replicas.iter().map(of_type).sum()
        };
        let extend = |&(cost, counts): &(f64, Counts)| {
            let mut least = f64::INFINITY;
            for (so_far, earlier) in &paths {
                if *so_far >= least {
                    break;
                }
                least = least.min(
                    so_far
                        + earlier
                            .as_ref()
                            .map_or(0.0, |earlier| unpaid(earlier, &counts)),
                );
            }
            (least + cost, Some(counts))
        };
        let mut longer = Vec::from_iter(covers.cheapest.iter().map(extend));
        longer.push((paths[0].0 + covers.floor, None));
        longer.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        paths = longer;
    }
    paths[0].0
}
