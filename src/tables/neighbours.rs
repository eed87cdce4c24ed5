//! Finds the measured shapes that stand for one that a table lacks.

use super::kernel::{Phase, Size};
use super::operator::{Operator, Shape, Stage};
use super::table::{Body, Entry, Table};
use crate::error::Result;
use crate::evidence::Evidence;
use crate::hardware::Gpu;

const NEIGHBOURS: usize = 4;
/// Stands for the window of full attention.
const NO_WINDOW: f32 = 16_384.0;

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
        stage: &Stage,
        gpu: &Gpu,
        hidden: Hidden,
    ) -> Result<Option<Self>> {
        let body = table.body()?;
        let operator = stage.kind.operator;
        let is_shown =
            |index: &usize| hidden.is_none_or(|hidden| !hidden(body.entries[*index].shape));
        let wanted = features(operator, stage.shape, gpu);
        let is_same = |_: &usize| wanted == features(operator, stage.shape, measured_on);
        if let Some(index) = body.find(stage.shape).filter(is_shown).filter(is_same) {
            return Ok(Some(Self {
                weights: vec![(index, 1.0)],
                distance: 0.0,
                evidence: Evidence::Measured,
            }));
        }
        if operator == Operator::Gemm {
            return Ok(Some(Self::on_grid(body, stage.shape)));
        }
        let known = table.features.get_or_init(|| {
            body.entries
                .iter()
                .map(|entry| features(operator, entry.shape, measured_on))
                .collect()
        });
        let distance = |index: usize| {
            (
                index,
                f64::from(
                    wanted
                        .iter()
                        .zip(known[index])
                        .map(|(a, b)| (a - b).abs())
                        .sum::<f32>(),
                ),
            )
        };
        Ok(Self::nearest(
            (0..known.len()).filter(is_shown).map(distance),
        ))
    }

    fn nearest(distances: impl Iterator<Item = (usize, f64)>) -> Option<Self> {
        let mut nearest: Vec<(usize, f64)> = Vec::with_capacity(NEIGHBOURS + 1);
        for (index, distance) in distances {
            if nearest
                .get(NEIGHBOURS - 1)
                .is_none_or(|last| distance < last.1)
            {
                nearest.insert(
                    nearest.partition_point(|other| other.1 <= distance),
                    (index, distance),
                );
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
        for (row, row_weight) in found.bracket(entries, 0, shape[0], 1.0) {
            let outputs = entries[row].shape[0];
            let start = entries.partition_point(|entry| entry.shape[0] < outputs);
            let end = entries.partition_point(|entry| entry.shape[0] <= outputs);
            let corners = found.bracket(&entries[start..end], 1, shape[1], row_weight);
            found.weights.extend(
                corners
                    .into_iter()
                    .map(|(index, weight)| (start + index, weight)),
            );
        }
        found
    }

    /// Shares `weight` among the entries on either side of `value`.
    fn bracket(
        &mut self,
        entries: &[Entry],
        axis: usize,
        value: u32,
        weight: f64,
    ) -> Vec<(usize, f64)> {
        const BETWEEN: f64 = 0.02;
        const BEYOND: f64 = 0.4;
        let above = entries.partition_point(|entry| entry.shape[axis] < value);
        let near = above.min(entries.len() - 1);
        let apart = |index: usize| {
            (f64::from(entries[index].shape[axis]) / f64::from(value))
                .ln()
                .abs()
        };
        if entries[near].shape[axis] == value {
            return vec![(near, weight)];
        }
        if above == 0 || above == entries.len() {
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

fn features(operator: Operator, shape: Shape, gpu: &Gpu) -> Features {
    let figures = shape.map(|figure| figure as f32);
    match operator {
        Operator::Gemm => [0.0; 5],
        Operator::Experts | Operator::DispatchedExperts => {
            let [hidden, width, experts, top_k, tp, ep] = figures;
            [
                hidden.ln(),
                (width / tp).ln(),
                0.6 * (experts / ep).ln(),
                0.4 * (top_k / experts).ln(),
                0.4 * ep.ln(),
            ]
        }
        Operator::Attention => {
            let [query_heads, kv_heads, head, window, ..] = figures;
            let window = if window > 0.0 { window } else { NO_WINDOW };
            [
                0.8 * (query_heads / kv_heads).ln(),
                0.2 * kv_heads.ln(),
                1.2 * head.ln(),
                0.3 * window.ln(),
                0.0,
            ]
        }
        Operator::GdnConvolution | Operator::GdnDeltaRule => {
            let [key_heads, value_heads, key_size, value_size, ..] = figures;
            [
                0.3 * key_heads.ln(),
                0.5 * value_heads.ln(),
                key_size.ln(),
                value_size.ln(),
                0.0,
            ]
        }
        Operator::Dispatch | Operator::Combine => {
            let [gpus, hidden, experts, top_k, ..] = figures;
            let spans_nodes = f32::from(shape[0] > gpu.domain);
            [
                0.7 * gpus.ln(),
                0.5 * hidden.ln(),
                0.1 * experts.ln(),
                0.5 * top_k.ln(),
                3.0 * spans_nodes,
            ]
        }
        Operator::SparseMlaModule => [figures[0].ln(), 5.0 * figures[1].ln(), 0.0, 0.0, 0.0],
        _ => [figures[0].ln(), 0.0, 0.0, 0.0, 0.0],
    }
}

/// The size at which a neighbour's kernel is as busy as this stage's is at `size`.
pub fn like_size(stage: &Stage, neighbour: Shape, size: Size) -> Size {
    let ratio = |place: usize| f64::from(stage.shape[place]) / f64::from(neighbour[place]);
    let (factor, length) = match stage.kind.operator {
        // The same tokens for each expert.
        Operator::Experts | Operator::DispatchedExperts => (ratio(3) / ratio(2), size.length),
        Operator::Attention if stage.kind.phase == Some(Phase::Prefill) => (ratio(0), size.length),
        Operator::Attention => match stage.shape[3] {
            window if window > 0 && window != neighbour[3] => {
                (ratio(1), size.length.min(f64::from(window)))
            }
            _ => (ratio(1), size.length),
        },
        Operator::GdnConvolution | Operator::GdnDeltaRule => (ratio(1), size.length),
        Operator::Dispatch | Operator::Combine => (ratio(1) * ratio(3), size.length),
        _ => (1.0, size.length),
    };
    Size {
        count: (size.count * factor).max(1.0),
        length,
    }
}
