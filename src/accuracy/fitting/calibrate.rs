//! Learns a correction for each group of a user's runs.

use std::sync::Arc;

use rayon::prelude::*;

use super::problem::{Fit, FreeParameter, Noise, Problem};
use crate::accuracy::case::Case;
use crate::accuracy::metric::Metric;
use crate::accuracy::score::errors;
use crate::accuracy::summary::leading_metrics;
use crate::accuracy::validation::Compared;
use crate::cost::Parameters;
use crate::deployment::Deployment;
use crate::engine::Version;
use crate::error::{Error, Result};
use crate::predict::Predictor;
use crate::ranges::{
    self, Calibration, Correction, Coverage, Group, PerLatency, RANGE_PROBABILITY, Ranges,
    Residual, Widening, Width, group_by,
};
use crate::text::{percent, significant};

const NOISE: Noise = Noise {
    tpot: 0.03,
    ttft: 0.12,
    correlation: 0.0,
    curve_correlation: 0.7,
};
/// The built-in widths after calibration were measured by calibrating on this many runs.
pub(super) const CALIBRATION_RUNS: usize = 3;
const MOST_FOLDS: usize = 5;

pub struct Calibrated<'a> {
    pub calibration: Calibration,
    pub groups: Vec<CalibratedGroup<'a>>,
}

/// One group's runs, predicted in three ways.
pub struct CalibratedGroup<'a> {
    pub group: Group,
    pub before: Vec<Compared<'a>>,
    pub after: Vec<Compared<'a>>,
    /// Each predicted by a calibration on the other runs; empty if the group has only one.
    pub left_out: Vec<Compared<'a>>,
    correction: Correction,
}

pub fn calibrate<'a>(cases: &[Case<'a>]) -> Result<Calibrated<'a>> {
    let built_in = Arc::new(Parameters::built_in()?);
    let groups = group_by(cases, |case| case.group());
    let groups = groups
        .into_par_iter()
        .map(|(_, cases)| learn(&cases, &built_in));
    let groups: Vec<CalibratedGroup> = groups.collect::<Result<_>>()?;
    let corrections = groups.iter().map(|group| group.correction.clone());
    Ok(Calibrated {
        calibration: Calibration::new(corrections.collect())?,
        groups,
    })
}

/// The problem of correcting `base` by one group's runs, and the parameters to start it from.
///
/// A calibration holds whole values, so it starts from those of the runs' newest release.
pub(super) fn group_problem<'a>(
    cases: &[&'a Case<'a>],
    base: &Parameters,
) -> (Problem<'a>, Arc<Parameters>) {
    let deployments = cases.iter().map(|case| &case.deployment);
    let newest = deployments.max_by_key(|each| Version::of(each.version()));
    let newest = newest.expect("a group has a run");
    let start = base.at_release_of(newest);
    let mut in_force = start.in_force(newest);
    in_force.retain(|index| !start.all[*index].is_factor());
    let free = in_force.into_iter().map(|index| FreeParameter {
        index,
        prior: start.all[index].value,
        spread: start.all[index].spread,
    });
    let problem = Problem {
        cases: cases.to_vec(),
        free: free.collect(),
        noise: NOISE,
        rounds: 5,
        solver_only: false,
    };
    (problem, Arc::new(start))
}

impl CalibratedGroup<'_> {
    /// Refuses runs that no correction could explain.
    pub fn check_plausible(&self) -> Result<()> {
        const FARTHEST: f64 = 10.0;
        let all_far = |runs: &[Compared], metric: Metric| {
            let mut errors = runs.iter().filter_map(|run| run.error(metric)).peekable();
            errors.peek().is_some() && errors.all(|error| error.ln_1p().abs() > FARTHEST.ln())
        };
        // A queue can make TTFT that far off before calibrating, but not after.
        let checks = [
            (&self.before, Metric::Tpot),
            (&self.after, Metric::Ttft),
            (&self.after, Metric::E2e),
        ];
        let Some((_, metric)) = checks.iter().find(|(runs, metric)| all_far(runs, *metric)) else {
            return Ok(());
        };
        Err(Error::input(format!(
            "{}: every run's {metric} is over {FARTHEST} times from its prediction; check its \
             unit, and that the layout and load are the ones that were run",
            self.group
        )))
    }

    /// Runs that stay far off usually had settings other than those given.
    pub fn unexplained(&self) -> Option<String> {
        const FAR: f64 = 0.25;
        let runs = Vec::from_iter(&self.after);
        let leading = leading_metrics(&runs).into_iter();
        let mut far = leading.filter_map(|metric| Some((metric, errors(&runs, metric)?.mean)));
        let (metric, error) = far.find(|(_, error)| *error > FAR)?;
        Some(format!(
            "{}: {metric} is still {} off after calibrating; check that the deployment and \
             traffic are the ones that were run",
            self.group,
            percent(error)
        ))
    }
}

fn learn<'a>(cases: &[&Case<'a>], built_in: &Arc<Parameters>) -> Result<CalibratedGroup<'a>> {
    let (mut problem, start) = group_problem(cases, built_in);
    let mut start = problem.start_at(start)?;
    problem.keep_informed(&mut start);
    let fit = problem.improve(start.clone())?;
    let values = problem.free.iter().map(|free| {
        let parameter = &fit.parameters.all[free.index];
        (parameter.name.clone(), significant(parameter.value, 5))
    });
    let left_out = leave_out_in_turn(&problem, cases, &start)?;
    let coverage = Coverage::of(cases.iter().flat_map(|case| case.aspects()), 1);
    let group = cases[0].group();
    let correction = Correction {
        model: group.model.clone(),
        model_parameters: Correction::size_of(&cases[0].deployment.model)?,
        gpu: group.gpu.clone(),
        engine: group.engine.clone(),
        weights: group.weights,
        runs: cases.len(),
        values: values.collect(),
        widths: widths(
            &cases[0].deployment,
            group_by(cases, |case| case.curve()).len(),
            &left_out,
            &coverage,
        ),
        coverage,
        parameters: None,
    };
    // Through the stored values, so that the error reported is the one that the file gives.
    let calibration = Some(Arc::new(Calibration::new(vec![correction.clone()])?));
    let calibrated = |case: &&Case<'a>| {
        let predictor = Predictor {
            calibration: calibration.clone(),
            ..case.question.predictor.clone()
        };
        let estimate = predictor.estimate(&case.deployment, case.conditions())?;
        Ok(Compared::new(case.run, estimate))
    };
    Ok(CalibratedGroup {
        group,
        before: compare(cases, built_in)?,
        after: cases.par_iter().map(calibrated).collect::<Result<_>>()?,
        left_out,
        correction,
    })
}

pub(super) fn compare<'a>(
    cases: &[&Case<'a>],
    parameters: &Arc<Parameters>,
) -> Result<Vec<Compared<'a>>> {
    let compare = |case: &&Case<'a>| Ok(Compared::new(case.run, case.estimate(parameters)?));
    cases.par_iter().map(compare).collect()
}

/// Every fold starts at the same parameters, so it takes its runs' first slopes from `start`.
fn leave_out_in_turn<'a>(
    whole: &Problem<'_>,
    cases: &[&Case<'a>],
    start: &Fit,
) -> Result<Vec<Compared<'a>>> {
    if cases.len() < 2 {
        return Ok(Vec::new());
    }
    let folds = cases.len().min(MOST_FOLDS);
    let fold = |fold: usize| {
        let (left_out, kept): (Vec<usize>, Vec<usize>) =
            (0..cases.len()).partition(|case| case % folds == fold);
        let problem = Problem {
            cases: select(&whole.cases, &kept),
            free: whole.free.clone(),
            ..*whole
        };
        let fit = problem.improve(Fit {
            parameters: start.parameters.clone(),
            predicted: select(&start.predicted, &kept),
            slopes: select(&start.slopes, &kept),
        })?;
        compare(&select(cases, &left_out), &fit.parameters)
    };
    let folds: Result<Vec<_>> = (0..folds).into_par_iter().map(fold).collect();
    Ok(folds?.concat())
}

pub(super) fn select<T: Clone>(all: &[T], places: &[usize]) -> Vec<T> {
    places.iter().map(|place| all[*place].clone()).collect()
}

/// Runs of one curve say little of other layouts and lengths, however well they agree. So widths
/// narrow with the curves measured, and the runs' own errors can only widen them.
fn widths(
    deployment: &Deployment,
    curves: usize,
    left_out: &[Compared],
    coverage: &Coverage,
) -> PerLatency<Width> {
    let ranges = Ranges::built_in();
    let learned = curves.min(CALIBRATION_RUNS) as f64 / CALIBRATION_RUNS as f64;
    let unseen = ranges.usual(ranges::classes(deployment), true);
    let scale = ranges.scale(ranges::classes(deployment), true);
    let calibrated = ranges.calibrated.join(scale, Width::times);
    let usual = unseen.join(calibrated, |unseen, calibrated| {
        unseen.join(calibrated, |unseen, calibrated| {
            unseen + (calibrated - unseen).min(0.0) * learned
        })
    });
    let own = residuals(left_out.iter().map(|run| {
        let scale = ranges.over_narrowest_kind(ranges::classes(&run.estimate.deployment));
        let widening = run.calibrated_widening(coverage);
        (run, widening.join(scale, Widening::times))
    }));
    // The built-in widths count for as much as this many of the user's runs.
    const PRIOR_RUNS: f64 = 3.0;
    usual.join(own, |usual, own| {
        let weight = own.len() as f64 / (own.len() as f64 + PRIOR_RUNS);
        let own = Width::holding(&own, RANGE_PROBABILITY).unwrap_or(usual);
        usual.join(own, |usual, own| {
            significant(usual + (own - usual).max(0.0) * weight, 3)
        })
    })
}

fn residuals<'a>(
    runs: impl Iterator<Item = (&'a Compared<'a>, PerLatency<Widening>)>,
) -> PerLatency<Vec<Residual>> {
    let mut all = PerLatency::<Vec<Residual>>::default();
    for (run, widening) in runs {
        let own = run.residuals(widening);
        all.tpot.extend(own.tpot);
        all.ttft.extend(own.ttft);
    }
    all
}

/// The widths that hold these calibrated runs' errors.
pub(super) fn widths_holding<'a>(
    runs: impl Iterator<Item = (&'a Compared<'a>, PerLatency<Widening>)>,
) -> Option<PerLatency<Width>> {
    let PerLatency { tpot, ttft } =
        residuals(runs).map(|own| Width::holding(&own, RANGE_PROBABILITY));
    Some(PerLatency {
        tpot: tpot?,
        ttft: ttft?,
    })
}
