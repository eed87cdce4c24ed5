//! The launch policy: what a worker runs with, where the deployment leaves it to the engine.

use super::{Deployment, Layout, Memory, PrefixCache, Role, Worker};
use crate::engine::Condition;
use crate::model::Moe;
use crate::precision::KvType;
use crate::serving::{Order, Policy, Traffic};

/// The GPUs of a usual node. Up to this many, gathering every rank's tokens is cheap.
pub(super) const USUAL_NODE: u32 = 8;

impl Deployment {
    /// Where the engine cannot be held to the cache type that is predicted.
    pub(super) fn cache_caveat(&self) -> Option<String> {
        let is_overruled = self.checkpoint().fp8_cache && self.engine.types.checkpoint_picks_cache;
        (is_overruled && self.kv == KvType::Bf16).then(|| {
            let title = &self.engine.title;
            format!("{title} uses an FP8 cache all the same, as the checkpoint asks for one; give `kv` fp8.")
        })
    }

    pub fn moe(&self) -> Option<&Moe> {
        self.model.moe()
    }
}

impl<'a> Worker<'a> {
    /// The engine's settings in the scheduler's own terms.
    pub fn policy(&self, traffic: &Traffic) -> Policy {
        self.policy_in(&self.memory(traffic), traffic)
    }

    /// As [`Self::policy`], given this worker's memory.
    pub fn policy_in(&self, memory: &Memory, traffic: &Traffic) -> Policy {
        let deployment = self.deployment;
        let scheduler = &deployment.engine.scheduler;
        let (pool, per_request) = self.shared_pool(memory, traffic);
        let request_overhead_tokens = per_request / memory.per_token;
        // A run that happened is still predicted where these rules say that it has no room.
        let one_request = f64::from(deployment.least_context(traffic)) + request_overhead_tokens;
        Policy {
            order: scheduler.order,
            when_full: scheduler.when_full,
            routing: scheduler.routing,
            ranks: self.layout.dp,
            stages: self.layout.pp,
            token_budget: self.rank_token_budget(),
            max_running: (self.running_for_states(memory, traffic)).unwrap_or(memory.running),
            cache_tokens: (pool / memory.per_token).floor().max(one_request),
            request_overhead_tokens,
            prefix_cache: self.prefix_cache(traffic),
            prefix_block_tokens: memory.size.block_tokens,
            cache: self.cache_rules(memory, traffic),
            draft_tokens: deployment.draft_tokens,
            recv_interval: self.recv_interval(),
            stream_interval: deployment.stream_interval,
            balance_wait_steps: self.balance_wait_steps(),
        }
    }

    pub fn balance_wait_steps(&self) -> u32 {
        let scheduler = &self.deployment.engine.scheduler;
        let balances = self.role == Role::Aggregated
            && self.layout.dp > 1
            && !self.deployment.unbalanced_prefills
            && !Condition::any_holds(&scheduler.cannot_balance, &*self.deployment.model);
        scheduler.balance_wait_steps * u32::from(balances)
    }

    /// The pinned kernel, or the engine's default.
    pub fn attention_kernel(&self) -> &'a str {
        let pinned = self.pool.settings.attention_kernel.as_deref();
        let kernels = &self.deployment.engine.attention;
        kernels.choose(pinned, self)
    }

    /// None for a dense model.
    pub fn moe_kernel(&self) -> Option<&'a str> {
        self.deployment.moe()?;
        let pinned = self.pool.settings.moe_kernel.as_deref();
        let kernels = &self.deployment.engine.moe;
        Some(kernels.choose(pinned, self))
    }

    /// As typed at launch.
    pub fn max_batch_tokens(&self) -> u32 {
        self.settings.max_batch_tokens.unwrap_or_else(|| {
            let scheduler = &self.deployment.engine.scheduler;
            let whole_pages = self.page_tokens().saturating_mul(self.ranks_in_a_limit());
            let default = scheduler.defaults(self).token_budget;
            default.next_multiple_of(whole_pages)
        })
    }

    pub fn page_tokens(&self) -> u32 {
        let deployment = self.deployment;
        deployment.engine.scheduler.page_for(&*deployment.model)
    }

    pub fn rank_token_budget(&self) -> u32 {
        (self.max_batch_tokens() / self.ranks_in_a_limit()).max(1)
    }

    /// The attention-DP ranks that share a token budget or running limit as it is typed.
    pub fn ranks_in_a_limit(&self) -> u32 {
        if self.deployment.engine.scheduler.limits_span_ranks {
            self.layout.dp
        } else {
            1
        }
    }

    /// The most tokens in a step, as a budget is typed, under this running limit for one rank.
    ///
    /// A decode worker holds its budget to what it decodes wherever buffers are sized by it.
    pub fn step_tokens(&self, running: u32) -> u32 {
        /// Enough for a few cache pages, should a request have to be computed again.
        const LEAST_DECODE_BUDGET: u32 = 256;
        let never_prefills = self.deployment.engine.scheduler.order == Order::PrefillFirst;
        match self.role {
            Role::Decode if never_prefills || self.all_to_all() => {
                let decoded = running.saturating_mul(self.tokens_per_decode());
                decoded.max(LEAST_DECODE_BUDGET)
            }
            _ => self.max_batch_tokens(),
        }
    }

    pub fn prefix_cache(&self, traffic: &Traffic) -> bool {
        let scheduler = &self.deployment.engine.scheduler;
        let pinned = self.deployment.prefix_cache;
        pinned.map_or_else(
            || traffic.shares_prefixes(),
            |state| state == PrefixCache::On,
        ) && (self.role != Role::Decode || scheduler.decode_workers_cache_prefixes)
    }

    pub fn recv_interval(&self) -> u32 {
        self.settings.recv_interval.unwrap_or(1)
    }

    /// Whether tokens reach their experts by dispatch and combine.
    pub fn all_to_all(&self) -> bool {
        let Layout { dp, ep, .. } = self.layout;
        let conditions = &self.deployment.engine.parallelism.all_to_all;
        let by_policy = || Condition::any_holds(conditions, self);
        dp > 1
            && ep == self.layout.stage_gpus()
            && self.settings.all_to_all.unwrap_or_else(by_policy)
    }

    /// Copies that let EP divide the experts.
    pub fn redundant_experts(&self) -> u32 {
        match self.deployment.moe() {
            Some(moe) if !moe.experts.is_multiple_of(self.layout.ep) && self.all_to_all() => {
                moe.experts.next_multiple_of(self.layout.ep) - moe.experts
            }
            _ => 0,
        }
    }

    /// The ranks that a dense MLP or shared expert is split over.
    pub fn dense_tp(&self) -> u32 {
        if self.deployment.engine.execution.dense_follows_attention {
            self.layout.tp
        } else if self.all_to_all() {
            1
        } else {
            self.layout.stage_gpus()
        }
    }

    /// A step with a prefill is replayed from graphs up to this many tokens.
    pub fn graphed_prefill_tokens(&self) -> u32 {
        let execution = &self.deployment.engine.execution;
        if Condition::any_holds(&execution.graphs_every_prefill, self) {
            u32::MAX
        } else {
            execution.graphed_prefill_tokens
        }
    }

    pub fn nodes(&self) -> u32 {
        let per_node = self.pool.gpu.gpus_per_node;
        self.layout.gpus().div_ceil(per_node)
    }

    /// For one rank.
    pub fn pinned_running(&self) -> Option<u32> {
        let typed = self.pool.settings.max_running?;
        Some((typed / self.ranks_in_a_limit()).max(1))
    }

    /// Running requests draw on the token budget in mixed steps, and on dispatch buffers.
    pub(super) fn most_running(&self) -> u32 {
        let engine = &self.deployment.engine;
        let budget = match engine.scheduler.order {
            Order::Mixed => self.rank_token_budget(),
            Order::PrefillFirst => crate::limits::CONCURRENCY,
        };
        let dispatch = engine.parallelism.most_dispatch_tokens;
        let dispatch = dispatch.filter(|_| self.all_to_all()).unwrap_or(budget);
        (budget.min(dispatch) / self.tokens_per_decode()).max(1)
    }

    /// The tokens that one decoding request puts into a step.
    pub fn tokens_per_decode(&self) -> u32 {
        self.deployment.draft_tokens.saturating_add(1)
    }
}
