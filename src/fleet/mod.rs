//! Many services on one inventory, hour by hour, at the least cost.
//!
//! The search offers each service a few replicas on each type of GPU, `placement` chooses among
//! them, and simulations confirm the capacities that the choice relies on.

mod answer;
mod bill;
mod confirm;
mod demand;
mod file;
mod growth;
mod service;
mod shortfall;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use rayon::prelude::*;

pub use answer::{Addition, FleetPlan, GpuUse, HOURS_A_MONTH, Outlook, Placed, ServicePlan};
pub use demand::is_demand;
pub use file::FleetFile;
pub use growth::LAST_MONTH;

use self::confirm::{Confirmations, Verdict};
use self::service::Service;
use crate::error::{Error, Result};
use crate::hardware::Gpu;
use crate::placement::{self, Effort, Inventory, Placement, Problem, Solved};
use crate::resolve::Library;
use crate::serving::greatest_common_divisor;

/// The services with their replicas, and the problem that those make.
struct Fleet {
    gpus: Vec<Arc<Gpu>>,
    services: Vec<Service>,
    problem: Problem,
    confirmations: Confirmations,
}

/// `advance` hears of each service whose replicas have been found.
pub fn plan(
    file: &FleetFile,
    library: &Library,
    warn: &mut dyn FnMut(String),
    advance: &(dyn Fn() + Sync),
) -> Result<FleetPlan> {
    let in_file = |error: Error| error.at(file.path.display());
    let gpus = gpus(file, library, warn).map_err(in_file)?;
    let (mut services, horizon) = service::read_all(file, &gpus, library, warn).map_err(in_file)?;
    let searched = services.par_iter_mut().with_max_len(1).map(|service| {
        let placed = service.find_replicas(&gpus, file.growth.is_some());
        advance();
        placed
    });
    let placed = searched
        .collect::<Vec<_>>()
        .into_iter()
        .collect::<Result<_>>();
    let mut fleet = Fleet {
        problem: Problem {
            hours: horizon.hours,
            inventory: Vec::new(),
            services: placed.map_err(in_file)?,
        },
        gpus,
        services,
        confirmations: Confirmations::default(),
    };
    let mut plan = FleetPlan::empty(file, horizon);
    let inventory = Vec::from_iter(file.gpus.iter().map(|gpu| gpu.inventory));
    match fleet.fit(&inventory).map_err(in_file)? {
        Ok(solved) => {
            fleet.describe(&solved, &inventory, &mut plan)?;
            plan.outlook = file
                .growth
                .map(|growth| fleet.outlook(&inventory, growth, &plan));
        }
        Err(unfit) => {
            (plan.why, plan.shortfall) = (Some(unfit.why), unfit.shortfall);
            plan.unplaceable = unfit.unplaceable;
        }
    }
    Ok(plan)
}

fn gpus(
    file: &FleetFile,
    library: &Library,
    warn: &mut dyn FnMut(String),
) -> Result<Vec<Arc<Gpu>>> {
    let mut gpus: Vec<Arc<Gpu>> = Vec::new();
    for entry in &file.gpus {
        let gpu = library
            .gpu(&entry.name, &[])
            .map_err(|error| error.at("`[[gpu]]`"))?;
        let (name, kind) = (&gpu.name, entry.inventory);
        if gpus.iter().any(|other| other.name == *name) {
            return Err(Error::input(format!(
                "two `[[gpu]]` tables are for {name}; put `owned` and the prices in one"
            )));
        }
        if kind.owned == 0 && !kind.is_rentable() {
            warn(format!(
                "no {name} is `owned` and it has no `price`, so none can be used"
            ));
        }
        if kind
            .on_demand
            .zip(kind.reserved)
            .is_some_and(|(on_demand, reserved)| reserved > on_demand)
        {
            warn(format!(
                "the `reserved_price` of {name} is above its `price`, so none is reserved"
            ));
        }
        gpus.push(gpu);
    }
    Ok(gpus)
}

impl Fleet {
    /// The cheapest placement that is confirmed, or why there is none.
    fn fit(
        &mut self,
        inventory: &[Inventory],
    ) -> Result<std::result::Result<Solved, shortfall::Unfit>> {
        let usable =
            Vec::from_iter((0..inventory.len()).map(|gpu| self.usable(gpu, inventory[gpu])));
        let mut known = None;
        loop {
            match self.place(&usable, known.take())? {
                Ok(solved) if solved.placement.excess == 0 => return Ok(Ok(solved)),
                Ok(_) => {}
                Err(unfit) => return Ok(Err(unfit)),
            }
            // The search for the fewest GPUs to add may yet find a way with none.
            let larger =
                match self.place(&shortfall::extensible(inventory, self.problem.hours), None)? {
                    Ok(larger) => larger,
                    Err(unfit) => return Ok(Err(unfit)),
                };
            if larger.placement.cost > 0.0 || larger.placement.excess > 0 {
                return Ok(Err(self.shortfall(&larger, inventory)));
            }
            known = Some(larger.placement);
        }
    }

    /// No worker is partly owned and partly rented, so a remainder that none fits in is of no use.
    fn usable(&self, gpu: usize, mut kind: Inventory) -> Inventory {
        let replicas = self
            .services
            .iter()
            .flat_map(|service| &service.replicas[gpu]);
        let sizes = replicas.flat_map(bill::workers).map(|(size, _)| size);
        if let Some(grain) = sizes
            .reduce(greatest_common_divisor)
            .filter(|_| kind.is_rentable())
        {
            kind.owned -= kind.owned % grain;
        }
        kind
    }

    /// Solves again for as long as simulations lower a capacity that the placement needs.
    fn place(
        &mut self,
        inventory: &[Inventory],
        known: Option<Placement>,
    ) -> Result<std::result::Result<Solved, shortfall::Unfit>> {
        self.problem.inventory = inventory.to_vec();
        let mut known = known.map(|known| Placement::new(&self.problem, known.schedules));
        loop {
            if let Some(unfit) = self.unplaceable()? {
                return Ok(Err(unfit));
            }
            let mut solved = placement::solve(&self.problem, Effort::FULL, known.take());
            loop {
                if solved.placement.excess > 0 {
                    return Ok(Ok(solved));
                }
                let mended = match self.confirm(&solved.placement)? {
                    Verdict::Holds => return Ok(Ok(solved)),
                    Verdict::FallsShort => placement::mend(&self.problem, &solved),
                    Verdict::LosesReplica => None,
                };
                let Some(mended) = mended else { break };
                solved = mended;
            }
        }
    }
}
