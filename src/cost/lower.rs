//! Lowers a worker's blocks to operators. One lowering serves prefill, decode and mixed steps.

use super::op::{Op, Operator, Ops, Work};
use crate::deployment::Worker;
use crate::error::Result;
use crate::model::{Attention, Block, Gdn, Matrix, Mla, Moe, Part, QkNorm};
use crate::precision::Quant;
use crate::tables::{Collective, Experts, Kernel, Phase, Routing, Site, Tables};

/// The hidden size of the block that the MLA module tables time.
const MLA_MODULE_HIDDEN: u32 = 7168;
const PHASES: [Phase; 2] = [Phase::Decode, Phase::Prefill];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassKind {
    /// The model itself, which verifies any draft tokens.
    Target,
    Draft,
}

pub struct Lowering<'a> {
    worker: Worker<'a>,
    tables: &'a Tables,
    kind: PassKind,
    hidden: u32,
    /// Of the block being lowered.
    repeat: u32,
    ops: Ops,
}

pub fn site<'a>(worker: Worker<'a>) -> Site<'a> {
    let deployment = worker.deployment;
    Site {
        gpu: &deployment.gpu,
        engine: &deployment.engine.name,
        engine_version: Some(deployment.version()),
    }
}

/// The name that kernel tables have for the worker's attention kernel.
pub fn attention_backend(worker: Worker) -> String {
    let kernels = &worker.deployment.engine.attention;
    kernels.timed_as(worker.attention_kernel()).to_owned()
}

pub fn moe_backend(worker: Worker) -> Option<String> {
    let kernels = &worker.deployment.engine.moe;
    Some(kernels.timed_as(worker.moe_kernel()?).to_owned())
}

impl PassKind {
    pub fn blocks<'a>(self, worker: Worker<'a>) -> Vec<(&'a Block, u32)> {
        let model = &worker.deployment.model;
        match self {
            Self::Target => model.blocks().collect(),
            Self::Draft => model.draft.iter().map(|block| (block, 1)).collect(),
        }
    }
}

impl<'a> Lowering<'a> {
    pub fn lower(worker: Worker<'a>, tables: &'a Tables, kind: PassKind) -> Result<Ops> {
        let hidden = worker.deployment.model.hidden;
        let mut lowering = Self {
            worker,
            tables,
            kind,
            hidden,
            repeat: 1,
            ops: Ops::default(),
        };
        lowering.head();
        for (block, repeat) in kind.blocks(worker) {
            lowering.repeat = repeat;
            match block {
                Block::Attention(attention) => lowering.attention(block, attention),
                Block::Mla(mla) => lowering.mla(block, mla)?,
                Block::Gdn(gdn) => lowering.gdn(block, gdn),
                Block::Mlp(_) => lowering.mlp(block),
                Block::Moe(moe) => lowering.moe(block, moe),
            }
        }
        Ok(lowering.ops)
    }

    fn head(&mut self) {
        let tp = self.worker.layout.tp;
        let vocabulary = self.worker.deployment.model.vocabulary;
        let head = Matrix::new(Part::Head, vocabulary.div_ceil(tp), self.hidden);
        self.ops.logits.push(self.gemm(Operator::Head, head));
        self.ops
            .logits
            .extend(self.collective(Collective::AllGather, tp, vocabulary));
        if self.kind == PassKind::Draft {
            let join = Matrix::new(Part::Head, self.hidden, 2 * self.hidden);
            self.ops.rank.push(self.gemm(Operator::Projections, join));
        }
    }

    fn attention(&mut self, block: &Block, attention: &Attention) {
        let tp = self.worker.layout.tp;
        let kernel = |phase, queries| Kernel::Attention {
            phase,
            query_heads: attention.query_heads.div_ceil(tp) * queries,
            kv_heads: attention.kv_heads.div_ceil(tp),
            head_size: attention.head_size,
            window: attention.window,
            kv: self.worker.deployment.kv,
            backend: Some(attention_backend(self.worker)),
        };
        let (decode, prefill) = (
            kernel(Phase::Decode, self.queries()),
            kernel(Phase::Prefill, 1),
        );
        self.ops.decode_mixing.push(self.verifying(decode));
        self.ops
            .prefill_mixing
            .push(self.kernel(Operator::Attention, prefill));
        if attention.qk_norm == QkNorm::AcrossHeads {
            const TWO_FP32_SUMS: u32 = 4;
            let sums = self.collective(Collective::EngineAllReduce, tp, TWO_FP32_SUMS);
            self.ops.rank_collectives.extend(sums);
        }
        self.mixer_projections(block.matrices(self.hidden, tp));
    }

    fn mla(&mut self, block: &Block, mla: &Mla) -> Result<()> {
        let (tp, kv) = (self.worker.layout.tp, self.worker.deployment.kv);
        let (heads, hidden) = (mla.heads.div_ceil(tp), self.hidden);
        let quant = self.quant(Part::AttentionInput);
        let mut projections = block.matrices(hidden, tp);
        let backend = Some(attention_backend(self.worker));
        let core = |phase, heads| Kernel::Mla {
            phase,
            heads,
            kv,
            backend: backend.clone(),
        };
        let dense_module = |phase| Kernel::MlaModule {
            phase,
            heads,
            kv,
            quant,
        };
        let covers = |kernel| self.tables.covers(site(self.worker), &kernel);
        if mla.indexer.is_some() {
            self.module(|phase| Kernel::SparseMlaModule {
                phase,
                hidden,
                heads,
                kv,
                quant,
            });
            let execution = &self.worker.deployment.engine.execution;
            projections.truncate(usize::from(execution.sparse_module_omits_down_projection));
        } else if hidden == MLA_MODULE_HIDDEN
            && self.queries() == 1
            && !covers(core(Phase::Decode, heads))?
            && covers(dense_module(Phase::Decode))?
        {
            self.module(dense_module);
            projections.clear();
        } else {
            let expansion = projections.remove(2);
            self.ops
                .prompt
                .push(self.gemm(Operator::Projections, expansion));
            self.ops
                .decoded
                .push(self.kernel(Operator::Attention, Kernel::MlaAbsorb { heads, quant }));
            self.ops
                .decode_mixing
                .push(self.verifying(core(Phase::Decode, heads * self.queries())));
            self.ops
                .prefill_mixing
                .push(self.kernel(Operator::Attention, core(Phase::Prefill, heads)));
        }
        self.mixer_projections(projections);
        Ok(())
    }

    fn module(&mut self, kernel: impl Fn(Phase) -> Kernel) {
        self.ops
            .token_mixing
            .push(self.kernel(Operator::Attention, kernel(Phase::Decode)));
        self.ops
            .prefill_mixing
            .push(self.kernel(Operator::Attention, kernel(Phase::Prefill)));
    }

    fn gdn(&mut self, block: &Block, gdn: &Gdn) {
        let tp = self.worker.layout.tp;
        let kernel = |phase| Kernel::Gdn {
            phase,
            key_heads: gdn.key_heads.div_ceil(tp),
            value_heads: gdn.value_heads.div_ceil(tp),
            key_size: gdn.key_size,
            value_size: gdn.value_size,
            state: self.worker.deployment.state_dtype,
        };
        let [decode, prefill] =
            PHASES.map(|phase| self.kernel(Operator::Recurrence, kernel(phase)));
        self.ops.decoded.push(decode);
        self.ops.prefill_mixing.push(prefill);
        self.mixer_projections(block.matrices(self.hidden, tp));
    }

    fn mixer_projections(&mut self, projections: Vec<Matrix>) {
        for projection in projections {
            self.ops
                .rank
                .push(self.gemm(Operator::Projections, projection));
        }
        self.reduce_in_attention_group();
    }

    fn reduce_in_attention_group(&mut self) {
        let reduction = self.collective(
            Collective::EngineAllReduce,
            self.worker.layout.tp,
            self.hidden,
        );
        self.ops.rank_collectives.extend(reduction);
    }

    fn mlp(&mut self, block: &Block) {
        let split = self.worker.dense_tp();
        let projections = block.matrices(self.hidden, split);
        let gemms: Vec<_> = projections
            .into_iter()
            .map(|matrix| self.gemm(Operator::Mlp, matrix))
            .collect();
        if split > self.worker.layout.tp {
            self.ops.stage.extend(gemms);
            self.gather_and_scatter();
        } else {
            self.ops.rank.extend(gemms);
            self.reduce_in_attention_group();
        }
    }

    fn moe(&mut self, block: &Block, moe: &Moe) {
        let layout = self.worker.layout;
        for projection in block.matrices(self.hidden, self.worker.dense_tp()) {
            match projection.part {
                Part::SharedExpert => self
                    .ops
                    .shared_expert
                    .push(self.gemm(Operator::Mlp, projection)),
                _ => self.ops.rank.push(self.gemm(Operator::Experts, projection)),
            }
        }
        let all_to_all = self.worker.all_to_all();
        for (slot, phase) in PHASES.into_iter().enumerate() {
            let experts = self.experts(moe, all_to_all.then_some(phase));
            self.ops.experts[slot].push(self.kernel(Operator::Experts, experts));
            if all_to_all {
                let exchange = Kernel::AllToAll {
                    phase,
                    gpus: layout.stage_gpus(),
                    hidden: self.hidden,
                    experts: moe.experts,
                    top_k: moe.top_k,
                };
                self.ops.dispatch[slot].push(self.kernel(Operator::Communication, exchange));
            }
        }
        if layout.dp > 1 && !all_to_all {
            self.gather_and_scatter();
        } else {
            self.reduce_in_attention_group();
        }
    }

    fn experts(&self, moe: &Moe, dispatched: Option<Phase>) -> Kernel {
        let worker = self.worker;
        Kernel::Experts(Experts {
            hidden: self.hidden,
            width: moe.width,
            experts: moe.experts + worker.redundant_experts(),
            top_k: moe.top_k,
            tp: worker.layout.expert_tp(),
            ep: worker.layout.ep,
            quant: self.quant(Part::Experts),
            backend: moe_backend(worker),
            routing: Routing::Skewed,
            dispatched,
        })
    }

    fn gather_and_scatter(&mut self) {
        for kind in [Collective::AllGather, Collective::ReduceScatter] {
            let ops = self.collective(kind, self.worker.layout.stage_gpus(), self.hidden);
            self.ops.stage_collectives.extend(ops);
        }
    }

    /// Across link domains it runs in two levels, each GPU sending its share over the network.
    fn collective(&self, kind: Collective, gpus: u32, elements: u32) -> Vec<Op> {
        let op = |work| Op {
            operator: Operator::Communication,
            work,
            repeat: self.repeat,
        };
        let domains = gpus.div_ceil(self.worker.deployment.gpu.domain);
        let linked = gpus.div_ceil(domains);
        let mut ops = Vec::new();
        let spans = domains > 1;
        if linked > 1 {
            // The engines' own all-reduce kernels stop at the domain's edge.
            let kind = if spans && kind == Collective::EngineAllReduce {
                Collective::AllReduce
            } else {
                kind
            };
            ops.push(op(Work::Collective {
                kernel: Kernel::Collective { kind, gpus: linked },
                elements,
            }));
        }
        if spans {
            let trips = match kind {
                Collective::EngineAllReduce | Collective::AllReduce => 2,
                Collective::AllGather | Collective::ReduceScatter => 1,
            };
            let share = (2 * trips * elements).div_ceil(linked);
            ops.push(op(Work::Network {
                bytes_per_token: share - share / domains,
                hops: trips * domains.next_power_of_two().ilog2(),
            }));
        }
        ops
    }

    /// Tokens of one request in a decode step.
    fn queries(&self) -> u32 {
        match self.kind {
            PassKind::Target => self.worker.deployment.draft_tokens + 1,
            PassKind::Draft => 1,
        }
    }

    /// Verifying reads the cache once for several queries, much as more query heads would.
    fn verifying(&self, kernel: Kernel) -> Op {
        let work = if self.queries() > 1 {
            Work::StandIn(kernel)
        } else {
            Work::Kernel(kernel)
        };
        Op {
            operator: Operator::Attention,
            work,
            repeat: self.repeat,
        }
    }

    fn quant(&self, part: Part) -> Quant {
        let checkpoint = self.worker.deployment.checkpoint();
        if self.kind == PassKind::Draft && !checkpoint.draft_quantised {
            Quant::Bf16
        } else {
            checkpoint.timed_as(part)
        }
    }

    fn gemm(&self, operator: Operator, matrix: Matrix) -> Op {
        let Matrix {
            part,
            outputs,
            inputs,
            ..
        } = matrix;
        let quant = self.quant(part);
        let gemm = Kernel::Gemm {
            outputs,
            inputs,
            quant,
        };
        let has_stored_scales =
            quant == Quant::Fp8Tensor && !self.worker.deployment.checkpoint().quantised_at_load;
        let work = if has_stored_scales {
            Work::Prequantised { gemm, inputs }
        } else {
            Work::Kernel(gemm)
        };
        Op {
            operator,
            work,
            repeat: self.repeat,
        }
    }

    fn kernel(&self, operator: Operator, kernel: Kernel) -> Op {
        Op {
            operator,
            work: Work::Kernel(kernel),
            repeat: self.repeat,
        }
    }
}
