//! Takes into one placement the stretches of hours in which another is cheaper.
//!
//! A week is long, so a sweep that is worse on the whole is mostly better somewhere.

use super::layouts::{Layouts, ROUNDING};
use super::problem::{Problem, Work};
use super::schedule::{Placement, Schedule};

const LONGEST_STRETCH: usize = 30;
/// In dollars. A GPU that is not to be had outweighs any saving.
const LEAST_SAVING: f64 = 1e-6;
const UNAVAILABLE: f64 = 1e6;

/// Nothing if no stretch of `other` makes `own` better.
pub fn splice(problem: &Problem, own: &Placement, other: &Placement) -> Option<Placement> {
    let mut pairs = own.schedules.iter().zip(&other.schedules);
    pairs.all(|(a, b)| a.choice == b.choice).then_some(())?;
    let mut best = None;
    let mut taken = vec![false; problem.hours];
    for hours in savings(problem, own, other) {
        let around = (hours.start + problem.hours - 1..=hours.end + problem.hours)
            .map(|hour| hour % problem.hours);
        if around.clone().any(|hour| taken[hour]) {
            continue;
        }
        around.for_each(|hour| taken[hour] = true);
        let own = best.as_ref().unwrap_or(own);
        let spliced = |(own, other): (&Schedule, &Schedule)| {
            let mut serving = own.serving.clone();
            for hour in hours.clone().map(|hour| hour % problem.hours) {
                serving[hour] = other.serving[hour];
            }
            Schedule::new(own.choice, serving)
        };
        let schedules = own.schedules.iter().zip(&other.schedules).map(spliced);
        let found = Placement::new(problem, schedules.collect());
        let mut pairs = found.schedules.iter().zip(&problem.services);
        if found.beats(own) && pairs.all(|(schedule, service)| schedule.serves(service)) {
            best = Some(found);
        }
    }
    best
}

/// The stretches that leave no batch short and seem to save something, the most first. A seam may
/// cost more than it seems, as no replica is stopped for a single hour.
fn savings(problem: &Problem, own: &Placement, other: &Placement) -> Vec<std::ops::Range<usize>> {
    let services = problem.services.iter().zip(&own.schedules);
    let layouts = Vec::from_iter(services.map(|(service, own)| Layouts::new(service, own.choice)));
    // What an hour of `now` costs more than in `own`, if `next` follows it.
    let extra = |now: &Placement, next: &Placement| {
        let of = |hour: usize| {
            let mut usage = Vec::from_iter(now.usage.iter().map(|used| used[hour]));
            for ((layouts, now), next) in layouts.iter().zip(&now.schedules).zip(&next.schedules) {
                let (serving, later) = (&now.serving[hour], &next.serving[problem.after(hour)]);
                for &(gpu, replica) in &layouts.replicas {
                    let kept = now.held[hour][gpu].min(next.held[hour][gpu]);
                    let held = serving[gpu].max(later[gpu]).max(kept);
                    usage[gpu] += (f64::from(held) - f64::from(now.held[hour][gpu]))
                        * f64::from(replica.gpus);
                }
            }
            let dearer = |(gpu, kind): (usize, &super::Inventory)| {
                let rented =
                    |used: f64| (used - f64::from(kind.owned) - own.reserved[gpu]).max(0.0);
                (rented(usage[gpu]) - rented(own.usage[gpu][hour]))
                    * kind.on_demand.unwrap_or(UNAVAILABLE)
            };
            problem
                .inventory
                .iter()
                .enumerate()
                .map(dearer)
                .sum::<f64>()
        };
        Vec::from_iter((0..problem.hours).map(of))
    };
    let (entering, within, leaving) = (extra(own, other), extra(other, other), extra(other, own));
    let (surpluses, changes) = volumes(problem, &layouts, own, other);
    let mut all = Vec::new();
    for first in 0..problem.hours {
        let (mut so_far, mut surpluses, mut short) =
            (entering[problem.before(first)], surpluses.clone(), 0);
        for last in first..first + LONGEST_STRETCH.min(problem.hours - 1) {
            let hour = last % problem.hours;
            for &(window, change) in &changes[hour] {
                short -= i32::from(surpluses[window] < 0.0);
                surpluses[window] += change;
                short += i32::from(surpluses[window] < 0.0);
            }
            if short == 0 && so_far + leaving[hour] < -LEAST_SAVING {
                all.push((so_far + leaving[hour], first..last + 1));
            }
            so_far += within[hour];
        }
    }
    all.sort_by(|(a, first), (b, second)| a.total_cmp(b).then(first.len().cmp(&second.len())));
    Vec::from_iter(all.into_iter().map(|(_, hours)| hours))
}

/// What `own` serves beyond the volume of each window, and by hour what `other` serves more in each.
fn volumes(
    problem: &Problem,
    layouts: &[Layouts],
    own: &Placement,
    other: &Placement,
) -> (Vec<f64>, Vec<Vec<(usize, f64)>>) {
    let (mut surpluses, mut changes) = (Vec::new(), vec![Vec::new(); problem.hours]);
    for ((layouts, own), other) in layouts.iter().zip(&own.schedules).zip(&other.schedules) {
        let Work::Batch(windows) = &layouts.service.work else {
            continue;
        };
        for window in windows {
            let mut surplus = -window.volume * ROUNDING;
            for hour in window.each_hour(problem.hours) {
                let served = layouts.carried(&own.serving[hour]);
                surplus += served;
                changes[hour].push((
                    surpluses.len(),
                    layouts.carried(&other.serving[hour]) - served,
                ));
            }
            surpluses.push(surplus);
        }
    }
    (surpluses, changes)
}
