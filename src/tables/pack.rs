//! The pack: many tables in one file, each compressed alone so that it can be decoded alone.
//!
//! After the magic bytes every number is a LEB128 varint: the format, the index's packed and
//! unpacked lengths, the index, then each table's body. Index and bodies are zstd frames with
//! checksums. A body lists its grids, its shapes, and each time as a step from the one before.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

use super::kernel::{Cache, Kind, Phase, Routing};
use super::kernels::Operator;
use super::table::{Body, Entry, Grid, ImportCounts, Label, Level, Table};
use crate::error::{Error, Result};
use crate::limits;
use crate::precision::Quant;

pub const MAGIC: &[u8] = b"inferplan kernels\0";
const FORMAT: usize = 1;
const COMPRESSION: i32 = 19;

#[derive(Default)]
pub struct Pack {
    pub tables: Vec<Table>,
    /// How many rows were left out, for each reason.
    pub left_out: BTreeMap<String, usize>,
}

/// A word that packs store as a number. A code never changes, and is never reused.
trait Coded: Copy + 'static {
    const ALL: &[Self];
    fn code(self) -> u8;
}

macro_rules! codes {
    ($($type:ident: $($variant:ident = $code:literal),*;)*) => {$(
        impl Coded for $type {
            const ALL: &[Self] = $type::ALL;
            fn code(self) -> u8 {
                match self { $(Self::$variant => $code),* }
            }
        }
    )*};
}

codes! {
    Phase: Prefill = 0, Decode = 1;
    Quant: Bf16 = 0, Fp8Tensor = 1, Fp8Block = 2, Nvfp4 = 3, Mxfp4 = 4, Int4 = 5, Mxfp8 = 6,
        Int8 = 7, W4a8 = 8;
    Cache: Fp32 = 0, Bf16 = 1, Fp8 = 2;
    Routing: Balanced = 0, Skewed = 1, Rebalanced = 2;
}

impl Coded for Operator {
    const ALL: &[Self] = Operator::ALL;
    fn code(self) -> u8 {
        self.spec().pack_code
    }
}

#[derive(Default)]
struct Writer(Vec<u8>);

/// Each method gives `None` where the bytes cannot be what they should.
struct Reader<'a>(&'a [u8]);

impl Writer {
    fn number(&mut self, mut number: usize) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    fn text(&mut self, text: &str) {
        self.number(text.len());
        self.0.extend(text.bytes());
    }

    /// 0 stands for none.
    fn word(&mut self, word: Option<impl Coded>) {
        self.number(word.map_or(0, |word| usize::from(word.code()) + 1));
    }

    fn compress(&self) -> Result<Vec<u8>> {
        let compress = || {
            let mut compressor = zstd::bulk::Compressor::new(COMPRESSION)?;
            compressor.include_checksum(true)?;
            compressor.compress(&self.0)
        };
        compress().map_err(|cause| Error::Failed(format!("cannot compress a table: {cause}")))
    }
}

impl<'a> Reader<'a> {
    #[inline]
    fn figure(&mut self) -> Option<u32> {
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Some(u32::from(*byte));
        }
        let mut number = 0u64;
        for (place, &byte) in self.0.iter().enumerate().take(5) {
            number |= u64::from(byte & 0x7f) << (7 * place);
            if byte < 0x80 {
                self.0 = &self.0[place + 1..];
                return number.try_into().ok();
            }
        }
        None
    }

    fn number(&mut self) -> Option<usize> {
        self.figure().map(|number| number as usize)
    }

    fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn text(&mut self) -> Option<String> {
        let length = self.number()?;
        String::from_utf8(self.bytes(length)?.to_vec()).ok()
    }

    fn word<T: Coded>(&mut self) -> Option<Option<T>> {
        match self.number()? {
            0 => Some(None),
            stored => {
                let is_meant = |word: &&T| usize::from(word.code()) + 1 == stored;
                T::ALL.iter().find(is_meant).copied().map(Some)
            }
        }
    }

    /// A figure above `previous`, stored as the step up to it.
    fn ascending(&mut self, previous: &mut u32) -> Option<u32> {
        *previous = previous.checked_add(self.figure().filter(|&step| step > 0)?)?;
        Some(*previous)
    }
}

fn decompress(packed: &[u8], length: usize) -> Option<Vec<u8>> {
    zstd::bulk::decompress(packed, length)
        .ok()
        .filter(|bytes| bytes.len() == length)
}

fn damaged() -> Error {
    Error::input("the pack is damaged; build it again with `inferplan tables import`")
}

fn too_large() -> Error {
    Error::input(format!(
        "the pack holds more than the limit of {} MiB of tables",
        limits::PACK_BYTES >> 20
    ))
}

impl Pack {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let encode = |table: &Table| {
            let body = write_body(table.body()?);
            Ok((body.compress()?, body.0.len()))
        };
        let bodies = self.tables.par_iter().map(encode);
        let bodies = bodies.collect::<Result<Vec<_>>>()?;
        let mut index = Writer::default();
        index.number(self.left_out.len());
        for (reason, &rows) in &self.left_out {
            index.text(reason);
            index.number(rows);
        }
        index.number(self.tables.len());
        for (table, (packed, unpacked)) in self.tables.iter().zip(&bodies) {
            write_heading(&mut index, table);
            index.number(packed.len());
            index.number(*unpacked);
        }
        if index.0.len() + bodies.iter().map(|body| body.1).sum::<usize>() > limits::PACK_BYTES {
            return Err(too_large());
        }
        let packed_index = index.compress()?;
        let mut file = Writer(MAGIC.to_vec());
        for number in [FORMAT, packed_index.len(), index.0.len()] {
            file.number(number);
        }
        file.0.extend(packed_index);
        file.0.extend(bodies.iter().flat_map(|body| &body.0));
        Ok(file.0)
    }

    /// Reads the index alone; each table is decoded when it is first touched.
    pub fn embedded(bytes: &'static [u8]) -> Result<Self> {
        Self::read_index(bytes, |range| Cow::Borrowed(&bytes[range]))
    }

    /// Decodes every table, so that damage shows at once.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let pack = Self::read_index(bytes, |range| Cow::Owned(bytes[range].to_vec()))?;
        pack.tables
            .iter()
            .try_for_each(|table| table.body().map(drop))?;
        Ok(pack)
    }

    fn read_index(bytes: &[u8], take: impl Fn(Range<usize>) -> Cow<'static, [u8]>) -> Result<Self> {
        let mut file = Reader(bytes.strip_prefix(MAGIC).ok_or_else(damaged)?);
        let mut number = || file.number().ok_or_else(damaged);
        let format = number()?;
        if format > FORMAT {
            return Err(Error::input(format!(
                "the pack is in format {format}, which is newer than this inferplan reads \
                 (up to {FORMAT}); upgrade inferplan"
            )));
        }
        let (packed, unpacked) = (number()?, number()?);
        let allowed = limits::PACK_BYTES.checked_sub(unpacked);
        let mut allowed = allowed.ok_or_else(too_large)?;
        let index = decompress(file.bytes(packed).ok_or_else(damaged)?, unpacked);
        let index = index.filter(|_| format == FORMAT).ok_or_else(damaged)?;
        let mut index = Reader(&index);
        let mut pack = Self::default();
        for _ in 0..index.number().ok_or_else(damaged)? {
            let (reason, rows) = index.text().zip(index.number()).ok_or_else(damaged)?;
            pack.left_out.insert(reason, rows);
        }
        let tables = index.number().filter(|&tables| tables <= limits::TABLES);
        pack.tables.reserve(tables.ok_or_else(damaged)?);
        for _ in 0..tables.unwrap_or(0) {
            let (label, counts, fixed_cost) = read_heading(&mut index).ok_or_else(damaged)?;
            let (packed, unpacked) = index.number().zip(index.number()).ok_or_else(damaged)?;
            allowed = allowed.checked_sub(unpacked).ok_or_else(too_large)?;
            let start = bytes.len() - file.0.len();
            file.bytes(packed).ok_or_else(damaged)?;
            pack.tables.push(Table {
                packed: take(start..start + packed),
                unpacked_bytes: unpacked,
                ..Table::new(label, counts, fixed_cost)?
            });
        }
        file.0.is_empty().then_some(pack).ok_or_else(damaged)
    }
}

fn write_heading(index: &mut Writer, table: &Table) {
    let (label, counts, kind) = (&table.label, table.counts, table.label.kind);
    index.word(Some(kind.operator));
    index.word(kind.phase);
    index.word(kind.quant);
    index.word(kind.cache);
    index.word(kind.routing);
    let backend = label.backend.as_deref().unwrap_or("");
    for text in [&label.gpu, &label.engine, &label.version, backend] {
        index.text(text);
    }
    let repairs = [counts.repeats, counts.spikes, counts.too_fast];
    for number in [counts.shapes, counts.points].into_iter().chain(repairs) {
        index.number(number);
    }
    index.number(table.fixed_cost.0.into());
}

fn read_heading(index: &mut Reader) -> Option<(Label, ImportCounts, Level)> {
    let label = Label {
        kind: Kind {
            operator: index.word()??,
            phase: index.word()?,
            quant: index.word()?,
            cache: index.word()?,
            routing: index.word()?,
        },
        gpu: index.text()?,
        engine: index.text()?,
        version: index.text()?,
        backend: Some(index.text()?).filter(|flag| !flag.is_empty()),
    };
    let counts = ImportCounts {
        shapes: index.number()?,
        points: index.number()?,
        repeats: index.number()?,
        spikes: index.number()?,
        too_fast: index.number()?,
    };
    Some((label, counts, level(index.figure()?.into())?))
}

fn level(steps: i64) -> Option<Level> {
    let steps = u16::try_from(steps).ok()?;
    (steps < Level::COUNT).then_some(Level(steps))
}

/// The level that a point is stored as a step from: the one before it, or above the start of a row.
fn predicted(levels: &[Level], row_start: usize, previous_row_start: Option<usize>) -> i64 {
    let before = (levels.len() > row_start).then(|| levels.len() - 1);
    let from = before.or(previous_row_start);
    from.map_or(0, |place| levels[place].0.into())
}

fn write_body(body: &Body) -> Writer {
    let mut out = Writer::default();
    out.number(body.grids.len());
    for grid in &body.grids {
        out.number(grid.rows.len());
        let mut previous_length = 0;
        for (length, places) in &grid.rows {
            out.number((length - previous_length) as usize);
            out.number(places.len());
            let mut previous_count = 0;
            for &count in &grid.counts[places.clone()] {
                out.number((count - previous_count) as usize);
                previous_count = count;
            }
            previous_length = *length;
        }
    }
    out.number(body.entries.len());
    for entry in &body.entries {
        for figure in entry.shape {
            out.number(figure as usize);
        }
        out.number(entry.grid);
    }
    let mut previous_row_start = None;
    for entry in &body.entries {
        for (_, places) in &body.grids[entry.grid].rows {
            let row_start = entry.first_level + places.start;
            for place in row_start..row_start + places.len() {
                let step = i64::from(body.levels[place].0)
                    - predicted(&body.levels[..place], row_start, previous_row_start);
                out.number(((step << 1) ^ (step >> 63)) as usize);
            }
            previous_row_start = Some(row_start);
        }
    }
    out
}

pub fn unpack(table: &Table) -> Result<Body> {
    let bytes = decompress(&table.packed, table.unpacked_bytes).ok_or_else(damaged)?;
    read_body(&bytes, table.label.kind.operator).ok_or_else(damaged)
}

fn read_grid(input: &mut Reader) -> Option<Grid> {
    let (mut grid, mut length) = (Grid::default(), 0);
    for _ in 0..input.number().filter(|&rows| rows > 0)? {
        input.ascending(&mut length)?;
        let mut count = 0;
        for _ in 0..input.number().filter(|&counts| counts > 0)? {
            grid.push(length, input.ascending(&mut count)?);
        }
    }
    Some(grid)
}

fn read_body(bytes: &[u8], operator: Operator) -> Option<Body> {
    let (mut input, mut body) = (Reader(bytes), Body::default());
    for _ in 0..input.number()? {
        body.grids.push(read_grid(&mut input)?);
    }
    let mut points = 0;
    for _ in 0..input.number().filter(|&shapes| shapes > 0)? {
        let mut shape = [0; 6];
        for figure in &mut shape {
            *figure = input.figure()?;
        }
        if shape[..operator.spec().axes.figures].contains(&0)
            || body.entries.last().is_some_and(|last| last.shape >= shape)
        {
            return None;
        }
        let grid = input.number()?;
        body.entries.push(Entry {
            shape,
            grid,
            first_level: points,
        });
        points += body.grids.get(grid)?.counts.len();
    }
    body.levels.reserve(points.min(input.0.len()));
    let mut previous_row_start = None;
    for entry in &body.entries {
        for (_, places) in &body.grids[entry.grid].rows {
            let row_start = body.levels.len();
            let mut steps = predicted(&body.levels, row_start, previous_row_start);
            for _ in places.clone() {
                let step = i64::from(input.figure()?);
                steps += (step >> 1) ^ -(step & 1);
                body.levels.push(level(steps)?);
            }
            previous_row_start = Some(row_start);
        }
    }
    input.0.is_empty().then_some(body)
}
