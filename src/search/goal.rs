//! What a search is after, and the order of its findings.

use std::cmp::Ordering;

use super::candidate::{Candidate, Counts};
use crate::error::{Error, Result};
use crate::limits;
use crate::predict::Estimate;
use crate::resolve::Question;
use crate::scenario::{RankBy, Scenario};
use crate::serving::{Conditions, Load, Method, Targets};
use crate::text::grouped;
use crate::units::{PerSecond, Seconds};

#[derive(Clone, Debug)]
pub struct Goal {
    pub demand: Demand,
    pub targets: Targets,
    pub budget: u32,
    pub by_cost: bool,
    /// Replicas that are paid for beside those that carry the demand.
    pub spares: u32,
    /// Any deployment that meets the targets will do.
    pub any: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Demand {
    /// The most throughput under a closed loop, at one of these concurrencies or else at any.
    MostUsers(Vec<u32>),
    /// The most throughput under open arrivals.
    MostRate,
    /// The smallest bill that carries this load.
    Exactly(Load),
}

impl Goal {
    pub fn new(question: &Question, demand: Demand, by_cost: bool) -> Self {
        let Scenario {
            targets,
            gpus,
            spare,
            ..
        } = question.scenario;
        Self {
            demand,
            targets,
            budget: gpus.unwrap_or(limits::GPUS),
            by_cost,
            spares: spare.unwrap_or(0),
            any: false,
        }
    }

    /// What `recommend` asks. A list of rates is a goal for each, the highest first.
    pub fn of_recommendation(question: &Question) -> Vec<Self> {
        let scenario = &question.scenario;
        let mut loads = question.loads.clone();
        loads.sort_by(|a, b| amount(*b).total_cmp(&amount(*a)));
        loads.dedup();
        let is_open = question.traffic.trace.is_some() || scenario.targets.percentile.is_some();
        let demands = match loads[..] {
            [] if is_open => vec![Demand::MostRate],
            [_] | [Load::Rate(_), ..] => loads.into_iter().map(Demand::Exactly).collect(),
            _ => vec![Demand::MostUsers(
                loads.into_iter().map(|load| amount(load) as u32).collect(),
            )],
        };
        let by_cost = scenario.rank_by == Some(RankBy::Cost);
        demands
            .into_iter()
            .map(|demand| Self::new(question, demand, by_cost))
            .collect()
    }

    /// Whether every concurrency is tried.
    pub fn searches_users(&self) -> bool {
        matches!(&self.demand, Demand::MostUsers(listed) if listed.is_empty())
    }

    pub fn is_open(&self) -> bool {
        matches!(
            self.demand,
            Demand::MostRate | Demand::Exactly(Load::Rate(_))
        )
    }

    pub fn conditions<'a>(&'a self, question: &'a Question, load: Load) -> Conditions<'a> {
        Conditions {
            traffic: &question.traffic,
            load,
            targets: &self.targets,
            method: question.scenario.method,
            seed: question.seed,
        }
    }

    /// A load of the kind that the goal is about.
    pub fn any_load(&self) -> Load {
        if self.is_open() {
            Load::Rate(PerSecond(1.0))
        } else {
            Load::Concurrency(1)
        }
    }

    pub fn method(&self, question: &Question) -> Method {
        self.conditions(question, self.any_load()).method()
    }

    /// Whether the steady state only screens, and a simulation or a finite benchmark decides.
    pub fn screens(&self, question: &Question) -> bool {
        self.method(question) == Method::Simulate || question.traffic.requests.is_some()
    }

    /// What the ranking charges for one GPU.
    pub fn unit_cost(&self, price: Option<f64>) -> f64 {
        price.filter(|_| self.by_cost).unwrap_or(1.0)
    }

    /// The first key of the ranking; more is better. It never falls with throughput, nor rises with cost.
    pub fn score(&self, tokens_per_s: f64, cost: f64) -> f64 {
        // Rounded, so that multiples of one deployment tie.
        let rounded = |value: f64| f64::from(value as f32);
        match self.demand {
            Demand::Exactly(_) => -rounded(cost),
            _ if self.by_cost => rounded(tokens_per_s / cost),
            _ => tokens_per_s,
        }
    }

    pub fn billed_gpus(&self, candidate: &Candidate, counts: Counts) -> f64 {
        let gpus = candidate.gpus(counts);
        gpus + f64::from(self.spares) * gpus / f64::from(counts.replicas())
    }

    pub fn cost(&self, candidate: &Candidate, counts: Counts) -> f64 {
        self.billed_gpus(candidate, counts) * self.unit_cost(candidate.variant.price)
    }

    pub fn found<'a>(
        &self,
        candidate: &Candidate<'a>,
        counts: Counts,
        load: Load,
        tokens: f64,
        e2e: Seconds,
    ) -> Found<'a> {
        let for_value = self.by_cost && !matches!(self.demand, Demand::Exactly(_));
        let merit = [
            self.score(tokens, self.cost(candidate, counts)),
            if for_value {
                tokens
            } else {
                -self.billed_gpus(candidate, counts)
            },
            -e2e.0,
        ];
        Found {
            candidate: *candidate,
            counts,
            load,
            merit,
        }
    }
}

pub fn check_load(load: Load) -> Result<()> {
    let (key, limit) = match load {
        Load::Concurrency(_) => ("concurrency", f64::from(limits::CONCURRENCY)),
        Load::Rate(_) => ("request_rate", limits::REQUEST_RATE),
    };
    if amount(load) <= limit {
        return Ok(());
    }
    Err(Error::input(format!(
        "`{key}` is above the limit of {}; ask about a share of the fleet",
        grouped(limit)
    )))
}

pub fn amount(load: Load) -> f64 {
    match load {
        Load::Concurrency(users) => f64::from(users),
        Load::Rate(rate) => rate.0,
    }
}

/// A deployment and a load at which it meets the targets.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub candidate: Candidate<'a>,
    pub counts: Counts,
    pub load: Load,
    /// Compared in order; more is better.
    merit: [f64; 3],
}

impl Found<'_> {
    pub fn score(&self) -> f64 {
        self.merit[0]
    }

    /// A guess at other worker counts; its merit is still that of these.
    pub fn with_counts(self, counts: Counts) -> Self {
        Self { counts, ..self }
    }

    pub fn with_seed(mut self, seed: u64) -> Self {
        self.candidate.seed = seed;
        self
    }

    /// The whole prediction of this deployment under any load.
    pub fn estimate(&self, question: &Question, load: Load) -> Result<Estimate> {
        check_load(self.load).map_err(|error| error.at("in the answer"))?;
        let conditions = Conditions {
            seed: self.candidate.seed,
            ..question.conditions(load)
        };
        question.estimate_under(&self.candidate.deployment(self.counts), conditions)
    }

    /// Better first. No two findings tie, so the order does not depend on which was found first.
    pub fn order(&self, other: &Self) -> Ordering {
        let place = |found: &Self| (found.candidate.place, found.counts);
        (other
            .merit
            .partial_cmp(&self.merit)
            .unwrap_or(Ordering::Equal))
        .then_with(|| place(self).cmp(&place(other)))
        .then_with(|| amount(self.load).total_cmp(&amount(other.load)))
    }
}

/// The best few findings so far, best first.
pub struct Shortlist<'a> {
    pub found: Vec<Found<'a>>,
    room: usize,
    floor: f64,
}

impl<'a> Shortlist<'a> {
    pub fn new(room: usize, floor: f64) -> Self {
        Self {
            found: Vec::new(),
            room,
            floor,
        }
    }

    pub fn is_full(&self) -> bool {
        self.found.len() == self.room
    }

    /// No lower score can enter.
    pub fn bar(&self) -> f64 {
        self.found
            .get(self.room - 1)
            .map_or(self.floor, Found::score)
    }

    pub fn admits(&self, found: &Found) -> bool {
        found.score() >= self.floor
            && self
                .found
                .get(self.room - 1)
                .is_none_or(|last| found.order(last).is_lt())
    }

    pub fn offer(&mut self, found: Found<'a>) {
        if self.admits(&found) {
            let place = self
                .found
                .partition_point(|other| other.order(&found).is_lt());
            self.found.insert(place, found);
            self.found.truncate(self.room);
        }
    }
}
