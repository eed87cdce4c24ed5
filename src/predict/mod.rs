//! Joins a deployment, its step cost and a predictor into one estimate.

use std::sync::Arc;

use crate::accuracy::{Calibration, Uncertainty};
use crate::cost::{CompiledCost, Operator, Parameters};
use crate::deployment::{Deployment, Memory, Worker};
use crate::error::Result;
use crate::evidence::Latency;
use crate::scenario::Targets;
use crate::serving::{FrontEnd, Load, Method, Outcome, Policy, Station, Traffic, Transfer};
use crate::tables::Tables;
use crate::units::UsdPerHour;

/// Cheap to clone; clones share tables and compiled curves across threads.
#[derive(Clone)]
pub struct Predictor {
    pub tables: Arc<Tables>,
    pub parameters: Arc<Parameters>,
    pub calibration: Option<Arc<Calibration>>,
}

/// A worker, ready for the scheduler.
#[derive(Clone)]
pub struct Prepared {
    /// Does not depend on the token budget, the traffic or the role's partner.
    pub cost: Arc<CompiledCost>,
    pub policy: Policy,
    pub memory: Memory,
}

impl Prepared {
    pub fn station(&self, workers: u32) -> Station<'_> {
        Station {
            cost: &*self.cost,
            policy: &self.policy,
            workers,
        }
    }
}

/// A deployment under a load: everything that one row of output needs.
#[derive(Clone, Debug)]
pub struct Estimate {
    pub deployment: Deployment,
    pub traffic: Traffic,
    pub load: Load,
    pub targets: Targets,
    pub seed: u64,
    pub outcome: Outcome,
    pub memory: Memory,
    pub prefill_memory: Option<Memory>,
    /// For one attention-DP rank, once running requests have their state.
    pub cache_tokens: f64,
    /// Step time spent on one request.
    pub time_by_operator: Vec<(Operator, Latency)>,
    /// The sum of the above.
    pub evidence: Latency,
    pub uncertainty: Uncertainty,
    /// For one GPU. Whoever knows the prices sets it.
    pub price: Option<UsdPerHour>,
    /// What the prediction borrowed or assumed.
    pub notes: Vec<String>,
}

/// What to predict a deployment under.
#[derive(Clone, Copy, Debug)]
pub struct Conditions<'a> {
    pub traffic: &'a Traffic,
    pub load: Load,
    pub targets: &'a Targets,
    /// Left out, the solver serves unless the question needs the simulation.
    pub method: Option<Method>,
    pub seed: u64,
}

/// The kernels worth searching; `None` is the engine's default, and comes first.
pub struct KernelChoices {
    pub attention: Vec<Option<String>>,
    pub moe: Vec<Option<String>>,
}

impl Predictor {
    pub fn new(_tables: Tables, _calibration: Option<Calibration>) -> Result<Self> {
        unimplemented!()
    }

    pub fn prepare(&self, _worker: Worker, _traffic: &Traffic) -> Result<Prepared> {
        unimplemented!()
    }

    pub fn front_end(&self, _deployment: &Deployment) -> FrontEnd {
        unimplemented!()
    }

    /// Depends on the two layouts, not on the worker counts.
    pub fn transfer(&self, _prefill: Worker, _decode: Worker) -> Transfer {
        unimplemented!()
    }

    pub fn kernel_choices(&self, _worker: Worker) -> Result<KernelChoices> {
        unimplemented!()
    }

    /// Checks no rule, so that it can predict runs that broke one.
    pub fn outcome(&self, _deployment: &Deployment, _conditions: Conditions) -> Result<Outcome> {
        unimplemented!()
    }

    /// The outcome, with its breakdowns and error ranges.
    pub fn estimate(&self, _deployment: &Deployment, _conditions: Conditions) -> Result<Estimate> {
        unimplemented!()
    }
}
