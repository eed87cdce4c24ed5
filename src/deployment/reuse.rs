//! How a worker keeps many prefixes: snapshots of states and windows, and offload to the host.

use super::{Deployment, Memory, Violation, Worker};
use crate::engine::Condition;
use crate::hardware::Gpu;
use crate::serving::{CacheRules, OwnPool, Policy, Resuming, Traffic};
use crate::text::{figure, grouped};
use crate::units::Bytes;

/// The share of a host link's peak that large copies reach: 55 of PCIe 5's 64 GB/s.
const HOST_LINK_ACHIEVED: f64 = 0.86;

/// Memory that is set aside for states or windows at start-up.
#[derive(Clone, Copy)]
pub(super) struct SetAside {
    size: Bytes,
    /// The main pool beside it.
    pub leaves: Bytes,
    /// What a running request holds of it, and what it then no longer needs of the main pool.
    per_running: Bytes,
    pub replaces: Bytes,
}

impl Worker<'_> {
    fn keeps_many_prefixes(&self, traffic: &Traffic) -> bool {
        traffic.has_many_prefixes() && self.prefix_cache(traffic)
    }

    /// The running limit of one rank, if it also sizes the pool that idle prefixes keep their
    /// states in. It then covers what the cache holds, whatever the load.
    pub fn running_for_states(&self, memory: &Memory, traffic: &Traffic) -> Option<u32> {
        /// Of the longest request, what stays free for tokens.
        const WITH_MARGIN: f64 = 1.25;
        let deployment = self.deployment;
        let has_pool =
            deployment.engine.cache.running_states > 0 && memory.size.state > Bytes::ZERO;
        (has_pool && self.keeps_many_prefixes(traffic)).then(|| {
            let longest = memory.per_token * f64::from(deployment.least_context(traffic));
            let each = self.state_per_request(&memory.size, traffic);
            let fitting = ((memory.cache - longest * WITH_MARGIN) / each) as u32;
            (self.pinned_running()).unwrap_or(fitting.min(memory.running).max(1))
        })
    }

    /// The tokens of the windows' own pool over those of the main pool, if idle prefixes use it.
    /// It never takes the larger part of the memory.
    pub fn window_pool_share(&self, memory: &Memory, traffic: &Traffic) -> Option<f64> {
        let size = &memory.size;
        let share = self.deployment.engine.cache.window_pool_share?;
        let share = share.min(size.kept_per_token() / size.per_window_token);
        let applies = size.window > 0 && size.state == Bytes::ZERO;
        (applies && self.keeps_many_prefixes(traffic))
            .then(|| (share.max(size.least_window_share) * 1000.0).ceil() / 1000.0)
    }

    pub(super) fn set_aside(&self, memory: &Memory, traffic: &Traffic) -> Option<SetAside> {
        let size = &memory.size;
        if let Some(running) = self.running_for_states(memory, traffic) {
            let each = self.state_per_request(size, traffic);
            let idle = self.state_slots(traffic) - self.deployment.engine.cache.running_states;
            return Some(SetAside {
                size: each * f64::from(running),
                leaves: memory.cache - each * f64::from(running),
                per_running: each - size.state * f64::from(idle),
                replaces: each,
            });
        }
        let windows = size.per_window_token * self.window_pool_share(memory, traffic)?;
        let each = size.per_window_token * f64::from(self.window_tokens_per_request(size, traffic));
        let tokens = memory.cache / (windows + size.kept_per_token());
        Some(SetAside {
            size: windows * tokens,
            leaves: size.per_token * tokens,
            per_running: each,
            replaces: self.windows_per_request(size, traffic) - size.compressors,
        })
    }

    pub(super) fn cache_rules(&self, memory: &Memory, traffic: &Traffic) -> CacheRules {
        let (rules, size) = (&self.deployment.engine.cache, &memory.size);
        let in_tokens = |bytes: Bytes| bytes / size.per_token;
        let (has_state, set_aside) = (size.state > Bytes::ZERO, self.set_aside(memory, traffic));
        let resuming = (has_state || size.window > 0).then(|| Resuming {
            saving: if has_state {
                rules.states
            } else {
                rules.windows
            },
            state: in_tokens(size.state_slot()),
            per_window_token: in_tokens(size.per_window_token),
            window: size.window,
            own_pool: set_aside.map(|pool| OwnPool {
                tokens: in_tokens(pool.size),
                per_running: in_tokens(pool.per_running),
            }),
        });
        let sharing = match Condition::any_holds(&rules.shares_host_copies, self) {
            true => self.layout.tp.min(self.gpu.gpus_per_node),
            false => 1,
        };
        let beside_token = |pool: SetAside| pool.size / in_tokens(pool.leaves).max(1.0);
        let on_host = size.kept_per_token() + set_aside.map_or(Bytes::ZERO, beside_token);
        CacheRules {
            resuming,
            offloading: rules.offload,
            host_per_token: on_host / f64::from(sharing),
            load_per_token: size.kept_per_token() / (self.gpu.host_link * HOST_LINK_ACHIEVED),
            placement: rules.router,
        }
    }

    /// Whether the engine takes this much host memory for each GPU, given the worker's policy.
    pub fn check_host_pool(&self, offload: Bytes, policy: &Policy) -> Result<(), Violation> {
        let (engine, tokens) = (&self.deployment.engine, policy.host_tokens(offload));
        if !engine.cache.host_exceeds_gpu || tokens == 0.0 || tokens > policy.cache_tokens {
            return Ok(());
        }
        self.broken(
            "the host's cache must be larger than the GPU's",
            format_args!(
                "{} {} exits unless the host's cache is larger than the GPU's, which takes {} GiB \
                 here; `offload_gib` is {}",
                engine.title,
                engine.version,
                figure((policy.cache.host_per_token * policy.cache_tokens).gib()),
                figure(offload.gib()),
            ),
        )
    }
}

impl Deployment {
    pub(super) fn check_offload(&self, traffic: &Traffic) -> Result<(), Violation> {
        let worker = self.prefill_worker().unwrap_or(self.worker());
        if self.offload == Bytes::ZERO {
            return Ok(());
        }
        let gpus = worker.layout.gpus().saturating_mul(worker.workers);
        check_host_memory(&worker.gpu, gpus, self.offload)?;
        worker.check_host_pool(self.offload, &worker.policy(traffic))
    }
}

/// Whether a node has the memory, if `gpus` GPUs fill the nodes in turn and each offloads so much.
pub fn check_host_memory(gpu: &Gpu, gpus: u32, offload: Bytes) -> Result<(), Violation> {
    let on_node = f64::from(gpus.min(gpu.gpus_per_node));
    if offload * on_node <= gpu.host_memory {
        return Ok(());
    }
    Err(Violation {
        rule: "the offload exceeds the host's memory",
        detail: format!(
            "`offload_gib` {} for {} takes {} GiB of a node, but one of {} has {} GiB, or {} for \
             each GPU in use; if yours have more, give `gpu_host_memory_gib`",
            figure(offload.gib()),
            match gpus {
                1 => "one GPU".to_owned(),
                _ => format!("each of {on_node} GPUs"),
            },
            grouped(offload.gib() * on_node),
            gpu.name,
            grouped(gpu.host_memory.gib()),
            grouped((gpu.host_memory.gib() / on_node).floor()),
        ),
    })
}
