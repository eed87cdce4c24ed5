//! Mooncake's format: one JSON object for each request, with times in milliseconds.

use std::path::Path;

use serde_json::Number;

use super::{Row, checked_length};
use crate::error::{Error, Result};
use crate::files::excerpt;
use crate::limits;
use crate::units::Seconds;

#[derive(serde::Deserialize)]
#[serde(expecting = "one request on each line, as a JSON object")]
struct Line {
    timestamp: f64,
    #[serde(alias = "input_tokens")]
    input_length: f64,
    #[serde(alias = "output_tokens")]
    output_length: f64,
    hash_ids: Option<Vec<Number>>,
}

/// The rows, and all their prefix hashes.
pub fn parse(path: &Path, text: &str) -> Result<(Vec<Row>, Vec<u64>)> {
    if text.trim_start().starts_with('[') {
        let cause = "is a JSON array; a trace has one JSON object on each line";
        return Err(Error::in_file(path, cause));
    }
    if text.lines().filter(|line| line.contains('{')).count() > limits::ROWS {
        let cause = format!("has more rows than the limit of {}", limits::ROWS);
        return Err(Error::in_file(path, cause));
    }
    let (mut rows, mut hashes) = (Vec::new(), Vec::new());
    let mut lines = serde_json::Deserializer::from_str(text).into_iter::<Line>();
    while let Some(line) = lines.next() {
        let line = line.map_err(|cause| {
            let (line, column) = (cause.line(), cause.column());
            let message = cause.to_string();
            let message = message
                .rsplit_once(" at line ")
                .map_or(&*message, |(start, _)| start);
            let cause = format!("line {line}, column {column}: {}", excerpt(message));
            Error::in_file(path, cause)
        })?;
        let length = |field: &str, tokens: f64| {
            whole(tokens).and_then(checked_length).map_err(|cause| {
                let number = text[..lines.byte_offset()].lines().count();
                cause
                    .at(format!("line {number}, `{field}`"))
                    .at(path.display())
            })
        };
        let start = hashes.len() as u32;

        hashes.extend(line.hash_ids.into_iter().flatten().filter_map(bits));
        rows.push(Row {
            time: Seconds::from_ms(line.timestamp),
            input: length("input_length", line.input_length)?,
            output: length("output_length", line.output_length)?,
            hashes: start..hashes.len() as u32,
            ..Row::default()
        });
    }
    Ok((rows, hashes))
}

/// Signed and unsigned 64-bit hashes keep all their bits. A wider one keeps its first 53.
fn bits(hash: Number) -> Option<u64> {
    hash.as_i128()
        .map(|hash| hash as u64)
        .or_else(|| hash.as_f64().map(f64::to_bits))
}

fn whole(tokens: f64) -> Result<u32> {
    if f64::from(tokens as u32) != tokens {
        return Err(Error::input(format!(
            "{tokens:?} is not a whole number of tokens"
        )));
    }
    Ok(tokens as u32)
}
