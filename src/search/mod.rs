//! Finds the best deployments of a space.
//!
//! A [`Space`] holds every legal worker, compiled once, and a [`Goal`] says what is wanted of them.
//! The exact search ranks candidates by the solver, and skips those that its bounds rule out. Its
//! leader is then checked by simulation. Where the question needs the simulation throughout, that
//! ranking is only a screen for the simulated search. All ask an [`Evaluator`] whether one deployment meets the targets at one load.

mod bisect;
mod bounds;
mod candidate;
mod check;
mod evaluator;
mod exact;
mod goal;
mod refine;
mod refusals;
mod simulated;
mod sizing;
mod solution;
mod space;

pub use bisect::{Bisection, LATENCIES, RATES, rate};
pub use candidate::Family;
pub use evaluator::{Evaluator, MAX_SEARCHED_USERS, Target};
pub use goal::{Demand, Goal, amount, check_load};
pub use refine::{Fidelity, max_load};
pub use solution::Solution;
pub use space::Space;

use crate::deployment::Deployment;
use crate::resolve::Question;
use exact::ExactSearch;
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
    exact: ExactSearch<'a>,
}

impl<'a> Search<'a> {
    pub fn new(question: &'a Question, space: &'a Space, goal: Goal) -> Self {
        let evaluator = Evaluator { question, goal };
        let exact = ExactSearch::new(evaluator, space);
        Self { evaluator, exact }
    }

    /// The best of each of the `top` best families, best first.
    pub fn best(&self, top: usize, filter: Filter) -> Vec<Solution<'a>> {
        if self.evaluator.needs_simulation() {
            return SimulatedSearch::new(self.evaluator, &self.exact, filter).best(top);
        }
        check::with_checked_leader(&self.evaluator, &self.exact, top, filter)
    }

    /// The candidates that no bound rules out at every load.
    pub fn viable_candidates(&self) -> u64 {
        self.exact.viable_candidates()
    }
}
