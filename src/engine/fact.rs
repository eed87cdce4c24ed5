//! What a profile may ask in a condition, or write into a command.

use std::borrow::Cow;

use crate::error::{Error, Result};
use crate::model::{BlockTrait, CheckpointFormat, ExpertActivation, ExpertRouting};
use crate::precision::{KvType, Quant, Weights};
use crate::serving::Endpoint;

/// When a fact becomes known. A rule that decides a fact may ask only about earlier ones.
pub type Stage = u8;

pub mod stage {
    use super::Stage;

    pub const MODEL: Stage = 0;
    /// The GPU, the types and the layout.
    pub const WORKER: Stage = 1;
    /// How tokens reach their experts.
    pub const DISPATCH: Stage = 2;
    pub const KERNELS: Stage = 3;
    /// The other pool, and the traffic.
    pub const DEPLOYMENT: Stage = 4;
    /// The limits that the load sets, and where the command runs.
    pub const LAUNCH: Stage = 5;
}

pub enum Kind {
    /// Yes is 1, and no is 0.
    Number,
    Word(fn() -> Vec<&'static str>),
    Text,
}

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Value<'a> {
    Number(f64),
    Text(Cow<'a, str>),
}

pub trait Facts {
    fn get(&self, fact: Fact) -> Value<'_>;
}

/// Declares a group of facts, each with its name in a profile and, unless a number, its kind.
macro_rules! facts {
    ($(#[$meta:meta])* $group:ident { $($(#[$doc:meta])* $fact:ident = $name:literal $(: $kind:expr)?),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum $group { $($(#[$doc])* $fact),* }

        impl $group {
            const NAMED: &[(&str, Self)] = &[$(($name, Self::$fact)),*];

            fn kind(self) -> Kind {
                match self { $(Self::$fact => None$(.or(Some($kind)))?.unwrap_or(Kind::Number)),* }
            }
        }
    };
}

macro_rules! word_of {
    ($type:ty) => {
        Kind::Word(|| <$type>::ALL.iter().map(|word| word.name()).collect())
    };
}

facts! {
    /// Sizes are those of the model's first block of the kind, or 0 without one.
    ModelFact {
        Routing = "routing": word_of!(ExpertRouting),
        /// Of the experts; blank for the usual ones.
        Activation = "activation": word_of!(ExpertActivation),
        /// The Hugging Face class name, if it is known.
        Architecture = "architecture": Kind::Text,
        NeedsRemoteCode = "needs_remote_code",
        Vision = "vision",
        /// More than 1 where each token of a draft has an MTP layer of its own.
        DraftLayers = "draft_layers",
        Hidden = "hidden",
        ResidualStreams = "residual_streams",
        QueryHeads = "query_heads",
        /// 1 for latent attention.
        KvHeads = "kv_heads",
        HeadSize = "head_size",
        ExpertCount = "expert_count",
        ExpertWidth = "expert_width",
        TopK = "top_k",
    }
}

facts! {
    WorkerFact {
        Role = "role": Kind::Word(|| vec!["aggregated", "prefill", "decode"]),
        Tp = "tp",
        Dp = "dp",
        Pp = "pp",
        /// Some pipeline stages have more layers than others.
        UnevenStages = "uneven_stages",
        Ep = "ep",
        ExpertTp = "expert_tp",
        /// Every GPU has a slice of every expert, every expert is whole on one GPU, or neither.
        ExpertSplit = "expert_split": Kind::Word(|| vec!["sliced", "whole", "mixed"]),
        /// The width of one GPU's slice of an expert.
        ExpertSlice = "expert_slice",
        /// The query heads on one GPU.
        RankHeads = "rank_heads",
        StageGpus = "stage_gpus",
        Gpus = "gpus",
        Nodes = "nodes",
        /// A pipeline stage has more GPUs than a usual node, or than one link domain.
        Wide = "wide",
        /// A pipeline stage lies within one link domain.
        OneDomain = "one_domain",
        /// The link domain spans nodes.
        Rack = "rack",
        /// The compute capability, times ten.
        Sm = "sm",
        MemoryGib = "memory_gib",
        /// The tokens in a page of the cache.
        PageTokens = "page_tokens",
        Kv = "kv": word_of!(KvType),
        /// Of the routed experts; in `[types]`, of the matrices in question.
        Quant = "quant": word_of!(Quant),
        /// Of attention's input projections.
        DenseQuant = "dense_quant": word_of!(Quant),
        Weights = "weights": word_of!(Weights),
        Format = "format": word_of!(CheckpointFormat),
        Int4Group = "int4_group",
        ReasoningParser = "reasoning_parser": Kind::Text,
        ToolCallParser = "tool_call_parser": Kind::Text,
        WeightOnly = "weight_only",
        QuantiseAtLoad = "quantise_at_load",
        StateDtype = "state_dtype": Kind::Word(|| vec!["float32", "bfloat16"]),
        DraftTokens = "draft_tokens",
        VerifiedTokens = "verified_tokens",
        /// It speculates with a BF16 MTP layer beside quantised weights.
        Bf16Draft = "bf16_draft",
        /// The id of the EAGLE3 checkpoint that it speculates with.
        Drafter = "drafter": Kind::Text,
        /// That drafter's attention is not latent, whatever the model's is.
        GroupedDrafter = "grouped_drafter",
        /// `engine_version` names a nightly or a model's own image, which may be ahead of the release.
        UnnumberedBuild = "unnumbered_build",
        StreamInterval = "stream_interval",
        RecvInterval = "recv_interval",
        TrustRemoteCode = "trust_remote_code",
        /// How long it holds prompts for every attention-DP rank to have one.
        BalanceSteps = "balance_steps",
        AllToAll = "all_to_all",
        RedundantExperts = "redundant_experts",
        /// The experts with their redundant copies.
        ExpertSlots = "expert_slots",
        /// Some GPUs hold more experts than others.
        UnevenExperts = "uneven_experts",
        /// The token budget as it is typed, and one attention-DP rank's share of it.
        TypedBudget = "typed_budget",
        RankBudget = "rank_budget",
        AttentionKernel = "attention_kernel": Kind::Text,
        MoeKernel = "moe_kernel": Kind::Text,
    }
}

facts! {
    /// The peer is a worker of the other pool. An aggregated worker is its own peer.
    DeploymentFact {
        PeerTp = "peer_tp",
        PeerDp = "peer_dp",
        PeerPp = "peer_pp",
        PeerAttentionKernel = "peer_attention_kernel": Kind::Text,
        PrefixCache = "prefix_cache",
        Router = "router": word_of!(crate::serving::Router),
        /// The host memory that this worker has for cache, for each GPU, and that over the GPU's.
        OffloadGib = "offload_gib",
        OffloadRatio = "offload_ratio",
        /// Some classes of the traffic go ahead of others.
        Priorities = "priorities",
        /// In each request.
        Images = "images",
        Endpoint = "endpoint": word_of!(Endpoint),
    }
}

facts! {
    LaunchFact {
        /// The command is for a script or a pod, and not for a terminal.
        Script = "script",
        Pod = "pod",
        /// `worker`, `prefill` or `decode`.
        Pool = "pool": Kind::Text,
        Model = "model": Kind::Text,
        /// The engine's YAML options, as JSON.
        Options = "options": Kind::Text,
        /// Every pool lies within one link domain.
        AllInOneDomain = "all_in_one_domain",
        RanksWithinNodes = "ranks_within_nodes",
        NodeGpus = "node_gpus",
        NodeRanks = "node_ranks",
        PeerPort = "peer_port",
        Context = "context",
        /// The running limit of one attention-DP rank, and as it is typed.
        Running = "running",
        TypedRunning = "typed_running",
        StateSlots = "state_slots",
        StepTokens = "step_tokens",
        GraphTokens = "graph_tokens",
        DispatchTokens = "dispatch_tokens",
        Fraction = "fraction",
        /// The offload of one GPU, in whole GB and in bytes, and of one attention-DP rank's GPUs.
        OffloadGb = "offload_gb",
        OffloadBytes = "offload_bytes",
        RankOffloadGib = "rank_offload_gib",
        RankOffloadBytes = "rank_offload_bytes",
        /// The engine keeps a pool of its own for sliding windows, of this size over the other's.
        WindowShare = "window_share",
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fact {
    /// Some block of the model has it.
    Trait(BlockTrait),
    Model(ModelFact),
    Worker(WorkerFact),
    Deployment(DeploymentFact),
    Launch(LaunchFact),
}

impl Fact {
    pub(super) fn stage(self) -> Stage {
        use WorkerFact::{AllToAll, AttentionKernel, MoeKernel};
        use WorkerFact::{ExpertSlots, RankBudget, RedundantExperts, TypedBudget, UnevenExperts};
        match self {
            Self::Trait(_) | Self::Model(_) => stage::MODEL,
            Self::Worker(AllToAll | RedundantExperts | ExpertSlots | UnevenExperts) => {
                stage::DISPATCH
            }
            Self::Worker(AttentionKernel | MoeKernel | TypedBudget | RankBudget) => stage::KERNELS,
            Self::Worker(_) => stage::WORKER,
            Self::Deployment(_) => stage::DEPLOYMENT,
            Self::Launch(_) => stage::LAUNCH,
        }
    }

    pub(super) fn kind(self) -> Kind {
        match self {
            Self::Trait(_) => Kind::Number,
            Self::Model(fact) => fact.kind(),
            Self::Worker(fact) => fact.kind(),
            Self::Deployment(fact) => fact.kind(),
            Self::Launch(fact) => fact.kind(),
        }
    }

    fn named() -> impl Iterator<Item = (&'static str, Self)> {
        fn each<T: Copy>(
            named: &'static [(&'static str, T)],
            group: fn(T) -> Fact,
        ) -> impl Iterator<Item = (&'static str, Fact)> {
            named.iter().map(move |&(name, fact)| (name, group(fact)))
        }
        let traits = BlockTrait::ALL
            .iter()
            .map(|&one| (one.name(), Self::Trait(one)));
        traits
            .chain(each(ModelFact::NAMED, Self::Model))
            .chain(each(WorkerFact::NAMED, Self::Worker))
            .chain(each(DeploymentFact::NAMED, Self::Deployment))
            .chain(each(LaunchFact::NAMED, Self::Launch))
    }

    /// Unlike `parse`, it spends no time on a suggestion for an unknown name.
    pub fn find(name: &str) -> Option<Self> {
        Self::named().find_map(|(known, fact)| (known == name).then_some(fact))
    }
}

impl std::str::FromStr for Fact {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown = || Error::unknown("fact", name, Self::named().map(|(known, _)| known));
        Self::find(name).ok_or_else(unknown)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<Option<&'a str>> for Value<'a> {
    fn from(text: Option<&'a str>) -> Self {
        text.unwrap_or_default().into()
    }
}

macro_rules! value_from_number {
    ($($type:ty),*) => {$(
        impl From<$type> for Value<'_> {
            fn from(number: $type) -> Self {
                Self::Number(number.into())
            }
        }
    )*};
}
value_from_number!(bool, u32, f64);
