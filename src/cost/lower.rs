//! Lowers a worker's model to a list of operators: the steps that all blocks share.
//! One lowering serves prefill, decode and mixed steps.

use super::blocks::Operator;
use super::op::{Driver, Op, RankSize, Resource, StageSize, Work};
use crate::deployment::Worker;
use crate::engine::Condition;
use crate::error::Result;
use crate::model::{Block, Matrix, Part};
use crate::precision::Quant;
use crate::tables::{self, Kernel, Site, Tables};

pub const TOKENS: Driver = Driver::Rank(RankSize::Tokens);
pub const GATHERED: Driver = Driver::Stage(StageSize::Gathered);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassKind {
    /// The model itself, which verifies any draft tokens.
    Target,
    Draft,
}

pub struct Lowering<'a> {
    pub worker: Worker<'a>,
    pub tables: &'a Tables,
    pub hidden: u32,
    kind: PassKind,
    /// Of the block being lowered.
    repeat: u32,
    ops: Vec<Op>,
}

pub fn site<'a>(worker: Worker<'a>) -> Site<'a> {
    let deployment = worker.deployment;
    Site {
        gpu: &worker.pool.gpu,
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
            Self::Target => model.distinct_blocks(),
            Self::Draft => model.draft.iter().map(|block| (block, 1)).collect(),
        }
    }
}

pub fn lower(worker: Worker, tables: &Tables, kind: PassKind) -> Result<Vec<Op>> {
    let mut lowering = Lowering {
        worker,
        tables,
        hidden: worker.deployment.model.hidden,
        kind,
        repeat: 1,
        ops: Vec::with_capacity(24),
    };
    lowering.head();
    for (block, repeat) in kind.blocks(worker) {
        lowering.repeat = repeat;
        lowering.block(block)?;
    }
    Ok(lowering.ops)
}

impl Lowering<'_> {
    fn head(&mut self) {
        const SAMPLED: Driver = Driver::Rank(RankSize::SampledTokens);
        let (tp, deployment) = (self.worker.layout.tp, self.worker.deployment);
        let model = &deployment.model;
        let own = model.drafter_vocabulary().filter(|_| self.is_drafter());
        let vocabulary = own.unwrap_or(model.vocabulary);
        let head = Matrix::new(Part::Head, vocabulary.div_ceil(tp), self.hidden);
        self.gemm(Operator::Head, SAMPLED, head);
        self.collective(tables::Operator::AllGather, SAMPLED, tp, vocabulary);
        if self.kind == PassKind::Draft {
            self.gemm(Operator::Projections, TOKENS, model.draft_input(tp));
        } else if let Some(fusion) = deployment.drafter().and(model.drafter_fusion()) {
            let gemm = Kernel::gemm(fusion.outputs, fusion.inputs, Quant::Bf16);
            self.push(Operator::Speculation, TOKENS, Work::Kernel(gemm));
        }
    }

    /// Whether this is the pass of a separate drafter.
    pub fn is_drafter(&self) -> bool {
        self.kind == PassKind::Draft && self.worker.deployment.drafter().is_some()
    }

    pub fn push(&mut self, operator: Operator, driver: Driver, work: Work) -> &mut Op {
        let resource = match operator {
            Operator::Communication => Resource::Link,
            _ => Resource::Compute,
        };
        let repeat = self.repeat;
        self.ops.push_mut(Op {
            work,
            driver,
            resource,
            operator,
            repeat,
        })
    }

    /// Kernels that one rank runs on its own requests.
    pub fn kernels(
        &mut self,
        operator: Operator,
        size: RankSize,
        all: impl IntoIterator<Item = Kernel>,
    ) {
        for kernel in all {
            self.push(operator, Driver::Rank(size), Work::Kernel(kernel));
        }
    }

    pub fn gemm(&mut self, operator: Operator, driver: Driver, matrix: Matrix) -> &mut Op {
        let quant = self.quant(matrix.part);
        let gemm = Kernel::gemm(matrix.outputs, matrix.inputs, quant);
        let at_load = self.worker.deployment.checkpoint().quantised_at_load;
        let work = match quant {
            Quant::Fp8Tensor if !at_load => Work::Prequantised(gemm),
            _ => Work::Kernel(gemm),
        };
        self.push(operator, driver, work)
    }

    /// Sums this many elements of each token over the TP group.
    pub fn all_reduce(&mut self, elements: u32) {
        let tp = self.worker.layout.tp;
        self.collective(tables::Operator::EngineAllReduce, TOKENS, tp, elements);
    }

    /// Around a block that works on the tokens of all ranks. A token is gathered as this many
    /// 2-byte elements.
    pub fn gather_and_scatter(&mut self, gathered: u32) {
        use tables::Operator::{AllGather, ReduceScatter};
        for (kind, elements) in [(AllGather, gathered), (ReduceScatter, self.hidden)] {
            self.collective(kind, GATHERED, self.worker.layout.stage_gpus(), elements);
        }
    }

    /// Across link domains it runs in two levels, each GPU sending its share over the network.
    fn collective(&mut self, kind: tables::Operator, driver: Driver, gpus: u32, elements: u32) {
        let domains = gpus.div_ceil(self.worker.gpu.domain);
        let linked = gpus.div_ceil(domains);
        // The engines' own all-reduce kernels stop at the domain's edge.
        let (kind, trips) = match kind {
            tables::Operator::EngineAllReduce if domains > 1 => (tables::Operator::AllReduce, 2),
            _ => (kind, 1),
        };
        if linked > 1 {
            let unfused = &self.worker.deployment.engine.execution.unfused_all_reduce;
            let is_unfused = kind == tables::Operator::EngineAllReduce
                && Condition::any_holds(unfused, &self.worker);
            let backend = is_unfused.then(|| "unfused".to_owned());
            let kernel = Kernel::collective(kind, linked).with_backend(backend);
            let work = Work::Collective(kernel, elements);
            self.push(Operator::Communication, driver, work);
        }
        if domains > 1 {
            let share = (2 * trips * elements).div_ceil(linked);
            let work = Work::Network {
                bytes_per_token: share - share / domains,
                hops: trips * domains.next_power_of_two().ilog2(),
            };
            self.push(Operator::Communication, driver, work);
        }
    }

    /// Tokens of one request in a decode step.
    pub fn queries(&self) -> u32 {
        match self.kind {
            PassKind::Target => self.worker.deployment.draft_tokens + 1,
            PassKind::Draft => 1,
        }
    }

    pub fn quant(&self, part: Part) -> Quant {
        let checkpoint = self.worker.deployment.checkpoint();
        if self.kind == PassKind::Draft && !checkpoint.draft_quantised {
            Quant::Bf16
        } else {
            checkpoint.timed_as(part)
        }
    }
}
