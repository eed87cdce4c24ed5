//! How a worker reuses prefixes: what its engine's release says, sized for its model and GPU.

use serde::Deserialize;

use crate::serving::Policy;
use crate::units::{Bytes, Seconds};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CacheRules {
    /// For a model with recurrent or sliding-window layers.
    pub resuming: Option<Resuming>,
    pub offloading: Offloading,
    /// The host memory for each GPU that a token takes, with its share of the snapshots' own pool.
    pub host_per_token: Bytes,
    pub load_per_token: Seconds,
    pub placement: Placement,
}

/// A hit needs its blocks, and also a snapshot of the state or the window at its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resuming {
    pub saving: Saving,
    /// Sizes are in tokens of the cache.
    pub state: f64,
    pub per_window_token: f64,
    pub window: u32,
    pub own_pool: Option<OwnPool>,
}

/// Where an engine takes snapshots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Saving {
    /// After every so many tokens, in whole blocks. If 0, at the prompt's end and as said below.
    pub interval: u32,
    /// The prompt's end is rounded down to a multiple of this, and to a whole block.
    pub prompt_grain: u32,
    /// The same for the answer's end. If 0, none is taken there.
    pub answer_grain: u32,
    pub at_chunk_ends: bool,
    /// Where a prompt parts from cached blocks that have none.
    pub at_forks: bool,
}

/// Memory that only states or windows use, in tokens of the cache.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OwnPool {
    pub tokens: f64,
    pub per_running: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Offloading {
    pub loading: Loading,
    pub stores_answers: bool,
    /// Blocks are written only when the GPU evicts them, so the two tiers add up.
    pub writes_back: bool,
}

/// How a prompt's blocks come back from the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loading {
    /// The request waits for them, and others run meanwhile.
    #[default]
    Aside,
    /// Layer by layer during its step, which takes as long as the slower of the two.
    Overlapped,
    /// Its step starts when they are there.
    BeforeStep,
}

/// What the router that is launched with an engine can do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Placement {
    /// Under every policy but round robin, it chooses the attention-DP rank too.
    pub picks_rank: bool,
    pub homing: Homing,
}

/// Where `sticky` places a new conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Homing {
    /// With the fewest requests in flight.
    #[default]
    LeastLoaded,
    InTurn,
    /// By a hash of its name.
    Hashed,
}

impl CacheRules {
    /// For these tokens of a prompt, and the snapshot that it resumes from.
    pub fn load_time(&self, tokens: u32) -> Seconds {
        let snapshot = self.resuming.map_or(0.0, |resuming| resuming.size());
        self.load_per_token * (f64::from(tokens) + snapshot)
    }
}

impl Resuming {
    /// Of a lone snapshot.
    pub fn size(&self) -> f64 {
        self.size_every(self.window)
    }

    /// Of one in a row of snapshots, whose windows may overlap.
    pub fn size_every(&self, stride: u32) -> f64 {
        self.state + self.per_window_token * f64::from(stride.min(self.window))
    }
}

impl OwnPool {
    pub fn room(self, running: f64) -> f64 {
        self.tokens - self.per_running * running
    }
}

impl Policy {
    /// What one rank keeps in this much host memory for each GPU.
    pub fn host_tokens(&self, offload: Bytes) -> f64 {
        match offload > Bytes::ZERO && self.prefix_cache {
            true => offload / self.cache.host_per_token,
            false => 0.0,
        }
    }

    /// Snapshots that have a pool of their own on the GPU have one on the host, in the same proportion.
    pub fn host_own_room(&self, host_tokens: f64) -> Option<f64> {
        Some(self.cache.resuming?.own_pool?.tokens * host_tokens / self.cache_tokens)
    }

    /// The distinct tokens that a rank keeps. A host that is written through repeats the GPU's.
    pub fn tokens_in_both_tiers(&self, host_tokens: f64) -> f64 {
        host_tokens + self.cache_tokens * f64::from(self.cache.offloading.writes_back)
    }
}
