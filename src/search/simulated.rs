//! Ranks a screen's shortlists by simulation: short runs choose, and full runs have the last word.

use rayon::prelude::*;

use super::candidate::Counts;
use super::goal::{Demand, Found, amount};
use super::judge::Judge;
use super::ladder::RATES;
use super::rank::{Only, Search};
use super::recommend::DEFAULT_ROWS;
use super::settle::Care;
use super::throughput::rate;
use crate::serving::Load;

/// Candidates of a family that the screen hands over.
const CONTENDERS: usize = 12;
/// Those of them that a family far behind the leader gets to try.
const CONTENDERS_WHEN_BEHIND: usize = 3;
const FAR_BEHIND: f64 = 0.1;
/// Short runs cannot tell scores this close apart.
const SHORT_RUN_NOISE: f64 = 0.04;
/// Screened families beyond the rows asked for.
const RESERVE_FAMILIES: usize = 4;

fn is_within(score: f64, share: f64, of: f64) -> bool {
    score >= of - share * of.abs()
}

fn sorted(mut found: Vec<Found>) -> Vec<Found> {
    found.sort_by(Found::order);
    found
}

impl<'a> Search<'a> {
    pub(super) fn simulated(&self, top: usize, only: Only) -> Vec<Found<'a>> {
        let judge = &self.judge;
        if judge.goal.any {
            let lists = self.shortlists(RESERVE_FAMILIES, 1, only);
            return Vec::from_iter(
                lists
                    .iter()
                    .find_map(|list| judge.settle(&list[0], Care::Rough)),
            );
        }
        if judge.exhaustive {
            return self.simulate_all(top, only);
        }
        if only.is_aside {
            let lists = self.shortlists(top + RESERVE_FAMILIES / 2, CONTENDERS_WHEN_BEHIND, only);
            let chosen = judge.choose(&lists, top);
            return chosen
                .iter()
                .filter_map(|found| judge.settle(found, Care::Rough))
                .take(top)
                .collect();
        }
        // A short list is screened like a long one, so that both have the same winner.
        let screened = top.max(DEFAULT_ROWS as usize) + RESERVE_FAMILIES;
        let lists = self.shortlists(screened, CONTENDERS, only);
        // A short run sees only the start of a trace, so it dismisses no family there.
        let has_trace = judge.question.traffic.trace.is_some();
        let (wanted, top) = (
            top,
            if has_trace {
                top.max(DEFAULT_ROWS as usize)
            } else {
                top
            },
        );
        let chosen = judge.choose(&lists, if has_trace { screened } else { top });
        let seed = chosen.first().and_then(|leader| judge.typical_seed(leader));
        let (mut waiting, mut rows) = (&chosen[..], Vec::new());
        while let ([leader, ..], true) = (waiting, rows.len() < top) {
            let leads = |found: &Found| is_within(found.score(), SHORT_RUN_NOISE, leader.score());
            let wave = waiting.partition_point(leads).max(top - rows.len());
            let (wave, later) = waiting.split_at(wave.min(waiting.len()));
            let settle = |found: &Found<'a>| {
                judge.settle_under(
                    seed,
                    found,
                    if leads(found) {
                        Care::Fine
                    } else {
                        Care::Rough
                    },
                )
            };
            rows.par_extend(wave.par_iter().with_max_len(1).filter_map(settle));
            waiting = later;
        }
        let mut rows = sorted(rows);
        if let Some(&last) = rows.get(top - 1).filter(|_| has_trace) {
            let late = waiting
                .par_iter()
                .filter_map(|found| judge.beats(found, &last, Care::Rough));
            rows.par_extend(late);
            rows = sorted(rows);
        }
        if let Some(&winner) = rows.first().filter(|_| has_trace) {
            let better = judge.rematch(winner, &lists);
            rows.retain(|row| row.candidate.family() != better.candidate.family());
            rows.insert(0, better);
        }
        rows.truncate(wanted);
        rows
    }

    fn simulate_all(&self, top: usize, only: Only) -> Vec<Found<'a>> {
        let judge = &self.judge;
        let lists = self.shortlists(usize::MAX, usize::MAX, only);
        let under = |seed| {
            let best = |list: &Vec<Found<'a>>| {
                let each = list
                    .par_iter()
                    .flat_map(|found| judge.at_every_count(found));
                each.filter_map(|guess| judge.settle_under(seed, &guess, Care::Fine))
                    .min_by(Found::order)
            };
            sorted(lists.par_iter().filter_map(best).collect())
        };
        let rows = under(None);
        let seed = rows.first().and_then(|leader| judge.typical_seed(leader));
        if seed.is_some() { under(seed) } else { rows }
            .into_iter()
            .take(top)
            .collect()
    }
}

impl<'a> Judge<'a> {
    /// By short runs, the best of each family that could be among the `top`, best first.
    fn choose(&self, lists: &[Vec<Found<'a>>], top: usize) -> Vec<Found<'a>> {
        let settle_firsts = |lists: &[Vec<Found<'a>>]| -> Vec<_> {
            lists
                .par_iter()
                .with_max_len(1)
                .map(|list| self.settle(&list[0], Care::Short))
                .collect()
        };
        let (likely, reserve) = lists.split_at(top.min(lists.len()));
        let mut firsts = settle_firsts(likely);
        // The screen is hopeful, so a family that it puts below every settled one stays there.
        let score = |first: &Option<Found>| first.map_or(f64::MIN, |first| first.score());
        let last = firsts.iter().map(score).fold(f64::MAX, f64::min);
        let hopeful =
            reserve.partition_point(|list| is_within(list[0].score(), SHORT_RUN_NOISE, last));
        firsts.extend(settle_firsts(&reserve[..hopeful]));

        let leader = firsts.iter().map(score).fold(f64::MIN, f64::max);
        let challenged =
            lists
                .par_iter()
                .zip(firsts)
                .with_max_len(1)
                .filter_map(|(list, first)| {
                    let is_close =
                        first.is_none_or(|first| is_within(first.score(), FAR_BEHIND, leader));
                    let contenders = if is_close {
                        CONTENDERS
                    } else {
                        CONTENDERS_WHEN_BEHIND
                    };
                    let best =
                        list.iter()
                            .take(contenders)
                            .skip(1)
                            .fold(first, |holder, rival| match holder {
                                Some(holder) => {
                                    Some(self.beats(rival, &holder, Care::Short).unwrap_or(holder))
                                }
                                None => self.settle(rival, Care::Short),
                            })?;
                    Some(if is_close {
                        self.with_best_split(best)
                    } else {
                        best
                    })
                });
        sorted(challenged.collect())
    }

    /// Moves GPUs between the two pools for as long as that helps.
    fn with_best_split(&self, mut holder: Found<'a>) -> Found<'a> {
        let candidate = holder.candidate;
        if candidate.prefill.is_none() || self.goal.demand != Demand::MostRate {
            return holder;
        }
        loop {
            let workers = holder.counts.workers;
            let step =
                (1 + workers / 32).max(candidate.prefill_worker_gpus() / candidate.worker_gpus());
            let near = [
                self.workers().at_most(workers.saturating_sub(step)),
                self.workers().at_least(workers + step),
            ];
            let better = near.into_iter().flatten().find_map(|workers| {
                let prefills = self
                    .prefill_workers()
                    .at_most(self.prefills_beside(&candidate, workers))?;
                self.beats(
                    &holder.with_counts(Counts::new(workers, prefills)),
                    &holder,
                    Care::Short,
                )
            });
            match better {
                Some(better) => holder = better,
                None => return holder,
            }
        }
    }

    /// Gives a full run to every candidate that the screen hoped could beat the winner.
    fn rematch(&self, winner: Found<'a>, lists: &[Vec<Found<'a>>]) -> Found<'a> {
        let is_rival = |rival: &&Found| {
            rival.candidate.family() == winner.candidate.family() || rival.score() > winner.score()
        };
        let rivals = lists.par_iter().flatten().filter(is_rival);
        let better = rivals.filter_map(|rival| self.beats(rival, &winner, Care::Fine));
        better.min_by(Found::order).unwrap_or(winner)
    }

    /// One run just past the holder's mark dismisses most rivals.
    fn beats(&self, rival: &Found<'a>, holder: &Found<'a>, care: Care) -> Option<Found<'a>> {
        const CLEAR_LEAD_RUNGS: u32 = 2;
        let candidate = &rival.candidate;
        let counts = self.simulable(candidate, rival.counts);
        let dearer =
            self.goal.cost(candidate, counts) / self.goal.cost(&holder.candidate, holder.counts);
        let load = match &self.goal.demand {
            Demand::Exactly(_) if dearer >= 1.0 => return None,
            Demand::MostRate => {
                let level = amount(holder.load) * if self.goal.by_cost { dearer } else { 1.0 };
                rate(RATES.rung(level) + CLEAR_LEAD_RUNGS)
            }
            Demand::MostUsers(listed) if listed.is_empty() => Load::Concurrency(
                (amount(holder.load) as u32).next_multiple_of(candidate.ranks(counts)),
            ),
            _ => holder.load,
        };
        let found = self.decided(&self.trial(candidate, counts), load, care)?;
        self.settle(&found, care)
            .filter(|found| found.order(holder).is_lt())
    }

    fn at_every_count(&self, found: &Found<'a>) -> Vec<Found<'a>> {
        let candidate = &found.candidate;
        match (candidate.prefill, &self.goal.demand) {
            (Some(_), Demand::MostRate | Demand::MostUsers(_)) => {
                let all = self.all_counts(candidate, self.goal.budget / candidate.worker_gpus());
                all.into_iter()
                    .map(|counts| found.with_counts(counts))
                    .collect()
            }
            _ => vec![*found],
        }
    }
}
