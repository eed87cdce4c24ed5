//! Workers under one clock, and the way of a request through them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::request::{Id, Origin, Request, Requests};
use super::router::Dispatcher;
use super::worker::{Log, Role, Rules, Worker};
use crate::serving::{System, Traffic, Transfer};
use crate::units::Seconds;

/// A request that has had its last token.
pub struct Finished {
    pub request: Request,
    pub at: Seconds,
    /// The worker that took it in, if it also decoded it.
    pub home: Option<usize>,
}

/// Prefill workers, and the links that leave them.
struct PrefillPool<'a> {
    rules: Rules<'a>,
    transfer: Transfer,
    /// When each link is next free: one for each rank of each worker.
    links: Vec<Seconds>,
    /// The decode worker's turn, and the lap of the trace that it counts from.
    turn: usize,
    lap: u32,
}

pub struct Fleet<'a> {
    rules: Rules<'a>,
    prefill: Option<PrefillPool<'a>>,
    /// In front of the workers that prefill, unless dealing in turn is all there is to it.
    router: Option<Dispatcher>,
    /// Decode workers come first.
    workers: Vec<Worker>,
    decode_workers: usize,
    /// The bits of a time, which order as times do. A worker that woke earlier leaves a stale entry.
    alarms: BinaryHeap<Reverse<(u64, usize)>>,
    requests: Requests,
    done: Vec<Id>,
}

/// Of the decode side and of the prefill side.
pub type Logs = [Log; 2];

impl<'a> Fleet<'a> {
    /// One of `slices` equal parts of the system.
    pub fn new(system: &System<'a>, traffic: &'a Traffic, slices: u32, seed: u64) -> Self {
        let role = if system.prefill.is_some() {
            Role::Decode
        } else {
            Role::Both
        };
        let rules = Rules::new(system, role, traffic);
        let mut workers: Vec<_> = (0..system.decode.workers / slices)
            .map(|_| Worker::new(&rules))
            .collect();
        let decode_workers = workers.len();
        let prefill = system.prefill.map(|(station, transfer)| {
            let rules = Rules::new(system, Role::Prefill, traffic);
            let count = station.workers / slices;
            workers.extend((0..count).map(|_| Worker::new(&rules)));
            let links = vec![Seconds::ZERO; count as usize * station.policy.ranks as usize];
            PrefillPool {
                rules,
                transfer,
                links,
                turn: 0,
                lap: 0,
            }
        });
        Self {
            rules,
            prefill,
            router: (system.is_routed(traffic))
                .then(|| Dispatcher::new(system.router, system.prefilling(), seed)),
            workers,
            decode_workers,
            alarms: BinaryHeap::new(),
            requests: Requests::default(),
            done: Vec::new(),
        }
    }

    pub fn in_flight(&self) -> usize {
        self.requests.in_flight()
    }

    /// Sends a request where the router says, or else to its `home` or the worker whose turn it is.
    pub fn submit(&mut self, mut request: Request, home: Option<usize>) {
        let tree = self
            .prefill
            .as_ref()
            .map_or(&self.rules, |side| &side.rules)
            .tree;
        let chosen = (self.router.as_mut()).map(|router| router.send(&mut request, tree));
        let (turn, home) = (chosen.unwrap_or(request.turn as usize), chosen.or(home));
        let (index, rules) = match &self.prefill {
            Some(side) if !request.is_prefilled => (
                self.decode_workers + turn % (self.workers.len() - self.decode_workers),
                &side.rules,
            ),
            _ => (home.unwrap_or(turn) % self.decode_workers, &self.rules),
        };
        let ready = if request.is_prefilled {
            request.sent
        } else {
            self.workers[index].take_in(rules, request.input, request.sent)
        };
        let id = self.requests.insert(request);
        self.deliver(index, id, ready);
    }

    /// Leaves the router and a cache as if the request had been served long ago.
    pub fn place(&mut self, mut request: Request) {
        let Some(router) = &mut self.router else {
            return;
        };
        let (first, rules) = match &self.prefill {
            Some(side) => (self.decode_workers, &side.rules),
            None => (0, &self.rules),
        };
        let worker = &mut self.workers[first + router.send(&mut request, rules.tree)];
        router.finish(&request);
        worker.rank_for(rules, &mut request).place(rules, &request);
    }

    fn deliver(&mut self, index: usize, id: Id, ready: Seconds) {
        let rules = match &self.prefill {
            Some(side) if index >= self.decode_workers => &side.rules,
            _ => &self.rules,
        };
        let woke = self.workers[index].wakes;
        self.workers[index].deliver(rules, id, ready);
        if self.workers[index].wakes != woke {
            self.set_alarm(index);
        }
    }

    fn set_alarm(&mut self, index: usize) {
        if let (Some(time), 2..) = (self.workers[index].wakes, self.workers.len()) {
            self.alarms.push(Reverse((time.0.to_bits(), index)));
        }
    }

    /// The worker that wakes next, and when.
    pub fn next_event(&mut self) -> Option<(Seconds, usize)> {
        if let [only] = &self.workers[..] {
            return Some((only.wakes?, 0));
        }
        loop {
            let &Reverse((bits, index)) = self.alarms.peek()?;
            let time = Seconds(f64::from_bits(bits));
            if self.workers[index].wakes == Some(time) {
                return Some((time, index));
            }
            self.alarms.pop();
        }
    }

    /// Ends a worker's step. Requests sent before [`Self::resume`] may make its next one.
    pub fn pause(
        &mut self,
        index: usize,
        now: Seconds,
        logs: &mut Logs,
        finished: &mut Vec<Finished>,
    ) {
        let mut done = std::mem::take(&mut self.done);
        let prefill = self
            .prefill
            .as_ref()
            .filter(|_| index >= self.decode_workers);
        let (rules, log) = prefill.map_or((&self.rules, 0), |side| (&side.rules, 1));
        self.workers[index].finish(rules, &mut self.requests, now, &mut logs[log], &mut done);
        for id in done.drain(..) {
            let at = self.requests[id]
                .first_token
                .map_or(now, |first| first.max(now));
            if let Some(router) = &mut self.router
                && (self.prefill.is_none() || index >= self.decode_workers)
            {
                router.finish(&self.requests[id]);
            }
            if index < self.decode_workers || !self.hand_over(index, id, at) {
                let home = self.prefill.is_none().then_some(index);
                finished.push(Finished {
                    request: self.requests.remove(id),
                    at,
                    home,
                });
            }
        }
        self.done = done;
    }

    pub fn resume(&mut self, index: usize, now: Seconds, logs: &mut Logs) {
        let prefill = self
            .prefill
            .as_ref()
            .filter(|_| index >= self.decode_workers);
        let (rules, log) = prefill.map_or((&self.rules, 0), |side| (&side.rules, 1));
        self.workers[index].plan(rules, &mut self.requests, now, &mut logs[log]);
        self.set_alarm(index);
    }

    /// Sends a prompt's cache to a decode worker, which gives the first token once it has a place
    /// for the request. An answer of one token needs none.
    fn hand_over(&mut self, from: usize, id: Id, now: Seconds) -> bool {
        let request = &mut self.requests[id];
        let Some(side) = self.prefill.as_mut().filter(|_| request.output > 1) else {
            return false;
        };
        let ranks = side.rules.policy.ranks as usize;
        let links = &mut side.links[(from - self.decode_workers) * ranks..][..ranks];
        let Some(link) = links.iter_mut().min_by(|a, b| a.0.total_cmp(&b.0)) else {
            return false;
        };
        (request.is_prefilled, request.first_token, request.rank) = (true, None, None);
        // Each lap starts one worker further on, or a worker could be dealt the same rows in every lap.
        if let Some(Origin { lap, .. }) = request.origin.filter(|origin| origin.lap > side.lap) {
            (side.lap, side.turn) = (lap, lap as usize);
        }
        side.turn += 1;
        let to = side.turn % self.decode_workers;
        // A decode worker that keeps prefixes pulls only the blocks that it lacks.
        let known = match self.rules.keeps_prefixes {
            true => (self.workers[to].rank_for(&self.rules, request)).known(&self.rules, request),
            false => 0,
        };
        *link = link.max(now) + side.transfer.sending((request.input - known).into());
        let ready = *link + side.transfer.latency;
        self.deliver(to, id, ready);
        true
    }
}
