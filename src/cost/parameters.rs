//! The fitted parameters: as stored, and as one engine's step cost uses them.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::precision::words;
use crate::units::Seconds;

const BUILT_IN: &str = include_str!("../../data/parameters.toml");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    pub format: u32,
    #[serde(rename = "parameter")]
    pub all: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    #[serde(deserialize_with = "known_name")]
    pub name: String,
    /// Applies to this engine only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine: Option<String>,
    pub value: f64,
    /// Where a fit starts, and what it is shrunk toward. Positive.
    pub prior: f64,
    /// The standard deviation of the prior's logarithm.
    pub spread: f64,
    pub meaning: String,
    pub fitted_on: FittedOn,
}

words! {
    FittedOn, "source of a parameter" {
        /// By `inferplan fit`.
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
        /// The parameters of one engine. `data/parameters.toml` says what each means.
        #[derive(Clone, Copy, Debug)]
        pub struct Tuning {
            $(pub $field: $type,)*
            /// A parameter that has no entry for this engine. No step cost is compiled then.
            pub(super) missing: Option<&'static str>,
        }

        impl Tuning {
            const NAMES: &[&str] = &[$($name),*];

            fn of(value: impl Fn(&str) -> Option<f64>) -> Self {
                let mut missing = None;
                let mut get = |name| value(name).unwrap_or_else(|| {
                    missing = missing.or(Some(name));
                    f64::NAN
                });
                Self { $($field: $unit(get($name)),)* missing }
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
    decode_scale: f64 = "decode_scale", f64::from;
    prefill_scale: f64 = "prefill_scale", f64::from;
}

impl Parameters {
    pub fn built_in() -> Result<Self> {
        toml::from_str(BUILT_IN)
            .map_err(|cause| Error::Failed(format!("built-in parameters: {cause}")))
    }

    /// An engine's own entries win over the general ones.
    pub fn tuning(&self, engine: &str) -> Tuning {
        Tuning::of(|name| {
            let named = self.all.iter().filter(|one| one.name == name);
            let applying = named.filter(|one| one.engine.as_ref().is_none_or(|own| own == engine));
            Some(applying.max_by_key(|one| one.engine.is_some())?.value)
        })
    }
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
