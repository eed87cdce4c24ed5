//! The winners of a sweep as a map: heat maps, and the borders between layouts.

use super::phrases::{self, count};
use super::sweep::Metric;
use super::{Block, Fact, Opens, Section, View, detail};
use crate::predict::Estimate;
use crate::questions::Sweep;
use crate::report::rows::{Entry, reason};
use crate::text::BLANK;

/// For one metric, over all its heat maps.
const MAX_TILES: usize = 10_000;
const MAX_GRIDS: usize = 12;
const MAX_CHANGES: usize = 8;

/// The last two axes of a sweep, at one value of each of the others.
pub struct Grid {
    pub title: String,
    /// Empty when the sweep has one axis.
    pub down: &'static str,
    pub across: &'static str,
    pub headers: Vec<String>,
    pub rows: Vec<(String, Vec<Tile>)>,
}

pub struct Tile {
    pub text: String,
    /// The letter of the winning layout; empty where nothing is feasible.
    pub letter: String,
    /// From 0 for the worst cell to 1 for the best.
    pub heat: f64,
    pub tip: String,
    pub opens: Option<Opens>,
    pub differs_from_left: bool,
    pub differs_from_above: bool,
}

/// Which layout wins each cell. A cell is named by its index in the sweep.
pub struct WinnerMap<'a, E> {
    pub sweep: &'a Sweep<E>,
    /// Each kind of deployment that wins somewhere, in order of appearance.
    shapes: Vec<String>,
    shape_of: Vec<Option<usize>>,
    /// How many rows the cells before each one hold.
    rows_before: Vec<usize>,
}

impl<'a, E: Entry> WinnerMap<'a, E> {
    pub fn new(sweep: &'a Sweep<E>) -> Self {
        let winners = sweep.cells.iter().map(|cell| cell.rows.first());
        let names_gpu = sweep.axes.iter().all(|axis| axis.key != "gpu");
        let mut shapes = Vec::new();
        let mut place = |entry: &E| {
            let deployment = &entry.estimate().deployment;
            let mut shape = phrases::shape(deployment);
            if names_gpu {
                shape += &format!(", on {}", phrases::gpu(deployment));
            }
            let known = shapes.iter().position(|known| *known == shape);
            known.unwrap_or_else(|| {
                shapes.push(shape);
                shapes.len() - 1
            })
        };
        let shape_of = winners.map(|winner| winner.map(&mut place)).collect();
        let rows_before = sweep.cells.iter().scan(0, |rows, cell| {
            Some(std::mem::replace(rows, *rows + cell.rows.len()))
        });
        Self {
            rows_before: rows_before.collect(),
            sweep,
            shapes,
            shape_of,
        }
    }

    pub fn winners(&self) -> impl Iterator<Item = (usize, &'a E)> {
        let cells = self.sweep.cells.iter().enumerate();
        cells.filter_map(|(at, cell)| Some((at, cell.rows.first()?)))
    }

    /// Every row of every cell under its name, as the section of details lists them.
    pub fn entries(&self) -> impl Iterator<Item = (String, &'a E)> {
        let cells = self.sweep.cells.iter().enumerate();
        cells.flat_map(move |(at, cell)| {
            detail::ranked(&cell.rows).map(move |(rank, entry)| match cell.rows.len() {
                _ if self.sweep.axes.is_empty() => (rank, entry),
                1 => (self.name(at), entry),
                _ => (format!("{}, {}", self.name(at), rank.to_lowercase()), entry),
            })
        })
    }

    /// The place of a cell's winner among the [`WinnerMap::entries`].
    pub fn detail(&self, at: usize) -> usize {
        self.rows_before[at]
    }

    /// What a click on one of a cell's rows opens.
    pub fn opens(&self, at: usize, place: usize) -> Option<Opens> {
        let cell = &self.sweep.cells[at];
        if cell.rows.is_empty() {
            let why = reason(cell.why.as_ref()?);
            return Some(Opens::Reason(format!("At {}: {why}", self.name(at))));
        }
        Some(Opens::Detail(self.detail(at) + place))
    }

    /// The cells at which the lines along an axis start.
    pub fn starts(&self, axis: usize) -> impl Iterator<Item = usize> {
        (0..self.sweep.cells.len()).filter(move |at| self.before(*at, axis).is_none())
    }

    /// The cells along an axis from one of its [`WinnerMap::starts`].
    pub fn along(&self, start: usize, axis: usize) -> impl Iterator<Item = usize> {
        (start..)
            .step_by(self.stride(axis))
            .take(self.sweep.axes[axis].values.len())
    }

    /// The index of a cell's value on an axis.
    pub fn step(&self, at: usize, axis: usize) -> usize {
        at / self.stride(axis) % self.sweep.axes[axis].values.len()
    }

    /// "input_tokens 4000, tpot 30ms"
    pub fn name(&self, at: usize) -> String {
        self.settings(at, |_| true)
    }

    pub fn settings(&self, at: usize, wanted: impl Fn(usize) -> bool) -> String {
        let axes = self.sweep.axes.iter().zip(&self.sweep.cells[at].values);
        let axes = axes.enumerate().filter(|(index, _)| wanted(*index));
        Vec::from_iter(axes.map(|(_, (axis, value))| format!("{} {value}", axis.key))).join(", ")
    }

    /// The distance between neighbours along an axis.
    fn stride(&self, axis: usize) -> usize {
        let later = &self.sweep.axes[axis + 1..];
        later.iter().map(|axis| axis.values.len()).product()
    }

    /// The cell before this one along an axis.
    fn before(&self, at: usize, axis: usize) -> Option<usize> {
        (self.step(at, axis) > 0).then(|| at - self.stride(axis))
    }

    /// The cell before this one along an axis, if another layout wins there.
    fn border(&self, at: usize, axis: usize) -> Option<usize> {
        let before = self.before(at, axis)?;
        (self.shape_of[before]? != self.shape_of[at]?).then_some(before)
    }

    fn letter(&self, at: usize) -> String {
        self.shape_of[at].map(letter).unwrap_or_default()
    }

    /// The cells with the least and the most of a metric.
    pub fn extremes(&self, metric: &Metric) -> Option<[(usize, f64); 2]> {
        let values = || (self.winners()).filter_map(|(at, entry)| Some((at, metric.of(entry)?)));
        let order = |a: &(usize, f64), b: &(usize, f64)| a.1.total_cmp(&b.1);
        Some([values().min_by(order)?, values().max_by(order)?])
    }

    pub fn grids(&self, metrics: &[Metric]) -> Section {
        let (axes, cells) = (&self.sweep.axes, self.sweep.cells.len());
        let spanned = axes.iter().rev().take(2);
        let size: usize = spanned.map(|axis| axis.values.len()).product();
        let shown = (cells / size.max(1))
            .min(MAX_GRIDS)
            .min(MAX_TILES / size.max(1));
        let view = |metric: &Metric| {
            let grids = (0..shown).filter_map(|slice| self.grid(slice * size, metric));
            let mut legend = "The letter is the winning layout.".to_owned();
            legend += phrases::calibration_legend(self.winners().map(|(_, e)| e.estimate()));
            let legend = (shown > 0).then_some(Block::Aside(legend));
            let omitted = Block::omitted(shown * size, cells, "cells", "The CSV has them all.");
            View::new(
                metric.name,
                grids.map(Block::Grid).chain(legend).chain(omitted),
            )
        };
        Section {
            title: "The winners side by side",
            views: metrics.iter().map(view).collect(),
        }
    }

    fn grid(&self, start: usize, metric: &Metric) -> Option<Grid> {
        let axes = &self.sweep.axes;
        let (across, down) = (axes.len().checked_sub(1)?, axes.len().checked_sub(2));
        let [(_, least), (_, most)] = self.extremes(metric)?;
        let tile = |at: usize| {
            let cell = &self.sweep.cells[at];
            let value = cell.rows.first().and_then(|entry| metric.of(entry));
            let place = value.map(|value| (value / least).log(most / least));
            let place = place.filter(|place| place.is_finite()).unwrap_or(0.5);
            let heat = if metric.more_is_better {
                place
            } else {
                1.0 - place
            };
            let winner = cell.rows.first().map(Entry::estimate);
            let tip = match (winner, &cell.why) {
                (Some(Estimate { deployment, .. }), _) => {
                    format!(
                        "{}, {}",
                        phrases::hardware(deployment),
                        phrases::label(deployment)
                    )
                }
                (None, Some(why)) => why.limit.clone(),
                (None, None) => String::new(),
            };
            let mark = winner.map_or("", phrases::calibration_mark);
            Tile {
                text: value.map_or(BLANK.into(), metric.show) + mark,
                letter: self.letter(at),
                heat,
                tip,
                opens: self.opens(at, 0),
                differs_from_left: self.border(at, across).is_some(),
                differs_from_above: down.and_then(|down| self.border(at, down)).is_some(),
            }
        };
        let headers = axes[across].values.clone();
        let labels = down.map_or(vec![String::new()], |down| axes[down].values.clone());
        let rows = labels.into_iter().enumerate().map(|(row, label)| {
            let first = start + row * headers.len();
            (label, (first..first + headers.len()).map(tile).collect())
        });
        let fixed = self.settings(start, |axis| axis + 2 < axes.len());
        let at = if fixed.is_empty() { "" } else { " at " };
        Some(Grid {
            title: format!("{}{at}{fixed}", metric.name),
            down: down.map_or("", |down| axes[down].key),
            across: axes[across].key,
            rows: rows.collect(),
            headers,
        })
    }

    /// The layouts that win, and the steps along each axis at which the winner changes.
    pub fn changes(&self) -> Section {
        const TITLE: &str = "Where the best layout changes";
        if let [only] = &self.shapes[..] {
            let text = format!("Nowhere: layout A ({only}) wins every feasible cell.");
            return Section::new(TITLE, [Block::Prose(text)]);
        }
        let legend = self.shapes.iter().enumerate().map(|(shape, name)| {
            let wins = self.shape_of.iter().filter(|won| **won == Some(shape));
            let wins = count(wins.count() as f64, "cell");
            Fact::new(letter(shape), format!("{name} ({wins})"))
        });
        let axes = self.sweep.axes.iter().enumerate();
        let mut steps = Vec::from_iter(axes.flat_map(|(index, axis)| {
            (1..axis.values.len()).filter_map(move |step| self.change(index, step))
        }));
        let more = steps.len().saturating_sub(MAX_CHANGES);
        steps.truncate(MAX_CHANGES);
        let more =
            (more > 0).then(|| format!("It changes at {}.", count(more as f64, "more step")));
        let blocks = [
            Block::facts(legend),
            Block::facts(steps),
            more.map(Block::Aside),
        ];
        Section::new(TITLE, blocks.into_iter().flatten())
    }

    /// What changes on reaching one value of an axis from the one before.
    fn change(&self, axis: usize, step: usize) -> Option<Fact> {
        const MAX_NAMED: usize = 3;
        let (key, values) = (self.sweep.axes[axis].key, &self.sweep.axes[axis].values);
        let stride = self.stride(axis);
        let starts = (step * stride..self.sweep.cells.len()).step_by(stride * values.len());
        let cells = starts.flat_map(|start| start..start + stride);
        let borders = Vec::from_iter(cells.filter_map(|at| Some((self.border(at, axis)?, at))));
        let named = borders.iter().take(MAX_NAMED).map(|&(before, at)| {
            let others = self.settings(at, |index| index != axis);
            let at_others = if others.is_empty() { "" } else { " at " };
            let (from, to) = (self.letter(before), self.letter(at));
            format!("{from} to {to}{at_others}{others}")
        });
        let more = borders.len().saturating_sub(MAX_NAMED);
        let more = (more > 0).then(|| format!("{more} more"));
        let text = Vec::from_iter(named.chain(more)).join("; ");
        let (from, to) = (&values[step - 1], &values[step]);
        let text = format!("From {from} to {to}: {text}.");
        (!borders.is_empty()).then(|| Fact::new(key, text))
    }
}

/// A to Z, then A2 to Z2, and so on.
fn letter(index: usize) -> String {
    let letter = char::from(b'A' + (index % 26) as u8);
    match index / 26 {
        0 => letter.into(),
        round => format!("{letter}{}", round + 1),
    }
}
