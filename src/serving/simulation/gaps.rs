//! Gaps between arrivals, drawn so that a short run has the busy spells of a long one.
//!
//! A run's 99th percentile rests on its few busiest spells, which plain draws leave to luck. So the
//! draws are nudged until, for windows of every size, the times that the windows take lie at the
//! quantiles of their true distribution. This is descriptive sampling at many scales. It halves the
//! noise, as a run four times as long would, and leaves the expected tails where they were.

use std::collections::VecDeque;
use std::f64::consts::TAU;
use std::sync::{Arc, Mutex, PoisonError};

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use statrs::distribution::{ContinuousCDF, Normal};

/// Run lengths that are a multiple of this are matched in full.
pub const GRAIN: usize = 256;
/// A longer run is steady enough with plain draws for the rest.
const MOST_MATCHED: usize = 1 << 18;
const PASSES: usize = 3;
/// Windows of one size start this many times within that size.
const OVERLAP: usize = 4;
/// Neighbours are scaled together, in groups of at least this shape. Within one, chance is untouched.
const GROUP_SHAPE: f64 = 4.0;

/// A search runs the same gaps hundreds of times, so this many of the latest are kept.
const GAPS_KEPT: usize = 1 << 20;

struct Drawn {
    before: ChaCha8Rng,
    shape: f64,
    count: usize,
    gaps: Arc<[f64]>,
    after: ChaCha8Rng,
}

/// As [`matched`], from memory where the same gaps were drawn lately.
pub fn remembered(random: &mut ChaCha8Rng, shape: f64, count: usize) -> Arc<[f64]> {
    static LATEST: Mutex<VecDeque<Drawn>> = Mutex::new(VecDeque::new());
    let latest = || LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    let is_same =
        |drawn: &&Drawn| (drawn.shape, drawn.count) == (shape, count) && drawn.before == *random;
    if let Some(drawn) = latest().iter().find(is_same) {
        *random = drawn.after.clone();
        return drawn.gaps.clone();
    }
    let before = random.clone();
    let gaps: Arc<[f64]> = matched(random, shape, count).into();
    let mut latest = latest();
    latest.push_back(Drawn {
        before,
        shape,
        count,
        gaps: gaps.clone(),
        after: random.clone(),
    });
    while latest
        .iter()
        .map(|drawn| drawn.gaps.len().max(GRAIN))
        .sum::<usize>()
        > GAPS_KEPT
    {
        latest.pop_front();
    }
    gaps
}

/// Up to `count` gamma gaps of scale 1.
fn matched(random: &mut ChaCha8Rng, shape: f64, count: usize) -> Vec<f64> {
    let mut gaps: Vec<f64> = (0..count.min(MOST_MATCHED) / GRAIN * GRAIN)
        .map(|_| gamma(random, shape))
        .collect();
    let group =
        ((GROUP_SHAPE / shape).ceil().clamp(2.0, MOST_MATCHED as f64) as usize).next_power_of_two();
    let drawn: Vec<f64> = gaps
        .chunks_exact(group)
        .map(|gaps| gaps.iter().sum())
        .collect();
    let sizes = (1..)
        .map(|power| 1 << power)
        .take_while(|size| size * OVERLAP <= drawn.len());
    let scales: Vec<_> = sizes
        .map(|size| Scale::new(size, drawn.len(), shape * group as f64))
        .collect();
    let mut groups = drawn.clone();
    for _ in 0..PASSES {
        scales
            .iter()
            .rev()
            .for_each(|scale| scale.nudge(&mut groups));
    }
    for (gaps, (nudged, drawn)) in gaps.chunks_exact_mut(group).zip(groups.iter().zip(drawn)) {
        gaps.iter_mut().for_each(|gap| *gap *= nudged / drawn);
    }
    gaps
}

/// The windows of one size. They wrap around the end of the run.
struct Scale {
    /// Groups from one window's start to the next, and such cells in a window.
    cell: usize,
    cells: usize,
    /// What the windows should take, shortest first.
    quantiles: Vec<f64>,
}

impl Scale {
    fn new(size: usize, groups: usize, group_shape: f64) -> Self {
        let cell = (size / OVERLAP).max(1);
        let (count, shape) = (groups / cell, group_shape * size as f64);
        // By Wilson and Hilferty, the cube root of a gamma variable is nearly normal.
        let quantile = |place: usize| {
            let normal = Normal::standard().inverse_cdf((place as f64 + 0.5) / count as f64);
            shape * (1.0 - 1.0 / (9.0 * shape) + normal / (9.0 * shape).sqrt()).powi(3)
        };
        Self {
            cell,
            cells: size / cell,
            quantiles: (0..count).map(quantile).collect(),
        }
    }

    /// Scales each cell by the mean of what the windows over it ask for.
    fn nudge(&self, groups: &mut [f64]) {
        let mut cells: Vec<f64> = groups
            .chunks_exact(self.cell)
            .map(|cell| cell.iter().sum())
            .collect();
        cells.extend_from_within(..self.cells - 1);
        let mut windows: Vec<f64> = cells
            .windows(self.cells)
            .map(|window| window.iter().sum())
            .collect();
        let mut order: Vec<usize> = (0..windows.len()).collect();
        order.sort_unstable_by_key(|&start| windows[start].to_bits());
        for (start, quantile) in order.into_iter().zip(&self.quantiles) {
            windows[start] = quantile / windows[start];
        }
        windows.rotate_right(self.cells - 1);
        windows.extend_from_within(..self.cells - 1);
        for (cell, factors) in groups
            .chunks_exact_mut(self.cell)
            .zip(windows.windows(self.cells))
        {
            let factor = factors.iter().sum::<f64>() / self.cells as f64;
            cell.iter_mut().for_each(|group| *group *= factor);
        }
    }
}

/// Of scale 1, by Marsaglia and Tsang's method.
pub fn gamma(random: &mut ChaCha8Rng, shape: f64) -> f64 {
    let uniform = |random: &mut ChaCha8Rng| 1.0 - random.random::<f64>();
    if shape == 1.0 {
        return -uniform(random).ln();
    }
    if shape < 1.0 {
        return gamma(random, shape + 1.0) * uniform(random).powf(1.0 / shape);
    }
    let centre = shape - 1.0 / 3.0;
    loop {
        let normal = (-2.0 * uniform(random).ln()).sqrt() * (TAU * uniform(random)).cos();
        let cube = (1.0 + normal / (9.0 * centre).sqrt()).powi(3);
        if cube > 0.0
            && uniform(random).ln() <= normal * normal / 2.0 + centre * (1.0 - cube + cube.ln())
        {
            return centre * cube;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use statrs::statistics::{Data, OrderStatistics, Statistics};

    use super::*;

    /// The 99th percentile of the wait for a server that is busy 80% of the time, in mean gaps.
    fn tail_wait(gaps: &[f64]) -> f64 {
        let waits = gaps.iter().scan(0.0, |wait, gap| {
            *wait = f64::max(*wait + 0.8 - gap, 0.0);
            Some(*wait)
        });
        Data::new(waits.collect::<Vec<_>>()).percentile(99)
    }

    #[test]
    fn gaps_keep_their_mean_and_variance() {
        for shape in [0.05, 0.5, 1.0, 30.0] {
            let gaps = matched(&mut ChaCha8Rng::seed_from_u64(1), shape, 32_768);
            assert!((gaps.iter().mean() / shape - 1.0).abs() < 0.005, "{shape}");
            assert!(
                (gaps.iter().variance() / shape - 1.0).abs() < 0.1,
                "{shape}"
            );
        }
    }

    #[test]
    fn remembered_gaps_are_those_that_would_be_drawn() {
        for (seed, shape) in [(1, 1.0), (2, 1.0), (1, 2.0), (1, 1.0)] {
            let [mut one, mut other] = [seed; 2].map(ChaCha8Rng::seed_from_u64);
            assert_eq!(
                *remembered(&mut one, shape, 512),
                matched(&mut other, shape, 512)
            );
            assert_eq!(one, other);
        }
    }

    #[test]
    fn matching_steadies_a_tail_without_moving_it() {
        let runs = |draw: fn(&mut ChaCha8Rng) -> Vec<f64>| -> Vec<f64> {
            (0..60)
                .map(|seed| tail_wait(&draw(&mut ChaCha8Rng::seed_from_u64(seed))))
                .collect()
        };
        let plain = runs(|random| (0..4096).map(|_| gamma(random, 1.0)).collect());
        let steadied = runs(|random| matched(random, 1.0, 4096));
        assert!(steadied.iter().std_dev() < plain.iter().std_dev() / 2.0);
        // M/D/1 at this load has a 99th percentile of 10.36 service times.
        assert!((steadied.mean() / (10.36 * 0.8) - 1.0).abs() < 0.05);
    }
}
