//! Other choices than the winner, each in a line that says what it gains or loses.

use super::phrases::{self, change, count};
use super::{Block, Fact, Section, cautions};
use crate::deployment::Serving;
use crate::questions::{Alternatives, CONFIDENT, leaves_out_speculation};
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
    pub fn compare(self, winner: &impl Entry, other: &impl Entry) -> String {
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
        let deployment = &estimate.deployment;
        let mut text = format!(
            "{}: {}",
            self.compare(winner, other),
            phrases::label(deployment)
        );
        let won = &winner.estimate().deployment;
        if won.other_prefill_gpu().is_some() && deployment.other_prefill_gpu().is_none() {
            // It has only its own type's budget, which may be most of the difference.
            text += &format!(" on {} {}", other.bill().gpus, phrases::gpu(deployment));
        } else if phrases::gpu(deployment) != phrases::gpu(won) {
            text += &format!(" on {}", phrases::gpu(deployment));
        }
        if estimate.load != winner.estimate().load {
            let load = phrases::short_load(estimate.load);
            text += &format!(", {} tokens/s at {load}", phrases::throughput(estimate));
        }
        text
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
    let mut facts = Vec::new();
    let mut add = |label: &str, text: &str| facts.push(Fact::new(label, phrases::sentence(text)));

    let chance = estimate.uncertainty.meet_probability;
    let is_risky = chance.is_some_and(|chance| chance < CONFIDENT);
    if is_risky && let Some(other) = others.confident.as_deref() {
        add("90% sure", &describe(other));
    }
    let was_searched = scenario.serving.len() != 1 && scenario.prefill_key().is_none();
    match (
        estimate.deployment.serving(),
        others.other_serving.as_deref(),
    ) {
        (Serving::Disaggregated, Some(other)) => add("Single pool", &describe(other)),
        (Serving::Disaggregated, None) if was_searched => add("Single pool", "None is feasible"),
        (Serving::Aggregated, Some(other)) => add("Disaggregated", &describe(other)),
        (_, None) => {}
    }
    if leaves_out_speculation(scenario, &estimate.deployment.model, &estimate.traffic) {
        let gain = match others.speculative.as_deref() {
            None => "No gain on this layout".into(),
            Some(other) => {
                let drafts = count(other.estimate().deployment.draft_tokens, "draft token");
                format!(
                    "{} or better, with {drafts}",
                    objective.compare(winner, other)
                )
            }
        };
        let rate = percent(estimate.deployment.model.typical_accept_rate());
        let text = format!("{gain}, assuming {rate} acceptance (--accept-rate typical)");
        add("Speculation", &text);
    }
    if let Some(other) = others.explored.as_deref() {
        add("Unproven", &unproven(objective, winner, other));
    }
    Section::new("Alternatives", Block::facts(facts))
}

pub fn unproven(objective: Objective, winner: &impl Entry, other: &impl Entry) -> String {
    let lack = cautions::lack_of_runs(&other.estimate().deployment.unbacked_kinds());
    let gain = objective.describe(winner, other);
    format!("{gain}. It needs a benchmark, as {lack} (--explore).")
}
