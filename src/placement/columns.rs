//! The schedules that one online service has lately preferred, which answer new prices quickly.
//!
//! Improving a known schedule takes a fraction of the time of a shortest path through all counts,
//! but it proves nothing, and it misses schedules that are far away. So a review brings those in.

use super::bound::{Prices, worth};
use super::lattice::Lattice;
use super::layouts::Layouts;
use super::online;
use super::problem::{Counts, Problem, Service, Work};

/// States times hours: for one choice of layouts, which sets the memory, and for all of them.
const MOST_STATES: usize = 12_000_000;
const MOST_IN_ALL: usize = 30_000_000;
/// A short plan counts as so many hours, as it takes about that long to list a state.
const FEWEST_HOURS: usize = 100;
/// Up to so many states, a path counts the replicas of every type.
const EXACT_STATES: usize = 4_000;
/// Each answer improves the cheapest column, and one of so many after it.
const RUNNERS_UP: usize = 3;
/// Columns that are dearer than the cheapest by less than this share are blended with it, which
/// keeps the prices from swinging between them.
const TIE: f64 = 1e-3;

struct Column {
    /// A place among the choices of layouts.
    layouts: usize,
    serving: Vec<Counts>,
    usage: Vec<Vec<f64>>,
    cost: f64,
    /// Its share of the answers since the last review.
    answers: f64,
}

pub struct Columns<'p> {
    problem: &'p Problem,
    rates: &'p [f64],
    all: Vec<Layouts<'p>>,
    columns: Vec<Column>,
}

impl Column {
    fn new(
        problem: &Problem,
        all: &[Layouts],
        layouts: usize,
        serving: Vec<Counts>,
        prices: &Prices,
    ) -> Self {
        let mut usage = vec![vec![0.0; problem.hours]; problem.types()];
        for &(gpu, replica) in &all[layouts].replicas {
            for (hour, used) in usage[gpu].iter_mut().enumerate() {
                let held = serving[hour][gpu].max(serving[problem.after(hour)][gpu]);
                *used = f64::from(held) * f64::from(replica.gpus);
            }
        }
        Self {
            layouts,
            serving,
            cost: worth(&usage, prices),
            usage,
            answers: 0.0,
        }
    }
}

impl<'p> Columns<'p> {
    /// Nothing for a batch, or for a service with too many counts to go through.
    pub fn new(problem: &'p Problem, service: &'p Service) -> Option<Self> {
        let Work::Online(rates) = &service.work else {
            return None;
        };
        let (all, hours) = (Layouts::all(service), problem.hours.max(FEWEST_HOURS));
        let mut room = MOST_IN_ALL / hours;
        for layouts in &all {
            room -= Lattice::size(problem, layouts, room.min(MOST_STATES / hours))?;
        }
        Some(Self {
            problem,
            rates,
            all,
            columns: Vec::new(),
        })
    }

    /// Adds the cheapest schedule of every choice of layouts. None costs less than what is returned,
    /// and there is nothing if the service has no schedule at all.
    pub fn review(&mut self, prices: &Prices) -> Option<f64> {
        let (problem, mut bound) = (self.problem, f64::INFINITY);
        self.columns.retain(|column| column.answers > 0.5);
        self.columns.iter_mut().for_each(|own| own.answers = 0.0);
        for (place, layouts) in self.all.iter().enumerate() {
            crate::cancel::checkpoint();
            let lattice = Lattice::new(problem, layouts, EXACT_STATES)?;
            if let Some(path) = lattice.cheapest(self.rates, prices) {
                bound = bound.min(path.bound);
                (self.columns).push(Column::new(problem, &self.all, place, path.serving, prices));
            }
        }
        self.sort(prices);
        // Choices that differ only on types that go unused give the same schedule.
        self.columns.dedup_by(|a, b| a.usage == b.usage);
        bound.is_finite().then_some(bound)
    }

    /// The GPUs that the service would hold, by type and hour. `turn` varies what is tried.
    pub fn answer(&mut self, prices: &Prices, turn: usize) -> Vec<Vec<f64>> {
        crate::cancel::checkpoint();
        self.sort(prices);
        self.improve(0, prices, turn);
        self.improve(1 + turn % RUNNERS_UP, prices, turn);
        self.sort(prices);
        let least = self.columns[0].cost;
        let weight = |own: &Column| 1.0 - (own.cost - least) / (TIE * least).max(f64::MIN_POSITIVE);
        let weights = Vec::from_iter(self.columns.iter().map(weight).take_while(|own| *own > 0.0));
        let sum: f64 = weights.iter().sum();
        let mut usage = vec![vec![0.0; self.problem.hours]; self.problem.types()];
        for (column, weight) in self.columns.iter_mut().zip(weights) {
            column.answers += weight / sum;
            let pairs = usage
                .iter_mut()
                .flatten()
                .zip(column.usage.iter().flatten());
            pairs.for_each(|(blend, own)| *blend += own * weight / sum);
        }
        usage
    }

    fn sort(&mut self, prices: &Prices) {
        for column in &mut self.columns {
            column.cost = worth(&column.usage, prices);
        }
        self.columns.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    }

    fn improve(&mut self, place: usize, prices: &Prices, turn: usize) {
        /// Moves the seam of the path far, and shares no factor with a day or a week.
        const STRIDE: usize = 37;
        let (problem, all) = (self.problem, &self.all);
        let Some(own) = self.columns.get_mut(place) else {
            return;
        };
        let charge = |gpu: usize, hour: usize, gpus: f64| prices[gpu][hour] * gpus;
        let (layouts, seam) = (&all[own.layouts], turn * STRIDE % problem.hours);
        let found = online::schedule(problem, layouts, self.rates, &own.serving, charge, seam);
        let found = found.map(|serving| Column::new(problem, all, own.layouts, serving, prices));
        if let Some(found) = found.filter(|found| found.cost < own.cost) {
            let answers = own.answers;
            *own = Column { answers, ..found };
        }
    }
}
