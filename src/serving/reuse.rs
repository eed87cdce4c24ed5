//! The steady state of traffic with many prefixes: the solver, under an estimated hit rate.
//!
//! A least-recently-used cache keeps whatever was used within some lifetime (Che's approximation).
//! That lifetime sets the hits, the hits set the latency, and the running requests that follow
//! from the latency take room from the cache. docs/internals/conversations.md derives it.

use super::traffic::Cached;
use super::{Load, Means, Outcome, Policy, Reuse, Router, Solver, Spread, System, Traffic, steady};
use crate::units::{PerSecond, Seconds};

/// The hits have settled once they move the tokens to compute by less than this share.
const SETTLED: f64 = 0.01;
const MOST_ROUNDS: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Steady {
    pub means: Means,
    pub hits: Hits,
}

/// In tokens of a mean prompt.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hits {
    pub tokens: f64,
    pub from_host: f64,
}

pub struct ReuseSolver<'a> {
    system: &'a System<'a>,
    traffic: &'a Traffic,
    /// Of the workers that prefill.
    policy: &'a Policy,
    ranks: f64,
    input: f64,
    /// What a request leaves in the cache, and the part of that which is a shared prefix.
    kept: f64,
    shared: f64,
    /// The shared prefixes that one rank is sent.
    groups: f64,
}

impl<'a> ReuseSolver<'a> {
    pub fn new(system: &'a System<'a>, traffic: &'a Traffic) -> Self {
        let (station, input) = (system.prefilling(), traffic.mean_input());
        let ranks = f64::from(station.workers) * f64::from(station.policy.ranks);
        let answer = traffic.mean_output() * f64::from(system.prefill.is_none());
        let groups = f64::from(traffic.prefix_groups) * f64::from(system.caches_met_by_prefix());
        Self {
            system,
            traffic,
            policy: station.policy,
            ranks,
            input,
            kept: input + answer,
            shared: f64::from(traffic.shared_prefix_tokens).min(input),
            groups: (groups / ranks).max(1.0),
        }
    }

    /// The traffic as the solver sees it, with these hits.
    fn with_hits(&self, hits: Hits) -> Traffic {
        let moments = self.traffic.moments();
        let computed = self.input - hits.tokens;
        let least = self.input - moments.reused.max(self.shared);
        let most = self.input + moments.input_variance / self.input;
        Traffic {
            shared_prefix_tokens: self.shared.min(hits.tokens) as u32,
            prefix_groups: self.groups.ceil() as u32,
            cached: Some(Cached {
                tokens: hits.tokens,
                // A prompt is either found or computed whole.
                variance: ((computed - least) * (most - computed)).max(0.0) + least * least,
            }),
            ..self.traffic.clone()
        }
    }

    /// When requests come at this rate and take these times.
    fn hits(&self, means: &Means) -> Hits {
        if !self.policy.prefix_cache {
            return Hits::default();
        }
        let rate = means.requests_per_s.0 / self.ranks;
        let running = rate * self.system.prefill.map_or(means.e2e, |_| means.ttft).0;
        let own = self.kept - self.shared + self.policy.request_overhead_tokens;
        let in_use = running * own + self.shared * running.min(self.groups);
        let in_use = in_use.min(self.policy.cache_tokens);
        let own_pool = self.policy.cache.resuming.and_then(|each| each.own_pool);
        let own_room = own_pool.map(|pool| pool.room(running).max(0.0));
        let within = |tokens: f64, own_room| {
            self.reused(rate, means.e2e, (tokens - in_use).max(0.0), own_room)
        };
        let on_gpu = within(self.policy.cache_tokens, own_room);
        let tokens = match self.policy.host_tokens(self.system.offload) {
            0.0 => on_gpu,
            host => {
                let own_room = self.policy.host_own_room(host);
                within(self.policy.tokens_in_both_tiers(host), own_room).max(on_gpu)
            }
        };
        Hits {
            tokens,
            from_host: tokens - on_gpu,
        }
    }

    /// The tokens of a mean prompt that a rank finds, with `room` for idle prefixes, and `own_room`
    /// for snapshots if they have a pool of their own.
    fn reused(&self, rate: f64, e2e: Seconds, room: f64, own_room: Option<f64>) -> f64 {
        if let Some(classes) = self.traffic.mix() {
            // Each class has the part of the room that its requests fill.
            let each = classes.iter().map(|class| {
                let own = Self::new(self.system, &class.traffic);
                let part = class.share * own.kept / self.kept;
                let own_room = own_room.map(|room| room * part);
                class.share * own.reused(rate * class.share, e2e, room * part, own_room)
            });
            return each.sum();
        }
        let caches = f64::from(self.system.caches_met_by_conversation());
        let snapshots = self.snapshots_per_request();
        let beside_blocks = if own_room.is_some() { 0.0 } else { snapshots };
        if let Some(tree) = self.traffic.prefix_tree() {
            let new = self.kept - tree.reused_within(f64::INFINITY);
            let room = room * new / (new + beside_blocks);
            let room = own_room.map_or(room, |own| room.min(own / snapshots * new));
            // What is used so often that a few prompts' room holds it is in every cache.
            let popular = tree
                .reused_within(room.min(4.0 * self.kept))
                .max(self.shared);
            let rest = (tree.reused_within(room * self.ranks) - popular).max(0.0);
            return self.less_partial_block(popular + rest / caches, 1.0);
        }
        let (later, pause) = self
            .traffic
            .conversations
            .map_or((0.0, 0.0), |each| (each.later_share(), each.think_time.0));
        // The chance that a conversation comes back to this cache, and the mean time until then.
        let returns = later / (caches - later * (caches - 1.0));
        let absence = (pause + (caches - 1.0) * (pause + e2e.0) * later).max(1e-9);
        let within = |time: f64, mean: f64| -(-time / mean).exp_m1();
        let (own, revisit) = (self.kept - self.shared, self.groups / rate);
        let idle = |life: f64| {
            let waiting = returns * absence * within(life, absence) + (1.0 - returns) * life;
            let prefixes = self.groups * self.shared * within(life, revisit);
            rate * (own * waiting + beside_blocks * life) + prefixes
        };
        let life = highest(|life| idle(life) <= room);
        let life = own_room.map_or(life, |own| life.min(own / (rate * snapshots)));
        let found = returns * within(life, absence);
        let prefix = match self.traffic.prefix_groups {
            1 => 1.0,
            _ => found + (1.0 - found) * within(life, revisit),
        };
        let history = found * self.history(later, caches);
        self.less_partial_block(history + prefix * self.reachable_prefix(), found)
    }

    /// The tokens beyond the shared prefix that a conversation's last visit to a cache left there.
    fn history(&self, later: f64, caches: f64) -> f64 {
        let Some(conversations) = self.traffic.conversations else {
            return 0.0;
        };
        let first = self.traffic.first_moments();
        let resuming = self.policy.cache.resuming;
        let saves_answers =
            resuming.is_none_or(|each| each.saving.interval + each.saving.answer_grain > 0);
        let answer = first.output * f64::from(saves_answers && self.system.prefill.is_none());
        let earlier = conversations.earlier_turns().0 / later;
        let turns = earlier - caches.min((earlier + 1.0) / 2.0);
        first.input - self.shared + answer + turns * self.traffic.turn_growth(&first)
    }

    /// An engine that takes no snapshot where prompts part resumes from the last chunk before that.
    fn reachable_prefix(&self) -> f64 {
        let saving = self.policy.cache.resuming.map(|each| each.saving);
        match saving.filter(|saving| !saving.at_forks && saving.interval == 0) {
            Some(_) => self.shared - self.shared % f64::from(self.policy.token_budget),
            None => self.policy.reusable(self.shared),
        }
    }

    fn less_partial_block(&self, tokens: f64, share: f64) -> f64 {
        let lost = share * f64::from(self.policy.prefix_block_tokens) / 2.0;
        (tokens - lost).min(self.input - 1.0).max(0.0)
    }

    /// The size of the snapshots that a request leaves, if it finds all that it could.
    fn snapshots_per_request(&self) -> f64 {
        let Some(resuming) = self.policy.cache.resuming else {
            return 0.0;
        };
        let saving = resuming.saving;
        let new = self.kept - self.traffic.moments().reused.max(self.shared);
        if saving.interval > 0 {
            let stride = saving
                .interval
                .next_multiple_of(self.policy.prefix_block_tokens);
            return new / f64::from(stride) * resuming.size_every(stride);
        }
        let chunks = new / f64::from(self.policy.token_budget) * f64::from(saving.at_chunk_ends);
        (1.0 + f64::from(saving.answer_grain > 0) + chunks) * resuming.size()
    }

    /// From the hits of an idle deployment at `rate` down to those that its own latency leaves.
    fn settle(&self, rate: PerSecond, solve: impl Fn(&Solver) -> Option<Means>) -> Option<Steady> {
        let mut hits = self.hits(&Means {
            requests_per_s: rate,
            ttft: Seconds::ZERO,
            tpot: Seconds::ZERO,
            e2e: Seconds::ZERO,
        });
        let mut round = 0;
        loop {
            let mut means = solve(&Solver::new(self.system, &self.with_hits(hits)))?;
            let loading = self.policy.cache.load_per_token * hits.from_host;
            (means.ttft, means.e2e) = (means.ttft + loading, means.e2e + loading);
            let next = self.hits(&means);
            round += 1;
            let moved = (next.tokens - hits.tokens).abs() / (self.input - hits.tokens);
            if moved < SETTLED || round == MOST_ROUNDS {
                return Some(Steady { means, hits: next });
            }
            hits = next;
        }
    }

    /// Under open arrivals; nothing if they overload it.
    pub fn at_rate(&self, rate: PerSecond) -> Option<Steady> {
        self.settle(rate, |solver| solver.at_rate(rate))
    }

    fn with_in_flight(&self, requests: u32) -> Option<Steady> {
        self.settle(PerSecond(1e-6), |solver| Some(solver.means(requests)))
    }

    /// Under a closed loop of users who may pause between their requests.
    pub fn with_users(&self, users: u32) -> Steady {
        let pause = self.traffic.mean_pause();
        let is_enough = |requests: u32| {
            let rate = (self.with_in_flight(requests)).map_or(0.0, |at| at.means.requests_per_s.0);
            f64::from(requests) + rate * pause.0 >= f64::from(users)
        };
        // From below, as a cache that thrashes gives a second, worse steady state.
        let (mut low, mut high) = (0, if pause == Seconds::ZERO { users } else { 1 });
        while high < users && !is_enough(high) {
            (low, high) = (high, (2 * high).min(users));
        }
        while pause > Seconds::ZERO && high - low > 1 + high / 64 {
            let middle = low.midpoint(high);
            *(if is_enough(middle) {
                &mut high
            } else {
                &mut low
            }) = middle;
        }
        let mut steady = self.with_in_flight(high).unwrap_or_else(|| Steady {
            means: Solver::new(self.system, self.traffic).means(high),
            hits: Hits::default(),
        });
        steady.means.requests_per_s = PerSecond(f64::from(users) / (steady.means.e2e + pause).0);
        steady
    }

    /// The highest rate of open arrivals, to a percent or two, whose means pass a test.
    pub fn highest_rate(&self, passes: impl Fn(&Means) -> bool) -> Option<Steady> {
        const CLOSE_ENOUGH: f64 = 1.02;
        const LOWEST_SHARE: f64 = 1e-3;
        let capacity = self.with_all_hits(|solver| solver.capacity().0);
        let at = |rate| self.at_rate(PerSecond(rate)).filter(|at| passes(&at.means));
        let (mut low, mut high) = (capacity / 2.0, capacity);
        let mut best = at(low);
        while best.is_none() && low > capacity * LOWEST_SHARE {
            (low, high) = (low / 4.0, low);
            best = at(low);
        }
        while best.is_some() && high > low * CLOSE_ENOUGH {
            let middle = (low * high).sqrt();
            match at(middle) {
                Some(better) => (best, low) = (Some(better), middle),
                None => high = middle,
            }
        }
        best
    }

    /// Of the highest rate that the caches keep up with, for a rate that is known to be served.
    pub fn utilisation(&self, rate: PerSecond) -> f64 {
        let most = self.highest_rate(|_| true);
        most.map_or(1.0, |most| (rate / most.means.requests_per_s).min(1.0))
    }

    fn with_all_hits(&self, figure: impl FnOnce(&Solver) -> f64) -> f64 {
        let tokens = self.traffic.moments().reused.max(self.shared);
        let hits = Hits {
            tokens: tokens.min(self.input - 1.0),
            from_host: 0.0,
        };
        figure(&Solver::new(self.system, &self.with_hits(hits)))
    }

    /// No rate above this is served, however much is cached.
    pub fn capacity_bound(&self) -> PerSecond {
        PerSecond(self.with_all_hits(|solver| solver.capacity().0))
    }

    /// The requests that fill every slot to run, and leave a queue.
    pub fn saturating_in_flight(&self) -> f64 {
        self.with_all_hits(|solver| solver.saturating_users())
    }

    /// The same, with those who think meanwhile.
    pub fn saturating_users(&self) -> f64 {
        self.saturating_in_flight() + self.capacity_bound().0 * self.traffic.mean_pause().0
    }

    pub fn solve(&self, load: Load) -> Outcome {
        let (found, is_overloaded) = match load {
            Load::Concurrency(users) => (self.with_users(users), false),
            Load::Rate(rate) => match self.at_rate(rate) {
                Some(found) => (found, false),
                None => (self.with_users(self.saturating_users().ceil() as u32), true),
            },
        };
        let Steady { means, hits } = found;
        let in_flight = (means.requests_per_s.0 * means.e2e.0).round().max(1.0);
        let traffic = Traffic {
            requests: None,
            ..self.with_hits(hits)
        };
        let is_steady_and_open =
            matches!(load, Load::Rate(_)) && !is_overloaded && self.traffic.requests.is_none();
        let outcome = Outcome {
            utilisation: is_steady_and_open.then(|| self.utilisation(means.requests_per_s)),
            requests_per_s: means.requests_per_s,
            output_tokens_per_s: means.requests_per_s * traffic.mean_output(),
            ttft: Spread::of_mean(means.ttft),
            tpot: Spread::of_mean(means.tpot),
            e2e: Spread::of_mean(means.e2e),
            reuse: Reuse {
                hit_rate: hits.tokens / self.input,
                offload_hit_rate: hits.from_host / self.input,
                cut_share: None,
            },
            ..steady::solve(self.system, &traffic, Load::Concurrency(in_flight as u32))
        };
        match is_overloaded {
            true => outcome.into_overloaded(),
            false => outcome,
        }
    }
}

/// The longest time in seconds, from a millisecond to decades, for which `holds`.
fn highest(holds: impl Fn(f64) -> bool) -> f64 {
    let (mut low, mut high) = (1e-3_f64, 1e9_f64);
    for _ in 0..13 {
        let middle = (low * high).sqrt();
        *(if holds(middle) { &mut low } else { &mut high }) = middle;
    }
    low
}

impl System<'_> {
    /// Whether requests pass through a simulated router, and each rank keeps a prefix cache.
    pub fn is_routed(&self, traffic: &Traffic) -> bool {
        traffic.has_many_prefixes() || self.router != Router::RoundRobin
    }

    /// The caches that the requests of one conversation are spread over.
    pub(super) fn caches_met_by_conversation(&self) -> u32 {
        self.caches_met(self.router.has_affinity())
    }

    /// The same for the requests that begin with one shared prefix.
    pub(super) fn caches_met_by_prefix(&self) -> u32 {
        self.caches_met(self.router == Router::CacheAware)
    }

    fn caches_met(&self, is_kept_together: bool) -> u32 {
        let station = self.prefilling();
        match (is_kept_together, station.policy.cache.placement.picks_rank) {
            (true, true) => 1,
            (true, false) => station.policy.ranks,
            (false, _) => station.workers.saturating_mul(station.policy.ranks),
        }
    }
}

/// By the solver alone.
pub fn solve(system: &System, traffic: &Traffic, load: Load) -> Outcome {
    if system.is_routed(traffic) {
        return ReuseSolver::new(system, traffic).solve(load);
    }
    let prefix = traffic
        .moments()
        .reused
        .max(traffic.shared_prefix_tokens.into());
    let computed = traffic.tokens_beyond(system.prefilling().policy.reusable(prefix));
    let mut outcome = steady::solve(system, traffic, load);
    outcome.reuse.hit_rate = (1.0 - computed.0 / traffic.mean_input()).max(0.0);
    outcome
}
