//! Keeps a lucky or unlucky seed from setting the rates.
//!
//! A tail of TTFT comes from a run's few worst bursts, so the rate that one run allows can be
//! several percent off. Where seeds disagree, the search follows the median one of several.

use rayon::prelude::*;

use crate::search::bisect::{RATES, rate};
use crate::search::evaluator::Evaluator;
use crate::search::goal::{Demand, amount};
use crate::search::refine::{Fidelity, max_load_near, refine_by_simulation};
use crate::search::solution::Solution;

const SEEDS: u64 = 7;
/// The question's own seed stands if this many others agree with it, to within so many steps.
const WITNESSES: usize = 2;
const AGREEMENT_STEPS: u32 = 2;
/// Sets the seeds of one question apart from those of any question with a small seed.
const SEED_STRIDE: u64 = 1_000_000;

/// The seed under which the leader carries its median rate, if the question's own will not do.
pub fn typical_seed<'a>(evaluator: &Evaluator<'a>, leader: &Solution<'a>) -> Option<u64> {
    let Evaluator { question, goal } = evaluator;
    let is_random = question.traffic.trace.is_none() && question.traffic.requests.is_none();
    if goal.demand != Demand::MaxRate || goal.targets.percentile.is_none() || !is_random {
        return None;
    }
    let passes = |seed: u64, index: u32| {
        let candidate = leader.with_seed(seed).candidate;
        evaluator
            .evaluate(&candidate, leader.counts, rate(index), 1.0)
            .is_some()
    };
    let mut pivot = max_load_near(evaluator, leader, Fidelity::Fine)?;
    let edge = |solution: &Solution| RATES.index(amount(solution.load));
    let mut others = Vec::from_iter((1..SEEDS).map(|place| question.seed ^ (place * SEED_STRIDE)));
    let below = edge(&pivot).saturating_sub(AGREEMENT_STEPS);
    let above = edge(&pivot) + AGREEMENT_STEPS + 1;
    let agrees = |&seed: &u64| passes(seed, below) && !passes(seed, above);
    if others[..WITNESSES].par_iter().all(agrees) {
        return None;
    }
    // Quickselect: one run says on which side of the pivot a seed lies.
    let mut wanted_above = others.len() / 2;
    loop {
        let is_higher = |&&seed: &&u64| passes(seed, edge(&pivot) + 1);
        let (higher, lower): (Vec<u64>, Vec<u64>) = others.par_iter().partition(is_higher);
        others = match wanted_above.checked_sub(higher.len()) {
            Some(0) => return Some(pivot.candidate.seed).filter(|&seed| seed != question.seed),
            Some(more) => {
                wanted_above = more - 1;
                lower
            }
            None => higher,
        };
        pivot = max_load_near(evaluator, &pivot.with_seed(others.pop()?), Fidelity::Fine)?;
    }
}

/// Refines under `seed`, but reports the question's own seed wherever that passes too.
pub fn refine_under_seed<'a>(
    evaluator: &Evaluator<'a>,
    seed: Option<u64>,
    guess: &Solution<'a>,
    fidelity: Fidelity,
) -> Option<Solution<'a>> {
    let Some(seed) = seed else {
        return refine_by_simulation(evaluator, guess, fidelity);
    };
    let found = refine_by_simulation(evaluator, &guess.with_seed(seed), fidelity)?;
    let own = evaluator.evaluate(&guess.candidate, found.counts, found.load, fidelity.share());
    own.or(Some(found))
}
