//! Robust least squares with priors, on predictions taken as linear in the parameters' logarithms.
//!
//! A run bears on few parameters, so the normal equations are summed sparsely and reweighted.

use nalgebra::{DMatrix, DVector};

use super::problem::{FreeParameter, Observation};

const MOST_ITERATIONS: usize = 40;
/// The share of the cost that an iteration must save for another to follow.
const LEAST_SAVING: f64 = 1e-6;

/// The loss of the observations as they stand, with the priors' at `start`.
pub(super) fn cost(
    observations: &[Observation],
    free: &[FreeParameter],
    start: &DVector<f64>,
) -> f64 {
    let linear = Linear {
        observations,
        free,
        start,
    };
    linear.cost(start)
}

/// The logarithms of the free parameters that are best if the slopes hold.
pub(super) fn minimise(
    observations: &[Observation],
    free: &[FreeParameter],
    start: &DVector<f64>,
) -> DVector<f64> {
    let linear = Linear {
        observations,
        free,
        start,
    };
    let (mut at, mut cost) = (start.clone(), linear.cost(start));
    for _ in 0..MOST_ITERATIONS {
        let step = linear.gauss_newton_step(&at);
        let trials = [1.0, 0.5, 0.1].into_iter().map(|share| &at + &step * share);
        let mut trials = trials.map(|trial| (linear.cost(&trial), trial));
        match trials.find(|(lower, _)| *lower < cost * (1.0 - LEAST_SAVING)) {
            Some(better) => (cost, at) = better,
            None => break,
        }
    }
    at
}

/// A prediction's excess as a share of the measurement, which is how error is scored, and its
/// derivative by their logarithmic ratio. Past double it follows the logarithm, to tame outliers.
fn excess(logarithm: f64) -> (f64, f64) {
    let within = logarithm.min(std::f64::consts::LN_2);
    let ratio = within.exp();
    (ratio - 1.0 + ratio * (logarithm - within), ratio)
}

struct Linear<'a> {
    observations: &'a [Observation],
    free: &'a [FreeParameter],
    start: &'a DVector<f64>,
}

impl Linear<'_> {
    /// Each observation with its excess in units of its noise, and that figure's derivative.
    fn residuals(&self, at: &DVector<f64>) -> impl Iterator<Item = (&Observation, f64, f64)> {
        let moves = Vec::from_iter(at.iter().zip(self.start).map(|(at, start)| at - start));
        self.observations.iter().map(move |seen| {
            let change: f64 = (seen.slopes.iter().map(|&(slot, by)| moves[slot] * by)).sum();
            let (excess, growth) = excess(seen.error + change);
            (seen, excess / seen.noise, growth / seen.noise)
        })
    }

    /// In spreads.
    fn distances_from_priors(&self, at: &DVector<f64>) -> Vec<f64> {
        let each = self.free.iter().zip(at);
        Vec::from_iter(each.map(|(free, at)| (at - free.prior.ln()) / free.spread))
    }

    fn cost(&self, at: &DVector<f64>) -> f64 {
        let pseudo_huber = |residual: f64| 2.0 * (residual.hypot(1.0) - 1.0);
        let runs =
            (self.residuals(at)).map(|(seen, residual, _)| seen.weight * pseudo_huber(residual));
        let priors = self.distances_from_priors(at).into_iter();
        runs.chain(priors.map(|distance| distance * distance)).sum()
    }

    fn gauss_newton_step(&self, at: &DVector<f64>) -> DVector<f64> {
        let size = self.free.len();
        let (mut curvature, mut descent) = (vec![0.0; size * size], vec![0.0; size]);
        for (seen, residual, growth) in self.residuals(at) {
            let weight = seen.weight / residual.hypot(1.0);
            for &(row, slope) in &seen.slopes {
                let pull = weight * growth * slope;
                descent[row] -= pull * residual;
                for &(column, other) in &seen.slopes {
                    curvature[row * size + column] += pull * growth * other;
                }
            }
        }
        for (slot, distance) in self.distances_from_priors(at).into_iter().enumerate() {
            let spread = self.free[slot].spread;
            descent[slot] -= distance / spread;
            curvature[slot * size + slot] += spread.powi(-2);
        }
        let factored = DMatrix::from_vec(size, size, curvature).cholesky();
        let descent = DVector::from_vec(descent);
        factored.map_or(DVector::zeros(size), |factored| factored.solve(&descent))
    }
}
