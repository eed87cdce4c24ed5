//! Whether a deployment meets the targets at one load, by the solver or by the simulation.

use super::candidate::{Candidate, Counts};
use super::goal::{Found, Goal, Shortlist};
use super::reach::SLACK;
use super::settle::Care;

use crate::evidence::Latency;
use crate::ranges::{Calibration, Spreads};
use crate::resolve::Question;
use crate::serving::{
    self, Conditions, Effort, Load, Means, Method, Outcome, Solver, Spread, Tail, Targets,
};
use crate::units::{PerSecond, Seconds};

pub struct Judge<'a> {
    pub question: &'a Question,
    pub goal: Goal,
    /// What every deployment must meet, once the confidence asked for is allowed for.
    pub limits: Targets,
    pub screens: bool,
    pub exhaustive: bool,
    pub mean_output: f64,
}

/// A candidate with its worker counts, ready to be solved at many loads.
pub struct Trial<'c, 'a> {
    pub candidate: &'c Candidate<'a>,
    pub counts: Counts,
    pub solver: Solver<'a>,
    /// Under a confidence, the narrowest that its error ranges can be.
    pub spreads: Option<Spreads>,
}

impl Trial<'_, '_> {
    pub fn ranks(&self) -> u32 {
        self.candidate.ranks(self.counts)
    }

    /// Nothing if the load is too much to serve.
    fn means(&self, load: Load) -> Option<Means> {
        match load {
            Load::Concurrency(users) => Some(self.solver.means(users)),
            Load::Rate(rate) => self.solver.at_rate(rate),
        }
    }

    /// Whether the cache holds every running request at its full length.
    pub fn fits(&self, load: Load, decoding: Seconds) -> bool {
        let running = match load {
            Load::Concurrency(users) => f64::from(users),
            Load::Rate(rate) => rate.0 * decoding.0,
        };
        running <= f64::from(self.candidate.side.room) * f64::from(self.ranks())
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
        self.of(targets)
            .is_some_and(|limit| self.achieved(targets, outcome) > limit)
    }
}

#[inline]
fn within(limits: &Targets, means: &Means) -> bool {
    let holds = |limit: Option<Seconds>, value: Seconds| limit.is_none_or(|limit| value <= limit);
    holds(limits.ttft, means.ttft) && holds(limits.tpot, means.tpot) && holds(limits.e2e, means.e2e)
}

impl<'a> Judge<'a> {
    pub fn new(question: &'a Question, goal: Goal) -> Self {
        let screens = goal.screens(question);
        let exhaustive = question.scenario.exhaustive;
        let bound =
            crate::ranges::bound_targets(&goal.targets, question.predictor.calibration.as_deref());
        // Whatever the confidence, no row misses a target.
        let limits = Target::ALL
            .into_iter()
            .fold(goal.targets, |limits, target| {
                let tighter = target
                    .of(&bound)
                    .zip(target.of(&limits))
                    .map(|(a, b)| a.min(b));
                if exhaustive {
                    limits
                } else {
                    target.set(limits, tighter)
                }
            });
        Self {
            question,
            goal,
            limits,
            screens,
            exhaustive,
            mean_output: question.traffic.mean_output(),
        }
    }

    pub fn trial<'c>(&self, candidate: &'c Candidate<'a>, counts: Counts) -> Trial<'c, 'a> {
        Trial {
            candidate,
            counts,
            spreads: self.narrowest(|conditions, calibration| {
                Spreads::of(
                    &candidate.deployment(counts),
                    conditions,
                    Latency::default(),
                    calibration,
                )
            }),
            solver: Solver::new(&candidate.system(counts), &self.question.traffic),
        }
    }

    /// The ranges to bound the confidence with, if one is asked for.
    pub fn narrowest(
        &self,
        spreads: impl FnOnce(Conditions, Option<&Calibration>) -> Spreads,
    ) -> Option<Spreads> {
        self.goal.targets.confidence.filter(|_| !self.exhaustive)?;
        let conditions = self.goal.conditions(self.question, self.goal.any_load());
        Some(spreads(
            conditions,
            self.question.predictor.calibration.as_deref(),
        ))
    }

    /// False if no latencies as high as these meet the targets, with the confidence asked for.
    #[inline]
    pub fn may_hold(&self, spreads: Option<&Spreads>, means: &Means) -> bool {
        let targets = &self.goal.targets;
        let may_be_sure = |(spreads, confidence): (&Spreads, f64)| {
            spreads.best_chance(targets, [means.ttft, means.tpot, means.e2e]) * SLACK >= confidence
        };
        within(&self.limits, means) && spreads.zip(targets.confidence).is_none_or(may_be_sure)
    }

    /// The score to beat. A search for any deployment is over once it has one.
    pub fn bar(&self, list: &Shortlist) -> f64 {
        match (self.exhaustive, self.goal.any && list.is_full()) {
            (true, _) => f64::NEG_INFINITY,
            (false, true) => f64::MAX,
            (false, false) => list.bar(),
        }
    }

    /// No lower rate of requests reaches the bar.
    pub fn rate_to_enter(&self, trial: &Trial, list: &Shortlist) -> f64 {
        const SCORE_ROUNDING: f64 = 1.0 - 2e-7;
        let tokens = match self.goal.by_cost {
            true => self.bar(list) * self.goal.cost(trial.candidate, trial.counts) * SCORE_ROUNDING,
            false => self.bar(list),
        };
        tokens.max(0.0) / self.mean_output * (1.0 - 1e-12)
    }

    /// Solves the trial at this load, and offers it if it meets the targets.
    pub fn offer(
        &self,
        trial: &Trial<'_, 'a>,
        load: Load,
        list: &mut Shortlist<'a>,
    ) -> Option<Means> {
        let means = trial.means(load)?;
        if let Some(found) = self
            .passing(trial, load, &means)
            .filter(|found| list.admits(found) && self.solver_is_sure(trial, found))
        {
            list.offer(found);
        }
        Some(means)
    }

    pub fn solved(&self, trial: &Trial<'_, 'a>, load: Load) -> Option<Found<'a>> {
        self.passing(trial, load, &trial.means(load)?)
            .filter(|found| self.solver_is_sure(trial, found))
    }

    fn passing(&self, trial: &Trial<'_, 'a>, load: Load, means: &Means) -> Option<Found<'a>> {
        let works = self.may_hold(trial.spreads.as_ref(), means)
            && trial.fits(load, means.e2e - means.ttft)
            && self.tails_may_hold(trial, load, means);
        works.then(|| {
            self.goal.found(
                trial.candidate,
                trial.counts,
                load,
                means.requests_per_s.0 * self.mean_output,
                means.e2e,
            )
        })
    }

    fn solver_is_sure(&self, trial: &Trial, found: &Found) -> bool {
        if self.screens || self.goal.targets.confidence.is_none() {
            return true;
        }
        let outcome = serving::solve(
            &trial.candidate.system(trial.counts),
            &self.question.traffic,
            found.load,
        );
        self.is_sure(trial, found.load, &outcome)
    }

    fn is_sure(&self, trial: &Trial, load: Load, outcome: &Outcome) -> bool {
        let (Some(confidence), candidate) = (self.goal.targets.confidence, trial.candidate) else {
            return true;
        };
        let prefill = candidate
            .prefill
            .map(|(side, _)| side.prepared.breakdown(&outcome.prefill_steps));
        let breakdown =
            candidate.side.prepared.breakdown(&outcome.decode_steps) + prefill.unwrap_or_default();
        let spreads = Spreads::of(
            &candidate.deployment(trial.counts),
            self.goal.conditions(self.question, load),
            breakdown.latency(),
            self.question.predictor.calibration.as_deref(),
        );
        spreads
            .meet_probability(&self.goal.targets, outcome)
            .is_none_or(|chance| chance >= confidence)
    }

    /// A hopeful guess at a percentile under open arrivals, which orders candidates for the
    /// simulation: a slow request is one that lives through a run of many arrivals.
    fn tails_may_hold(&self, trial: &Trial, load: Load, means: &Means) -> bool {
        let (Load::Rate(rate), Some(percent), false) = (
            load,
            self.limits.percentile,
            self.exhaustive || self.goal.any,
        ) else {
            return true;
        };
        let rarity = (-(1.0 - percent / 100.0).max(1e-6).ln() - 1.0).max(0.0);
        let arrivals = (rate.0 * means.e2e.0).max(1.0);
        let surge = 1.0 + 0.7 * (rarity / arrivals).sqrt();
        let tpot = match self
            .limits
            .tpot
            .or(self.limits.e2e)
            .map(|_| trial.solver.at_rate(rate * surge))
        {
            Some(Some(surging)) => surging.tpot,
            _ => means.tpot,
        };
        let ttft = match self
            .limits
            .ttft
            .and_then(|_| trial.solver.at_rate(PerSecond(rate.0 * 1e-3)))
        {
            Some(alone) => means.ttft + (means.ttft - alone.ttft) * (0.7 * rarity),
            None => means.ttft,
        };
        let e2e = means.ttft + (means.e2e - means.ttft) * (tpot / means.tpot).max(1.0);
        self.may_hold(
            trial.spreads.as_ref(),
            &Means {
                ttft,
                tpot,
                e2e,
                ..*means
            },
        )
    }

    /// The verdict of the predictor that the question calls for.
    pub fn decided(&self, trial: &Trial<'_, 'a>, load: Load, care: Care) -> Option<Found<'a>> {
        if !self.screens {
            return self.solved(trial, load);
        }
        let (Question { traffic, .. }, targets) = (self.question, &self.goal.targets);
        let system = trial.candidate.system(trial.counts);
        let give_up = targets.percentile.map(|percent| Tail {
            percent,
            ttft: targets.ttft,
            tpot: targets.tpot,
            e2e: targets.e2e,
        });
        let outcome = match self.goal.method(self.question) {
            Method::Steady => serving::solve(&system, traffic, load),
            Method::Simulate => serving::simulate_with(
                &system,
                traffic,
                load,
                trial.candidate.seed,
                Effort {
                    share: care.share(),
                    give_up,
                },
            )?,
        };
        let works = !outcome.overloaded
            && !Target::ALL
                .iter()
                .any(|target| target.is_missed(targets, &outcome))
            && trial.fits(load, outcome.e2e.mean - outcome.ttft.mean)
            && self.is_sure(trial, load, &outcome);
        works.then(|| {
            self.goal.found(
                trial.candidate,
                trial.counts,
                load,
                outcome.output_tokens_per_s.0,
                outcome.e2e.mean,
            )
        })
    }
}
