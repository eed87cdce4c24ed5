//! The conditions under which a line of a profile holds.

use serde::Deserialize;

use crate::precision::{KvType, Quant, words};
use crate::units::Bytes;

words! {
    /// The most demanding kind of attention that a model has.
    AttentionKind, "kind of attention" {
        Grouped = "grouped",
        /// Some layers have a sliding window.
        Windowed = "windowed",
        /// Some layers are recurrent.
        Hybrid = "hybrid",
        Latent = "latent",
        Sparse = "sparse",
    }
}

words! {
    /// How the routed experts lie on a worker's GPUs.
    ExpertSplit, "split of experts" {
        /// Every GPU has a slice of every expert.
        Sliced = "sliced",
        /// Every expert is whole on one GPU.
        Whole = "whole",
        Mixed = "mixed",
    }
}

/// What a profile may ask about a worker.
#[derive(Clone, Copy, Debug)]
pub struct Situation {
    pub sm: u32,
    pub memory: Bytes,
    pub attention: AttentionKind,
    pub kv: KvType,
    /// Of the matrices in question.
    pub quant: Quant,
    pub experts: ExpertSplit,
    /// A pipeline stage has more GPUs than a usual node, or than one link domain.
    pub wide: bool,
    /// A pipeline stage lies within one link domain.
    pub one_domain: bool,
    pub disaggregated: bool,
    pub all_to_all: bool,
}

/// Holds when every key that it gives does.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct When {
    /// The lowest and highest compute capability, times ten.
    sm: Option<(u32, u32)>,
    least_gib: Option<f64>,
    attention: Option<Vec<AttentionKind>>,
    kv: Option<KvType>,
    quant: Option<Vec<Quant>>,
    experts: Option<Vec<ExpertSplit>>,
    wide: Option<bool>,
    one_domain: Option<bool>,
    disaggregated: Option<bool>,
    all_to_all: Option<bool>,
}

impl When {
    pub fn holds(&self, situation: &Situation) -> bool {
        fn among<T: PartialEq>(allowed: &Option<Vec<T>>, value: T) -> bool {
            allowed.as_ref().is_none_or(|all| all.contains(&value))
        }
        fn equals<T: PartialEq>(wanted: Option<T>, value: T) -> bool {
            wanted.is_none_or(|wanted| wanted == value)
        }
        let (lowest, highest) = self.sm.unwrap_or((0, u32::MAX));
        (lowest..=highest).contains(&situation.sm)
            && situation.memory.gib() >= self.least_gib.unwrap_or(0.0)
            && among(&self.attention, situation.attention)
            && among(&self.quant, situation.quant)
            && among(&self.experts, situation.experts)
            && equals(self.kv, situation.kv)
            && equals(self.wide, situation.wide)
            && equals(self.one_domain, situation.one_domain)
            && equals(self.disaggregated, situation.disaggregated)
            && equals(self.all_to_all, situation.all_to_all)
    }
}

impl Situation {
    pub fn meets_any(&self, conditions: &[When]) -> bool {
        conditions.iter().any(|when| when.holds(self))
    }
}
