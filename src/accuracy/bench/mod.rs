//! The result files of benchmark tools, read as runs.
//!
//! Lengths come from the tokens that were counted, not from the lengths that were asked for,
//! because each tool spreads those in its own way.

mod aiperf;
mod clients;
mod guidellm;
mod inference_perf;

use std::path::Path;

use serde_json::Value;

use super::metric::{Metric, Metrics};
use super::runs::{self, MAX_CONCURRENCY, Run, plain_number};
use crate::error::{Error, Result};
use crate::files::excerpt;
use crate::limits;
use crate::scenario::{Row, row};
use crate::text::significant;

/// One object, a list of them, or one on each line.
pub(super) fn parse(path: &Path, text: &str) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for document in serde_json::Deserializer::from_str(&without_non_numbers(text)).into_iter() {
        let results = match document.map_err(|cause| Error::in_file(path, cause))? {
            Value::Array(results) => results,
            mut result => match result.get_mut("benchmarks") {
                Some(Value::Array(results)) => std::mem::take(results),
                _ => vec![result],
            },
        };
        for result in results {
            if runs.len() == limits::RUNS {
                return Err(runs::too_many(path));
            }
            let place = format!("{}: run {}", path.display(), runs.len() + 1);
            let benchmark = Benchmark::read(Fields(&result)).map_err(|cause| cause.at(place))?;
            runs.push(benchmark.into_run(runs::place(path, runs.len())));
        }
    }
    Ok(runs)
}

/// Python writes `Infinity` and `NaN`, which JSON lacks. Each becomes a null of about the same
/// length, so that errors still name the right place.
fn without_non_numbers(text: &str) -> String {
    text.replace("-Infinity", "null     ")
        .replace("Infinity", "null    ")
        .replace("NaN", "null")
}

#[derive(Clone, Copy)]
struct Fields<'a>(&'a Value);

impl<'a> Fields<'a> {
    /// Dots in `name` lead into objects.
    fn get(self, name: &str) -> Option<&'a Value> {
        let found = name
            .split('.')
            .try_fold(self.0, |value, key| value.get(key));
        found.filter(|value| !value.is_null())
    }

    /// The first of these fields that is there. Zero and infinity stand for "not set".
    fn number(self, names: &[&str]) -> Result<Option<f64>> {
        let Some((name, value)) = names.iter().find_map(|name| Some((name, self.get(name)?)))
        else {
            return Ok(None);
        };
        match value.as_f64().or_else(|| value.as_str()?.parse().ok()) {
            Some(number) if number >= 0.0 => Ok(Some(number).filter(|n| n.is_normal())),
            _ => Err(Error::input(format!(
                "`{name}` is {}, not a number from zero up",
                excerpt(&value.to_string())
            ))),
        }
    }

    fn required(self, name: &str) -> Result<f64> {
        let missing = || Error::input(format!("`{name}` is missing or zero"));
        self.number(&[name])?.ok_or_else(missing)
    }

    fn text(self, names: &[&str]) -> Option<&'a str> {
        names.iter().find_map(|name| self.get(name)?.as_str())
    }
}

/// What the tools' results have in common.
#[derive(Default)]
struct Benchmark {
    /// Mean lengths, as the tool counted them.
    input_tokens: f64,
    output_tokens: f64,
    /// The standard deviation of the lengths, over their mean.
    variation: Option<f64>,
    concurrency: Option<f64>,
    request_rate: Option<f64>,
    burstiness: Option<f64>,
    requests: Option<f64>,
    measured: Metrics,
    /// Keys of the vocabulary that the file carries as metadata.
    labels: Row,
    warnings: Vec<String>,
}

impl Benchmark {
    fn read(fields: Fields) -> Result<Self> {
        if fields.get("request_latency").is_some_and(Value::is_object) {
            Self::of_aiperf(fields)
        } else if fields.get("total_output_tokens").is_some() {
            Self::of_engine_client(fields)
        } else if fields.get("metrics.prompt_token_count").is_some() {
            Self::of_guidellm(fields)
        } else if fields.get("load_summary").is_some() {
            Self::of_inference_perf(fields)
        } else {
            Err(Error::input(
                "is not a result of `vllm bench serve`, `sglang.bench_serving`, aiperf, guidellm \
                 or inference-perf",
            ))
        }
    }

    /// Each as its mean and, if it is known, its standard deviation.
    fn take_lengths(&mut self, input: (f64, Option<f64>), output: (f64, Option<f64>)) {
        let variation = |(mean, deviation): (f64, Option<f64>)| deviation.unwrap_or(0.0) / mean;
        (self.input_tokens, self.output_tokens) = (input.0, output.0);
        self.variation = Some(variation(input).min(variation(output)));
    }

    /// `names` are the fields of the mean, p50, p90 and p99, whose unit is `in_ms` milliseconds.
    fn take_latency(
        &mut self,
        metrics: [Metric; 4],
        fields: Fields,
        names: [String; 4],
        in_ms: f64,
    ) -> Result<()> {
        for (metric, name) in metrics.into_iter().zip(names) {
            let value = fields.number(&[&name])?;
            let ms = value.map(|value| significant(value * in_ms, 14));
            self.measured.set(metric, ms);
        }
        Ok(())
    }

    fn label(&mut self, name: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.labels.insert(name.to_owned(), value.into());
        }
    }

    fn warning(&mut self, warning: &str) {
        self.warnings.push(warning.to_owned());
    }

    fn into_run(self, label: String) -> Run {
        let mut cells = row! {"id": label};
        cells.extend(self.labels.clone());
        let mut put = |key: &str, value: Option<f64>| {
            cells.extend(value.map(|value| (key.to_owned(), plain_number(value))));
        };
        // The uniform spread with this variation, or the widest that is still a spread of lengths.
        let half_range = (self.variation.unwrap_or(0.0) * 3f64.sqrt()).min(WIDEST_HALF_RANGE);
        let floor = ((1.0 - half_range) / (1.0 + half_range) * 100.0).round() / 100.0;
        put("input_tokens", Some(longest(self.input_tokens, floor)));
        put("output_tokens", Some(longest(self.output_tokens, floor)));
        put("length_floor", Some(floor));
        let users = self
            .concurrency
            .map(|users| users.min(self.requests.unwrap_or(users)));
        if self.request_rate.is_some() {
            put("request_rate", self.request_rate);
            put("burstiness", self.burstiness);
            put(MAX_CONCURRENCY, users);
        } else {
            put("concurrency", users);
        }
        put("requests", self.requests);
        for metric in Metric::ALL {
            put(metric.name(), self.measured[*metric]);
        }
        Run {
            label,
            cells,
            measured: self.measured,
            warnings: self.warnings,
            mean_lengths: Some([self.input_tokens, self.output_tokens]),
        }
    }
}

/// The name that the client asked the server for. It may be an alias, so `model` wins over it.
pub(super) const SERVED_MODEL: &str = "served_model";
/// The GPUs of a pipeline stage, where the server reported them.
pub(super) const SERVED_GPUS: &str = "served_tp_size";
/// The mean tokens that a decode step gave each request; above 1 with speculation.
pub(super) const ACCEPT_LENGTH: &str = "accept_length";
/// The tokens of a mean prompt that a prefix cache could have held.
pub(super) const CACHEABLE: &str = "cacheable_prefix_tokens";
/// A gamma shape at which gaps are all but equal.
const EVEN_ARRIVALS: f64 = 100.0;
const WIDEST_HALF_RANGE: f64 = 0.98;

/// The top of the uniform lengths from `floor` that have this mean.
pub(super) fn longest(mean: f64, floor: f64) -> f64 {
    (2.0 * mean / (1.0 + floor)).round().max(1.0)
}
