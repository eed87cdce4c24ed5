//! Tells what a file that was dropped on the app is for.

use std::path::Path;

use serde::Serialize;

use super::fleet;
use super::question::Question;
use crate::error::Result;
use crate::files::{decode_text, has_extension};
use crate::fleet::is_demand;
use crate::scenario::Scenario;

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Dropped {
    Question(Question),
    /// The key that names such a file.
    Key(&'static str),
    /// Read only beside another file.
    Companion,
}

/// Only a scenario is read in full. Any other file's faults show once a key names it.
pub fn recognise(name: &str, bytes: &[u8]) -> Result<Dropped> {
    let path = Path::new(name);
    if name.ends_with("hf_quant_config.json") {
        return Ok(Dropped::Companion);
    }
    if has_extension(path, "pack") {
        return Ok(Dropped::Key("tables"));
    }
    if has_extension(path, "json") {
        let text = decode_text(path, bytes)?;
        let is_config = name.ends_with("config.json") || text.contains("\"num_hidden_layers\"");
        return Ok(Dropped::Key(if is_config { "model" } else { "trace" }));
    }
    if has_extension(path, "csv") && is_demand(path, &decode_text(path, bytes)?) {
        return Ok(Dropped::Key("demand"));
    }
    if !has_extension(path, "toml") {
        return Ok(Dropped::Key("trace"));
    }
    let text = decode_text(path, bytes)?;
    let has = |name: &str| {
        let mut lines = text
            .lines()
            .map(|line| line.trim_start_matches([' ', '\t', '[']));
        lines.any(|line| line.split([' ', '\t', '=', ']', '.']).next() == Some(name))
    };
    Ok(match () {
        _ if has("service") => Dropped::Question(Question {
            task: fleet::TASK.into(),
            document: text.to_string(),
            ..Question::default()
        }),
        _ if has("layers") => Dropped::Key("model"),
        _ if has("memory_gib") => Dropped::Key("gpu"),
        _ if has("group") => Dropped::Key("calibration"),
        _ => Dropped::Question(Question::of(Scenario::from_bytes(name, bytes)?)),
    })
}
