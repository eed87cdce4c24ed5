//! Lower blocks to operators, and compile them into a step cost.

use crate::precision::words;
use crate::serving::{Ranks, StepCost};
use crate::units::Seconds;

words! {
    /// What time is reported by.
    Operator, "operator" {
        Projections = "projections",
        Attention = "attention",
        Recurrence = "gated delta net",
        Mlp = "dense mlp",
        Experts = "experts",
        Communication = "communication",
        Head = "output head",
        Speculation = "draft passes",
        SmallKernels = "small kernels",
        Host = "host overhead",
    }
}

pub struct CompiledCost;

impl StepCost for CompiledCost {
    fn time(&self, _step: &[Ranks]) -> Seconds {
        unimplemented!()
    }

    fn least_time(&self, _step: &[Ranks]) -> Seconds {
        unimplemented!()
    }
}

/// The fitted parameters.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    pub format: u32,
    #[serde(rename = "parameter")]
    pub all: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    pub name: String,
    /// Applies to this engine only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine: Option<String>,
    pub value: f64,
    /// Where a fit starts, and what it is shrunk toward. Positive.
    pub prior: f64,
    /// The standard deviation of the prior's logarithm.
    pub spread: f64,
    pub meaning: String,
    pub fitted_on: FittedOn,
}

words! {
    FittedOn, "source of a parameter" {
        /// By `inferplan fit`.
        ShippedRuns = "shipped runs",
        DisaggregatedRuns = "disaggregated runs",
        SpeculativeRuns = "speculative runs",
        /// Stays at its prior until a calibration moves it.
        UserRuns = "user runs",
        Nothing = "nothing",
    }
}

impl Parameters {
    pub fn built_in() -> crate::error::Result<Self> {
        unimplemented!()
    }
}
