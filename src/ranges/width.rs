//! The data behind error ranges: widths that cross-validation measured, and what widens them.
//!
//! A width is the logarithm of the ratio between an end of the 80% range and the prediction.
//! Independent causes of error add in squares.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use statrs::statistics::{Data, OrderStatistics};

use super::coverage::{Aspect, Feature};
use crate::evidence::{Evidence, Latency};
use crate::text::significant;

/// The share of measurements that a range holds.
pub const RANGE_PROBABILITY: f64 = 0.8;

/// Repeats of one run differ by about this much.
const NARROWEST: f64 = 0.005;

/// One value for each latency that has a range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PerLatency<T> {
    pub tpot: T,
    pub ttft: T,
}

impl<T> PerLatency<T> {
    pub fn each_ref(&self) -> PerLatency<&T> {
        PerLatency {
            tpot: &self.tpot,
            ttft: &self.ttft,
        }
    }

    pub fn map<U>(self, change: impl Fn(T) -> U) -> PerLatency<U> {
        PerLatency {
            tpot: change(self.tpot),
            ttft: change(self.ttft),
        }
    }

    pub fn join<U, V>(self, other: PerLatency<U>, join: impl Fn(T, U) -> V) -> PerLatency<V> {
        PerLatency {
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

    pub fn times(self, factor: f64) -> Self {
        self.map(|end| end * factor)
    }

    /// The end on the side of a logarithmic error.
    pub fn toward(self, error: f64) -> f64 {
        if error > 0.0 { self.above } else { self.below }
    }

    /// The width that, once widened for each, holds this share of the residuals on either side.
    pub fn holding(residuals: &[Residual], share: f64) -> Option<Self> {
        let end = |is_above: bool| {
            let side = residuals
                .iter()
                .filter(|residual| (residual.error > 0.0) == is_above);
            let needed =
                Vec::from_iter(side.map(|residual| residual.widening.undo(residual.error)));
            (!needed.is_empty())
                .then(|| significant(Data::new(needed).quantile(share).max(NARROWEST), 3))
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
pub struct Residual {
    /// The logarithm of the measurement over the prediction.
    pub error: f64,
    pub widening: Widening,
}

impl Residual {
    /// The factor on a width that would just hold it.
    pub fn in_widths(self, width: Width) -> f64 {
        self.widening.undo(self.error) / width.toward(self.error)
    }
}

/// What one prediction's weak evidence and uncovered aspects do to a width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Widening {
    pub factor: f64,
    pub added: f64,
}

impl Widening {
    pub fn of<'a>(
        evidence: Latency,
        gaps: impl IntoIterator<Item = Aspect<'a>>,
    ) -> PerLatency<Self> {
        let terms = WideningTerms::built_in();
        let weak = (terms.extrapolated * evidence.share(Evidence::Extrapolated))
            .hypot(terms.modelled * evidence.share(Evidence::Modelled));
        let added = gaps.into_iter().fold(PerLatency::default(), |sum, gap| {
            sum.join(terms.of(gap), f64::hypot)
        });
        let factor = weak.hypot(1.0);
        added.map(|added| Self { factor, added })
    }

    pub fn plus(self, added: f64) -> Self {
        let added = self.added.hypot(added);
        Self { added, ..self }
    }

    pub fn times(self, factor: f64) -> Self {
        let factor = self.factor * factor;
        Self { factor, ..self }
    }

    pub fn apply(self, width: Width) -> Width {
        width.map(|end| (end * self.factor).hypot(self.added))
    }

    fn undo(self, end: f64) -> f64 {
        (end * end - self.added * self.added).max(0.0).sqrt() / self.factor
    }
}

/// `data/widening.toml`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WideningTerms {
    extrapolated: f64,
    modelled: f64,
    pub percentile: PerLatency<f64>,
    pub prefill_capacity: f64,
    pub newer_release: PerLatency<f64>,
    pub calibrated_on_other_weights: PerLatency<f64>,
    gpu: PerLatency<f64>,
    unmeasured_gpu: PerLatency<f64>,
    engine: PerLatency<f64>,
    weights: PerLatency<f64>,
    other_feature: PerLatency<f64>,
    feature: BTreeMap<Feature, PerLatency<f64>>,
}

impl WideningTerms {
    pub fn built_in() -> &'static Self {
        static TERMS: LazyLock<WideningTerms> = LazyLock::new(|| {
            toml::from_str(include_str!("../../data/widening.toml"))
                .expect("a test reads this file")
        });
        &TERMS
    }

    fn of(&self, gap: Aspect) -> PerLatency<f64> {
        match gap {
            Aspect::Gpu(_) => self.gpu,
            Aspect::UnmeasuredGpu(_) => self.unmeasured_gpu,
            Aspect::Engine(_) => self.engine,
            Aspect::Weights(_) => self.weights,
            Aspect::OnEngine(feature, _) | Aspect::Anywhere(feature) => {
                *self.feature.get(&feature).unwrap_or(&self.other_feature)
            }
        }
    }
}
