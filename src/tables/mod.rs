//! Read, clean, pack and interpolate kernel tables. Knows no model.

pub mod check;
mod choose;
mod import;
mod kernel;
mod lookup;
mod neighbours;
mod operator;
mod pack;
mod roofline;
mod rules;
mod surface;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

pub use import::{Import, Importer};
pub use kernel::{Collective, Experts, Kernel, Phase, Routing, Size};
pub use operator::Operator;
pub use pack::{MAGIC as PACK_MAGIC, Pack};
pub use table::{Label, Table, Tally};

use self::choose::{Choice, Question};
use self::neighbours::Hidden;
use self::operator::{Kind, Stage};
use self::rules::{Action, Rules};
use crate::error::{Error, Result};
use crate::evidence::{Evidence, Latency};
use crate::files::Inputs;
use crate::hardware::Gpu;

static BUILT_IN: &[u8] = include_bytes!("../../data/tables/kernels.pack");

/// The built-in tables under the user's. Decodes each when first touched; shared across threads.
pub struct Tables {
    /// The tables of each pack are in order of operator.
    built_in: Pack,
    users: Pack,
    warnings: Vec<String>,
    rules: &'static Rules,
}

/// Whose measurements to read.
#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    pub gpu: &'a Gpu,
    pub engine: &'a str,
    pub engine_version: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub struct Timings {
    /// One for each size asked for.
    pub latencies: Vec<Latency>,
    /// What was missing, borrowed or faulty, in words for the user.
    pub notes: Vec<String>,
}

impl Pack {
    /// The tables that could serve an operator.
    fn serving(&self, operator: Operator) -> &[Table] {
        let first = if operator == Operator::DispatchedExperts {
            Operator::Experts
        } else {
            operator
        };
        let start = self
            .tables
            .partition_point(|table| table.label.kind.operator < first);
        let end = self
            .tables
            .partition_point(|table| table.label.kind.operator <= operator);
        &self.tables[start..end]
    }
}

impl Tables {
    pub fn open(user_paths: &[PathBuf]) -> Result<Self> {
        Self::open_from(user_paths, &Inputs::default())
    }

    pub fn open_from(user_paths: &[PathBuf], inputs: &Inputs) -> Result<Self> {
        if user_paths.is_empty() {
            return Self::under(Import {
                pack: Pack::default(),
                warnings: Vec::new(),
            });
        }
        Self::under(Importer::default().read(user_paths, inputs)?)
    }

    fn under(users: Import) -> Result<Self> {
        Ok(Self {
            built_in: Pack::embedded(BUILT_IN)
                .map_err(|cause| Error::Failed(format!("built-in tables: {cause}")))?,
            users: users.pack,
            warnings: users.warnings,
            rules: Rules::get()?,
        })
    }

    /// About the user's tables, such as a suspect unit.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The devices of the user's tables that serve none of these GPUs, if any is given.
    pub fn unused_devices(&self, gpus: &[Arc<Gpu>]) -> impl Iterator<Item = &str> {
        let serves =
            |device: &str, gpu: &Gpu| gpu.answers_to(device) || gpu.like.as_deref() == Some(device);
        let devices = self
            .users
            .tables
            .iter()
            .map(|table| table.label.gpu.as_str());
        let unused = devices
            .filter(|device| !gpus.is_empty() && !gpus.iter().any(|gpu| serves(device, gpu)));
        BTreeSet::from_iter(unused).into_iter()
    }

    pub fn has_version(&self, engine: &str, version: &str) -> bool {
        let mut all = self.users.tables.iter().chain(&self.built_in.tables);
        all.any(|table| {
            table.label.engine == engine && choose::is_same_version(version, &table.label.version)
        })
    }

    pub fn built_in(&self) -> &Pack {
        &self.built_in
    }

    pub fn users(&self) -> &Pack {
        &self.users
    }

    /// Always answers, at worst from the roofline. Only a broken table is an error.
    pub fn lookup(&self, site: Site, kernel: &Kernel, sizes: &[Size]) -> Result<Timings> {
        let mut sum = Timings {
            latencies: vec![Latency::default(); sizes.len()],
            notes: Vec::new(),
        };
        for stage in kernel.stages() {
            let timings = self.lookup_stage(site, stage, sizes, None)?;
            sum.latencies
                .iter_mut()
                .zip(timings.latencies)
                .for_each(|(sum, latency)| *sum += latency);
            for note in timings.notes {
                if !sum.notes.contains(&note) {
                    sum.notes.push(note);
                }
            }
        }
        Ok(sum)
    }

    /// Whether this engine's own tables hold this kind of kernel, at any shape.
    pub fn covers(&self, site: Site, kernel: &Kernel) -> Result<bool> {
        Ok(kernel.stages().into_iter().all(|stage| {
            let serves_phase =
                move |kind: Kind| kind.phase.is_none() || kind.phase == stage.kind.phase;
            self.own_tables(site, stage, serves_phase).next().is_some()
        }))
    }

    /// The flag values of the backends measured for this shape and type; its own is ignored.
    pub fn measured_backends(&self, site: Site, kernel: &Kernel) -> Result<Vec<String>> {
        let mut backends = Vec::new();
        let stages = kernel.stages().into_iter();
        for stage in stages.filter(|stage| stage.kind.operator.has_backends()) {
            for table in self.own_tables(site, stage, move |kind| kind == stage.kind) {
                if table.label.backend.is_some() && table.body()?.find(stage.shape).is_some() {
                    backends.extend(table.label.backend.clone());
                }
            }
        }
        backends.sort();
        backends.dedup();
        Ok(backends)
    }

    fn question<'a>(&self, site: Site<'a>, stage: Stage<'a>, of_users: bool) -> Question<'a> {
        Question {
            site,
            stage,
            rules: self.rules,
            of_users,
            hidden: None,
        }
    }

    /// The sound tables of this operator that were measured with this GPU and engine.
    fn own_tables<'a>(
        &'a self,
        site: Site<'a>,
        stage: Stage<'a>,
        is_wanted: impl Fn(Kind) -> bool + Copy,
    ) -> impl Iterator<Item = &'a Table> {
        [(&self.users, true), (&self.built_in, false)]
            .into_iter()
            .flat_map(move |(pack, of_users)| {
                let (question, operator) =
                    (self.question(site, stage, of_users), stage.kind.operator);
                let is_own = move |table: &&Table| {
                    table.label.kind.operator == operator
                        && is_wanted(table.label.kind)
                        && question.is_own(table)
                        && question.barred_by(table).is_none()
                };
                pack.serving(operator).iter().filter(is_own)
            })
    }

    fn lookup_stage(
        &self,
        site: Site,
        stage: Stage,
        sizes: &[Size],
        hidden: Hidden,
    ) -> Result<Timings> {
        let operator = stage.kind.operator;
        let question = Question {
            hidden,
            ..self.question(site, stage, false)
        };
        let built_in = question.choose(self.built_in.serving(operator))?;
        let mut timings = question.read(built_in.as_ref(), sizes)?;
        if let Some(choice) = &built_in {
            self.cap(question, choice, sizes, &mut timings)?;
        }
        if self.users.tables.is_empty() {
            return Ok(timings);
        }
        // Where the engine picks the kernel, the built-in table shows which one it picks.
        let picked = built_in.as_ref().filter(|choice| {
            question.is_own(choice.table) && choice.neighbours.evidence == Evidence::Measured
        });
        let backend = stage
            .backend
            .or(picked.and_then(|choice| choice.table.label.backend.as_deref()));
        let question = Question {
            stage: Stage { backend, ..stage },
            of_users: true,
            ..question
        };
        match (question.choose(self.users.serving(operator))?, built_in) {
            (Some(users), None) => question.read(Some(&users), sizes),
            (Some(users), Some(built_in)) if users.gap <= built_in.gap => {
                let mut laid_over = question.read(Some(&users), sizes)?;
                laid_over.fill_from(timings, |place| users.yields_to(&built_in, sizes[place]));
                Ok(laid_over)
            }
            _ => {
                timings.notes.extend(self.why_not_users(question));
                Ok(timings)
            }
        }
    }

    /// Takes another engine's times where they are less, if a rule says that the table overstates.
    fn cap(
        &self,
        question: Question,
        choice: &Choice,
        sizes: &[Size],
        timings: &mut Timings,
    ) -> Result<()> {
        let mut rules = self.rules.for_table(choice.table).iter();
        let Some(rule) = rules.find(|rule| rule.action == Action::Cap) else {
            return Ok(());
        };
        let engine = rule.by.as_deref().unwrap_or(question.site.engine);
        let other = Question {
            site: Site {
                engine,
                engine_version: None,
                ..question.site
            },
            stage: Stage {
                backend: None,
                ..question.stage
            },
            ..question
        };
        let chosen = other.choose(self.built_in.serving(other.stage.kind.operator))?;
        let Some(chosen) = chosen.filter(|chosen| {
            other.is_own(chosen.table) && chosen.table.label.kind == choice.table.label.kind
        }) else {
            return Ok(());
        };
        let theirs = other.read(Some(&chosen), sizes)?.latencies;
        let is_less: Vec<bool> = theirs
            .iter()
            .zip(&timings.latencies)
            .map(|(theirs, own)| theirs.total() < own.total())
            .collect();
        let borrowed = Timings {
            latencies: theirs
                .iter()
                .map(|time| time.at_best(Evidence::Modelled))
                .collect(),
            notes: vec![format!(
                "{} The {engine} table serves where it is faster.",
                rule.reason
            )],
        };
        timings.fill_from(borrowed, |place| is_less[place]);
        Ok(())
    }

    /// A note for when the user could expect their tables to serve.
    fn why_not_users(&self, question: Question) -> Option<String> {
        let (site, kind) = (question.site, question.stage.kind);
        let is_meant =
            |table: &Table| question.is_own(table) && table.label.kind.phase == kind.phase;
        if self.users.serving(kind.operator).iter().any(is_meant) {
            let operator = kind.operator.in_words();
            return Some(format!(
                "The given {operator} tables lack a shape, type or kernel; the built-in ones supply it."
            ));
        }
        let is_for_site = self.users.tables.iter().any(|table| question.is_own(table));
        (!is_for_site).then(|| {
            format!(
                "None of the given tables is for {} on {}.",
                site.engine, site.gpu.name
            )
        })
    }
}
