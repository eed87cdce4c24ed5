//! The event loop: one load generator against one slice of the workers.

use std::ops::ControlFlow;

use super::fleet::Fleet;
use super::measure::Measurements;
use super::request::Request;
use super::source::Source;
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
    pub warm_up: usize,
    pub measured: usize,
    /// Whether the load stops with the last measured request, or goes on until that has ended.
    pub ramps_down: bool,
}

struct Generator<'a> {
    run: Run,
    source: Source<'a>,
    sent: usize,
}

impl Generator<'_> {
    fn has_more(&self) -> bool {
        // A request that outlasts twice the run cannot keep it going without end.
        let runs = if self.run.ramps_down { 1 } else { 3 };
        self.sent < (self.run.warm_up + self.run.measured) * runs
    }

    fn send(&mut self, fleet: &mut Fleet, now: Seconds, home: Option<usize>) {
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
                ..self.source.next_request()
            },
            home,
        );
        self.sent += 1;
    }

    fn next_arrival(&mut self) -> Option<Seconds> {
        match self.run.load {
            Load::Rate(rate) if self.has_more() => {
                Some(Seconds(self.source.next_arrival() / rate.0))
            }
            _ => None,
        }
    }
}

impl Run {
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
        let mut fleet = Fleet::new(system, traffic, self.slices);
        let mut generator = Generator {
            run: self,
            source: Source::new(traffic, self.slices, seed),
            sent: 0,
        };
        for user in 0..self.under_way {
            fleet.submit(generator.source.under_way(), Some(user));
        }
        if let Load::Concurrency(users) = self.load {
            for user in self.under_way..(users / self.slices) as usize {
                generator.send(&mut fleet, Seconds::ZERO, Some(user));
            }
        }
        let goal = measurements.count() + self.measured;
        let mut arrival = generator.next_arrival();
        let (mut finished, mut end) = (Vec::new(), Seconds::ZERO);
        while measurements.count() < goal {
            match (arrival, fleet.next_event()) {
                (Some(now), event) if event.is_none_or(|(later, _)| now <= later) => {
                    generator.send(&mut fleet, now, None);
                    arrival = generator.next_arrival();
                    watch(measurements, fleet.in_flight())?;
                }
                (_, Some((now, worker))) => {
                    fleet.pause(worker, now, &mut measurements.logs, &mut finished);
                    for last in finished.drain(..) {
                        measurements.add(&last);
                        end = end.max(last.at);
                        if matches!(self.load, Load::Concurrency(_)) && generator.has_more() {
                            generator.send(&mut fleet, last.at, last.home);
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
