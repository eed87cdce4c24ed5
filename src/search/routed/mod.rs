//! The search for traffic with many prefixes, in which the router and the offload are choices too.
//!
//! Hits fall as the load rises, so the exact search's bounds do not hold. A screen rates each
//! worker by the solver under an estimated hit rate, and simulations rank its shortlist.

mod choices;
mod refine;
mod screen;

use rayon::prelude::*;

pub use choices::{check_choices, check_pins, routers};
pub use refine::refine;

use super::candidate::Candidate;
use super::evaluator::Evaluator;
use super::refine::Fidelity;
use super::solution::Solution;
use super::space::Space;
use super::{DEFAULT_ROWS, Filter};
use crate::resolve::Question;
use crate::serving::Router;
use refine::challenge;
use screen::Screen;

/// Screened families beyond the rows asked for, and the candidates that each hands over.
const RESERVE_FAMILIES: usize = 2;
const CONTENDERS: usize = 4;
/// So many further families get one short run against the last row.
const OUTSIDERS: usize = 24;
/// So many families within this share of the leader try their other candidates and routers.
const CONTESTED_FAMILIES: usize = 3;
const NEAR_LEADER: f64 = 0.15;

pub fn is_routed(question: &Question) -> bool {
    let offloads = question.scenario.offload_gib.iter().any(|&gib| gib > 0.0);
    // The exact search bounds the means over all requests, to which no class is held.
    let has_classes = !question.traffic.classes.is_empty();
    question.traffic.has_many_prefixes() || question.names_a_router() || offloads || has_classes
}

pub struct RoutedSearch<'a> {
    evaluator: Evaluator<'a>,
    screen: Screen<'a>,
}

fn is_near(found: &Solution, score: f64) -> bool {
    found.score() >= score - NEAR_LEADER * score.abs()
}

fn sorted(mut solutions: Vec<Solution>) -> Vec<Solution> {
    solutions.sort_by(Solution::order);
    solutions
}

impl<'a> RoutedSearch<'a> {
    pub fn new(evaluator: Evaluator<'a>, space: &'a Space) -> Self {
        let screen = Screen::new(evaluator, space);
        Self { evaluator, screen }
    }

    pub fn viable_candidates(&self) -> u64 {
        self.screen.viable_candidates()
    }

    pub fn best(&self, top: usize, filter: Filter) -> Vec<Solution<'a>> {
        let evaluator = &self.evaluator;
        let is_exhaustive = evaluator.question.scenario.exhaustive;
        if evaluator.goal.first_feasible || filter.is_alternative {
            let lists = self.screen.shortlists(top + RESERVE_FAMILIES, 1, filter);
            let refined = |list: &Vec<Solution<'a>>| {
                let rough = refine(evaluator, &list[0], Fidelity::Short);
                let rough = rough.filter(|rough| rough.score() >= filter.floor)?;
                refine(evaluator, &rough, Fidelity::Coarse)
            };
            let found = lists.iter().filter_map(refined).take(top);
            return found.map(|found| self.simplified(found)).collect();
        }
        // A short list is screened like a long one, so that both have the same winner.
        let rows = top.max(DEFAULT_ROWS as usize);
        let long = if is_exhaustive {
            usize::MAX
        } else {
            rows + RESERVE_FAMILIES
        };
        let lists = match is_exhaustive {
            true => self.screen.shortlists(usize::MAX, usize::MAX, filter),
            false => self.screen.shortlists(long + OUTSIDERS, CONTENDERS, filter),
        };
        let first_that_works = |list: &'_ Vec<Solution<'a>>| {
            let mut guesses = list.iter();
            let found = guesses.find_map(|guess| refine(evaluator, guess, Fidelity::Short))?;
            Some((found, Vec::from_iter(guesses.copied())))
        };
        let (favourites, outsiders) = lists.split_at(long.min(lists.len()));
        let firsts = favourites.par_iter().with_max_len(1);
        let mut firsts: Vec<_> = firsts.filter_map(first_that_works).collect();
        firsts.sort_by(|a, b| a.0.order(&b.0));
        // The screen knows only means, so families with poor tails may have crowded others out.
        let last = firsts
            .get(rows - 1)
            .or(firsts.last())
            .map(|(last, _)| *last);
        let enters = |list: &Vec<Solution<'a>>| match &last {
            Some(last) if is_near(&list[0], last.score()) => {
                Some((challenge(evaluator, &list[0], last)?, list[1..].to_vec()))
            }
            Some(_) => None,
            None => first_that_works(list),
        };
        firsts.par_extend(outsiders.par_iter().with_max_len(1).filter_map(enters));
        firsts.sort_by(|a, b| a.0.order(&b.0));
        let leader = firsts.first().map_or(0.0, |(first, _)| first.score());
        let contested = |(place, (first, rivals)): (usize, &(Solution<'a>, Vec<Solution<'a>>))| {
            match is_exhaustive || (place < CONTESTED_FAMILIES && is_near(first, leader)) {
                true => self.best_of_family(*first, rivals),
                false => *first,
            }
        };
        let families = firsts.par_iter().enumerate().with_max_len(1);
        self.rank(&sorted(families.map(contested).collect()), top)
    }

    /// By short runs, against the family's other candidates and then under the other routers.
    fn best_of_family(&self, first: Solution<'a>, rivals: &[Solution<'a>]) -> Solution<'a> {
        let better = |holder: Solution<'a>, rival: Solution<'a>| {
            challenge(&self.evaluator, &rival, &holder).unwrap_or(holder)
        };
        let best = rivals.iter().copied().fold(first, better);
        let routers = choices::routers(self.evaluator.question).into_iter();
        let others = routers.filter(|&router| router != best.candidate.router);
        let allowed = others.filter_map(|router| self.behind(&best, router));
        allowed.fold(best, better)
    }

    fn behind(&self, found: &Solution<'a>, router: Router) -> Option<Solution<'a>> {
        let candidate = Candidate {
            router,
            ..found.candidate
        };
        let Evaluator { question, goal } = &self.evaluator;
        check_choices(question, &candidate, goal.budget).ok()?;
        Some(found.with_candidate(candidate))
    }

    /// Gives full runs to the first of `chosen` until there are `top` rows.
    fn rank(&self, chosen: &[Solution<'a>], top: usize) -> Vec<Solution<'a>> {
        let (mut waiting, mut rows) = (chosen, Vec::new());
        while !waiting.is_empty() && rows.len() < top {
            let wanted = (top - rows.len()).max(CONTESTED_FAMILIES);
            let (wave, later) = waiting.split_at(wanted.min(waiting.len()));
            let in_full = |guess| refine(&self.evaluator, guess, Fidelity::Coarse);
            rows.par_extend(wave.par_iter().with_max_len(1).filter_map(in_full));
            waiting = later;
        }
        let rows = sorted(rows).into_iter().take(top);
        rows.map(|found| self.simplified(found)).collect()
    }

    /// In front of a single cache every router does the same, and the plainest asks least of clients.
    fn simplified(&self, found: Solution<'a>) -> Solution<'a> {
        let station = found.candidate.system(found.counts).prefilling();
        let is_moot = station.workers == 1
            && station.policy.ranks == 1
            && self.evaluator.goal.spares == 0
            && !self.evaluator.goal.is_replica
            && self.evaluator.question.traffic.has_many_prefixes()
            && choices::routers(self.evaluator.question).contains(&Router::RoundRobin);
        let plain = is_moot.then(|| self.behind(&found, Router::RoundRobin));
        plain.flatten().unwrap_or(found)
    }
}
