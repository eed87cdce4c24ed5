//! Finds the best way to serve a large language model.

mod accuracy;
mod cli;
mod cost;
mod deployment;
mod engine;
mod error;
mod evidence;
mod files;
mod hardware;
mod launch;
mod limits;
mod model;
mod precision;
mod predict;
mod report;
mod scenario;
mod search;
mod serving;
mod tables;
mod units;

#[doc(hidden)]
pub use cli::run_command_line;
pub use error::{Error, Result};
