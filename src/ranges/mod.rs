//! How far a prediction may be from real hardware, and the calibrations that narrow that.

mod calibration;
mod coverage;
mod group;
mod uncertainty;
mod width;

pub use calibration::{Calibration, Correction};
pub use coverage::{Coverage, Feature, Gap, is_covered};
pub use group::{Group, sort_into};
pub use uncertainty::{Spreads, Uncertainty, bound_targets};
pub use width::{Each, FORMAT, Miss, Ranges, Widening, Width};
