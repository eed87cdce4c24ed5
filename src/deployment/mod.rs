//! A layout with its types and settings: is it legal, does it fit.

use std::sync::Arc;

use crate::engine::Engine;
use crate::hardware::Gpu;
use crate::model::{Checkpoint, Model};
use crate::precision::{KvType, StateType, Weights, words};
use crate::serving::{Policy, Traffic};
use crate::units::Bytes;

words! {
    Serving, "kind of serving" {
        Aggregated = "aggregated",
        Disaggregated = "disaggregated",
    }
}

/// How one worker spreads the model over its GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Layout {
    pub tp: u32,
    pub dp: u32,
    pub pp: u32,
    pub ep: u32,
}

impl Layout {
    pub fn gpus(self) -> u32 {
        self.stage_gpus() * self.pp
    }

    pub fn stage_gpus(self) -> u32 {
        self.tp * self.dp
    }

    pub fn expert_tp(self) -> u32 {
        (self.stage_gpus() / self.ep).max(1)
    }
}

/// Identical workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pool {
    pub layout: Layout,
    pub workers: u32,
}

#[derive(Clone, Debug)]
pub struct Deployment {
    pub model: Arc<Model>,
    pub gpu: Arc<Gpu>,
    pub engine: Arc<Engine>,
    pub engine_version: Option<String>,
    /// The decode side, when there is a prefill pool.
    pub pool: Pool,
    pub prefill: Option<Pool>,
    /// The model has a checkpoint of this type.
    pub weights: Weights,
    pub kv: KvType,
    pub state_dtype: StateType,
    /// Settings left out are the engine's own, under the launch policy. Each is as typed at launch.
    pub attention_kernel: Option<String>,
    pub moe_kernel: Option<String>,
    pub max_batch_tokens: Option<u32>,
    pub max_running: Option<u32>,
    pub memory_fraction: Option<f64>,
    pub draft_tokens: u32,
    pub stream_interval: u32,
    pub recv_interval: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Aggregated,
    Prefill,
    Decode,
}

/// One worker of a deployment.
#[derive(Clone, Copy, Debug)]
pub struct Worker<'a> {
    pub deployment: &'a Deployment,
    pub layout: Layout,
    pub role: Role,
}

/// A rule that a deployment breaks.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    /// The same few words for every breach of one rule, to count them by.
    pub rule: &'static str,
    pub detail: String,
}

/// One GPU's memory, on the tightest pipeline stage.
#[derive(Clone, Debug, PartialEq)]
pub struct Memory {
    /// Named parts that add up to the GPU's memory.
    pub parts: Vec<(&'static str, Bytes)>,
    pub weights: Bytes,
    /// For cache and recurrent state together. Negative when the weights do not fit.
    pub cache: Bytes,
    pub per_token: Bytes,
    /// Recurrent state and sliding windows.
    pub per_request: Bytes,
    /// The engine's setting that gives this cache.
    pub fraction: f64,
}

impl Deployment {
    /// One worker on one GPU, with every default.
    pub fn new(_model: Arc<Model>, _gpu: Arc<Gpu>, _engine: Arc<Engine>) -> Self {
        unimplemented!()
    }

    pub fn gpus(&self) -> u32 {
        let gpus = |pool: Pool| pool.layout.gpus() * pool.workers;
        gpus(self.pool) + self.prefill.map_or(0, gpus)
    }

    pub fn serving(&self) -> Serving {
        if self.prefill.is_some() {
            Serving::Disaggregated
        } else {
            Serving::Aggregated
        }
    }

    pub fn checkpoint(&self) -> &Checkpoint {
        self.model
            .checkpoint(self.weights)
            .unwrap_or(&self.model.checkpoints[0])
    }

    /// The worker that decodes.
    pub fn worker(&self) -> Worker<'_> {
        let role = if self.prefill.is_some() {
            Role::Decode
        } else {
            Role::Aggregated
        };
        Worker {
            deployment: self,
            layout: self.pool.layout,
            role,
        }
    }

    pub fn prefill_worker(&self) -> Option<Worker<'_>> {
        self.prefill.map(|pool| Worker {
            deployment: self,
            layout: pool.layout,
            role: Role::Prefill,
        })
    }

    /// Legality of each worker, the context length, and room for the weights and one request.
    pub fn check(&self, _traffic: &Traffic) -> Result<(), Violation> {
        unimplemented!()
    }
}

impl Worker<'_> {
    pub fn check_legal(&self) -> Result<(), Violation> {
        unimplemented!()
    }

    /// Does not depend on the load.
    pub fn memory(&self, _traffic: &Traffic) -> Memory {
        unimplemented!()
    }

    /// The engine's settings in the scheduler's own terms.
    pub fn policy(&self, _traffic: &Traffic) -> Policy {
        unimplemented!()
    }

    /// The pinned kernel, or the engine's default.
    pub fn attention_kernel(&self) -> String {
        unimplemented!()
    }

    /// None for a dense model.
    pub fn moe_kernel(&self) -> Option<String> {
        unimplemented!()
    }

    /// As typed at launch.
    pub fn max_batch_tokens(&self) -> u32 {
        unimplemented!()
    }

    /// Whether tokens reach their experts by dispatch and combine.
    pub fn all_to_all(&self) -> bool {
        unimplemented!()
    }

    /// Copies that let EP divide the experts.
    pub fn redundant_experts(&self) -> u32 {
        unimplemented!()
    }

    /// The ranks that a dense MLP or shared expert is split over.
    pub fn dense_tp(&self) -> u32 {
        unimplemented!()
    }
}
