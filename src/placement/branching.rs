//! Branch and bound over the services' layouts, for a problem that is small enough to solve often.
//!
//! Shadow prices treat a service as if it could mix its layouts. Fixing them one at a time raises the
//! bound, and tries combinations that no single service would move to by itself.

use rayon::prelude::*;

use super::problem::Problem;
use super::schedule::Placement;
use super::{Effort, Solved, is_near, solve};

/// Service-hours, over all the problems that are solved.
const WORK: usize = 1_500;
const MOST_PROBLEMS: usize = 32;

/// The places among their offers of the first few choices, and a bound on all that follows.
struct Node {
    fixed: Vec<usize>,
    bound: f64,
}

/// Each service and GPU type that has a choice, those that hold the most GPUs first.
fn choices(problem: &Problem, best: &Placement) -> Vec<(usize, usize)> {
    let mut all = Vec::new();
    for (place, (service, schedule)) in problem.services.iter().zip(&best.schedules).enumerate() {
        let mut usage = vec![vec![0.0; problem.hours]; problem.types()];
        schedule.count(service, &mut usage, 1.0);
        let worth = |gpu: usize| usage[gpu].iter().sum::<f64>() * problem.typical_price(gpu);
        let whole: f64 = (0..problem.types()).map(worth).sum();
        let open = (0..problem.types()).filter(|&gpu| service.replicas[gpu].len() > 1);
        all.extend(open.map(|gpu| (worth(gpu) + whole / 4.0, place, gpu)));
    }
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    Vec::from_iter(all.into_iter().map(|(_, place, gpu)| (place, gpu)))
}

fn solve_fixed(problem: &Problem, choices: &[(usize, usize)], fixed: &[usize]) -> Option<Solved> {
    let mut narrowed = problem.clone();
    for (&(service, gpu), &place) in choices.iter().zip(fixed) {
        let offered = &mut narrowed.services[service].replicas[gpu];
        *offered = vec![offered.swap_remove(place)];
    }
    // A layout that is too large for a service's own limit leaves the parent's bound.
    (narrowed
        .services
        .iter()
        .all(|own| own.fewest_gpus() <= Some(own.most_gpus)))
    .then_some(())?;
    let Solved { placement, bound } = solve(&narrowed, Effort::BRANCH, None);
    let mut schedules = placement.schedules;
    for (&(service, gpu), &place) in choices.iter().zip(fixed) {
        schedules[service].choice[gpu] = place;
    }
    let placement = Placement::new(problem, schedules);
    Some(Solved { placement, bound })
}

pub fn improve(problem: &Problem, root: Solved) -> Solved {
    let (mut best, choices) = (root.placement.clone(), choices(problem, &root.placement));
    let mut open = vec![Node {
        fixed: Vec::new(),
        bound: root.bound,
    }];
    let mut left = (WORK / (problem.hours * problem.services.len())).min(MOST_PROBLEMS);
    // The last node has the lowest bound.
    while let Some(node) = open.last().filter(|node| !is_near(&best, node.bound))
        && let Some(&(service, gpu)) = choices.get(node.fixed.len())
        && let offered = problem.services[service].replicas[gpu].len()
        && offered <= left
    {
        let child = |place: usize| {
            let fixed = [&node.fixed[..], &[place]].concat();
            let solved = solve_fixed(problem, &choices, &fixed);
            let bound = solved
                .as_ref()
                .map_or(node.bound, |own| own.bound.max(node.bound));
            (Node { fixed, bound }, solved)
        };
        let children: Vec<_> = (0..offered).into_par_iter().map(child).collect();
        left -= offered;
        open.pop();
        for (node, solved) in children {
            open.push(node);
            best = solved
                .map(|own| own.placement)
                .filter(|own| own.beats(&best))
                .unwrap_or(best);
        }
        open.sort_by(|a, b| b.bound.total_cmp(&a.bound));
    }
    Solved {
        bound: open.iter().map(|node| node.bound).fold(best.cost, f64::min),
        placement: best,
    }
}
