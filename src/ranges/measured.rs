//! `data/ranges.toml`: what the fitted runs cover, and the widths that their errors call for.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::coverage::{Aspect, Coverage, Feature};
use super::kind::DeploymentKind;
use super::width::{PerLatency, Widening, WideningTerms, Width};
use crate::deployment::Deployment;
use crate::engine::{Build, Version};
use crate::error::{Error, Result};
use crate::evidence::Latency;
use crate::model::Model;

pub const FORMAT: u32 = 1;
/// Models whose sizes are this close count as one, as a fine-tune and its base do.
const SAME_SIZE: f64 = 1e-3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ranges {
    pub format: u32,
    /// Between the errors in TPOT and TTFT.
    pub correlation: f64,
    /// For a group that the parameters never saw.
    pub unseen: PerLatency<Width>,
    /// For the rest of a group, after calibrating on three of its runs.
    pub calibrated: PerLatency<Width>,
    /// Added for a model that no run has.
    pub new_model: PerLatency<f64>,
    /// Factors on `unseen` and `calibrated`, for each of a deployment's [`Classes`].
    pub scales: PerLatency<Scales>,
    pub coverage: Coverage,
    /// The parameter counts of the runs' models.
    pub models: BTreeMap<String, u64>,
    /// Each engine's newest release among the runs.
    pub releases: BTreeMap<String, String>,
}

/// A deployment's engine, its kind, its model's kind of attention, and its GPU.
pub type Classes<'a> = [&'a str; 4];
pub type Scales = [BTreeMap<String, f64>; 4];
const KIND: usize = 1;

pub fn classes(deployment: &Deployment) -> Classes<'_> {
    let attention = Feature::of_attention(deployment).map_or("", Feature::name);
    let kind = DeploymentKind::of(deployment).name();
    [
        &deployment.engine.name,
        kind,
        attention,
        &deployment.pool.gpu.name,
    ]
}

impl Ranges {
    pub fn built_in() -> &'static Self {
        static RANGES: LazyLock<Ranges> = LazyLock::new(|| {
            toml::from_str(include_str!("../../data/ranges.toml")).expect("a test reads this file")
        });
        &RANGES
    }

    pub fn to_toml(&self) -> Result<String> {
        let body = toml::to_string(self).map_err(|cause| Error::Failed(cause.to_string()))?;
        Ok(format!(
            "# Written by `inferplan fit --write`, from runs that each fit left out.\n\
             # A width is the logarithm of the ratio between an end of the 80% range and the \
             prediction.\n{body}"
        ))
    }

    pub fn has_model(&self, model: &Model) -> bool {
        let size = model.parameters();
        let mut known = self.models.values();
        known.any(|known| (*known as f64 / size - 1.0).abs() < SAME_SIZE)
    }

    /// The newest release among the runs, if the deployment's is newer still.
    pub fn older_release(&self, deployment: &Deployment) -> Option<&str> {
        let newest = self.releases.get(&deployment.engine.name)?;
        let Build::Release(own) = deployment.build()? else {
            return None;
        };
        (own > Version::of(newest)?).then_some(newest)
    }

    /// For a deployment that no calibration covers, but for the scales of its classes.
    pub fn widening<'a>(
        &self,
        deployment: &Deployment,
        evidence: Latency,
        gaps: impl IntoIterator<Item = Aspect<'a>>,
    ) -> PerLatency<Widening> {
        let new_model = (!self.has_model(&deployment.model)).then_some(self.new_model);
        let newer = self.older_release(deployment);
        let new_release = newer.map(|_| WideningTerms::built_in().newer_release);
        let added = new_model.into_iter().chain(new_release);
        added.fold(Widening::of(evidence, gaps), |sum, added| {
            sum.join(added, Widening::plus)
        })
    }

    /// The factor on a width for these classes. `any_kind` takes the narrowest kind's.
    pub fn scale(&self, classes: Classes, any_kind: bool) -> PerLatency<f64> {
        self.scales.each_ref().map(|scales| {
            let of_class = |class: usize| match class {
                KIND if any_kind => least(&scales[class]),
                _ => scales[class].get(classes[class]).copied().unwrap_or(1.0),
            };
            (0..classes.len()).map(of_class).product()
        })
    }

    /// How many times wider the ranges of this kind of deployment are than the narrowest kind's.
    pub fn over_narrowest_kind(&self, classes: Classes) -> PerLatency<f64> {
        (self.scale(classes, false)).join(self.scale(classes, true), |own, least| own / least)
    }

    /// The width before any widening.
    pub fn usual(&self, classes: Classes, any_kind: bool) -> PerLatency<Width> {
        self.unseen
            .join(self.scale(classes, any_kind), Width::times)
    }

    /// No deployment without a calibration has narrower ranges.
    pub fn narrowest(&self) -> PerLatency<Width> {
        let scale = |scales: &Scales| scales.iter().map(least).product();
        self.unseen
            .join(self.scales.each_ref().map(scale), Width::times)
    }
}

/// A class without a scale has 1.
fn least(scales: &BTreeMap<String, f64>) -> f64 {
    scales.values().copied().fold(1.0, f64::min)
}
