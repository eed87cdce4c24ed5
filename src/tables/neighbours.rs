//! Finds the measured shapes that stand for one that a table lacks.

use super::kernel::{Kernel, Shape};
use super::table::{Body, Entry, Table};
use crate::error::Result;
use crate::evidence::Evidence;
use crate::hardware::Gpu;

const NEIGHBOURS: usize = 4;

/// Logarithms of what decides a kernel's efficiency, each weighted by how much.
pub type Features = [f32; 5];

/// Shapes to treat as unmeasured, so that borrowing can be scored.
pub type Hidden<'a> = Option<&'a (dyn Fn(Shape) -> bool + Sync)>;

pub struct Neighbours {
    /// Series of the table, with weights that sum to 1.
    pub weights: Vec<(usize, f64)>,
    /// About 0.7 for each doubling of a figure that matters.
    pub distance: f64,
    pub evidence: Evidence,
}

impl Neighbours {
    /// `gpu` asks; the table was measured on `measured_on`.
    pub fn find(
        table: &Table,
        measured_on: &Gpu,
        kernel: &Kernel,
        gpu: &Gpu,
        hidden: Hidden,
    ) -> Result<Option<Self>> {
        let body = table.body()?;
        let describe = kernel.kind.spec().borrowing.features;
        let features = |shape: Shape, gpu| {
            let figures = shape.map(|figure| figure as f32);
            describe.map_or_else(Features::default, |describe| describe(figures, gpu))
        };
        let is_shown =
            |index: &usize| hidden.is_none_or(|hidden| !hidden(body.entries[*index].shape));
        let wanted = features(kernel.shape, gpu);
        let is_same = |_: &usize| wanted == features(kernel.shape, measured_on);
        if let Some(index) = body.find(kernel.shape).filter(is_shown).filter(is_same) {
            return Ok(Some(Self {
                weights: vec![(index, 1.0)],
                distance: 0.0,
                evidence: Evidence::Measured,
            }));
        }
        if describe.is_none() {
            return Ok(Some(Self::on_grid(body, kernel.shape)));
        }
        let known = table.features.get_or_init(|| {
            let shapes = body.entries.iter().map(|entry| entry.shape);
            shapes.map(|shape| features(shape, measured_on)).collect()
        });
        let distance = |index: usize| {
            let gaps = wanted.iter().zip(known[index]).map(|(a, b)| (a - b).abs());
            (index, f64::from(gaps.sum::<f32>()))
        };
        let shown = (0..known.len()).filter(is_shown);
        Ok(Self::nearest(shown.map(distance)))
    }

    fn nearest(distances: impl Iterator<Item = (usize, f64)>) -> Option<Self> {
        let mut nearest: Vec<(usize, f64)> = Vec::with_capacity(NEIGHBOURS + 1);
        for (index, distance) in distances {
            let place = nearest.partition_point(|other| other.1 <= distance);
            if place < NEIGHBOURS {
                nearest.insert(place, (index, distance));
                nearest.truncate(NEIGHBOURS);
            }
        }
        // Two shapes can have the same features, yet one is not a measurement of the other.
        const LEAST_DISTANCE: f64 = 0.05;
        let distance = nearest.first()?.1 + LEAST_DISTANCE;
        let weight =
            |(index, apart): (usize, f64)| (index, (distance / (apart + LEAST_DISTANCE)).powi(2));
        let mut weights: Vec<_> = nearest
            .into_iter()
            .map(weight)
            .filter(|(_, weight)| *weight > 0.1)
            .collect();
        let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
        weights.iter_mut().for_each(|(_, weight)| *weight /= total);
        Some(Self {
            weights,
            distance,
            evidence: Evidence::Modelled,
        })
    }

    /// Matrix shapes lie on a grid, so the corners around one interpolate it.
    fn on_grid(body: &Body, shape: Shape) -> Self {
        let mut found = Self {
            weights: Vec::new(),
            distance: 0.0,
            evidence: Evidence::Interpolated,
        };
        let entries = &body.entries[..];
        let all = || entries.chunk_by(|a, b| a.shape[0] == b.shape[0]);
        // A table may add one model's shapes off the grid, in rows that span few inputs.
        let spans =
            |row: &&[Entry]| (row[0].shape[1]..=row[row.len() - 1].shape[1]).contains(&shape[1]);
        let mut rows = Vec::from_iter(all().filter(spans).map(|row| row[0].shape[0]));
        if rows.is_empty() {
            rows.extend(all().map(|row| row[0].shape[0]));
        }
        for (row, row_weight) in found.bracket(&rows, shape[0], 1.0) {
            let outputs = rows[row];
            let start = entries.partition_point(|entry| entry.shape[0] < outputs);
            let end = entries.partition_point(|entry| entry.shape[0] <= outputs);
            let inputs = Vec::from_iter(entries[start..end].iter().map(|entry| entry.shape[1]));
            for (index, weight) in found.bracket(&inputs, shape[1], row_weight) {
                found.weights.push((start + index, weight));
            }
        }
        found
    }

    /// Shares `weight` among the knots on either side of `value`.
    fn bracket(&mut self, knots: &[u32], value: u32, weight: f64) -> Vec<(usize, f64)> {
        const BETWEEN: f64 = 0.02;
        const BEYOND: f64 = 0.4;
        let above = knots.partition_point(|&knot| knot < value);
        let near = above.min(knots.len() - 1);
        let apart = |index: usize| (f64::from(knots[index]) / f64::from(value)).ln().abs();
        if knots[near] == value {
            return vec![(near, weight)];
        }
        if above == 0 || above == knots.len() {
            self.distance += weight * (BETWEEN + BEYOND * apart(near));
            self.evidence = Evidence::Extrapolated;
            return vec![(near, weight)];
        }
        let (low, high) = (apart(above - 1), apart(above));
        self.distance += weight * BETWEEN * (low + high);
        vec![
            (above - 1, weight * high / (low + high)),
            (above, weight * low / (low + high)),
        ]
    }
}
