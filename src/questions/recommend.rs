//! The ranked list, and the alternatives that are shown beside it.

use rayon::join;
use rayon::prelude::*;

use super::ranking::{CONFIDENT, Ranking};
use super::{Alternatives, Cell, Ranked, Recommendation, comparisons, limit};
use crate::error::Result;
use crate::precision::Weights;
use crate::predict::Estimate;
use crate::resolve::Question;
use crate::search::{
    DEFAULT_ROWS, Demand, Evaluator, Filter, Goal, RATES, Search, Solution, Space, amount, rate,
};
use crate::serving::Load;
use crate::{accuracy, ranges};

/// Scores within this share of the winner's are closer than predictions are to real hardware.
const NEAR_TIE: f64 = 0.05;
const CURVES: usize = 5;
/// Of a row's own load.
const CURVE_SHARES: &[f64] = &[
    0.0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0, 1.25, 1.6, 2.0,
];
const SIMULATED_CURVES: usize = 1;
const SIMULATED_CURVE_SHARES: &[f64] = &[0.15, 0.4, 0.7, 1.0, 1.1];

fn estimate(evaluator: &Evaluator, found: &Solution) -> Result<Estimate> {
    found.estimate(evaluator.question, found.load)
}

fn ranked(ranking: &Ranking, list: &[Solution]) -> Result<Vec<Ranked>> {
    let row = |(place, found): (usize, &Solution)| {
        let is_close = ranking.comparable_score(found)
            >= ranking.comparable_score(&list[0]) * (1.0 - NEAR_TIE);
        Ok(Ranked {
            estimate: estimate(ranking.evaluator(), found)?,
            near_tie: place > 0 && is_close,
        })
    };
    list.par_iter().enumerate().map(row).collect()
}

/// One cell of a sweep: the first rows of `recommend`, with `explored` as the only alternative.
pub fn cell(question: &Question, top: usize) -> Result<Cell<Ranked>> {
    let goals = Goal::of_recommendation(question);
    let space = Space::new(question, goals[0].budget)?;
    let ranking = Ranking::new(question, &space, &goals);
    let (list, unbacked) = ranking.best_and_unbacked(top)?;
    let explored = ranking.explored(unbacked, list.first(), &|evaluator, found| {
        Ok(Ranked {
            estimate: estimate(evaluator, found)?,
            near_tie: false,
        })
    })?;
    Ok(Cell {
        values: Vec::new(),
        rows: ranked(&ranking, &list)?,
        why: list
            .is_empty()
            .then(|| ranking.explain(explored.is_some()))
            .transpose()?,
        alternatives: Alternatives {
            explored,
            ..Alternatives::default()
        },
    })
}

pub fn recommend(question: &Question) -> Result<Recommendation> {
    let goals = Goal::of_recommendation(question);
    let space = Space::new(question, goals[0].budget)?;
    let ranking = Ranking::new(question, &space, &goals);
    let evaluator = ranking.evaluator();
    let top = question.scenario.top.unwrap_or(DEFAULT_ROWS);
    let (list, unbacked) = ranking.best_and_unbacked(top as usize)?;
    let (candidates, rejections) = rejections(&space, ranking.last(), list.len() as u64);
    let Some(winner) = list.first() else {
        let explored = ranking.explored(unbacked, None, &estimate)?;
        return Ok(Recommendation {
            why: Some(ranking.explain(explored.is_some())?),
            alternatives: Alternatives {
                explored,
                ..Alternatives::default()
            },
            rejections,
            candidates,
            ..Recommendation::default()
        });
    };
    let mut rows = ranked(&ranking, &list)?;
    rows[0].estimate.comparisons =
        comparisons::compare_winner(evaluator, winner, &rows[0].estimate)?;
    let best = &rows[0].estimate;
    let estimated = |found: Solution| match list.iter().position(|row| row.order(&found).is_eq()) {
        Some(place) => Ok(rows[place].estimate.clone()),
        None => estimate(evaluator, &found),
    };
    let by_weights = || {
        let best = |&weights: &Weights| ranking.best_of(&list, &|family| family.weights == weights);
        let mut found: Vec<_> = Weights::ALL.par_iter().filter_map(best).collect();
        found.sort_by(|a, b| {
            ranking
                .comparable_score(b)
                .total_cmp(&ranking.comparable_score(a))
        });
        found.into_iter().map(estimated).collect::<Result<Vec<_>>>()
    };
    let other_serving_and_covered = || {
        let serving = winner.candidate.family().serving;
        let other = ranking.best_of(&list, &|family| family.serving != serving);
        [other, best_covered(&ranking, &list, other.as_ref())]
            .map(|found| found.map(estimated).transpose())
    };
    let curves = || {
        let shown = if evaluator.needs_simulation() {
            SIMULATED_CURVES
        } else {
            CURVES
        };
        (list.par_iter().zip(&rows).take(shown))
            .map(|(found, row)| curve(evaluator, found, &row.estimate))
            .collect::<Result<Vec<_>>>()
    };
    let confident = || match best.uncertainty.meet_probability {
        None => Ok(None),
        Some(CONFIDENT..) => Ok(Some(Box::new(best.clone()))),
        Some(_) => ranking.confident(&estimate),
    };
    let explored = || ranking.explored(unbacked, Some(winner), &estimate);
    let speculative = || ranking.speculative(winner, &estimate);
    let limit = || limit::describe(evaluator, winner);
    let (
        ((explored, confident), (speculative, best_by_weights)),
        ([other_serving, backed], (curves, limit)),
    ) = join(
        || {
            join(
                || join(explored, confident),
                || join(speculative, by_weights),
            )
        },
        || join(other_serving_and_covered, || join(curves, limit)),
    );
    Ok(Recommendation {
        why: None,
        limit: Some(limit?),
        best_by_weights: best_by_weights?,
        alternatives: Alternatives {
            confident: confident?,
            other_serving: other_serving?.map(Box::new),
            speculative: speculative?,
            explored: explored?,
            ..Alternatives::default()
        },
        backed: backed?,
        nearest_run: accuracy::describe_nearest_run(&best.deployment, &question.traffic, best.load),
        curves: curves?,
        rejections,
        candidates,
        rows,
    })
}

/// The best deployment whose features the fitted runs all have, if the winner is not one.
/// Where a search would be simulated, one that has been found already serves.
fn best_covered<'a>(
    ranking: &Ranking<'a>,
    list: &[Solution<'a>],
    other: Option<&Solution<'a>>,
) -> Option<Solution<'a>> {
    let is_covered =
        |found: &&Solution| ranges::is_covered(&found.candidate.deployment(found.counts));
    list.first().filter(|winner| !is_covered(winner))?;
    let known = list.iter().chain(other).find(is_covered);
    let known = known.filter(|_| ranking.evaluator().needs_simulation());
    let filter = Filter {
        deployment: Some(&ranges::is_covered),
        checked_from: list[0].score(),
        ..Filter::ALTERNATIVE
    };
    known.copied().or_else(|| ranking.best(1, filter).pop())
}

/// A row's deployment from light load to past its own, as far as the cache goes.
fn curve(evaluator: &Evaluator, found: &Solution, own: &Estimate) -> Result<Vec<Estimate>> {
    let ranks = found.candidate.ranks(found.counts);
    let most = evaluator.max_users_per_rank(&found.candidate, found.counts);
    let load = |&share: &f64| match found.load {
        _ if share == 1.0 => found.load,
        Load::Rate(own) => rate(RATES.index(own.0 * share.max(0.01))),
        Load::Concurrency(own) => {
            let on_rank = (f64::from(own) * share / f64::from(ranks)) as u32;
            Load::Concurrency(on_rank.min(most).max(1) * ranks)
        }
    };
    let mut loads: Vec<Load> = if evaluator.needs_simulation() {
        SIMULATED_CURVE_SHARES
    } else {
        CURVE_SHARES
    }
    .iter()
    .map(load)
    .collect();
    loads.sort_by(|a, b| amount(*a).total_cmp(&amount(*b)));
    loads.dedup();
    let point = |load| {
        if load == own.load {
            Ok(own.clone())
        } else {
            found.estimate(evaluator.question, load)
        }
    };
    let points = loads
        .into_par_iter()
        .map(point)
        .collect::<Result<Vec<_>>>()?;
    Ok(points
        .into_iter()
        .filter(|point| !point.outcome.overloaded)
        .collect())
}

/// How many candidates there were, and how many lost for each reason, the commonest first.
fn rejections(space: &Space, search: &Search, rows: u64) -> (u64, Vec<(String, u64)>) {
    let goal = &search.evaluator.goal;
    let sound = space.candidates(goal.budget);
    let viable = if rows == 0 {
        0
    } else {
        search.viable_candidates()
    };
    let (unviable, outranked) = match goal.demand {
        Demand::Fixed(_) => (
            "cannot carry the load within the targets",
            "needs more GPUs or is slower than the rows shown",
        ),
        _ => (
            "misses the targets at every load",
            "ranks below the rows shown",
        ),
    };
    let rules = space
        .refusals
        .by_rule
        .iter()
        .map(|(rule, count)| (*rule, *count));
    let mut reasons: Vec<_> = rules
        .chain([
            (unviable, sound.saturating_sub(viable)),
            (outranked, viable.saturating_sub(rows)),
        ])
        .collect();
    reasons.retain(|&(_, count)| count > 0);
    reasons.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let lost: u64 = reasons.iter().map(|(_, count)| count).sum();
    (
        lost + rows,
        reasons
            .into_iter()
            .map(|(reason, count)| (reason.to_owned(), count))
            .collect(),
    )
}
