//! Operators sampled on a grid and summed. Candidates that share a shape share its curve.

use std::hash::Hash;
use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use super::grid::{Grid, Point};
use super::op::{Op, Operator, Work};
use crate::error::Result;
use crate::evidence::{Evidence, Latency};
use crate::hardware::Gpu;
use crate::tables::{Site, Size, Tables, Timings};
use crate::units::{Bytes, Seconds};

/// The share of a network's line rate that a collective reaches.
const NETWORK_EFFICIENCY: f64 = 0.8;

/// What the GEMM tables spend on quantising each input: a launch, and reading and writing a value.
const QUANTISING_LAUNCH: Seconds = Seconds(2e-6);
const QUANTISING_TRAFFIC: Bytes = Bytes(3.0);

/// The time of some operators together.
pub struct Curve {
    terms: Vec<Term>,
    seconds: Vec<f64>,
    least_seconds: Vec<f64>,
}

struct Term {
    operator: Operator,
    repeat: f64,
    timings: Arc<Timings>,
}

impl Curve {
    #[inline]
    pub fn seconds<const N: usize>(&self, point: Point<N>) -> f64 {
        point.read(&self.seconds)
    }

    /// No larger point takes less.
    #[inline]
    pub fn least_seconds<const N: usize>(&self, point: Point<N>) -> f64 {
        point.read(&self.least_seconds)
    }

    pub fn by_operator<const N: usize>(
        &self,
        point: Point<N>,
    ) -> impl Iterator<Item = (Operator, Latency)> {
        let best = if point.is_knot() {
            Evidence::Measured
        } else {
            Evidence::Interpolated
        };
        self.terms.iter().map(move |term| {
            let corners = point
                .0
                .iter()
                .map(|&(at, weight)| term.timings.latencies[at] * weight);
            (
                term.operator,
                corners.sum::<Latency>().at_best(best) * term.repeat,
            )
        })
    }

    pub fn notes(&self) -> impl Iterator<Item = &String> {
        self.terms.iter().flat_map(|term| &term.timings.notes)
    }
}

/// Values made once and shared across threads. Two threads may make the same one; both get the first.
pub struct Memo<Key, Value>(RwLock<FxHashMap<Key, Arc<Value>>>);

impl<Key, Value> Default for Memo<Key, Value> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<Key: Hash + Eq, Value> Memo<Key, Value> {
    pub fn get(&self, key: Key, make: impl FnOnce(&Key) -> Result<Value>) -> Result<Arc<Value>> {
        if let Some(value) = self
            .0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&key)
        {
            return Ok(value.clone());
        }
        let value = Arc::new(make(&key)?);
        let mut values = self.0.write().unwrap_or_else(PoisonError::into_inner);
        Ok(values.entry(key).or_insert(value).clone())
    }
}

/// The curves of one GPU, engine and version.
#[derive(Default)]
pub struct Curves {
    sums: Memo<(Grid, Vec<Op>), Curve>,
    samples: Memo<(Grid, Work), Timings>,
}

impl Curves {
    /// None for no operators.
    pub fn sum(
        &self,
        tables: &Tables,
        site: Site,
        grid: Grid,
        ops: Vec<Op>,
    ) -> Result<Option<Arc<Curve>>> {
        if ops.is_empty() {
            return Ok(None);
        }
        let make = |(_, ops): &(Grid, Vec<Op>)| {
            let term = |op: &Op| {
                let key = (grid, op.work.clone());
                let timings = self
                    .samples
                    .get(key, |_| sample(tables, site, grid, &op.work))?;
                Ok(Term {
                    operator: op.operator,
                    repeat: f64::from(op.repeat),
                    timings,
                })
            };
            let terms = ops.iter().map(term).collect::<Result<Vec<_>>>()?;
            let at_knot = |at: usize| {
                terms
                    .iter()
                    .map(|term| term.timings.latencies[at].total().0 * term.repeat)
                    .sum()
            };
            let seconds: Vec<f64> = (0..terms[0].timings.latencies.len()).map(at_knot).collect();
            Ok(Curve {
                least_seconds: grid.lower_envelope(&seconds),
                seconds,
                terms,
            })
        };
        self.sums.get((grid, ops), make).map(Some)
    }
}

fn sample(tables: &Tables, site: Site, grid: Grid, work: &Work) -> Result<Timings> {
    let mut sizes = grid.sizes();
    match *work {
        Work::Kernel(ref kernel) => tables.lookup(site, kernel, &sizes),
        Work::StandIn(ref kernel) => {
            let mut timings = tables.lookup(site, kernel, &sizes)?;
            for latency in &mut timings.latencies {
                *latency = latency.at_best(Evidence::Modelled);
            }
            Ok(timings)
        }
        Work::Prequantised { ref gemm, inputs } => {
            let mut timings = tables.lookup(site, gemm, &sizes)?;
            for (latency, size) in timings.latencies.iter_mut().zip(&sizes) {
                let bytes = QUANTISING_TRAFFIC * (size.count * f64::from(inputs));
                let quantising = QUANTISING_LAUNCH + bytes / site.gpu.bandwidth;
                *latency = *latency * (1.0 - (quantising / latency.total()).min(0.5));
            }
            Ok(timings)
        }
        Work::Collective {
            ref kernel,
            elements,
        } => {
            for size in &mut sizes {
                size.count *= f64::from(elements);
            }
            tables.lookup(site, kernel, &sizes)
        }
        Work::Network {
            bytes_per_token,
            hops,
        } => Ok(over_network(site.gpu, &sizes, bytes_per_token, hops)),
    }
}

fn over_network(gpu: &Gpu, sizes: &[Size], bytes_per_token: u32, hops: u32) -> Timings {
    let time = |size: &Size| {
        let sending = Bytes(size.count * f64::from(bytes_per_token))
            / (gpu.network.bandwidth * NETWORK_EFFICIENCY);
        Latency::modelled(sending + gpu.network.latency * f64::from(hops))
    };
    Timings {
        latencies: sizes.iter().map(time).collect(),
        notes: vec![
            "No table times collectives between nodes; they are modelled from the network's speed."
                .into(),
        ],
    }
}
