//! The `lifecycle_metrics.json` files of inference-perf, one for each stage. Times are in seconds.

use super::{Benchmark, CACHEABLE, Fields};
use crate::accuracy::metric::Metric;
use crate::accuracy::runs::plain_number;
use crate::error::Result;

/// The distance from the 10th to the 90th percentile of a uniform spread, in standard deviations.
const DECILES_APART: f64 = 2.771;

impl Benchmark {
    pub(super) fn of_inference_perf(fields: Fields) -> Result<Self> {
        let mut benchmark = Self::default();
        // Later releases add the server's own counts, which are exact.
        let lengths = |counted: &str, tokenised: &str| -> Result<(f64, Option<f64>)> {
            let has_counts = fields.get(&format!("successes.{counted}.mean")).is_some();
            let name = if has_counts { counted } else { tokenised };
            let of = |statistic: &str| format!("successes.{name}.{statistic}");
            let deciles = fields
                .number(&[&of("p10")])?
                .zip(fields.number(&[&of("p90")])?);
            let deviation = deciles.map(|(low, high)| (high - low).abs() / DECILES_APART);
            Ok((fields.required(&of("mean"))?, deviation))
        };
        benchmark.take_lengths(
            lengths("prompt_tokens", "prompt_len")?,
            lengths("output_tokens", "output_len")?,
        );
        let latencies = [
            (Metric::TPOT, "time_per_output_token"),
            (Metric::TTFT, "time_to_first_token"),
            (Metric::E2E, "request_latency"),
        ];
        for (metrics, name) in latencies {
            let of = |statistic| format!("successes.latency.{name}.{statistic}");
            let middle = if fields.get(&of("p50")).is_some() {
                "p50"
            } else {
                "median"
            };
            benchmark.take_latency(metrics, fields, ["mean", middle, "p90", "p99"].map(of), 1e3)?;
        }
        benchmark.measured[Metric::Tokens] =
            fields.number(&["successes.throughput.output_tokens_per_sec"])?;
        benchmark.requests = fields.number(&["successes.count"])?;
        benchmark.concurrency = fields.number(&["load_summary.concurrency"])?;
        // A stage of so many users records its count of requests as its rate.
        if benchmark.concurrency.is_none() {
            benchmark.request_rate = fields.number(&["load_summary.requested_rate"])?;
        }
        if fields.number(&["failures.count"])?.is_some() {
            benchmark.warning("some requests failed");
        }
        let cached = fields.number(&["successes.prompt_tokens.cached"])?;
        let cached = cached
            .zip(benchmark.requests)
            .map(|(all, count)| all / count);
        benchmark.label(CACHEABLE, cached.map(|mean| plain_number(mean.floor())));
        Ok(benchmark)
    }
}
