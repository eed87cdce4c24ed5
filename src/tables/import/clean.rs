//! Merges repeats, and repairs spikes and times below the roofline.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::hardware::Gpu;
use crate::tables::kernel::{Shape, Size};
use crate::tables::roofline::Roofline;
use crate::tables::surface::interpolate;
use crate::tables::table::{Body, Entry, Grid, ImportCounts, Label, Level, Table};
use crate::units::Seconds;

/// A point this many times above or below both of its neighbours is a spike.
const SPIKE: f64 = 1.5;
/// The smallest size has one side only, and may well run a slower kernel than the next.
const FIRST_SPIKE: f64 = 3.0;
/// About the least that any kernel takes.
const LAUNCH: Seconds = Seconds(3e-6);

#[derive(Clone, Copy)]
pub struct Sample {
    pub length: u32,
    pub count: u32,
    pub seconds: f32,
    pub is_extra: bool,
    pub is_second_choice: bool,
}

pub struct Cleaned {
    pub table: Table,
    /// Rows that gave way to others for the same shape.
    pub second_choices: usize,
    /// The median of each time over its roofline and a launch, before any repair.
    pub slowness: f64,
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

/// None if no series has a point. `yardstick` stands in for a GPU that has no data sheet.
pub fn clean(
    label: Label,
    series: Vec<(Shape, Vec<Sample>)>,
    yardstick: &Gpu,
    as_given: bool,
) -> Result<Option<Cleaned>> {
    let mut table = Table::new(label, ImportCounts::default(), Level::of(Seconds::ZERO))?;
    let (mut body, mut grids) = (Body::default(), FxHashMap::default());
    let (mut slownesses, mut fixed_costs, mut second_choices) = (Vec::new(), Vec::new(), 0);
    for (shape, mut samples) in series {
        if samples.iter().any(|sample| !sample.is_second_choice) {
            second_choices += samples
                .extract_if(.., |sample| sample.is_second_choice)
                .count();
        }
        let (grid, mut times) = merge(samples, &mut table.counts);
        if times.is_empty() {
            continue;
        }
        let roofline = Roofline::new(table.label.kind, shape, table.sheet.unwrap_or(yardstick));
        let sizes: Vec<Size> = grid.sizes().collect();
        let least: Vec<Seconds> = sizes.iter().map(|&size| roofline.at(size)).collect();
        let slowness = |(&time, &least): (&Seconds, &Seconds)| time / (least + LAUNCH);
        slownesses.extend(times.iter().zip(&least).map(slowness));
        for line in grid.lines().into_iter().filter(|_| !as_given) {
            table.counts.spikes += repair_spikes(&line, &sizes, &mut times, &roofline);
        }
        for (time, &least) in times.iter_mut().zip(&least) {
            if table.sheet.is_some() && *time < least {
                *time = least;
                table.counts.too_fast += 1;
            }
        }
        fixed_costs.push((times[0] - least[0]).0);
        let grid = *grids.entry(grid).or_insert_with_key(|grid| {
            body.grids.push(grid.clone());
            body.grids.len() - 1
        });
        body.entries.push(Entry {
            shape,
            grid,
            first_level: body.levels.len(),
        });
        body.levels.extend(times.into_iter().map(Level::of));
    }
    let Some((slowness, fixed_cost)) = median(slownesses).zip(median(fixed_costs)) else {
        return Ok(None);
    };
    (table.counts.shapes, table.counts.points) = (body.entries.len(), body.levels.len());
    table.fixed_cost = Level::of(Seconds(fixed_cost.max(0.0)));
    table.body = OnceLock::from(Ok(body));
    Ok(Some(Cleaned {
        table,
        second_choices,
        slowness,
    }))
}

fn merge(mut samples: Vec<Sample>, counts: &mut ImportCounts) -> (Grid, Vec<Seconds>) {
    samples.sort_by_key(|sample| (sample.length, sample.count, sample.is_extra));
    let (mut grid, mut times) = (Grid::default(), Vec::new());
    for point in samples.chunk_by(|a, b| (a.length, a.count) == (b.length, b.count)) {
        if point[0].is_extra {
            continue;
        }
        let steps = point
            .chunk_by(|a, b| a.is_extra == b.is_extra)
            .filter_map(|repeats| {
                counts.repeats += repeats.len() - 1;
                median(repeats.iter().map(|sample| sample.seconds.into()).collect())
            });
        times.push(Seconds(steps.sum()));
        grid.push(point[0].length, point[0].count);
    }
    (grid, times)
}

/// Returns how many it repaired. Peaks go first, so that the point between two is no dip.
fn repair_spikes(
    line: &[usize],
    sizes: &[Size],
    times: &mut [Seconds],
    roofline: &Roofline,
) -> usize {
    let mut repaired = 0;
    if let [first, second, third, ..] = *line
        && times[first] > times[second].max(times[third]) * FIRST_SPIKE
    {
        times[first] = times[second];
        repaired += 1;
    }
    for seeks_peaks in [true, false] {
        for &[before, place, after] in line.array_windows() {
            let (time, one, other) = (times[place], times[before], times[after]);
            let is_spike = match seeks_peaks {
                true => time > one.max(other) * SPIKE,
                false => time * SPIKE < one.min(other),
            };
            if is_spike {
                let [before, after] = [before, after].map(|place| (sizes[place], times[place]));
                times[place] = interpolate(Some(roofline), before, after, sizes[place]);
                repaired += 1;
            }
        }
    }
    repaired
}
