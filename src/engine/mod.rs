//! Engine profiles. Code asks a profile what it can do, never for its name.

mod condition;
mod execution;
mod profile;
mod recipe;

use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use serde::Deserialize;

pub use condition::{AttentionKind, ExpertSplit, Situation, When};
pub use execution::Execution;
pub use profile::{Kernels, MemoryRules, Parallelism, PoolRule, Reserve, Scheduler, Trial, Types};
pub use recipe::{Line, Process, Recipe};

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Engine {
    pub name: String,
    /// As its makers write it.
    pub title: String,
    /// The release that the profile describes.
    pub version: String,
    #[serde(default)]
    aliases: Vec<String>,
    pub scheduler: Scheduler,
    pub execution: Execution,
    pub parallelism: Parallelism,
    pub memory: MemoryRules,
    pub types: Types,
    pub attention: Kernels,
    pub moe: Kernels,
    pub launch: Recipe,
}

static PROFILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/data/engines");

static BUILT_IN: LazyLock<Result<Vec<Engine>>> =
    LazyLock::new(|| PROFILES.files().map(parse).collect());

fn parse<T: serde::de::DeserializeOwned>(file: &include_dir::File) -> Result<T> {
    toml::from_slice(file.contents())
        .map_err(|cause| Error::Failed(format!("{}: {cause}", file.path().display())))
}

impl Engine {
    /// By name or alias, in any letter case.
    pub fn load(name: &str) -> Result<Self> {
        let all = BUILT_IN.as_deref().map_err(Clone::clone)?;
        let found = all.iter().find(|engine| {
            let mut names = std::iter::once(&engine.name).chain(&engine.aliases);
            names.any(|known| known.eq_ignore_ascii_case(name.trim()))
        });
        let unknown = || Error::unknown("engine", name, all.iter().map(|engine| &engine.name));
        found.cloned().ok_or_else(unknown)
    }

    pub fn built_in() -> Result<Vec<Self>> {
        BUILT_IN.clone()
    }
}
