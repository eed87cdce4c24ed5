//! Refuses shapes that no engine could run. The bounds keep every matrix dimension within `u32`.

use super::{Block, Model};
use crate::error::{Error, Result};
use crate::limits;
use crate::units::Bytes;

pub(super) const HEADS: u32 = 4_096;
pub(super) const HEAD_SIZE: u32 = 4_096;
pub(super) const WIDTH: u32 = 1 << 20;
pub(super) const VOCABULARY: u32 = 1 << 24;
const RESIDUAL_STREAMS: u32 = 64;
const VISION_PARAMETERS: u64 = 1_000_000_000_000;
/// Each block that a model lists is costed apart, so this bounds the time of a search.
const LISTED_BLOCKS: u64 = 1_024;

/// Requires `value` to be from 1 to `most`.
pub(super) fn within(what: &str, value: u64, most: u64) -> Result<()> {
    if (1..=most).contains(&value) {
        return Ok(());
    }
    Err(Error::input(format!(
        "{what} must be from 1 to {most}, not {value}"
    )))
}

/// Each key with its value and its largest allowed value.
pub(super) fn sizes(all: &[(&str, u32, u32)]) -> Result<()> {
    all.iter()
        .try_for_each(|&(key, value, most)| within(&format!("`{key}`"), value.into(), most.into()))
}

pub(super) fn multiple((key, value): (&str, u32), (group_key, groups): (&str, u32)) -> Result<()> {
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
            ("residual_streams", self.residual_streams, RESIDUAL_STREAMS),
            ("vocabulary", self.vocabulary, VOCABULARY),
            ("max_context", self.max_context, limits::TOKENS),
        ])?;
        if self.vision_parameters > 0 {
            let count = self.vision_parameters;
            within("`vision_parameters`", count, VISION_PARAMETERS)?;
        }
        if let Some(encoder) = &self.vision {
            encoder.check().map_err(|error| error.at("`vision`"))?;
        }
        sizes(&[("draft_layers", self.draft_layers, limits::LAYERS)])?;
        self.check_layers()?;
        for block in self.blocks().map(|(block, _)| block).chain(&self.draft) {
            block
                .check()
                .map_err(|error| error.at(format!("{} block", block.kind())))?;
        }
        self.check_drafter()?;
        let caches =
            |block: &Block| block.whole_cache().unwrap_or_default().per_token > Bytes::ZERO;
        if !self.blocks().any(|(block, _)| caches(block)) {
            return Err(Error::input(
                "a model needs at least one attention or mla block",
            ));
        }
        Ok(())
    }

    fn check_layers(&self) -> Result<()> {
        let listed = (self.blocks().count() + self.draft.len()) as u64;
        within("the number of blocks listed", listed, LISTED_BLOCKS)?;
        for layers in &self.layers {
            sizes(&[("repeat", layers.repeat, limits::LAYERS)])?;
            let blocks = layers.blocks.len() as u64;
            within("a layer's blocks", blocks, LISTED_BLOCKS)?;
        }
        let layers = self.listed_layers().into();
        within("the number of layers", layers, limits::LAYERS.into())
    }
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
