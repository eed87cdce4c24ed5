//! Fits parameters to runs.
//!
//! Each round predicts every run, measures how its logarithm moves with each parameter's, and
//! solves that linear problem by Levenberg-Marquardt, under priors and a robust loss. A step is
//! kept only if the runs' own predictions confirm it.

use std::sync::Arc;

use nalgebra::DVector;
use rayon::prelude::*;

use super::least_squares::{self, minimise};
use super::slopes::Perturbations;
use crate::accuracy::case::{Case, fitted_metrics};
use crate::accuracy::metric::{Figures, Metric};
use crate::cost::Parameters;
use crate::error::Result;
use crate::ranges::sort_into;

/// The most that a parameter's logarithm moves in one round.
const LONGEST_MOVE: f64 = 1.0;
/// The share of the cost that a round must save for another to follow.
const WORTHWHILE: f64 = 0.003;

/// A parameter to fit. Its logarithm has a normal prior.
#[derive(Clone, Copy, Debug)]
pub struct Free {
    /// In [`Parameters::all`].
    pub index: usize,
    pub centre: f64,
    pub spread: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Effort {
    pub rounds: usize,
    /// Takes slopes from the solver even where it is far from the simulation.
    pub solver_only: bool,
}

/// How much runs can say.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    /// The relative error in TPOT past which the loss grows only linearly.
    pub tpot: f64,
    pub ttft: f64,
    /// Between the errors of one group's runs, which makes a large group count for less.
    pub correlation: f64,
    /// What being on one curve adds to that.
    pub curve_correlation: f64,
}

pub struct Problem<'a> {
    pub cases: &'a [&'a Case<'a>],
    pub free: &'a [Free],
    pub noise: Noise,
}

/// One measurement, and its prediction near some parameters.
#[derive(Clone, Debug)]
pub(super) struct Observation {
    pub case: usize,
    pub metric: Metric,
    /// The logarithm of the prediction over the measurement.
    pub error: f64,
    pub noise: f64,
    pub weight: f64,
    pub slopes: Vec<f64>,
}

/// Parameters, and how the runs respond near them.
pub struct Fit {
    pub parameters: Arc<Parameters>,
    observations: Vec<Observation>,
}

impl Problem<'_> {
    pub fn fit(&self, start: Arc<Parameters>, effort: Effort) -> Result<Fit> {
        let mut parameters = start;
        let mut predicted = self.predict(&parameters)?;
        let mut slopes_are_from = None;
        for _ in 0..effort.rounds {
            let near = self.linearise(&parameters, &predicted, effort)?;
            let before = self.cost(&parameters, &predicted);
            let best = minimise(&near, self.free, &self.logarithms(&parameters));
            slopes_are_from = Some(near);
            let Some(better) = self.confirm(&parameters, &best, before)? else {
                break;
            };
            (parameters, predicted) = better;
            if self.cost(&parameters, &predicted) > before * (1.0 - WORTHWHILE) {
                break;
            }
        }
        let mut observations = slopes_are_from.unwrap_or_default();
        for observation in &mut observations {
            observation.error = self.error(observation.case, observation.metric, &predicted);
        }
        Ok(Fit {
            parameters,
            observations,
        })
    }

    /// The optimum of the cases that `keeps` accepts, by the slopes that `fit` ended on.
    pub fn refit(&self, fit: &Fit, keeps: impl Fn(usize) -> bool) -> Arc<Parameters> {
        let kept = fit.observations.iter().filter(|seen| keeps(seen.case));
        let start = self.logarithms(&fit.parameters);
        let best = minimise(&Vec::from_iter(kept.cloned()), self.free, &start);
        self.with_logarithms(&fit.parameters, best.iter().copied())
    }

    /// The free parameters that move some run's prediction.
    pub fn informed<'a>(&'a self, fit: &'a Fit) -> impl Iterator<Item = &'a Free> {
        let moves = |slot: usize| fit.observations.iter().any(|seen| seen.slopes[slot] != 0.0);
        let slots = self.free.iter().enumerate();
        slots.filter_map(move |(slot, free)| moves(slot).then_some(free))
    }

    /// The longest of a few steps toward `best` that lowers the true cost.
    fn confirm(
        &self,
        from: &Parameters,
        best: &DVector<f64>,
        cost: f64,
    ) -> Result<Option<(Arc<Parameters>, Vec<Figures>)>> {
        let start = self.logarithms(from);
        let step = (best - &start).map(|change| change.clamp(-LONGEST_MOVE, LONGEST_MOVE));
        for share in [1.0, 0.4, 0.15] {
            let moved = self.with_logarithms(from, (&start + &step * share).iter().copied());
            let predicted = self.predict(&moved)?;
            if self.cost(&moved, &predicted) < cost {
                return Ok(Some((moved, predicted)));
            }
        }
        Ok(None)
    }

    fn logarithms(&self, parameters: &Parameters) -> DVector<f64> {
        let each = self
            .free
            .iter()
            .map(|free| parameters.all[free.index].value.ln());
        DVector::from_iterator(self.free.len(), each)
    }

    fn with_logarithms(
        &self,
        parameters: &Parameters,
        logarithms: impl Iterator<Item = f64>,
    ) -> Arc<Parameters> {
        let mut changed = parameters.clone();
        for (free, logarithm) in self.free.iter().zip(logarithms) {
            changed.all[free.index].value = logarithm.exp();
        }
        Arc::new(changed)
    }

    fn predict(&self, parameters: &Arc<Parameters>) -> Result<Vec<Figures>> {
        let cases = self.cases.par_iter().with_max_len(8);
        cases.map(|case| case.figures(parameters, None)).collect()
    }

    /// A run that is predicted to be overloaded, and was not, counts as far too slow.
    fn error(&self, case: usize, metric: Metric, predicted: &[Figures]) -> f64 {
        const OVERLOADED: f64 = 3.0;
        let pair = predicted[case]
            .or_mean(metric)
            .zip(self.cases[case].run.measured[metric]);
        pair.map_or(OVERLOADED, |(predicted, measured)| {
            (predicted / measured).ln()
        })
    }

    /// Without slopes.
    fn observe(&self, predicted: &[Figures]) -> Vec<Observation> {
        let mut observations = Vec::new();
        for group in sort_into(0..self.cases.len(), |case| self.cases[*case].group()).values() {
            let curves = sort_into(group, |case| self.cases[**case].curve());
            for &case in group {
                let on_curve = curves[&self.cases[case].curve()].len();
                let echoes = self.noise.correlation * (group.len() - 1) as f64
                    + self.noise.curve_correlation * (on_curve - 1) as f64;
                let weight = 1.0 / (1.0 + echoes);
                let observe = |metric: Metric| Observation {
                    case,
                    metric,
                    error: self.error(case, metric, predicted),
                    noise: match metric.mean() {
                        Metric::Ttft => self.noise.ttft,
                        _ => self.noise.tpot,
                    },
                    weight,
                    slopes: Vec::new(),
                };
                observations.extend(fitted_metrics(self.cases[case]).into_iter().map(observe));
            }
        }
        observations
    }

    fn cost(&self, parameters: &Parameters, predicted: &[Figures]) -> f64 {
        least_squares::cost(
            &self.observe(predicted),
            self.free,
            &self.logarithms(parameters),
        )
    }

    fn linearise(
        &self,
        parameters: &Arc<Parameters>,
        predicted: &[Figures],
        effort: Effort,
    ) -> Result<Vec<Observation>> {
        let perturbations = Perturbations::new(parameters, self.free);
        let mut observations = self.observe(predicted);
        observations
            .par_chunk_by_mut(|a, b| a.case == b.case)
            .try_for_each(|seen| {
                let case = seen[0].case;
                perturbations.take_slopes(self.cases[case], &predicted[case], seen, effort)
            })?;
        Ok(observations)
    }
}
