//! How an engine divides one GPU's memory, and whether a worker fits.

use super::cache::CacheSize;
use super::weights::Shard;
use super::{Role, Violation, Worker};
use crate::engine::{PoolRule, Reserve, Trial};
use crate::serving::Traffic;
use crate::units::Bytes;

/// One GPU's memory, on the tightest pipeline stage.
#[derive(Clone, Debug, PartialEq)]
pub struct Memory {
    /// Named parts that add up to the GPU's memory, unless the weights do not fit.
    pub parts: Vec<(&'static str, Bytes)>,
    pub weights: Bytes,
    /// For cache and recurrent state together. Negative when the weights do not fit.
    pub cache: Bytes,
    pub per_token: Bytes,
    /// Recurrent state and sliding windows.
    pub per_request: Bytes,
    /// The engine's setting that gives this cache.
    pub fraction: f64,
    /// The running limit of one rank that graphs and buffers are sized for.
    pub running: u32,
}

/// What a worker holds whatever its running limit.
struct Ledger<'a> {
    worker: Worker<'a>,
    weights: Bytes,
    runtime: Bytes,
    activation_per_token: Bytes,
    token_budget: u32,
    all_to_all: bool,
}

struct Division {
    fraction: f64,
    /// Activations, graphs and buffers.
    work: Bytes,
    cache: Bytes,
}

impl Worker<'_> {
    /// Does not depend on the load: unless pinned, the running limit covers what the cache holds.
    pub fn memory(&self, traffic: &Traffic) -> Memory {
        let (shard, size) = (self.shard(), self.cache_size());
        let ledger = Ledger::new(*self, &shard);
        let windows = f64::from(self.window_tokens_per_request(&size, traffic));
        let per_request = self.state_per_request(&size, traffic) + size.per_window_token * windows;
        let running = self.pinned_running().unwrap_or_else(|| {
            let request = per_request + size.per_token * self.mean_held_tokens(traffic);
            ledger.running_to_cover(request, &size)
        });
        let Division {
            fraction,
            work,
            cache,
        } = ledger.divide(running);

        let mut parts = Vec::with_capacity(11);
        parts.extend(shard.parts());
        parts.push(("cache and state", cache));
        parts.push(("activations and graphs", work));
        parts.push(("runtime", ledger.runtime));
        let used = ledger.weights + Bytes(cache.0.max(0.0)) + work + ledger.runtime;
        parts.push(("left free", self.deployment.gpu.memory - used));
        parts.retain(|(_, bytes)| bytes.0 >= 1.0);
        Memory {
            parts,
            weights: ledger.weights,
            cache,
            per_token: size.per_token,
            per_request,
            fraction,
            running,
        }
    }

    /// Room for the weights and one request.
    pub fn check_fit(&self, memory: &Memory, traffic: &Traffic) -> Result<(), Violation> {
        let (gpu, engine) = (&self.deployment.gpu, &self.deployment.engine);
        if memory.cache <= Bytes::ZERO {
            let is_squeezed = self.room_for_weights(memory) < gpu.memory * 0.5;
            let cause = if is_squeezed {
                " under this `max_batch_tokens` and `memory_fraction`"
            } else {
                ""
            };
            return self.broken(
                "the weights do not fit",
                format_args!(
                    "the weights do not fit: in {} they take {:.1} GiB on each GPU, and {} leaves \
                     them {:.1} of {}'s {:.1} GiB{cause}",
                    self.deployment.weights,
                    memory.weights.gib(),
                    engine.title,
                    self.room_for_weights(memory).gib().max(0.0),
                    gpu.name,
                    gpu.memory.gib(),
                ),
            );
        }
        let (pool, per_request) = self.shared_pool(memory, traffic);
        let context = self.deployment.context_length(traffic);
        let needed = memory.cache - pool + per_request + memory.per_token * f64::from(context);
        if needed <= memory.cache {
            return Ok(());
        }
        let states = match per_request < memory.per_request {
            true => " and the recurrent states that max_running sets aside",
            false => "",
        };
        self.broken(
            "one request does not fit the cache",
            format_args!(
                "the cache is too small: {:.2} GiB on each GPU, against {:.2} for one request of \
                 {context} tokens{states}",
                memory.cache.gib(),
                needed.gib(),
            ),
        )
    }

    fn room_for_weights(&self, memory: &Memory) -> Bytes {
        match self.deployment.engine.memory.pool {
            PoolRule::ShareOfFree(_) => memory.weights + memory.cache / memory.fraction,
            PoolRule::StaticShare(_) | PoolRule::ShareOfTotal(_) => memory.weights + memory.cache,
        }
    }

    /// The cache that running requests compete for, and what each takes of it besides its tokens.
    pub(super) fn shared_pool(&self, memory: &Memory, traffic: &Traffic) -> (Bytes, Bytes) {
        if memory.per_request == Bytes::ZERO {
            return (memory.cache, Bytes::ZERO);
        }
        let size = self.cache_size();
        let pool = memory.cache - size.per_window_token * self.window_tokens_in_flight();
        match self.pinned_running() {
            Some(running) if self.deployment.engine.memory.preallocates_state => {
                let state = self.state_per_request(&size, traffic);
                (
                    pool - state * f64::from(running),
                    memory.per_request - state,
                )
            }
            _ => (pool, memory.per_request),
        }
    }

    /// The tokens of its own that a running request holds, over its life.
    fn mean_held_tokens(&self, traffic: &Traffic) -> f64 {
        let shared =
            f64::from(self.prefix_cache(traffic)) * f64::from(traffic.shared_prefix_tokens);
        let prompt = traffic.mean_input() - shared;
        let answer = match self.role {
            Role::Prefill => 0.0,
            Role::Aggregated | Role::Decode => traffic.mean_output() / 2.0,
        };
        prompt.max(1.0) + answer
    }
}

impl<'a> Ledger<'a> {
    fn new(worker: Worker<'a>, shard: &Shard) -> Self {
        let rules = &worker.deployment.engine.memory;
        let collectives = f64::from(worker.layout.gpus() > 1) * rules.collectives_gib;
        let residual = f64::from(worker.deployment.model.hidden);
        Self {
            worker,
            weights: shard.total(),
            runtime: Bytes::from_gib(rules.runtime_gib + collectives),
            activation_per_token: Bytes(2.0 * (shard.activation_width + residual)),
            token_budget: worker.max_batch_tokens(),
            all_to_all: worker.all_to_all(),
        }
    }

    /// A higher running limit takes working memory from the cache, so the two are solved together.
    fn running_to_cover(&self, request: Bytes, size: &CacheSize) -> u32 {
        /// Up to the engine's default, the limit also covers requests this many times shorter.
        const SHORTER: f64 = 8.0;
        let worker = self.worker;
        let engine = &worker.deployment.engine;
        let default = engine.scheduler.defaults(&worker).running;
        // Spare state slots would come out of the KV cache.
        let spare_is_free = !engine.memory.preallocates_state || size.state == Bytes::ZERO;
        let roomy = f64::from(spare_is_free) * f64::from(default / worker.ranks_in_a_limit());
        let wanted = |running| {
            let held = self.divide(running).cache / request;
            held.max((held * SHORTER).min(roomy))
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

    fn divide(&self, running: u32) -> Division {
        let deployment = self.worker.deployment;
        let pinned = self.worker.unless_prefill(deployment.memory_fraction);
        let total = deployment.gpu.memory;
        let (fraction, work, cache);
        match &deployment.engine.memory.pool {
            PoolRule::StaticShare(reserve) => {
                fraction = pinned.unwrap_or_else(|| self.static_share(reserve, running));
                let free = total - self.runtime;
                work = free * (1.0 - fraction);
                cache = free * fraction - self.weights;
            }
            PoolRule::ShareOfTotal(trial) => {
                fraction = pinned.unwrap_or(trial.fraction);
                work = self.peak_work(trial, running);
                cache = total * fraction - self.weights - self.runtime - work;
            }
            PoolRule::ShareOfFree(trial) => {
                fraction = pinned.unwrap_or(trial.fraction);
                work = self.peak_work(trial, running);
                cache = (total - self.weights - self.runtime - work) * fraction;
            }
        }
        Division {
            fraction,
            work,
            cache,
        }
    }

    fn step_tokens(&self, running: u32) -> f64 {
        f64::from(match self.worker.role {
            Role::Decode => self.worker.step_tokens(running),
            Role::Aggregated | Role::Prefill => self.token_budget,
        })
    }

    fn static_share(&self, reserve: &Reserve, running: u32) -> f64 {
        /// The fraction is typed with three decimals, and must stay positive.
        const STEPS: f64 = 1000.0;
        let Worker {
            deployment,
            layout,
            role,
        } = self.worker;
        let graphs = if role == Role::Prefill { 0 } else { running };
        let per_rank = match (layout.dp, graphs > reserve.large_graphs) {
            (1, _) => 0.0,
            (_, false) => reserve.dp_mib_per_graph,
            (_, true) => reserve.dp_mib_per_large_graph,
        };
        let tokens = self.step_tokens(running);
        let mut mib = reserve.base_mib
            + reserve.mib_per_token * tokens.max(f64::from(reserve.least_tokens))
            + reserve.mib_per_gpu * f64::from(layout.gpus())
            + (reserve.mib_per_graph + per_rank * f64::from(layout.dp)) * f64::from(graphs);
        if self.worker.is_plain() {
            mib += match deployment
                .model
                .traits()
                .has(crate::model::BlockTrait::Latent)
            {
                true => reserve.latent_prefill_graphs_mib,
                false => reserve.prefill_graphs_mib,
            };
        }
        if deployment.gpu.memory.gib() > reserve.least_applies_above_gib {
            mib = mib.max(reserve.least_mib);
        }
        if role == Role::Prefill {
            mib = mib.min(self.most_prefill_reserve().gib() * 1024.0);
        }
        let mut share = 1.0 - Bytes::from_mib(mib) / deployment.gpu.memory;
        if deployment.model.vision_parameters > 0 {
            share *= reserve.vision_share * tower_share(deployment.model.vision_parameters);
        }
        (share * STEPS).round().max(1.0) / STEPS
    }

    /// Under a large budget the formula can leave a prefill worker no cache, and its fraction cannot
    /// be pinned. So it keeps part of what the weights leave, if its activations still have room.
    fn most_prefill_reserve(&self) -> Bytes {
        const KEPT_FOR_CACHE: f64 = 0.25;
        const BUFFERS_GIB: f64 = 2.0;
        let free = self.worker.deployment.gpu.memory - self.runtime - self.weights;
        let rank_tokens = f64::from(self.worker.rank_token_budget());
        let needed = self.activation_per_token * rank_tokens + Bytes::from_gib(BUFFERS_GIB);
        Bytes(needed.0.max(free.0 * (1.0 - KEPT_FOR_CACHE)))
    }

    /// The forward pass has freed its activations by the time of sampling.
    fn peak_work(&self, trial: &Trial, running: u32) -> Bytes {
        let Worker {
            deployment, layout, ..
        } = self.worker;
        let forward = self.activation_per_token * self.step_tokens(running);
        let logits = f64::from(running) * f64::from(deployment.model.vocabulary);
        let sampling = Bytes(4.0 * logits * trial.logit_copies);
        let layers = deployment.model.layer_count().div_ceil(layout.pp);
        Bytes(forward.0.max(sampling.0))
            + Bytes::from_mib(trial.graph_mib_per_layer * f64::from(layers))
            + Bytes::from_gib(trial.all_to_all_gib * f64::from(self.all_to_all))
    }
}

/// A tower's further effect on a static share: a tenth less for each ViT-L of size beyond the first.
fn tower_share(parameters: u64) -> f64 {
    const VIT_L_PARAMETERS: f64 = 302e6;
    (1.1 - 0.1 * parameters as f64 / VIT_L_PARAMETERS).clamp(0.8, 1.05)
}
