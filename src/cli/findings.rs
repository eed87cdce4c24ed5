//! What a command that searches for nothing has found.

use crate::error::Result;
use crate::report::{Format, render_rows};
use crate::scenario::Row;

pub struct Findings {
    /// For a terminal.
    pub text: String,
    pub rows: Vec<Row>,
    /// What stands beside the rows in JSON.
    pub extra: Row,
}

impl Findings {
    pub fn render(&self, format: Format) -> Result<String> {
        match format {
            Format::Table => Ok(self.text.clone()),
            _ => render_rows(&self.rows, self.extra.clone(), format),
        }
    }
}
