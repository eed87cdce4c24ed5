//! How each run's prediction moves with each parameter.

use std::sync::Arc;

use super::problem::FreeParameter;
use crate::accuracy::case::{Case, fitted_metrics};
use crate::accuracy::metric::Metrics;
use crate::cost::Parameters;
use crate::error::Result;
use crate::serving::Method;

/// The steps in a parameter's logarithm that slopes are taken over. The simulation's is wide, to
/// rise above the noise of requests colliding differently.
const SOLVER_STEP: f64 = 0.05;
const SIMULATION_STEP: f64 = 0.25;
/// Past this ratio between the two predictors, as under an opening burst, the solver's slopes are
/// not the simulation's.
const PREDICTORS_AGREE: f64 = 1.35;

/// For each of a run's fitted metrics, the derivative of its logarithm by each free parameter's.
pub type Slopes = Vec<Vec<f64>>;

/// Each free parameter moved down, then up.
pub(super) struct Perturbations<'a> {
    parameters: &'a Arc<Parameters>,
    free: &'a [FreeParameter],
    by_solver: [Vec<Arc<Parameters>>; 2],
    by_simulation: [Vec<Arc<Parameters>>; 2],
}

impl<'a> Perturbations<'a> {
    pub fn new(parameters: &'a Arc<Parameters>, free: &'a [FreeParameter]) -> Self {
        let perturb = |step: f64| -> Vec<Arc<Parameters>> {
            let perturbed = |free: &FreeParameter| {
                let mut perturbed = Parameters::clone(parameters);
                perturbed.all[free.index].value *= step.exp();
                Arc::new(perturbed)
            };
            free.iter().map(perturbed).collect()
        };
        Self {
            parameters,
            free,
            by_solver: [perturb(-SOLVER_STEP), perturb(SOLVER_STEP)],
            by_simulation: [perturb(-SIMULATION_STEP), perturb(SIMULATION_STEP)],
        }
    }

    pub fn slopes(&self, case: &Case, predicted: &Metrics, solver_only: bool) -> Result<Slopes> {
        let metrics = fitted_metrics(case);
        let change = |from: &Metrics, to: &Metrics, metric| {
            Some((to.or_mean(metric)? / from.or_mean(metric)?).ln())
        };
        let steady = Some(Method::Steady);
        let solved = case.metrics(self.parameters, steady)?;
        let trusts_solver = metrics.iter().all(|metric| {
            change(&solved, predicted, *metric)
                .is_some_and(|gap| solver_only || gap.abs() < PREDICTORS_AGREE.ln())
        });
        let (perturbed, method, step) = if trusts_solver {
            (&self.by_solver, steady, SOLVER_STEP)
        } else {
            (&self.by_simulation, None, SIMULATION_STEP)
        };
        let mut slopes = vec![Vec::new(); metrics.len()];
        for (slot, free) in self.free.iter().enumerate() {
            let engine = self.parameters.all[free.index].engine.as_ref();
            let (down, up) = if engine.is_none_or(|engine| *engine == case.deployment.engine.name) {
                let figures = |side: usize| case.metrics(&perturbed[side][slot], method);
                (figures(0)?, figures(1)?)
            } else {
                (solved, solved)
            };
            for (&metric, slopes) in metrics.iter().zip(&mut slopes) {
                // Across the edge of overload, all that is known is that latency rises.
                let rises = f64::from(down.or_mean(metric).is_some());
                slopes
                    .push(change(&down, &up, metric).map_or(rises, |change| change / (2.0 * step)));
            }
        }
        Ok(slopes)
    }
}
