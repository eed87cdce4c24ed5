//! The fewest workers with which one candidate carries a given load.

use super::candidate::{Candidate, Counts};
use super::goal::{Found, Shortlist};
use super::judge::Judge;
use super::ladder::{Probe, lowest};
use super::settle::Care;
use crate::serving::Load;

/// Up to this many worker counts of a candidate are all tried; among more, they are bisected.
pub const COUNTS_TRIED_IN_FULL: f64 = 1024.0;
/// The same for a screen, whose counts the simulation settles anyway.
const COUNTS_SCREENED_IN_FULL: f64 = 8.0;

/// Says whether these workers carry the load.
pub type Test<'t, 'a> = &'t dyn Fn(Counts) -> Option<Found<'a>>;

impl<'a> Judge<'a> {
    /// Nothing, unless it scores at least `bar`.
    pub fn fewest_workers(
        &self,
        candidate: &Candidate<'a>,
        load: Load,
        bar: f64,
    ) -> Option<Found<'a>> {
        let least = Counts {
            workers: self.least_workers(candidate.side, candidate.reach, load)?,
            prefill_workers: match candidate.prefill {
                Some(_) => self
                    .prefill_workers()
                    .at_least((self.least_rate(load) / candidate.prefill_reach).ceil() as u32)?,
                None => 0,
            },
        };
        let mut best = Shortlist::new(1, bar);
        let in_full = if self.screens {
            COUNTS_SCREENED_IN_FULL
        } else {
            COUNTS_TRIED_IN_FULL
        };
        let is_small = |most: Counts| {
            let span = |least: u32, most: u32| f64::from(most - least + 1);
            self.exhaustive
                || span(least.workers, most.workers)
                    * span(least.prefill_workers, most.prefill_workers)
                    <= in_full
        };
        let most = self.most_counts(candidate, least, bar)?;
        if !is_small(most) {
            let test = |counts| self.solved(&self.trial(candidate, counts), load);
            let care = if self.screens {
                Care::Short
            } else {
                Care::Fine
            };
            let found =
                test(most).and_then(|_| self.descend(candidate, (least, most), care, &test));
            found.into_iter().for_each(|found| best.offer(found));
        }
        if let Some(most) = self
            .most_counts(candidate, least, self.bar(&best))
            .filter(|&most| is_small(most))
        {
            self.try_each(candidate, load, (least, most), &mut best);
        }
        best.found.pop()
    }

    /// The most workers of each pool that the budget and the bar leave room for.
    pub fn most_counts(&self, candidate: &Candidate, least: Counts, bar: f64) -> Option<Counts> {
        const ROUNDING: f64 = 1.0 + 1e-6;
        let affordable = -bar / self.goal.unit_cost(candidate.variant.price) * ROUNDING;
        let spare_gpus = affordable.min(f64::from(self.goal.budget)) - candidate.gpus(least);
        let more = |gpus: u32| {
            if gpus == 0 {
                0
            } else {
                (spare_gpus / f64::from(gpus)) as u32
            }
        };
        (spare_gpus >= 0.0).then(|| {
            let (workers, prefills) = (
                least.workers + more(candidate.worker_gpus()),
                least.prefill_workers + more(candidate.prefill_worker_gpus()),
            );
            Counts {
                workers: self.workers().at_most(workers).unwrap_or(least.workers),
                prefill_workers: self
                    .prefill_workers()
                    .at_most(prefills)
                    .unwrap_or(least.prefill_workers),
            }
        })
    }

    pub fn is_in_budget(&self, candidate: &Candidate, counts: Counts) -> bool {
        self.goal.billed_gpus(candidate, counts) <= f64::from(self.goal.budget)
    }

    fn try_each(
        &self,
        candidate: &Candidate<'a>,
        load: Load,
        (least, most): (Counts, Counts),
        best: &mut Shortlist<'a>,
    ) {
        for workers in self.workers().rising(least.workers, most.workers) {
            let prefills = self
                .prefill_workers()
                .rising(least.prefill_workers, most.prefill_workers);
            for prefills in prefills.chain(candidate.prefill.is_none().then_some(0)) {
                let counts = Counts::new(workers, prefills);
                let may_lead =
                    self.goal.score(0.0, self.goal.cost(candidate, counts)) >= self.bar(best);
                if may_lead && self.is_in_budget(candidate, counts) {
                    self.offer(&self.trial(candidate, counts), load, best);
                }
            }
        }
    }

    /// Counts up to `most` that work while one worker or one replica fewer does not. The answer is
    /// looked for near `start`.
    pub fn descend(
        &self,
        candidate: &Candidate<'a>,
        (start, most): (Counts, Counts),
        care: Care,
        test: Test<'_, 'a>,
    ) -> Option<Found<'a>> {
        // Two simulated pools are rounded to whole replicas, so single workers are not worth a run.
        let is_coarse = care == Care::Short || (self.screens && candidate.prefill.is_some());
        let probe = |start: u32| Probe {
            start,
            stride: 1 + start / 32,
            precision: if is_coarse { 1 + start / 100 } else { 1 },
        };
        let fewest_decoding = |prefills: u32, start: u32, most: u32| {
            let test = |workers| test(Counts::new(self.workers().at_least(workers)?, prefills));
            lowest(1..=most, probe(start), test).map(|(_, found)| found)
        };
        let fewest_prefilling = |workers: u32, start: u32, most: u32| {
            let test = |prefills| {
                test(Counts::new(
                    workers,
                    self.prefill_workers().at_least(prefills)?,
                ))
            };
            lowest(1..=most, probe(start), test).map(|(_, found)| found)
        };
        let mut best = fewest_decoding(most.prefill_workers, start.workers, most.workers)?;
        if candidate.prefill.is_some() {
            best = fewest_prefilling(
                best.counts.workers,
                start.prefill_workers,
                most.prefill_workers,
            )?;
            // A few more decode workers may free more prefill workers.
            while let Counts {
                workers,
                prefill_workers: prefills @ 2..,
            } = best.counts
            {
                let more = workers + 1 + workers / 50;
                let traded = self
                    .workers()
                    .at_least(more)
                    .and_then(|more| fewest_prefilling(more, prefills - 1, prefills - 1));
                match traded
                    .filter(|traded| candidate.gpus(traded.counts) < candidate.gpus(best.counts))
                {
                    Some(traded) => best = traded,
                    None => break,
                }
            }
            best = self.in_whole_replicas(candidate, best, test);
            if care != Care::Short {
                best = self.with_fewest_replicas(best, test);
            }
        }
        Some(best).filter(|best| self.is_in_budget(candidate, best.counts))
    }

    /// Rounds two pools up to many small replicas where that saves on spares.
    fn in_whole_replicas(
        &self,
        candidate: &Candidate<'a>,
        best: Found<'a>,
        test: Test<'_, 'a>,
    ) -> Found<'a> {
        let Counts {
            workers,
            prefill_workers,
        } = best.counts;
        let rounded = (1..=workers.min(prefill_workers)).map(|replicas| {
            Counts::new(
                workers.next_multiple_of(replicas),
                prefill_workers.next_multiple_of(replicas),
            )
        });
        let bill = |counts: Counts| self.goal.billed_gpus(candidate, counts);
        let cheapest = rounded
            .filter(|&counts| self.allows(counts))
            .min_by(|a, b| bill(*a).total_cmp(&bill(*b)));
        cheapest
            .filter(|&counts| counts != best.counts)
            .and_then(test)
            .unwrap_or(best)
    }

    fn allows(&self, counts: Counts) -> bool {
        self.workers().at_least(counts.workers) == Some(counts.workers)
            && self.prefill_workers().at_least(counts.prefill_workers)
                == Some(counts.prefill_workers)
    }

    fn with_fewest_replicas(&self, best: Found<'a>, test: Test<'_, 'a>) -> Found<'a> {
        let (unit, replicas) = (best.counts.of_one_replica(), best.counts.replicas());
        let fewer = lowest(1..=replicas - 1, Probe::at(replicas - 1), |replicas| {
            Some(unit.times(replicas))
                .filter(|&counts| self.allows(counts))
                .and_then(test)
        });
        fewer.map_or(best, |(_, found)| found)
    }
}
