//! What each worker is launched with, under the names that a profile's `[launch]` table uses.

use serde_json::Value as Json;

use super::template::quote;
use crate::deployment::{Deployed, Memory, Role, Worker};
use crate::engine::{Fact, Facts, LaunchFact, Line, Process, Value};
use crate::error::Result;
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
pub struct PoolLaunch<'a> {
    estimate: &'a Estimate,
    memory: &'a Memory,
    deployed: Deployed<'a>,
    pub worker: Worker<'a>,
}

impl<'a> PoolLaunch<'a> {
    pub fn decoding(estimate: &'a Estimate) -> Self {
        let (worker, traffic) = (estimate.deployment.worker(), &estimate.traffic);
        Self {
            estimate,
            memory: &estimate.memory,
            deployed: Deployed { worker, traffic },
            worker,
        }
    }

    fn prefilling(estimate: &'a Estimate) -> Option<Self> {
        let (worker, traffic) = (estimate.deployment.prefill_worker()?, &estimate.traffic);
        Some(Self {
            estimate,
            memory: estimate.prefill_memory.as_ref()?,
            deployed: Deployed { worker, traffic },
            worker,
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

    /// The shell array in which the router finds the pool's addresses.
    pub fn list_name(&self) -> &'static str {
        match self.worker.role {
            Role::Prefill => "PREFILL",
            Role::Aggregated | Role::Decode => "WORKERS",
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

    /// The running limit of one rank: the load, with headroom for uneven routing.
    fn running(&self) -> u32 {
        const UNEVEN: f64 = 1.25;
        const RANDOM_ARRIVALS: f64 = 2.0;
        const LEAST_FOR_RANDOM_ARRIVALS: f64 = 32.0;
        let (worker, outcome) = (self.worker, &self.estimate.outcome);
        if let Some(pinned) = worker.pinned_running() {
            return pinned;
        }
        if let Some(covering) = worker.running_for_states(self.memory, &self.estimate.traffic) {
            return covering;
        }
        let ranks = worker.workers.saturating_mul(worker.layout.dp);
        let at_random = |peak: u32| {
            let with_headroom = f64::from(peak) * RANDOM_ARRIVALS;
            (peak, with_headroom.max(LEAST_FOR_RANDOM_ARRIVALS))
        };
        let (needed, with_headroom) = match (worker.role, self.estimate.load) {
            (Role::Prefill, _) => at_random(outcome.prefill_running),
            (_, Load::Rate(_)) => at_random(outcome.running),
            _ if self.estimate.traffic.has_many_prefixes() => at_random(outcome.running),
            (_, Load::Concurrency(users)) => {
                let share = users.div_ceil(ranks).max(outcome.running);
                let spare = if ranks > 1 { UNEVEN } else { 1.0 };
                (share, (f64::from(share) * spare).ceil())
            }
        };
        let with_headroom = with_headroom.min(self.states_that_fit_beside(needed)) as u32;
        with_headroom.max(needed).clamp(1, self.memory.running)
    }

    pub fn typed_running(&self) -> u32 {
        match self.worker.settings.max_running {
            Some(pinned) if self.worker.role != Role::Prefill => pinned,
            _ => self
                .running()
                .saturating_mul(self.worker.ranks_in_a_limit()),
        }
    }

    /// Spare states and windows must not take the cache that the load, or one longest request, needs.
    fn states_that_fit_beside(&self, requests: u32) -> f64 {
        let traffic = &self.estimate.traffic;
        let size = self.worker.cache_size_for(traffic);
        let (each, once) = self.worker.preallocated(&size, traffic);
        let each = each.0.max(self.worker.state_per_request(&size, traffic).0);
        if each == 0.0 {
            return f64::INFINITY;
        }
        let tokens = f64::from(requests) * f64::from(traffic.longest_context());
        let free = self.memory.cache - size.per_token * tokens.max(self.memory.context.into());
        (free - once) / Bytes(each)
    }

    /// The size of the windowed layers' pool over the others', so that both fill together.
    fn window_share(&self, running: u32) -> f64 {
        let (worker, traffic) = (self.worker, &self.estimate.traffic);
        if let Some(share) = worker.window_pool_share(self.memory, traffic) {
            return share;
        }
        let size = worker.cache_size();
        let window = worker.window_tokens_per_request(&size, traffic);
        let windows = f64::from(running) * f64::from(window) + worker.window_tokens_in_flight();
        let tokens = f64::from(running) * f64::from(traffic.longest_context());
        let share = match size.least_window_share > 0.0 {
            true => {
                let cache = self.memory.cache - size.compressors * f64::from(running);
                size.reserved_window_share(cache, windows)
            }
            false => windows / tokens,
        };
        (share * 1000.0).ceil().min(1000.0) / 1000.0
    }

    /// The largest graph, in tokens: the load's decode steps and the prefills taken to be graphed.
    fn graph_tokens(&self, running: u32) -> u32 {
        let execution = &self.worker.deployment.engine.execution;
        let decoding = running.saturating_mul(self.worker.tokens_per_decode());
        let padded = execution.graph_size(f64::from(decoding)) as u32;
        let covering = padded.max(self.worker.graphed_prefill_tokens());
        covering.min(self.worker.step_tokens(running))
    }

    pub fn facts(&self, place: Place) -> LaunchFacts<'_> {
        LaunchFacts { plan: self, place }
    }
}

/// A pool as it is launched in one place.
pub struct LaunchFacts<'a> {
    plan: &'a PoolLaunch<'a>,
    place: Place,
}

impl Facts for LaunchFacts<'_> {
    fn get(&self, fact: Fact) -> Value<'_> {
        use LaunchFact as F;
        let plan = self.plan;
        let Fact::Launch(fact) = fact else {
            return plan.deployed.get(fact);
        };
        let Deployed { worker, traffic } = plan.deployed;
        let (deployment, layout) = (worker.deployment, worker.layout);
        let rank_offload = worker.offload() * f64::from(layout.tp * layout.pp);
        match fact {
            F::Script => (self.place != Place::Terminal).into(),
            F::Pod => (self.place == Place::Pod).into(),
            F::Pool => plan.name().into(),
            F::Model => Value::Text(model_argument(plan.estimate).into()),
            F::Options => Value::Text(
                self.tree(&deployment.engine.launch.options)
                    .to_string()
                    .into(),
            ),
            F::AllInOneDomain => (deployment.gpus() <= deployment.pool.gpu.domain
                && deployment.other_prefill_gpu().is_none())
            .into(),
            F::RanksWithinNodes => plan
                .node_gpus()
                .is_multiple_of(layout.tp.saturating_mul(layout.pp))
                .into(),
            F::NodeGpus => plan.node_gpus().into(),
            F::NodeRanks => (layout.dp / worker.nodes()).into(),
            F::PeerPort => PEER_PORT.into(),
            F::Context => plan.memory.context.into(),
            F::Running => plan.running().into(),
            F::TypedRunning => plan.typed_running().into(),
            F::StateSlots => plan
                .typed_running()
                .saturating_mul(worker.state_slots(traffic))
                .into(),
            F::StepTokens => worker.step_tokens(plan.running()).into(),
            F::GraphTokens => plan.graph_tokens(plan.running()).into(),
            F::DispatchTokens => {
                let decoded = plan.running().saturating_mul(worker.tokens_per_decode());
                dispatch_buffer(decoded, deployment.engine.parallelism.most_dispatch_tokens).into()
            }
            F::OffloadGb => (worker.offload().0 / 1e9).round().max(1.0).into(),
            F::OffloadBytes => worker.offload().0.round().into(),
            F::RankOffloadGib => crate::text::significant(rank_offload.gib(), 12).into(),
            F::RankOffloadBytes => rank_offload.0.round().into(),
            F::Fraction => plan.memory.fraction.into(),
            F::WindowShare if worker.cache_size_for(traffic).window == 0 => false.into(),
            F::WindowShare => plan.window_share(plan.running()).into(),
        }
    }
}

impl LaunchFacts<'_> {
    /// Those whose conditions hold, filled in.
    pub fn lines(&self, lines: &[Line]) -> Vec<String> {
        lines
            .iter()
            .filter_map(|line| line.write(self, quote))
            .collect()
    }

    /// Statements that end by becoming the process, with `extra` flags.
    pub fn statements(&self, process: &Process, extra: Option<&str>, indent: &str) -> String {
        let mut command = self.lines(&process.command);
        command.extend(extra.map(str::to_owned));
        let mut statements = self.lines(&process.before);
        statements.push(format!(
            "exec {}",
            command.join(&format!(" \\\n{indent}  "))
        ));
        format!("{indent}{}\n", statements.join(&format!("\n{indent}")))
    }

    /// Lines of a dotted key and a value, as a tree. Null if there are none.
    pub fn tree(&self, lines: &[Line]) -> Json {
        let mut tree = Json::Null;
        for line in self.lines(lines) {
            if let Some([key, value]) = shlex::split(&line).as_deref() {
                let leaf = key.split('.').fold(&mut tree, |node, name| &mut node[name]);
                *leaf = serde_json::from_str(value).unwrap_or_else(|_| value.as_str().into());
            }
        }
        tree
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
