//! Traffic, the steady-state solver and the scheduler simulation. Sees only a step cost and a policy.

mod step;

use std::sync::Arc;

pub use step::{Batch, Ranks, StepCost};

use crate::error::Result;
use crate::precision::words;
use crate::units::{Bytes, BytesPerSecond, PerSecond, Seconds};

words! {
    Method, "method" {
        Steady = "steady",
        Simulate = "simulate",
    }
}

/// What requests look like, apart from how many there are.
#[derive(Clone, Debug)]
pub struct Traffic {
    /// With a trace, its means.
    pub input_tokens: u32,
    pub output_tokens: u32,
    /// Lengths are uniform from this share of the above.
    pub length_floor: f64,
    pub shared_prefix_tokens: u32,
    pub accept_rate: Option<f64>,
    /// The gamma shape of the gaps between arrivals: 1 is Poisson, less is burstier.
    pub burstiness: f64,
    pub trace: Option<Arc<Trace>>,
    /// A finite benchmark from a cold start.
    pub requests: Option<u32>,
}

impl Traffic {
    pub fn fixed(input_tokens: u32, output_tokens: u32) -> Self {
        Self {
            input_tokens,
            output_tokens,
            length_floor: 1.0,
            shared_prefix_tokens: 0,
            accept_rate: None,
            burstiness: 1.0,
            trace: None,
            requests: None,
        }
    }

    pub fn of_trace(_trace: Arc<Trace>) -> Self {
        unimplemented!()
    }

    pub fn mean_input(&self) -> f64 {
        f64::from(self.input_tokens) * (1.0 + self.length_floor) / 2.0
    }

    pub fn mean_output(&self) -> f64 {
        f64::from(self.output_tokens) * (1.0 + self.length_floor) / 2.0
    }

    /// The longest prompt and answer together.
    pub fn longest_context(&self) -> u32 {
        self.input_tokens + self.output_tokens
    }

    pub fn shares_prefixes(&self) -> bool {
        self.shared_prefix_tokens > 0
    }
}

#[derive(Debug)]
pub struct Trace {
    pub path: std::path::PathBuf,
}

impl Trace {
    pub fn read(_path: &std::path::Path) -> Result<Self> {
        unimplemented!()
    }

    pub fn rate(&self) -> PerSecond {
        unimplemented!()
    }
}

/// Over all workers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    Concurrency(u32),
    Rate(PerSecond),
}

/// How a worker schedules. Limits are for one attention-DP rank.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub order: Order,
    pub when_full: WhenFull,
    pub routing: Routing,
    pub ranks: u32,
    pub stages: u32,
    pub token_budget: u32,
    pub max_running: u32,
    /// The whole cache pool, in tokens.
    pub cache_tokens: f64,
    /// What a running request takes besides its tokens, such as a state slot, in tokens.
    pub request_overhead_tokens: f64,
    pub prefix_cache: bool,
    pub draft_tokens: u32,
    pub recv_interval: u32,
    pub stream_interval: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Decoding stalls while any prefill is admissible.
    PrefillFirst,
    /// Running requests draw on the token budget first, then waiting ones.
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WhenFull {
    /// Admits against a reserve for outputs, and requeues the request with the fewest of them.
    Retract,
    /// Admits on the prompt alone, and recomputes the newest request.
    Preempt,
    /// Admits only what can run to its end.
    NoEvict,
}

/// How requests are dealt to attention-DP ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Routing {
    RoundRobin,
    LeastLoaded,
}

/// Identical workers, as the scheduler sees them.
#[derive(Clone, Copy)]
pub struct Station<'a> {
    pub cost: &'a dyn StepCost,
    pub policy: &'a Policy,
    pub workers: u32,
}

/// A deployment, as the scheduler sees it.
#[derive(Clone, Copy)]
pub struct System<'a> {
    /// Also prefills, unless there is a station for that.
    pub decode: Station<'a>,
    pub prefill: Option<(Station<'a>, Transfer)>,
    pub front_end: FrontEnd,
}

/// Moving a request from a prefill worker to a decode worker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    /// Over the busiest link, as are the bytes for each request.
    pub per_token: Bytes,
    pub per_request: Bytes,
    pub bandwidth: BytesPerSecond,
    pub latency: Seconds,
}

/// Work outside the GPU's steps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FrontEnd {
    /// Delays a request, but no other.
    pub delay: Seconds,
    /// Each worker takes in one request at a time, so a burst queues here.
    pub per_request: Seconds,
    pub per_prompt_token: Seconds,
    /// Steps that a new request waits beyond the running one, because the next is already planned.
    pub lookahead_steps: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub method: Method,
    /// Arrivals outrun service. Latencies are then infinite, and rates are the most it can serve.
    pub overloaded: bool,
    pub requests_per_s: PerSecond,
    pub output_tokens_per_s: PerSecond,
    pub ttft: Spread,
    pub tpot: Spread,
    pub e2e: Spread,
    /// The most requests that run at once on one rank of a decode worker, and of a prefill worker.
    pub running: u32,
    pub prefill_running: u32,
    /// A few typical steps of each station, for breakdowns.
    pub decode_steps: Vec<TypicalStep>,
    pub prefill_steps: Vec<TypicalStep>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TypicalStep {
    pub step: Vec<Ranks>,
    /// Such steps for each request served.
    pub per_request: f64,
}

/// A latency over requests.
#[derive(Clone, Debug, PartialEq)]
pub struct Spread {
    pub mean: Seconds,
}

impl Spread {
    /// `percent` is from 0 to 100. The solver knows only means.
    pub fn percentile(&self, _percent: f64) -> Option<Seconds> {
        unimplemented!()
    }
}

/// Closed-form and free of noise.
pub fn solve(_system: &System, _traffic: &Traffic, _load: Load) -> Outcome {
    unimplemented!()
}

pub fn simulate(_system: &System, _traffic: &Traffic, _load: Load, _seed: u64) -> Outcome {
    unimplemented!()
}
