//! Whether a worker's memory lets it start, and serve the longest request that it admits.

use super::ledger::Ledger;
use super::{Deployment, Memory, Violation, Worker};
use crate::engine::PoolRule;
use crate::precision::Weights;
use crate::serving::Traffic;
use crate::text::grouped;
use crate::units::Bytes;

type Verdict = Result<(), Violation>;

impl Deployment {
    /// The traffic's longest request, with room for a chat template and draft tokens.
    pub(super) fn least_context(&self, traffic: &Traffic) -> u32 {
        const TEMPLATE_TOKENS: u32 = 256;
        let longest = traffic.longest_context();
        let with_spare = longest + TEMPLATE_TOKENS + self.draft_tokens;
        with_spare.min(self.model.max_context).max(longest)
    }

    pub fn check_context(&self, traffic: &Traffic) -> Verdict {
        let longest = traffic.longest_context();
        let (rule, limit, most) = match self.max_context {
            Some(pinned) => (
                "the context is longer than max_context",
                "the max_context",
                pinned,
            ),
            None => (
                "the context is longer than the model's",
                "the model's context",
                self.model.max_context,
            ),
        };
        if longest <= most {
            return Ok(());
        }
        let detail = format!(
            "a request of {longest} tokens, prompt and answer together, is longer than {limit} of \
             {most}"
        );
        Err(Violation { rule, detail })
    }

    pub(super) fn check_max_context(&self) -> Verdict {
        let most = self.model.max_context;
        match self.max_context {
            Some(pinned) if pinned > most => Err(Violation {
                rule: "max_context is longer than the model's",
                detail: format!("max_context {pinned} is more than the model's context of {most}"),
            }),
            _ => Ok(()),
        }
    }
}

impl Worker<'_> {
    pub fn check_fit(&self, memory: &Memory, traffic: &Traffic) -> Verdict {
        self.check_fraction(memory, traffic)?;
        self.check_weights(memory)?;
        self.check_loading(memory, traffic)?;
        self.check_one_request(memory, traffic)?;
        self.check_blocks(memory, traffic)
    }

    /// A run that happened did start, whatever these sizes say.
    fn check_fraction(&self, memory: &Memory, traffic: &Traffic) -> Verdict {
        let deployment = self.deployment;
        if traffic.is_measured_run || self.pool.settings.memory_fraction.is_none() {
            return Ok(());
        }
        let (left, needed) = Ledger::new(*self, traffic).outside_the_fraction(memory);
        if left >= needed || memory.cache <= Bytes::ZERO {
            return Ok(());
        }
        self.broken(
            "memory_fraction leaves no room to start",
            format_args!(
                "memory_fraction {} is too high: it leaves {:.2} GiB of each GPU, and {} needs at \
                 least {:.2} outside it to start",
                memory.fraction,
                left.gib(),
                deployment.engine.title,
                needed.gib(),
            ),
        )
    }

    fn check_weights(&self, memory: &Memory) -> Verdict {
        if memory.cache > Bytes::ZERO {
            return Ok(());
        }
        let (gpu, engine) = (&self.pool.gpu, &self.deployment.engine);
        let available = match engine.memory.pool {
            PoolRule::ShareOfFree(_) => memory.weights + memory.cache / memory.fraction,
            PoolRule::StaticShare(_) | PoolRule::ShareOfTotal(_) => memory.weights + memory.cache,
        };
        let cause = match available < gpu.memory * 0.5 {
            true => " under this `max_batch_tokens` and `memory_fraction`",
            false => "",
        };
        self.broken(
            "the weights do not fit",
            format_args!(
                "the weights do not fit: in {} they take {:.1} GiB on each GPU, and {} leaves them \
                 {:.1} of {}'s {:.1} GiB{cause}",
                self.deployment.weights,
                memory.weights.gib(),
                engine.title,
                available.gib().max(0.0),
                gpu.name,
                gpu.memory.gib(),
            ),
        )
    }

    fn check_loading(&self, memory: &Memory, traffic: &Traffic) -> Verdict {
        let deployment = self.deployment;
        // BF16 takes at most twice as much, so smaller weights need no count.
        let is_at_risk = deployment.engine.memory.quantises_after_loading
            && deployment.checkpoint().quantised_at_load
            && memory.weights > self.gpu.memory * 0.4;
        if !is_at_risk || traffic.is_measured_run {
            return Ok(());
        }
        let as_published = Deployment {
            weights: Weights::Bf16,
            ..deployment.clone()
        };
        let loading = Worker {
            deployment: &as_published,
            ..*self
        };
        let ledger = Ledger::new(loading, traffic);
        let (loaded, free) = (ledger.weights, self.gpu.memory - ledger.runtime);
        if loaded <= free {
            return Ok(());
        }
        self.broken(
            "the weights do not fit before they are quantised",
            format_args!(
                "the weights do not fit: {} loads them all in BF16 before it quantises them, which \
                 takes {:.1} GiB on each GPU, and {} has {:.1} free",
                deployment.engine.title,
                loaded.gib(),
                self.gpu.name,
                free.gib(),
            ),
        )
    }

    fn check_one_request(&self, memory: &Memory, traffic: &Traffic) -> Verdict {
        let (available, context) = (self.cache_for_one_request(memory, traffic), memory.context);
        let tokens = memory.per_token * f64::from(context);
        if tokens <= available {
            return Ok(());
        }
        let states = match self.shared_pool(memory, traffic).1 < memory.per_request {
            true if memory.size.state == Bytes::ZERO => {
                " and the windows that max_running sets aside"
            }
            true => " and the recurrent states that max_running sets aside",
            false => "",
        };
        let held = (available / memory.per_token) as u32;
        let remedy =
            match held >= traffic.longest_context() && self.deployment.max_context.is_some() {
                true => format!("; it holds a max_context of at most {}", grouped(held)),
                false => String::new(),
            };
        self.broken(
            "one request does not fit the cache",
            format_args!(
                "the cache is too small: {:.2} GiB on each GPU, against {:.2} for one request of \
                 {context} tokens{states}{remedy}",
                memory.cache.gib(),
                (memory.cache - available + tokens).gib(),
            ),
        )
    }

    /// What an engine asks of a pool whose blocks hold both tokens and recurrent states.
    fn check_blocks(&self, memory: &Memory, traffic: &Traffic) -> Verdict {
        let engine = &self.deployment.engine;
        let Some(block) = memory
            .size
            .shared_block()
            .filter(|_| !traffic.is_measured_run)
        else {
            return Ok(());
        };
        let (blocks, tokens) = ((memory.cache / block) as u32, memory.size.block_tokens);
        if memory.running > blocks {
            return self.broken(
                "max_running exceeds the cache's blocks",
                format_args!(
                    "{} exits unless its cache has a block for each running request of a hybrid \
                     model: it has {blocks} blocks of {tokens} tokens, and max_running is {}",
                    engine.title, memory.running
                ),
            );
        }
        let budget = self.step_tokens(self.pinned_running().unwrap_or(1));
        if engine.memory.budget_covers_a_block && self.prefix_cache(traffic) && budget < tokens {
            return self.broken(
                "the token budget must cover a cache block",
                format_args!(
                    "with the prefix cache on, {} {} needs a token budget of at least one block, \
                     which is {tokens} tokens for this hybrid model, not {budget}",
                    engine.title, engine.version
                ),
            );
        }
        Ok(())
    }
}
