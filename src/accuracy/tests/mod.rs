mod defaults;
mod ranges;
mod reading;

use std::path::Path;
use std::sync::LazyLock;

use super::{Case, Run};
use crate::resolve::Library;
use crate::scenario::Scenario;

pub(super) static LIBRARY: LazyLock<Library> = LazyLock::new(Library::default);

pub(super) fn table(text: &str) -> Vec<Run> {
    Run::parse_table(Path::new("runs.csv"), text.to_owned()).unwrap()
}

/// A run of Llama on H200 with vLLM, but for these `key=value` pairs.
pub(super) fn run_with(changes: &str) -> Run {
    let base = "model=llama-3.3-70b gpu=h200 engine=vllm weights=fp8 tp=4 input_tokens=1024 \
                output_tokens=256 concurrency=16";
    let pairs = base.split_whitespace().chain(changes.split_whitespace());
    let pairs: std::collections::BTreeMap<&str, &str> =
        pairs.map(|pair| pair.split_once('=').unwrap()).collect();
    let (keys, values): (Vec<&str>, Vec<&str>) = pairs.into_iter().unzip();
    table(&format!("{}\n{}\n", keys.join(","), values.join(","))).remove(0)
}

pub(super) fn case(run: &Run) -> Case<'_> {
    Case::resolve(run, &Scenario::default(), &LIBRARY).unwrap()
}

#[track_caller]
pub(super) fn assert_near(found: f64, expected: f64, share: f64) {
    assert!(
        (found / expected - 1.0).abs() <= share,
        "{found} is not near {expected}"
    );
}
