//! What stops a winner from taking more load.

use super::goal::{Demand, Found, amount};
use super::judge::{Judge, Target};
use super::ladder::RATES;
use super::settle::Care;
use super::throughput::rate;
use super::users::SEARCHED_USERS;
use crate::error::Result;
use crate::predict::Estimate;
use crate::serving::{Load, Targets};
use crate::text::{figure, grouped, percent};
use crate::units::Seconds;

pub fn describe(judge: &Judge, winner: &Found) -> Result<String> {
    if judge.goal.demand != Demand::MostRate && !judge.goal.searches_users() {
        let most = judge.most_load_from_afar(winner, Care::Fine);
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
    let trial = judge.trial(&winner.candidate, winner.counts);
    let next = match winner.load {
        Load::Concurrency(users) => Load::Concurrency(users + trial.ranks()),
        Load::Rate(own) => rate(RATES.rung(own.0) + 1),
    };
    let Estimate {
        outcome,
        uncertainty,
        ..
    } = winner.estimate(judge.question, next)?;
    let (targets, at) = (&judge.goal.targets, in_words(next));
    let side = winner.candidate.side;
    let running_limit = side.prepared.policy.max_running;
    let holder = if side.layout.dp > 1 {
        "attention-DP rank"
    } else {
        "worker"
    };
    let missed = Target::ALL
        .into_iter()
        .find(|target| target.is_missed(targets, &outcome));
    Ok(if outcome.overloaded {
        format!("Capacity limits it: at {at} its queue would grow without end.")
    } else if !trial.fits(next, outcome.e2e.mean - outcome.ttft.mean) && side.room < running_limit {
        format!(
            "Memory limits it: the cache of each {holder} holds {} requests at their full length.",
            grouped(side.room)
        )
    } else if matches!(next, Load::Concurrency(users) if users / trial.ranks() > running_limit) {
        format!(
            "The running limit binds: each {holder} runs at most {} requests at once.",
            grouped(running_limit)
        )
    } else if matches!(next, Load::Concurrency(users) if users / trial.ranks() > SEARCHED_USERS) {
        format!(
            "The search stops at {} users on each {holder}.",
            grouped(SEARCHED_USERS)
        )
    } else if let Some(target) = missed {
        let (achieved, limit) = (
            target.achieved(targets, &outcome),
            target.of(targets).unwrap_or_default(),
        );
        let by = if in_ms(achieved) == in_ms(limit) {
            "just over".to_owned()
        } else {
            format!("{}, over", in_ms(achieved))
        };
        format!(
            "The {} target limits it: at {at}, {} would be {by} {}.",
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
    } else if matches!(next, Load::Rate(_)) {
        // The rate was set under the median of several seeds, and this one is luckier.
        format!("The targets limit it: at {at}, about half of simulated runs would miss one.")
    } else {
        format!("Throughput peaks here: {at} would serve no more tokens.")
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
