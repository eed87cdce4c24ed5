//! Configs whose `compress_ratios` give each layer's kind of compressed attention.

use super::shape::Shape;
use crate::error::Result;
use crate::model::{Block, CompressedAttention};

const RATIOS: &str = "compress_ratios";
/// Engines have kernels for these two, and only the first has an indexer.
const INDEXED_RATIO: u32 = 4;
const HEAVY_RATIO: u32 = 128;

impl Shape<'_> {
    /// The list goes on past the last layer, to the draft's.
    pub(super) fn compressed_mixers(&self, count: u32) -> Result<Vec<Block>> {
        let ratios = self.config.counts(RATIOS)?;
        let ratios = ratios.ok_or_else(|| self.config.missing(RATIOS))?;
        let Some(ratios) = ratios.get(..count as usize) else {
            return Err(self.wrong_length(RATIOS, ratios.len(), count));
        };
        ratios.iter().map(|ratio| self.compressed(*ratio)).collect()
    }

    pub(super) fn compressed(&self, ratio: u32) -> Result<Block> {
        let config = &self.config;
        if ![0, INDEXED_RATIO, HEAVY_RATIO].contains(&ratio) {
            let cause = format!("holds {ratio}; only 0, 4 and 128 are modelled");
            return Err(config.error(RATIOS, cause));
        }
        let indexer = (ratio == INDEXED_RATIO).then(|| self.indexer());
        Ok(Block::CompressedAttention(CompressedAttention {
            heads: config.size("num_attention_heads")?,
            head_size: config.size("head_dim")?,
            rope_size: config.size("qk_rope_head_dim")?,
            query_rank: config.size("q_lora_rank")?,
            output_groups: config.size("o_groups")?,
            output_rank: config.size("o_lora_rank")?,
            window: config.size("sliding_window")?,
            ratio: (ratio > 0).then_some(ratio),
            indexer: indexer.transpose()?,
        }))
    }
}
