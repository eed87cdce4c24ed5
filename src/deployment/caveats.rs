//! What whoever launches a deployment should know about its checkpoint and its cache.

use super::{Deployment, Memory};
use crate::engine::Engine;
use crate::files::excerpt;
use crate::serving::{Load, Policy, Traffic};
use crate::text::grouped;
use crate::units::Bytes;

impl Deployment {
    pub(super) fn checkpoint_caveats(&self) -> Vec<String> {
        let (checkpoint, mut caveats) = (self.checkpoint(), Vec::new());
        let (id, named) = (&checkpoint.id, &self.model.checkpoints[0].weights_of);
        if let Some(like) = &self.model.like {
            caveats.push(format!(
                "The model's architecture is unknown, and is planned as {}. Check that {} {} \
                 implements it. No reasoning or tool-call parser is assumed.",
                like.family, self.engine.title, self.engine.version
            ));
            // A saved answer has no warnings, so it repeats them.
            caveats.extend(self.model.like_doubts());
        }
        if self.model.needs_remote_code && !self.trust_remote_code {
            caveats.push(format!(
                "{id} does not start unless the engine may run code from the checkpoint. Read that \
                 code, then give --trust-remote-code (the key `trust_remote_code`)."
            ));
        }
        if checkpoint.weights_of != *named {
            caveats.push(format!(
                "In {}, this launches {id}, which holds the weights of {}, not of {named}.",
                self.weights, checkpoint.weights_of
            ));
        }
        for key in self.model.parsers_of(checkpoint).keys() {
            if !Engine::is_name(key) {
                let key = excerpt(key);
                caveats.push(format!(
                    "The model's `parsers.{key}` is unused: it names no engine."
                ));
            }
        }
        caveats
    }

    /// Given the most requests that one rank runs at once.
    pub fn load_caveats(&self, traffic: &Traffic, load: Load, running: u32) -> Vec<String> {
        let memory = self.worker().memory(traffic);
        let policy = self.worker().policy_in(&memory, traffic);
        let queueing = self.queueing_caveat(&policy, traffic, load, running);
        Vec::from_iter(
            queueing
                .into_iter()
                .chain(self.states_caveat(&memory, traffic, running)),
        )
    }

    fn queueing_caveat(
        &self,
        policy: &Policy,
        traffic: &Traffic,
        load: Load,
        running: u32,
    ) -> Option<String> {
        let unlimited = Policy {
            max_running: u32::MAX,
            prefix_cache: policy.prefix_cache && self.prefill.is_none(),
            ..policy.clone()
        };
        let (holds, limit) = (
            unlimited.most_that_fit(traffic),
            self.worker().pinned_running(),
        );
        if limit.is_some_and(|limit| limit <= holds) {
            return None;
        }
        let ranks = self.pool.workers.saturating_mul(policy.ranks);
        let held = holds.saturating_mul(ranks);
        let (wanted, whose) = match load {
            Load::Concurrency(users) if running >= holds => (users, "in flight"),
            Load::Concurrency(_) => return None,
            Load::Rate(_) => (limit?.saturating_mul(ranks), "that `max_running` allows"),
        };
        (wanted > held).then(|| {
            format!(
                "The cache holds {} of the {} requests {whose}, at their full length; the rest \
                 queue or are preempted, which adds to TTFT.",
                grouped(held),
                grouped(wanted)
            )
        })
    }

    fn states_caveat(&self, memory: &Memory, traffic: &Traffic, running: u32) -> Option<String> {
        let (each, once) = self.worker().preallocated(&memory.size, traffic);
        let tokens = ((memory.cache - once - each * f64::from(running)) / memory.per_token) as u32;
        let is_apart = each > Bytes::ZERO;
        (is_apart
            && !traffic.has_many_prefixes()
            && tokens < memory.context
            && !traffic.is_measured_run)
            .then(|| {
                format!(
                    "The {} of this load leave a KV cache of about {} tokens, so a longer \
                 request is rejected, although `max_context` is {}.",
                    match memory.size.state > Bytes::ZERO {
                        true => "recurrent states",
                        false => "sliding windows",
                    },
                    grouped(tokens),
                    grouped(memory.context)
                )
            })
    }

    pub(super) fn context_caveat(&self, traffic: &Traffic) -> Option<String> {
        let (context, most) = (
            self.worker().memory(traffic).context,
            self.model.max_context,
        );
        (self.max_context.is_none() && context < most && !traffic.is_measured_run).then(|| {
            format!(
                "The launch admits requests of up to {} tokens, not the model's {}, because the \
                 cache holds no more once 2% of the GPU's memory is kept as a margin. \
                 `max_context` sets this limit.",
                grouped(context),
                grouped(most)
            )
        })
    }

    pub(super) fn prefix_caveat(&self, traffic: &Traffic) -> Option<String> {
        /// A smaller loss is within the error of any prediction.
        const NOTABLE: f64 = 0.9;
        if let Some(classes) = traffic.mix() {
            return (classes.iter()).find_map(|class| self.prefix_caveat(&class.traffic));
        }
        let worker = self.prefill_worker().unwrap_or(self.worker());
        let (size, shared) = (worker.cache_size(), traffic.shared_prefix_tokens);
        let reused = worker.reused_prefix(&size, traffic);
        (worker.prefix_cache(traffic) && f64::from(reused) < NOTABLE * f64::from(shared)).then(|| {
            format!(
                "{} reuses whole blocks only, of {} tokens here, so {} of the {} shared tokens are \
                 cached.",
                self.engine.title,
                grouped(size.block_tokens),
                grouped(reused),
                grouped(shared)
            )
        })
    }
}
