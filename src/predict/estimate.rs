//! A prediction with its breakdowns.

use crate::cost::Operator;
use crate::deployment::{Deployment, Memory};
use crate::evidence::Latency;
use crate::ranges::{Calibrated, Uncertainty};
use crate::serving::{Load, Outcome, Router, Targets, Traffic};
use crate::units::{Bytes, UsdPerHour};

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
    /// Those of mean length that a worker that prefills keeps on its GPUs, and with its host's memory.
    pub conversations_held: Option<[f64; 2]>,
    /// Step time spent on one request.
    pub time_by_operator: Vec<(Operator, Latency)>,
    /// The sum of the above.
    pub evidence: Latency,
    pub uncertainty: Uncertainty,
    /// For one GPU. Whoever knows the prices sets it.
    pub price: Option<UsdPerHour>,
    /// The same for a prefill GPU of another type.
    pub prefill_price: Option<UsdPerHour>,
    /// What it is called among the others of a fleet.
    pub service: Option<String>,
    /// Whether the user's calibration speaks for the deployment; none without one.
    pub calibrated: Option<Calibrated>,
    /// What the prediction borrowed or assumed.
    pub notes: Vec<String>,
    /// What to know before launching it.
    pub caveats: Vec<String>,
    /// Only the estimate that an answer leads with has any.
    pub comparisons: Vec<Comparison>,
}

/// The same workers under the same load, with another router or offload.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub router: Router,
    pub offload: Bytes,
    pub outcome: Outcome,
    /// Where a search has chosen the number of workers or the load.
    pub resized: Option<Resized>,
}

#[derive(Clone, Copy, Debug)]
pub enum Resized {
    To {
        gpus: u32,
        load: Load,
    },
    /// None that was tried meets the targets.
    Never,
}

impl Estimate {
    /// For the mean of its GPUs.
    pub fn mean_price(&self) -> Option<UsdPerHour> {
        let [(_, prefill), (_, decode)] = self.deployment.gpus_by_type()[..] else {
            return self.price;
        };
        let hourly = self.prefill_price? * f64::from(prefill) + self.price? * f64::from(decode);
        Some(hourly / f64::from(prefill + decode))
    }
}
