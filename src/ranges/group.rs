//! Runs of one model, GPU, engine and weight type.

use std::collections::BTreeMap;
use std::fmt;

use crate::deployment::Deployment;
use crate::precision::Weights;

/// Runs whose errors are correlated: a fit leaves them out together, and a calibration covers them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    pub model: String,
    pub gpu: String,
    pub engine: String,
    pub weights: Weights,
}

impl Group {
    pub fn of(deployment: &Deployment) -> Self {
        Self {
            model: deployment.model.name.clone(),
            gpu: deployment.pool.gpu.name.clone(),
            engine: deployment.engine.name.clone(),
            weights: deployment.weights,
        }
    }
}

impl fmt::Display for Group {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (model, gpu, engine) = (&self.model, &self.gpu, &self.engine);
        write!(out, "{model} ({}) on {gpu} with {engine}", self.weights)
    }
}

/// The items that share each key, in the keys' order.
pub fn group_by<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> BTreeMap<K, Vec<T>> {
    let mut sorted = BTreeMap::<K, Vec<T>>::new();
    for item in items {
        sorted.entry(key(&item)).or_default().push(item);
    }
    sorted
}
