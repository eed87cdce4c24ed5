//! The month in which a growing demand no longer fits on the owned GPUs, and what to add.

use rayon::prelude::*;

use super::Fleet;
use super::answer::{Addition, FleetPlan, Outlook};
use crate::limits;
use crate::placement::{self, Effort, Inventory, Problem, Replica, Service};
use crate::search::Bisection;

pub const LAST_MONTH: u32 = 120;
const YEAR: u32 = 12;

/// The peak of some service takes at least so many GPUs, however it mixes their types.
fn fewest_gpus(problem: &Problem) -> f64 {
    let of = |service: &Service| {
        let gpus = |replica: &Replica| {
            service.work.peak() / replica.capacity.highest() * f64::from(replica.gpus)
        };
        service
            .replicas
            .iter()
            .flatten()
            .map(gpus)
            .fold(f64::INFINITY, f64::min)
    };
    problem.services.iter().map(of).fold(0.0, f64::max)
}

impl Fleet {
    pub(super) fn outlook(
        &self,
        inventory: &[Inventory],
        growth: f64,
        plan: &FleetPlan,
    ) -> Outlook {
        let hours = self.problem.hours as f64;
        let owned: f64 = inventory.iter().map(|kind| f64::from(kind.owned)).sum();
        // What is added is of the types that are owned, where a service runs on those.
        let grown = |month: u32, kind: Inventory| {
            let mut problem = self.problem.clone();
            problem.inventory = inventory
                .iter()
                .map(|own| Inventory {
                    owned: own.owned,
                    ..kind
                })
                .collect();
            for service in &mut problem.services {
                service.work = service.work.scaled((1.0 + growth).powi(month as i32));
                service.most_gpus = u32::MAX;
                let mut by_type = service.replicas.iter().zip(inventory);
                if by_type.any(|(replicas, kind)| kind.owned > 0 && !replicas.is_empty()) {
                    let others = service
                        .replicas
                        .iter_mut()
                        .zip(inventory)
                        .filter(|(_, kind)| kind.owned == 0);
                    others.for_each(|(replicas, _)| replicas.clear());
                }
            }
            problem
        };
        let is_outgrown = |month: u32| {
            let problem = grown(
                month,
                Inventory {
                    on_demand: Some(1.0),
                    ..Inventory::default()
                },
            );
            let is_plain = fewest_gpus(&problem) > owned;
            (is_plain
                || placement::solve(&problem, Effort::WHETHER_FREE, None)
                    .placement
                    .cost
                    > 0.0)
                .then_some(())
        };
        let in_use = |hour| {
            plan.gpus
                .iter()
                .map(|gpu| f64::from(gpu.in_use(hour)))
                .sum::<f64>()
        };
        let busiest = (0..self.problem.hours).map(in_use).fold(0.0, f64::max);
        let guess = ((owned / busiest).ln() / growth.ln_1p()).ceil() as u32;
        let runs_out_month = match plan.usd_per_month() > 0.0 {
            true => Some(0),
            false if growth == 0.0 => None,
            false => Bisection::new(guess, 1)
                .lowest(1..=LAST_MONTH, is_outgrown)
                .map(|(month, ())| month),
        };
        let mut months = Vec::from_iter(runs_out_month);
        months.extend(
            runs_out_month
                .filter(|month| *month < YEAR && growth > 0.0)
                .map(|_| YEAR),
        );
        let to_add = |&month: &u32| -> Option<(u32, Vec<Addition>)> {
            let problem = grown(
                month,
                Inventory {
                    reserved: Some(1.0 / hours),
                    ..Inventory::default()
                },
            );
            (fewest_gpus(&problem) <= f64::from(limits::GPUS)).then_some(())?;
            let additions =
                self.additions(&placement::solve(&problem, Effort::QUICK, None).placement);
            (!additions.is_empty()).then_some((month, additions))
        };
        Outlook {
            runs_out_month,
            additions: months.par_iter().filter_map(to_add).collect(),
        }
    }
}
