//! Fits parameters to runs.
//!
//! Each round predicts every run, measures how its logarithm moves with each parameter's, and
//! solves that linear problem by Gauss-Newton, under priors and a robust loss. A step is
//! kept only if the runs' own predictions confirm it.

use std::sync::Arc;

use nalgebra::DVector;
use rayon::prelude::*;

use super::calibrate::select;
use super::least_squares::{self, minimise};
use super::slopes::{Perturbations, Slopes};
use crate::accuracy::case::{Case, fitted_metrics};
use crate::accuracy::metric::{Metric, Metrics};
use crate::cost::Parameters;
use crate::error::Result;
use crate::ranges::group_by;

/// The most that a parameter's logarithm moves in one round.
const LONGEST_MOVE: f64 = 1.0;
/// The share of the cost that a round must save for another to follow.
const LEAST_IMPROVEMENT: f64 = 0.003;

/// A parameter to fit. Its logarithm has a normal prior.
#[derive(Clone, Copy, Debug)]
pub struct FreeParameter {
    /// In [`Parameters::all`].
    pub index: usize,
    pub prior: f64,
    pub spread: f64,
}

/// How far measurements are trusted.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    /// The relative error in TPOT past which the loss grows only linearly.
    pub tpot: f64,
    pub ttft: f64,
    /// Between the errors of one group's runs, which makes a large group count for less.
    pub correlation: f64,
    /// Added to that between runs that differ only in load.
    pub curve_correlation: f64,
}

pub struct Problem<'a> {
    pub cases: Vec<&'a Case<'a>>,
    pub free: Vec<FreeParameter>,
    pub noise: Noise,
    pub rounds: usize,
    /// Takes slopes from the solver even where it is far from the simulation.
    pub solver_only: bool,
}

/// One measurement, and its prediction near some parameters.
#[derive(Clone, Debug)]
pub(super) struct Observation {
    pub case: usize,
    /// The logarithm of the prediction over the measurement.
    pub error: f64,
    pub noise: f64,
    pub weight: f64,
    /// Those that are not zero, each with its parameter's place among the free ones.
    pub slopes: Vec<(usize, f64)>,
}

/// Parameters, with each run's prediction there and its slopes nearby.
#[derive(Clone)]
pub struct Fit {
    pub parameters: Arc<Parameters>,
    pub predicted: Vec<Metrics>,
    pub slopes: Vec<Slopes>,
}

impl Problem<'_> {
    pub fn start_at(&self, parameters: Arc<Parameters>) -> Result<Fit> {
        let predicted = self.predict(&parameters)?;
        Ok(Fit {
            slopes: self.slopes(&parameters, &predicted)?,
            parameters,
            predicted,
        })
    }

    /// Holds fixed each parameter that moves none of the runs.
    pub fn keep_informed(&mut self, fit: &mut Fit) {
        let moves_a_run = |slot: usize| fit.slopes.iter().flatten().any(|by| by[slot] != 0.0);
        let kept = Vec::from_iter((0..self.free.len()).filter(|slot| moves_a_run(*slot)));
        self.free = select(&self.free, &kept);
        for slopes in fit.slopes.iter_mut().flatten() {
            *slopes = select(slopes, &kept);
        }
    }

    pub fn improve(&self, mut fit: Fit) -> Result<Fit> {
        for round in 0..self.rounds {
            if round > 0 {
                fit.slopes = self.slopes(&fit.parameters, &fit.predicted)?;
            }
            let before = self.cost(&fit.parameters, &fit.predicted);
            let best = self.linear_optimum(&fit, |_| true);
            let Some(better) = self.line_search(&fit.parameters, &best, before)? else {
                break;
            };
            (fit.parameters, fit.predicted) = better;
            if self.cost(&fit.parameters, &fit.predicted) > before * (1.0 - LEAST_IMPROVEMENT) {
                break;
            }
        }
        Ok(fit)
    }

    /// The logarithms that suit the cases that `keeps` accepts, if the fit's slopes hold.
    pub fn linear_optimum(&self, fit: &Fit, keeps: impl Fn(usize) -> bool) -> DVector<f64> {
        let mut observations = self.observe(&fit.predicted, &fit.slopes);
        observations.retain(|seen| keeps(seen.case));
        minimise(&observations, &self.free, &self.logarithms(&fit.parameters))
    }

    /// The longest of a few steps toward `best` that lowers the true cost.
    fn line_search(
        &self,
        from: &Parameters,
        best: &DVector<f64>,
        cost: f64,
    ) -> Result<Option<(Arc<Parameters>, Vec<Metrics>)>> {
        let start = self.logarithms(from);
        let step = (best - &start).map(|change| change.clamp(-LONGEST_MOVE, LONGEST_MOVE));
        for share in [1.0, 0.4, 0.15] {
            let moved = self.with_logarithms(from, &(&start + &step * share));
            let predicted = self.predict(&moved)?;
            if self.cost(&moved, &predicted) < cost {
                return Ok(Some((moved, predicted)));
            }
        }
        Ok(None)
    }

    fn logarithms(&self, parameters: &Parameters) -> DVector<f64> {
        let logarithm = |free: &FreeParameter| parameters.all[free.index].value.ln();
        DVector::from_iterator(self.free.len(), self.free.iter().map(logarithm))
    }

    pub fn with_logarithms(
        &self,
        parameters: &Parameters,
        logarithms: &DVector<f64>,
    ) -> Arc<Parameters> {
        let mut changed = parameters.clone();
        for (free, logarithm) in self.free.iter().zip(logarithms) {
            changed.all[free.index].value = logarithm.exp();
        }
        Arc::new(changed)
    }

    fn predict(&self, parameters: &Arc<Parameters>) -> Result<Vec<Metrics>> {
        let cases = self.cases.par_iter().with_max_len(8);
        cases.map(|case| case.metrics(parameters, None)).collect()
    }

    /// `slopes` may be empty, where only the errors are needed.
    fn observe(&self, predicted: &[Metrics], slopes: &[Slopes]) -> Vec<Observation> {
        let mut observations = Vec::new();
        for group in group_by(0..self.cases.len(), |case| self.cases[*case].group()).values() {
            let curves = group_by(group, |case| self.cases[**case].curve());
            for &case in group {
                let on_curve = curves[&self.cases[case].curve()].len();
                let redundancy = self.noise.correlation * (group.len() - 1) as f64
                    + self.noise.curve_correlation * (on_curve - 1) as f64;
                let weight = 1.0 / (1.0 + redundancy);
                let observe = |(place, metric): (usize, Metric)| Observation {
                    case,
                    error: log_error(&predicted[case], &self.cases[case].run.measured, metric),
                    noise: match metric.mean() {
                        Metric::Ttft => self.noise.ttft,
                        _ => self.noise.tpot,
                    },
                    weight,
                    slopes: slopes.get(case).map_or(Vec::new(), |own| {
                        let each = own[place].iter().copied().enumerate();
                        each.filter(|(_, slope)| *slope != 0.0).collect()
                    }),
                };
                observations.extend(
                    fitted_metrics(self.cases[case])
                        .into_iter()
                        .enumerate()
                        .map(observe),
                );
            }
        }
        observations
    }

    fn cost(&self, parameters: &Parameters, predicted: &[Metrics]) -> f64 {
        let observations = self.observe(predicted, &[]);
        least_squares::cost(&observations, &self.free, &self.logarithms(parameters))
    }

    fn slopes(&self, parameters: &Arc<Parameters>, predicted: &[Metrics]) -> Result<Vec<Slopes>> {
        let perturbations = Perturbations::new(parameters, &self.free);
        let slopes = |(case, predicted): (&&Case, &Metrics)| {
            perturbations.slopes(case, predicted, self.solver_only)
        };
        self.cases.par_iter().zip(predicted).map(slopes).collect()
    }
}

/// A run that is predicted to be overloaded, and was not, counts as far too slow.
fn log_error(predicted: &Metrics, measured: &Metrics, metric: Metric) -> f64 {
    const OVERLOADED: f64 = 3.0;
    match (predicted.or_mean(metric), measured[metric]) {
        (Some(predicted), Some(measured)) => (predicted / measured).ln(),
        _ => OVERLOADED,
    }
}
