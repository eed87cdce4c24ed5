//! One GPU's share of the weights, on the tightest pipeline stage.

use super::Worker;
use crate::model::{Block, BlockTrait, Moe, Part};
use crate::precision::Quant;
use crate::units::Bytes;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Shard {
    /// Attention and recurrent blocks.
    pub mixers: Bytes,
    /// Dense MLPs, shared experts and routers.
    pub dense: Bytes,
    pub experts: Bytes,
    pub redundant_experts: Bytes,
    /// The embedding and the output head.
    pub vocabulary: Bytes,
    pub draft: Bytes,
    pub vision: Bytes,
    /// The most values that one of a rank's tokens holds at once inside a block.
    pub activation_width: f64,
    /// One token of a latent cache, expanded to every head for a prefill.
    pub expanded_token: Bytes,
}

impl Shard {
    pub fn parts(&self) -> [(&'static str, Bytes); 7] {
        [
            ("attention weights", self.mixers),
            ("dense weights", self.dense),
            ("expert weights", self.experts),
            ("redundant experts", self.redundant_experts),
            ("embedding and head", self.vocabulary),
            ("draft layer", self.draft),
            ("vision tower", self.vision),
        ]
    }

    pub fn total(&self) -> Bytes {
        self.parts().into_iter().map(|(_, bytes)| bytes).sum()
    }
}

impl Worker<'_> {
    pub(super) fn shard(&self) -> Shard {
        let (model, checkpoint) = (&self.deployment.model, self.deployment.checkpoint());
        let (hidden, tp) = (f64::from(model.hidden), f64::from(self.layout.tp));
        let mut shard = Shard::default();
        for (block, layers) in self.stage_blocks() {
            self.add_block(&mut shard, block, layers, true);
        }
        if self.deployment.draft_tokens > 0 && !model.draft.is_empty() {
            let mut draft = Shard::default();
            for block in &model.draft {
                self.add_block(&mut draft, block, 1.0, checkpoint.draft_quantised);
            }
            let around = model.draft_input(self.layout.tp).weights()
                + model
                    .drafter_fusion()
                    .map_or(0.0, |fusion| fusion.weights())
                + f64::from(model.drafter_vocabulary().unwrap_or(0)) * hidden / tp;
            let layer = draft.total() + Quant::Bf16.bytes() * around;
            shard.draft = layer * f64::from(model.draft_layers);
        }
        let table = f64::from(model.vocabulary) * hidden / tp;
        let (embedding, head) = (
            Quant::Bf16.bytes() * table,
            checkpoint.bytes_per_weight(Part::Head) * table,
        );
        let shares_a_stage = self.layout.pp == 1 && !model.tied_embeddings;
        shard.vocabulary = if shares_a_stage {
            embedding + head
        } else {
            embedding
        };
        let vision_ranks = model
            .vision
            .as_ref()
            .map_or(tp, |encoder| encoder.ranks(self.layout.tp).into());
        shard.vision = Quant::Bf16.bytes() * (model.vision_parameters as f64 / vision_ranks);
        shard
    }

    /// Each block with the number of layers that hold it on the tightest stage.
    ///
    /// A model lists its layers by kind, not in order. A few dense layers lead, so the tightest stage
    /// is all experts. Many alternate, as kinds of attention do, so it may hold the odd one of each.
    pub(super) fn stage_blocks(&self) -> impl Iterator<Item = (&Block, f64)> {
        let model = &self.deployment.model;
        let layers = model.layer_count();
        let on_stage = layers.div_ceil(self.layout.pp);
        let count = |is: fn(&Block) -> bool| -> u32 {
            let matching = model.blocks().filter(|(block, _)| is(block));
            matching.map(|(_, repeat)| repeat).sum()
        };
        let networks = count(|block| !block.is_mixer());
        let experts = count(|block| block.routed_experts().is_some());
        let networks_on_stage = (u64::from(networks) * u64::from(on_stage)).div_ceil(layers.into());
        let networks_on_stage = networks_on_stage as u32;
        let experts_on_stage = match 4 * (networks - experts) > networks {
            true => (experts * networks_on_stage).div_ceil(networks),
            false => experts.min(networks_on_stage),
        };
        let traits = model.traits();
        let alternates = [
            BlockTrait::Windowed,
            BlockTrait::Recurrent,
            BlockTrait::Compressed,
        ]
        .into_iter()
        .any(|one| traits.has(one));
        model
            .distinct_blocks()
            .into_iter()
            .map(move |(block, repeat)| {
                let share =
                    |some: u32, all: u32| f64::from(repeat) * f64::from(some) / f64::from(all);
                let count = if block.routed_experts().is_some() {
                    share(experts_on_stage, experts)
                } else if !block.is_mixer() {
                    share(networks_on_stage - experts_on_stage, networks - experts)
                } else if alternates {
                    share(on_stage, layers).ceil()
                } else {
                    share(on_stage, layers)
                };
                (block, count)
            })
    }

    fn add_block(&self, shard: &mut Shard, block: &Block, layers: f64, quantised: bool) {
        /// A projection's outputs, and half as many again for what an activation makes of them.
        const LIVE_PER_OUTPUT: f64 = 1.5;
        let checkpoint = self.deployment.checkpoint();
        let bytes = |part| match quantised {
            true => checkpoint.bytes_per_weight(part),
            false => Quant::Bf16.bytes(),
        };
        let (ranks, total) = match block.is_mixer() {
            true => (self.layout.tp, &mut shard.mixers),
            false => (self.dense_tp(), &mut shard.dense),
        };
        let mut width = 0.0;
        for matrix in block.matrices(self.deployment.model.hidden, ranks) {
            *total += bytes(matrix.part) * (matrix.weights() * layers);
            // Engines have no quantised kernel for the absorbed copy.
            if matrix.absorbed {
                *total += Quant::Bf16.bytes() * (matrix.weights() * layers);
                shard.expanded_token = Quant::Bf16.bytes() * f64::from(matrix.outputs);
            }
            width += LIVE_PER_OUTPUT * f64::from(matrix.outputs);
        }
        if let Some(moe) = block.routed_experts() {
            let expert = bytes(Part::Experts) * (self.expert_slice(moe) * layers);
            let copies = self.redundant_experts();
            let held = f64::from((moe.experts + copies).div_ceil(self.layout.ep));
            let redundant = f64::from(copies) / f64::from(self.layout.ep);
            shard.experts += expert * (held - redundant);
            shard.redundant_experts += expert * redundant;
            width += self.routed_width(moe);
        }
        shard.activation_width = shard.activation_width.max(width);
    }

    /// The weights of one expert that a GPU holds, padding included.
    fn expert_slice(&self, moe: &Moe) -> f64 {
        let deployment = self.deployment;
        let (mut hidden, mut width) = (
            moe.expert_inputs(deployment.model.hidden),
            moe.width.div_ceil(self.layout.expert_tp()),
        );
        if deployment.checkpoint().quant(Part::Experts) == Quant::Mxfp4
            && let Some(tile) = deployment.engine.memory.mxfp4_tile(self)
        {
            hidden = hidden.next_multiple_of(tile.hidden);
            width = width.next_multiple_of(tile.width);
        }
        moe.matrices_in_an_expert() * f64::from(hidden) * f64::from(width)
    }

    /// The experts work on every rank's tokens, each copied to the experts that it chose.
    fn routed_width(&self, moe: &Moe) -> f64 {
        /// The busiest EP rank's load, over an even one.
        const IMBALANCE: f64 = 2.0;
        let hidden = f64::from(moe.expert_inputs(self.deployment.model.hidden));
        let slice = f64::from(moe.width.div_ceil(self.layout.expert_tp()));
        let copies = f64::from(moe.top_k) * (IMBALANCE / f64::from(self.layout.ep)).min(1.0);
        let gathered = if self.all_to_all() { 0.0 } else { hidden };
        f64::from(self.layout.dp)
            * (gathered + copies * (hidden + moe.matrices_in_an_expert() * slice))
    }
}
