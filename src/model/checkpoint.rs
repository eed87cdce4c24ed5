//! How a checkpoint stores each part of a model, and which checkpoints are on offer.

use std::collections::BTreeMap;

use super::{Model, Part};
use crate::precision::{Quant, Weights};

#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub id: String,
    pub weights: Weights,
    /// The engine quantises a BF16 checkpoint while loading it.
    pub quantised_at_load: bool,
    /// A part left out is BF16.
    pub quantised: BTreeMap<Part, Quant>,
    pub draft_quantised: bool,
}

impl Checkpoint {
    /// Its weight type is that of its narrowest part, as publishers name their checkpoints.
    pub(super) fn published(
        id: &str,
        parts: impl IntoIterator<Item = (Part, Quant)>,
        draft_quantised: bool,
    ) -> Self {
        let mut quantised = BTreeMap::from_iter(parts);
        quantised.retain(|_, quant| *quant != Quant::Bf16);
        Self {
            id: id.to_owned(),
            weights: weight_type(narrowest(&quantised)),
            quantised_at_load: false,
            draft_quantised: draft_quantised && !quantised.is_empty(),
            quantised,
        }
    }

    pub fn quant(&self, part: Part) -> Quant {
        self.quantised.get(&part).copied().unwrap_or(Quant::Bf16)
    }

    /// The storage that gives the checkpoint its weight type.
    pub fn main_quant(&self) -> Quant {
        narrowest(&self.quantised)
    }
}

fn narrowest(quantised: &BTreeMap<Part, Quant>) -> Quant {
    let quants = quantised.values().copied();
    quants
        .min_by(|a, b| a.bytes().0.total_cmp(&b.bytes().0))
        .unwrap_or(Quant::Bf16)
}

fn weight_type(quant: Quant) -> Weights {
    match quant {
        Quant::Bf16 => Weights::Bf16,
        Quant::Fp8Tensor | Quant::Fp8Block => Weights::Fp8,
        Quant::Nvfp4 => Weights::Nvfp4,
        Quant::Mxfp4 => Weights::Mxfp4,
        Quant::Int4 => Weights::Int4,
    }
}

impl Model {
    /// The parts that a checkpoint leaves in BF16.
    pub fn unquantised(&self, checkpoint: &Checkpoint) -> Vec<Part> {
        let mut parts = self.parts();
        parts.retain(|part| checkpoint.quant(*part) == Quant::Bf16);
        parts
    }

    /// Offers the first checkpoint of each weight type, and FP8 at load where none is published.
    pub(super) fn offering(mut self, published: Vec<Checkpoint>) -> Self {
        self.checkpoints.clear();
        for checkpoint in published {
            if self.checkpoint(checkpoint.weights).is_none() {
                self.checkpoints.push(checkpoint);
            }
        }
        if self.checkpoint(Weights::Fp8).is_none()
            && let Some(source) = self.checkpoint(Weights::Bf16)
        {
            let at_load = self.fp8_at_load(&source.id);
            self.checkpoints.push(at_load);
        }
        self
    }

    fn fp8_at_load(&self, id: &str) -> Checkpoint {
        let parts = self
            .parts()
            .into_iter()
            .filter(|part| !matches!(part, Part::GdnGates | Part::Router | Part::Head))
            .map(|part| (part, Quant::Fp8Tensor));
        Checkpoint {
            quantised_at_load: true,
            ..Checkpoint::published(id, parts, !self.draft.is_empty())
        }
    }
}
