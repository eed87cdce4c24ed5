//! Places replicas on GPUs hour by hour at the least cost. Sees only capacities and prices.
//!
//! The whole integer program is too large to solve for a week, but services meet only in the
//! inventory. Given a shadow price for each GPU type and hour, each can be scheduled alone, which
//! gives a lower bound and a first placement. The integer program then improves a few hours at a
//! time, or all of them in a small case. docs/internals/placement.md has the formulation.

mod batch;
mod bound;
mod branching;
mod covers;
mod improve;
mod layouts;
mod online;
mod prices;
mod problem;
mod program;
mod schedule;
mod starts;
#[cfg(test)]
mod tests;

pub use problem::{Capacity, Inventory, MAX_TYPES, Problem, Replica, Service, Window, Work};
pub use schedule::Placement;

use improve::Improver;
use prices::Ascent;

/// A search stops once it is this near the bound.
const NEAR_ENOUGH: f64 = 0.005;

/// Work is counted in steps and not in seconds, so that every machine finds the same placement.
#[derive(Clone, Copy)]
pub struct Effort {
    price_steps: usize,
    sweeps: usize,
    restarts: usize,
    /// Stretches of hours given to the integer program.
    programs: usize,
    counts_starts: bool,
    branches: bool,
    /// All that is asked is whether a placement can cost nothing.
    wants_free: bool,
}

impl Effort {
    pub const FULL: Self = Self {
        price_steps: 180,
        sweeps: 30,
        restarts: 2,
        programs: 30,
        counts_starts: true,
        branches: true,
        wants_free: false,
    };
    pub const QUICK: Self = Self {
        price_steps: 60,
        sweeps: 12,
        restarts: 1,
        programs: 0,
        counts_starts: false,
        branches: false,
        wants_free: false,
    };
    const BRANCH: Self = Self {
        price_steps: 120,
        sweeps: 20,
        counts_starts: true,
        ..Self::QUICK
    };
    pub const WHETHER_FREE: Self = Self {
        wants_free: true,
        ..Self::QUICK
    };
}

pub struct Solved {
    pub placement: Placement,
    /// No placement costs less.
    pub bound: f64,
}

fn is_near(best: &Placement, bound: f64) -> bool {
    best.excess == 0 && best.cost * (1.0 - NEAR_ENOUGH) <= bound
}

/// Each service must fit within its own `most_gpus` on some one GPU type. `known` is a placement to
/// do no worse than.
pub fn solve(problem: &Problem, effort: Effort, known: Option<Placement>) -> Solved {
    let Ascent {
        prices,
        splits,
        choices,
        mut bound,
    } = prices::ascend(problem, effort.price_steps);
    let mut improver = Improver::new(problem, &prices, &choices, known);
    if effort.wants_free && bound > 0.0 {
        let placement = improver.best;
        return Solved { placement, bound };
    }
    for restart in 0..effort.restarts {
        improver.tighten(&prices, effort.sweeps, effort.wants_free);
        if restart == 0 && effort.counts_starts && !is_near(&improver.best, bound) {
            bound = bound.max(starts::bound(problem, &prices, &splits));
        }
        if is_near(&improver.best, bound) {
            break;
        }
    }
    if improver.best.excess > 0 || improver.best.cost > bound {
        match program::solve_whole(problem, &improver.best) {
            Some((found, proven)) => {
                bound = bound.max(proven);
                found.into_iter().for_each(|found| improver.adopt(found));
            }
            None => {
                for _ in 0..effort.programs {
                    if !is_near(&improver.best, bound) {
                        improver.solve_stretch();
                    }
                }
            }
        }
    }
    let placement = improver.best;
    let solved = Solved {
        bound: bound.min(placement.cost),
        placement,
    };
    if effort.branches {
        branching::improve(problem, solved)
    } else {
        solved
    }
}

/// Makes up for capacities that have fallen a little, which leaves the bound a bound. Nothing if
/// that costs so much that the problem is better solved again.
pub fn mend(problem: &Problem, solved: &Solved) -> Option<Solved> {
    let pairs = solved.placement.schedules.iter().zip(&problem.services);
    let schedules = pairs.map(|(schedule, service)| schedule.topped_up(problem, service));
    let topped_up = Placement::new(problem, schedules.collect());
    let free = vec![vec![0.0; problem.hours]; problem.types()];
    let mut improver = Improver::new(problem, &free, &[], None);
    improver.adopt(topped_up);
    let (placement, bound) = (improver.best, solved.bound);
    let is_near = placement.cost * (1.0 - NEAR_ENOUGH) <= solved.placement.cost;
    (placement.excess == 0 && is_near).then_some(Solved { placement, bound })
}
