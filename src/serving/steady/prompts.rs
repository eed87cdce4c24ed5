//! How prompts fall into chunks and steps.

use crate::serving::{Batch, Policy, Traffic};

/// A round is one step of each pipeline stage's micro-batch: without a pipeline, one step.
#[derive(Clone, Copy, Debug)]
pub struct Prompts {
    /// What a mean prompt has to compute.
    pub tokens: f64,
    /// The variance of the above over its square.
    pub variability: f64,
    /// The rounds that a prompt takes alone.
    pub rounds: f64,
    /// What one rank computes in a round at most.
    pub round_budget: f64,
    /// In steps: how far a lone prompt's last chunk trails its first through the pipeline.
    pub trailing: f64,
    step_budget: f64,
    chunk_tokens: f64,
    chunk_prefix: f64,
}

impl Prompts {
    /// `reserved` tokens of each step's budget go to decoding.
    pub fn new(policy: &Policy, traffic: &Traffic, reserved: f64) -> Self {
        let moments = traffic.moments();
        let cached = if policy.prefix_cache {
            traffic.shared_tokens().max(moments.reused)
        } else {
            0.0
        };
        let tokens = (moments.input - cached).max(1.0);
        let stages = f64::from(policy.stages);
        let step_budget = (f64::from(policy.token_budget) - reserved).max(1.0);
        let round_budget = step_budget * stages;
        let half_width = (3.0 * moments.input_variance).sqrt().min(tokens);
        let rounds = mean_ceiling(
            (tokens - half_width) / round_budget,
            (tokens + half_width) / round_budget,
        );
        let chunk_tokens = (tokens / rounds).min(step_budget);
        Self {
            tokens,
            variability: moments.input_variance / (tokens * tokens),
            rounds,
            round_budget,
            trailing: (tokens / rounds / chunk_tokens - 1.0) / stages,
            step_budget,
            chunk_tokens,
            // Attention grows with the square of the length, so unequal prompts cost more.
            chunk_prefix: cached
                + (tokens + moments.input_variance / moments.input - chunk_tokens) / 2.0,
        }
    }

    /// The rounds that `count` prompts take on one rank.
    pub fn rounds_for(&self, count: f64) -> f64 {
        self.rounds.max(count * self.tokens / self.round_budget)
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

    /// The fewest prompts that fill every round they take.
    pub fn filling(&self) -> f64 {
        self.rounds * self.round_budget / self.tokens
    }
}

/// The mean of a uniform number rounded up.
fn mean_ceiling(low: f64, high: f64) -> f64 {
    if low.ceil() == high.ceil() {
        return high.ceil();
    }
    let area = |x: f64| (x.floor() + 1.0) * (x.floor() / 2.0 + x.fract());
    ((area(high) - area(low)) / (high - low)).max(1.0)
}
