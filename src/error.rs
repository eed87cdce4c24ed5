//! The one error type. Its kind decides the exit status.

use std::fmt::Display;
use std::path::Path;

pub type Result<T> = std::result::Result<T, Error>;

/// Why a question got no answer. "Nothing is feasible" is an answer, not an error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The user can mend this by changing a flag or a file.
    #[error("{0}")]
    BadInput(String),
    /// Anything else, such as a full disk.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn input(cause: impl Display) -> Self {
        Self::BadInput(cause.to_string())
    }

    pub(crate) fn in_file(path: &Path, cause: impl Display) -> Self {
        Self::input(cause).at(path.display())
    }

    /// A path that cannot hold a file is bad input; a full disk is not.
    pub(crate) fn unwritable(path: &Path, cause: &std::io::Error) -> Self {
        use std::io::ErrorKind::{AlreadyExists, IsADirectory, NotADirectory, NotFound};
        let message = format!("{}: cannot be written: {cause}", path.display());
        match cause.kind() {
            AlreadyExists | IsADirectory | NotADirectory | NotFound => Self::BadInput(message),
            _ => Self::Failed(message),
        }
    }

    /// A name that is not among `known`, with the nearest one that is.
    pub(crate) fn unknown<S: AsRef<str>>(
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        let name = excerpt(name);
        let lower = name.to_lowercase();
        let likeness = |other: &S| strsim::jaro_winkler(&lower, &other.as_ref().to_lowercase());
        let nearest = known
            .into_iter()
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        match nearest {
            Some(nearest) => Self::input(format!(
                "unknown {what} `{name}`; the nearest is `{}`",
                nearest.as_ref()
            )),
            None => Self::input(format!("unknown {what} `{name}`")),
        }
    }

    /// Puts a file, line, column or flag in front of the cause.
    pub(crate) fn at(self, place: impl Display) -> Self {
        match self {
            Self::BadInput(cause) => Self::BadInput(format!("{place}: {cause}")),
            Self::Failed(cause) => Self::Failed(format!("{place}: {cause}")),
        }
    }
}

/// The start of a user's text, short and plain enough to quote in a message.
pub fn excerpt(text: &str) -> String {
    const LONGEST: usize = 80;
    let mut shown: String = text
        .chars()
        .take(LONGEST)
        .map(|letter| if letter.is_control() { ' ' } else { letter })
        .collect();
    if text.chars().nth(LONGEST).is_some() {
        shown.push_str("...");
    }
    shown
}
