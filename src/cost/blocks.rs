//! The operators that each kind of block runs.

use super::lower::{GATHERED, Lowering, TOKENS, attention_backend, moe_backend, site};
use super::op::RankSize::*;
use super::op::{Driver, Resource, StageSize, Work};
use super::parameters::Tuning;
use crate::error::Result;
use crate::model::{Attention, Block, Gdn, Matrix, Mla, Moe, Part, QkNorm};
use crate::precision::words;
use crate::tables::Phase::{Decode, Prefill};
use crate::tables::{Experts, Kernel, MlaShape, Phase};
use crate::units::Seconds;

words! {
    /// What time is reported by.
    Operator, "operator" {
        Projections = "projections",
        Attention = "attention",
        Recurrence = "gated delta net",
        Mlp = "dense mlp",
        Experts = "experts",
        Communication = "communication",
        Head = "output head",
        Speculation = "draft passes",
        SmallKernels = "small kernels",
        Host = "host overhead",
    }
}

/// The time of a block's norms, rotations and other kernels that no table times.
pub fn small_kernels(block: &Block, tuning: &Tuning) -> Seconds {
    match block {
        Block::Attention(attention) => match attention.qk_norm {
            QkNorm::None => tuning.layer_kernels,
            QkNorm::PerHead => tuning.layer_kernels + tuning.qk_norm,
            // The sums are taken before the exchange, and applied after it.
            QkNorm::AcrossHeads => tuning.layer_kernels + tuning.qk_norm * 2.0,
        },
        Block::Mla(_) => tuning.layer_kernels,
        Block::Gdn(_) => tuning.layer_kernels + tuning.gdn_kernels,
        Block::Mlp(_) | Block::Moe(_) => Seconds::ZERO,
    }
}

impl Lowering<'_> {
    pub fn block(&mut self, block: &Block) -> Result<()> {
        let mut matrices = match block.is_mixer() {
            true => block.matrices(self.hidden, self.worker.layout.tp),
            false => block.matrices(self.hidden, self.worker.dense_tp()),
        };
        match block {
            Block::Attention(attention) => self.attention(attention),
            Block::Mla(mla) => self.mla(mla, &mut matrices)?,
            Block::Gdn(gdn) => self.gdn(gdn),
            Block::Mlp(_) => self.mlp(&matrices),
            Block::Moe(moe) => self.moe(moe, &matrices),
        }
        if block.is_mixer() {
            for matrix in matrices {
                let size = if matrix.absorbed {
                    PromptTokens
                } else {
                    Tokens
                };
                self.gemm(Operator::Projections, Driver::Rank(size), matrix);
            }
            self.all_reduce(self.hidden);
        }
        Ok(())
    }

    fn attention(&mut self, attention: &Attention) {
        let (tp, kv) = (self.worker.layout.tp, self.worker.deployment.kv);
        let kv_heads = attention.kv_heads.div_ceil(tp);
        let window = attention.window.unwrap_or(0);
        self.attention_core(attention.query_heads.div_ceil(tp), |phase, heads| {
            Kernel::attention(phase, [heads, kv_heads, attention.head_size, window], kv)
        });
        if attention.qk_norm == QkNorm::AcrossHeads {
            const TWO_FP32_SUMS: u32 = 4;
            self.all_reduce(TWO_FP32_SUMS);
        }
    }

    /// Verifying reads the cache once for several queries, much as more query heads would.
    fn attention_core(&mut self, heads: u32, kernel: impl Fn(Phase, u32) -> Kernel) {
        let backend = Some(attention_backend(self.worker));
        let decode = kernel(Decode, heads * self.queries()).with_backend(backend.clone());
        let work = match self.queries() {
            1 => Work::Kernel(decode),
            _ => Work::StandIn(decode),
        };
        self.push(Operator::Attention, Driver::Rank(DecodingSequences), work);
        let prefill = kernel(Prefill, heads).with_backend(backend);
        self.kernels(Operator::Attention, PrefillChunks, [prefill]);
    }

    /// Takes out of `matrices` those that a table of the whole module already times.
    fn mla(&mut self, mla: &Mla, matrices: &mut Vec<Matrix>) -> Result<()> {
        let (deployment, indexer) = (self.worker.deployment, mla.indexer.as_ref());
        let (heads, kv) = (mla.heads.div_ceil(self.worker.layout.tp), deployment.kv);
        let shape = MlaShape {
            hidden: self.hidden,
            query_rank: mla.query_rank,
            kv_rank: mla.kv_rank,
            nope_size: mla.nope_size,
            rope_size: mla.rope_size,
            value_size: mla.value_size,
            index_heads: indexer.map_or(0, |indexer| indexer.heads),
            index_size: indexer.map_or(0, |indexer| indexer.head_size),
            top_k: indexer.map_or(0, |indexer| indexer.top_k),
        };
        let quant = self.quant(Part::AttentionInput);
        let core = |phase, heads| Kernel::mla_core(phase, heads, shape, kv);
        let module = |phase| Kernel::mla_module(phase, heads, shape, kv, quant);
        let covers = |kernel| self.tables.covers(site(self.worker), &kernel);
        if indexer.is_some()
            || (self.queries() == 1 && !covers(core(Decode, heads)) && covers(module(Decode)?))
        {
            self.kernels(Operator::Attention, DecodingQueries, [module(Decode)?]);
            self.kernels(Operator::Attention, PrefillChunks, [module(Prefill)?]);
            let omits_first = deployment
                .engine
                .execution
                .sparse_module_omits_down_projection;
            matrices.truncate(usize::from(indexer.is_some() && omits_first));
        } else {
            let products = Kernel::mla_absorb(heads, shape, quant);
            self.kernels(Operator::Attention, DecodedTokens, products);
            self.attention_core(heads, core);
        }
        Ok(())
    }

    fn gdn(&mut self, gdn: &Gdn) {
        let (tp, state) = (self.worker.layout.tp, self.worker.deployment.state_dtype);
        let (keys, values) = (gdn.key_heads.div_ceil(tp), gdn.value_heads.div_ceil(tp));
        let shape = [keys, values, gdn.key_size, gdn.value_size];
        for (phase, size) in [(Decode, DecodedTokens), (Prefill, PrefillChunks)] {
            let kernels = Kernel::gdn(phase, shape, gdn.conv_width, state);
            self.kernels(Operator::Recurrence, size, kernels);
        }
    }

    fn dense_spans_ranks(&self) -> bool {
        self.worker.dense_tp() > self.worker.layout.tp
    }

    fn mlp(&mut self, matrices: &[Matrix]) {
        let spans_ranks = self.dense_spans_ranks();
        for &matrix in matrices {
            self.gemm(
                Operator::Mlp,
                if spans_ranks { GATHERED } else { TOKENS },
                matrix,
            );
        }
        self.reduce(spans_ranks);
    }

    fn moe(&mut self, moe: &Moe, matrices: &[Matrix]) {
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
            hidden: self.hidden,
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
                let shape = [layout.stage_gpus(), self.hidden, moe.experts, moe.top_k];
                let driver = Driver::Stage(StageSize::Dispatched(phase));
                for kernel in Kernel::all_to_all(phase, shape) {
                    self.push(Operator::Communication, driver, Work::Kernel(kernel));
                }
            }
        }
        self.reduce(layout.dp > 1 && !all_to_all);
    }

    fn reduce(&mut self, spans_ranks: bool) {
        match spans_ranks {
            true => self.gather_and_scatter(),
            false => self.all_reduce(self.hidden),
        }
    }
}
