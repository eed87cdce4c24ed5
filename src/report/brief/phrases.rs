//! Deployments, loads and quantities in words.

use crate::deployment::{Deployment, Layout, Pool};
use crate::predict::Estimate;
use crate::ranges::Calibrated;
use crate::rows::{Bill, has_tpot};
use crate::scenario::{AcceptRate, Scenario};
use crate::serving::{Endpoint, Load, Router, Spread, Targets};
use crate::text::{figure, grouped, percent, significant};
use crate::units::{Seconds, UsdPerHour};

/// One latency of an estimate, with its target.
#[derive(Clone, Copy)]
pub struct Statistic {
    pub name: &'static str,
    /// The mean, or the percentile that the targets apply to.
    pub value: Seconds,
    pub mean: Seconds,
    /// The 80% range of the mean.
    pub range: Option<(Seconds, Seconds)>,
    pub target: Option<Seconds>,
    /// One-token answers have no TPOT.
    pub exists: bool,
}

/// TTFT, TPOT and end-to-end latency.
pub fn statistics(estimate: &Estimate) -> [Statistic; 3] {
    let (outcome, targets) = (&estimate.outcome, &estimate.targets);
    let ranges = &estimate.uncertainty;
    let statistic_of = |name, spread: &Spread, range, target: Option<Seconds>| Statistic {
        name,
        value: (targets.percentile.and_then(|at| spread.percentile(at))).unwrap_or(spread.mean),
        mean: spread.mean,
        range,
        // Each class is held to it, and not all requests together.
        target: target.filter(|_| outcome.classes.is_empty()),
        exists: name != "TPOT" || has_tpot(estimate),
    };
    [
        statistic_of("TTFT", &outcome.ttft, Some(ranges.ttft), targets.ttft),
        statistic_of("TPOT", &outcome.tpot, Some(ranges.tpot), targets.tpot),
        statistic_of("end-to-end latency", &outcome.e2e, None, targets.e2e),
    ]
}

pub fn statistic(targets: &Targets) -> String {
    (targets.percentile).map_or("mean".into(), |at| format!("p{at}"))
}

/// "a mean TTFT of 1.20 s and TPOT of 29.9 ms"
pub fn latencies(estimate: &Estimate) -> String {
    let [ttft, tpot, _] = statistics(estimate).map(|latency| duration(latency.value));
    let statistic = statistic(&estimate.targets);
    let tpot = has_tpot(estimate).then(|| format!(" and TPOT of {tpot}"));
    format!("a {statistic} TTFT of {ttft}{}", tpot.unwrap_or_default())
}

pub fn duration(time: Seconds) -> String {
    if time.ms() < 999.5 {
        format!("{} ms", figure(time.ms()))
    } else {
        format!("{} s", figure(time.0))
    }
}

/// A target, with no digits added or lost.
pub fn target(time: Seconds) -> String {
    if time.0 < 1.0 {
        format!("{} ms", significant(time.ms(), 9))
    } else {
        format!("{} s", significant(time.0, 9))
    }
}

pub fn dollars(usd: f64) -> String {
    if (1.0..100.0).contains(&usd) {
        format!("${usd:.2}")
    } else {
        format!("${}", figure(usd))
    }
}

/// Never 0% or 100%: the ranges come from too few runs for that.
pub fn chance(probability: f64) -> String {
    match probability {
        ..0.01 => "<1%".into(),
        0.99.. => ">99%".into(),
        _ => percent(probability),
    }
}

/// "12% less", or "as much".
pub fn change(from: f64, to: f64) -> String {
    let share = to / from - 1.0;
    let direction = if share < 0.0 { "less" } else { "more" };
    match share.abs() {
        0.0 => "as much".into(),
        ..0.0005 => format!("under 0.1% {direction}"),
        size => format!("{} {direction}", fine_percent(size)),
    }
}

pub fn fine_percent(share: f64) -> String {
    if share.abs() < 0.0295 {
        format!("{:.1}%", share * 100.0)
    } else {
        percent(share)
    }
}

/// "1 worker", "2 workers"
pub fn count(number: impl Into<f64>, noun: &str) -> String {
    let number = number.into();
    let plural = if number == 1.0 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(number))
}

/// "a, b and c"
pub fn list<S: std::borrow::Borrow<str>>(items: &[S]) -> String {
    match items {
        [rest @ .., last] if !rest.is_empty() => {
            format!("{} and {}", rest.join(", "), last.borrow())
        }
        _ => items.join(""),
    }
}

/// With a capital and a full stop.
pub fn sentence(text: &str) -> String {
    let mut letters = text.trim_end_matches('.').chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).chain(['.']).collect()
}

pub fn amount(load: Load) -> f64 {
    match load {
        Load::Concurrency(users) => users.into(),
        Load::Rate(rate) => rate.0,
    }
}

pub fn load(load: Load) -> String {
    match load {
        Load::Concurrency(users) => count(users, "concurrent user"),
        Load::Rate(rate) => format!("{} requests/s", significant(rate.0, 3)),
    }
}

pub fn short_load(load: Load) -> String {
    self::load(load).replace("concurrent ", "")
}

pub fn load_unit(load: Load) -> &'static str {
    match load {
        Load::Concurrency(_) => "users",
        Load::Rate(_) => "req/s",
    }
}

pub fn throughput(estimate: &Estimate) -> String {
    figure(estimate.outcome.output_tokens_per_s.0)
}

/// Throughput with its unit. An embedding or a score is not counted in tokens.
pub fn served(estimate: &Estimate) -> String {
    let unit = match estimate.traffic.endpoint {
        Endpoint::Completions => "output tokens/s",
        Endpoint::Embeddings | Endpoint::Rerank => "requests/s",
    };
    format!("{} {unit}", throughput(estimate))
}

/// "H100", or "B200 → H100" where another type prefills.
pub fn gpu(deployment: &Deployment) -> String {
    let types = deployment.gpus_by_type().into_iter();
    Vec::from_iter(types.map(|(gpu, _)| gpu.title())).join(" → ")
}

/// "SGLang 1.0.1"
pub fn engine(deployment: &Deployment) -> String {
    format!("{} {}", deployment.engine.title, deployment.version())
}

/// "sglang 1.0.1", as the keys `engine` and `engine_version` spell it.
pub fn engine_keys(deployment: &Deployment) -> String {
    format!("{} {}", deployment.engine.name, deployment.version())
}

/// "8 B200"
pub fn hardware(deployment: &Deployment) -> String {
    billed_hardware(deployment, deployment.gpus())
}

/// "8 B200 and 16 H100", where whole replicas of the deployment take so many `gpus`.
pub fn billed_hardware(deployment: &Deployment, gpus: u32) -> String {
    let growth = f64::from(gpus) / f64::from(deployment.gpus());
    let types = deployment.gpus_by_type().into_iter();
    list(&Vec::from_iter(types.map(|(gpu, own)| {
        format!("{} {}", grouped(f64::from(own) * growth), gpu.title())
    })))
}

/// "tp2 dp4 ep8", without the degrees that are 1.
pub fn layout(Layout { tp, dp, pp, ep }: Layout) -> String {
    let degrees = [("tp", tp), ("dp", dp), ("ep", ep), ("pp", pp)].into_iter();
    let split = degrees.filter(|(_, degree)| *degree > 1);
    let words = Vec::from_iter(split.map(|(name, degree)| format!("{name}{degree}")));
    if words.is_empty() {
        "tp1".into()
    } else {
        words.join(" ")
    }
}

fn each_pool(deployment: &Deployment, describe: impl Fn(&Pool) -> String) -> String {
    let pools = deployment.prefill.iter().chain([&deployment.pool]);
    Vec::from_iter(pools.map(describe)).join(" → ")
}

/// "2×tp2 → 1×dp4 ep4", for one of `replicas` equal replicas.
pub fn pools(deployment: &Deployment, replicas: u32) -> String {
    each_pool(deployment, |pool| {
        format!("{}×{}", pool.workers / replicas, layout(pool.layout))
    })
}

pub fn types(deployment: &Deployment) -> String {
    format!("{}/{}", deployment.weights, deployment.kv)
}

/// The engine, layouts and weight type, without the number of workers.
pub fn shape(deployment: &Deployment) -> String {
    let layouts = each_pool(deployment, |pool| layout(pool.layout));
    let (engine, weights) = (engine_keys(deployment), deployment.weights);
    format!("{engine} {layouts}, {weights}")
}

/// "sglang 1.0.1 2×tp4, fp8/fp8"
pub fn label(deployment: &Deployment) -> String {
    let (pools, types) = (pools(deployment, 1), types(deployment));
    format!("{} {pools}, {types}", engine_keys(deployment))
}

/// "2 SGLang 1.0.1 workers (tp4) with fp8 weights and fp8 cache", for one of `replicas` equal replicas.
pub fn workers(deployment: &Deployment, replicas: u32) -> String {
    let describe = |pool: &Pool, role: &str| {
        let workers = count(pool.workers / replicas, &format!("{role} worker"));
        let on = deployment
            .other_prefill_gpu()
            .map(|_| format!(" on {}", pool.gpu.title()));
        format!(
            "{workers} ({}{})",
            layout(pool.layout),
            on.unwrap_or_default()
        )
    };
    let engine = &engine(deployment);
    let pools = match &deployment.prefill {
        None => describe(&deployment.pool, engine),
        Some(prefill) => format!(
            "{} and {}",
            describe(prefill, &format!("{engine} prefill")),
            describe(&deployment.pool, "decode")
        ),
    };
    let Deployment { weights, kv, .. } = deployment;
    let offload = Some(deployment.offload.gib()).filter(|gib| *gib > 0.0);
    let offload = offload.map(|gib| format!(", offloading {} GiB a GPU", grouped(gib)));
    let router = Some(deployment.router).filter(|router| *router != Router::RoundRobin);
    let router = router.map(|router| format!(", behind a {router} router"));
    let reuse = String::from_iter(offload.into_iter().chain(router));
    format!("{pools} with {weights} weights and {kv} cache{reuse}")
}

/// Follows a figure that the user's calibration does not cover.
pub fn calibration_mark(estimate: &Estimate) -> &'static str {
    match estimate.calibrated {
        Some(Calibrated::No) => "*",
        Some(Calibrated::OnOtherWeights(_)) => "†",
        Some(Calibrated::Fully) | None => "",
    }
}

/// Explains [`calibration_mark`], if any of the rows has it.
pub fn calibration_legend<'a>(rows: impl Iterator<Item = &'a Estimate>) -> &'static str {
    let marks = Vec::from_iter(rows.map(calibration_mark));
    match (marks.contains(&"*"), marks.contains(&"†")) {
        (true, true) => {
            " * marks what the calibration does not cover, and † what it covers only by runs of other weights."
        }
        (true, false) => " * marks what the calibration does not cover.",
        (false, true) => " † marks what the calibration covers only by runs of other weights.",
        (false, false) => "",
    }
}

pub fn models(scenario: &Scenario, winner: Option<&Estimate>) -> String {
    match scenario.vary.iter().find(|axis| axis.key == "model") {
        Some(axis) if axis.values.len() > 3 => count(axis.values.len() as f64, "model"),
        Some(axis) => list(&axis.values),
        None => (winner.map(|winner| winner.deployment.model.name.clone()))
            .or(scenario.model.clone())
            .unwrap_or_default(),
    }
}

fn budget(scenario: &Scenario, gpus: u32) -> String {
    let parts = scenario.gpus_by_type.iter();
    match &Vec::from_iter(parts.map(|(gpu, own)| format!("{} {gpu}", grouped(*own))))[..] {
        [] => count(gpus, "GPU"),
        parts => list(parts),
    }
}

/// The traffic, targets and prices that hold for the whole answer.
pub fn question(scenario: &Scenario) -> Vec<String> {
    let targets = &scenario.targets;
    let tokens =
        |length: Option<u32>, what: &str| length.map(|n| format!("{} {what}", count(n, "token")));
    let limit = |name: &str, time: Option<Seconds>| {
        time.map(|time| format!("{} {name} ≤ {}", statistic(targets), target(time)))
    };
    let price = |(gpu, usd): &(String, UsdPerHour)| format!("{gpu} at {} an hour", dollars(usd.0));
    let classes = Vec::from_iter(scenario.class.iter().map(|class| class.name.clone()));
    let prices = Vec::from_iter(scenario.price.iter().map(price));
    #[rustfmt::skip]
    let parts = [
        ("trace", scenario.trace.as_ref().map(|path| format!("trace {}", path.display()))),
        ("class", (!classes.is_empty()).then(|| format!("classes {}", list(&classes)))),
        ("input_tokens", tokens(scenario.input_tokens, "in")),
        ("output_tokens", tokens(scenario.output_tokens, "out")),
        ("length_floor", scenario.length_floor.filter(|floor| *floor < 1.0).map(|floor| format!("lengths from {}", percent(floor)))),
        ("shared_prefix_tokens", tokens(scenario.shared_prefix_tokens.filter(|n| *n > 0), "shared")),
        ("prefix_groups", scenario.prefix_groups.filter(|n| *n > 1).map(|n| format!("{} prefixes", grouped(n)))),
        ("turns", scenario.turns.map(|turns| format!("{turns} turn{}", if turns == 1.0 { "" } else { "s" }))),
        ("turn_tokens", tokens(scenario.turn_tokens, "more a turn")),
        ("think_time", scenario.think_time.map(|time| format!("{} between turns", target(time)))),
        ("images", scenario.images.filter(|n| *n > 0).map(|n| count(n, "image"))),
        ("image_size", scenario.image_size.map(|size| format!("{size} pixels"))),
        ("endpoint", scenario.endpoint.map(|endpoint| endpoint.to_string())),
        ("accept_rate", scenario.accept_rate.map(acceptance)),
        ("burstiness", scenario.burstiness.filter(|shape| *shape != 1.0).map(|shape| format!("burstiness {shape}"))),
        ("requests", scenario.requests.map(|n| count(n, "request") + " from a cold start")),
        ("ttft", limit("TTFT", targets.ttft)),
        ("tpot", limit("TPOT", targets.tpot)),
        ("e2e", limit("end to end", targets.e2e)),
        ("confidence", targets.confidence.map(|level| format!("{} confidence", percent(level)))),
        ("gpus", scenario.gpus.map(|gpus| format!("up to {}", budget(scenario, gpus)))),
        ("headroom", scenario.headroom.map(|share| format!("{} headroom", percent(share)))),
        ("spare", scenario.spare.filter(|n| *n > 0).map(|n| count(n, "spare replica"))),
        ("price", (!prices.is_empty()).then(|| prices.join(", "))),
        ("calibration", scenario.calibration.as_ref().map(|path| format!("calibration {}", path.display()))),
    ];
    let fields = scenario.gpu_fields.iter();
    let fields = fields.map(|(field, value)| (*field, Some(format!("{field} {value}"))));
    (parts.into_iter().chain(fields))
        .filter(|(key, _)| scenario.vary.iter().all(|axis| axis.key != *key))
        .filter_map(|(_, words)| words)
        .collect()
}

pub fn cost(bill: Bill) -> Option<String> {
    let (hourly, per_million) = (dollars(bill.per_hour()?.0), dollars(bill.per_million()?));
    Some(format!(
        "{hourly} an hour, or {per_million} for a million output tokens"
    ))
}

fn acceptance(rate: AcceptRate) -> String {
    match rate {
        AcceptRate::Given(rate) => format!("{} of drafts accepted", percent(rate)),
        AcceptRate::Typical => "typical acceptance of drafts".to_owned(),
    }
}
