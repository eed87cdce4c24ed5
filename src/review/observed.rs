//! Takes the traffic from what was observed, and calibrates on the latency.

use std::sync::Arc;

use super::scrape::Observed;
use crate::command::{Pasted, Reading};
use crate::error::{Error, Result};
use crate::predict::Estimate;
use crate::predict::keys::has_state;
use crate::ranges::Calibration;
use crate::resolve::Library;
use crate::scenario::{Scenario, refuse_if};
use crate::serving::Load;
use crate::text::{figure, grouped, percent, significant};
use crate::units::{PerSecond, Seconds};

/// Keys by which the user describes how prompts are reused.
const REUSE: &[&str] = &["trace", "shared_prefix_tokens", "turns"];

/// The scrapes beside what was predicted without them.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub observed: Observed,
    /// Over all workers.
    pub rate: Option<PerSecond>,
    pub cache_tokens: Option<f64>,
    pub predicted: Estimate,
    /// The traffic's shared prefix was set to give the observed hit rate, which is so no prediction.
    pub copies_hit_rate: bool,
}

impl Comparison {
    /// The mean number of requests in flight, by Little's law.
    pub fn in_flight(&self) -> Option<f64> {
        Some(self.rate?.0 * self.observed.e2e?.0)
    }
}

/// Reads the commands under the observed traffic. Keys that the scenario gives win over the scrapes.
pub fn compare(
    pasted: &Pasted,
    observed: Observed,
    interval: Option<Seconds>,
    given: &mut Scenario,
    library: &Library,
) -> Result<(Reading, Comparison)> {
    refuse_if(
        given.is_set("turns") && !given.is_set("input_tokens"),
        "`turns` needs `input_tokens`, the first prompt; scrapes give only the mean of all prompts",
    )?;
    let lengths = [
        ("input_tokens", observed.input_tokens),
        ("output_tokens", observed.output_tokens),
    ];
    for (key, mean) in lengths {
        if let Some(mean) = mean.filter(|_| !given.is_set(key) && !given.is_set("trace")) {
            set(given, key, mean.round().max(1.0))?;
        }
    }
    let hit_rate = observed
        .hit_rate
        .filter(|_| !REUSE.iter().any(|key| given.is_set(key)));
    if let Some((share, input)) = hit_rate
        .zip(given.input_tokens)
        .filter(|(share, _)| *share > 0.0)
    {
        set(
            given,
            "shared_prefix_tokens",
            (share * f64::from(input)).round(),
        )?;
    }
    let first = Reading::of(pasted, given, library)?;
    let drafts = first.deployment.draft_tokens;
    if let Some(tokens) = observed
        .tokens_per_step
        .filter(|_| drafts > 0 && !given.is_set("accept_rate"))
    {
        set(
            given,
            "accept_rate",
            significant(accept_rate(tokens, drafts), 3),
        )?;
    }
    // A scrape is of one server, and the others are taken to get as much.
    let servers = f64::from(first.deployment.pool.workers / first.replicas);
    let scale = (servers / f64::from(observed.servers)).max(1.0);
    let rate =
        interval.map(|interval| PerSecond(significant(observed.requests * scale / interval.0, 4)));
    let mut notes = Vec::new();
    let commands = Vec::from_iter(pasted.commands.iter().map(ToString::to_string)).join(" ");
    if (observed.model.as_ref()).is_some_and(|name| !commands.contains(name.as_str())) {
        notes.push(
            "The scrapes' `model_name` is not in the command; check that they are of this server."
                .to_owned(),
        );
    }
    if scale > 1.0 {
        notes.push(format!("The scrapes cover {} of {servers} servers, so the load is taken to be {} times theirs.", observed.servers, figure(scale)));
    }
    match rate {
        _ if given.gives_load() => {}
        // Its rate is then its capacity, at which no queue is steady.
        _ if observed.waiting > observed.running.max(1.0) => {
            let users = ((observed.running + observed.waiting) * scale).round();
            notes.push(format!("More requests wait than run, so the load is taken as the {} in flight, and not as a rate.", grouped(users)));
            set(given, "concurrency", users)?;
        }
        Some(rate) => set(given, "request_rate", rate.0)?,
        None => {
            return Err(Error::input(
                "`interval` is missing; give the time between the scrapes, such as --interval 5m",
            ));
        }
    }
    let mut reading = Reading::of(pasted, given, library)?;
    reading.notes.extend(notes);
    let deployment = &reading.deployment;
    let comparison = Comparison {
        rate,
        // A hybrid's blocks are larger than the label says.
        cache_tokens: (observed.cache_tokens)
            .or(observed.tokens_in_blocks.filter(|_| !has_state(deployment))),
        predicted: (reading.question).estimate(deployment, reading.question.pinned_load()?)?,
        copies_hit_rate: hit_rate.is_some(),
        observed,
    };
    reading.notes.extend(remarks(&comparison));
    Ok((reading, comparison))
}

fn set(scenario: &mut Scenario, key: &str, value: f64) -> Result<()> {
    (scenario.set(key, &value.to_string())).map_err(|error| error.at("from the scrapes"))
}

/// The chance for each next draft token at which a step gives this many tokens.
pub(super) fn accept_rate(tokens_per_step: f64, drafts: u32) -> f64 {
    let tokens = |rate: f64| {
        (0..=drafts)
            .map(|accepted| rate.powi(accepted as i32))
            .sum::<f64>()
    };
    let rates = (0..=1000).map(|step| f64::from(step) / 1000.0);
    rates
        .take_while(|rate| tokens(*rate) <= tokens_per_step + 1e-9)
        .last()
        .unwrap_or(0.0)
}

fn remarks(comparison: &Comparison) -> impl Iterator<Item = String> {
    /// More than start-up logs differ from their predictions.
    const FAR: f64 = 0.15;
    /// A factor well outside the range of a TPOT.
    const FAR_TIMES: f64 = 1.5;
    let (observed, predicted) = (&comparison.observed, &comparison.predicted);
    let tpot = observed.tpot.filter(|_| !predicted.outcome.overloaded);
    let tpot = tpot.map(|tpot| tpot.0 / predicted.outcome.tpot.mean.0);
    let tpot = tpot.filter(|times| times.is_finite() && times.max(times.recip()) > FAR_TIMES).map(|times| {
        format!("The observed TPOT is {} times the predicted one, so the gains rest on a large correction. Check `interval`, `gpu` and what is not modelled.", figure(times))
    });
    let cache = comparison
        .cache_tokens
        .map(|tokens| predicted.cache_tokens / tokens - 1.0);
    let cache = cache.filter(|error| error.abs() > FAR && !has_state(&predicted.deployment)).map(|error| {
        format!("The predicted cache is {} {} than the server's, which is not calibrated; check `gpu`, `weights` and `kv`.", percent(error.abs()), if error > 0.0 { "larger" } else { "smaller" })
    });
    let prefix = (comparison.copies_hit_rate && predicted.traffic.shares_prefixes()).then(|| {
        "The observed hits are modelled as one prefix that all prompts share, which takes little cache. If they come from conversations, give `turns` or a `trace`.".to_owned()
    });
    let preempted = observed.preemptions.filter(|count| *count > 0.0);
    let preempted = preempted.map(|count| {
        format!(
            "The server preempted {} requests, so its cache was full at times.",
            grouped(count)
        )
    });
    [tpot, cache, prefix, preempted].into_iter().flatten()
}

/// Calibrates the reading's predictor. Returns the load to hold, which is a number of users if the
/// deployment still cannot be predicted to keep up with the observed rate.
pub fn calibrate(
    reading: &mut Reading,
    comparison: &Comparison,
) -> Result<(Option<Arc<Calibration>>, Load)> {
    let (observed, load) = (&comparison.observed, comparison.predicted.load);
    let users = comparison
        .in_flight()
        .map(|users| Load::Concurrency((users.round() as u32).max(1)));
    // An overloaded prediction has no latency to compare.
    let fitted = users
        .filter(|_| comparison.predicted.outcome.overloaded)
        .unwrap_or(load);
    // A decode worker's clock starts once the prompt is done.
    let ttft = observed
        .ttft
        .filter(|_| reading.deployment.prefill.is_none());
    let calibration = crate::accuracy::calibrate_on_means(
        &reading.question,
        &reading.deployment,
        fitted,
        ttft,
        observed.tpot,
    );
    let calibration = match calibration {
        Ok((calibration, remark)) => {
            reading
                .notes
                .extend(remark.map(|remark| format!("{remark}.")));
            Arc::new(calibration)
        }
        Err(Error::BadInput(cause)) => {
            reading
                .notes
                .push(format!("Nothing is calibrated: {cause}."));
            return Ok((None, load));
        }
        Err(error) => return Err(error),
    };
    let question = &mut reading.question;
    question.predictor.calibration = Some(calibration.clone());
    if fitted != load
        && question
            .estimate(&reading.deployment, load)?
            .outcome
            .overloaded
    {
        reading.notes.push("The server is at its capacity, so the load is taken as the requests in flight, and not as a rate.".into());
        return Ok((Some(calibration), fitted));
    }
    Ok((Some(calibration), load))
}
