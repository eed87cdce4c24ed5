//! How an engine reuses prefixes: the `[cache]` table of a profile.

use serde::Deserialize;

use super::{Condition, stage};
use crate::serving::{Offloading, Placement, Saving};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Caching {
    /// For a model with recurrent layers, and for one with only sliding windows.
    pub states: Saving,
    pub windows: Saving,
    /// Where states have a pool of their own, the slots of it that a running request holds.
    #[serde(default)]
    pub running_states: u32,
    /// Where windows have a pool of their own, its tokens over those of the main pool.
    pub window_pool_share: Option<f64>,
    pub offload: Offloading,
    /// The workers whose GPUs keep one copy of the cache between them on each host.
    #[serde(default)]
    pub shares_host_copies: Vec<Condition<{ stage::WORKER }>>,
    /// It exits unless the host holds more tokens than the GPU.
    #[serde(default)]
    pub host_exceeds_gpu: bool,
    pub router: Placement,
}
