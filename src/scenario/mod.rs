//! The vocabulary: one set of names for flags, scenario files, CSV columns and JSON fields.

use std::path::PathBuf;
use std::sync::Arc;

use crate::deployment::{Deployment, Serving};
use crate::engine::Engine;
use crate::error::Result;
use crate::hardware::Gpu;
use crate::model::Model;
use crate::precision::{KvType, StateType, Weights, words};
use crate::predict::{Estimate, Predictor};
use crate::serving::{Load, Method, Traffic};
use crate::units::{PerSecond, Seconds, UsdPerHour};

words! {
    RankBy, "ranking" {
        Throughput = "throughput",
        Cost = "cost",
    }
}

/// A question as the user put it. In a list, one value pins, several narrow and none searches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scenario {
    pub(crate) model: Option<String>,
    pub(crate) gpu: Vec<String>,
    /// Changes to the GPU's data sheet.
    pub(crate) gpu_fields: Vec<(&'static str, f64)>,
    pub(crate) gpus: Option<u32>,
    pub(crate) engine: Vec<String>,
    pub(crate) engine_version: Option<String>,
    pub(crate) tp: Vec<u32>,
    pub(crate) dp: Vec<u32>,
    pub(crate) pp: Vec<u32>,
    pub(crate) ep: Vec<u32>,
    pub(crate) workers: Vec<u32>,
    pub(crate) serving: Vec<Serving>,
    pub(crate) prefill_workers: Vec<u32>,
    pub(crate) prefill_tp: Vec<u32>,
    pub(crate) prefill_dp: Vec<u32>,
    pub(crate) prefill_pp: Vec<u32>,
    pub(crate) prefill_ep: Vec<u32>,
    pub(crate) weights: Vec<Weights>,
    pub(crate) kv: Vec<KvType>,
    pub(crate) state_dtype: Option<StateType>,
    pub(crate) attention_kernel: Vec<String>,
    pub(crate) moe_kernel: Vec<String>,
    pub(crate) max_batch_tokens: Vec<u32>,
    pub(crate) max_running: Option<u32>,
    pub(crate) memory_fraction: Option<f64>,
    pub(crate) draft_tokens: Vec<u32>,
    pub(crate) stream_interval: Option<u32>,
    pub(crate) recv_interval: Option<u32>,
    pub(crate) input_tokens: Option<u32>,
    pub(crate) output_tokens: Option<u32>,
    pub(crate) length_floor: Option<f64>,
    pub(crate) shared_prefix_tokens: Option<u32>,
    pub(crate) accept_rate: Option<f64>,
    pub(crate) concurrency: Vec<u32>,
    pub(crate) request_rate: Vec<PerSecond>,
    pub(crate) burstiness: Option<f64>,
    pub(crate) trace: Option<PathBuf>,
    pub(crate) requests: Option<u32>,
    pub(crate) targets: Targets,
    pub(crate) method: Option<Method>,
    pub(crate) seed: Option<u64>,
    pub(crate) top: Option<u32>,
    pub(crate) exhaustive: bool,
    /// For one GPU of each name.
    pub(crate) price: Vec<(String, UsdPerHour)>,
    pub(crate) rank_by: Option<RankBy>,
    pub(crate) spare: Option<u32>,
    /// A share of the demand.
    pub(crate) headroom: Option<f64>,
    pub(crate) tables: Vec<PathBuf>,
    pub(crate) calibration: Option<PathBuf>,
    pub(crate) vary: Vec<Axis>,
}

/// A key to sweep, with its values as `Scenario::set` takes them. Ranges are already spelled out.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    pub key: &'static str,
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Targets {
    pub ttft: Option<Seconds>,
    pub tpot: Option<Seconds>,
    pub e2e: Option<Seconds>,
    /// From 0 to 100; none for the mean.
    pub percentile: Option<f64>,
    pub confidence: Option<f64>,
}

impl Scenario {
    pub(crate) fn is_key(_name: &str) -> bool {
        unimplemented!()
    }

    /// Sets a key from text, as its flag would.
    pub fn set(&mut self, _key: &str, _value: &str) -> Result<()> {
        unimplemented!()
    }

    /// A scenario file that reads back as this one.
    pub fn to_toml(&self) -> String {
        unimplemented!()
    }
}

/// Loads each model, GPU, trace, calibration and set of tables once. Shared across threads.
#[derive(Default)]
pub struct Library;

/// A scenario with its names resolved and its values checked against each other.
#[derive(Clone)]
pub struct Question {
    pub scenario: Scenario,
    pub model: Arc<Model>,
    /// As listed; empty if none is.
    pub gpus: Vec<Arc<Gpu>>,
    /// As listed, or all.
    pub engines: Vec<Arc<Engine>>,
    pub traffic: Traffic,
    /// As listed; empty if none is.
    pub loads: Vec<Load>,
    pub seed: u64,
    pub predictor: Predictor,
}

impl Question {
    pub fn resolve(_scenario: &Scenario, _library: &Library) -> Result<Self> {
        unimplemented!()
    }

    /// The one deployment and load that the scenario pins, with defaults for the rest. Checks no rule.
    pub fn pinned(&self) -> Result<(Deployment, Load)> {
        unimplemented!()
    }

    pub fn price(&self, _gpu: &Gpu) -> Option<UsdPerHour> {
        unimplemented!()
    }

    /// Predicts under this question's traffic, targets, method, seed and prices.
    pub fn estimate(&self, _deployment: &Deployment, _load: Load) -> Result<Estimate> {
        unimplemented!()
    }
}
