//! The integer program, over the whole problem or over a few hours of a known placement.
//!
//! An online service picks one cover in each hour: counts of replicas that carry its rate. That
//! keeps spares and pooled capacities out of the constraints, and makes the relaxation tight.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use microlp::ComparisonOp::{Eq, Ge, Le};
use microlp::{ComparisonOp, OptimizationDirection, SolveOptions, Variable};

use super::layouts::Layouts;
use super::online::nearby;
use super::problem::{Counts, MAX_TYPES, Problem, Service, Window, Work};
use super::schedule::{Placement, Schedule};

/// A problem with more covers and counts to choose among is not solved whole.
const MOST_CHOICES: usize = 1_500;
/// Branch-and-bound nodes times the square of the choices, for a whole problem.
const WHOLE_WORK: usize = 10_000_000;
const WHOLE_NODES: usize = 5_000;
const STRETCH_NODES: u64 = 60;
const STRETCH_REACH: u32 = 8;

/// A GPU type, and a place among a service's replicas on it.
type Slot = (usize, usize);
type Cover = Vec<(Slot, u32)>;

#[derive(Clone, Default)]
struct Sum {
    terms: Vec<(Variable, f64)>,
    constant: f64,
}

impl Sum {
    fn of(variable: Variable) -> Self {
        let terms = vec![(variable, 1.0)];
        Self {
            terms,
            constant: 0.0,
        }
    }

    fn plus(mut self, other: &Self, factor: f64) -> Self {
        let terms = other.terms.iter();
        self.terms
            .extend(terms.map(|&(variable, own)| (variable, own * factor)));
        self.constant += other.constant * factor;
        self
    }
}

struct Program<'p> {
    problem: &'p Problem,
    known: &'p Placement,
    solver: microlp::Problem,
    /// The hours in which the replicas that serve may change.
    free: Vec<bool>,
    /// For each service that may change, the replicas that serve in each hour.
    serving: BTreeMap<usize, BTreeMap<Slot, Vec<Sum>>>,
    /// GPUs held, by type and hour.
    usage: Vec<Vec<Sum>>,
    start: Vec<(Variable, f64)>,
}

/// The best placement found and a bound on all, or nothing if the problem is too large.
pub fn solve_whole(problem: &Problem, known: &Placement) -> Option<(Option<Placement>, f64)> {
    let mut program = Program::new(problem, known, vec![true; problem.hours]);
    let mut choices = 0;
    for (place, service) in problem.services.iter().enumerate() {
        let slots = service.replicas.iter().enumerate();
        let slots = Vec::from_iter(
            slots.flat_map(|(gpu, all)| (0..all.len()).map(move |place| (gpu, place))),
        );
        let mut covers = Vec::new();
        match &service.work {
            Work::Online(rates) => {
                let all = Layouts::all(service);
                for &rate in rates {
                    covers.push(every_cover(
                        problem,
                        &all,
                        rate,
                        MOST_CHOICES.checked_sub(choices)?,
                    )?);
                    choices += covers[covers.len() - 1].len();
                }
            }
            Work::Batch(_) => choices += slots.len() * problem.hours,
        }
        MOST_CHOICES.checked_sub(choices)?;
        program.add_service(place, &slots, &covers);
    }
    program.solve((WHOLE_WORK / choices.max(1).pow(2)).min(WHOLE_NODES) as u64)
}

/// With the layouts and reservations of `known`.
pub fn solve_stretch(
    problem: &Problem,
    known: &Placement,
    services: &[usize],
    hours: Range<usize>,
) -> Option<Placement> {
    let mut free = vec![false; problem.hours];
    hours.for_each(|hour| free[hour % problem.hours] = true);
    let mut program = Program::new(problem, known, free);
    for &place in services {
        let (service, own) = (&problem.services[place], &known.schedules[place]);
        let layouts = Layouts::new(service, own.choice);
        let covers = |hour: usize| match &service.work {
            Work::Online(rates) if program.free[hour] => {
                let near = nearby(
                    problem,
                    &layouts,
                    &own.serving,
                    hour,
                    rates[hour],
                    STRETCH_REACH,
                );
                near.iter()
                    .chain([&own.serving[hour]])
                    .map(|counts| cover(&layouts, counts))
                    .collect()
            }
            _ => BTreeSet::new(),
        };
        let covers = Vec::from_iter((0..problem.hours).map(covers));
        let slots = Vec::from_iter(
            layouts
                .replicas
                .iter()
                .map(|&(gpu, _)| (gpu, own.choice[gpu])),
        );
        program.add_service(place, &slots, &covers);
    }
    program.solve(STRETCH_NODES)?.0
}

fn cover(layouts: &Layouts, counts: &Counts) -> Cover {
    let used = (0..MAX_TYPES).filter(|&gpu| counts[gpu] > 0);
    used.map(|gpu| ((gpu, layouts.choice[gpu]), counts[gpu]))
        .collect()
}

/// All that have no replica to spare, unless there are more than `room`.
fn every_cover(
    problem: &Problem,
    all: &[Layouts],
    rate: f64,
    room: usize,
) -> Option<BTreeSet<Cover>> {
    let mut covers = BTreeSet::new();
    for layouts in all {
        let (&last, others) = layouts.replicas.split_last()?;
        let most = layouts.most(problem, rate);
        let mut partial = vec![[0; MAX_TYPES]];
        for &(gpu, replica) in others {
            for earlier in std::mem::take(&mut partial) {
                let enough = layouts.filled(earlier, (gpu, replica), rate)[gpu].min(most[gpu]);
                (partial.len() + enough as usize <= MOST_CHOICES).then_some(())?;
                partial.extend((0..=enough).map(|count| {
                    let mut counts = earlier;
                    counts[gpu] = count;
                    counts
                }));
            }
        }
        let whole = partial
            .into_iter()
            .map(|counts| layouts.filled(counts, last, rate));
        let useful =
            |counts: &Counts| counts[last.0] <= most[last.0] && layouts.is_minimal(counts, rate);
        covers.extend(whole.filter(useful).map(|counts| cover(layouts, &counts)));
        room.checked_sub(covers.len())?;
    }
    Some(covers)
}

impl<'p> Program<'p> {
    fn new(problem: &'p Problem, known: &'p Placement, free: Vec<bool>) -> Self {
        let constant = |&constant: &f64| Sum {
            constant,
            ..Sum::default()
        };
        Self {
            problem,
            known,
            solver: microlp::Problem::new(OptimizationDirection::Minimize),
            free,
            serving: BTreeMap::new(),
            usage: (known.usage.iter())
                .map(|used| used.iter().map(constant).collect())
                .collect(),
            start: Vec::new(),
        }
    }

    fn is_whole(&self) -> bool {
        self.free.iter().all(|free| *free)
    }

    /// An hour holds the next one's replicas too.
    fn changes(&self, hour: usize) -> bool {
        self.free[hour] || self.free[self.problem.after(hour)]
    }

    fn require(&mut self, sum: Sum, comparison: ComparisonOp, value: f64) {
        // The solver takes each variable once, and a horizon of an hour or two names some twice.
        let mut terms = BTreeMap::new();
        for (variable, factor) in sum.terms {
            terms.entry(variable.idx()).or_insert((variable, 0.0)).1 += factor;
        }
        (self.solver).add_constraint(terms.into_values(), comparison, value - sum.constant);
    }

    fn integer(&mut self, cost: f64, most: f64, start: f64) -> Sum {
        let variable = self.solver.add_integer_var(cost, (0.0, most));
        self.start.push((variable, start));
        Sum::of(variable)
    }

    fn add_service(&mut self, place: usize, slots: &[Slot], covers: &[BTreeSet<Cover>]) {
        let (service, own) = (&self.problem.services[place], &self.known.schedules[place]);
        let (mut serving, mut chosen) = (BTreeMap::new(), BTreeMap::new());
        for &(gpu, replica) in slots {
            let is_own = own.choice[gpu] == replica;
            let fixed = |(counts, free): (&Counts, &bool)| Sum {
                constant: if is_own && !free {
                    counts[gpu].into()
                } else {
                    0.0
                },
                ..Sum::default()
            };
            serving.insert(
                (gpu, replica),
                Vec::from_iter(own.serving.iter().zip(&self.free).map(fixed)),
            );
            if slots.iter().filter(|(other, _)| *other == gpu).count() > 1 {
                chosen.insert((gpu, replica), self.integer(0.0, 1.0, is_own.into()));
            }
        }
        for gpu in BTreeSet::from_iter(chosen.keys().map(|(gpu, _)| *gpu)) {
            let on_type = chosen.range((gpu, 0)..(gpu + 1, 0));
            self.require(
                on_type.fold(Sum::default(), |sum, (_, one)| sum.plus(one, 1.0)),
                Eq,
                1.0,
            );
        }
        match &service.work {
            Work::Online(_) => self.add_covers(place, covers, &chosen, &mut serving),
            Work::Batch(windows) => {
                for window in windows {
                    self.add_window(place, window, &chosen, &mut serving);
                }
            }
        }
        self.add_held(place, &serving);
        self.serving.insert(place, serving);
    }

    fn add_covers(
        &mut self,
        place: usize,
        covers: &[BTreeSet<Cover>],
        chosen: &BTreeMap<Slot, Sum>,
        serving: &mut BTreeMap<Slot, Vec<Sum>>,
    ) {
        let own = &self.known.schedules[place];
        let layouts = Layouts::new(&self.problem.services[place], own.choice);
        for hour in (0..self.problem.hours)
            .filter(|&hour| self.free[hour])
            .collect::<Vec<_>>()
        {
            let known = cover(&layouts, &own.serving[hour]);
            let (mut any, mut using) = (Sum::default(), BTreeMap::<Slot, Sum>::new());
            for cover in &covers[hour] {
                let picked = self.integer(0.0, 1.0, (*cover == known).into());
                any.terms.extend(&picked.terms);
                for &(slot, count) in cover {
                    using.entry(slot).or_default().terms.extend(&picked.terms);
                    serving.entry(slot).or_default()[hour]
                        .terms
                        .push((picked.terms[0].0, count.into()));
                }
            }
            self.require(any, Eq, 1.0);
            for (slot, using) in using {
                if let Some(chosen) = chosen.get(&slot) {
                    self.require(using.plus(chosen, -1.0), Le, 0.0);
                }
            }
        }
    }

    fn add_window(
        &mut self,
        place: usize,
        window: &Window,
        chosen: &BTreeMap<Slot, Sum>,
        serving: &mut BTreeMap<Slot, Vec<Sum>>,
    ) {
        let (service, own) = (&self.problem.services[place], &self.known.schedules[place]);
        let mut share = Sum::default();
        for (&(gpu, replica), serving) in serving {
            let each = service.replicas[gpu][replica].capacity.lowest() / window.volume;
            for hour in window.each_hour(self.problem.hours) {
                if self.free[hour] {
                    let known = own.serving[hour][gpu] * u32::from(own.choice[gpu] == replica);
                    serving[hour] = self.integer(0.0, each.recip().ceil(), known.into());
                    if let Some(chosen) = chosen.get(&(gpu, replica)) {
                        self.require(
                            serving[hour].clone().plus(chosen, -each.recip().ceil()),
                            Le,
                            0.0,
                        );
                    }
                }
                share = share.plus(&serving[hour], each);
            }
        }
        if !share.terms.is_empty() {
            self.require(share, Ge, 1.0);
        }
    }

    /// The replicas that hold GPUs, in place of those of the known schedule.
    fn add_held(&mut self, place: usize, serving: &BTreeMap<Slot, Vec<Sum>>) {
        let (problem, own) = (self.problem, &self.known.schedules[place]);
        let service = &problem.services[place];
        let is_plain = serving
            .keys()
            .all(|(gpu, _)| serving.keys().all(|(other, _)| gpu == other))
            && matches!(service.work, Work::Online(_));
        for hour in (0..problem.hours)
            .filter(|&hour| self.changes(hour))
            .collect::<Vec<_>>()
        {
            let mut gpus = Sum::default();
            for (&(gpu, replica), serving) in serving {
                let size = f64::from(service.replicas[gpu][replica].gpus);
                let held = Sum::of(self.solver.add_var(0.0, (0.0, f64::INFINITY)));
                let (before, next) = (problem.before(hour), problem.after(hour));
                let at_least = |hour: usize| held.clone().plus(&serving[hour], -1.0);
                self.require(at_least(hour), Ge, 0.0);
                self.require(at_least(next), Ge, 0.0);
                // It keeps the fewer of those an hour before and two later. On one GPU type, that
                // follows from a rate without short dips.
                if self.is_whole() && !is_plain && problem.hours > 2 {
                    let (later, most) =
                        (problem.after(next), most_replicas(service, (gpu, replica)));
                    let rises = own.serving[before][gpu] < own.serving[later][gpu];
                    let rises = self.integer(0.0, 1.0, rises.into());
                    self.require(at_least(before).plus(&rises, -most), Ge, -most);
                    self.require(at_least(later).plus(&rises, most), Ge, 0.0);
                }
                let known = own.held[hour][gpu] * u32::from(own.choice[gpu] == replica);
                let usage = &mut self.usage[gpu][hour];
                usage.constant -= f64::from(known) * size;
                usage.terms.push((held.terms[0].0, size));
                gpus = gpus.plus(&held, size);
            }
            if service.most_gpus < u32::MAX {
                self.require(gpus, Le, service.most_gpus.into());
            }
        }
    }

    /// The placement that it finds, and a bound on the dollars of the hours that change.
    fn solve(mut self, nodes: u64) -> Option<(Option<Placement>, f64)> {
        crate::cancel::checkpoint();
        let problem = self.problem;
        for (gpu, kind) in problem.inventory.iter().enumerate() {
            let constant = self.known.reserved[gpu];
            let reserved = match kind.reserved.filter(|_| self.is_whole()) {
                Some(usd) => self.integer(usd * problem.hours as f64, f64::INFINITY, constant),
                None => Sum {
                    constant,
                    ..Sum::default()
                },
            };
            for hour in (0..problem.hours)
                .filter(|&hour| self.changes(hour))
                .collect::<Vec<_>>()
            {
                let mut beyond = std::mem::take(&mut self.usage[gpu][hour]).plus(&reserved, -1.0);
                if let Some(usd) = kind.on_demand {
                    beyond
                        .terms
                        .push((self.solver.add_var(usd, (0.0, f64::INFINITY)), -1.0));
                }
                self.require(beyond, Le, kind.owned.into());
            }
        }
        let mut options = SolveOptions::default();
        options.node_limit = Some(nodes);
        options.warm_start = Some(std::mem::take(&mut self.start));
        // A numerical failure costs only this attempt to improve.
        let outcome = self.solver.solve_with(options).ok()?;
        let found = outcome
            .solution()
            .and_then(|solution| self.placement(solution));
        Some((found, outcome.stats().best_bound.unwrap_or(0.0)))
    }

    fn placement(&self, solution: &microlp::Solution) -> Option<Placement> {
        let value = |sum: &Sum| {
            let terms = sum
                .terms
                .iter()
                .map(|&(variable, factor)| solution[variable].round() * factor);
            (sum.constant + terms.sum::<f64>()) as u32
        };
        let mut schedules = self.known.schedules.clone();
        for (&place, slots) in &self.serving {
            let (mut choice, mut serving) = (
                schedules[place].choice,
                vec![[0; MAX_TYPES]; self.problem.hours],
            );
            for (&(gpu, replica), sums) in slots {
                for (counts, count) in serving.iter_mut().zip(sums.iter().map(value)) {
                    if count > 0 {
                        (choice[gpu], counts[gpu]) = (replica, count);
                    }
                }
            }
            schedules[place] = Schedule::new(choice, serving);
            // The solver's tolerance may leave a volume short.
            schedules[place]
                .serves(&self.problem.services[place])
                .then_some(())?;
        }
        Some(Placement::new(self.problem, schedules))
    }
}

/// No hour has a use for more.
fn most_replicas(service: &Service, (gpu, replica): Slot) -> f64 {
    let rate = match &service.work {
        Work::Online(_) => service.work.peak(),
        Work::Batch(windows) => windows
            .iter()
            .map(|window| window.volume)
            .fold(0.0, f64::max),
    };
    (rate / service.replicas[gpu][replica].capacity.lowest()).ceil() + f64::from(service.spares)
}
