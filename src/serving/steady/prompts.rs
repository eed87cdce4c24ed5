//! How prompts fall into chunks and steps. Derived under "Chunks" in docs/internals/solver.md.

use crate::serving::{Batch, Policy, Traffic};

/// A round is one step of each pipeline stage's micro-batch: without a pipeline, one step.
#[derive(Clone, Copy, Debug)]
pub struct Prompts {
    /// What a mean prompt has to compute, beyond its cached prefix.
    pub tokens: f64,
    /// The squared coefficient of variation of the above.
    pub variability: f64,
    /// The rounds that a prompt takes alone.
    pub rounds: f64,
    /// What one rank computes in a round at most.
    pub round_budget: f64,
    step_budget: f64,
    chunk_tokens: f64,
    chunk_prefix: f64,
}

impl Prompts {
    /// `reserved` tokens of each step's budget go to decoding.
    pub fn new(policy: &Policy, traffic: &Traffic, reserved: f64) -> Self {
        let moments = traffic.moments();
        let prefix = moments.reused.max(traffic.shared_prefix_tokens.into());
        let (tokens, variance) = traffic.tokens_beyond(policy.reusable(prefix));
        let variability = variance / (tokens * tokens);
        let step_budget = (f64::from(policy.token_budget) - reserved).max(1.0);
        let round_budget = step_budget * f64::from(policy.stages);
        let rounds = mean_ceiling(tokens / round_budget, variability);
        let chunk_tokens = (tokens / rounds).min(step_budget);
        Self {
            tokens,
            variability,
            rounds,
            round_budget,
            step_budget,
            chunk_tokens,
            // Attention grows with the square of the length, so unequal prompts cost more.
            chunk_prefix: moments.input - (tokens + chunk_tokens - variance / moments.input) / 2.0,
        }
    }

    /// The rounds that `count` prompts take on one rank.
    pub fn rounds_for(&self, count: f64) -> f64 {
        self.rounds.max(count * self.tokens / self.round_budget)
    }

    /// The rounds that a lone prompt takes if each has only `budget` tokens for it.
    pub fn rounds_within(&self, budget: f64) -> f64 {
        mean_ceiling(self.tokens / budget, self.variability)
    }

    /// The fullest step of the rounds that `count` prompts take.
    pub fn batch(&self, count: f64) -> Batch {
        let chunk_tokens = (count * self.tokens / self.rounds).min(self.step_budget);
        Batch {
            chunks: chunk_tokens / self.chunk_tokens,
            chunk_tokens,
            chunk_prefix: self.chunk_prefix,
            ..Batch::default()
        }
    }

    /// In rounds: how long a pipeline takes to drain the later micro-batches of `count` prompts.
    pub fn drain(&self, count: f64) -> f64 {
        let in_round = (count * self.tokens / self.rounds).min(self.round_budget);
        (in_round - self.step_budget).max(0.0) / self.round_budget
    }

    /// The fewest prompts that fill every round they take.
    pub fn full_batch(&self) -> f64 {
        self.rounds * self.round_budget / self.tokens
    }
}

/// The mean of a uniform number rounded up, from its mean and squared coefficient of variation.
fn mean_ceiling(mean: f64, variability: f64) -> f64 {
    let half_width = mean * (3.0 * variability).sqrt().min(1.0);
    let (low, high) = (mean - half_width, mean + half_width);
    if low.ceil() == high.ceil() {
        return high.ceil();
    }
    let area = |x: f64| (x.floor() + 1.0) * (x.floor() / 2.0 + x.fract());
    ((area(high) - area(low)) / (high - low)).max(1.0)
}
