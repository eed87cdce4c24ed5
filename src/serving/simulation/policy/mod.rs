//! The choices in which schedulers differ: what goes into a step, and what happens in a full cache.

mod balance;
mod mixed;
mod no_evict;
mod preempt;
mod prefill_first;
mod retract;

pub use balance::Balance;

use crate::serving::{Order, Policy, WhenFull};

/// How prefill and decoding share a step.
pub trait Stepping {
    /// What is left for prefill on a rank whose running requests need `decode_tokens`.
    fn prefill_budget(&self, token_budget: f64, decode_tokens: f64) -> f64;

    /// Whether a rank decodes in a step in which it, or only another rank, prefills.
    fn decodes_beside_prefill(&self, policy: &Policy, is_its_own: bool) -> bool;
}

/// What admission knows of a rank.
pub struct RankLoad {
    pub requests: usize,
    /// What they have yet to generate.
    pub tokens_to_come: f64,
    /// Since it last evicted or was idle.
    pub calm_steps: u64,
}

/// What eviction knows of a running request.
pub struct RunningRequest {
    /// Counts up with each admission.
    pub admission: u64,
    pub generated: f64,
}

/// How a rank keeps its cache from overflowing.
pub trait Admission {
    /// The tokens that must stay free beside a new prompt, whose answer has `tokens_to_come`.
    fn reserve(&self, policy: &Policy, rank: &RankLoad, tokens_to_come: f64) -> f64;

    /// The running request with the lowest claim is evicted.
    fn claim(&self, _policy: &Policy, running: &RunningRequest) -> f64 {
        -(running.admission as f64)
    }

    /// Whether a request of a lower priority is evicted first, whatever its claim.
    fn heeds_priority(&self) -> bool {
        true
    }

    fn evicted_go_first(&self) -> bool {
        true
    }
}

pub fn stepping(order: Order) -> &'static dyn Stepping {
    match order {
        Order::PrefillFirst => &prefill_first::PrefillFirst,
        Order::Mixed => &mixed::Mixed,
    }
}

pub fn admission(when_full: WhenFull) -> &'static dyn Admission {
    match when_full {
        WhenFull::Retract => &retract::Retract,
        WhenFull::Preempt => &preempt::Preempt,
        WhenFull::NoEvict => &no_evict::NoEvict,
    }
}
