//! The operators of a mixture of experts.

use super::Operator;
use crate::cost::lower::{GATHERED, Lowering, TOKENS, moe_backend};
use crate::cost::op::{Driver, Resource, StageSize, Work};
use crate::engine::Condition;
use crate::model::{Matrix, Moe, Part};
use crate::precision::Quant;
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
        let execution = &worker.deployment.engine.execution;
        let mut cutedsl = execution.cutedsl_kernels.iter();
        let is_cutedsl = all_to_all && cutedsl.any(|name| worker.moe_kernel() == Some(name));
        let sent = match Condition::any_holds(&execution.sends_quantised_tokens, &worker) {
            true if matches!(quant, Quant::Nvfp4 | Quant::Bf16) => quant,
            true => Quant::Fp8Tensor,
            false => Quant::Bf16,
        };
        for phase in [Decode, Prefill] {
            let experts = Kernel::experts(layer, quant, all_to_all.then_some(phase));
            let experts = experts.with_backend(moe_backend(worker));
            let work = match is_cutedsl {
                true => Work::CuteDsl(experts),
                false => Work::Kernel(experts),
            };
            let routed = Driver::Stage(StageSize::Routed(phase));
            self.push(Operator::Experts, routed, work);
            if all_to_all {
                let shape = [layout.stage_gpus(), layer.hidden, moe.experts, moe.top_k];
                let driver = Driver::Stage(StageSize::Dispatched(phase));
                let [dispatch, combine] = Kernel::all_to_all(phase, shape);
                let dispatch = match sent {
                    Quant::Bf16 => Work::DispatchInBf16(dispatch),
                    Quant::Nvfp4 => Work::Kernel(dispatch.sent_in_fp4()),
                    _ => Work::Kernel(dispatch),
                };
                for work in [dispatch, Work::Kernel(combine)] {
                    self.push(Operator::Communication, driver, work);
                }
            }
        }
        match layout.dp > 1 && !all_to_all {
            true => self.gather_and_scatter((sent.bytes().0 / 2.0 * f64::from(self.hidden)) as u32),
            false => self.all_reduce(self.hidden),
        }
    }
}
