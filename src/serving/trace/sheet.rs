//! Traces as CSV: Azure's columns, or our own names.

use std::path::Path;

use chrono::{DateTime, FixedOffset, NaiveDateTime};

use super::{Row, checked_length};
use crate::error::{Error, Result};
use crate::files::{Column, Record, Sheet, excerpt};
use crate::units::Seconds;

/// Each column's names. Ours comes first.
const INPUT: [&str; 5] = [
    "input_tokens",
    "ContextTokens",
    "context_tokens",
    "isl",
    "input_length",
];
const OUTPUT: [&str; 5] = [
    "output_tokens",
    "GeneratedTokens",
    "generated_tokens",
    "osl",
    "output_length",
];
const TIME: [&str; 11] = [
    "arrival_s",
    "arrival_ms",
    "timestamp",
    "timestamp_s",
    "timestamp_ms",
    "time",
    "time_s",
    "time_ms",
    "arrival",
    "arrival_time",
    "arrived_at",
];
const MOONCAKE: [&str; 2] = ["input_length", "hash_ids"];
const SHARED_PREFIX: &str = "shared_prefix_tokens";

/// A Unix time in seconds does not reach this, so a number that does is in some other unit.
const LARGEST_SECONDS: f64 = 1e11;

pub fn parse(path: &Path, text: String) -> Result<Vec<Row>> {
    let known = [&INPUT[..], &OUTPUT, &TIME, &[SHARED_PREFIX]].concat();
    let sheet = Sheet::parse(path, text, &known)?;
    let find = |names: &[&'static str]| {
        let mut found = names
            .iter()
            .filter_map(|&name| Some((name, sheet.column(name)?)));
        match (found.next(), found.next()) {
            (Some((one, _)), Some((other, _))) => Err(Error::in_file(
                path,
                format!("has both `{one}` and `{other}` columns; keep one"),
            )),
            (Some(only), None) => Ok(only),
            _ => sheet.require(names[0]).map(|column| (names[0], column)),
        }
    };
    let ((_, input), (_, output), (time_name, time)) =
        (find(&INPUT)?, find(&OUTPUT)?, find(&TIME)?);
    if time_name == "timestamp" && MOONCAKE.iter().any(|name| sheet.column(name).is_some()) {
        let cause = "`timestamp` is in ms in Mooncake's traces, and in seconds in other CSV; name the \
                     column `arrival_ms` or `arrival_s`";
        return Err(Error::in_file(path, cause));
    }
    let shared_prefix = sheet.column(SHARED_PREFIX);
    let mut times = Times {
        column: time,
        in_ms: time_name.ends_with("_ms"),
        first: None,
    };
    let mut rows = Vec::new();
    sheet.for_each(|record| {
        let length = |column| {
            let tokens = record
                .whole(column)?
                .ok_or_else(|| record.error(column, "is blank"))?;
            checked_length(tokens).map_err(|cause| record.error(column, cause))
        };
        let mut row = Row {
            time: times.read(record)?,
            input: length(input)?,
            output: length(output)?,
            ..Row::default()
        };
        if let Some(column) = shared_prefix {
            row.shared_prefix = record.whole(column)?.unwrap_or(0);
            if row.shared_prefix > row.input {
                return Err(record.error(column, "is longer than the prompt"));
            }
        }
        rows.push(row);
        Ok(())
    })?;
    Ok(rows)
}

/// Reads a column of numbers, or one of dates.
struct Times {
    column: Column,
    in_ms: bool,
    /// Once a row is read, its date if it has one.
    first: Option<Option<NaiveDateTime>>,
}

impl Times {
    fn read(&mut self, record: &Record) -> Result<Seconds> {
        let text = record.text(self.column);
        let wrong = |cause: &str| record.error(self.column, format!("`{}` {cause}", excerpt(text)));
        let is_date = text.contains(':');
        let date = is_date.then(|| {
            date_time(text)
                .ok_or_else(|| wrong("is not a date and time such as 2023-11-16 18:15:46.68"))
        });
        let date = date.transpose()?;
        match (*self.first.get_or_insert(date), date) {
            (Some(first), Some(date)) => Ok(Seconds((date - first).as_seconds_f64())),
            (None, None) => match record.number(self.column)? {
                None => Err(record.error(self.column, "is blank")),
                Some(ms) if self.in_ms => Ok(Seconds::from_ms(ms)),
                Some(seconds) if seconds.abs() < LARGEST_SECONDS => Ok(Seconds(seconds)),
                Some(_) => Err(wrong(
                    "is too large for seconds; for milliseconds, name the column `arrival_ms`",
                )),
            },
            _ => Err(wrong(
                "is not like the first row's time: use dates or numbers throughout",
            )),
        }
    }
}

/// ISO 8601, with or without an offset from UTC, or another form in which day and month are plain.
fn date_time(text: &str) -> Option<NaiveDateTime> {
    const FORMS: [&str; 5] = [
        "%F %T%.f",
        "%FT%T%.f",
        "%Y/%m/%d %T%.f",
        "%d.%m.%Y %T%.f",
        "%d %b %Y %T%.f",
    ];
    let local = FORMS
        .iter()
        .find_map(|form| NaiveDateTime::parse_from_str(text, form).ok());
    local.or_else(|| Some(text.parse::<DateTime<FixedOffset>>().ok()?.naive_utc()))
}
