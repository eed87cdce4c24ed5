//! The solver and the simulation, on step costs simple enough to work by hand.

mod agreement;
mod bounds;
mod capacity;
mod classes;
mod closed;
mod conversations;
mod open;
mod reference;
mod schedules;

use std::fmt::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::*;
use crate::units::{Bytes, BytesPerSecond, PerSecond, Seconds};

/// Times are in milliseconds.
#[derive(Clone, Copy, Debug, Default)]
struct Fake {
    step: f64,
    per_request: f64,
    per_context_token: f64,
    per_prompt_token: f64,
    /// The share of those costs that all ranks' tokens make together, as in the experts.
    pooled: f64,
    prefill_floor: f64,
    /// Decoding pads up to a multiple of this.
    graph: f64,
}

/// Any step takes 10 ms, and 1 ms more for each prompt token.
const PLAIN: Fake = Fake {
    step: 10.0,
    per_request: 0.0,
    per_context_token: 0.0,
    per_prompt_token: 1.0,
    pooled: 0.0,
    prefill_floor: 0.0,
    graph: 1.0,
};

/// About a large mixture of experts on one node.
const REALISTIC: Fake = Fake {
    step: 7.0,
    per_request: 0.1,
    per_context_token: 1.5e-5,
    per_prompt_token: 0.03,
    pooled: 0.3,
    prefill_floor: 50.0,
    graph: 4.0,
};

impl Fake {
    fn padded(&self, step: &[Ranks], pad: impl Fn(f64) -> f64) -> Seconds {
        let (mut slowest, mut total, mut floor) = (0.0_f64, 0.0, 0.0);
        for Ranks { batch, count } in step {
            let tokens =
                self.per_request * pad(batch.decoding) + self.per_prompt_token * batch.chunk_tokens;
            slowest = slowest.max(
                tokens * (1.0 - self.pooled)
                    + self.per_context_token * batch.decoding * batch.context,
            );
            total += tokens * count;
            if batch.chunk_tokens > 0.0 {
                floor = self.prefill_floor;
            }
        }
        Seconds::from_ms((self.step + slowest + total * self.pooled).max(floor))
    }
}

impl StepCost for Fake {
    fn time(&self, step: &[Ranks]) -> Seconds {
        self.padded(step, |requests| (requests / self.graph).ceil() * self.graph)
    }

    fn least_time(&self, step: &[Ranks]) -> Seconds {
        self.padded(step, |requests| requests)
    }
}

/// Keeps every step that it is asked to time.
struct Recorder(Fake, Mutex<Vec<Vec<Ranks>>>);

impl StepCost for Recorder {
    fn time(&self, step: &[Ranks]) -> Seconds {
        self.1.lock().unwrap().push(step.to_vec());
        self.0.time(step)
    }

    fn least_time(&self, step: &[Ranks]) -> Seconds {
        self.0.least_time(step)
    }
}

const FRONT_END: FrontEnd = FrontEnd {
    delay: Seconds(0.015),
    per_request: Seconds(0.000_5),
    per_prompt_token: Seconds(1e-6),
    lookahead_steps: 0.8,
    per_chunk: Seconds(2e-6),
};

/// A millisecond for each hundred tokens, and five to set up.
const TRANSFER: Transfer = Transfer {
    per_token: Bytes(1e4),
    per_request: Bytes(0.0),
    bandwidth: BytesPerSecond(1e9),
    latency: Seconds(0.005),
};

/// A deployment that owns its parts.
#[derive(Clone, Debug)]
struct Setup {
    cost: Fake,
    policy: Policy,
    workers: u32,
    /// Of the same kind as the decode workers.
    prefill_workers: u32,
    front_end: FrontEnd,
    router: Router,
    /// A byte holds a token.
    offload: Bytes,
    traffic: Traffic,
}

impl Setup {
    fn new(cost: Fake, order: Order, traffic: Traffic) -> Self {
        let policy = Policy {
            order,
            when_full: WhenFull::Preempt,
            routing: Routing::RoundRobin,
            ranks: 1,
            stages: 1,
            token_budget: 8192,
            max_running: 1024,
            cache_tokens: 1e8,
            request_overhead_tokens: 0.0,
            prefix_cache: traffic.shares_prefixes(),
            prefix_block_tokens: 1,
            cache: CacheRules {
                host_per_token: Bytes(1.0),
                ..CacheRules::default()
            },
            draft_tokens: 0,
            recv_interval: 1,
            stream_interval: 1,
            balance_wait_steps: 0,
        };
        Self {
            cost,
            policy,
            workers: 1,
            prefill_workers: 0,
            front_end: FrontEnd::default(),
            router: Router::RoundRobin,
            offload: Bytes::ZERO,
            traffic,
        }
    }

    fn realistic(order: Order, input: u32, output: u32) -> Self {
        let traffic = Traffic {
            length_floor: 0.8,
            ..Traffic::fixed(input, output)
        };
        Self {
            front_end: FRONT_END,
            ..Self::new(REALISTIC, order, traffic)
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn system_on<'a>(&'a self, cost: &'a dyn StepCost) -> System<'a> {
        let station = |workers| Station {
            cost,
            policy: &self.policy,
            workers,
        };
        System {
            decode: station(self.workers),
            prefill: (self.prefill_workers > 0).then(|| (station(self.prefill_workers), TRANSFER)),
            front_end: self.front_end,
            router: self.router,
            offload: self.offload,
        }
    }

    fn system(&self) -> System<'_> {
        self.system_on(&self.cost)
    }

    fn solve(&self, load: Load) -> Outcome {
        solve(&self.system(), &self.traffic, load)
    }

    fn simulate(&self, load: Load) -> Outcome {
        simulate(&self.system(), &self.traffic, load, 1).unwrap()
    }

    fn screen(&self, load: Load, share: f64) -> Outcome {
        simulate_with(
            &self.system(),
            &self.traffic,
            load,
            1,
            Effort {
                share,
                give_up: None,
                saturation: None,
            },
        )
        .unwrap()
    }
}

fn per_second(rate: f64) -> Load {
    Load::Rate(PerSecond(rate))
}

fn trace_of(text: String) -> Traffic {
    Traffic::of_trace(Arc::new(Trace::parse(Path::new("trace"), text).unwrap()))
}

/// Exactly these requests, as (arrival in ms, input, output), with the load that replays them on time.
fn replay(requests: &[(f64, u32, u32)]) -> (Traffic, Load) {
    let mut text = "arrival_ms,input_tokens,output_tokens\n".to_owned();
    for (time, input, output) in requests {
        writeln!(text, "{time},{input},{output}").unwrap();
    }
    let traffic = Traffic {
        requests: Some(requests.len() as u32),
        ..trace_of(text)
    };
    let load = Load::Rate(traffic.trace.as_ref().unwrap().rate());
    (traffic, load)
}

/// Each request's latency in ms, in rising order.
fn each_ms(spread: &Spread, count: usize) -> Vec<f64> {
    let percent = |place: usize| 100.0 * place as f64 / (count - 1).max(1) as f64;
    (0..count)
        .map(|place| spread.percentile(percent(place)).unwrap().ms())
        .collect()
}

#[track_caller]
fn assert_near(got: f64, want: f64, tolerance: f64) {
    assert!(
        (got - want).abs() <= want.abs() * tolerance,
        "{got} is not within {tolerance} of {want}"
    );
}

pub(super) fn plain_policy() -> Policy {
    Setup::new(PLAIN, Order::Mixed, Traffic::fixed(1, 1)).policy
}
