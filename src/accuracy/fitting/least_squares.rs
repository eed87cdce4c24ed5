//! Robust least squares with priors, on predictions taken as linear in the parameters' logarithms.

use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};
use nalgebra::{DMatrix, DVector, Dyn, Owned};

use super::problem::{FreeParameter, Observation};

/// The loss of the observations as they stand, with the priors' at `start`.
pub(super) fn cost(
    observations: &[Observation],
    free: &[FreeParameter],
    start: &DVector<f64>,
) -> f64 {
    Linear::new(observations, free, start)
        .all_residuals()
        .norm_squared()
}

/// The logarithms of the free parameters that are best if the slopes hold.
pub(super) fn minimise(
    observations: &[Observation],
    free: &[FreeParameter],
    start: &DVector<f64>,
) -> DVector<f64> {
    let solver = LevenbergMarquardt::new().with_ftol(1e-7).with_patience(20);
    solver.minimize(Linear::new(observations, free, start)).0.at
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
    at: DVector<f64>,
}

impl<'a> Linear<'a> {
    fn new(
        observations: &'a [Observation],
        free: &'a [FreeParameter],
        start: &'a DVector<f64>,
    ) -> Self {
        Self {
            observations,
            free,
            start,
            at: start.clone(),
        }
    }

    /// A residual whose square is the pseudo-Huber loss, and its derivative by the error.
    fn robust(&self, seen: &Observation) -> (f64, f64) {
        let moves = self.at.iter().zip(self.start).map(|(at, start)| at - start);
        let change: f64 = moves.zip(&seen.slopes).map(|(by, slope)| by * slope).sum();
        let (excess, growth) = excess(seen.error + change);
        let scaled = excess / seen.noise;
        let hypotenuse = scaled.hypot(1.0);
        let shrink = (2.0 / (1.0 + hypotenuse)).sqrt();
        let weight = seen.weight.sqrt();
        (
            weight * scaled * shrink,
            growth * weight / (hypotenuse * shrink * seen.noise),
        )
    }

    fn all_residuals(&self) -> DVector<f64> {
        let runs = self.observations.iter().map(|seen| self.robust(seen).0);
        let priors = self.free.iter().zip(&self.at);
        let priors = priors.map(|(free, at)| (at - free.prior.ln()) / free.spread);
        DVector::from_vec(runs.chain(priors).collect())
    }
}

impl LeastSquaresProblem<f64, Dyn, Dyn> for Linear<'_> {
    type ResidualStorage = Owned<f64, Dyn>;
    type JacobianStorage = Owned<f64, Dyn, Dyn>;
    type ParameterStorage = Owned<f64, Dyn>;

    fn set_params(&mut self, at: &DVector<f64>) {
        self.at.copy_from(at);
    }

    fn params(&self) -> DVector<f64> {
        self.at.clone()
    }

    fn residuals(&self) -> Option<DVector<f64>> {
        Some(self.all_residuals())
    }

    fn jacobian(&self) -> Option<DMatrix<f64>> {
        let (runs, width) = (self.observations.len(), self.free.len());
        let mut jacobian = DMatrix::zeros(runs + width, width);
        for (row, seen) in self.observations.iter().enumerate() {
            let (_, derivative) = self.robust(seen);
            for (slot, slope) in seen.slopes.iter().enumerate() {
                jacobian[(row, slot)] = derivative * slope;
            }
        }
        for (slot, free) in self.free.iter().enumerate() {
            jacobian[(runs + slot, slot)] = 1.0 / free.spread;
        }
        Some(jacobian)
    }
}
