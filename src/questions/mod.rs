//! The questions that searches answer: the best deployments, sweeps of them, and fleets.

mod answer;
mod classes;
mod comparisons;
mod infeasible;
mod limit;
mod plan;
mod ranking;
mod recommend;
mod sweep;
#[cfg(test)]
mod tests;

pub use answer::{
    Alternatives, Cell, ClassPool, Fleet, Infeasible, Ranked, Recommendation, Remedy, Sweep,
};
pub use comparisons::compare;
pub use limit::front_end_limit;
pub use plan::plan;
pub use ranking::{CONFIDENT, leaves_out_speculation};
pub use recommend::{cell, recommend};
pub use sweep::sweep;
