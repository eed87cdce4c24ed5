//! What is to be placed, and on what.

/// GPU types in one problem.
pub const MAX_TYPES: usize = 10;

/// A service's replicas on each GPU type.
pub type Counts = [u32; MAX_TYPES];

#[derive(Clone, Debug)]
pub struct Problem {
    /// The last is followed by the first again.
    pub hours: usize,
    pub inventory: Vec<Inventory>,
    pub services: Vec<Service>,
}

/// One GPU type. Prices are in dollars for a GPU-hour.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Inventory {
    pub owned: u32,
    /// Billed for each hour in use.
    pub on_demand: Option<f64>,
    /// Billed for every hour.
    pub reserved: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Service {
    /// For each GPU type, the replicas of which the service may use one.
    pub replicas: Vec<Vec<Replica>>,
    pub work: Work,
    /// Replicas that may be lost in any hour.
    pub spares: u32,
    /// Over all types, in any hour.
    pub most_gpus: u32,
}

#[derive(Clone, Debug)]
pub enum Work {
    /// The rate to carry in each hour.
    Online(Vec<f64>),
    Batch(Vec<Window>),
}

/// The hours in which a volume must be served. No two of a service overlap.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub start: usize,
    pub hours: usize,
    /// A rate times hours.
    pub volume: f64,
}

#[derive(Clone, Debug)]
pub struct Replica {
    pub gpus: u32,
    pub capacity: Capacity,
}

/// The rate that replicas behind one router carry. Many even out the arrivals that each sees, so it
/// is not a multiple of one's.
#[derive(Clone, Debug)]
pub struct Capacity {
    /// For each replica, among one, two and so on. It never falls, and the last holds for any more.
    each: Vec<f64>,
    highest: f64,
    lowest: f64,
}

impl Capacity {
    pub fn new(mut each: Vec<f64>) -> Self {
        // Where fewer seem to carry more each, that is mostly a simulation's noise.
        for count in (1..each.len()).rev() {
            each[count - 1] = each[count - 1].min(each[count]);
        }
        Self {
            highest: each.iter().copied().fold(0.0, f64::max),
            lowest: each.iter().copied().fold(f64::INFINITY, f64::min),
            each,
        }
    }

    #[inline]
    pub fn of(&self, replicas: u32) -> f64 {
        let place = (replicas as usize).clamp(1, self.each.len()) - 1;
        f64::from(replicas) * self.each[place]
    }

    /// For each replica, among any number.
    pub fn highest(&self) -> f64 {
        self.highest
    }

    pub fn lowest(&self) -> f64 {
        self.lowest
    }

    /// The least that one more replica adds.
    pub(super) fn least_step(&self) -> f64 {
        let steps = (0..=self.each.len() as u32).map(|count| self.of(count + 1) - self.of(count));
        steps.fold(f64::INFINITY, f64::min)
    }

    /// The fewest replicas that carry a rate.
    fn fewest_for(&self, rate: f64) -> u32 {
        let few = (1..self.each.len() as u32).find(|&replicas| self.of(replicas) >= rate);
        let many = (rate / self.each[self.each.len() - 1]).ceil() as u32;
        few.unwrap_or(many.max(self.each.len() as u32))
    }

    /// With so many replicas carrying only `rate`, and fewer no more each.
    pub fn lowered(&self, replicas: u32, rate: f64) -> Self {
        let mut each = self.each.clone();
        for own in each.iter_mut().take(replicas as usize) {
            *own = own.min(rate / f64::from(replicas));
        }
        Self::new(each)
    }
}

impl Service {
    /// At its peak, on any one type.
    pub fn fewest_gpus(&self) -> Option<u32> {
        let peak = self.work.peak();
        let gpus = |replica: &Replica| {
            (replica
                .capacity
                .fewest_for(peak)
                .saturating_add(self.spares))
            .saturating_mul(replica.gpus)
        };
        self.replicas.iter().flatten().map(gpus).min()
    }
}

impl Inventory {
    pub fn is_rentable(&self) -> bool {
        self.on_demand.is_some() || self.reserved.is_some()
    }
}

impl Window {
    pub fn each_hour(&self, hours: usize) -> impl Iterator<Item = usize> + Clone + use<> {
        (self.start..self.start + self.hours).map(move |hour| hour % hours)
    }
}

impl Work {
    /// Keeps the rate up through dips of one or two hours. A replica that was stopped for those
    /// would have to start again at once, or an hour later.
    pub fn online(rates: &[f64]) -> Self {
        const SHORTEST_DIP: usize = 3;
        let hours = rates.len();
        let highest_from = |first: usize| {
            let span = (first..first + SHORTEST_DIP).map(|hour| rates[hour % hours]);
            span.fold(0.0, f64::max)
        };
        let bridged = |hour: usize| {
            let firsts = (0..SHORTEST_DIP).map(|back| hour + SHORTEST_DIP * hours - back);
            firsts.map(highest_from).fold(f64::INFINITY, f64::min)
        };
        Self::Online((0..hours).map(bridged).collect())
    }

    /// The highest rate, if each batch is spread over its window.
    pub fn peak(&self) -> f64 {
        match self {
            Self::Online(rates) => rates.iter().copied().fold(0.0, f64::max),
            Self::Batch(windows) => (windows.iter())
                .map(|window| window.volume / window.hours as f64)
                .fold(0.0, f64::max),
        }
    }

    pub fn scaled(&self, factor: f64) -> Self {
        let window = |window: &Window| Window {
            volume: window.volume * factor,
            ..*window
        };
        match self {
            Self::Online(rates) => Self::Online(rates.iter().map(|rate| rate * factor).collect()),
            Self::Batch(windows) => Self::Batch(windows.iter().map(window).collect()),
        }
    }
}

impl Problem {
    pub(super) fn types(&self) -> usize {
        self.inventory.len()
    }

    pub(super) fn before(&self, hour: usize) -> usize {
        (hour + self.hours - 1) % self.hours
    }

    pub(super) fn after(&self, hour: usize) -> usize {
        (hour + 1) % self.hours
    }

    /// About what a shadow price of this type reaches, which scales the steps towards it.
    pub(super) fn typical_price(&self, gpu: usize) -> f64 {
        // Where GPUs can only be reserved, a few hours of peak bear the whole price.
        let at_peak = (self.hours as f64 / 8.0).max(1.0);
        let own = |kind: &Inventory| kind.on_demand.or(kind.reserved.map(|usd| usd * at_peak));
        let dearest = || self.inventory.iter().filter_map(own).reduce(f64::max);
        own(&self.inventory[gpu]).or_else(dearest).unwrap_or(1.0)
    }

    /// About what an hour costs at the typical prices, with every service at its peak.
    pub(super) fn typical_bill(&self) -> f64 {
        let cheapest = |service: &Service| {
            let rate = service.work.peak();
            let bills = service
                .replicas
                .iter()
                .enumerate()
                .flat_map(|(gpu, offered)| {
                    let price = self.typical_price(gpu);
                    offered.iter().map(move |replica| {
                        (rate / replica.capacity.highest() + 0.5) * f64::from(replica.gpus) * price
                    })
                });
            bills.fold(f64::INFINITY, f64::min)
        };
        self.services.iter().map(cheapest).sum()
    }

    /// The GPUs of a middling price that such a bill pays for.
    pub(super) fn typical_gpus(&self) -> f64 {
        let prices: f64 = (0..self.types()).map(|gpu| self.typical_price(gpu)).sum();
        self.typical_bill() / prices * self.types() as f64
    }
}
