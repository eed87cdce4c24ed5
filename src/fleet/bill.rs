//! What a placement costs, once its workers are packed into the nodes that are owned.

use std::collections::{BTreeMap, BTreeSet};

use super::Fleet;
use super::answer::{FleetPlan, GpuUse, HOURS_A_MONTH, Placed, Running, ServicePlan};
use super::demand::{HOUR, Hour};
use crate::deployment::{Deployment, Worker};
use crate::error::Result;
use crate::placement::{Inventory, Placement, Solved};
use crate::predict::{Estimate, Predictor};
use crate::serving::{Batch, Ranks, StepCost};

const LONGEST_LABEL: usize = 19;

fn plain_name(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    Vec::from_iter(words.filter(|word| !word.is_empty()))
        .join("-")
        .to_lowercase()
}

/// For each pool of a replica, the GPUs that a worker takes up and the number of workers. A worker
/// has an equal part of a node, or whole nodes.
pub fn workers(replica: &Deployment) -> impl Iterator<Item = (u32, u32)> {
    let taken = |worker: Worker| {
        let (gpus, node) = (worker.layout.gpus(), worker.gpu.gpus_per_node);
        let part = (gpus..=node).find(|size| node.is_multiple_of(*size));
        (part.unwrap_or(gpus.next_multiple_of(node)), worker.workers)
    };
    replica.workers().map(taken)
}

/// The GPUs that whole workers fill, the largest first. `workers` counts those of each size.
pub fn packed(workers: &BTreeMap<u32, u32>, gpus: u32) -> u32 {
    let fill =
        |used: u32, (size, count): (&u32, &u32)| used + size * ((gpus - used) / size).min(*count);
    workers.iter().rev().fold(0, fill)
}

/// The share of a deployment's GPU time that goes to prompts.
fn prefill_share(estimate: &Estimate, predictor: &Predictor) -> Result<f64> {
    let deployment = &estimate.deployment;
    if let Some(pool) = &deployment.prefill {
        return Ok(f64::from(pool.layout.gpus() * pool.workers) / f64::from(deployment.gpus()));
    }
    let cost = predictor.compile(deployment.worker(), &estimate.traffic)?;
    let (mut all, mut decoding) = (0.0, 0.0);
    for typical in &estimate.outcome.decode_steps {
        let decodes = typical
            .step
            .iter()
            .filter(|ranks| ranks.batch.decoding > 0.0);
        let alone = Vec::from_iter(decodes.map(|&Ranks { batch, count }| Ranks {
            batch: Batch {
                decoding: batch.decoding,
                context: batch.context,
                ..Batch::default()
            },
            count,
        }));
        all += cost.time(&typical.step).0 * typical.per_request;
        if !alone.is_empty() {
            decoding += cost.time(&alone).0 * typical.per_request;
        }
    }
    Ok(if all > 0.0 {
        (1.0 - decoding / all).clamp(0.0, 1.0)
    } else {
        1.0
    })
}

impl Fleet {
    /// Fills in the plan. A type's bill is shared among the services by their GPU-hours on it.
    pub(super) fn describe(
        &self,
        solved: &Solved,
        inventory: &[Inventory],
        plan: &mut FleetPlan,
    ) -> Result<()> {
        let placement = &solved.placement;
        let used = |(gpu, kind): (usize, &Inventory)| self.gpu_use(placement, gpu, *kind);
        plan.gpus = inventory.iter().enumerate().map(used).collect();
        let services = (0..self.services.len())
            .map(|service| self.service_plan(placement, service, &plan.gpus));
        plan.services = services.collect::<Result<_>>()?;
        let mut taken = BTreeSet::new();
        for (number, placed) in
            (1..).zip(plan.services.iter_mut().flat_map(|own| &mut own.placements))
        {
            while placed.name.is_empty() || !taken.insert(placed.name.clone()) {
                placed.name = plain_name(&format!("{} {number}", placed.name));
            }
            // Manifests cut long names short.
            placed.at_capacity.service = Some(match placed.name.get(..LONGEST_LABEL) {
                Some(start) => plain_name(&format!("{start} {number}")),
                None => placed.name.clone(),
            });
        }
        plan.bound =
            (solved.bound * HOURS_A_MONTH / self.problem.hours as f64).min(plan.usd_per_month());
        Ok(())
    }

    fn gpu_use(&self, placement: &Placement, gpu: usize, inventory: Inventory) -> GpuUse {
        let hours = self.problem.hours;
        let on_owned = |hour: usize| {
            let mut sizes = BTreeMap::new();
            for (service, schedule) in self.services.iter().zip(&placement.schedules) {
                for (size, count) in service.replicas[gpu]
                    .get(schedule.choice[gpu])
                    .into_iter()
                    .flat_map(workers)
                {
                    *sizes.entry(size).or_default() += count * schedule.held[hour][gpu];
                }
            }
            packed(&sizes, inventory.owned)
        };
        let on_owned = Vec::from_iter((0..hours).map(on_owned));
        let rented = Vec::from_iter(
            placement.usage[gpu]
                .iter()
                .zip(&on_owned)
                .map(|(all, owned)| all - f64::from(*owned)),
        );
        let (reserved, usd) = inventory.bill(&rented);
        GpuUse {
            gpu: self.gpus[gpu].clone(),
            inventory,
            reserved: reserved as u32,
            on_owned,
            rented: rented.iter().map(|gpus| *gpus as u32).collect(),
            usd_per_month: usd * HOURS_A_MONTH / hours as f64,
        }
    }

    fn service_plan(
        &self,
        placement: &Placement,
        place: usize,
        gpus: &[GpuUse],
    ) -> Result<ServicePlan> {
        let (service, schedule) = (&self.services[place], &placement.schedules[place]);
        let (loads, hours) = (self.loads(placement, place), self.problem.hours);
        let (mut placements, mut usd) = (Vec::new(), [0.0; 2]);
        for (gpu, trials) in self.trials(placement, place) {
            let replica = &self.problem.services[place].replicas[gpu][schedule.choice[gpu]];
            let running = |hour: usize| Running {
                replicas: schedule.held[hour][gpu],
                ready: schedule.ready(hour)[gpu],
                capacity: replica.capacity.of(schedule.ready(hour)[gpu]),
                load: loads[hour][gpu],
            };
            let placed = Placed {
                name: plain_name(&format!("{} {}", service.name, self.gpus[gpu].name)),
                gpu,
                replica: service.replicas[gpu][schedule.choice[gpu]].clone(),
                replica_gpus: replica.gpus,
                hours: (0..hours).map(running).collect(),
                busiest_hour: trials.busiest_hour,
                at_busiest: self.confirmations[&trials.at_busiest].clone(),
                at_capacity: self.confirmations[&trials.at_capacity].clone(),
            };
            let held: f64 = (0..hours).map(|hour| f64::from(placed.gpus(hour))).sum();
            let own = gpus[gpu].usd_per_month * held / placement.usage[gpu].iter().sum::<f64>();
            let share = prefill_share(&placed.at_capacity, &service.question.predictor)?;
            usd = [usd[0] + own * share, usd[1] + own * (1.0 - share)];
            placements.push(placed);
        }
        let scheduled = |loads: &Vec<f64>| Hour {
            mean: loads.iter().sum(),
            peak: loads.iter().sum(),
        };
        let demand = match service.demand.is_empty() {
            true => loads.iter().map(scheduled).collect(),
            false => service.demand.clone(),
        };
        let rate = demand.iter().map(|hour| hour.mean).sum::<f64>() / hours as f64;
        let traffic = &service.question.traffic;
        Ok(ServicePlan {
            name: service.name.clone(),
            requests_per_month: rate * HOUR * HOURS_A_MONTH,
            tokens: [traffic.mean_input(), traffic.mean_output()],
            demand,
            placements,
            usd,
        })
    }
}
