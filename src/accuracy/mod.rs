//! Measured runs, fitting and error ranges.

use crate::cost::Parameters;
use crate::deployment::Deployment;
use crate::error::Result;
use crate::evidence::Latency;
use crate::predict::Conditions;
use crate::scenario::Targets;
use crate::serving::{Load, Outcome, Traffic};
use crate::units::Seconds;

#[derive(Debug)]
pub struct Calibration;

impl Calibration {
    pub fn read(_path: &std::path::Path) -> Result<Self> {
        unimplemented!()
    }

    /// The corrected parameters, if the calibration speaks for this deployment.
    pub fn parameters_for(&self, _deployment: &Deployment) -> Option<&Parameters> {
        None
    }
}

/// How far a prediction may be from real hardware.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Uncertainty {
    /// The 80% range of the mean.
    pub ttft: (Seconds, Seconds),
    pub tpot: (Seconds, Seconds),
    /// That every target holds; none without targets.
    pub meet_probability: Option<f64>,
    /// What no shipped run covers, each in a few words. Empty when runs back the deployment.
    pub uncovered: Vec<String>,
}

impl Uncertainty {
    pub fn of(
        _deployment: &Deployment,
        _conditions: Conditions,
        _outcome: &Outcome,
        _evidence: Latency,
        _calibration: Option<&Calibration>,
    ) -> Self {
        Self::default()
    }
}

/// Whether shipped runs cover this kind of deployment. Cheap, and blind to the worker count.
pub fn is_backed(_deployment: &Deployment) -> bool {
    unimplemented!()
}

/// A shipped run close to this deployment and load, in a sentence.
pub fn describe_nearest_run(
    _deployment: &Deployment,
    _traffic: &Traffic,
    _load: Load,
) -> Option<String> {
    unimplemented!()
}

/// The loosest targets that any deployment must meet for `targets.confidence` to hold.
pub fn bound_targets(targets: &Targets, _calibration: Option<&Calibration>) -> Targets {
    *targets
}
