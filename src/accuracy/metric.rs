//! What a benchmark measures, and the same figures read off a prediction.

use std::ops::{Index, IndexMut};

use crate::precision::words;
use crate::serving::{Outcome, Spread};

words! {
    /// Each is in the unit that its name says.
    Metric, "measurement" {
        Tpot = "tpot_mean_ms",
        TpotP50 = "tpot_p50_ms",
        TpotP90 = "tpot_p90_ms",
        TpotP99 = "tpot_p99_ms",
        Ttft = "ttft_mean_ms",
        TtftP50 = "ttft_p50_ms",
        TtftP90 = "ttft_p90_ms",
        TtftP99 = "ttft_p99_ms",
        E2e = "e2e_mean_ms",
        E2eP50 = "e2e_p50_ms",
        E2eP90 = "e2e_p90_ms",
        E2eP99 = "e2e_p99_ms",
        TokensPerGpu = "output_tok_s_per_gpu",
        Tokens = "output_tok_s",
        Requests = "requests_per_s",
    }
}

impl Metric {
    /// Each latency's mean, then its percentiles in the order of [`Self::PERCENTS`].
    pub const TPOT: [Self; 4] = [Self::Tpot, Self::TpotP50, Self::TpotP90, Self::TpotP99];
    pub const TTFT: [Self; 4] = [Self::Ttft, Self::TtftP50, Self::TtftP90, Self::TtftP99];
    pub const E2E: [Self; 4] = [Self::E2e, Self::E2eP50, Self::E2eP90, Self::E2eP99];
    const PERCENTS: [f64; 3] = [50.0, 90.0, 99.0];

    /// The mean that stands in for a median where only means are known.
    pub fn mean(self) -> Self {
        let latencies = [Self::TPOT, Self::TTFT, Self::E2E];
        let own = latencies.iter().find(|latency| latency.contains(&self));
        own.map_or(self, |latency| latency[0])
    }
}

/// A positive, finite value for some metrics.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Metrics([Option<f64>; Metric::ALL.len()]);

impl Metrics {
    pub fn of(outcome: &Outcome, gpus: u32) -> Self {
        let mut figures = Self::default();
        let mut add = |metrics: [Metric; 4], spread: &Spread| {
            figures.set(metrics[0], Some(spread.mean.ms()));
            for (metric, percent) in metrics[1..].iter().zip(Metric::PERCENTS) {
                figures.set(*metric, spread.percentile(percent).map(|time| time.ms()));
            }
        };
        add(Metric::TPOT, &outcome.tpot);
        add(Metric::TTFT, &outcome.ttft);
        add(Metric::E2E, &outcome.e2e);
        let tokens = outcome.output_tokens_per_s.0;
        figures.set(Metric::Tokens, Some(tokens));
        figures.set(Metric::TokensPerGpu, Some(tokens / f64::from(gpus)));
        figures.set(Metric::Requests, Some(outcome.requests_per_s.0));
        figures
    }

    /// The mean stands in for a percentile that the solver does not give.
    pub fn or_mean(&self, metric: Metric) -> Option<f64> {
        self[metric].or(self[metric.mean()])
    }

    /// A value that cannot be compared by ratio is dropped.
    pub fn set(&mut self, metric: Metric, value: Option<f64>) {
        self[metric] = value.filter(|value| value.is_finite() && *value > 0.0);
    }
}

impl Index<Metric> for Metrics {
    type Output = Option<f64>;
    fn index(&self, metric: Metric) -> &Option<f64> {
        &self.0[metric as usize]
    }
}

impl IndexMut<Metric> for Metrics {
    fn index_mut(&mut self, metric: Metric) -> &mut Option<f64> {
        &mut self.0[metric as usize]
    }
}
