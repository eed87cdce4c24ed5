//! Answers what an engine's profile asks about a model, a worker and its deployment.

use super::settings::USUAL_NODE;
use super::{Role, Worker};
use crate::engine::{
    Build, DeploymentFact, Engine, Fact, Facts, ModelFact, Value, WorkerFact, stage,
};
use crate::model::{Block, BlockTrait, Model, Moe, Part};
use crate::precision::{Quant, StateType};
use crate::serving::Traffic;

/// A condition is checked on load to ask only for what its stage knows.
const NOT_YET_KNOWN: Value = Value::Number(0.0);

impl Facts for Model {
    fn get(&self, fact: Fact) -> Value<'_> {
        let fact = match fact {
            Fact::Trait(one) => return self.traits().has(one).into(),
            Fact::Model(fact) => fact,
            _ => return NOT_YET_KNOWN,
        };
        let moe = |size: fn(&Moe) -> u32| self.moe().map_or(0, size).into();
        match fact {
            ModelFact::Routing => self.moe().map(|moe| moe.routing.name()).into(),
            ModelFact::Activation => {
                (self.moe().and_then(|moe| Some(moe.activation?.name()))).into()
            }
            ModelFact::Architecture => self.architecture.as_deref().into(),
            ModelFact::NeedsRemoteCode => self.needs_remote_code.into(),
            ModelFact::Vision => (self.vision_parameters > 0).into(),
            ModelFact::DraftLayers => self.draft_layers.into(),
            ModelFact::Hidden => self.hidden.into(),
            ModelFact::ResidualStreams => self.residual_streams.into(),
            ModelFact::QueryHeads => heads(self)[0].into(),
            ModelFact::KvHeads => heads(self)[1].into(),
            ModelFact::HeadSize => heads(self)[2].into(),
            ModelFact::ExpertCount => moe(|moe| moe.experts),
            ModelFact::ExpertWidth => moe(|moe| moe.width),
            ModelFact::TopK => moe(|moe| moe.top_k),
        }
    }
}

/// Query heads, KV heads and their size.
fn heads(model: &Model) -> [u32; 3] {
    let heads = model.blocks().find_map(|(block, _)| block.heads());
    heads.unwrap_or_default()
}

impl Model {
    pub fn moe(&self) -> Option<&Moe> {
        self.blocks().find_map(|(block, _)| block.routed_experts())
    }

    /// Whether the release serves the model in any way at all.
    pub fn runs_on(&self, engine: &Engine) -> bool {
        let mut conditions = engine.refusals.iter().map(|refusal| &refusal.condition);
        !conditions.any(|condition| condition.stage() == stage::MODEL && condition.holds(self))
    }
}

impl Facts for Worker<'_> {
    fn get(&self, fact: Fact) -> Value<'_> {
        use WorkerFact as F;
        let (deployment, layout) = (self.deployment, self.layout);
        let (model, gpu) = (&*deployment.model, &*self.pool.gpu);
        let Fact::Worker(fact) = fact else {
            return model.get(fact);
        };
        let parsers = || {
            model
                .parsers_of(deployment.checkpoint())
                .get(&deployment.engine.name)
        };
        match fact {
            F::Role => match self.role {
                Role::Aggregated => "aggregated".into(),
                Role::Prefill => "prefill".into(),
                Role::Decode => "decode".into(),
            },
            F::Tp => layout.tp.into(),
            F::Dp => layout.dp.into(),
            F::Pp => layout.pp.into(),
            F::UnevenStages => (!model.layer_count().is_multiple_of(layout.pp)).into(),
            F::Ep => layout.ep.into(),
            F::ExpertTp => layout.expert_tp().into(),
            F::ExpertSplit => match (layout.ep, layout.expert_tp()) {
                (1, _) => "sliced".into(),
                (_, 1) => "whole".into(),
                _ => "mixed".into(),
            },
            F::ExpertSlice => (model.moe().map_or(0, |moe| moe.width) / layout.expert_tp()).into(),
            F::RankHeads => heads(model)[0].div_ceil(layout.tp).into(),
            F::StageGpus => layout.stage_gpus().into(),
            F::Gpus => layout.gpus().into(),
            F::Nodes => self.nodes().into(),
            F::BalanceSteps => self.balance_wait_steps().into(),
            F::Wide => (layout.stage_gpus() > USUAL_NODE.min(gpu.domain)).into(),
            F::OneDomain => (layout.stage_gpus() <= gpu.domain).into(),
            F::Rack => (gpu.domain > gpu.gpus_per_node).into(),
            F::Sm => gpu.sm.into(),
            F::MemoryGib => gpu.memory.gib().into(),
            F::PageTokens => self.page_tokens().into(),
            F::Kv => deployment.kv.name().into(),
            F::Quant => deployment.checkpoint().quant(Part::Experts).name().into(),
            F::DenseQuant => (deployment.checkpoint().quant(Part::AttentionInput).name()).into(),
            F::Weights => deployment.weights.name().into(),
            F::Format => deployment.checkpoint().format.name().into(),
            F::Int4Group => deployment.checkpoint().int4_groups.size.into(),
            F::ReasoningParser => parsers().and_then(|own| own.reasoning.as_deref()).into(),
            F::ToolCallParser => parsers().and_then(|own| own.tool_call.as_deref()).into(),
            F::WeightOnly => deployment.checkpoint().weight_only.into(),
            F::QuantiseAtLoad => deployment.checkpoint().quantised_at_load.into(),
            F::StateDtype => match deployment.state_dtype {
                StateType::Fp32 => "float32".into(),
                StateType::Bf16 => "bfloat16".into(),
            },
            F::DraftTokens => deployment.draft_tokens.into(),
            F::VerifiedTokens => self.tokens_per_decode().into(),
            F::Bf16Draft => {
                let checkpoint = deployment.checkpoint();
                let differs = checkpoint.main_quant() != Quant::Bf16 && !checkpoint.draft_quantised;
                (deployment.draft_tokens > 0 && differs && model.drafter.is_none()).into()
            }
            F::Drafter => deployment.drafter().map(|drafter| &*drafter.id).into(),
            F::GroupedDrafter => {
                let is_grouped = |block: &Block| block.traits().has(BlockTrait::Grouped);
                (deployment.drafter().is_some() && model.draft.iter().any(is_grouped)).into()
            }
            F::UnnumberedBuild => {
                (!matches!(Build::of(deployment.version()), Some(Build::Release(_)))).into()
            }
            F::StreamInterval => deployment.stream_interval.into(),
            F::RecvInterval => self.recv_interval().into(),
            F::TrustRemoteCode => deployment.trust_remote_code.into(),
            F::AllToAll => self.all_to_all().into(),
            F::RedundantExperts => self.redundant_experts().into(),
            F::ExpertSlots => {
                (model.moe().map_or(0, |moe| moe.experts) + self.redundant_experts()).into()
            }
            F::UnevenExperts => {
                let uneven = |moe: &crate::model::Moe| !moe.experts.is_multiple_of(layout.ep);
                (model.moe().is_some_and(uneven) && self.redundant_experts() == 0).into()
            }
            F::TypedBudget => self.max_batch_tokens().into(),
            F::RankBudget => self.rank_token_budget().into(),
            F::AttentionKernel => self.attention_kernel().into(),
            F::MoeKernel => self.moe_kernel().into(),
        }
    }
}

/// A worker, with another word for one of its facts.
pub(super) struct WithOverride<'a>(pub Worker<'a>, pub WorkerFact, pub &'static str);

impl Facts for WithOverride<'_> {
    fn get(&self, fact: Fact) -> Value<'_> {
        match fact == Fact::Worker(self.1) {
            true => self.2.into(),
            false => self.0.get(fact),
        }
    }
}

/// A worker, with what the rest of its deployment and the traffic add.
#[derive(Clone, Copy)]
pub struct Deployed<'a> {
    pub worker: Worker<'a>,
    pub traffic: &'a Traffic,
}

impl Facts for Deployed<'_> {
    fn get(&self, fact: Fact) -> Value<'_> {
        let Fact::Deployment(fact) = fact else {
            return self.worker.get(fact);
        };
        let deployment = self.worker.deployment;
        let peer = match self.worker.role {
            Role::Prefill => deployment.worker(),
            _ => deployment.prefill_worker().unwrap_or(self.worker),
        };
        match fact {
            DeploymentFact::PeerTp => peer.layout.tp.into(),
            DeploymentFact::PeerDp => peer.layout.dp.into(),
            DeploymentFact::PeerPp => peer.layout.pp.into(),
            DeploymentFact::PeerAttentionKernel => peer.attention_kernel().into(),
            DeploymentFact::Images => self.traffic.images.map_or(0, |images| images.count).into(),
            DeploymentFact::Endpoint => self.traffic.endpoint.name().into(),
            DeploymentFact::Router => deployment.router.name().into(),
            DeploymentFact::OffloadGib => self.worker.offload().gib().into(),
            DeploymentFact::OffloadRatio => {
                let ratio = self.worker.offload() / self.worker.memory(self.traffic).cache;
                ((ratio * 1000.0).floor() / 1000.0).into()
            }
            DeploymentFact::Priorities => self.traffic.has_priorities().into(),
            DeploymentFact::PrefixCache => self.worker.prefix_cache(self.traffic).into(),
        }
    }
}
