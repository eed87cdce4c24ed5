//! What a search finds, and the order of its findings.

use std::cmp::Ordering;

use super::candidate::{Candidate, Counts};
use super::goal::{Demand, Goal, amount, check_load};
use crate::error::Result;
use crate::predict::Estimate;
use crate::resolve::Question;
use crate::serving::{Conditions, Load};
use crate::units::Seconds;

/// A deployment and a load at which it meets the targets.
#[derive(Clone, Copy)]
pub struct Solution<'a> {
    pub candidate: Candidate<'a>,
    pub counts: Counts,
    pub load: Load,
    /// The solver allows a higher load or fewer workers, but the simulation does not.
    pub is_backed_off: bool,
    /// Compared in order; more is better.
    merit: [f64; 3],
}

impl<'a> Solution<'a> {
    pub fn new(
        goal: &Goal,
        candidate: &Candidate<'a>,
        counts: Counts,
        load: Load,
        tokens_per_s: f64,
        e2e: Seconds,
    ) -> Self {
        let score = goal.score(tokens_per_s, goal.cost(candidate, counts));
        let tie_break = match goal.by_cost && !matches!(goal.demand, Demand::Fixed(_)) {
            true => tokens_per_s,
            false => -goal.billed_gpus(candidate, counts),
        };
        Self {
            candidate: *candidate,
            counts,
            load,
            is_backed_off: false,
            merit: [score, tie_break, -e2e.0],
        }
    }

    pub fn score(&self) -> f64 {
        self.merit[0]
    }

    /// A guess at other worker counts; its merit is still that of these.
    pub fn with_counts(self, counts: Counts) -> Self {
        Self { counts, ..self }
    }

    /// The same for another router or offload.
    pub fn with_candidate(self, candidate: Candidate<'a>) -> Self {
        Self { candidate, ..self }
    }

    pub fn with_seed(mut self, seed: u64) -> Self {
        self.candidate.seed = seed;
        self
    }

    /// The whole prediction of this deployment under any load.
    pub fn estimate(&self, question: &Question, load: Load) -> Result<Estimate> {
        check_load(self.load).map_err(|error| error.at("in the answer"))?;
        let saturation = (self.candidate.variant).saturation(&self.candidate, self.counts, 1.0);
        let conditions = Conditions {
            seed: self.candidate.seed,
            saturation: Some(&saturation),
            ..question.conditions(load)
        };
        question.estimate_under(&self.candidate.deployment(self.counts), conditions)
    }

    /// Better first. No two solutions tie, so the order does not depend on which was found first.
    pub fn order(&self, other: &Self) -> Ordering {
        let place = |solution: &Self| (solution.candidate.place, solution.counts);
        (other
            .merit
            .partial_cmp(&self.merit)
            .unwrap_or(Ordering::Equal))
        .then_with(|| place(self).cmp(&place(other)))
        .then_with(|| amount(self.load).total_cmp(&amount(other.load)))
    }
}

/// The best few solutions so far, best first.
pub struct Shortlist<'a> {
    pub solutions: Vec<Solution<'a>>,
    capacity: usize,
    floor: f64,
}

impl<'a> Shortlist<'a> {
    pub fn new(capacity: usize, floor: f64) -> Self {
        Self {
            solutions: Vec::new(),
            capacity,
            floor,
        }
    }

    pub fn is_full(&self) -> bool {
        self.solutions.len() == self.capacity
    }

    /// No lower score can enter.
    pub fn cutoff(&self) -> f64 {
        self.solutions
            .get(self.capacity - 1)
            .map_or(self.floor, Solution::score)
    }

    pub fn admits(&self, solution: &Solution) -> bool {
        solution.score() >= self.floor
            && self
                .solutions
                .get(self.capacity - 1)
                .is_none_or(|last| solution.order(last).is_lt())
    }

    pub fn offer(&mut self, solution: Solution<'a>) {
        if self.admits(&solution) {
            let place = self
                .solutions
                .partition_point(|other| other.order(&solution).is_lt());
            self.solutions.insert(place, solution);
            self.solutions.truncate(self.capacity);
        }
    }
}
