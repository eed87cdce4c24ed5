//! What is known about the upstream tables, from `data/tables/rules.toml`.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use std::sync::LazyLock;

use serde::Deserialize;

use super::kernel::{Kernel, Size};
use super::kernels::{CompressedShape, MlaShape, Operator};
use super::table::{Label, Table};
use crate::error::{Error, Result};
use crate::files;
use crate::hardware::Gpu;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    #[serde(rename = "format")]
    _format: u32,
    engines: Vec<Engine>,
    pub backends: Vec<Backend>,
    same_experts: Vec<Vec<String>>,
    same_attention: Vec<Vec<String>>,
    pub sparse_architectures: BTreeMap<String, MlaShape>,
    pub compressed_models: BTreeMap<String, CompressedShape>,
    #[serde(rename = "rule")]
    pub all: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Engine {
    name: String,
    /// The versions that serve by default, the first where it can.
    versions: Vec<String>,
    #[serde(default)]
    aliases: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Backend {
    pub flag: String,
    pub when: Conditions,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub action: Action,
    pub when: Conditions,
    pub unless: Option<Conditions>,
    /// Limits a drop to rows of at least this many tokens or sequences.
    from_count: Option<u32>,
    /// Limits a drop to sequences of these lengths, both included.
    lengths: Option<[u32; 2]>,
    /// Limits a cap to times below this, which are those that a launch floor hides.
    pub below_us: Option<f64>,
    /// Spares a lookup from a cap, by the `backend` or the `hidden` size of the experts asked for.
    unless_asked: Option<Conditions>,
    /// The engine whose table a `cap` compares with.
    pub by: Option<String>,
    /// The GPU of that table, if it is another.
    pub on: Option<String>,
    pub reason: String,
}

crate::precision::words! {
    Action, "action" {
        /// The rows are faulty, and are not imported.
        Drop = "drop",
        /// The rows are sound, but would be taken for others, so they are not imported.
        Unused = "unused",
        /// The rows time experts that have no gate.
        Ungated = "ungated",
        /// The rows are imported only for a shape that has no others.
        SecondChoice = "second_choice",
        Bf16State = "bf16_state",
        /// A lean pack holds the table, though its version is not the preferred one.
        Keep = "keep",
        /// A user's table is examined for a launch floor.
        Floor = "floor",
        /// A user's expert layers that EP does not speed up are imported without their EP rows.
        Unsplit = "unsplit",
        /// Another table serves in its place.
        Replace = "replace",
        /// Another engine's table serves at the sizes where it is faster.
        Cap = "cap",
        /// The table serves only when its version is asked for, and then as modelled.
        OnRequest = "on_request",
        /// The table serves only if its backend is asked for, or nothing else is near.
        Alternative = "alternative",
        AddCombine = "add_combine",
        /// The table serves, and results carry the reason.
        Flag = "flag",
    }
}

#[derive(Deserialize)]
pub struct Conditions(pub BTreeMap<String, Patterns>);

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Patterns {
    One(String),
    Any(Vec<String>),
}

/// The value of a named fact; empty where there is none.
pub type Facts<'a, 'b> = &'b dyn Fn(&str) -> Cow<'a, str>;

static RULES: LazyLock<Result<Rules>> = LazyLock::new(|| {
    let text = include_str!("../../data/tables/rules.toml");
    toml::from_str(text).map_err(|cause| Error::Failed(format!("data/tables/rules.toml: {cause}")))
});

fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern.eq_ignore_ascii_case(text);
    };
    let head = text.get(..start.len());
    let mut tails = (start.len()..=text.len()).filter_map(|cut| text.get(cut..));
    head.is_some_and(|head| head.eq_ignore_ascii_case(start)) && tails.any(|tail| fits(rest, tail))
}

impl Conditions {
    pub fn hold(&self, facts: Facts) -> bool {
        self.hold_but_for("", facts)
    }

    fn hold_but_for(&self, ignored: &str, facts: Facts) -> bool {
        let mut counted = self.0.iter().filter(|(name, _)| *name != ignored);
        counted.all(|(name, patterns)| {
            let value = facts(name);
            match patterns {
                Patterns::One(pattern) => fits(pattern, &value),
                Patterns::Any(patterns) => patterns.iter().any(|pattern| fits(pattern, &value)),
            }
        })
    }
}

impl Action {
    /// Whether a result that rests on the table must carry the reason.
    pub fn is_fault(self) -> bool {
        matches!(
            self,
            Self::Replace | Self::OnRequest | Self::AddCombine | Self::Flag
        )
    }

    /// Whether it acts on rows as they are read, rather than on whole tables.
    pub fn is_for_rows(self) -> bool {
        matches!(
            self,
            Self::Drop | Self::Unused | Self::Ungated | Self::SecondChoice | Self::Bf16State
        )
    }
}

impl Rule {
    pub fn is_for_all_sizes(&self) -> bool {
        self.from_count.is_none() && self.lengths.is_none()
    }

    pub fn is_for_size(&self, size: Size) -> bool {
        let [least, most] = self.lengths.unwrap_or([0, u32::MAX]).map(f64::from);
        size.count >= self.from_count.unwrap_or(0).into() && (least..=most).contains(&size.length)
    }

    pub fn spares(&self, kernel: &Kernel) -> bool {
        let facts = |name: &str| match name {
            "backend" => kernel.backend.as_deref().unwrap_or("").into(),
            "hidden" => kernel.shape[0].to_string().into(),
            _ => "".into(),
        };
        (self.unless_asked.as_ref()).is_some_and(|asked| asked.hold(&facts))
    }

    pub fn applies(&self, facts: Facts) -> bool {
        let holds = |conditions: &Conditions| conditions.hold(facts);
        holds(&self.when) && !self.unless.as_ref().is_some_and(holds)
    }
}

impl Label {
    /// Whether it was measured on this GPU, or on the one that this GPU is like.
    pub fn serves(&self, gpu: &Gpu) -> bool {
        gpu.answers_to(&self.gpu) || gpu.like.as_ref() == Some(&self.gpu)
    }

    pub fn fact(&self, name: &str) -> Option<&str> {
        let kind = self.kind;
        Some(match name {
            "gpu" => &self.gpu,
            "engine" => &self.engine,
            "version" => &self.version,
            "operator" => kind.operator.name(),
            "phase" => kind.phase.map_or("", |phase| phase.name()),
            "type" => kind.quant.map_or("", |quant| quant.name()),
            "cache" => kind.cache.map_or("", |cache| cache.name()),
            "routing" => kind.routing.map_or("", |routing| routing.name()),
            "backend" => self.backend.as_deref().unwrap_or(""),
            _ => return None,
        })
    }
}

impl Rules {
    pub fn get() -> Result<&'static Self> {
        RULES.as_ref().map_err(Clone::clone)
    }

    /// The name that the rest of the program uses for a table's `framework`.
    pub fn engine_name(&self, framework: &str) -> String {
        let name = files::normal_name(framework);
        let known = self.engines.iter().find(|one| one.aliases.contains(&name));
        known.map_or(name, |engine| engine.name.clone())
    }

    pub fn knows_engine(&self, name: &str) -> bool {
        self.engine_rank(name) < 1.0
    }

    /// From 0 for the engine that is borrowed from first, up to 1.
    pub fn engine_rank(&self, name: &str) -> f64 {
        let place = self.engines.iter().position(|engine| engine.name == name);
        place.map_or(1.0, |place| place as f64 / self.engines.len() as f64)
    }

    /// Whether two engines' flag values select the same kernel for an operator.
    pub fn are_same_kernel(&self, operator: Operator, one: &str, other: &str) -> bool {
        let groups = match operator {
            Operator::Experts | Operator::UngatedExperts => &self.same_experts,
            Operator::Attention => &self.same_attention,
            _ => return false,
        };
        let holds =
            |names: &[String], name: &str| names.iter().any(|own| own.eq_ignore_ascii_case(name));
        groups
            .iter()
            .any(|names| holds(names, one) && holds(names, other))
    }

    /// The block that a table of compressed attention times, by its `model` column.
    pub fn compressed_model(&self, name: &str) -> Option<&CompressedShape> {
        let mut all = self.compressed_models.iter();
        all.find(|(pattern, _)| fits(pattern, name))
            .map(|(_, block)| block)
    }

    /// Its place among its engine's default versions.
    pub fn default_rank(&self, label: &Label) -> Option<usize> {
        let engine = self.engines.iter().find(|one| one.name == label.engine)?;
        engine.versions.iter().position(|one| *one == label.version)
    }

    /// Sorts the default versions first, then the newest.
    pub fn version_rank(&self, label: &Label) -> impl Ord + use<> {
        let numbers = label.version.split(|letter: char| !letter.is_ascii_digit());
        let numbers: Vec<u64> = numbers.filter_map(|number| number.parse().ok()).collect();
        let default = self.default_rank(label).unwrap_or(usize::MAX);
        (default, Reverse((numbers, label.version.clone())))
    }

    pub fn for_label(&'static self, label: &Label) -> impl Iterator<Item = &'static Rule> {
        let applies = move |rule: &&Rule| {
            !rule.action.is_for_rows()
                && rule.applies(&|name| label.fact(name).unwrap_or("").into())
        };
        self.all.iter().filter(applies)
    }

    /// The rules that would apply to a table if it had their version.
    pub fn at_any_version(&'static self, label: &Label) -> impl Iterator<Item = &'static Rule> {
        self.all.iter().filter(move |rule| {
            let facts = |name: &str| label.fact(name).unwrap_or("").into();
            let is_excepted = rule
                .unless
                .as_ref()
                .is_some_and(|unless| unless.hold(&facts));
            rule.when.hold_but_for("version", &facts) && !is_excepted
        })
    }

    pub fn call_for(&'static self, table: &Table, action: Action) -> bool {
        self.for_table(table)
            .iter()
            .any(|rule| rule.action == action)
    }

    pub fn for_table<'a>(&'static self, table: &'a Table) -> &'a [&'static Rule] {
        table
            .rules
            .get_or_init(|| self.for_label(&table.label).collect())
    }
}
