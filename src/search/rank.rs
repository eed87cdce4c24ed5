//! Branch and bound over families, in waves that share no state, so threads change nothing.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::candidate::{Allowed, Candidate, Counts, Family};
use super::goal::{Demand, Found, Goal, Shortlist};
use super::judge::Judge;
use super::space::{Side, Space, Variant};
use crate::deployment::{Deployment, Role, Serving};
use crate::resolve::Question;

/// Families searched together against one bar. Each wave is twice the last.
const FIRST_WAVE: usize = 4;

/// A space with its bounds under one goal.
pub struct Search<'a> {
    pub judge: Judge<'a>,
    /// The most promising first, as are the branches within each.
    families: Vec<Vec<Branch<'a>>>,
    /// For each variant, its prefill workers that can meet the targets, the fastest for a GPU first.
    prefills: Vec<Vec<Reaching<'a>>>,
}

#[derive(Clone, Copy)]
struct Reaching<'a> {
    side: &'a Side,
    place: usize,
    reach: f64,
}

/// A worker that decodes, with every prefill worker that could feed it.
struct Branch<'a> {
    variant: &'a Variant,
    variant_place: usize,
    worker: Reaching<'a>,
    /// No deployment of the branch scores more.
    ceiling: f64,
}

/// Narrows a search to part of its space.
#[derive(Clone, Copy)]
pub struct Only<'f> {
    pub family: &'f (dyn Fn(Family) -> bool + Sync),
    pub deployment: Option<&'f (dyn Fn(&Deployment) -> bool + Sync)>,
    /// The search is for an alternative to show beside the list, and may take less care.
    pub is_aside: bool,
}

impl Only<'_> {
    pub const ALL: Self = Self {
        family: &|_| true,
        deployment: None,
        is_aside: false,
    };
    pub const ASIDE: Self = Self {
        is_aside: true,
        ..Self::ALL
    };
}

impl Reaching<'_> {
    fn per_gpu(&self) -> f64 {
        self.reach / f64::from(self.side.layout.gpus())
    }
}

impl<'a> Search<'a> {
    pub fn new(question: &'a Question, space: &'a Space, goal: Goal) -> Self {
        let judge = Judge::new(question, goal);
        let reaching = |variant: &'a Variant| -> Vec<Reaching<'a>> {
            let sides = variant.sides.par_iter().enumerate();
            sides
                .filter(|(_, side)| side.layout.gpus() <= judge.goal.budget)
                .map(|(place, side)| Reaching {
                    side,
                    place,
                    reach: judge.reach(variant, side),
                })
                .filter(|worker| worker.reach > 0.0)
                .collect()
        };
        let workers: Vec<_> = space.variants.par_iter().map(reaching).collect();
        let mut families: BTreeMap<Family, Vec<Branch>> = BTreeMap::new();
        let mut all_prefills = Vec::new();
        for (variant_place, (variant, workers)) in space.variants.iter().zip(workers).enumerate() {
            let (mut prefills, decoders): (Vec<_>, Vec<_>) = workers
                .into_iter()
                .partition(|worker| worker.side.role == Role::Prefill);
            prefills.sort_by(|a, b| b.per_gpu().total_cmp(&a.per_gpu()));
            for worker in decoders {
                let partner = (worker.side.role == Role::Decode)
                    .then(|| prefills.first().map_or(0.0, Reaching::per_gpu));
                if let Some(ceiling) = judge.ceiling(variant, worker.side, worker.reach, partner) {
                    let branch = Branch {
                        variant,
                        variant_place,
                        worker,
                        ceiling,
                    };
                    families
                        .entry(variant.family(worker.side))
                        .or_default()
                        .push(branch);
                }
            }
            all_prefills.push(prefills);
        }
        let mut families: Vec<_> = families.into_values().collect();
        for branches in &mut families {
            branches.sort_by(|a, b| b.ceiling.total_cmp(&a.ceiling));
        }
        families.sort_by(|a, b| b[0].ceiling.total_cmp(&a[0].ceiling));
        Self {
            judge,
            families,
            prefills: all_prefills,
        }
    }

    /// The best of each of the `top` best families, best first.
    pub fn best(&self, top: usize, only: Only) -> Vec<Found<'a>> {
        if self.judge.screens {
            return self.simulated(top, only);
        }
        self.shortlists(top, 1, only)
            .into_iter()
            .map(|list| list[0])
            .collect()
    }

    /// By the solver, the `each` best candidates of the `top` best families.
    pub fn shortlists(&self, top: usize, each: usize, only: Only) -> Vec<Vec<Found<'a>>> {
        let wanted = |branches: &&Vec<Branch>| {
            (only.family)(branches[0].variant.family(branches[0].worker.side))
        };
        let families: Vec<_> = self.families.iter().filter(wanted).collect();
        let mut lists: Vec<Vec<Found>> = Vec::new();
        let (mut rest, mut width) = (&families[..], FIRST_WAVE);
        while let [next, ..] = rest {
            let last = lists.get(top - 1).filter(|_| !self.judge.exhaustive);
            let floor = last.map_or(f64::NEG_INFINITY, |list| list[0].score());
            if next[0].ceiling < floor || (self.judge.goal.any && last.is_some()) {
                break;
            }
            let (wave, later) = rest.split_at(width.min(rest.len()));
            let found = wave
                .par_iter()
                .with_max_len(1)
                .map(|branches| self.search_family(branches, Shortlist::new(each, floor), only));
            lists.par_extend(found.filter(|list| !list.is_empty()));
            lists.sort_by(|a, b| a[0].order(&b[0]));
            lists.truncate(top);
            (rest, width) = (later, width * 2);
        }
        lists
    }

    fn search_family(
        &self,
        branches: &[Branch<'a>],
        mut list: Shortlist<'a>,
        only: Only,
    ) -> Vec<Found<'a>> {
        let judge = &self.judge;
        let bar = |list: &Shortlist| judge.bar(list);
        let explore = |candidate: Candidate<'a>, list: &mut Shortlist<'a>| {
            if only
                .deployment
                .is_some_and(|wanted| !wanted(&candidate.deployment(Counts::new(1, 1))))
            {
                return;
            }
            let best = match judge.goal.demand {
                Demand::Exactly(load) => judge.fewest_workers(&candidate, load, bar(list)),
                _ => judge.most_throughput(&candidate, bar(list)),
            };
            best.into_iter().for_each(|found| list.offer(found));
        };
        for &Branch {
            variant,
            variant_place,
            worker,
            ceiling,
        } in branches
        {
            if ceiling < bar(&list) {
                break;
            }
            let alone = Candidate {
                variant,
                side: worker.side,
                prefill: None,
                reach: worker.reach,
                prefill_reach: 0.0,
                seed: judge.question.seed,
                place: [variant_place, worker.place, 0],
            };
            if alone.family().serving == Serving::Aggregated {
                explore(alone, &mut list);
                continue;
            }
            for prefill in &self.prefills[variant_place] {
                let hope =
                    judge.ceiling(variant, worker.side, worker.reach, Some(prefill.per_gpu()));
                if hope.is_none_or(|hope| hope < bar(&list)) {
                    break;
                }
                let transfer =
                    variant.handover(&judge.question.predictor, prefill.side, worker.side);
                let place = [variant_place, worker.place, prefill.place];
                explore(
                    Candidate {
                        prefill: Some((prefill.side, transfer)),
                        prefill_reach: prefill.reach,
                        place,
                        ..alone
                    },
                    &mut list,
                );
            }
        }
        list.found
    }

    /// The candidates that no bound rules out at every load.
    pub fn hopeful_candidates(&self) -> u64 {
        let partners = |branch: &Branch| match branch.worker.side.role {
            Role::Decode => {
                let left = self.judge.goal.budget - branch.worker.side.layout.gpus();
                self.prefills[branch.variant_place]
                    .iter()
                    .filter(|prefill| prefill.side.layout.gpus() <= left)
                    .count()
            }
            _ => 1,
        };
        self.families
            .iter()
            .flatten()
            .map(|branch| partners(branch) as u64)
            .sum()
    }
}

impl<'a> Judge<'a> {
    pub fn workers(&self) -> Allowed<'a> {
        Allowed::new(&self.question.scenario.workers)
    }

    pub fn prefill_workers(&self) -> Allowed<'a> {
        Allowed::new(&self.question.scenario.prefill_workers)
    }
}
