//! A question as the form holds it: each value as it was typed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fault::{DOCUMENT, Fault};
use super::fleet;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::resolve::Library;
use crate::scenario::{Key, Kind, Scenario, Shape, Task, VARY, keys};
use crate::text::clean;

const TASKS: [Task; 3] = [Task::Recommend, Task::Sweep, Task::Plan];
const SCENARIO_FILE: &str = "scenario.toml";

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Question {
    pub task: String,
    pub keys: BTreeMap<String, String>,
    /// Each axis as `KEY=A,B,C`.
    pub vary: Vec<String>,
    /// TOML for whatever has no flag.
    pub document: String,
}

impl Question {
    /// Finds the fault of every field that has one, not only of the first.
    pub fn scenario(&self, library: &Library) -> std::result::Result<(Task, Scenario), Vec<Fault>> {
        let task = TASKS.into_iter().find(|task| task.name() == self.task);
        let unknown = || Error::unknown("question", &self.task, TASKS.map(Task::name));
        let task = task.ok_or_else(|| vec![Fault::new(None, unknown())])?;
        let scenario = Scenario::from_bytes(SCENARIO_FILE, self.document.as_bytes());
        let mut scenario = scenario.map_err(|error| vec![Fault::new(Some(DOCUMENT), error)])?;
        let mut faults = Vec::new();
        for (name, text) in &self.keys {
            let set = Key::named(name).and_then(|key| {
                key.set_from_flags(&mut scenario, &[text])?;
                load(key.name, &key.spelled(&scenario), library)
            });
            faults.extend(set.err().map(|error| Fault::new(Some(name), error)));
        }
        // Other keys say how a trace is read, so it is loaded once all are set.
        let unread = scenario.traces_in_cells(library).err();
        faults.extend(unread.map(|error| Fault::new(Some("trace"), error)));
        for (index, axis) in self.vary.iter().enumerate() {
            let set = scenario
                .vary_by(axis)
                .and_then(|()| match scenario.vary.last() {
                    Some(axis) if axis.key == "trace" => {
                        scenario.traces_in_cells(library).map(drop)
                    }
                    Some(axis) => load(axis.key, &axis.values, library),
                    None => Ok(()),
                });
            faults.extend(
                set.err()
                    .map(|error| Fault::new(Some(&axis_field(index)), error)),
            );
        }
        if faults.is_empty() {
            Ok((task, scenario))
        } else {
            Err(faults)
        }
    }

    /// The fields of a scenario file, under the question that its keys suggest.
    pub fn of(mut scenario: Scenario) -> Self {
        let sizes_a_fleet = !scenario.gives("gpus") && scenario.gives_load();
        let task = match () {
            _ if sizes_a_fleet || scenario.gives("spare") || scenario.gives("headroom") => {
                Task::Plan
            }
            _ if scenario.vary.is_empty() => Task::Recommend,
            _ => Task::Sweep,
        };
        let mut question = Self {
            task: task.name().into(),
            ..Self::default()
        };
        for key in keys() {
            let values = key.spelled(&scenario);
            if !values.is_empty() {
                let text = match key.shape {
                    Shape::One => values.concat(),
                    Shape::List => list(&values),
                };
                question.keys.insert(key.name.into(), text);
                key.clear(&mut scenario);
            }
        }
        let axes = scenario.vary.drain(..);
        question
            .vary
            .extend(axes.map(|axis| format!("{}={}", axis.key, list(&axis.values))));
        if scenario != Scenario::default() {
            question.document = scenario.to_toml();
        }
        question
    }

    /// The command that gives the same answer.
    pub fn command_line(&self) -> String {
        let mut words = vec!["inferplan".to_owned(), self.task.clone()];
        if self.task == fleet::TASK {
            words.push(fleet::FILE.into());
        } else if !self.document.trim().is_empty() {
            words.push(SCENARIO_FILE.into());
        }
        let given = keys().filter_map(|key| Some((key, self.keys.get(key.name)?.trim())));
        for (key, text) in given.filter(|(_, text)| !text.is_empty()) {
            let flag = format!("--{}", key.flag());
            match key.kind {
                Kind::Switch if text == "true" => words.push(flag),
                _ if matches!(key.kind, Kind::Switch) || text.starts_with('-') => {
                    words.push(format!("{flag}={text}"))
                }
                _ => words.extend([flag, text.into()]),
            }
        }
        for axis in &self.vary {
            words.extend([format!("--{VARY}"), axis.clone()]);
        }
        // Only a NUL cannot be quoted, and cleaning spells it out.
        let quote = |word: &String| {
            shlex::try_quote(&clean(word))
                .unwrap_or_default()
                .into_owned()
        };
        Vec::from_iter(words.iter().map(quote)).join(" ")
    }
}

pub fn axis_field(index: usize) -> String {
    format!("{VARY}.{index}")
}

/// Semicolons part a list whose values hold commas.
fn list(values: &[String]) -> String {
    if values.iter().any(|value| value.contains(',')) {
        values.join(";") + ";"
    } else {
        values.join(",")
    }
}

/// Loads what a key names now, while it is known whose fault a failure is.
fn load(key: &str, names: &[String], library: &Library) -> Result<()> {
    names.iter().try_for_each(|name| match key {
        "model" => library.model(name).map(drop),
        "gpu" | "prefill_gpu" => library.gpu(name, &[]).map(drop),
        "engine" => Engine::releases(name).map(drop),
        _ => Ok(()),
    })
}
