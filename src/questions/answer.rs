//! What a search hands to the reports.

use crate::predict::Estimate;
use crate::scenario::Axis;
use crate::serving::Load;

#[derive(Clone, Debug, Default)]
pub struct Recommendation {
    /// Best first.
    pub rows: Vec<Ranked>,
    /// Set exactly when there are no rows.
    pub why: Option<Infeasible>,
    /// What stops the winner from taking more load, in a sentence.
    pub limit: Option<String>,
    pub best_by_weights: Vec<Estimate>,
    pub alternatives: Alternatives<Estimate>,
    /// The best deployment whose features the fitted runs all have, if the winner is not one.
    pub backed: Option<Estimate>,
    pub nearest_run: Option<String>,
    /// For each of the first few rows, its deployment from light load to past the targets.
    pub curves: Vec<Vec<Estimate>>,
    /// How many candidates lost for each reason.
    pub rejections: Vec<(String, u64)>,
    pub candidates: u64,
}

/// Boxed, as a large sweep holds one of these for each cell.
#[derive(Clone, Debug)]
pub struct Alternatives<Row> {
    /// The best that meets the targets with 90% confidence.
    pub confident: Option<Box<Row>>,
    /// The best of the kind of serving that lost.
    pub other_serving: Option<Box<Row>>,
    /// With speculation at an assumed acceptance rate, if it leads.
    pub speculative: Option<Box<Row>>,
    /// The best that `explore` would add, if it leads.
    pub explored: Option<Box<Row>>,
    /// For each class of a plan's traffic, if it has several.
    pub class_pools: Vec<ClassPool<Row>>,
}

/// One class on workers of its own.
#[derive(Clone, Debug)]
pub struct ClassPool<Row> {
    pub name: String,
    /// Its part of the demand.
    pub demand: Load,
    /// Or why there is none, in a sentence.
    pub best: Result<Row, String>,
}

impl<Row> Default for Alternatives<Row> {
    fn default() -> Self {
        Self {
            confident: None,
            other_serving: None,
            speculative: None,
            explored: None,
            class_pools: Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Ranked {
    pub estimate: Estimate,
    /// Too close to the winner for the model to tell them apart.
    pub near_tie: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Infeasible {
    /// The limit that binds, with the best value that can be reached, in a sentence.
    pub limit: String,
    /// The smallest change that works, in a sentence.
    pub remedy: Option<String>,
    /// The remedy's choices, each of which works by itself.
    pub changes: Vec<Remedy>,
}

/// A change to a scenario that makes it feasible.
#[derive(Clone, Debug, PartialEq)]
pub struct Remedy {
    /// "use 16 GPUs"
    pub words: String,
    /// Each key, with its new value as `Scenario::set` takes it.
    pub keys: Vec<(&'static str, String)>,
}

#[derive(Clone, Debug)]
pub struct Sweep<Row> {
    pub axes: Vec<Axis>,
    /// The last axis varies fastest.
    pub cells: Vec<Cell<Row>>,
}

#[derive(Clone, Debug)]
pub struct Cell<Row> {
    /// One for each axis.
    pub values: Vec<String>,
    pub rows: Vec<Row>,
    pub why: Option<Infeasible>,
    pub alternatives: Alternatives<Row>,
}

/// Replicas that together carry a demand.
#[derive(Clone, Debug)]
pub struct Fleet {
    /// The replicas that must be up, as one deployment under the demand with its headroom.
    pub estimate: Estimate,
    /// Spares included, as in `gpus` and `nodes`.
    pub replicas: u32,
    pub spares: u32,
    pub replica_gpus: u32,
    pub gpus: u32,
    pub nodes: u32,
    /// Without headroom.
    pub demand: Load,
    /// The output tokens that the fleet makes under that demand.
    pub demand_tokens_per_s: f64,
    /// The most load that the fleet carries within the targets, spares aside.
    pub capacity: Load,
    pub utilisation: f64,
}
