//! Read, clean, pack and interpolate kernel tables. Knows no model.

pub mod check;
mod choose;
mod faults;
mod files;
mod import;
mod kernel;
mod kernels;
mod lookup;
mod neighbours;
mod pack;
mod roofline;
mod rules;
mod surface;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use import::{Import, Importer};
pub use kernel::{Kernel, Phase, Provider, Size};
pub use kernels::{BlockSparseShape, CompressedShape, Experts, MlaShape, Operator};
pub use pack::{MAGIC as PACK_MAGIC, Pack};
pub use table::{ImportCounts, Label, Table};

use self::choose::{Choice, Query};
use self::kernel::Kind;
use self::neighbours::Hidden;
use self::roofline::Roofline;
use self::rules::{Action, Rules};
use crate::error::{Error, Result};
use crate::evidence::{Evidence, Latency};
use crate::hardware::Gpu;
use crate::units::Seconds;

static BUILT_IN: &[u8] = include_bytes!("../../data/tables/kernels.pack");

/// The built-in tables under the user's. Decodes each when first touched; shared across threads.
pub struct Tables {
    /// The tables of each pack are in order of operator.
    built_in: Pack,
    users: Pack,
    /// The faults of the user's tables are left in them.
    as_given: bool,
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
        let first = operator.spec().borrowing.stand_in.unwrap_or(operator);
        let of = |table: &Table| table.label.kind.operator;
        let start = self.tables.partition_point(|table| of(table) < first);
        let end = self.tables.partition_point(|table| of(table) <= operator);
        &self.tables[start..end]
    }
}

impl Tables {
    /// The built-in tables under those of an import, which may be empty.
    pub fn under(users: Import) -> Result<Self> {
        let mut tables = Self {
            built_in: Pack::embedded(BUILT_IN)
                .map_err(|cause| Error::Failed(format!("built-in tables: {cause}")))?,
            users: users.pack,
            warnings: users.warnings,
            as_given: users.as_given,
            rules: Rules::get()?,
        };
        tables.warnings.extend(tables.fault_warnings()?);
        Ok(tables)
    }

    /// About the user's tables, such as a suspect unit.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The devices of the user's tables that serve none of these GPUs, if any is given.
    pub fn unused_devices(&self, gpus: &[Arc<Gpu>]) -> impl Iterator<Item = &str> {
        let labels = self.users.tables.iter().map(|table| &table.label);
        let is_unused =
            |label: &&Label| !gpus.is_empty() && !gpus.iter().any(|gpu| label.serves(gpu));
        BTreeSet::from_iter(labels.filter(is_unused).map(|label| label.gpu.as_str())).into_iter()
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
        self.lookup_hiding(site, kernel, sizes, None)
    }

    /// The least time that the GPU's peak rates allow.
    pub fn roofline(gpu: &Gpu, kernel: &Kernel, size: Size) -> crate::units::Seconds {
        roofline::Roofline::new(kernel.kind, kernel.shape, gpu).at(size)
    }

    /// Whether this engine's own tables hold this kind of kernel, at any shape.
    pub fn covers(&self, site: Site, kernel: &Kernel) -> bool {
        let serves_phase = |kind: Kind| kind.phase.is_none() || kind.phase == kernel.kind.phase;
        self.own_tables(site, kernel, serves_phase).next().is_some()
    }

    /// The flag values of the backends measured for this shape and type; its own is ignored.
    pub fn measured_backends(&self, site: Site, kernel: &Kernel) -> Result<Vec<String>> {
        let mut backends = BTreeSet::new();
        for table in self.own_tables(site, kernel, |kind| kind == kernel.kind) {
            if table.label.backend.is_some() && table.body()?.find(kernel.shape).is_some() {
                backends.extend(table.label.backend.clone());
            }
        }
        Ok(Vec::from_iter(backends))
    }

    fn query<'a>(&self, site: Site<'a>, kernel: &'a Kernel, of_users: bool) -> Query<'a> {
        Query {
            site,
            kernel,
            backend: kernel.backend.as_deref(),
            rules: self.rules,
            of_users,
            as_given: of_users && self.as_given,
            hidden: None,
        }
    }

    /// The sound tables of this operator that were measured with this GPU and engine.
    fn own_tables<'a>(
        &'a self,
        site: Site<'a>,
        kernel: &'a Kernel,
        is_wanted: impl Fn(Kind) -> bool + Copy,
    ) -> impl Iterator<Item = &'a Table> {
        let operator = kernel.kind.operator;
        let own = move |pack: &'a Pack, of_users| {
            let query = self.query(site, kernel, of_users);
            pack.serving(operator).iter().filter(move |table| {
                let kind = table.label.kind;
                let is_sound = || query.is_own(table) && query.barred_by(table).is_none();
                kind.operator == operator && is_wanted(kind) && is_sound()
            })
        };
        own(&self.users, true).chain(own(&self.built_in, false))
    }

    fn lookup_hiding(
        &self,
        site: Site,
        kernel: &Kernel,
        sizes: &[Size],
        hidden: Hidden,
    ) -> Result<Timings> {
        let operator = kernel.kind.operator;
        let mut query = self.query(site, kernel, false);
        query.hidden = hidden;
        let (mut timings, built_in) = self.read_built_in(query, sizes)?;
        if self.users.tables.is_empty() {
            return Ok(timings);
        }
        // Where the engine picks the kernel, the built-in table shows which one it picks.
        let picked = built_in.as_ref().filter(|choice| {
            query.is_own(choice.table) && choice.neighbours.evidence == Evidence::Measured
        });
        let picked = picked.and_then(|choice| choice.table.label.backend.as_deref());
        (query.backend, query.of_users) = (query.backend.or(picked), true);
        query.as_given = self.as_given;
        match (query.choose(self.users.serving(operator))?, built_in) {
            (Some(users), None) => query.read(Some(&users), sizes),
            (Some(users), Some(built_in)) if users.gap <= built_in.gap => {
                let mut laid_over = query.read(Some(&users), sizes)?;
                if let Some(fault) = self.fault_in(users.table, users.measured_on)? {
                    let roofline = Roofline::new(kernel.kind, kernel.shape, site.gpu);
                    fault.correct(&mut laid_over, &timings, sizes, &roofline);
                }
                laid_over.fill_from(timings, |place| users.yields_to(&built_in, sizes[place]));
                Ok(laid_over)
            }
            _ => {
                timings.notes.extend(self.why_not_users(query));
                Ok(timings)
            }
        }
    }

    fn read_built_in<'a>(
        &'a self,
        query: Query<'a>,
        sizes: &[Size],
    ) -> Result<(Timings, Option<Choice<'a>>)> {
        let choice = query.choose(self.built_in.serving(query.kernel.kind.operator))?;
        let mut timings = query.read(choice.as_ref(), sizes)?;
        if let Some(choice) = &choice {
            self.cap(query, choice, sizes, &mut timings)?;
        }
        Ok((timings, choice))
    }

    /// Takes another engine's or GPU's times where they are less, if a rule says that the table overstates.
    fn cap(
        &self,
        query: Query,
        choice: &Choice,
        sizes: &[Size],
        timings: &mut Timings,
    ) -> Result<()> {
        /// Another GPU's scaled times can be this much too short, so a smaller excess is no fault.
        const BORROWING_ERROR: f64 = 1.25;
        let mut rules = self.rules.for_table(choice.table).iter();
        let Some(rule) =
            rules.find(|rule| rule.action == Action::Cap && !rule.spares(query.kernel))
        else {
            return Ok(());
        };
        let engine = rule.by.as_deref().unwrap_or(query.site.engine);
        let mut other = query;
        (other.site.engine, other.site.engine_version, other.backend) = (engine, None, None);
        let tables = self.built_in.serving(other.kernel.kind.operator);
        let (chosen, margin) = match &rule.on {
            Some(gpu) => {
                let is_named =
                    |table: &&Table| table.label.gpu == *gpu && table.label.engine == engine;
                let chosen = other.choose_among(tables.iter().filter(is_named))?;
                (chosen, BORROWING_ERROR)
            }
            None => {
                let chosen = other.choose(tables)?;
                (chosen.filter(|chosen| other.is_own(chosen.table)), 1.0)
            }
        };
        // A launch floor hides the same sizes at any type of weights.
        let Some(chosen) = chosen.filter(|chosen| {
            chosen.table.label.kind == choice.table.label.kind || rule.below_us.is_some()
        }) else {
            return Ok(());
        };
        let theirs = other.read(Some(&chosen), sizes)?.latencies;
        let pairs = theirs.iter().zip(&timings.latencies);
        let most = Seconds::from_us(rule.below_us.unwrap_or(f64::INFINITY));
        let is_less = |(theirs, own): (&Latency, &Latency)| {
            theirs.total() * margin < own.total() && own.total() < most
        };
        let is_less = Vec::from_iter(pairs.map(is_less));
        let modelled = |time: &Latency| time.at_best(Evidence::Modelled);
        let (reason, source) = (&rule.reason, rule.on.as_deref().unwrap_or(engine));
        let borrowed = Timings {
            latencies: theirs.iter().map(modelled).collect(),
            notes: vec![format!(
                "{reason} The {source} table serves where it is faster."
            )],
        };
        timings.fill_from(borrowed, |place| is_less[place]);
        Ok(())
    }

    /// A note for when the user could expect their tables to serve.
    fn why_not_users(&self, query: Query) -> Option<String> {
        let (site, kind) = (query.site, query.kernel.kind);
        let is_meant = |table: &Table| query.is_own(table) && table.label.kind.phase == kind.phase;
        if self.users.serving(kind.operator).iter().any(is_meant) {
            let operator = kind.operator.spec().in_words;
            return Some(format!(
                "The given {operator} tables lack a shape, type or kernel; the built-in ones supply it."
            ));
        }
        let is_for_site = self.users.tables.iter().any(|table| query.is_own(table));
        let (engine, gpu) = (site.engine, &site.gpu.name);
        (!is_for_site).then(|| format!("None of the given tables is for {engine} on {gpu}."))
    }
}
