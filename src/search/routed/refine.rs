//! Moves a guess to the load or the worker counts that runs allow, in few runs at any size.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::search::bisect::{Bisection, RATES, rate};
use crate::search::candidate::Counts;
use crate::search::evaluator::Evaluator;
use crate::search::goal::{Demand, amount};
use crate::search::refine::{Fidelity, max_load_near, refine_by_simulation};
use crate::search::sizing::Sizing;
use crate::search::solution::Solution;
use crate::serving::Load;

/// Runs cannot tell counts apart that differ by less than one in this many.
const RESOLUTION: u32 = 40;
/// From this many, the proportion of two pools that short runs found stands.
const MANY_WORKERS: u32 = 16;
/// No more workers are tried than this many times the guess.
const MOST_GROWTH: u32 = 16;

/// The best load or worker counts near those of `guess`.
pub fn refine<'a>(
    evaluator: &Evaluator<'a>,
    guess: &Solution<'a>,
    fidelity: Fidelity,
) -> Option<Solution<'a>> {
    let goal = &evaluator.goal;
    // Spares make whole replicas of two pools cheaper than the fewest workers.
    let counts_replicas = goal.spares > 0 && guess.candidate.prefill.is_some();
    match goal.demand {
        Demand::Fixed(load) if !counts_replicas => fewest_workers(evaluator, guess, load, fidelity),
        Demand::MaxUsers => {
            let most = max_load_near(evaluator, guess, fidelity.widened())?;
            Some(at_peak(evaluator, most, fidelity))
        }
        Demand::MaxRate => max_load_near(evaluator, guess, fidelity.widened()),
        _ => refine_by_simulation(evaluator, guess, fidelity),
    }
}

/// Users who push each other out of the cache may meet loose targets, and yet be served less.
fn at_peak<'a>(evaluator: &Evaluator<'a>, most: Solution<'a>, fidelity: Fidelity) -> Solution<'a> {
    const STEP: f64 = 0.88;
    let ranks = most.candidate.ranks(most.counts);
    let users = (amount(most.load) * STEP) as u32 / ranks * ranks;
    let load = (users > 0).then_some(Load::Concurrency(users));
    let fewer = |load| evaluator.evaluate(&most.candidate, most.counts, load, fidelity.share());
    match load.and_then(fewer) {
        Some(better) if better.score() > most.score() => at_peak(evaluator, better, fidelity),
        _ => most,
    }
}

fn fewest_workers<'a>(
    evaluator: &Evaluator<'a>,
    guess: &Solution<'a>,
    load: Load,
    fidelity: Fidelity,
) -> Option<Solution<'a>> {
    let (candidate, start) = (&guess.candidate, guess.counts);
    let sizing = Sizing::new(evaluator, candidate);
    let most = sizing.most(sizing.at_least(Counts::new(1, 1))?, f64::NEG_INFINITY)?;
    let known = RefCell::new(BTreeMap::new());
    let test = |workers: u32, prefills: u32| {
        let capped = Counts::new(
            workers.min(most.workers),
            prefills.min(most.prefill_workers),
        );
        let counts = sizing.at_least(capped)?;
        let evaluate = || evaluator.evaluate(candidate, counts, load, fidelity.share());
        *known.borrow_mut().entry(counts).or_insert_with(evaluate)
    };
    // The screen's guess may be far off, and that of a short run is near.
    let stride = if fidelity == Fidelity::Short {
        10
    } else {
        RESOLUTION
    };
    let lowest = |start: u32, most: u32, test: &dyn Fn(u32) -> Option<Solution<'a>>| {
        let bisection = Bisection::new(start, 1 + start / stride).within(1 + start / RESOLUTION);
        bisection.lowest(1..=most, test).map(|(_, found)| found)
    };
    // Both pools grow together until they are enough, and each is then trimmed.
    let larger = start.workers.max(start.prefill_workers);
    let scaled =
        |count: u32, size: u32| (u64::from(count) * u64::from(size)).div_ceil(larger.into()) as u32;
    let mut best = lowest(larger, larger * MOST_GROWTH, &|size| {
        test(
            scaled(start.workers, size),
            scaled(start.prefill_workers, size),
        )
    })?;
    let has_moved = best.counts != start && larger < MANY_WORKERS;
    if candidate.prefill.is_some() && (fidelity == Fidelity::Short || has_moved) {
        let (workers, prefills) = (best.counts.workers, best.counts.prefill_workers);
        best = lowest(prefills, prefills, &|prefills| test(workers, prefills))?;
        let prefills = best.counts.prefill_workers;
        best = lowest(workers, workers, &|workers| test(workers, prefills))?;
    }
    sizing.is_in_budget(best.counts).then_some(best)
}

/// The rival at its best, if it beats the holder. One short run just past the holder dismisses most.
pub fn challenge<'a>(
    evaluator: &Evaluator<'a>,
    rival: &Solution<'a>,
    holder: &Solution<'a>,
) -> Option<Solution<'a>> {
    /// Short runs cannot tell a smaller lead.
    const CLEAR_LEAD: f64 = 1.03;
    let (goal, candidate) = (&evaluator.goal, &rival.candidate);
    let cost = goal.cost(&holder.candidate, holder.counts);
    let dearer = goal.cost(candidate, rival.counts) / cost;
    let level = amount(holder.load) * CLEAR_LEAD * if goal.by_cost { dearer } else { 1.0 };
    let (counts, load) = match goal.demand {
        Demand::Fixed(load) => {
            let scaled = |count: u32| (f64::from(count) / dearer / CLEAR_LEAD) as u32;
            let Counts {
                workers,
                prefill_workers,
            } = rival.counts;
            let fewer = Counts::new(scaled(workers), scaled(prefill_workers));
            let counts = Sizing::new(evaluator, candidate).at_least(fewer)?;
            (goal.cost(candidate, counts) < cost).then_some((counts, load))?
        }
        Demand::MaxRate => (rival.counts, rate(RATES.index(level))),
        Demand::MaxUsers => {
            let users = (level.ceil() as u32).next_multiple_of(candidate.ranks(rival.counts));
            (rival.counts, Load::Concurrency(users))
        }
        Demand::ListedUsers => (rival.counts, holder.load),
    };
    let passed = evaluator.evaluate(candidate, counts, load, Fidelity::Short.share())?;
    refine(evaluator, &passed, Fidelity::Short).filter(|best| best.order(holder).is_lt())
}
