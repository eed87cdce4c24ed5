//! Operators sampled on a grid and summed. Candidates that share a shape share its curve.

use std::hash::Hash;
use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use super::blocks::Operator;
use super::grid::{Grid, Point};
use super::op::{Op, Work};
use crate::error::Result;
use crate::evidence::{Evidence, Latency};
use crate::hardware::Gpu;
use crate::tables::{Site, Size, Tables, Timings};
use crate::units::{Bytes, Seconds};

/// The share of a network's line rate that a collective reaches.
const NETWORK_EFFICIENCY: f64 = 0.8;

/// The share of the roofline's rate that the attention tables' largest decode batches reach.
const ATTENTION_EFFICIENCY: f64 = 0.7;

/// What the GEMM tables spend on quantising each input: a launch, and reading and writing a value.
const QUANTISING_LAUNCH: Seconds = Seconds(2e-6);
const QUANTISING_TRAFFIC: Bytes = Bytes(3.0);

/// The time of some operators together.
#[derive(Clone)]
pub struct Curve {
    terms: Arc<[Term]>,
    seconds: Arc<[f64]>,
    least_seconds: Arc<[f64]>,
}

#[derive(Clone)]
struct Term {
    operator: Operator,
    repeat: f64,
    timings: Arc<Timings>,
}

impl Term {
    fn times(&self, factor: f64) -> Self {
        Self {
            repeat: self.repeat * factor,
            ..self.clone()
        }
    }
}

impl Curve {
    fn times(&self, factor: f64) -> Self {
        let scaled = |own: &[f64]| own.iter().map(|seconds| seconds * factor).collect();
        Self {
            terms: self.terms.iter().map(|term| term.times(factor)).collect(),
            seconds: scaled(&self.seconds),
            least_seconds: scaled(&self.least_seconds),
        }
    }

    fn plus(&self, other: &Self, factor: f64) -> Self {
        let sum =
            |own: &[f64], more: &[f64]| own.iter().zip(more).map(|(a, b)| a + b * factor).collect();
        let more = other.terms.iter().map(|term| term.times(factor));
        Self {
            terms: self.terms.iter().cloned().chain(more).collect(),
            seconds: sum(&self.seconds, &other.seconds),
            least_seconds: sum(&self.least_seconds, &other.least_seconds),
        }
    }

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
            let corner = |&(at, weight): &(usize, f64)| term.timings.latencies[at] * weight;
            let latency: Latency = point.0.iter().map(corner).sum();
            (term.operator, latency.at_best(best) * term.repeat)
        })
    }

    pub fn notes(&self) -> impl Iterator<Item = &String> {
        self.terms.iter().flat_map(|term| &term.timings.notes)
    }
}

/// Values made once and shared across threads. Two threads may make the same one; both get the first.
type Memo<Key, Value> = RwLock<FxHashMap<Key, Value>>;

fn remembered<Key, Value>(
    memo: &Memo<Key::Owned, Value>,
    key: &Key,
    make: impl FnOnce() -> Result<Value>,
) -> Result<Value>
where
    Key: Hash + Eq + ToOwned<Owned: Hash + Eq> + ?Sized,
    Value: Clone,
{
    if let Some(value) = memo.read().unwrap_or_else(PoisonError::into_inner).get(key) {
        return Ok(value.clone());
    }
    let value = make()?;
    let mut values = memo.write().unwrap_or_else(PoisonError::into_inner);
    Ok(values.entry(key.to_owned()).or_insert(value).clone())
}

/// The curves of one GPU, engine and version.
#[derive(Default)]
pub struct Curves {
    sums: Memo<Vec<Op>, Curve>,
    /// With the operators' factors that were last asked for.
    scaled: Memo<Vec<Op>, (Vec<f64>, Curve)>,
    samples: Memo<(Grid, Work), Arc<Timings>>,
}

impl Curves {
    /// Of operators with one driver. Their factors change as parameters are fitted, so only the
    /// latest are remembered.
    pub fn sum(
        &self,
        tables: &Tables,
        site: Site,
        ops: &[Op],
        factor: impl Fn(&Op) -> f64,
    ) -> Result<Curve> {
        let factors = || ops.iter().map(&factor);
        if factors().all(|factor| factor == 1.0) {
            return self.scale(tables, site, ops, &factor);
        }
        let scaled = self.scaled.read().unwrap_or_else(PoisonError::into_inner);
        if let Some((known, curve)) = scaled.get(ops)
            && factors().eq(known.iter().copied())
        {
            return Ok(curve.clone());
        }
        drop(scaled);
        let curve = self.scale(tables, site, ops, &factor)?;
        let mut scaled = self.scaled.write().unwrap_or_else(PoisonError::into_inner);
        scaled.insert(ops.to_vec(), (factors().collect(), curve.clone()));
        Ok(curve)
    }

    fn scale(
        &self,
        tables: &Tables,
        site: Site,
        ops: &[Op],
        factor: impl Fn(&Op) -> f64,
    ) -> Result<Curve> {
        let grid = Grid::of(ops[0].driver);
        let term = |op: &Op| {
            let make = || sample(tables, site, grid, &op.work).map(Arc::new);
            Ok(Term {
                operator: op.operator,
                repeat: f64::from(op.repeat),
                timings: remembered(&self.samples, &(grid, op.work.clone()), make)?,
            })
        };
        let sum = |ops: &[Op]| {
            remembered(&self.sums, ops, || {
                let terms = ops.iter().map(term).collect::<Result<Arc<[Term]>>>()?;
                let at_knot = |at: usize| {
                    let time = |term: &Term| term.timings.latencies[at].total().0 * term.repeat;
                    terms.iter().map(time).sum()
                };
                let seconds: Arc<[f64]> = (0..grid.sizes().len()).map(at_knot).collect();
                let least_seconds = grid.lower_envelope(&seconds).into();
                Ok(Curve {
                    terms,
                    seconds,
                    least_seconds,
                })
            })
        };
        let mut total: Option<Curve> = None;
        for alike in ops.chunk_by(|a, b| factor(a) == factor(b)) {
            let (part, factor) = (sum(alike)?, factor(&alike[0]));
            total = Some(match total {
                Some(total) => total.plus(&part, factor),
                None if factor == 1.0 => part,
                None => part.times(factor),
            });
        }
        Ok(total.expect("a driver has an operator"))
    }
}

fn sample(tables: &Tables, site: Site, grid: Grid, work: &Work) -> Result<Timings> {
    let mut sizes = grid.sizes();
    match *work {
        Work::Kernel(ref kernel) => tables.lookup(site, kernel, &sizes),
        Work::StandIn(ref kernel) | Work::CuteDsl(ref kernel) => {
            let mut timings = tables.lookup(site, kernel, &sizes)?;
            for latency in &mut timings.latencies {
                *latency = latency.at_best(Evidence::Modelled);
            }
            Ok(timings)
        }
        // A table's rows with more query heads would not do: some of those shapes are very slow.
        Work::Verifying(ref one_query, ref all_queries) => {
            let mut timings = tables.lookup(site, one_query, &sizes)?;
            for (latency, &size) in timings.latencies.iter_mut().zip(&sizes) {
                let least = |kernel| Tables::roofline(site.gpu, kernel, size);
                let added = (least(all_queries) - least(one_query)) / ATTENTION_EFFICIENCY;
                *latency += Latency::modelled(added);
            }
            Ok(timings)
        }
        Work::DispatchInBf16(ref kernel) => {
            sizes.iter_mut().for_each(|size| size.count *= 2.0);
            tables.lookup(site, kernel, &sizes)
        }
        Work::Prequantised(ref gemm) => {
            let [_, inputs, ..] = gemm.shape;
            let mut timings = tables.lookup(site, gemm, &sizes)?;
            for (latency, size) in timings.latencies.iter_mut().zip(&sizes) {
                let bytes = QUANTISING_TRAFFIC * (size.count * f64::from(inputs));
                let quantising = QUANTISING_LAUNCH + bytes / site.gpu.bandwidth;
                *latency = *latency * (1.0 - (quantising / latency.total()).min(0.5));
            }
            Ok(timings)
        }
        Work::Collective(ref kernel, elements) => {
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
