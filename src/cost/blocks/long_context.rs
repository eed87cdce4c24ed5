//! What sparse attention spends on a long cached context. It is too little to show in the tables'
//! short prompts, and most of the time in a prompt of a million tokens.
//!
//! The shares of peak arithmetic are those of SGLang's rows with a cached prefix, on B200.

use crate::deployment::Worker;
use crate::model::{Block, Indexer};
use crate::units::{Flops, Seconds};

/// Of the FP8 rate.
const INDEXER_SHARE: f64 = 0.27;
/// Of the BF16 rate.
const COMPRESSED_SHARE: f64 = 0.33;
const BLOCK_INDEX_SHARE: f64 = 0.08;
/// FlashMLA pads a rank's heads to this many.
const LEAST_HEADS: u32 = 64;

/// The time for one new token to score, or attend to, one cached token. Zero for dense blocks.
pub fn sparse_pair(block: &Block, worker: Worker) -> Seconds {
    let (gpu, tp) = (&worker.pool.gpu, worker.layout.tp);
    let in_bf16 = |flops: f64, share: f64| Flops(flops / share) / gpu.bf16_flops;
    let scoring = |indexer: Indexer, tokens_in_a_key: u32| {
        let flops = 2.0 * f64::from(indexer.heads * indexer.head_size) / f64::from(tokens_in_a_key);
        Flops(flops / INDEXER_SHARE) / gpu.fp8_flops.unwrap_or(gpu.bf16_flops)
    };
    match block {
        Block::Mla(mla) => match mla.indexer {
            Some(indexer) if !indexer.shared => scoring(indexer, indexer.pool.unwrap_or(1)),
            _ => Seconds::ZERO,
        },
        Block::CompressedAttention(attention) => match (attention.ratio, attention.indexer) {
            (None, _) => Seconds::ZERO,
            (Some(ratio), Some(indexer)) => scoring(indexer, ratio),
            (Some(ratio), None) => {
                let values = attention.heads.div_ceil(tp).max(LEAST_HEADS) * attention.head_size;
                in_bf16(4.0 * f64::from(values) / f64::from(ratio), COMPRESSED_SHARE)
            }
        },
        Block::BlockSparseAttention(attention) => {
            let values = attention.index_heads.div_ceil(tp) * attention.index_size;
            in_bf16(2.0 * f64::from(values), BLOCK_INDEX_SHARE)
        }
        _ => Seconds::ZERO,
    }
}
