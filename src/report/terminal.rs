//! A brief as text for a terminal.

use textwrap::core::display_width;

use super::brief::{Bars, Block, Brief, Chart, Column, Fact, Grid, Shown, Table};
use crate::text::plot::Plot;
use crate::text::{self, WIDTH, clean, percent};

const GAP: usize = 2;

#[derive(Clone, Copy)]
enum Style {
    Bold = 1,
    Dim = 2,
    Good = 32,
    Caution = 33,
    Heading = 36,
}

pub struct Terminal {
    pub colour: bool,
}

impl Terminal {
    pub fn render(&self, brief: &Brief) -> String {
        let mut out = self.paint(Style::Bold, &text::prose(&brief.headline));
        if !brief.question.is_empty() {
            // Lines break between the parts, never within one.
            let unbroken = |part: &String| part.replace(' ', "\u{a0}");
            let parts = brief.question.iter().map(unbroken);
            let question = text::prose(&Vec::from_iter(parts).join(" · "));
            out += &self.paint(Style::Dim, &question.replace('\u{a0}', " "));
        }
        for section in &brief.sections {
            out += &format!("\n{}\n", self.paint(Style::Heading, section.title));
            let blocks = section.views.iter().take(1).flat_map(|view| &view.blocks);
            for (index, block) in blocks.enumerate() {
                if index > 0 && !matches!(block, Block::Aside(_) | Block::Omitted(_)) {
                    out.push('\n');
                }
                out += &self.block(block);
            }
        }
        out
    }

    fn block(&self, block: &Block) -> String {
        match block {
            Block::Prose(words) => text::prose(words),
            Block::Aside(words) | Block::Omitted(words) => {
                self.paint(Style::Dim, &text::prose(words))
            }
            Block::Heading(words) => self.paint(Style::Bold, &text::prose(words)),
            Block::Facts(facts) => self.facts(facts),
            Block::Table(table) => self.table(table),
            Block::Bars(bars) => self.bars(bars),
            Block::Chart(chart) => self.chart(chart),
            Block::Grid(tiles) => grid(tiles),
            Block::Command(line) | Block::File { text: line, .. } => command(line),
        }
    }

    /// Styles each line by itself, so that a pager can start anywhere.
    fn paint(&self, style: Style, text: &str) -> String {
        if !self.colour {
            return text.to_owned();
        }
        let styled = |line: &str| match line {
            "" => String::new(),
            _ => format!("\x1b[{}m{line}\x1b[0m", style as u8),
        };
        Vec::from_iter(text.split('\n').map(styled)).join("\n")
    }

    fn facts(&self, facts: &[Fact]) -> String {
        let widest = facts.iter().map(|fact| fact.label.len()).max();
        let width = widest.unwrap_or(0) + GAP;
        let line = |fact: &Fact| {
            let text = text::hanging(&format!("{:width$}", fact.label), &fact.text);
            let style = if fact.caution {
                Style::Caution
            } else {
                Style::Bold
            };
            text.replacen(&fact.label, &self.paint(style, &fact.label), 1)
        };
        facts.iter().map(line).collect()
    }

    fn table(&self, table: &Table) -> String {
        let shown = table.columns.iter().filter(|c| c.when != Shown::PageOnly);
        let mut columns = Vec::from_iter(shown.map(|column| {
            let cells = column.cells.iter().map(|cell| cell.text.as_str());
            let widest = cells.chain(column.header.lines()).map(display_width).max();
            (column, widest.unwrap_or(0) + GAP)
        }));
        while columns.iter().map(|(_, width)| width).sum::<usize>() > WIDTH + GAP
            && let Some(spare) = [Shown::Derived, Shown::IfItFits]
                .iter()
                .find_map(|when| columns.iter().position(|(c, _)| c.when == *when))
        {
            columns.remove(spare);
        }
        let headers = Vec::from_iter(columns.iter().map(|(column, _)| &column.header));
        let row = |row: usize| columns.iter().map(move |(c, _)| c.cells[row].text.clone());
        let rows = Vec::from_iter((0..table.height()).map(|index| row(index).collect()));
        let is_label = |column: &Column| {
            table
                .labels
                .iter()
                .any(|at| table.columns[*at].header == column.header)
        };
        let labels = Vec::from_iter((0..columns.len()).filter(|at| is_label(columns[*at].0)));
        let text = text::table_of_values(&headers, &rows, &labels);
        let winner = text
            .lines()
            .skip_while(|line| !line.starts_with('─'))
            .nth(1);
        match winner.filter(|_| table.first_wins) {
            Some(line) => text.replacen(line, &self.paint(Style::Good, line), 1),
            None => text,
        }
    }

    fn bars(&self, Bars { title, bars }: &Bars) -> String {
        const LONGEST: f64 = 30.0;
        let label_width = bars.iter().map(|bar| bar.label.len()).max().unwrap_or(0);
        let label_width = label_width.min(WIDTH / 2);
        let lines = bars.iter().map(|bar| {
            let (label, amount, share) = (clean(&bar.label), &bar.amount, percent(bar.share()));
            let blocks = "█".repeat((bar.share() * LONGEST).round() as usize);
            let line =
                format!("  {label:label_width$.label_width$} {amount:>10} {share:>4} {blocks}");
            line.trim_end().to_owned() + "\n"
        });
        self.paint(Style::Bold, &text::prose(title)) + &lines.collect::<String>()
    }

    /// Lines of dots cannot be told apart, so only the first series gets one, unless all are marked.
    fn chart(&self, chart: &Chart) -> String {
        let points = || chart.series.iter().flat_map(|series| &series.points);
        let all_marked = points().all(|point| point.marked);
        let mut plot = Plot {
            x_label: &chart.x_label,
            y_label: &chart.y_label,
            ..Plot::default()
        };
        let mut legend = Vec::new();
        for (index, (series, digit)) in chart.series.iter().zip('1'..='9').enumerate() {
            let mark = if chart.series.len() == 1 {
                '●'
            } else {
                digit
            };
            let marked = series.points.iter().filter(|point| point.marked);
            plot.marks.extend(marked.map(|at| (mark, (at.x, at.y))));
            if index == 0 || all_marked {
                let line = series.points.iter().map(|at| (at.x, at.y));
                plot.lines.push(line.collect());
            }
            if chart.rule.is_none() && all_marked && chart.series.len() > 1 {
                legend.push(format!("{mark}: {}.", series.name));
            }
        }
        if !all_marked {
            legend.push("Marks are ranked rows; the curve is the winner at other loads.".into());
        }
        if let Some(rule) = &chart.rule {
            plot.rule = Some(rule.x);
            legend.push(format!("┊ is the {}.", rule.label));
        }
        let legend = (!legend.is_empty()).then(|| text::prose(&legend.join(" ")));
        plot.render() + &self.paint(Style::Dim, &legend.unwrap_or_default())
    }
}

fn grid(grid: &Grid) -> String {
    let tiles = grid.rows.iter().flat_map(|(_, tiles)| tiles);
    let letter_width = tiles.map(|tile| tile.letter.len()).max().unwrap_or(0);
    let rows = grid.rows.iter().map(|(label, tiles)| {
        let tiles =
            (tiles.iter()).map(|tile| format!("{} {:letter_width$}", tile.text, tile.letter));
        [label.clone()].into_iter().chain(tiles).collect()
    });
    let corner = format!("{} \\ {}", grid.down, grid.across);
    let headers = Vec::from_iter([&corner].into_iter().chain(&grid.headers));
    text::prose(&grid.title) + &text::table_of_values(&headers, &Vec::from_iter(rows), &[0])
}

/// A shell command on continued lines. A word is never broken, so a long one overruns its line.
pub(super) fn command(line: &str) -> String {
    const LINE_WIDTH: usize = WIDTH - 2;
    let line = clean(line);
    let words = words(&line);
    // A flag stays with its values, if they fit on one line.
    let pieces = words
        .chunk_by(|_, next| !next.starts_with('-'))
        .flat_map(|option| match option.join(" ") {
            whole if display_width(&whole) + 2 <= LINE_WIDTH => vec![whole],
            _ => option.iter().map(|word| word.to_string()).collect(),
        });
    let mut lines: Vec<String> = Vec::new();
    for piece in pieces {
        match lines.last_mut() {
            None => lines.push(piece),
            Some(last) if display_width(last) + 1 + display_width(&piece) <= LINE_WIDTH => {
                *last += &format!(" {piece}");
            }
            Some(_) => lines.push(format!("  {piece}")),
        }
    }
    lines.join(" \\\n") + "\n"
}

/// The command cut at each space that is not quoted. The words keep their quotes.
fn words(line: &str) -> Vec<&str> {
    let (mut quote, mut escaped) = (None, false);
    let parts_words = |letter: char| {
        match (quote, letter) {
            _ if escaped => escaped = false,
            (None | Some('"'), '\\') => escaped = true,
            (None, '\'' | '"') => quote = Some(letter),
            (Some(open), _) if open == letter => quote = None,
            (None, ' ') => return true,
            _ => {}
        }
        false
    };
    line.split(parts_words).collect()
}
