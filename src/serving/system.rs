//! A deployment, as the scheduler sees it.

use super::{CacheRules, Ranks, Router, StepCost, Traffic};
use crate::units::{Bytes, BytesPerSecond, PerSecond, Seconds};

/// How a worker schedules. Limits are for one attention-DP rank.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub order: Order,
    pub when_full: WhenFull,
    pub routing: Routing,
    pub ranks: u32,
    pub stages: u32,
    pub token_budget: u32,
    pub max_running: u32,
    /// The whole cache pool, in tokens.
    pub cache_tokens: f64,
    /// What a running request takes besides its tokens, such as a state slot, in tokens.
    pub request_overhead_tokens: f64,
    pub prefix_cache: bool,
    /// A prefix is reused in whole blocks of this size.
    pub prefix_block_tokens: u32,
    pub cache: CacheRules,
    pub draft_tokens: u32,
    pub recv_interval: u32,
    pub stream_interval: u32,
    /// While all ranks decode, prompts are held until each rank has one, for at most this many steps.
    pub balance_wait_steps: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Decoding stalls while any prefill is admissible.
    PrefillFirst,
    /// Running requests draw on the token budget first, then waiting ones.
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WhenFull {
    /// Admits against a reserve for outputs, and requeues the request with the fewest of them.
    Retract,
    /// Admits on the prompt alone, and recomputes the newest request.
    Preempt,
    /// Admits only what can run to its end.
    NoEvict,
}

/// How requests are dealt to attention-DP ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Routing {
    RoundRobin,
    LeastLoaded,
}

/// Identical workers, as the scheduler sees them.
#[derive(Clone, Copy)]
pub struct Station<'a> {
    pub cost: &'a dyn StepCost,
    pub policy: &'a Policy,
    pub workers: u32,
}

/// A deployment, as the scheduler sees it.
#[derive(Clone, Copy)]
pub struct System<'a> {
    /// Also prefills, unless there is a station for that.
    pub decode: Station<'a>,
    pub prefill: Option<(Station<'a>, Transfer)>,
    pub front_end: FrontEnd,
    /// Deals to the workers that prefill. Those that only decode take turns.
    pub router: Router,
    /// Host memory for cache, for each GPU that prefills.
    pub offload: Bytes,
}

/// Moving a request from a prefill worker to a decode worker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    /// Over the busiest link, as are the bytes for each request.
    pub per_token: Bytes,
    pub per_request: Bytes,
    pub bandwidth: BytesPerSecond,
    pub latency: Seconds,
}

/// Work outside the GPU's steps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FrontEnd {
    /// Delays a request, but no other.
    pub delay: Seconds,
    /// Each worker takes in one request at a time, so a burst queues here.
    pub per_request: Seconds,
    pub per_prompt_token: Seconds,
    /// Steps that a new request waits beyond the running one, because the next is already planned.
    pub lookahead_steps: f64,
    /// The host's time to send one chunk of a request's stream, which holds up the next step.
    pub per_chunk: Seconds,
}

impl Policy {
    /// The most requests that one rank can hold at their full length. Zero if the longest is too long.
    pub fn most_that_fit(&self, traffic: &Traffic) -> u32 {
        if f64::from(traffic.longest_context()) + self.request_overhead_tokens > self.cache_tokens {
            return 0;
        }
        // A router can keep the requests of one prefix together.
        self.holds_among(traffic, traffic.mean_input() + traffic.mean_output(), 1)
    }

    /// How many requests of `tokens` each one rank runs at once. One always runs.
    pub(super) fn holds(&self, traffic: &Traffic, tokens: f64) -> u32 {
        self.holds_among(traffic, tokens, traffic.prefix_groups)
    }

    /// The same, if they begin with so many different prefixes.
    fn holds_among(&self, traffic: &Traffic, tokens: f64, groups: u32) -> u32 {
        let prefix = self.reusable(traffic.shared_prefix_tokens.into());
        let shared = traffic.mean_input() - traffic.tokens_beyond(prefix).0;
        let each = tokens - shared + self.request_overhead_tokens;
        let beside_all = (self.cache_tokens - shared * f64::from(groups)) / each;
        (beside_all.max(self.cache_tokens / (each + shared)) as u32)
            .min(self.max_running)
            .max(1)
    }

    /// What the prefix cache can give of a prefix: its whole blocks.
    pub(super) fn reusable(&self, prefix: f64) -> f64 {
        let block = f64::from(self.prefix_block_tokens);
        (prefix / block).floor() * block * f64::from(self.prefix_cache)
    }

    /// The tokens that a decoding request puts into a step.
    pub(super) fn queries(&self) -> f64 {
        f64::from(self.draft_tokens) + 1.0
    }

    /// A decode worker is sent whole prompts, so it shares none of them.
    pub(super) fn without_prefix_cache(&self) -> Self {
        Self {
            prefix_cache: false,
            ..self.clone()
        }
    }
}

impl<'a> System<'a> {
    /// The workers that take prompts in.
    pub fn prefilling(&self) -> Station<'a> {
        self.prefill.map_or(self.decode, |(station, _)| station)
    }

    /// Each worker that prefills has one front end.
    pub(super) fn front_end_capacity(&self, traffic: &Traffic) -> PerSecond {
        let station = self.prefilling();
        PerSecond(f64::from(station.workers) / self.front_end.intake(traffic.mean_input()).0)
    }
}

impl Transfer {
    /// For a mean request that finds the link free.
    pub fn time(&self, traffic: &Traffic) -> Seconds {
        self.latency + self.sending(traffic.mean_input())
    }

    /// How long a prompt holds the link.
    pub(super) fn sending(&self, tokens: f64) -> Seconds {
        (self.per_token * tokens + self.per_request) / self.bandwidth
    }
}

impl FrontEnd {
    /// How long a prompt holds up those behind it.
    pub(super) fn intake(&self, tokens: f64) -> Seconds {
        self.per_request + self.per_prompt_token * tokens
    }
}

/// A step's cost, with the streaming of its tokens.
#[derive(Clone, Copy)]
pub(super) struct Clock<'a> {
    cost: &'a dyn StepCost,
    per_decoding: Seconds,
}

impl<'a> Clock<'a> {
    pub fn new(cost: &'a dyn StepCost, policy: &Policy, front_end: &FrontEnd) -> Self {
        Self {
            cost,
            per_decoding: front_end.per_chunk / f64::from(policy.stream_interval.max(1)),
        }
    }

    pub fn time(&self, step: &[Ranks]) -> Seconds {
        self.cost.time(step) + self.streaming(step)
    }

    pub fn least_time(&self, step: &[Ranks]) -> Seconds {
        self.cost.least_time(step) + self.streaming(step)
    }

    fn streaming(&self, step: &[Ranks]) -> Seconds {
        let decoding = step.iter().map(|ranks| ranks.batch.decoding);
        self.per_decoding * decoding.fold(0.0, f64::max)
    }
}
