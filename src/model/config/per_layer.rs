//! The ways in which configs say how their layers differ from one another.

use super::fields::Fields;
use super::shape::{Layer, Shape};
use crate::error::Result;
use crate::model::{Block, Mlp};

impl Shape<'_> {
    /// A list may go on to describe the draft layers, which are dropped.
    pub(super) fn one_for_each_layer<T>(
        &self,
        key: &str,
        mut list: Vec<T>,
        count: u32,
    ) -> Result<Vec<T>> {
        let drafts = self.family.draft.as_ref();
        let drafts = drafts.map_or(Ok(0), |key| self.config.count(key))?;
        let listed = list.len();
        if listed != count as usize && listed as u64 != u64::from(count) + u64::from(drafts) {
            return Err(self.wrong_length(key, listed, count));
        }
        list.truncate(count as usize);
        Ok(list)
    }

    /// A list of 0 or 1 for each layer, if the key holds one.
    pub(super) fn marked(&self, key: &str, count: u32) -> Result<Option<Vec<bool>>> {
        if self.config.get(key).is_none_or(|value| value.is_number()) {
            return Ok(None);
        }
        let marks = self.config.counts(key)?.unwrap_or_default();
        if marks.iter().any(|mark| *mark > 1) {
            return Err(self.config.error(key, "must hold only 0 and 1"));
        }
        let marks = Vec::from_iter(marks.into_iter().map(|mark| mark == 1));
        let listed = Some(marks).filter(|marks| !marks.is_empty());
        listed
            .map(|marks| self.one_for_each_layer(key, marks, count))
            .transpose()
    }

    /// Whether each layer is dense, where the config marks or numbers those with experts.
    pub(super) fn without_experts(&self, count: u32) -> Result<Option<Vec<bool>>> {
        if let Some(marks) = self.marked("moe_layer_freq", count)? {
            return Ok(Some(marks.into_iter().map(|sparse| !sparse).collect()));
        }
        let key = "moe_layers_enum";
        let sparse = match self.config.get(key).and_then(|value| value.as_str()) {
            Some(text) => {
                let numbers = text.split(',').map(|number| number.trim().parse().ok());
                let cause = "must be layer numbers with commas between them";
                Some(
                    numbers
                        .collect::<Option<_>>()
                        .ok_or_else(|| self.config.error(key, cause))?,
                )
            }
            None => self.config.counts(key)?,
        };
        Ok(sparse.map(|mut sparse: Vec<u32>| {
            sparse.sort_unstable();
            Vec::from_iter((0..count).map(|index| sparse.binary_search(&index).is_err()))
        }))
    }

    pub(super) fn experts_beside_mlp(&self) -> Result<Option<Block>> {
        let Some(keys) = &self.family.experts else {
            return Ok(None);
        };
        match &keys.beside_mlp {
            Some(flag) if self.config.flag(flag)? == Some(true) => self.moe(keys).map(Some),
            _ => Ok(None),
        }
    }

    /// Of a model made by architecture search, whose layers each have their own sizes.
    pub(super) fn listed_layers(&self, count: u32) -> Result<Vec<Layer>> {
        let key = "block_configs";
        let listed = self
            .config
            .children(key)?
            .ok_or_else(|| self.config.missing(key))?;
        let layer = |config: &Fields| {
            let attention = present(config, "attention")?.map(|own| self.listed_attention(&own));
            let network = present(config, "ffn")?.map(|own| self.listed_mlp(&own));
            attention
                .into_iter()
                .chain(network)
                .collect::<Result<Layer>>()
        };
        self.one_for_each_layer(key, listed, count)?
            .iter()
            .map(layer)
            .collect()
    }

    fn listed_attention(&self, config: &Fields) -> Result<Block> {
        let mut block = self.attention(None)?;
        if let Block::Attention(attention) = &mut block {
            attention.kv_heads = attention.query_heads / config.size("n_heads_in_group")?;
            attention.window = config.optional_size("window_length")?;
        }
        Ok(block)
    }

    /// `ffn_mult` is over the hidden size, for an ungated MLP with as many weights.
    fn listed_mlp(&self, config: &Fields) -> Result<Block> {
        const GRAIN: f64 = 256.0;
        let hidden = f64::from(self.config.size("hidden_size")?);
        let width = match config.number("ffn_mult")? {
            Some(times) => (((2.0 * times * hidden / 3.0).floor() / GRAIN).ceil() * GRAIN) as u32,
            None => config.size("intermediate_size")?,
        };
        Ok(Block::Mlp(Mlp { width, gated: true }))
    }
}

/// A layer's block, unless it has been dropped.
fn present<'a>(layer: &Fields<'a>, key: &str) -> Result<Option<Fields<'a>>> {
    let (block, linear) = (layer.required_child(key)?, "replace_with_linear");
    if block.flag(linear)? == Some(true) {
        return Err(block.error(linear, "is not modelled"));
    }
    Ok((block.flag("no_op")? != Some(true)).then_some(block))
}
