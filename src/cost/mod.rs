//! Lower blocks to operators, and compile them into a step cost.

mod accumulator;
mod blocks;
mod choices;
mod curve;
mod encoder;
mod grid;
mod lower;
mod op;
mod parameters;
mod pass;
mod step;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, PoisonError};

pub use accumulator::Breakdown;
pub use blocks::Operator;
pub use choices::{KernelChoices, kernel_choices};
use curve::Curves;
use encoder::EncoderCost;
pub use parameters::{FittedOn, Parameters, Tuning};
pub use step::CompiledCost;

use crate::deployment::Worker;
use crate::error::{Error, Result};
use crate::hardware::Gpu;
use crate::serving::Images;
use crate::tables::Tables;

/// Compiles workers against one set of tables, and keeps their curves for the next.
pub struct Compiler {
    pub tables: Tables,
    /// The latest last.
    sites: Mutex<Vec<SiteCurves>>,
}

struct SiteCurves {
    gpu: Arc<Gpu>,
    engine: String,
    engine_version: String,
    curves: Arc<Curves>,
}

/// A sweep over a GPU's figures makes a new site for each cell; old ones are dropped.
const SITES_KEPT: usize = 64;

impl Compiler {
    pub fn new(tables: Tables) -> Self {
        Self {
            tables,
            sites: Mutex::default(),
        }
    }

    pub fn compile(&self, worker: Worker, tuning: Tuning) -> Result<CompiledCost> {
        crate::cancel::checkpoint();
        if let Some(name) = tuning.missing {
            return Err(Error::input(format!(
                "the engine {} has no fitted parameter `{name}`; give it an entry in parameters.toml",
                worker.deployment.engine.name
            )));
        }
        CompiledCost::compile(worker, &self.tables, &self.curves(worker), tuning)
    }

    /// With the encoder's time for the traffic's images, if it has any. A request computes
    /// `prompt_tokens` of its prompt.
    pub fn with_images(
        &self,
        cost: CompiledCost,
        worker: Worker,
        images: Option<Images>,
        prompt_tokens: f64,
    ) -> Result<CompiledCost> {
        let Some(encoded) = worker.deployment.model.vision.as_ref().zip(images) else {
            return Ok(cost);
        };
        let curves = self.curves(worker);
        let encoder = EncoderCost::compile(worker, encoded, prompt_tokens, &self.tables, &curves)?;
        Ok(cost.with_encoder(encoder))
    }

    fn curves(&self, worker: Worker) -> Arc<Curves> {
        let deployment = worker.deployment;
        let mut sites = self.sites.lock().unwrap_or_else(PoisonError::into_inner);
        let known = sites.iter().rfind(|site| {
            site.engine == deployment.engine.name
                && site.engine_version == deployment.version()
                && site.gpu == worker.pool.gpu
        });
        if let Some(site) = known {
            return site.curves.clone();
        }
        if sites.len() == SITES_KEPT {
            sites.remove(0);
        }
        let curves = Arc::<Curves>::default();
        sites.push(SiteCurves {
            gpu: worker.pool.gpu.clone(),
            engine: deployment.engine.name.clone(),
            engine_version: deployment.version().to_owned(),
            curves: curves.clone(),
        });
        curves
    }
}
