//! The types of GPU of a question: which may prefill for which, and the budget of each.

use std::sync::Arc;

use super::names::is_called;
use super::{Library, Question};
use crate::deployment::{Deployment, Serving};
use crate::error::{Error, Result};
use crate::hardware::Gpu;
use crate::scenario::Scenario;

/// Each once, whatever its aliases.
fn load(names: &[String], scenario: &Scenario, library: &Library) -> Result<Vec<Arc<Gpu>>> {
    let mut found = Vec::new();
    for name in names {
        let gpu = library.gpu(name, &scenario.gpu_fields)?;
        if !found.contains(&gpu) {
            found.push(gpu);
        }
    }
    Ok(found)
}

/// Those that decode, and those that `prefill_gpu` lists.
pub(super) fn of(scenario: &Scenario, library: &Library) -> Result<[Vec<Arc<Gpu>>; 2]> {
    let budgeted = Vec::from_iter(scenario.gpus_by_type.iter().map(|(name, _)| name.clone()));
    let names = if scenario.gpu.is_empty() {
        &budgeted
    } else {
        &scenario.gpu
    };
    let prefill = load(&scenario.prefill_gpu, scenario, library);
    let both = [
        load(names, scenario, library)?,
        prefill.map_err(|error| error.at("`prefill_gpu`"))?,
    ];
    for name in &budgeted {
        if !both.iter().flatten().any(|gpu| is_called(gpu, name)) {
            Gpu::named(name).map_err(|error| error.at("`gpus`"))?;
        }
    }
    for gpu in both.iter().flatten().filter(|_| !budgeted.is_empty()) {
        match budgeted.iter().filter(|name| is_called(gpu, name)).count() {
            1 => {}
            0 => {
                return Err(Error::input(format!(
                    "`gpus` has no number for {}",
                    gpu.name
                )));
            }
            _ => {
                return Err(Error::input(format!(
                    "`gpus` has two numbers for {}",
                    gpu.name
                )));
            }
        }
    }
    Ok(both)
}

impl Question {
    /// The GPUs that may prefill for workers that decode on this one. Unless they are listed, other
    /// types are tried only where a budget or a price says what each is worth.
    pub fn prefill_gpus_for<'a>(&'a self, gpu: &'a Arc<Gpu>) -> Vec<&'a Arc<Gpu>> {
        if !self.prefill_gpus.is_empty() {
            return Vec::from_iter(&self.prefill_gpus);
        }
        let mixes = self.scenario.serving != [Serving::Aggregated]
            && (!self.scenario.gpus_by_type.is_empty()
                || self.gpus.iter().all(|own| self.price(own).is_some()));
        let others = self.gpus.iter().filter(|other| mixes && *other != gpu);
        [gpu].into_iter().chain(others).collect()
    }

    /// The most of one type, where there may be `budget` GPUs in all.
    pub fn budget_of(&self, gpu: &Gpu, budget: u32) -> u32 {
        self.own_budget(gpu)
            .map_or(budget, |own| self.scenario.part_of(budget, own))
    }

    pub fn own_budget(&self, gpu: &Gpu) -> Option<u32> {
        let mut parts = self.scenario.gpus_by_type.iter();
        parts
            .find(|(name, _)| is_called(gpu, name))
            .map(|(_, own)| *own)
    }

    pub fn check_own_budgets(&self, deployment: &Deployment) -> Result<()> {
        for (gpu, used) in deployment.gpus_by_type() {
            if let Some(own) = self.own_budget(gpu).filter(|own| used > *own) {
                let name = &gpu.name;
                return Err(Error::input(format!(
                    "the layout takes {used} {name} GPUs, but `gpus` has {name}={own}"
                )));
            }
        }
        Ok(())
    }
}
