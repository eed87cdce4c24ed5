//! The tables of an engine profile, apart from `[execution]`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Situation, When};
use crate::serving::{Order, Routing, WhenFull};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scheduler {
    pub order: Order,
    pub when_full: WhenFull,
    pub routing: Routing,
    /// The token budget and running limit are typed for the worker, and divided among its DP ranks.
    pub limits_span_ranks: bool,
    pub has_recv_interval: bool,
    /// How long an aggregated attention-DP worker holds prompts for every rank to have one.
    #[serde(default)]
    pub balance_wait_steps: u32,
    pub decode_workers_cache_prefixes: bool,
    /// The largest cache page that its default kernels use.
    pub page_tokens: u32,
    /// The first that holds applies, or else the last.
    defaults: Vec<Defaults>,
}

/// As typed at launch.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Defaults {
    #[serde(default)]
    when: When,
    pub token_budget: u32,
    /// The running requests that the engine sets working memory aside for.
    pub running: u32,
}

impl Scheduler {
    pub fn defaults(&self, situation: &Situation) -> &Defaults {
        let found = self.defaults.iter().find(|line| line.when.holds(situation));
        found.unwrap_or(&self.defaults[self.defaults.len() - 1])
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parallelism {
    /// Attention TP and attention DP can both exceed 1.
    pub mixes_attention: bool,
    /// Expert TP and EP can both exceed 1.
    pub mixes_experts: bool,
    /// EP need not divide the experts.
    pub uneven_experts: bool,
    /// A prefill worker with several stages is known to hand its cache over.
    pub pipelines_prefill_workers: bool,
    /// When whole experts under attention DP are reached by dispatch and combine.
    pub all_to_all: Vec<When>,
    /// The most tokens that a rank can dispatch in a decode step.
    pub most_dispatch_tokens: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MemoryRules {
    /// The CUDA context and libraries.
    pub runtime_gib: f64,
    /// Buffers of a worker with several GPUs.
    pub collectives_gib: f64,
    /// Recurrent states for each request; without the prefix cache there is one.
    pub state_slots_with_prefix_cache: u32,
    /// Speculation adds a state for each draft token, and this many more.
    pub spare_draft_states: u32,
    /// State is set aside at start-up for the running limit, apart from the KV cache.
    pub preallocates_state: bool,
    /// Sliding-window layers drop the tokens behind the window.
    pub frees_windows: bool,
    pub pool: PoolRule,
}

/// What the engine's memory fraction is a fraction of.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PoolRule {
    /// Of the memory free before loading, for weights and cache. Work runs in the remainder.
    StaticShare(Reserve),
    /// Of the whole GPU, for everything.
    ShareOfTotal(Trial),
    /// Of what a trial step leaves free, for the cache.
    ShareOfFree(Trial),
}

/// The terms of the remainder that a static share leaves by default.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reserve {
    pub base_mib: f64,
    pub mib_per_token: f64,
    pub least_tokens: u32,
    pub mib_per_gpu: f64,
    /// For each request of the largest graph.
    pub mib_per_graph: f64,
    /// The same again for each attention-DP rank, and more once graphs are large.
    pub dp_mib_per_graph: f64,
    pub large_graphs: u32,
    pub dp_mib_per_large_graph: f64,
    /// For prefill graphs, which only a plain aggregated worker of a text model captures.
    pub prefill_graphs_mib: f64,
    pub latent_prefill_graphs_mib: f64,
    pub least_mib: f64,
    pub least_applies_above_gib: f64,
    /// Scales the fraction of a model with a vision tower.
    pub vision_share: f64,
}

/// What an engine finds in use when it tries its largest step at start-up.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trial {
    /// The default memory fraction.
    pub fraction: f64,
    /// FP32 copies of each request's logits that sampling holds at its peak.
    pub logit_copies: f64,
    pub graph_mib_per_layer: f64,
    pub all_to_all_gib: f64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Types {
    /// Can turn a BF16 checkpoint into FP8.
    pub quantises_at_load: bool,
    /// It has no setting for a BF16 cache, and follows the checkpoint.
    #[serde(default)]
    pub checkpoint_picks_cache: bool,
    /// Weights with kernels made for the GPU.
    pub native: Vec<When>,
    /// Weights that run by slower or unverified kernels. Searched only if nothing else runs, or
    /// they are FP8 and the GPU has cores for it.
    pub fallback: Vec<When>,
    pub cache: Vec<When>,
}

/// Kernels, by the values of the engine's flag.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kernels {
    /// The first that holds applies, or else the last.
    defaults: Vec<Choice>,
    runs: BTreeMap<String, Vec<When>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Choice {
    kernel: String,
    #[serde(default)]
    when: When,
}

impl Kernels {
    /// The pinned kernel in the engine's own letter case, or else the default.
    pub fn choose<'a>(&'a self, pinned: Option<&'a str>, situation: &Situation) -> &'a str {
        if let Some(pinned) = pinned {
            let known = self.names().find(|name| name.eq_ignore_ascii_case(pinned));
            return known.unwrap_or(pinned);
        }
        let found = self.defaults.iter().find(|line| line.when.holds(situation));
        &found
            .unwrap_or(&self.defaults[self.defaults.len() - 1])
            .kernel
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.runs.keys().map(String::as_str)
    }

    pub fn runs(&self, kernel: &str, situation: &Situation) -> bool {
        let conditions = self.runs.get(kernel);
        conditions.is_some_and(|conditions| situation.meets_any(conditions))
    }
}
