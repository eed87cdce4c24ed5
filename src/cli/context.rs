//! Standard output and standard error.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};
use std::sync::{Mutex, PoisonError};

use crate::error::{Error, Result};
use crate::report::Format;
use crate::text;

/// What every command needs to know about its output.
pub struct Context {
    pub format: Format,
    pub colour: bool,
    /// Within another program, warnings are kept for it and not printed.
    kept: Option<Mutex<Vec<String>>>,
}

impl Context {
    pub(super) fn new(format: Format) -> Self {
        let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        Self {
            format,
            colour: stdout().is_terminal() && !declined && !dumb,
            kept: None,
        }
    }

    pub(super) fn embedded() -> Self {
        Self {
            format: Format::Table,
            colour: false,
            kept: Some(Mutex::default()),
        }
    }

    pub(super) fn is_embedded(&self) -> bool {
        self.kept.is_some()
    }

    pub(super) fn into_warnings(self) -> Vec<String> {
        let kept = self.kept.unwrap_or_default().into_inner();
        kept.unwrap_or_else(PoisonError::into_inner)
    }

    pub fn warn(&self, message: impl Display) {
        match &self.kept {
            Some(kept) => {
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.push(cleaned(message));
            }
            None => self.tell("warning: ", message),
        }
    }

    pub(super) fn tell(&self, lead: &str, message: impl Display) {
        // There is nowhere left to report that standard error is closed.
        let _ = stderr().write_all(format!("{lead}{}\n", cleaned(message)).as_bytes());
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

/// Messages quote users' text, so a terminal must not obey anything in them.
fn cleaned(message: impl Display) -> String {
    Vec::from_iter(message.to_string().lines().map(text::clean)).join("\n")
}
