//! The schedule of one batch service, built from the cheapest runs of hours.

use super::improve::Charges;
use super::layouts::{Layouts, ROUNDING};
use super::problem::{Counts, MAX_TYPES, Problem, Window};

/// A large volume is placed several replicas at a time: this share of those that it needs.
const GRAIN: f64 = 0.2;

/// Replicas to add on one GPU type, from one of a window's hours to another.
struct Run {
    /// For each unit of volume that is still wanted.
    price: f64,
    gpu: usize,
    replicas: u32,
    first: usize,
    last: usize,
    volume: f64,
}

/// The replicas to serve with in each hour; nothing if the service's own limit leaves too few.
pub fn schedule(
    problem: &Problem,
    layouts: &Layouts,
    windows: &[Window],
    charges: &Charges,
) -> Option<Vec<Counts>> {
    let mut serving = vec![[0; MAX_TYPES]; problem.hours];
    for window in windows {
        let hours = Vec::from_iter(window.each_hour(problem.hours));
        let mut left = window.volume * ROUNDING.sqrt();
        while left > 0.0 {
            let run = cheapest_run(problem, layouts, &serving, &hours, left, charges)?;
            for &hour in &hours[run.first..=run.last] {
                serving[hour][run.gpu] += run.replicas;
            }
            left -= run.volume;
        }
    }
    Some(serving)
}

fn cheapest_run(
    problem: &Problem,
    layouts: &Layouts,
    serving: &[Counts],
    hours: &[usize],
    left: f64,
    charges: &Charges,
) -> Option<Run> {
    let mut best: Option<Run> = None;
    for &(gpu, replica) in &layouts.replicas {
        let (rate, size) = (replica.capacity.lowest(), f64::from(replica.gpus));
        let replicas = ((left / rate / hours.len() as f64 * GRAIN) as u32).max(1);
        // What an hour costs more, with so many more serving in it and in the next.
        let extra = |hour: usize, now: u32, next: u32| {
            let (own, later) = (serving[hour][gpu], serving[problem.after(hour)][gpu]);
            let charge = |held: u32| charges.of(gpu, hour, f64::from(held) * size);
            charge((own + now).max(later + next)) - charge(own.max(later))
        };
        let added = u64::from(replicas) * u64::from(replica.gpus);
        let has_room =
            |hour| layouts.gpus(&serving[hour]) + added <= layouts.service.most_gpus.into();
        let costs = |&hour: &usize| {
            has_room(hour).then(|| (extra(hour, replicas, 0), extra(hour, replicas, replicas)))
        };
        let costs = Vec::from_iter(hours.iter().map(costs));
        for first in 0..hours.len() {
            let mut so_far = extra(problem.before(hours[first]), 0, replicas);
            for (length, (as_last, within)) in (1..).zip(costs[first..].iter().map_while(|c| *c)) {
                let volume = rate * f64::from(replicas) * length as f64;
                let price = (so_far + as_last) / volume.min(left);
                if best.as_ref().is_none_or(|best| price < best.price) {
                    let last = first + length - 1;
                    best = Some(Run {
                        price,
                        gpu,
                        replicas,
                        first,
                        last,
                        volume,
                    });
                }
                so_far += within;
            }
        }
    }
    best
}
