//! Flat rows as JSON and CSV. Each row is written as it is made, so a large sweep stays small.

use std::borrow::{Borrow, Cow};
use std::cell::RefCell;

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::Format;
use crate::error::{Error, Result};
use crate::scenario::{Row, SCHEMA};
use crate::text;

/// Any rows as an aligned table, as `{"schema": 1, "rows": [...]}` with `extra`, or as CSV.
pub fn render_rows(rows: &[Row], extra: Row, format: Format) -> Result<String> {
    let mut columns = Row::new();
    for name in rows.iter().flat_map(Row::keys) {
        if !columns.contains_key(name) {
            columns.insert(name.clone(), Value::Null);
        }
    }
    match format {
        Format::Table => Ok(table(&columns, rows)),
        Format::Json => json(rows.iter(), extra),
        Format::Csv => csv(&columns, rows.iter()),
    }
}

fn table(columns: &Row, rows: &[Row]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let cell = |value: Option<&Value>| match value {
        None | Some(Value::Null) => text::BLANK.to_owned(),
        Some(value) => plain(value).into_owned(),
    };
    let cells: Vec<Vec<String>> = rows
        .iter()
        .map(|row| columns.keys().map(|name| cell(row.get(name))).collect())
        .collect();
    text::table(&Vec::from_iter(columns.keys()), &cells)
}

pub(super) fn json(rows: impl Iterator<Item: Serialize>, extra: Row) -> Result<String> {
    struct Lazy<I>(RefCell<I>);

    impl<I: Iterator<Item: Serialize>> Serialize for Lazy<I> {
        fn serialize<S: Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
            out.collect_seq(&mut *self.0.borrow_mut())
        }
    }

    #[derive(Serialize)]
    struct Document<Rows> {
        schema: u32,
        rows: Rows,
        #[serde(flatten)]
        extra: Row,
    }

    let document = Document {
        schema: SCHEMA,
        rows: Lazy(RefCell::new(rows)),
        extra,
    };
    Ok(serde_json::to_string_pretty(&document).map_err(failed)? + "\n")
}

/// The keys of `columns` are the header.
pub(super) fn csv(columns: &Row, rows: impl Iterator<Item: Borrow<Row>>) -> Result<String> {
    if columns.is_empty() {
        return Ok(String::new());
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    let header = columns
        .keys()
        .map(|name| escape_formula(name.into()).into_owned());
    writer.write_record(header).map_err(failed)?;
    for row in rows {
        for name in columns.keys() {
            let cell = escape_formula(row.borrow().get(name).map(plain).unwrap_or_default());
            writer.write_field(cell.as_bytes()).map_err(failed)?;
        }
        writer.write_record(None::<&[u8]>).map_err(failed)?;
    }
    String::from_utf8(writer.into_inner().map_err(failed)?).map_err(failed)
}

/// A value without JSON's quotes.
pub(super) fn plain(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first.
fn escape_formula(cell: Cow<str>) -> Cow<str> {
    let formula = cell.trim_start().starts_with(['=', '+', '-', '@'])
        && !cell.parse().is_ok_and(f64::is_finite);
    if formula || cell.starts_with(char::is_control) {
        format!("'{cell}").into()
    } else {
        cell
    }
}

pub(super) fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("cannot write the report: {cause}"))
}
