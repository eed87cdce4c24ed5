//! One name of the vocabulary: what it takes, where a scenario keeps it, and who asks for it.

use std::path::Path;

use super::value::{Atom, Item, Kind};
use super::{Scenario, keys, vary};
use crate::error::{Error, Result};
use crate::files::{excerpt, normal_name};
use crate::limits;
use crate::precision::words;

words! {
    /// A command that takes a scenario.
    Task, "command" {
        Recommend = "recommend",
        Estimate = "estimate",
        Sweep = "sweep",
        Plan = "plan",
        Validate = "validate",
        Calibrate = "calibrate",
        Review = "review",
    }
}

impl Task {
    /// Those that take axes to sweep.
    pub const VARYING: &[Self] = &[Self::Sweep, Self::Plan];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    One,
    List,
}

pub struct Key {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub kind: Kind,
    pub shape: Shape,
    /// The commands that it means something to.
    pub tasks: &'static [Task],
    pub help: &'static str,
    pub(super) read: fn(&Scenario) -> Vec<Atom>,
    pub(super) write: fn(&mut Scenario, Vec<Atom>) -> Result<()>,
}

impl Key {
    /// By name or alias, whatever the letter case and whatever joins the words.
    pub fn find(name: &str) -> Option<&'static Self> {
        let exactly =
            |name: &str| keys().find(|key| key.name == name || key.aliases.contains(&name));
        exactly(name).or_else(|| exactly(&normal_name(name)))
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        let known = || Scenario::key_names().chain([vary::VARY]);
        Self::find(name).ok_or_else(|| Error::unknown("key", name, known()))
    }

    pub fn flag(&self) -> String {
        self.name.replace('_', "-")
    }

    pub fn can_vary(&self) -> bool {
        !matches!(self.name, "top" | "exhaustive" | "class")
    }

    pub fn is_set(&self, scenario: &Scenario) -> bool {
        !(self.read)(scenario).is_empty()
    }

    /// Each value as text that sets it again.
    pub fn spelled(&self, scenario: &Scenario) -> Vec<String> {
        let atoms = (self.read)(scenario);
        atoms.iter().map(|atom| self.kind.spell(atom)).collect()
    }

    /// The values in a flag's text.
    pub(super) fn split<'a>(&self, text: &'a str) -> Vec<&'a str> {
        match self.shape {
            Shape::One => vec![text],
            Shape::List => self.split_list(text),
        }
    }

    /// Whether this is one budget in several parts.
    fn names_types(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Budget) && text.contains('=')
    }

    /// Semicolons separate values if there are any, so that decimal commas can be used.
    pub(super) fn split_list<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let mark = if text.contains(';') { ';' } else { ',' };
        if mark == ',' && self.names_types(text) {
            return vec![text];
        }
        if self.kind.is_path()
            && text.contains(mark)
            && crate::files::disk::exists(Path::new(text.trim()))
        {
            return vec![text];
        }
        // One more than any list may hold, so that a longer one is refused and not cut short.
        text.split(mark).take(limits::SWEEP_CELLS + 1).collect()
    }

    /// As [`Key::set`], from the text of each use of its flag.
    pub fn set_from_flags(&self, scenario: &mut Scenario, texts: &[impl AsRef<str>]) -> Result<()> {
        let values = Vec::from_iter(texts.iter().flat_map(|text| self.split(text.as_ref())));
        // Where other flags take lists, `20,30` is no decimal. `0,9` can be nothing else.
        let is_list = |text: &&str| {
            text.contains(',') && !text.trim().starts_with("0,") && !self.names_types(text)
        };
        match values.iter().copied().find(is_list) {
            Some(text) if self.kind.bounds().is_some() && self.shape == Shape::One => {
                Err(Error::input(format!(
                    "takes one value, not `{}`; write a number without commas, or compare several with `sweep --vary`",
                    excerpt(text)
                )))
            }
            _ => self.set(scenario, &values),
        }
    }

    /// Replaces the key's values. In a list, each text may be a range.
    pub(super) fn set(&self, scenario: &mut Scenario, texts: &[impl AsRef<str>]) -> Result<()> {
        let atoms = match (self.shape, texts) {
            (Shape::List, _) => vary::expand(self.kind, texts, limits::LIST_VALUES)?,
            (Shape::One, []) => Vec::new(),
            (Shape::One, [text]) => vec![self.kind.parse(text.as_ref())?],
            (Shape::One, _) => {
                return Err(Error::input("takes one value; `sweep` compares several"));
            }
        };
        (self.write)(scenario, atoms.into_iter().flatten().collect())
    }

    pub fn clear(&self, scenario: &mut Scenario) {
        // Writing no values cannot fail.
        let _ = (self.write)(scenario, Vec::new());
    }
}

/// A field of a scenario.
pub(super) trait Slot {
    fn atoms(&self) -> Vec<Atom>;

    fn fill(&mut self, atoms: Vec<Atom>) -> Result<()>;
}

impl<T: Item> Slot for Option<T> {
    fn atoms(&self) -> Vec<Atom> {
        self.iter().map(T::to_atom).collect()
    }

    fn fill(&mut self, mut atoms: Vec<Atom>) -> Result<()> {
        *self = atoms.pop().map(T::from_atom).transpose()?;
        Ok(())
    }
}

impl<T: Item + PartialEq> Slot for Vec<T> {
    fn atoms(&self) -> Vec<Atom> {
        self.iter().map(T::to_atom).collect()
    }

    fn fill(&mut self, atoms: Vec<Atom>) -> Result<()> {
        let mut items = Vec::new();
        for atom in atoms {
            let item = T::from_atom(atom)?;
            if !items.contains(&item) {
                items.push(item);
            }
        }
        *self = items;
        Ok(())
    }
}

impl Slot for bool {
    fn atoms(&self) -> Vec<Atom> {
        self.then_some(Atom::On).into_iter().collect()
    }

    fn fill(&mut self, atoms: Vec<Atom>) -> Result<()> {
        *self = !atoms.is_empty();
        Ok(())
    }
}

impl Scenario {
    pub(super) fn gpu_field(&self, name: &str) -> Vec<Atom> {
        let field = self.gpu_fields.iter().find(|(field, _)| *field == name);
        field.map(|(_, value)| *value).atoms()
    }

    pub(super) fn set_gpu_field(&mut self, name: &'static str, atoms: Vec<Atom>) -> Result<()> {
        let mut value: Option<f64> = None;
        value.fill(atoms)?;
        self.gpu_fields.retain(|(field, _)| *field != name);
        self.gpu_fields.extend(value.map(|value| (name, value)));
        self.gpu_fields.sort_by_key(|(field, _)| *field);
        Ok(())
    }
}
