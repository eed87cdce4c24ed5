//! A service with one replica chosen on each GPU type, and what any counts of those carry.

use super::problem::{Counts, MAX_TYPES, Problem, Replica, Service};

/// For each GPU type, a place among the service's replicas on it.
pub type Choice = [usize; MAX_TYPES];

/// Sums of rates may fall short of a demand by their rounding.
pub const ROUNDING: f64 = 1.0 - 1e-12;

pub struct Layouts<'p> {
    pub service: &'p Service,
    pub choice: Choice,
    /// With their GPU types. The one whose loss hurts most comes first.
    pub replicas: Vec<(usize, &'p Replica)>,
}

impl<'p> Layouts<'p> {
    pub fn new(service: &'p Service, choice: Choice) -> Self {
        let chosen =
            |(gpu, offered): (usize, &'p Vec<Replica>)| Some((gpu, offered.get(choice[gpu])?));
        let mut replicas = Vec::from_iter(service.replicas.iter().enumerate().filter_map(chosen));
        replicas.sort_by(|(_, a), (_, b)| b.capacity.highest().total_cmp(&a.capacity.highest()));
        Self {
            service,
            choice,
            replicas,
        }
    }

    pub fn all(service: &'p Service) -> Vec<Self> {
        let mut choices = vec![[0; MAX_TYPES]];
        for (gpu, offered) in service.replicas.iter().enumerate() {
            for earlier in 0..choices.len() {
                for place in 1..offered.len() {
                    let mut choice = choices[earlier];
                    choice[gpu] = place;
                    choices.push(choice);
                }
            }
        }
        Vec::from_iter(choices.into_iter().map(|choice| Self::new(service, choice)))
    }

    /// Whether the replicas carry the rate when as many of the largest as are spare have been lost.
    #[inline]
    pub fn carry(&self, counts: &Counts, rate: f64) -> bool {
        self.carried(counts) >= rate * ROUNDING
    }

    #[inline]
    pub fn carried(&self, counts: &Counts) -> f64 {
        let (mut to_lose, mut rate) = (self.service.spares, 0.0);
        for &(gpu, replica) in &self.replicas {
            let lost = counts[gpu].min(to_lose);
            to_lose -= lost;
            rate += replica.capacity.of(counts[gpu] - lost);
        }
        rate
    }

    pub fn gpus(&self, counts: &Counts) -> u64 {
        let each = self.replicas.iter();
        each.map(|&(gpu, replica)| u64::from(counts[gpu]) * u64::from(replica.gpus))
            .sum()
    }

    /// The counts with the fewest replicas on `gpu` that make up the rate.
    pub fn filled(
        &self,
        mut counts: Counts,
        (gpu, replica): (usize, &Replica),
        rate: f64,
    ) -> Counts {
        counts[gpu] = 0;
        let missing = rate * ROUNDING - self.carried(&counts);
        if missing <= 0.0 {
            return counts;
        }
        let mut carries = |count: u32| {
            counts[gpu] = count;
            self.carry(&counts, rate)
        };
        let mut fails = (missing / replica.capacity.highest() * (1.0 - 1e-9)) as u32;
        let mut stride = 1;
        while !carries(fails + stride) {
            (fails, stride) = (fails + stride, stride * 2);
        }
        while stride > 1 {
            stride /= 2;
            if !carries(fails + stride) {
                fails += stride;
            }
        }
        counts[gpu] = fails + 1;
        counts
    }

    /// Whether no replica can be done without.
    pub fn is_minimal(&self, counts: &Counts, rate: f64) -> bool {
        self.replicas.iter().all(|&(gpu, _)| {
            let mut fewer = *counts;
            fewer[gpu] = fewer[gpu].saturating_sub(1);
            counts[gpu] == 0 || !self.carry(&fewer, rate)
        })
    }

    /// No more replicas are allowed on a type, or of any use at this rate.
    pub fn most(&self, problem: &Problem, rate: f64) -> Counts {
        let mut most = [0; MAX_TYPES];
        for &(gpu, replica) in &self.replicas {
            let kind = &problem.inventory[gpu];
            let gpus = match kind.is_rentable() {
                true => self.service.most_gpus,
                false => self.service.most_gpus.min(kind.owned),
            };
            let alone = self.filled([0; MAX_TYPES], (gpu, replica), rate)[gpu];
            most[gpu] = alone.min(gpus / replica.gpus);
        }
        most
    }
}
