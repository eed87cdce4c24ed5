//! Reading files as people save them, and writing them whole or not at all.

use std::path::Path;

use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// A file's text, whatever its byte-order mark says. A file above `most_bytes` is refused.
pub fn read_text(_path: &Path, _most_bytes: u64) -> Result<String> {
    unimplemented!()
}

/// Parses a TOML document whose `format` key (1 if absent) is at most `newest_format`.
pub fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str, _newest_format: u32) -> Result<T> {
    toml::from_str(text).map_err(|cause| Error::in_file(path, cause))
}

pub fn write_atomically(_path: &Path, _bytes: &[u8]) -> Result<()> {
    unimplemented!()
}

/// A table with a header, as people save it.
pub struct Sheet;

/// A position in a [`Sheet`]'s rows.
#[derive(Clone, Copy)]
pub struct Column;

/// One row of a [`Sheet`]. Its errors name the file, line and column.
pub struct Record;

impl Sheet {
    /// The header is the first row that holds one of `known_columns`.
    pub fn parse(_path: &Path, _text: &str, _known_columns: &[&str]) -> Result<Self> {
        unimplemented!()
    }

    /// Trimmed and in lower case.
    pub fn headers(&self) -> &[String] {
        unimplemented!()
    }

    pub fn column(&self, _name: &str) -> Option<Column> {
        unimplemented!()
    }

    pub fn require(&self, _name: &str) -> Result<Column> {
        unimplemented!()
    }

    pub fn for_each(&self, _visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        unimplemented!()
    }
}

impl Record {
    pub fn text(&self, _column: Column) -> &str {
        unimplemented!()
    }

    /// A finite number, or nothing for a blank cell.
    pub fn number(&self, _column: Column) -> Result<Option<f64>> {
        unimplemented!()
    }

    pub fn error(&self, _column: Column, _cause: impl std::fmt::Display) -> Error {
        unimplemented!()
    }
}
