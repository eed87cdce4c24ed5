//! An architecture as a list of blocks. Knows no engine.

mod blocks;
pub mod catalogue;
mod check;
mod checkpoint;
mod config;
mod document;
mod drafter;
#[cfg(feature = "hub")]
mod hub;
mod like;
mod load;
mod parsers;
mod size;
#[cfg(test)]
mod tests;
mod vision;

pub use blocks::*;
pub use checkpoint::{Checkpoint, CheckpointFormat, Int4Groups};
pub use config::families;
pub use drafter::{Drafter, TypicalAcceptance};
pub use like::Like;
pub use parsers::ParsersByEngine;
pub use vision::{ImageScaling, VisionEncoder};

use crate::precision::{StateType, Weights, words};

words! {
    /// What a request asks for. An embedding or a score is an answer of one token.
    #[derive(Default)]
    Endpoint, "endpoint" {
        #[default]
        Completions = "completions",
        Embeddings = "embeddings" | "embedding" | "embed",
        Rerank = "rerank" | "reranking",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// The Hub id of a catalogue model; otherwise what `--model` needs to find it again.
    pub name: String,
    /// The Hugging Face class name, by which engines pick their own implementation.
    pub architecture: Option<String>,
    /// Set if its architecture is unknown. `architecture` is then that of the family.
    pub like: Option<Like>,
    /// What it was made for, and what requests ask of it unless a scenario says otherwise.
    pub endpoint: Endpoint,
    /// Its tokenizer or config is code in the checkpoint, which an engine runs only if told to.
    pub needs_remote_code: bool,
    /// Launch commands take them from [`Self::parsers_of`].
    pub parsers: ParsersByEngine,
    pub hidden: u32,
    /// Above 1, hyper-connections mix this many residual streams around every block.
    pub residual_streams: u32,
    pub vocabulary: u32,
    pub tied_embeddings: bool,
    pub max_context: u32,
    pub layers: Vec<Layers>,
    /// The multi-token prediction layer, or the drafter's blocks; empty if the model has neither.
    pub draft: Vec<Block>,
    /// Copies of those blocks, where each token of a draft has a layer of its own.
    pub draft_layers: u32,
    pub drafter: Option<Drafter>,
    pub acceptance: Option<TypicalAcceptance>,
    /// Held in memory as BF16, with or without images.
    pub vision_parameters: u64,
    /// Without it, only text is planned.
    pub vision: Option<VisionEncoder>,
    pub state_dtype: StateType,
    /// One for each weight type on offer. The first is the one that `--model` named.
    pub checkpoints: Vec<Checkpoint>,
}

/// `repeat` layers, each of these blocks in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Layers {
    pub repeat: u32,
    pub blocks: Vec<Block>,
}

impl Model {
    /// Whether the two hold the same weights and cache, whatever their names and checkpoints.
    /// A model file may leave out what only engine rules ask about, such as `sinks`.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        let shape = |model: &Self| {
            let blocks = model.distinct_blocks().into_iter().map(|(block, count)| {
                let matrices = block.matrices(model.hidden, 1);
                let moe = block.routed_experts();
                let experts = moe.map(|moe| (moe.top_k, moe.expert_weights(1)));
                (count, matrices, block.whole_cache(), experts)
            });
            (
                model.vocabulary,
                model.residual_streams,
                Vec::from_iter(blocks),
            )
        };
        shape(self) == shape(other)
    }

    /// The traits of all its blocks together, without the draft layer.
    pub fn traits(&self) -> BlockTraits {
        let each = self.blocks().map(|(block, _)| block.traits());
        each.fold(BlockTraits::default(), BlockTraits::union)
    }

    /// Each different block once, with how many the model has.
    pub fn distinct_blocks(&self) -> Vec<(&Block, u32)> {
        let mut distinct: Vec<(&Block, u32)> = Vec::new();
        for (block, repeat) in self.blocks() {
            match distinct.iter_mut().find(|(known, _)| *known == block) {
                Some((_, count)) => *count += repeat,
                None => distinct.push((block, repeat)),
            }
        }
        distinct
    }

    /// Each block with the number of layers that hold it.
    pub fn blocks(&self) -> impl Iterator<Item = (&Block, u32)> {
        self.layers
            .iter()
            .flat_map(|layers| layers.blocks.iter().map(|block| (block, layers.repeat)))
    }

    /// A layer is two blocks, as in a transformer, however the model's file groups them.
    pub fn layer_count(&self) -> u32 {
        let blocks: u32 = self.blocks().map(|(_, repeat)| repeat).sum();
        blocks.div_ceil(2)
    }

    /// As the model's file counts them, for display only.
    pub fn listed_layers(&self) -> u32 {
        self.layers.iter().map(|layers| layers.repeat).sum()
    }

    /// Published checkpoints, and FP8 quantised at load where only BF16 is published.
    pub fn checkpoint(&self, weights: Weights) -> Option<&Checkpoint> {
        self.checkpoints
            .iter()
            .find(|checkpoint| checkpoint.weights == weights)
    }
}
