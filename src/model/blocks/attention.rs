//! Grouped-query attention.

use serde::{Deserialize, Serialize};

use super::{BlockSpec, BlockTrait, BlockTraits, CacheSpec, Matrix, Part, Split};
use crate::error::Result;
use crate::limits;
use crate::model::check::{HEAD_SIZE, HEADS, multiple, sizes};
use crate::precision::{KvType, StateType};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attention {
    pub query_heads: u32,
    pub kv_heads: u32,
    pub head_size: u32,
    /// Attends only to this many latest tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u32>,
    /// The query projection also yields an output gate.
    #[serde(default)]
    pub gated: bool,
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

impl BlockSpec for Attention {
    fn check(&self) -> Result<()> {
        sizes(&[
            ("query_heads", self.query_heads, HEADS),
            ("kv_heads", self.kv_heads, HEADS),
            ("head_size", self.head_size, HEAD_SIZE),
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
            .with(BlockTrait::Sinks, self.sinks)
    }

    fn matrices(&self, hidden: u32, tp: u32) -> Vec<Matrix> {
        let queries = self.query_heads.div_ceil(tp) * self.head_size;
        let gates = if self.gated { queries } else { 0 };
        let keys = self.kv_heads.div_ceil(tp) * self.head_size;
        vec![
            Matrix::new(Part::AttentionInput, queries + gates + 2 * keys, hidden)
                .named(&["self_attn.q_proj", "self_attn.qkv_proj"]),
            Matrix::new(Part::AttentionOutput, hidden, queries).named(&["self_attn.o_proj"]),
        ]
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
        Some(CacheSpec {
            per_token: kv.bytes() * f64::from(2 * self.kv_heads.div_ceil(tp) * self.head_size),
            window: self.window,
            ..CacheSpec::default()
        })
    }
}
