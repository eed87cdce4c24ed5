//! A layout with its types and settings: is it legal, does it fit.

mod cache;
mod caveats;
mod compressor;
mod facts;
mod fit;
mod images;
mod kinds;
mod ledger;
mod memory;
mod offer;
mod pool;
mod reuse;
mod rules;
mod settings;
mod support;
#[cfg(test)]
pub mod tests;
mod weights;
mod windows;

use std::sync::Arc;

pub use facts::Deployed;
pub use kinds::LayoutKind;
pub use memory::Memory;
pub use pool::{Layout, Pins, Pool, Settings};
pub use reuse::check_host_memory;
pub use support::Unverified;

use crate::engine::{Build, Engine};
use crate::hardware::Gpu;
use crate::model::{Checkpoint, Drafter, Model};
use crate::precision::{KvType, StateType, Weights, words};
use crate::serving::{Router, Traffic};
use crate::units::Bytes;

words! {
    Serving, "kind of serving" {
        Aggregated = "aggregated",
        Disaggregated = "disaggregated",
    }
}

words! {
    PrefixCache, "state of the prefix cache" {
        On = "on",
        Off = "off",
    }
}

#[derive(Clone, Debug)]
pub struct Deployment {
    pub model: Arc<Model>,
    pub engine: Arc<Engine>,
    /// As asked for. `engine` is the described release nearest to it.
    pub engine_version: Option<String>,
    /// The one that decodes, when there is a prefill pool.
    pub pool: Pool,
    pub prefill: Option<Pool>,
    /// The model has a checkpoint of this type.
    pub weights: Weights,
    pub kv: KvType,
    pub state_dtype: StateType,
    pub max_context: Option<u32>,
    pub draft_tokens: u32,
    pub stream_interval: u32,
    pub unbalanced_prefills: bool,
    pub trust_remote_code: bool,
    /// Left out, it is on if the traffic reuses prefixes.
    pub prefix_cache: Option<PrefixCache>,
    /// In front of the workers that prefill. Those that only decode take turns.
    pub router: Router,
    /// Host memory for cache, for each GPU that prefills.
    pub offload: Bytes,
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
    pub pool: &'a Pool,
    pub role: Role,
}

/// A worker has the GPU, layout and settings of its pool.
impl std::ops::Deref for Worker<'_> {
    type Target = Pool;

    fn deref(&self) -> &Pool {
        self.pool
    }
}

impl Worker<'_> {
    /// Host memory for cache, for each of its GPUs. A worker that only decodes has none.
    pub fn offload(&self) -> Bytes {
        match self.role {
            Role::Aggregated | Role::Prefill => self.deployment.offload,
            Role::Decode => Bytes::ZERO,
        }
    }
}

/// A rule that a deployment breaks.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    /// The same few words for every breach of one rule, to count them by.
    pub rule: &'static str,
    pub detail: String,
}

impl Deployment {
    /// One worker on one GPU, with every default.
    pub fn new(model: Arc<Model>, gpu: Arc<Gpu>, engine: Arc<Engine>) -> Self {
        let mut deployment = Self {
            weights: model.checkpoints[0].weights,
            state_dtype: model.state_dtype,
            model,
            engine,
            engine_version: None,
            pool: Pool::new(gpu),
            prefill: None,
            kv: KvType::Bf16,
            max_context: None,
            draft_tokens: 0,
            stream_interval: 1,
            unbalanced_prefills: false,
            trust_remote_code: false,
            prefix_cache: None,
            router: Router::RoundRobin,
            offload: Bytes::ZERO,
        };
        deployment.kv = deployment.default_kv();
        deployment
    }

    pub fn gpus(&self) -> u32 {
        let pools = self
            .workers()
            .map(|worker| worker.layout.gpus().saturating_mul(worker.workers));
        pools.fold(0, u32::saturating_add)
    }

    /// The most identical groups that the workers split into.
    pub fn replicas(&self) -> u32 {
        let counts = self.workers().map(|worker| worker.workers);
        counts.fold(0, crate::serving::greatest_common_divisor)
    }

    /// The prefill pool's GPU, if it is not that of the pool that decodes.
    pub fn other_prefill_gpu(&self) -> Option<&Arc<Gpu>> {
        let gpu = &self.prefill.as_ref()?.gpu;
        (!Arc::ptr_eq(gpu, &self.pool.gpu) && *gpu != self.pool.gpu).then_some(gpu)
    }

    /// That of the prefill pool first.
    pub fn gpus_by_type(&self) -> Vec<(&Gpu, u32)> {
        let own = |pool: &Pool| pool.layout.gpus().saturating_mul(pool.workers);
        match self
            .prefill
            .as_ref()
            .filter(|_| self.other_prefill_gpu().is_some())
        {
            Some(prefill) => Vec::from([prefill, &self.pool].map(|pool| (&*pool.gpu, own(pool)))),
            None => vec![(&*self.pool.gpu, self.gpus())],
        }
    }

    /// So many of it behind one router.
    pub fn times(&self, replicas: u32) -> Self {
        let grown = |pool: &Pool| pool.with_workers(pool.workers.saturating_mul(replicas));
        Self {
            pool: grown(&self.pool),
            prefill: self.prefill.as_ref().map(grown),
            ..self.clone()
        }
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

    /// The separate checkpoint that it speculates with, if it does.
    pub fn drafter(&self) -> Option<&Drafter> {
        self.model
            .drafter
            .as_ref()
            .filter(|_| self.draft_tokens > 0)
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
            pool: &self.pool,
            role,
        }
    }

    /// One of each pool, the one that decodes first.
    pub fn workers(&self) -> impl Iterator<Item = Worker<'_>> + Clone {
        std::iter::once(self.worker()).chain(self.prefill_worker())
    }

    /// The engine version that a row names, and whose kernel tables are preferred.
    pub fn version(&self) -> &str {
        self.engine_version
            .as_deref()
            .unwrap_or(&self.engine.version)
    }

    /// Where its engine stands among the releases. A build with neither a number nor a date counts
    /// as the release whose rules it has.
    pub fn build(&self) -> Option<Build> {
        Build::of(self.version()).or_else(|| Build::of(&self.engine.version))
    }

    /// Whether the release would start every worker, and pass the cache between them.
    pub fn check_legal(&self, traffic: &Traffic) -> Result<(), Violation> {
        self.workers().try_for_each(|worker| worker.check_legal())?;
        self.check_support(traffic, Unverified::Allow)?;
        self.check_offload(traffic)
    }

    /// What whoever launches it should know, each in a sentence.
    pub fn caveats(&self, traffic: &Traffic) -> Vec<String> {
        let mut caveats = self.checkpoint_caveats();
        caveats.extend(self.release_caveats(traffic));
        caveats.extend(self.vision_caveat(traffic));
        caveats.extend(self.cache_caveat());
        caveats.extend(self.context_caveat(traffic));
        caveats.extend(self.prefix_caveat(traffic));
        caveats
    }

    pub fn prefill_worker(&self) -> Option<Worker<'_>> {
        self.prefill.as_ref().map(|pool| Worker {
            deployment: self,
            pool,
            role: Role::Prefill,
        })
    }

    /// Legality of each worker, the context length, and room for the weights and one request.
    pub fn check(&self, traffic: &Traffic) -> Result<(), Violation> {
        self.check_legal(traffic)?;
        self.workers().try_for_each(|worker| worker.check(traffic))
    }
}
