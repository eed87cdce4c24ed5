//! Reads one series at any size.

use super::kernel::Size;
use super::roofline::Roofline;
use super::table::{Series, Table};
use crate::evidence::Evidence;
use crate::units::Seconds;

/// A measured or derived time, with its size.
pub type Point = (Size, Seconds);

pub struct Surface<'a> {
    pub series: Series<'a>,
    pub roofline: Roofline<'a>,
    pub fixed_cost: Seconds,
}

/// Between two sizes that differ on one axis. Time is linear in the count, but prefill attention
/// is quadratic in the length and a window flattens it, so lengths follow the roofline.
pub fn interpolate(roofline: Option<&Roofline>, low: Point, high: Point, size: Size) -> Seconds {
    let share = |[from, to, at]: [f64; 3]| (to > from).then(|| (at - from) / (to - from));
    let sizes = [low.0, high.0, size];
    let along = share(sizes.map(|size| size.count))
        .or_else(|| roofline.and_then(|roofline| share(sizes.map(|size| roofline.at(size).0))))
        .or_else(|| share(sizes.map(|size| size.length)));
    low.1 + (high.1 - low.1) * along.unwrap_or(0.0)
}

impl<'a> Surface<'a> {
    pub fn new(table: &Table, series: Series<'a>, roofline: Roofline<'a>) -> Self {
        Self {
            series,
            roofline,
            fixed_cost: table.fixed_cost.time(),
        }
    }

    pub fn at(&self, size: Size) -> (Seconds, Evidence) {
        let rows = &self.series.grid.rows;
        let above = rows.partition_point(|row| f64::from(row.0) < size.length);
        // Some tables time a few lengths at one count only; the rows around those know better.
        let reaches = |row: &usize| self.reaches(*row, size.count);
        let (below, above) = (above..rows.len())
            .find(reaches)
            .and_then(|high| Some(((0..above).rfind(reaches)?, high)))
            .unwrap_or((above.saturating_sub(1), above));
        let (near, near_evidence) = self.in_row(above.min(rows.len() - 1), size.count);
        if near.0.length == size.length {
            (near.1, near_evidence)
        } else if above == 0 || above == rows.len() {
            (self.extrapolate(near, size), Evidence::Extrapolated)
        } else {
            let (low, low_evidence) = self.in_row(below, size.count);
            let evidence = low_evidence.max(near_evidence).max(Evidence::Interpolated);
            (interpolate(Some(&self.roofline), low, near, size), evidence)
        }
    }

    /// All but the fixed cost follows the roofline.
    fn extrapolate(&self, (edge, time): Point, size: Size) -> Seconds {
        let (from, to) = (self.roofline.at(edge), self.roofline.at(size));
        if to < from {
            return time * ((self.fixed_cost + to) / (self.fixed_cost + from));
        }
        // An edge that is mostly fixed cost says little about the rate, so err on the slow side.
        let growing = (time - self.fixed_cost).max(time * 0.5);
        time + growing * (to / from - 1.0)
    }

    /// Past `edge`, which `earlier` leads up to. A kernel can turn compute-bound well
    /// before its roofline does, so it grows at least as fast as its last doubling did.
    pub fn continue_counts(
        &self,
        mut earlier: impl DoubleEndedIterator<Item = Point>,
        edge: Point,
        size: Size,
    ) -> Seconds {
        let by_roofline = self.extrapolate(edge, size);
        let Some(before) = earlier.rfind(|point| 2.0 * point.0.count <= edge.0.count) else {
            return by_roofline;
        };
        let in_proportion = edge.1 * (size.count / edge.0.count);
        by_roofline.max(interpolate(None, before, edge, size).min(in_proportion))
    }

    /// The nearest that any point comes to its roofline.
    pub fn best_efficiency(&self) -> f64 {
        let efficiency = |(size, time)| self.roofline.at(size) / time;
        self.series.points().map(efficiency).fold(0.0, f64::max)
    }

    fn reaches(&self, row: usize, count: f64) -> bool {
        let grid = self.series.grid;
        f64::from(grid.counts[grid.rows[row].1.end - 1]) >= count
    }

    fn in_row(&self, row: usize, count: f64) -> (Point, Evidence) {
        let grid = self.series.grid;
        let (length, places) = &grid.rows[row];
        let size = Size {
            count,
            length: f64::from(*length),
        };
        let point = |place: usize| {
            let count = f64::from(grid.counts[place]);
            (Size { count, ..size }, self.series.levels[place].time())
        };
        let above = places.start
            + grid.counts[places.clone()].partition_point(|&knot| f64::from(knot) < count);
        let near = point(above.min(places.end - 1));
        let (time, evidence) = if near.0.count == count {
            (near.1, Evidence::Measured)
        } else if above == places.start {
            (self.extrapolate(near, size), Evidence::Extrapolated)
        } else if above == places.end {
            let from_fewer = self.continue_counts(places.clone().map(point), near, size);
            let time = self.past_ragged_edge(row, from_fewer, size);
            (time, Evidence::Extrapolated)
        } else {
            let time = interpolate(None, point(above - 1), near, size);
            (time, Evidence::Interpolated)
        };
        ((size, time), evidence)
    }

    /// Few long sequences may not fill the GPU and many short ones are mostly overhead, so each
    /// edge overstates a large batch of long sequences. The lesser is the closer.
    fn past_ragged_edge(&self, row: usize, from_fewer: Seconds, size: Size) -> Seconds {
        match (0..row).rfind(|&row| self.reaches(row, size.count)) {
            Some(shorter) => {
                from_fewer.min(self.extrapolate(self.in_row(shorter, size.count).0, size))
            }
            None => from_fewer,
        }
    }
}
