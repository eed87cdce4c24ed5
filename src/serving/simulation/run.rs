//! The event loop: one load generator against one slice of the workers.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::ControlFlow;

use super::fleet::{Finished, Fleet};
use super::measure::Measurements;
use super::request::{Id, Request, Requests};
use super::source::Source;
use super::turns::Next;
use crate::serving::{Load, System, Traffic};
use crate::units::Seconds;

/// Counts are for one slice.
#[derive(Clone, Copy)]
pub struct Run {
    /// Over all slices.
    pub load: Load,
    pub slices: u32,
    /// Requests that are already decoding at the start.
    pub under_way: usize,
    pub warm_start: Option<WarmStart>,
    pub warm_up: usize,
    pub measured: usize,
    /// Whether the load stops with the last measured request, or goes on until that has ended.
    pub ramps_down: bool,
    /// A worker knows a conversation only if the same one of so many that it stands for served it.
    pub copies: f64,
}

/// The run starts with filled caches, and with users at every stage of their conversations.
#[derive(Clone, Copy)]
pub struct WarmStart {
    pub users: usize,
    pub e2e: Seconds,
}

struct Generator<'a> {
    run: Run,
    source: Source<'a>,
    sent: usize,
    /// When the next conversation or lone request arrives, in an open loop.
    arrival: Option<Seconds>,
    /// Requests that are sent when a pause ends, by the bits of that time.
    due: BinaryHeap<Reverse<(u64, Id)>>,
    paused: Requests,
}

impl Generator<'_> {
    fn has_more(&self) -> bool {
        // A request that outlasts twice the run cannot keep it going without end.
        let runs = if self.run.ramps_down { 1 } else { 3 };
        self.sent < (self.run.warm_up + self.run.measured) * runs
    }

    /// Sends the request that is given, or else a new one.
    fn send(
        &mut self,
        fleet: &mut Fleet,
        now: Seconds,
        home: Option<usize>,
        turn: Option<Request>,
    ) {
        if self.sent == self.run.warm_up {
            let is_open = matches!(self.run.load, Load::Rate(_));
            self.source
                .start_measuring(if is_open { self.run.measured } else { 0 });
        }
        let is_measured = self
            .sent
            .checked_sub(self.run.warm_up)
            .is_some_and(|place| place < self.run.measured);
        fleet.submit(
            Request {
                sent: now,
                is_measured,
                ..turn.unwrap_or_else(|| self.source.next_request())
            },
            home,
        );
        self.sent += 1;
    }

    fn draw_arrival(&mut self) {
        if let Load::Rate(rate) = self.run.load {
            self.arrival = Some(Seconds(self.source.next_arrival() / rate.0));
        }
    }

    fn defer(&mut self, until: Seconds, request: Request) {
        let id = self.paused.insert(request);
        self.due.push(Reverse((until.0.to_bits(), id)));
    }

    fn next_time(&self) -> Option<Seconds> {
        let due = (self.due.peek()).map(|&Reverse((bits, _))| Seconds(f64::from_bits(bits)));
        let next = due.into_iter().chain(self.arrival).reduce(Seconds::min);
        next.filter(|_| self.has_more())
    }

    /// Sends the request of [`Self::next_time`].
    fn send_next(&mut self, fleet: &mut Fleet, now: Seconds) {
        if self.arrival == Some(now) {
            self.send(fleet, now, None, None);
            self.draw_arrival();
        } else if let Some(Reverse((_, id))) = self.due.pop() {
            let request = self.paused.remove(id);
            self.send(fleet, now, None, Some(request));
        }
    }

    fn follow(&mut self, fleet: &mut Fleet, last: &Finished, measurements: &mut Measurements) {
        match self.source.after(&last.request) {
            Next::Turn(pause, request) => self.defer(last.at + pause, request),
            end => {
                let mix = self.source.traffic.mix().zip(last.request.class);
                let class = mix.map(|(classes, class)| &classes[usize::from(class)]);
                if class.is_none_or(|class| class.traffic.conversations.is_some()) {
                    measurements.end_conversation(matches!(end, Next::Cut));
                }
                if matches!(self.run.load, Load::Concurrency(_)) && self.has_more() {
                    self.send(fleet, last.at, last.home, None);
                }
            }
        }
    }

    /// Fills the caches with earlier requests, which take no time.
    fn warm(&mut self, fleet: &mut Fleet, system: &System, start: WarmStart) {
        /// Enough requests for a prefix to have been to each cache that it can be sent to.
        const VISITS: usize = 4;
        const MOST_PLACED: usize = 50_000;
        const MOST_REMEMBERED: usize = 16;
        let caches = system.caches_met_by_conversation();
        let groups = self.source.traffic.prefix_groups as usize;
        if groups > 1 {
            let requests = groups.saturating_mul(system.caches_met_by_prefix() as usize * VISITS);
            for _ in 0..requests.min(MOST_PLACED) {
                fleet.place(self.source.lone_request());
            }
        }
        let remembered = (2 * caches as usize - 1).min(MOST_REMEMBERED) as u32;
        let (mut past, mut own) = (Vec::new(), Vec::new());
        for _ in 0..start.users {
            let (time, request) = self.source.live(start.e2e, remembered, &mut own);
            past.extend(own.drain(..).rev().enumerate());
            self.defer(time, request);
        }
        past.sort_by_key(|&(age, _)| Reverse(age));
        past.into_iter().for_each(|(_, turn)| fleet.place(turn));
    }
}

impl Run {
    /// A benchmark of `requests` over all slices, on idle workers with empty caches.
    pub fn cold(load: Load, slices: u32, requests: usize) -> Self {
        Self {
            load,
            slices,
            under_way: 0,
            warm_start: None,
            warm_up: 0,
            measured: requests.div_ceil(slices as usize),
            ramps_down: true,
            copies: 1.0,
        }
    }

    /// Returns how long it took, unless it was certain to miss a limit of the measurements.
    pub fn finish(
        mut self,
        system: &System,
        traffic: &Traffic,
        seed: u64,
        measurements: &mut Measurements,
    ) -> Option<Seconds> {
        if let (Load::Concurrency(users), false) = (self.load, self.ramps_down) {
            let requests = f64::from(users / self.slices) * traffic.requests_to_settle();
            self.warm_up += requests.min(super::MOST_REQUESTS) as usize;
        }
        let watch = |so_far: &Measurements, _| match so_far.must_miss() {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        self.play(system, traffic, seed, measurements, watch)
            .continue_value()
    }

    /// Returns how long it took. After each request, `watch` sees how many are in flight, and may
    /// stop the run.
    pub fn play<Stop>(
        self,
        system: &System,
        traffic: &Traffic,
        seed: u64,
        measurements: &mut Measurements,
        mut watch: impl FnMut(&Measurements, usize) -> ControlFlow<Stop>,
    ) -> ControlFlow<Stop, Seconds> {
        let mut fleet = Fleet::new(system, traffic, self.slices, seed);
        let mut generator = Generator {
            run: self,
            source: Source::new(traffic, &self, seed),
            sent: 0,
            arrival: None,
            due: BinaryHeap::new(),
            paused: Requests::default(),
        };
        for user in 0..self.under_way {
            fleet.submit(generator.source.under_way(), Some(user));
        }
        match (self.warm_start, self.load) {
            (Some(start), _) => generator.warm(&mut fleet, system, start),
            (None, Load::Concurrency(users)) => {
                for user in self.under_way..(users / self.slices) as usize {
                    generator.send(&mut fleet, Seconds::ZERO, Some(user), None);
                }
            }
            (None, Load::Rate(_)) => {}
        }
        let goal = measurements.count() + self.measured;
        generator.draw_arrival();
        let (mut finished, mut end) = (Vec::new(), Seconds::ZERO);
        while measurements.count() < goal {
            crate::cancel::checkpoint();
            match (generator.next_time(), fleet.next_event()) {
                (Some(now), event) if event.is_none_or(|(later, _)| now <= later) => {
                    generator.send_next(&mut fleet, now);
                    watch(measurements, fleet.in_flight())?;
                }
                (_, Some((now, worker))) => {
                    fleet.pause(worker, now, &mut measurements.logs, &mut finished);
                    for last in finished.drain(..) {
                        measurements.add(&last);
                        end = end.max(last.at);
                        generator.follow(&mut fleet, &last, measurements);
                        if matches!(self.load, Load::Concurrency(_)) && generator.has_more() {
                            watch(measurements, fleet.in_flight())?;
                        }
                    }
                    fleet.resume(worker, now, &mut measurements.logs);
                }
                (_, None) => break,
            }
        }
        ControlFlow::Continue(end)
    }
}
