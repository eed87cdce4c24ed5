//! Schedules the services in turn, under charges that move from the shadow prices to the real bill.
//!
//! This is the method of multipliers. Under the real bill alone, the first service would take every
//! owned GPU, whether or not it makes the best use of them.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::bound::Prices;
use super::layouts::{Choice, Layouts};
use super::prices::{least_cut, step_size};
use super::problem::{Counts, Problem, Work};
use super::schedule::{Placement, Schedule};
use super::{batch, online, program, splice};

/// These are multiples of a type's typical price. Even an owned GPU is not held for nothing.
const IDLE_CHARGE: f64 = 1e-5;
const UNAVAILABLE_CHARGE: f64 = 1e3;
/// The rise of the charge for each further GPU: at the last sweep with multipliers, and in the bill.
const LAST_SLOPE: f64 = 0.5;
const BILL_SLOPE: f64 = 1e5;
/// The rise over all the fleet's GPUs at the first sweep: from the shadow prices, and from a placement.
const FIRST_SLOPE: f64 = 0.2;
const REHEAT_SLOPE: f64 = 6.0;
const REHEAT_SWEEPS: usize = 10;
/// Other layouts are tried in one of so many sweeps.
const LAYOUT_SWEEPS: usize = 5;
/// What one integer program is given to change.
const STRETCH_HOURS: usize = 3;
const STRETCH_SERVICES: usize = 10;

/// What one more service pays for GPUs beside those in `usage`.
pub struct Charges {
    usage: Vec<Vec<f64>>,
    multipliers: Prices,
    types: Vec<Ramp>,
}

/// A GPU's charge is the multiplier at `paid_for`, and ramps up from nothing to `ceiling`.
#[derive(Clone, Copy)]
struct Ramp {
    typical: f64,
    /// Owned and reserved.
    paid_for: f64,
    slope: f64,
    ceiling: f64,
}

impl Charges {
    /// For so many GPUs of a type in an hour, plus a constant.
    #[inline]
    pub fn of(&self, gpu: usize, hour: usize, gpus: f64) -> f64 {
        let ramp = &self.types[gpu];
        let uncapped = self.uncapped(gpu, hour, gpus);
        let last = uncapped.clamp(0.0, ramp.ceiling);
        last * (uncapped - last / 2.0) / ramp.slope + gpus * ramp.typical * IDLE_CHARGE
    }

    #[inline]
    fn uncapped(&self, gpu: usize, hour: usize, gpus: f64) -> f64 {
        let ramp = &self.types[gpu];
        self.multipliers[gpu][hour] + ramp.slope * (self.usage[gpu][hour] + gpus - ramp.paid_for)
    }

    fn total(&self, layouts: &Layouts, schedule: &Schedule) -> f64 {
        let mut total = 0.0;
        for &(gpu, replica) in &layouts.replicas {
            for (hour, held) in schedule.held.iter().enumerate() {
                let gpus = f64::from(held[gpu]) * f64::from(replica.gpus);
                total += self.of(gpu, hour, gpus) - self.of(gpu, hour, 0.0);
            }
        }
        total
    }

    fn set_slopes(&mut self, slope: f64) {
        for ramp in &mut self.types {
            ramp.slope = slope * ramp.typical;
        }
    }

    fn reserve(&mut self, problem: &Problem, reserved: &[f64]) {
        for ((ramp, kind), reserved) in self.types.iter_mut().zip(&problem.inventory).zip(reserved)
        {
            ramp.paid_for = f64::from(kind.owned) + reserved;
        }
    }

    /// Reserves what is cheapest under these charges, and moves the multipliers to the margin.
    fn update(&mut self, problem: &Problem, in_whole_gpus: bool) {
        for (gpu, kind) in problem.inventory.iter().enumerate() {
            let margins = |own: &Self| {
                Vec::from_iter((0..problem.hours).map(|hour| own.uncapped(gpu, hour, 0.0)))
            };
            let Ramp { slope, ceiling, .. } = self.types[gpu];
            self.types[gpu].paid_for = kind.owned.into();
            if let Some(price) = kind.reserved {
                let reserved =
                    least_cut(&margins(self), ceiling, price * problem.hours as f64) / slope;
                self.types[gpu].paid_for += if in_whole_gpus {
                    reserved.round()
                } else {
                    reserved
                };
            }
            self.multipliers[gpu] = margins(self)
                .iter()
                .map(|usd| usd.clamp(0.0, ceiling))
                .collect();
        }
    }
}

pub struct Improver<'p> {
    problem: &'p Problem,
    charges: Charges,
    schedules: Vec<Schedule>,
    random: ChaCha8Rng,
    pub best: Placement,
}

impl<'p> Improver<'p> {
    pub fn new(
        problem: &'p Problem,
        prices: &Prices,
        choices: &[Choice],
        known: Option<Placement>,
    ) -> Self {
        let plain = problem
            .services
            .iter()
            .map(|service| Schedule::plain(problem, service));
        let plain = Placement::new(problem, plain.collect());
        let ramp = |gpu: usize| {
            let (kind, typical) = (&problem.inventory[gpu], problem.typical_price(gpu));
            Ramp {
                typical,
                paid_for: kind.owned.into(),
                slope: typical,
                ceiling: kind.on_demand.unwrap_or(typical * UNAVAILABLE_CHARGE),
            }
        };
        let mut own = Self {
            problem,
            charges: Charges {
                usage: plain.usage.clone(),
                multipliers: prices.clone(),
                types: (0..problem.types()).map(ramp).collect(),
            },
            schedules: plain.schedules.clone(),
            random: ChaCha8Rng::seed_from_u64(0),
            best: known.filter(|known| known.beats(&plain)).unwrap_or(plain),
        };
        // All but flat, so that each service answers the shadow prices alone.
        own.charges.set_slopes(1e-3 / problem.typical_gpus());
        for (service, choice) in choices.iter().enumerate() {
            own.reschedule(service, &[*choice]);
        }
        own
    }

    /// One pass from the shadow prices to the real bill.
    pub fn tighten(&mut self, prices: &Prices, sweeps: usize, stops_if_free: bool) {
        self.charges.multipliers = prices.clone();
        for sweep in 0..sweeps {
            self.steepen(FIRST_SLOPE, sweep, sweeps);
            self.charges.update(self.problem, 2 * sweep > sweeps);
            self.sweep(sweep % LAYOUT_SWEEPS == 1);
            if stops_if_free && self.best.excess == 0 && self.best.cost == 0.0 {
                return;
            }
        }
        self.settle(true);
    }

    /// A short pass from the best placement. It keeps the layouts and reservations, so that whatever
    /// hours come out cheaper can be spliced in.
    pub fn reheat(&mut self, prices: &Prices) {
        self.schedules = self.best.schedules.clone();
        (self.charges.usage, self.charges.multipliers) = (self.best.usage.clone(), prices.clone());
        for sweep in 0..REHEAT_SWEEPS {
            self.steepen(REHEAT_SLOPE, sweep, REHEAT_SWEEPS);
            if sweep > 0 {
                self.charges.update(self.problem, true);
            }
            self.charges.reserve(self.problem, &self.best.reserved);
            self.sweep(false);
        }
        self.settle(false);
    }

    fn steepen(&mut self, first: f64, sweep: usize, sweeps: usize) {
        let slopes = (first / self.problem.typical_gpus(), LAST_SLOPE);
        self.charges.set_slopes(step_size(slopes, sweep, sweeps));
    }

    /// Sweeps under the real bill until no service can do better by itself.
    fn settle(&mut self, tries_layouts: bool) {
        const MOST_SWEEPS: usize = 6;
        self.charges.set_slopes(BILL_SLOPE);
        self.charges
            .multipliers
            .iter_mut()
            .for_each(|prices| prices.fill(0.0));
        let mut last = Placement::new(self.problem, self.schedules.clone());
        for sweep in 0..MOST_SWEEPS {
            self.charges.reserve(self.problem, &last.reserved);
            let next = self.sweep(tries_layouts && sweep == 1);
            if sweep > 0 && !next.beats(&last) {
                break;
            }
            last = next;
        }
    }

    /// Carries on from a placement that was found another way.
    pub fn adopt(&mut self, found: Placement) {
        (self.schedules, self.charges.usage) = (found.schedules.clone(), found.usage.clone());
        if found.beats(&self.best) {
            self.best = found;
        }
        self.settle(true);
    }

    /// Gives a few hours of the best placement to the integer program.
    pub fn solve_stretch(&mut self) {
        let first = self.random.random_range(0..self.problem.hours);
        let mut services = self.shuffled();
        services.truncate(STRETCH_SERVICES);
        let hours = first..first + STRETCH_HOURS;
        let found = program::solve_stretch(self.problem, &self.best, &services, hours);
        if let Some(found) = found.filter(|found| found.beats(&self.best)) {
            self.best = found;
        }
    }

    fn shuffled(&mut self) -> Vec<usize> {
        let mut services = Vec::from_iter(0..self.schedules.len());
        services.shuffle(&mut self.random);
        services
    }

    fn sweep(&mut self, tries_layouts: bool) -> Placement {
        for service in self.shuffled() {
            crate::cancel::checkpoint();
            let own = self.schedules[service].choice;
            let mut choices = vec![own];
            let offered = self.problem.services[service].replicas.iter().enumerate();
            for (gpu, offered) in offered.filter(|_| tries_layouts) {
                for place in (0..offered.len()).filter(|place| *place != own[gpu]) {
                    let mut other = own;
                    other[gpu] = place;
                    choices.push(other);
                }
            }
            self.reschedule(service, &choices);
        }
        let placement = Placement::new(self.problem, self.schedules.clone());
        let (better, worse) = match placement.beats(&self.best) {
            true => (&placement, &self.best),
            false => (&self.best, &placement),
        };
        self.best = splice::splice(self.problem, better, worse).unwrap_or_else(|| better.clone());
        placement
    }

    /// Gives one service its cheapest schedule under any of the choices, if that beats its own.
    fn reschedule(&mut self, place: usize, choices: &[Choice]) {
        crate::cancel::checkpoint();
        let (problem, service) = (self.problem, &self.problem.services[place]);
        let own = &self.schedules[place];
        own.count(service, &mut self.charges.usage, -1.0);
        let (charges, seam) = (&self.charges, self.random.random_range(0..problem.hours));
        let under = |choice: &Choice| {
            let layouts = Layouts::new(service, *choice);
            let serving = match &service.work {
                Work::Online(rates) => {
                    let known = on_as_many_gpus(own, &layouts);
                    let charge = |gpu, hour, gpus| charges.of(gpu, hour, gpus);
                    online::schedule(problem, &layouts, rates, &known, charge, seam)
                }
                Work::Batch(windows) => batch::schedule(problem, &layouts, windows, charges),
            };
            Some(Schedule::new(*choice, serving?))
        };
        let merit = |schedule: &Schedule| {
            let layouts = Layouts::new(service, schedule.choice);
            (schedule.excess(&layouts), charges.total(&layouts, schedule))
        };
        let mut best = (merit(own), None);
        for other in choices.iter().filter_map(under) {
            let merit = merit(&other);
            if merit < best.0 {
                best = (merit, Some(other));
            }
        }
        if let (_, Some(better)) = best {
            self.schedules[place] = better;
        }
        self.schedules[place].count(service, &mut self.charges.usage, 1.0);
    }
}

/// A schedule's counts in the replicas of other layouts.
fn on_as_many_gpus(schedule: &Schedule, layouts: &Layouts) -> Vec<Counts> {
    let mut serving = schedule.serving.clone();
    for &(gpu, replica) in &layouts.replicas {
        let old = layouts.service.replicas[gpu][schedule.choice[gpu]].gpus;
        for counts in serving.iter_mut().filter(|_| old != replica.gpus) {
            counts[gpu] =
                (u64::from(counts[gpu]) * u64::from(old) / u64::from(replica.gpus)) as u32;
        }
    }
    serving
}
