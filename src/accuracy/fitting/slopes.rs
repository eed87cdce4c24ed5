//! How each run's prediction moves with each parameter.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::problem::FreeParameter;
use crate::accuracy::case::{Case, fitted_metrics};
use crate::accuracy::metric::{Metric, Metrics};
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

/// Entries with one slope: those of one name, but for a factor that may hold in only one pool.
fn slope_key(parameters: &Parameters, index: usize) -> (&str, Option<usize>) {
    let entry = &parameters.all[index];
    (&entry.name, entry.condition.as_ref().map(|_| index))
}

/// The parameters with the value of one [`slope_key`] moved.
struct Moved {
    for_solver: Arc<Parameters>,
    /// Down, then up.
    for_simulation: [Arc<Parameters>; 2],
}

pub(super) struct Perturbations<'a> {
    parameters: &'a Arc<Parameters>,
    free: &'a [FreeParameter],
    by_key: BTreeMap<(&'a str, Option<usize>), Moved>,
}

impl<'a> Perturbations<'a> {
    pub fn new(parameters: &'a Arc<Parameters>, free: &'a [FreeParameter]) -> Self {
        let moved = |key, step: f64| {
            let mut moved = Parameters::clone(parameters);
            for (index, one) in moved.all.iter_mut().enumerate() {
                let is_by_release_alone = one.follows_release() && one.condition.is_none();
                if slope_key(parameters, index) == key && !is_by_release_alone {
                    one.value *= step.exp();
                }
            }
            Arc::new(moved)
        };
        let mut by_key = BTreeMap::new();
        for key in free.iter().map(|free| slope_key(parameters, free.index)) {
            by_key.entry(key).or_insert_with(|| Moved {
                for_solver: moved(key, SOLVER_STEP),
                for_simulation: [-SIMULATION_STEP, SIMULATION_STEP].map(|step| moved(key, step)),
            });
        }
        Self {
            parameters,
            free,
            by_key,
        }
    }

    pub fn slopes(&self, case: &Case, predicted: &Metrics, solver_only: bool) -> Result<Slopes> {
        let (metrics, steady) = (fitted_metrics(case), Some(Method::Steady));
        let solved = case.metrics(self.parameters, steady)?;
        let trusts_solver = metrics.iter().all(|metric| {
            change(&solved, predicted, *metric)
                .is_some_and(|gap| solver_only || gap.abs() < PREDICTORS_AGREE.ln())
        });
        let in_force = self.parameters.in_force(&case.deployment);
        let mut slopes = vec![vec![0.0; self.free.len()]; metrics.len()];
        for (key, moved) in &self.by_key {
            let own = self.free.iter().enumerate().filter(|(_, free)| {
                slope_key(self.parameters, free.index) == *key && in_force.contains(&free.index)
            });
            let slots = Vec::from_iter(own.map(|(slot, _)| slot));
            if slots.is_empty() {
                continue;
            }
            let raised = case.metrics(&moved.for_solver, steady)?;
            let (down, up, step) = if trusts_solver || raised == solved {
                (solved, raised, SOLVER_STEP)
            } else {
                let [down, up] = moved.for_simulation.each_ref();
                let step = 2.0 * SIMULATION_STEP;
                (case.metrics(down, None)?, case.metrics(up, None)?, step)
            };
            for (&metric, slopes) in metrics.iter().zip(&mut slopes) {
                // Across the edge of overload, all that is known is that latency rises.
                let rises = f64::from(down.or_mean(metric).is_some());
                let slope = change(&down, &up, metric).map_or(rises, |change| change / step);
                slots.iter().for_each(|slot| slopes[*slot] = slope);
            }
        }
        Ok(slopes)
    }
}

fn change(from: &Metrics, to: &Metrics, metric: Metric) -> Option<f64> {
    Some((to.or_mean(metric)? / from.or_mean(metric)?).ln())
}
