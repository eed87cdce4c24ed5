//! The knots that every curve is sampled on, so that curves add slot by slot.

use super::op::{Driver, RankSize};
use crate::tables::Size;

/// Pairs such as 128 and 129 bracket the tile steps of matrix kernels.
const TOKENS: &[f64] = &[
    1., 2., 3., 4., 5., 6., 7., 8., 9., 12., 16., 17., 24., 32., 33., 40., 48., 56., 64., 65., 80.,
    96., 97., 112., 128., 129., 160., 192., 193., 224., 256., 257., 320., 384., 385., 448., 512.,
    513., 640., 768., 769., 1024., 1025., 1280., 1536., 2048., 2049., 3072., 4096., 6144., 8192.,
    12288., 16384., 32768., 65536., 131072., 524288., 2097152.,
];
const SEQUENCES: &[f64] = &[
    1., 2., 4., 8., 16., 32., 64., 128., 256., 512., 1024., 2048., 8192.,
];
const LENGTHS: &[f64] = &[
    1., 16., 64., 128., 256., 512., 1024., 1536., 2048., 3072., 4096., 6144., 8192., 12288.,
    16384., 24576., 32768., 65536., 131072., 524288., 2097152.,
];

static TOKEN_AXIS: Axis = Axis::new(TOKENS);
static SEQUENCE_AXIS: Axis = Axis::new(SEQUENCES);
static LENGTH_AXIS: Axis = Axis::new(LENGTHS);

/// Knots from 1 up, indexed by a value's exponent and first three binary digits: a search spends
/// much of its time finding knots, and this is faster than bisection.
struct Axis {
    knots: &'static [f64],
    above_bucket: [u8; 256],
}

impl Axis {
    const BUCKET_SHIFT: u32 = f64::MANTISSA_DIGITS - 4;

    const fn new(knots: &'static [f64]) -> Self {
        let mut above_bucket = [0; 256];
        let (mut bucket, mut above) = (0, 0);
        while bucket < above_bucket.len() {
            let least = f64::from_bits(1_f64.to_bits() + ((bucket as u64) << Self::BUCKET_SHIFT));
            while above < knots.len() - 1 && knots[above] <= least {
                above += 1;
            }
            above_bucket[bucket] = above as u8;
            bucket += 1;
        }
        Self {
            knots,
            above_bucket,
        }
    }

    /// For a value between the first knot and the last.
    #[inline]
    fn first_above(&self, value: f64) -> usize {
        let bucket = (value.to_bits().wrapping_sub(1_f64.to_bits()) >> Self::BUCKET_SHIFT) as u8;
        let mut above = usize::from(self.above_bucket[usize::from(bucket)]);
        while self.knots[above] <= value {
            above += 1;
        }
        above
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grid {
    Tokens,
    SequencesByLength,
}

impl Grid {
    pub fn of(driver: Driver) -> Self {
        use RankSize::{DecodingQueries, DecodingSequences, PrefillChunks};
        match driver {
            Driver::Rank(DecodingSequences | PrefillChunks | DecodingQueries) => {
                Self::SequencesByLength
            }
            _ => Self::Tokens,
        }
    }

    pub fn sizes(self) -> Vec<Size> {
        let (counts, lengths) = self.axes();
        let row = |&count| lengths.iter().map(move |&length| Size { count, length });
        counts.iter().flat_map(row).collect()
    }

    fn axes(self) -> (&'static [f64], &'static [f64]) {
        match self {
            Self::Tokens => (TOKENS, &[1.0]),
            Self::SequencesByLength => (SEQUENCES, LENGTHS),
        }
    }

    /// For each knot, the least value at any knot that is as large on every axis.
    pub fn lower_envelope(self, values: &[f64]) -> Vec<f64> {
        let width = self.axes().1.len();
        let mut least = values.to_vec();
        for at in (0..least.len()).rev() {
            if at % width + 1 < width {
                least[at] = least[at].min(least[at + 1]);
            }
            if at + width < least.len() {
                least[at] = least[at].min(least[at + width]);
            }
        }
        least
    }
}

/// A place on a grid: `N` knots, each with its weight.
#[derive(Clone, Copy, Debug)]
pub struct Point<const N: usize>(pub [(usize, f64); N]);

impl Point<2> {
    #[inline]
    pub fn of_tokens(tokens: f64) -> Self {
        Self::between(&TOKEN_AXIS, tokens)
    }

    /// No work takes no time; past the last knot, time grows in proportion.
    #[inline(always)]
    fn between(axis: &Axis, value: f64) -> Self {
        let knots = axis.knots;
        let last = knots.len() - 1;
        if value <= knots[0] {
            return Self([(0, if value > 0.0 { 1.0 } else { 0.0 }), (0, 0.0)]);
        }
        if value >= knots[last] {
            return Self([(last, value / knots[last]), (last, 0.0)]);
        }
        let above = axis.first_above(value);
        let along = (value - knots[above - 1]) / (knots[above] - knots[above - 1]);
        Self([(above - 1, 1.0 - along), (above, along)])
    }
}

impl Point<4> {
    #[inline]
    pub fn of_sequences(sequences: f64, length: f64) -> Self {
        let rows = Point::between(&SEQUENCE_AXIS, sequences).0;
        let columns = Point::between(&LENGTH_AXIS, length.max(1.0)).0;
        Self(std::array::from_fn(|corner| {
            let (row, column) = (rows[corner / 2], columns[corner % 2]);
            (row.0 * LENGTHS.len() + column.0, row.1 * column.1)
        }))
    }
}

impl<const N: usize> Point<N> {
    #[inline]
    pub fn read(&self, values: &[f64]) -> f64 {
        self.0.iter().map(|&(at, weight)| values[at] * weight).sum()
    }

    pub fn is_knot(&self) -> bool {
        self.0.iter().any(|&(_, weight)| weight == 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_finds_what_bisection_does() {
        for axis in [&TOKEN_AXIS, &SEQUENCE_AXIS, &LENGTH_AXIS] {
            for pair in axis.knots.windows(2) {
                for value in [pair[0], pair[0].midpoint(pair[1]), pair[1].next_down()] {
                    assert_eq!(
                        axis.first_above(value),
                        axis.knots.partition_point(|&knot| knot <= value)
                    );
                }
            }
        }
    }
}
