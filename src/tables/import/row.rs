//! One row of the upstream columns, from a file of any format.

use crate::error::{Error, Result};
use crate::files::{Column, Record};
use crate::tables::kernels::Field;

impl Field {
    pub fn names_series(self) -> bool {
        self < Self::M
    }

    pub fn is_time(self) -> bool {
        self >= Self::Latency
    }
}

/// A column that the file lacks reads as blank.
pub trait Row {
    fn has(&self, field: Field) -> bool;
    fn text(&self, field: Field) -> &str;
    fn whole(&self, field: Field) -> Result<Option<u32>>;
    fn number(&self, field: Field) -> Result<Option<f64>>;
    /// Names the file, the row and the column.
    fn error(&self, field: Field, cause: &str) -> Error;

    fn missing(&self, field: Field) -> Error {
        match self.has(field) {
            true => self.error(field, "is blank"),
            false => self.error(field, "the table has no such column"),
        }
    }

    fn word(&self, field: Field) -> Result<&str> {
        Some(self.text(field))
            .filter(|text| !text.is_empty())
            .ok_or_else(|| self.missing(field))
    }

    fn positive(&self, field: Field) -> Result<u32> {
        match self.whole(field)? {
            Some(0) => Err(self.error(field, "is 0; it must be at least 1")),
            figure => figure.ok_or_else(|| self.missing(field)),
        }
    }
}

pub struct SheetRow<'a> {
    pub record: &'a Record<'a>,
    /// By [`Field`].
    pub columns: &'a [Option<Column>],
}

impl Row for SheetRow<'_> {
    fn has(&self, field: Field) -> bool {
        self.columns[field as usize].is_some()
    }

    fn text(&self, field: Field) -> &str {
        self.columns[field as usize].map_or("", |column| self.record.text(column))
    }

    fn whole(&self, field: Field) -> Result<Option<u32>> {
        self.columns[field as usize].map_or(Ok(None), |column| self.record.whole(column))
    }

    fn number(&self, field: Field) -> Result<Option<f64>> {
        self.columns[field as usize].map_or(Ok(None), |column| self.record.number(column))
    }

    fn error(&self, field: Field, cause: &str) -> Error {
        match self.columns[field as usize] {
            Some(column) => self.record.error(column, cause),
            None => self.record.row_error(format!("column `{field}`: {cause}")),
        }
    }
}
