//! Rows from a Parquet file.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{AsBytes, DataType};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use rustc_hash::FxHashMap;

use super::row::Row;
use crate::error::{Error, Result};
use crate::tables::kernels::Field;
use crate::{files, limits};

/// Rows decoded at a time.
const BATCH: usize = 8192;

/// One batch of a column. Each distinct value is spelled once.
#[derive(Default)]
struct Cells {
    values: Vec<Value>,
    places: Vec<usize>,
}

#[derive(Default)]
struct Value {
    text: String,
    number: Option<f64>,
}

struct ParquetRow<'a> {
    path: &'a Path,
    /// By [`Field`].
    columns: &'a [Option<Cells>],
    place: usize,
    rows_before: usize,
}

fn broken(path: &Path, cause: impl Display) -> Error {
    let cause = files::excerpt(&cause.to_string());
    Error::in_file(path, format!("is not a sound Parquet table: {cause}"))
}

pub fn for_each(
    path: &Path,
    bytes: &[u8],
    visit: &mut dyn FnMut(&dyn Row) -> Result<()>,
) -> Result<()> {
    let file = bytes::Bytes::copy_from_slice(bytes);
    let reader = guarded(path, || SerializedFileReader::new(file))?;
    let metadata = reader.metadata();
    let mut fields: Vec<(Field, usize)> = Vec::new();
    let schema = metadata.file_metadata().schema_descr();
    for (index, column) in schema.columns().iter().enumerate() {
        let Ok(field) = files::normal_name(&column.path().string()).parse() else {
            continue;
        };
        if fields.iter().any(|known| known.0 == field) {
            return Err(Error::in_file(path, format!("has two `{field}` columns")));
        }
        fields.push((field, index));
    }
    if fields.is_empty() {
        return Err(Error::in_file(
            path,
            "has none of the columns of a kernel table, such as `op_name` and `latency`",
        ));
    }
    let groups = metadata.row_groups().iter();
    let declared: f64 = groups.map(|group| group.num_rows() as f64).sum();
    let mut rows_before = 0;
    for group in 0..metadata.num_row_groups() {
        let mut readers = guarded(path, || {
            open_columns(&*reader.get_row_group(group)?, &fields)
        })?;
        loop {
            if declared.max(rows_before as f64) > limits::ROWS as f64 {
                return Err(Error::in_file(
                    path,
                    format!("has more rows than the limit of {}", limits::ROWS),
                ));
            }
            let mut columns: Vec<Option<Cells>> = Field::ALL.iter().map(|_| None).collect();
            for (field, reader) in &mut readers {
                columns[*field as usize] = Some(guarded(path, || read_batch(reader, *field))?);
            }
            let lengths = || columns.iter().flatten().map(|cells| cells.places.len());
            let rows = lengths().max().unwrap_or(0);
            if lengths().any(|length| length != rows) {
                return Err(broken(path, "its columns differ in length"));
            }
            if rows == 0 {
                break;
            }
            (0..rows).try_for_each(|place| {
                visit(&ParquetRow {
                    path,
                    columns: &columns,
                    place,
                    rows_before,
                })
            })?;
            rows_before += rows;
        }
    }
    Ok(())
}

/// The Parquet library panics on some damaged files. That becomes an error, and is not printed.
fn guarded<T>(path: &Path, read: impl FnOnce() -> parquet::errors::Result<T>) -> Result<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_GUARDED.get() {
                usual(info);
            }
        }));
    });
    IS_GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    IS_GUARDED.set(false);
    match outcome {
        Ok(result) => result.map_err(|cause| broken(path, cause)),
        Err(_) => Err(broken(path, "its pages cannot be decoded")),
    }
}

fn open_columns(
    group: &dyn RowGroupReader,
    fields: &[(Field, usize)],
) -> parquet::errors::Result<Vec<(Field, ColumnReader)>> {
    let open = |&(field, index): &(Field, usize)| {
        // The library allocates for as many values as a page claims to have.
        for page in group.get_column_page_reader(index)? {
            let page = page?;
            let most = if page.is_dictionary_page() {
                page.buffer().len()
            } else {
                limits::ROWS
            };
            if page.num_values() as usize > most {
                return Err(ParquetError::General(format!(
                    "a page of `{field}` claims too many values"
                )));
            }
        }
        Ok((field, group.get_column_reader(index)?))
    };
    fields.iter().map(open).collect()
}

fn read_batch(reader: &mut ColumnReader, field: Field) -> parquet::errors::Result<Cells> {
    // Times are all distinct, and are never read as text.
    let number = |number: f64| Value {
        text: if field.is_time() {
            String::new()
        } else {
            number.to_string()
        },
        number: Some(number),
    };
    use ColumnReader::*;
    match reader {
        Int32ColumnReader(reader) => read_typed(reader, |&value| number(value.into())),
        Int64ColumnReader(reader) => read_typed(reader, |&value| number(value as f64)),
        FloatColumnReader(reader) => read_typed(reader, |&value| number(value.into())),
        DoubleColumnReader(reader) => read_typed(reader, |&value| number(value)),
        ByteArrayColumnReader(reader) => read_typed(reader, |value| Value {
            text: String::from_utf8_lossy(value.data()).trim().to_owned(),
            number: None,
        }),
        _ => Err(ParquetError::General(format!(
            "`{field}` holds neither numbers nor text"
        ))),
    }
}

fn read_typed<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    spell: impl Fn(&T::T) -> Value,
) -> parquet::errors::Result<Cells> {
    let (mut defined, mut raw) = (Vec::new(), Vec::new());
    let (rows, _, _) = reader.read_records(BATCH, Some(&mut defined), None, &mut raw)?;
    let mut cells = Cells {
        values: vec![Value::default()],
        places: Vec::with_capacity(rows),
    };
    let mut seen = FxHashMap::default();
    let mut raw = raw.iter();
    for row in 0..rows {
        let value = (defined.get(row) != Some(&0)).then(|| raw.next()).flatten();
        cells.places.push(value.map_or(0, |value| {
            *seen.entry(value.as_bytes()).or_insert_with(|| {
                cells.values.push(spell(value));
                cells.values.len() - 1
            })
        }));
    }
    Ok(cells)
}

impl ParquetRow<'_> {
    fn value(&self, field: Field) -> Option<&Value> {
        let cells = self.columns[field as usize].as_ref()?;
        Some(&cells.values[cells.places[self.place]])
    }
}

impl Row for ParquetRow<'_> {
    fn has(&self, field: Field) -> bool {
        self.columns[field as usize].is_some()
    }

    fn text(&self, field: Field) -> &str {
        self.value(field).map_or("", |value| &value.text)
    }

    fn whole(&self, field: Field) -> Result<Option<u32>> {
        match self.number(field)? {
            Some(number) if f64::from(number as u32) != number => Err(self.error(
                field,
                &format!("{number} is not a whole number from 0 to {}", u32::MAX),
            )),
            number => Ok(number.map(|number| number as u32)),
        }
    }

    fn number(&self, field: Field) -> Result<Option<f64>> {
        let Some(value) = self.value(field) else {
            return Ok(None);
        };
        match value.number {
            Some(number) if number.is_infinite() => {
                Err(self.error(field, "is not a finite number"))
            }
            // Data frames write a blank as NaN.
            Some(number) => Ok(Some(number).filter(|number| !number.is_nan())),
            None if value.text.is_empty() => Ok(None),
            None => (files::parse_number(&value.text).map(Some))
                .map_err(|cause| self.error(field, &cause.to_string())),
        }
    }

    fn error(&self, field: Field, cause: &str) -> Error {
        let row = self.rows_before + self.place + 1;
        Error::in_file(self.path, format!("row {row}, column `{field}`: {cause}"))
    }
}
