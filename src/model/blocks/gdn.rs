//! Gated delta net: linear attention with a recurrent state.

use serde::{Deserialize, Serialize};

use super::{BlockSpec, BlockTrait, BlockTraits, CacheSpec, Matrix, Part, Split};
use crate::error::Result;
use crate::model::check::{HEAD_SIZE, HEADS, multiple, sizes};
use crate::precision::{KvType, StateType};

pub(super) const CONV_WIDTH: u32 = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gdn {
    pub key_heads: u32,
    pub value_heads: u32,
    pub key_size: u32,
    pub value_size: u32,
    pub conv_width: u32,
}

impl Gdn {
    /// Queries, keys and values, on one of `tp` ranks.
    fn conv_channels(&self, tp: u32) -> u32 {
        (2 * self.key_heads * self.key_size + self.value_heads * self.value_size).div_ceil(tp)
    }
}

impl BlockSpec for Gdn {
    fn check(&self) -> Result<()> {
        sizes(&[
            ("key_heads", self.key_heads, HEADS),
            ("value_heads", self.value_heads, HEADS),
            ("key_size", self.key_size, HEAD_SIZE),
            ("value_size", self.value_size, HEAD_SIZE),
            ("conv_width", self.conv_width, CONV_WIDTH),
        ])?;
        multiple(
            ("value_heads", self.value_heads),
            ("key_heads", self.key_heads),
        )
    }

    fn traits(&self) -> BlockTraits {
        BlockTraits::of(BlockTrait::Gdn).with(BlockTrait::Recurrent, true)
    }

    fn matrices(&self, hidden: u32, tp: u32) -> Vec<Matrix> {
        let heads = self.value_heads.div_ceil(tp);
        let values = heads * self.value_size;
        vec![
            Matrix::new(Part::GdnInput, self.conv_channels(tp) + values, hidden)
                .named(&["linear_attn.in_proj_qkv", "linear_attn.in_proj_qkvz"]),
            Matrix::new(Part::GdnGates, 2 * heads, hidden)
                .named(&["linear_attn.in_proj_a", "linear_attn.in_proj_ba"]),
            Matrix::new(Part::GdnOutput, hidden, values).named(&["linear_attn.out_proj"]),
        ]
    }

    fn heads(&self) -> Option<[u32; 3]> {
        None
    }

    fn splits(&self) -> Vec<Split> {
        vec![
            Split::Heads(self.key_heads, "gated delta net key"),
            Split::Heads(self.value_heads, "gated delta net value"),
        ]
    }

    fn cache(&self, tp: u32, _: KvType, state: StateType) -> Option<CacheSpec> {
        let heads = f64::from(self.value_heads.div_ceil(tp));
        let recurrent = heads * f64::from(self.key_size) * f64::from(self.value_size);
        let convolution = f64::from(self.conv_channels(tp)) * (f64::from(self.conv_width) - 1.0);
        Some(CacheSpec {
            state: state.bytes() * recurrent + StateType::Bf16.bytes() * convolution,
            ..CacheSpec::default()
        })
    }
}
