//! Engine profiles, one for each release. Code asks a profile what it can do, never for its name.

mod cache;
mod condition;
mod execution;
mod fact;
mod flags;
mod memory;
mod overlay;
mod profile;
mod recipe;
mod refusal;
mod release;
#[cfg(test)]
mod tests;
mod version;

use serde::Deserialize;

pub use cache::Caching;
pub use condition::Condition;
pub use execution::Execution;
pub use fact::{DeploymentFact, Fact, Facts, LaunchFact, ModelFact, Value, WorkerFact, stage};
pub use flags::{Arity, Flags, Match, MetricNames, Series, Setting};
pub use memory::{MemoryRules, PoolRule, ProfileRun, Reserve, ReservedWindows};
pub use profile::{Kernels, Parallelism, Scheduler, Types};
pub use recipe::{Dynamo, Line, LlmD, Process, Recipe};
pub use refusal::{Caveat, Refusal};
pub use version::{Build, Version};

/// One release of an engine.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Engine {
    pub name: String,
    /// As its makers write it.
    pub title: String,
    pub version: String,
    #[serde(default)]
    aliases: Vec<String>,
    pub scheduler: Scheduler,
    pub execution: Execution,
    pub parallelism: Parallelism,
    pub memory: MemoryRules,
    pub cache: Caching,
    pub types: Types,
    pub attention: Kernels,
    pub moe: Kernels,
    pub launch: Recipe,
    pub flags: Flags,
    pub metrics: Option<MetricNames>,
    /// Those that affect this release.
    pub refusals: Vec<Refusal>,
    pub caveats: Vec<Caveat>,
}
