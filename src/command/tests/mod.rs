mod defaults;
mod read_back;
mod secrets;
mod spellings;

use std::sync::LazyLock;

use super::arguments::typed;
use super::{Pasted, Reading, Text};
use crate::error::Result;
use crate::files::Inputs;
use crate::predict::keys::{DEPLOYMENT, fill};
use crate::resolve::Library;
use crate::scenario::{Row, Scenario};

pub static LIBRARY: LazyLock<Library> = LazyLock::new(Library::default);

/// From `key=value` words: on H100s, with 1,000 tokens in and out, unless they say otherwise.
pub fn scenario(keys: &str) -> Scenario {
    let mut scenario = Scenario::default();
    for pair in format!("gpu=h100 input_tokens=1000 output_tokens=1000 {keys}").split_whitespace() {
        let (key, value) = pair.split_once('=').unwrap();
        scenario.set(key, value).unwrap();
    }
    scenario
}

fn pasted(text: &str, version: Option<&str>, inputs: &Inputs) -> Result<Pasted> {
    let text = Text {
        place: "serve.sh".into(),
        text: text.into(),
        folder: None,
    };
    Pasted::read(&[text], &[], version, inputs)
}

fn try_read(text: &str, keys: &str, inputs: &Inputs) -> Result<Reading> {
    let given = scenario(keys);
    let pasted = pasted(text, given.engine_version.as_deref(), inputs)?;
    Reading::of(&pasted, &given, &LIBRARY)
}

#[track_caller]
pub fn read(text: &str, keys: &str) -> Reading {
    try_read(text, keys, &Inputs::default()).unwrap_or_else(|error| panic!("{text}: {error}"))
}

#[track_caller]
fn refusal(text: &str, keys: &str) -> String {
    let refused = try_read(text, keys, &Inputs::default()).err();
    refused.expect(text).to_string()
}

pub fn row(reading: &Reading) -> Row {
    let mut row = Row::new();
    fill(&mut row, DEPLOYMENT, Some(&reading.deployment));
    row.insert("max_context".into(), reading.deployment.max_context.into());
    row
}

#[track_caller]
fn assert_reads(text: &str, keys: &str, expected: &str) {
    let row = row(&read(text, keys));
    for pair in expected.split_whitespace() {
        let (key, value) = pair.split_once('=').unwrap();
        assert_eq!(typed(&row[key]), value, "`{key}` of {text}");
    }
}

fn unmodelled(text: &str, keys: &str) -> Vec<String> {
    let found = read(text, keys).unmodelled().unwrap();
    found.into_iter().map(|each| each.setting).collect()
}
