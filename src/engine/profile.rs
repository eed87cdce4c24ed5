//! The tables of an engine profile, apart from `[execution]`, `[memory]` and `[launch]`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Condition, Facts, stage};
use crate::precision::StateType;
use crate::serving::{Order, Routing, WhenFull};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scheduler {
    pub order: Order,
    pub when_full: WhenFull,
    pub routing: Routing,
    /// The token budget and running limit are typed for the worker, and divided among its DP ranks.
    pub limits_span_ranks: bool,
    pub has_recv_interval: bool,
    /// How long an aggregated attention-DP worker holds prompts for every rank to have one.
    #[serde(default)]
    pub balance_wait_steps: u32,
    /// The models for which it cannot.
    #[serde(default)]
    pub cannot_balance: Vec<Condition<{ stage::MODEL }>>,
    pub decode_workers_cache_prefixes: bool,
    /// The largest cache page that its default kernels use.
    page_tokens: u32,
    /// For the models whose kernels need another. The first that holds applies.
    #[serde(default)]
    pages: Vec<Page>,
    /// The first that holds applies, or else the last.
    defaults: Vec<Defaults>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Page {
    #[serde(rename = "if")]
    condition: Condition<{ stage::MODEL }>,
    tokens: u32,
}

/// As typed at launch.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Defaults {
    #[serde(default, rename = "if")]
    condition: Condition<{ stage::DISPATCH }>,
    pub token_budget: u32,
    /// The running requests that the engine sets working memory aside for.
    pub running: u32,
}

impl Scheduler {
    pub fn page_for(&self, model: &impl Facts) -> u32 {
        let own = self.pages.iter().find(|page| page.condition.holds(model));
        own.map_or(self.page_tokens, |page| page.tokens)
    }

    pub fn defaults(&self, facts: &impl Facts) -> &Defaults {
        first_or_last(&self.defaults, |line| line.condition.holds(facts))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parallelism {
    /// Attention TP and attention DP can both exceed 1.
    pub mixes_attention: bool,
    /// Expert TP and EP can both exceed 1.
    pub mixes_experts: bool,
    /// EP need not divide the experts.
    pub uneven_experts: bool,
    /// A prefill worker with several stages is known to hand its cache over.
    pub pipelines_prefill_workers: bool,
    /// When whole experts under attention DP are reached by dispatch and combine.
    pub all_to_all: Vec<Condition<{ stage::WORKER }>>,
    /// It does so only if a flag names a backend.
    #[serde(default)]
    pub all_to_all_needs_flag: bool,
    /// The most tokens that a rank can dispatch in a decode step.
    pub most_dispatch_tokens: Option<u32>,
    /// When a decode worker gets its cache over the network even within one link domain.
    #[serde(default)]
    pub transfers_over_network: Vec<Condition<{ stage::WORKER }>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Types {
    /// Can turn a BF16 checkpoint into FP8.
    pub quantises_at_load: bool,
    /// It has no setting for a BF16 cache, and follows the checkpoint.
    #[serde(default)]
    pub checkpoint_picks_cache: bool,
    /// The recurrent state's type when no flag sets it, if that is not the model's.
    pub default_state: Option<StateType>,
    /// Weights with kernels made for the GPU.
    pub native: Vec<Condition<{ stage::WORKER }>>,
    /// Weights that run by slower or unverified kernels. Searched only if nothing else runs, or
    /// they are FP8 and the GPU has cores for it.
    pub fallback: Vec<Condition<{ stage::WORKER }>>,
    pub cache: Vec<Condition<{ stage::WORKER }>>,
}

/// Kernels, by the values of the engine's flag.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kernels {
    /// The first that holds applies, or else the last.
    defaults: Vec<Choice>,
    runs: BTreeMap<String, Vec<Condition<{ stage::DISPATCH }>>>,
    /// Kernels that the tables know under another one's name.
    #[serde(default)]
    timed_as: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Choice {
    kernel: String,
    #[serde(default, rename = "if")]
    condition: Condition<{ stage::DISPATCH }>,
}

impl Kernels {
    /// The pinned kernel in the engine's own letter case, or else the default.
    pub fn choose<'a>(&'a self, pinned: Option<&'a str>, facts: &impl Facts) -> &'a str {
        if let Some(pinned) = pinned {
            let known = self.names().find(|name| name.eq_ignore_ascii_case(pinned));
            return known.unwrap_or(pinned);
        }
        &first_or_last(&self.defaults, |line| line.condition.holds(facts)).kernel
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.runs.keys().map(String::as_str)
    }

    pub fn runs(&self, kernel: &str, facts: &impl Facts) -> bool {
        let conditions = self.runs.get(kernel);
        conditions.is_some_and(|conditions| Condition::any_holds(conditions, facts))
    }

    /// The name that kernel tables have for it.
    pub fn timed_as<'a>(&'a self, kernel: &'a str) -> &'a str {
        self.timed_as.get(kernel).map_or(kernel, String::as_str)
    }
}

fn first_or_last<T>(lines: &[T], holds: impl Fn(&&T) -> bool) -> &T {
    lines.iter().find(holds).unwrap_or(&lines[lines.len() - 1])
}
