//! The data behind error ranges: widths that cross-validation measured, and what widens them.
//!
//! A width is the logarithm of the ratio between an end of the 80% range and the prediction.
//! Independent causes of error add in squares.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use statrs::statistics::{Data, OrderStatistics};

use super::coverage::{Coverage, Feature, Gap};
use crate::error::{Error, Result};
use crate::evidence::{Evidence, Latency};
use crate::text::significant;

pub const FORMAT: u32 = 1;
/// The share of measurements that a range holds.
pub const HELD: f64 = 0.8;

/// One value for each latency that has a range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Each<T> {
    pub tpot: T,
    pub ttft: T,
}

impl<T> Each<T> {
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Each<U> {
        Each {
            tpot: change(self.tpot),
            ttft: change(self.ttft),
        }
    }

    pub fn join<U, V>(self, other: Each<U>, join: impl Fn(T, U) -> V) -> Each<V> {
        Each {
            tpot: join(self.tpot, other.tpot),
            ttft: join(self.ttft, other.ttft),
        }
    }
}

/// Real hardware is more often much slower than much faster, so the two ends differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Width {
    pub below: f64,
    pub above: f64,
}

impl Width {
    pub fn map(self, change: impl Fn(f64) -> f64) -> Self {
        self.join(self, |end, _| change(end))
    }

    pub fn join(self, other: Self, join: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            below: join(self.below, other.below),
            above: join(self.above, other.above),
        }
    }

    /// The width that, once widened for each, holds 80% of these misses on either side.
    pub fn holding(misses: &[Miss]) -> Option<Self> {
        let end = |is_above: bool| {
            let side = misses.iter().filter(|miss| (miss.error > 0.0) == is_above);
            let needed = Vec::from_iter(side.map(|miss| miss.widening.undo(miss.error)));
            (!needed.is_empty()).then(|| significant(Data::new(needed).quantile(HELD), 3))
        };
        let (below, above) = (end(false), end(true));
        Some(Self {
            below: below.or(above)?,
            above: above.or(below)?,
        })
    }
}

/// How far off a prediction of an unseen run was.
#[derive(Clone, Copy, Debug)]
pub struct Miss {
    /// The logarithm of the measurement over the prediction.
    pub error: f64,
    pub widening: Widening,
}

/// What one prediction's weak evidence and gaps do to a width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Widening {
    pub factor: f64,
    pub added: f64,
}

impl Widening {
    pub fn of<'a>(evidence: Latency, gaps: impl IntoIterator<Item = Gap<'a>>) -> Each<Self> {
        let causes = Causes::built_in();
        let weak = (causes.extrapolated * evidence.share(Evidence::Extrapolated))
            .hypot(causes.modelled * evidence.share(Evidence::Modelled));
        let added = gaps.into_iter().fold(Each::default(), |sum, gap| {
            sum.join(causes.of(gap), f64::hypot)
        });
        let factor = weak.hypot(1.0);
        added.map(|added| Self { factor, added })
    }

    pub fn apply(self, width: Width) -> Width {
        width.map(|end| (end * self.factor).hypot(self.added))
    }

    fn undo(self, end: f64) -> f64 {
        (end * end - self.added * self.added).max(0.0).sqrt() / self.factor
    }
}

/// `data/ranges.toml`, which `fit` writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ranges {
    pub format: u32,
    /// Between the errors in TPOT and TTFT.
    pub correlation: f64,
    /// For a group that the parameters never saw.
    pub unseen: Each<Width>,
    /// For the rest of a group, after calibrating on three of its runs.
    pub calibrated: Each<Width>,
    pub coverage: Coverage,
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
}

/// `data/widening.toml`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Causes {
    extrapolated: f64,
    modelled: f64,
    pub percentile: Each<f64>,
    gpu: Each<f64>,
    unmeasured_gpu: Each<f64>,
    engine: Each<f64>,
    weights: Each<f64>,
    other_feature: Each<f64>,
    feature: BTreeMap<Feature, Each<f64>>,
}

impl Causes {
    pub fn built_in() -> &'static Self {
        static CAUSES: LazyLock<Causes> = LazyLock::new(|| {
            toml::from_str(include_str!("../../data/widening.toml"))
                .expect("a test reads this file")
        });
        &CAUSES
    }

    fn of(&self, gap: Gap) -> Each<f64> {
        match gap {
            Gap::Gpu(_) => self.gpu,
            Gap::UnmeasuredGpu(_) => self.unmeasured_gpu,
            Gap::Engine(_) => self.engine,
            Gap::Weights(_) => self.weights,
            Gap::OnEngine(feature, _) | Gap::Anywhere(feature) => {
                *self.feature.get(&feature).unwrap_or(&self.other_feature)
            }
        }
    }
}
