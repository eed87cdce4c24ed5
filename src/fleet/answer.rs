//! What a fleet's plan hands to the reports.

use std::sync::Arc;

use super::FleetFile;
use super::demand::Hour;
use super::service::Horizon;
use crate::deployment::Deployment;
use crate::hardware::Gpu;
use crate::placement::Inventory;
use crate::predict::Estimate;
use crate::questions::Infeasible;

pub const HOURS_A_MONTH: f64 = 730.0;

/// Where nothing fits, `why` is set and there are no GPUs or services.
pub struct FleetPlan {
    pub file: FleetFile,
    pub horizon: Horizon,
    /// These two are in the file's order.
    pub gpus: Vec<GpuUse>,
    pub services: Vec<ServicePlan>,
    /// No placement of the offered replicas costs fewer dollars a month.
    pub bound: f64,
    /// Set if the file gives a growth.
    pub outlook: Option<Outlook>,
    pub why: Option<Infeasible>,
    pub shortfall: Option<Shortfall>,
    /// The place of a service that no inventory would help. The changes in `why` are to its keys.
    pub unplaceable: Option<usize>,
}

pub struct GpuUse {
    pub gpu: Arc<Gpu>,
    pub inventory: Inventory,
    pub reserved: u32,
    /// The GPUs in use in each hour. The rented ones are reserved or on demand.
    pub on_owned: Vec<u32>,
    pub rented: Vec<u32>,
    pub usd_per_month: f64,
}

pub struct ServicePlan {
    pub name: String,
    /// For a batch, what is scheduled.
    pub demand: Vec<Hour>,
    pub placements: Vec<Placed>,
    pub requests_per_month: f64,
    /// For input and then output: the tokens of a mean request, and the dollars a month.
    pub tokens: [f64; 2],
    pub usd: [f64; 2],
}

/// One service on one type of GPU.
pub struct Placed {
    /// As in `chat-h100`. No other has it, and it is safe as the name of a folder.
    pub name: String,
    /// A place among the plan's GPUs.
    pub gpu: usize,
    pub replica: Deployment,
    pub replica_gpus: u32,
    pub hours: Vec<Running>,
    pub busiest_hour: usize,
    /// Under that hour's peak, without headroom and with the spares up.
    pub at_busiest: Estimate,
    /// The most replicas that are ever ready, under all that they carry.
    pub at_capacity: Estimate,
}

/// Rates are in requests a second.
#[derive(Clone, Copy)]
pub struct Running {
    /// Those that hold GPUs, of which some may be starting.
    pub replicas: u32,
    pub ready: u32,
    pub capacity: f64,
    /// Their part of the hour's mean demand.
    pub load: f64,
}

pub struct Outlook {
    /// The first month whose demand does not fit on the owned GPUs; 0 is now.
    pub runs_out_month: Option<u32>,
    /// For some months, the fewest GPUs to own beside today's.
    pub additions: Vec<(u32, Vec<Addition>)>,
}

pub struct Addition {
    pub gpu: Arc<Gpu>,
    pub gpus: u32,
}

pub struct Shortfall {
    pub service: String,
    pub hour: usize,
    pub additions: Vec<Addition>,
}

impl FleetPlan {
    pub(super) fn empty(file: &FleetFile, horizon: Horizon) -> Self {
        Self {
            file: file.clone(),
            horizon,
            gpus: Vec::new(),
            services: Vec::new(),
            bound: 0.0,
            outlook: None,
            why: None,
            shortfall: None,
            unplaceable: None,
        }
    }

    pub fn usd_per_month(&self) -> f64 {
        self.gpus
            .iter()
            .fold(0.0, |sum, gpu| sum + gpu.usd_per_month)
    }

    /// The share of the cost that a better placement could at most save.
    pub fn optimality_gap(&self) -> f64 {
        const NOISE: f64 = 1e-7;
        let gap = 1.0 - self.bound / self.usd_per_month();
        if gap > NOISE { gap } else { 0.0 }
    }

    /// Of the owned GPUs' hours.
    pub fn owned_utilisation(&self) -> Option<f64> {
        let owned: f64 = self
            .gpus
            .iter()
            .map(|gpu| f64::from(gpu.inventory.owned))
            .sum();
        let used: f64 = self
            .gpus
            .iter()
            .map(|gpu| mean(gpu.on_owned.iter().copied()))
            .sum();
        (owned > 0.0).then(|| used / owned)
    }

    /// In each hour, of the GPUs in use at their rated power; nothing if one has no rating.
    pub fn kilowatts(&self) -> Option<Vec<f64>> {
        let in_hour = |hour: usize| {
            let used = self.gpus.iter().filter(|own| own.in_use(hour) > 0);
            used.map(|own| Some(own.gpu.power?.kilowatts() * f64::from(own.in_use(hour))))
                .sum()
        };
        (0..self.horizon.hours).map(in_hour).collect()
    }

    /// The most kilowatts in any hour, and the kilowatt-hours a month.
    pub fn power(&self) -> Option<(f64, f64)> {
        let each = self.kilowatts()?;
        let energy = each.iter().sum::<f64>() / each.len() as f64 * HOURS_A_MONTH;
        Some((each.into_iter().fold(0.0, f64::max), energy))
    }

    pub fn placements(&self) -> impl Iterator<Item = (&ServicePlan, &Placed)> {
        let services = self.services.iter();
        services.flat_map(|service| {
            service
                .placements
                .iter()
                .map(move |placed| (service, placed))
        })
    }

    /// What the service's tokens would cost at its API prices, in dollars a month.
    pub fn api_usd_per_month(&self, place: usize) -> Option<f64> {
        let (prices, service) = (self.file.services[place].api_prices?, &self.services[place]);
        Some(
            (0..2)
                .map(|side| prices[side] * service.millions(side))
                .sum(),
        )
    }
}

fn mean(gpus: impl ExactSizeIterator<Item = u32>) -> f64 {
    let hours = gpus.len() as f64;
    gpus.map(f64::from).sum::<f64>() / hours
}

impl GpuUse {
    pub fn in_use(&self, hour: usize) -> u32 {
        self.on_owned[hour] + self.rented[hour]
    }

    pub fn on_demand(&self, hour: usize) -> u32 {
        self.rented[hour].saturating_sub(self.reserved)
    }

    pub fn most_on_demand(&self) -> u32 {
        (0..self.rented.len())
            .map(|hour| self.on_demand(hour))
            .fold(0, u32::max)
    }

    pub fn on_demand_hours_per_month(&self) -> f64 {
        mean((0..self.rented.len()).map(|hour| self.on_demand(hour))) * HOURS_A_MONTH
    }

    pub fn owned_utilisation(&self) -> Option<f64> {
        let owned = f64::from(self.inventory.owned);
        (owned > 0.0).then(|| mean(self.on_owned.iter().copied()) / owned)
    }
}

impl ServicePlan {
    pub fn usd_per_month(&self) -> f64 {
        self.usd[0] + self.usd[1]
    }

    fn millions(&self, side: usize) -> f64 {
        self.requests_per_month * self.tokens[side] / 1e6
    }

    /// For input tokens, and for output tokens.
    pub fn usd_per_million(&self) -> [f64; 2] {
        [0, 1].map(|side| self.usd[side] / self.millions(side))
    }

    pub fn gpus(&self, hour: usize) -> u32 {
        self.placements.iter().map(|placed| placed.gpus(hour)).sum()
    }

    pub fn capacity(&self, hour: usize) -> f64 {
        self.placements
            .iter()
            .map(|placed| placed.hours[hour].capacity)
            .sum()
    }

    pub fn gpu_hours_per_month(&self) -> f64 {
        mean((0..self.demand.len()).map(|hour| self.gpus(hour))) * HOURS_A_MONTH
    }
}

impl Placed {
    pub fn gpus(&self, hour: usize) -> u32 {
        self.hours[hour].replicas * self.replica_gpus
    }

    /// The fewest and the most in any hour.
    pub fn replicas(&self) -> (u32, u32) {
        let each = || self.hours.iter().map(|hour| hour.replicas);
        (each().min().unwrap_or(0), each().max().unwrap_or(0))
    }
}
