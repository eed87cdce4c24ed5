//! Admits on the prompt alone. In a full cache the newest request goes back to the queue's front.

use super::{Admission, Policy, RankLoad};

pub struct Preempt;

impl Admission for Preempt {
    fn reserve(&self, _: &Policy, _: &RankLoad, _: f64) -> f64 {
        0.0
    }
}
