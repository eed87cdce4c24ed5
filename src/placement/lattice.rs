//! A bound on what one online service pays at given prices, by a shortest path through its counts.
//!
//! A state counts the replicas of every type but one, whose replicas fill up the rate. An hour holds
//! the more of two states, which it pays for on the way from one down to what both share and up to
//! the other. So two passes over the states stand for every pair of them.

use rustc_hash::FxHashMap;

use super::bound::Prices;
use super::layouts::{Layouts, ROUNDING};
use super::problem::{Counts, MAX_TYPES, Problem, Replica};

/// The fillers that an hour holds are at least any blend of its own and the next hour's. Each state
/// takes the best of these.
const BLENDS: [f32; 4] = [0.0, 0.36, 0.64, 1.0];
/// Prices are rounded down to whole units, of which the dearest hour has so many. Sums of a few such
/// hours are exact in an `f32`.
const UNITS: f64 = (1 << 22) as f64;
/// The hours wrap around, so a path starts so many early, to learn what its first state costs.
const LEAD_HOURS: usize = 24;

type Blended = [f32; BLENDS.len()];
/// A replica, after its type of GPU.
type OnType<'p> = (usize, &'p Replica);

pub struct Lattice<'p> {
    problem: &'p Problem,
    counted: Vec<OnType<'p>>,
    filler: OnType<'p>,
    most: Counts,
    most_fillers: u32,
    /// The rest are by state, in the order of this: the rate carried without fillers.
    carried: Vec<f64>,
    /// The spares that are left for the fillers to be.
    spares: Vec<f32>,
    /// For each counted type: its replicas, and the state with one fewer, or itself if it has none.
    counts: Vec<f32>,
    fewer: Vec<u32>,
    /// No state from here on is of use at this rate or below.
    useless_to: Vec<f64>,
}

pub struct Path {
    /// No schedule costs less.
    pub bound: f64,
    /// One that costs about that.
    pub serving: Vec<Counts>,
}

/// What the states that are of use in an hour have cost by its start, and the fillers that they need.
struct Stage {
    totals: Vec<f32>,
    fillers: Vec<f32>,
}

/// The types that a state counts, and the one that fills up. With spares that must be the smallest
/// replica, which is the last to be lost. Otherwise it is the cheapest GPU, which a blend errs least on.
fn roles<'p>(problem: &Problem, layouts: &Layouts<'p>) -> (Vec<OnType<'p>>, Option<OnType<'p>>) {
    let mut counted = layouts.replicas.clone();
    if layouts.service.spares == 0 {
        counted.sort_by(|a, b| (problem.typical_price(b.0)).total_cmp(&problem.typical_price(a.0)));
    }
    let filler = counted.pop();
    (counted, filler)
}

/// Every count on some types that has no replica too many for the peak, unless there are more than
/// `room`. Each follows those with fewer.
fn states(
    problem: &Problem,
    layouts: &Layouts,
    counted: &[OnType],
    room: usize,
) -> Option<Vec<Counts>> {
    let peak = layouts.service.work.peak();
    let most = layouts.most(problem, peak);
    let mut all = vec![[0; MAX_TYPES]];
    for &(gpu, _) in counted {
        for mut counts in std::mem::take(&mut all) {
            while counts[gpu] <= most[gpu] && layouts.is_minimal(&counts, peak) {
                room.checked_sub(all.len() + 1)?;
                all.push(counts);
                counts[gpu] += 1;
            }
        }
    }
    Some(all)
}

fn least(a: Blended, b: Blended) -> Blended {
    std::array::from_fn(|blend| {
        if a[blend] < b[blend] {
            a[blend]
        } else {
            b[blend]
        }
    })
}

fn more(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

impl<'p> Lattice<'p> {
    /// Its states, or nothing if they or the fillers are more than `room`.
    pub fn size(problem: &Problem, layouts: &Layouts, room: usize) -> Option<usize> {
        let (counted, filler) = roles(problem, layouts);
        let most = layouts.most(problem, layouts.service.work.peak());
        room.checked_sub(most[filler?.0] as usize + 1)?;
        Some(states(problem, layouts, &counted, room)?.len())
    }

    /// Where counting every type makes at most `exact` states, there are no fillers and no blends.
    /// The layouts must have a [`size`](Self::size).
    pub fn new(problem: &'p Problem, layouts: &Layouts<'p>, exact: usize) -> Option<Self> {
        let (mut counted, filler) = roles(problem, layouts);
        let (filler, most) = (filler?, layouts.most(problem, layouts.service.work.peak()));
        let (all, most_fillers) = match states(problem, layouts, &layouts.replicas, exact) {
            Some(all) => {
                counted.push(filler);
                (all, 0)
            }
            None => (
                states(problem, layouts, &counted, usize::MAX)?,
                most[filler.0],
            ),
        };
        let all = all.into_iter();
        let mut all = Vec::from_iter(all.map(|counts| (layouts.carried(&counts), counts)));
        all.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        let places = FxHashMap::from_iter(all.iter().map(|(_, counts)| counts).zip(0_u32..));
        let mut own = Self {
            problem,
            counted: counted.clone(),
            filler,
            most,
            most_fillers,
            carried: Vec::from_iter(all.iter().map(|(rate, _)| *rate)),
            spares: Vec::new(),
            counts: Vec::new(),
            fewer: Vec::new(),
            useless_to: Vec::new(),
        };
        for (_, counts) in &all {
            let mut useless_to = f64::NEG_INFINITY;
            for &(gpu, _) in &counted {
                let mut fewer = *counts;
                fewer[gpu] = fewer[gpu].saturating_sub(1);
                let place = *places.get(&fewer)?;
                own.counts.push(counts[gpu] as f32);
                own.fewer.push(place);
                if counts[gpu] > 0 {
                    useless_to = useless_to.max(own.carried[place as usize]);
                }
            }
            let spares = layouts.service.spares.saturating_sub(counts.iter().sum());
            own.spares.push(spares as f32);
            own.useless_to.push(useless_to);
        }
        for state in (1..all.len()).rev() {
            own.useless_to[state - 1] = own.useless_to[state - 1].min(own.useless_to[state]);
        }
        Some(own)
    }

    /// Nothing if the types that cannot be rented leave some hour short.
    pub fn cheapest(&self, rates: &[f64], prices: &Prices) -> Option<Path> {
        let problem = self.problem;
        let of =
            |&(gpu, replica): &OnType, hour: usize| prices[gpu][hour] * f64::from(replica.gpus);
        let dearest = |hour: usize| -> f64 {
            let all = self.counted.iter().chain([&self.filler]);
            all.map(|own| of(own, hour) * f64::from(self.most[own.0].max(1)))
                .sum()
        };
        let unit = (0..problem.hours).map(dearest).fold(1e-9, f64::max) / UNITS;
        let in_units = |hour: usize| {
            let all = self.counted.iter().chain([&self.filler]);
            Vec::from_iter(all.map(|own| (of(own, hour) / unit).floor() as f32))
        };
        let (hours, lead) = (problem.hours, LEAD_HOURS.min(problem.hours));
        let fillers = self.fillers(rates[(hours - lead) % hours]);
        let free = |&count: &f32| if count.is_finite() { 0.0 } else { count };
        let totals = fillers.iter().map(free).collect();
        let (mut stages, mut units) = (vec![Stage { totals, fillers }], 0.0);
        let mut ways = Vec::new();
        let hour_of = |stage: usize| (stage + hours - lead) % hours;
        for stage in 0..lead + hours {
            let (fillers, prices) = (
                self.fillers(rates[hour_of(stage + 1)]),
                in_units(hour_of(stage)),
            );
            let mut totals = self.step(&stages[stage], &fillers, &prices, &mut ways);
            let lowest = (totals.iter()).fold(f32::INFINITY, |a, &b| if b < a { b } else { a });
            lowest.is_finite().then_some(())?;
            totals.iter_mut().for_each(|total| *total -= lowest);
            units += if stage < lead { 0.0 } else { f64::from(lowest) };
            stages.push(Stage { totals, fillers });
        }
        // A schedule ends in the state in which it began, and has cost what that state has gained.
        let (first, last) = (&stages[lead].totals, &stages[lead + hours].totals);
        let gains = last.iter().zip(first).map(|(last, first)| last - first);
        units += f64::from(gains.fold(f32::INFINITY, f32::min));
        let mut state = last.iter().position(|&total| total == 0.0)?;
        let mut serving = vec![[0; MAX_TYPES]; hours];
        for stage in (lead / 2..lead + hours).rev() {
            let (hour, fillers) = (hour_of(stage), stages[stage + 1].fillers[state]);
            state = self.way_to(state, fillers, &stages[stage], &in_units(hour));
            serving[hour][self.filler.0] = stages[stage].fillers[state] as u32;
            for (&(gpu, _), &count) in self.counted.iter().zip(self.counts_of(state)) {
                serving[hour][gpu] = count as u32;
            }
        }
        Some(Path {
            bound: units * unit,
            serving,
        })
    }

    fn counts_of(&self, state: usize) -> &[f32] {
        &self.counts[state * self.counted.len()..][..self.counted.len()]
    }

    /// For each state that is of use at the rate. Infinite where more are needed than allowed.
    fn fillers(&self, rate: f64) -> Vec<f32> {
        let (rate, (_, replica)) = (rate * ROUNDING, self.filler);
        let useful = self.useless_to.partition_point(|&own| own < rate);
        let (mut fillers, most) = (vec![0.0; useful], self.most_fillers);
        let (mut count, mut carried) = (0, 0.0);
        for (state, fillers) in fillers.iter_mut().enumerate().rev() {
            while count <= most && self.carried[state] + carried < rate {
                count += 1;
                carried = replica.capacity.of(count);
            }
            if count > 0 {
                let all = count as f32 + self.spares[state];
                *fillers = if all > most as f32 {
                    f32::INFINITY
                } else {
                    all
                };
            }
        }
        fillers
    }

    /// The totals an hour later. `prices` are for a replica, the filler's last.
    fn step(
        &self,
        from: &Stage,
        fillers: &[f32],
        prices: &[f32],
        ways: &mut Vec<Blended>,
    ) -> Vec<f32> {
        let types = self.counted.len();
        let now = BLENDS.map(|blend| (blend * prices[types]).floor());
        let next = now.map(|own| prices[types] - own);
        let with = |totals: Blended, count: f32, prices: Blended| -> Blended {
            match count.is_finite() {
                true => std::array::from_fn(|blend| totals[blend] + count * prices[blend]),
                false => [f32::INFINITY; BLENDS.len()],
            }
        };
        let paid = |(&total, &count): (&f32, &f32)| with([total; BLENDS.len()], count, now);
        ways.clear();
        ways.extend(from.totals.iter().zip(&from.fillers).map(paid));
        // Replicas that stop are paid for on the way down, and all others at the end.
        for state in (0..ways.len()).rev() {
            let own = ways[state];
            for (&fewer, price) in self.fewer[state * types..][..types].iter().zip(prices) {
                let way = &mut ways[fewer as usize];
                *way = least(*way, own.map(|total| total + price));
            }
        }
        ways.resize(fillers.len(), [f32::INFINITY; BLENDS.len()]);
        let total = |(state, &count): (usize, &f32)| {
            let fewer = self.fewer[state * types..][..types].iter();
            let way = fewer.fold(ways[state], |way, &fewer| least(way, ways[fewer as usize]));
            ways[state] = way;
            let held = self.counts_of(state).iter().zip(prices);
            let [a, b, c, d] = with(way, count, next);
            more(more(a, b), more(c, d)) + held.map(|(count, price)| count * price).sum::<f32>()
        };
        fillers.iter().enumerate().map(total).collect()
    }

    /// The state from which it is cheapest to reach one with so many fillers.
    fn way_to(&self, state: usize, fillers: f32, from: &Stage, prices: &[f32]) -> usize {
        let (later, filler_price) = (self.counts_of(state), prices[self.counted.len()]);
        let extra = |earlier: usize| {
            let stopped = self.counts_of(earlier).iter().zip(later).zip(prices);
            let stopped = stopped.map(|((own, later), price)| more(own - later, 0.0) * price);
            stopped.sum::<f32>() + more(from.fillers[earlier] - fillers, 0.0) * filler_price
        };
        let mut best = (f32::INFINITY, 0);
        for (earlier, &total) in from.totals.iter().enumerate() {
            if total < best.0 && total + extra(earlier) < best.0 {
                best = (total + extra(earlier), earlier);
            }
        }
        best.1
    }
}
