//! The cheapest counts of replicas that carry one rate, at given prices.

use super::layouts::Layouts;
use super::problem::{Counts, MAX_TYPES, Replica};

/// Counts that could be cheaper by no more than this share are not looked for.
const TOLERANCE: f64 = 5e-4;
/// For each of the covers asked for.
const NODES: usize = 200;

pub struct Covers {
    /// With their costs, the cheapest first.
    pub cheapest: Vec<(f64, Counts)>,
    /// No other cover costs less.
    pub floor: f64,
}

impl Covers {
    /// No cover costs less.
    pub fn least(&self) -> f64 {
        let first = self.cheapest.first();
        first.map_or(self.floor, |(cost, _)| cost.min(self.floor))
    }
}

#[derive(Clone, Copy)]
struct Offer<'p> {
    gpu: usize,
    replica: &'p Replica,
    /// For one replica, and for a unit of rate at best.
    price: f64,
    rate_price: f64,
    most: u32,
}

/// A branch and bound that keeps its memory from one hour to the next.
pub struct CoverSearch<'s> {
    layouts: &'s Layouts<'s>,
    most: Counts,
    wanted: usize,
    /// The least rate that the spares could carry.
    spare: f64,
    /// The dearest for its rate comes first.
    offers: Vec<Offer<'s>>,
    rate: f64,
    nodes: usize,
    found: Covers,
}

impl<'s> CoverSearch<'s> {
    pub fn new(layouts: &'s Layouts<'s>, most: Counts, wanted: usize) -> Self {
        let found = Covers {
            cheapest: Vec::new(),
            floor: f64::INFINITY,
        };
        let steps = layouts.replicas.iter();
        let steps = steps.map(|(_, replica)| replica.capacity.least_step());
        Self {
            spare: f64::from(layouts.service.spares) * steps.reduce(f64::min).unwrap_or(0.0),
            layouts,
            most,
            wanted,
            offers: Vec::new(),
            rate: 0.0,
            nodes: 0,
            found,
        }
    }

    /// `price` is that of one GPU of a type.
    pub fn run(&mut self, rate: f64, price: impl Fn(usize) -> f64) -> &Covers {
        self.run_beside([0; MAX_TYPES], rate, price)
    }

    /// With `given` replicas for nothing, on types that may have no more.
    pub fn run_beside(
        &mut self,
        given: Counts,
        rate: f64,
        price: impl Fn(usize) -> f64,
    ) -> &Covers {
        self.offers.clear();
        for &(gpu, replica) in &self.layouts.replicas {
            let (price, most) = (price(gpu) * f64::from(replica.gpus), self.most[gpu]);
            if most > 0 {
                self.offers.push(Offer {
                    gpu,
                    replica,
                    price,
                    rate_price: price / replica.capacity.highest(),
                    most,
                });
            }
        }
        self.offers
            .sort_by(|a, b| b.rate_price.total_cmp(&a.rate_price));
        self.found.cheapest.clear();
        (self.found.floor, self.rate, self.nodes) = (f64::INFINITY, rate, NODES * self.wanted);
        let missing = if rate > 0.0 { rate + self.spare } else { 0.0 };
        let carried: f64 = self
            .layouts
            .replicas
            .iter()
            .map(|&(gpu, replica)| replica.capacity.of(given[gpu]))
            .sum();
        self.branch(0, given, 0.0, missing * (1.0 - 1e-9) - carried);
        &self.found
    }

    /// The least that the offers from `first` on could charge for a rate, in fractions of replicas.
    fn relaxed(&self, first: usize, mut missing: f64) -> f64 {
        let mut cost = 0.0;
        for offer in self.offers[first..].iter().rev() {
            let rate = missing.clamp(
                0.0,
                f64::from(offer.most) * offer.replica.capacity.highest(),
            );
            cost += rate * offer.rate_price;
            missing -= rate;
        }
        if missing > 0.0 { f64::INFINITY } else { cost }
    }

    /// Whether a branch that costs at least this is left out, which the floor then answers for.
    fn drops(&mut self, least: f64) -> bool {
        let last = self.found.cheapest.get(self.wanted - 1);
        let cutoff = last.map_or(f64::INFINITY, |(cost, _)| cost * (1.0 - TOLERANCE));
        let drops = least >= cutoff || self.nodes == 0;
        if drops {
            self.found.floor = self.found.floor.min(least);
        }
        drops
    }

    fn branch(&mut self, depth: usize, mut counts: Counts, cost: f64, missing: f64) {
        let Some(&offer) = self.offers.get(depth) else {
            return self.keep(cost, counts);
        };
        let Offer { gpu, replica, .. } = offer;
        let each = replica.capacity.highest();
        if depth + 1 == self.offers.len() {
            let counts = self.layouts.filled(counts, (gpu, replica), self.rate);
            let cost = cost + f64::from(counts[gpu]) * offer.price;
            if counts[gpu] <= offer.most && !self.drops(cost) {
                self.keep(cost, counts);
            }
            return;
        }
        let rest = self.offers[depth + 1..].iter();
        let rest = rest.map(|other| f64::from(other.most) * other.replica.capacity.highest());
        let first = ((missing - rest.sum::<f64>()) / each) as u32;
        for count in first..=offer.most {
            let cost = cost + f64::from(count) * offer.price;
            let least = cost + self.relaxed(depth + 1, missing - f64::from(count) * each);
            if least == f64::INFINITY {
                continue;
            }
            // The other offers are cheaper, so this bound only rises with the count.
            if self.drops(least) {
                break;
            }
            self.nodes -= 1;
            counts[gpu] = count;
            let missing = missing - replica.capacity.of(count);
            self.branch(depth + 1, counts, cost, missing);
            if missing <= 0.0 && self.layouts.carry(&counts, self.rate) {
                break;
            }
        }
    }

    fn keep(&mut self, cost: f64, counts: Counts) {
        let is_useful = || self.wanted == 1 || self.layouts.is_minimal(&counts, self.rate);
        if (self.offers.is_empty() && !self.layouts.carry(&counts, self.rate)) || !is_useful() {
            return;
        }
        let Covers { cheapest, floor } = &mut self.found;
        let place = cheapest.partition_point(|(other, _)| *other <= cost);
        cheapest.insert(place, (cost, counts));
        if cheapest.len() > self.wanted {
            *floor = cheapest.pop().map_or(*floor, |(cost, _)| cost.min(*floor));
        }
    }
}
