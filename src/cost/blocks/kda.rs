//! The operators of Kimi delta attention.

use super::Operator;
use crate::cost::lower::Lowering;
use crate::cost::op::RankSize::*;
use crate::model::Kda;
use crate::tables::Kernel;
use crate::tables::Phase::{Decode, Prefill};

impl Lowering<'_> {
    pub(super) fn kda(&mut self, kda: &Kda) {
        let state = self.worker.deployment.state_dtype;
        let shape = [kda.heads.div_ceil(self.worker.layout.tp), kda.head_size];
        let kernels = |phase| Kernel::kda(phase, shape, kda.conv_width, state);
        match self.queries() {
            1 => self.kernels(Operator::DeltaAttention, DecodedTokens, kernels(Decode)),
            queries => {
                let verify = Kernel::kda_verify(shape, queries, kda.conv_width, state);
                self.kernels(Operator::DeltaAttention, DecodingSequences, [verify]);
            }
        }
        self.kernels(Operator::DeltaAttention, PrefillChunks, kernels(Prefill));
    }
}
