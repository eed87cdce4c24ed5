//! Closed-loop users gather into convoys, and then wait for each other's prompts.
//!
//! A prefill step outlasts several decode steps, so all who are in the front end when it starts
//! leave it together. Only unequal answers part them again. The form and constants here follow the
//! simulation: see "Convoys" in docs/internals/solver.md.

use crate::units::Seconds;

/// A convoy's size, over the square root of the users and the share of a cycle in the front end.
const GATHERING: f64 = 10.4;
/// The variance of an answer's decode steps from which convoys begin to break up.
const DISPERSING_VARIANCE: f64 = 2.5;
/// The share of the other users that one waits for, when all are in one convoy.
const MOST_AHEAD: f64 = 0.7;

#[derive(Clone, Copy)]
pub struct Convoy {
    gathering: f64,
    share_ahead: f64,
    most_ahead: f64,
    per_prompt: Seconds,
}

impl Convoy {
    /// `front` and `decode` are shares of a user's cycle. No more than `most_ahead` prompts, of
    /// `per_prompt` each, can run while a request waits.
    pub fn new(
        front: f64,
        decode: f64,
        variance: f64,
        most_ahead: f64,
        per_prompt: Seconds,
    ) -> Self {
        Self {
            gathering: GATHERING * front / (1.0 + variance / DISPERSING_VARIANCE).sqrt().sqrt(),
            // With very short answers, half the others' prompts come before the first token anyway.
            share_ahead: MOST_AHEAD * (2.0 * decode - 1.0).max(0.0),
            most_ahead,
            per_prompt,
        }
    }

    /// From 0 to 1: the stronger the pull, the surer it is that a convoy forms.
    pub fn certainty(&self) -> f64 {
        self.gathering / (1.0 + self.gathering)
    }

    /// What it adds to the mean TTFT, with `users` on each rank. It rises with them.
    pub fn wait(&self, users: f64) -> Seconds {
        // The front end takes one prompt at a time, which keeps two users apart.
        let others = (users - 2.0).max(0.0);
        let limit = (others * self.share_ahead).min(self.most_ahead);
        self.per_prompt / (1.0 / (self.gathering * others.sqrt()) + 1.0 / limit)
    }
}
