//! Keeps a lucky or unlucky seed from setting the rates.
//!
//! A tail of TTFT comes from a run's few worst bursts, so the rate that one run allows can be
//! several percent off. Where seeds disagree, the search follows the median one of several.

use rayon::prelude::*;

use crate::search::SEED_STRIDE;
use crate::search::bisect::{Bisection, RATES, rate};
use crate::search::evaluator::Evaluator;
use crate::search::goal::{Demand, amount};
use crate::search::refine::{Fidelity, max_load_near, refine_by_simulation};
use crate::search::solution::Solution;

const SEEDS: u64 = 7;
/// The question's own seed stands if this many others agree with it, to within so many steps.
const WITNESSES: usize = 2;
const AGREEMENT_STEPS: u32 = 2;

/// What is known of the highest rate under one seed, as indices into [`RATES`].
struct Bracket<'a> {
    seed: u64,
    passes: Option<(u32, Solution<'a>)>,
    fails: u32,
}

impl<'a> Bracket<'a> {
    /// Runs the simulation only if no earlier run settles the matter.
    fn test(&mut self, evaluator: &Evaluator<'a>, leader: &Solution<'a>, index: u32) -> bool {
        if index < self.fails && self.passes.is_none_or(|(known, _)| index > known) {
            let candidate = leader.with_seed(self.seed).candidate;
            match evaluator.evaluate(&candidate, leader.counts, rate(index), 1.0) {
                Some(solution) => self.passes = Some((index, solution)),
                None => self.fails = index,
            }
        }
        index < self.fails
    }
}

/// The leader at its highest rate under a typical seed, which its candidate names. Nothing if the
/// question's rates do not hang on the seed.
pub fn under_typical_seed<'a>(
    evaluator: &Evaluator<'a>,
    leader: &Solution<'a>,
) -> Option<Solution<'a>> {
    let Evaluator { question, goal } = evaluator;
    let is_random = question.traffic.trace.is_none() && question.traffic.requests.is_none();
    if goal.demand != Demand::MaxRate || goal.targets.percentile.is_none() || !is_random {
        return None;
    }
    let own = max_load_near(evaluator, leader, Fidelity::Fine)?;
    let edge = RATES.index(amount(own.load));
    let mut brackets = Vec::from_iter((0..SEEDS).map(|place| Bracket {
        seed: question.seed ^ (place * SEED_STRIDE),
        passes: (place == 0).then_some((edge, own)),
        fails: if place == 0 { edge + 1 } else { u32::MAX },
    }));
    let agrees = |bracket: &mut Bracket<'a>| {
        bracket.test(evaluator, leader, edge.saturating_sub(AGREEMENT_STEPS))
            && !bracket.test(evaluator, leader, edge + AGREEMENT_STEPS + 1)
    };
    // Counting, unlike `all`, makes the same runs on any number of threads.
    let witnesses = brackets[1..=WITNESSES].par_iter_mut().map(agrees);
    if witnesses.filter(|&agrees| agrees).count() == WITNESSES {
        return Some(own);
    }
    // The median is the highest rate that most seeds pass.
    let (median, ()) = Bisection::new(edge, 4).highest(0..=RATES.last_index, |index| {
        let each = brackets.par_iter_mut().with_max_len(1);
        let passed = each.map(|bracket| u64::from(bracket.test(evaluator, leader, index)));
        (passed.sum::<u64>() > SEEDS / 2).then_some(())
    })?;
    let is_median = |bracket: &&Bracket| bracket.fails == median + 1;
    let mut ending_there = brackets
        .iter()
        .filter(is_median)
        .filter_map(|bracket| bracket.passes);
    ending_there.find_map(|(index, solution)| (index == median).then_some(solution))
}

/// Refines under the seed of `typical`, but reports the question's own seed wherever that passes too.
pub fn refine_under_seed<'a>(
    evaluator: &Evaluator<'a>,
    typical: Option<Solution<'a>>,
    guess: &Solution<'a>,
    fidelity: Fidelity,
) -> Option<Solution<'a>> {
    let deployment = |solution: &Solution| (solution.candidate.place, solution.counts);
    let seed = typical.unwrap_or(*guess).candidate.seed;
    let known = typical.filter(|typical| deployment(typical) == deployment(guess));
    let found =
        known.or_else(|| refine_by_simulation(evaluator, &guess.with_seed(seed), fidelity))?;
    let own = || evaluator.evaluate(&guess.candidate, found.counts, found.load, fidelity.share());
    (seed != guess.candidate.seed)
        .then(own)
        .flatten()
        .or(Some(found))
}
