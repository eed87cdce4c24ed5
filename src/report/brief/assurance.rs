//! How far a prediction can be trusted.

use super::phrases::{self, chance, duration, statistics};
use super::{Block, Fact, Figure, Medium, Section};
use crate::evidence::Evidence;
use crate::predict::Estimate;
use crate::ranges::Calibrated;
use crate::rows::Bill;
use crate::text::{figure, grouped, percent};
use crate::units::Seconds;

/// A lower chance of meeting the targets is shown as a caution.
pub const SAFE_CHANCE: f64 = 0.75;

pub const OPTIMUM_AT_TARGET: &str = "An optimum sits right at its target.";

/// The section on the first of `rows`. `remark` follows its chance of meeting the targets.
pub fn section(rows: &[&Estimate], remark: &str, medium: Medium) -> Section {
    let winner = rows[0];
    let facts = (meets(winner, remark).into_iter())
        .chain(range(winner))
        .chain(cautions(winner))
        .chain(long_wait([winner].into_iter()))
        .chain(calibration(rows))
        .chain((medium == Medium::Page).then(|| evidence(winner)));
    Section::new("How sure this is", Block::facts(facts))
}

pub fn range(estimate: &Estimate) -> Option<Fact> {
    let ranges = statistics(estimate).into_iter().filter_map(|latency| {
        let (low, high) = latency.range.filter(|_| latency.exists)?;
        let (low, high) = (duration(low), duration(high));
        Some(format!("{} {low} to {high}", latency.name))
    });
    let ranges = Vec::from_iter(ranges).join(", ");
    (!estimate.outcome.overloaded).then(|| Fact::new("80% range", format!("Mean {ranges}.")))
}

/// `remark` follows the chance, in the same paragraph.
pub fn meets(estimate: &Estimate, remark: &str) -> Option<Fact> {
    let probability = estimate.uncertainty.meet_probability?;
    let text = format!(
        "{} that real hardware meets the targets. {remark}",
        chance(probability)
    );
    Some(Fact::new("Chance", text.trim_end()).caution(probability < SAFE_CHANCE))
}

/// Without a limit on waiting, a search gladly queues requests to gain throughput.
pub fn long_wait<'a>(winners: impl Iterator<Item = &'a Estimate>) -> Option<Fact> {
    const LONG: Seconds = Seconds(5.0);
    let unlimited = winners.filter(|e| {
        e.targets.ttft.is_none()
            && e.targets.e2e.is_none()
            && e.traffic
                .classes
                .iter()
                .all(|class| class.targets.is_none())
    });
    let waits = unlimited.map(|estimate| estimate.outcome.ttft.mean);
    let longest = duration(waits.filter(|wait| *wait > LONG).reduce(Seconds::max)?);
    let text = format!("Mean TTFT reaches {longest}, as no target limits it; --ttft sets one.");
    Some(Fact::new("Long wait", text).caution(true))
}

pub fn evidence(estimate: &Estimate) -> Fact {
    let shares = Evidence::ALL.map(|kind| (estimate.evidence.share(kind), kind.name()));
    let shown = shares.into_iter().filter(|(share, _)| *share >= 0.005);
    let shown = Vec::from_iter(shown.map(|(share, kind)| format!("{} {kind}", percent(share))));
    let text = format!("The predicted time is {}.", phrases::list(&shown));
    Fact::new("Evidence", text)
}

pub fn cautions(estimate: &Estimate) -> impl Iterator<Item = Fact> {
    let texts = super::cautions([estimate])
        .into_iter()
        .map(|(text, _)| text);
    Fact::list("Caution", texts).map(|fact| fact.caution(true))
}

/// How many of the rows the user's calibration covers.
pub fn calibration(rows: &[&Estimate]) -> Option<Fact> {
    rows.first()?.calibrated?;
    let legend = phrases::calibration_legend(rows.iter().copied()).trim_start();
    let text = match legend {
        "" => "Every row.".to_owned(),
        _ if rows
            .iter()
            .all(|row| row.calibrated == Some(Calibrated::No)) =>
        {
            "No row: the calibration has no run of their model, GPU and engine.".to_owned()
        }
        _ => format!("{legend} Pin `engine` and `weights` to compare like with like."),
    };
    Some(Fact::new("Calibrated", text).caution(!legend.is_empty()))
}

/// What the prediction borrowed or assumed.
pub fn notes(estimate: &Estimate) -> impl Iterator<Item = Fact> {
    let with_stop = |note: &String| note.trim_end_matches('.').to_owned() + ".";
    Fact::list("Assumed", estimate.notes.iter().map(with_stop))
}

pub fn figures(estimate: &Estimate) -> Vec<Figure> {
    let bill = Bill::of(estimate);
    let gpus = format!("{} GPUs", phrases::gpu(&estimate.deployment));
    let per_gpu = format!("{} for each GPU", figure(bill.tokens_per_gpu()));
    let mut figures = vec![
        Figure::new(grouped(bill.gpus), gpus, phrases::load(estimate.load)),
        Figure::new(phrases::throughput(estimate), "output tokens/s", per_gpu),
    ];
    if let Some((hourly, per_million)) = bill.per_hour().zip(bill.per_million()) {
        let note = format!("{} a million tokens", phrases::dollars(per_million));
        figures.push(Figure::new(phrases::dollars(hourly.0), "an hour", note));
    }
    if !estimate.outcome.overloaded {
        figures.extend(latency_figures(estimate));
    }
    figures
}

pub fn latency_figures(estimate: &Estimate) -> Vec<Figure> {
    let mut figures = Vec::new();
    let [ttft, tpot, _] = statistics(estimate);
    let latencies = [(ttft, "to the first token"), (tpot, "for each token")];
    for (latency, meaning) in latencies.into_iter().filter(|(latency, _)| latency.exists) {
        let label = format!("{} {}", phrases::statistic(&estimate.targets), latency.name);
        figures.push(Figure::new(duration(latency.value), label, meaning));
    }
    let probability = estimate.uncertainty.meet_probability;
    figures.extend(probability.map(|p| Figure::new(chance(p), "chance", "of meeting the targets")));
    figures
}
