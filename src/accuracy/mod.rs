//! Measured runs, and fitting to them.

mod bench;
mod calibrate;
mod case;
mod cross_validation;
mod fit;
mod improvement;
mod least_squares;
mod metric;
mod mismatches;
mod nearest;
mod parameter_file;
mod runs;
mod score;
mod slopes;
pub mod summary;
#[cfg(test)]
mod tests;
mod validation;

pub use calibrate::calibrate;
pub use case::{Case, usable_cases};
pub use cross_validation::{CrossValidation, Refit};
pub use nearest::{describe_nearest_run, has_run_on_release};
pub use parameter_file::ParameterFile;
pub use runs::Run;
pub use validation::{Compared, Validation};
