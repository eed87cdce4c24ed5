//! Running requests draw on the token budget first, and prompts take what is left.

use super::{Policy, Stepping};

pub struct Mixed;

impl Stepping for Mixed {
    fn prefill_budget(&self, token_budget: f64, decode_tokens: f64) -> f64 {
        token_budget - decode_tokens
    }

    fn decodes_beside_prefill(&self, _: &Policy, _: bool) -> bool {
        true
    }
}
