//! A rank stops decoding while it has a prompt that it can admit, between chunks too.

use super::{Policy, Stepping};

pub struct PrefillFirst;

impl Stepping for PrefillFirst {
    fn prefill_budget(&self, token_budget: f64, _: f64) -> f64 {
        token_budget
    }

    /// Draft and verify passes cannot run in step with another rank's prefill.
    fn decodes_beside_prefill(&self, policy: &Policy, is_its_own: bool) -> bool {
        !is_its_own && policy.draft_tokens == 0
    }
}
