//! The operators of a gated delta net.

use super::Operator;
use crate::cost::lower::Lowering;
use crate::cost::op::RankSize::*;
use crate::model::Gdn;
use crate::tables::Kernel;
use crate::tables::Phase::{Decode, Prefill};

impl Lowering<'_> {
    pub(super) fn gdn(&mut self, gdn: &Gdn) {
        let (tp, state) = (self.worker.layout.tp, self.worker.deployment.state_dtype);
        let (keys, values) = (gdn.key_heads.div_ceil(tp), gdn.value_heads.div_ceil(tp));
        let shape = [keys, values, gdn.key_size, gdn.value_size];
        for (phase, size) in [(Decode, StateUpdates), (Prefill, PrefillChunks)] {
            let kernels = Kernel::gdn(phase, shape, gdn.conv_width, state);
            self.kernels(Operator::Recurrence, size, kernels);
        }
    }
}
