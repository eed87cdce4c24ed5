//! The reports of guidellm, which hold one benchmark for each load.

use super::{Benchmark, EVEN_ARRIVALS, Fields, SERVED_MODEL};
use crate::accuracy::metric::Metric;
use crate::error::{Error, Result};
use crate::files::excerpt;

impl Benchmark {
    /// Its `time_per_output_token_ms` counts the first token too, so TPOT is its inter-token latency.
    pub(super) fn of_guidellm(fields: Fields) -> Result<Self> {
        let of = |metric: &str, statistic: &str| format!("metrics.{metric}.successful.{statistic}");
        let mut benchmark = Self::default();
        let mut lengths = Vec::new();
        for metric in ["prompt_token_count", "output_token_count"] {
            let mean = fields.required(&of(metric, "mean"))?;
            lengths.push((mean, fields.number(&[&of(metric, "std_dev")])?));
        }
        benchmark.take_lengths(lengths[0], lengths[1]);
        let latencies = [
            (Metric::TPOT, "inter_token_latency_ms", 1.0),
            (Metric::TTFT, "time_to_first_token_ms", 1.0),
            (Metric::E2E, "request_latency", 1e3),
        ];
        for (metrics, name, in_ms) in latencies {
            let statistics = ["mean", "median", "percentiles.p90", "percentiles.p99"];
            benchmark.take_latency(
                metrics,
                fields,
                statistics.map(|each| of(name, each)),
                in_ms,
            )?;
        }
        benchmark.measured[Metric::Tokens] =
            fields.number(&[&of("output_tokens_per_second", "mean")])?;
        let count = |status: &str| {
            let name = format!("request_totals.{status}");
            fields.number(&[&format!("metrics.{name}"), &name])
        };
        benchmark.requests = count("successful")?;
        if count("errored")?.is_some() {
            benchmark.warning("some requests failed");
        }
        benchmark.take_guidellm_load(fields)?;
        let model = fields.text(&["config.backend.model", "worker.backend_model"]);
        benchmark.label(SERVED_MODEL, model);
        Ok(benchmark)
    }

    fn take_guidellm_load(&mut self, fields: Fields) -> Result<()> {
        // Its place has moved between releases.
        let places = ["config.strategy", "scheduler.strategy", "args.strategy"];
        let strategy = places.iter().find_map(|place| fields.get(place));
        let strategy =
            Fields(strategy.ok_or_else(|| Error::input("`config.strategy` is missing"))?);
        let most_users = strategy.number(&["max_concurrency"])?;
        match strategy.text(&["type_"]).unwrap_or_default() {
            "synchronous" => self.concurrency = Some(1.0),
            "concurrent" => self.concurrency = Some(strategy.required("streams")?),
            "throughput" => self.concurrency = most_users.or(self.requests),
            kind @ ("constant" | "poisson") => {
                self.request_rate = Some(strategy.required("rate")?);
                self.burstiness = (kind == "constant").then_some(EVEN_ARRIVALS);
                self.concurrency = most_users;
            }
            // The trace gives the load.
            "trace" => {}
            other => {
                let cause = format!("its strategy `{}` is not known", excerpt(other));
                return Err(Error::input(cause));
            }
        }
        // A ramp, or a warm-up that is left out of the figures, hides the opening burst.
        let warm_up = ["config.warmup.percent", "config.warmup.value"];
        let warm_up = fields
            .number(&warm_up[..1])?
            .or(fields.number(&warm_up[1..])?);
        if warm_up.or(strategy.number(&["rampup_duration"])?).is_some() {
            self.requests = None;
        }
        Ok(())
    }
}
