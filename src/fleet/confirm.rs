//! Simulates the replicas that a placement relies on, and lowers the capacities that do not hold.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::Fleet;
use crate::error::Result;
use crate::placement::{Placement, Work};
use crate::predict::Estimate;
use crate::search::Target;
use crate::serving::Load;
use crate::text::significant;
use crate::units::PerSecond;

/// The shares of a rate that are tried in turn. A replica that carries none is given up.
const SHARES: [f64; 10] = [1.0, 0.985, 0.97, 0.94, 0.9, 0.84, 0.75, 0.6, 0.4, 0.2];

/// So many of one kind of a service's replicas, under one rate.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trial {
    service: usize,
    gpu: usize,
    choice: usize,
    pub replicas: u32,
    rate_bits: u64,
}

/// The trials that met their targets.
pub type Confirmations = BTreeMap<Trial, Estimate>;

/// What a placement asks of one service's replicas on one type of GPU.
pub struct Trials {
    /// The hour in which they have the most requests, and those requests.
    pub busiest_hour: usize,
    pub at_busiest: Trial,
    /// The most that are ever ready, at their capacity.
    pub at_capacity: Trial,
    /// At their capacity too: those of the service's peak, with and without its spares.
    others: Vec<Trial>,
}

pub enum Verdict {
    Holds,
    FallsShort,
    /// One of its kinds of replica meets the targets at no rate, and is no longer offered.
    LosesReplica,
}

fn meets_targets(estimate: &Estimate) -> bool {
    let (targets, outcome) = (&estimate.targets, &estimate.outcome);
    let chances = targets
        .confidence
        .zip(estimate.uncertainty.meet_probability);
    !outcome.overloaded
        && !Target::ALL
            .iter()
            .any(|target| target.is_missed(targets, outcome))
        && chances.is_none_or(|(asked, chance)| chance >= asked)
}

/// The first place of the highest value.
pub fn highest(values: impl Iterator<Item = f64>) -> usize {
    let best = values.enumerate().min_by(|(_, a), (_, b)| b.total_cmp(a));
    best.map_or(0, |(place, _)| place)
}

impl Fleet {
    /// The requests a second that each type of GPU is sent in each hour, and their sums.
    pub(super) fn loads(&self, placement: &Placement, service: usize) -> Vec<Vec<f64>> {
        let (own, schedule) = (
            &self.problem.services[service],
            &placement.schedules[service],
        );
        let capacity = |gpu: usize, replicas: u32| {
            own.replicas[gpu]
                .get(schedule.choice[gpu])
                .map_or(0.0, |replica| replica.capacity.of(replicas))
        };
        let by_type = |counts: &[u32]| {
            Vec::from_iter((0..self.gpus.len()).map(|gpu| capacity(gpu, counts[gpu])))
        };
        let mut loads = vec![vec![0.0; self.gpus.len()]; self.problem.hours];
        match &own.work {
            Work::Online(_) => {
                for (hour, demand) in self.services[service].demand.iter().enumerate() {
                    let capacities = by_type(&schedule.ready(hour));
                    let all = capacities.iter().sum::<f64>().max(f64::MIN_POSITIVE);
                    loads[hour] = capacities
                        .iter()
                        .map(|own| own / all * demand.mean)
                        .collect();
                }
            }
            Work::Batch(windows) => {
                let headroom = self.services[service]
                    .question
                    .scenario
                    .headroom
                    .unwrap_or(0.0);
                for window in windows {
                    let hours = window.each_hour(self.problem.hours);
                    let all: f64 = hours
                        .clone()
                        .flat_map(|hour| by_type(&schedule.serving[hour]))
                        .sum();
                    let used = window.volume / (1.0 + headroom) / all;
                    for hour in hours {
                        loads[hour] = by_type(&schedule.serving[hour])
                            .iter()
                            .map(|own| own * used)
                            .collect();
                    }
                }
            }
        }
        loads
    }

    /// For each type of GPU that the service uses.
    pub(super) fn trials(&self, placement: &Placement, service: usize) -> Vec<(usize, Trials)> {
        let (own, schedule) = (
            &self.problem.services[service],
            &placement.schedules[service],
        );
        let (loads, demand) = (
            self.loads(placement, service),
            &self.services[service].demand,
        );
        let at_peak = |hour: usize, load: f64| {
            demand
                .get(hour)
                .filter(|own| own.mean > 0.0)
                .map_or(load, |own| load * own.peak / own.mean)
        };
        let peak_hour = highest(
            loads
                .iter()
                .enumerate()
                .map(|(hour, loads)| at_peak(hour, loads.iter().sum())),
        );
        let on = |gpu: usize| {
            let most = schedule
                .serving
                .iter()
                .map(|counts| counts[gpu])
                .max()
                .filter(|most| *most > 0)?;
            let choice = schedule.choice[gpu];
            let trial = |replicas: u32, rate: f64| Trial {
                service,
                gpu,
                choice,
                replicas,
                rate_bits: significant(rate.max(1e-6), 6).to_bits(),
            };
            let full =
                |replicas: u32| trial(replicas, own.replicas[gpu][choice].capacity.of(replicas));
            let busiest_hour = highest(
                loads
                    .iter()
                    .enumerate()
                    .map(|(hour, loads)| at_peak(hour, loads[gpu])),
            );
            let ready = schedule.ready(peak_hour)[gpu];
            let counts = [ready, ready.saturating_sub(own.spares)].into_iter();
            let trials = Trials {
                busiest_hour,
                at_busiest: trial(
                    schedule.ready(busiest_hour)[gpu].max(1),
                    at_peak(busiest_hour, loads[busiest_hour][gpu]),
                ),
                at_capacity: full(most),
                others: counts.filter(|count| *count > 0).map(full).collect(),
            };
            Some((gpu, trials))
        };
        (0..self.gpus.len()).filter_map(on).collect()
    }

    /// The first of [`SHARES`] of the trial's rate at which the targets hold.
    fn run(&self, trial: Trial) -> Result<Option<(f64, Estimate)>> {
        let service = &self.services[trial.service];
        let deployment = service.replicas[trial.gpu][trial.choice].times(trial.replicas);
        for share in SHARES {
            let rate = significant(f64::from_bits(trial.rate_bits) * share, 6);
            let estimate = service
                .question
                .estimate(&deployment, Load::Rate(PerSecond(rate)))?;
            if meets_targets(&estimate) {
                return Ok(Some((rate, estimate)));
            }
        }
        Ok(None)
    }

    /// Lowers capacities until all that the placement relies on have held.
    pub(super) fn confirm(&mut self, placement: &Placement) -> Result<Verdict> {
        loop {
            let all = (0..self.services.len()).flat_map(|service| self.trials(placement, service));
            let all = all.flat_map(|(_, own)| {
                own.others
                    .into_iter()
                    .chain([own.at_capacity, own.at_busiest])
            });
            let new = Vec::from_iter(BTreeSet::from_iter(
                all.filter(|trial| !self.confirmations.contains_key(trial)),
            ));
            if new.is_empty() {
                return Ok(Verdict::Holds);
            }
            let results: Vec<_> = new
                .par_iter()
                .with_max_len(1)
                .map(|trial| self.run(*trial))
                .collect();
            let mut given_up = BTreeSet::new();
            for (trial, result) in new.into_iter().zip(results) {
                let Some((rate, estimate)) = result? else {
                    given_up.insert((trial.service, trial.gpu, trial.choice));
                    continue;
                };
                if rate.to_bits() != trial.rate_bits {
                    let replica =
                        &mut self.problem.services[trial.service].replicas[trial.gpu][trial.choice];
                    replica.capacity = replica.capacity.lowered(trial.replicas, rate);
                }
                self.confirmations.insert(
                    Trial {
                        rate_bits: rate.to_bits(),
                        ..trial
                    },
                    estimate,
                );
            }
            for &(service, gpu, choice) in &given_up {
                self.problem.services[service].replicas[gpu].remove(choice);
                self.services[service].replicas[gpu].remove(choice);
                self.confirmations
                    .retain(|trial, _| (trial.service, trial.gpu) != (service, gpu));
            }
            let mut schedules = placement.schedules.iter().zip(&self.problem.services);
            if !given_up.is_empty() {
                return Ok(Verdict::LosesReplica);
            }
            if !schedules.all(|(schedule, service)| schedule.serves(service)) {
                return Ok(Verdict::FallsShort);
            }
        }
    }
}
