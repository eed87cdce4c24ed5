//! What stops a winner from taking more load.

use crate::error::Result;
use crate::predict::Estimate;
use crate::search::{
    Demand, Evaluator, Fidelity, MAX_SEARCHED_USERS, RATES, Solution, TOLERANCE, Target, amount,
    max_load, rate, routed,
};
use crate::serving::{Load, Outcome, Targets};
use crate::text::{figure, grouped, percent};
use crate::units::Seconds;

pub fn describe(evaluator: &Evaluator, winner: &Solution) -> Result<String> {
    if !matches!(evaluator.goal.demand, Demand::MaxRate | Demand::MaxUsers) {
        let most = max_load(evaluator, winner, Fidelity::Fine);
        return Ok(
            match most.filter(|most| amount(most.load) > amount(winner.load)) {
                Some(most) => format!(
                    "The load is given; this deployment would carry up to {}.",
                    in_words(most.load)
                ),
                None => "The load is given, and this deployment would carry no more.".to_owned(),
            },
        );
    }
    let ranks = winner.candidate.ranks(winner.counts);
    // The routed search stops within a few steps of the edge.
    let steps = if routed::is_routed(evaluator.question) {
        6
    } else {
        1
    };
    let next = match winner.load {
        Load::Concurrency(users) => {
            Load::Concurrency(users + ranks * (1 + users / ranks * (steps - 1) / 200))
        }
        Load::Rate(own) => rate(RATES.index(own.0) + steps),
    };
    let estimate = winner.estimate(evaluator.question, next)?;
    let misses = |own: &Estimate| {
        Target::ALL
            .iter()
            .any(|target| target.is_missed(&own.targets, &own.outcome))
    };
    let late_class = estimate.by_class().find(|(_, own)| misses(own));
    let late_class = late_class.map(|(class, own)| (format!(" of `{}`", class.name), own));
    let Estimate {
        outcome,
        uncertainty,
        ..
    } = estimate;
    let (targets, at) = (&evaluator.goal.targets, in_words(next));
    let in_flight = evaluator.question.traffic.without_pauses(next, &outcome);
    let worker = winner.candidate.decode;
    let running_limit = worker.prepared.policy.max_running;
    let holder = if worker.layout.dp > 1 {
        "attention-DP rank"
    } else {
        "worker"
    };
    let (whose, targets, judged) = match &late_class {
        Some((whose, own)) => (&**whose, &own.targets, &own.outcome),
        None => ("", targets, &outcome),
    };
    let missed = Target::ALL
        .into_iter()
        .find(|target| target.is_missed(targets, judged));
    Ok(if let Some(limit) = front_end_limit(&outcome) {
        limit
    } else if outcome.overloaded {
        format!("Capacity limits it: at {at} its queue would grow without end.")
    } else if !winner.candidate.fits(
        winner.counts,
        in_flight,
        outcome.e2e.mean - outcome.ttft.mean,
    ) && worker.max_requests < running_limit
    {
        format!(
            "Memory limits it: the cache of each {holder} holds {} requests at their full length.",
            grouped(worker.max_requests)
        )
    } else if matches!(in_flight, Load::Concurrency(users) if users / ranks > running_limit) {
        format!(
            "`max_running` limits it: each {holder} runs at most {} requests at once.",
            grouped(running_limit)
        )
    } else if matches!(next, Load::Concurrency(users) if users / ranks > MAX_SEARCHED_USERS) {
        format!(
            "The search stops at {} users on each {holder}.",
            grouped(MAX_SEARCHED_USERS)
        )
    } else if let Some(target) = missed {
        let (achieved, limit) = (
            target.achieved(targets, judged),
            target.of(targets).unwrap_or_default(),
        );
        let by = if in_ms(achieved) == in_ms(limit) {
            "just over".to_owned()
        } else {
            format!("{}, over", in_ms(achieved))
        };
        format!(
            "The {} target{whose} limits it: at {at}, {} would be {by} {}.",
            target.name(),
            statistic(target, targets),
            in_ms(limit)
        )
    } else if let Some((confidence, _)) = targets
        .confidence
        .zip(uncertainty.meet_probability)
        .filter(|(asked, chance)| chance < asked)
    {
        format!(
            "Confidence limits it: at {at}, the chance of meeting the targets falls below {}.",
            percent(confidence)
        )
    } else if winner.is_backed_off {
        format!(
            "The targets limit it: the solver allows more users, but in the simulation they miss a target by over {}.",
            percent(TOLERANCE)
        )
    } else if matches!(next, Load::Rate(_)) {
        // The rate was set under the median of several seeds, and this one is luckier.
        format!("The targets limit it: at {at}, about half of simulated runs would miss one.")
    } else {
        format!("Throughput peaks here: {at} would serve no more tokens.")
    })
}

pub fn front_end_limit(outcome: &Outcome) -> Option<String> {
    outcome.is_front_end_bound().then(|| {
        format!(
            "The engine's front end limits it, not the GPU: it handles at most {} requests/s. That \
             figure is fitted, and depends on your CPU.",
            figure(outcome.front_end_capacity.0)
        )
    })
}

pub fn in_words(load: Load) -> String {
    match load {
        Load::Concurrency(users) => format!("a concurrency of {}", grouped(users)),
        Load::Rate(rate) => format!("{} requests/s", rate.0),
    }
}

pub fn in_ms(time: Seconds) -> String {
    let digits = figure(time.ms());
    let digits = if digits.contains('.') {
        digits.trim_end_matches('0').trim_end_matches('.')
    } else {
        &digits
    };
    format!("{digits} ms")
}

/// Such as "mean TPOT" or "p99 TTFT".
pub fn statistic(target: Target, targets: &Targets) -> String {
    match targets.percentile {
        Some(percent) => format!("p{percent} {}", target.name()),
        None => format!("mean {}", target.name()),
    }
}
