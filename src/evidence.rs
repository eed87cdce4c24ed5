//! Time that remembers how well it is known.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Index, Mul};

use crate::units::Seconds;

/// Where a time comes from, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    Measured,
    Interpolated,
    /// Scaled by the roofline from a table's edge.
    Extrapolated,
    /// Borrowed from a near shape, engine or GPU, or not tabled at all.
    Modelled,
}

impl Evidence {
    pub const ALL: [Self; 4] = [
        Self::Measured,
        Self::Interpolated,
        Self::Extrapolated,
        Self::Modelled,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::Interpolated => "interpolated",
            Self::Extrapolated => "extrapolated",
            Self::Modelled => "modelled",
        }
    }
}

/// A time, kept apart by kind of evidence.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Latency([Seconds; 4]);

impl Latency {
    pub fn new(time: Seconds, evidence: Evidence) -> Self {
        let mut parts = [Seconds::ZERO; 4];
        parts[evidence as usize] = time;
        Self(parts)
    }

    pub fn modelled(time: Seconds) -> Self {
        Self::new(time, Evidence::Modelled)
    }

    pub fn total(&self) -> Seconds {
        self.0.iter().copied().sum()
    }

    pub fn share(&self, evidence: Evidence) -> f64 {
        let total = self.total();
        if total > Seconds::ZERO {
            self[evidence] / total
        } else {
            0.0
        }
    }

    /// The same time, with no part claimed to be stronger than `evidence`.
    pub fn at_best(&self, evidence: Evidence) -> Self {
        Evidence::ALL
            .into_iter()
            .map(|kind| Self::new(self[kind], kind.max(evidence)))
            .sum()
    }
}

impl Index<Evidence> for Latency {
    type Output = Seconds;
    fn index(&self, evidence: Evidence) -> &Seconds {
        &self.0[evidence as usize]
    }
}

impl Add for Latency {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|slot| self.0[slot] + other.0[slot]))
    }
}

impl AddAssign for Latency {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Mul<f64> for Latency {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        Self(self.0.map(|part| part * factor))
    }
}

impl Sum for Latency {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
