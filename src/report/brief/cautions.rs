//! The one or two reasons to doubt a prediction that matter most, ranked by the error that they add.

use std::collections::BTreeMap;

use super::phrases::{self, count, list, sentence};
use crate::deployment::{Deployment, LayoutKind};
use crate::evidence::{Evidence, Latency};
use crate::predict::Estimate;
use crate::ranges::{
    Aspect, Calibrated, Feature, PerLatency, Ranges, Widening, WideningTerms, group_by,
};
use crate::text::percent;

const MAX_SHOWN: usize = 2;
/// Below this share of the time, extrapolated and modelled kernels are not worth a sentence.
const NOTABLE_SHARE: f64 = 0.2;

/// What is known about something that no fitted run has. docs/accuracy.md has the figures.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Check {
    Traffic,
    DataSheet,
    None,
}

impl Check {
    fn of(gap: Aspect) -> Self {
        use Feature::*;
        match gap {
            Aspect::Anywhere(OpenArrivals | SharedPrefixes | ManyPrefixes | Offload) => {
                Self::Traffic
            }
            Aspect::UnmeasuredGpu(_) => Self::DataSheet,
            _ => Self::None,
        }
    }

    fn describe(self, gaps: &[Aspect], deployment: &Deployment) -> String {
        let (gpu, engine) = (phrases::gpu(deployment), &deployment.engine.title);
        let names = Vec::from_iter(gaps.iter().map(|gap| match gap {
            Aspect::OnEngine(Feature::AttentionDp | Feature::WideAttentionDp, _) => {
                "attention DP".into()
            }
            Aspect::OnEngine(feature, _) => format!("{feature} on {engine}"),
            Aspect::Gpu(name) => name.to_uppercase(),
            other => other.to_string(),
        }));
        let all = list(&names);
        match self {
            Self::Traffic => {
                format!("Predictions for {all} were checked on few runs, of older models.")
            }
            Self::DataSheet => {
                format!("The speed of this {gpu} is scaled by its data sheet, not measured.")
            }
            Self::None => format!(
                "No run that the predictions were fitted to has {}, so they may miss a cost.",
                names.join(" or ")
            ),
        }
    }
}

/// "pipeline parallelism has only 1 measured run"
pub fn lack_of_runs(kinds: &[LayoutKind]) -> String {
    let each = kinds.iter().map(|kind| match kind.measured_runs() {
        0 => format!("{kind} has no measured run"),
        runs => format!("{kind} has only {}", count(runs, "measured run")),
    });
    list(&Vec::from_iter(each))
}

/// Each sentence, with how many of the estimates it is about.
pub fn most_important<'a>(estimates: impl IntoIterator<Item = &'a Estimate>) -> Vec<(String, u32)> {
    let mut totals: BTreeMap<String, (f64, u32)> = BTreeMap::new();
    for (text, added) in estimates.into_iter().flat_map(all) {
        let (weight, concerned) = totals.entry(text).or_default();
        // TTFT is usually off by twice as much as TPOT, and decides fewer answers.
        *weight += added.tpot.hypot(added.ttft / 2.0);
        *concerned += 1;
    }
    let mut ranked = Vec::from_iter(totals);
    ranked.sort_by(|(_, (a, _)), (_, (b, _))| b.total_cmp(a));
    let shown = ranked.into_iter().take(MAX_SHOWN);
    shown
        .map(|(text, (_, concerned))| (text, concerned))
        .collect()
}

/// Each with the width that it adds to the ranges.
fn all(estimate: &Estimate) -> Vec<(String, PerLatency<f64>)> {
    const PIPELINE: Aspect = Aspect::Anywhere(Feature::Pipeline);
    let (deployment, uncovered) = (&estimate.deployment, &estimate.uncertainty.uncovered);
    let added = |gaps: &[Aspect]| {
        Widening::of(Latency::default(), gaps.iter().copied()).map(|widening| widening.added)
    };
    let gaps = Aspect::all(deployment, &estimate.traffic, estimate.load)
        .filter(|gap| *gap != PIPELINE && uncovered.contains(&gap.to_string()));
    let groups = group_by(gaps, |gap| Check::of(*gap)).into_iter();
    let mut cautions = Vec::from_iter(
        groups.map(|(check, gaps)| (check.describe(&gaps, deployment), added(&gaps))),
    );

    let kinds = deployment.unbacked_kinds();
    if !kinds.is_empty() {
        let text = format!("{}, so benchmark this layout first", lack_of_runs(&kinds));
        cautions.push((sentence(&text), added(&[PIPELINE])));
    }
    let weak = [Evidence::Extrapolated, Evidence::Modelled];
    let weak: f64 = weak.iter().map(|kind| estimate.evidence.share(*kind)).sum();
    if weak >= NOTABLE_SHARE {
        let text = format!(
            "{} of the predicted time is modelled or extrapolated, not read from measured kernels.",
            percent(weak)
        );
        let widening = Widening::of(estimate.evidence, []);
        let added = widening.join(Ranges::built_in().unseen, |widening, usual| {
            usual.above * (widening.factor.powi(2) - 1.0).sqrt()
        });
        cautions.push((text, added));
    }
    if deployment.draft_tokens > 0 {
        let rate = percent(estimate.traffic.accept_rate.unwrap_or(0.0));
        let text = format!(
            "The gain from speculation rests on an `accept_rate` of {rate}, which differs by traffic; measure yours."
        );
        cautions.push((text, added(&[Aspect::Anywhere(Feature::Speculation)])));
    }
    if estimate
        .calibrated
        .is_none_or(|extent| extent == Calibrated::No)
    {
        cautions.extend(unseen_by_the_fit(deployment));
    }
    cautions
}

fn unseen_by_the_fit(deployment: &Deployment) -> Vec<(String, PerLatency<f64>)> {
    let (ranges, mut cautions) = (Ranges::built_in(), Vec::new());
    if !ranges.has_model(&deployment.model) {
        let text =
            "No run that the predictions were fitted to has this model, so the ranges are wider.";
        cautions.push((text.to_owned(), ranges.new_model));
    }
    if let Some(measured) = ranges.older_release(deployment) {
        let added = WideningTerms::built_in().newer_release;
        let text = format!(
            "The newest measured runs used {} {measured}, and releases typically differ by {} in TPOT.",
            deployment.engine.title,
            percent(added.tpot)
        );
        cautions.push((text, added));
    }
    cautions
}
