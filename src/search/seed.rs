//! Keeps a lucky or unlucky seed from setting the rates.
//!
//! A tail of TTFT comes from a run's few worst bursts, so the rate that one run allows can be
//! several percent off. Where seeds disagree, the search follows the median one of several.

use rayon::prelude::*;

use super::goal::{Demand, Found, amount};
use super::judge::Judge;
use super::ladder::RATES;
use super::settle::Care;
use super::throughput::rate;

const SEEDS: u64 = 7;
/// The question's own seed stands if this many others agree with it, to within so many rungs.
const WITNESSES: usize = 2;
const AGREEMENT_RUNGS: u32 = 2;
/// Sets the seeds of one question apart from those of any question with a small seed.
const SEED_STRIDE: u64 = 1_000_000;

impl<'a> Judge<'a> {
    /// The seed under which the leader carries its median rate, if the question's own will not do.
    pub fn typical_seed(&self, leader: &Found<'a>) -> Option<u64> {
        let (question, targets) = (self.question, &self.goal.targets);
        let is_random = question.traffic.trace.is_none() && question.traffic.requests.is_none();
        if self.goal.demand != Demand::MostRate || targets.percentile.is_none() || !is_random {
            return None;
        }
        let passes = |seed: u64, rung: u32| {
            let run = leader.with_seed(seed);
            self.decided(
                &self.trial(&run.candidate, run.counts),
                rate(rung),
                Care::Fine,
            )
            .is_some()
        };
        let mut pivot = self.most_load(leader, Care::Fine)?;
        let edge = |found: &Found| RATES.rung(amount(found.load));
        let mut others =
            Vec::from_iter((1..SEEDS).map(|place| question.seed ^ (place * SEED_STRIDE)));
        let (below, above) = (
            edge(&pivot).saturating_sub(AGREEMENT_RUNGS),
            edge(&pivot) + AGREEMENT_RUNGS + 1,
        );
        if others[..WITNESSES]
            .par_iter()
            .all(|&seed| passes(seed, below) && !passes(seed, above))
        {
            return None;
        }
        // Quickselect: one run says on which side of the pivot a seed lies.
        let mut wanted_above = others.len() / 2;
        loop {
            let (higher, lower): (Vec<u64>, Vec<u64>) = others
                .par_iter()
                .partition(|&&seed| passes(seed, edge(&pivot) + 1));
            others = match wanted_above.checked_sub(higher.len()) {
                Some(0) => return Some(pivot.candidate.seed).filter(|&seed| seed != question.seed),
                Some(more) => {
                    wanted_above = more - 1;
                    lower
                }
                None => higher,
            };
            pivot = self.most_load(&pivot.with_seed(others.pop()?), Care::Fine)?;
        }
    }

    /// Settles under `seed`, but reports the question's own seed wherever that passes too.
    pub fn settle_under(
        &self,
        seed: Option<u64>,
        guess: &Found<'a>,
        care: Care,
    ) -> Option<Found<'a>> {
        let Some(seed) = seed else {
            return self.settle(guess, care);
        };
        let found = self.settle(&guess.with_seed(seed), care)?;
        self.decided(
            &self.trial(&guess.candidate, found.counts),
            found.load,
            care,
        )
        .or(Some(found))
    }
}
