//! The results of aiperf, and of genai-perf before it.

use serde_json::Value;

use super::{Benchmark, CACHEABLE, EVEN_ARRIVALS, Fields, SERVED_MODEL};
use crate::accuracy::metric::Metric;
use crate::accuracy::runs::plain_number;
use crate::error::{Error, Result};

/// The load generator's settings. The recorded command line fills in for fields that have moved.
fn load_settings(fields: Fields) -> Value {
    let sections = [
        "input_config.perf_analyzer.stimulus",
        "input_config.input",
        "input_config.loadgen",
    ];
    let mut settings = serde_json::Map::new();
    for section in sections
        .iter()
        .filter_map(|name| fields.get(name)?.as_object())
    {
        settings.extend(section.clone());
    }
    let command = fields.text(&["input_config.cli_command", "run_info.cli_command"]);
    let words = command.and_then(shlex::split).unwrap_or_default();
    for (index, word) in words.iter().enumerate() {
        if let Some(flag) = word.strip_prefix("--") {
            let next = words.get(index + 1).map_or("", String::as_str);
            let (name, value) = flag.split_once('=').unwrap_or((flag, next));
            settings
                .entry(name.replace('-', "_"))
                .or_insert(value.into());
        }
    }
    settings.into()
}

impl Benchmark {
    /// What these tools call inter-token latency is TPOT.
    pub(super) fn of_aiperf(fields: Fields) -> Result<Self> {
        let lengths = |side: &str| -> Result<(f64, Option<f64>)> {
            let of = |statistic| format!("{side}_sequence_length.{statistic}");
            Ok((fields.required(&of("avg"))?, fields.number(&[&of("std")])?))
        };
        // An embedding or a score is not streamed, and its result counts no output.
        let pools = fields.get("request_latency").is_some()
            && ["output_sequence_length", "time_to_first_token"]
                .iter()
                .all(|name| fields.get(name).is_none());
        let input = lengths("input")?;
        let output = match pools {
            true => (1.0, input.1.map(|deviation| deviation / input.0)),
            false => lengths("output")?,
        };
        let mut benchmark = Self::default();
        benchmark.take_lengths(input, output);
        benchmark.take_aiperf_load(fields)?;
        let latencies = [
            (Metric::TPOT, "inter_token_latency"),
            (Metric::TTFT, "time_to_first_token"),
            (Metric::E2E, "request_latency"),
        ];
        for (metrics, name) in latencies {
            let in_ms = match fields.text(&[&format!("{name}.unit")]).unwrap_or("ms") {
                "ns" => 1e-6,
                "us" => 1e-3,
                "ms" => 1.0,
                "s" | "sec" => 1e3,
                unit => {
                    return Err(Error::unknown("unit", unit, ["ns", "us", "ms", "sec"]).at(name));
                }
            };
            let names = ["avg", "p50", "p90", "p99"].map(|each| format!("{name}.{each}"));
            benchmark.take_latency(metrics, fields, names, in_ms)?;
        }
        benchmark.measured[Metric::Tokens] = fields.number(&["output_token_throughput.avg"])?;
        if let Some(hits) = fields.number(&["theoretical_prefix_cache_hit.avg"])? {
            let shared = (benchmark.input_tokens * hits / 100.0).min(benchmark.input_tokens - 1.0);
            benchmark.label(CACHEABLE, Some(plain_number(shared.floor())));
        }
        if fields.get("was_cancelled") == Some(&Value::Bool(true)) {
            benchmark.warning("the benchmark was cancelled");
        }
        if fields.number(&["error_request_count.avg"])?.is_some() {
            benchmark.warning("some requests failed");
        }
        let model = fields.0.pointer("/input_config/endpoint/model_names/0");
        benchmark.label(SERVED_MODEL, model.cloned());
        Ok(benchmark)
    }

    fn take_aiperf_load(&mut self, fields: Fields) -> Result<()> {
        let settings = load_settings(fields);
        let settings = Fields(&settings);
        self.concurrency = settings.number(&["concurrency"])?;
        self.request_rate = settings.number(&["request_rate"])?;
        self.burstiness = match settings.text(&["arrival_pattern", "request_rate_mode"]) {
            Some("constant") => Some(EVEN_ARRIVALS),
            Some("gamma") => settings.number(&["arrival_smoothness"])?,
            _ => None,
        };
        // Users who join one by one make no opening burst: that is the steady state.
        if settings.number(&["concurrency_ramp_duration"])?.is_none() {
            self.requests = fields.number(&["request_count.avg"])?;
            if self.requests.is_none() {
                self.warning("it has no `request_count`, so it is taken to be in the steady state");
            }
        }
        Ok(())
    }
}
