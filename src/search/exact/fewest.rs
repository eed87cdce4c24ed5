//! The fewest workers with which one candidate carries a given load.

use super::candidate::CandidateSearch;
use crate::search::candidate::Counts;
use crate::serving::Load;

/// Up to this many worker counts of a candidate are all tried; among more, they are bisected.
pub const COUNTS_TRIED_IN_FULL: f64 = 1024.0;
/// The same for a screen, whose counts the simulation refines anyway.
const COUNTS_SCREENED_IN_FULL: f64 = 8.0;

impl CandidateSearch<'_, '_> {
    pub fn minimise_workers(&mut self, load: Load) -> Option<()> {
        let (bounds, candidate, sizing) = (self.bounds, self.candidate, self.sizing);
        let least = sizing.at_least(Counts::new(
            bounds.min_workers(candidate.decode, candidate.max_rate_bound, load)?,
            (bounds.min_rate(load) / candidate.prefill_max_rate_bound).ceil() as u32,
        ))?;
        let is_screen = bounds.evaluator.needs_simulation();
        let in_full = if is_screen {
            COUNTS_SCREENED_IN_FULL
        } else {
            COUNTS_TRIED_IN_FULL
        };
        let is_few = |most: &Counts| {
            let workers = f64::from(most.workers - least.workers + 1);
            !bounds.prunes
                || workers * f64::from(most.prefill_workers - least.prefill_workers + 1) <= in_full
        };
        let most = sizing.most(least, self.cutoff())?;
        let test = |counts| self.solve(&self.sized(counts), load);
        if !is_few(&most)
            && test(most).is_some()
            && let Some(mut best) = sizing.fewest(least, most, is_screen, &test)
        {
            if !is_screen {
                best = sizing.fewest_replicas(best, &test);
            }
            if sizing.is_in_budget(best.counts) {
                self.best.offer(best);
            }
        }
        let most = sizing.most(least, self.cutoff()).filter(is_few)?;
        for workers in sizing.workers.rising(least.workers, most.workers) {
            let prefills = sizing
                .prefills
                .rising(least.prefill_workers, most.prefill_workers);
            for prefills in prefills.chain(candidate.prefill.is_none().then_some(0)) {
                let counts = Counts::new(workers, prefills);
                if self.may_lead(counts, 0.0) && sizing.is_in_budget(counts) {
                    self.offer(&self.sized(counts), load);
                }
            }
        }
        Some(())
    }
}
