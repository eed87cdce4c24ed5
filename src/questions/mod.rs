//! The questions that searches answer: the best deployments, sweeps of them, and fleets.

mod answer;
mod infeasible;
mod limit;
mod plan;
mod recommend;
mod sweep;
#[cfg(test)]
mod tests;

pub use answer::{Cell, Fleet, Infeasible, Ranked, Recommendation, Sweep};
pub use plan::plan;
pub use recommend::recommend;
pub use sweep::sweep;
