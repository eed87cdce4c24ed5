//! One attention-DP rank: its queue, its running requests and its cache.
//!
//! All its running requests decode together, so it counts decode steps once, for all of them, and
//! keeps sums over them. No step visits each request.

mod prefixes;

use std::collections::VecDeque;

use super::policy::{RankLoad, RunningRequest};
use super::request::{Id, Request, Requests};
use super::running::{Entry, Running};
use super::worker::Rules;
use crate::serving::Batch;
use crate::units::Seconds;
use prefixes::Prefixes;

/// Forgives rounding in sums of fractional tokens.
const ROUNDING: f64 = 1e-6;

/// A prompt that has been admitted.
#[derive(Clone, Copy)]
struct Prefill {
    id: Id,
    cached: f64,
    left: f64,
}

#[derive(Default)]
pub struct Rank {
    waiting: VecDeque<Id>,
    /// In order of admission. All but the last end in the step under way.
    prefills: Vec<Prefill>,
    running: Running,
    decode_steps: u64,
    calm_since: u64,
    admissions: u64,
    /// Sums over running requests: their contexts, and what each step adds.
    contexts: f64,
    growth: f64,
    /// Sums over all admitted requests: the cache that they hold, and will yet need.
    held: f64,
    to_come: f64,
    /// The shared prefix, which stays once it has been computed.
    shared: f64,
    /// Takes the place of the above when there are many prefixes.
    prefixes: Option<Box<Prefixes>>,
    /// Whether it decodes in the step under way.
    pub decodes: bool,
}

impl Rank {
    pub fn new(rules: &Rules) -> Self {
        Self {
            prefixes: rules.keeps_prefixes.then(|| Box::new(Prefixes::new(rules))),
            ..Self::default()
        }
    }

    /// Behind all that have its priority or a higher one.
    pub fn enqueue(&mut self, id: Id, requests: &Requests) {
        match requests[id].priority {
            0 => self.waiting.push_back(id),
            own => self.enqueue_behind(id, requests, |other| other >= own),
        }
    }

    fn enqueue_behind(&mut self, id: Id, requests: &Requests, is_ahead: impl Fn(u8) -> bool) {
        let place = (self.waiting).partition_point(|&other| is_ahead(requests[other].priority));
        self.waiting.insert(place, id);
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn admitted(&self) -> usize {
        self.running.len() + self.prefills.len() + self.loading()
    }

    pub fn has_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn is_prefilling(&self) -> bool {
        !self.prefills.is_empty()
    }

    /// Whether a request waits with a place to run in.
    pub fn has_prompt(&self, rules: &Rules, requests: &Requests) -> bool {
        let fits = |&id: &Id| {
            let request = &requests[id];
            let held = f64::from(request.input) + request.generated;
            let to_come = f64::from(request.output) - request.generated;
            // What a cache of many prefixes already holds is known only on admission.
            self.prefixes.is_some() || self.has_room(rules, held - self.shared, to_come)
        };
        self.admitted() < rules.policy.max_running as usize
            && self.waiting.front().is_some_and(fits)
    }

    /// For a request that takes `tokens` of cache at once, and `to_come` more as it decodes.
    fn has_room(&self, rules: &Rules, tokens: f64, to_come: f64) -> bool {
        let load = RankLoad {
            requests: self.admitted(),
            tokens_to_come: self.to_come,
            calm_steps: self.decode_steps - self.calm_since,
        };
        let reserve = rules.admission.reserve(rules.policy, &load, to_come);
        load.requests == 0 || tokens + reserve.max(self.growth) <= self.free(rules)
    }

    fn free(&self, rules: &Rules) -> f64 {
        let stored = self
            .prefixes
            .as_ref()
            .map_or(self.shared, |own| own.cache.in_use());
        rules.policy.cache_tokens - self.held - stored + ROUNDING
    }

    /// The fullest micro-batch of its running requests, some steps from now.
    pub fn decode_batch(&self, rules: &Rules, steps_ahead: f64) -> Batch {
        let running = self.running.len() as f64;
        if running == 0.0 {
            return Batch::default();
        }
        Batch {
            decoding: self.micro_batch(rules),
            context: (self.contexts + self.growth * steps_ahead) / running,
            ..Batch::default()
        }
    }

    fn micro_batch(&self, rules: &Rules) -> f64 {
        let running = self.running.len() as u32;
        // Most workers have one stage, and a division for each rank of each step is slow.
        f64::from(match rules.policy.stages {
            1 => running,
            stages => running.div_ceil(stages),
        })
    }

    /// The decode steps until a request ends or the cache fills; nothing if none runs.
    pub fn steps_to_event(&self, rules: &Rules) -> Option<u64> {
        /// A run of steps is timed at its middle, so it may lengthen the contexts by only so much.
        const DRIFT: f64 = 1.0 / 8.0;
        const SHORTEST_CUT: f64 = 64.0;
        let end = self.running.next_end()?;
        let mut tokens = (self.contexts * DRIFT).max(self.growth * SHORTEST_CUT);
        if self.admitted() > 1 {
            tokens = tokens.min(self.free(rules));
        }
        Some(
            (end - self.decode_steps)
                .min((tokens / self.growth) as u64)
                .max(1),
        )
    }

    /// Whether `schedule` would do nothing, as on most ranks in most steps.
    #[inline]
    pub fn only_decodes(&self, rules: &Rules) -> bool {
        self.waiting.is_empty()
            && self.prefills.is_empty()
            && self.loading() == 0
            && self.growth <= self.free(rules)
    }

    /// Makes room for the next decode step, admits what it can, and returns the fullest
    /// micro-batch of prefill chunks with the number of micro-batches that follow it.
    pub fn schedule(
        &mut self,
        rules: &Rules,
        requests: &mut Requests,
        now: Seconds,
        admits: bool,
    ) -> (Batch, f64) {
        let mut has_evicted = false;
        while self.growth > self.free(rules) && self.admitted() > 1 && !self.running.is_empty() {
            self.evict(rules, requests);
            has_evicted = true;
        }
        let decode_tokens = self.micro_batch(rules) * rules.policy.queries();
        let step_budget = rules
            .stepping
            .prefill_budget(f64::from(rules.policy.token_budget), decode_tokens);
        // Decoding may take the whole budget, but a prompt that has begun must end.
        let step_budget = step_budget.max(if self.is_prefilling() { 1.0 } else { 0.0 });
        let budget = step_budget * f64::from(rules.policy.stages);
        let mut wanted = self.prefills.last().map_or(0.0, |prefill| prefill.left);
        while wanted < budget
            && let Some(prefill) = self.pop_loaded(now)
        {
            wanted += prefill.left;
            self.prefills.push(prefill);
        }
        while wanted < budget && admits && !has_evicted {
            let Some(tokens) = self.admit(rules, requests, now) else {
                break;
            };
            wanted += tokens;
        }
        let mut all = Batch::default();
        for prefill in &mut self.prefills {
            let tokens = prefill.left.min(budget - all.chunk_tokens);
            all.chunks += 1.0;
            all.chunk_tokens += tokens;
            all.chunk_prefix += tokens * prefill.cached;
            prefill.cached += tokens;
            prefill.left -= tokens;
        }
        if all.chunk_tokens == 0.0 {
            return (Batch::default(), 0.0);
        }
        let chunk_tokens = all.chunk_tokens.min(step_budget);
        let fullest = Batch {
            chunks: (all.chunks * chunk_tokens / all.chunk_tokens).max(1.0),
            chunk_tokens,
            chunk_prefix: all.chunk_prefix / all.chunk_tokens,
            ..all
        };
        (fullest, all.chunk_tokens / chunk_tokens - 1.0)
    }

    /// Takes the first waiting request if it fits, and returns the tokens that it has to compute.
    /// An empty rank takes anything, so that every request ends.
    fn admit(&mut self, rules: &Rules, requests: &mut Requests, now: Seconds) -> Option<f64> {
        let &id = self.waiting.front()?;
        if self.admitted() >= rules.policy.max_running as usize {
            return None;
        }
        let request = &mut requests[id];
        let prompt = f64::from(request.input) + request.generated;
        let generated = request.generated + if request.is_prefilled { 0.0 } else { 1.0 };
        request.prompt = prompt as u32;
        let to_store = self.look_up(rules, request);
        let held = held_tokens(rules, request, generated);
        let to_come = if rules.decodes {
            f64::from(request.output) - generated
        } else {
            0.0
        };
        if self.admitted() == 0 {
            (self.held, self.to_come, self.calm_since) = (0.0, 0.0, self.decode_steps);
        } else if !self.has_room(rules, held + to_store, to_come) {
            return None;
        }
        self.waiting.pop_front();
        self.held += held;
        let hit = self.store(rules, request);
        if request.generated == 0.0 && !request.is_prefilled {
            request.hit = hit;
        }
        self.to_come += to_come;
        self.admissions += 1;
        (request.generated, request.admission) = (generated, self.admissions);
        if request.is_prefilled {
            request.first_token.get_or_insert(now);
            self.start(rules, id, request);
            return Some(0.0);
        }
        let cached = f64::from(hit.tokens);
        let left = prompt - cached;
        let prefill = Prefill { id, cached, left };
        if hit.from_host > 0 && self.waits_for_host(rules, prefill, hit.from_host, now) {
            return Some(0.0);
        }
        self.prefills.push(prefill);
        Some(left)
    }

    fn start(&mut self, rules: &Rules, id: Id, request: &mut Request) {
        let tokens = f64::from(request.output) - request.generated;
        let steps = rules.decode_steps(tokens, request.bad_luck);
        request.pace = tokens / steps as f64;
        self.contexts += f64::from(request.input) + request.generated;
        self.growth += request.pace;
        self.running
            .push(self.decode_steps, (self.decode_steps + steps, id));
    }

    /// Takes a request that has left `running` out of the sums.
    fn stop(&mut self, rules: &Rules, request: &Request, generated: f64) {
        self.let_go(rules, request, generated);
        self.to_come -= f64::from(request.output) - generated;
        self.contexts -= f64::from(request.input) + generated;
        self.growth -= request.pace;
        if self.running.is_empty() {
            (self.contexts, self.growth) = (0.0, 0.0);
        }
    }

    fn evict(&mut self, rules: &Rules, requests: &mut Requests) {
        let step = self.decode_steps;
        let running = |&(end, id): &Entry| RunningRequest {
            admission: requests[id].admission,
            generated: f64::from(requests[id].output) - requests[id].pace * (end - step) as f64,
        };
        let claim = |entry: &Entry| rules.admission.claim(rules.policy, &running(entry));
        let newer_first = |a: &Entry, b: &Entry| running(b).admission.cmp(&running(a).admission);
        let priority = |&(_, id): &Entry| {
            rules
                .admission
                .heeds_priority()
                .then(|| requests[id].priority)
        };
        let order = |a: &Entry, b: &Entry| {
            (priority(a).cmp(&priority(b)))
                .then_with(|| claim(a).total_cmp(&claim(b)))
                .then_with(|| newer_first(a, b))
        };
        let Some(entry @ (_, victim)) = self.running.evict(step, order) else {
            return;
        };
        let generated = running(&entry).generated;
        let request = &mut requests[victim];
        self.stop(rules, request, generated);
        (request.generated, request.is_prefilled) = ((generated + ROUNDING).floor(), false);
        self.calm_since = self.decode_steps;
        if rules.admission.evicted_go_first() {
            let own = requests[victim].priority;
            self.enqueue_behind(victim, requests, |other| other > own);
        } else {
            self.enqueue(victim, requests);
        }
    }

    /// Runs decode steps, and adds the requests that they end to `done`.
    #[inline]
    pub fn decode(&mut self, rules: &Rules, requests: &Requests, steps: u64, done: &mut Vec<Id>) {
        let tokens = self.growth * steps as f64;
        self.decode_steps += steps;
        self.contexts += tokens;
        self.held += tokens;
        self.to_come -= tokens;
        while let Some(id) = self.running.pop_ended(self.decode_steps) {
            self.stop(rules, &requests[id], f64::from(requests[id].output));
            done.push(id);
        }
    }

    /// Ends a step's prefill chunks. Requests that have no more to do here are added to `done`.
    pub fn end_prefills(
        &mut self,
        rules: &Rules,
        requests: &mut Requests,
        now: Seconds,
        done: &mut Vec<Id>,
    ) {
        let ended = self
            .prefills
            .iter()
            .take_while(|prefill| prefill.left <= 0.0)
            .count();
        for index in 0..ended {
            let id = self.prefills[index].id;
            let request = &mut requests[id];
            request.first_token.get_or_insert(now);
            if rules.decodes && request.generated < f64::from(request.output) {
                self.start(rules, id, request);
            } else {
                self.let_go(rules, request, request.generated);
                done.push(id);
            }
        }
        self.prefills.drain(..ended);
    }
}

fn held_tokens(rules: &Rules, request: &Request, generated: f64) -> f64 {
    f64::from(request.input) + generated - f64::from(request.stored)
        + rules.policy.request_overhead_tokens
}
