//! How an engine and its router are started: the `[launch]` table of a profile.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Condition, Fact, Facts, Value, stage};
use crate::error::{Error, Result};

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
    pub clients: Clients,
    pub dynamo: Option<Dynamo>,
    pub llm_d: Option<LlmD>,
}

/// How a worker is started under NVIDIA Dynamo.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dynamo {
    pub backend: String,
    pub image: String,
    /// That of the engine in the image.
    pub engine_version: String,
    /// The release whose worker's lines follow those of `worker`, but for any that start as one in
    /// `without` does.
    pub flags_of: Option<String>,
    #[serde(default)]
    pub without: Vec<String>,
    /// Added to the engine's YAML file.
    #[serde(default)]
    pub options: Vec<Line>,
    pub worker: Process,
}

/// What llm-d needs of a worker.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LlmD {
    /// Its name for the engine.
    pub server: String,
    /// How its sidecar has a cache passed to a decode worker, if it can.
    pub connector: Option<String>,
    pub flags: Option<String>,
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
}

/// How a request says what the router and the scheduler go by.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Clients {
    /// The header by which `sticky` knows a conversation. One of the lines holds.
    pub session_header: Vec<Line>,
    pub priority: PriorityScale,
}

/// The field `priority` of a request whose class has the lowest, and what each step up adds.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PriorityScale {
    pub lowest: f64,
    pub step: f64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Process {
    /// Shell statements that a script runs first.
    pub before: Vec<Line>,
    pub command: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    #[serde(default, rename = "if")]
    condition: Condition<{ stage::LAUNCH }>,
    add: Template,
}

/// Shell text with `{{facts}}` to fill in, each followed by the text up to the next.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct Template(String, Vec<(Fact, String)>);

impl TryFrom<String> for Template {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let mut pieces = text.split("{{");
        let start = pieces.next().unwrap_or_default().to_owned();
        let fill = |piece: &str| {
            let unclosed = || Error::input(format!("`{text}` has an unclosed `{{{{`"));
            let (name, rest) = piece.split_once("}}").ok_or_else(unclosed)?;
            Ok((name.parse()?, rest.to_owned()))
        };
        Ok(Self(start, pieces.map(fill).collect::<Result<_>>()?))
    }
}

impl Line {
    /// The line, if its condition holds. Every fact that is text goes through `quote`.
    pub fn write(&self, facts: &impl Facts, quote: fn(&str) -> String) -> Option<String> {
        self.condition.holds(facts).then(|| {
            let mut line = self.add.0.clone();
            for (fact, rest) in &self.add.1 {
                line += &match facts.get(*fact) {
                    Value::Number(number) => number.to_string(),
                    Value::Text(text) => quote(&text),
                };
                line += rest;
            }
            line
        })
    }
}
