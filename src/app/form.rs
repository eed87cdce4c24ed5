//! The vocabulary, as the app builds its form from it.

use serde_json::{Value, json};

use crate::engine::Engine;
use crate::error::Result;
use crate::hardware::Gpu;
use crate::model::catalogue;
use crate::scenario::{GROUPS, Key, Kind, REPLACED_BY_TRACE, Shape, VARY_HELP};

pub fn describe() -> Result<Value> {
    let mut described = Vec::new();
    for (group, keys) in GROUPS {
        for key in *keys {
            described.push(json!({
                "name": key.name,
                "group": group,
                "help": key.help,
                "tasks": Value::from_iter(key.tasks.iter().map(|task| task.name())),
                "kind": kind(key.kind),
                "list": key.shape == Shape::List,
                "varies": key.can_vary(),
                "replacedByTrace": REPLACED_BY_TRACE.contains(&key.name),
                "choices": choices(key)?,
            }));
        }
    }
    Ok(json!({"keys": described, "varyHelp": VARY_HELP, "version": env!("CARGO_PKG_VERSION")}))
}

fn kind(kind: Kind) -> &'static str {
    match kind {
        Kind::Switch => "switch",
        Kind::Word(_) => "word",
        Kind::Price => "price",
        Kind::Path => "path",
        Kind::NameOrPath(_) => "name or path",
        _ => "text",
    }
}

fn choices(key: &Key) -> Result<Vec<String>> {
    Ok(match (key.name, key.kind) {
        (_, Kind::Word(words)) => words().into_iter().map(String::from).collect(),
        ("model", _) => catalogue::entries()?
            .iter()
            .map(|entry| entry.model().name)
            .collect(),
        ("gpu" | "prefill_gpu", _) => Gpu::measured()?
            .iter()
            .map(|gpu| gpu.name.clone())
            .collect(),
        ("engine", _) => Engine::all_releases()?
            .map(|releases| releases[0].name.clone())
            .collect(),
        _ => Vec::new(),
    })
}
