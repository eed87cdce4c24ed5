//! Moves a guess to the load or worker counts that the evaluator allows.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::bisect::{Bisection, RATES, rate};
use super::candidate::Counts;
use super::evaluator::Evaluator;
use super::goal::Demand;
use super::sizing::Sizing;
use super::solution::Solution;
use crate::serving::Load;

/// How much a screened fleet is grown, in turn, until it works.
const GROWTH: &[f64] = &[1.0, 1.015, 1.03, 1.1, 1.3, 2.0, 4.0];

const MANY_WORKERS: u32 = 100;
/// The fewest workers that carry a load have under a tenth to spare from this many.
const SNUG_WORKERS: u32 = 10;

/// How long the simulations of a search are, and how closely it finds its edge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fidelity {
    Short,
    /// Full runs, as `estimate` makes.
    Coarse,
    Fine,
    /// As `Fine`, from a guess that is within a step or two.
    Close,
    /// As `Short` and `Coarse`, from a guess that may be far off.
    ShortWide,
    Wide,
}

impl Fidelity {
    /// Of a full run's requests.
    pub(super) fn share(self) -> f64 {
        match self {
            Self::Short | Self::ShortWide => 0.08,
            _ => 1.0,
        }
    }

    pub(super) fn widened(self) -> Self {
        match self {
            Self::Short => Self::ShortWide,
            _ => Self::Wide,
        }
    }

    /// The first stride and the tolerance, in steps of half a percent.
    fn steps(self) -> (u32, u32) {
        match self {
            Self::Short => (12, 3),
            Self::Coarse => (4, 4),
            Self::Fine => (3, 1),
            Self::Close => (1, 1),
            Self::ShortWide => (32, 8),
            Self::Wide => (8, 4),
        }
    }
}

/// The best load or worker counts near those of `guess`.
pub fn refine_by_simulation<'a>(
    evaluator: &Evaluator<'a>,
    guess: &Solution<'a>,
    fidelity: Fidelity,
) -> Option<Solution<'a>> {
    let at = |load| evaluator.evaluate(&guess.candidate, guess.counts, load, fidelity.share());
    match evaluator.goal.demand {
        Demand::Fixed(load) => min_counts_near(evaluator, guess, load, fidelity),
        Demand::ListedUsers => evaluator
            .listed_users()
            .find_map(|users| at(Load::Concurrency(users))),
        Demand::MaxRate if evaluator.goal.first_feasible => at(guess.load),
        _ => max_load_near(evaluator, guess, fidelity),
    }
}

/// The highest load that the workers of `guess` carry, which may be far from its own.
pub fn max_load<'a>(
    evaluator: &Evaluator<'a>,
    guess: &Solution<'a>,
    fidelity: Fidelity,
) -> Option<Solution<'a>> {
    if super::routed::is_routed(evaluator.question) {
        let is_snug = matches!(evaluator.goal.demand, Demand::Fixed(_))
            && guess.counts.workers >= SNUG_WORKERS;
        if is_snug {
            return max_load_near(evaluator, guess, Fidelity::Coarse);
        }
        let near = max_load_near(evaluator, guess, Fidelity::ShortWide);
        return max_load_near(evaluator, &near.unwrap_or(*guess), Fidelity::Wide);
    }
    let simulates = evaluator.needs_simulation();
    // The fewest workers that carry a load have little to spare, if they are many.
    if simulates && guess.counts.workers + guess.counts.prefill_workers >= MANY_WORKERS {
        return max_load_near(evaluator, guess, Fidelity::Close);
    }
    let near = simulates.then(|| max_load_near(evaluator, guess, Fidelity::Short));
    max_load_near(evaluator, &near.flatten().unwrap_or(*guess), fidelity)
}

pub fn max_load_near<'a>(
    evaluator: &Evaluator<'a>,
    guess: &Solution<'a>,
    fidelity: Fidelity,
) -> Option<Solution<'a>> {
    let (candidate, counts) = (&guess.candidate, guess.counts);
    let at = |load| evaluator.evaluate(candidate, counts, load, fidelity.share());
    let (stride, tolerance) = fidelity.steps();
    let found = match guess.load {
        Load::Rate(guess) => Bisection::new(RATES.index(guess.0), stride)
            .within(tolerance)
            .highest(0..=RATES.last_index, |index| at(rate(index))),
        Load::Concurrency(guess) => {
            let (ranks, most) = (
                candidate.ranks(counts),
                evaluator.max_users_per_rank(candidate, counts),
            );
            let start = guess / ranks;
            Bisection::new(start, 1 + start * stride / 200)
                .within(1 + start * (tolerance - 1) / 200)
                .highest(1..=most, |users| at(Load::Concurrency(users * ranks)))
        }
    };
    found.map(|(_, solution)| solution)
}

fn min_counts_near<'a>(
    evaluator: &Evaluator<'a>,
    guess: &Solution<'a>,
    load: Load,
    fidelity: Fidelity,
) -> Option<Solution<'a>> {
    let (candidate, start) = (&guess.candidate, guess.counts);
    let sizing = Sizing::new(evaluator, candidate);
    let known = RefCell::new(BTreeMap::new());
    let test = |counts| {
        let evaluate = || evaluator.evaluate(candidate, counts, load, fidelity.share());
        *known.borrow_mut().entry(counts).or_insert_with(evaluate)
    };
    let most = sizing.most(
        Counts::new(1, start.prefill_workers.min(1)),
        f64::NEG_INFINITY,
    )?;
    let enough = GROWTH.iter().find_map(|growth| {
        let grown = |count: u32, most: u32| ((f64::from(count) * growth).ceil() as u32).min(most);
        let prefills = grown(start.prefill_workers, most.prefill_workers);
        test(sizing.at_least(Counts::new(grown(start.workers, most.workers), prefills))?)
    })?;
    // Short runs have found these counts to a percent or two, which does for a row behind the lead.
    let is_near_enough = fidelity == Fidelity::Coarse
        && evaluator.goal.spares == 0
        && start.prefill_workers > 0
        && start.workers + start.prefill_workers >= MANY_WORKERS
        && candidate.gpus(enough.counts) <= candidate.gpus(start) * 1.05;
    if (evaluator.goal.first_feasible || is_near_enough) && sizing.is_in_budget(enough.counts) {
        return Some(enough);
    }
    // Two pools have many counts, and a percent of either is not worth a run.
    let is_short = fidelity == Fidelity::Short;
    let mut best = sizing.fewest(
        start,
        enough.counts,
        is_short || candidate.prefill.is_some(),
        &test,
    )?;
    if !is_short {
        best = sizing.fewest_replicas(best, &test);
    }
    sizing.is_in_budget(best.counts).then_some(best)
}
