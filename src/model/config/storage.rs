//! Applies a quantisation scheme to every matrix of a model, and sums the result by part.

use std::collections::BTreeMap;

use super::family::Family;
use super::quantisation::{Scheme, Storage};
use super::shape::Layer;
use crate::model::checkpoint::Shares;
use crate::model::{Block, Checkpoint, Model, Part};
use crate::precision::Quant;

/// Experts are stored alike within a layer, so the first stands for all.
const EXPERT_MODULES: &[&str] = &[
    "mlp.experts.0.up_proj",
    "mlp.experts.gate_up_proj",
    "block_sparse_moe.experts.0.w3",
];

/// Where the layer's `mlp` is a dense one.
const EXPERTS_BESIDE_MLP: &[&str] = &["experts.0.up_proj", "moe.experts.0.up_proj"];

/// Counts of weights, by part and type.
#[derive(Default)]
struct WeightCounts {
    parts: BTreeMap<Part, Shares>,
    weight_only: bool,
}

impl WeightCounts {
    fn add(&mut self, part: Part, storage: Storage, weights: f64) {
        let counts = self.parts.entry(part).or_default();
        *counts.entry(storage.quant).or_default() += weights;
        self.weight_only |= storage.weight_only;
    }

    /// A layer that goes by any of these module names.
    fn add_layer(
        &mut self,
        (scheme, family): (&Scheme, &Family),
        layer: &[String],
        blocks: &[Block],
        hidden: u32,
    ) {
        let names = |modules: &[&str]| {
            let inside = |layer| modules.iter().map(move |name| format!("{layer}.{name}"));
            let spellings = |usual: String| family.own_module(&usual).into_iter().chain([usual]);
            Vec::from_iter(layer.iter().flat_map(inside).flat_map(spellings))
        };
        for block in blocks {
            for matrix in block.matrices(hidden, 1) {
                if !matrix.modules.is_empty() && !family.never_quantised.contains(&matrix.part) {
                    self.add(
                        matrix.part,
                        scheme.storage(&names(matrix.modules)),
                        matrix.weights(),
                    );
                }
            }
            if let Some(moe) = block.routed_experts() {
                let has_mlp = blocks.iter().any(|block| matches!(block, Block::Mlp(_)));
                let modules = if has_mlp {
                    EXPERTS_BESIDE_MLP
                } else {
                    EXPERT_MODULES
                };
                let weights = f64::from(moe.experts) * moe.expert_weights(hidden);
                self.add(
                    Part::Experts,
                    scheme.expert_storage(&names(modules)),
                    weights,
                );
            }
        }
    }

    fn is_mostly_quantised(&self) -> bool {
        let counts = self.parts.values().flatten();
        let signed = counts.map(|(quant, count)| match quant {
            Quant::Bf16 => -count,
            _ => *count,
        });
        signed.sum::<f64>() > 0.0
    }
}

pub fn checkpoint(
    id: &str,
    scheme: &Scheme,
    family: &Family,
    model: &Model,
    layers: &[Layer],
) -> Checkpoint {
    let name = |index| format!("model.layers.{index}");
    let mut target = WeightCounts::default();
    for (index, blocks) in layers.iter().enumerate() {
        target.add_layer((scheme, family), &[name(index)], blocks, model.hidden);
    }
    target.add(Part::Head, scheme.head(), 1.0);
    let mut draft = WeightCounts::default();
    let draft_names = [name(layers.len()), "mtp.layers.0".to_owned()];
    draft.add_layer((scheme, family), &draft_names, &model.draft, model.hidden);
    let mut checkpoint = Checkpoint::from_shares(id, target.parts, draft.is_mostly_quantised());
    checkpoint.weight_only = target.weight_only;
    checkpoint.fp8_cache = scheme.fp8_cache;
    if checkpoint.main_quant() != Quant::Bf16 {
        checkpoint.format = scheme.format;
    }
    if checkpoint.has_int4() {
        checkpoint.int4_groups = scheme.int4_groups;
    }
    checkpoint
}
