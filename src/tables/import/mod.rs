//! Reads upstream tables, as CSV or Parquet, and packs into one pack.

mod clean;
mod excess;
mod gather;
mod geometry;
mod layout;
#[cfg(feature = "parquet")]
mod parquet;
mod row;
mod unsplit;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rayon::prelude::*;

pub(super) use self::clean::median;
use self::clean::{Cleaned, clean};
use self::gather::{Gathered, Gatherer};
pub(super) use self::layout::{Layout, Length, Read, Role, Source};
use self::row::SheetRow;
use super::kernels::Field;
use super::pack::{self, Pack};
use super::rules::{Action, Rules};
use super::table::{ImportCounts, Label};
use crate::error::{Error, Result};
use crate::files::{self, Sheet};
use crate::hardware::Gpu;

/// Sound tables lie well within this, in multiples of the roofline; a wrong unit is 1000 times off.
const USUAL_SLOWNESS: std::ops::Range<f64> = 0.2..200.0;
/// The share of a table that may need repair before the user is told.
const USUAL_REPAIRS: f64 = 0.05;
/// Judges the unit of tables whose own GPU has no data sheet.
const YARDSTICK: &str = "h100";
const SECOND_CHOICE: &str = "A rule prefers other rows for the same shape.";
const NOT_LEAN: &str = "A lean pack holds one version of each table, for built-in GPUs only.";

#[derive(Default)]
pub struct Import {
    pub pack: Pack,
    pub warnings: Vec<String>,
    pub as_given: bool,
}

#[derive(Default)]
pub struct Importer {
    /// Leaves out superseded versions, and devices that are not built in.
    lean: bool,
    gathered: Gathered,
    packs: Vec<Pack>,
}

impl Import {
    /// Refuses an import that gave no table, and warns of rows that were left out or repaired.
    pub(super) fn into_usable(mut self, paths: &str) -> Result<Self> {
        const MOST_REASONS: usize = 3;
        let mut reasons = Vec::from_iter(&self.pack.left_out);
        reasons.retain(|(reason, _)| ![SECOND_CHOICE, NOT_LEAN].contains(&reason.as_str()));
        reasons.sort_by_key(|&(_, rows)| std::cmp::Reverse(rows));
        let rows: usize = reasons.iter().map(|(_, rows)| *rows).sum();
        reasons.truncate(MOST_REASONS);
        let reasons = Vec::from_iter(reasons.iter().map(|(reason, _)| reason.as_str()));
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
        let mut counts = ImportCounts::default();
        for table in &self.pack.tables {
            counts += table.counts;
        }
        if (counts.spikes + counts.too_fast) as f64 > USUAL_REPAIRS * counts.points as f64 {
            self.warnings.push(format!(
                "{paths}: of {} times, {} were raised to the roofline and {} were repaired as spikes",
                counts.points, counts.too_fast, counts.spikes
            ));
        }
        Ok(self)
    }
}

impl Importer {
    pub fn new(lean: bool) -> Self {
        Self {
            lean,
            ..Self::default()
        }
    }

    /// Neither known faults nor spikes are corrected.
    pub fn keeping_faults(mut self, as_given: bool) -> Self {
        self.gathered.as_given = as_given;
        self
    }

    /// Returns whether the bytes were a table. `path` only names them, for messages and rules.
    pub fn add(&mut self, path: &Path, bytes: &[u8], must_be_table: bool) -> Result<bool> {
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
            let columns = Vec::from_iter(Field::ALL.iter().map(|one| sheet.column(one.name())));
            if !must_be_table && columns.iter().flatten().count() < 2 {
                return Ok(false);
            }
            let columns = &columns;
            sheet.for_each(|record| gatherer.add(&SheetRow { record, columns }))?;
        }
        if gatherer.rows == 0 {
            Err(Error::in_file(path, "has a header but no rows"))
        } else {
            Ok(true)
        }
    }

    pub fn finish(mut self) -> Result<Import> {
        let rules = Rules::get()?;
        if self.lean {
            self.keep_lean(rules)?;
        }
        let mut gathered = self.gathered;
        let (mut pending, as_given) = (Vec::new(), gathered.as_given);
        for (label, source) in std::mem::take(&mut gathered.tables) {
            let take = |(shape, place): (_, usize)| {
                let mut samples = std::mem::take(&mut gathered.samples[place]);
                if !as_given {
                    gathered.excess.subtract(&label, shape, &mut samples);
                }
                (shape, samples)
            };
            let mut series = source.series.into_iter().map(take).collect();
            let examining = (rules.for_label(&label)).find(|rule| rule.action == Action::Unsplit);
            if let Some(rule) = examining.filter(|_| !self.lean && !as_given) {
                gathered.leave_out(&rule.reason, unsplit::drop_unsplit(&mut series));
            }
            pending.push((label, series, source.path));
        }
        let yardstick = Gpu::named(YARDSTICK)?;
        let cleaned = pending
            .into_par_iter()
            .map(|(label, series, path)| Ok((clean(label, series, yardstick, as_given)?, path)));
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
        let order = |label: &Label| {
            (
                label.kind.operator,
                rules.version_rank(label),
                label.clone(),
            )
        };
        tables.sort_by_cached_key(|table| order(&table.label));
        Ok(Import {
            pack: Pack {
                tables,
                left_out: gathered.left_out,
            },
            warnings,
            as_given,
        })
    }

    fn keep_lean(&mut self, rules: &'static Rules) -> Result<()> {
        let gpus = Gpu::measured()?;
        let mut tables = Vec::from_iter(std::mem::take(&mut self.gathered.tables));
        tables.sort_by_cached_key(|(label, _)| rules.version_rank(label));
        let mut preferred = BTreeMap::new();
        for (label, source) in tables {
            let kind = label.kind;
            let group = (
                label.gpu.clone(),
                label.engine.clone(),
                kind.operator,
                kind.phase,
            );
            let is_preferred =
                *preferred.entry(group).or_insert(label.version.clone()) == label.version;
            let is_kept = rules
                .for_label(&label)
                .any(|rule| rule.action == Action::Keep);
            if (is_preferred || is_kept) && gpus.iter().any(|gpu| gpu.name == label.gpu) {
                self.gathered.tables.insert(label, source);
            } else {
                let take = |&place: &usize| std::mem::take(&mut self.gathered.samples[place]).len();
                let rows = source.series.values().map(take).sum();
                self.gathered.leave_out(NOT_LEAN, rows);
            }
        }
        Ok(())
    }
}

fn read_sheet(path: &Path, bytes: &[u8]) -> Result<Sheet> {
    let names: Vec<&str> = Field::ALL.iter().map(|field| field.name()).collect();
    let sheet = Sheet::parse(path, files::decode_text(path, bytes)?, &names)?;
    sheet.require(Field::OpName.name())?;
    Ok(sheet)
}

fn engine_warning(label: &Label, rules: &Rules) -> Option<String> {
    let engine = files::excerpt(&label.engine);
    (!rules.knows_engine(&label.engine))
        .then(|| format!("some rows are for the framework `{engine}`, which is no known engine"))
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
