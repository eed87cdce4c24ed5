//! What the prefix cache does for a deployment, and what its router and offload each buy.

use super::phrases::{self, amount, count, duration, fine_percent};
use super::{Block, Fact, Section};
use crate::model::BlockTrait;
use crate::predict::{Comparison, Resized};
use crate::report::rows::Entry;
use crate::rows::has_tpot;
use crate::serving::{Load, Outcome, Router};
use crate::text::{figure, grouped};
use crate::units::Bytes;

/// A smaller gain is within the noise of the simulation, and not worth suggesting.
const WORTHWHILE: f64 = 0.03;

/// `capacity` is the most load that the entry carries within the targets, if that is known.
pub fn section(entry: &impl Entry, capacity: Option<Load>) -> Section {
    let facts = [
        hits(entry),
        conversations(entry, capacity),
        router(entry),
        offload(entry),
        unchecked(entry),
        cut(entry),
    ];
    let applies = entry.estimate().traffic.has_many_prefixes();
    Section::new(
        "Prefix reuse",
        Block::facts(facts.into_iter().flatten().filter(|_| applies)),
    )
}

fn rate(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

fn hits(entry: &impl Entry) -> Option<Fact> {
    let estimate = entry.estimate();
    let reuse = &estimate.outcome.reuse;
    let host = (estimate.deployment.offload > Bytes::ZERO).then(|| {
        format!(
            ", and {} are loaded from the host",
            rate(reuse.offload_hit_rate)
        )
    });
    let text = format!(
        "{} of prompt tokens are found cached{}. A mean prompt has {} tokens.",
        rate(reuse.hit_rate),
        host.unwrap_or_default(),
        grouped(estimate.traffic.mean_input()),
    );
    Some(Fact::new("Hit rate", text))
}

fn conversations(entry: &impl Entry, capacity: Option<Load>) -> Option<Fact> {
    let estimate = entry.estimate();
    let deployment = &estimate.deployment;
    let worker = deployment.prefill_worker().unwrap_or(deployment.worker());
    let replicas = deployment.replicas();
    let in_replica = |held: f64| (held * f64::from(worker.workers / replicas)).floor();
    let [on_gpus, in_all] = estimate.conversations_held?.map(in_replica);
    let with_host =
        (in_all > on_gpus).then(|| format!(", and {} with the host's memory", grouped(in_all)));
    let mut text = format!(
        "A replica holds {} of mean length on its GPUs{}.",
        count(on_gpus, "conversation"),
        with_host.unwrap_or_default(),
    );
    // By Little's law, under open arrivals.
    let cycle = estimate.outcome.e2e.mean + estimate.traffic.mean_pause();
    let each = |load: Load| {
        let live = match load {
            Load::Concurrency(users) => f64::from(users),
            Load::Rate(rate) => rate.0 * cycle.0,
        };
        grouped((live / f64::from(replicas)).round().max(1.0))
    };
    if !estimate.outcome.overloaded {
        let most = capacity.map(|most| format!(", and up to {} within the targets", each(most)));
        let most = most.unwrap_or_default();
        text += &format!(" It serves {} at a time{most}.", each(estimate.load));
    }
    Some(Fact::new("Conversations", text))
}

fn router(entry: &impl Entry) -> Option<Fact> {
    let own = entry.estimate().deployment.router;
    let mut others = entry.estimate().comparisons.iter();
    let text = match others.find(|other| other.router != own) {
        Some(other) if other.router == Router::RoundRobin || is_worthwhile(entry, other) => {
            format!("{own}. With {}, {}.", other.router, effect(entry, other))
        }
        _ => format!("{own}."),
    };
    Some(Fact::new("Router", text))
}

fn offload(entry: &impl Entry) -> Option<Fact> {
    let own = entry.estimate().deployment.offload;
    let size =
        |offload: Bytes| format!("{} GiB of host memory for each GPU", grouped(offload.gib()));
    let mut others = entry.estimate().comparisons.iter();
    let held = entry.estimate().conversations_held;
    let adds_no_room = held.is_some_and(|[on_gpus, in_all]| in_all <= on_gpus);
    let text = match others.find(|other| other.offload != own) {
        _ if own > Bytes::ZERO && adds_no_room => format!(
            "{}. That adds no room: the host repeats what the GPU's cache holds, and is no larger.",
            size(own)
        ),
        Some(other) if own > Bytes::ZERO => {
            format!("{}. Without it, {}.", size(own), effect(entry, other))
        }
        Some(other) if is_worthwhile(entry, other) => format!(
            "None. With {} (--offload-gib {}), {}.",
            size(other.offload),
            other.offload.gib(),
            effect(entry, other)
        ),
        Some(other) => format!("None, and {} would gain nothing.", size(other.offload)),
        None if own > Bytes::ZERO => format!("{}.", size(own)),
        None => "None.".into(),
    };
    Some(Fact::new("Offload", text))
}

/// The published runs offload plain attention, in one pool, to a host that is written through.
fn unchecked(entry: &impl Entry) -> Option<Fact> {
    let deployment = &entry.estimate().deployment;
    let engine = &deployment.engine;
    let is_hybrid = deployment.model.traits().has(BlockTrait::Recurrent);
    let gaps = [
        (engine.cache.offload.writes_back).then(|| format!("on {}", engine.title)),
        is_hybrid.then(|| "for recurrent layers".to_owned()),
        (deployment.prefill.is_some()).then(|| "under disaggregation".to_owned()),
    ];
    let gaps = Vec::from_iter(gaps.into_iter().flatten());
    let text = format!(
        "No measured run checks offload {}. Benchmark it before you rely on it.",
        gaps.join(", or ")
    );
    (deployment.offload > Bytes::ZERO && !gaps.is_empty())
        .then(|| Fact::new("Unchecked", text).caution(true))
}

fn is_worthwhile(entry: &impl Entry, other: &Comparison) -> bool {
    let estimate = entry.estimate();
    let computed = |outcome: &Outcome| 1.0 - outcome.reuse.hit_rate;
    let saves_work =
        computed(&other.outcome) < computed(&estimate.outcome) * (1.0 - 3.0 * WORTHWHILE);
    match other.resized {
        Some(Resized::Never) => false,
        Some(Resized::To { gpus, load }) => {
            let each = |load: Load, gpus: u32| amount(load) / f64::from(gpus);
            saves_work
                || each(load, gpus) > each(estimate.load, entry.bill().gpus) * (1.0 + WORTHWHILE)
        }
        None => saves_work,
    }
}

/// "the same workers would hit 40.0% and serve ...; this layout would need 64 GPUs, not 24"
fn effect(entry: &impl Entry, other: &Comparison) -> String {
    let (estimate, outcome) = (entry.estimate(), &other.outcome);
    let targets = &estimate.targets;
    let [ttft, tpot] = [&outcome.ttft, &outcome.tpot].map(|spread| {
        let at = targets.percentile.and_then(|at| spread.percentile(at));
        duration(at.unwrap_or(spread.mean))
    });
    let tokens = figure(outcome.output_tokens_per_s.0);
    let result = match outcome.overloaded {
        true => format!("be overloaded at {tokens} tokens/s"),
        false => {
            let statistic = phrases::statistic(targets);
            let tpot = has_tpot(estimate).then(|| format!(" and TPOT of {tpot}"));
            let tpot = tpot.unwrap_or_default();
            format!("serve {tokens} tokens/s at a {statistic} TTFT of {ttft}{tpot}")
        }
    };
    let own = entry.bill().gpus;
    let resized = other.resized.map(|resized| match resized {
        Resized::Never => "no number of them was found to meet the targets".into(),
        Resized::To { load, .. } if load != estimate.load => format!(
            "within the targets they would carry {}, which is {}",
            phrases::load(load),
            phrases::change(amount(estimate.load), amount(load))
        ),
        Resized::To { gpus, .. } if gpus == own => "this layout would need as many GPUs".into(),
        Resized::To { gpus, .. } => format!(
            "this layout would need {}, not {}",
            count(gpus, "GPU"),
            grouped(own)
        ),
    });
    format!(
        "the same workers would hit {} and {result}{}",
        rate(outcome.reuse.hit_rate),
        resized.map(|text| format!("; {text}")).unwrap_or_default()
    )
}

fn cut(entry: &impl Entry) -> Option<Fact> {
    let estimate = entry.estimate();
    let context = estimate.traffic.conversations?.context;
    let share = estimate
        .outcome
        .reuse
        .cut_share
        .filter(|&share| share > 0.0)?;
    let text = format!(
        "{} of conversations would outgrow the context of {} tokens, and are ended there.",
        fine_percent(share),
        grouped(context)
    );
    Some(Fact::new("Cut short", text).caution(true))
}
