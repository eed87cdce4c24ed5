//! The `tables` command.

use super::Context;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Arguments {}

/// Returns what goes to standard output.
pub fn run(_arguments: Arguments, _context: &Context) -> Result<String> {
    unimplemented!()
}
