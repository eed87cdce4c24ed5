//! What requests look like, and how many come.

use std::sync::Arc;

use super::{Class, Conversations, Endpoint, Images, Trace};
use crate::units::PerSecond;

/// What requests look like, apart from how many there are.
#[derive(Clone, Debug)]
pub struct Traffic {
    /// With a trace, its means.
    pub input_tokens: u32,
    pub output_tokens: u32,
    /// Lengths are uniform from this share of the above.
    pub length_floor: f64,
    pub shared_prefix_tokens: u32,
    /// How many distinct shared prefixes there are, all equally popular.
    pub prefix_groups: u32,
    /// `input_tokens` is then the first prompt.
    pub conversations: Option<Conversations>,
    /// `input_tokens` includes their tokens.
    pub images: Option<Images>,
    pub endpoint: Endpoint,
    pub accept_rate: Option<f64>,
    /// The gamma shape of the gaps between arrivals: 1 is Poisson, less is burstier.
    pub burstiness: f64,
    pub trace: Option<Arc<Trace>>,
    /// Empty if all requests are of one kind.
    pub classes: Arc<[Class]>,
    /// A finite benchmark from a cold start.
    pub requests: Option<u32>,
    /// A measured benchmark came to an end, so it has latencies even if its rate was too high.
    pub is_measured_run: bool,
    /// What the solver is to take as cached, in place of all that could be.
    pub cached: Option<Cached>,
}

#[derive(Clone, Copy, Debug)]
pub struct Cached {
    /// Of a mean prompt.
    pub(super) tokens: f64,
    /// Of the tokens that are left to compute.
    pub(super) variance: f64,
}

impl Traffic {
    pub fn fixed(input_tokens: u32, output_tokens: u32) -> Self {
        Self {
            input_tokens,
            output_tokens,
            length_floor: 1.0,
            shared_prefix_tokens: 0,
            prefix_groups: 1,
            conversations: None,
            images: None,
            endpoint: Endpoint::Completions,
            accept_rate: None,
            burstiness: 1.0,
            trace: None,
            classes: Arc::default(),
            requests: None,
            is_measured_run: false,
            cached: None,
        }
    }

    pub fn of_trace(trace: Arc<Trace>) -> Self {
        let Moments { input, output, .. } = trace.moments;
        let prefixes = trace.rows.iter().map(|row| row.shared_prefix);
        Self {
            shared_prefix_tokens: prefixes.min().unwrap_or(0),
            trace: Some(trace),
            ..Self::fixed(input.round() as u32, output.round() as u32)
        }
    }

    pub fn mean_input(&self) -> f64 {
        self.moments().input
    }

    pub fn mean_output(&self) -> f64 {
        self.moments().output
    }

    /// The longest prompt and answer together.
    pub fn longest_context(&self) -> u32 {
        if let Some(classes) = self.mix() {
            let each = classes.iter().map(|class| class.traffic.longest_context());
            return each.max().unwrap_or(0);
        }
        match (&self.trace, self.conversations) {
            (Some(trace), _) => trace.longest_context,
            (None, Some(conversations)) => self.longest_turn(conversations),
            (None, None) => self.input_tokens.saturating_add(self.output_tokens),
        }
    }

    pub fn shares_prefixes(&self) -> bool {
        self.shared_prefix_tokens > 0 || self.moments().reused > 0.0
    }

    /// The mean and variance of a prompt's tokens beyond a cached prefix. Its last token is always
    /// computed, so a prompt that is shorter than the prefix has one.
    pub(super) fn tokens_beyond(&self, prefix: f64) -> (f64, f64) {
        let shortest = f64::from(self.shortest_prompt());
        let is_uniform =
            self.trace.is_none() && self.conversations.is_none() && self.mix().is_none();
        if !is_uniform || prefix < shortest {
            let moments = self.moments();
            let variance = (self.cached).map_or(moments.input_variance, |cached| cached.variance);
            return ((moments.input - prefix).max(1.0), variance);
        }
        // The longer prompts are left with 1 to `most` tokens, evenly.
        let most = (f64::from(self.input_tokens) - prefix).max(1.0);
        let longer = most / (f64::from(self.input_tokens.max(1)) - shortest + 1.0);
        let excess = longer * (most - 1.0) / 2.0;
        (1.0 + excess, excess * ((2.0 * most - 1.0) / 3.0 - excess))
    }

    /// The variance of the number of decode steps that an answer takes.
    pub(super) fn decode_steps_variance(&self, draft_tokens: u32) -> f64 {
        let moments = self.moments();
        let acceptance = Acceptance::new(draft_tokens, self.accept_rate);
        let tokens = (moments.output - 1.0).max(1.0);
        moments.output_variance * (acceptance.steps(tokens) / tokens).powi(2)
            + acceptance.steps_variance(tokens)
    }

    /// The least of the lengths that run up to `longest`.
    pub(super) fn shortest(&self, longest: u32) -> u32 {
        ((f64::from(longest) * self.length_floor).round() as u32)
            .min(longest)
            .max(1)
    }

    /// The mean and variance of the lengths that run up to `longest`.
    pub(super) fn uniform(&self, longest: u32) -> (f64, f64) {
        uniform(self.shortest(longest), longest)
    }

    pub(super) fn moments(&self) -> Moments {
        let mut moments = match (self.mix(), self.conversations) {
            (Some(classes), _) => super::classes::moments(classes),
            (None, Some(conversations)) => self.over_turns(conversations, self.first_moments()),
            (None, None) => self.first_moments(),
        };
        moments.reused = self.cached.map_or(moments.reused, |cached| cached.tokens);
        moments
    }

    /// Of a trace, or else of the first requests of conversations.
    pub(super) fn first_moments(&self) -> Moments {
        if let Some(trace) = &self.trace {
            return trace.moments;
        }
        let (input, input_variance) = uniform(self.shortest_prompt(), self.input_tokens);
        let (output, output_variance) = self.uniform(self.output_tokens);
        let context = input + (output + output_variance / output) / 2.0;
        Moments {
            input,
            input_variance,
            output,
            output_variance,
            context,
            reused: 0.0,
        }
    }
}

fn uniform(shortest: u32, longest: u32) -> (f64, f64) {
    let (low, high) = (f64::from(shortest), f64::from(longest.max(1)));
    ((low + high) / 2.0, (high - low) * (high - low + 2.0) / 12.0)
}

/// Over all workers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    Concurrency(u32),
    Rate(PerSecond),
}

/// Means and variances over requests, in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Moments {
    pub input: f64,
    pub input_variance: f64,
    pub output: f64,
    pub output_variance: f64,
    /// Over generated tokens, so long answers count for more.
    pub context: f64,
    /// Prompt tokens that an earlier request began with too.
    pub reused: f64,
}

/// The tokens that one step gives a request: one, and each draft token up to the first rejected.
#[derive(Clone, Copy, Debug)]
pub(super) struct Acceptance {
    mean: f64,
    variance: f64,
}

impl Acceptance {
    pub fn new(draft_tokens: u32, accept_rate: Option<f64>) -> Self {
        let (mut mean, mut square, mut reached) = (0.0, 0.0, 1.0);
        for accepted in 0..=draft_tokens {
            mean += reached;
            square += reached * (2.0 * f64::from(accepted) + 1.0);
            reached *= accept_rate.unwrap_or(0.0);
        }
        Self {
            mean,
            variance: (square - mean * mean).max(0.0),
        }
    }

    /// The mean number of steps that give at least `tokens`, by renewal theory.
    pub fn steps(&self, tokens: f64) -> f64 {
        let overshoot = (self.variance / self.mean + self.mean - 1.0) / 2.0;
        ((tokens + overshoot) / self.mean).max(1.0).min(tokens)
    }

    pub fn steps_variance(&self, tokens: f64) -> f64 {
        tokens * self.variance / self.mean.powi(3)
    }
}
