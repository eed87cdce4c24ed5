//! A scenario with its names resolved.

use std::sync::Arc;

use super::{Library, classes, conversations, engines, images};
use crate::deployment::{Deployment, Layout, Pool, Role, Serving, Settings, Unverified, Violation};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::hardware::Gpu;
use crate::model::{Endpoint, Model};
use crate::precision::Weights;
use crate::predict::{Estimate, Predictor};
use crate::scenario::{AcceptRate, Scenario, missing};
use crate::serving::{Conditions, Load, Method, Router, Traffic};
use crate::units::{Bytes, UsdPerHour};

const DEFAULT_SEED: u64 = 1;

/// A scenario with its names resolved and its values checked against each other.
#[derive(Clone)]
pub struct Question {
    pub scenario: Scenario,
    pub model: Arc<Model>,
    /// As listed; empty if none is.
    pub gpus: Vec<Arc<Gpu>>,
    pub prefill_gpus: Vec<Arc<Gpu>>,
    /// As listed, or all.
    pub engines: Vec<Arc<Engine>>,
    /// The engines that `engine_version` is meant for.
    versioned_engines: Vec<&'static str>,
    pub traffic: Traffic,
    /// As listed; empty if none is.
    pub loads: Vec<Load>,
    pub seed: u64,
    pub predictor: Predictor,
}

impl Question {
    pub fn resolve(scenario: &Scenario, library: &Library) -> Result<Self> {
        scenario.check_values()?;
        let name = scenario.model.as_deref().ok_or_else(|| missing("model"))?;
        let model = library.model_in(scenario, name)?;
        check_weights(scenario, &model)?;
        let [gpus, prefill_gpus] = super::gpus::of(scenario, library)?;
        let predictor = library.predictor(scenario)?;
        let named = engines::named(&scenario.engine)?;
        let (mut engines, mut versioned_engines) = (Vec::new(), Vec::new());
        for &releases in &named {
            let is_meant = |version: &&str| {
                named.len() == 1 || engines::knows(releases, version, predictor.tables())
            };
            let version = scenario.engine_version.as_deref().filter(is_meant);
            versioned_engines.extend(version.map(|_| releases[0].name.as_str()));
            engines.push(library.engine(engines::pick(releases, version, &model))?);
        }
        let users = scenario.concurrency.iter().copied().map(Load::Concurrency);
        let rates = scenario.request_rate.iter().copied().map(Load::Rate);
        let mut scenario = scenario.clone();
        if scenario.prefill_key().is_some() && scenario.serving.is_empty() {
            scenario.serving = vec![Serving::Disaggregated];
        }
        if scenario.endpoint.is_none() && model.endpoint != Endpoint::Completions {
            scenario.endpoint = Some(model.endpoint);
            let place = format!("{} serves the {} `endpoint`", model.name, model.endpoint);
            scenario.check_prompts().map_err(|error| error.at(&place))?;
        }
        let traffic = classes::traffic(&scenario, |own| {
            let traffic = images::add(traffic(own, &model, library)?, own, &model)?;
            conversations::add(traffic, own, &model)
        })?;
        conversations::check_offload(&traffic, &scenario)?;
        Ok(Self {
            model,
            gpus,
            prefill_gpus,
            engines,
            traffic,
            loads: users.chain(rates).collect(),
            seed: scenario.seed.unwrap_or(DEFAULT_SEED),
            predictor,
            versioned_engines,
            scenario,
        })
    }

    /// The one deployment and load that the scenario pins, with defaults for the rest. Checks no rule.
    pub fn pinned(&self) -> Result<(Deployment, Load)> {
        let given = &self.scenario;
        let gpu = one("gpu", &self.gpus)?.ok_or_else(|| missing("gpu"))?;
        one("engine", &given.engine)?.ok_or_else(|| missing("engine"))?;
        let pool = |role, base: &Pool| -> Result<Pool> {
            let pins = given.pins(role);
            let prefix = match role {
                Role::Prefill => "prefill_",
                _ => "",
            };
            let count = |key, values| Ok(one(&format!("{prefix}{key}"), values)?.unwrap_or(1));
            let layout = Layout {
                tp: count("tp", pins.tp)?,
                dp: count("dp", pins.dp)?,
                pp: count("pp", pins.pp)?,
                ep: count("ep", pins.ep)?,
            };
            Ok(base
                .with_layout(layout)
                .with_workers(count("workers", pins.workers)?))
        };
        let mut deployment = self.plain_deployment(gpu.clone(), self.engines[0].clone());
        deployment.pool = pool(Role::Decode, &deployment.pool)?;
        if one("serving", &given.serving)? == Some(Serving::Disaggregated) {
            let gpu = one("prefill_gpu", &self.prefill_gpus)?.unwrap_or(gpu);
            deployment.prefill = Some(pool(Role::Prefill, &self.prefill_pool(gpu))?);
        }
        deployment.weights = one("weights", &given.weights)?.unwrap_or(deployment.weights);
        deployment.kv = one("kv", &given.kv)?.unwrap_or_else(|| deployment.default_kv());
        deployment.pool.settings.attention_kernel =
            one("attention_kernel", &given.attention_kernel)?;
        deployment.pool.settings.moe_kernel = one("moe_kernel", &given.moe_kernel)?;
        let prefilling = deployment.prefill.as_mut().unwrap_or(&mut deployment.pool);
        prefilling.settings.max_batch_tokens = one("max_batch_tokens", &given.max_batch_tokens)?;
        deployment.draft_tokens = one("draft_tokens", &given.draft_tokens)?.unwrap_or(0);
        deployment.router = one("router", &given.router)?.unwrap_or(deployment.router);
        deployment.offload =
            Bytes::from_gib(one("offload_gib", &given.offload_gib)?.unwrap_or(0.0));
        Ok((deployment, self.pinned_load()?))
    }

    pub fn pinned_load(&self) -> Result<Load> {
        let key = if self.scenario.concurrency.is_empty() {
            "request_rate"
        } else {
            "concurrency"
        };
        match (one(key, &self.loads)?, &self.traffic.trace) {
            (Some(load), _) => Ok(load),
            (None, Some(trace)) => trace.recorded_rate().map(Load::Rate),
            (None, None) => Err(Error::input(
                "the load is missing; give `concurrency`, `request_rate` or `trace`",
            )),
        }
    }

    /// One worker on one GPU, with those of the scenario's settings that are never searched.
    pub fn plain_deployment(&self, gpu: Arc<Gpu>, engine: Arc<Engine>) -> Deployment {
        let given = &self.scenario;
        let mut deployment = Deployment::new(self.model.clone(), gpu, engine);
        deployment.pool.settings = Settings {
            max_running: given.max_running,
            memory_fraction: given.memory_fraction,
            recv_interval: given.recv_interval,
            ..Settings::default()
        };
        let is_versioned = self.versioned_engines.contains(&&*deployment.engine.name);
        Deployment {
            engine_version: given
                .engine_version
                .clone()
                .filter(|version| is_versioned && !engines::is_latest(version)),
            state_dtype: given.state_dtype.unwrap_or(deployment.state_dtype),
            max_context: given.max_context,
            unbalanced_prefills: given.unbalanced_prefills,
            trust_remote_code: given.trust_remote_code,
            prefix_cache: given.prefix_cache,
            stream_interval: given.stream_interval.unwrap_or(deployment.stream_interval),
            ..deployment
        }
    }

    /// As [`Self::plain_deployment`], for the pool that prefills.
    pub fn prefill_pool(&self, gpu: Arc<Gpu>) -> Pool {
        let mut pool = Pool::new(gpu);
        pool.settings.max_running = self.scenario.prefill_max_running;
        pool
    }

    /// Whether a search may offer a deployment whose workers are each legal.
    pub fn check_support(&self, deployment: &Deployment) -> std::result::Result<(), Violation> {
        let unverified = if self.scenario.explore {
            Unverified::Allow
        } else {
            Unverified::Refuse
        };
        deployment.check_support(&self.traffic, unverified)
    }

    /// Whether it asks for a policy other than dealing in turn.
    pub fn names_a_router(&self) -> bool {
        let mut routers = self.scenario.router.iter();
        routers.any(|&router| router != Router::RoundRobin)
    }

    pub fn price(&self, gpu: &Gpu) -> Option<UsdPerHour> {
        self.scenario.price_of(gpu)
    }

    pub fn conditions(&self, load: Load) -> Conditions<'_> {
        Conditions {
            traffic: &self.traffic,
            load,
            targets: &self.scenario.targets,
            method: (self.scenario.method).or(self.names_a_router().then_some(Method::Simulate)),
            seed: self.seed,
            saturation: None,
        }
    }

    /// Predicts under this question's traffic, targets, method, seed and prices.
    pub fn estimate(&self, deployment: &Deployment, load: Load) -> Result<Estimate> {
        self.estimate_under(deployment, self.conditions(load))
    }

    pub fn estimate_under(
        &self,
        deployment: &Deployment,
        conditions: Conditions,
    ) -> Result<Estimate> {
        let mut estimate = self.predictor.estimate(deployment, conditions)?;
        estimate.price = self.price(&deployment.pool.gpu);
        estimate.prefill_price = deployment
            .other_prefill_gpu()
            .and_then(|gpu| self.price(gpu));
        Ok(estimate)
    }
}

fn one<T: Clone>(key: &str, values: &[T]) -> Result<Option<T>> {
    if values.len() > 1 {
        return Err(Error::input(format!(
            "`{key}` has {} values, but one deployment takes one; `recommend` chooses among several",
            values.len()
        )));
    }
    Ok(values.first().cloned())
}

fn check_weights(scenario: &Scenario, model: &Model) -> Result<()> {
    let asked = &scenario.weights;
    let is_offered = |weights: &Weights| model.checkpoint(*weights).is_some();
    if asked.is_empty() || asked.iter().any(is_offered) {
        return Ok(());
    }
    let asked = Vec::from_iter(asked.iter().map(|weights| weights.name()));
    let offered = Vec::from_iter(model.checkpoints.iter().map(|known| known.weights.name()));
    Err(Error::input(format!(
        "`weights`: {} has no {} checkpoint; it comes in {}",
        model.name,
        asked.join(" or "),
        offered.join(", ")
    )))
}

fn traffic(scenario: &Scenario, model: &Model, library: &Library) -> Result<Traffic> {
    let base = match (
        &scenario.trace_source(),
        scenario.input_tokens,
        scenario.output_tokens.or(scenario.pools().then_some(1)),
    ) {
        (Some(source), ..) => Traffic::of_trace(library.trace(source)?),
        (None, Some(input), Some(output)) => Traffic::fixed(input, output),
        (None, None, _) => return Err(missing("input_tokens")),
        (None, _, None) => return Err(missing("output_tokens")),
    };
    Ok(Traffic {
        length_floor: scenario.length_floor.unwrap_or(base.length_floor),
        shared_prefix_tokens: scenario
            .shared_prefix_tokens
            .unwrap_or(base.shared_prefix_tokens),
        accept_rate: scenario.accept_rate.map(|rate| match rate {
            AcceptRate::Given(rate) => rate,
            AcceptRate::Typical => model.typical_accept_rate(),
        }),
        burstiness: scenario.burstiness.unwrap_or(base.burstiness),
        requests: scenario.requests,
        endpoint: scenario.endpoint.unwrap_or_default(),
        ..base
    })
}
