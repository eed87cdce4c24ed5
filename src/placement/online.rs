//! The cheapest schedule of one online service near a known one, by dynamic programming.

use super::layouts::Layouts;
use super::problem::{Counts, MAX_TYPES, Problem};

/// The hours wrap around, so a path runs on for so many at either end, which are then dropped.
const MARGIN: usize = 6;
/// Paths try moves of several sizes, by turns.
const REACHES: [u32; 4] = [4, 8, 16, 40];

/// Counts that carry the rate of an hour and lie near those of `known` then, an hour before or an
/// hour later; and those on one GPU type alone. A far move takes one replica in `reach`.
pub fn nearby(
    problem: &Problem,
    layouts: &Layouts,
    known: &[Counts],
    hour: usize,
    rate: f64,
    reach: u32,
) -> Vec<Counts> {
    let mut all = Vec::new();
    for &filler in &layouts.replicas {
        let mut fill = |counts| all.push(layouts.filled(counts, filler, rate));
        let own = known[hour];
        [
            [0; MAX_TYPES],
            known[problem.before(hour)],
            own,
            known[problem.after(hour)],
        ]
        .into_iter()
        .for_each(&mut fill);
        for &(gpu, _) in layouts.replicas.iter().filter(|(gpu, _)| *gpu != filler.0) {
            let far = 2.max(own[gpu].max(own[filler.0]) / reach);
            let fewer = [1, far, u32::MAX].map(|step| own[gpu].saturating_sub(step));
            let more = [1, far].map(|step| own[gpu] + step);
            let more = more.into_iter().filter(|_| own[filler.0] > 0);
            for count in fewer.into_iter().filter(|_| own[gpu] > 0).chain(more) {
                let mut moved = own;
                moved[gpu] = count;
                fill(moved);
            }
        }
    }
    all.sort_unstable();
    all.dedup();
    let most = u64::from(layouts.service.most_gpus);
    all.retain(|counts| layouts.gpus(counts) <= most && layouts.is_minimal(counts, rate));
    all
}

/// The counts of one hour, with what their GPUs of each type cost then and an hour earlier.
struct States {
    counts: Vec<Counts>,
    now: Vec<f64>,
    earlier: Vec<f64>,
}

/// The replicas to serve with in each hour. The seam of the path falls at `first`, and `charge` is
/// for a type, an hour and so many GPUs.
pub fn schedule(
    problem: &Problem,
    layouts: &Layouts,
    rates: &[f64],
    known: &[Counts],
    charge: impl Fn(usize, usize, f64) -> f64,
    first: usize,
) -> Option<Vec<Counts>> {
    let (hours, types) = (problem.hours, layouts.replicas.len());
    let states = |hour: usize| {
        let counts = nearby(
            problem,
            layouts,
            known,
            hour,
            rates[hour],
            REACHES[first % REACHES.len()],
        );
        let costs = |hour: usize| {
            let mut costs = Vec::with_capacity(counts.len() * types);
            for counts in &counts {
                let each = layouts.replicas.iter();
                costs.extend(each.map(|&(gpu, replica)| {
                    charge(gpu, hour, f64::from(counts[gpu]) * f64::from(replica.gpus))
                }));
            }
            costs
        };
        let (now, earlier) = (costs(hour), costs(problem.before(hour)));
        (!counts.is_empty()).then_some(States {
            counts,
            now,
            earlier,
        })
    };
    let states = (0..hours).map(states).collect::<Option<Vec<_>>>()?;
    let path = Vec::from_iter((first..first + hours + 2 * MARGIN).map(|hour| hour % hours));
    let mut totals = vec![0.0; states[path[0]].counts.len()];
    let mut came_from = Vec::new();
    for pair in path.windows(2) {
        let (from, to) = (&states[pair[0]], &states[pair[1]]);
        // An hour pays for its own replicas or for the next hour's, whichever are more.
        let cheapest_way = |next: &[f64]| {
            let mut best = (f64::INFINITY, 0);
            for (place, (total, own)) in totals.iter().zip(from.now.chunks_exact(types)).enumerate()
            {
                let held = own
                    .iter()
                    .zip(next)
                    .map(|(&own, &next)| if own > next { own } else { next });
                let total = total + held.sum::<f64>();
                if total < best.0 {
                    best = (total, place);
                }
            }
            best
        };
        let (longer, ways): (Vec<f64>, Vec<usize>) =
            to.earlier.chunks_exact(types).map(cheapest_way).unzip();
        totals = longer;
        came_from.push(ways);
    }
    let mut place = (0..totals.len()).min_by(|&a, &b| totals[a].total_cmp(&totals[b]))?;
    let mut serving = known.to_vec();
    for (step, ways) in came_from.iter().enumerate().skip(MARGIN).rev() {
        place = ways[place];
        serving[path[step]] = states[path[step]].counts[place];
    }
    Some(serving)
}
