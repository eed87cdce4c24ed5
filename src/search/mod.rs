//! Enumerate, bound, rank and explain rejections; sweeps and fleets on top.

mod answer;

pub use answer::{Cell, Fleet, Infeasible, Ranked, Recommendation, Sweep};

use crate::error::Result;
use crate::scenario::{Library, Question, Scenario};

pub fn recommend(_question: &Question) -> Result<Recommendation> {
    unimplemented!()
}

/// Calls `on_cell` as each cell is done.
pub fn sweep(
    _scenario: &Scenario,
    _library: &Library,
    _on_cell: &(dyn Fn() + Sync),
) -> Result<Sweep<Ranked>> {
    unimplemented!()
}

/// Without axes, the sweep has one cell.
pub fn plan(
    _scenario: &Scenario,
    _library: &Library,
    _on_cell: &(dyn Fn() + Sync),
) -> Result<Sweep<Fleet>> {
    unimplemented!()
}
