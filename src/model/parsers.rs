//! What each engine calls the parsers that split reasoning and tool calls out of an answer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Checkpoint, Model};
use crate::error::{Error, Result};
use crate::files::excerpt;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parsers {
    pub reasoning: Option<String>,
    pub tool_call: Option<String>,
}

pub type ParsersByEngine = BTreeMap<String, Parsers>;

impl Model {
    /// The checkpoint's own, where it answers in another style than the model.
    pub fn parsers_of<'a>(&'a self, checkpoint: &'a Checkpoint) -> &'a ParsersByEngine {
        checkpoint.parsers.as_ref().unwrap_or(&self.parsers)
    }
}

/// A name becomes the value of a flag, so it must not read as a flag itself.
pub(super) fn check_names(parsers: &ParsersByEngine) -> Result<()> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    for (engine, parsers) in parsers {
        for name in parsers.reasoning.iter().chain(&parsers.tool_call) {
            if name.is_empty() || name.starts_with('-') || !name.chars().all(is_plain) {
                return Err(Error::input(format!(
                    "`parsers.{}`: {:?} is not a parser's name, which has only letters, digits, \
                     `_`, `-` and `.`, and does not start with `-`",
                    excerpt(engine),
                    excerpt(name)
                )));
            }
        }
    }
    Ok(())
}
