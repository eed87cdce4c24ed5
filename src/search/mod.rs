//! Finds the best deployments of a space.
//!
//! A [`Space`] holds every legal worker, compiled once, and a [`Goal`] says what is wanted of them.
//! The exact search ranks candidates by the solver, and skips those that its bounds rule out. Its
//! leader is then checked by simulation. Where the question needs the simulation throughout, that
//! ranking is only a screen for the simulated search. Traffic with many prefixes has a search of its own, in
//! [`routed`]. All ask an [`Evaluator`] whether one deployment meets the targets at one load.

mod bisect;
mod bounds;
mod candidate;
mod check;
mod configs;
mod evaluator;
mod exact;
mod goal;
mod refine;
mod refusals;
mod replicas;
pub mod routed;
mod simulated;
mod sizing;
mod solution;
mod space;

pub use bisect::{Bisection, LATENCIES, RATES, rate};
pub use candidate::Family;
pub use check::TOLERANCE;
pub use evaluator::{Evaluator, MAX_SEARCHED_USERS, Target};
pub use goal::{Demand, Goal, amount, check_load};
pub use refine::{Fidelity, max_load};
pub use replicas::{LARGEST_REPLICA, Need, Offer, efficient_replicas};
pub use solution::Solution;
pub use space::Space;

use crate::deployment::Deployment;
use crate::resolve::Question;
use exact::ExactSearch;
use routed::RoutedSearch;
use simulated::SimulatedSearch;

pub const DEFAULT_ROWS: u32 = 10;
/// Sets the seeds of one question apart from those of any question with a small seed.
const SEED_STRIDE: u64 = 1_000_000;

/// Narrows a search to part of its space.
#[derive(Clone, Copy)]
pub struct Filter<'f> {
    pub family: &'f (dyn Fn(Family) -> bool + Sync),
    pub deployment: Option<&'f (dyn Fn(&Deployment) -> bool + Sync)>,
    /// No lower score is wanted.
    pub floor: f64,
    /// A leader of the solver is checked by simulation only if it scores at least this.
    pub checked_from: f64,
    /// The search is for an alternative to show beside the list, and may simulate less.
    pub is_alternative: bool,
}

impl Filter<'_> {
    pub const ALL: Self = Self {
        family: &|_| true,
        deployment: None,
        floor: f64::NEG_INFINITY,
        checked_from: f64::NEG_INFINITY,
        is_alternative: false,
    };
    pub const ALTERNATIVE: Self = Self {
        is_alternative: true,
        ..Self::ALL
    };
}

/// A space with its bounds under one goal.
pub struct Search<'a> {
    pub evaluator: Evaluator<'a>,
    by: Strategy<'a>,
}

enum Strategy<'a> {
    Exact(ExactSearch<'a>),
    Routed(RoutedSearch<'a>),
}

impl<'a> Search<'a> {
    pub fn new(question: &'a Question, space: &'a Space, goal: Goal) -> Self {
        Self::above(question, space, goal, f64::NEG_INFINITY)
    }

    /// One that will be asked for no score below `floor`, and so can drop most workers at once.
    pub fn above(question: &'a Question, space: &'a Space, goal: Goal, floor: f64) -> Self {
        let evaluator = Evaluator { question, goal };
        let by = match routed::is_routed(question) {
            true => Strategy::Routed(RoutedSearch::new(evaluator, space)),
            false => Strategy::Exact(ExactSearch::new(evaluator, space, floor)),
        };
        Self { evaluator, by }
    }

    /// The best of each of the `top` best families, best first.
    pub fn best(&self, top: usize, filter: Filter) -> Vec<Solution<'a>> {
        match &self.by {
            Strategy::Routed(routed) => routed.best(top, filter),
            Strategy::Exact(exact) if self.evaluator.needs_simulation() => {
                SimulatedSearch::new(self.evaluator, exact, filter).best(top)
            }
            Strategy::Exact(exact) => {
                check::with_checked_leader(&self.evaluator, exact, top, filter)
            }
        }
    }

    /// The candidates that no bound rules out at every load.
    pub fn viable_candidates(&self) -> u64 {
        match &self.by {
            Strategy::Exact(exact) => exact.viable_candidates(),
            Strategy::Routed(routed) => routed.viable_candidates(),
        }
    }
}
