//! The worker counts and load at which one candidate serves the most.

use super::candidate::{Candidate, Counts};
use super::fewest::COUNTS_TRIED_IN_FULL;
use super::goal::{Demand, Found, Shortlist};
use super::judge::{Judge, Trial};
use super::ladder::{Probe, RATES, highest};
use crate::serving::Load;
use crate::units::PerSecond;

/// Under open arrivals more workers never hurt, so the screen tries only this many prefill counts.
const OPEN_PREFILL_COUNTS: u32 = 8;

/// A rank's latency is least with no more users than this.
const LIGHT_USERS: u32 = 8;

pub fn rate(rung: u32) -> Load {
    Load::Rate(PerSecond(RATES.value(rung)))
}

impl<'a> Judge<'a> {
    /// Nothing, unless it scores at least `bar`.
    pub fn most_throughput(&self, candidate: &Candidate<'a>, bar: f64) -> Option<Found<'a>> {
        let mut best = Shortlist::new(1, bar);
        let most = self.workers().at_most(
            (self
                .goal
                .budget
                .checked_sub(candidate.prefill_worker_gpus())?)
                / candidate.worker_gpus(),
        )?;
        if self.exhaustive {
            for counts in self.all_counts(candidate, most) {
                self.try_counts(candidate, counts, &mut best);
            }
        } else if candidate.prefill.is_some() {
            if self.is_worth_matching(candidate, most) {
                self.match_rates(candidate, most, &mut best);
            }
        } else if let Some(users) = self.most_listed_users() {
            for workers in self.workers().falling(1, most.min(users)) {
                self.try_counts(candidate, Counts::new(workers, 0), &mut best);
            }
        } else {
            self.try_counts(candidate, Counts::new(most, 0), &mut best);
        }
        best.found.pop()
    }

    fn most_listed_users(&self) -> Option<u32> {
        match &self.goal.demand {
            Demand::MostUsers(listed) => listed.iter().copied().max(),
            _ => None,
        }
    }

    pub fn all_counts(&self, candidate: &Candidate, most: u32) -> Vec<Counts> {
        let mut all = Vec::new();
        for workers in self.workers().falling(1, most) {
            match candidate.prefill {
                None => all.push(Counts::new(workers, 0)),
                Some(_) => {
                    let prefills = self
                        .prefill_workers()
                        .falling(1, self.prefills_beside(candidate, workers));
                    all.extend(prefills.map(|prefills| Counts::new(workers, prefills)));
                }
            }
        }
        all
    }

    /// The prefill workers that the budget has room for.
    pub fn prefills_beside(&self, candidate: &Candidate, workers: u32) -> u32 {
        self.goal
            .budget
            .saturating_sub(workers.saturating_mul(candidate.worker_gpus()))
            / candidate.prefill_worker_gpus()
    }

    fn hope(&self, candidate: &Candidate, counts: Counts, rate: f64) -> f64 {
        self.goal
            .score(self.tokens(rate), self.goal.cost(candidate, counts))
    }

    /// Among many counts, a pair is dropped if it misses the targets even with all the prefill that
    /// the budget buys: with nothing found, no bar would end the search.
    fn is_worth_matching(&self, candidate: &Candidate<'a>, most: u32) -> bool {
        let Some(fewest) = self.workers().at_least(1) else {
            return false;
        };
        let prefills = self.prefills_beside(candidate, fewest);
        if f64::from(most) * f64::from(prefills) <= COUNTS_TRIED_IN_FULL
            || !self.goal.searches_users()
        {
            return true;
        }
        self.prefill_workers()
            .at_most(prefills)
            .is_some_and(|prefills| {
                let trial = self.trial(candidate, Counts::new(fewest, prefills));
                (1..=LIGHT_USERS).any(|users| {
                    self.solved(&trial, Load::Concurrency(users * trial.ranks()))
                        .is_some()
                })
            })
    }

    /// Starts where the two pools balance, and works outward until no count can reach the bar.
    fn match_rates(&self, candidate: &Candidate<'a>, most: u32, best: &mut Shortlist<'a>) {
        let prefill_gpus =
            f64::from(candidate.prefill_worker_gpus()) * candidate.reach / candidate.prefill_reach;
        let balanced =
            f64::from(self.goal.budget) / (f64::from(candidate.worker_gpus()) + prefill_gpus);
        let balanced = (balanced as u32).clamp(1, most);
        for workers in self.workers().thinned().falling(1, balanced) {
            let decoded = candidate.reach * f64::from(workers);
            if self.hope(candidate, Counts::new(workers, 1), decoded) < self.bar(best) {
                break;
            }
            self.try_prefill_counts(candidate, workers, best);
        }
        for workers in self.workers().thinned().rising(balanced + 1, most) {
            let counts = Counts::new(workers, self.prefills_beside(candidate, workers));
            if self.hope(
                candidate,
                counts,
                candidate.prefill_reach * f64::from(counts.prefill_workers),
            ) < self.bar(best)
            {
                break;
            }
            self.try_prefill_counts(candidate, workers, best);
        }
    }

    fn try_prefill_counts(
        &self,
        candidate: &Candidate<'a>,
        workers: u32,
        best: &mut Shortlist<'a>,
    ) {
        let most = self.prefills_beside(candidate, workers);
        let matched = ((f64::from(workers) * candidate.reach / candidate.prefill_reach).ceil()
            as u32)
            .clamp(1, most);
        let allowed = self.prefill_workers().thinned();
        let fewest = match self.goal.is_open() {
            true if !self.goal.by_cost => allowed.at_most(most).unwrap_or(most),
            true => matched.saturating_sub(OPEN_PREFILL_COUNTS),
            false => 1,
        };
        // With the decode pool as the limit, each prefill worker more only adds to the cost.
        for side in [
            &mut allowed.rising(matched.max(fewest), most) as &mut dyn Iterator<Item = u32>,
            &mut allowed.falling(fewest, matched - 1),
        ] {
            for counts in side.map(|prefills| Counts::new(workers, prefills)) {
                if self.hope(candidate, counts, candidate.most_rate(counts)) < self.bar(best) {
                    break;
                }
                self.try_counts(candidate, counts, best);
            }
        }
    }

    fn try_counts(&self, candidate: &Candidate<'a>, counts: Counts, best: &mut Shortlist<'a>) {
        let trial = self.trial(candidate, counts);
        match &self.goal.demand {
            Demand::MostUsers(listed) if listed.is_empty() => self.try_all_users(&trial, best),
            Demand::MostUsers(listed) => {
                for &users in listed {
                    self.offer(&trial, Load::Concurrency(users), best);
                }
            }
            _ => self.try_rates(&trial, best),
        }
    }

    /// The highest rate that the solver allows. One probe at the bar dismisses most candidates.
    fn try_rates(&self, trial: &Trial<'_, 'a>, best: &mut Shortlist<'a>) {
        let test = |rung| self.solved(trial, rate(rung));
        let foot = RATES.rung(self.rate_to_enter(trial, best));
        let Some(found) = test(foot) else {
            return;
        };
        let most = trial
            .candidate
            .most_rate(trial.counts)
            .min(trial.solver.capacity().0);
        let top = if self.goal.any {
            foot
        } else {
            RATES.rung(most)
        };
        let higher = highest(
            foot + 1..=top,
            Probe {
                start: top,
                stride: 32,
                precision: 1,
            },
            test,
        );
        best.offer(higher.map_or(found, |(_, higher)| higher));
    }
}
