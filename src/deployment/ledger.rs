//! Each engine's formula for the memory that it keeps from the cache.

use super::cache::CacheSize;
use super::weights::Shard;
use super::{Memory, Role, Worker};
use crate::engine::{Condition, PoolRule, ProfileRun, Reserve};
use crate::model::BlockTrait;
use crate::serving::{Endpoint, Traffic};
use crate::units::Bytes;

/// What a worker holds whatever its running limit and context.
pub(super) struct Ledger<'a> {
    pub worker: Worker<'a>,
    pub shard: Shard,
    pub size: CacheSize,
    pub weights: Bytes,
    pub runtime: Bytes,
    pub encoder_work: Bytes,
    pub per_request: Bytes,
    /// All the cache that a running request takes: over its life, and at the least.
    mean_request: Bytes,
    least_request: Bytes,
    /// See [`Worker::preallocated`].
    preallocated: (Bytes, Bytes),
    activation_per_token: Bytes,
    token_budget: u32,
    /// An embedding or a score needs no logits.
    samples: bool,
    all_to_all: bool,
    /// Of a static share's formula; see [`fixed_terms`].
    fixed_mib: f64,
    vision_share: f64,
    workspace_per_token: f64,
}

#[derive(Clone, Copy)]
pub(super) struct MemorySplit {
    pub running: u32,
    pub context: u32,
    pub fraction: f64,
    /// Activations and graphs.
    pub work: Bytes,
    /// Tables and workspaces that are sized by the context.
    pub buffers: Bytes,
    pub cache: Bytes,
}

impl<'a> Ledger<'a> {
    pub fn new(worker: Worker<'a>, traffic: &Traffic) -> Self {
        let deployment = worker.deployment;
        let (shard, size) = (worker.shard(), worker.cache_size_for(traffic));
        let rules = &deployment.engine.memory;
        let collectives = f64::from(worker.layout.gpus() > 1) * rules.collectives_gib;
        let residual = f64::from(deployment.model.hidden * deployment.model.residual_streams);
        let state = worker.state_per_request(&size, traffic);
        let per_request = state
            + worker.windows_per_request(&size, traffic)
            + size.per_token * worker.unused_block_tokens(&size, traffic);
        let (fixed_mib, vision_share) = match &rules.pool {
            PoolRule::StaticShare(reserve) => fixed_terms(worker, reserve),
            PoolRule::ShareOfTotal(_) | PoolRule::ShareOfFree(_) => (0.0, 1.0),
        };
        Self {
            worker,
            shard,
            size,
            weights: shard.total(),
            runtime: Bytes::from_gib(rules.runtime_gib + collectives),
            encoder_work: worker.encoder_work(traffic),
            per_request,
            mean_request: per_request + size.per_token * worker.mean_held_tokens(&size, traffic),
            least_request: state + size.shared_block().unwrap_or(size.per_token),
            preallocated: worker.preallocated(&size, traffic),
            activation_per_token: Bytes(2.0 * (shard.activation_width + residual)),
            token_budget: worker.max_batch_tokens(),
            samples: traffic.endpoint == Endpoint::Completions,
            all_to_all: worker.all_to_all(),
            fixed_mib,
            vision_share,
            workspace_per_token: match deployment.model.traits() {
                traits if traits.has(BlockTrait::Compressed) => {
                    rules.compressor.bytes_per_context_token
                }
                traits => {
                    rules.sparse_bytes_per_context_token * f64::from(traits.has(BlockTrait::Sparse))
                }
            },
        }
    }

    pub fn divide_for(&self, context: u32) -> MemorySplit {
        let pinned = self.worker.pinned_running();
        self.divide(
            pinned.unwrap_or_else(|| self.running_to_cover(context)),
            context,
        )
    }

    /// What the fraction leaves of the GPU, and what the engine needs there to start.
    pub fn outside_the_fraction(&self, memory: &Memory) -> (Bytes, Bytes) {
        let deployment = self.worker.deployment;
        let (rules, total) = (&deployment.engine.memory, self.worker.gpu.memory);
        let least = Bytes::from_gib(rules.least_outside_fraction_gib);
        let (whole, needed) = match rules.pool {
            PoolRule::StaticShare(_) => {
                // An unpinned running limit is set for the load, which may be a single request.
                let running = self.worker.pinned_running().unwrap_or(1);
                let buffers = self.context_buffers(running, memory.context);
                (total - self.runtime, least + buffers + self.encoder_work)
            }
            PoolRule::ShareOfTotal(_) => (total, least),
            PoolRule::ShareOfFree(_) => (memory.cache / memory.fraction, least),
        };
        (whole * (1.0 - memory.fraction), needed)
    }

    /// A higher running limit takes working memory from the cache, so the two are solved together.
    fn running_to_cover(&self, context: u32) -> u32 {
        /// Up to the engine's default, the limit also covers requests this many times shorter.
        const SHORTER: f64 = 8.0;
        let worker = self.worker;
        let engine = &worker.deployment.engine;
        let default = engine.scheduler.defaults(&worker).running;
        // Spare states and windows would come out of the KV cache.
        let (each, once) = self.preallocated;
        let spare_is_free = each == Bytes::ZERO;
        let with_spare = f64::from(spare_is_free) * f64::from(default / worker.ranks_in_a_limit());
        let wanted = |running| {
            let cache = self.divide(running, context).cache - once;
            let held = cache / self.mean_request;
            held.max(
                (held * SHORTER)
                    .min(with_spare)
                    .min(cache / self.least_request),
            )
        };
        let mut low = 1;
        let mut high = (wanted(low) as u32).clamp(low, worker.most_running());
        while low < high {
            let middle = (low + high).div_ceil(2);
            if f64::from(middle) <= wanted(middle) {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        low
    }

    fn divide(&self, running: u32, context: u32) -> MemorySplit {
        let deployment = self.worker.deployment;
        let pinned = self.worker.pool.settings.memory_fraction;
        let free = self.worker.gpu.memory - self.runtime;
        let mut buffers = self.context_buffers(running, context);
        let (fraction, work, cache);
        match &deployment.engine.memory.pool {
            PoolRule::StaticShare(reserve) => {
                fraction = pinned.unwrap_or_else(|| {
                    self.static_share(reserve, running, buffers + self.encoder_work)
                });
                let remainder = free * (1.0 - fraction) - self.encoder_work;
                buffers = Bytes(buffers.0.min(remainder.0).max(0.0));
                work = remainder - buffers;
                cache = free * fraction - self.weights;
            }
            PoolRule::ShareOfTotal(trial) => {
                fraction = pinned.unwrap_or(trial.fraction);
                work = self.peak_work(trial, running, context);
                let held = self.weights + self.runtime + self.encoder_work + work + buffers;
                cache = self.worker.gpu.memory * fraction - held;
            }
            PoolRule::ShareOfFree(trial) => {
                fraction = pinned.unwrap_or(trial.fraction);
                work = self.peak_work(trial, running, context);
                cache = (free - self.weights - self.encoder_work - work - buffers) * fraction;
            }
        }
        MemorySplit {
            running,
            context,
            fraction,
            work,
            buffers,
            cache,
        }
    }

    fn context_buffers(&self, running: u32, context: u32) -> Bytes {
        let rules = &self.worker.deployment.engine.memory;
        let tables = rules.table_bytes_per_context_token * f64::from(running);
        Bytes((tables + self.workspace_per_token) * f64::from(context))
    }

    fn step_tokens(&self, running: u32) -> f64 {
        f64::from(match self.worker.role {
            Role::Decode => self.worker.step_tokens(running),
            Role::Aggregated | Role::Prefill => self.token_budget,
        })
    }

    fn static_share(&self, reserve: &Reserve, running: u32, buffers: Bytes) -> f64 {
        /// The fraction is typed with three decimals, and must stay positive.
        const STEPS: f64 = 1000.0;
        let (layout, role) = (self.worker.layout, self.worker.role);
        let graphs = if role == Role::Prefill { 0 } else { running };
        let per_rank = match (layout.dp, graphs > reserve.large_graphs) {
            (1, _) => 0.0,
            (_, false) => reserve.dp_mib_per_graph,
            (_, true) => reserve.dp_mib_per_large_graph,
        };
        let tokens = self.step_tokens(running);
        let mut mib = self.fixed_mib
            + reserve.mib_per_token * tokens.max(f64::from(reserve.least_tokens))
            + (reserve.mib_per_graph + per_rank * f64::from(layout.dp)) * f64::from(graphs);
        if self.worker.gpu.memory.gib() > reserve.least_applies_above_gib {
            mib = mib.max(reserve.least_mib);
        }
        if role == Role::Prefill {
            mib = mib.min(self.most_prefill_reserve().gib() * 1024.0);
        }
        let share =
            (1.0 - (Bytes::from_mib(mib) + buffers) / self.worker.gpu.memory) * self.vision_share;
        (share * STEPS).round().max(1.0) / STEPS
    }

    /// Under a large budget the formula can leave a prefill worker no cache, and its fraction cannot
    /// be pinned. So it keeps part of what the weights leave, if its activations still have room.
    fn most_prefill_reserve(&self) -> Bytes {
        const KEPT_FOR_CACHE: f64 = 0.25;
        const BUFFERS_GIB: f64 = 2.0;
        let free = self.worker.gpu.memory - self.runtime - self.weights;
        let rank_tokens = f64::from(self.worker.rank_token_budget());
        let needed = self.activation_per_token * rank_tokens + Bytes::from_gib(BUFFERS_GIB);
        Bytes(needed.0.max(free.0 * (1.0 - KEPT_FOR_CACHE)))
    }

    /// The forward pass has freed its activations by the time of sampling.
    fn peak_work(&self, trial: &ProfileRun, running: u32, context: u32) -> Bytes {
        let (deployment, layout) = (self.worker.deployment, self.worker.layout);
        let tokens = self.step_tokens(running);
        let expanded =
            (trial.expanded_contexts * f64::from(context)).min(trial.most_expanded_tokens);
        let forward = self.activation_per_token * tokens + self.shard.expanded_token * expanded;
        let logits = f64::from(running) * f64::from(deployment.model.vocabulary);
        let sampling = Bytes(4.0 * logits * trial.logit_copies * f64::from(self.samples));
        let layers = deployment.model.layer_count().div_ceil(layout.pp);
        Bytes(forward.0.max(sampling.0))
            + Bytes::from_mib(trial.graph_mib_per_layer * f64::from(layers))
            + self.all_to_all_buffers(trial, tokens)
    }

    /// A decode worker's low-latency kernels keep room for every token of a step at every expert.
    fn all_to_all_buffers(&self, trial: &ProfileRun, step_tokens: f64) -> Bytes {
        let deployment = self.worker.deployment;
        let Some(moe) = self.all_to_all.then(|| deployment.moe()).flatten() else {
            return Bytes::ZERO;
        };
        let copies = trial.dispatch_copies * f64::from(self.worker.role == Role::Decode);
        let values = f64::from(moe.experts)
            * step_tokens
            * f64::from(moe.expert_inputs(deployment.model.hidden));
        Bytes((2.0 * copies * values).max(Bytes::from_gib(trial.all_to_all_gib).0))
    }
}

/// The MiB of a default remainder that follow from the layout alone, and the factor by which a
/// vision tower lowers the share.
fn fixed_terms(worker: Worker, reserve: &Reserve) -> (f64, f64) {
    let deployment = worker.deployment;
    let mut mib = reserve.base_mib
        + reserve.mib_per_gpu * f64::from(worker.layout.gpus())
        + reserve.all_to_all_mib * f64::from(worker.all_to_all());
    if Condition::any_holds(&reserve.captures_prefills, &worker) {
        mib += match deployment.model.traits().has(BlockTrait::Latent) {
            true => reserve.latent_prefill_graphs_mib,
            false => reserve.prefill_graphs_mib,
        };
    }
    match Condition::any_holds(&reserve.runs_vision, &worker) {
        true => (
            mib,
            reserve.vision_share * tower_share(deployment.model.vision_parameters),
        ),
        false => (mib, 1.0),
    }
}

/// A tower's further effect on a static share: a tenth less for each ViT-L of size beyond the first.
fn tower_share(parameters: u64) -> f64 {
    const VIT_L_PARAMETERS: f64 = 302e6;
    (1.1 - 0.1 * parameters as f64 / VIT_L_PARAMETERS).clamp(0.8, 1.05)
}
