//! The operators of a mixture of experts.

use super::Operator;
use crate::cost::lower::{GATHERED, Lowering, TOKENS, moe_backend};
use crate::cost::op::{Driver, Resource, StageSize, Work};
use crate::model::{Matrix, Moe, Part};
use crate::tables::Phase::{Decode, Prefill};
use crate::tables::{Experts, Kernel};

impl Lowering<'_> {
    pub(super) fn moe(&mut self, moe: &Moe, matrices: &[Matrix]) {
        let (worker, layout) = (self.worker, self.worker.layout);
        let shared_by = match self.dense_spans_ranks() {
            true => GATHERED,
            false => Driver::Stage(StageSize::Busiest),
        };
        for &matrix in matrices {
            if matrix.part == Part::SharedExpert {
                self.gemm(Operator::Mlp, shared_by, matrix).resource = Resource::SideStream;
            } else {
                self.gemm(Operator::Experts, TOKENS, matrix);
            }
        }
        let layer = Experts {
            hidden: moe.expert_inputs(self.hidden),
            width: moe.width,
            experts: moe.experts + worker.redundant_experts(),
            top_k: moe.top_k,
            tp: layout.expert_tp(),
            ep: layout.ep,
            gated: moe.gated,
        };
        let (all_to_all, quant) = (worker.all_to_all(), self.quant(Part::Experts));
        let backend = if all_to_all {
            None
        } else {
            moe_backend(worker)
        };
        for phase in [Decode, Prefill] {
            let experts = Kernel::experts(layer, quant, all_to_all.then_some(phase));
            let work = Work::Kernel(experts.with_backend(backend.clone()));
            self.push(
                Operator::Experts,
                Driver::Stage(StageSize::Routed(phase)),
                work,
            );
            if all_to_all {
                let shape = [layout.stage_gpus(), layer.hidden, moe.experts, moe.top_k];
                let driver = Driver::Stage(StageSize::Dispatched(phase));
                for kernel in Kernel::all_to_all(phase, shape) {
                    self.push(Operator::Communication, driver, Work::Kernel(kernel));
                }
            }
        }
        self.reduce(layout.dp > 1 && !all_to_all);
    }
}
