//! The replicas of each service in each hour, and what they cost.

use super::layouts::{Choice, Layouts, ROUNDING};
use super::problem::{Counts, Inventory, MAX_TYPES, Problem, Service, Work};

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    /// For each GPU type, a place among the service's replicas on it.
    pub choice: Choice,
    /// The replicas that each hour's demand needs.
    pub serving: Vec<Counts>,
    /// Those that hold GPUs. A replica starts in the hour before it is needed, and is not stopped
    /// for just one hour.
    pub held: Vec<Counts>,
}

impl Schedule {
    pub fn new(choice: Choice, serving: Vec<Counts>) -> Self {
        let hours = serving.len();
        let held = |hour: usize| -> Counts {
            let [before, now, next, later] =
                [hours - 1, 0, 1, 2].map(|ahead| &serving[(hour + ahead) % hours]);
            std::array::from_fn(|gpu| now[gpu].max(next[gpu]).max(before[gpu].min(later[gpu])))
        };
        Self {
            choice,
            held: (0..hours).map(held).collect(),
            serving,
        }
    }

    /// Those that were up an hour earlier too, and so have started.
    pub fn ready(&self, hour: usize) -> Counts {
        let before = &self.held[(hour + self.held.len() - 1) % self.held.len()];
        std::array::from_fn(|gpu| before[gpu].min(self.held[hour][gpu]))
    }

    /// On one GPU type alone, the same in every hour: of the types that can be rented or have
    /// enough, the one that takes the fewest GPUs.
    pub(super) fn plain(problem: &Problem, service: &Service) -> Self {
        let on_one = |layouts: &Layouts| {
            let alone = |&replica: &(usize, _)| {
                let counts = layouts.filled([0; MAX_TYPES], replica, service.work.peak());
                let (kind, gpus) = (problem.inventory[replica.0], layouts.gpus(&counts));
                let is_too_many = gpus > service.most_gpus.into();
                let is_short = !kind.is_rentable() && gpus > kind.owned.into();
                ((is_too_many, is_short, gpus), layouts.choice, counts)
            };
            layouts.replicas.iter().map(alone).min()
        };
        let best = Layouts::all(service).iter().filter_map(on_one).min();
        let (_, choice, counts) = best.unwrap_or_default();
        Self::new(choice, vec![counts; problem.hours])
    }

    /// With more of the commonest replica in each hour that falls short.
    pub(super) fn topped_up(&self, problem: &Problem, service: &Service) -> Self {
        let layouts = Layouts::new(service, self.choice);
        let enough = |(counts, rate): (&Counts, &f64)| {
            let commonest = layouts.replicas.iter().max_by_key(|(gpu, _)| counts[*gpu]);
            let filler = commonest.filter(|_| !layouts.carry(counts, *rate));
            filler.map_or(*counts, |filler| layouts.filled(*counts, *filler, *rate))
        };
        match &service.work {
            _ if self.serves(service) => self.clone(),
            Work::Online(rates) => Self::new(
                self.choice,
                self.serving.iter().zip(rates).map(enough).collect(),
            ),
            Work::Batch(_) => Self::plain(problem, service),
        }
    }

    pub fn serves(&self, service: &Service) -> bool {
        let layouts = Layouts::new(service, self.choice);
        match &service.work {
            Work::Online(rates) => {
                (self.serving.iter().zip(rates)).all(|(counts, rate)| layouts.carry(counts, *rate))
            }
            Work::Batch(windows) => windows.iter().all(|window| {
                let hours = window.each_hour(self.serving.len());
                let served: f64 = hours.map(|hour| layouts.carried(&self.serving[hour])).sum();
                served >= window.volume * ROUNDING
            }),
        }
    }

    /// GPU-hours above the service's own limit.
    pub(super) fn excess(&self, layouts: &Layouts) -> u64 {
        let over = |counts| (layouts.gpus(counts)).saturating_sub(layouts.service.most_gpus.into());
        self.held.iter().map(over).sum()
    }

    /// Adds its GPUs to `usage`, or takes them away with a `sign` of -1.
    pub(super) fn count(&self, service: &Service, usage: &mut [Vec<f64>], sign: f64) {
        for (gpu, replica) in Layouts::new(service, self.choice).replicas {
            for (used, counts) in usage[gpu].iter_mut().zip(&self.held) {
                *used += sign * f64::from(counts[gpu]) * f64::from(replica.gpus);
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Placement {
    /// One for each service.
    pub schedules: Vec<Schedule>,
    /// GPUs held, by type and hour.
    pub usage: Vec<Vec<f64>>,
    /// The cheapest number of each type to reserve for that usage.
    pub reserved: Vec<f64>,
    /// In dollars, over all the hours.
    pub cost: f64,
    /// GPU-hours that are not to be had, or are above a service's own limit.
    pub excess: u64,
}

impl Placement {
    pub fn new(problem: &Problem, schedules: Vec<Schedule>) -> Self {
        let mut usage = vec![vec![0.0; problem.hours]; problem.types()];
        let (mut cost, mut excess, mut reserved) = (0.0, 0, Vec::new());
        for (service, schedule) in problem.services.iter().zip(&schedules) {
            schedule.count(service, &mut usage, 1.0);
            excess += schedule.excess(&Layouts::new(service, schedule.choice));
        }
        for (kind, used) in problem.inventory.iter().zip(&usage) {
            let rented = Vec::from_iter(
                used.iter()
                    .map(|used| (used - f64::from(kind.owned)).max(0.0)),
            );
            let (own, usd) = kind.bill(&rented);
            reserved.push(own);
            cost += usd;
            if !kind.is_rentable() {
                excess += rented.iter().sum::<f64>() as u64;
            }
        }
        Self {
            schedules,
            usage,
            reserved,
            cost,
            excess,
        }
    }

    /// Of two that cost the same, the better holds fewer GPUs.
    pub(super) fn beats(&self, other: &Self) -> bool {
        let merit = |own: &Self| {
            let held: f64 = own.usage.iter().flatten().sum();
            (own.excess, (own.cost * 1e6).round(), held)
        };
        merit(self) < merit(other)
    }
}

impl Inventory {
    /// The GPUs to reserve, and the dollars for renting so many in each hour.
    pub fn bill(&self, rented: &[f64]) -> (f64, f64) {
        let hours = rented.len() as f64;
        let mut falling = rented.to_vec();
        falling.sort_by(|a, b| b.total_cmp(a));
        let reserved = match (self.reserved, self.on_demand) {
            (None, _) => 0.0,
            (Some(_), None) => falling[0],
            // A GPU is worth reserving if it is in use for more hours than break even.
            (Some(reserved), Some(on_demand)) => {
                let even = (hours * reserved / on_demand) as usize;
                falling.get(even).copied().unwrap_or(0.0)
            }
        };
        let on_demand: f64 = rented.iter().map(|used| (used - reserved).max(0.0)).sum();
        let usd = reserved * hours * self.reserved.unwrap_or(0.0)
            + on_demand * self.on_demand.unwrap_or(0.0);
        (reserved, usd)
    }
}
