//! Enumerate, bound, rank and explain rejections; sweeps and fleets on top.
//!
//! A `Space` holds every legal worker, compiled once. A `Search` bounds each of them under a
//! `Goal`, and visits the families of candidates from the most promising down. For each candidate
//! a `Judge` finds the worker counts and the load.

mod answer;
mod candidate;
mod fewest;
mod goal;
mod infeasible;
mod judge;
mod ladder;
mod limit;
mod plan;
mod rank;
mod reach;
mod recommend;
mod refusals;
mod seed;
mod settle;
mod simulated;
mod space;
mod sweep;
#[cfg(test)]
mod tests;
mod throughput;
mod users;

pub use answer::{Cell, Fleet, Infeasible, Ranked, Recommendation, Sweep};
pub use plan::plan;
pub use recommend::recommend;
pub use sweep::sweep;
