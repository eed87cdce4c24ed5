mod calibration;
mod coverage;
mod group;
mod kind;
mod measured;
mod queue;
mod uncertainty;
mod width;

pub use calibration::{Calibrated, Calibration, Correction};
pub use coverage::{Aspect, Coverage, Feature, is_covered};
pub use group::{Group, group_by};
pub use kind::DeploymentKind;
pub use measured::{Classes, FORMAT, Ranges, Scales, classes};
pub use queue::PrefillQueue;
pub use uncertainty::{ErrorWidths, Uncertainty, bound_targets};
pub use width::{PerLatency, RANGE_PROBABILITY, Residual, Widening, WideningTerms, Width};
