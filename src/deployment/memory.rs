//! How an engine divides one GPU's memory, and the context that the result admits.

use super::cache::CacheSize;
use super::ledger::{Ledger, MemorySplit};
use super::{Role, Worker};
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
    /// Recurrent state, sliding windows and the unused end of the last block.
    pub per_request: Bytes,
    /// The engine's setting that gives this cache.
    pub fraction: f64,
    /// The running limit of one rank that graphs and buffers are sized for.
    pub running: u32,
    /// The longest request that the launch admits.
    pub context: u32,
    pub(super) size: CacheSize,
}

impl Worker<'_> {
    /// Does not depend on the load: unless pinned, the running limit covers what the cache holds.
    pub fn memory(&self, traffic: &Traffic) -> Memory {
        let deployment = self.deployment;
        let ledger = Ledger::new(*self, traffic);
        let least = deployment.least_context(traffic);
        // Benchmarks are launched for their own lengths.
        if let Some(context) = deployment
            .max_context
            .or(traffic.is_measured_run.then_some(least))
        {
            return ledger.memory(ledger.divide_for(context));
        }
        let most = deployment.model.max_context.max(least);
        let memory = ledger.memory(ledger.divide_for(most));
        let peer = match self.role {
            Role::Aggregated => None,
            Role::Decode => deployment.prefill_worker(),
            Role::Prefill => deployment.prefill.as_ref().map(|_| deployment.worker()),
        };
        let peer_holds = peer.map_or(most, |peer| {
            let ledger = Ledger::new(peer, traffic);
            peer.safe_context(&ledger.memory(ledger.divide_for(most)), traffic)
        });
        let held = self.safe_context(&memory, traffic).min(peer_holds);
        match held.max(least) {
            context if context < most => ledger.memory(ledger.divide_for(context)),
            _ => memory,
        }
    }

    /// The longest request that still fits if the cache comes out smaller than predicted.
    fn safe_context(&self, memory: &Memory, traffic: &Traffic) -> u32 {
        /// Of the GPU's memory: more than any start-up log's cache fell short by.
        const MARGIN: f64 = 0.02;
        const GRAIN: u32 = 1024;
        let available = self.cache_for_one_request(memory, traffic) - self.pool.gpu.memory * MARGIN;
        match (available / memory.per_token) as u32 {
            tokens if tokens >= memory.context => memory.context,
            tokens => tokens / GRAIN * GRAIN,
        }
    }

    /// What the cache has for the tokens of a request that runs alone.
    pub(super) fn cache_for_one_request(&self, memory: &Memory, traffic: &Traffic) -> Bytes {
        let (pool, per_request) = self.shared_pool(memory, traffic);
        pool - per_request - memory.size.shared_block().unwrap_or_default()
    }

    /// The cache that running requests compete for, and what each takes of it besides its tokens.
    pub(super) fn shared_pool(&self, memory: &Memory, traffic: &Traffic) -> (Bytes, Bytes) {
        if memory.per_request == Bytes::ZERO {
            return (memory.cache, Bytes::ZERO);
        }
        if let Some(own) = self.set_aside(memory, traffic) {
            return (own.leaves, memory.per_request - own.replaces);
        }
        let in_flight = memory.size.per_window_token + memory.size.per_chunk_token;
        // One request must always have room. Beyond that, a small cache makes the steps shorter,
        // unless the engine sets the steps' windows aside at start-up.
        let (each, once) = self.preallocated(&memory.size, traffic);
        let most = (in_flight * f64::from(memory.context))
            .0
            .max(memory.cache.0 / 2.0)
            .max(once.0);
        let pool = memory.cache - Bytes((in_flight * self.window_tokens_in_flight()).0.min(most));
        match self.pinned_running() {
            Some(running) => (pool - each * f64::from(running), memory.per_request - each),
            None => (pool, memory.per_request),
        }
    }
}

impl Ledger<'_> {
    fn memory(&self, split: MemorySplit) -> Memory {
        let MemorySplit {
            cache,
            work,
            buffers,
            ..
        } = split;
        let mut parts = Vec::with_capacity(16);
        parts.extend(self.shard.parts());
        parts.push(("cache and state", cache));
        parts.push(("activations and graphs", work));
        parts.push(("encoding images", self.encoder_work));
        parts.push(("context buffers", buffers));
        parts.push(("runtime", self.runtime));
        let used = self.weights
            + Bytes(cache.0.max(0.0))
            + work
            + self.encoder_work
            + buffers
            + self.runtime;
        parts.push(("left free", self.worker.gpu.memory - used));
        parts.retain(|(_, bytes)| bytes.0 >= 1.0);
        // A search holds tens of thousands of these.
        parts.shrink_to_fit();
        Memory {
            parts,
            weights: self.weights,
            cache,
            per_token: self.size.per_token,
            per_request: self.per_request,
            fraction: split.fraction,
            running: split.running,
            context: split.context,
            size: self.size,
        }
    }
}
