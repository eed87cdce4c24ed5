//! How an engine divides a GPU's memory: the `[memory]` table of a profile.

use serde::Deserialize;

use super::{Condition, Facts, stage};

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
    /// To quantise at load, it first holds every weight in BF16.
    #[serde(default)]
    pub quantises_after_loading: bool,
    /// Sliding-window layers drop the tokens behind the window.
    pub frees_windows: bool,
    /// The exceptions to that.
    #[serde(default)]
    pub keeps_windows: Vec<Condition<{ stage::WORKER }>>,
    /// Without the prefix cache, windows are set aside at start-up for the running limit.
    pub reserved_windows: Option<ReservedWindows>,
    /// Windowed layers are paged in groups as large as that of the full ones. The last is padded.
    #[serde(default)]
    pub groups_layers: bool,
    /// Where it reserves cache for the layers that have no attention too.
    #[serde(default)]
    pub caches_every_layer: Vec<Condition<{ stage::WORKER }>>,
    /// Recurrent states take whole blocks of the KV cache's pool, whose blocks grow to hold them.
    #[serde(default)]
    pub states_take_blocks: bool,
    /// With such blocks and the prefix cache, it exits unless a step can compute a whole block.
    #[serde(default)]
    pub budget_covers_a_block: bool,
    /// Of the tables that map each running request's tokens to the cache, at full length.
    pub table_bytes_per_context_token: f64,
    /// Of the workspace in which sparse attention gathers the context of a prefill.
    #[serde(default)]
    pub sparse_bytes_per_context_token: f64,
    /// Where index keys are kept on layers that reuse another's choice, or in BF16 beside an FP8 cache.
    #[serde(default)]
    pub keeps_full_index: Vec<Condition<{ stage::WORKER }>>,
    pub compressor: CompressorRules,
    /// It does not start under a memory fraction that leaves less.
    pub least_outside_fraction_gib: f64,
    /// The first that holds applies.
    mxfp4_tiles: Vec<Tile>,
    pub pool: PoolRule,
}

impl MemoryRules {
    pub fn mxfp4_tile(&self, worker: &impl Facts) -> Option<&Tile> {
        let mut tiles = self.mxfp4_tiles.iter();
        tiles.find(|tile| tile.condition.holds(worker))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReservedWindows {
    /// Tokens behind a window are freed only after this many steps.
    pub eviction_steps: u32,
    /// Where a launch can have every layer keep every token instead.
    pub optional: Vec<Condition<{ stage::WORKER }>>,
}

/// How it holds the latest tokens of compressed attention.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CompressorRules {
    /// The windows have a pool of their own, for at least this share of the other's tokens.
    #[serde(default)]
    pub least_window_share: f64,
    /// Without them, states are paged as a window is: for every token of a step, then dropped.
    pub rings: Option<Rings>,
    /// Of such paged states.
    #[serde(default)]
    pub page_tokens: u32,
    /// Of the workspaces in which a prefill gathers its context.
    #[serde(default)]
    pub bytes_per_context_token: f64,
}

/// Each holds the tokens that one compressor is waiting to merge.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rings {
    /// There is one for this many tokens of the windows' pool.
    pub window_tokens: u32,
    /// But a ring of at least this many tokens is kept once for each request.
    pub per_request_from: Option<u32>,
}

/// The multiples that a slice of an expert is padded to, by the kernel that pads most. Memory is
/// divided before a kernel is chosen.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tile {
    #[serde(default, rename = "if")]
    condition: Condition<{ stage::WORKER }>,
    pub hidden: u32,
    pub width: u32,
}

/// What the engine's memory fraction is a fraction of.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PoolRule {
    /// Of the memory free before loading, for weights and cache. Work runs in the remainder.
    StaticShare(Reserve),
    /// Of the whole GPU, for everything.
    ShareOfTotal(ProfileRun),
    /// Of what a trial step leaves free, for the cache.
    ShareOfFree(ProfileRun),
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
    pub all_to_all_mib: f64,
    /// The workers that capture prefill graphs, and what those take.
    pub captures_prefills: Vec<Condition<{ stage::WORKER }>>,
    pub prefill_graphs_mib: f64,
    pub latent_prefill_graphs_mib: f64,
    pub least_mib: f64,
    pub least_applies_above_gib: f64,
    /// The workers that keep room for a vision tower's work, and the factor on their fraction.
    pub runs_vision: Vec<Condition<{ stage::WORKER }>>,
    pub vision_share: f64,
}

/// What an engine finds in use when it tries its largest step at start-up.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProfileRun {
    /// The default memory fraction.
    pub fraction: f64,
    /// FP32 copies of each request's logits that sampling holds at its peak.
    pub logit_copies: f64,
    pub graph_mib_per_layer: f64,
    pub all_to_all_gib: f64,
    /// BF16 copies of a decode step's tokens that all-to-all keeps for each expert, if that is more.
    #[serde(default)]
    pub dispatch_copies: f64,
    /// The trial expands this many whole contexts of a latent cache, up to the most tokens.
    #[serde(default)]
    pub expanded_contexts: f64,
    #[serde(default)]
    pub most_expanded_tokens: f64,
}
