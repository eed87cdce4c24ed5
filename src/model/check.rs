//! Refuses shapes that no engine could run. The bounds keep every matrix side within `u32`.

use super::{Attention, Block, Gdn, Mla, Model, Moe};
use crate::error::{Error, Result};
use crate::limits;

const HEADS: u32 = 4_096;
const HEAD_SIZE: u32 = 4_096;
const WIDTH: u32 = 1 << 20;
const EXPERTS: u32 = 65_536;
const TOP_K: u32 = 128;
const CONV_WIDTH: u32 = 64;
const VOCABULARY: u32 = 1 << 24;
const VISION_PARAMETERS: u64 = 1_000_000_000_000;
const BLOCKS_IN_A_LAYER: usize = 4;
/// Each kind of layer is costed apart, so this bounds the time of a search.
const KINDS_OF_LAYER: usize = 64;

/// Requires `value` to be from 1 to `most`.
pub(super) fn within(what: &str, value: u64, most: u64) -> Result<()> {
    if (1..=most).contains(&value) {
        return Ok(());
    }
    Err(Error::input(format!(
        "{what} must be from 1 to {most}, not {value}"
    )))
}

fn sizes(all: &[(&str, u32, u32)]) -> Result<()> {
    all.iter()
        .try_for_each(|&(key, value, most)| within(&format!("`{key}`"), value.into(), most.into()))
}

fn multiple((key, value): (&str, u32), (group_key, groups): (&str, u32)) -> Result<()> {
    if value.is_multiple_of(groups) {
        return Ok(());
    }
    Err(Error::input(format!(
        "`{key}` ({value}) must be a multiple of `{group_key}` ({groups})"
    )))
}

impl Model {
    pub(super) fn check(&self) -> Result<()> {
        sizes(&[
            ("hidden", self.hidden, WIDTH),
            ("vocabulary", self.vocabulary, VOCABULARY),
            ("max_context", self.max_context, limits::TOKENS),
        ])?;
        if self.vision_parameters > 0 {
            let count = self.vision_parameters;
            within("`vision_parameters`", count, VISION_PARAMETERS)?;
        }
        self.check_layers()?;
        for block in self.blocks().map(|(block, _)| block).chain(&self.draft) {
            block
                .check()
                .map_err(|error| error.at(format!("{} block", block.kind())))?;
        }
        let caches = |block: &Block| matches!(block, Block::Attention(_) | Block::Mla(_));
        if !self.blocks().any(|(block, _)| caches(block)) {
            return Err(Error::input(
                "a model needs at least one attention or mla block",
            ));
        }
        Ok(())
    }

    fn check_layers(&self) -> Result<()> {
        let count = |what, count: usize, most: usize| within(what, count as u64, most as u64);
        count("the kinds of layer", self.layers.len(), KINDS_OF_LAYER)?;
        for layers in &self.layers {
            sizes(&[("repeat", layers.repeat, limits::LAYERS)])?;
            count("a layer's blocks", layers.blocks.len(), BLOCKS_IN_A_LAYER)?;
        }
        if !self.draft.is_empty() {
            count("the draft's blocks", self.draft.len(), BLOCKS_IN_A_LAYER)?;
        }
        let layers = self.layer_count().into();
        within("the number of layers", layers, limits::LAYERS.into())
    }
}

impl Block {
    fn check(&self) -> Result<()> {
        match self {
            Self::Attention(attention) => check_attention(attention),
            Self::Mla(mla) => check_mla(mla),
            Self::Gdn(gdn) => check_gdn(gdn),
            Self::Mlp(mlp) => sizes(&[("width", mlp.width, WIDTH)]),
            Self::Moe(moe) => check_moe(moe),
        }
    }
}

fn check_attention(attention: &Attention) -> Result<()> {
    sizes(&[
        ("query_heads", attention.query_heads, HEADS),
        ("kv_heads", attention.kv_heads, HEADS),
        ("head_size", attention.head_size, HEAD_SIZE),
        ("window", attention.window.unwrap_or(1), limits::TOKENS),
    ])?;
    multiple(
        ("query_heads", attention.query_heads),
        ("kv_heads", attention.kv_heads),
    )
}

fn check_mla(mla: &Mla) -> Result<()> {
    sizes(&[
        ("heads", mla.heads, HEADS),
        ("query_rank", mla.query_rank, WIDTH),
        ("kv_rank", mla.kv_rank, WIDTH),
        ("nope_size", mla.nope_size, HEAD_SIZE),
        ("rope_size", mla.rope_size, HEAD_SIZE),
        ("value_size", mla.value_size, HEAD_SIZE),
    ])?;
    mla.indexer.iter().try_for_each(|indexer| {
        sizes(&[
            ("indexer.heads", indexer.heads, HEADS),
            ("indexer.head_size", indexer.head_size, HEAD_SIZE),
            ("indexer.top_k", indexer.top_k, limits::TOKENS),
        ])
    })
}

fn check_gdn(gdn: &Gdn) -> Result<()> {
    sizes(&[
        ("key_heads", gdn.key_heads, HEADS),
        ("value_heads", gdn.value_heads, HEADS),
        ("key_size", gdn.key_size, HEAD_SIZE),
        ("value_size", gdn.value_size, HEAD_SIZE),
        ("conv_width", gdn.conv_width, CONV_WIDTH),
    ])?;
    multiple(
        ("value_heads", gdn.value_heads),
        ("key_heads", gdn.key_heads),
    )
}

fn check_moe(moe: &Moe) -> Result<()> {
    sizes(&[
        ("experts", moe.experts, EXPERTS),
        ("top_k", moe.top_k, TOP_K),
        ("width", moe.width, WIDTH),
        ("shared_width", moe.shared_width.max(1), WIDTH),
    ])?;
    if moe.top_k > moe.experts {
        return Err(Error::input(format!(
            "`top_k` ({}) is more than `experts` ({})",
            moe.top_k, moe.experts
        )));
    }
    Ok(())
}

/// A checkpoint id ends up as an argument of a launch command.
pub(super) fn check_id(id: &str) -> Result<()> {
    if id.trim().is_empty() || id.starts_with('-') || id.contains(char::is_control) {
        return Err(Error::input(format!(
            "{id:?} is neither a Hub id nor a folder"
        )));
    }
    Ok(())
}
