//! One search for each cell of a grid of scenarios.

use rayon::prelude::*;

use super::{Alternatives, Cell, Infeasible, Ranked, Sweep, recommend};
use crate::error::{Error, Result};
use crate::resolve::{Library, Question};
use crate::scenario::{Axis, Scenario};
use crate::search::DEFAULT_ROWS;

/// Calls `on_cell` as each cell is done.
pub fn sweep(
    scenario: &Scenario,
    library: &Library,
    on_cell: &(dyn Fn() + Sync),
) -> Result<Sweep<Ranked>> {
    over_grid(scenario, library, on_cell, |question| {
        recommend::cell(question, rows_wanted(scenario, question))
    })
}

/// A grid shows each cell's winner, and a single question a list.
pub fn rows_wanted(scenario: &Scenario, question: &Question) -> usize {
    let default = if scenario.vary.is_empty() {
        DEFAULT_ROWS
    } else {
        1
    };
    question.scenario.top.unwrap_or(default) as usize
}

/// A cell whose own values break a rule is infeasible; a fault of every cell is bad input.
pub fn over_grid<Row: Send>(
    scenario: &Scenario,
    library: &Library,
    on_cell: &(dyn Fn() + Sync),
    answer: impl Fn(&Question) -> Result<Cell<Row>> + Sync,
) -> Result<Sweep<Row>> {
    let axes = &scenario.vary;
    let count = scenario.cell_count();
    let base = Scenario {
        vary: Vec::new(),
        ..scenario.clone()
    };
    let answers: Vec<Result<Result<Cell<Row>>>> = (0..count)
        .into_par_iter()
        .with_max_len(1)
        // A cancelled sweep starts no more cells.
        .panic_fuse()
        .map(|index| {
            let mut cell = base.clone();
            for (axis, value) in axes.iter().zip(values(axes, index)) {
                cell.set_varied(axis, value)?;
            }
            // A version is not handed to the cells of other engines.
            let varies_engine = scenario
                .axis("engine")
                .is_some_and(|axis| axis.values.len() > 1);
            if varies_engine && cell.engine_of_version(library)?.is_none() {
                cell.engine_version = None;
            }
            let answer = Question::resolve(&cell, library).and_then(|question| answer(&question));
            on_cell();
            Ok(answer)
        })
        .collect();
    let answers = answers.into_iter().collect::<Result<Vec<_>>>()?;
    if let Some(Err(error)) = answers
        .first()
        .filter(|_| answers.iter().all(Result::is_err))
    {
        return Err(error.clone());
    }
    let cell = |(index, answer): (usize, Result<Cell<Row>>)| {
        let values = values(axes, index).cloned().collect();
        match answer {
            Ok(cell) => Ok(Cell { values, ..cell }),
            Err(Error::BadInput(limit)) => Ok(Cell {
                values,
                rows: Vec::new(),
                why: Some(Infeasible {
                    limit,
                    ..Infeasible::default()
                }),
                alternatives: Alternatives::default(),
            }),
            Err(failure) => Err(failure),
        }
    };
    Ok(Sweep {
        axes: axes.clone(),
        cells: answers
            .into_iter()
            .enumerate()
            .map(cell)
            .collect::<Result<_>>()?,
    })
}

/// The last axis varies fastest.
fn values(axes: &[Axis], index: usize) -> impl Iterator<Item = &String> {
    axes.iter().enumerate().map(move |(place, axis)| {
        let period: usize = axes[place + 1..]
            .iter()
            .map(|later| later.values.len())
            .product();
        &axis.values[index / period % axis.values.len()]
    })
}
