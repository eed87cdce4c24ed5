//! How far a running deployment is from the best, and which changes would close the gap.

mod capacity;
mod changes;
mod observed;
mod proposals;
mod running;
mod scrape;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use changes::{Change, Kind};
pub use observed::Comparison;
pub use running::Running;

use self::capacity::{Judge, tokens};
use self::changes::Weigher;
use self::scrape::Observed;
use crate::command::{Command, Pasted, Reading, Unmodelled};
use crate::deployment::PrefixCache;
use crate::error::{Error, Result};
use crate::predict::Estimate;
use crate::predict::keys::has_state;
use crate::questions::Infeasible;
use crate::ranges::Calibration;
use crate::resolve::Library;
use crate::scenario::{Scenario, Task, missing, refuse_if};
use crate::search::Target;
use crate::serving::{Load, Targets};
use crate::text::{grouped, percent, significant};
use crate::units::{Bytes, PerSecond, Seconds};

pub struct Review {
    /// As it was given, with the traffic of the scrapes.
    pub scenario: Scenario,
    /// Today's deployment under today's load.
    pub current: Estimate,
    pub commands: Vec<Command>,
    /// What gains are measured against: the same at the most load that meets the targets, if any does.
    pub baseline: Estimate,
    pub baseline_meets_targets: bool,
    /// No target was given, so the targets are today's latencies.
    pub holds_latency: bool,
    /// The largest gain first.
    pub changes: Vec<Change>,
    /// The best deployment on these GPUs, whether or not it gains.
    pub best: Option<Change>,
    /// What was tried and gains nothing.
    pub without_gain: Vec<String>,
    pub unmodelled: Vec<Unmodelled>,
    pub comparison: Option<Comparison>,
    /// Learned from the scrapes.
    pub calibration: Option<Arc<Calibration>>,
    /// What had to be assumed, each in a sentence.
    pub notes: Vec<String>,
}

/// A command that cannot serve the traffic on the GPU is an answer too.
pub fn review(
    running: &Running,
    given: &Scenario,
    library: &Library,
    warn: &mut dyn FnMut(String),
) -> Result<std::result::Result<Review, Infeasible>> {
    given.check_keys(Task::Review)?;
    let (inputs, version) = (library.inputs(), given.engine_version.as_deref());
    let pasted = Pasted::read(&running.texts(inputs)?, &running.configs, version, inputs)?;
    if given.gpu.is_empty() {
        return Err(missing("gpu"));
    }
    let mut scenario = given.clone();
    let (mut reading, comparison) = if running.metrics.is_empty() {
        refuse_if(
            running.interval.is_some(),
            "`interval` is the time between two scrapes, so it needs `metrics`",
        )?;
        (Reading::of(&pasted, given, library)?, None)
    } else {
        let observed = Observed::read(&running.metrics, pasted.commands[0].engine, inputs)?;
        let (reading, comparison) =
            observed::compare(&pasted, observed, running.interval, &mut scenario, library)?;
        (reading, Some(comparison))
    };
    (reading
        .question
        .scenario
        .check_for(Task::Review, library)?
        .into_iter())
    .for_each(&mut *warn);
    if let Some(why) = check(&mut reading, comparison.is_some())? {
        return Ok(Err(why));
    }
    let unmodelled = reading.unmodelled()?;
    // A flag that holds JSON is listed once for each of its keys.
    let mut unknown = Vec::from_iter(unmodelled.iter().filter_map(|each| each.unknown.clone()));
    unknown.dedup();
    unknown.into_iter().for_each(&mut *warn);

    let (calibration, load) = match &comparison {
        Some(comparison) => observed::calibrate(&mut reading, comparison)?,
        None => (None, reading.question.pinned_load()?),
    };
    let (has_load, has_targets) = (scenario.gives_load(), scenario.gives_target());
    if !has_load && !has_targets {
        warn("no `concurrency`, `request_rate` or target is given, so this holds the latency of one user".into());
    }
    // As in `recommend`, a percentile is about open arrivals unless users are given.
    let is_open = !has_load && has_targets && scenario.targets.percentile.is_some();
    let load = if is_open {
        Load::Rate(PerSecond(1.0))
    } else {
        load
    };
    let today = reading.question.estimate(&reading.deployment, load)?;
    let holds_latency = !has_targets && !today.outcome.overloaded;
    let judge = Judge {
        targets: if holds_latency {
            latencies_of(&today)
        } else {
            scenario.targets
        },
        method: None,
    };
    let at_targets = [judge.capacity(&reading, load), judge.at(&reading, load)];
    let at_targets = at_targets
        .into_iter()
        .flatten()
        .max_by(|a, b| tokens(a).total_cmp(&tokens(b)));
    let baseline = at_targets
        .clone()
        .or(judge.estimate(&reading, load))
        .unwrap_or(today.clone());
    let current = at_targets
        .clone()
        .filter(|_| !has_load && has_targets)
        .unwrap_or(today);

    let weigher = Weigher {
        now: &reading,
        judge,
        baseline: &baseline,
        library,
    };
    let (mut changes, without_gain) = weigher.single_changes()?;
    let redeployments = redeployments(&weigher, given, &changes)?;
    let all = changes.iter().chain(&redeployments);
    let best = all.max_by(|a, b| a.gain.total_cmp(&b.gain)).cloned();
    changes.extend(
        redeployments
            .into_iter()
            .filter(|change| weigher.is_worthwhile(change)),
    );
    changes.sort_by(|a, b| b.gain.total_cmp(&a.gain));
    changes.truncate(scenario.top.map_or(usize::MAX, |top| top as usize));

    let mut notes = [reading.notes.clone(), reading.assumptions()].concat();
    notes.extend(load_notes(&reading, &current, &baseline, holds_latency));
    notes.extend(shorter_context(&reading, &changes));
    let drafts = |change: &&Change| change.estimate.deployment.draft_tokens > 0;
    let assumed = changes
        .iter()
        .find(drafts)
        .filter(|_| reading.question.traffic.accept_rate.is_none());
    notes.extend(assumed.and_then(|change| change.estimate.traffic.accept_rate).map(|rate| {
        format!("Rows that speculate take {} of drafts to be accepted; `accept_rate` gives your own share.", percent(rate))
    }));
    let is_open_to_all = |change: &Change| !change.commands[0].has_api_key();
    if reading.commands[0].has_api_key() && changes.iter().any(is_open_to_all) {
        let note = "A row on another engine has no flag for today's API key; put it behind a proxy that checks one.";
        notes.push(note.into());
    }
    Ok(Ok(Review {
        scenario,
        current,
        baseline_meets_targets: at_targets.is_some(),
        baseline,
        holds_latency,
        changes,
        best,
        without_gain,
        unmodelled,
        comparison,
        calibration,
        notes,
        commands: reading.commands,
    }))
}

/// A server that was scraped does run, whatever the release's rules say.
fn check(reading: &mut Reading, was_scraped: bool) -> Result<Option<Infeasible>> {
    let (deployment, traffic) = (&reading.deployment, &reading.question.traffic);
    let (used, budget) = (deployment.gpus(), reading.question.scenario.gpus);
    if let Some(budget) = budget.filter(|budget| *budget < used) {
        return Err(Error::input(format!(
            "the deployment takes {used} GPUs, but `gpus` is {budget}"
        )));
    }
    if !was_scraped && let Err(broken) = deployment.check_legal(traffic) {
        return Err(Error::input(broken.detail).at("in the command"));
    }
    let Err(broken) = deployment.check(traffic) else {
        return Ok(None);
    };
    let has_cache = deployment
        .workers()
        .all(|worker| worker.memory(traffic).cache > Bytes::ZERO);
    if has_cache && deployment.check_context(traffic).is_ok() {
        reading.notes.push(format!(
            "This command is not expected to start: {}.",
            broken.detail
        ));
        return Ok(None);
    }
    // What had to be assumed may be the cause.
    let mut remedy = reading.notes.clone();
    remedy.push("Check `gpu`, `weights` and the traffic. `inferplan recommend` searches for a deployment that fits.".into());
    Ok(Some(Infeasible {
        limit: format!("This deployment cannot run: {}.", broken.detail),
        remedy: Some(remedy.join(" ")),
        ..Infeasible::default()
    }))
}

/// Today's TTFT and TPOT as targets, rounded up to four digits.
fn latencies_of(today: &Estimate) -> Targets {
    let hold = |targets: Targets, target: Target| {
        let ms = target.achieved(&targets, &today.outcome).ms();
        target.set(
            targets,
            (ms > 0.0).then(|| Seconds::from_ms(significant(ms * 1.0005, 4))),
        )
    };
    [Target::Ttft, Target::Tpot]
        .into_iter()
        .fold(today.targets, hold)
}

/// The best deployment, and the best of today's number types if the first may cost quality.
fn redeployments(weigher: &Weigher, given: &Scenario, singles: &[Change]) -> Result<Vec<Change>> {
    let now = weigher.now;
    let mut kept = vec![
        "model",
        "like",
        "drafter",
        "engine_version",
        "trust_remote_code",
        "stream_interval",
        "state_dtype",
        "offload_gib",
    ];
    // A calibration says nothing of another engine, which would gain or lose by escaping it.
    if given.is_set("engine") || now.question.predictor.calibration.is_some() {
        kept.push("engine");
    }
    // Real prompts share more than a scenario says, and without states the cache costs nothing.
    if now.deployment.prefix_cache == Some(PrefixCache::On) && !has_state(&now.deployment) {
        kept.push("prefix_cache");
    }
    if given.is_set("max_context")
        || now.deployment.max_context < Some(now.deployment.model.max_context)
    {
        kept.push("max_context");
    }
    let best = weigher.best_deployment(Kind::Best, &kept, singles)?;
    if best.as_ref().is_none_or(|best| !best.may_cost_quality) {
        return Ok(Vec::from_iter(best));
    }
    kept.extend(["weights", "kv"]);
    let alike = weigher.best_deployment(Kind::BestOfSameTypes, &kept, singles)?;
    Ok(best.into_iter().chain(alike).collect())
}

/// A redeployment may gain by refusing long requests that today's deployment serves.
fn shorter_context(reading: &Reading, changes: &[Change]) -> Vec<String> {
    let note = |(rank, change): (usize, &Change)| {
        let today = reading.deployment.max_context?;
        let own = change.estimate.deployment.max_context?;
        (own < today).then(|| {
            format!(
                "Row {rank} refuses requests above {} tokens; --max-context {today} keeps today's limit.",
                grouped(own)
            )
        })
    };
    (1..).zip(changes).filter_map(note).collect()
}

fn load_notes(
    reading: &Reading,
    current: &Estimate,
    baseline: &Estimate,
    holds_latency: bool,
) -> impl Iterator<Item = String> {
    let running = current.outcome.running.max(baseline.outcome.running);
    let graphs = reading.graph_requests.filter(|most| *most < running).map(|most| {
        format!("Batches reach {} requests, but CUDA graphs cover only {}. Larger ones run without a graph, which is slower and is not modelled.", grouped(running), grouped(most))
    });
    let limit = reading.deployment.worker().pinned_running();
    let queues = holds_latency
        && limit.is_some_and(|limit| limit <= current.outcome.running)
        && current.outcome.ttft.mean > current.outcome.e2e.mean * 0.2;
    let queues = queues.then(|| "Requests queue behind the running limit. A higher one would raise TPOT, which is held; give `tpot` to see what that would gain.".to_owned());
    graphs.into_iter().chain(queues)
}
