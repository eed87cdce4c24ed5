//! One GPU's share of the weights, on the tightest pipeline stage.

use super::Worker;
use crate::engine::ModelFact;
use crate::model::{Block, Moe, Part};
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
            let joining_projection = Quant::Bf16.bytes() * (2.0 * hidden * hidden);
            shard.draft = draft.total() + joining_projection;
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
        shard.vision = Quant::Bf16.bytes() * (model.vision_parameters as f64 / tp);
        shard
    }

    /// Each block with the number of layers that hold it on the tightest stage.
    ///
    /// A model lists its layers by kind, not in order. Dense layers lead, so the tightest stage is
    /// all experts; kinds of attention alternate, so it may hold the odd one of each.
    pub(super) fn stage_blocks(&self) -> impl Iterator<Item = (&Block, f64)> {
        let model = &self.deployment.model;
        let layers = model.layer_count();
        let on_stage = layers.div_ceil(self.layout.pp);
        let is_moe = |(block, repeat)| matches!(block, &Block::Moe(_)).then_some(repeat);
        let expert_layers: u32 = model.blocks().filter_map(is_moe).sum();
        let experts_on_stage = expert_layers.min(on_stage);
        let alternates =
            self.deployment.has(ModelFact::Windowed) || self.deployment.has(ModelFact::Recurrent);
        model.blocks().map(move |(block, repeat)| {
            let share = |some: u32, all: u32| f64::from(repeat * some) / f64::from(all.max(1));
            let count = match block {
                Block::Moe(_) => share(experts_on_stage, expert_layers),
                Block::Mlp(_) if expert_layers < layers => {
                    share(on_stage - experts_on_stage, layers - expert_layers)
                }
                _ if alternates => share(on_stage, layers).ceil(),
                _ => share(on_stage, layers),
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
        let (ranks, total) = match block {
            Block::Mlp(_) | Block::Moe(_) => (self.dense_tp(), &mut shard.dense),
            Block::Attention(_) | Block::Mla(_) | Block::Gdn(_) => {
                (self.layout.tp, &mut shard.mixers)
            }
        };
        let mut width = 0.0;
        for projection in block.projections(self.deployment.model.hidden, ranks) {
            *total += bytes(projection.part) * (projection.weights() * layers);
            width += LIVE_PER_OUTPUT * f64::from(projection.outputs);
        }
        match block {
            // Decoding keeps its own copy of the expansion, arranged by head.
            Block::Mla(mla) => {
                let copy = mla.expansion(ranks);
                *total += bytes(copy.part) * (copy.weights() * layers);
            }
            Block::Moe(moe) => {
                let expert = bytes(Part::Experts) * (self.expert_slice(moe) * layers);
                let copies = self.redundant_experts();
                let held = f64::from((moe.experts + copies).div_ceil(self.layout.ep));
                let redundant = f64::from(copies) / f64::from(self.layout.ep);
                shard.experts += expert * (held - redundant);
                shard.redundant_experts += expert * redundant;
                width += self.routed_width(moe);
            }
            Block::Attention(_) | Block::Gdn(_) | Block::Mlp(_) => {}
        }
        shard.activation_width = shard.activation_width.max(width);
    }

    /// The weights of one expert that a GPU holds, padding included.
    fn expert_slice(&self, moe: &Moe) -> f64 {
        const MXFP4_TILE: u32 = 128;
        let mut width = moe.width.div_ceil(self.layout.expert_tp());
        if self.deployment.checkpoint().quant(Part::Experts) == Quant::Mxfp4 {
            width = width.next_multiple_of(MXFP4_TILE);
        }
        let whole = moe.expert_weights(self.deployment.model.hidden);
        whole * f64::from(width) / f64::from(moe.width)
    }

    /// The experts work on every rank's tokens, each copied to the experts that it chose.
    fn routed_width(&self, moe: &Moe) -> f64 {
        /// The busiest EP rank's load, over an even one.
        const IMBALANCE: f64 = 2.0;
        let hidden = f64::from(self.deployment.model.hidden);
        let slice = f64::from(moe.width.div_ceil(self.layout.expert_tp()));
        let copies = f64::from(moe.top_k) * (IMBALANCE / f64::from(self.layout.ep)).min(1.0);
        let gathered = if self.all_to_all() { 0.0 } else { hidden };
        f64::from(self.layout.dp) * (gathered + copies * (hidden + 3.0 * slice))
    }
}
