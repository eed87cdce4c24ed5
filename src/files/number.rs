//! Numbers as people and spreadsheets write them.

use super::excerpt;
use crate::error::{Error, Result};

/// Marks that only ever group thousands.
const GROUPING: [char; 7] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’', '_'];

/// A finite number with a decimal point or comma, and perhaps grouped thousands.
pub fn parse_number(text: &str) -> Result<f64> {
    let text = text.trim();
    if could_be_thousands(text, ',') {
        return Err(ambiguous(text, ','));
    }
    read(text)
}

/// As [`parse_number`], but whole. `4.000` could be four thousand, so it is refused.
pub fn parse_whole(text: &str) -> Result<f64> {
    let text = text.trim();
    if could_be_thousands(text, '.') {
        return Err(ambiguous(text, '.'));
    }
    match parse_number(text)? {
        number if number.fract() == 0.0 => Ok(number),
        _ => Err(Error::input(format!(
            "`{}` is not a whole number",
            excerpt(text)
        ))),
    }
}

/// Takes a lone point or comma as the decimal mark.
pub(super) fn read(text: &str) -> Result<f64> {
    let number = text.parse().ok().or_else(|| plain(text)?.parse().ok());
    match number {
        Some(number) if f64::is_finite(number) => Ok(number),
        Some(_) => Err(Error::input(format!(
            "`{}` is not a finite number",
            excerpt(text)
        ))),
        None => Err(Error::input(format!("`{}` is not a number", excerpt(text)))),
    }
}

/// Whether this is like `1,234`, where the mark could be decimal or group thousands.
pub fn could_be_thousands(text: &str, mark: char) -> bool {
    let digits = text.trim_start_matches(['-', '+']);
    digits.len() <= 7 && digits.matches(mark).count() == 1 && is_grouped(digits, &[mark])
}

pub(super) fn has_decimal_comma(text: &str) -> bool {
    decimal_mark(text) == Some(',') && !could_be_thousands(text, ',') && read(text).is_ok()
}

pub(super) fn ambiguous(text: &str, mark: char) -> Error {
    let name = if mark == ',' { "comma" } else { "point" };
    Error::input(format!(
        "`{text}` is ambiguous: its {name} may be a decimal mark or a thousands separator; \
         write {} or {}0",
        text.replace(mark, ""),
        text.replace(mark, "."),
    ))
}

/// The last point or comma, unless it is repeated.
fn decimal_mark(text: &str) -> Option<char> {
    let mark = text.chars().rfind(|letter| matches!(letter, '.' | ','))?;
    (text.matches(mark).count() == 1).then_some(mark)
}

fn is_grouped(digits: &str, marks: &[char]) -> bool {
    let all_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let mut groups = digits.split(marks);
    let first = groups.next().unwrap_or("");
    (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && all_digits(first)
        && groups.all(|group| group.len() == 3 && all_digits(group))
}

/// The number as Rust spells it, if its marks are where they belong.
fn plain(text: &str) -> Option<String> {
    let (sign, unsigned) = match text.strip_prefix(['-', '−']) {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let (whole, fraction) = match decimal_mark(unsigned) {
        Some(mark) => unsigned.split_once(mark)?,
        None => (unsigned, ""),
    };
    let marks = [&GROUPING[..], &['.', ',']].concat();
    if whole.contains(&marks[..]) && !is_grouped(whole, &marks) {
        return None;
    }
    let point = if fraction.is_empty() { "" } else { "." };
    let whole = whole.replace(&marks[..], "");
    Some(format!("{sign}{whole}{point}{fraction}"))
}
