//! `gpus`: one number, or one for each type of GPU, as in `h100=16,b200=8`.

use super::value::{Atom, Kind};
use super::{Scenario, refuse_if};
use crate::error::{Error, Result};
use crate::files::excerpt;
use crate::limits;

pub(super) const COUNT: Kind = Kind::Whole(1, limits::GPUS);

pub(super) fn parse(text: &str) -> Result<Atom> {
    if !text.contains('=') {
        return COUNT.number(text).map(Atom::Number);
    }
    let part = |part: &str| match part.rsplit_once('=') {
        Some((gpu, count)) if !gpu.trim().is_empty() => {
            Ok((gpu.trim().to_owned(), COUNT.number(count.trim())? as u32))
        }
        _ => Err(Error::input(format!(
            "`{}` is not a GPU and its number, such as h100=16",
            excerpt(part)
        ))),
    };
    let parts = text
        .split([',', ';'])
        .filter(|part| !part.trim().is_empty());
    let parts = parts.map(part).collect::<Result<Vec<_>>>()?;
    let all: f64 = parts.iter().map(|(_, count)| f64::from(*count)).sum();
    refuse_if(
        all > f64::from(limits::GPUS),
        &format!("the GPUs add up to more than the limit of {}", limits::GPUS),
    )?;
    Ok(Atom::Budgets(parts))
}

pub(super) fn spell(parts: &[(String, u32)]) -> String {
    Vec::from_iter(parts.iter().map(|(gpu, count)| format!("{gpu}={count}"))).join(",")
}

impl Scenario {
    pub(super) fn budget(&self) -> Vec<Atom> {
        let atom = |all: u32| match self.gpus_by_type.is_empty() {
            true => Atom::Number(all.into()),
            false => Atom::Budgets(self.gpus_by_type.clone()),
        };
        self.gpus.map(atom).into_iter().collect()
    }

    pub(super) fn set_budget(&mut self, mut atoms: Vec<Atom>) -> Result<()> {
        (self.gpus, self.gpus_by_type) = match atoms.pop() {
            Some(Atom::Budgets(parts)) => (Some(parts.iter().map(|(_, count)| count).sum()), parts),
            Some(Atom::Number(all)) => (Some(all as u32), Vec::new()),
            _ => (None, Vec::new()),
        };
        Ok(())
    }

    /// A type's part of `budget` GPUs in all, if it has `own` of the scenario's. A search for a
    /// remedy raises the budget, and the types then keep their proportions.
    pub(crate) fn part_of(&self, budget: u32, own: u32) -> u32 {
        (u64::from(budget) * u64::from(own) / u64::from(self.gpus.unwrap_or(own))) as u32
    }

    /// The value of `gpus` for so many GPUs in all.
    pub(crate) fn spell_budget(&self, budget: u32) -> String {
        let parts = self.gpus_by_type.iter();
        match &Vec::from_iter(parts.map(|(gpu, own)| (gpu.clone(), self.part_of(budget, *own))))[..]
        {
            [] => budget.to_string(),
            parts => spell(parts),
        }
    }
}
