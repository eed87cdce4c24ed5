//! The one reader of every tabular format.

use std::cell::Cell;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use csv::StringRecord;

use super::{excerpt, number, read_text};
use crate::error::{Error, Result};
use crate::limits;

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How far down the header is looked for.
const HEADER_ROWS: usize = 50;
const HEADER_BYTES: usize = 1 << 20;
/// What spreadsheets and data frames write for a number that is not there.
const BLANKS: [&str; 7] = ["", "-", "na", "n/a", "#n/a", "null", "none"];

/// A column's or key's name, whatever its letter case and whatever joins its words.
pub fn normal_name(name: &str) -> String {
    clean(name).to_lowercase().replace([' ', '-'], "_")
}

/// Drops the spaces around a cell, and the quotes that such spaces hide from the CSV parser.
fn clean(cell: &str) -> &str {
    let trimmed = cell.trim_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}');
    if trimmed.len() == cell.len() {
        return cell;
    }
    let unquoted = trimmed.strip_prefix('"').and_then(|c| c.strip_suffix('"'));
    unquoted.unwrap_or(trimmed)
}

/// A table with a header, as people save it.
pub struct Sheet {
    path: PathBuf,
    text: String,
    header: Header,
    decimal_commas: OnceLock<bool>,
}

struct Header {
    names: Vec<String>,
    delimiter: u8,
    /// The byte at which the rows start.
    end: usize,
}

/// A position in a [`Sheet`]'s rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column(usize);

/// One row of a [`Sheet`]. Its errors name the file, line and column.
pub struct Record<'a> {
    sheet: &'a Sheet,
    cells: StringRecord,
    /// The byte up to which lines have been counted, and the line ends before it.
    counted: Cell<(usize, usize)>,
}

fn line_ends(text: &[u8]) -> usize {
    let count = |end: u8| text.iter().filter(|&&byte| byte == end).count();
    count(b'\n').max(count(b'\r'))
}

fn reader(text: &[u8], delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text)
}

/// The row and delimiter that give the most known names, so a title is never taken for it.
fn find_header(text: &str, known: &[String]) -> Option<Header> {
    let start = &text.as_bytes()[..text.floor_char_boundary(HEADER_BYTES)];
    let (mut best, mut most_found) = (None, 0);
    for delimiter in DELIMITERS {
        let mut rows = reader(start, delimiter);
        let mut cells = StringRecord::new();
        for _ in 0..HEADER_ROWS {
            if !rows.read_record(&mut cells).unwrap_or(false) {
                break;
            }
            let name = |cell: &str| normal_name(cell.trim_start_matches('#'));
            let names: Vec<String> = cells.iter().map(name).collect();
            let found = known.iter().filter(|name| names.contains(name)).count();
            if found > most_found {
                let end = rows.position().byte() as usize;
                best = Some(Header {
                    names,
                    delimiter,
                    end,
                });
                most_found = found;
            }
        }
    }
    best
}

impl Sheet {
    /// Reads and parses a file of at most [`limits::FILE_BYTES`].
    pub fn read(path: &Path, known_columns: &[&str]) -> Result<Self> {
        Self::parse(path, read_text(path, limits::FILE_BYTES)?, known_columns)
    }

    /// The header is the row, near the top, that holds the most of `known_columns`.
    pub fn parse(path: &Path, text: impl Into<String>, known_columns: &[&str]) -> Result<Self> {
        let text = text.into();
        if text.trim().is_empty() {
            return Err(Error::in_file(path, "is empty"));
        }
        let known: Vec<String> = known_columns.iter().map(|name| normal_name(name)).collect();
        let header = find_header(&text, &known).ok_or_else(|| {
            let examples = known_columns[..known.len().min(6)].join("`, `");
            Error::in_file(
                path,
                format!(
                    "has no header: none of its first {HEADER_ROWS} rows names a column such as \
                     `{examples}`, between commas, semicolons or tabs"
                ),
            )
        })?;
        let repeats = |name: &&String| header.names.iter().filter(|n| n == name).count() > 1;
        if let Some(name) = known.iter().find(repeats) {
            return Err(Error::in_file(path, format!("has two `{name}` columns")));
        }
        let sheet = Self {
            path: path.to_owned(),
            text,
            header,
            decimal_commas: OnceLock::new(),
        };
        sheet.check_length()?;
        Ok(sheet)
    }

    fn check_length(&self) -> Result<()> {
        // The header's own line may end inside the body.
        if line_ends(self.body()) > limits::ROWS + 1 {
            let cause = format!("has more rows than the limit of {}", limits::ROWS);
            return Err(Error::in_file(&self.path, cause));
        }
        Ok(())
    }

    fn body(&self) -> &[u8] {
        &self.text.as_bytes()[self.header.end..]
    }

    /// Every column that has a name, in the file's order.
    pub fn columns(&self) -> impl Iterator<Item = (&str, Column)> {
        let names = self.header.names.iter().enumerate();
        names
            .filter(|(_, name)| !name.is_empty())
            .map(|(index, name)| (name.as_str(), Column(index)))
    }

    pub fn column(&self, name: &str) -> Option<Column> {
        let name = normal_name(name);
        self.header
            .names
            .iter()
            .position(|n| *n == name)
            .map(Column)
    }

    pub fn require(&self, name: &str) -> Result<Column> {
        self.column(name).ok_or_else(|| {
            let found = excerpt(&self.header.names.join(", "));
            Error::in_file(
                &self.path,
                format!("has no `{name}` column; it has {found}"),
            )
        })
    }

    /// Visits each row but empty ones, `#` comments and repeats of the header.
    pub fn for_each(&self, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        let mut rows = reader(self.body(), self.header.delimiter);
        let mut record = Record {
            sheet: self,
            cells: StringRecord::new(),
            counted: Cell::default(),
        };
        let malformed = |cause| Error::in_file(&self.path, cause);
        while rows.read_record(&mut record.cells).map_err(malformed)? {
            if record.holds_data() {
                record.check_width()?;
                visit(&record)?;
            }
        }
        Ok(())
    }

    /// Whether some cell, such as `0,5`, shows that this file's commas are decimal marks.
    fn has_decimal_commas(&self) -> bool {
        *self.decimal_commas.get_or_init(|| {
            let needed = if self.header.delimiter == b',' {
                b'"'
            } else {
                b','
            };
            self.body().contains(&needed)
                && reader(self.body(), self.header.delimiter)
                    .records()
                    .flatten()
                    .any(|row| row.iter().map(clean).any(number::has_decimal_comma))
        })
    }
}

impl Record<'_> {
    /// Trimmed. Empty where the row stops short.
    pub fn text(&self, column: Column) -> &str {
        clean(self.cells.get(column.0).unwrap_or(""))
    }

    /// A finite number, or nothing for a blank cell.
    pub fn number(&self, column: Column) -> Result<Option<f64>> {
        let text = self.text(column);
        if BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(text)) {
            return Ok(None);
        }
        self.check_marks(text)
            .and_then(|()| number::read(text))
            .map(Some)
            .map_err(|cause| self.error(column, cause))
    }

    /// A count from zero up, or nothing for a blank cell.
    pub fn whole(&self, column: Column) -> Result<Option<u32>> {
        let text = self.text(column);
        if let Ok(count) = text.parse() {
            return Ok(Some(count));
        }
        if number::could_be_thousands(text, '.') {
            return Err(self.error(column, number::ambiguous(text, '.')));
        }
        match self.number(column)? {
            Some(number) if f64::from(number as u32) != number => {
                let (text, most) = (excerpt(text), u32::MAX);
                Err(self.error(
                    column,
                    format!("`{text}` is not a whole number from 0 to {most}"),
                ))
            }
            number => Ok(number.map(|number| number as u32)),
        }
    }

    /// Refuses `1,234` unless the file has decimal commas, and `1.234` if it has.
    fn check_marks(&self, text: &str) -> Result<()> {
        // Such a number has its mark fourth from the end, which rules out most cells at once.
        let fourth_last = text.bytes().nth_back(3).map(char::from);
        match fourth_last {
            Some(mark @ ('.' | ','))
                if number::could_be_thousands(text, mark)
                    && self.sheet.has_decimal_commas() != (mark == ',') =>
            {
                Err(number::ambiguous(text, mark))
            }
            _ => Ok(()),
        }
    }

    pub fn error(&self, column: Column, cause: impl Display) -> Error {
        let name = excerpt(&self.sheet.header.names[column.0]);
        let place = format!("line {}, column `{name}`", self.line());
        Error::in_file(&self.sheet.path, format!("{place}: {cause}"))
    }

    /// An error about the row as a whole.
    pub fn row_error(&self, cause: impl Display) -> Error {
        Error::in_file(&self.sheet.path, format!("line {}: {cause}", self.line()))
    }

    pub fn line(&self) -> usize {
        let offset = self.cells.position().map_or(0, csv::Position::byte) as usize;
        let text = self.sheet.text.as_bytes();
        let start = self.sheet.header.end + offset;
        // The parser puts a row's start before the blank lines above it.
        let blank = text[start..].iter().take_while(|b| b"\r\n".contains(b));
        let (start, (counted, ends)) = (start + blank.count(), self.counted.get());
        let ends = ends + line_ends(&text[counted..start]);
        self.counted.set((start, ends));
        ends + 1
    }

    fn holds_data(&self) -> bool {
        let mut cells = self.cells.iter().map(clean);
        let Some((index, first)) = cells.by_ref().enumerate().find(|(_, c)| !c.is_empty()) else {
            return false;
        };
        let headers = &self.sheet.header.names;
        let is_comment = index == 0 && (first == "#" || first.starts_with("# "));
        let starts_alike = headers.get(index).map(String::len) == Some(first.len());
        let names = self.cells.iter().map(normal_name);
        let is_header = starts_alike && names.eq(headers.iter().cloned());
        !is_comment && !is_header
    }

    fn check_width(&self) -> Result<()> {
        let width = self.sheet.header.names.len();
        if self.cells.iter().skip(width).all(|c| clean(c).is_empty()) {
            return Ok(());
        }
        Err(self.row_error(format!(
            "has {} cells, but the header has {width}; put a cell that holds `{}` in quotes",
            self.cells.len(),
            char::from(self.sheet.header.delimiter).escape_default(),
        )))
    }
}
