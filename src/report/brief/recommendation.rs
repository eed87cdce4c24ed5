//! The brief of a search for the best deployment.

use super::assurance::{self, COMFORTABLE, OPTIMUM_MISSES};
use super::listing::{Cell, Listing, Need};
use super::phrases::{self, change, count, fine_percent};
use super::{Bar, Bars, Block, Brief, Fact, Medium, Section, charts, detail};
use crate::deployment::Serving;
use crate::error::Result;
use crate::predict::Estimate;
use crate::questions::Recommendation;
use crate::rows::Bill;
use crate::scenario::{RankBy, Scenario};
use crate::text::grouped;

/// What a search ranks by.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Throughput,
    FewestGpus,
    Cost,
}

impl Goal {
    pub fn of(scenario: &Scenario) -> Self {
        let loads = scenario.concurrency.len() + scenario.request_rate.len();
        let mut swept = scenario.vary.iter().map(|axis| axis.key);
        if scenario.rank_by == Some(RankBy::Cost) {
            Self::Cost
        } else if loads == 1 || swept.any(|key| matches!(key, "concurrency" | "request_rate")) {
            Self::FewestGpus
        } else {
            Self::Throughput
        }
    }

    /// How `other` compares with the winner.
    fn gap(self, winner: &Estimate, other: &Estimate) -> String {
        let (best, bill) = (Bill::of(winner), Bill::of(other));
        let tokens = |estimate: &Estimate| estimate.outcome.output_tokens_per_s.0;
        match (self, best.per_million().zip(bill.per_million())) {
            (Self::Cost, Some((best, cost))) => format!("{} cost a token", change(best, cost)),
            (Self::FewestGpus, _) if bill.gpus > best.gpus => {
                count(bill.gpus - best.gpus, "more GPU")
            }
            (Self::FewestGpus, _) => {
                let latency = |estimate: &Estimate| estimate.outcome.e2e.mean.0;
                format!("{} latency", change(latency(winner), latency(other)))
            }
            _ => format!("{} throughput", change(tokens(winner), tokens(other))),
        }
    }

    fn describe(self, winner: &Estimate, other: &Estimate) -> String {
        format!(
            "{}: {} tokens/s on {} ({})",
            phrases::label(&other.deployment),
            phrases::throughput(other),
            phrases::hardware(&other.deployment),
            self.gap(winner, other)
        )
    }
}

pub fn brief(found: &Recommendation, scenario: &Scenario, medium: Medium) -> Result<Brief> {
    let Some(winner) = found.rows.first().map(|row| &row.estimate) else {
        let mut brief = Brief::infeasible(found.why.as_ref());
        brief.sections.push(rejections(found));
        return Ok(brief);
    };
    let goal = Goal::of(scenario);
    let curves = found.rows.iter().enumerate().map(|(place, row)| {
        let curve = found.curves.get(place).map(Vec::as_slice);
        (&row.estimate, curve.unwrap_or_default())
    });
    let ranking = ranking(found, winner, goal);
    let frontier = charts::frontier(&Vec::from_iter(curves));
    let trust = Section::new("How sure this is", trust(found, winner, goal));
    let limit = found.limit.as_ref().map(|limit| Fact::new("Limit", limit));
    let reasons = (limit.into_iter())
        .chain(serving_verdict(found, winner, scenario))
        .chain(detail::settings(winner).into_iter().take(1));
    let reasons = Section::new("About the winner", Block::facts(reasons));
    let weights = by_weights(found, medium);
    let sections = match medium {
        Medium::Terminal => {
            let launch = detail::launch(winner);
            vec![ranking, trust, frontier, reasons, weights, launch]
        }
        Medium::Page => {
            let (lost, details) = (rejections(found), detail::ranks(&found.rows)?);
            vec![trust, frontier, ranking, reasons, weights, lost, details]
        }
    };
    Ok(Brief {
        headline: headline(winner),
        figures: assurance::figures(winner),
        sections,
        ..Brief::default()
    })
}

fn headline(winner: &Estimate) -> String {
    let deployment = &winner.deployment;
    let cost = phrases::cost(Bill::of(winner)).map(|cost| format!(" It costs {cost}."));
    format!(
        "Serve {} on {} as {}: {} output tokens/s for {}, at {}.{}{}",
        deployment.model.name,
        phrases::hardware(deployment),
        phrases::workers(deployment, 1),
        phrases::throughput(winner),
        phrases::load(winner.load),
        phrases::latencies(winner),
        cost.unwrap_or_default(),
        assurance::warning(winner),
    )
}

fn ranking(found: &Recommendation, winner: &Estimate, goal: Goal) -> Section {
    let mut listing = Listing::new(found.rows.iter().map(Some));
    listing.ranks((1..).map(Some));
    listing.deployment(&[]);
    listing.throughput();
    listing.latency();
    listing.cost(Need::PageOnly);
    listing.backing();
    let gaps = found
        .rows
        .iter()
        .enumerate()
        .map(|(place, row)| Cell::text(goal.gap(winner, &row.estimate)).filter(|_| place > 0));
    listing.cells("against the best", Need::PageOnly, gaps);
    let legend = Block::Aside(listing.legend());
    Section::new("Ranking", [Block::Table(listing.table(true, true)), legend])
}

fn trust(found: &Recommendation, winner: &Estimate, goal: Goal) -> Option<Block> {
    let probability = winner.uncertainty.meet_probability.unwrap_or(1.0);
    let remark = match goal {
        _ if winner.targets.confidence.is_some() => "",
        Goal::FewestGpus => "",
        _ if probability < COMFORTABLE => OPTIMUM_MISSES,
        _ => "This one has room; an optimum right at its target misses about half the time.",
    };
    let backed = found.backed.as_ref().map(|backed| {
        let best = goal.describe(winner, backed);
        Fact::new(
            "Backed",
            format!("The best that measured runs cover is {best}."),
        )
    });
    let nearest = found.nearest_run.as_ref();
    let facts = (assurance::range(winner).into_iter())
        .chain(assurance::meets(winner, remark))
        .chain(safer_load(found, winner))
        .chain(assurance::long_wait([winner].into_iter()))
        .chain([assurance::evidence(winner)])
        .chain(assurance::calibration(
            found.rows.iter().map(|row| &row.estimate),
        ))
        .chain(assurance::uncovered(winner))
        .chain(backed)
        .chain(nearest.map(|run| Fact::new("Nearest run", run)));
    Block::facts(facts)
}

fn safer_load(found: &Recommendation, winner: &Estimate) -> Option<Fact> {
    const CONFIDENT: f64 = 0.9;
    winner
        .uncertainty
        .meet_probability
        .filter(|p| *p < CONFIDENT)?;
    let Some(safer) = &found.confident else {
        let text = "No load holds with 90% confidence here; --confidence 0.9 searches for one.";
        return Some(Fact::new("90% sure", text));
    };
    let tokens = |estimate: &Estimate| estimate.outcome.output_tokens_per_s.0;
    let cost = Bill::of(safer).per_million();
    let cost = cost.map(|usd| format!(", at {} for a million", phrases::dollars(usd)));
    let text = format!(
        "At {}, the chance is 90%: {} tokens/s, {}{}.",
        phrases::load(safer.load),
        phrases::throughput(safer),
        change(tokens(winner), tokens(safer)),
        cost.unwrap_or_default()
    );
    Some(Fact::new("90% sure", text))
}

fn serving_verdict(found: &Recommendation, winner: &Estimate, scenario: &Scenario) -> Option<Fact> {
    let (won, lost) = match winner.deployment.serving() {
        Serving::Aggregated => ("Aggregated", Serving::Disaggregated),
        Serving::Disaggregated => ("Disaggregated", Serving::Aggregated),
    };
    let text = match &found.other_serving {
        Some(other) => {
            let lead = winner.outcome.output_tokens_per_s / other.outcome.output_tokens_per_s - 1.0;
            let label = phrases::label(&other.deployment);
            match Goal::of(scenario) {
                Goal::Throughput => {
                    let lead = fine_percent(lead);
                    format!("{won} wins by {lead} over the best {lost} deployment ({label}).")
                }
                goal => format!(
                    "{won} wins. The best {lost} is {}.",
                    goal.describe(winner, other)
                ),
            }
        }
        None if scenario.serving.len() == 1 => return None,
        None => format!("{won} wins: the search found no feasible {lost} deployment."),
    };
    Some(Fact::new("Serving", text))
}

fn by_weights(found: &Recommendation, medium: Medium) -> Section {
    const TITLE: &str = "The best at each weight type";
    if found.best_by_weights.len() < 2 && medium == Medium::Terminal {
        return Section::new(TITLE, []);
    }
    let mut listing = Listing::new(found.best_by_weights.iter().map(Some));
    listing.deployment(&[]);
    listing.throughput();
    listing.latency();
    listing.cost(Need::PageOnly);
    let caveat = "Lower precision of weights or cache may cost quality, which is not predicted.";
    let table = Block::Table(listing.table(false, false));
    Section::new(TITLE, [table, Block::Aside(caveat.into())])
}

fn rejections(found: &Recommendation) -> Section {
    let mut reasons = found.rejections.clone();
    reasons.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let total: u64 = reasons.iter().map(|(_, count)| count).sum();
    let bars = reasons.into_iter().map(|(reason, count)| Bar {
        label: reason,
        amount: grouped(count as f64),
        parts: vec![(None, count as f64 / total as f64)],
    });
    let bars = Bars {
        title: format!("Of {}", count(found.candidates as f64, "candidate")),
        bars: bars.collect(),
    };
    let bars = (total > 0).then_some(Block::Bars(bars));
    Section::new("Why candidates lost", bars)
}
