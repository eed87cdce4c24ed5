//! Fits the built-in parameters, and tests the fit on groups and models that it never saw.

use std::sync::Arc;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use statrs::statistics::Statistics;

use super::calibrate::{CALIBRATION_RUNS, compare, group_problem, select, widths_holding};
use super::problem::{Fit, FreeParameter, Noise, Problem};
use super::widths::{self, Miss};
use crate::accuracy::case::Case;
use crate::accuracy::metric::Metric;
use crate::accuracy::validation::Compared;
use crate::cost::{FittedOn, Parameters};
use crate::error::{Error, Result};
use crate::ranges::{Coverage, Ranges, Widening, group_by};
use crate::text::significant;

const NOISE: Noise = Noise {
    tpot: 0.05,
    ttft: 0.15,
    correlation: 0.15,
    curve_correlation: 0.0,
};
/// How many times each group is calibrated, on other runs each time.
const DRAWS: usize = 2;
/// The most runs of a group that each such calibration is scored on.
const MOST_SCORED: usize = 20;

/// Some of the parameters, fitted to all the runs.
pub struct Refit<'a> {
    problem: Problem<'a>,
    fit: Fit,
}

/// Some runs, predicted without them.
struct Fold<'a> {
    cases: Vec<&'a Case<'a>>,
    parameters: Arc<Parameters>,
    /// What the other runs cover.
    known: Ranges,
    left_out: Vec<Compared<'a>>,
}

#[derive(Default)]
pub struct CrossValidation<'a> {
    pub folds: usize,
    /// Each with the parameters and the ranges that the other groups give.
    pub left_out: Vec<Compared<'a>>,
    /// Each with the parameters that the other models give.
    pub model_left_out: Vec<Compared<'a>>,
    /// Others of each left-out group, after calibrating on three of its runs.
    pub calibrated: Vec<Compared<'a>>,
    pub ranges: Option<Ranges>,
}

impl<'a> Refit<'a> {
    /// Goes on from the present values. A parameter that bears on none of the runs keeps its value.
    pub fn new(
        cases: &'a [Case<'a>],
        present: &Parameters,
        sets: &[FittedOn],
        quick: bool,
    ) -> Result<Self> {
        let chosen = present.all.iter().enumerate();
        let chosen = chosen.filter(|(_, parameter)| sets.contains(&parameter.fitted_on));
        let mut problem = Problem {
            cases: Vec::from_iter(cases),
            free: Vec::from_iter(chosen.map(|(index, parameter)| FreeParameter {
                index,
                prior: parameter.prior,
                spread: parameter.spread,
            })),
            noise: NOISE,
            rounds: if quick { 4 } else { 8 },
            solver_only: true,
        };
        let mut fit = problem.start_at(Arc::new(present.clone()))?;
        problem.keep_informed(&mut fit);
        if problem.free.is_empty() {
            return Err(Error::input("none of the parameters bears on these runs"));
        }
        let fit = problem.improve(fit)?;
        Ok(Self { problem, fit })
    }

    /// The places of those that were fitted.
    pub fn fitted(&self) -> impl Iterator<Item = usize> {
        self.problem.free.iter().map(|free| free.index)
    }

    /// To four digits, as they are stored.
    pub fn parameters(&self) -> Parameters {
        let mut parameters = Parameters::clone(&self.fit.parameters);
        for index in self.fitted() {
            let value = &mut parameters.all[index].value;
            *value = significant(*value, 4);
        }
        parameters
    }

    pub fn on_fitted_runs(&self) -> Result<Vec<Compared<'a>>> {
        compare(&self.problem.cases, &Arc::new(self.parameters()))
    }

    /// Empty if there is no other group to fit on. `quick` leaves out no whole model and tries no
    /// calibration, and so gives no ranges to store.
    pub fn cross_validate(&self, quick: bool) -> Result<CrossValidation<'a>> {
        let mut folds = self.folds(Case::group)?;
        let mut cross = CrossValidation {
            folds: folds.len(),
            ..CrossValidation::default()
        };
        let everything = widths::coverage_of(self.problem.cases.iter().copied());
        if let Some(mut ranges) = set_ranges(&mut folds, everything).filter(|_| !quick) {
            let by_model = self.folds(|case| case.group().model)?;
            let misses = Vec::from_iter(by_model.iter().flat_map(Fold::misses));
            ranges.new_model = widths::for_new_models(&ranges, &misses);
            ranges.correlation = correlation(&folds);
            for mut fold in by_model {
                let known = Ranges {
                    coverage: fold.known.coverage,
                    models: fold.known.models,
                    ..ranges.clone()
                };
                (fold.left_out.iter_mut()).for_each(|run| run.judge_by(&known));
                cross.model_left_out.extend(fold.left_out);
            }
            let trials = folds.par_iter().map(Fold::calibrated);
            let trials: Vec<_> = trials.collect::<Result<_>>()?;
            let mut widened = Vec::new();
            for (runs, seen) in trials {
                let widen =
                    |run: Compared<'a>| (run.scaled_calibrated_widening(&seen, &ranges), run);
                widened.extend(runs.into_iter().map(widen));
            }
            let scored = widened.iter().map(|(widening, run)| (run, *widening));
            if let Some(calibrated) = widths_holding(scored) {
                for (widening, mut run) in widened {
                    run.set_widths(widening.join(calibrated, Widening::apply));
                    cross.calibrated.push(run);
                }
                cross.ranges = Some(Ranges {
                    calibrated,
                    ..ranges
                });
            }
        }
        cross.left_out = folds.into_iter().flat_map(|fold| fold.left_out).collect();
        Ok(cross)
    }

    /// None if all the runs have one key.
    fn folds<K: Ord + Send>(&self, key: impl Fn(&Case<'a>) -> K) -> Result<Vec<Fold<'a>>> {
        let cases = &self.problem.cases;
        let groups = group_by(0..cases.len(), |case| key(cases[*case]));
        let fold = |(_, group): (K, Vec<usize>)| {
            let keeps = |case: usize| group.binary_search(&case).is_err();
            let best = self.problem.linear_optimum(&self.fit, keeps);
            let parameters = self.problem.with_logarithms(&self.fit.parameters, &best);
            let kept = (0..cases.len()).filter(|case| keeps(*case));
            let own = select(cases, &group);
            Ok(Fold {
                left_out: compare(&own, &parameters)?,
                known: widths::coverage_of(kept.map(|case| cases[case])),
                parameters,
                cases: own,
            })
        };
        match groups.len() {
            1 => Ok(Vec::new()),
            _ => groups.into_par_iter().map(fold).collect(),
        }
    }
}

impl<'a> Fold<'a> {
    fn misses(&self) -> impl Iterator<Item = Miss<'_>> {
        self.left_out.iter().map(|run| Miss::of(run, &self.known))
    }

    /// The group as a user would know it after calibrating on a few runs drawn at random, and what
    /// its runs cover.
    fn calibrated(&self) -> Result<(Vec<Compared<'a>>, Coverage)> {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let (mut cases, mut scored) = (self.cases.clone(), Vec::new());
        for _ in 0..DRAWS * usize::from(cases.len() > CALIBRATION_RUNS) {
            cases.shuffle(&mut random);
            let (drawn, rest) = cases.split_at(CALIBRATION_RUNS);
            let (problem, start) = group_problem(drawn, &self.parameters);
            let fit = problem.improve(problem.start_at(start)?)?;
            scored.extend(compare(
                &rest[..rest.len().min(MOST_SCORED)],
                &fit.parameters,
            )?);
        }
        let seen = Coverage::of(cases.iter().flat_map(|case| case.aspects()), 1);
        Ok((scored, seen))
    }
}

/// Gives each fold's runs the ranges that the other folds' errors set, and returns those of all.
fn set_ranges(folds: &mut [Fold], everything: Ranges) -> Option<Ranges> {
    let misses = Vec::from_iter(folds.iter().map(|fold| Vec::from_iter(fold.misses())));
    let of_others = |(own, fold): (usize, &Fold)| {
        let others = misses[..own].iter().chain(&misses[own + 1..]);
        widths::sized(fold.known.clone(), others.flatten())
    };
    let each: Option<Vec<Ranges>> = folds.par_iter().enumerate().map(of_others).collect();
    let of_all = widths::sized(everything, misses.iter().flatten());
    for (fold, ranges) in folds.iter_mut().zip(each?) {
        (fold.left_out.iter_mut()).for_each(|run| run.judge_by(&ranges));
    }
    of_all
}

fn correlation(folds: &[Fold]) -> f64 {
    let runs = folds.iter().flat_map(|fold| &fold.left_out);
    let pairs = runs.filter_map(|run| run.error(Metric::Tpot).zip(run.error(Metric::Ttft)));
    let (tpot, ttft): (Vec<f64>, Vec<f64>) = pairs.map(|(a, b)| (a.ln_1p(), b.ln_1p())).unzip();
    let correlation =
        tpot.iter().covariance(ttft.iter()) / (tpot.iter().std_dev() * ttft.iter().std_dev());
    significant(correlation.max(0.0), 2)
}
