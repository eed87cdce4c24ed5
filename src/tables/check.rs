//! Scores the lookup on measurements that are kept from it.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::kernel::{Kernel, Shape, Size};
use super::kernels::{Operator, combine_time};
use super::neighbours::Hidden;
use super::roofline::Roofline;
use super::rules::{Action, Rule};
use super::surface::{Point, Surface, interpolate};
use super::table::{Series, Table};
use super::{Site, Tables};
use crate::error::Result;
use crate::hardware::Gpu;
use crate::precision::words;
use crate::units::Seconds;

/// Each GPU that is predicted, and the one that it is predicted from.
pub const GPU_PAIRS: [(&str, &str); 2] = [("h200", "h100"), ("b300", "b200")];

/// Looked up again from one table. A larger table is sampled, as each lookup scans its shapes.
const MOST_SHAPES: usize = 2_000;

words! {
    Check, "check" {
        /// Each inner point, from its two neighbours on one axis.
        Interpolation = "interpolation",
        /// The largest count at each length, from the last one that is at most a quarter of it.
        Extrapolation = "extrapolation",
        /// Each expert or attention shape, with it hidden from every table.
        HiddenShape = "hidden_shape",
        /// One GPU's tables, from another's and the two data sheets.
        OtherGpu = "other_gpu",
    }
}

/// Relative errors, counted in steps of 0.1%.
#[derive(Clone, Default)]
pub struct Errors {
    /// From -100% up.
    bins: Vec<u32>,
}

/// The GPU is named only for [`Check::OtherGpu`].
pub type Scores = BTreeMap<(Check, Option<&'static str>, Operator), Errors>;

impl Errors {
    const STEPS: usize = 1000;
    const BINS: usize = 5 * Self::STEPS;

    fn add(&mut self, predicted: Seconds, measured: Seconds) {
        self.bins.resize(Self::BINS, 0);
        let bin = (predicted / measured * Self::STEPS as f64).round() as usize;
        self.bins[bin.min(Self::BINS - 1)] += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        self.bins.resize(Self::BINS, 0);
        for (own, other) in self.bins.iter_mut().zip(&other.bins) {
            *own += other;
        }
    }

    pub fn points(&self) -> u64 {
        self.bins.iter().copied().map(u64::from).sum()
    }

    /// The size of error that this share of the points stay within.
    pub fn within(&self, share: f64) -> f64 {
        let count =
            |bin: Option<usize>| bin.and_then(|bin| self.bins.get(bin)).copied().unwrap_or(0);
        let both_sides = |steps| {
            count(Some(Self::STEPS + steps))
                + count(Self::STEPS.checked_sub(steps).filter(|_| steps > 0))
        };
        self.quantile((0..Self::BINS).map(both_sides), share) / Self::STEPS as f64
    }

    /// The median error with its sign; above 0, predictions are too slow.
    pub fn bias(&self) -> f64 {
        (self.quantile(self.bins.iter().copied(), 0.5) - Self::STEPS as f64) / Self::STEPS as f64
    }

    fn quantile(&self, mut counts: impl Iterator<Item = u32>, share: f64) -> f64 {
        let mut wanted = share * self.points() as f64;
        let reached = counts.position(|count| {
            wanted -= f64::from(count);
            wanted <= 0.0
        });
        reached.unwrap_or(Self::BINS) as f64
    }
}

impl Tables {
    /// The rules that act on a table as a whole.
    pub fn rules_for<'a>(&self, table: &'a Table) -> &'a [&'static Rule] {
        self.rules.for_table(table)
    }

    /// Tables that are known to time the wrong thing are not scored.
    pub fn score(&self, tables: &[&Table]) -> Result<Scores> {
        let faults = [Action::Replace, Action::OnRequest, Action::Cap];
        let is_sound = |table: &&&Table| {
            !faults
                .iter()
                .any(|&fault| self.rules.call_for(table, fault))
        };
        let merge = |mut all: Scores, more: Scores| {
            for (key, errors) in more.iter().filter(|(_, errors)| errors.points() > 0) {
                all.entry(*key).or_default().merge(errors);
            }
            Ok(all)
        };
        let sound = tables.par_iter().filter(is_sound);
        let scores = sound.map(|table| self.score_table(table));
        merge(Scores::new(), scores.try_reduce(Scores::new, merge)?)
    }

    fn score_table(&self, table: &Table) -> Result<Scores> {
        let kind = table.label.kind;
        let pair = GPU_PAIRS.iter().find(|pair| pair.0 == table.label.gpu);
        let stranger = (table.sheet.zip(pair)).map(|(gpu, pair)| gpu.unmeasured_like(pair.1));
        let stride = table.body()?.entries.len().div_ceil(MOST_SHAPES);
        let [mut between, mut beyond, mut unseen, mut abroad] = <[Errors; 4]>::default();
        for (index, series) in table.body()?.all_series().enumerate() {
            let roofline = (table.sheet).map(|gpu| Roofline::new(kind, series.shape, gpu));
            let points: Vec<Point> = series.points().collect();
            score_interpolation(series, &points, roofline.as_ref(), &mut between);
            let Some(roofline) = roofline else { continue };
            score_extrapolation(&Surface::new(table, series, roofline), &points, &mut beyond);
            if index % stride != 0 {
                continue;
            }
            if matches!(kind.operator, Operator::Experts | Operator::Attention) {
                // For experts, every split of the layer over TP and EP goes with it.
                let hidden = |shape: Shape| shape[..4] == series.shape[..4];
                self.score_lookup(table, series, roofline.gpu, Some(&hidden), &mut unseen)?;
            }
            if let Some(stranger) = &stranger {
                self.score_lookup(table, series, stranger, None, &mut abroad)?;
            }
        }
        let gpu = pair.map(|pair| pair.0);
        Ok(Scores::from([
            ((Check::Interpolation, None, kind.operator), between),
            ((Check::Extrapolation, None, kind.operator), beyond),
            ((Check::HiddenShape, None, kind.operator), unseen),
            ((Check::OtherGpu, gpu, kind.operator), abroad),
        ]))
    }

    fn score_lookup(
        &self,
        table: &Table,
        series: Series,
        gpu: &Gpu,
        hidden: Hidden,
        errors: &mut Errors,
    ) -> Result<()> {
        let label = &table.label;
        let site = Site {
            gpu,
            engine: &label.engine,
            engine_version: Some(&label.version),
        };
        let kernel = Kernel::new(label.kind, &series.shape).with_backend(label.backend.clone());
        let sizes: Vec<Size> = series.grid.sizes().collect();
        let timings = self.lookup_hiding(site, &kernel, &sizes, hidden)?;
        let roofline = Roofline::new(label.kind, series.shape, gpu);
        let adds_combine = self.rules.call_for(table, Action::AddCombine);
        for (predicted, (size, mut measured)) in timings.latencies.iter().zip(series.points()) {
            if adds_combine {
                measured += super::lookup::untabled(combine_time(&roofline, size.count)).total();
            }
            errors.add(predicted.total(), measured);
        }
        Ok(())
    }
}

fn score_interpolation(
    series: Series,
    points: &[Point],
    roofline: Option<&Roofline>,
    errors: &mut Errors,
) {
    for line in series.grid.lines() {
        for &[before, place, after] in line.array_windows() {
            let (size, measured) = points[place];
            let predicted = interpolate(roofline, points[before], points[after], size);
            errors.add(predicted, measured);
        }
    }
}

fn score_extrapolation(surface: &Surface, points: &[Point], errors: &mut Errors) {
    for (_, places) in &surface.series.grid.rows {
        let (size, measured) = points[places.end - 1];
        let earlier = points[places.clone()].iter().copied();
        if let Some(edge) = (earlier.clone()).rfind(|point| 4.0 * point.0.count <= size.count) {
            errors.add(surface.continue_counts(earlier, edge, size), measured);
        }
    }
}
