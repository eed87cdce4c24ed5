//! Mamba-2: a selective state space with a recurrent state for each head.

use serde::{Deserialize, Serialize};

use super::gdn::CONV_WIDTH;
use super::{BlockSpec, BlockTrait, BlockTraits, CacheSpec, Matrix, Part, Split};
use crate::error::Result;
use crate::model::check::{HEAD_SIZE, HEADS, multiple, sizes};
use crate::precision::{KvType, StateType};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mamba2 {
    pub heads: u32,
    pub head_size: u32,
    /// Of the state, for each channel of a head.
    pub state_size: u32,
    /// The heads of a group write and read their states by the same vectors.
    pub groups: u32,
    pub conv_width: u32,
}

impl Mamba2 {
    /// The heads' inputs and each group's two vectors, on one of `tp` ranks.
    fn conv_channels(&self, tp: u32) -> u32 {
        self.heads.div_ceil(tp) * self.head_size + 2 * self.groups.div_ceil(tp) * self.state_size
    }
}

impl BlockSpec for Mamba2 {
    fn check(&self) -> Result<()> {
        sizes(&[
            ("heads", self.heads, HEADS),
            ("head_size", self.head_size, HEAD_SIZE),
            ("state_size", self.state_size, HEAD_SIZE),
            ("groups", self.groups, HEADS),
            ("conv_width", self.conv_width, CONV_WIDTH),
        ])?;
        multiple(("heads", self.heads), ("groups", self.groups))
    }

    fn traits(&self) -> BlockTraits {
        BlockTraits::of(BlockTrait::Mamba).with(BlockTrait::Recurrent, true)
    }

    fn matrices(&self, hidden: u32, tp: u32) -> Vec<Matrix> {
        let heads = self.heads.div_ceil(tp);
        let inner = heads * self.head_size;
        vec![
            Matrix::new(
                Part::MambaInput,
                inner + self.conv_channels(tp) + heads,
                hidden,
            )
            .named(&["mixer.in_proj"]),
            Matrix::new(Part::MambaOutput, hidden, inner).named(&["mixer.out_proj"]),
        ]
    }

    fn heads(&self) -> Option<[u32; 3]> {
        None
    }

    /// A lone group is copied to every rank.
    fn splits(&self) -> Vec<Split> {
        let groups = (self.groups > 1).then_some(Split::Heads(self.groups, "groups of Mamba"));
        let heads = Split::Heads(self.heads, "Mamba");
        std::iter::once(heads).chain(groups).collect()
    }

    fn cache(&self, tp: u32, _: KvType, state: StateType) -> Option<CacheSpec> {
        let inner = f64::from(self.heads.div_ceil(tp) * self.head_size);
        let convolution = f64::from(self.conv_channels(tp)) * (f64::from(self.conv_width) - 1.0);
        Some(CacheSpec {
            state: state.bytes() * (inner * f64::from(self.state_size))
                + StateType::Bf16.bytes() * convolution,
            ..CacheSpec::default()
        })
    }
}
