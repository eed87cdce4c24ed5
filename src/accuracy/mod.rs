//! Measured runs, and fitting to them.

mod bench;
mod case;
#[cfg(feature = "fitting")]
mod fitting;
mod metric;
mod mismatches;
mod nearest;
mod observed;
mod parameter_file;
mod runs;
mod score;
pub mod summary;
#[cfg(test)]
mod tests;
mod validation;

pub use case::{Case, usable_cases};
#[cfg(feature = "fitting")]
pub use fitting::{CrossValidation, Refit, calibrate};
pub use nearest::describe_nearest_run;
pub use observed::calibrate_on_means;
pub use parameter_file::ParameterFile;
pub use runs::Run;
pub use validation::{Compared, Validation};
