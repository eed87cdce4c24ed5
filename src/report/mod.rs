//! Answers as terminal text, JSON, CSV and HTML. Does no I/O.

use crate::error::Result;
use crate::precision::words;
use crate::predict::Estimate;
use crate::scenario::Scenario;
use crate::search::{Fleet, Ranked, Recommendation, Sweep};

words! {
    Format, "format" {
        Table = "table",
        Json = "json",
        Csv = "csv",
    }
}

/// A flat row, in the vocabulary's names.
pub type Row = serde_json::Map<String, serde_json::Value>;

pub enum Answer {
    Estimate(Box<Estimate>),
    Recommendation(Box<Recommendation>),
    Sweep(Sweep<Ranked>),
    Plan(Sweep<Fleet>),
}

/// A file that `--save` writes.
pub struct SavedFile {
    /// Relative to the folder.
    pub path: std::path::PathBuf,
    pub text: String,
    pub executable: bool,
}

impl Answer {
    pub fn is_infeasible(&self) -> bool {
        unimplemented!()
    }

    pub fn rows(&self) -> Vec<Row> {
        unimplemented!()
    }

    pub fn render(&self, _scenario: &Scenario, _format: Format, _colour: bool) -> Result<String> {
        unimplemented!()
    }

    pub fn saved_files(&self, _scenario: &Scenario) -> Result<Vec<SavedFile>> {
        unimplemented!()
    }
}

/// The "Results" group of the vocabulary.
pub fn results(_estimate: &Estimate) -> Row {
    unimplemented!()
}

/// Any rows as an aligned table, as `{"schema": 1, "rows": [...]}` with `extra`, or as CSV.
pub fn render_rows(_rows: &[Row], _extra: Row, _format: Format) -> Result<String> {
    unimplemented!()
}
