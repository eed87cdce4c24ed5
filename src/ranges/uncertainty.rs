//! A prediction's 80% ranges, and the chance that it meets its targets.

use std::sync::LazyLock;

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::calibration::{Calibrated, Calibration};
use super::coverage::{Aspect, WIDE_DP};
use super::measured::{Ranges, classes};
use super::queue::PrefillQueue;
use super::width::{PerLatency, RANGE_PROBABILITY, Widening, WideningTerms, Width};
use crate::deployment::{Deployment, Layout, Role, Worker};
use crate::evidence::Latency;
use crate::serving::{Conditions, Outcome, Spread, Targets};
use crate::units::Seconds;

/// The error in a latency's logarithm, in widths. Its tails are heavy, as left-out runs' are.
static ERROR: LazyLock<StudentsT> = LazyLock::new(|| {
    const FREEDOM: f64 = 4.0;
    let with_scale = |scale| StudentsT::new(0.0, scale, FREEDOM).expect("positive arguments");
    with_scale(1.0 / with_scale(1.0).inverse_cdf((1.0 + RANGE_PROBABILITY) / 2.0))
});

/// `ERROR.cdf` in the closed form that four degrees of freedom have. Searches call it millions of times.
fn error_cdf(widths: f64) -> f64 {
    let t = widths / ERROR.scale();
    let x = (1.0 + 4.0 / (t * t)).sqrt().recip().copysign(t);
    0.5 + x * (3.0 - x * x) / 4.0
}

/// How far a prediction may be from real hardware.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Uncertainty {
    /// The 80% range of the mean.
    pub ttft: (Seconds, Seconds),
    pub tpot: (Seconds, Seconds),
    /// The probability that every target holds; none without targets.
    pub meet_probability: Option<f64>,
    /// What no fitted run covers, each in a few words. Empty when runs back the deployment.
    pub uncovered: Vec<String>,
    /// The same for each class of the traffic.
    pub classes: Vec<Self>,
}

impl Uncertainty {
    pub fn of(
        deployment: &Deployment,
        conditions: Conditions,
        outcome: &Outcome,
        evidence: Latency,
        calibration: Option<&Calibration>,
    ) -> Self {
        let widths = ErrorWidths::of(deployment, conditions, evidence, calibration);
        let gaps = gaps(deployment, conditions, calibration);
        Self {
            uncovered: gaps.map(|gap| gap.to_string()).collect(),
            ..widths.around(outcome, conditions.targets)
        }
    }
}

fn gaps<'a>(
    deployment: &'a Deployment,
    conditions: Conditions<'a>,
    calibration: Option<&'a Calibration>,
) -> impl Iterator<Item = Aspect<'a>> {
    let own = calibration.and_then(|calibration| calibration.correction_for(deployment));
    Aspect::all(deployment, conditions.traffic, conditions.load).filter(move |gap| {
        !Ranges::built_in().coverage.covers(*gap)
            && !own.is_some_and(|own| own.coverage.covers(*gap))
    })
}

/// The widths of one deployment's ranges.
#[derive(Clone, Copy, Debug)]
pub struct ErrorWidths(pub PerLatency<Width>);

impl ErrorWidths {
    pub fn of(
        deployment: &Deployment,
        conditions: Conditions,
        evidence: Latency,
        calibration: Option<&Calibration>,
    ) -> Self {
        Self::of_kind(deployment, conditions, evidence, calibration, false)
    }

    fn of_kind(
        deployment: &Deployment,
        conditions: Conditions,
        evidence: Latency,
        calibration: Option<&Calibration>,
        any_kind: bool,
    ) -> Self {
        let (ranges, gaps) = (
            Ranges::built_in(),
            gaps(deployment, conditions, calibration),
        );
        let Some(own) = calibration.and_then(|all| all.correction_for(deployment)) else {
            let usual = ranges.usual(classes(deployment), any_kind);
            return Self(
                (ranges.widening(deployment, evidence, gaps)).join(usual, Widening::apply),
            );
        };
        let mut widening = Widening::of(evidence, gaps);
        if !any_kind {
            let scale = ranges.over_narrowest_kind(classes(deployment));
            widening = widening.join(scale, Widening::times);
        }
        if own.extent(deployment) != Calibrated::Fully {
            let added = WideningTerms::built_in().calibrated_on_other_weights;
            widening = widening.join(added, Widening::plus);
        }
        Self(widening.join(own.widths, Widening::apply))
    }

    /// With what an error in the prefill workers' capacity would do to this outcome's TTFT.
    fn at(&self, outcome: &Outcome) -> Self {
        let ttft = PrefillQueue::of(outcome).widen(self.0.ttft);
        Self(PerLatency { ttft, ..self.0 })
    }

    /// No deployment that has this worker has narrower ranges.
    pub fn narrowest_with(
        worker: Worker,
        conditions: Conditions,
        calibration: Option<&Calibration>,
    ) -> Self {
        // Narrow attention DP widens no range if the other pool has wide attention DP.
        let dp = if worker.layout.dp < WIDE_DP {
            1
        } else {
            worker.layout.dp
        };
        let pool = |layout| worker.with_layout(layout).with_workers(1);
        let deployment = Deployment {
            pool: pool(Layout {
                dp,
                ..worker.layout
            }),
            prefill: (worker.role != Role::Aggregated).then_some(pool(Layout::ONE_GPU)),
            ..worker.deployment.clone()
        };
        Self::of_kind(
            &deployment,
            conditions,
            Latency::default(),
            calibration,
            true,
        )
    }

    /// No latencies that are at least these, and within the targets, have a better chance.
    pub fn best_chance(&self, targets: &Targets, latencies: [Seconds; 3]) -> f64 {
        let chance = |waiting| self.chance(targets, latencies, waiting);
        if targets.e2e.is_some() {
            chance(0.0).max(chance(1.0))
        } else {
            chance(0.0)
        }
    }

    pub fn around(&self, outcome: &Outcome, targets: &Targets) -> Uncertainty {
        let range =
            |mean: Seconds, width: Width| (mean * (-width.below).exp(), mean * width.above.exp());
        Uncertainty {
            ttft: range(outcome.ttft.mean, self.at(outcome).0.ttft),
            tpot: range(outcome.tpot.mean, self.0.tpot),
            meet_probability: self.meet_probability(targets, outcome),
            uncovered: Vec::new(),
            classes: Vec::from_iter(
                outcome
                    .by_class(targets)
                    .map(|(targets, own)| self.around(&own, &targets)),
            ),
        }
    }

    /// The probability that every target holds; none without targets.
    pub fn meet_probability(&self, targets: &Targets, outcome: &Outcome) -> Option<f64> {
        if !outcome.classes.is_empty() {
            // The classes share their steps, so an error in those strikes all alike.
            let classes = outcome.by_class(targets);
            let each = classes.filter_map(|(targets, own)| self.meet_probability(&targets, &own));
            return each.reduce(f64::min);
        }
        targets.limit_latency().then_some(())?;
        if outcome.overloaded {
            return Some(0.0);
        }
        let at_target = |spread: &Spread| {
            let percentile = targets.percentile.and_then(|at| spread.percentile(at));
            percentile.unwrap_or(spread.mean)
        };
        let latencies = [&outcome.ttft, &outcome.tpot, &outcome.e2e].map(at_target);
        let waiting = outcome.ttft.mean / outcome.e2e.mean;
        let keeps_up = outcome.utilisation.map_or(1.0, |used| self.keeps_up(used));
        Some(
            self.at(outcome)
                .chance(targets, latencies, waiting)
                .min(keeps_up),
        )
    }

    /// The chance that real steps are not so slow that utilisation passes 1, and the queue grows without bound.
    pub fn keeps_up(&self, utilisation: f64) -> f64 {
        error_cdf(-utilisation.ln() / self.0.tpot.above)
    }

    /// The loosest targets that must be met, with these ranges, for `targets.confidence` to hold.
    pub fn bound_targets(&self, targets: &Targets) -> Targets {
        let is_cautious = |chance: &f64| *chance > 0.5 && *chance < 1.0;
        let Some(confidence) = targets.confidence.filter(is_cautious) else {
            return *targets;
        };
        let above = for_targets(self.0, targets).map(|width| width.above);
        let widths = ERROR.inverse_cdf(confidence);
        let tighten = |target: Option<Seconds>, above: f64| Some(target? * (-widths * above).exp());
        Targets {
            ttft: tighten(targets.ttft, above.ttft),
            tpot: tighten(targets.tpot, above.tpot),
            e2e: tighten(targets.e2e, above.ttft.min(above.tpot)),
            ..*targets
        }
    }

    /// `waiting` is TTFT's share of the whole latency.
    pub fn chance(&self, targets: &Targets, [ttft, tpot, e2e]: [Seconds; 3], waiting: f64) -> f64 {
        let widths = for_targets(self.0, targets);
        let whole = (widths.ttft).join(widths.tpot, |ttft, tpot| tpot + (ttft - tpot) * waiting);
        let meets = |target: Option<Seconds>, latency: Seconds, width: Width| {
            target.map_or(1.0, |target| {
                let margin = (target / latency).ln();
                let widths = margin / width.toward(margin);
                if widths.is_nan() {
                    0.0
                } else {
                    error_cdf(widths)
                }
            })
        };
        let first = meets(targets.ttft, ttft, widths.ttft);
        let later = meets(targets.tpot, tpot, widths.tpot);
        // Blends fully correlated errors (the lesser chance) with independent ones (the product).
        let together = Ranges::built_in().correlation;
        let both = together * first.min(later) + (1.0 - together) * first * later;
        both.min(meets(targets.e2e, e2e, whole))
    }
}

/// A percentile is known less well than the mean.
fn for_targets(widths: PerLatency<Width>, targets: &Targets) -> PerLatency<Width> {
    match targets.percentile {
        Some(_) => widths.join(WideningTerms::built_in().percentile, |width, added| {
            width.map(|end| end.hypot(added))
        }),
        None => widths,
    }
}

/// The loosest targets that any deployment must meet for `targets.confidence` to hold.
pub fn bound_targets(targets: &Targets, calibration: Option<&Calibration>) -> Targets {
    let calibrated = calibration.iter().flat_map(|own| &own.corrections);
    let narrowest = calibrated.fold(Ranges::built_in().narrowest(), |least, own| {
        least.join(own.widths, |least, own| least.join(own, f64::min))
    });
    ErrorWidths(narrowest).bound_targets(targets)
}
