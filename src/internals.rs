//! What the crate's own benchmarks need. Not a stable interface.

pub use crate::hardware::Gpu;
pub use crate::model::Model;
pub use crate::precision::Quant;
pub use crate::questions::recommend;
pub use crate::resolve::Library;
pub use crate::resolve::Question;
pub use crate::serving::{Batch, Ranks, Solver, StepCost, System, Trace, TraceSource};
pub use crate::tables::{Kernel, Site, Size, Tables};
