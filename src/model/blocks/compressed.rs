//! Attention to a window of tokens and to compressed entries, through one shared KV head.

use serde::{Deserialize, Serialize};

use super::{BlockSpec, BlockTrait, BlockTraits, CacheSpec, Indexer, Matrix, Part, Split};
use crate::error::{Error, Result};
use crate::limits;
use crate::model::check::{HEAD_SIZE, HEADS, WIDTH, multiple, sizes};
use crate::precision::{KvType, StateType};
use crate::units::Bytes;

const RATIO: u32 = 4_096;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CompressedAttention {
    pub heads: u32,
    /// With the rotated part.
    pub head_size: u32,
    pub rope_size: u32,
    pub query_rank: u32,
    /// Each group of heads is projected to `output_rank` values, and those to the hidden size.
    pub output_groups: u32,
    pub output_rank: u32,
    pub window: u32,
    /// The tokens in a compressed entry. Without it the layer sees only its window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ratio: Option<u32>,
    /// Picks among the entries. Without it the layer attends to all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indexer: Option<Indexer>,
}

/// What a compressed layer keeps of its latest tokens, besides the entries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RecentTokens {
    pub window: u32,
    pub per_window_token: Bytes,
    /// The compressor keeps values and scores in FP32 until it has this many tokens.
    pub pending: u32,
    pub per_pending_token: Bytes,
}

impl CompressedAttention {
    /// Indexed entries overlap, so a token goes into two.
    fn entries_of_a_token(&self) -> u32 {
        self.ratio
            .map_or(0, |_| 1 + u32::from(self.indexer.is_some()))
    }

    /// A value and a score for each channel of each entry, and of its index key.
    fn compressor_outputs(&self) -> u32 {
        let index_size = self.indexer.as_ref().map_or(0, |indexer| indexer.head_size);
        2 * self.entries_of_a_token() * (self.head_size + index_size)
    }

    fn entry(&self, kv: KvType) -> Bytes {
        /// One byte for each 64 values, padded.
        const SCALES: Bytes = Bytes(8.0);
        match kv {
            // The rotated part stays in BF16.
            KvType::Fp8 => Bytes(f64::from(self.head_size + self.rope_size)) + SCALES,
            KvType::Bf16 => kv.bytes() * f64::from(self.head_size),
        }
    }
}

impl BlockSpec for CompressedAttention {
    fn check(&self) -> Result<()> {
        sizes(&[
            ("heads", self.heads, HEADS),
            ("head_size", self.head_size, HEAD_SIZE),
            ("rope_size", self.rope_size, self.head_size),
            ("query_rank", self.query_rank, WIDTH),
            ("output_groups", self.output_groups, HEADS),
            ("output_rank", self.output_rank, WIDTH / HEADS * 64),
            ("window", self.window, limits::TOKENS),
            ("ratio", self.ratio.unwrap_or(1), RATIO),
        ])?;
        multiple(("heads", self.heads), ("output_groups", self.output_groups))?;
        match &self.indexer {
            None => Ok(()),
            Some(_) if self.ratio.is_none() => Err(Error::input("`indexer` needs a `ratio`")),
            Some(indexer) if indexer.shared || indexer.pool.is_some() => Err(Error::input(
                "`indexer.shared` and `indexer.pool` are for an mla block",
            )),
            Some(indexer) => indexer.check(),
        }
    }

    fn traits(&self) -> BlockTraits {
        BlockTraits::of(BlockTrait::Compressed)
            .with(BlockTrait::Latent, true)
            .with(BlockTrait::Sparse, true)
    }

    /// The down projection, the compressor and the indexer are whole on every rank.
    fn matrices(&self, hidden: u32, tp: u32) -> Vec<Matrix> {
        let input = |outputs, inputs| Matrix::new(Part::AttentionInput, outputs, inputs);
        let output = |outputs, inputs| Matrix::new(Part::AttentionOutput, outputs, inputs);
        let grouped = self.output_groups.div_ceil(tp) * self.output_rank;
        let of_a_group = self.heads / self.output_groups * self.head_size;
        let queries = self.heads.div_ceil(tp) * self.head_size;
        let mut all = vec![
            input(self.query_rank + self.head_size, hidden).named(&["self_attn.wq_a"]),
            input(queries, self.query_rank).named(&["self_attn.wq_b"]),
            output(grouped, of_a_group).named(&["self_attn.wo_a"]),
            output(hidden, grouped).named(&["self_attn.wo_b"]),
        ];
        let mut unquantised = self.compressor_outputs();
        if let Some(indexer) = &self.indexer {
            let queries = input(indexer.heads * indexer.head_size, self.query_rank);
            all.push(queries.named(&["self_attn.indexer.wq_b"]));
            unquantised += indexer.heads;
        }
        all.extend(
            self.ratio
                .map(|_| Matrix::new(Part::Compressor, unquantised, hidden)),
        );
        all
    }

    fn heads(&self) -> Option<[u32; 3]> {
        Some([self.heads, 1, self.head_size])
    }

    fn splits(&self) -> Vec<Split> {
        vec![
            Split::Heads(self.heads, "attention"),
            Split::Heads(self.output_groups, "groups of attention"),
        ]
    }

    /// Whole on every TP rank.
    fn cache(&self, _: u32, kv: KvType, _: StateType) -> Option<CacheSpec> {
        let key = self.indexer.as_ref().map_or(Bytes::ZERO, Indexer::key);
        let ratio = self.ratio.unwrap_or(0);
        Some(CacheSpec {
            per_token: match ratio {
                0 => Bytes::ZERO,
                _ => (self.entry(kv) + key) * f64::from(ratio).recip(),
            },
            recent: Some(RecentTokens {
                window: self.window,
                per_window_token: self.entry(kv),
                pending: ratio * self.entries_of_a_token(),
                per_pending_token: StateType::Fp32.bytes() * f64::from(self.compressor_outputs()),
            }),
            ..CacheSpec::default()
        })
    }
}
