//! The scenario keys that pin an estimate, as columns of a row.

use serde_json::Value;

use super::Estimate;
use crate::deployment::Deployment;
use crate::model::BlockTrait;
use crate::scenario::Row;
use crate::serving::{Endpoint, Load, Method, Targets, TraceSource, Traffic};
use crate::text::significant;
use crate::units::Seconds;

pub type Columns<Source> = &'static [(&'static str, fn(&Source) -> Value)];

/// Appends the columns, blank where there is no source.
pub fn fill<Source>(row: &mut Row, columns: Columns<Source>, source: Option<&Source>) {
    for (name, value) in columns {
        row.insert((*name).to_owned(), source.map_or(Value::Null, value));
    }
}

/// The keys that pin an estimate's deployment and traffic.
pub fn planned_keys(estimate: &Estimate) -> Row {
    let mut row = Row::new();
    fill(&mut row, DEPLOYMENT, Some(&estimate.deployment));
    fill(&mut row, TRAFFIC, Some(estimate));
    row
}

#[rustfmt::skip]
pub const DEPLOYMENT: Columns<Deployment> = &[
    ("model", |d| d.model.name.as_str().into()),
    ("like", |d| d.model.like.as_ref().filter(|like| like.is_given).map(|like| &*like.family).into()),
    ("gpu", |d| d.pool.gpu.source.as_str().into()),
    ("engine", |d| d.engine.name.as_str().into()),
    ("engine_version", |d| d.version().into()),
    ("serving", |d| d.serving().name().into()),
    ("tp", |d| d.pool.layout.tp.into()),
    ("dp", |d| d.pool.layout.dp.into()),
    ("pp", |d| d.pool.layout.pp.into()),
    ("ep", |d| d.pool.layout.ep.into()),
    ("workers", |d| d.pool.workers.into()),
    ("prefill_gpu", |d| d.other_prefill_gpu().map(|gpu| gpu.source.as_str()).into()),
    ("prefill_workers", |d| d.prefill.as_ref().map(|pool| pool.workers).into()),
    ("prefill_tp", |d| d.prefill.as_ref().map(|pool| pool.layout.tp).into()),
    ("prefill_dp", |d| d.prefill.as_ref().map(|pool| pool.layout.dp).into()),
    ("prefill_pp", |d| d.prefill.as_ref().map(|pool| pool.layout.pp).into()),
    ("prefill_ep", |d| d.prefill.as_ref().map(|pool| pool.layout.ep).into()),
    ("weights", |d| d.weights.name().into()),
    ("kv", |d| d.kv.name().into()),
    ("state_dtype", |d| has_state(d).then(|| d.state_dtype.name()).into()),
    ("attention_kernel", |d| d.worker().attention_kernel().into()),
    ("moe_kernel", |d| d.worker().moe_kernel().into()),
    ("max_batch_tokens", |d| token_budget(d).into()),
    ("max_running", |d| d.pool.settings.max_running.into()),
    ("prefill_max_running", |d| d.prefill.as_ref().and_then(|pool| pool.settings.max_running).into()),
    ("prefix_cache", |d| d.prefix_cache.map(|state| state.name()).into()),
    ("memory_fraction", |d| d.pool.settings.memory_fraction.into()),
    ("draft_tokens", |d| d.draft_tokens.into()),
    ("drafter", |d| d.drafter().and_then(|drafter| drafter.given_as.as_deref()).into()),
    ("stream_interval", |d| d.stream_interval.into()),
    ("recv_interval", |d| d.worker().recv_interval().into()),
    ("router", |d| d.router.name().into()),
    ("offload_gib", |d| exact(d.offload.gib())),
    ("unbalanced_prefills", |d| d.unbalanced_prefills.then_some(true).into()),
    ("trust_remote_code", |d| d.trust_remote_code.then_some(true).into()),
];

#[rustfmt::skip]
pub const TRAFFIC: Columns<Estimate> = &[
    ("max_context", |e| e.memory.context.into()),
    ("input_tokens", |e| synthetic(e).map(Traffic::text_tokens).into()),
    ("output_tokens", |e| synthetic(e).map(|traffic| traffic.output_tokens).into()),
    ("length_floor", |e| synthetic(e).map(|traffic| exact(traffic.length_floor)).into()),
    ("shared_prefix_tokens", |e| synthetic(e).map(|traffic| traffic.shared_prefix_tokens).into()),
    ("prefix_groups", |e| synthetic(e).filter(|traffic| traffic.shared_prefix_tokens > 0).map(|traffic| traffic.prefix_groups).into()),
    ("turns", |e| synthetic(e).and_then(|traffic| traffic.conversations).map(|each| exact(each.turns)).into()),
    ("turn_tokens", |e| synthetic(e).and_then(|traffic| traffic.conversations).map(|each| each.turn_tokens).into()),
    ("think_time", |e| synthetic(e).and_then(|traffic| traffic.conversations).map(|each| typed_ms(each.think_time)).into()),
    ("images", |e| e.traffic.images.map(|images| images.count).into()),
    ("image_size", |e| e.traffic.images.map(|images| images.size.to_string()).into()),
    ("endpoint", |e| Some(e.traffic.endpoint).filter(|own| *own != Endpoint::Completions).map(Endpoint::name).into()),
    ("accept_rate", |e| e.traffic.accept_rate.into()),
    ("concurrency", |e| (!is_open(e)).then(|| amount(e.load)).into()),
    ("request_rate", |e| is_open(e).then(|| amount(e.load)).into()),
    ("burstiness", |e| (source(e).is_none() && is_open(e)).then(|| exact(e.traffic.burstiness)).into()),
    ("trace", |e| source(e).map(|source| source.path.to_string_lossy()).into()),
    ("trace_format", |e| source(e).and_then(|source| source.format.as_deref()).into()),
    ("trace_time_unit", |e| source(e).and_then(|source| source.time_unit).map(|unit| unit.name()).into()),
    ("trace_block_tokens", |e| source(e).and_then(|source| source.block_tokens).into()),
    ("trace_class", |e| source(e).and_then(|source| source.class.as_deref()).into()),
    ("class", |e| e.class_key().into()),
    ("requests", |e| e.traffic.requests.into()),
    ("seed", |e| (e.outcome.method == Method::Simulate).then_some(e.seed).into()),
    ("price", prices),
];

pub const TARGETS: Columns<Targets> = &[
    ("ttft", |targets| targets.ttft.map(typed_ms).into()),
    ("tpot", |targets| targets.tpot.map(typed_ms).into()),
    ("e2e", |targets| targets.e2e.map(typed_ms).into()),
    ("percentile", |targets| targets.percentile.map(exact).into()),
    ("confidence", |targets| targets.confidence.into()),
];

pub fn has_state(deployment: &Deployment) -> bool {
    deployment.model.traits().has(BlockTrait::Recurrent)
}

/// That of the worker that prefills.
pub fn token_budget(deployment: &Deployment) -> u32 {
    let worker = deployment.prefill_worker();
    worker.unwrap_or(deployment.worker()).max_batch_tokens()
}

fn prices(estimate: &Estimate) -> Value {
    let deployment = &estimate.deployment;
    let decode = Some(&deployment.pool.gpu).zip(estimate.price);
    let both = decode
        .into_iter()
        .chain(deployment.other_prefill_gpu().zip(estimate.prefill_price));
    let each = Vec::from_iter(both.map(|(gpu, price)| format!("{}={}", gpu.name, price.0)));
    (!each.is_empty()).then(|| each.join(",")).into()
}

/// A trace brings its own lengths and prefixes, and so does each class.
fn synthetic(estimate: &Estimate) -> Option<&Traffic> {
    Some(&estimate.traffic).filter(|traffic| traffic.trace.is_none() && traffic.classes.is_empty())
}

fn source(estimate: &Estimate) -> Option<&TraceSource> {
    Some(&estimate.traffic.trace.as_ref()?.source)
}

fn is_open(estimate: &Estimate) -> bool {
    matches!(estimate.load, Load::Rate(_))
}

pub fn amount(load: Load) -> Value {
    match load {
        Load::Concurrency(users) => users.into(),
        Load::Rate(rate) => exact(rate.0),
    }
}

/// A target as it was typed, without the noise of converting to seconds and back.
pub(super) fn typed_ms(time: Seconds) -> Value {
    exact(significant(time.ms(), 14))
}

/// A key. A whole number has no decimal point, so that it reads back as a count.
pub fn exact(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 1e15 {
        (value as i64).into()
    } else {
        value.into()
    }
}
