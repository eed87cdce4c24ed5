//! The worker counts that a candidate may take, and the fewest that pass a test.

use super::bisect::Bisection;
use super::candidate::{Candidate, Counts};
use super::evaluator::Evaluator;
use super::goal::Goal;
use super::solution::Solution;
use super::space::Room;

/// Says whether these workers carry the load.
pub type Test<'t, 'a> = &'t dyn Fn(Counts) -> Option<Solution<'a>>;

/// One candidate under the budget and the pinned counts.
#[derive(Clone, Copy)]
pub struct Sizing<'c, 'a> {
    goal: &'c Goal,
    candidate: &'c Candidate<'a>,
    pub room: Room,
    pub workers: Allowed<'a>,
    pub prefills: Allowed<'a>,
}

impl<'c, 'a> Sizing<'c, 'a> {
    pub fn new(evaluator: &'c Evaluator<'a>, candidate: &'c Candidate<'a>) -> Self {
        let scenario = &evaluator.question.scenario;
        Self {
            goal: &evaluator.goal,
            candidate,
            room: candidate.variant.room(scenario, evaluator.goal.budget),
            workers: Allowed::new(&scenario.workers),
            prefills: Allowed::new(&scenario.prefill_workers),
        }
    }

    /// The smallest allowed counts that are no less than these.
    pub fn at_least(&self, counts: Counts) -> Option<Counts> {
        let prefills = match self.candidate.prefill {
            Some(_) => self.prefills.at_least(counts.prefill_workers)?,
            None => 0,
        };
        Some(Counts::new(
            self.workers.at_least(counts.workers)?,
            prefills,
        ))
    }

    /// The prefill workers that the budget has room for.
    pub fn prefills_beside(&self, workers: u32) -> u32 {
        let decode_gpus = workers.saturating_mul(self.candidate.worker_gpus());
        let left = self.room.all.saturating_sub(decode_gpus);
        left.min(self.room.prefill) / self.candidate.prefill_worker_gpus()
    }

    /// The workers that decode that it has room for, beside one that prefills.
    pub fn most_workers(&self) -> Option<u32> {
        let prefill = self.candidate.prefill_worker_gpus();
        let left = self
            .room
            .all
            .checked_sub(prefill)
            .filter(|_| prefill <= self.room.prefill)?;
        self.workers
            .at_most(left.min(self.room.decode) / self.candidate.worker_gpus())
    }

    /// Every count within the budget, the largest first.
    pub fn all(&self) -> Vec<Counts> {
        let most = self.room.decode / self.candidate.worker_gpus();
        let with_prefills = |workers| match self.candidate.prefill {
            None => vec![Counts::new(workers, 0)],
            Some(_) => (self.prefills.falling(1, self.prefills_beside(workers)))
                .map(|prefills| Counts::new(workers, prefills))
                .collect(),
        };
        self.workers
            .falling(1, most)
            .flat_map(with_prefills)
            .collect()
    }

    /// The most workers of each pool that the budget and a score to beat leave room for.
    pub fn most(&self, least: Counts, cutoff: f64) -> Option<Counts> {
        const ROUNDING: f64 = 1.0 + 1e-6;
        let candidate = self.candidate;
        let [decode, prefill] = self.goal.unit_costs(candidate.variant);
        let gpus = candidate.gpus(least);
        let money = -cutoff * ROUNDING - gpus * self.goal.mean_unit_cost(candidate, least);
        let spare_gpus = f64::from(self.room.all) - gpus;
        let most = |allowed: Allowed, least: u32, gpus: u32, unit_cost: f64, room: u32| {
            let more = (spare_gpus.min(money / unit_cost) as u32).checked_div(gpus);
            let most = more.map_or(0, |more| (least + more).min(room / gpus));
            (most >= least || gpus == 0).then(|| allowed.at_most(most.max(least)).unwrap_or(least))
        };
        let workers = most(
            self.workers,
            least.workers,
            candidate.worker_gpus(),
            decode,
            self.room.decode,
        )?;
        let prefill_gpus = candidate.prefill_worker_gpus();
        let prefills = most(
            self.prefills,
            least.prefill_workers,
            prefill_gpus,
            prefill,
            self.room.prefill,
        )?;
        (spare_gpus >= 0.0 && money >= 0.0).then(|| Counts::new(workers, prefills))
    }

    pub fn is_in_budget(&self, counts: Counts) -> bool {
        let (candidate, replicas) = (self.candidate, counts.replicas());
        let fits = |gpus: u32, workers: u32, room: u32| {
            let spares = u64::from(self.goal.spares) * u64::from(workers / replicas);
            u64::from(gpus) * (u64::from(workers) + spares) <= room.into()
        };
        self.goal.billed_gpus(candidate, counts) <= f64::from(self.room.all)
            && fits(candidate.worker_gpus(), counts.workers, self.room.decode)
            && fits(
                candidate.prefill_worker_gpus(),
                counts.prefill_workers,
                self.room.prefill,
            )
    }

    /// Counts up to `most` that pass while fewer workers do not, looked for near `start`. A coarse
    /// search stops within 1%. The counts may be over the budget.
    pub fn fewest(
        &self,
        start: Counts,
        most: Counts,
        is_coarse: bool,
        test: Test<'_, 'a>,
    ) -> Option<Solution<'a>> {
        let lowest = |start: u32, most: u32, counts: &dyn Fn(u32) -> Counts| {
            let tolerance = if is_coarse { 1 + start / 100 } else { 1 };
            let bisection = Bisection::new(start, 1 + start / if is_coarse { 100 } else { 32 })
                .within(tolerance);
            let found = bisection.lowest(1..=most, |count| test(self.at_least(counts(count))?));
            found.map(|(_, solution)| solution)
        };
        let fewest_prefills =
            |workers, start, most| lowest(start, most, &|prefills| Counts::new(workers, prefills));
        let mut best = lowest(start.workers, most.workers, &|workers| {
            Counts::new(workers, most.prefill_workers)
        })?;
        if self.candidate.prefill.is_none() {
            return Some(best);
        }
        best = fewest_prefills(
            best.counts.workers,
            start.prefill_workers,
            most.prefill_workers,
        )?;
        // A few more decode workers may free more prefill workers.
        let gpus = |solution: &Solution| self.candidate.gpus(solution.counts);
        while let (workers, fewer @ 1..) = (best.counts.workers, best.counts.prefill_workers - 1)
            && let Some(traded) = fewest_prefills(workers + 1 + workers / 50, fewer, fewer)
            && gpus(&traded) < gpus(&best)
        {
            best = traded;
        }
        Some(self.in_whole_replicas(best, test))
    }

    /// Rounds two pools up to many small replicas where that saves on spares.
    fn in_whole_replicas(&self, best: Solution<'a>, test: Test<'_, 'a>) -> Solution<'a> {
        let (workers, prefills) = (best.counts.workers, best.counts.prefill_workers);
        let rounded = (1..=workers.min(prefills)).map(|replicas| {
            Counts::new(
                workers.next_multiple_of(replicas),
                prefills.next_multiple_of(replicas),
            )
        });
        let bill = |counts: &Counts| self.goal.billed_gpus(self.candidate, *counts);
        let allowed = rounded.filter(|&counts| self.allows(counts));
        let cheapest = allowed.min_by(|a, b| bill(a).total_cmp(&bill(b)));
        cheapest
            .filter(|&counts| counts != best.counts)
            .and_then(test)
            .unwrap_or(best)
    }

    fn allows(&self, counts: Counts) -> bool {
        self.at_least(counts) == Some(counts)
    }

    /// Drops replicas of two pools until one fewer fails.
    pub fn fewest_replicas(&self, best: Solution<'a>, test: Test<'_, 'a>) -> Solution<'a> {
        let (unit, fewer) = (best.counts.of_one_replica(), best.counts.replicas() - 1);
        let most = self.candidate.prefill.map_or(0, |_| fewer);
        let found = Bisection::new(fewer, 1).lowest(1..=most, |replicas| {
            Some(unit.times(replicas))
                .filter(|&counts| self.allows(counts))
                .and_then(test)
        });
        found.map_or(best, |(_, solution)| solution)
    }
}

/// The worker counts to choose among.
#[derive(Clone, Copy)]
pub struct Allowed<'a> {
    /// Any, if empty.
    listed: &'a [u32],
    significant_bits: u32,
}

impl<'a> Allowed<'a> {
    pub fn new(listed: &'a [u32]) -> Self {
        Self {
            listed,
            significant_bits: u32::BITS,
        }
    }

    /// Every count up to 1,024, and above that steps of under 0.2%.
    pub fn thinned(self) -> Self {
        Self {
            significant_bits: 10,
            ..self
        }
    }

    fn step(self, count: u32) -> u32 {
        1 << (u32::BITS - count.leading_zeros()).saturating_sub(self.significant_bits)
    }

    pub fn at_least(self, count: u32) -> Option<u32> {
        match self.listed {
            [] => count.max(1).checked_next_multiple_of(self.step(count)),
            listed => listed
                .iter()
                .copied()
                .filter(|&listed| listed >= count)
                .min(),
        }
    }

    pub fn at_most(self, count: u32) -> Option<u32> {
        match self.listed {
            [] => (count > 0).then(|| count - count % self.step(count)),
            listed => listed
                .iter()
                .copied()
                .filter(|&listed| listed <= count)
                .max(),
        }
    }

    /// From `most` down to `least`.
    pub fn falling(self, least: u32, most: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(self.at_most(most), move |count| self.at_most(count - 1))
            .take_while(move |&count| count >= least)
    }

    pub fn rising(self, least: u32, most: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(self.at_least(least), move |count| self.at_least(count + 1))
            .take_while(move |&count| count <= most)
    }
}
