//! One worker: its front end, its scheduler's loop, and its ranks in lockstep.
//!
//! A pipeline holds one micro-batch in each stage. None can pass another, so all go round at the
//! pace of the fullest, and a step here is one such round.

use std::collections::VecDeque;

use super::policy::{self, Admission, Balance, Stepping};
use super::rank::Rank;
use super::request::{Id, Request, Requests};
use super::steps::{StepTotals, merge_light_ranks};
use crate::serving::cache::Loading;
use crate::serving::prefix_tree::PrefixTree;
use crate::serving::system::Clock;
use crate::serving::traffic::Acceptance;
use crate::serving::{Batch, FrontEnd, Policy, Ranks, Routing, System, Traffic};
use crate::units::{Bytes, Seconds};

/// Keeps rounding from hiding a request that arrives just as a step ends.
const INSTANT: Seconds = Seconds(1e-9);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Both,
    Prefill,
    Decode,
}

/// What the workers of a station have in common.
pub struct Rules<'a> {
    pub policy: &'a Policy,
    pub stepping: &'static dyn Stepping,
    pub admission: &'static dyn Admission,
    pub decodes: bool,
    /// Each rank keeps the one prefix that all prompts share, or else a cache of many prefixes.
    pub keeps_shared_prefix: bool,
    pub keeps_prefixes: bool,
    pub host_tokens: f64,
    pub tree: Option<&'a PrefixTree>,
    clock: Clock<'a>,
    front_end: FrontEnd,
    acceptance: Acceptance,
}

impl<'a> Rules<'a> {
    pub fn new(system: &System<'a>, role: Role, traffic: &'a Traffic) -> Self {
        let (station, offload) = match role {
            Role::Decode => (system.decode, Bytes::ZERO),
            Role::Both | Role::Prefill => (system.prefilling(), system.offload),
        };
        let (policy, front_end) = (station.policy, system.front_end);
        let has_many = traffic.has_many_prefixes();
        Self {
            policy,
            stepping: policy::stepping(policy.order),
            admission: policy::admission(policy.when_full),
            decodes: role != Role::Prefill,
            keeps_shared_prefix: policy.prefix_cache && !has_many && role != Role::Decode,
            keeps_prefixes: policy.prefix_cache && has_many,
            host_tokens: policy.host_tokens(offload),
            tree: has_many.then(|| traffic.prefix_tree()).flatten(),
            clock: Clock::new(station.cost, policy, &front_end),
            front_end,
            acceptance: Acceptance::new(policy.draft_tokens, traffic.accept_rate),
        }
    }

    /// The steps that give a request `tokens` more. They are drawn at once, not step by step.
    pub fn decode_steps(&self, tokens: f64, bad_luck: f32) -> u64 {
        if self.policy.draft_tokens == 0 {
            return tokens as u64;
        }
        let deviation = self.acceptance.steps_variance(tokens).sqrt();
        let steps = self.acceptance.steps(tokens) + deviation * f64::from(bad_luck);
        steps
            .round()
            .clamp((tokens / self.policy.queries()).ceil(), tokens) as u64
    }

    fn recv_interval(&self) -> u64 {
        self.policy.recv_interval.max(1).into()
    }
}

/// What the workers of a station have done.
#[derive(Default)]
pub struct Log {
    pub steps: StepTotals,
    pub most_running: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Idle,
    /// Its requests all wait for blocks from the host, the first until then.
    Loading {
        until: Seconds,
    },
    /// Between the end of one step and the start of the next.
    Planning,
    /// One step. First tokens come `trailing` after its end, from later micro-batches.
    Prefilling {
        trailing: Seconds,
    },
    /// Steps that are all alike.
    Decoding {
        start: Seconds,
        steps: u64,
    },
}

pub struct Worker {
    /// When it next has something to do.
    pub wakes: Option<Seconds>,
    activity: Activity,
    ranks: Vec<Rank>,
    /// Requests that the scheduler has yet to read, by the time from which it can.
    inbox: VecDeque<(Seconds, Id)>,
    /// Requests that it has read, and that have not left.
    holding: usize,
    front_end_free: Seconds,
    next_rank: usize,
    steps_since_reading: u64,
    balance: Balance,
    /// The step under way, or the last.
    step: Vec<Ranks>,
    step_time: Seconds,
}

impl Worker {
    pub fn new(rules: &Rules) -> Self {
        Self {
            wakes: None,
            activity: Activity::Idle,
            ranks: (0..rules.policy.ranks).map(|_| Rank::new(rules)).collect(),
            inbox: VecDeque::new(),
            holding: 0,
            front_end_free: Seconds::ZERO,
            next_rank: 0,
            steps_since_reading: 0,
            balance: Balance::default(),
            step: Vec::new(),
            step_time: Seconds::ZERO,
        }
    }

    /// Passes a prompt through the front end, and returns when the scheduler can read it.
    pub fn take_in(&mut self, rules: &Rules, tokens: u32, now: Seconds) -> Seconds {
        self.front_end_free = self.front_end_free.max(now) + rules.front_end.intake(tokens.into());
        self.front_end_free + rules.front_end.delay
    }

    /// `ready` is not in the past. The worker may wake earlier for it.
    pub fn deliver(&mut self, rules: &Rules, id: Id, ready: Seconds) {
        let place = self
            .inbox
            .iter()
            .rposition(|&(other, _)| other <= ready)
            .map_or(0, |before| before + 1);
        self.inbox.insert(place, (ready, id));
        self.wake_for_inbox(rules);
    }

    fn wake_for_inbox(&mut self, rules: &Rules) {
        let Some(&(ready, _)) = self.inbox.front() else {
            return;
        };
        match &mut self.activity {
            Activity::Idle => self.wakes = Some(ready),
            Activity::Loading { until } => self.wakes = Some(ready.min(*until)),
            Activity::Decoding { start, steps } => {
                let until_seen = (ready - INSTANT / 2.0 - *start) / self.step_time
                    + rules.front_end.lookahead_steps;
                if until_seen < *steps as f64 {
                    let unread = self.steps_since_reading + (until_seen.ceil() as u64).max(1);
                    *steps = (*steps).min(
                        unread.next_multiple_of(rules.recv_interval()) - self.steps_since_reading,
                    );
                }
                self.wakes = Some(*start + self.step_time * *steps as f64);
            }
            Activity::Planning | Activity::Prefilling { .. } => {}
        }
    }

    /// Ends what it was doing, and adds the requests that leave it to `done`.
    pub fn finish(
        &mut self,
        rules: &Rules,
        requests: &mut Requests,
        now: Seconds,
        log: &mut Log,
        done: &mut Vec<Id>,
    ) {
        let before = done.len();
        match std::mem::replace(&mut self.activity, Activity::Planning) {
            Activity::Idle | Activity::Loading { .. } | Activity::Planning => {}
            Activity::Prefilling { trailing } => {
                for rank in &mut self.ranks {
                    if rank.decodes {
                        rank.decode(rules, requests, 1, done);
                    }
                    if rank.is_prefilling() {
                        rank.end_prefills(rules, requests, now + trailing, done);
                    }
                }
                self.steps_since_reading = 0;
                self.balance.pass(rules, 1);
                log.steps.add(&self.step, 1.0);
            }
            Activity::Decoding { steps, .. } => {
                for rank in &mut self.ranks {
                    rank.decode(rules, requests, steps, done);
                }
                self.steps_since_reading =
                    (self.steps_since_reading + steps) % rules.recv_interval();
                self.balance.pass(rules, steps);
                log.steps.add(&self.step, steps as f64);
            }
        }
        self.holding -= done.len() - before;
        self.wakes = None;
    }

    /// Starts the next step, or run of steps.
    pub fn plan(&mut self, rules: &Rules, requests: &mut Requests, now: Seconds, log: &mut Log) {
        self.read_inbox(rules, requests, now);
        if self.holding == 0 {
            self.activity = Activity::Idle;
            return self.wake_for_inbox(rules);
        }
        self.step.clear();
        let hold = self.balance.hold(rules, &self.ranks, requests);
        let (mut following, mut steps) = (0.0_f64, hold.unwrap_or(u64::MAX));
        for rank in &mut self.ranks {
            let (batch, micro_batches) = if rank.only_decodes(rules) {
                Default::default()
            } else {
                rank.schedule(rules, requests, now, hold.is_none())
            };
            following = following.max(micro_batches);
            log.most_running = log.most_running.max(rank.admitted());
            if rank.is_prefilling() {
                rank.decodes = rules.stepping.decodes_beside_prefill(rules.policy, true);
                let Batch {
                    decoding, context, ..
                } = if rank.decodes {
                    rank.decode_batch(rules, 0.0)
                } else {
                    Batch::default()
                };
                self.step.push(Ranks {
                    batch: Batch {
                        decoding,
                        context,
                        ..batch
                    },
                    count: 1.0,
                });
            } else if self.step.is_empty() {
                steps = steps.min(rank.steps_to_event(rules).unwrap_or(steps));
            }
        }
        let prefills = !self.step.is_empty();

        let decodes = !prefills || rules.stepping.decodes_beside_prefill(rules.policy, false);
        let middle = if prefills {
            0.0
        } else {
            (steps - 1) as f64 / 2.0
        };
        for rank in self.ranks.iter_mut().filter(|rank| !rank.is_prefilling()) {
            rank.decodes = decodes;
            if decodes && rank.has_running() {
                self.step.push(Ranks {
                    batch: rank.decode_batch(rules, middle),
                    count: 1.0,
                });
            }
        }
        let (next_load, loading) = self.loads(rules);
        if let (Some(until), true) = (next_load, self.step.is_empty()) {
            (self.step_time, self.steps_since_reading) = (Seconds::ZERO, 0);
            (self.activity, self.wakes) = (Activity::Loading { until }, Some(until));
            return self.wake_for_inbox(rules);
        }
        merge_light_ranks(&mut self.step);
        self.step_time = rules.clock.time(&self.step);
        if let Some(ready) = next_load {
            steps = steps.min((((ready - now) / self.step_time).ceil() as u64).max(1));
        }
        if prefills {
            self.step_time = match rules.policy.cache.offloading.loading {
                Loading::BeforeStep => self.step_time + loading,
                Loading::Aside | Loading::Overlapped => self.step_time.max(loading),
            };
            let trailing = self.step_time * (following / f64::from(rules.policy.stages));
            (self.activity, self.wakes) = (
                Activity::Prefilling { trailing },
                Some(now + self.step_time),
            );
        } else {
            self.activity = Activity::Decoding { start: now, steps };
            self.wakes = Some(now + self.step_time * steps as f64);
            self.wake_for_inbox(rules);
        }
    }

    /// When the next request that waits for the host can run, and how long this step's loads take.
    fn loads(&mut self, rules: &Rules) -> (Option<Seconds>, Seconds) {
        if rules.host_tokens == 0.0 {
            return (None, Seconds::ZERO);
        }
        let next = self.ranks.iter().filter_map(Rank::next_loaded);
        let next = next.reduce(Seconds::min);
        let each = self.ranks.iter_mut().map(Rank::take_step_loads);
        (next, each.fold(Seconds::ZERO, Seconds::max))
    }

    /// Settles a request's rank, unless the router has.
    pub fn rank_for(&mut self, rules: &Rules, request: &mut Request) -> &mut Rank {
        let rank = *request.rank.get_or_insert_with(|| self.route(rules) as u32);
        &mut self.ranks[rank as usize]
    }

    fn read_inbox(&mut self, rules: &Rules, requests: &mut Requests, now: Seconds) {
        let planned = if self.holding == 0 {
            self.steps_since_reading = 0;
            now
        } else if self.steps_since_reading == 0 {
            now - self.step_time * rules.front_end.lookahead_steps
        } else {
            return;
        };
        while let Some((_, id)) = self
            .inbox
            .pop_front_if(|&mut (ready, _)| ready <= planned + INSTANT)
        {
            self.rank_for(rules, &mut requests[id])
                .enqueue(id, requests);
            self.holding += 1;
        }
    }

    fn route(&mut self, rules: &Rules) -> usize {
        /// A waiting request still has its prompt to compute.
        const WAITING_WEIGHT: usize = 4;
        let (first, count) = (self.next_rank, self.ranks.len());
        self.next_rank = if first + 1 == count { 0 } else { first + 1 };
        match rules.policy.routing {
            Routing::RoundRobin => first,
            Routing::LeastLoaded => {
                let load = |&index: &usize| {
                    WAITING_WEIGHT * self.ranks[index].waiting() + self.ranks[index].admitted()
                };
                (first..count)
                    .chain(0..first)
                    .min_by_key(load)
                    .unwrap_or(first)
            }
        }
    }
}
