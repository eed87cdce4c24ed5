//! Moves one screened candidate to the load or worker counts that the simulation allows.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::candidate::{Candidate, Counts};
use super::goal::{Demand, Found};
use super::judge::Judge;
use super::ladder::{Probe, RATES, highest};
use super::throughput::rate;
use crate::serving::Load;

/// The simulation runs one replica of a deployment, which may be this large by either measure.
const REPLICA_GPUS: u32 = 128;
const REPLICA_WORKERS: u32 = 5;
/// How much a screened fleet is grown, in turn, until it works.
const GROWTH: &[f64] = &[1.0, 1.03, 1.1, 1.3, 2.0, 4.0];

/// How long the simulations of a search are, and how closely it finds its edge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Care {
    Short,
    /// Full runs, as `estimate` makes.
    Rough,
    Fine,
}

impl Care {
    /// Of a full run's requests.
    pub fn share(self) -> f64 {
        if self == Self::Short { 0.08 } else { 1.0 }
    }

    /// The first stride and the precision, in rungs of half a percent.
    fn rungs(self) -> (u32, u32) {
        match self {
            Self::Short => (12, 3),
            Self::Rough => (4, 4),
            Self::Fine => (3, 1),
        }
    }
}

impl<'a> Judge<'a> {
    /// The best load or worker counts near those of `guess`.
    pub fn settle(&self, guess: &Found<'a>, care: Care) -> Option<Found<'a>> {
        let guess = &guess.with_counts(self.simulable(&guess.candidate, guess.counts));
        let at = |load| self.decided(&self.trial(&guess.candidate, guess.counts), load, care);
        match &self.goal.demand {
            &Demand::Exactly(load) => self.settle_counts(guess, load, care),
            Demand::MostUsers(listed) if !listed.is_empty() => listed
                .iter()
                .find_map(|&users| at(Load::Concurrency(users))),
            Demand::MostRate if self.goal.any => at(guess.load),
            _ => self.most_load(guess, care),
        }
    }

    /// The highest load that the workers of `guess` carry, looked for near its own.
    pub fn most_load(&self, guess: &Found<'a>, care: Care) -> Option<Found<'a>> {
        let (stride, precision) = care.rungs();
        let trial = self.trial(&guess.candidate, guess.counts);
        let found = match guess.load {
            Load::Rate(guess) => {
                let probe = Probe {
                    start: RATES.rung(guess.0),
                    stride,
                    precision,
                };
                highest(0..=RATES.top, probe, |rung| {
                    self.decided(&trial, rate(rung), care)
                })
            }
            Load::Concurrency(guess) => {
                let start = guess / trial.ranks();
                let probe = Probe {
                    start,
                    stride: 1 + start * stride / 200,
                    precision: 1 + start * (precision - 1) / 200,
                };
                let test =
                    |users| self.decided(&trial, Load::Concurrency(users * trial.ranks()), care);
                highest(1..=self.most_users_on_a_rank(&trial), probe, test)
            }
        };
        found.map(|(_, found)| found)
    }

    /// As [`Self::most_load`], where the answer may be far from the guess.
    pub fn most_load_from_afar(&self, guess: &Found<'a>, care: Care) -> Option<Found<'a>> {
        let near = self
            .screens
            .then(|| self.most_load(guess, Care::Short))
            .flatten();
        self.most_load(near.as_ref().unwrap_or(guess), care)
    }

    fn settle_counts(&self, guess: &Found<'a>, load: Load, care: Care) -> Option<Found<'a>> {
        let candidate = &guess.candidate;
        let known = RefCell::new(BTreeMap::new());
        let test = |counts| {
            let counts = self.simulable(candidate, counts);
            let decide = || self.decided(&self.trial(candidate, counts), load, care);
            *known.borrow_mut().entry(counts).or_insert_with(decide)
        };
        let room = self.most_counts(
            candidate,
            Counts::new(1, guess.counts.prefill_workers.min(1)),
            f64::NEG_INFINITY,
        )?;
        let enough = GROWTH.iter().find_map(|growth| {
            let grown =
                |count: u32, most: u32| ((f64::from(count) * growth).ceil() as u32).min(most);
            let prefills = grown(guess.counts.prefill_workers, room.prefill_workers);
            test(Counts {
                workers: self
                    .workers()
                    .at_least(grown(guess.counts.workers, room.workers))?,
                prefill_workers: if prefills > 0 {
                    self.prefill_workers().at_least(prefills)?
                } else {
                    0
                },
            })
        })?;
        if self.goal.any && self.is_in_budget(candidate, enough.counts) {
            return Some(enough);
        }
        self.descend(candidate, (guess.counts, enough.counts), care, &test)
    }

    /// The nearest counts that divide into replicas small enough to simulate: no fewer workers
    /// for a given load, and otherwise as many as the budget allows. Pinned counts stay.
    pub fn simulable(&self, candidate: &Candidate, counts: Counts) -> Counts {
        let is_small = |unit: Counts| {
            candidate.gpus(unit) <= f64::from(REPLICA_GPUS)
                || unit.workers + unit.prefill_workers <= REPLICA_WORKERS
        };
        let scenario = &self.question.scenario;
        let is_pinned = !scenario.workers.is_empty() || !scenario.prefill_workers.is_empty();
        if is_pinned || is_small(counts.of_one_replica()) {
            return counts;
        }
        let units = (1..REPLICA_GPUS).flat_map(|workers| {
            (1..)
                .map(move |prefills| Counts::new(workers, prefills))
                .take_while(|&unit| is_small(unit))
        });
        let scored = units.filter_map(|unit| {
            let replicas = match self.goal.demand {
                Demand::Exactly(_) => (counts.workers.div_ceil(unit.workers))
                    .max(counts.prefill_workers.div_ceil(unit.prefill_workers)),
                _ => (f64::from(self.goal.budget) / candidate.gpus(unit)) as u32,
            };
            let rounded = unit.times(replicas);
            let share = |rounded: u32, wanted: u32| f64::from(rounded) / f64::from(wanted);
            let served = share(rounded.workers, counts.workers)
                .min(share(rounded.prefill_workers, counts.prefill_workers));
            (replicas > 0).then(|| {
                (
                    self.goal.score(served, self.goal.cost(candidate, rounded)),
                    rounded,
                )
            })
        });
        let best = scored.max_by(|a, b| {
            a.0.total_cmp(&b.0)
                .then(a.1.replicas().cmp(&b.1.replicas()))
        });
        best.map_or(counts, |(_, rounded)| rounded)
    }
}
