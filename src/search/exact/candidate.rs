//! The search of one candidate's worker counts and loads, and the solver's verdict on each.

use crate::evidence::Latency;
use crate::ranges::ErrorWidths;
use crate::search::bounds::{Bounds, SLACK};
use crate::search::candidate::{Candidate, Counts};
use crate::search::goal::{Demand, Goal};
use crate::search::sizing::Sizing;
use crate::search::solution::{Shortlist, Solution};
use crate::serving::{Load, Means, Solver};

pub struct CandidateSearch<'c, 'a> {
    pub bounds: &'c Bounds<'a>,
    pub goal: &'c Goal,
    pub candidate: &'c Candidate<'a>,
    pub sizing: Sizing<'c, 'a>,
    pub best: Shortlist<'a>,
}

/// The candidate with its worker counts, ready to be solved at many loads.
pub struct SizedCandidate<'a> {
    pub counts: Counts,
    /// The attention-DP ranks that decode.
    pub ranks: u32,
    pub solver: Solver<'a>,
    /// Under a confidence, the narrowest that its error ranges can be.
    widths: Option<ErrorWidths>,
}

impl SizedCandidate<'_> {
    /// Nothing if the load is too much to serve.
    fn means(&self, load: Load) -> Option<Means> {
        match load {
            Load::Concurrency(users) => Some(self.solver.means(users)),
            Load::Rate(rate) => self.solver.at_rate(rate),
        }
    }
}

/// The score to beat. A search for any deployment is over once it has one.
pub fn cutoff(bounds: &Bounds, list: &Shortlist) -> f64 {
    match bounds.evaluator.goal.first_feasible && list.is_full() {
        _ if !bounds.prunes => f64::NEG_INFINITY,
        true => f64::MAX,
        false => list.cutoff(),
    }
}

impl<'c, 'a> CandidateSearch<'c, 'a> {
    /// The candidate at its best, if that scores at least `cutoff`.
    pub fn run(
        bounds: &'c Bounds<'a>,
        candidate: &'c Candidate<'a>,
        cutoff: f64,
    ) -> Option<Solution<'a>> {
        let mut search = Self {
            bounds,
            goal: &bounds.evaluator.goal,
            candidate,
            sizing: Sizing::new(&bounds.evaluator, candidate),
            best: Shortlist::new(1, cutoff),
        };
        match search.goal.demand {
            Demand::Fixed(load) => search.minimise_workers(load),
            _ => search.maximise_throughput(),
        };
        search.best.solutions.pop()
    }

    pub fn cutoff(&self) -> f64 {
        cutoff(self.bounds, &self.best)
    }

    /// Bounds on the confidence of two pools leave most counts and loads open. On a large budget the
    /// search therefore takes the confidence to fall with the load, and to rise with prefill workers.
    pub fn assumes_monotonicity(&self) -> bool {
        const EXACT_GPUS: u32 = 16;
        self.goal.targets.confidence.is_some() && self.goal.budget > EXACT_GPUS
    }

    /// Whether these workers could reach the cutoff by serving so many requests a second.
    pub fn may_lead(&self, counts: Counts, rate: f64) -> bool {
        self.bounds
            .score_at(rate, self.goal.cost(self.candidate, counts))
            >= self.cutoff()
    }

    /// No lower rate of requests reaches the cutoff.
    pub fn rate_to_lead(&self, counts: Counts) -> f64 {
        const SCORE_ROUNDING: f64 = 1.0 - 2e-7;
        let tokens = match self.goal.by_cost {
            true => self.cutoff() * self.goal.cost(self.candidate, counts) * SCORE_ROUNDING,
            false => self.cutoff(),
        };
        tokens.max(0.0) / self.bounds.mean_output * (1.0 - 1e-12)
    }

    pub fn sized(&self, counts: Counts) -> SizedCandidate<'a> {
        let (candidate, traffic) = (self.candidate, &self.bounds.evaluator.question.traffic);
        SizedCandidate {
            counts,
            ranks: candidate.ranks(counts),
            solver: Solver::new(&candidate.system(counts), traffic),
            widths: self.bounds.narrowest(|conditions, calibration| {
                let deployment = candidate.deployment(counts);
                ErrorWidths::of(&deployment, conditions, Latency::default(), calibration)
            }),
        }
    }

    #[inline]
    pub fn may_meet(&self, sized: &SizedCandidate, means: &Means) -> bool {
        self.bounds.may_meet(sized.widths.as_ref(), means)
    }

    /// Solves at this load, and keeps the result if it meets the targets and leads.
    pub fn offer(&mut self, sized: &SizedCandidate, load: Load) -> Option<Means> {
        let means = sized.means(load)?;
        if let Some(solution) = self.passing(sized, load, &means)
            && self.best.admits(&solution)
            && self.is_confident(&solution)
        {
            self.best.offer(solution);
        }
        Some(means)
    }

    pub fn solve(&self, sized: &SizedCandidate, load: Load) -> Option<Solution<'a>> {
        let solution = self.passing(sized, load, &sized.means(load)?);
        solution.filter(|solution| self.is_confident(solution))
    }

    fn passing(&self, sized: &SizedCandidate, load: Load, means: &Means) -> Option<Solution<'a>> {
        let works = self.may_meet(sized, means)
            && self
                .candidate
                .fits(sized.counts, load, means.e2e - means.ttft)
            && self.may_keep_up(sized, load)
            && self.tail_may_meet(sized, load, means);
        let tokens = means.requests_per_s.0 * self.bounds.mean_output;
        works.then(|| {
            Solution::new(
                self.goal,
                self.candidate,
                sized.counts,
                load,
                tokens,
                means.e2e,
            )
        })
    }

    /// A screen leaves the confidence to the simulation.
    fn is_confident(&self, &Solution { counts, load, .. }: &Solution) -> bool {
        let evaluator = &self.bounds.evaluator;
        self.goal.targets.confidence.is_none()
            || evaluator.needs_simulation()
            || evaluator
                .evaluate(self.candidate, counts, load, 1.0)
                .is_some()
    }

    /// A confidence also needs capacity to spare, which no simulation is needed to find.
    fn may_keep_up(&self, sized: &SizedCandidate, load: Load) -> bool {
        let (targets, traffic) = (&self.goal.targets, &self.bounds.evaluator.question.traffic);
        match (load, &sized.widths, targets.confidence) {
            (Load::Rate(rate), Some(widths), Some(confidence))
                if targets.limit_latency() && traffic.requests.is_none() =>
            {
                widths.keeps_up(rate / sized.solver.capacity()) * SLACK >= confidence
            }
            _ => true,
        }
    }

    /// An optimistic guess at a percentile under open arrivals, which orders candidates for the
    /// simulation: a slow request is one that lives through a run of many arrivals.
    fn tail_may_meet(&self, sized: &SizedCandidate, load: Load, means: &Means) -> bool {
        let limits = &self.bounds.limits;
        let guesses = self.bounds.prunes && !self.goal.first_feasible;
        let (Load::Rate(rate), Some(percent), true) = (load, limits.percentile, guesses) else {
            return true;
        };
        let rarity = (-(1.0 - percent / 100.0).max(1e-6).ln() - 1.0).max(0.0);
        let arrivals = (rate.0 * means.e2e.0).max(1.0);
        let surge = 1.0 + 0.7 * (rarity / arrivals).sqrt();
        let surging = limits
            .tpot
            .or(limits.e2e)
            .and_then(|_| sized.solver.at_rate(rate * surge));
        let tpot = surging.unwrap_or(*means).tpot;
        let alone = limits.ttft.and_then(|_| sized.solver.at_rate(rate * 1e-3));
        let ttft = means.ttft + (means.ttft - alone.unwrap_or(*means).ttft) * (0.7 * rarity);
        let e2e = means.ttft + (means.e2e - means.ttft) * (tpot / means.tpot).max(1.0);
        self.may_meet(
            sized,
            &Means {
                ttft,
                tpot,
                e2e,
                ..*means
            },
        )
    }
}
