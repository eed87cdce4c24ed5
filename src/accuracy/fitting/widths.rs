//! Sizes the error ranges from the errors of runs that a fit left out.

use std::collections::{BTreeMap, BTreeSet};

use statrs::statistics::{Data, OrderStatistics};

use crate::accuracy::case::Case;
use crate::accuracy::metric::Metric;
use crate::accuracy::validation::Compared;
use crate::engine::Version;
use crate::ranges::{
    self, Aspect, Classes, Coverage, ErrorWidths, PerLatency, PrefillQueue, Ranges, Residual,
    Scales, Widening, Width, group_by,
};
use crate::text::significant;

/// The share of left-out runs that an 80% range is sized to hold. The mechanisms were chosen with
/// these runs in view, so runs that are truly new fall outside more often.
const HELD: f64 = 0.83;
/// Fewer runs than this do not count as coverage of a kind of deployment.
const FEWEST_TO_COVER: usize = 5;
/// A class with this many runs is scaled half-way to what its own errors call for.
const HALF_TRUSTED_RUNS: f64 = 20.0;
const ROUNDS: usize = 4;

/// What these runs cover, with no widths yet.
pub(super) fn coverage_of<'a>(cases: impl Iterator<Item = &'a Case<'a>> + Clone) -> Ranges {
    let deployments = cases.clone().map(|case| &case.deployment);
    let models = group_by(deployments.clone(), |each| each.model.name.clone()).into_iter();
    let models = models.filter(|(_, runs)| runs.len() >= FEWEST_TO_COVER);
    let versioned = deployments.filter(|each| each.engine_version.is_some());
    let releases = group_by(versioned, |each| {
        let version = each.version();
        (each.engine.name.clone(), Version::of(version), version)
    });
    // In order, so each engine keeps its last.
    let releases = releases
        .into_iter()
        .filter(|((_, version, _), runs)| version.is_some() && runs.len() >= FEWEST_TO_COVER);
    Ranges {
        format: ranges::FORMAT,
        coverage: Coverage::of(cases.flat_map(|case| case.aspects()), FEWEST_TO_COVER),
        models: (models.map(|(name, runs)| (name, runs[0].model.parameters() as u64))).collect(),
        releases: (releases.map(|((engine, _, name), _)| (engine, name.to_owned()))).collect(),
        ..Ranges::default()
    }
}

impl Compared<'_> {
    fn gaps<'a>(&'a self, coverage: &'a Coverage) -> impl Iterator<Item = Aspect<'a>> {
        let estimate = &self.estimate;
        let all = Aspect::all(&estimate.deployment, &estimate.traffic, estimate.load);
        all.filter(|aspect| !coverage.covers(*aspect))
    }

    /// How much this run's ranges widen after a calibration on runs that cover this much.
    pub(super) fn calibrated_widening(&self, coverage: &Coverage) -> PerLatency<Widening> {
        Widening::of(self.estimate.evidence, self.gaps(coverage))
    }

    /// The same, with the scales of its classes.
    pub(super) fn scaled_calibrated_widening(
        &self,
        coverage: &Coverage,
        ranges: &Ranges,
    ) -> PerLatency<Widening> {
        let scale = ranges.scale(ranges::classes(&self.estimate.deployment), false);
        (self.calibrated_widening(coverage)).join(scale, Widening::times)
    }

    fn widening(&self, known: &Ranges) -> PerLatency<Widening> {
        let (deployment, evidence) = (&self.estimate.deployment, self.estimate.evidence);
        known.widening(deployment, evidence, self.gaps(&known.coverage))
    }

    pub(super) fn residuals(&self, widening: PerLatency<Widening>) -> PerLatency<Option<Residual>> {
        let error =
            |metrics: &[Metric]| Some(-metrics.iter().find_map(|one| self.error(*one))?.ln_1p());
        let queue = PrefillQueue::of(&self.estimate.outcome);
        let errors = PerLatency {
            // Whole latency is mostly decoding, so it stands in for a TPOT that was not measured.
            tpot: error(&[Metric::Tpot, Metric::TpotP50, Metric::E2e]),
            ttft: error(&Metric::TTFT[..2]).map(|error| queue.unexplained(error)),
        };
        errors.join(widening, |error, widening| {
            Some(Residual {
                error: error?,
                widening,
            })
        })
    }

    pub(super) fn set_widths(&mut self, widths: PerLatency<Width>) {
        let estimate = &mut self.estimate;
        estimate.uncertainty = ErrorWidths(widths).around(&estimate.outcome, &estimate.targets);
    }

    /// Takes the widths that `known` gives this run, and what `known` does not cover of it.
    pub(super) fn judge_by(&mut self, known: &Ranges) {
        let usual = known.usual(ranges::classes(&self.estimate.deployment), false);
        let widths = self.widening(known).join(usual, Widening::apply);
        let uncovered = Vec::from_iter(self.gaps(&known.coverage).map(|gap| gap.to_string()));
        self.set_widths(widths);
        self.estimate.uncertainty.uncovered = uncovered;
    }
}

/// A left-out run's errors.
pub(super) struct Miss<'a> {
    classes: Classes<'a>,
    residuals: PerLatency<Option<Residual>>,
}

impl<'a> Miss<'a> {
    /// `known` is what the other runs cover.
    pub fn of(run: &'a Compared, known: &Ranges) -> Self {
        Self {
            classes: ranges::classes(&run.estimate.deployment),
            residuals: run.residuals(run.widening(known)),
        }
    }

    fn each<'b>(misses: impl Iterator<Item = &'b Self>) -> PerLatency<Vec<(Classes<'a>, Residual)>>
    where
        'a: 'b,
    {
        let mut all = PerLatency::<Vec<_>>::default();
        for miss in misses {
            all.tpot
                .extend(miss.residuals.tpot.map(|one| (miss.classes, one)));
            all.ttft
                .extend(miss.residuals.ttft.map(|one| (miss.classes, one)));
        }
        all
    }
}

/// `known`, with the widths and the scales by class that hold these errors.
pub(super) fn sized<'a>(
    known: Ranges,
    misses: impl Iterator<Item = &'a Miss<'a>>,
) -> Option<Ranges> {
    let PerLatency { tpot, ttft } = Miss::each(misses).map(|misses| size(&misses));
    let (tpot, ttft) = (tpot?, ttft?);
    Some(Ranges {
        unseen: PerLatency {
            tpot: tpot.0,
            ttft: ttft.0,
        },
        scales: PerLatency {
            tpot: tpot.1,
            ttft: ttft.1,
        },
        ..known
    })
}

/// Scales each class in turn to hold its share, as in raking a survey to its margins.
fn size(misses: &[(Classes, Residual)]) -> Option<(Width, Scales)> {
    let mut scales = Scales::default();
    let mut residuals = Vec::from_iter(misses.iter().map(|(_, residual)| *residual));
    let classes = scales.len();
    for class in (0..ROUNDS).flat_map(|_| 0..classes) {
        let width = Width::holding(&residuals, HELD)?;
        for name in BTreeSet::from_iter(misses.iter().map(|(classes, _)| classes[class])) {
            let members =
                Vec::from_iter((0..misses.len()).filter(|at| misses[*at].0[class] == name));
            let needed = members.iter().map(|at| residuals[*at].in_widths(width));
            let needed = Data::new(Vec::from_iter(needed))
                .quantile(HELD)
                .clamp(0.5, 2.0);
            let scale = scales[class].entry(name.to_owned()).or_insert(1.0);
            let trust = members.len() as f64 / (members.len() as f64 + HALF_TRUSTED_RUNS);
            let change = (*scale * needed).powf(trust) / *scale;
            *scale *= change;
            members
                .iter()
                .for_each(|at| residuals[*at].widening.factor *= change);
        }
    }
    let each = scales.iter_mut().flat_map(BTreeMap::values_mut);
    each.for_each(|scale| *scale = significant(*scale, 3));
    Some((Width::holding(&residuals, HELD)?, scales))
}

/// The least width to add for `ranges` to hold the errors of runs whose whole model was left out.
pub(super) fn for_new_models(ranges: &Ranges, misses: &[Miss]) -> PerLatency<f64> {
    let mut needed = PerLatency::<Vec<f64>>::default();
    for miss in misses {
        let usual = ranges.usual(miss.classes, false);
        let own = miss.residuals.join(usual, |residual, usual| {
            let Residual { error, widening } = residual?;
            let end = widening.apply(usual).toward(error);
            Some((error * error - end * end).max(0.0).sqrt())
        });
        needed.tpot.extend(own.tpot);
        needed.ttft.extend(own.ttft);
    }
    needed.map(|needed| match needed.is_empty() {
        true => 0.0,
        false => significant(Data::new(needed).quantile(HELD), 3),
    })
}
