//! A deployment but for its worker counts and load.

use super::space::{Variant, WorkerConfig};
use crate::deployment::{Deployment, Layout, Serving};
use crate::precision::Weights;
use crate::predict::Handover;
use crate::resolve::Question;
use crate::serving::{Load, Router, System, greatest_common_divisor};
use crate::units::{Bytes, Seconds};

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub variant: &'a Variant,
    /// The worker that decodes.
    pub decode: &'a WorkerConfig,
    pub prefill: Option<(&'a WorkerConfig, Handover)>,
    pub router: Router,
    pub offload: Bytes,
    /// No worker serves more requests a second within the targets.
    pub max_rate_bound: f64,
    pub prefill_max_rate_bound: f64,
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
    /// Whether measured runs back the layouts of both pools. An unbacked prefill worker must not
    /// hide a backed one that feeds the same decode layout.
    pub backed: bool,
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
        greatest_common_divisor(self.workers, self.prefill_workers)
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
    /// Of the workers at these places in a variant, which comes with its own. It has no bounds.
    pub fn new(
        question: &Question,
        (place, variant): (usize, &'a Variant),
        decode: usize,
        prefill: Option<usize>,
    ) -> Self {
        let worker = &variant.configs[decode];
        let feeding = |prefill: usize| {
            let config = &variant.configs[prefill];
            (
                config,
                variant.handover(&question.predictor, config, worker),
            )
        };
        Self {
            variant,
            decode: worker,
            prefill: prefill.map(feeding),
            router: variant.template.router,
            offload: variant.template.offload,
            max_rate_bound: f64::INFINITY,
            prefill_max_rate_bound: f64::INFINITY,
            seed: question.seed,
            place: [place, decode, prefill.unwrap_or(0)],
        }
    }

    /// The worker that takes prompts in.
    pub fn prefilling(&self) -> &'a WorkerConfig {
        self.prefill.map_or(self.decode, |(config, _)| config)
    }

    pub fn family(&self) -> Family {
        let backed_prefill = self.prefill.is_none_or(|(worker, _)| worker.backed);
        self.variant.family(self.decode, backed_prefill)
    }

    pub fn worker_gpus(&self) -> u32 {
        self.decode.layout.gpus()
    }

    pub fn prefill_worker_gpus(&self) -> u32 {
        self.prefill.map_or(0, |(worker, _)| worker.layout.gpus())
    }

    pub fn gpus(&self, counts: Counts) -> f64 {
        f64::from(self.worker_gpus()) * f64::from(counts.workers)
            + f64::from(self.prefill_worker_gpus()) * f64::from(counts.prefill_workers)
    }

    /// The attention-DP ranks that decode.
    pub fn ranks(&self, counts: Counts) -> u32 {
        counts.workers.saturating_mul(self.decode.layout.dp)
    }

    /// No load gives more requests a second within the targets.
    pub fn total_rate_bound(&self, counts: Counts) -> f64 {
        let decoded = self.max_rate_bound * f64::from(counts.workers);
        match self.prefill {
            Some(_) => decoded.min(self.prefill_max_rate_bound * f64::from(counts.prefill_workers)),
            None => decoded,
        }
    }

    /// Whether the cache holds every running request at its full length, if each decodes for so long.
    pub fn fits(&self, counts: Counts, load: Load, decoding: Seconds) -> bool {
        let running = match load {
            Load::Concurrency(users) => f64::from(users),
            Load::Rate(rate) => rate.0 * decoding.0,
        };
        running <= f64::from(self.decode.max_requests) * f64::from(self.ranks(counts))
    }

    pub fn system(&self, counts: Counts) -> System<'a> {
        System {
            decode: self.decode.prepared.station(counts.workers),
            prefill: self.prefill.map(|(worker, handover)| {
                let transfer = handover.among(self.gpus(counts), &self.decode.gpu);
                (worker.prepared.station(counts.prefill_workers), transfer)
            }),
            front_end: self.variant.front_end,
            router: self.router,
            offload: self.offload,
        }
    }

    pub fn deployment(&self, counts: Counts) -> Deployment {
        let prefill = self.prefill.map(|(worker, _)| worker);
        Deployment {
            router: self.router,
            offload: self.offload,
            ..self.variant.deployment(self.decode, prefill, counts)
        }
    }
}

impl Variant {
    pub fn deployment(
        &self,
        decode: &WorkerConfig,
        prefill: Option<&WorkerConfig>,
        counts: Counts,
    ) -> Deployment {
        Deployment {
            pool: decode.with_workers(counts.workers),
            prefill: prefill.map(|worker| worker.with_workers(counts.prefill_workers)),
            ..self.template.clone()
        }
    }
}
