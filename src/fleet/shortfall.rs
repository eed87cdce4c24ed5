//! Why a fleet does not fit, and the fewest GPUs to add.

use super::Fleet;
use super::answer::{Addition, Shortfall};
use super::confirm::highest;
use crate::error::Result;
use crate::limits;
use crate::placement::{Inventory, Placement, Solved, Work};
use crate::questions::{self, Infeasible, Remedy};
use crate::search::LARGEST_REPLICA;
use crate::serving::Load;
use crate::text::{figure, grouped};
use crate::units::PerSecond;

pub struct Unfit {
    pub why: Infeasible,
    pub shortfall: Option<Shortfall>,
    pub unplaceable: Option<usize>,
}

/// Under this inventory, a placement's cost is the number of GPUs that it lacks.
pub fn extensible(inventory: &[Inventory], hours: usize) -> Vec<Inventory> {
    let extend = |kind: &Inventory| match kind.is_rentable() {
        true => Inventory {
            owned: limits::GPUS * 100,
            ..Inventory::default()
        },
        false => Inventory {
            reserved: Some(1.0 / hours as f64),
            ..*kind
        },
    };
    inventory.iter().map(extend).collect()
}

impl Addition {
    /// "8 H100 and 2 B200"
    pub fn in_words(all: &[Self]) -> String {
        let each = all
            .iter()
            .map(|own| format!("{} {}", grouped(own.gpus), own.gpu.title()));
        Vec::from_iter(each).join(" and ")
    }
}

impl Fleet {
    pub(super) fn additions(&self, placement: &Placement) -> Vec<Addition> {
        let added = self
            .gpus
            .iter()
            .zip(&placement.reserved)
            .filter(|(_, gpus)| **gpus > 0.0);
        added
            .map(|(gpu, gpus)| Addition {
                gpu: gpu.clone(),
                gpus: *gpus as u32,
            })
            .collect()
    }

    fn demand_in(&self, service: usize, hour: usize) -> f64 {
        self.services[service]
            .demand
            .get(hour)
            .map_or(0.0, |hour| hour.peak)
    }

    /// `larger` is the placement on the [`extensible`] inventory.
    pub(super) fn shortfall(&self, larger: &Solved, inventory: &[Inventory]) -> Unfit {
        let (placement, hours) = (&larger.placement, self.problem.hours);
        let short = || (0..inventory.len()).filter(|gpu| placement.reserved[*gpu] > 0.0);
        let lacking = |hour: usize| -> f64 {
            short()
                .map(|gpu| (placement.usage[gpu][hour] - f64::from(inventory[gpu].owned)).max(0.0))
                .sum()
        };
        let worst = lacking(highest((0..hours).map(lacking)));
        let worst_hours = || (0..hours).filter(|hour| lacking(*hour) == worst);
        let held = |service: usize, hour: usize| -> f64 {
            let (own, schedule) = (
                &self.problem.services[service],
                &placement.schedules[service],
            );
            let size = |gpu: usize| {
                own.replicas[gpu]
                    .get(schedule.choice[gpu])
                    .map_or(0, |replica| replica.gpus)
            };
            short()
                .map(|gpu| f64::from(schedule.held[hour][gpu] * size(gpu)))
                .sum()
        };
        // The service that has grown most by then is the one that no longer fits; failing that, the largest.
        let claim = |service: usize| {
            let most = worst_hours()
                .map(|hour| held(service, hour))
                .fold(0.0, f64::max);
            let least = (0..hours)
                .map(|hour| held(service, hour))
                .fold(most, f64::min);
            (most - least) * f64::from(limits::GPUS) + most
        };
        let service = highest((0..self.services.len()).map(claim));
        let urgency = |hour: usize| {
            if lacking(hour) == worst {
                self.demand_in(service, hour)
            } else {
                -1.0
            }
        };
        let hour = highest((0..hours).map(urgency));
        let (name, additions) = (&self.services[service].name, self.additions(placement));
        let needs = match self.problem.services[service].work {
            Work::Online(_) => format!("its {} requests/s", figure(self.demand_in(service, hour))),
            Work::Batch(_) => "its batch".into(),
        };
        let owned = short().map(|gpu| {
            format!(
                "{} {}",
                grouped(inventory[gpu].owned),
                self.gpus[gpu].title()
            )
        });
        let limit = format!(
            "Service `{name}` does not fit in hour {hour}. It then takes {} GPUs for {needs}, and all services \
             together take {} more than the {} that are owned.",
            grouped(held(service, hour)),
            grouped(worst),
            Vec::from_iter(owned).join(" and "),
        );
        let (added, fewest) = (placement.cost.round(), (larger.bound - 1e-4).ceil());
        let proof = match fewest >= added {
            true => "no fewer GPUs will do".into(),
            false => format!("no fewer than {} GPUs could do", grouped(fewest.max(1.0))),
        };
        let remedy = format!(
            "Add {}; {proof}. Or give a `price` to a type of GPU that it can use, so that the rest are rented.",
            Addition::in_words(&additions)
        );
        Unfit {
            unplaceable: None,
            why: Infeasible {
                limit,
                remedy: Some(remedy),
                ..Infeasible::default()
            },
            shortfall: Some(Shortfall {
                service: name.clone(),
                hour,
                additions,
            }),
        }
    }

    /// A service that no inventory would help.
    pub(super) fn unplaceable(&self) -> Result<Option<Unfit>> {
        for (place, own) in self.problem.services.iter().enumerate() {
            let service = &self.services[place];
            let name = &service.name;
            let hour = highest((0..self.problem.hours).map(|hour| self.demand_in(place, hour)));
            let why = match own.fewest_gpus() {
                Some(gpus) if gpus <= own.most_gpus => continue,
                Some(gpus) => Infeasible {
                    limit: format!(
                        "Service `{name}` does not fit in hour {hour}. It then takes {} GPUs, but its `gpus` is {}.",
                        grouped(gpus),
                        grouped(own.most_gpus)
                    ),
                    remedy: Some(format!(
                        "Add {} to its `gpus`.",
                        grouped(gpus - own.most_gpus)
                    )),
                    changes: vec![Remedy {
                        words: format!("raise `gpus` to {}", grouped(gpus)),
                        keys: vec![("gpus", gpus.to_string())],
                    }],
                },
                None => {
                    let mut question = service.question.clone();
                    question.scenario.gpus = Some(own.most_gpus.min(LARGEST_REPLICA));
                    (question.scenario.spare, question.scenario.headroom) = (None, None);
                    question.loads = vec![Load::Rate(PerSecond(1e-3))];
                    let why = questions::cell(&question, 1)?.why.unwrap_or_default();
                    Infeasible {
                        limit: format!("Service `{name}` does not fit in any hour, as no replica of it meets its targets. {}", why.limit).trim_end().into(),
                        remedy: why.remedy,
                        changes: why.changes,
                    }
                }
            };
            return Ok(Some(Unfit {
                why,
                shortfall: None,
                unplaceable: Some(place),
            }));
        }
        Ok(None)
    }
}
