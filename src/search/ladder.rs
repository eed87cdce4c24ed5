//! Whole-numbered rungs for loads and targets, and the search for the rung where a test turns.

use std::ops::RangeInclusive;

/// Values that grow by a fixed ratio, each rounded so that it reads back from text unchanged.
#[derive(Clone, Copy)]
pub struct Ladder {
    foot: f64,
    ratio: f64,
    digits: i32,
    pub top: u32,
}

/// Requests a second, from one in three hours to ten million.
pub const RATES: Ladder = Ladder {
    foot: 1e-4,
    ratio: 1.005,
    digits: 4,
    top: 5_080,
};

/// Milliseconds, from ten microseconds to a day.
pub const LATENCIES: Ladder = Ladder {
    foot: 1e-2,
    ratio: 1.01,
    digits: 3,
    top: 2_300,
};

impl Ladder {
    pub fn value(self, rung: u32) -> f64 {
        let exact = self.foot * self.ratio.powf(f64::from(rung));
        let decimals = self.digits - 1 - exact.log10().floor() as i32;
        let scale = 10_f64.powi(decimals.abs());
        if decimals > 0 {
            (exact * scale).round() / scale
        } else {
            (exact / scale).round() * scale
        }
    }

    /// The highest rung that is no more than `value`, but for its rounding.
    pub fn rung(self, value: f64) -> u32 {
        let rung = (((value / self.foot).ln() / self.ratio.ln()) as u32).min(self.top);
        rung + u32::from(rung < self.top && self.value(rung + 1) <= value)
    }
}

/// Where to start looking for an edge, and how closely.
#[derive(Clone, Copy)]
pub struct Probe {
    pub start: u32,
    /// The first stride; each next one is twice as long.
    pub stride: u32,
    /// The rung found is at most this far from one that fails.
    pub precision: u32,
}

impl Probe {
    pub fn at(start: u32) -> Self {
        Self {
            start,
            stride: 1,
            precision: 1,
        }
    }
}

/// A rung that works while the next above it does not, with what `test` made of it.
pub fn highest<T>(
    rungs: RangeInclusive<u32>,
    probe: Probe,
    mut test: impl FnMut(u32) -> Option<T>,
) -> Option<(u32, T)> {
    let (foot, top) = (i64::from(*rungs.start()), i64::from(*rungs.end()));
    let (mut works, mut fails, mut best) = (foot - 1, top + 1, None);
    let (mut rung, mut stride) = (i64::from(probe.start), i64::from(probe.stride));
    while fails - works
        > if best.is_some() {
            i64::from(probe.precision)
        } else {
            1
        }
    {
        rung = rung.clamp(works + 1, fails - 1);
        match test(rung as u32) {
            Some(result) => (works, best) = (rung, Some((rung as u32, result))),
            None => fails = rung,
        }
        rung = match (works >= foot, fails <= top) {
            (true, true) => works.midpoint(fails),
            (true, false) => works + stride,
            (false, _) => fails - stride,
        };
        stride = stride.saturating_mul(2).min(top + 1);
    }
    best
}

/// A rung that works while the next below it does not.
pub fn lowest<T>(
    rungs: RangeInclusive<u32>,
    probe: Probe,
    mut test: impl FnMut(u32) -> Option<T>,
) -> Option<(u32, T)> {
    let (foot, top) = rungs.into_inner();
    let probe = Probe {
        start: top.saturating_sub(probe.start),
        ..probe
    };
    let (depth, result) = highest(0..=top.checked_sub(foot)?, probe, |depth| test(top - depth))?;
    Some((top - depth, result))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_edge_from_any_start() {
        for edge in 0..=21 {
            for start in 0..=25 {
                let probe = Probe::at(start);
                let high = highest(1..=20, probe, |rung| (rung <= edge).then_some(()));
                assert_eq!(
                    high.map(|found| found.0),
                    (edge >= 1).then_some(edge.min(20))
                );
                let low = lowest(1..=20, probe, |rung| (rung >= edge).then_some(()));
                assert_eq!(
                    low.map(|found| found.0),
                    (edge <= 20).then_some(edge.max(1))
                );
            }
        }
    }

    #[test]
    fn rates_rise_and_have_four_digits() {
        for rung in 1..=RATES.top {
            let rate = RATES.value(rung);
            assert_eq!(RATES.rung(rate), rung);
            assert!(rate > RATES.value(rung - 1));
            assert_eq!(format!("{rate:.3e}").parse(), Ok(rate));
        }
    }
}
