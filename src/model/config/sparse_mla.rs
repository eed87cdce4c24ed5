//! Configs of sparse MLA, in which some layers may reuse an earlier layer's choice of tokens.

use super::shape::Shape;
use crate::error::Result;
use crate::model::{Block, Indexer};

impl Shape<'_> {
    pub(super) fn sparse_mla_mixers(&self, count: u32) -> Result<Vec<Block>> {
        let shared = self.shared_indexers(count)?;
        if shared[0] {
            let cause = "gives the first layer no indexer, and no earlier one to share";
            return Err(self.config.error("indexer_types", cause));
        }
        let indexer = self.indexer()?;
        let mixer = |shared| self.mla(Some(Indexer { shared, ..indexer }));
        shared.into_iter().map(mixer).collect()
    }

    /// Engines take the first of these three spellings that a config has.
    fn shared_indexers(&self, count: u32) -> Result<Vec<bool>> {
        let config = &self.config;
        if let Some(listed) = self.per_layer("indexer_types", count, "shared", "full")? {
            return Ok(listed);
        }
        if let Some(pattern) = config.text("index_topk_pattern")? {
            let is_shared = |layer| pattern.as_bytes().get(layer) == Some(&b'S');
            return Ok((0..count as usize).map(is_shared).collect());
        }
        let every = config.optional_size("index_topk_freq")?.unwrap_or(1);
        let leading = config.optional_size("index_skip_topk_offset")?.unwrap_or(2);
        let is_shared = |layer: u32| !layer.saturating_sub(leading - 1).is_multiple_of(every);
        Ok((0..count).map(is_shared).collect())
    }

    pub(super) fn indexer(&self) -> Result<Indexer> {
        let config = &self.config;
        Ok(Indexer {
            heads: config.size("index_n_heads")?,
            head_size: config.size("index_head_dim")?,
            top_k: config.size("index_topk")?,
            shared: false,
            pool: config
                .optional_size("index_kpool")?
                .filter(|pool| *pool > 1),
        })
    }
}
