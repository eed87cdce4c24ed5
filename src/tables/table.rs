//! One table in memory: a series of timings for each shape.

use std::borrow::Cow;
use std::ops::{AddAssign, Range};
use std::sync::{LazyLock, OnceLock};

use super::faults::Fault;
use super::kernel::{Kind, Shape, Size};
use super::neighbours::Features;
use super::pack;
use super::rules::Rule;
use crate::error::Result;
use crate::hardware::Gpu;
use crate::units::Seconds;

/// Who measured a table, and what it times.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label {
    pub kind: Kind,
    /// A built-in GPU's name, or the device as the table spells it.
    pub gpu: String,
    pub engine: String,
    pub version: String,
    /// The flag value that selects the kernel, where one is known.
    pub backend: Option<String>,
}

/// What import made of a table's rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ImportCounts {
    pub shapes: usize,
    pub points: usize,
    pub repeats: usize,
    pub spikes: usize,
    pub too_fast: usize,
}

pub struct Table {
    pub label: Label,
    pub counts: ImportCounts,
    /// The usual time of its smallest kernels beyond their roofline: launches and synchronising.
    pub fixed_cost: Level,
    /// The data sheet of a built-in GPU.
    pub(super) sheet: Option<&'static Gpu>,
    pub(super) packed: Cow<'static, [u8]>,
    pub(super) unpacked_bytes: usize,
    pub(super) body: OnceLock<Result<Body>>,
    pub(super) features: OnceLock<Vec<Features>>,
    pub(super) rules: OnceLock<Vec<&'static Rule>>,
    /// Only the user's tables are examined.
    pub(super) fault: OnceLock<Result<Option<Fault>>>,
}

/// A time on a logarithmic scale, within 0.5%.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level(pub(super) u16);

#[derive(Debug, Default, PartialEq)]
pub struct Body {
    pub grids: Vec<Grid>,
    /// In order of shape.
    pub entries: Vec<Entry>,
    pub levels: Vec<Level>,
}

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub shape: Shape,
    pub grid: usize,
    pub first_level: usize,
}

/// The sizes that were measured: for each length, some counts. Both ascend.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Grid {
    pub rows: Vec<(u32, Range<usize>)>,
    pub counts: Vec<u32>,
}

/// The timings of one shape.
#[derive(Clone, Copy)]
pub struct Series<'a> {
    pub shape: Shape,
    pub grid: &'a Grid,
    pub levels: &'a [Level],
}

impl Level {
    pub const COUNT: u16 = 3500;
    const LEAST: Seconds = Seconds(1e-8);
    const STEP: f64 = 0.0099;

    pub fn of(time: Seconds) -> Self {
        let steps = ((time / Self::LEAST).ln() / Self::STEP).round();
        Self((steps as u16).min(Self::COUNT - 1))
    }

    pub fn time(self) -> Seconds {
        static TIMES: LazyLock<Vec<Seconds>> = LazyLock::new(|| {
            let time = |steps| Level::LEAST * (f64::from(steps) * Level::STEP).exp();
            (0..Level::COUNT).map(time).collect()
        });
        TIMES[usize::from(self.0)]
    }
}

impl AddAssign for ImportCounts {
    fn add_assign(&mut self, other: Self) {
        self.shapes += other.shapes;
        self.points += other.points;
        self.repeats += other.repeats;
        self.spikes += other.spikes;
        self.too_fast += other.too_fast;
    }
}

impl Table {
    /// A table without a body yet.
    pub(super) fn new(label: Label, counts: ImportCounts, fixed_cost: Level) -> Result<Self> {
        Ok(Self {
            sheet: Gpu::measured()?.iter().find(|gpu| gpu.name == label.gpu),
            label,
            counts,
            fixed_cost,
            packed: Cow::Borrowed(&[]),
            unpacked_bytes: 0,
            body: OnceLock::new(),
            features: OnceLock::new(),
            rules: OnceLock::new(),
            fault: OnceLock::new(),
        })
    }

    pub fn body(&self) -> Result<&Body> {
        self.body
            .get_or_init(|| pack::unpack(self))
            .as_ref()
            .map_err(Clone::clone)
    }
}

impl Body {
    pub fn series(&self, index: usize) -> Series<'_> {
        let entry = &self.entries[index];
        let grid = &self.grids[entry.grid];
        Series {
            shape: entry.shape,
            grid,
            levels: &self.levels[entry.first_level..][..grid.counts.len()],
        }
    }

    pub fn all_series(&self) -> impl Iterator<Item = Series<'_>> {
        (0..self.entries.len()).map(|index| self.series(index))
    }

    pub fn find(&self, shape: Shape) -> Option<usize> {
        self.entries
            .binary_search_by_key(&shape, |entry| entry.shape)
            .ok()
    }
}

impl Grid {
    /// Sizes must come in order of length, then count.
    pub fn push(&mut self, length: u32, count: u32) {
        let place = self.counts.len();
        self.counts.push(count);
        match self.rows.last_mut() {
            Some((last, places)) if *last == length => places.end += 1,
            _ => self.rows.push((length, place..place + 1)),
        }
    }

    pub fn sizes(&self) -> impl Iterator<Item = Size> {
        self.rows.iter().flat_map(|(length, places)| {
            let size = |&count| Size {
                count: f64::from(count),
                length: f64::from(*length),
            };
            self.counts[places.clone()].iter().map(size)
        })
    }

    /// The places of each run of sizes that differ only in count, then only in length.
    pub fn lines(&self) -> Vec<Vec<usize>> {
        let mut lines = Vec::from_iter(self.rows.iter().map(|row| Vec::from_iter(row.1.clone())));
        if self.rows.len() > 1 {
            let mut places: Vec<usize> = (0..self.counts.len()).collect();
            places.sort_by_key(|&place| self.counts[place]);
            let columns = places.chunk_by(|&a, &b| self.counts[a] == self.counts[b]);
            lines.extend(columns.map(Vec::from));
        }
        lines
    }
}

impl Series<'_> {
    pub fn points(&self) -> impl Iterator<Item = (Size, Seconds)> {
        self.grid
            .sizes()
            .zip(self.levels.iter().map(|level| level.time()))
    }
}
