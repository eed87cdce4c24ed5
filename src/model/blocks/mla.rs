//! Multi-head latent attention; sparse if it has an indexer.

use serde::{Deserialize, Serialize};

use super::{BlockSpec, BlockTrait, BlockTraits, CacheSpec, Matrix, Part, Split};
use crate::error::Result;
use crate::limits;
use crate::model::check::{HEAD_SIZE, HEADS, WIDTH, sizes};
use crate::precision::{KvType, StateType};
use crate::units::Bytes;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mla {
    pub heads: u32,
    pub query_rank: u32,
    pub kv_rank: u32,
    pub nope_size: u32,
    pub rope_size: u32,
    pub value_size: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indexer: Option<Indexer>,
    /// The output is gated by a projection of the hidden state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gated: bool,
}

/// Scores every cached token, so that attention reads only the `top_k` best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Indexer {
    pub heads: u32,
    pub head_size: u32,
    pub top_k: u32,
    /// The layer has no indexer of its own, and reuses the choice of an earlier one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
    /// This many tokens have one key, and are picked together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<u32>,
}

impl Indexer {
    pub(super) fn check(&self) -> Result<()> {
        sizes(&[
            ("indexer.heads", self.heads, HEADS),
            ("indexer.head_size", self.head_size, HEAD_SIZE),
            ("indexer.top_k", self.top_k, limits::TOKENS),
            ("indexer.pool", self.pool.unwrap_or(1), self.top_k),
        ])
    }

    /// For each position that it scores.
    pub(super) fn key(&self) -> Bytes {
        scaled(self.head_size) * f64::from(self.pool.unwrap_or(1)).recip()
    }
}

/// FP8 with an FP32 scale for each 128 values.
fn scaled(values: u32) -> Bytes {
    Bytes(f64::from(values + 4 * values.div_ceil(128)))
}

impl Mla {
    /// No table of the whole module times it.
    pub fn output_gate(&self, hidden: u32, tp: u32) -> Option<Matrix> {
        let outputs = self.heads.div_ceil(tp) * self.value_size;
        let gate = Matrix::new(Part::AttentionInput, outputs, hidden);
        self.gated.then(|| gate.named(&["self_attn.g_proj"]))
    }
}

impl BlockSpec for Mla {
    fn check(&self) -> Result<()> {
        sizes(&[
            ("heads", self.heads, HEADS),
            ("query_rank", self.query_rank, WIDTH),
            ("kv_rank", self.kv_rank, WIDTH),
            ("nope_size", self.nope_size, HEAD_SIZE),
            ("rope_size", self.rope_size.max(1), HEAD_SIZE),
            ("value_size", self.value_size, HEAD_SIZE),
        ])?;
        self.indexer.iter().try_for_each(Indexer::check)
    }

    fn traits(&self) -> BlockTraits {
        let is = |kind: fn(Indexer) -> bool| self.indexer.is_some_and(kind);
        BlockTraits::of(BlockTrait::Latent)
            .with(BlockTrait::Sparse, self.indexer.is_some())
            .with(BlockTrait::SharedIndex, is(|indexer| indexer.shared))
            .with(
                BlockTrait::PooledIndex,
                is(|indexer| indexer.pool.is_some()),
            )
    }

    /// The down projection comes first. It and the indexer are whole on every rank.
    fn matrices(&self, hidden: u32, tp: u32) -> Vec<Matrix> {
        let heads = self.heads.div_ceil(tp);
        let input = |outputs, inputs| Matrix::new(Part::AttentionInput, outputs, inputs);
        let expansion = input(heads * (self.nope_size + self.value_size), self.kv_rank);
        let mut all = vec![
            input(self.query_rank + self.kv_rank + self.rope_size, hidden)
                .named(&["self_attn.q_a_proj"]),
            input(heads * (self.nope_size + self.rope_size), self.query_rank)
                .named(&["self_attn.q_b_proj"]),
            Matrix {
                absorbed: true,
                ..expansion.named(&["self_attn.kv_b_proj"])
            },
            Matrix::new(Part::AttentionOutput, hidden, heads * self.value_size)
                .named(&["self_attn.o_proj"]),
        ];
        if let Some(Indexer {
            heads,
            head_size,
            pool,
            shared: false,
            ..
        }) = self.indexer
        {
            all.push(input(heads * head_size, self.query_rank).named(&["self_attn.indexer.wq_b"]));
            // A pooled key has a gate for each channel.
            let keys = head_size * (1 + u32::from(pool.is_some()));
            all.push(input(keys + heads, hidden).named(&["self_attn.indexer.wk"]));
        }
        all.extend(self.output_gate(hidden, tp));
        all
    }

    fn heads(&self) -> Option<[u32; 3]> {
        Some([self.heads, 1, self.nope_size + self.rope_size])
    }

    fn splits(&self) -> Vec<Split> {
        vec![Split::Heads(self.heads, "attention")]
    }

    /// Whole on every TP rank.
    fn cache(&self, _: u32, kv: KvType, _: StateType) -> Option<CacheSpec> {
        let latent = match (&self.indexer, kv) {
            (Some(_), KvType::Fp8) => {
                /// FlashMLA's rows have room for this many, even in a model without rotation.
                const ROTATED: u32 = 64;
                scaled(self.kv_rank) + KvType::Bf16.bytes() * f64::from(self.rope_size.max(ROTATED))
            }
            _ => kv.bytes() * f64::from(self.kv_rank + self.rope_size),
        };
        let key = |shared| {
            let indexer = self.indexer.filter(|indexer| indexer.shared == shared);
            indexer.map_or(Bytes::ZERO, |indexer| indexer.key())
        };
        Some(CacheSpec {
            per_token: latent + key(false),
            full_index: key(true),
            ..CacheSpec::default()
        })
    }
}
