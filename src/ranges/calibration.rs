//! The calibration file, and which deployments it applies to.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use super::group::Group;
use super::width::{PerLatency, Width};
use crate::cost::Parameters;
use crate::deployment::Deployment;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::model::{Model, catalogue};
use crate::precision::Weights;
use crate::{files, limits};

const FORMAT: u32 = 1;
/// A value this far from the built-in one is a typing error, not a measurement.
const FARTHEST_FROM_BUILT_IN: f64 = 1_000.0;
const WIDEST: f64 = 10.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    format: u32,
    /// The release that wrote it.
    inferplan: String,
    #[serde(rename = "group")]
    pub corrections: Vec<Correction>,
}

/// What one group's runs showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    pub model: String,
    /// Identifies a model from outside the catalogue, whose path may be spelled in many ways.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_parameters: Option<u64>,
    pub gpu: String,
    pub engine: String,
    pub weights: Weights,
    pub runs: usize,
    /// Every parameter that moves the runs' predictions. They are whole values, not changes, so
    /// that refitting the built-in ones does not correct twice.
    pub values: BTreeMap<String, f64>,
    /// Those of the narrowest kind of deployment. Other kinds scale them up.
    pub widths: PerLatency<Width>,
    pub coverage: Coverage,
    /// The built-in parameters under `values`; then under those that other weight types share.
    #[serde(skip)]
    pub parameters: Option<[Parameters; 2]>,
}

/// How far a calibration speaks for a deployment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Calibrated {
    No,
    /// Its runs had these weights, so only what they showed of the host and the engine applies.
    OnOtherWeights(Weights),
    Fully,
}

impl Correction {
    /// The size of a model that the catalogue does not name.
    pub fn size_of(model: &Model) -> Result<Option<u64>> {
        let listed = catalogue::find(&model.name)?;
        let is_listed = listed.is_some_and(|listed| listed.has_shape_of(model));
        Ok((!is_listed).then(|| model.parameters() as u64))
    }

    pub(super) fn extent(&self, deployment: &Deployment) -> Calibrated {
        match self.weights == deployment.weights {
            true => Calibrated::Fully,
            false => Calibrated::OnOtherWeights(self.weights),
        }
    }

    /// In any weight type.
    fn applies_to(&self, deployment: &Deployment) -> bool {
        self.gpu == deployment.pool.gpu.name
            && self.engine == deployment.engine.name
            && match self.model_parameters {
                Some(size) => size == deployment.model.parameters() as u64,
                None => self.model == deployment.model.name,
            }
    }

    fn group(&self) -> Group {
        Group {
            model: self.model.clone(),
            gpu: self.gpu.clone(),
            engine: self.engine.clone(),
            weights: self.weights,
        }
    }

    /// A name that this release no longer has is passed over, if another release wrote it.
    fn resolve(&mut self, built_in: &Parameters, is_this_release: bool) -> Result<()> {
        self.engine = Engine::load(&self.engine)?.name;
        let mut parameters = built_in.clone();
        // The values are whole, and hold any regression of the runs' release.
        (parameters.all).retain(|one| {
            one.releases.is_empty() && (one.since.is_none() || !self.values.contains_key(&one.name))
        });
        let mut shared = parameters.clone();
        for (name, value) in &self.values {
            let own = parameters.all.iter_mut().filter(|parameter| {
                parameter.name == *name
                    && !parameter.is_factor()
                    && parameter.engine.iter().all(|only| *only == self.engine)
            });
            let mut is_known = false;
            for parameter in own {
                if (value / parameter.value).ln().abs() < FARTHEST_FROM_BUILT_IN.ln() {
                    (parameter.value, is_known) = (*value, true);
                } else {
                    return Err(Error::input(format!(
                        "`{name}` is {value}, which is not within a factor of \
                         {FARTHEST_FROM_BUILT_IN} of the built-in {}",
                        parameter.value
                    )));
                }
            }
            if is_this_release && !is_known {
                let known = built_in.all.iter().map(|parameter| &parameter.name);
                return Err(Error::unknown("parameter", name, known));
            }
        }
        let PerLatency { tpot, ttft } = self.widths;
        let ends = [tpot.below, tpot.above, ttft.below, ttft.above];
        if !ends.iter().all(|end| *end > 0.0 && *end <= WIDEST) {
            let cause = format!("each of `widths` must be above 0 and at most {WIDEST}");
            return Err(Error::input(cause));
        }
        for (shared, own) in shared.all.iter_mut().zip(&parameters.all) {
            if !own.by_weights {
                shared.value = own.value;
            }
        }
        self.parameters = Some([parameters, shared]);
        Ok(())
    }
}

impl Calibration {
    pub fn new(corrections: Vec<Correction>) -> Result<Self> {
        Self {
            format: FORMAT,
            inferplan: env!("CARGO_PKG_VERSION").to_owned(),
            corrections,
        }
        .resolved(&Parameters::built_in()?)
    }

    pub fn read(path: &Path, inputs: &files::Inputs) -> Result<Self> {
        let text = inputs.text(path, limits::DOCUMENT_BYTES)?;
        Self::parse(path, &text, &Parameters::built_in()?)
    }

    pub fn parse(path: &Path, text: &str, built_in: &Parameters) -> Result<Self> {
        let stored: Self = files::parse_toml(path, text, FORMAT)?;
        stored
            .resolved(built_in)
            .map_err(|cause| cause.at(path.display()))
    }

    fn resolved(mut self, built_in: &Parameters) -> Result<Self> {
        if self.corrections.is_empty() {
            return Err(Error::input("has no `[[group]]`, so it corrects nothing"));
        }
        let is_this_release = self.inferplan == env!("CARGO_PKG_VERSION");
        let mut seen = std::collections::BTreeSet::new();
        for correction in &mut self.corrections {
            let group = correction.group();
            let place = files::excerpt(&group.to_string());
            if !seen.insert(group) {
                return Err(Error::input("is given twice").at(place));
            }
            correction
                .resolve(built_in, is_this_release)
                .map_err(|cause| cause.at(place))?;
        }
        Ok(self)
    }

    pub fn to_toml(&self) -> Result<String> {
        let body = toml::to_string(self).map_err(|cause| Error::Failed(cause.to_string()))?;
        Ok(format!(
            "# Written by `inferplan calibrate`, for `--calibration`.\n{body}"
        ))
    }

    /// That of the deployment's own group, or else of the other weight type with the most runs.
    pub fn correction_for(&self, deployment: &Deployment) -> Option<&Correction> {
        let applying = self
            .corrections
            .iter()
            .filter(|own| own.applies_to(deployment));
        applying.max_by_key(|own| (own.weights == deployment.weights, own.runs))
    }

    pub fn extent(&self, deployment: &Deployment) -> Calibrated {
        let correction = self.correction_for(deployment);
        correction.map_or(Calibrated::No, |own| own.extent(deployment))
    }

    /// The corrected parameters, if the calibration applies to this deployment.
    pub fn parameters_for(&self, deployment: &Deployment) -> Option<&Parameters> {
        let correction = self.correction_for(deployment)?;
        let [own, shared] = correction.parameters.as_ref()?;
        Some(match correction.extent(deployment) {
            Calibrated::Fully => own,
            _ => shared,
        })
    }

    /// Whether the calibration was applied to this deployment, in a sentence.
    pub fn note(&self, deployment: &Deployment) -> String {
        let group = Group::of(deployment);
        let Some(own) = self.correction_for(deployment) else {
            return format!("Not calibrated: the calibration has no run of {group}.");
        };
        let runs = match own.runs {
            1 => "one run".to_owned(),
            runs => format!("{runs} runs"),
        };
        match own.extent(deployment) {
            Calibrated::OnOtherWeights(weights) => format!(
                "Calibrated in part: the calibration has no run of {group}, so it takes what \
                 {runs} in {weights} showed of the host and the engine."
            ),
            _ => format!("Calibrated on {runs} of {group}."),
        }
    }
}
