//! Latency targets, and the traffic and load that a deployment is predicted under.

use super::{Load, Method, Saturation, Traffic};
use crate::units::Seconds;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Targets {
    pub ttft: Option<Seconds>,
    pub tpot: Option<Seconds>,
    pub e2e: Option<Seconds>,
    /// From 0 to 100; none for the mean.
    pub percentile: Option<f64>,
    pub confidence: Option<f64>,
}

impl Targets {
    pub(crate) fn limit_latency(&self) -> bool {
        self.ttft.or(self.tpot).or(self.e2e).is_some()
    }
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
    /// Where a search keeps this deployment's simulated capacity, so that it is not measured again.
    pub saturation: Option<&'a Saturation>,
}

impl Conditions<'_> {
    pub fn method(&self) -> Method {
        let needs_simulation = self.traffic.requests.is_some()
            || self.traffic.trace.is_some()
            || !self.traffic.classes.is_empty()
            || self.traffic.has_many_prefixes()
            || self.targets.percentile.is_some()
            || matches!(self.load, Load::Rate(_));
        self.method.unwrap_or(if needs_simulation {
            Method::Simulate
        } else {
            Method::Steady
        })
    }
}
