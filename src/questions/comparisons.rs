//! What a deployment's router and offload each buy, and what they would where none is asked for.

use rayon::prelude::*;

use crate::deployment::Deployment;
use crate::error::Result;
use crate::hardware::Gpu;
use crate::predict::{Comparison, Estimate, Resized};
use crate::resolve::Question;
use crate::search::{Demand, Evaluator, Fidelity, Goal, Solution, routed};
use crate::serving::{Conditions, Router};
use crate::units::Bytes;

/// The offload to try for each GPU where none is asked for, in round GiB.
pub(super) fn usual_offload_gib(gpu: &Gpu) -> f64 {
    /// The rest of a node's memory is left to the system and the engine.
    const HOST_SHARE: f64 = 0.6;
    (gpu.host_memory.gib() * HOST_SHARE / f64::from(gpu.gpus_per_node) / 10.0).floor() * 10.0
}

/// The deployment with one of the two changed.
fn changes(question: &Question, estimate: &Estimate) -> Vec<Deployment> {
    let (own, scenario) = (&estimate.deployment, &question.scenario);
    if !question.traffic.has_many_prefixes() {
        return Vec::new();
    }
    let worker = own.prefill_worker().unwrap_or(own.worker());
    let is_legal = |other: &Deployment| {
        other.check_legal(&question.traffic).is_ok() && question.check_support(other).is_ok()
    };
    let routers = match own.router {
        _ if worker.workers == 1 && worker.layout.dp == 1 => Vec::new(),
        Router::RoundRobin if scenario.router.is_empty() => routed::routers(question),
        _ => vec![Router::RoundRobin],
    };
    let mut routed = routers.into_iter().map(|router| Deployment {
        router,
        ..own.clone()
    });
    let offloaded = Deployment {
        offload: match scenario.offload_gib[..] {
            [] => Bytes::from_gib(usual_offload_gib(&worker.gpu)),
            _ => Bytes::ZERO,
        },
        ..own.clone()
    };
    let both = [routed.find(is_legal), Some(offloaded).filter(is_legal)];
    let differs = |other: &Deployment| (other.router, other.offload) != (own.router, own.offload);
    both.into_iter().flatten().filter(differs).collect()
}

/// On the same workers and under the same load.
pub fn compare(question: &Question, estimate: &Estimate) -> Result<Vec<Comparison>> {
    let conditions = Conditions {
        seed: estimate.seed,
        ..question.conditions(estimate.load)
    };
    let comparison = |other: Deployment| {
        Ok(Comparison {
            router: other.router,
            offload: other.offload,
            outcome: question.predictor.outcome(&other, conditions)?,
            resized: None,
        })
    };
    let others = changes(question, estimate).into_par_iter();
    others.map(comparison).collect()
}

/// Also finds the workers or the load with which each does best, as the search did for its winner.
pub fn compare_winner(
    evaluator: &Evaluator,
    winner: &Solution,
    estimate: &Estimate,
) -> Result<Vec<Comparison>> {
    let mut evaluator = *evaluator;
    if let Demand::Fixed(_) = evaluator.goal.demand {
        evaluator.goal = Goal {
            budget: crate::limits::GPUS,
            ..evaluator.goal
        };
    }
    let resize = |comparison: &mut Comparison| {
        let mut candidate = winner.candidate;
        (candidate.router, candidate.offload) = (comparison.router, comparison.offload);
        let rough = routed::refine(
            &evaluator,
            &winner.with_candidate(candidate),
            Fidelity::Short,
        );
        let best = rough.and_then(|rough| routed::refine(&evaluator, &rough, Fidelity::Coarse));
        comparison.resized = Some(match best {
            None => Resized::Never,
            Some(best) => Resized::To {
                gpus: evaluator.goal.billed_gpus(&candidate, best.counts) as u32,
                load: best.load,
            },
        });
    };
    let mut comparisons = compare(evaluator.question, estimate)?;
    comparisons.par_iter_mut().for_each(resize);
    Ok(comparisons)
}
