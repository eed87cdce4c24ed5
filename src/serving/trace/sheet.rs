//! Traces as CSV.

use std::borrow::Cow;
use std::fmt::Display;
use std::path::Path;

use super::format::{self, Columns, Field, Format};
use super::json::hash_of_text;
use super::log::{Entry, Log};
use crate::error::{Error, Result};
use crate::files::{Column, Record, Sheet, excerpt};

pub fn read(
    log: &mut Log,
    path: &Path,
    text: String,
    format: Option<&'static Format>,
) -> Result<()> {
    let fields = [Field::Input, Field::Output].iter().chain(Field::ALL);
    let mut known = Vec::new();
    for name in fields.flat_map(|field| field.names()) {
        if !known.contains(&name) {
            known.push(name);
        }
    }
    let sheet = Sheet::parse(path, text, &known)?;
    let has = |name: &str| sheet.column(name).is_some();
    if let Some(cause) = format::lookalike(has).filter(|_| format.is_none()) {
        return Err(Error::in_file(path, cause));
    }
    let format = format.unwrap_or_else(|| Format::detect(has, false));
    if format.nests_requests {
        let cause = format!("is not JSON, as a {} trace is", format.title);
        return Err(Error::in_file(path, cause));
    }
    let columns = Columns::find(format, has, false).map_err(|cause| {
        let names = Vec::from_iter(sheet.columns().map(|(name, _)| name));
        let found = excerpt(&names.join(", "));
        Error::in_file(path, format!("{cause}. It has {found}"))
    })?;
    log.open(path, &columns)?;
    let place = |&field: &Field| {
        let mut names = columns.names(field).iter();
        names.find_map(|name| sheet.column(name))
    };
    let places = Vec::from_iter(Field::ALL.iter().map(place));
    sheet.for_each(|record| log.push(&Cells(record, &places)).map(drop))
}

/// A row, and the column of each field.
struct Cells<'a>(&'a Record<'a>, &'a [Option<Column>]);

impl Entry for Cells<'_> {
    fn line(&self) -> usize {
        self.0.line()
    }

    fn text(&self, field: Field) -> Cow<'_, str> {
        let column = self.1[field as usize];
        column.map_or("", |column| self.0.text(column)).into()
    }

    fn number(&self, field: Field) -> Result<Option<f64>> {
        self.1[field as usize].map_or(Ok(None), |column| self.0.number(column))
    }

    fn whole(&self, field: Field) -> Result<Option<u32>> {
        self.1[field as usize].map_or(Ok(None), |column| self.0.whole(column))
    }

    /// As a data frame writes a list: `[1, 2, 3]`, or with spaces alone.
    fn hashes(&self) -> Result<Cow<'_, [u64]>> {
        let text = self.text(Field::Hashes);
        if text.contains("...") {
            return Err(self.error(Field::Hashes, "is cut short by `...`"));
        }
        let ids = text.split(|mark: char| mark.is_whitespace() || "[],;".contains(mark));
        Ok(ids.filter(|id| !id.is_empty()).map(hash_of_text).collect())
    }

    fn error(&self, field: Field, cause: impl Display) -> Error {
        match self.1[field as usize] {
            Some(column) => self.0.error(column, cause),
            None => self.0.row_error(cause),
        }
    }
}
