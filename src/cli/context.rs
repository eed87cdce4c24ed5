//! Standard output and standard error.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};

use crate::error::{Error, Result};
use crate::report::Format;
use crate::text;

/// What every command needs to know about its output.
pub struct Context {
    pub format: Format,
    pub colour: bool,
}

impl Context {
    pub(super) fn new(format: Format) -> Self {
        let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        Self {
            format,
            colour: stdout().is_terminal() && !declined && !dumb,
        }
    }

    pub fn warn(&self, message: impl Display) {
        self.tell("warning: ", message);
    }

    /// Messages quote users' text, so a terminal must not obey anything in them.
    pub(super) fn tell(&self, lead: &str, message: impl Display) {
        let lines = Vec::from_iter(message.to_string().lines().map(text::clean));
        // There is nowhere left to report that standard error is closed.
        let _ = stderr().write_all(format!("{lead}{}\n", lines.join("\n")).as_bytes());
    }

    /// A closed pipe, as under `| head`, is not an error.
    pub(super) fn print(&self, text: &str) -> Result<()> {
        let mut out = stdout().lock();
        match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
            Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(Error::Failed(format!(
                "standard output cannot be written: {cause}"
            ))),
            _ => Ok(()),
        }
    }
}
