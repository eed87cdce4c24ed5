//! Cutting a deployment into equal slices, of which one is simulated.

use crate::limits;
use crate::serving::{Load, System, Traffic};

/// A slice of a large fleet keeps at least this many of everything, so rounding is within 0.4%.
const FEWEST_IN_A_SLICE: u32 = 128;
/// Up to twice this many workers are never rounded.
const WORKERS_IN_A_SLICE: u32 = 256;

pub fn greatest_common_divisor(a: u32, b: u32) -> u32 {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}

/// The most equal parts that the workers and all these counts divide into.
pub fn slices(system: &System, counts: &[u32]) -> u32 {
    let prefill = system.prefill.map(|(station, _)| station.workers);
    counts
        .iter()
        .copied()
        .chain(prefill)
        .fold(system.decode.workers, greatest_common_divisor)
}

/// Whether a slice can be held, when so many requests are in flight in the whole.
pub fn fits(system: &System, slices: u32, in_flight: f64) -> bool {
    let stations = system
        .prefill
        .iter()
        .map(|(station, _)| station)
        .chain([&system.decode]);
    let ranks: f64 = stations
        .map(|station| f64::from(station.workers) * f64::from(station.policy.ranks))
        .sum();
    (ranks + in_flight) / f64::from(slices) <= f64::from(limits::SIMULATED_AT_ONCE)
}

/// Gives the counts of a large fleet a common factor, if they have no better one.
pub fn rounded<'a>(
    system: &System<'a>,
    traffic: &Traffic,
    mut load: Load,
) -> (System<'a>, Traffic, Load) {
    let (mut system, mut traffic) = (*system, traffic.clone());
    let prefill = system
        .prefill
        .as_mut()
        .map(|(station, _)| &mut station.workers);
    let mut counts: Vec<&mut u32> = prefill
        .into_iter()
        .chain([&mut system.decode.workers])
        .collect();
    let wanted = counts
        .iter()
        .map(|workers| **workers / WORKERS_IN_A_SLICE)
        .max()
        .unwrap_or(0);
    counts.extend(&mut traffic.requests);
    if let Load::Concurrency(users) = &mut load {
        counts.push(users);
    }
    let factor = counts
        .iter()
        .map(|count| **count / FEWEST_IN_A_SLICE)
        .fold(wanted, u32::min);
    if factor
        > counts
            .iter()
            .map(|count| **count)
            .fold(0, greatest_common_divisor)
    {
        for count in counts {
            *count = count.saturating_add(factor / 2) / factor * factor;
        }
    }
    (system, traffic, load)
}
