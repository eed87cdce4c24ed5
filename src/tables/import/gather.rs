//! Sorts rows into series, under the rules.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::clean::Sample;
use super::excess::{Excess, Module};
use super::geometry::GeometryRow;
use super::layout::{Layout, Role, Unread, layouts};
use super::row::Row;
use crate::error::{Error, Result};
use crate::hardware::Gpu;
use crate::tables::kernel::{Cache, Provider, Shape, Size};
use crate::tables::kernels::{Field, Operator};
use crate::tables::rules::{Action, Rule, Rules};
use crate::tables::table::Label;
use crate::{files, limits};

const CACHED_PREFIX: &str = "Prefill is looked up without a cached prefix.";
/// For a device that has no data sheet.
const USUAL_GPUS_PER_NODE: u32 = 8;
const LONGEST_LABEL: usize = 200;

/// The rows of every file so far.
#[derive(Default)]
pub struct Gathered {
    /// Places in `samples`.
    pub tables: BTreeMap<Label, Source>,
    pub samples: Vec<Vec<Sample>>,
    pub left_out: BTreeMap<String, usize>,
    pub excess: Excess,
    /// The rules that mend faults are not applied.
    pub as_given: bool,
}

pub struct Source {
    /// The first file that held the table.
    pub path: String,
    pub series: BTreeMap<Shape, usize>,
}

/// Where the rows that share all their labels go.
enum Route {
    Series(Vec<Target>),
    Correction(Layout, Module),
    LeftOut(String),
}

struct Target {
    layout: Layout,
    series: usize,
    is_second_choice: bool,
    /// Rules that drop the rows of some sizes.
    cuts: Vec<&'static Rule>,
}

/// Reads the rows of one file.
pub struct Gatherer<'a> {
    into: &'a mut Gathered,
    rules: &'static Rules,
    path: &'a Path,
    label_fields: Vec<Field>,
    labels: String,
    routes: FxHashMap<String, Route>,
    devices: FxHashMap<String, Option<&'static Gpu>>,
    pub rows: usize,
}

/// None for a row with a cached prefix.
fn sample(layout: &Layout, row: &dyn Row) -> Result<Option<Sample>> {
    Ok(layout.read(row)?.map(|(length, count, time)| Sample {
        length,
        count,
        seconds: time.0 as f32,
        is_extra: layout.role == Role::Extra,
        is_second_choice: false,
    }))
}

impl Gathered {
    fn add(&mut self, target: &Target, row: &dyn Row) -> Result<()> {
        let Some(mut sample) = sample(&target.layout, row)? else {
            self.leave_out(CACHED_PREFIX, 1);
            return Ok(());
        };
        sample.is_second_choice = target.is_second_choice;
        let mut cuts = target.cuts.iter();
        let (count, length) = (sample.count.into(), sample.length.into());
        match cuts.find(|rule| rule.is_for_size(Size { count, length })) {
            Some(rule) => self.leave_out(&rule.reason, 1),
            None => self.samples[target.series].push(sample),
        }
        Ok(())
    }

    pub fn leave_out(&mut self, reason: &str, rows: usize) {
        match self.left_out.get_mut(reason) {
            Some(count) => *count += rows,
            None => drop(self.left_out.insert(reason.to_owned(), rows)),
        }
    }
}

impl<'a> Gatherer<'a> {
    pub fn new(into: &'a mut Gathered, path: &'a Path) -> Result<Self> {
        Ok(Self {
            into,
            rules: Rules::get()?,
            path,
            label_fields: Vec::new(),
            labels: String::new(),
            routes: FxHashMap::default(),
            devices: FxHashMap::default(),
            rows: 0,
        })
    }

    pub fn add(&mut self, row: &dyn Row) -> Result<()> {
        if row.has(Field::Geometry) && !row.has(Field::OpName) {
            return self.add(&GeometryRow::of(row)?);
        }
        if self.rows == 0 {
            self.label_fields = Field::ALL.to_vec();
            self.label_fields
                .retain(|&field| field.names_series() && row.has(field));
        }
        self.rows += 1;
        self.labels.clear();
        for &field in &self.label_fields {
            self.labels.extend([row.text(field), "\0"]);
        }
        let route = match self.routes.get(&self.labels) {
            Some(route) => route,
            None => {
                let route = self.route(row)?;
                // Only a cache, which a file of all-different rows must not fill memory with.
                if self.routes.len() >= limits::TABLES {
                    self.routes.clear();
                }
                self.routes.entry(self.labels.clone()).or_insert(route)
            }
        };
        match route {
            Route::LeftOut(reason) => self.into.leave_out(reason, 1),
            Route::Correction(layout, module) => match sample(layout, row)? {
                Some(sample) => self.into.excess.add(module, layout.role, sample),
                None => self.into.leave_out(CACHED_PREFIX, 1),
            },
            Route::Series(targets) => {
                for target in targets {
                    self.into.add(target, row)?;
                }
            }
        }
        Ok(())
    }

    fn route(&mut self, row: &dyn Row) -> Result<Route> {
        let sheet = self.sheet(row);
        let gpus_per_node = sheet.map_or(USUAL_GPUS_PER_NODE, |gpu| gpu.gpus_per_node);
        let layouts = match layouts(row, gpus_per_node) {
            Ok(layouts) => layouts,
            Err(Unread::Unused(reason)) => return Ok(Route::LeftOut(reason)),
            Err(Unread::OtherOperator) => Vec::new(),
            Err(Unread::Malformed(error)) => return Err(error),
        };
        let mut targets = Vec::new();
        for layout in layouts {
            let mut label = self.label(row, &layout, sheet)?;
            if layout.role.is_correction() {
                return Ok(Route::Correction(layout, Module::of(&label, layout.shape)));
            }
            let applies = |rule: &&Rule| {
                let is_waived = self.into.as_given && rule.action == Action::Drop;
                rule.action.is_for_rows()
                    && !is_waived
                    && rule.applies(&|name| self.fact(row, &label, name))
            };
            let rules: Vec<_> = self.rules.all.iter().filter(applies).collect();
            let rule = |action| rules.iter().find(|rule| rule.action == action);
            let mut cuts = rules.clone();
            cuts.retain(|rule| matches!(rule.action, Action::Drop | Action::Unused));
            if let Some(rule) = cuts.iter().find(|rule| rule.is_for_all_sizes()) {
                return Ok(Route::LeftOut(rule.reason.clone()));
            }
            if rule(Action::Ungated).is_some() {
                label.kind.operator = Operator::UngatedExperts;
            }
            if rule(Action::Bf16State).is_some() && !row.has(Field::StateDtype) {
                label.kind.cache = Some(Cache::Bf16);
            }
            let is_second_choice = rule(Action::SecondChoice).is_some();
            targets.push(Target {
                layout,
                series: self.series(label, layout.shape)?,
                is_second_choice,
                cuts,
            });
        }
        Ok(Route::Series(targets))
    }

    fn series(&mut self, label: Label, shape: Shape) -> Result<usize> {
        let (tables, samples) = (&mut self.into.tables, &mut self.into.samples);
        if tables.len() >= limits::TABLES {
            let cause = format!("makes more tables than the limit of {}", limits::TABLES);
            return Err(Error::in_file(self.path, cause));
        }
        let source = tables.entry(label).or_insert_with(|| Source {
            path: self.path.display().to_string(),
            series: BTreeMap::new(),
        });
        Ok(*source.series.entry(shape).or_insert_with(|| {
            samples.push(Vec::new());
            samples.len() - 1
        }))
    }

    /// The oldest upstream tables name their GPU only by their folder.
    fn sheet(&mut self, row: &dyn Row) -> Option<&'static Gpu> {
        let device = row.text(Field::Device);
        *self.devices.entry(device.to_owned()).or_insert_with(|| {
            let gpus = Gpu::measured().ok()?;
            let named = |name: &str| gpus.iter().find(|gpu| gpu.answers_to(name));
            match row.has(Field::Device) {
                true => named(device),
                false => (self.path.iter().rev()).find_map(|part| named(part.to_str()?)),
            }
        })
    }

    fn label(&self, row: &dyn Row, layout: &Layout, sheet: Option<&Gpu>) -> Result<Label> {
        let is_long = |field: &&Field| row.text(**field).len() > LONGEST_LABEL;
        if let Some(&field) = self.label_fields.iter().find(is_long) {
            return Err(row.error(field, &format!("is longer than {LONGEST_LABEL} characters")));
        }
        let operator = layout.kind.operator;
        let mut label = Label {
            kind: layout.kind,
            gpu: sheet
                .map_or_else(|| row.word(Field::Device), |gpu| Ok(&gpu.name))?
                .to_owned(),
            engine: if operator.provider() == Provider::Nccl {
                "nccl".to_owned()
            } else {
                self.rules.engine_name(row.word(Field::Framework)?)
            },
            version: row.text(Field::Version).to_lowercase(),
            backend: None,
        };
        if operator.provider() == Provider::Flag {
            let mut backends = self.rules.backends.iter();
            let backend = backends.find(|one| one.when.hold(&|name| self.fact(row, &label, name)));
            label.backend = backend.map(|backend| backend.flag.clone());
        }
        Ok(label)
    }

    fn fact<'b>(&self, row: &'b dyn Row, label: &'b Label, name: &str) -> Cow<'b, str> {
        if let Some(value) = label.fact(name) {
            return value.into();
        }
        if name == "path" {
            return self.path.to_string_lossy().replace('\\', "/").into();
        }
        let field = self.label_fields.iter().find(|field| field.name() == name);
        let text = field.map_or("", |&field| row.text(field));
        let is_number = text.starts_with(|first: char| first.is_ascii_digit() || first == '+');
        match is_number.then(|| files::parse_number(text)) {
            Some(Ok(number)) => number.to_string().into(),
            _ => text.into(),
        }
    }
}
