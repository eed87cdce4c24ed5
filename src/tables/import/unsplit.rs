//! Finds expert layers whose rows with EP also computed the other ranks' experts.

use std::collections::{BTreeMap, BTreeSet};

use super::clean::Sample;
use crate::tables::kernel::Shape;

/// From here on a layer is bound by arithmetic, which EP divides.
const MANY_TOKENS: u32 = 4096;
const WIDE_EP: u32 = 8;
/// Of the time without EP. A sound layer takes 0.2 to 0.3 of it at that width.
const MOST_SHARE: f32 = 0.6;

/// Returns how many rows it dropped.
pub fn drop_unsplit(series: &mut Vec<(Shape, Vec<Sample>)>) -> usize {
    let largest = |samples: &[Sample]| samples.iter().copied().max_by_key(|sample| sample.count);
    let largest: BTreeMap<Shape, Sample> = (series.iter())
        .filter_map(|(shape, samples)| Some((*shape, largest(samples)?)))
        .collect();
    let unsplit = |(&[hidden, width, experts, top_k, tp, ep], split): (&Shape, &Sample)| {
        let whole = largest.get(&[hidden, width, experts, top_k, tp, 1])?;
        // With TP too, a GPU's share is so small that routing takes most of the time.
        let is_telling = tp == 1 && ep == WIDE_EP && split.count >= MANY_TOKENS;
        let is_slow = split.count == whole.count && split.seconds > MOST_SHARE * whole.seconds;
        (is_telling && is_slow).then_some([hidden, width, experts, top_k])
    };
    let layers = BTreeSet::from_iter(largest.iter().filter_map(unsplit));
    let is_faulty = |(shape, _): &mut (Shape, _)| shape[5] > 1 && layers.contains(&shape[..4]);
    series
        .extract_if(.., is_faulty)
        .map(|(_, samples)| samples.len())
        .sum()
}
