//! How an engine and its router are started: the `[launch]` table of a profile.

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    /// The container image, up to its version.
    pub image: String,
    /// The first node of a worker starts the others' processes.
    #[serde(default)]
    pub starts_peers_over_ssh: bool,
    /// The engine's YAML file. Each line is a dotted key and a value.
    #[serde(default)]
    pub options: Vec<Line>,
    pub worker: Process,
    pub router: Process,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Process {
    /// Shell statements that a script runs first.
    pub before: Vec<Line>,
    pub command: Vec<Line>,
}

/// Shell text with `{{values}}` to fill in. `src/launch/facts.rs` names the values and conditions.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    /// Conditions that must all hold, each perhaps negated by `!`.
    #[serde(default, rename = "if")]
    pub conditions: String,
    pub add: String,
}
