//! Admits only what can run to its end, so the cache never fills.

use super::{Admission, Policy, RankLoad};

pub struct NoEvict;

impl Admission for NoEvict {
    fn reserve(&self, _: &Policy, rank: &RankLoad, tokens_to_come: f64) -> f64 {
        rank.tokens_to_come + tokens_to_come
    }
}
