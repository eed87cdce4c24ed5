//! Fits the parameters to measured runs: the built-in ones, and a user's calibration.

mod calibrate;
mod cross_validation;
mod improvement;
mod least_squares;
mod problem;
mod slopes;
#[cfg(test)]
mod tests;
mod widths;

pub use calibrate::calibrate;
pub use cross_validation::{CrossValidation, Refit};
