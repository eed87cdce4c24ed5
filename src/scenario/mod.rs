//! The vocabulary: one set of names for flags, scenario files, CSV columns and JSON fields.

mod budget;
mod check;
pub(crate) mod class;
mod file;
mod key;
mod overlay;
mod prompts;
mod row;
mod schema;
#[cfg(test)]
mod tests;
mod value;
mod vary;
mod vocabulary;

use std::path::PathBuf;

pub(crate) use check::{REPLACED_BY_TRACE, missing, refuse_if};
pub(crate) use file::{Entries, line_of, number_of};
pub use key::{Key, Shape, Task};
pub(crate) use overlay::to_toml;
pub(crate) use row::row;
pub use row::{Row, SCHEMA};
pub use schema::json_schema;
pub use value::{AcceptRate, Kind};
pub use vary::{VARY, VARY_HELP};
pub use vocabulary::{GROUPS, is_result, keys};

use crate::deployment::Serving;
use crate::error::Result;
use crate::files::normal_name;
use crate::precision::{KvType, StateType, Weights, words};
use crate::serving::{Endpoint, ImageSize, Method, Router, Targets, TimeUnit, TraceSource};
use crate::units::{PerSecond, Seconds, UsdPerHour};

words! {
    RankBy, "ranking" {
        Throughput = "throughput",
        Cost = "cost",
    }
}

/// A question, in the vocabulary of the command line's flags.
///
/// One value pins a key, a comma list narrows it, and leaving it out searches it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scenario {
    pub(crate) model: Option<String>,
    pub(crate) like: Option<String>,
    pub(crate) drafter: Option<String>,
    pub(crate) gpu: Vec<String>,
    /// Changes to the GPU's data sheet.
    pub(crate) gpu_fields: Vec<(&'static str, f64)>,
    /// Over all types.
    pub(crate) gpus: Option<u32>,
    /// The parts of `gpus`, if it names types.
    pub(crate) gpus_by_type: Vec<(String, u32)>,
    pub(crate) prefill_gpu: Vec<String>,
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
    pub(crate) prefill_max_running: Option<u32>,
    pub(crate) max_context: Option<u32>,
    pub(crate) memory_fraction: Option<f64>,
    pub(crate) draft_tokens: Vec<u32>,
    pub(crate) stream_interval: Option<u32>,
    pub(crate) recv_interval: Option<u32>,
    pub(crate) router: Vec<Router>,
    pub(crate) offload_gib: Vec<f64>,
    pub(crate) unbalanced_prefills: bool,
    pub(crate) trust_remote_code: bool,
    pub(crate) prefix_cache: Option<crate::deployment::PrefixCache>,
    pub(crate) input_tokens: Option<u32>,
    pub(crate) output_tokens: Option<u32>,
    pub(crate) length_floor: Option<f64>,
    pub(crate) shared_prefix_tokens: Option<u32>,
    pub(crate) prefix_groups: Option<u32>,
    pub(crate) turns: Option<f64>,
    pub(crate) turn_tokens: Option<u32>,
    pub(crate) think_time: Option<Seconds>,
    pub(crate) images: Option<u32>,
    pub(crate) image_size: Option<ImageSize>,
    pub(crate) endpoint: Option<Endpoint>,
    pub(crate) accept_rate: Option<AcceptRate>,
    pub(crate) concurrency: Vec<u32>,
    pub(crate) request_rate: Vec<PerSecond>,
    pub(crate) burstiness: Option<f64>,
    pub(crate) trace: Option<PathBuf>,
    pub(crate) trace_format: Option<String>,
    pub(crate) trace_time_unit: Option<TimeUnit>,
    pub(crate) trace_block_tokens: Option<u32>,
    pub(crate) trace_class: Option<String>,
    pub(crate) class: Vec<class::ClassKeys>,
    pub(crate) requests: Option<u32>,
    pub(crate) targets: Targets,
    pub(crate) method: Option<Method>,
    pub(crate) seed: Option<u64>,
    pub(crate) top: Option<u32>,
    pub(crate) explore: bool,
    pub(crate) exhaustive: bool,
    /// For one GPU of each name.
    pub(crate) price: Vec<(String, UsdPerHour)>,
    pub(crate) rank_by: Option<RankBy>,
    pub(crate) spare: Option<u32>,
    /// A share of the demand.
    pub(crate) headroom: Option<f64>,
    pub(crate) tables: Vec<PathBuf>,
    pub(crate) tables_as_given: bool,
    pub(crate) calibration: Option<PathBuf>,
    pub(crate) vary: Vec<Axis>,
}

/// A key to sweep, with its values as `Scenario::set` takes them. Ranges are already spelled out.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    pub key: &'static str,
    pub values: Vec<String>,
}

impl Scenario {
    /// A scenario with no key set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a key from text, as its flag would. Blank text clears it, and `vary` adds an axis.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        if normal_name(key) == VARY {
            return self.vary_by(value).map_err(|error| error.at("`vary`"));
        }
        let key = Key::named(key)?;
        let set = key.set_from_flags(self, &[value]);
        set.map_err(|error| error.at(format!("`{}`", key.name)))
    }

    pub(crate) fn trace_source(&self) -> Option<TraceSource> {
        Some(TraceSource {
            path: self.trace.clone()?,
            format: self.trace_format.clone(),
            time_unit: self.trace_time_unit,
            block_tokens: self.trace_block_tokens,
            class: self.trace_class.clone(),
        })
    }

    pub(crate) fn is_key(name: &str) -> bool {
        Key::find(name).is_some()
    }

    pub(crate) fn key_names() -> impl Iterator<Item = &'static str> {
        keys().map(|key| key.name)
    }

    pub(crate) fn is_set(&self, name: &str) -> bool {
        Key::find(name).is_some_and(|key| key.is_set(self))
    }

    /// As [`Scenario::make_way_for`], but prices stay, since an axis changes one GPU's at a time.
    pub(crate) fn make_way_for_axis(&mut self, key: &Key) {
        let prices = std::mem::take(&mut self.price);
        self.make_way_for(key);
        self.price = prices;
    }

    /// Clears a key that a flag is about to override, with whatever cannot stand beside it.
    pub(crate) fn make_way_for(&mut self, key: &Key) {
        let rivals: &[&str] = match key.name {
            "concurrency" => &["request_rate", "burstiness"],
            "trace" => check::REPLACED_BY_TRACE,
            "request_rate" => &["concurrency"],
            _ => &[],
        };
        for key in keys().filter(|other| other.name == key.name || rivals.contains(&other.name)) {
            key.clear(self);
            self.vary.retain(|axis| axis.key != key.name);
        }
    }
}
