//! What an engine does by itself about the flags that a command leaves out.

use super::reading::{Keys, deploy};
use crate::deployment::{Deployed, Deployment, PrefixCache, Worker};
use crate::engine::Setting;
use crate::error::Result;
use crate::serving::Traffic;
use crate::text::{grouped, significant};
use crate::units::Bytes;

/// Pins every key that the launch policy would choose otherwise. Each step depends on those before.
/// Returns the largest batch of a rank that has a CUDA graph.
pub fn fill(keys: &mut Keys) -> Result<Option<u32>> {
    keys.default_types()?;
    keys.default_kernels()?;
    let graph_requests = keys.default_memory()?;
    keys.default_running()?;
    keys.default_context()?;
    keys.read_offload()?;
    Ok(graph_requests)
}

impl Keys<'_> {
    fn deployed(&self) -> Result<(Deployment, Traffic)> {
        let (question, deployment) = deploy(&self.scenario, self.library)?;
        Ok((deployment, question.traffic))
    }

    fn set_default(&mut self, key: &str, value: Option<impl ToString>) -> Result<()> {
        let is_open = !self.scenario.is_set(key);
        self.set(key, value.filter(|_| is_open))
    }

    fn default_types(&mut self) -> Result<()> {
        let (deployment, traffic) = self.deployed()?;
        let worker = deployment.prefill_worker().unwrap_or(deployment.worker());
        let facts = Deployed {
            worker,
            traffic: &traffic,
        };
        let kv = self.decode.default(Setting::Kv, &facts);
        self.set_default("kv", kv.or(Some(deployment.kv.name())))?;
        if worker.balance_wait_steps() > 0 {
            let balances = self.decode.switch(Setting::BalancesPrefills)? == Some(true);
            self.set("unbalanced_prefills", Some(!balances))?;
        }
        let Some(prefill) = self.prefill else {
            return Ok(());
        };
        let by_default = prefill.default(Setting::PrefixCache, &facts) == Some("true");
        let is_on = prefill.switch(Setting::PrefixCache)?.unwrap_or(by_default);
        self.set(
            "prefix_cache",
            Some(if is_on {
                PrefixCache::On
            } else {
                PrefixCache::Off
            }),
        )?;
        let doubled = prefill.switch(Setting::DoubleLimits)? == Some(true);
        self.set_default(
            "max_batch_tokens",
            Some(worker.max_batch_tokens() << u32::from(doubled)),
        )
    }

    /// A kernel that the profile does not expect to run here does run, so it is only not modelled.
    fn default_kernels(&mut self) -> Result<()> {
        let (deployment, traffic) = self.deployed()?;
        let (worker, engine) = (deployment.worker(), &deployment.engine);
        let facts = Deployed {
            worker,
            traffic: &traffic,
        };
        for (key, setting, kernels, kernel) in [
            (
                "attention_kernel",
                Setting::AttentionKernel,
                &engine.attention,
                Some(worker.attention_kernel()),
            ),
            (
                "moe_kernel",
                Setting::MoeKernel,
                &engine.moe,
                worker.moe_kernel(),
            ),
        ] {
            let runs = |kernel: &&str| kernels.runs(kernel, &worker);
            if self.scenario.is_set(key) && kernel.filter(runs).is_none() {
                self.decode.reject(setting);
                self.set(key, Some(""))?;
            }
            let own = self.decode.default(setting, &facts).filter(runs);
            self.set_default(key, own.filter(|_| kernel.is_some()))?;
        }
        Ok(())
    }

    /// An engine that works its fraction out keeps room for its largest graph, whatever the load.
    fn default_memory(&mut self) -> Result<Option<u32>> {
        let (deployment, traffic) = self.deployed()?;
        let worker = deployment.worker();
        let facts = Deployed {
            worker,
            traffic: &traffic,
        };
        let usual = |setting| self.decode.default(setting, &facts)?.parse::<u32>().ok();
        let by_tokens = |tokens: u32| tokens / worker.tokens_per_decode();
        let graph_requests = (self.decode.count(Setting::GraphRequests)?)
            .or(self.decode.count(Setting::GraphTokens)?.map(by_tokens))
            .or(usual(Setting::GraphRequests))
            .or(usual(Setting::GraphTokens).map(by_tokens));
        let mut trial = deployment.clone();
        trial.max_context = Some(1);
        let graphed = graph_requests
            .unwrap_or(1)
            .saturating_mul(worker.ranks_in_a_limit());
        trial.pool.settings.max_running = Some(graphed);
        let fraction = trial.worker().memory(&traffic).fraction;
        self.set_default("memory_fraction", Some(fraction.max(0.01)))?;
        Ok(graph_requests)
    }

    fn default_running(&mut self) -> Result<()> {
        let (deployment, traffic) = self.deployed()?;
        let (worker, engine, decode) = (deployment.worker(), &deployment.engine, self.decode);
        let facts = Deployed {
            worker,
            traffic: &traffic,
        };
        let (memory, ranks) = (worker.memory(&traffic), worker.ranks_in_a_limit());
        let context = deployment
            .max_context
            .unwrap_or(deployment.model.max_context);
        let of_a_rank = match engine.flags.running_from_cache {
            Some(rule) => {
                let contexts = memory.cache / memory.per_token / f64::from(context);
                ((rule.per_context * contexts) as u32).clamp(rule.least, rule.most)
            }
            None => {
                let doubled = decode.switch(Setting::DoubleLimits)? == Some(true);
                let usual = engine.scheduler.defaults(&worker).running << u32::from(doubled);
                usual
                    .min(worker.rank_token_budget() / worker.tokens_per_decode())
                    .max(1)
            }
        };
        let listed = decode
            .default(Setting::MaxRunning, &facts)
            .and_then(|count| count.parse().ok());
        let typed = deployment.pool.settings.max_running;
        let running = typed.or(listed).unwrap_or(of_a_rank.saturating_mul(ranks));

        // Where recurrent states have a pool of their own, its size limits the requests too.
        let state = worker.state_per_request(&worker.cache_size(), &traffic);
        let usual_ratio = decode
            .default(Setting::StateRatio, &facts)
            .and_then(|ratio| ratio.parse().ok());
        let states = match (
            decode.count(Setting::StateSlots)?,
            decode.number(Setting::StateRatio)?.or(usual_ratio),
        ) {
            _ if state == Bytes::ZERO => running,
            (Some(slots), _) => slots / worker.state_slots(&traffic),
            (None, Some(ratio)) if typed.is_none() || worker.prefix_cache(&traffic) => {
                let held = (memory.cache * (ratio / (1.0 + ratio)) / state) as u32;
                held.saturating_mul(ranks)
            }
            (None, _) => running,
        };
        if typed.is_some() && states < running {
            self.notes.push(format!("The pool of recurrent states holds {} requests, fewer than the running limit of {}.", grouped(states), grouped(running)));
        }
        self.set("max_running", Some(running.min(states).max(ranks)))
    }

    /// Left to itself, an engine sizes the host's cache by the GPU's.
    fn read_offload(&mut self) -> Result<()> {
        /// A flag that takes whole GB cannot give whole GiB exactly.
        const ROUNDED_FROM_GIB: f64 = 8.0;
        let Some(settings) = self.prefill else {
            return Ok(());
        };
        let (deployment, traffic) = self.deployed()?;
        // With no prefix to keep, its flags are listed as not modelled.
        if !traffic.shares_prefixes() {
            return Ok(());
        }
        let worker = deployment.prefill_worker().unwrap_or(deployment.worker());
        let gpus = f64::from(worker.layout.tp) * f64::from(worker.layout.pp);
        let size = if settings.switch(Setting::Offloads)? == Some(true) {
            let facts = &*deployment.model;
            let usual = settings.default(Setting::OffloadRatio, facts);
            let ratio = settings.number(Setting::OffloadRatio)?;
            let ratio = ratio.or(usual.and_then(|ratio| ratio.parse().ok()));
            let typed = settings.number(Setting::OffloadGb)?.filter(|gb| *gb > 0.0);
            (typed.map(|gb| Bytes(gb * 1e9)))
                .or(ratio.map(|ratio| worker.memory(&traffic).cache * ratio))
        } else {
            let shared = settings.number(Setting::OffloadGibOfRank)?;
            let shared = (shared.map(Bytes::from_gib))
                .or(settings.number(Setting::OffloadBytesOfRank)?.map(Bytes));
            (shared.map(|all| Bytes(all.0 / gpus)))
                .or(settings.number(Setting::OffloadBytes)?.map(Bytes))
        };
        let gib = size
            .map(Bytes::gib)
            .map(|gib| match gib < ROUNDED_FROM_GIB {
                true => significant(gib, 3),
                false => gib.round(),
            });
        self.set("offload_gib", gib)
    }

    fn default_context(&mut self) -> Result<()> {
        let (mut deployment, traffic) = self.deployed()?;
        let most = deployment.model.max_context;
        deployment.max_context = deployment.max_context.or(Some(most));
        let fits = |worker: Worker| worker.check_fit(&worker.memory(&traffic), &traffic).is_ok();
        self.set_default(
            "max_context",
            deployment.workers().all(fits).then_some(most),
        )
    }
}
