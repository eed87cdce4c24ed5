//! The fitted parameters: as stored, and as one engine's step cost uses them.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use serde::Deserialize;

use crate::deployment::{Deployment, Worker};
use crate::engine::{Build, Condition, Version, stage};
use crate::error::{Error, Result};
use crate::precision::words;
use crate::units::Seconds;

const BUILT_IN: &str = include_str!("../../data/parameters.toml");

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    pub format: u32,
    #[serde(rename = "parameter")]
    pub all: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    #[serde(deserialize_with = "known_name")]
    pub name: String,
    /// Applies to this engine only.
    pub engine: Option<String>,
    /// Makes the value a factor on that of earlier releases. Its prior of 1 then shrinks each
    /// release toward its neighbours, and a release newer than any run has the latest value.
    pub since: Option<Release>,
    /// Makes it a factor for these releases alone, which have a known regression.
    #[serde(default)]
    pub releases: Vec<Version>,
    /// Makes it a factor for the workers of which this holds.
    #[serde(rename = "if")]
    pub condition: Option<Condition<{ stage::KERNELS }>>,
    /// It describes the kernels of a weight type, so a calibration does not pass it to others.
    #[serde(default)]
    pub by_weights: bool,
    pub value: f64,
    /// Where a fit starts, and what it is shrunk toward. Positive.
    pub prior: f64,
    /// The standard deviation of the prior's logarithm.
    pub spread: f64,
    pub meaning: String,
    pub fitted_on: FittedOn,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub version: Version,
    /// The day that it came out, which places nightly builds.
    #[serde(deserialize_with = "day")]
    date: NaiveDate,
}

impl Parameter {
    pub fn follows_release(&self) -> bool {
        self.since.is_some() || !self.releases.is_empty()
    }

    pub fn is_factor(&self) -> bool {
        self.follows_release() || self.condition.is_some()
    }

    fn applies_to(&self, worker: Worker, build: Option<Build>) -> bool {
        let is_since = |release: &Release| match build {
            Some(Build::Release(version)) => version >= release.version,
            Some(Build::Nightly(date)) => date >= release.date,
            None => true,
        };
        let is_affected =
            matches!(build, Some(Build::Release(own)) if self.releases.contains(&own));
        (self.engine.as_ref()).is_none_or(|own| *own == worker.deployment.engine.name)
            && self.since.as_ref().is_none_or(is_since)
            && (is_affected || self.releases.is_empty())
            && (self.condition.as_ref()).is_none_or(|condition| condition.holds(&worker))
    }
}

words! {
    /// The runs that bear on a parameter. `inferplan fit` takes the first three together.
    FittedOn, "source of a parameter" {
        ShippedRuns = "shipped runs",
        DisaggregatedRuns = "disaggregated runs",
        SpeculativeRuns = "speculative runs",
        /// Stays at its prior until a calibration moves it.
        UserRuns = "user runs",
        Nothing = "nothing",
    }
}

/// Declares each parameter once: its field, its type, its name in the file, and its unit.
macro_rules! tuning {
    ($($field:ident: $type:ty = $name:literal, $unit:expr;)*) => {
        /// The parameters of one engine release. `data/parameters.toml` says what each means.
        #[derive(Clone, Copy, Debug)]
        pub struct Tuning {
            $(pub $field: $type,)*
            /// A parameter that has no entry for this engine. No step cost is compiled then.
            pub(super) missing: Option<&'static str>,
        }

        #[allow(non_camel_case_types)]
        enum Slot { $($field),* }

        impl Tuning {
            const NAMES: &[&str] = &[$($name),*];

            fn slot(name: &str) -> Option<usize> {
                match name {
                    $($name => Some(Slot::$field as usize),)*
                    _ => None,
                }
            }

            fn of(values: [f64; Self::NAMES.len()]) -> Self {
                Self {
                    $($field: $unit(values[Slot::$field as usize]),)*
                    missing: values.iter().position(|value| value.is_nan()).map(|slot| Self::NAMES[slot]),
                }
            }
        }
    };
}

tuning! {
    layer_kernels: Seconds = "layer_kernels_us", Seconds::from_us;
    gdn_kernels: Seconds = "gdn_kernels_us", Seconds::from_us;
    qk_norm: Seconds = "qk_norm_us", Seconds::from_us;
    stream_chunk: Seconds = "stream_chunk_us", Seconds::from_us;
    request_step: Seconds = "request_step_us", Seconds::from_us;
    activation_passes: f64 = "activation_passes", f64::from;
    eager_layer: Seconds = "eager_layer_ms", Seconds::from_ms;
    ragged_attention: f64 = "ragged_attention", f64::from;
    prompt_routing: f64 = "prompt_routing", f64::from;
    split_prompt_routing: f64 = "split_prompt_routing", f64::from;
    shared_prefix_read: f64 = "shared_prefix_read", f64::from;
    speculation_request: Seconds = "speculation_request_us", Seconds::from_us;
    verify_reads: f64 = "verify_reads", f64::from;
    shared_expert_exposed: f64 = "shared_expert_exposed", f64::from;
    routing_spread: f64 = "routing_spread", f64::from;
    collective_factor: f64 = "collective_factor", f64::from;
    front_delay: Seconds = "front_delay_ms", Seconds::from_ms;
    front_request: Seconds = "front_request_ms", Seconds::from_ms;
    front_token: Seconds = "front_token_us", Seconds::from_us;
    lookahead_steps: f64 = "lookahead_steps", f64::from;
    lockstep: Seconds = "lockstep_ms", Seconds::from_ms;
    stage_handoff: Seconds = "stage_handoff_ms", Seconds::from_ms;
    speculation_step: Seconds = "speculation_step_ms", Seconds::from_ms;
    transfer_setup: Seconds = "transfer_setup_ms", Seconds::from_ms;
    launch_overlap: Seconds = "launch_overlap_us", Seconds::from_us;
    eager_recurrence: Seconds = "eager_recurrence_ms", Seconds::from_ms;
    prefill_worker_step: Seconds = "prefill_worker_step_ms", Seconds::from_ms;
    prefill_kernels: f64 = "prefill_kernels", f64::from;
    prefill_attention: f64 = "prefill_attention", f64::from;
    prefill_all_to_all: f64 = "prefill_all_to_all", f64::from;
    attention_module: f64 = "attention_module", f64::from;
    wide_routing: f64 = "wide_routing", f64::from;
    wide_prompt_routing: f64 = "wide_prompt_routing", f64::from;
    draft_routing: f64 = "draft_routing", f64::from;
    verify_state: f64 = "verify_state", f64::from;
    cutedsl_experts: f64 = "cutedsl_experts", f64::from;
    all_to_all_exposed: f64 = "all_to_all_exposed", f64::from;
    gather_factor: f64 = "gather_factor", f64::from;
    network_factor: f64 = "network_factor", f64::from;
    verify_queries: f64 = "verify_queries", f64::from;
    decode_scale: f64 = "decode_scale", f64::from;
    prefill_scale: f64 = "prefill_scale", f64::from;
}

impl Parameters {
    pub fn built_in() -> Result<Self> {
        toml::from_str(BUILT_IN)
            .map_err(|cause| Error::Failed(format!("built-in parameters: {cause}")))
    }

    /// The entries that bear on a worker, with their places.
    fn applying_to<'a>(
        &'a self,
        worker: Worker<'a>,
    ) -> impl Iterator<Item = (usize, &'a Parameter)> {
        let build = worker.deployment.build();
        let all = self.all.iter().enumerate();
        all.filter(move |(_, one)| one.applies_to(worker, build))
    }

    /// The places of the entries that set the values of the deployment's workers.
    pub fn in_force(&self, deployment: &Deployment) -> Vec<usize> {
        let applying = deployment
            .workers()
            .flat_map(|worker| self.applying_to(worker));
        let applying = BTreeMap::from_iter(applying);
        let has_own = |name: &str| {
            let mut values = applying.values().filter(|one| !one.is_factor());
            values.any(|one| one.engine.is_some() && one.name == name)
        };
        let in_force = applying
            .iter()
            .filter(|(_, one)| one.is_factor() || one.engine.is_some() || !has_own(&one.name));
        in_force.map(|(index, _)| *index).collect()
    }

    /// An engine's own entries win over the general ones.
    pub fn tuning(&self, worker: Worker) -> Tuning {
        const SLOTS: usize = Tuning::NAMES.len();
        let (mut values, mut factors) = ([f64::NAN; SLOTS], [1.0; SLOTS]);
        for (_, one) in self.applying_to(worker) {
            match Tuning::slot(&one.name) {
                Some(slot) if one.is_factor() => factors[slot] *= one.value,
                Some(slot) if one.engine.is_some() || values[slot].is_nan() => {
                    values[slot] = one.value;
                }
                _ => {}
            }
        }
        Tuning::of(std::array::from_fn(|slot| values[slot] * factors[slot]))
    }

    /// Gives every release the values that this deployment's has.
    pub fn at_release_of(&self, deployment: &Deployment) -> Self {
        let mut flat = self.clone();
        flat.all.retain(|one| !one.follows_release());
        let applying = self.applying_to(deployment.worker());
        for (_, change) in applying.filter(|(_, one)| one.follows_release()) {
            let values = flat.all.iter_mut().filter(|one| !one.is_factor());
            (values.filter(|one| one.name == change.name))
                .for_each(|one| one.value *= change.value);
        }
        flat
    }

    /// What is known to be wrong with the deployment's release, each in a sentence.
    pub fn regressions<'a>(&'a self, deployment: &'a Deployment) -> impl Iterator<Item = &'a str> {
        let applying = self.applying_to(deployment.worker());
        let known = applying.filter(|(_, one)| !one.releases.is_empty());
        known.map(|(_, one)| one.meaning.as_str())
    }
}

fn day<'de, D: serde::Deserializer<'de>>(input: D) -> std::result::Result<NaiveDate, D::Error> {
    String::deserialize(input)?
        .parse()
        .map_err(serde::de::Error::custom)
}

fn known_name<'de, D: serde::Deserializer<'de>>(input: D) -> std::result::Result<String, D::Error> {
    let name = String::deserialize(input)?;
    if Tuning::NAMES.contains(&name.as_str()) {
        Ok(name)
    } else {
        Err(serde::de::Error::custom(Error::unknown(
            "parameter",
            &name,
            Tuning::NAMES,
        )))
    }
}
