//! Configs whose `linear_attn_config` puts Kimi delta attention between MLA layers.

use super::shape::Shape;
use crate::error::Result;
use crate::model::{Block, Kda};

impl Shape<'_> {
    pub(super) fn kda_mixers(&self, count: u32) -> Result<Vec<Block>> {
        let linear = self.config.required_child("linear_attn_config")?;
        let list = |key| linear.counts(key)?.ok_or_else(|| linear.missing(key));
        let marked = |key, is_kda| list(key).map(|all| all.into_iter().map(move |n| (n, is_kda)));
        let both = marked("kda_layers", true)?.chain(marked("full_attn_layers", false)?);
        let mut layers = Vec::from_iter(both);
        layers.sort_unstable();
        // Some publishers number their layers from 0, and some from 1.
        let first = layers.first().map_or(0, |&(number, _)| number.min(1));
        if !layers
            .iter()
            .map(|&(number, _)| number)
            .eq(first..first + count)
        {
            let cause = format!("and `full_attn_layers` must name each of the {count} layers once");
            return Err(linear.error("kda_layers", cause));
        }
        let kda = Block::Kda(Kda {
            heads: linear.size("num_heads")?,
            head_size: linear.size("head_dim")?,
            conv_width: linear.size("short_conv_kernel_size")?,
            full_rank_gate: linear.flag("use_full_rank_gate")? == Some(true),
        });
        let latent = self.mla_beside_kda()?;
        let mixer = |(_, is_kda)| if is_kda { &kda } else { &latent }.clone();
        Ok(layers.into_iter().map(mixer).collect())
    }

    pub(super) fn mla_beside_kda(&self) -> Result<Block> {
        let indexer = self.config.get("index_topk").map(|_| self.indexer());
        self.mla(indexer.transpose()?)
    }
}
