mod families;
mod fit;
mod logs;
mod memory;
mod offer;
mod rules;
mod variations;

use std::sync::LazyLock;

use super::{Deployment, Memory};
use crate::resolve::{Library, Question};
use crate::scenario::Scenario;
use crate::serving::Traffic;

static LIBRARY: LazyLock<Library> = LazyLock::new(Library::default);

/// From `key=value` words, with 1,000 tokens in and out and 8 users unless they say otherwise.
pub fn question(keys: &str) -> Question {
    let mut scenario = Scenario::default();
    let lengths = if keys.contains("trace=") {
        ""
    } else {
        "input_tokens=1000 output_tokens=1000"
    };
    let load = if keys.contains("request_rate=") {
        ""
    } else {
        "concurrency=8"
    };
    for pair in ["engine=sglang", lengths, load, keys]
        .iter()
        .flat_map(|words| words.split_whitespace())
    {
        let (key, value) = pair.split_once('=').unwrap();
        scenario.set(key, value).unwrap();
    }
    Question::resolve(&scenario, &LIBRARY).unwrap()
}

fn planned(keys: &str) -> (Deployment, Traffic) {
    let question = question(keys);
    (question.pinned().unwrap().0, question.traffic)
}

fn memory_of(keys: &str) -> Memory {
    let (deployment, traffic) = planned(keys);
    deployment.worker().memory(&traffic)
}

impl Memory {
    fn gib_of(&self, part: &str) -> f64 {
        let found = self.parts.iter().find(|(name, _)| *name == part);
        found.map_or(0.0, |(_, bytes)| bytes.gib())
    }
}

#[track_caller]
fn assert_near(value: f64, expected: f64, share: f64) {
    let error = value / expected - 1.0;
    assert!(
        error.abs() <= share,
        "{value} is {error:+.3} off {expected}"
    );
}
