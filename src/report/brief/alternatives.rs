//! Other choices than the winner, each in a line that says what it gains or loses.

use super::phrases::{self, change, count};
use super::{Block, Fact, Section, cautions};
use crate::deployment::Serving;
use crate::questions::{ASSUMED_ACCEPT_RATE, Alternatives, CONFIDENT, leaves_out_speculation};
use crate::report::rows::Entry;
use crate::scenario::{RankBy, Scenario};
use crate::text::percent;

/// What a search ranks by.
#[derive(Clone, Copy, PartialEq)]
pub enum Objective {
    Throughput,
    FewestGpus,
    TokenCost,
    HourlyCost,
}

impl Objective {
    pub fn of(scenario: &Scenario) -> Self {
        let loads = scenario.concurrency.len() + scenario.request_rate.len();
        let mut swept = scenario.vary.iter().map(|axis| axis.key);
        if scenario.rank_by == Some(RankBy::Cost) {
            Self::TokenCost
        } else if loads == 1 || swept.any(|key| matches!(key, "concurrency" | "request_rate")) {
            Self::FewestGpus
        } else {
            Self::Throughput
        }
    }

    /// How `other` compares with the winner, as in "4% less throughput".
    pub fn gap(self, winner: &impl Entry, other: &impl Entry) -> String {
        let (best, bill) = (winner.bill(), other.bill());
        let (won, lost) = (&winner.estimate().outcome, &other.estimate().outcome);
        let per_token = best.per_million().zip(bill.per_million());
        match (self, per_token, best.per_hour().zip(bill.per_hour())) {
            (Self::TokenCost, Some((best, cost)), _) => {
                format!("{} cost a token", change(best, cost))
            }
            (Self::HourlyCost, _, Some((best, cost))) if best != cost => {
                format!("{} cost", change(best.0, cost.0))
            }
            (Self::Throughput | Self::TokenCost, ..) => {
                let change = change(won.output_tokens_per_s.0, lost.output_tokens_per_s.0);
                format!("{change} throughput")
            }
            _ if bill.gpus > best.gpus => count(bill.gpus - best.gpus, "more GPU"),
            _ if bill.gpus < best.gpus => count(best.gpus - bill.gpus, "fewer GPU"),
            _ => format!(
                "{} latency on as many GPUs",
                change(won.e2e.mean.0, lost.e2e.mean.0)
            ),
        }
    }

    /// "4% less throughput: sglang 1.0.1 4×tp2, fp8/fp8, 12,541 tokens/s for 380 concurrent users"
    pub fn describe(self, winner: &impl Entry, other: &impl Entry) -> String {
        let estimate = other.estimate();
        let (gap, label) = (
            self.gap(winner, other),
            phrases::label(&estimate.deployment),
        );
        let gpu = &estimate.deployment.pool.gpu;
        let site = (*gpu != winner.estimate().deployment.pool.gpu)
            .then(|| format!(" on {}", phrases::gpu(gpu)));
        let served = (estimate.load != winner.estimate().load).then(|| {
            let (tokens, load) = (
                phrases::throughput(estimate),
                phrases::short_load(estimate.load),
            );
            format!(", {tokens} tokens/s at {load}")
        });
        format!(
            "{gap}: {label}{}{}",
            site.unwrap_or_default(),
            served.unwrap_or_default()
        )
    }
}

pub fn section<E: Entry>(
    winner: &impl Entry,
    others: &Alternatives<E>,
    objective: Objective,
    scenario: &Scenario,
) -> Section {
    let describe = |other: &E| objective.describe(winner, other);
    let estimate = winner.estimate();

    let chance = estimate.uncertainty.meet_probability;
    let is_risky = chance.is_some_and(|chance| chance < CONFIDENT);
    let confident = others.confident.as_deref().filter(|_| is_risky);
    let confident = confident.map(describe);
    let was_searched = scenario.serving.len() != 1 && scenario.prefill_key().is_none();
    let serving = match (estimate.deployment.serving(), &others.other_serving) {
        (Serving::Disaggregated, Some(other)) => Some(("Single pool", describe(other) + ".")),
        (Serving::Disaggregated, None) => {
            was_searched.then(|| ("Single pool", "None is feasible.".into()))
        }
        (Serving::Aggregated, other) => {
            (other.as_deref()).map(|other| ("Disaggregated", describe(other) + "."))
        }
    };
    let speculative =
        leaves_out_speculation(scenario, &estimate.deployment.model, &estimate.traffic).then(
            || {
                let gain = others.speculative.as_deref().map_or(
                    "No gain on this layout".into(),
                    |other| {
                        let drafts = count(other.estimate().deployment.draft_tokens, "draft token");
                        format!("{} or better, with {drafts}", objective.gap(winner, other))
                    },
                );
                format!(
                    "{gain}, assuming {} acceptance (--accept-rate).",
                    percent(ASSUMED_ACCEPT_RATE)
                )
            },
        );
    let explored = others
        .explored
        .as_deref()
        .map(|other| unproven(objective, winner, other));
    let lines = [
        confident.map(|text| ("90% sure", text)),
        serving,
        speculative.map(|text| ("Speculation", text)),
        explored.map(|text| ("Unproven", text)),
    ];
    let facts = lines.into_iter().flatten();
    let facts = facts.map(|(label, text)| Fact::new(label, phrases::sentence(&text)));
    Section::new("Alternatives", Block::facts(facts))
}

pub fn unproven(objective: Objective, winner: &impl Entry, other: &impl Entry) -> String {
    let lack = cautions::lack_of_runs(&other.estimate().deployment.unbacked_kinds());
    let gain = objective.describe(winner, other);
    format!("{gain}. It needs a benchmark, as {lack} (--explore).")
}
