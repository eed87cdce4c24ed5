//! Measured runs, fitting and error ranges.

mod bench;
mod calibrate;
mod calibration;
mod case;
mod coverage;
mod cross;
mod doubts;
mod fit;
mod improvement;
mod metric;
mod nearest;
mod parameter_file;
mod ranges;
mod runs;
mod score;
mod slopes;
mod squares;
pub mod summary;
#[cfg(test)]
mod tests;
mod uncertainty;
mod validation;

pub use calibrate::calibrate;
pub use calibration::Calibration;
pub use case::{Case, usable_cases};
pub use coverage::is_backed;
pub use cross::{CrossValidation, Refit};
pub use nearest::describe_nearest_run;
pub use parameter_file::ParameterFile;
pub use runs::Run;
pub use uncertainty::{Spreads, Uncertainty, bound_targets};
pub use validation::{Compared, Validation};
