//! Finds the best way to serve a large language model, from measured GPU kernel latencies.
//!
//! Fill a [`Scenario`] with the names that the command line's flags have, hand it to a [`Planner`],
//! and read the [`Answer`]'s rows by the names of the JSON output.
//!
//! ```
//! use inferplan::{Planner, Scenario};
//!
//! let mut scenario = Scenario::new();
//! for (key, value) in [
//!     ("model", "Qwen/Qwen3-8B"),
//!     ("gpu", "h100"),
//!     ("gpus", "1"),
//!     ("input_tokens", "2000"),
//!     ("output_tokens", "500"),
//!     ("tpot", "20ms"),
//! ] {
//!     scenario.set(key, value)?;
//! }
//! let rows = Planner::new().recommend(&scenario)?.rows();
//! assert!(rows[0].number("tpot_mean_ms").is_some_and(|ms| ms <= 20.0));
//! # Ok::<(), inferplan::Error>(())
//! ```

// Much of the core serves only the commands, which the default build checks in full.
#![cfg_attr(
    not(all(feature = "cli", feature = "fitting", feature = "parquet")),
    allow(dead_code, unused_imports)
)]

mod accuracy;
mod api;
#[doc(hidden)]
pub mod app;
mod ask;
mod cancel;
#[cfg(feature = "cli")]
mod cli;
mod command;
mod cost;
mod deployment;
mod engine;
mod error;
mod evidence;
mod files;
mod fleet;
mod hardware;
#[doc(hidden)]
pub mod internals;
mod launch;
mod limits;
mod model;
mod placement;
mod precision;
mod predict;
mod questions;
mod ranges;
mod report;
mod resolve;
mod review;
mod rows;
mod scenario;
mod search;
mod serving;
mod tables;
mod text;
mod units;

pub use api::{Answer, Planner, Row};
#[cfg(all(feature = "cli", feature = "fitting"))]
#[doc(hidden)]
pub use cli::embedded;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::run_command_line;
pub use error::{Error, Result};
pub use fleet::FleetFile;
pub use review::Running;
pub use scenario::Scenario;
