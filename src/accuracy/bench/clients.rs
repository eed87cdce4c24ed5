//! The results of `vllm bench serve` and `sglang.bench_serving`.

use serde_json::Value;
use statrs::statistics::Statistics;

use super::{ACCEPT_LENGTH, Benchmark, Fields, SERVED_GPUS, SERVED_MODEL};
use crate::accuracy::metric::Metric;
use crate::accuracy::runs::plain_number;
use crate::error::Result;

impl Benchmark {
    /// vLLM's and SGLang's clients share most names. Their ITL is a gap between chunks, not TPOT.
    pub(super) fn of_engine_client(fields: Fields) -> Result<Self> {
        let completed = fields.required("completed")?;
        let mut benchmark = Self {
            input_tokens: fields.required("total_input_tokens")? / completed,
            output_tokens: fields.required("total_output_tokens")? / completed,
            concurrency: fields.number(&["max_concurrency"])?,
            request_rate: fields.number(&["request_rate"])?,
            burstiness: fields.number(&["burstiness"])?,
            requests: Some(completed),
            ..Self::default()
        };
        if benchmark.request_rate.is_none() {
            // With no limit either, every request is sent at once.
            benchmark.concurrency.get_or_insert(completed);
        }
        let latencies = [
            (Metric::TPOT, ["tpot", "tpot"]),
            (Metric::TTFT, ["ttft", "ttft"]),
            (Metric::E2E, ["e2el", "e2e_latency"]),
        ];
        for (metrics, names) in latencies {
            for (metric, statistic) in metrics.into_iter().zip(["mean", "median", "p90", "p99"]) {
                let [vllm, sglang] = names.map(|name| format!("{statistic}_{name}_ms"));
                benchmark.measured[metric] = fields.number(&[&vllm, &sglang])?;
            }
        }
        benchmark.measured[Metric::Tokens] = fields.number(&["output_throughput"])?;
        let is_random = fields
            .text(&["dataset_name"])
            .map(|name| name.starts_with("random"));
        benchmark.variation = match fields.get("output_lens").and_then(Value::as_array) {
            Some(lengths) => variation(lengths),
            // Only SGLang's client records the ratio: its lengths are uniform from that share.
            None if is_random == Some(true) && fields.get("random_range_ratio").is_some() => {
                let ratio = fields.number(&["random_range_ratio"])?;
                let floor = ratio.unwrap_or(0.0).min(1.0);
                Some((1.0 - floor) / (1.0 + floor) / 3f64.sqrt())
            }
            None => None,
        };
        if is_random == Some(false) {
            benchmark.warning("a data set's lengths are taken at their means");
        }
        let sent = fields.number(&["num_prompts"])?;
        if sent.is_some_and(|sent| sent > completed) || fields.number(&["failed"])?.is_some() {
            benchmark.warning("some requests failed");
        }
        let gpus = fields.number(&["server_info.tp_size"])?;
        benchmark.label(SERVED_GPUS, gpus.map(plain_number));
        let accepted = fields.number(&[ACCEPT_LENGTH, "spec_decode_acceptance_length"])?;
        benchmark.label(ACCEPT_LENGTH, accepted.map(plain_number));
        let model = fields.text(&["model_id", "server_info.model_path"]);
        benchmark.label(SERVED_MODEL, model);
        Ok(benchmark)
    }
}

fn variation(lengths: &[Value]) -> Option<f64> {
    let lengths = lengths.iter().filter_map(Value::as_f64);
    // A failed request is recorded with no tokens.
    let lengths = Vec::from_iter(lengths.filter(|length| *length > 0.0));
    Some(lengths.iter().population_std_dev() / lengths.iter().mean()).filter(|v| v.is_finite())
}
