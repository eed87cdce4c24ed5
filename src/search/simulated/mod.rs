//! Ranks a screen's shortlists by simulation: short runs choose, and full runs have the last word.

mod seed;

use rayon::prelude::*;

use super::bisect::{RATES, rate};
use super::candidate::Counts;
use super::evaluator::Evaluator;
use super::exact::ExactSearch;
use super::goal::{Demand, amount};
use super::refine::{Fidelity, refine_by_simulation};
use super::sizing::Sizing;
use super::solution::Solution;
use super::{DEFAULT_ROWS, Filter};
use crate::serving::Load;
use seed::{refine_under_seed, under_typical_seed};

/// Candidates of a family that the screen hands over.
const CONTENDERS: usize = 12;
/// Those of them that a family gets to try if it is behind the leader, and if it is far behind.
const CONTENDERS_WHEN_BEHIND: usize = 5;
const CONTENDERS_WHEN_FAR_BEHIND: usize = 3;
const FAR_BEHIND: f64 = 0.1;
/// Short runs cannot tell scores this close apart.
const SHORT_RUN_NOISE: f64 = 0.04;
/// Screened families beyond the rows asked for.
const RESERVE_FAMILIES: usize = 4;

fn is_within(score: f64, share: f64, of: f64) -> bool {
    score >= of - share * of.abs()
}

fn sorted(mut solutions: Vec<Solution>) -> Vec<Solution> {
    solutions.sort_by(Solution::order);
    solutions
}

pub struct SimulatedSearch<'s, 'a> {
    evaluator: Evaluator<'a>,
    screen: &'s ExactSearch<'a>,
    filter: Filter<'s>,
}

impl<'s, 'a> SimulatedSearch<'s, 'a> {
    pub fn new(evaluator: Evaluator<'a>, screen: &'s ExactSearch<'a>, filter: Filter<'s>) -> Self {
        Self {
            evaluator,
            screen,
            filter,
        }
    }

    pub fn best(&self, top: usize) -> Vec<Solution<'a>> {
        let shortlists = |top, each| self.screen.shortlists(top, each, self.filter);
        let coarsely = |guess| self.refine(&guess, Fidelity::Coarse);
        if self.evaluator.goal.first_feasible {
            let guesses = shortlists(RESERVE_FAMILIES, 1).concat();
            guesses.into_iter().filter_map(coarsely).take(1).collect()
        } else if self.evaluator.question.scenario.exhaustive {
            self.simulate_all(&shortlists(usize::MAX, usize::MAX), top)
        } else if self.filter.is_alternative {
            let lists = shortlists(top + RESERVE_FAMILIES / 2, CONTENDERS_WHEN_FAR_BEHIND);
            let chosen = self.choose(&lists, top);
            chosen.into_iter().filter_map(coarsely).take(top).collect()
        } else {
            // A short list is screened like a long one, so that both have the same winner.
            let long = top.max(DEFAULT_ROWS as usize);
            let lists = shortlists(long + RESERVE_FAMILIES, CONTENDERS);
            match self.evaluator.question.traffic.trace {
                Some(_) => self.rank_on_trace(&lists, long),
                None => self.rank(&self.choose(&lists, top), top).0,
            }
            .into_iter()
            .take(top)
            .collect()
        }
    }

    fn refine(&self, guess: &Solution<'a>, fidelity: Fidelity) -> Option<Solution<'a>> {
        refine_by_simulation(&self.evaluator, guess, fidelity)
    }

    /// Gives full runs to the first of `chosen` until there are `top` rows. Also returns the rest.
    fn rank<'c>(
        &self,
        chosen: &'c [Solution<'a>],
        top: usize,
    ) -> (Vec<Solution<'a>>, &'c [Solution<'a>]) {
        let typical = chosen
            .first()
            .and_then(|leader| under_typical_seed(&self.evaluator, leader));
        let (mut waiting, mut rows) = (chosen, Vec::new());
        while let ([leader, ..], true) = (waiting, rows.len() < top) {
            let leads =
                |guess: &Solution| is_within(guess.score(), SHORT_RUN_NOISE, leader.score());
            let wave = waiting.partition_point(leads).max(top - rows.len());
            let (wave, later) = waiting.split_at(wave.min(waiting.len()));
            let refine = |guess: &Solution<'a>| {
                let fidelity = if leads(guess) {
                    Fidelity::Fine
                } else {
                    Fidelity::Coarse
                };
                refine_under_seed(&self.evaluator, typical, guess, fidelity)
            };
            rows.par_extend(wave.par_iter().with_max_len(1).filter_map(refine));
            waiting = later;
        }
        (sorted(rows), waiting)
    }

    /// A short run sees only the start of a trace, so it dismisses no family. Each gets a full run,
    /// as does every candidate that the screen thinks could beat the winner.
    fn rank_on_trace(&self, lists: &[Vec<Solution<'a>>], top: usize) -> Vec<Solution<'a>> {
        let chosen = self.choose(lists, lists.len());
        let (mut rows, waiting) = self.rank(&chosen, top);
        if let Some(&last) = rows.get(top - 1) {
            let challenge = |rival| self.challenge(rival, &last, Fidelity::Coarse);
            rows.par_extend(waiting.par_iter().filter_map(challenge));
            rows = sorted(rows);
        }
        if let Some(&winner) = rows.first() {
            let family = |row: &Solution| row.candidate.family();
            let rivals = (lists.par_iter().flatten())
                .filter(|rival| family(rival) == family(&winner) || rival.score() > winner.score());
            let better = rivals.filter_map(|rival| self.challenge(rival, &winner, Fidelity::Fine));
            let best = better.min_by(Solution::order).unwrap_or(winner);
            rows.retain(|row| family(row) != family(&best));
            rows.insert(0, best);
        }
        rows
    }

    fn simulate_all(&self, lists: &[Vec<Solution<'a>>], top: usize) -> Vec<Solution<'a>> {
        let evaluator = &self.evaluator;
        let at_every_count =
            |guess: &Solution<'a>| match (guess.candidate.prefill, evaluator.goal.demand) {
                (None, _) | (_, Demand::Fixed(_)) => vec![*guess],
                _ => (Sizing::new(evaluator, &guess.candidate).all().into_iter())
                    .map(|counts| guess.with_counts(counts))
                    .collect(),
            };
        let under = |typical| {
            let best = |list: &Vec<Solution<'a>>| {
                (list.par_iter().flat_map(at_every_count))
                    .filter_map(|guess| {
                        refine_under_seed(evaluator, typical, &guess, Fidelity::Fine)
                    })
                    .min_by(Solution::order)
            };
            sorted(lists.par_iter().filter_map(best).collect())
        };
        let rows = under(None);
        let typical = rows
            .first()
            .and_then(|leader| under_typical_seed(evaluator, leader));
        let other = typical.filter(|typical| typical.candidate.seed != evaluator.question.seed);
        let mut rows = if other.is_some() { under(other) } else { rows };
        rows.truncate(top);
        rows
    }

    /// By short runs, the best of each family that could be among the `top`, best first.
    fn choose(&self, lists: &[Vec<Solution<'a>>], top: usize) -> Vec<Solution<'a>> {
        let refine_firsts = |lists: &[Vec<Solution<'a>>]| -> Vec<_> {
            let first = |list: &Vec<Solution<'a>>| self.refine(&list[0], Fidelity::Short);
            lists.par_iter().with_max_len(1).map(first).collect()
        };
        let (likely, reserve) = lists.split_at(top.min(lists.len()));
        let mut firsts = refine_firsts(likely);
        // The screen is optimistic, so a family that it puts below every refined one stays there.
        let score = |first: &Option<Solution>| first.map_or(f64::MIN, |first| first.score());
        let last = firsts.iter().map(score).fold(f64::MAX, f64::min);
        let near =
            reserve.partition_point(|list| is_within(list[0].score(), SHORT_RUN_NOISE, last));
        firsts.extend(refine_firsts(&reserve[..near]));

        let leader = firsts.iter().map(score).fold(f64::MIN, f64::max);
        let best_of = |(list, first): (&Vec<Solution<'a>>, Option<Solution<'a>>)| {
            let is_near = |share| first.is_none_or(|first| is_within(first.score(), share, leader));
            let is_close = is_near(FAR_BEHIND);
            let contenders = match is_close {
                true if is_near(SHORT_RUN_NOISE) => CONTENDERS,
                true => CONTENDERS_WHEN_BEHIND,
                false => CONTENDERS_WHEN_FAR_BEHIND,
            };
            let rivals = list.iter().take(contenders).skip(1);
            let best = rivals.fold(first, |holder, rival| match holder {
                Some(holder) => self
                    .challenge(rival, &holder, Fidelity::Short)
                    .or(Some(holder)),
                None => self.refine(rival, Fidelity::Short),
            })?;
            Some(if is_close {
                self.with_best_split(best)
            } else {
                best
            })
        };
        let families = lists.par_iter().zip(firsts).with_max_len(1);
        sorted(families.filter_map(best_of).collect())
    }

    /// Moves GPUs between the two pools for as long as that helps.
    fn with_best_split(&self, holder: Solution<'a>) -> Solution<'a> {
        let (candidate, workers) = (&holder.candidate, holder.counts.workers);
        if candidate.prefill.is_none() || self.evaluator.goal.demand != Demand::MaxRate {
            return holder;
        }
        let sizing = Sizing::new(&self.evaluator, candidate);
        let step =
            (1 + workers / 32).max(candidate.prefill_worker_gpus() / candidate.worker_gpus());
        let near = [
            sizing.workers.at_most(workers.saturating_sub(step)),
            sizing.workers.at_least(workers + step),
        ];
        let better = near.into_iter().flatten().find_map(|workers| {
            (workers <= sizing.most_workers()?).then_some(())?;
            let prefills = sizing.prefills.at_most(sizing.prefills_beside(workers))?;
            let rival = holder.with_counts(Counts::new(workers, prefills));
            self.challenge(&rival, &holder, Fidelity::Short)
        });
        better.map_or(holder, |better| self.with_best_split(better))
    }

    /// The rival at its best, if it beats the holder. One run just past the holder's load dismisses most.
    fn challenge(
        &self,
        rival: &Solution<'a>,
        holder: &Solution<'a>,
        fidelity: Fidelity,
    ) -> Option<Solution<'a>> {
        const CLEAR_LEAD_STEPS: u32 = 2;
        let (goal, candidate) = (&self.evaluator.goal, &rival.candidate);
        let counts = rival.counts;
        let dearer = goal.cost(candidate, counts) / goal.cost(&holder.candidate, holder.counts);
        let load = match goal.demand {
            Demand::Fixed(_) if dearer >= 1.0 => return None,
            Demand::MaxRate => {
                let level = amount(holder.load) * if goal.by_cost { dearer } else { 1.0 };
                rate(RATES.index(level) + CLEAR_LEAD_STEPS)
            }
            Demand::MaxUsers => Load::Concurrency(
                (amount(holder.load) as u32).next_multiple_of(candidate.ranks(counts)),
            ),
            _ => holder.load,
        };
        let passed = self
            .evaluator
            .evaluate(candidate, counts, load, fidelity.share())?;
        self.refine(&passed, fidelity)
            .filter(|best| best.order(holder).is_lt())
    }
}
