//! What each worker is launched with, under the names that a profile's `[launch]` table uses.

use super::template::Facts;
use crate::deployment::{Memory, Role, Worker};
use crate::error::Result;
use crate::precision::{KvType, Quant, StateType};
use crate::predict::Estimate;
use crate::serving::Load;
use crate::units::Bytes;

/// Where the nodes of one worker meet.
const PEER_PORT: u32 = 19000;

/// Where a command runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Terminal,
    Script,
    Pod,
}

/// A pool of workers, with its limits set for the load.
pub struct Plan<'a> {
    estimate: &'a Estimate,
    memory: &'a Memory,
    pub worker: Worker<'a>,
    pub workers: u32,
}

impl<'a> Plan<'a> {
    pub fn decoding(estimate: &'a Estimate) -> Self {
        Self {
            estimate,
            memory: &estimate.memory,
            worker: estimate.deployment.worker(),
            workers: estimate.deployment.pool.workers,
        }
    }

    fn prefilling(estimate: &'a Estimate) -> Option<Self> {
        Some(Self {
            estimate,
            memory: estimate.prefill_memory.as_ref()?,
            worker: estimate.deployment.prefill_worker()?,
            workers: estimate.deployment.prefill?.workers,
        })
    }

    /// The pool that decodes comes first.
    pub fn all(estimate: &'a Estimate) -> Vec<Self> {
        let decoding = std::iter::once(Self::decoding(estimate));
        decoding.chain(Self::prefilling(estimate)).collect()
    }

    pub fn name(&self) -> &'static str {
        match self.worker.role {
            Role::Aggregated => "worker",
            Role::Prefill => "prefill",
            Role::Decode => "decode",
        }
    }

    /// A worker's GPUs on each of its nodes.
    pub fn node_gpus(&self) -> u32 {
        self.worker.layout.gpus().div_ceil(self.worker.nodes())
    }

    /// The engine's YAML file, if it takes one.
    pub fn options_file(&self) -> Result<Option<String>> {
        let options = &self.worker.deployment.engine.launch.options;
        if options.is_empty() {
            return Ok(None);
        }
        let tree = self.facts(Place::Script).tree(options);
        let text = serde_saphyr::to_string(&tree).map_err(super::unwritable)?;
        Ok(Some(text))
    }

    /// The running limit of one rank: the load, with room to spare where it is dealt unevenly.
    fn running(&self) -> u32 {
        const UNEVEN: f64 = 1.25;
        const RANDOM_ARRIVALS: f64 = 2.0;
        const LEAST_FOR_RANDOM_ARRIVALS: f64 = 32.0;
        let (worker, outcome) = (self.worker, &self.estimate.outcome);
        if let Some(pinned) = worker.pinned_running() {
            return pinned;
        }
        let ranks = self.workers.saturating_mul(worker.layout.dp);
        let at_random = |peak: u32| {
            let roomy = f64::from(peak) * RANDOM_ARRIVALS;
            (peak, roomy.max(LEAST_FOR_RANDOM_ARRIVALS))
        };
        let (needed, roomy) = match (worker.role, self.estimate.load) {
            (Role::Prefill, _) => at_random(outcome.prefill_running),
            (_, Load::Rate(_)) => at_random(outcome.running),
            (_, Load::Concurrency(users)) => {
                let share = users.div_ceil(ranks).max(outcome.running);
                let spare = if ranks > 1 { UNEVEN } else { 1.0 };
                (share, (f64::from(share) * spare).ceil())
            }
        };
        let roomy = roomy.min(self.states_that_fit_beside(needed)) as u32;
        roomy.max(needed).clamp(1, self.memory.running)
    }

    pub fn typed_running(&self) -> u32 {
        match self.worker.deployment.max_running {
            Some(pinned) if self.worker.role != Role::Prefill => pinned,
            _ => self
                .running()
                .saturating_mul(self.worker.ranks_in_a_limit()),
        }
    }

    /// Spare states must not take the cache that the load itself needs.
    fn states_that_fit_beside(&self, requests: u32) -> f64 {
        let traffic = &self.estimate.traffic;
        let size = self.worker.cache_size();
        if size.state == Bytes::ZERO {
            return f64::INFINITY;
        }
        let tokens = f64::from(requests) * f64::from(traffic.longest_context());
        let free = self.memory.cache - size.per_token * tokens;
        free / self.worker.state_per_request(&size, traffic)
    }

    /// The size of the windowed layers' pool over the others', so that both fill together.
    fn window_share(&self, running: u32) -> f64 {
        let (worker, traffic) = (self.worker, &self.estimate.traffic);
        let window = worker.window_tokens_per_request(&worker.cache_size(), traffic);
        let windows = f64::from(running) * f64::from(window) + worker.window_tokens_in_flight();
        let tokens = f64::from(running) * f64::from(traffic.longest_context());
        (windows / tokens * 1000.0).ceil().min(1000.0) / 1000.0
    }

    /// The largest graph, in tokens: the load's decode steps and the prefills taken to be graphed.
    fn graph_tokens(&self, running: u32) -> u32 {
        let execution = &self.worker.deployment.engine.execution;
        let decoding = running.saturating_mul(self.worker.tokens_per_decode());
        let padded = execution.graph_size(f64::from(decoding)) as u32;
        let covering = padded.max(self.worker.graphed_prefill_tokens());
        covering.min(self.worker.step_tokens(running))
    }

    fn conditions(&self, place: Place) -> Facts {
        let Worker {
            deployment,
            layout,
            role,
        } = self.worker;
        let (checkpoint, size) = (deployment.checkpoint(), self.worker.cache_size());
        let drafts = deployment.draft_tokens > 0;
        let quantised = checkpoint.main_quant() != Quant::Bf16;
        let rank_gpus = layout.tp.saturating_mul(layout.pp);
        Facts::new(&[
            ("script", place != Place::Terminal),
            ("pod", place == Place::Pod),
            ("aggregated", role == Role::Aggregated),
            ("prefill", role == Role::Prefill),
            ("decode", role == Role::Decode),
            ("multi_node", self.worker.nodes() > 1),
            (
                "ranks_within_nodes",
                self.node_gpus().is_multiple_of(rank_gpus),
            ),
            ("rack", deployment.gpu.domain > deployment.gpu.gpus_per_node),
            ("pipeline", layout.pp > 1),
            ("attention_dp", layout.dp > 1),
            ("experts", deployment.moe().is_some()),
            ("expert_parallel", layout.ep > 1),
            ("all_to_all", self.worker.all_to_all()),
            ("redundant", self.worker.redundant_experts() > 0),
            ("quantise_at_load", checkpoint.quantised_at_load),
            ("fp8_kv", deployment.kv == KvType::Fp8),
            ("state", size.state > Bytes::ZERO),
            ("windows", size.window > 0),
            (
                "prefix_cache",
                self.worker.prefix_cache(&self.estimate.traffic),
            ),
            ("draft", drafts),
            (
                "bf16_draft",
                drafts && quantised && !checkpoint.draft_quantised,
            ),
            ("recv_interval", self.worker.recv_interval() > 1),
        ])
    }

    pub fn facts(&self, place: Place) -> Facts {
        let (worker, traffic) = (self.worker, &self.estimate.traffic);
        let (deployment, layout) = (worker.deployment, worker.layout);
        let running = self.running();
        let typed_running = self.typed_running();
        let experts = deployment.moe().map_or(0, |moe| moe.experts);
        let decoded = running.saturating_mul(worker.tokens_per_decode());
        let most_dispatched = deployment.engine.parallelism.most_dispatch_tokens;
        let numbers = [
            ("tp", layout.tp),
            ("dp", layout.dp),
            ("pp", layout.pp),
            ("ep", layout.ep),
            ("stage_gpus", layout.stage_gpus()),
            ("gpus", layout.gpus()),
            ("nodes", worker.nodes()),
            ("node_gpus", self.node_gpus()),
            ("node_ranks", layout.dp / worker.nodes()),
            ("peer_port", PEER_PORT),
            ("redundant_experts", worker.redundant_experts()),
            ("expert_slots", experts + worker.redundant_experts()),
            ("context", deployment.context_length(traffic)),
            ("running", running),
            ("typed_running", typed_running),
            (
                "state_slots",
                typed_running.saturating_mul(worker.state_slots(traffic)),
            ),
            ("typed_budget", worker.max_batch_tokens()),
            ("rank_budget", worker.rank_token_budget()),
            ("step_tokens", worker.step_tokens(running)),
            ("graph_tokens", self.graph_tokens(running)),
            ("dispatch_tokens", dispatch_buffer(decoded, most_dispatched)),
            ("draft_tokens", deployment.draft_tokens),
            ("verified_tokens", worker.tokens_per_decode()),
            ("stream_interval", deployment.stream_interval),
            ("recv_steps", worker.recv_interval()),
        ];
        let mut facts = self.conditions(place);
        for (name, number) in numbers {
            facts.shell(name, number);
        }
        facts.shell("fraction", self.memory.fraction);
        facts.shell("window_share", self.window_share(running));
        facts.shell("role", self.name());
        let in_terminal = place == Place::Terminal;
        facts.shell(
            "node_rank",
            if in_terminal { "0" } else { "\"$NODE_RANK\"" },
        );
        let fp32_state = deployment.state_dtype == StateType::Fp32;
        facts.shell(
            "state_dtype",
            if fp32_state { "float32" } else { "bfloat16" },
        );
        facts.text("model", &model_argument(self.estimate));
        facts.text("attention_kernel", &worker.attention_kernel());
        facts.text("moe_kernel", &worker.moe_kernel().unwrap_or_default());
        let options = facts.tree(&deployment.engine.launch.options);
        facts.text("options", &options.to_string());
        facts
    }
}

/// The checkpoint of the weight type, in a form that no program takes for a flag.
pub fn model_argument(estimate: &Estimate) -> String {
    let id = &estimate.deployment.checkpoint().id;
    if id.starts_with('-') {
        format!("./{id}")
    } else {
        id.clone()
    }
}

fn dispatch_buffer(tokens: u32, most: Option<u32>) -> u32 {
    const GRAIN: u32 = 128;
    let whole = tokens.checked_next_multiple_of(GRAIN).unwrap_or(tokens);
    whole.min(most.unwrap_or(whole))
}
