//! Grouped-query attention to the blocks of tokens that an index picks.

use serde::{Deserialize, Serialize};

use super::{BlockSpec, BlockTrait, BlockTraits, CacheSpec, Matrix, Part, Split};
use crate::error::Result;
use crate::model::check::{HEAD_SIZE, HEADS, multiple, sizes};
use crate::precision::{KvType, StateType};

const BLOCKS: u32 = 4_096;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BlockSparseAttention {
    pub query_heads: u32,
    pub kv_heads: u32,
    pub head_size: u32,
    /// They share one key for each token, and are divided among ranks as KV heads are.
    pub index_heads: u32,
    pub index_size: u32,
    pub block_tokens: u32,
    pub top_blocks: u32,
}

impl BlockSpec for BlockSparseAttention {
    fn check(&self) -> Result<()> {
        sizes(&[
            ("query_heads", self.query_heads, HEADS),
            ("kv_heads", self.kv_heads, HEADS),
            ("head_size", self.head_size, HEAD_SIZE),
            ("index_heads", self.index_heads, HEADS),
            ("index_size", self.index_size, HEAD_SIZE),
            ("block_tokens", self.block_tokens, BLOCKS),
            ("top_blocks", self.top_blocks, BLOCKS),
        ])?;
        multiple(
            ("query_heads", self.query_heads),
            ("kv_heads", self.kv_heads),
        )
    }

    fn traits(&self) -> BlockTraits {
        BlockTraits::of(BlockTrait::BlockSparse).with(BlockTrait::Grouped, true)
    }

    fn matrices(&self, hidden: u32, tp: u32) -> Vec<Matrix> {
        let queries = self.query_heads.div_ceil(tp) * self.head_size;
        let keys = self.kv_heads.div_ceil(tp) * self.head_size;
        let index = (self.index_heads.div_ceil(tp) + 1) * self.index_size;
        vec![
            Matrix::new(Part::AttentionInput, queries + 2 * keys + index, hidden)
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
            Split::KvHeads(self.index_heads),
        ]
    }

    /// The index key is whole on every rank.
    fn cache(&self, tp: u32, kv: KvType, _: StateType) -> Option<CacheSpec> {
        let values = 2 * self.kv_heads.div_ceil(tp) * self.head_size + self.index_size;
        Some(CacheSpec {
            per_token: kv.bytes() * f64::from(values),
            full_index: (KvType::Bf16.bytes() - kv.bytes()) * f64::from(self.index_size),
            ..CacheSpec::default()
        })
    }
}
