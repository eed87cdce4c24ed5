//! What scenarios name, each loaded once.

use std::hash::Hash;
use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use crate::engine::Engine;
use crate::error::Result;
use crate::files::Inputs;
use crate::hardware::Gpu;
use crate::model::Model;
use crate::predict::Predictor;
use crate::ranges::Calibration;
use crate::scenario::Scenario;
use crate::serving::{Trace, TraceSource};
use crate::tables::Tables;

/// Loads each model, GPU, trace, calibration and set of tables once. Shared across threads.
#[derive(Default)]
pub struct Library {
    inputs: Inputs,
    models: Cache<(String, Reading), Arc<Model>>,
    gpus: Cache<(String, ChangedFields), Arc<Gpu>>,
    engines: Cache<(&'static str, &'static str), Arc<Engine>>,
    traces: Cache<TraceSource, Arc<Trace>>,
    calibrations: Cache<PathBuf, Arc<Calibration>>,
    predictors: Cache<(Vec<PathBuf>, bool), Predictor>,
}

/// The keys that change how a model is read.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Reading {
    like: Option<String>,
    drafter: Option<String>,
}

/// Overridden data-sheet fields, with each value as bits so that it can be hashed.
type ChangedFields = Vec<(&'static str, u64)>;

impl Library {
    /// Forgets what was loaded, since the bytes may replace a file.
    pub fn with_input(mut self, path: PathBuf, bytes: Vec<u8>) -> Self {
        self.inputs.insert(path, bytes);
        Self {
            inputs: self.inputs,
            ..Self::default()
        }
    }

    pub fn inputs(&self) -> &Inputs {
        &self.inputs
    }

    pub fn model(&self, name: &str) -> Result<Arc<Model>> {
        self.read_model(name, Reading::default())
    }

    /// As the scenario's other keys have it read.
    pub fn model_in(&self, scenario: &Scenario, name: &str) -> Result<Arc<Model>> {
        let (like, drafter) = (scenario.like.clone(), scenario.drafter.clone());
        self.read_model(name, Reading { like, drafter })
    }

    fn read_model(&self, name: &str, reading: Reading) -> Result<Arc<Model>> {
        self.models.get((name.into(), reading.clone()), || {
            let mut model = Model::load_like(name, reading.like.as_deref(), &self.inputs)?;
            if let Some(drafter) = &reading.drafter {
                let drafting = model.with_drafter(drafter, &self.inputs);
                model = drafting.map_err(|error| error.at("`drafter`"))?;
            }
            Ok(Arc::new(model))
        })
    }

    pub fn gpu(&self, name: &str, fields: &[(&'static str, f64)]) -> Result<Arc<Gpu>> {
        let changed = fields
            .iter()
            .map(|(field, value)| (*field, value.to_bits()));
        self.gpus.get((name.into(), changed.collect()), || {
            let gpu = match fields.split_last() {
                Some(((field, value), rest)) => self.gpu(name, rest)?.with_field(field, *value),
                None => Gpu::load_from(name, &self.inputs),
            };
            gpu.map(Arc::new)
        })
    }

    pub fn engine(&self, release: &'static Engine) -> Result<Arc<Engine>> {
        let key = (release.name.as_str(), release.version.as_str());
        self.engines.get(key, || Ok(Arc::new(release.clone())))
    }

    pub fn trace(&self, source: &TraceSource) -> Result<Arc<Trace>> {
        self.traces.get(source.clone(), || {
            Trace::read(source, &self.inputs).map(Arc::new)
        })
    }

    /// With the scenario's tables and calibration. Those with the same tables share compiled curves.
    pub fn predictor(&self, scenario: &Scenario) -> Result<Predictor> {
        let (paths, as_given) = (&scenario.tables, scenario.tables_as_given);
        let open = || Predictor::new(Tables::open_from(paths, as_given, &self.inputs)?, None);
        let mut predictor = self.predictors.get((paths.clone(), as_given), open)?;
        if let Some(path) = &scenario.calibration {
            let read = || Calibration::read(path, &self.inputs).map(Arc::new);
            predictor.calibration = Some(self.calibrations.get(path.clone(), read)?);
        }
        Ok(predictor)
    }
}

/// Keeps failures too, so that a Hub that does not answer is waited for once.
struct Cache<K, V>(RwLock<FxHashMap<K, Result<V>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    /// Loads outside the lock: a loader that uses the thread pool could otherwise wait for itself.
    fn get(&self, key: K, load: impl FnOnce() -> Result<V>) -> Result<V> {
        let cached = self
            .0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&key)
            .cloned();
        if let Some(found) = cached {
            return found;
        }
        let loaded = load();
        let mut cache = self.0.write().unwrap_or_else(PoisonError::into_inner);
        cache.entry(key).or_insert(loaded).clone()
    }
}
