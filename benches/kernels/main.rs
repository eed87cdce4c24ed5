//! Benchmarks of the parts that speed depends on: `cargo bench`, or `cargo bench -- search` for one.

mod models;
mod search;
mod serving;
mod step_cost;
mod tables;

use criterion::{criterion_group, criterion_main};
use inferplan::Scenario;
use inferplan::internals::{Library, Question};

/// Resolves a scenario written as `key=value key=value`, with nothing loaded beforehand.
fn question(keys: &str) -> Question {
    let mut scenario = Scenario::new();
    for (key, value) in keys
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='))
    {
        scenario.set(key, value).expect("a valid key");
    }
    Question::resolve(&scenario, &Library::default()).expect("a valid scenario")
}

criterion_group!(
    kernels,
    models::bench,
    tables::bench,
    step_cost::bench,
    search::bench,
    serving::bench,
);
criterion_main!(kernels);
