//! Branch and bound over families by the solver, in waves that share no state, so that the number
//! of threads changes nothing.

mod candidate;
mod fewest;
mod throughput;
mod users;

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::Filter;
use super::bounds::Bounds;
use super::candidate::{Candidate, Counts, Family};
use super::evaluator::Evaluator;
use super::solution::{Shortlist, Solution};
use super::space::{Space, Variant, WorkerConfig};
use crate::deployment::{Role, Serving};
use candidate::{CandidateSearch, cutoff};

/// Families searched together against one cutoff. Each wave is twice the last.
const FIRST_WAVE: usize = 4;

pub struct ExactSearch<'a> {
    bounds: Bounds<'a>,
    /// The most promising first, as are the branches within each.
    families: Vec<(Family, Vec<Branch<'a>>)>,
    /// Each variant's backed prefill workers, then its others. The fastest for a GPU come first.
    prefills: Vec<Vec<BoundedWorker<'a>>>,
}

#[derive(Clone, Copy)]
struct BoundedWorker<'a> {
    config: &'a WorkerConfig,
    place: usize,
    max_rate: f64,
}

impl BoundedWorker<'_> {
    fn rate_per_gpu(&self) -> f64 {
        self.max_rate / f64::from(self.config.layout.gpus())
    }
}

/// A worker that decodes, with every prefill worker that could feed it.
struct Branch<'a> {
    variant: &'a Variant,
    variant_place: usize,
    prefill_group: usize,
    worker: BoundedWorker<'a>,
    score_bound: f64,
}

impl<'a> ExactSearch<'a> {
    pub fn new(evaluator: Evaluator<'a>, space: &'a Space, floor: f64) -> Self {
        let bounds = Bounds::new(evaluator);
        let bounded = |variant: &'a Variant| -> Vec<BoundedWorker<'a>> {
            (variant.configs.par_iter().enumerate())
                .filter(|(_, config)| config.layout.gpus() <= evaluator.goal.budget)
                .map(|(place, config)| BoundedWorker {
                    config,
                    place,
                    max_rate: bounds.max_rate_bound(variant, config, floor),
                })
                .filter(|worker| worker.max_rate > 0.0)
                .collect()
        };
        let workers: Vec<_> = space.variants.par_iter().map(bounded).collect();
        let mut families: BTreeMap<Family, Vec<Branch>> = BTreeMap::new();
        let mut all_prefills = Vec::new();
        for (variant_place, (variant, workers)) in space.variants.iter().zip(workers).enumerate() {
            let is_prefill = |worker: &BoundedWorker| worker.config.role == Role::Prefill;
            let (mut prefills, decoders): (Vec<_>, Vec<_>) =
                workers.into_iter().partition(is_prefill);
            prefills.sort_by(|a, b| b.rate_per_gpu().total_cmp(&a.rate_per_gpu()));
            for backed in [true, false] {
                let group = prefills
                    .iter()
                    .filter(|prefill| prefill.config.backed == backed);
                let group = Vec::from_iter(group.copied());
                let best_feed = group.first().map_or(0.0, BoundedWorker::rate_per_gpu);
                for worker @ &BoundedWorker {
                    config, max_rate, ..
                } in &decoders
                {
                    let feed = (config.role == Role::Decode).then_some(best_feed);
                    let bound = bounds.score_bound(variant, config, max_rate, feed);
                    if let Some(score_bound) =
                        bound.filter(|_| backed || feed.is_some_and(|feed| feed > 0.0))
                    {
                        let branches = families.entry(variant.family(config, backed)).or_default();
                        branches.push(Branch {
                            variant,
                            variant_place,
                            prefill_group: all_prefills.len(),
                            worker: *worker,
                            score_bound,
                        });
                    }
                }
                all_prefills.push(group);
            }
        }
        let mut families = Vec::from_iter(families);
        for (_, branches) in &mut families {
            branches.sort_by(|a, b| b.score_bound.total_cmp(&a.score_bound));
        }
        families.sort_by(|(_, a), (_, b)| b[0].score_bound.total_cmp(&a[0].score_bound));
        Self {
            bounds,
            families,
            prefills: all_prefills,
        }
    }

    /// The `each` best candidates of the `top` best families.
    pub fn shortlists(&self, top: usize, each: usize, filter: Filter) -> Vec<Vec<Solution<'a>>> {
        let goal = &self.bounds.evaluator.goal;
        let mut lists: Vec<Vec<Solution>> = Vec::new();
        // Under a confidence the bounds on two pools are loose, so single pools set the cutoff first.
        let is_late = |family: &Family| {
            goal.targets.confidence.is_some() && family.serving == Serving::Disaggregated
        };
        for late in [false, true] {
            let wanted = (self.families.iter())
                .filter(|(family, _)| is_late(family) == late && (filter.family)(*family));
            let families: Vec<_> = wanted.map(|(_, branches)| branches).collect();
            let (mut rest, mut width) = (&families[..], FIRST_WAVE);
            while let [next, ..] = rest {
                let last = lists.get(top - 1).filter(|_| self.bounds.prunes);
                let floor = last.map_or(filter.floor, |list| list[0].score());
                if next[0].score_bound < floor || (goal.first_feasible && last.is_some()) {
                    break;
                }
                let (wave, later) = rest.split_at(width.min(rest.len()));
                let found = (wave.par_iter().with_max_len(1)).map(|branches| {
                    self.search_family(branches, Shortlist::new(each, floor), filter)
                });
                lists.par_extend(found.filter(|list| !list.is_empty()));
                lists.sort_by(|a, b| a[0].order(&b[0]));
                lists.truncate(top);
                (rest, width) = (later, width * 2);
            }
        }
        lists
    }

    fn search_family(
        &self,
        branches: &[Branch<'a>],
        mut list: Shortlist<'a>,
        filter: Filter,
    ) -> Vec<Solution<'a>> {
        let (bounds, question) = (&self.bounds, self.bounds.evaluator.question);
        // Most candidates lose, which is quicker to find than whether the engine supports them. But
        // one that is refused sets no cutoff, so after the first of those, support is asked first.
        let mut has_refused = false;
        let mut visit = |candidate: Candidate<'a>, list: &mut Shortlist<'a>| {
            let is_allowed = || {
                let deployment = candidate.deployment(Counts::new(1, 1));
                filter.deployment.is_none_or(|wanted| wanted(&deployment))
                    && question.check_support(&deployment).is_ok()
            };
            if (!has_refused || is_allowed())
                && let Some(best) = CandidateSearch::run(bounds, &candidate, cutoff(bounds, list))
            {
                match has_refused || is_allowed() {
                    true => list.offer(best),
                    false => has_refused = true,
                }
            }
        };
        for branch @ &Branch {
            variant, worker, ..
        } in branches
        {
            if branch.score_bound < cutoff(bounds, &list) {
                break;
            }
            let mut candidate = Candidate {
                variant,
                decode: worker.config,
                prefill: None,
                router: variant.template.router,
                offload: variant.template.offload,
                max_rate_bound: worker.max_rate,
                prefill_max_rate_bound: 0.0,
                seed: question.seed,
                place: [branch.variant_place, worker.place, 0],
            };
            if worker.config.role == Role::Aggregated {
                visit(candidate, &mut list);
                continue;
            }
            let mut handovers = BTreeMap::new();
            for prefill in &self.prefills[branch.prefill_group] {
                let feed = Some(prefill.rate_per_gpu());
                let bound = bounds.score_bound(variant, worker.config, worker.max_rate, feed);
                if bound.is_none_or(|bound| bound < cutoff(bounds, &list)) {
                    break;
                }
                let handover = *handovers.entry(prefill.config.layout).or_insert_with(|| {
                    variant.handover(&question.predictor, prefill.config, worker.config)
                });
                candidate.prefill = Some((prefill.config, handover));
                candidate.prefill_max_rate_bound = prefill.max_rate;
                candidate.place[2] = prefill.place;
                visit(candidate, &mut list);
            }
        }
        list.solutions
    }

    /// The candidates that no bound rules out at every load.
    pub fn viable_candidates(&self) -> u64 {
        let partners = |branch: &Branch| {
            let config = branch.worker.config;
            let left = self.bounds.evaluator.goal.budget - config.layout.gpus();
            let prefills = self.prefills[branch.prefill_group].iter();
            match config.role {
                Role::Decode => prefills
                    .filter(|prefill| prefill.config.layout.gpus() <= left)
                    .count() as u64,
                _ => 1,
            }
        };
        self.families
            .iter()
            .flat_map(|(_, branches)| branches)
            .map(partners)
            .sum()
    }
}
