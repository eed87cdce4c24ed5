//! Reads the commands that start a deployment, and edits them. They are parsed, and never run.
//!
//! What each flag means is in the `[flags]` table of an engine's profile.

mod arguments;
mod defaults;
mod edit;
mod model;
mod pasted;
mod reading;
mod secrets;
mod settings;
mod shell;
#[cfg(test)]
pub mod tests;
mod unmodelled;

pub use edit::edits;
pub use pasted::{Pasted, Text};
pub use reading::{Reading, without_deployment};
pub use unmodelled::Unmodelled;

use self::arguments::Arguments;
use crate::engine::Engine;

/// The command of a worker, with no secret left in it.
#[derive(Clone, Debug)]
pub struct Command {
    pub engine: &'static Engine,
    program: &'static str,
    arguments: Arguments,
    /// How many times the text starts it.
    copies: u32,
}

/// One line of shell, without whatever it was wrapped in.
impl std::fmt::Display for Command {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.arguments.write(self.program, self.engine))
    }
}
