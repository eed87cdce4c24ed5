//! Reads upstream tables, as CSV or Parquet, and packs into one pack.

mod clean;
mod gather;
mod layout;
#[cfg(feature = "parquet")]
mod parquet;
mod row;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use self::clean::{Cleaned, clean};
use self::gather::{Gathered, Gatherer};
use self::row::{Field, SheetRow};
use super::pack::{self, Pack};
use super::rules::{Action, Rules};
use super::table::{Label, Tally};
use crate::error::{Error, Result};
use crate::files::{self, Inputs, Sheet, disk};
use crate::hardware::Gpu;
use crate::limits;

/// In a folder, a file that ends so must be a table. Any other is read only if it looks like one.
const TABLE_EXTENSIONS: [&str; 5] = ["csv", "tsv", "txt", "parquet", "pack"];
/// Sound tables lie well within this, in multiples of the roofline; a wrong unit is 1000 times off.
const USUAL_SLOWNESS: std::ops::Range<f64> = 0.2..200.0;
/// The share of a table that may need repair before the user is told.
const USUAL_REPAIRS: f64 = 0.05;
/// Judges the unit of tables whose own GPU has no data sheet.
const YARDSTICK: &str = "h100";
const SECOND_CHOICE: &str = "A rule prefers other rows for the same shape.";
const NOT_LEAN: &str = "A lean pack holds one version of each table, for built-in GPUs only.";

pub struct Import {
    pub pack: Pack,
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub struct Importer {
    /// Leaves out superseded versions, and devices that are not built in.
    lean: bool,
    /// The pack being rebuilt, which a folder may still hold.
    out: Option<PathBuf>,
    gathered: Gathered,
    packs: Vec<Pack>,
}

impl Import {
    /// Refuses an import that gave no table, and warns of rows that were left out or repaired.
    fn into_usable(mut self, paths: &[PathBuf]) -> Result<Self> {
        const MOST_REASONS: usize = 3;
        let paths: Vec<_> = paths
            .iter()
            .map(|path| path.display().to_string())
            .collect();
        let paths = paths.join(", ");
        let mut reasons: Vec<_> = self
            .pack
            .left_out
            .iter()
            .filter(|(reason, _)| ![SECOND_CHOICE, NOT_LEAN].contains(&reason.as_str()))
            .collect();
        reasons.sort_by_key(|&(_, rows)| std::cmp::Reverse(rows));
        let rows: usize = reasons.iter().map(|(_, rows)| *rows).sum();
        let reasons: Vec<_> = reasons
            .iter()
            .take(MOST_REASONS)
            .map(|(reason, _)| reason.as_str())
            .collect();
        let reasons = reasons.join(" ");
        if self.pack.tables.is_empty() {
            return Err(Error::input(
                format!("{paths}: no row can be used. {reasons}").trim_end(),
            ));
        }
        if rows > 0 {
            self.warnings
                .push(format!("{paths}: {rows} rows are not used. {reasons}"));
        }
        let mut tally = Tally::default();
        self.pack
            .tables
            .iter()
            .for_each(|table| tally += table.tally);
        if (tally.spikes + tally.too_fast) as f64 > USUAL_REPAIRS * tally.points as f64 {
            self.warnings.push(format!(
                "{paths}: of {} times, {} were raised to the roofline and {} were repaired as spikes",
                tally.points, tally.too_fast, tally.spikes
            ));
        }
        Ok(self)
    }
}

impl Importer {
    pub fn for_pack(out: &Path, lean: bool) -> Self {
        Self {
            lean,
            out: disk::real_path(out),
            ..Self::default()
        }
    }

    /// Each path is a table, a pack or a folder of them.
    pub fn read(mut self, paths: &[PathBuf], inputs: &Inputs) -> Result<Import> {
        for path in paths {
            if inputs.is_folder(path) {
                self.add_folder(path, inputs)?;
            } else if !self.add_file(path, inputs, true)? {
                return Err(overwritten(path));
            }
        }
        self.finish()?.into_usable(paths)
    }

    fn add_file(&mut self, path: &Path, inputs: &Inputs, must_be_table: bool) -> Result<bool> {
        let bytes = inputs.bytes(path, limits::FILE_BYTES)?;
        if self.out.is_none() || self.out != disk::real_path(path) {
            self.add(path, &bytes, must_be_table)
        } else if bytes.is_empty() || bytes.starts_with(pack::MAGIC) {
            Ok(false)
        } else {
            Err(overwritten(path))
        }
    }

    fn add_folder(&mut self, folder: &Path, inputs: &Inputs) -> Result<()> {
        let mut found = false;
        for path in inputs.list(folder)? {
            let ending = path.extension().unwrap_or_default();
            let is_table = TABLE_EXTENSIONS
                .iter()
                .any(|own| ending.eq_ignore_ascii_case(own));
            found |= self.add_file(&path, inputs, is_table)?;
        }
        if found {
            Ok(())
        } else {
            Err(Error::in_file(folder, "holds no kernel table"))
        }
    }

    /// Returns whether the file was a table.
    pub(super) fn add(&mut self, path: &Path, bytes: &[u8], must_be_table: bool) -> Result<bool> {
        if bytes.starts_with(pack::MAGIC) {
            self.packs
                .push(Pack::from_bytes(bytes).map_err(|error| error.at(path.display()))?);
            return Ok(true);
        }
        let mut gatherer = Gatherer::new(&mut self.gathered, path)?;
        if bytes.starts_with(b"PAR1") {
            #[cfg(not(feature = "parquet"))]
            return Err(Error::in_file(
                path,
                "is Parquet, which needs the `parquet` feature",
            ));
            #[cfg(feature = "parquet")]
            parquet::for_each(path, bytes, &mut |row| gatherer.add(row))?;
        } else {
            let sheet = match read_sheet(path, bytes) {
                Err(_) if !must_be_table => return Ok(false),
                sheet => sheet?,
            };
            let columns: Vec<_> = Field::ALL
                .iter()
                .map(|field| sheet.column(field.name()))
                .collect();
            if !must_be_table && columns.iter().flatten().count() < 2 {
                return Ok(false);
            }
            sheet.for_each(|record| {
                gatherer.add(&SheetRow {
                    record,
                    columns: &columns,
                })
            })?;
        }
        if gatherer.rows == 0 {
            Err(Error::in_file(path, "has a header but no rows"))
        } else {
            Ok(true)
        }
    }

    pub(super) fn finish(mut self) -> Result<Import> {
        let rules = Rules::get()?;
        if self.lean {
            self.keep_lean(rules)?;
        }
        let mut gathered = self.gathered;
        let mut pending = Vec::new();
        for (label, source) in std::mem::take(&mut gathered.tables) {
            let take =
                |(shape, place): (_, usize)| (shape, std::mem::take(&mut gathered.samples[place]));
            pending.push((
                label,
                source.series.into_iter().map(take).collect(),
                source.path,
            ));
        }
        let yardstick = Gpu::named(YARDSTICK)?;
        let cleaned = pending
            .into_par_iter()
            .map(|(label, series, path)| Ok((clean(label, series, yardstick)?, path)));
        let (mut tables, mut warnings, mut warned) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (cleaned, path) in cleaned.collect::<Result<Vec<_>>>()? {
            let Some(cleaned) = cleaned else { continue };
            let warning =
                unit_warning(&cleaned).or_else(|| engine_warning(&cleaned.table.label, rules));
            if let Some(warning) = warning.filter(|_| warned.insert(path.clone())) {
                warnings.push(format!("{path}: {warning}"));
            }
            gathered.leave_out(SECOND_CHOICE, cleaned.second_choices);
            tables.push(cleaned.table);
        }
        for pack in self.packs {
            tables.extend(pack.tables);
            pack.left_out
                .iter()
                .for_each(|(reason, &rows)| gathered.leave_out(reason, rows));
        }
        gathered.left_out.retain(|_, rows| *rows > 0);
        tables.sort_by_cached_key(|table| {
            (
                table.label.kind.operator,
                rules.version_rank(&table.label),
                table.label.clone(),
            )
        });
        Ok(Import {
            pack: Pack {
                tables,
                left_out: gathered.left_out,
            },
            warnings,
        })
    }

    fn keep_lean(&mut self, rules: &'static Rules) -> Result<()> {
        let gpus = Gpu::measured()?;
        let mut tables: Vec<_> = std::mem::take(&mut self.gathered.tables)
            .into_iter()
            .collect();
        tables.sort_by_cached_key(|(label, _)| rules.version_rank(label));
        let mut preferred = BTreeMap::new();
        for (label, source) in tables {
            let group = (
                label.gpu.clone(),
                label.engine.clone(),
                label.kind.operator,
                label.kind.phase,
            );
            let is_preferred = *preferred
                .entry(group)
                .or_insert_with(|| label.version.clone())
                == label.version;
            let is_kept = rules
                .for_label(&label)
                .any(|rule| rule.action == Action::Keep);
            if (is_preferred || is_kept) && gpus.iter().any(|gpu| gpu.name == label.gpu) {
                self.gathered.tables.insert(label, source);
            } else {
                let rows = source
                    .series
                    .values()
                    .map(|&place| std::mem::take(&mut self.gathered.samples[place]).len())
                    .sum();
                self.gathered.leave_out(NOT_LEAN, rows);
            }
        }
        Ok(())
    }
}

fn overwritten(path: &Path) -> Error {
    Error::in_file(
        path,
        "is among the files to import; write the pack to another file",
    )
}

fn read_sheet(path: &Path, bytes: &[u8]) -> Result<Sheet> {
    let names: Vec<&str> = Field::ALL.iter().map(|field| field.name()).collect();
    let sheet = Sheet::parse(path, files::decode_text(path, bytes)?, &names)?;
    sheet.require(Field::OpName.name())?;
    Ok(sheet)
}

fn engine_warning(label: &Label, rules: &Rules) -> Option<String> {
    let engine = &label.engine;
    (!rules.knows_engine(engine)).then(|| {
        format!(
            "some rows are for the framework `{}`, which is no known engine",
            files::excerpt(engine)
        )
    })
}

fn unit_warning(cleaned: &Cleaned) -> Option<String> {
    let (slowness, operator) = (cleaned.slowness, cleaned.table.label.kind.operator);
    let (factor, side, unit) = match slowness {
        _ if USUAL_SLOWNESS.contains(&slowness) => return None,
        ..1.0 => (1.0 / slowness, "faster", "seconds"),
        _ => (slowness, "slower", "microseconds"),
    };
    Some(format!(
        "its {operator} times are about {factor:.0} times {side} than the roofline, which suggests \
         the wrong unit, such as {unit}; `latency` is in milliseconds"
    ))
}
