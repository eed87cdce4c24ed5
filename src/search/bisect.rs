//! Whole-numbered scales for loads and targets, and the search for the index where a test turns.

use std::ops::RangeInclusive;

use crate::serving::Load;
use crate::units::PerSecond;

/// Values that grow by a fixed ratio, each rounded so that it reads back from text unchanged.
#[derive(Clone, Copy)]
pub struct GeometricScale {
    first: f64,
    ratio: f64,
    digits: i32,
    pub last_index: u32,
}

/// Requests a second, from one in three hours to ten million.
pub const RATES: GeometricScale = GeometricScale {
    first: 1e-4,
    ratio: 1.005,
    digits: 4,
    last_index: 5_080,
};

/// Milliseconds, from ten microseconds to a day.
pub const LATENCIES: GeometricScale = GeometricScale {
    first: 1e-2,
    ratio: 1.01,
    digits: 3,
    last_index: 2_300,
};

pub fn rate(index: u32) -> Load {
    Load::Rate(PerSecond(RATES.value(index)))
}

impl GeometricScale {
    pub fn value(self, index: u32) -> f64 {
        let exact = self.first * self.ratio.powf(f64::from(index));
        let decimals = self.digits - 1 - exact.log10().floor() as i32;
        let scale = 10_f64.powi(decimals.abs());
        if decimals > 0 {
            (exact * scale).round() / scale
        } else {
            (exact / scale).round() * scale
        }
    }

    /// The highest index whose value is no more than `value`, but for its rounding.
    pub fn index(self, value: f64) -> u32 {
        let index = (((value / self.first).ln() / self.ratio.ln()) as u32).min(self.last_index);
        index + u32::from(index < self.last_index && self.value(index + 1) <= value)
    }
}

/// Strides away from `start` until the test turns, doubling each stride, and then bisects.
#[derive(Clone, Copy)]
pub struct Bisection {
    start: u32,
    stride: u32,
    tolerance: u32,
}

impl Bisection {
    pub fn new(start: u32, stride: u32) -> Self {
        Self {
            start,
            stride,
            tolerance: 1,
        }
    }

    /// The index found may be this far from one that fails.
    pub fn within(self, tolerance: u32) -> Self {
        Self { tolerance, ..self }
    }

    /// An index that passes while the next above it does not, with what `test` made of it.
    pub fn highest<T>(
        self,
        range: RangeInclusive<u32>,
        mut test: impl FnMut(u32) -> Option<T>,
    ) -> Option<(u32, T)> {
        let (first, last) = (i64::from(*range.start()), i64::from(*range.end()));
        let (mut passes, mut fails, mut best) = (first - 1, last + 1, None);
        let (mut index, mut stride) = (i64::from(self.start), i64::from(self.stride));
        while fails - passes > best.as_ref().map_or(1, |_| self.tolerance.into()) {
            index = index.clamp(passes + 1, fails - 1);
            match test(index as u32) {
                Some(result) => (passes, best) = (index, Some((index as u32, result))),
                None => fails = index,
            }
            index = match (passes >= first, fails <= last) {
                (true, true) => passes.midpoint(fails),
                (true, false) => passes + stride,
                (false, _) => fails - stride,
            };
            stride = stride.saturating_mul(2).min(last + 1);
        }
        best
    }

    /// An index that passes while the next below it does not.
    pub fn lowest<T>(
        self,
        range: RangeInclusive<u32>,
        mut test: impl FnMut(u32) -> Option<T>,
    ) -> Option<(u32, T)> {
        let (first, last) = range.into_inner();
        let start = last.saturating_sub(self.start);
        let (depth, result) = Self { start, ..self }
            .highest(0..=last.checked_sub(first)?, |depth| test(last - depth))?;
        Some((last - depth, result))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_edge_from_any_start() {
        for edge in 0..=21 {
            for bisection in (0..=25).map(|start| Bisection::new(start, 1)) {
                let high = bisection.highest(1..=20, |index| (index <= edge).then_some(()));
                assert_eq!(high, (edge >= 1).then_some((edge.min(20), ())));
                let low = bisection.lowest(1..=20, |index| (index >= edge).then_some(()));
                assert_eq!(low, (edge <= 20).then_some((edge.max(1), ())));
            }
        }
    }

    #[test]
    fn rates_rise_and_have_four_digits() {
        for index in 1..=RATES.last_index {
            let rate = RATES.value(index);
            assert_eq!(RATES.index(rate), index);
            assert!(rate > RATES.value(index - 1));
            assert_eq!(format!("{rate:.3e}").parse(), Ok(rate));
        }
    }
}
