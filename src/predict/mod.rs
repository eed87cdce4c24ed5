//! Joins a deployment, its step cost and a predictor into one estimate.

mod classes;
mod estimate;
pub mod keys;

use std::sync::Arc;

pub use estimate::{Comparison, Estimate, Resized};

pub use crate::cost::KernelChoices;
use crate::cost::{self, Breakdown, CompiledCost, Compiler, Parameters, Tuning};
use crate::deployment::{Deployment, Memory, Role, Worker};
use crate::engine::Condition;
use crate::error::Result;
use crate::hardware::{Gpu, Link};
use crate::ranges::{Calibration, Uncertainty};
use crate::serving::{
    self, Conditions, FrontEnd, Method, Outcome, Policy, Station, System, Traffic, Transfer,
    TypicalStep,
};
use crate::tables::Tables;
use crate::units::{Bytes, BytesPerSecond, Seconds};

/// Cheap to clone; clones share tables and compiled curves across threads.
#[derive(Clone)]
pub struct Predictor {
    pub compiler: Arc<Compiler>,
    pub parameters: Arc<Parameters>,
    pub calibration: Option<Arc<Calibration>>,
}

/// A worker, ready for the scheduler.
#[derive(Clone)]
pub struct Prepared {
    /// Does not depend on the token budget, the lengths or the role's partner.
    pub cost: Arc<CompiledCost>,
    pub policy: Policy,
    /// Shared by the workers of a search that differ only in their kernels.
    pub memory: Arc<Memory>,
}

impl Prepared {
    pub fn station(&self, workers: u32) -> Station<'_> {
        Station {
            cost: &*self.cost,
            policy: &self.policy,
            workers,
        }
    }

    pub fn breakdown(&self, steps: &[TypicalStep]) -> Breakdown {
        let each = steps
            .iter()
            .map(|typical| self.cost.breakdown(&typical.step) * typical.per_request);
        each.fold(Breakdown::default(), |sum, part| sum + part)
    }
}

/// What a prefill worker sends a decode worker, over whichever link.
#[derive(Clone, Copy)]
pub struct Handover {
    per_token: Bytes,
    per_request: Bytes,
    setup: Seconds,
    over_network: bool,
    /// The slower of the two GPUs'.
    network: Link,
}

impl Handover {
    /// The router pairs any two workers, so beyond one link domain the network sets the pace.
    pub fn among(self, gpus: f64, gpu: &Gpu) -> Transfer {
        let link = if gpus <= f64::from(gpu.domain) && !self.over_network {
            gpu.link
        } else {
            self.network
        };
        Transfer {
            per_token: self.per_token,
            per_request: self.per_request,
            bandwidth: link.bandwidth,
            latency: link.latency + self.setup,
        }
    }
}

/// A deployment's workers and what they achieve.
struct Served {
    decode: Prepared,
    prefill: Option<Prepared>,
    outcome: Outcome,
}

impl Predictor {
    pub fn new(tables: Tables, calibration: Option<Calibration>) -> Result<Self> {
        Ok(Self {
            compiler: Arc::new(Compiler::new(tables)),
            parameters: Arc::new(Parameters::built_in()?),
            calibration: calibration.map(Arc::new),
        })
    }

    pub fn tables(&self) -> &Tables {
        &self.compiler.tables
    }

    fn tuning(&self, worker: Worker) -> Tuning {
        let calibrated = self.calibration.as_ref().and_then(|calibration| {
            // A correction is for one type of GPU, which a prefill worker may have to itself.
            match worker.gpu.name == worker.deployment.pool.gpu.name {
                true => calibration.parameters_for(worker.deployment),
                false => calibration.parameters_for(&Deployment {
                    pool: worker.pool.clone(),
                    ..worker.deployment.clone()
                }),
            }
        });
        calibrated.unwrap_or(&self.parameters).tuning(worker)
    }

    pub fn compile(&self, worker: Worker, traffic: &Traffic) -> Result<Arc<CompiledCost>> {
        let tuning = self.tuning(worker);
        let cost = self.compiler.compile(worker, tuning)?;
        // A decode worker is sent its own copy of each prompt.
        let shares = worker.role == Role::Aggregated && traffic.prefix_groups == 1;
        let prefix = if shares {
            worker.reused_prefix(&worker.cache_size(), traffic)
        } else {
            0
        };
        let reused = worker.reused_prefix(&worker.cache_size(), traffic);
        let computed = traffic.mean_input() - f64::from(reused);
        let cost = (self.compiler).with_images(cost, worker, traffic.images, computed.max(1.0))?;
        Ok(Arc::new(cost.with_shared_prefix(prefix)))
    }

    pub fn prepare(&self, worker: Worker, traffic: &Traffic) -> Result<Prepared> {
        Ok(Prepared {
            cost: self.compile(worker, traffic)?,
            policy: worker.policy(traffic),
            memory: Arc::new(worker.memory(traffic)),
        })
    }

    pub fn front_end(&self, deployment: &Deployment) -> FrontEnd {
        let tuning = self.tuning(deployment.worker());
        FrontEnd {
            delay: tuning.front_delay,
            per_request: tuning.front_request,
            per_prompt_token: tuning.front_token,
            lookahead_steps: tuning.lookahead_steps,
            per_chunk: tuning.stream_chunk,
        }
    }

    pub fn handover(&self, prefill: Worker, decode: Worker) -> Handover {
        // Each receiving GPU needs its whole shard, even where shards are copies of one another.
        let holders = |worker: Worker| f64::from(worker.layout.tp * worker.layout.pp);
        let shards_on_busiest_link = (holders(decode) / holders(prefill)).max(1.0);
        let size = decode.cache_size();
        let parallelism = &decode.deployment.engine.parallelism;
        Handover {
            network: Link {
                bandwidth: BytesPerSecond(
                    prefill
                        .gpu
                        .network
                        .bandwidth
                        .0
                        .min(decode.gpu.network.bandwidth.0),
                ),
                latency: prefill.gpu.network.latency.max(decode.gpu.network.latency),
            },
            over_network: prefill.gpu.name != decode.gpu.name
                || Condition::any_holds(&parallelism.transfers_over_network, &decode),
            per_token: size.kept_per_token() * shards_on_busiest_link,
            per_request: size.handed_over_per_request() * shards_on_busiest_link,
            setup: self.tuning(decode).transfer_setup,
        }
    }

    pub fn kernel_choices(&self, worker: Worker) -> Result<KernelChoices> {
        cost::kernel_choices(worker, self.tables())
    }

    fn serve(&self, deployment: &Deployment, conditions: Conditions) -> Result<Served> {
        let Conditions {
            traffic,
            load,
            seed,
            ..
        } = conditions;
        let decode = self.prepare(deployment.worker(), traffic)?;
        let prefill_worker = deployment.prefill_worker();
        let prefill = prefill_worker
            .map(|worker| self.prepare(worker, traffic))
            .transpose()?;
        let handover = prefill_worker.map(|worker| self.handover(worker, deployment.worker()));
        let transfer =
            handover.map(|handover| handover.among(deployment.gpus().into(), &deployment.pool.gpu));
        let prefill_station = prefill
            .as_ref()
            .zip(prefill_worker)
            .map(|(prepared, worker)| prepared.station(worker.workers));
        let system = System {
            decode: decode.station(deployment.pool.workers),
            prefill: prefill_station.zip(transfer),
            front_end: self.front_end(deployment),
            router: deployment.router,
            offload: deployment.offload,
        };
        let outcome = match conditions.method() {
            Method::Steady => serving::solve(&system, traffic, load),
            Method::Simulate => {
                serving::simulate_in_full(&system, traffic, load, seed, conditions.saturation)?
            }
        };
        Ok(Served {
            decode,
            prefill,
            outcome,
        })
    }

    /// Checks no rule, so that it can predict runs that broke one.
    pub fn outcome(&self, deployment: &Deployment, conditions: Conditions) -> Result<Outcome> {
        Ok(self.serve(deployment, conditions)?.outcome)
    }

    /// The outcome, with its breakdowns and error ranges.
    pub fn estimate(&self, deployment: &Deployment, conditions: Conditions) -> Result<Estimate> {
        let Served {
            decode,
            prefill,
            outcome,
        } = self.serve(deployment, conditions)?;
        let breakdown = decode.breakdown(&outcome.decode_steps)
            + prefill
                .as_ref()
                .map(|prefill| prefill.breakdown(&outcome.prefill_steps))
                .unwrap_or_default();
        let evidence = breakdown.latency();
        let mut notes: Vec<String> = prefill
            .iter()
            .chain([&decode])
            .flat_map(|pool| pool.cost.notes().cloned())
            .collect();
        notes.sort();
        notes.dedup();
        let mut caveats = deployment.caveats(conditions.traffic);
        caveats.extend(deployment.load_caveats(
            conditions.traffic,
            conditions.traffic.without_pauses(conditions.load, &outcome),
            outcome.running,
        ));
        caveats.extend(self.parameters.regressions(deployment).map(str::to_owned));
        notes.extend(
            self.calibration
                .iter()
                .map(|calibration| calibration.note(deployment)),
        );
        let keeper = prefill.as_ref().unwrap_or(&decode);
        let conversations_held =
            (keeper.policy).conversations_held(conditions.traffic, deployment.offload);
        let state = decode.policy.request_overhead_tokens * f64::from(outcome.running);
        Ok(Estimate {
            deployment: deployment.clone(),
            traffic: conditions.traffic.clone(),
            load: conditions.load,
            targets: *conditions.targets,
            seed: conditions.seed,
            uncertainty: Uncertainty::of(
                deployment,
                conditions,
                &outcome,
                evidence,
                self.calibration.as_deref(),
            ),
            conversations_held,
            cache_tokens: (decode.policy.cache_tokens - state).max(0.0),
            memory: Arc::unwrap_or_clone(decode.memory),
            prefill_memory: prefill.map(|prefill| Arc::unwrap_or_clone(prefill.memory)),
            time_by_operator: breakdown.parts(),
            evidence,
            outcome,
            price: None,
            prefill_price: None,
            service: None,
            calibrated: self.calibration.as_ref().map(|own| own.extent(deployment)),
            notes,
            caveats,
            comparisons: Vec::new(),
        })
    }
}
