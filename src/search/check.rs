//! Checks the solver's leading row by simulation, and backs it off if it misses its targets there.
//!
//! A search is drawn to the solver's mistakes, so the row that people launch gets a second opinion.
//! Rows keep the solver's numbers, which `estimate` gives again.

use std::ops::Range;

use rayon::prelude::*;

use super::bisect::Bisection;
use super::candidate::Counts;
use super::evaluator::{Evaluator, Target};
use super::exact::ExactSearch;
use super::goal::Demand;
use super::sizing::Sizing;
use super::solution::Solution;
use super::{Filter, SEED_STRIDE};
use crate::serving::{self, Load};

/// A run may miss a target by this share. Winners should hold within 5%, and other seeds need the rest.
pub const TOLERANCE: f64 = 0.03;
/// A row that misses by more than this, or has been backed off, must pass under further seeds too.
const MARGINAL: f64 = 0.01;
/// The seed decides whether users fall into convoys, which can multiply TTFT by this.
const CONVOY_FACTOR: f64 = 2.0;
const SEEDS: u64 = 3;
/// So many families are backed off when they miss. Any more that miss are left out of the list.
const FAMILIES_BACKED_OFF: usize = 3;
/// The candidates of a family that are tried in turn when its best one misses.
const CONTENDERS: usize = 4;
/// A contender is simulated only if the solver puts it this far ahead of the best checked row.
const CLEAR_LEAD: f64 = 0.02;
/// How much a pool is grown, in turn, until it carries a given load. It grows by a worker at least.
const GROWTH: &[f64] = &[1.0, 1.03, 1.1, 1.3, 2.0];

/// The `top` best rows by the solver, of which the first has passed the simulation.
pub fn with_checked_leader<'a>(
    evaluator: &Evaluator<'a>,
    exact: &ExactSearch<'a>,
    top: usize,
    filter: Filter,
) -> Vec<Solution<'a>> {
    let ranking = |length: usize| (exact.shortlists(length, 1, filter).concat(), length);
    let (mut ranked, mut length) = ranking(top);
    if evaluator.question.scenario.method.is_some() {
        return ranked;
    }
    // The first `missed` families of the ranking are replaced by what they offer once checked.
    let (mut missed, mut rows) = (0, Vec::<Solution>::new());
    while let Some(&leader) = ranked.get(missed)
        && leader.score() >= filter.checked_from
        && rows.iter().all(|checked| leader.order(checked).is_lt())
        && !holds(evaluator, &leader)
    {
        if rows.len() < FAMILIES_BACKED_OFF {
            let family = leader.candidate.family();
            let own = Filter {
                family: &|other| other == family,
                ..filter
            };
            let rivals = exact.shortlists(1, CONTENDERS, own).concat();
            rows.extend(best_that_holds(evaluator, &rivals, &rows));
        }
        missed += 1;
        if missed + top > length && ranked.len() == length {
            (ranked, length) = ranking(top + 4 * missed);
        }
    }
    rows.extend(&ranked[missed..]);
    rows.retain(|row| row.score() >= filter.floor);
    rows.sort_by(Solution::order);
    rows.truncate(top);
    rows
}

/// Among a family's best candidates, of which the first has missed.
fn best_that_holds<'a>(
    evaluator: &Evaluator<'a>,
    rivals: &[Solution<'a>],
    checked: &[Solution],
) -> Option<Solution<'a>> {
    let (first, others) = rivals.split_first()?;
    let mut best = back_off(evaluator, first);
    for rival in others {
        let clearly = rival.score() - CLEAR_LEAD * rival.score().abs();
        let is_behind = |row: &Solution| row.score() < clearly;
        if checked.iter().all(is_behind) && best.as_ref().is_none_or(is_behind) {
            let own = holds(evaluator, rival).then_some(*rival);
            let held = own.or_else(|| back_off(evaluator, rival));
            best = best.into_iter().chain(held).min_by(Solution::order);
        }
    }
    best
}

/// A deployment that is too large to simulate keeps the solver's word.
fn holds(evaluator: &Evaluator, row: &Solution) -> bool {
    let (question, targets) = (evaluator.question, &evaluator.goal.targets);
    let limits = Vec::from_iter(
        Target::ALL
            .into_iter()
            .filter_map(|target| Some((target, target.of(targets)?))),
    );
    let system = row.candidate.system(row.counts);
    let verdict = |place: u64| {
        let seed = question.seed ^ (place * SEED_STRIDE);
        let outcome = serving::simulate(&system, &question.traffic, row.load, seed).ok()?;
        let each = limits.iter().map(|&(target, limit)| {
            Verdict::of(target, target.achieved(targets, &outcome) / limit)
        });
        each.max()
    };
    let all_pass = |seeds: Range<u64>| {
        (seeds.into_par_iter()).all(|place| verdict(place) != Some(Verdict::Missed))
    };
    match (limits.is_empty(), row.is_backed_off) {
        (true, _) => true,
        (_, true) => all_pass(0..SEEDS),
        _ => match verdict(0) {
            None | Some(Verdict::Clear) => true,
            Some(Verdict::Marginal) => all_pass(1..SEEDS),
            Some(Verdict::Missed) => false,
        },
    }
}

/// How one run stands to a target.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Clear,
    /// It passes, but a run under another seed might not.
    Marginal,
    Missed,
}

impl Verdict {
    fn of(target: Target, share_of_limit: f64) -> Self {
        let clear = match target {
            Target::Ttft => 1.0 / CONVOY_FACTOR,
            Target::Tpot | Target::E2e => 1.0 + MARGINAL,
        };
        match share_of_limit {
            share if share <= clear => Self::Clear,
            share if share <= 1.0 + TOLERANCE => Self::Marginal,
            _ => Self::Missed,
        }
    }
}

/// The same candidate with fewer users or more workers, where solver and simulation both pass.
fn back_off<'a>(evaluator: &Evaluator<'a>, row: &Solution<'a>) -> Option<Solution<'a>> {
    let (candidate, counts) = (&row.candidate, row.counts);
    let Load::Concurrency(users) = row.load else {
        return None;
    };
    let passes = |counts, users| {
        let mut solved = evaluator.evaluate(candidate, counts, Load::Concurrency(users), 1.0)?;
        solved.is_backed_off = true;
        holds(evaluator, &solved).then_some(solved)
    };
    match evaluator.goal.demand {
        Demand::Fixed(_) => {
            let sizing = Sizing::new(evaluator, candidate);
            let grow = |growth: &f64| {
                let grown = |count: u32| (f64::from(count) * growth) as u32 + 1;
                let (workers, prefills) = (counts.workers, counts.prefill_workers);
                [
                    (grown(workers), prefills),
                    (workers, grown(prefills)),
                    (grown(workers), grown(prefills)),
                ]
            };
            let larger = GROWTH
                .iter()
                .flat_map(grow)
                .filter_map(|(workers, prefills)| sizing.at_least(Counts::new(workers, prefills)));
            let mut larger =
                Vec::from_iter(larger.filter(|&more| more != counts && sizing.is_in_budget(more)));
            larger.sort_by_key(|&more| (evaluator.goal.billed_gpus(candidate, more) as u64, more));
            larger.dedup();
            larger.into_iter().find_map(|more| passes(more, users))
        }
        Demand::ListedUsers => {
            let mut lower = evaluator.listed_users().filter(|&listed| listed < users);
            lower.find_map(|users| passes(counts, users))
        }
        _ => {
            let ranks = candidate.ranks(counts);
            let (on_rank, percent) = (users / ranks, 1 + users / ranks / 100);
            let bisection = Bisection::new(on_rank - percent, 2 * percent).within(percent);
            let found = bisection.highest(1..=on_rank - 1, |users| passes(counts, users * ranks));
            found.map(|(_, solution)| solution)
        }
    }
}
