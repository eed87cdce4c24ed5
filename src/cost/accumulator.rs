//! The three ways to add up a step: its time, a bound on it, and its parts. One formula serves all.

use std::ops::{Add, Mul};

use super::blocks::Operator;
use super::curve::Curve;
use super::grid::Point;
use crate::evidence::Latency;
use crate::units::Seconds;

pub trait Accumulator: Copy + Default + Add<Output = Self> + Mul<f64, Output = Self> {
    /// A bound must hold for larger steps too, so it takes whichever way is cheaper.
    const IS_BOUND: bool = false;

    fn read<const N: usize>(curve: &Curve, point: Point<N>) -> Self;
    fn modelled(operator: Operator, time: Seconds) -> Self;
    fn total(&self) -> Seconds;

    /// The same time, reported under one operator.
    fn under(self, _operator: Operator) -> Self {
        self
    }

    #[inline]
    fn longer(self, other: Self) -> Self {
        if other.total() > self.total() {
            other
        } else {
            self
        }
    }
}

/// The time itself, or with `BOUND` the least that any larger step takes.
#[derive(Clone, Copy, Default)]
pub struct Time<const BOUND: bool>(Seconds);

impl<const BOUND: bool> Accumulator for Time<BOUND> {
    const IS_BOUND: bool = BOUND;

    #[inline]
    fn read<const N: usize>(curve: &Curve, point: Point<N>) -> Self {
        match BOUND {
            true => Self(Seconds(curve.least_seconds(point))),
            false => Self(Seconds(curve.seconds(point))),
        }
    }

    #[inline]
    fn modelled(_: Operator, time: Seconds) -> Self {
        Self(time)
    }

    #[inline]
    fn total(&self) -> Seconds {
        self.0
    }
}

impl<const BOUND: bool> Add for Time<BOUND> {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl<const BOUND: bool> Mul<f64> for Time<BOUND> {
    type Output = Self;
    #[inline]
    fn mul(self, factor: f64) -> Self {
        Self(self.0 * factor)
    }
}

/// Time by operator, each with its evidence.
#[derive(Clone, Copy, Debug, Default)]
pub struct Breakdown([Latency; Operator::ALL.len()]);

impl Breakdown {
    fn of(operator: Operator, latency: Latency) -> Self {
        let mut parts = Self::default();
        parts.0[operator as usize] = latency;
        parts
    }

    pub fn latency(&self) -> Latency {
        self.0.iter().copied().sum()
    }

    /// The operators that take any time.
    pub fn parts(&self) -> Vec<(Operator, Latency)> {
        let all = Operator::ALL.iter().copied().zip(self.0);
        all.filter(|(_, latency)| latency.total() > Seconds::ZERO)
            .collect()
    }
}

impl Accumulator for Breakdown {
    fn read<const N: usize>(curve: &Curve, point: Point<N>) -> Self {
        let mut parts = Self::default();
        for (operator, latency) in curve.by_operator(point) {
            parts.0[operator as usize] += latency;
        }
        parts
    }

    fn modelled(operator: Operator, time: Seconds) -> Self {
        Self::of(operator, Latency::modelled(time))
    }

    fn total(&self) -> Seconds {
        self.latency().total()
    }

    fn under(self, operator: Operator) -> Self {
        Self::of(operator, self.latency())
    }
}

impl Add for Breakdown {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|slot| self.0[slot] + other.0[slot]))
    }
}

impl Mul<f64> for Breakdown {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        Self(self.0.map(|part| part * factor))
    }
}
