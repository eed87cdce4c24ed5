//! Settles a screen's shortlists by simulation: short runs choose, and full runs have the last word.

use rayon::prelude::*;

use super::candidate::{Candidate, Counts};
use super::goal::{Demand, Found, amount};
use super::judge::Judge;
use super::ladder::{Probe, RATES, highest};
use super::rank::{Only, Search};
use super::throughput::rate;
use crate::serving::Load;

/// A short run's share of a full run's requests.
const SHORT: f64 = 0.15;
pub const FULL: f64 = 1.0;
/// Candidates of a family that the screen hands over.
const CONTENDERS: usize = 12;
/// Those of them that a family far behind the leader gets to try.
const CONTENDERS_WHEN_BEHIND: usize = 3;
const FAR_BEHIND: f64 = 0.12;
/// Short runs cannot tell scores this close apart.
const SHORT_RUN_NOISE: f64 = 0.04;
/// Screened families beyond the rows asked for.
const RESERVE_FAMILIES: usize = 4;

fn is_within(score: f64, share: f64, of: f64) -> bool {
    score >= of - share * of.abs()
}

fn sorted<'a>(mut found: Vec<Found<'a>>) -> Vec<Found<'a>> {
    found.sort_by(Found::order);
    found
}

impl<'a> Search<'a> {
    pub(super) fn simulated(&self, top: usize, only: Only) -> Vec<Found<'a>> {
        let judge = &self.judge;
        if judge.exhaustive {
            let lists = self.shortlists(usize::MAX, usize::MAX, only);
            let settled = lists
                .par_iter()
                .filter_map(|list| judge.settle_every_count(list));
            return sorted(settled.collect()).into_iter().take(top).collect();
        }
        if judge.goal.any {
            let lists = self.shortlists(RESERVE_FAMILIES, 1, only);
            return Vec::from_iter(lists.iter().find_map(|list| judge.settle(&list[0], FULL)));
        }
        let lists = self.shortlists(top + RESERVE_FAMILIES, CONTENDERS, only);
        let firsts: Vec<_> = lists
            .par_iter()
            .with_max_len(1)
            .map(|list| judge.settle(&list[0], SHORT))
            .collect();
        let leader = firsts
            .iter()
            .flatten()
            .map(Found::score)
            .fold(f64::NEG_INFINITY, f64::max);
        let chosen = lists
            .par_iter()
            .zip(firsts)
            .with_max_len(1)
            .filter_map(|(list, first)| {
                let is_close =
                    first.is_none_or(|first| is_within(first.score(), FAR_BEHIND, leader));
                judge.challenge(
                    first,
                    &list[1..list.len().min(if is_close {
                        CONTENDERS
                    } else {
                        CONTENDERS_WHEN_BEHIND
                    })],
                    is_close,
                )
            });
        let chosen = sorted(chosen.collect());
        let mut waiting = &chosen[..];
        let mut rows = Vec::new();
        while rows.len() < top && !waiting.is_empty() {
            let leads =
                |found: &&Found| is_within(found.score(), SHORT_RUN_NOISE, waiting[0].score());
            let wave = (top - rows.len())
                .max(waiting.iter().filter(leads).count())
                .min(waiting.len());
            rows.par_extend(
                waiting[..wave]
                    .par_iter()
                    .with_max_len(1)
                    .filter_map(|found| judge.settle(found, FULL)),
            );
            waiting = &waiting[wave..];
        }
        sorted(rows).into_iter().take(top).collect()
    }
}

impl<'a> Judge<'a> {
    /// The best load or worker counts near those of `guess`.
    fn settle(&self, guess: &Found<'a>, effort: f64) -> Option<Found<'a>> {
        let Found {
            candidate, counts, ..
        } = guess;
        match &self.goal.demand {
            &Demand::Exactly(load) => {
                let ample = |count: u32| if count == 0 { 0 } else { 4 * count + 4 };
                let room = self.most_counts(
                    candidate,
                    Counts::new(1, counts.prefill_workers.min(1)),
                    f64::NEG_INFINITY,
                )?;
                let most = Counts::new(
                    ample(counts.workers).min(room.workers),
                    ample(counts.prefill_workers).min(room.prefill_workers),
                );
                self.descend(candidate, *counts, most, &|counts| {
                    self.decided(&self.trial(candidate, counts), load, effort)
                })
            }
            Demand::MostUsers(listed) if !listed.is_empty() => listed.iter().find_map(|&users| {
                self.decided(
                    &self.trial(candidate, *counts),
                    Load::Concurrency(users),
                    effort,
                )
            }),
            Demand::MostRate if self.goal.any => {
                self.decided(&self.trial(candidate, *counts), guess.load, effort)
            }
            _ => self.most_load(candidate, *counts, guess.load, effort),
        }
    }

    /// The highest load of the kind of `guess` that these workers carry, looked for near it.
    pub fn most_load(
        &self,
        candidate: &Candidate<'a>,
        counts: Counts,
        guess: Load,
        effort: f64,
    ) -> Option<Found<'a>> {
        let (stride, precision) = if effort < FULL { (16, 3) } else { (4, 1) };
        let trial = self.trial(candidate, counts);
        let found = match guess {
            Load::Rate(guess) => {
                let probe = Probe {
                    start: RATES.rung(guess.0),
                    stride,
                    precision,
                };
                highest(0..=RATES.top, probe, |rung| {
                    self.decided(&trial, rate(rung), effort)
                })
            }
            Load::Concurrency(guess) => {
                let ranks = candidate.ranks(counts);
                let start = guess / ranks;
                let probe = Probe {
                    start,
                    stride: 1 + start * stride / 200,
                    precision: 1 + start * (precision - 1) / 200,
                };
                let test = |users| self.decided(&trial, Load::Concurrency(users * ranks), effort);
                highest(1..=self.most_users_on_a_rank(&trial), probe, test)
            }
        };
        found.map(|(_, found)| found)
    }

    /// Lets each rival, and then each neighbouring split of the budget, try to beat the holder.
    fn challenge(
        &self,
        mut holder: Option<Found<'a>>,
        rivals: &[Found<'a>],
        splits: bool,
    ) -> Option<Found<'a>> {
        for rival in rivals {
            holder = match holder {
                Some(holder) => self
                    .beats(&rival.candidate, rival.counts, &holder)
                    .or(Some(holder)),
                None => self.settle(rival, SHORT),
            };
        }
        let mut holder = holder?;
        if splits && holder.candidate.prefill.is_some() && self.goal.demand == Demand::MostRate {
            while let Some(better) = self
                .neighbours(&holder)
                .find_map(|counts| self.beats(&holder.candidate, counts, &holder))
            {
                holder = better;
            }
        }
        Some(holder)
    }

    fn neighbours(&self, found: &Found<'a>) -> impl Iterator<Item = Counts> + use<'_, 'a> {
        let (candidate, workers) = (found.candidate, found.counts.workers);
        let step =
            (1 + workers / 32).max(candidate.prefill_worker_gpus() / candidate.worker_gpus());
        let near = [
            self.workers().at_most(workers.saturating_sub(step)),
            self.workers().at_least(workers + step),
        ];
        near.into_iter().flatten().filter_map(move |workers| {
            Some(Counts::new(
                workers,
                self.prefill_workers()
                    .at_most(self.prefills_beside(&candidate, workers))?,
            ))
        })
    }

    /// One short run at the holder's mark dismisses most rivals.
    fn beats(
        &self,
        candidate: &Candidate<'a>,
        counts: Counts,
        holder: &Found<'a>,
    ) -> Option<Found<'a>> {
        const CLEAR_LEAD_RUNGS: u32 = 3;
        let load = match holder.load {
            Load::Rate(_) if self.goal.demand == Demand::MostRate => {
                let cost = |candidate, counts| {
                    if self.goal.by_cost {
                        self.goal.cost(candidate, counts)
                    } else {
                        1.0
                    }
                };
                let level = amount(holder.load) * cost(candidate, counts)
                    / cost(&holder.candidate, holder.counts);
                rate(RATES.rung(level) + CLEAR_LEAD_RUNGS)
            }
            Load::Concurrency(users) if self.goal.demand == Demand::MostUsers(Vec::new()) => {
                Load::Concurrency(users.next_multiple_of(candidate.ranks(counts)))
            }
            load => load,
        };
        let found = self.decided(&self.trial(candidate, counts), load, SHORT)?;
        self.settle(&found, SHORT)
            .filter(|found| found.order(holder).is_lt())
    }

    fn settle_every_count(&self, list: &[Found<'a>]) -> Option<Found<'a>> {
        let each = list.par_iter().flat_map(|found| {
            let candidate = &found.candidate;
            let all = match (candidate.prefill, &self.goal.demand) {
                (Some(_), Demand::MostRate | Demand::MostUsers(_)) => {
                    self.all_counts(candidate, self.goal.budget / candidate.worker_gpus())
                }
                _ => vec![found.counts],
            };
            all.into_par_iter().filter_map(|counts| {
                let mut guess = *found;
                guess.counts = counts;
                self.settle(&guess, FULL)
            })
        });
        each.min_by(Found::order)
    }
}
