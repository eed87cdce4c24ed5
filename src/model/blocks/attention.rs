//! Grouped-query attention.

use serde::{Deserialize, Serialize};

use super::{BlockSpec, BlockTrait, BlockTraits, CacheSpec, Matrix, Part, Split};
use crate::error::{Error, Result};
use crate::limits;
use crate::model::check::{HEAD_SIZE, HEADS, multiple, sizes};
use crate::precision::{KvType, StateType};

/// Most attention kernels take no wider heads.
const USUAL_WIDEST_HEAD: u32 = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attention {
    pub query_heads: u32,
    pub kv_heads: u32,
    pub head_size: u32,
    /// Of a head's values, if they are not as large as its keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_size: Option<u32>,
    /// Attends only to this many latest tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u32>,
    /// The window does not slide: a token attends within its own fixed chunk of that size.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub chunked: bool,
    /// The query projection also yields an output gate.
    #[serde(default)]
    pub gated: bool,
    /// A projection of its own yields one output gate for each head.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub head_gates: bool,
    #[serde(default)]
    pub qk_norm: QkNorm,
    /// Each head adds a learnt logit to its softmax, which not every kernel can do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sinks: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QkNorm {
    #[default]
    None,
    PerHead,
    /// One norm over all heads, so TP ranks must exchange their sums.
    AcrossHeads,
}

impl Attention {
    pub fn value_size(&self) -> u32 {
        self.value_size.unwrap_or(self.head_size)
    }
}

impl BlockSpec for Attention {
    fn check(&self) -> Result<()> {
        if self.chunked && self.window.is_none() {
            return Err(Error::input(
                "`chunked` needs `window`, the size of a chunk",
            ));
        }
        sizes(&[
            ("query_heads", self.query_heads, HEADS),
            ("kv_heads", self.kv_heads, HEADS),
            ("head_size", self.head_size, HEAD_SIZE),
            ("value_size", self.value_size(), HEAD_SIZE),
            ("window", self.window.unwrap_or(1), limits::TOKENS),
        ])?;
        multiple(
            ("query_heads", self.query_heads),
            ("kv_heads", self.kv_heads),
        )
    }

    fn traits(&self) -> BlockTraits {
        BlockTraits::of(BlockTrait::Grouped)
            .with(BlockTrait::Windowed, self.window.is_some())
            .with(BlockTrait::Chunked, self.chunked)
            .with(
                BlockTrait::NarrowValues,
                self.value_size() != self.head_size,
            )
            .with(BlockTrait::WideHeads, self.head_size > USUAL_WIDEST_HEAD)
            .with(BlockTrait::Sinks, self.sinks)
    }

    fn matrices(&self, hidden: u32, tp: u32) -> Vec<Matrix> {
        let heads = self.query_heads.div_ceil(tp);
        let (queries, outputs) = (heads * self.head_size, heads * self.value_size());
        let gates = if self.gated { outputs } else { 0 };
        let cached = self.kv_heads.div_ceil(tp) * (self.head_size + self.value_size());
        let mut all = vec![
            Matrix::new(Part::AttentionInput, queries + gates + cached, hidden)
                .named(&["self_attn.q_proj", "self_attn.qkv_proj"]),
            Matrix::new(Part::AttentionOutput, hidden, outputs).named(&["self_attn.o_proj"]),
        ];
        all.extend(
            self.head_gates
                .then(|| Matrix::new(Part::AttentionInput, heads, hidden)),
        );
        all
    }

    fn heads(&self) -> Option<[u32; 3]> {
        Some([self.query_heads, self.kv_heads, self.head_size])
    }

    fn splits(&self) -> Vec<Split> {
        vec![
            Split::Heads(self.query_heads, "query"),
            Split::KvHeads(self.kv_heads),
        ]
    }

    fn cache(&self, tp: u32, kv: KvType, _: StateType) -> Option<CacheSpec> {
        let values = self.kv_heads.div_ceil(tp) * (self.head_size + self.value_size());
        Some(CacheSpec {
            per_token: kv.bytes() * f64::from(values),
            window: self.window,
            ..CacheSpec::default()
        })
    }
}
