//! The result columns of a flat row, each declared once with where its value comes from.

use serde_json::Value;

use crate::evidence::Evidence;
use crate::launch;
use crate::predict::Estimate;
use crate::predict::keys::{Columns, exact, fill};
use crate::ranges::Calibrated;
use crate::scenario::Row;
use crate::serving::Spread;
use crate::text::significant;
use crate::units::{Seconds, UsdPerHour};

/// The "Results" group of the vocabulary, blank without an estimate.
pub fn results(estimate: Option<&Estimate>) -> Row {
    let mut row = Row::new();
    fill(&mut row, RESULTS, estimate);
    row
}

/// The results that differ between classes, each as `NAME.RESULT`.
pub fn of_classes(estimate: &Estimate) -> Row {
    const LATENCIES: [&str; 3] = ["ttft_", "tpot_", "e2e_"];
    const OTHERS: [&str; 5] = [
        "output_tok_s",
        "requests_per_s",
        "meet_probability",
        "prefix_hit_rate",
        "offload_hit_rate",
    ];
    let differs = |name: &str| {
        OTHERS.contains(&name) || LATENCIES.iter().any(|start| name.starts_with(start))
    };
    let mut row = Row::new();
    for (class, own) in estimate.by_class() {
        let columns = RESULTS.iter().filter(|(name, _)| differs(name));
        row.extend(columns.map(|(name, value)| (format!("{}.{name}", class.name), value(&own))));
    }
    row
}

#[rustfmt::skip]
pub const RESULTS: Columns<Estimate> = &[
    ("gpus_used", |e| e.deployment.gpus().into()),
    ("output_tok_s", |e| rounded(e.outcome.output_tokens_per_s.0)),
    ("output_tok_s_per_gpu", |e| rounded(Bill::of(e).tokens_per_gpu())),
    ("requests_per_s", |e| rounded(e.outcome.requests_per_s.0)),
    ("overloaded", |e| e.outcome.overloaded.into()),
    ("ttft_mean_ms", |e| ms(e.outcome.ttft.mean)),
    ("ttft_p50_ms", |e| percentile(&e.outcome.ttft, 50.0)),
    ("ttft_p90_ms", |e| percentile(&e.outcome.ttft, 90.0)),
    ("ttft_p99_ms", |e| percentile(&e.outcome.ttft, 99.0)),
    ("tpot_mean_ms", |e| if_tpot(e, ms(e.outcome.tpot.mean))),
    ("tpot_p50_ms", |e| if_tpot(e, percentile(&e.outcome.tpot, 50.0))),
    ("tpot_p90_ms", |e| if_tpot(e, percentile(&e.outcome.tpot, 90.0))),
    ("tpot_p99_ms", |e| if_tpot(e, percentile(&e.outcome.tpot, 99.0))),
    ("e2e_mean_ms", |e| ms(e.outcome.e2e.mean)),
    ("e2e_p50_ms", |e| percentile(&e.outcome.e2e, 50.0)),
    ("e2e_p90_ms", |e| percentile(&e.outcome.e2e, 90.0)),
    ("e2e_p99_ms", |e| percentile(&e.outcome.e2e, 99.0)),
    ("ttft_percentile_ms", |e| judged(e, &e.outcome.ttft)),
    ("tpot_percentile_ms", |e| if_tpot(e, judged(e, &e.outcome.tpot))),
    ("e2e_percentile_ms", |e| judged(e, &e.outcome.e2e)),
    ("ttft_low_ms", |e| ms(e.uncertainty.ttft.0)),
    ("ttft_high_ms", |e| ms(e.uncertainty.ttft.1)),
    ("tpot_low_ms", |e| if_tpot(e, ms(e.uncertainty.tpot.0))),
    ("tpot_high_ms", |e| if_tpot(e, ms(e.uncertainty.tpot.1))),
    ("meet_probability", |e| e.uncertainty.meet_probability.map(rounded).into()),
    ("weights_gib", |e| rounded(e.memory.weights.gib())),
    ("cache_gib", |e| rounded(e.memory.cache.gib())),
    ("cache_tokens", |e| exact(e.cache_tokens.floor())),
    ("prefix_hit_rate", |e| rounded(e.outcome.reuse.hit_rate)),
    ("offload_hit_rate", |e| rounded(e.outcome.reuse.offload_hit_rate)),
    ("conversations_held", |e| e.conversations_held.map(|[_, all]| exact(all.floor())).into()),
    ("conversations_cut", |e| e.traffic.conversations.and(e.outcome.reuse.cut_share).map(rounded).into()),
    ("share_measured", |e| share(e, Evidence::Measured)),
    ("share_interpolated", |e| share(e, Evidence::Interpolated)),
    ("share_extrapolated", |e| share(e, Evidence::Extrapolated)),
    ("share_modelled", |e| share(e, Evidence::Modelled)),
    ("uncovered", |e| joined(&e.uncertainty.uncovered, "; ")),
    ("calibrated", |e| e.calibrated.map(|extent| extent == Calibrated::Fully).into()),
    ("calibrated_on_weights", |e| match e.calibrated {
        Some(Calibrated::OnOtherWeights(weights)) => weights.name().into(),
        Some(Calibrated::No | Calibrated::Fully) | None => Value::Null,
    }),
    ("method", |e| e.outcome.method.name().into()),
    ("usd_per_hour", |e| Bill::of(e).per_hour().map(|usd| rounded(usd.0)).into()),
    ("usd_per_million_output_tokens", |e| Bill::of(e).per_million().map(rounded).into()),
    ("launch", |e| launch::command(e).into()),
];

/// The results that a fleet's spares change.
#[rustfmt::skip]
pub const BILL: Columns<Bill> = &[
    ("gpus_used", |bill| bill.gpus.into()),
    ("output_tok_s_per_gpu", |bill| rounded(bill.tokens_per_gpu())),
    ("usd_per_hour", |bill| bill.per_hour().map(|usd| rounded(usd.0)).into()),
    ("usd_per_million_output_tokens", |bill| bill.per_million().map(rounded).into()),
];

/// The GPUs that are paid for, and what they make.
#[derive(Clone, Copy)]
pub struct Bill {
    pub gpus: u32,
    pub tokens_per_s: f64,
    /// Without those of a plan's headroom.
    pub sold_tokens_per_s: f64,
    pub price: Option<UsdPerHour>,
}

impl Bill {
    pub fn of(estimate: &Estimate) -> Self {
        Self {
            gpus: estimate.deployment.gpus(),
            tokens_per_s: estimate.outcome.output_tokens_per_s.0,
            sold_tokens_per_s: estimate.outcome.output_tokens_per_s.0,
            price: estimate.mean_price(),
        }
    }

    pub fn tokens_per_gpu(self) -> f64 {
        self.tokens_per_s / f64::from(self.gpus)
    }

    pub fn per_hour(self) -> Option<UsdPerHour> {
        self.price.map(|price| price * f64::from(self.gpus))
    }

    /// Dollars for a million output tokens.
    pub fn per_million(self) -> Option<f64> {
        let millions_per_hour = self.tokens_per_s * 3600.0 / 1e6;
        self.per_hour().map(|usd| usd.0 / millions_per_hour)
    }

    /// The same at the demand.
    pub fn per_million_sold(self) -> Option<f64> {
        let tokens_per_s = self.sold_tokens_per_s;
        Self {
            tokens_per_s,
            ..self
        }
        .per_million()
    }
}

/// The difference of two rounded running sums, so that the four shares still add up to 1.
fn share(estimate: &Estimate, kind: Evidence) -> Value {
    let millionths = |kinds: &[Evidence]| {
        let shares = kinds.iter().map(|kind| estimate.evidence.share(*kind));
        (shares.sum::<f64>() * 1e6).round()
    };
    let (all, index) = (Evidence::ALL, kind as usize);
    ((millionths(&all[..=index]) - millionths(&all[..index])).abs() / 1e6).into()
}

/// One-token answers have no time between tokens.
pub fn has_tpot(estimate: &Estimate) -> bool {
    estimate.traffic.mean_output() > 1.0
}

fn if_tpot(estimate: &Estimate, value: Value) -> Value {
    has_tpot(estimate).then_some(value).into()
}

fn percentile(spread: &Spread, percent: f64) -> Value {
    spread.percentile(percent).map(ms).into()
}

/// At the percentile that the targets apply to.
fn judged(estimate: &Estimate, spread: &Spread) -> Value {
    let at = estimate.targets.percentile;
    at.map_or(Value::Null, |at| percentile(spread, at))
}

pub fn ms(time: Seconds) -> Value {
    rounded(time.ms())
}

/// A result, to more digits than any is good for. An infinite one is null.
pub fn rounded(value: f64) -> Value {
    significant(value, 6).into()
}

pub fn joined<S: std::borrow::Borrow<str>>(parts: &[S], separator: &str) -> Value {
    (!parts.is_empty()).then(|| parts.join(separator)).into()
}
