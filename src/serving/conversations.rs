//! Conversations: requests that each resend the one before, with its answer.

use super::prefix_tree::PrefixTree;
use super::traffic::Moments;
use super::{Load, Outcome, Policy, Traffic};
use crate::units::{Bytes, Seconds};

/// The first prompt and every answer have the traffic's own lengths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conversations {
    /// The mean number of requests: one, and a Poisson number more.
    pub turns: f64,
    /// New prompt tokens in each later request. They vary as the other lengths do.
    pub turn_tokens: u32,
    /// The mean of an exponential pause, from the end of an answer to the next request.
    pub think_time: Seconds,
    /// A conversation is ended before a request that would be longer than this.
    pub context: u32,
}

impl Conversations {
    /// Fewer than one conversation in ten thousand would have more, and none is given more.
    pub fn most_turns(&self) -> u32 {
        (self.turns + 4.0 * (self.turns - 1.0).sqrt() + 1.0).ceil() as u32
    }

    /// The mean and variance of the number of requests that came before one in its conversation.
    pub(super) fn earlier_turns(&self) -> (f64, f64) {
        let later = self.turns - 1.0;
        let mean = later * (later + 2.0) / (2.0 * self.turns);
        let square = later * (later * (2.0 * later + 9.0) + 6.0) / (6.0 * self.turns);
        (mean, square - mean * mean)
    }

    /// The share of requests that continue a conversation.
    pub(super) fn later_share(&self) -> f64 {
        1.0 - 1.0 / self.turns
    }
}

impl Traffic {
    /// Whether a hit depends on where a request is sent, and on what the caches have kept.
    pub fn has_many_prefixes(&self) -> bool {
        match &self.trace {
            Some(trace) => trace.has_hashes(),
            None => self.conversations.is_some() || self.prefix_groups > 1,
        }
    }

    pub(super) fn prefix_tree(&self) -> Option<&PrefixTree> {
        let trace = self.trace.as_deref()?;
        Some(trace.prefixes.get_or_init(|| PrefixTree::new(trace)))
    }

    /// Whether a user of a closed loop is a live conversation, which may be between two requests.
    pub fn has_conversations(&self) -> bool {
        let tree = || self.has_many_prefixes().then(|| self.prefix_tree())?;
        self.conversations.is_some() || tree().is_some_and(|tree| tree.mean_pause.is_some())
    }

    /// The think time before a mean request. A conversation's first has none.
    pub fn mean_pause(&self) -> Seconds {
        match self.conversations {
            Some(each) => each.think_time * each.later_share(),
            None if self.has_conversations() => {
                let recorded = self.prefix_tree().and_then(|tree| tree.mean_pause);
                recorded.unwrap_or_default()
            }
            None => Seconds::ZERO,
        }
    }

    /// The load as the workers see it: users who think have no request in flight.
    pub fn without_pauses(&self, load: Load, outcome: &Outcome) -> Load {
        match load {
            Load::Concurrency(_) if self.has_conversations() => {
                Load::Concurrency((outcome.requests_per_s.0 * outcome.e2e.mean.0).round() as u32)
            }
            _ => load,
        }
    }

    /// The prompt and answer of the last request of a mean conversation.
    pub fn mean_final_context(&self) -> f64 {
        let first = self.first_moments();
        let later = self.conversations.map_or(0.0, |each| each.turns - 1.0);
        first.input + first.output + later * self.turn_growth(&first)
    }

    /// What a later request adds to the prompt before it.
    pub(super) fn turn_growth(&self, first: &Moments) -> f64 {
        let new = |each: Conversations| self.uniform(each.turn_tokens).0;
        self.conversations.map_or(0.0, new) + first.output
    }

    /// Over all turns, from the moments of the first.
    pub(super) fn over_turns(&self, conversations: Conversations, first: Moments) -> Moments {
        let (earlier, variance) = conversations.earlier_turns();
        let growth = self.turn_growth(&first);
        let history = earlier * growth;
        let later = conversations.later_share();
        Moments {
            input: first.input + history,
            input_variance: first.input_variance + variance * growth * growth,
            context: first.context + history,
            reused: history + later * (first.input + first.output - growth),
            ..first
        }
    }

    pub(super) fn longest_turn(&self, conversations: Conversations) -> u32 {
        let first = self.input_tokens.saturating_add(self.output_tokens);
        let growth = conversations.turn_tokens.saturating_add(self.output_tokens);
        let later = growth.saturating_mul(conversations.most_turns() - 1);
        let longest = first.saturating_add(later).min(conversations.context);
        longest.max(first)
    }
}

impl Policy {
    /// The conversations of mean length that a worker keeps on its GPUs, and with its host's memory.
    pub fn conversations_held(&self, traffic: &Traffic, offload: Bytes) -> Option<[f64; 2]> {
        let shared =
            self.reusable(traffic.shared_prefix_tokens.into()) / f64::from(traffic.prefix_groups);
        let snapshot = self.cache.resuming.filter(|each| each.own_pool.is_none());
        let each = traffic.mean_input() + traffic.mean_output() - shared;
        let each = each + snapshot.map_or(0.0, |resuming| resuming.size());
        let in_all = match self.host_tokens(offload) {
            0.0 => self.cache_tokens,
            host => self.tokens_in_both_tiers(host).max(self.cache_tokens),
        };
        let held = |tokens: f64| (tokens - shared) / each * f64::from(self.ranks);
        (self.prefix_cache && traffic.has_conversations() && traffic.mix().is_none())
            .then(|| [self.cache_tokens, in_all].map(held))
    }
}
