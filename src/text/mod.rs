//! Pieces of terminal output. None lets a control character through or runs past [`WIDTH`],
//! unless one value is longer than that: a value is never broken.

pub mod plot;
mod table;

use textwrap::core::Word;

pub use self::table::{table, table_of_values};

pub const WIDTH: usize = 100;

/// Stands in a table for a value that does not apply.
pub const BLANK: &str = "-";

/// The text with each control character spelled out, so that a terminal does not obey it.
pub fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            cleaned.extend(character.escape_default());
        } else {
            cleaned.push(character);
        }
    }
    cleaned
}

/// A wrapped paragraph that ends in a newline.
pub fn prose(text: &str) -> String {
    hanging("", text)
}

/// A wrapped paragraph whose later lines are indented to the end of `lead`.
pub fn hanging(lead: &str, text: &str) -> String {
    let indent = " ".repeat(textwrap::core::display_width(lead));
    let options = textwrap::Options::new(WIDTH)
        .word_separator(textwrap::WordSeparator::Custom(unbroken_values))
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit)
        .initial_indent(lead)
        .subsequent_indent(&indent);
    textwrap::fill(&clean(text), options) + "\n"
}

/// The words of a line, with each value of several words as one.
fn unbroken_values(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let words = Vec::from_iter(line.split_inclusive(' '));
    let values = words.chunk_by(|word, next| is_one_value(word.trim_end(), next));
    let lengths =
        Vec::from_iter(values.map(|value| value.iter().map(|word| word.len()).sum::<usize>()));
    Box::new(lengths.into_iter().scan(line, |rest, length| {
        let (value, after) = rest.split_at(length);
        *rest = after;
        Some(Word::from(value))
    }))
}

/// As in `30 ms`, `8 H100`, `vllm 0.24.0`, `tp2 ep4` and `--confidence 0.9`.
fn is_one_value(word: &str, next: &str) -> bool {
    const UNITS: &str = "ms s GiB GB GB/s W kW kWh tokens tokens/s requests requests/s req/s \
        users turns GPU GPUs node nodes replica replicas cell cells";
    let next = next.trim_end_matches([' ', ',', '.', ':', ';', ')']);
    let is_digit = |letter: char| letter.is_ascii_digit();
    let is_gpu = next.starts_with(char::is_uppercase) && next.contains(is_digit);
    let is_unit = UNITS.split(' ').any(|unit| unit == next);
    let is_degree = next.get(1..2) == Some("p") && next[2..].starts_with(is_digit);
    let is_version = next.split('.').count() > 2 && next.starts_with(is_digit);
    (word.ends_with(is_digit) && (is_unit || is_gpu || is_degree))
        || (word.ends_with(char::is_alphabetic) && is_version)
        || (word.starts_with("--") && next.starts_with(is_digit))
        || [word, next].contains(&"→")
}

/// Three significant digits, or every whole digit in groups of three.
pub fn figure(value: f64) -> String {
    if !value.is_finite() {
        return BLANK.to_owned();
    }
    if value.abs() >= 99.95 || value == 0.0 {
        return grouped(value);
    }
    let exponent = significant(value, 3).abs().log10().floor();
    format!("{value:.*}", (2.0 - exponent).clamp(0.0, 9.0) as usize)
}

/// The nearest whole number, with commas between thousands.
pub fn grouped(value: impl Into<f64>) -> String {
    let value = value.into().round();
    let digits = format!("{:.0}", value.abs());
    let mut text = String::from(if value < 0.0 { "-" } else { "" });
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index) % 3 == 0 {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A share from 0 to 1, in whole percent.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub fn significant(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}
