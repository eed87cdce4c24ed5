//! Configs whose `sparse_attention_config` marks the layers with block-sparse attention.

use super::shape::Shape;
use crate::error::Result;
use crate::model::{Block, BlockSparseAttention};

impl Shape<'_> {
    pub(super) fn block_sparse_mixers(&self, count: u32) -> Result<Vec<Block>> {
        let full = self.attention(None)?;
        let index = self.config.required_child("sparse_attention_config")?;
        if index.flag("use_sparse_attention")? == Some(false) {
            return Ok(vec![full; count as usize]);
        }
        let (key, values_key) = ("sparse_attention_freq", "sparse_disable_index_value");
        let marks = index.counts(key)?.ok_or_else(|| index.missing(key))?;
        if marks.len() != count as usize {
            return Err(self.wrong_length(key, marks.len(), count));
        }
        if index
            .counts(values_key)?
            .is_none_or(|keys_only| keys_only != marks)
        {
            let cause = "must mark the sparse layers: an index with values is not modelled";
            return Err(index.error(values_key, cause));
        }
        let [query_heads, kv_heads, head_size] = full.heads().unwrap_or_default();
        let sparse = Block::BlockSparseAttention(BlockSparseAttention {
            query_heads,
            kv_heads,
            head_size,
            index_heads: index.size("sparse_num_index_heads")?,
            index_size: index.size("sparse_index_dim")?,
            block_tokens: index.size("sparse_block_size")?,
            top_blocks: index.size("sparse_topk_blocks")?,
        });
        let mixer = |mark| if mark == 0 { &full } else { &sparse }.clone();
        Ok(marks.into_iter().map(mixer).collect())
    }
}
