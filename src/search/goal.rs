//! What a search is after, and how it scores a deployment.

use super::candidate::{Candidate, Counts};
use super::space::Variant;
use crate::error::{Error, Result};
use crate::limits;
use crate::resolve::Question;
use crate::scenario::{RankBy, Scenario};
use crate::serving::{Load, Targets};
use crate::text::grouped;
use crate::units::PerSecond;

#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub demand: Demand,
    pub targets: Targets,
    pub budget: u32,
    pub by_cost: bool,
    /// Replicas that are paid for beside those that carry the demand.
    pub spares: u32,
    /// Any deployment that meets the targets will do.
    pub first_feasible: bool,
    /// What is found will be one of many behind its router.
    pub is_replica: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Demand {
    /// The most throughput under a closed loop, at any concurrency.
    MaxUsers,
    /// The same, at one of the concurrencies that the question lists.
    ListedUsers,
    /// The most throughput under open arrivals.
    MaxRate,
    /// The smallest bill that carries this load.
    Fixed(Load),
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
            first_feasible: false,
            is_replica: false,
        }
    }

    /// What `recommend` asks. A list of rates is a goal for each, the highest first.
    pub fn of_recommendation(question: &Question) -> Vec<Self> {
        let scenario = &question.scenario;
        let mut loads = question.loads.clone();
        loads.sort_by(|a, b| amount(*b).total_cmp(&amount(*a)));
        loads.dedup();
        let is_open = question.traffic.trace.is_some() || scenario.gives_for_a_class("percentile");
        let demands = match loads[..] {
            [] if is_open => vec![Demand::MaxRate],
            [_] | [Load::Rate(_), ..] => loads.into_iter().map(Demand::Fixed).collect(),
            [] => vec![Demand::MaxUsers],
            _ => vec![Demand::ListedUsers],
        };
        let by_cost = scenario.rank_by == Some(RankBy::Cost);
        demands
            .into_iter()
            .map(|demand| Self::new(question, demand, by_cost))
            .collect()
    }

    pub fn is_open(&self) -> bool {
        matches!(self.demand, Demand::MaxRate | Demand::Fixed(Load::Rate(_)))
    }

    /// A load of the kind that the goal is about.
    pub fn unit_load(&self) -> Load {
        if self.is_open() {
            Load::Rate(PerSecond(1.0))
        } else {
            Load::Concurrency(1)
        }
    }

    /// What the ranking charges for one GPU that decodes, and for one that only prefills.
    pub fn unit_costs(&self, variant: &Variant) -> [f64; 2] {
        variant
            .prices
            .map(|price| price.filter(|_| self.by_cost).unwrap_or(1.0))
    }

    /// The first key of the ranking; more is better. It never falls with throughput, nor rises with cost.
    pub fn score(&self, tokens_per_s: f64, cost: f64) -> f64 {
        // Rounded, so that multiples of one deployment tie.
        let rounded = |value: f64| f64::from(value as f32);
        match self.demand {
            Demand::Fixed(_) => -rounded(cost),
            _ if self.by_cost => rounded(tokens_per_s / cost),
            _ => tokens_per_s,
        }
    }

    pub fn billed_gpus(&self, candidate: &Candidate, counts: Counts) -> f64 {
        let gpus = candidate.gpus(counts);
        gpus + f64::from(self.spares) * gpus / f64::from(counts.replicas())
    }

    pub fn cost(&self, candidate: &Candidate, counts: Counts) -> f64 {
        self.billed_gpus(candidate, counts) * self.mean_unit_cost(candidate, counts)
    }

    pub fn mean_unit_cost(&self, candidate: &Candidate, counts: Counts) -> f64 {
        let [decode, prefill] = self.unit_costs(candidate.variant);
        if decode == prefill {
            return decode;
        }
        let prefilling =
            f64::from(candidate.prefill_worker_gpus()) * f64::from(counts.prefill_workers);
        decode + (prefill - decode) * prefilling / candidate.gpus(counts)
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
