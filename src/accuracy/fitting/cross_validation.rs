//! Fits the built-in parameters, and tests the fit on groups that it never saw.

use std::sync::Arc;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use statrs::statistics::Statistics;

use super::calibrate::{CALIBRATION_RUNS, compare, group_problem, residuals, select};
use super::problem::{Fit, FreeParameter, Noise, Problem};
use crate::accuracy::case::Case;
use crate::accuracy::metric::Metric;
use crate::accuracy::validation::Compared;
use crate::cost::{FittedOn, Parameters};
use crate::error::{Error, Result};
use crate::ranges::{self, Coverage, ErrorWidths, PerLatency, Ranges, Widening, Width, group_by};
use crate::text::significant;

const NOISE: Noise = Noise {
    tpot: 0.1,
    ttft: 0.2,
    correlation: 0.15,
    curve_correlation: 0.0,
};
/// Fewer runs than this do not count as coverage of a kind of deployment.
const FEWEST_TO_COVER: usize = 5;
/// How many times each group is calibrated, on other runs each time.
const DRAWS: usize = 3;

/// The parameters that belong to one set of runs, fitted to all of them.
pub struct Refit<'a> {
    problem: Problem<'a>,
    set: FittedOn,
    fit: Fit,
}

/// One group's runs, predicted without them.
struct Fold<'a> {
    cases: Vec<&'a Case<'a>>,
    parameters: Arc<Parameters>,
    coverage: Coverage,
    left_out: Vec<Compared<'a>>,
}

#[derive(Default)]
pub struct CrossValidation<'a> {
    pub folds: usize,
    /// Each with the parameters and the ranges that the other groups give.
    pub left_out: Vec<Compared<'a>>,
    /// The rest of each left-out group, after calibrating on three of its runs.
    pub calibrated: Vec<Compared<'a>>,
    /// Only the shipped runs' set has them.
    pub ranges: Option<Ranges>,
}

impl<'a> Refit<'a> {
    /// A quick fit goes on from the present values; a full one starts from the priors.
    pub fn new(
        cases: &'a [Case<'a>],
        present: &Parameters,
        set: FittedOn,
        quick: bool,
    ) -> Result<Self> {
        let mut start = present.clone();
        let mut free = Vec::new();
        for (index, parameter) in start.all.iter_mut().enumerate() {
            if parameter.fitted_on == set {
                let (prior, spread) = (parameter.prior, parameter.spread);
                free.push(FreeParameter {
                    index,
                    prior,
                    spread,
                });
                if !quick {
                    parameter.value = prior;
                }
            }
        }
        if free.is_empty() {
            return Err(Error::input(format!("no parameter is fitted on {set}")));
        }
        let problem = Problem {
            cases: Vec::from_iter(cases),
            free,
            noise: NOISE,
            rounds: if quick { 4 } else { 8 },
            solver_only: quick,
        };
        let fit = problem.improve(problem.start_at(Arc::new(start))?)?;
        Ok(Self { problem, set, fit })
    }

    /// To four digits, as they are stored.
    pub fn parameters(&self) -> Parameters {
        let mut parameters = Parameters::clone(&self.fit.parameters);
        for free in &self.problem.free {
            let value = &mut parameters.all[free.index].value;
            *value = significant(*value, 4);
        }
        parameters
    }

    pub fn on_fitted_runs(&self) -> Result<Vec<Compared<'a>>> {
        compare(&self.problem.cases, &Arc::new(self.parameters()))
    }

    /// Empty if there is no other group to fit on. `quick` passes over the trial of calibration,
    /// and so gives no ranges to store.
    pub fn cross_validate(&self, quick: bool) -> Result<CrossValidation<'a>> {
        let is_shipped = self.set == FittedOn::ShippedRuns;
        // The other sets of runs have one model each, so only GPU and engine divide them.
        let key = |case: &usize| {
            let group = self.problem.cases[*case].group();
            let model = is_shipped.then_some((group.model, group.weights));
            (model, group.gpu, group.engine)
        };
        let groups = group_by(0..self.problem.cases.len(), key);
        if groups.len() < 2 {
            return Ok(CrossValidation::default());
        }
        let folds = groups.into_par_iter().map(|(_, group)| self.fold(&group));
        let mut folds: Vec<Fold> = folds.collect::<Result<_>>()?;
        let (mut calibrated, mut ranges) = (Vec::new(), None);
        if is_shipped {
            let unseen = set_ranges(&mut folds);
            if !quick {
                let trials = folds.par_iter().map(Fold::calibrated);
                let mut trials: Vec<Fold> = trials.collect::<Result<_>>()?;
                let widths = unseen.zip(set_ranges(&mut trials));
                ranges = widths.map(|(unseen, calibrated)| Ranges {
                    format: ranges::FORMAT,
                    correlation: correlation(&folds),
                    unseen,
                    calibrated,
                    coverage: self.coverage(|_| true),
                });
                calibrated = trials.into_iter().flat_map(|fold| fold.left_out).collect();
            }
        }
        Ok(CrossValidation {
            folds: folds.len(),
            left_out: folds.into_iter().flat_map(|fold| fold.left_out).collect(),
            calibrated,
            ranges,
        })
    }

    fn coverage(&self, keeps: impl Fn(usize) -> bool) -> Coverage {
        let kept = (0..self.problem.cases.len()).filter(|case| keeps(*case));
        Coverage::of(
            kept.flat_map(|case| self.problem.cases[case].aspects()),
            FEWEST_TO_COVER,
        )
    }

    /// `group` holds sorted indices of cases.
    fn fold(&self, group: &[usize]) -> Result<Fold<'a>> {
        let keeps = |case: usize| group.binary_search(&case).is_err();
        let best = self.problem.linear_optimum(&self.fit, keeps);
        let parameters = self.problem.with_logarithms(&self.fit.parameters, &best);
        let cases = select(&self.problem.cases, group);
        Ok(Fold {
            left_out: compare(&cases, &parameters)?,
            coverage: self.coverage(keeps),
            parameters,
            cases,
        })
    }
}

impl Fold<'_> {
    /// The same group, as a user would know it after calibrating on a few runs drawn at random.
    fn calibrated(&self) -> Result<Self> {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let mut cases = self.cases.clone();
        let mut left_out = Vec::new();
        for _ in 0..if cases.len() > CALIBRATION_RUNS {
            DRAWS
        } else {
            0
        } {
            cases.shuffle(&mut random);
            let (drawn, rest) = cases.split_at(CALIBRATION_RUNS);
            let problem = group_problem(drawn, &self.parameters);
            let fit = problem.improve(problem.start_at(self.parameters.clone())?)?;
            left_out.extend(compare(rest, &fit.parameters)?);
        }
        Ok(Self {
            coverage: Coverage::of(cases.iter().flat_map(|case| case.aspects()), 1),
            parameters: self.parameters.clone(),
            cases,
            left_out,
        })
    }
}

fn widths<'a>(folds: impl Iterator<Item = &'a Fold<'a>>) -> Option<PerLatency<Width>> {
    let runs = folds.flat_map(|fold| fold.left_out.iter().map(|run| (run, &fold.coverage)));
    let PerLatency { tpot, ttft } = residuals(runs).map(|residuals| Width::holding(&residuals));
    Some(PerLatency {
        tpot: tpot?,
        ttft: ttft?,
    })
}

/// Gives each fold's runs the ranges that the other folds' errors set, and returns those of all.
fn set_ranges(folds: &mut [Fold]) -> Option<PerLatency<Width>> {
    for index in 0..folds.len() {
        let others = widths(folds[..index].iter().chain(&folds[index + 1..]))?;
        let fold = &mut folds[index];
        for run in &mut fold.left_out {
            let widths = ErrorWidths(run.widening(&fold.coverage).join(others, Widening::apply));
            let estimate = &mut run.estimate;
            estimate.uncertainty = widths.around(&estimate.outcome, &estimate.targets);
        }
    }
    widths(folds.iter())
}

fn correlation(folds: &[Fold]) -> f64 {
    let runs = folds.iter().flat_map(|fold| &fold.left_out);
    let pairs = runs.filter_map(|run| run.error(Metric::Tpot).zip(run.error(Metric::Ttft)));
    let (tpot, ttft): (Vec<f64>, Vec<f64>) = pairs.map(|(a, b)| (a.ln_1p(), b.ln_1p())).unzip();
    let correlation =
        tpot.iter().covariance(ttft.iter()) / (tpot.iter().std_dev() * ttft.iter().std_dev());
    significant(correlation.max(0.0), 2)
}
