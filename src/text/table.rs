//! Aligned columns under a rule. A table that is too wide is split, rather than its values.

use comfy_table::{
    CellAlignment, ColumnConstraint, ContentArrangement, LineStyle, Table, TableStyle, Width,
};
use textwrap::core::display_width;

use super::{WIDTH, clean};

const GAP: usize = 2;

/// Ends in a newline. Columns of numbers align right, and cells of prose wrap between words when
/// the table would be too wide. A header may hold a newline.
pub fn table<S: AsRef<str>>(headers: &[S], rows: &[Vec<String>]) -> String {
    let unbroken = |cell: &str| match cell {
        _ if is_figure(cell) => display_width(cell),
        _ => cell
            .split([' ', '\n'])
            .map(display_width)
            .max()
            .unwrap_or(0),
    };
    in_parts(headers, rows, &[0], unbroken)
}

/// As [`table`], but no cell wraps. The columns in `labels` stand in each part of a split table.
pub fn table_of_values<S: AsRef<str>>(
    headers: &[S],
    rows: &[Vec<String>],
    labels: &[usize],
) -> String {
    let unbroken = |cell: &str| cell.lines().map(display_width).max().unwrap_or(0);
    in_parts(headers, rows, labels, unbroken)
}

/// `unbroken` is the least width that a cell may wrap to.
fn in_parts<S: AsRef<str>>(
    headers: &[S],
    rows: &[Vec<String>],
    labels: &[usize],
    unbroken: fn(&str) -> usize,
) -> String {
    let columns = Vec::from_iter(headers.iter().enumerate().map(|(index, header)| {
        let header = Vec::from_iter(header.as_ref().split('\n').map(clean)).join("\n");
        let cell = |row: &Vec<String>| row.get(index).map(|cell| clean(cell)).unwrap_or_default();
        let cells = Vec::from_iter(rows.iter().map(cell));
        let least = cells
            .iter()
            .chain([&header])
            .map(|cell| unbroken(cell))
            .fold(1, usize::max);
        Column {
            header,
            cells,
            least,
        }
    }));
    let fits = |part: &[usize]| {
        part.iter()
            .map(|at| columns[*at].least + GAP)
            .sum::<usize>()
            <= WIDTH + GAP
    };
    let labels = Vec::from_iter(labels.iter().copied().filter(|at| *at < columns.len()));
    let mut parts = vec![labels.clone()];
    for index in (0..columns.len()).filter(|index| !labels.contains(index)) {
        let last = parts.len() - 1;
        if parts[last].len() == labels.len() || fits(&[&parts[last][..], &[index]].concat()) {
            parts[last].push(index);
        } else {
            parts.push([&labels[..], &[index]].concat());
        }
    }
    let tables = parts.into_iter().map(|mut part| {
        part.sort_unstable();
        lay_out(
            &Vec::from_iter(part.iter().map(|at| &columns[*at])),
            rows.len(),
        )
    });
    Vec::from_iter(tables).join("\n")
}

struct Column {
    header: String,
    cells: Vec<String>,
    least: usize,
}

fn lay_out(columns: &[&Column], height: usize) -> String {
    let mut table = Table::new();
    table
        .load_style(TableStyle::new().header_separator(LineStyle::none().fill('─')))
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(WIDTH as u16)
        .set_header(columns.iter().map(|column| &column.header))
        .add_rows(
            (0..height).map(|row| Vec::from_iter(columns.iter().map(|column| &column.cells[row]))),
        );
    for (index, (laid, column)) in table.column_iter_mut().zip(columns).enumerate() {
        let gap = if index == 0 { 0 } else { GAP };
        laid.set_padding((gap as u16, 0));
        let mut lines = column
            .header
            .lines()
            .chain(column.cells.iter().map(String::as_str));
        laid.set_constraint(if lines.all(|line| display_width(line) <= column.least) {
            ColumnConstraint::ContentWidth
        } else {
            ColumnConstraint::LowerBoundary(Width::Fixed((column.least + gap) as u16))
        });
        if column.cells.iter().all(|cell| is_figure(cell)) {
            laid.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

/// Digits with at most a short unit, such as `1,200`, `$5.50` or `30 ms`.
fn is_figure(cell: &str) -> bool {
    let digits = cell.trim_start_matches(['-', '+', '$', '<', '>']);
    digits.is_empty()
        || digits.starts_with(|first: char| first.is_ascii_digit())
            && digits.chars().filter(|c| c.is_alphabetic()).count() <= 3
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::prose;

    #[test]
    fn a_wide_table_is_split_under_its_labels_and_keeps_every_value_whole() {
        let headers = Vec::from_iter((0..9).map(|column| format!("h{column}")));
        let row = Vec::from_iter((0..9).map(|column| format!("2×tp2 → {column}×dp4 ep4")));
        let text = table_of_values(&headers, std::slice::from_ref(&row), &[1]);
        assert!(
            text.lines().all(|line| display_width(line) <= WIDTH),
            "{text}"
        );
        let times = Vec::from_iter(row.iter().map(|value| text.matches(value).count()));
        assert_eq!(times, [1, 2, 1, 1, 1, 1, 1, 1, 1]);
    }

    #[test]
    fn prose_in_a_cell_wraps_around_the_figures() {
        let row = vec!["1,200,000 ms".to_owned(), "word ".repeat(60)];
        let text = table(&["time", "reason"], &[row]);
        assert!(text.contains("1,200,000 ms") && text.matches("word").count() == 60);
        assert!(
            text.lines().all(|line| display_width(line) <= WIDTH),
            "{text}"
        );
    }

    #[test]
    fn prose_breaks_no_value_wherever_it_falls() {
        let path = "/long".repeat(30);
        for value in [
            "29.9 ms",
            "8 H100",
            "(2 cells)",
            "58.1 kW",
            "vllm 0.24.0",
            "2×tp2 → 1×dp4 ep4",
            "--confidence 0.9",
            &path,
        ] {
            for lead in 75..WIDTH {
                let text = prose(&format!("{} {value}, and more.", "a".repeat(lead)));
                assert!(text.contains(value), "{text}");
            }
        }
    }
}
