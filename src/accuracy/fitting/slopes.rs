//! How each run's prediction moves with each parameter.

use std::sync::Arc;

use super::problem::{Effort, Free, Observation};
use crate::accuracy::case::Case;
use crate::accuracy::metric::Figures;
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

/// Each free parameter moved down, then up.
pub(super) struct Perturbations<'a> {
    parameters: &'a Arc<Parameters>,
    free: &'a [Free],
    by_solver: [Vec<Arc<Parameters>>; 2],
    by_simulation: [Vec<Arc<Parameters>>; 2],
}

impl<'a> Perturbations<'a> {
    pub fn new(parameters: &'a Arc<Parameters>, free: &'a [Free]) -> Self {
        let perturb = |step: f64| -> Vec<Arc<Parameters>> {
            let perturbed = |free: &Free| {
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

    pub fn take_slopes(
        &self,
        case: &Case,
        predicted: &Figures,
        observations: &mut [Observation],
        effort: Effort,
    ) -> Result<()> {
        let change = |from: &Figures, to: &Figures, metric| {
            Some((to.or_mean(metric)? / from.or_mean(metric)?).ln())
        };
        let steady = Some(Method::Steady);
        let solved = case.figures(self.parameters, steady)?;
        let trusts_solver = observations.iter().all(|seen| {
            change(&solved, predicted, seen.metric)
                .is_some_and(|gap| effort.solver_only || gap.abs() < PREDICTORS_AGREE.ln())
        });
        for (slot, free) in self.free.iter().enumerate() {
            let engine = self.parameters.all[free.index].engine.as_ref();
            let applies = engine.is_none_or(|engine| *engine == case.deployment.engine.name);
            let pair = |perturbed: &[Vec<Arc<Parameters>>; 2], method| -> Result<_> {
                let [down, up] = perturbed
                    .each_ref()
                    .map(|side| case.figures(&side[slot], method));
                Ok((down?, up?))
            };
            let ((down, up), step) = match (applies, trusts_solver) {
                (false, _) => ((solved, solved), SOLVER_STEP),
                (true, true) => (pair(&self.by_solver, steady)?, SOLVER_STEP),
                (true, false) => (pair(&self.by_simulation, None)?, SIMULATION_STEP),
            };
            for seen in &mut *observations {
                // Across the edge of overload, all that is known is that latency rises.
                let rises = down.or_mean(seen.metric).is_some();
                let slope = change(&down, &up, seen.metric).map(|change| change / (2.0 * step));
                seen.slopes
                    .push(slope.unwrap_or(f64::from(u8::from(rises))));
            }
        }
        Ok(())
    }
}
