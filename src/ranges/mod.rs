//! How far a prediction may be from real hardware, and the calibrations that narrow that.

mod calibration;
mod coverage;
mod group;
mod uncertainty;
mod width;

pub use calibration::{Calibration, Correction};
pub use coverage::{Aspect, Coverage, Feature, is_covered};
pub use group::{Group, group_by};
pub use uncertainty::{ErrorWidths, Uncertainty, bound_targets};
pub use width::{FORMAT, PerLatency, Ranges, Residual, Widening, Width};
