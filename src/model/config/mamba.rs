//! Configs in which a layer is one block: Mamba-2, attention, experts or an MLP.

use super::shape::{Layer, Shape};
use crate::error::Result;
use crate::files::excerpt;
use crate::limits;
use crate::model::check::within;
use crate::model::{Block, Mamba2};

impl Shape<'_> {
    pub(super) fn mamba_layers(&self) -> Result<Vec<Layer>> {
        let blocks = self.listed_blocks("layers_block_type", "hybrid_override_pattern")?;
        match self.config.optional_size("num_hidden_layers")? {
            Some(count) if count as usize != blocks.len() => {
                let cause = format!("is {count}, but {} layers are listed", blocks.len());
                Err(self.config.error("num_hidden_layers", cause))
            }
            _ => Ok(blocks.into_iter().map(|block| vec![block]).collect()),
        }
    }

    pub(super) fn mamba_draft(&self) -> Result<Vec<Block>> {
        self.listed_blocks("mtp_layers_block_type", "mtp_hybrid_override_pattern")
    }

    /// From a list of words, or else from a pattern with a letter for each layer.
    fn listed_blocks(&self, list: &str, pattern: &str) -> Result<Vec<Block>> {
        let config = &self.config;
        let (key, kinds) = match (config.texts(list)?, config.text(pattern)?) {
            (Some(words), _) => (list, words),
            (None, Some(letters)) => (pattern, letters.split_inclusive(|_| true).collect()),
            (None, None) => return Err(config.missing(pattern)),
        };
        let what = format!("the number of layers in `{key}`");
        within(&what, kinds.len() as u64, limits::LAYERS.into())?;
        let block = |kind| match (kind, &self.family.experts) {
            ("M" | "mamba" | "linear_attention", _) => self.mamba2(),
            ("*" | "attention" | "full_attention", _) => self.attention(None),
            ("E" | "moe", Some(keys)) => self.moe(keys),
            ("-" | "mlp", _) => self.mlp(),
            _ => Err(config.error(
                key,
                format!("holds `{}`, which is not modelled", excerpt(kind)),
            )),
        };
        kinds.into_iter().map(block).collect()
    }

    fn mamba2(&self) -> Result<Block> {
        let config = &self.config;
        Ok(Block::Mamba2(Mamba2 {
            heads: config.size("mamba_num_heads")?,
            head_size: config.size("mamba_head_dim")?,
            state_size: config.size("ssm_state_size")?,
            groups: config.size("n_groups")?,
            conv_width: config.size("conv_kernel")?,
        }))
    }
}
