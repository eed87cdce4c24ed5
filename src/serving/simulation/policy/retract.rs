//! Admits against a reserve for outputs that shrinks while all goes well. In a full cache the
//! request with the fewest output tokens goes to the back of the queue.

use super::{Admission, Policy, RankLoad, RunningRequest};

/// The share of running requests' future tokens that is kept free, at first and at last.
const FIRST_RATIO: f64 = 0.7;
const LAST_RATIO: f64 = 0.098;
const DECAY_STEPS: f64 = 600.0;
const RATIO_UNDER_DP: f64 = 0.3;
/// No answer is reserved for beyond this.
const LONGEST_RESERVED: f64 = 4096.0;

pub struct Retract;

impl Admission for Retract {
    fn reserve(&self, policy: &Policy, rank: &RankLoad, tokens_to_come: f64) -> f64 {
        let decayed = (rank.calm_steps as f64 / DECAY_STEPS).min(1.0);
        let scale = if policy.ranks > 1 {
            RATIO_UNDER_DP
        } else {
            1.0
        };
        let ratio = (FIRST_RATIO + (LAST_RATIO - FIRST_RATIO) * decayed) * scale;
        let running = rank
            .tokens_to_come
            .min(LONGEST_RESERVED * rank.requests as f64);
        ratio * running + tokens_to_come.min(LONGEST_RESERVED)
    }

    fn claim(&self, policy: &Policy, running: &RunningRequest) -> f64 {
        if policy.draft_tokens > 0 {
            -(running.admission as f64)
        } else {
            running.generated
        }
    }

    fn heeds_priority(&self) -> bool {
        false
    }

    fn evicted_go_first(&self) -> bool {
        false
    }
}
