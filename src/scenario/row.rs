//! A row of output, read back as the scenario that pins it.

use std::path::Path;

use serde_json::Value;

use super::{Key, Scenario, Task};
use crate::error::{Error, Result};
use crate::files::{self, Sheet};
use crate::limits;

/// A flat row, in the vocabulary's names.
pub type Row = serde_json::Map<String, serde_json::Value>;

/// A [`Row`] of these columns, in order.
macro_rules! row {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::scenario::Row::from_iter([$(($key.to_owned(), serde_json::json!($value))),*])
    };
}
pub(crate) use row;

/// The version of the JSON output.
pub const SCHEMA: u32 = 1;

impl Scenario {
    /// Takes the row's keys, and leaves its results and whatever only steered the search.
    pub(crate) fn of_row(row: &Row) -> Result<Self> {
        let mut scenario = Self::default();
        for (name, value) in row.iter().filter(|(name, _)| pinning_key(name).is_some()) {
            scenario.set_cell(name, value)?;
        }
        Ok(scenario)
    }

    /// A blank cell leaves the key as it is.
    pub(crate) fn set_cell(&mut self, key: &str, value: &Value) -> Result<()> {
        match value {
            Value::Null => Ok(()),
            Value::String(text) => self.set(key, text),
            other => self.set(key, &other.to_string()),
        }
    }

    /// One row, counted from 1, of the JSON or CSV that a command printed or saved.
    pub(crate) fn read_row(path: &Path, place: usize) -> Result<Self> {
        let (row, count) = if files::has_extension(path, "json") {
            let text = files::read_text(path, limits::DOCUMENT_BYTES)?;
            json_row(&text, place).map_err(|error| error.at(path.display()))?
        } else {
            csv_row(path, place)?
        };
        let row =
            row.ok_or_else(|| Error::in_file(path, format!("has no row {place}; it has {count}")))?;
        Self::of_row(&row).map_err(|error| error.at(format!("{}: row {place}", path.display())))
    }
}

fn pinning_key(name: &str) -> Option<&'static Key> {
    Key::find(name).filter(|key| key.tasks.contains(&Task::Estimate) && key.name != "gpus")
}

/// The row at `place`, if there is one, and the number of rows.
fn json_row(text: &str, place: usize) -> Result<(Option<Row>, usize)> {
    #[derive(serde::Deserialize)]
    struct Output {
        schema: u32,
        #[serde(default)]
        rows: serde_json::Value,
    }

    let malformed = |cause| Error::input(format!("is not inferplan's JSON output: {cause}"));
    let output: Output = serde_json::from_str(text).map_err(malformed)?;
    if output.schema > SCHEMA {
        return Err(Error::input(format!(
            "has schema {}, which is newer than this inferplan reads (up to {SCHEMA}); upgrade inferplan",
            output.schema
        )));
    }
    let rows: Vec<Row> = serde_json::from_value(output.rows).map_err(malformed)?;
    Ok((rows.get(place - 1).cloned(), rows.len()))
}

fn csv_row(path: &Path, place: usize) -> Result<(Option<Row>, usize)> {
    let sheet = Sheet::read(path, &Vec::from_iter(Scenario::key_names()))?;
    let (mut found, mut count) = (None, 0);
    sheet.for_each(|record| {
        // A row of units under the header has no rank, and every row of ours has a number.
        let has_digit = |(_, column)| record.text(column).contains(|c: char| c.is_ascii_digit());
        if count == 0 && !sheet.columns().any(has_digit) {
            return Ok(());
        }
        count += 1;
        // Rows above the one wanted are read too, so that none but a real one is counted.
        if count > place {
            return Ok(());
        }
        let mut row = Row::new();
        for (name, column) in sheet.columns() {
            let text = record.text(column);
            let has_unit = text.ends_with(['s', 'S', '%']) || text.starts_with(['p', 'P']);
            // Only the sheet knows whether its commas are decimal marks.
            let value = match pinning_key(name).and_then(|key| key.kind.bounds()) {
                Some(_) if !has_unit => record.number(column)?.into(),
                _ => text.into(),
            };
            row.insert(name.into(), value);
        }
        found = Some(row).filter(|_| count == place);
        Ok(())
    })?;
    Ok((found, count))
}
