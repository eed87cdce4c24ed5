//! The blocks of each layer, from the language model's part of a config.

use super::family::{AttentionKind, ExpertKeys, Family, Window};
use super::fields::Fields;
use crate::error::{Error, Result};
use crate::files::excerpt;
use crate::limits;
use crate::model::check::within;
use crate::model::{Attention, Block, ExpertRouting, Gdn, Indexer, Mla, Mlp, Moe, QkNorm};
use crate::precision::StateType;

/// Mostly a block that mixes tokens, then a feed-forward one.
pub type Layer = Vec<Block>;

pub struct Shape<'a> {
    pub family: &'a Family,
    pub config: Fields<'a>,
}

impl Shape<'_> {
    /// In the checkpoint's order.
    pub fn layers(&self) -> Result<Vec<Layer>> {
        if self.family.attention == AttentionKind::Mamba {
            return self.mamba_layers();
        }
        let count = self.config.size("num_hidden_layers")?;
        within("`num_hidden_layers`", count.into(), limits::LAYERS.into())?;
        if self.family.attention == AttentionKind::PerLayer {
            return self.listed_layers(count);
        }
        let pairs = self
            .mixers(count)?
            .into_iter()
            .zip(self.feed_forwards(count)?);
        let beside = self.experts_beside_mlp()?;
        let layer = |(mixer, network)| [mixer, network].into_iter().chain(beside.clone()).collect();
        Ok(pairs.map(layer).collect())
    }

    /// Engines run one draft layer repeatedly, however many a checkpoint has, unless they are stacked.
    pub fn draft_layers(&self) -> Result<u32> {
        match &self.family.draft {
            Some(key) if self.family.stacked_draft => Ok(self.config.count(key)?.max(1)),
            _ => Ok(1),
        }
    }

    pub fn draft(&self) -> Result<Vec<Block>> {
        match &self.family.draft {
            Some(key) if self.family.stacked_draft && self.config.count(key)? > 0 => {
                let attention = self
                    .local_mixer()?
                    .map_or_else(|| self.full_attention(), Ok)?;
                Ok(vec![attention, self.mlp()?])
            }
            Some(key) if self.config.count(key)? > 0 => {
                if self.family.attention == AttentionKind::Mamba {
                    return self.mamba_draft();
                }
                let experts = self.family.experts.as_ref();
                let feed_forward = experts.map_or_else(|| self.mlp(), |keys| self.moe(keys))?;
                Ok(vec![self.full_attention()?, feed_forward])
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Stretched by RoPE scaling, as the engines stretch it.
    pub fn max_context(&self) -> Result<u32> {
        let stated = self.config.size("max_position_embeddings")?;
        let scaling = self.config.child("rope_scaling")?;
        let Some(rope) = scaling.or(self.config.child("rope_parameters")?) else {
            return Ok(stated);
        };
        let base = match rope.text("rope_type")?.or(rope.text("type")?) {
            Some("yarn") => rope.optional_size("original_max_position_embeddings")?,
            Some("linear" | "dynamic") => None,
            _ => return Ok(stated),
        };
        let stretched = f64::from(base.unwrap_or(stated)) * rope.number("factor")?.unwrap_or(1.0);
        Ok(stated.max(stretched as u32))
    }

    pub fn state_dtype(&self) -> Result<StateType> {
        match self.config.text("mamba_ssm_dtype")? {
            Some("float16") => Ok(StateType::Bf16),
            Some(word) => word.parse(),
            None => Ok(StateType::Fp32),
        }
    }

    fn mixers(&self, count: u32) -> Result<Vec<Block>> {
        match self.family.attention {
            AttentionKind::SparseMla => return self.sparse_mla_mixers(count),
            AttentionKind::Compressed => return self.compressed_mixers(count),
            AttentionKind::BlockSparse => return self.block_sparse_mixers(count),
            AttentionKind::Kda => return self.kda_mixers(count),
            _ => {}
        }
        let (full, local) = (self.full_attention()?, self.local_mixer()?);
        let local_name = match (self.family.attention, self.family.window) {
            (AttentionKind::Hybrid, _) => "linear_attention",
            (_, Some(Window::Chunks)) => "chunked_attention",
            _ => "sliding_attention",
        };
        let listed = self.per_layer("layer_types", count, local_name, "full_attention")?;
        let is_local = match listed.or(self.marked("hybrid_layer_pattern", count)?) {
            Some(listed) => listed,
            None => {
                let interval = self.config.optional_size("full_attention_interval")?;
                let first = self.config.count("max_window_layers")?;
                let is_full = |index: u32| interval.is_some_and(|n| (index + 1).is_multiple_of(n));
                Vec::from_iter((0..count).map(|index| index >= first && !is_full(index)))
            }
        };
        let mixer = |is_local| local.as_ref().filter(|_| is_local).unwrap_or(&full).clone();
        Ok(is_local.into_iter().map(mixer).collect())
    }

    pub(super) fn feed_forwards(&self, count: u32) -> Result<Vec<Block>> {
        let in_place_of_mlp = |keys: &&ExpertKeys| keys.beside_mlp.is_none();
        let Some(keys) = self.family.experts.as_ref().filter(in_place_of_mlp) else {
            return Ok(vec![self.mlp()?; count as usize]);
        };
        // Configs state the MLP's width even if no layer has one, so it counts as understood.
        self.config.get("intermediate_size");
        let listed = self.per_layer("mlp_layer_types", count, "dense", "sparse")?;
        let is_dense = match listed.or(self.without_experts(count)?) {
            Some(listed) => listed,
            None => {
                let config = &self.config;
                let leading = config.count("first_k_dense_replace")?;
                let frequency = config.optional_size("moe_layer_freq")?.unwrap_or(1);
                let step = config.optional_size("decoder_sparse_step")?.unwrap_or(1);
                let mut named = config.counts("mlp_only_layers")?.unwrap_or_default();
                named.sort_unstable();
                Vec::from_iter((0..count).map(|index| {
                    index < leading
                        || !index.is_multiple_of(frequency)
                        || !(index + 1).is_multiple_of(step)
                        || named.binary_search(&index).is_ok()
                }))
            }
        };
        let feed_forward = |is_dense| if is_dense { self.mlp() } else { self.moe(keys) };
        is_dense.into_iter().map(feed_forward).collect()
    }

    pub(super) fn wrong_length(&self, key: &str, listed: usize, count: u32) -> Error {
        let cause = format!("lists {listed} layers, but `num_hidden_layers` is {count}");
        self.config.error(key, cause)
    }

    /// A list that calls each layer one of two names; true for the first name.
    pub(super) fn per_layer(
        &self,
        key: &str,
        count: u32,
        yes: &str,
        no: &str,
    ) -> Result<Option<Vec<bool>>> {
        let Some(names) = self.config.texts(key)? else {
            return Ok(None);
        };
        if let Some(other) = names.iter().find(|name| ![yes, no].contains(name)) {
            let cause = format!("holds `{}`, which is not modelled", excerpt(other));
            return Err(self.config.error(key, cause));
        }
        let names = self.one_for_each_layer(key, names, count)?;
        Ok(Some(names.iter().map(|name| *name == yes).collect()))
    }

    fn full_attention(&self) -> Result<Block> {
        match self.family.attention {
            AttentionKind::Compressed => self.compressed(0),
            AttentionKind::Kda => self.mla_beside_kda(),
            AttentionKind::Grouped
            | AttentionKind::Hybrid
            | AttentionKind::PerLayer
            | AttentionKind::BlockSparse
            | AttentionKind::Mamba => self.attention(None),
            AttentionKind::Mla => self.mla(None),
            AttentionKind::SparseMla => self.mla(Some(self.indexer()?)),
        }
    }

    /// What the layers without full attention hold, if the model has such layers.
    fn local_mixer(&self) -> Result<Option<Block>> {
        let slides = match (self.family.attention, self.family.window) {
            (AttentionKind::Hybrid, _) => return self.gdn().map(Some),
            (_, None) => false,
            (_, Some(Window::Always | Window::Chunks)) => true,
            (_, Some(Window::OnRequest)) => self.config.flag("use_sliding_window")? == Some(true),
        };
        if !slides {
            return Ok(None);
        }
        match self.config.optional_size("sliding_window")? {
            Some(window) if window < self.max_context()? => self.attention(Some(window)).map(Some),
            _ => Ok(None),
        }
    }

    pub(super) fn attention(&self, window: Option<u32>) -> Result<Block> {
        let config = &self.config.clone().spelt(match window {
            Some(_) => &self.family.window_spellings,
            None => &self.family.full_spellings,
        });
        let query_heads = config.size("num_attention_heads")?;
        let hidden = config.size("hidden_size")?;
        let head_size = match config.optional_size("head_dim")? {
            Some(size) => size,
            None if hidden.is_multiple_of(query_heads) => hidden / query_heads,
            None => {
                let cause = "is missing, and `num_attention_heads` does not divide `hidden_size`";
                return Err(config.error("head_dim", cause));
            }
        };
        let kv_heads = config.optional_size("num_key_value_heads")?;
        let hybrid = self.family.attention == AttentionKind::Hybrid;
        Ok(Block::Attention(Attention {
            query_heads,
            kv_heads: kv_heads.unwrap_or(query_heads),
            head_size,
            value_size: config
                .optional_size("v_head_dim")?
                .filter(|size| *size != head_size),
            window,
            chunked: window.is_some() && matches!(self.family.window, Some(Window::Chunks)),
            sinks: config.flag("attention_sinks")?.unwrap_or(self.family.sinks),
            gated: config.flag("attn_output_gate")?.unwrap_or(hybrid),
            head_gates: config.flag("use_head_wise_attn_gate")? == Some(true),
            qk_norm: match config.flag("use_qk_norm")? {
                Some(false) => QkNorm::None,
                _ => self.family.qk_norm,
            },
        }))
    }

    pub(super) fn mla(&self, indexer: Option<Indexer>) -> Result<Block> {
        let config = &self.config;
        let query_rank = config.optional_size("q_lora_rank")?.ok_or_else(|| {
            let cause = "is missing: MLA without compressed queries is not modelled";
            config.error("q_lora_rank", cause)
        })?;
        Ok(Block::Mla(Mla {
            heads: config.size("num_attention_heads")?,
            query_rank,
            kv_rank: config.size("kv_lora_rank")?,
            nope_size: config.size("qk_nope_head_dim")?,
            rope_size: match config.get("qk_rope_head_dim") {
                Some(_) => config.count("qk_rope_head_dim")?,
                None => return Err(config.missing("qk_rope_head_dim")),
            },
            value_size: config.size("v_head_dim")?,
            indexer,
            gated: config.flag("mla_use_output_gate")? == Some(true),
        }))
    }

    fn gdn(&self) -> Result<Block> {
        Ok(Block::Gdn(Gdn {
            key_heads: self.config.size("linear_num_key_heads")?,
            value_heads: self.config.size("linear_num_value_heads")?,
            key_size: self.config.size("linear_key_head_dim")?,
            value_size: self.config.size("linear_value_head_dim")?,
            conv_width: self.config.size("linear_conv_kernel_dim")?,
        }))
    }

    pub(super) fn mlp(&self) -> Result<Block> {
        let width = self.config.size("intermediate_size")?;
        let gated = self.is_gated()?;
        Ok(Block::Mlp(Mlp { width, gated }))
    }

    /// A squared ReLU takes no gate.
    fn is_gated(&self) -> Result<bool> {
        Ok(self.config.text("mlp_hidden_act")? != Some("relu2"))
    }

    pub(super) fn moe(&self, keys: &ExpertKeys) -> Result<Block> {
        let config = &self.config;
        let width = config.size(keys.width.as_deref().unwrap_or("moe_intermediate_size"))?;
        let count = |key: &Option<String>| key.as_ref().map_or(Ok(0), |key| config.count(key));
        // Some versions of Transformers save any family's count under this name.
        let experts = match config.optional_size("num_local_experts")? {
            Some(experts) => experts,
            None => config.size(&keys.count)?,
        };
        Ok(Block::Moe(Moe {
            experts,
            top_k: config.size("num_experts_per_tok")?,
            width,
            shared_width: count(&keys.shared_width)?
                .max(count(&keys.shared_count)?.saturating_mul(width)),
            latent_size: config.optional_size("moe_latent_size")?,
            gated: self.is_gated()?,
            routing: match config.text("scoring_func")? {
                Some("softmax") => ExpertRouting::Softmax,
                _ => self.family.routing,
            },
            activation: self.family.activation,
        }))
    }
}
