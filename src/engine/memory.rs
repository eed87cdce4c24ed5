//! How an engine divides a GPU's memory: the `[memory]` table of a profile.

use serde::Deserialize;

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
