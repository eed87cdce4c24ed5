//! A tighter bound at the same prices, which counts what it costs to start whole replicas.
//!
//! Hour by hour, a service may trade one large replica for several small ones at no cost, where in
//! fact it holds both for an hour. Each of two shortest paths sees some of that cost.

use rayon::prelude::*;

use super::bound::{Prices, Splits, by_hour, serving_price, worth_of_owned};
use super::covers::CoverSearch;
use super::layouts::Layouts;
use super::problem::{Counts, MAX_TYPES, Problem, Replica, Service, Work};

/// The states of each path in an hour. The work grows with their square.
const COVERS: usize = 30;
const COARSE_COUNTS: usize = 200;

pub fn bound(problem: &Problem, prices: &Prices, splits: &[Splits]) -> f64 {
    let each = problem.services.par_iter().zip(splits);
    let each = each.map(|(service, splits)| least(problem, service, prices, splits));
    each.collect::<Vec<_>>().iter().sum::<f64>() - worth_of_owned(problem, prices)
}

/// No schedule of the service costs less.
pub fn least(problem: &Problem, service: &Service, prices: &Prices, splits: &Splits) -> f64 {
    let priced = |layouts| (by_hour(problem, &layouts, prices, splits).cost, layouts);
    let mut all = Vec::from_iter(Layouts::all(service).into_iter().map(priced));
    all.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    let mut least = f64::INFINITY;
    for (mut own, layouts) in all {
        if let Work::Online(rates) = &service.work {
            crate::cancel::checkpoint();
            if own < least {
                own = own.max(coarse_path(problem, &layouts, rates, prices));
            }
            if own < least {
                own = own.max(cheapest_path(problem, &layouts, rates, prices, splits));
            }
        }
        least = least.min(own);
    }
    least
}

/// Every count of the largest replicas that could be of use, on as many types as there is room for.
/// Those types are taken out of `most`.
fn coarse_counts(layouts: &Layouts, most: &mut Counts) -> Vec<Counts> {
    let mut all = vec![[0; MAX_TYPES]];
    let peak = layouts.service.work.peak();
    for &(gpu, replica) in &layouts.replicas {
        let with_each = |&counts: &Counts| {
            let enough = layouts.filled(counts, (gpu, replica), peak)[gpu];
            (0..=enough.min(most[gpu])).map(move |count| {
                let mut counts = counts;
                counts[gpu] = count;
                counts
            })
        };
        let more = Vec::from_iter(all.iter().flat_map(with_each).take(COARSE_COUNTS + 1));
        if more.len() > COARSE_COUNTS {
            break;
        }
        (all, most[gpu]) = (more, 0);
    }
    all
}

/// Through the counts of the largest replicas. The others are chosen afresh in each hour, enough for
/// it and for the next.
fn coarse_path(problem: &Problem, layouts: &Layouts, rates: &[f64], prices: &Prices) -> f64 {
    let mut most = layouts.most(problem, layouts.service.work.peak());
    let states = coarse_counts(layouts, &mut most);
    let mut search = CoverSearch::new(layouts, most, 1);
    let mut totals = vec![0.0; states.len()];
    let is_counted = |(gpu, _): &(usize, &Replica)| states.iter().any(|counts| counts[*gpu] > 0);
    let coarse = Vec::from_iter(layouts.replicas.iter().copied().filter(is_counted));
    for (hour, &rate) in rates.iter().enumerate() {
        let price = |gpu: usize| prices[gpu][hour];
        let [now, next] = [rate, rates[problem.after(hour)]].map(|rate| {
            let rest = |counts: &Counts| search.run_beside(*counts, rate, price).least();
            Vec::from_iter(states.iter().map(rest))
        });
        let mut costs = Vec::with_capacity(states.len() * coarse.len());
        for counts in &states {
            costs.extend(
                coarse
                    .iter()
                    .map(|&(gpu, replica)| f64::from(counts[gpu] * replica.gpus) * price(gpu)),
            );
        }
        let of = |state: usize| &costs[state * coarse.len()..][..coarse.len()];
        let held = |from: usize, to: usize| {
            let mut sum = 0.0;
            for (&own, &later) in of(from).iter().zip(of(to)) {
                sum += if own > later { own } else { later };
            }
            sum
        };
        let floor = |from: usize| (totals[from] + held(from, from) + now[from], from);
        let mut floors = Vec::from_iter((0..states.len()).map(floor));
        floors.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        let extend = |to: usize| {
            let (mut least, own) = (f64::INFINITY, held(to, to));
            for &(floor, from) in &floors {
                if floor >= least {
                    break;
                }
                let but_held = totals[from] + now[from].max(next[to]);
                if but_held + own < least {
                    least = least.min(but_held + held(from, to));
                }
            }
            least
        };
        totals = (0..states.len()).map(extend).collect();
    }
    totals.into_iter().fold(f64::INFINITY, f64::min)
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
    let mut search = CoverSearch::new(layouts, most, COVERS);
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
