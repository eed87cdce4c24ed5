//! A deployment but for its worker counts and load.

use super::space::{Side, Variant};
use crate::deployment::{Deployment, Layout, Pool, Serving};
use crate::precision::Weights;
use crate::predict::Handover;
use crate::serving::System;

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub variant: &'a Variant,
    /// The worker that decodes.
    pub side: &'a Side,
    pub prefill: Option<(&'a Side, Handover)>,
    /// No worker serves more requests a second within the targets.
    pub reach: f64,
    pub prefill_reach: f64,
    /// Of its simulations.
    pub seed: u64,
    /// In the order of enumeration, which breaks ties.
    pub place: [usize; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counts {
    pub workers: u32,
    /// Zero under aggregated serving.
    pub prefill_workers: u32,
}

/// What one row of the ranking stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Family {
    /// The GPU's and the engine's places in the question.
    pub site: (usize, usize),
    pub serving: Serving,
    pub layout: Layout,
    pub weights: Weights,
}

impl Counts {
    pub fn new(workers: u32, prefill_workers: u32) -> Self {
        Self {
            workers,
            prefill_workers,
        }
    }

    /// The most identical groups that the workers split into.
    pub fn replicas(self) -> u32 {
        let (mut a, mut b) = (self.workers, self.prefill_workers);
        while b > 0 {
            (a, b) = (b, a % b);
        }
        a
    }

    pub fn times(self, replicas: u32) -> Self {
        Self::new(self.workers * replicas, self.prefill_workers * replicas)
    }

    pub fn of_one_replica(self) -> Self {
        let replicas = self.replicas();
        Self::new(self.workers / replicas, self.prefill_workers / replicas)
    }
}

impl<'a> Candidate<'a> {
    pub fn family(&self) -> Family {
        self.variant.family(self.side)
    }

    pub fn worker_gpus(&self) -> u32 {
        self.side.layout.gpus()
    }

    pub fn prefill_worker_gpus(&self) -> u32 {
        self.prefill.map_or(0, |(side, _)| side.layout.gpus())
    }

    pub fn gpus(&self, counts: Counts) -> f64 {
        f64::from(self.worker_gpus()) * f64::from(counts.workers)
            + f64::from(self.prefill_worker_gpus()) * f64::from(counts.prefill_workers)
    }

    /// The attention-DP ranks that decode.
    pub fn ranks(&self, counts: Counts) -> u32 {
        counts.workers.saturating_mul(self.side.layout.dp)
    }

    /// No load gives more requests a second within the targets.
    pub fn most_rate(&self, counts: Counts) -> f64 {
        let decoded = self.reach * f64::from(counts.workers);
        match self.prefill {
            Some(_) => decoded.min(self.prefill_reach * f64::from(counts.prefill_workers)),
            None => decoded,
        }
    }

    pub fn system(&self, counts: Counts) -> System<'a> {
        System {
            decode: self.side.prepared.station(counts.workers),
            prefill: self.prefill.map(|(side, handover)| {
                let transfer = handover.among(self.gpus(counts), &self.variant.template.gpu);
                (side.prepared.station(counts.prefill_workers), transfer)
            }),
            front_end: self.variant.front_end,
        }
    }

    pub fn deployment(&self, counts: Counts) -> Deployment {
        let prefiller = self.prefill.map_or(self.side, |(side, _)| side);
        Deployment {
            pool: Pool {
                layout: self.side.layout,
                workers: counts.workers,
            },
            prefill: self.prefill.map(|(side, _)| Pool {
                layout: side.layout,
                workers: counts.prefill_workers,
            }),
            attention_kernel: self.side.attention_kernel.clone(),
            moe_kernel: self.side.moe_kernel.clone(),
            max_batch_tokens: prefiller.max_batch_tokens,
            ..self.variant.template.clone()
        }
    }
}

/// The worker counts to choose among.
#[derive(Clone, Copy)]
pub struct Allowed<'a> {
    /// Any, if empty.
    listed: &'a [u32],
    significant_bits: u32,
}

impl<'a> Allowed<'a> {
    pub fn new(listed: &'a [u32]) -> Self {
        Self {
            listed,
            significant_bits: u32::BITS,
        }
    }

    /// Every count up to 1,024, and above that steps of under 0.2%.
    pub fn thinned(self) -> Self {
        Self {
            significant_bits: 10,
            ..self
        }
    }

    fn step(self, count: u32) -> u32 {
        1 << (u32::BITS - count.leading_zeros()).saturating_sub(self.significant_bits)
    }

    pub fn at_least(self, count: u32) -> Option<u32> {
        match self.listed {
            [] => count.max(1).checked_next_multiple_of(self.step(count)),
            listed => listed
                .iter()
                .copied()
                .filter(|&listed| listed >= count)
                .min(),
        }
    }

    pub fn at_most(self, count: u32) -> Option<u32> {
        match self.listed {
            [] => (count > 0).then(|| count - count % self.step(count)),
            listed => listed
                .iter()
                .copied()
                .filter(|&listed| listed <= count)
                .max(),
        }
    }

    /// From `most` down to `least`.
    pub fn falling(self, least: u32, most: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(self.at_most(most), move |count| self.at_most(count - 1))
            .take_while(move |&count| count >= least)
    }

    pub fn rising(self, least: u32, most: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(self.at_least(least), move |count| self.at_least(count + 1))
            .take_while(move |&count| count <= most)
    }
}
