//! How far TTFT moves if the prefill workers' capacity is not what was predicted.
//!
//! Far from capacity it hardly matters. Near it, a few percent decide whether requests queue.

use super::width::{WideningTerms, Width};
use crate::serving::Outcome;

/// A queue under open arrivals is taken no closer to capacity than this, where it has no bound.
const FULLEST: f64 = 0.98;

/// The wait at the ends of the capacity's own 80% range, as shares of the predicted TTFT.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PrefillQueue {
    added: f64,
    saved: f64,
}

impl PrefillQueue {
    pub fn of(outcome: &Outcome) -> Self {
        let Some(prefill) = outcome.prefill.filter(|_| !outcome.overloaded) else {
            return Self::default();
        };
        let (ttft, e2e) = (outcome.ttft.mean, outcome.e2e.mean);
        let error = WideningTerms::built_in().prefill_capacity.exp();
        let used = (outcome.requests_per_s / prefill.capacity).min(1.0);
        let queued = (1.0 - prefill.idle_ttft / ttft).max(0.0);
        let (added, saved) = if outcome.utilisation.is_some() {
            let growth = |used: f64| used.min(FULLEST) / (1.0 - used.min(FULLEST));
            let change = |factor| growth(used * factor) / growth(used).max(f64::MIN_POSITIVE);
            (
                queued * (change(error) - 1.0).max(0.0),
                queued * (1.0 - change(1.0 / error)),
            )
        } else {
            // By Little's law, users whom prefill cannot keep up with spend the difference waiting.
            let shortfall = (used * error - 1.0).max(0.0);
            let surplus = (1.0 - 1.0 / (used * error)).max(0.0);
            (shortfall * (e2e / ttft), queued.min(surplus * (e2e / ttft)))
        };
        Self { added, saved }
    }

    pub fn widen(self, width: Width) -> Width {
        Width {
            below: width.below - (-self.saved).ln_1p(),
            above: (width.above.exp() + self.added).ln(),
        }
    }

    /// The part of a logarithmic error that the queue does not account for.
    pub fn unexplained(self, error: f64) -> f64 {
        match error > 0.0 {
            true => (error.exp() - self.added).max(1.0 + f64::EPSILON).ln(),
            false => (error - (-self.saved).ln_1p()).min(0.0),
        }
    }
}
