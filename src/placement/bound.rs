//! Lower bounds on the cost, from what each service would pay alone at shadow prices.
//!
//! If no price is above that on demand, and a type's prices add up to no more than a reservation,
//! then any placement costs at least what its GPUs are worth at those prices, less the owned ones.
//!
//! An hour holds its own replicas or the next hour's, whichever are more. That is at least any blend
//! of the two, so its price can be split between them, and each hour then be solved by itself.

use super::covers::CoverSearch;
use super::layouts::Layouts;
use super::problem::{Problem, Window, Work};

/// By GPU type and hour, in dollars.
pub type Prices = Vec<Vec<f64>>;

/// For one service, by GPU type and hour: the share of a price that the hour's own replicas pay.
/// Those of the next hour pay the rest.
pub type Splits = Vec<Vec<f64>>;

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

/// Of the GPUs held, by type and hour.
pub fn worth(usage: &[Vec<f64>], prices: &Prices) -> f64 {
    let pairs = usage.iter().flatten().zip(prices.iter().flatten());
    pairs.map(|(gpus, price)| gpus * price).sum()
}

/// What a GPU that serves in an hour pays, for that hour and the one before.
pub fn serving_price(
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
