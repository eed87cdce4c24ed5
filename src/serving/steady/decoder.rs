//! Decoding on one worker. Derived under "Decoding" in docs/internals/solver.md.

use super::Means;
use crate::serving::system::Clock;
use crate::serving::traffic::Acceptance;
use crate::serving::{Batch, FrontEnd, Policy, Ranks, StepCost, Traffic, TypicalStep, WhenFull};
use crate::units::{PerSecond, Seconds};

/// Stands for the steps of a one-token answer, so that rates stay finite.
const FEWEST_STEPS: f64 = 1e-6;

/// A worker that only decodes.
#[derive(Clone, Copy)]
pub struct Decoder<'a> {
    pub(super) clock: Clock<'a>,
    pub(super) ranks: f64,
    pub(super) stages: f64,
    /// The decode steps that an answer takes.
    pub(super) steps: f64,
    /// The most requests that run at once, over all ranks.
    pub(super) most_running: f64,
    steps_per_token: f64,
    context: f64,
}

impl<'a> Decoder<'a> {
    pub fn new(
        cost: &'a dyn StepCost,
        policy: &Policy,
        front_end: &FrontEnd,
        traffic: &Traffic,
    ) -> Self {
        Self::beside_prefill(cost, &policy.without_prefix_cache(), front_end, traffic)
    }

    pub(super) fn beside_prefill(
        cost: &'a dyn StepCost,
        policy: &Policy,
        front_end: &FrontEnd,
        traffic: &Traffic,
    ) -> Self {
        let moments = traffic.moments();
        let tokens = moments.output - 1.0;
        let steps = Acceptance::new(policy.draft_tokens, traffic.accept_rate).steps(tokens);
        let to_come = moments.context - moments.input;
        let held = moments.context + to_come * reserved_share(policy.when_full);
        let ranks = f64::from(policy.ranks);
        Self {
            clock: Clock::new(cost, policy, front_end),
            ranks,
            stages: f64::from(policy.stages),
            steps: steps.max(FEWEST_STEPS),
            most_running: f64::from(policy.holds(traffic, held)) * ranks,
            steps_per_token: if tokens > 0.0 { steps / tokens } else { 0.0 },
            context: moments.context,
        }
    }

    /// With `decoding` requests on the whole worker. The TTFT is zero.
    pub fn means(&self, decoding: f64) -> Means {
        let decoding = decoding.min(self.most_running);
        self.at_interval(decoding, self.clock.time(&[self.step(decoding)]))
    }

    /// As `means`, if the steps that a request sees hold `peak` requests. It never improves as they grow.
    pub(super) fn at_peak(&self, decoding: f64, peak: f64) -> Means {
        let step = self.step(peak.min(self.most_running));
        self.at_interval(
            decoding.min(self.most_running),
            self.clock.least_time(&[step]),
        )
    }

    /// No count from `low` to `high`, whole or not, does better in any field.
    pub fn bound(&self, low: f64, high: f64) -> Means {
        self.at_peak(high, low).with_slack()
    }

    pub(super) fn at_interval(&self, requests: f64, step: Seconds) -> Means {
        let decoding_time = step * self.steps;
        Means {
            requests_per_s: PerSecond(requests / decoding_time.0),
            ttft: Seconds::ZERO,
            tpot: step * self.steps_per_token,
            e2e: decoding_time,
        }
    }

    /// A pipeline keeps one micro-batch in each stage, so each holds a share of the requests.
    pub(super) fn step(&self, decoding: f64) -> Ranks {
        let in_step = (decoding / self.stages).max(1.0);
        Ranks {
            batch: Batch {
                decoding: (in_step / self.ranks).max(1.0),
                context: self.context,
                ..Batch::default()
            },
            count: in_step.min(self.ranks),
        }
    }

    pub(super) fn typical_step(&self, decoding: f64) -> TypicalStep {
        TypicalStep {
            step: vec![self.step(decoding)],
            per_request: self.steps / decoding.max(1.0),
        }
    }
}

/// The share of running requests' future tokens that admission keeps free, in a full cache.
fn reserved_share(when_full: WhenFull) -> f64 {
    match when_full {
        WhenFull::Preempt => 0.0,
        WhenFull::Retract => 0.1,
        WhenFull::NoEvict => 1.0,
    }
}
