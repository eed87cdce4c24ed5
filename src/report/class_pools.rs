//! One pool that all classes share, against a pool for each.

use super::rows::Entry;
use crate::precision::words;
use crate::questions::ClassPool;
use crate::rows::Bill;
use crate::text::significant;

words! {
    Pooling, "pooling" {
        Shared = "shared",
        Separate = "separate",
        Either = "either",
    }
}

/// The bills of those that meet the targets.
pub struct Comparison {
    pub shared: Option<Bill>,
    pub separate: Option<Vec<Bill>>,
}

impl Comparison {
    pub fn of<E: Entry>(shared: Option<&E>, pools: &[ClassPool<E>]) -> Option<Self> {
        let bills = pools
            .iter()
            .map(|pool| Some(pool.best.as_ref().ok()?.bill()));
        (!pools.is_empty()).then(|| Self {
            shared: shared.map(E::bill),
            separate: bills.collect(),
        })
    }

    /// In dollars if there are prices, and else in GPUs, as the plan ranks.
    pub fn cheaper(&self) -> Option<Pooling> {
        let cost = |bill: &Bill| bill.per_hour().map_or(bill.gpus.into(), |usd| usd.0);
        let total = |bills: &[Bill]| significant(bills.iter().map(cost).sum(), 9);
        let shared = self.shared.map(|bill| total(&[bill]));
        match (shared, self.separate.as_deref().map(total)) {
            (None, None) => None,
            (Some(shared), Some(separate)) if shared == separate => Some(Pooling::Either),
            (Some(shared), Some(separate)) if separate < shared => Some(Pooling::Separate),
            (Some(_), _) => Some(Pooling::Shared),
            (None, Some(_)) => Some(Pooling::Separate),
        }
    }
}
