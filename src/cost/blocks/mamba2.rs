//! The operators of Mamba-2.

use super::Operator;
use crate::cost::lower::Lowering;
use crate::cost::op::RankSize::*;
use crate::model::Mamba2;
use crate::tables::Kernel;
use crate::tables::Phase::{Decode, Prefill};

impl Lowering<'_> {
    pub(super) fn mamba2(&mut self, mamba: &Mamba2) {
        let (tp, state) = (self.worker.layout.tp, self.worker.deployment.state_dtype);
        let (heads, groups) = (mamba.heads.div_ceil(tp), mamba.groups.div_ceil(tp));
        let shape = [heads, mamba.head_size, mamba.state_size, groups];
        for (phase, size) in [(Decode, DecodedTokens), (Prefill, PrefillChunks)] {
            let kernels = Kernel::mamba2(phase, shape, mamba.conv_width, state);
            self.kernels(Operator::StateSpace, size, kernels);
        }
    }
}
