//! The cheapest fleets that carry a demand.

use rayon::prelude::*;

use super::ranking::Ranking;
use super::sweep::{over_grid, rows_wanted};
use super::{Alternatives, Cell, Fleet, Sweep, classes, comparisons};
use crate::deployment::{Pool, Serving};
use crate::error::Result;
use crate::hardware::Gpu;
use crate::resolve::{Library, Question};
use crate::scenario::Scenario;
use crate::search::{
    Demand, Evaluator, Family, Fidelity, Goal, Solution, Space, amount, check_load, max_load,
};
use crate::serving::Load;
use crate::text::significant;
use crate::units::PerSecond;

/// Without axes, the sweep has one cell.
pub fn plan(
    scenario: &Scenario,
    library: &Library,
    on_cell: &(dyn Fn() + Sync),
) -> Result<Sweep<Fleet>> {
    over_grid(scenario, library, on_cell, |question| {
        let (top, is_grid) = (rows_wanted(scenario, question), !scenario.vary.is_empty());
        let question = &with_gpus(question, library)?;
        let mut cell = fleets(question, top, is_grid)?;
        if !is_grid {
            let alone = |question: &Question| fleets(question, 1, true);
            cell.alternatives.class_pools =
                classes::pools(question, cell.rows.first(), library, alone)?;
        }
        Ok(cell)
    })
}

/// Where no GPU is named: those that have a price, or without prices all that are built in.
fn with_gpus(question: &Question, library: &Library) -> Result<Question> {
    let mut scenario = question.scenario.clone();
    if question.gpus.is_empty() {
        let wanted = |gpu: &&Gpu| scenario.price.is_empty() || question.price(gpu).is_some();
        scenario.gpu = Gpu::measured()?
            .iter()
            .filter(wanted)
            .map(|gpu| gpu.name.clone())
            .collect();
    }
    Question::resolve(&scenario, library)
}

fn fleets(question: &Question, top: usize, is_grid: bool) -> Result<Cell<Fleet>> {
    let scenario = &question.scenario;
    let demand = question.pinned_load()?;
    let load = with_headroom(demand, scenario.headroom.unwrap_or(0.0))?;
    let goal = Goal::new(question, Demand::Fixed(load), !scenario.price.is_empty());
    let space = Space::new(question, goal.budget)?;
    let ranking = Ranking::new(question, &space, &[goal]);
    let (list, unbacked) = ranking.best_and_unbacked(top)?;
    let row = |evaluator: &Evaluator, found: &Solution| fleet(evaluator, found, demand);
    let rows = || {
        list.par_iter()
            .map(|found| row(ranking.evaluator(), found))
            .collect::<Result<Vec<_>>>()
    };
    let (rows, explored) = rayon::join(rows, || ranking.explored(unbacked, list.first(), &row));
    let mut rows = rows?;
    let mut alternatives = Alternatives {
        explored: explored?,
        ..Alternatives::default()
    };
    if let Some(winner) = list.first().filter(|_| !is_grid) {
        rows[0].estimate.comparisons =
            comparisons::compare_winner(ranking.evaluator(), winner, &rows[0].estimate)?;
        let is_single = |family: Family| family.serving == Serving::Aggregated;
        let single_pool = || match list
            .iter()
            .position(|found| is_single(found.candidate.family()))
        {
            Some(0) => Ok(None),
            Some(place) => Ok(Some(Box::new(rows[place].clone()))),
            None => ranking.row(ranking.best_of(&[], &is_single), &row),
        };
        let (single_pool, speculative) =
            rayon::join(single_pool, || ranking.speculative(winner, &row));
        (alternatives.other_serving, alternatives.speculative) = (single_pool?, speculative?);
    }
    let explain = || ranking.explain(alternatives.explored.is_some());
    Ok(Cell {
        values: Vec::new(),
        why: list.is_empty().then(explain).transpose()?,
        rows,
        alternatives,
    })
}

fn with_headroom(demand: Load, headroom: f64) -> Result<Load> {
    // Twelve digits hide the noise of the product, which would round 100 x 1.1 up to 111.
    let raised = significant(amount(demand) * (1.0 + headroom), 12);
    let load = match demand {
        _ if headroom == 0.0 => demand,
        Load::Rate(_) => Load::Rate(PerSecond(raised)),
        Load::Concurrency(_) => Load::Concurrency(raised.ceil() as u32),
    };
    check_load(load).map_err(|error| error.at("with `headroom`"))?;
    Ok(load)
}

fn fleet(evaluator: &Evaluator, found: &Solution, demand: Load) -> Result<Fleet> {
    let estimate = found.estimate(evaluator.question, found.load)?;
    let (needed, spares) = (found.counts.replicas(), evaluator.goal.spares);
    let replica_gpus = estimate.deployment.gpus() / needed;
    let gpus = replica_gpus * (needed + spares);
    let most = max_load(evaluator, found, Fidelity::Fine).map(|most| most.load);
    let capacity = most
        .filter(|&most| amount(most) > amount(found.load))
        .unwrap_or(found.load);
    let at_load = estimate.outcome.output_tokens_per_s.0;
    let demand_tokens_per_s = match demand {
        // Fewer users are each served faster.
        Load::Concurrency(_) if demand != found.load => {
            let lighter = found.estimate(evaluator.question, demand)?;
            lighter.outcome.output_tokens_per_s.0
        }
        _ => at_load * amount(demand) / amount(found.load),
    };
    Ok(Fleet {
        demand_tokens_per_s,
        nodes: nodes(found, needed + spares),
        replicas: needed + spares,
        utilisation: amount(demand) / amount(capacity),
        estimate,
        spares,
        replica_gpus,
        gpus,
        demand,
        capacity,
    })
}

/// A worker that fits in a node is not split over two, and smaller ones fill the gaps.
fn nodes(found: &Solution, replicas: u32) -> u32 {
    let (candidate, counts) = (&found.candidate, found.counts);
    let pool = |config: &Pool, workers: u32| {
        let workers = workers / counts.replicas() * replicas;
        (config.layout.gpus(), workers, config.gpu.gpus_per_node)
    };
    let decode = pool(&candidate.decode.pool, counts.workers);
    match candidate
        .prefill
        .map(|(config, _)| pool(&config.pool, counts.prefill_workers))
    {
        None => shared_nodes(&[decode]),
        Some(prefill) if candidate.variant.other_gpu.is_none() => shared_nodes(&[decode, prefill]),
        Some(prefill) => shared_nodes(&[decode]) + shared_nodes(&[prefill]),
    }
}

/// Each pool is the GPUs of a worker, the workers, and the GPUs of a node.
fn shared_nodes(pools: &[(u32, u32, u32)]) -> u32 {
    let (mut gpus, mut least) = (0, 0);
    for &(size, workers, per_node) in pools {
        gpus += workers
            * if size > per_node {
                size.next_multiple_of(per_node)
            } else {
                size
            };
        least = least
            .max(workers.div_ceil((per_node / size).max(1)))
            .max(gpus.div_ceil(per_node));
    }
    least
}
