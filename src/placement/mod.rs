//! Places replicas on GPUs hour by hour at the least cost. Sees only capacities and prices.
//!
//! The whole integer program is too large to solve for a week, but services meet only in the
//! inventory. Given a shadow price for each GPU type and hour, each can be scheduled alone, which
//! gives a lower bound and a first placement. The integer program then improves a few hours at a
//! time, or all of them in a small case. docs/internals/placement.md has the formulation.

mod batch;
mod bound;
mod branching;
mod columns;
mod covers;
mod improve;
mod lattice;
mod layouts;
mod online;
mod prices;
mod problem;
mod program;
mod repricing;
mod schedule;
mod splice;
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
    /// Of the second ascent.
    rounds: usize,
    reheats: usize,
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
        rounds: 8,
        reheats: 8,
        branches: true,
        wants_free: false,
    };
    pub const QUICK: Self = Self {
        price_steps: 60,
        sweeps: 12,
        restarts: 1,
        programs: 0,
        counts_starts: false,
        rounds: 0,
        reheats: 0,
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

    /// On a large problem the first ascent only starts the second. Many services smooth the prices
    /// and leave little to splice, so they take fewer rounds and reheats.
    fn suited_to(self, problem: &Problem) -> Self {
        // These three are in service-hours.
        const SMALL: usize = 300;
        const ALL_ROUNDS: usize = 70_000;
        const ALL_REHEATS: usize = 14_000;
        const FEWEST_ROUNDS: usize = 4;
        let size = problem.hours * problem.services.len();
        if self.rounds == 0 || !repricing::suits(problem) {
            return Self { rounds: 0, ..self };
        }
        if size <= SMALL {
            return self;
        }
        Self {
            price_steps: 30,
            restarts: 1,
            counts_starts: false,
            rounds: self.rounds.min((ALL_ROUNDS / size).max(FEWEST_ROUNDS)),
            reheats: self.reheats.min(ALL_REHEATS / size),
            ..self
        }
    }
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
    let effort = effort.suited_to(problem);
    let ascent = prices::ascend(problem, effort.price_steps);
    let (prices, mut bound) = (&ascent.prices, ascent.bound);
    let mut improver = Improver::new(problem, prices, &ascent.choices, known);
    if effort.wants_free && bound > 0.0 {
        let placement = improver.best;
        return Solved { placement, bound };
    }
    for restart in 0..effort.restarts {
        improver.tighten(prices, effort.sweeps, effort.wants_free);
        if restart == 0 && effort.counts_starts && !is_near(&improver.best, bound) {
            bound = bound.max(starts::bound(problem, prices, &ascent.splits));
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
            None => bound = close_gap(problem, effort, &ascent, &mut improver, bound),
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

/// For a problem that is too large to solve whole. Returns the bound, raised if it could be.
fn close_gap(
    problem: &Problem,
    effort: Effort,
    ascent: &Ascent,
    improver: &mut Improver,
    mut bound: f64,
) -> f64 {
    let is_enough = |bound| is_near(&improver.best, bound);
    // A fleet that does not fit has no cost to bound.
    if effort.rounds > 0
        && improver.best.excess == 0
        && !is_enough(bound)
        && let Some((higher, prices)) = repricing::ascend(problem, ascent, effort.rounds, is_enough)
    {
        bound = bound.max(higher);
        if !is_near(&improver.best, bound) {
            improver.tighten(&prices, effort.sweeps, false);
        }
        for _ in 0..effort.reheats {
            if !is_near(&improver.best, bound) {
                improver.reheat(&prices);
            }
        }
    }
    for _ in 0..effort.programs {
        if !is_near(&improver.best, bound) {
            improver.solve_stretch();
        }
    }
    bound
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
