//! The brief of a search for the best deployment.

use super::alternatives::{self, Objective};
use super::assurance::{self, OPTIMUM_AT_TARGET, SAFE_CHANCE};
use super::listing::{self, Listing};
use super::phrases::{self, count};
use super::{Bar, Bars, Block, Brief, Fact, Medium, Section, charts, detail};
use crate::error::Result;
use crate::predict::Estimate;
use crate::questions::Recommendation;
use crate::rows::Bill;
use crate::scenario::Scenario;
use crate::text::grouped;

pub fn brief(found: &Recommendation, scenario: &Scenario, medium: Medium) -> Result<Brief> {
    let rows = Vec::from_iter(found.rows.iter().map(|row| &row.estimate));
    let Some(&winner) = rows.first() else {
        let mut brief = Brief::infeasible(found.why.as_ref());
        brief.sections.push(rejections(found));
        return Ok(brief);
    };
    let objective = Objective::of(scenario);
    let trust = assurance::section(&rows, remark(found, winner, objective), medium);
    let others = alternatives::section(winner, &found.alternatives, objective, scenario);
    let ranking = listing::ranking(&found.rows, Listing::deployment_results, objective, "");
    let curves = rows.iter().enumerate().map(|(place, row)| {
        let curve = found.curves.get(place).map(Vec::as_slice);
        (*row, curve.unwrap_or_default())
    });
    let frontier = charts::frontier(&Vec::from_iter(curves));
    let limit = found.limit.as_ref().map(|limit| Fact::new("Limit", limit));
    let nearest = found.nearest_run.as_ref();
    let nearest = nearest.map(|run| Fact::new("Nearest run", run));
    let about = [limit, Some(detail::settings(winner)), nearest]
        .into_iter()
        .flatten();
    let about = Section::new("About the winner", Block::facts(about));
    let weights = by_weights(found, medium);
    let mut sections = vec![
        trust,
        super::classes::section(winner),
        super::reuse::section(winner, None),
        others,
        ranking,
        frontier,
        about,
        weights,
    ];
    match medium {
        Medium::Terminal => sections.push(detail::launch(winner)),
        Medium::Page => sections.extend([rejections(found), detail::section(entries(found))?]),
    }
    Ok(Brief {
        headline: headline(winner),
        figures: assurance::figures(winner),
        sections,
        ..Brief::default()
    })
}

/// The ranked rows, and then the best at each weight type.
pub fn entries(found: &Recommendation) -> impl Iterator<Item = (String, &Estimate)> {
    let name = |best: &Estimate| format!("Best in {}", best.deployment.weights);
    let by_weights = found
        .best_by_weights
        .iter()
        .map(move |best| (name(best), best));
    detail::ranked(found.rows.iter().map(|row| &row.estimate)).chain(by_weights)
}

fn headline(winner: &Estimate) -> String {
    let deployment = &winner.deployment;
    let cost = phrases::cost(Bill::of(winner)).map(|cost| format!(" It costs {cost}."));
    format!(
        "Serve {} on {} as {}: {} for {}, at {}.{}",
        deployment.model.name,
        phrases::hardware(deployment),
        phrases::workers(deployment, 1),
        phrases::served(winner),
        phrases::load(winner.load),
        phrases::latencies(winner),
        cost.unwrap_or_default(),
    )
}

/// What to say after the winner's chance of meeting the targets.
fn remark(found: &Recommendation, winner: &Estimate, objective: Objective) -> &'static str {
    match winner.uncertainty.meet_probability {
        Some(_) if found.alternatives.confident.is_none() => "No deployment reaches 90%.",
        Some(..SAFE_CHANCE)
            if objective != Objective::FewestGpus && winner.targets.confidence.is_none() =>
        {
            OPTIMUM_AT_TARGET
        }
        _ => "",
    }
}

fn by_weights(found: &Recommendation, medium: Medium) -> Section {
    const TITLE: &str = "The best at each weight type";
    if found.best_by_weights.len() < 2 && medium == Medium::Terminal {
        return Section::new(TITLE, []);
    }
    let mut listing = Listing::new(found.best_by_weights.iter().map(Some));
    listing.deployment(&[]);
    listing.label_by(|header| header.starts_with("weights"));
    listing.open_details_from(found.rows.len());
    listing.deployment_results();
    let caveat = "Lower precision of weights or cache may cost quality, which is not predicted.";
    let caveat = caveat.to_owned() + phrases::calibration_legend(found.best_by_weights.iter());
    let table = Block::Table(listing.table(false, false));
    Section::new(TITLE, [table, Block::Aside(caveat)])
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
