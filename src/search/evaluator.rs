//! Whether one deployment meets the targets at one load.

use std::collections::BTreeSet;

use super::candidate::{Candidate, Counts};
use super::goal::Goal;
use super::solution::Solution;
use crate::evidence::Latency;
use crate::ranges::ErrorWidths;
use crate::resolve::Question;
use crate::serving::{self, Conditions, Effort, Load, Method, Outcome, Spread, Tail, Targets};
use crate::units::Seconds;

/// The most users on one rank that a search tries: twice any engine's own running limit.
pub const MAX_SEARCHED_USERS: u32 = 8_192;

#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub question: &'a Question,
    pub goal: Goal,
}

impl<'a> Evaluator<'a> {
    pub fn conditions(&self, load: Load) -> Conditions<'_> {
        Conditions {
            targets: &self.goal.targets,
            ..self.question.conditions(load)
        }
    }

    fn method(&self) -> Method {
        self.conditions(self.goal.unit_load()).method()
    }

    /// Whether the steady state only screens, and a simulation or a finite benchmark decides.
    pub fn needs_simulation(&self) -> bool {
        self.method() == Method::Simulate || self.question.traffic.requests.is_some()
    }

    /// The concurrencies that the question lists, the highest first.
    pub fn listed_users(&self) -> impl Iterator<Item = u32> {
        let listed = self.question.scenario.concurrency.iter().copied();
        BTreeSet::from_iter(listed).into_iter().rev()
    }

    /// More users on a rank would overflow the cache, or only queue.
    pub fn max_users_per_rank(&self, candidate: &Candidate, counts: Counts) -> u32 {
        let worker = candidate.decode;
        let traffic = &self.question.traffic;
        let requests = traffic.requests.unwrap_or(u32::MAX / 2);
        let running = worker.max_requests.min(worker.prepared.policy.max_running);
        // Users who think take no place.
        let users = if traffic.has_conversations() {
            u32::MAX
        } else {
            running
        };
        users
            .min(MAX_SEARCHED_USERS)
            .min(requests / candidate.ranks(counts))
    }

    /// Predicts by the method that the question calls for, with this share of a full simulation.
    pub fn evaluate(
        &self,
        candidate: &Candidate<'a>,
        counts: Counts,
        load: Load,
        share: f64,
    ) -> Option<Solution<'a>> {
        let (traffic, targets) = (&self.question.traffic, &self.goal.targets);
        let system = candidate.system(counts);
        // Classes have limits of their own, and the run knows only those of all requests.
        let percentile = targets.percentile.filter(|_| traffic.classes.is_empty());
        let give_up = percentile.map(|percent| {
            let widths = (targets.confidence)
                .map(|_| self.error_widths(candidate, counts, load, Latency::default()));
            let limits = widths.map_or(*targets, |widths| widths.bound_targets(targets));
            Tail {
                percent,
                ttft: limits.ttft,
                tpot: limits.tpot,
                e2e: limits.e2e,
            }
        });
        let outcome = match self.method() {
            Method::Steady => serving::solve(&system, traffic, load),
            Method::Simulate => {
                let saturation = candidate.variant.saturation(candidate, counts, share);
                let effort = Effort {
                    share,
                    give_up,
                    saturation: Some(&saturation),
                };
                serving::simulate_with(&system, traffic, load, candidate.seed, effort)?
            }
        };
        let is_missed = |target: &Target| target.is_missed(targets, &outcome);
        let works = !outcome.overloaded
            && !Target::ALL.iter().any(is_missed)
            && candidate.fits(
                counts,
                traffic.without_pauses(load, &outcome),
                outcome.e2e.mean - outcome.ttft.mean,
            )
            && self.is_confident(candidate, counts, load, &outcome);
        let (tokens, e2e) = (outcome.output_tokens_per_s.0, outcome.e2e.mean);
        works.then(|| Solution::new(&self.goal, candidate, counts, load, tokens, e2e))
    }

    fn is_confident(
        &self,
        candidate: &Candidate,
        counts: Counts,
        load: Load,
        outcome: &Outcome,
    ) -> bool {
        let Some(confidence) = self.goal.targets.confidence else {
            return true;
        };
        let prefill = candidate
            .prefill
            .map(|(worker, _)| worker.prepared.breakdown(&outcome.prefill_steps));
        let decode = candidate.decode.prepared.breakdown(&outcome.decode_steps);
        let evidence = (decode + prefill.unwrap_or_default()).latency();
        self.error_widths(candidate, counts, load, evidence)
            .meet_probability(&self.goal.targets, outcome)
            .is_none_or(|chance| chance >= confidence)
    }

    /// They are at their narrowest with no `evidence`.
    fn error_widths(
        &self,
        candidate: &Candidate,
        counts: Counts,
        load: Load,
        evidence: Latency,
    ) -> ErrorWidths {
        let calibration = self.question.predictor.calibration.as_deref();
        let deployment = candidate.deployment(counts);
        ErrorWidths::of(&deployment, self.conditions(load), evidence, calibration)
    }
}

/// One of the three latency targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Ttft,
    Tpot,
    E2e,
}

impl Target {
    pub const ALL: [Self; 3] = [Self::Ttft, Self::Tpot, Self::E2e];

    pub fn key(self) -> &'static str {
        ["ttft", "tpot", "e2e"][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["TTFT", "TPOT", "end-to-end latency"][self as usize]
    }

    pub fn of(self, targets: &Targets) -> Option<Seconds> {
        [targets.ttft, targets.tpot, targets.e2e][self as usize]
    }

    pub fn set(self, mut targets: Targets, value: Option<Seconds>) -> Targets {
        *[&mut targets.ttft, &mut targets.tpot, &mut targets.e2e][self as usize] = value;
        targets
    }

    /// The statistic that the target applies to.
    pub fn achieved(self, targets: &Targets, outcome: &Outcome) -> Seconds {
        let spread: &Spread = [&outcome.ttft, &outcome.tpot, &outcome.e2e][self as usize];
        targets
            .percentile
            .and_then(|percent| spread.percentile(percent))
            .unwrap_or(spread.mean)
    }

    pub fn is_missed(self, targets: &Targets, outcome: &Outcome) -> bool {
        if !outcome.classes.is_empty() {
            let mut classes = outcome.by_class(targets);
            return classes.any(|(targets, outcome)| self.is_missed(&targets, &outcome));
        }
        self.of(targets)
            .is_some_and(|limit| self.achieved(targets, outcome) > limit)
    }
}
