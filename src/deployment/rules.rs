//! Whether an engine would start a worker, by its own rules.

use std::fmt::Arguments;

use super::facts::WithOverride;
use super::{Deployment, Role, Violation, Worker};
use crate::engine::{Condition, Kernels, WorkerFact};
use crate::error::Error;
use crate::files::excerpt;
use crate::model::{Int4Groups, Moe, Part, Split};
use crate::precision::Quant;
use crate::serving::{Order, Traffic};

type Verdict = Result<(), Violation>;

/// Returns the violation unless the condition holds. Its detail is formatted only then.
macro_rules! require {
    ($worker:expr, $holds:expr, $rule:literal, $($detail:tt)*) => {
        if !$holds {
            return $worker.broken($rule, format_args!($($detail)*));
        }
    };
}

impl Worker<'_> {
    /// Legality, the context length, and room for the weights and one request.
    pub fn check(&self, traffic: &Traffic) -> Verdict {
        self.check_legal()?;
        self.deployment.check_context(traffic)?;
        self.check_fit(&self.memory(traffic), traffic)
    }

    pub fn check_legal(&self) -> Verdict {
        self.deployment.check_max_context()?;
        self.check_layout()?;
        self.check_architecture()?;
        self.check_types()?;
        self.check_shapes()?;
        self.check_support()?;
        self.check_kernels()?;
        self.check_settings()
    }

    pub(super) fn broken(&self, rule: &'static str, detail: Arguments) -> Verdict {
        let detail = match self.role {
            Role::Aggregated => detail.to_string(),
            Role::Prefill => format!("in the prefill worker, {detail}"),
            Role::Decode => format!("in the decode worker, {detail}"),
        };
        Err(Violation { rule, detail })
    }

    fn check_layout(&self) -> Verdict {
        let Deployment { model, engine, .. } = self.deployment;
        let (layout, title) = (self.layout, &engine.title);
        let (tp, dp, pp, ep) = (layout.tp, layout.dp, layout.pp, layout.ep);
        require!(
            self,
            ![tp, dp, pp, ep].contains(&0),
            "a layout starts from 1",
            "tp, dp, pp and ep must each be at least 1"
        );
        let (stage, gpus) = (layout.stage_gpus(), layout.gpus());
        require!(
            self,
            ep == 1 || self.deployment.moe().is_some(),
            "EP needs experts",
            "ep must be 1, not {ep}: the model is dense and has no experts to divide"
        );
        require!(
            self,
            stage.is_multiple_of(ep),
            "EP must divide tp x dp",
            "ep {ep} must divide tp x dp, which is {stage}"
        );
        require!(
            self,
            engine.parallelism.mixes_attention || tp == 1 || dp == 1,
            "attention DP is all or nothing",
            "{title}'s attention DP is all or nothing: tp {tp} and dp {dp} cannot both exceed 1"
        );
        require!(
            self,
            engine.parallelism.mixes_experts || ep == 1 || ep == stage,
            "EP is all or nothing",
            "{title} does not mix EP with expert TP: ep must be 1 or tp x dp, which is {stage}, \
             not {ep}"
        );
        require!(
            self,
            pp <= model.layer_count(),
            "a pipeline stage needs a layer",
            "pp {pp} is more stages than the model's {} layers",
            model.layer_count()
        );
        require!(
            self,
            gpus.is_multiple_of(self.nodes()),
            "a worker must spread evenly over its nodes",
            "a worker of {gpus} GPUs does not spread evenly over {} nodes of {}",
            self.nodes(),
            self.gpu.gpus_per_node
        );
        Ok(())
    }

    pub(super) fn check_types(&self) -> Verdict {
        let deployment = self.deployment;
        let (types, title) = (&deployment.engine.types, &deployment.engine.title);
        let (checkpoint, gpu) = (deployment.checkpoint(), &self.pool.gpu.name);
        let weights = deployment.weights;
        require!(
            self,
            checkpoint.weights == weights,
            "no checkpoint has the weight type",
            "the model has no {weights} checkpoint"
        );
        require!(
            self,
            types.quantises_at_load || !checkpoint.quantised_at_load,
            "the engine does not quantise at load",
            "no {weights} checkpoint of the model is known, and {title} does not quantise at load"
        );
        for quant in [
            checkpoint.main_quant(),
            checkpoint.quant(Part::AttentionInput),
        ] {
            let facts = WithOverride(*self, WorkerFact::Quant, quant.name());
            require!(
                self,
                Condition::any_holds(&types.native, &facts)
                    || Condition::any_holds(&types.fallback, &facts),
                "the GPU does not run the weight type",
                "{title} does not run {quant} weights on {gpu}"
            );
        }
        require!(
            self,
            Condition::any_holds(&types.cache, self),
            "the GPU does not run the cache type",
            "{title} does not run this model with kv {} on {gpu}",
            deployment.kv
        );
        Ok(())
    }

    fn check_shapes(&self) -> Verdict {
        let tp = self.layout.tp;
        let model = &self.deployment.model;
        let drafter = model
            .draft
            .iter()
            .filter(|_| self.deployment.drafter().is_some());
        for block in model.blocks().map(|(block, _)| block).chain(drafter) {
            if let Some(moe) = block.routed_experts() {
                self.check_experts(moe)?;
            }
            for split in block.splits() {
                match split {
                    Split::Heads(heads, kind) => require!(
                        self,
                        heads.is_multiple_of(tp),
                        "TP must divide the heads",
                        "tp {tp} must divide the {heads} {kind} heads"
                    ),
                    Split::KvHeads(heads) => require!(
                        self,
                        heads.is_multiple_of(tp) || tp.is_multiple_of(heads),
                        "TP and the KV heads must divide one another",
                        "tp {tp} must divide the {heads} KV heads, or be a multiple of them"
                    ),
                    Split::Width(part, width) => self.check_slices(part, width)?,
                }
            }
            // A head can be narrower than an INT4 group.
            if Int4Groups::apply_to(self.deployment.checkpoint().quant(Part::AttentionOutput)) {
                let matrices = block.matrices(self.deployment.model.hidden, 1);
                for matrix in matrices.iter().filter(|m| m.part == Part::AttentionOutput) {
                    self.check_slices(matrix.part, matrix.inputs)?;
                }
            }
        }
        Ok(())
    }

    fn check_experts(&self, moe: &Moe) -> Verdict {
        let engine = &self.deployment.engine;
        let (experts, ep) = (moe.experts, self.layout.ep);
        require!(
            self,
            ep <= experts,
            "EP must divide the experts",
            "ep {ep} is more than the {experts} experts"
        );
        require!(
            self,
            engine.parallelism.uneven_experts
                || (experts + self.redundant_experts()).is_multiple_of(ep),
            "EP must divide the experts",
            "ep {ep} must divide the {experts} experts: {} adds redundant ones only under wide EP",
            engine.title
        );
        Ok(())
    }

    /// A slice must hold whole blocks of scales. Engines pad MXFP4 instead.
    fn check_slices(&self, part: Part, width: u32) -> Verdict {
        let (owner, split, ranks) = match part {
            Part::Experts => ("an expert", "expert TP", self.layout.expert_tp()),
            Part::SharedExpert => ("the shared expert", "a split over", self.dense_tp()),
            Part::AttentionOutput => ("the attention output", "tp", self.layout.tp),
            _ => ("the MLP", "a split over", self.dense_tp()),
        };
        require!(
            self,
            width.is_multiple_of(ranks),
            "TP must divide the width",
            "{split} {ranks} must divide {owner}'s width of {width}"
        );
        let checkpoint = self.deployment.checkpoint();
        let quant = checkpoint.quant(part);
        let block = match quant {
            Quant::Fp8Block => 128,
            Quant::Int4 | Quant::W4a8 => checkpoint.int4_groups.size.max(1),
            Quant::Mxfp8 => 32,
            Quant::Nvfp4 => 16,
            Quant::Bf16 | Quant::Fp8Tensor | Quant::Int8 | Quant::Mxfp4 => 1,
        };
        require!(
            self,
            ranks == 1 || (width / ranks).is_multiple_of(block),
            "a slice must hold whole blocks of scales",
            "{quant} weights need slices that are a multiple of {block} wide, but {split} {ranks} \
             cuts {owner}'s width of {width} to {}",
            width / ranks
        );
        Ok(())
    }

    fn check_kernels(&self) -> Verdict {
        let deployment = self.deployment;
        let engine = &deployment.engine;
        let attention = self.settings.attention_kernel.as_deref();
        self.check_kernel("attention_kernel", &engine.attention, attention)?;
        let moe = self.settings.moe_kernel.as_deref();
        if deployment.moe().is_some() {
            return self.check_kernel("moe_kernel", &engine.moe, moe);
        }
        require!(
            self,
            moe.is_none(),
            "a MoE kernel needs experts",
            "moe_kernel has no use: the model is dense"
        );
        Ok(())
    }

    fn check_kernel(&self, key: &str, kernels: &Kernels, pinned: Option<&str>) -> Verdict {
        let (title, gpu) = (&self.deployment.engine.title, &self.pool.gpu.name);
        let kernel = kernels.choose(pinned, self);
        if kernels.runs(kernel, self) {
            return Ok(());
        }
        require!(
            self,
            kernels.names().any(|known| known == kernel),
            "the engine has no such kernel",
            "{}",
            Error::unknown(&format!("{title} {key}"), &excerpt(kernel), kernels.names())
        );
        let others = kernels.names().filter(|name| kernels.runs(name, self));
        let others = match others.collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => "nor does any other".to_owned(),
            some => format!("these do: {some}"),
        };
        self.broken(
            "the kernel does not run there",
            format_args!(
                "{title}'s {key} {kernel} does not run this model, with these types and this \
                 layout, on {gpu}; {others}"
            ),
        )
    }

    fn check_settings(&self) -> Verdict {
        let deployment = self.deployment;
        let (scheduler, title) = (&deployment.engine.scheduler, &deployment.engine.title);
        let (drafts, dp) = (deployment.draft_tokens, self.layout.dp);
        require!(
            self,
            drafts == 0 || !deployment.model.draft.is_empty(),
            "speculation needs an MTP layer or a drafter",
            "draft_tokens must be 0: the model has no MTP layer to speculate with, and no \
             `drafter` is given"
        );
        require!(
            self,
            drafts == 0 || self.layout.pp == 1,
            "speculation does not run in a pipeline",
            "speculation does not run with pipeline parallelism: pp must be 1, or \
             draft_tokens 0"
        );
        let interval = self.recv_interval();
        require!(
            self,
            interval <= 1 || scheduler.has_recv_interval,
            "the engine has no recv_interval",
            "recv_interval must be 1: {title} reads arrivals at every step"
        );
        require!(
            self,
            interval <= 1 || dp == 1,
            "recv_interval does not run with attention DP",
            "{title} refuses recv_interval {interval} with attention DP"
        );
        let (budget, ranks) = (self.max_batch_tokens(), self.ranks_in_a_limit());
        let running = self.pool.settings.max_running;
        for (key, limit) in [("max_batch_tokens", Some(budget)), ("max_running", running)] {
            require!(
                self,
                limit.is_none_or(|limit| limit >= ranks),
                "a limit must reach every rank",
                "{title} divides {key} among its {ranks} attention-DP ranks, so it must be at \
                 least {ranks}"
            );
        }
        let shares_budget = scheduler.order == Order::Mixed && self.role == Role::Aggregated;
        let running = running.unwrap_or(1);
        require!(
            self,
            !shares_budget || budget >= running.max(self.tokens_per_decode()),
            "the token budget must cover the running requests",
            "{title} decodes from its token budget, so max_batch_tokens {budget} must be at least \
             max_running and more than draft_tokens"
        );
        Ok(())
    }
}
