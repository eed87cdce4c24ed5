//! The worker counts and load at which one candidate serves the most.

use super::candidate::{CandidateSearch, SizedCandidate};
use super::fewest::COUNTS_TRIED_IN_FULL;
use crate::search::bisect::{Bisection, RATES, rate};
use crate::search::candidate::Counts;
use crate::search::goal::Demand;
use crate::serving::Load;

/// Under open arrivals more workers never hurt, so the screen tries only this many prefill counts.
const OPEN_PREFILL_COUNTS: u32 = 8;
/// A rank's latency is least with no more users than this.
const LIGHT_USERS: u32 = 8;

impl CandidateSearch<'_, '_> {
    pub fn maximise_throughput(&mut self) -> Option<()> {
        let (candidate, sizing) = (self.candidate, self.sizing);
        let most = sizing.most_workers()?;
        if !self.bounds.prunes {
            sizing
                .all()
                .into_iter()
                .for_each(|counts| self.try_counts(counts));
        } else if candidate.prefill.is_some() {
            if self.is_worth_matching(most)? {
                self.match_rates(most);
            }
        } else if self.goal.demand == Demand::ListedUsers {
            let users = self
                .bounds
                .evaluator
                .question
                .scenario
                .concurrency
                .iter()
                .max()?;
            for workers in sizing.workers.falling(1, most.min(*users)) {
                self.try_counts(Counts::new(workers, 0));
            }
        } else {
            self.try_counts(Counts::new(most, 0));
        }
        Some(())
    }

    /// Among many counts, a pair is dropped if it misses the targets even with all the prefill that
    /// the budget buys: with nothing found, no cutoff would end the search.
    fn is_worth_matching(&self, most: u32) -> Option<bool> {
        let fewest = self.sizing.workers.at_least(1)?;
        let prefills = self.sizing.prefills_beside(fewest);
        if f64::from(most) * f64::from(prefills) <= COUNTS_TRIED_IN_FULL
            || self.goal.demand != Demand::MaxUsers
        {
            return Some(true);
        }
        let sized = self.sized(Counts::new(fewest, self.sizing.prefills.at_most(prefills)?));
        let mut loads = (1..=LIGHT_USERS).map(|users| Load::Concurrency(users * sized.ranks));
        Some(loads.any(|load| self.solve(&sized, load).is_some()))
    }

    /// Starts where the two pools balance, and works outward until no count can reach the cutoff.
    fn match_rates(&mut self, most: u32) {
        let (candidate, allowed) = (self.candidate, self.sizing.workers.thinned());
        let (decode_rate, prefill_rate) =
            (candidate.max_rate_bound, candidate.prefill_max_rate_bound);
        let prefill_gpus = f64::from(candidate.prefill_worker_gpus()) * decode_rate / prefill_rate;
        let balanced =
            f64::from(self.sizing.room.all) / (f64::from(candidate.worker_gpus()) + prefill_gpus);
        let balanced = (balanced as u32).clamp(1, most);
        for workers in allowed.falling(1, balanced) {
            if !self.may_lead(Counts::new(workers, 1), decode_rate * f64::from(workers)) {
                break;
            }
            self.try_prefill_counts(workers);
        }
        for workers in allowed.rising(balanced + 1, most) {
            let prefills = self.sizing.prefills_beside(workers);
            if !self.may_lead(
                Counts::new(workers, prefills),
                prefill_rate * f64::from(prefills),
            ) {
                break;
            }
            self.try_prefill_counts(workers);
        }
    }

    fn try_prefill_counts(&mut self, workers: u32) {
        let (candidate, allowed) = (self.candidate, self.sizing.prefills.thinned());
        let most = self.sizing.prefills_beside(workers);
        let matched =
            f64::from(workers) * candidate.max_rate_bound / candidate.prefill_max_rate_bound;
        let matched = (matched.ceil() as u32).clamp(1, most);
        let fewest = match self.goal.is_open() || self.assumes_monotonicity() {
            true if !self.goal.by_cost => allowed.at_most(most).unwrap_or(most),
            true => matched.saturating_sub(OPEN_PREFILL_COUNTS),
            false => 1,
        };
        // With the decode pool as the limit, each prefill worker more only adds to the cost.
        for direction in [
            &mut allowed.rising(matched.max(fewest), most) as &mut dyn Iterator<Item = u32>,
            &mut allowed.falling(fewest, matched - 1),
        ] {
            for counts in direction.map(|prefills| Counts::new(workers, prefills)) {
                if !self.may_lead(counts, candidate.total_rate_bound(counts)) {
                    break;
                }
                self.try_counts(counts);
            }
        }
        if self.assumes_monotonicity() && !self.goal.is_open() {
            self.shed_prefill_workers(workers, fewest);
        }
    }

    /// In a closed loop, a longer queue for prefill keeps users out of the decode batch, so that a
    /// leader can gain from having fewer prefill workers.
    fn shed_prefill_workers(&mut self, workers: u32, from: u32) {
        let (allowed, mut tried) = (self.sizing.prefills.thinned(), from);
        for fewer in allowed.falling(1, from.saturating_sub(1)) {
            let leader = self.best.solutions.first().map(|best| best.counts);
            if leader != Some(Counts::new(workers, tried)) {
                break;
            }
            self.try_counts(Counts::new(workers, fewer));
            tried = fewer;
        }
    }

    fn try_counts(&mut self, counts: Counts) {
        let sized = self.sized(counts);
        match self.goal.demand {
            Demand::MaxUsers => self.try_all_users(&sized),
            Demand::ListedUsers => {
                for &users in &self.bounds.evaluator.question.scenario.concurrency {
                    self.offer(&sized, Load::Concurrency(users));
                }
            }
            _ => self.try_rates(&sized),
        }
    }

    /// The highest rate that the solver allows. One probe at the cutoff dismisses most candidates.
    fn try_rates(&mut self, sized: &SizedCandidate) {
        let test = |index| self.solve(sized, rate(index));
        let first = RATES.index(self.rate_to_lead(sized.counts));
        let Some(solution) = test(first) else {
            return;
        };
        let most = self
            .candidate
            .total_rate_bound(sized.counts)
            .min(sized.solver.capacity().0);
        let last = if self.goal.first_feasible {
            first
        } else {
            RATES.index(most)
        };
        let higher = Bisection::new(last, 32).highest(first + 1..=last, test);
        self.best
            .offer(higher.map_or(solution, |(_, higher)| higher));
    }
}
