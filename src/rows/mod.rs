//! The columns of a flat row, each declared once with where its value comes from.

use serde_json::Value;

use super::Row;
use super::text::significant;
use crate::deployment::Deployment;
use crate::evidence::Evidence;
use crate::launch;
use crate::model::Block;
use crate::predict::Estimate;
use crate::scenario::Targets;
use crate::search::Fleet;
use crate::serving::{Load, Method, Spread, Traffic};
use crate::units::{Seconds, UsdPerHour};

pub(super) type Columns<Source> = &'static [(&'static str, fn(&Source) -> Value)];

/// Appends the columns, blank where there is no source.
pub(super) fn fill<Source>(row: &mut Row, columns: Columns<Source>, source: Option<&Source>) {
    for (name, value) in columns {
        row.insert((*name).to_owned(), source.map_or(Value::Null, value));
    }
}

/// The "Results" group of the vocabulary.
pub fn results(estimate: &Estimate) -> Row {
    let mut row = Row::new();
    fill(&mut row, RESULTS, Some(estimate));
    row
}

/// The keys that pin an estimate's deployment and traffic.
pub fn planned_keys(estimate: &Estimate) -> Row {
    let mut row = Row::new();
    fill(&mut row, DEPLOYMENT, Some(&estimate.deployment));
    fill(&mut row, TRAFFIC, Some(estimate));
    row
}

/// The keys of [`results`], which are the same for every estimate.
pub fn result_names() -> impl Iterator<Item = &'static str> {
    RESULTS.iter().map(|(name, _)| *name)
}

/// Whether a column of some answer's rows is no key of a scenario.
pub fn is_result(column: &str) -> bool {
    let names = result_names().chain(FLEET.iter().map(|(name, _)| *name));
    names
        .chain(["rank", "near_tie", "why"])
        .any(|name| name == column)
}

#[rustfmt::skip]
pub(super) const DEPLOYMENT: Columns<Deployment> = &[
    ("model", |d| d.model.name.as_str().into()),
    ("gpu", |d| d.gpu.source.as_str().into()),
    ("engine", |d| d.engine.name.as_str().into()),
    ("engine_version", |d| d.engine_version.as_deref().into()),
    ("serving", |d| d.serving().name().into()),
    ("tp", |d| d.pool.layout.tp.into()),
    ("dp", |d| d.pool.layout.dp.into()),
    ("pp", |d| d.pool.layout.pp.into()),
    ("ep", |d| d.pool.layout.ep.into()),
    ("workers", |d| d.pool.workers.into()),
    ("prefill_workers", |d| d.prefill.map(|pool| pool.workers).into()),
    ("prefill_tp", |d| d.prefill.map(|pool| pool.layout.tp).into()),
    ("prefill_dp", |d| d.prefill.map(|pool| pool.layout.dp).into()),
    ("prefill_pp", |d| d.prefill.map(|pool| pool.layout.pp).into()),
    ("prefill_ep", |d| d.prefill.map(|pool| pool.layout.ep).into()),
    ("weights", |d| d.weights.name().into()),
    ("kv", |d| d.kv.name().into()),
    ("state_dtype", |d| has_state(d).then(|| d.state_dtype.name()).into()),
    ("attention_kernel", |d| d.worker().attention_kernel().into()),
    ("moe_kernel", |d| d.worker().moe_kernel().into()),
    ("max_batch_tokens", |d| token_budget(d).into()),
    ("max_running", |d| d.max_running.into()),
    ("memory_fraction", |d| d.memory_fraction.into()),
    ("draft_tokens", |d| d.draft_tokens.into()),
    ("stream_interval", |d| d.stream_interval.into()),
    ("recv_interval", |d| d.recv_interval.into()),
];

#[rustfmt::skip]
pub(super) const TRAFFIC: Columns<Estimate> = &[
    ("input_tokens", |e| synthetic(e).map(|traffic| traffic.input_tokens).into()),
    ("output_tokens", |e| synthetic(e).map(|traffic| traffic.output_tokens).into()),
    ("length_floor", |e| synthetic(e).map(|traffic| exact(traffic.length_floor)).into()),
    ("shared_prefix_tokens", |e| synthetic(e).map(|traffic| traffic.shared_prefix_tokens).into()),
    ("accept_rate", |e| e.traffic.accept_rate.into()),
    ("concurrency", |e| (!is_open(e)).then(|| amount(e.load)).into()),
    ("request_rate", |e| is_open(e).then(|| amount(e.load)).into()),
    ("burstiness", |e| synthetic(e).filter(|_| is_open(e)).map(|traffic| exact(traffic.burstiness)).into()),
    ("trace", |e| e.traffic.trace.as_ref().map(|trace| trace.path.to_string_lossy()).into()),
    ("requests", |e| e.traffic.requests.into()),
    ("seed", |e| (e.outcome.method == Method::Simulate).then_some(e.seed).into()),
    ("price", |e| e.price.map(|price| format!("{}={}", e.deployment.gpu.name, price.0)).into()),
];

pub(super) const TARGETS: Columns<Targets> = &[
    ("ttft", |targets| targets.ttft.map(typed_ms).into()),
    ("tpot", |targets| targets.tpot.map(typed_ms).into()),
    ("e2e", |targets| targets.e2e.map(typed_ms).into()),
    ("percentile", |targets| targets.percentile.map(exact).into()),
    ("confidence", |targets| targets.confidence.into()),
];

#[rustfmt::skip]
pub(super) const RESULTS: Columns<Estimate> = &[
    ("gpus_used", |e| e.deployment.gpus().into()),
    ("output_tok_s", |e| rounded(e.outcome.output_tokens_per_s.0)),
    ("output_tok_s_per_gpu", |e| rounded(Bill::of(e).tokens_per_gpu())),
    ("requests_per_s", |e| rounded(e.outcome.requests_per_s.0)),
    ("overloaded", |e| e.outcome.overloaded.into()),
    ("ttft_mean_ms", |e| ms(e.outcome.ttft.mean)),
    ("ttft_p50_ms", |e| percentile(&e.outcome.ttft, 50.0)),
    ("ttft_p90_ms", |e| percentile(&e.outcome.ttft, 90.0)),
    ("ttft_p99_ms", |e| percentile(&e.outcome.ttft, 99.0)),
    ("tpot_mean_ms", |e| ms(e.outcome.tpot.mean)),
    ("tpot_p50_ms", |e| percentile(&e.outcome.tpot, 50.0)),
    ("tpot_p90_ms", |e| percentile(&e.outcome.tpot, 90.0)),
    ("tpot_p99_ms", |e| percentile(&e.outcome.tpot, 99.0)),
    ("e2e_mean_ms", |e| ms(e.outcome.e2e.mean)),
    ("e2e_p50_ms", |e| percentile(&e.outcome.e2e, 50.0)),
    ("e2e_p90_ms", |e| percentile(&e.outcome.e2e, 90.0)),
    ("e2e_p99_ms", |e| percentile(&e.outcome.e2e, 99.0)),
    ("ttft_percentile_ms", |e| judged(e, &e.outcome.ttft)),
    ("tpot_percentile_ms", |e| judged(e, &e.outcome.tpot)),
    ("e2e_percentile_ms", |e| judged(e, &e.outcome.e2e)),
    ("ttft_low_ms", |e| ms(e.uncertainty.ttft.0)),
    ("ttft_high_ms", |e| ms(e.uncertainty.ttft.1)),
    ("tpot_low_ms", |e| ms(e.uncertainty.tpot.0)),
    ("tpot_high_ms", |e| ms(e.uncertainty.tpot.1)),
    ("meet_probability", |e| e.uncertainty.meet_probability.map(rounded).into()),
    ("weights_gib", |e| rounded(e.memory.weights.gib())),
    ("cache_gib", |e| rounded(e.memory.cache.gib())),
    ("cache_tokens", |e| exact(e.cache_tokens.floor())),
    ("share_measured", |e| share(e, Evidence::Measured)),
    ("share_interpolated", |e| share(e, Evidence::Interpolated)),
    ("share_extrapolated", |e| share(e, Evidence::Extrapolated)),
    ("share_modelled", |e| share(e, Evidence::Modelled)),
    ("uncovered", |e| joined(&e.uncertainty.uncovered, "; ")),
    ("calibrated", |e| e.calibrated.into()),
    ("method", |e| e.outcome.method.name().into()),
    ("usd_per_hour", |e| Bill::of(e).per_hour().map(|usd| rounded(usd.0)).into()),
    ("usd_per_million_output_tokens", |e| Bill::of(e).per_million().map(rounded).into()),
    ("launch", |e| launch::command(e).into()),
];

pub(super) const FLEET: Columns<Fleet> = &[
    ("replicas", |fleet| fleet.replicas.into()),
    ("spares", |fleet| fleet.spares.into()),
    ("replica_gpus", |fleet| fleet.replica_gpus.into()),
    ("nodes", |fleet| fleet.nodes.into()),
    ("demand", |fleet| amount(fleet.demand)),
    ("capacity", |fleet| amount(fleet.capacity)),
    ("utilisation", |fleet| rounded(fleet.utilisation)),
];

/// The results that a fleet's spares change.
#[rustfmt::skip]
pub(super) const BILL: Columns<Bill> = &[
    ("gpus_used", |bill| bill.gpus.into()),
    ("output_tok_s_per_gpu", |bill| rounded(bill.tokens_per_gpu())),
    ("usd_per_hour", |bill| bill.per_hour().map(|usd| rounded(usd.0)).into()),
    ("usd_per_million_output_tokens", |bill| bill.per_million().map(rounded).into()),
];

/// The GPUs that are paid for, and what they make.
#[derive(Clone, Copy)]
pub(super) struct Bill {
    pub gpus: u32,
    tokens_per_s: f64,
    price: Option<UsdPerHour>,
}

impl Bill {
    pub fn of(estimate: &Estimate) -> Self {
        Self {
            gpus: estimate.deployment.gpus(),
            tokens_per_s: estimate.outcome.output_tokens_per_s.0,
            price: estimate.price,
        }
    }

    pub fn of_fleet(fleet: &Fleet) -> Self {
        Self {
            gpus: fleet.gpus,
            ..Self::of(&fleet.estimate)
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
}

pub(super) fn has_state(deployment: &Deployment) -> bool {
    let mut blocks = deployment.model.blocks();
    blocks.any(|(block, _)| matches!(block, Block::Gdn(_)))
}

/// That of the worker that prefills.
pub(super) fn token_budget(deployment: &Deployment) -> u32 {
    let worker = deployment.prefill_worker();
    worker.unwrap_or(deployment.worker()).max_batch_tokens()
}

/// A trace brings its own lengths, prefixes and bursts.
fn synthetic(estimate: &Estimate) -> Option<&Traffic> {
    Some(&estimate.traffic).filter(|traffic| traffic.trace.is_none())
}

fn is_open(estimate: &Estimate) -> bool {
    matches!(estimate.load, Load::Rate(_))
}

fn amount(load: Load) -> Value {
    match load {
        Load::Concurrency(users) => users.into(),
        Load::Rate(rate) => exact(rate.0),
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

fn percentile(spread: &Spread, percent: f64) -> Value {
    spread.percentile(percent).map(ms).into()
}

/// At the percentile that the targets apply to.
fn judged(estimate: &Estimate, spread: &Spread) -> Value {
    let at = estimate.targets.percentile;
    at.map_or(Value::Null, |at| percentile(spread, at))
}

pub(super) fn ms(time: Seconds) -> Value {
    rounded(time.ms())
}

/// A target as it was typed, without the noise of converting to seconds and back.
fn typed_ms(time: Seconds) -> Value {
    exact(significant(time.ms(), 14))
}

/// A result, to more digits than any is good for. An infinite one is null.
pub(super) fn rounded(value: f64) -> Value {
    significant(value, 6).into()
}

/// A key. A whole number has no decimal point, so that it reads back as a count.
pub(super) fn exact(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 1e15 {
        (value as i64).into()
    } else {
        value.into()
    }
}

pub(super) fn joined<S: std::borrow::Borrow<str>>(parts: &[S], separator: &str) -> Value {
    (!parts.is_empty()).then(|| parts.join(separator)).into()
}
