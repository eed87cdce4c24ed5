//! Text and TOML, within the size limits.

use std::io::Read;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::limits;

pub(super) fn too_large(path: &Path, most_bytes: u64) -> Error {
    let limit = most_bytes >> 20;
    Error::in_file(path, format!("is larger than the limit of {limit} MiB"))
}

/// A file's text, whatever its byte-order mark says. A file above `most_bytes` is refused.
pub fn read_text(path: &Path, most_bytes: u64) -> Result<String> {
    inflate_text(path, &super::read_bytes(path, most_bytes)?, most_bytes)
}

/// As [`decode_text`], but the bytes may be gzip, which is inflated only up to `most_bytes`.
pub(super) fn inflate_text(path: &Path, bytes: &[u8], most_bytes: u64) -> Result<String> {
    const GZIP: [u8; 2] = [0x1f, 0x8b];
    if !bytes.starts_with(&GZIP) {
        return decode_text(path, bytes);
    }
    let mut inflated = Vec::new();
    let mut allowed = MultiGzDecoder::new(bytes).take(most_bytes + 1);
    let damaged = |cause| Error::in_file(path, format!("is a damaged gzip file: {cause}"));
    allowed.read_to_end(&mut inflated).map_err(damaged)?;
    if inflated.len() as u64 > most_bytes {
        let cause = format!(
            "inflates to more than the limit of {} MiB",
            most_bytes >> 20
        );
        return Err(Error::in_file(path, cause));
    }
    decode_text(path, &inflated)
}

/// The text of bytes already read from `path`.
pub fn decode_text(path: &Path, bytes: &[u8]) -> Result<String> {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err(Error::in_file(
            path,
            "is not text; save it as UTF-8, or as UTF-16 with a byte-order mark",
        ));
    }
    Ok(text.into_owned())
}

/// Parses a TOML document whose `format` key (1 if absent) is at most `newest_format`.
pub fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str, newest_format: u32) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        #[serde(alias = "Format", alias = "FORMAT")]
        format: Option<std::num::NonZeroU32>,
    }

    if text.len() > limits::TOML_BYTES {
        return Err(too_large(path, limits::TOML_BYTES as u64));
    }
    let malformed = |cause| toml_error(path, text, &cause);
    let versioned: Versioned = toml::from_str(text).map_err(malformed)?;
    match versioned.format {
        Some(format) if format.get() > newest_format => Err(Error::in_file(
            path,
            format!(
                "is in format {format}, which is newer than this inferplan reads \
                 (up to {newest_format}); upgrade inferplan"
            ),
        )),
        _ => toml::from_str(text).map_err(malformed),
    }
}

fn toml_error(path: &Path, text: &str, cause: &toml::de::Error) -> Error {
    let message = cause.message().trim();
    let Some(before) = cause.span().and_then(|span| text.get(..span.start)) else {
        return Error::in_file(path, message);
    };
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    let line = before.matches('\n').count() + 1;
    let column = before[line_start..].chars().count() + 1;
    let source = super::excerpt(text[line_start..].lines().next().unwrap_or("").trim());
    Error::in_file(
        path,
        format!("line {line}, column {column}: {message}, in `{source}`"),
    )
}
