//! The ranked list, and the alternatives that are shown beside it.

use rayon::prelude::*;

use super::sweep::Verdict;
use super::{Ranked, Recommendation, infeasible, limit};
use crate::accuracy;
use crate::error::Result;
use crate::precision::Weights;
use crate::predict::Estimate;
use crate::resolve::Question;
use crate::search::{
    DEFAULT_ROWS, Demand, Evaluator, Family, Fidelity, Filter, Goal, RATES, Search, Solution,
    Space, amount, max_load, rate,
};
use crate::serving::{Load, Targets};

/// Scores within this share of the winner's are closer than predictions are to real hardware.
const NEAR_TIE: f64 = 0.05;
const CONFIDENT: f64 = 0.9;
const CURVES: usize = 5;
/// Of a row's own load.
const CURVE_SHARES: &[f64] = &[
    0.0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0, 1.25, 1.6, 2.0,
];
const SIMULATED_CURVES: usize = 1;
const SIMULATED_CURVE_SHARES: &[f64] = &[0.15, 0.4, 0.7, 1.0, 1.1];

/// One search, or one for each of several listed rates, the highest first.
struct Searches<'a>(Vec<Search<'a>>);

impl<'a> Searches<'a> {
    fn new(question: &'a Question, space: &'a Space, goals: Vec<Goal>) -> Self {
        Self(
            goals
                .into_iter()
                .map(|goal| Search::new(question, space, goal))
                .collect(),
        )
    }

    /// That of the lightest demand.
    fn last(&self) -> &Search<'a> {
        &self.0[self.0.len() - 1]
    }

    /// How good a finding is, comparably across listed rates.
    fn worth(&self, found: &Solution) -> f64 {
        let goal = &self.last().evaluator.goal;
        match goal.demand {
            Demand::Fixed(_) if self.0.len() > 1 && !goal.by_cost => amount(found.load),
            Demand::Fixed(_) => amount(found.load) / -found.score(),
            _ => found.score(),
        }
    }

    fn best(&self, top: usize, only: Filter) -> Vec<Solution<'a>> {
        let mut all: Vec<_> = self
            .0
            .iter()
            .flat_map(|search| search.best(top, only))
            .collect();
        all.sort_by(|a, b| self.worth(b).total_cmp(&self.worth(a)));
        let mut seen = std::collections::BTreeSet::new();
        all.retain(|found| seen.insert(found.candidate.family()));
        all.truncate(top);
        all
    }

    /// A row of the list if one is wanted, for each is its family's best; or else a search of its own.
    fn best_of(
        &self,
        list: &[Solution<'a>],
        wanted: &(dyn Fn(Family) -> bool + Sync),
    ) -> Option<Solution<'a>> {
        let listed = list
            .iter()
            .find(|found| wanted(found.candidate.family()))
            .copied();
        listed.or_else(|| {
            self.best(
                1,
                Filter {
                    family: wanted,
                    ..Filter::ALTERNATIVE
                },
            )
            .pop()
        })
    }

    /// The best deployment that measured runs back, if they do not back the first of the list.
    /// Where a search would be simulated, one that has been found already serves.
    fn backed(&self, list: &[Solution<'a>], other: Option<&Solution<'a>>) -> Option<Solution<'a>> {
        let is_backed =
            |found: &&Solution| crate::ranges::is_backed(&found.candidate.deployment(found.counts));
        list.first().filter(|winner| !is_backed(winner))?;
        let known = list
            .iter()
            .chain(other)
            .find(is_backed)
            .filter(|_| self.last().evaluator.needs_simulation());
        let only = Filter {
            deployment: Some(&crate::ranges::is_backed),
            ..Filter::ALTERNATIVE
        };
        known.copied().or_else(|| self.best(1, only).pop())
    }

    fn ranked(&self, list: &[Solution]) -> Result<Vec<Ranked>> {
        let row = |(place, found): (usize, &Solution)| {
            let near_tie =
                place > 0 && self.worth(found) >= self.worth(&list[0]) * (1.0 - NEAR_TIE);
            Ok(Ranked {
                estimate: found.estimate(self.last().evaluator.question, found.load)?,
                near_tie,
            })
        };
        list.par_iter().enumerate().map(row).collect()
    }
}

/// The first rows of `recommend`, without its alternatives.
pub fn rows(question: &Question, top: usize) -> Result<Verdict<Ranked>> {
    let goals = Goal::of_recommendation(question);
    let space = Space::new(question, goals[0].budget)?;
    let searches = Searches::new(question, &space, goals);
    match &searches.best(top, Filter::ALL)[..] {
        [] => Ok(Err(infeasible::explain(
            question,
            &space,
            &searches.last().evaluator.goal,
        )?)),
        list => Ok(Ok(searches.ranked(list)?)),
    }
}

pub fn recommend(question: &Question) -> Result<Recommendation> {
    let goals = Goal::of_recommendation(question);
    let space = Space::new(question, goals[0].budget)?;
    let searches = Searches::new(question, &space, goals);
    let evaluator = &searches.last().evaluator;
    let list = searches.best(
        question.scenario.top.unwrap_or(DEFAULT_ROWS) as usize,
        Filter::ALL,
    );
    let (candidates, rejections) = rejections(&space, searches.last(), list.len() as u64);
    let Some(winner) = list.first() else {
        let why = Some(infeasible::explain(question, &space, &evaluator.goal)?);
        return Ok(Recommendation {
            why,
            rejections,
            candidates,
            ..Recommendation::default()
        });
    };
    let rows = searches.ranked(&list)?;
    let best = &rows[0].estimate;
    let estimated = |found: Solution| match list.iter().position(|row| row.order(&found).is_eq()) {
        Some(place) => Ok(rows[place].estimate.clone()),
        None => found.estimate(question, found.load),
    };
    let by_weights = || {
        let best =
            |&weights: &Weights| searches.best_of(&list, &|family| family.weights == weights);
        let mut found: Vec<_> = Weights::ALL.par_iter().filter_map(best).collect();
        found.sort_by(|a, b| searches.worth(b).total_cmp(&searches.worth(a)));
        found.into_iter().map(estimated).collect::<Result<Vec<_>>>()
    };
    let other_serving_and_backed = || -> Result<_> {
        let serving = winner.candidate.family().serving;
        let other = searches.best_of(&list, &|family| family.serving != serving);
        let backed = searches.backed(&list, other.as_ref());
        Ok((
            other.map(estimated).transpose()?,
            backed.map(estimated).transpose()?,
        ))
    };
    let curves = || {
        let shown = list
            .par_iter()
            .zip(&rows)
            .take(if evaluator.needs_simulation() {
                SIMULATED_CURVES
            } else {
                CURVES
            });
        shown
            .map(|(found, row)| curve(evaluator, found, &row.estimate))
            .collect::<Result<Vec<_>>>()
    };
    let ((best_by_weights, others), (confident, (curves, limit))) = rayon::join(
        || rayon::join(by_weights, other_serving_and_backed),
        || {
            let about_loads = || rayon::join(curves, || limit::describe(evaluator, winner));
            rayon::join(|| confident(evaluator, winner, best), about_loads)
        },
    );
    let (other_serving, backed) = others?;
    Ok(Recommendation {
        why: None,
        limit: Some(limit?),
        best_by_weights: best_by_weights?,
        other_serving,
        confident: confident?,
        backed,
        nearest_run: accuracy::describe_nearest_run(&best.deployment, &question.traffic, best.load),
        curves: curves?,
        rejections,
        candidates,
        rows,
    })
}

fn confident(
    evaluator: &Evaluator,
    winner: &Solution,
    best: &Estimate,
) -> Result<Option<Estimate>> {
    match best.uncertainty.meet_probability {
        None => Ok(None),
        Some(chance) if chance >= CONFIDENT => Ok(Some(best.clone())),
        Some(_) => {
            let targets = Targets {
                confidence: Some(CONFIDENT),
                ..evaluator.goal.targets
            };
            let goal = Goal {
                targets,
                ..evaluator.goal
            };
            let fidelity = if evaluator.needs_simulation() {
                Fidelity::Coarse
            } else {
                Fidelity::Fine
            };
            max_load(&Evaluator { goal, ..*evaluator }, winner, fidelity)
                .map(|found| found.estimate(evaluator.question, found.load))
                .transpose()
        }
    }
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
