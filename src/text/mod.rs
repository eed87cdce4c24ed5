//! Pieces of terminal output. None lets a control character through or runs past [`WIDTH`].

pub mod plot;

use comfy_table::{CellAlignment, ContentArrangement, LineStyle, Table, TableStyle};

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
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit)
        .initial_indent(lead)
        .subsequent_indent(&indent);
    textwrap::fill(&clean(text), options) + "\n"
}

/// Aligned columns under a rule, ending in a newline. Columns of numbers align right, and cells
/// wrap when the table would be too wide. A header may hold a newline.
pub fn table<S: AsRef<str>>(headers: &[S], rows: &[Vec<String>]) -> String {
    let two_lines = |header: &S| {
        let lines: Vec<_> = header.as_ref().split('\n').map(clean).collect();
        lines.join("\n")
    };
    let mut table = Table::new();
    table
        .load_style(TableStyle::new().header_separator(LineStyle::none().fill('─')))
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(WIDTH as u16)
        .set_header(headers.iter().map(two_lines))
        .add_rows(
            rows.iter()
                .map(|row| row.iter().map(|cell| clean(cell)).collect::<Vec<_>>()),
        );
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { 2 }, 0));
        if rows.iter().filter_map(|row| row.get(index)).all(is_figure) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

/// Digits with at most a short unit, such as `1,200`, `$5.50` or `30 ms`.
fn is_figure(cell: impl AsRef<str>) -> bool {
    let cell = cell.as_ref();
    let digits = cell.trim_start_matches(['-', '+', '$', '<', '>']);
    digits.is_empty()
        || digits.starts_with(|first: char| first.is_ascii_digit())
            && digits.chars().filter(|c| c.is_alphabetic()).count() <= 3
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
