//! An error, with the field of the form that it belongs beside.

use serde::Serialize;

use super::question::{Question, axis_field};
use crate::error::Error;
use crate::scenario::{Key, VARY};

/// The field that holds a question's TOML.
pub const DOCUMENT: &str = "document";

/// Messages are written for the command line. Where one goes on to its ways, the app has its own.
const ENDINGS: [(&str, &str); 5] = [
    (
        "; give --request-rate",
        "; give `request_rate`, `concurrency` or a `trace`",
    ),
    ("; give --", ""),
    (
        ". As a Hub id",
        ". For a model that is not built in, drop its config.json on this page",
    ),
    (
        ". A model outside the catalogue",
        ". For a model that is not built in, drop its config.json on this page",
    ),
    (
        "was not given to the planner",
        "is not here yet; drop the file on this page",
    ),
];

#[derive(Debug, Serialize)]
pub struct Fault {
    pub field: Option<String>,
    pub message: String,
}

impl Fault {
    pub fn new(field: Option<&str>, error: Error) -> Self {
        let message = error.to_string();
        let reworded = ENDINGS
            .iter()
            .find_map(|(start, ending)| Some(message.split_once(start)?.0.to_owned() + ending));
        Self {
            field: field.map(str::to_owned),
            message: reworded.unwrap_or(message),
        }
    }

    /// Beside the file that the message starts with, or the first key or value that it quotes.
    pub fn placed(error: Error, question: &Question) -> Self {
        let Self { message, .. } = Self::new(None, error);
        let holder = |value: &str| {
            let mut fields = question.keys.iter();
            let (name, _) =
                fields.find(|(_, text)| text.split(',').any(|own| own.trim() == value))?;
            Some(name.clone())
        };
        let field_of = |key: &Key| {
            let is_its_axis = |axis: &String| axis.split('=').next() == Some(key.name);
            question
                .vary
                .iter()
                .position(is_its_axis)
                .map_or(key.name.into(), axis_field)
        };
        let mut quoted = message.split('`').skip(1).step_by(2);
        let field = (message.split(": ").next().and_then(holder))
            .or_else(|| {
                quoted.find_map(|word| Key::find(word).map(field_of).or_else(|| holder(word)))
            })
            .or_else(|| message.contains("is varied").then(|| VARY.into()));
        Self { field, message }
    }
}
