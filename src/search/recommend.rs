//! The ranked list, and the alternatives that are shown beside it.

use rayon::prelude::*;

use super::candidate::Family;
use super::goal::{Demand, Found, Goal, amount};
use super::judge::Judge;
use super::ladder::RATES;
use super::rank::{Only, Search};
use super::settle::Care;
use super::space::Space;
use super::sweep::Verdict;
use super::throughput::rate;
use super::{Ranked, Recommendation, infeasible, limit};
use crate::accuracy;
use crate::error::Result;
use crate::precision::Weights;
use crate::predict::Estimate;
use crate::resolve::Question;
use crate::serving::{Load, Targets};

pub const DEFAULT_ROWS: u32 = 10;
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
    fn worth(&self, found: &Found) -> f64 {
        let goal = &self.last().judge.goal;
        match goal.demand {
            Demand::Exactly(_) if self.0.len() > 1 && !goal.by_cost => amount(found.load),
            Demand::Exactly(_) => amount(found.load) / -found.score(),
            _ => found.score(),
        }
    }

    fn best(&self, top: usize, only: Only) -> Vec<Found<'a>> {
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
        list: &[Found<'a>],
        wanted: &(dyn Fn(Family) -> bool + Sync),
    ) -> Option<Found<'a>> {
        let listed = list
            .iter()
            .find(|found| wanted(found.candidate.family()))
            .copied();
        listed.or_else(|| {
            self.best(
                1,
                Only {
                    family: wanted,
                    ..Only::ASIDE
                },
            )
            .pop()
        })
    }

    /// The best deployment that measured runs back, if they do not back the first of the list.
    /// Where a search would be simulated, one that has been found already serves.
    fn backed(&self, list: &[Found<'a>], other: Option<&Found<'a>>) -> Option<Found<'a>> {
        let is_backed =
            |found: &&Found| crate::ranges::is_backed(&found.candidate.deployment(found.counts));
        list.first().filter(|winner| !is_backed(winner))?;
        let known = list
            .iter()
            .chain(other)
            .find(is_backed)
            .filter(|_| self.last().judge.screens);
        let only = Only {
            deployment: Some(&crate::ranges::is_backed),
            ..Only::ASIDE
        };
        known.copied().or_else(|| self.best(1, only).pop())
    }

    fn ranked(&self, list: &[Found]) -> Result<Vec<Ranked>> {
        let row = |(place, found): (usize, &Found)| {
            let near_tie =
                place > 0 && self.worth(found) >= self.worth(&list[0]) * (1.0 - NEAR_TIE);
            Ok(Ranked {
                estimate: found.estimate(self.last().judge.question, found.load)?,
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
    match &searches.best(top, Only::ALL)[..] {
        [] => Ok(Err(infeasible::explain(
            question,
            &space,
            &searches.last().judge.goal,
        )?)),
        list => Ok(Ok(searches.ranked(list)?)),
    }
}

pub fn recommend(question: &Question) -> Result<Recommendation> {
    let goals = Goal::of_recommendation(question);
    let space = Space::new(question, goals[0].budget)?;
    let searches = Searches::new(question, &space, goals);
    let judge = &searches.last().judge;
    let list = searches.best(
        question.scenario.top.unwrap_or(DEFAULT_ROWS) as usize,
        Only::ALL,
    );
    let (candidates, rejections) = rejections(&space, searches.last(), list.len() as u64);
    let Some(winner) = list.first() else {
        let why = Some(infeasible::explain(question, &space, &judge.goal)?);
        return Ok(Recommendation {
            why,
            rejections,
            candidates,
            ..Recommendation::default()
        });
    };
    let rows = searches.ranked(&list)?;
    let best = &rows[0].estimate;
    let estimated = |found: Found| match list.iter().position(|row| row.order(&found).is_eq()) {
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
        let shown = list.par_iter().zip(&rows).take(if judge.screens {
            SIMULATED_CURVES
        } else {
            CURVES
        });
        shown
            .map(|(found, row)| curve(judge, found, &row.estimate))
            .collect::<Result<Vec<_>>>()
    };
    let ((best_by_weights, others), (confident, (curves, limit))) = rayon::join(
        || rayon::join(by_weights, other_serving_and_backed),
        || {
            let about_loads = || rayon::join(curves, || limit::describe(judge, winner));
            rayon::join(|| confident(judge, winner, best), about_loads)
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

fn confident(judge: &Judge, winner: &Found, best: &Estimate) -> Result<Option<Estimate>> {
    match best.uncertainty.meet_probability {
        None => Ok(None),
        Some(chance) if chance >= CONFIDENT => Ok(Some(best.clone())),
        Some(_) => {
            let targets = Targets {
                confidence: Some(CONFIDENT),
                ..judge.goal.targets
            };
            let wary = Judge::new(
                judge.question,
                Goal {
                    targets,
                    ..judge.goal.clone()
                },
            );
            let found = wary.most_load_from_afar(
                winner,
                if judge.screens {
                    Care::Rough
                } else {
                    Care::Fine
                },
            );
            found
                .map(|found| found.estimate(judge.question, found.load))
                .transpose()
        }
    }
}

/// A row's deployment from light load to past its own, as far as the cache goes.
fn curve(judge: &Judge, found: &Found, own: &Estimate) -> Result<Vec<Estimate>> {
    let trial = judge.trial(&found.candidate, found.counts);
    let load = |&share: &f64| match found.load {
        _ if share == 1.0 => found.load,
        Load::Rate(own) => rate(RATES.rung(own.0 * share.max(0.01))),
        Load::Concurrency(own) => {
            let on_rank = (f64::from(own) * share / f64::from(trial.ranks())) as u32;
            Load::Concurrency(
                on_rank.min(judge.most_users_on_a_rank(&trial)).max(1) * trial.ranks(),
            )
        }
    };
    let mut loads: Vec<Load> = if judge.screens {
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
            found.estimate(judge.question, load)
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
    let goal = &search.judge.goal;
    let sound = space.candidates(goal.budget);
    let hopeful = if rows == 0 {
        0
    } else {
        search.hopeful_candidates()
    };
    let (hopeless, outranked) = match goal.demand {
        Demand::Exactly(_) => (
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
            (hopeless, sound.saturating_sub(hopeful)),
            (outranked, hopeful.saturating_sub(rows)),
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
