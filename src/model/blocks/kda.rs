//! Kimi delta attention: a gated delta net whose state decays at its own rate in each key channel.

use serde::{Deserialize, Serialize};

use super::gdn::CONV_WIDTH;
use super::{BlockSpec, BlockTrait, BlockTraits, CacheSpec, Matrix, Part, Split};
use crate::error::Result;
use crate::model::check::{HEAD_SIZE, HEADS, sizes};
use crate::precision::{KvType, StateType};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kda {
    pub heads: u32,
    pub head_size: u32,
    pub conv_width: u32,
    /// The output gate is projected straight from the hidden state, not through `head_size` values.
    #[serde(default)]
    pub full_rank_gate: bool,
}

impl BlockSpec for Kda {
    fn check(&self) -> Result<()> {
        sizes(&[
            ("heads", self.heads, HEADS),
            ("head_size", self.head_size, HEAD_SIZE),
            ("conv_width", self.conv_width, CONV_WIDTH),
        ])
    }

    fn traits(&self) -> BlockTraits {
        BlockTraits::of(BlockTrait::Kda).with(BlockTrait::Recurrent, true)
    }

    /// One product gives queries, keys, values, the write strengths and the gates' first factors.
    fn matrices(&self, hidden: u32, tp: u32) -> Vec<Matrix> {
        let heads = self.heads.div_ceil(tp);
        let width = heads * self.head_size;
        let low_rank_gates = 2 - u32::from(self.full_rank_gate);
        let outputs = (5 - low_rank_gates) * width + heads + low_rank_gates * self.head_size;
        let mut all = vec![
            Matrix::new(Part::GdnInput, outputs, hidden).named(&["self_attn.q_proj"]),
            Matrix::new(Part::GdnOutput, hidden, width).named(&["self_attn.o_proj"]),
        ];
        let gate =
            Matrix::new(Part::GdnGates, width, self.head_size).named(&["self_attn.f_b_proj"]);
        all.extend((0..low_rank_gates).map(|_| gate));
        all
    }

    fn heads(&self) -> Option<[u32; 3]> {
        None
    }

    fn splits(&self) -> Vec<Split> {
        vec![Split::Heads(self.heads, "delta attention")]
    }

    fn cache(&self, tp: u32, _: KvType, state: StateType) -> Option<CacheSpec> {
        let width = f64::from(self.heads.div_ceil(tp) * self.head_size);
        let convolution = 3.0 * width * (f64::from(self.conv_width) - 1.0);
        Some(CacheSpec {
            state: state.bytes() * (width * f64::from(self.head_size))
                + StateType::Bf16.bytes() * convolution,
            ..CacheSpec::default()
        })
    }
}
