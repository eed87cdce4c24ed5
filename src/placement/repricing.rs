//! A second ascent of the prices, in which services pay in full for starting replicas.
//!
//! The first takes each hour by itself, so its prices suit services that change their replicas more
//! freely than any can. That costs the bound most where services have spares or few replicas.

use rayon::prelude::*;

use super::bound::{Prices, Splits, worth_of_owned};
use super::columns::Columns;
use super::layouts::Layouts;
use super::prices::{self, Ascent, SPLIT_STEPS};
use super::problem::{Problem, Service};
use super::starts;

/// At the first step and the last, as in the first ascent.
const PRICE_STEPS: (f64, f64) = (0.6, 0.05);
/// A round has so many steps, and ends at the mean of the prices of the later half.
const STEPS: usize = 30;

/// How a service answers prices.
enum Bidder<'p> {
    Whole(Columns<'p>),
    /// As in the first ascent.
    ByHour {
        service: &'p Service,
        all: Vec<Layouts<'p>>,
        won: Vec<usize>,
        splits: Splits,
    },
}

impl Bidder<'_> {
    /// No schedule costs less. Only the last review is worth the time that `starts` takes.
    fn review(&mut self, problem: &Problem, prices: &Prices, is_last: bool) -> Option<f64> {
        match self {
            Self::Whole(columns) => columns.review(prices),
            Self::ByHour {
                service, splits, ..
            } if is_last => Some(starts::least(problem, service, prices, splits)),
            Self::ByHour {
                all, won, splits, ..
            } => Some(prices::respond(problem, all, won, prices, splits, true)?.cost),
        }
    }

    fn answer(
        &mut self,
        problem: &Problem,
        prices: &Prices,
        turn: usize,
        turns: usize,
    ) -> Option<Vec<Vec<f64>>> {
        match self {
            Self::Whole(columns) => Some(columns.answer(prices, turn)),
            Self::ByHour {
                service,
                all,
                won,
                splits,
            } => {
                let alone = prices::respond(problem, all, won, prices, splits, false)?;
                prices::shift(
                    service,
                    splits,
                    &alone,
                    prices::step_size(SPLIT_STEPS, turn, turns),
                );
                Some(alone.usage)
            }
        }
    }
}

/// Whether most services are small enough to pay in full. The first ascent is better for the others.
pub fn suits(problem: &Problem) -> bool {
    let services = problem.services.par_iter();
    let whole = services.filter_map(|service| Columns::new(problem, service));
    2 * whole.count() > problem.services.len()
}

/// The highest bound, with its prices. It stops at one that `is_enough`. There is nothing if a
/// service has no schedule.
pub fn ascend(
    problem: &Problem,
    first: &Ascent,
    rounds: usize,
    is_enough: impl Fn(f64) -> bool,
) -> Option<(f64, Prices)> {
    let bidder = |(service, splits): (_, &Splits)| match Columns::new(problem, service) {
        Some(columns) => Bidder::Whole(columns),
        None => Bidder::ByHour {
            service,
            all: Layouts::all(service),
            won: Vec::new(),
            splits: splits.clone(),
        },
    };
    let mut bidders: Vec<_> = problem
        .services
        .par_iter()
        .zip(&first.splits)
        .map(bidder)
        .collect();
    let mut prices = first.prices.clone();
    let mut best = (f64::NEG_INFINITY, prices.clone());
    for round in 0..=rounds {
        let each = bidders.par_iter_mut().with_max_len(1);
        let each = each.map(|own| own.review(problem, &prices, round == rounds));
        let paid: f64 = each.collect::<Option<Vec<_>>>()?.iter().sum();
        let bound = paid - worth_of_owned(problem, &prices);
        if bound > best.0 {
            best = (bound, prices.clone());
        }
        if round == rounds || is_enough(bound) {
            break;
        }
        prices = climb(problem, &mut bidders, prices, round, rounds)?;
    }
    Some(best)
}

/// One round of steps.
fn climb(
    problem: &Problem,
    bidders: &mut [Bidder],
    mut prices: Prices,
    round: usize,
    rounds: usize,
) -> Option<Prices> {
    let zeros = || vec![vec![0.0; problem.hours]; problem.types()];
    let (mut mean, mut direction) = (zeros(), zeros());
    for step in 0..STEPS {
        let turn = round * STEPS + step;
        let each = bidders
            .par_iter_mut()
            .map(|own| own.answer(problem, &prices, turn, rounds * STEPS));
        let each = each.collect::<Option<Vec<_>>>()?;
        let used = |gpu: usize, hour: usize| each.iter().map(|usage| usage[gpu][hour]).sum();
        let size = prices::step_size(PRICE_STEPS, turn, rounds * STEPS);
        prices::adjust(problem, &mut prices, used, size, (&mut direction, 0.0));
        if step >= STEPS / 2 {
            let pairs = mean.iter_mut().flatten().zip(prices.iter().flatten());
            pairs.for_each(|(mean, price)| *mean += price / (STEPS - STEPS / 2) as f64);
        }
    }
    Some(mean)
}
