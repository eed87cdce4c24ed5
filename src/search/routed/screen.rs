//! Rates each worker by the requests a second that it serves within the targets, on the mean.
//!
//! Every layout is first rated under one token budget, with its fastest kernels and its likeliest
//! router. The other budgets are rated only for the families that are shortlisted.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::choices::{check_choices, offloads, routers};
use crate::deployment::{Layout, Role};
use crate::search::Filter;
use crate::search::bisect::{RATES, rate};
use crate::search::candidate::{Candidate, Counts, Family};
use crate::search::evaluator::Evaluator;
use crate::search::goal::Demand;
use crate::search::sizing::Sizing;
use crate::search::solution::Solution;
use crate::search::space::{Space, Variant};
use crate::serving::{Load, Means, ReuseSolver, Router};
use crate::units::{Bytes, Seconds};

const USUAL_BUDGET: u32 = 8_192;
/// A pool is rated with so many workers, or as many as the budget has room for.
const USUAL_WORKERS: u32 = 8;
/// So many workers of the other pool hold nothing up.
const PLENTY: u32 = 1 << 16;
/// How far the simulation may be above the screen.
const SLACK: f64 = 1.15;

/// The requests a second that one worker of a pool serves, and how long they then take.
#[derive(Clone, Copy)]
struct Rating {
    rate: f64,
    e2e: Seconds,
}

#[derive(Clone, Copy)]
struct Rated<'a> {
    candidate: Candidate<'a>,
    decode: Rating,
    prefill: Option<Rating>,
}

/// Where a simulation is to start, with a score that is not rounded to whole workers.
#[derive(Clone, Copy)]
struct Guess<'a> {
    rated: Rated<'a>,
    solution: Solution<'a>,
    promise: f64,
}

pub struct Screen<'a> {
    evaluator: Evaluator<'a>,
    routers: Vec<Router>,
    offloads: Vec<Bytes>,
    /// The most promising first.
    guesses: Vec<Guess<'a>>,
}

fn by_promise(a: &Guess, b: &Guess) -> std::cmp::Ordering {
    let place = |guess: &Guess| guess.solution.candidate.place;
    (b.promise.total_cmp(&a.promise))
        .then(b.rated.rate_per_gpu().total_cmp(&a.rated.rate_per_gpu()))
        .then(place(a).cmp(&place(b)))
}

impl Rated<'_> {
    fn rate_per_gpu(&self) -> f64 {
        let prefill =
            |rating: Rating| f64::from(self.candidate.prefill_worker_gpus()) / rating.rate;
        let decode = f64::from(self.candidate.worker_gpus()) / self.decode.rate;
        1.0 / (decode + self.prefill.map_or(0.0, prefill))
    }

    fn rate(&self, counts: Counts) -> f64 {
        let prefill = |rating: Rating| rating.rate * f64::from(counts.prefill_workers);
        (self.decode.rate * f64::from(counts.workers)).min(self.prefill.map_or(f64::MAX, prefill))
    }
}

impl<'a> Screen<'a> {
    pub fn new(evaluator: Evaluator<'a>, space: &'a Space) -> Self {
        let mut screen = Self {
            evaluator,
            routers: routers(evaluator.question),
            offloads: offloads(evaluator.question),
            guesses: Vec::new(),
        };
        let variants = space.variants.par_iter().enumerate();
        let rated = variants.flat_map(|variant| screen.rate_variant(variant));
        let mut guesses: Vec<_> = rated.filter_map(|rated| screen.guess(rated)).collect();
        guesses.sort_by(by_promise);
        screen.guesses = guesses;
        screen
    }

    pub fn viable_candidates(&self) -> u64 {
        self.guesses.len() as u64
    }

    fn rate_variant(&self, placed: (usize, &'a Variant)) -> Vec<Rated<'a>> {
        let (question, variant) = (self.evaluator.question, placed.1);
        // For each layout, its kernels under the budget that is nearest to the usual one.
        let layouts = |role: Role| {
            let mut all: BTreeMap<Layout, (u32, Vec<usize>)> = BTreeMap::new();
            for (place, config) in variant.configs.iter().enumerate() {
                let budget = config.settings.max_batch_tokens;
                let distance = budget.map_or(0, |budget| budget.abs_diff(USUAL_BUDGET));
                if config.role == role && config.layout.gpus() <= self.evaluator.goal.budget {
                    let nearest = all.entry(config.layout).or_insert((distance, Vec::new()));
                    if distance < nearest.0 {
                        *nearest = (distance, Vec::new());
                    }
                    nearest.1.extend((distance == nearest.0).then_some(place));
                }
            }
            Vec::from_iter(all.into_values().map(|(_, kernels)| kernels))
        };
        let candidate = |decode, prefill| Candidate::new(question, placed, decode, prefill);
        let aggregated = layouts(Role::Aggregated)
            .into_par_iter()
            .flat_map_iter(|kernels| {
                let fastest = self.fastest(kernels.iter().map(|&place| candidate(place, None)));
                let choices = fastest
                    .into_iter()
                    .flat_map(|one| self.with_each_offload(one));
                choices.filter_map(|candidate| self.rated(candidate, None))
            });
        let mut all: Vec<_> = aggregated.collect();

        let (decoders, prefills) = (layouts(Role::Decode), layouts(Role::Prefill).concat());
        let rate_prefill = |&prefill: &usize| {
            let partners = decoders.iter().rev().map(|kernels| kernels[0]);
            let mut pairs = partners.map(|decode| candidate(decode, Some(prefill)));
            let pair = pairs.find(|&pair| self.with_each_offload(pair).next().is_some());
            let choices = pair
                .into_iter()
                .flat_map(|pair| self.with_each_offload(pair));
            choices.filter_map(move |pair| Some((prefill, pair, self.rate(&pair, Role::Prefill)?)))
        };
        let mut feeds: Vec<_> = prefills.par_iter().flat_map_iter(rate_prefill).collect();
        let per_gpu = |(_, pair, rating): &(usize, Candidate, Rating)| {
            rating.rate / f64::from(pair.prefill_worker_gpus())
        };
        feeds.sort_by(|a, b| per_gpu(b).total_cmp(&per_gpu(a)));
        all.par_extend(decoders.par_iter().flat_map_iter(|kernels| {
            let (mut decode, mut pairs) = (None, Vec::new());
            for &(prefill, fed, feed) in &feeds {
                let pair = |&place: &usize| Candidate {
                    router: fed.router,
                    offload: fed.offload,
                    ..candidate(place, Some(prefill))
                };
                // Its kernels and its rating do not depend on its partner.
                let known = decode.or_else(|| {
                    let fastest = self.fastest(kernels.iter().map(pair))?;
                    Some((fastest.place[1], self.rate(&fastest, Role::Decode)))
                });
                decode = known;
                if let Some((place, Some(rating))) = known
                    && self.allows(&pair(&place))
                {
                    pairs.push(Rated {
                        candidate: pair(&place),
                        decode: rating,
                        prefill: Some(feed),
                    });
                }
            }
            pairs
        }));
        all
    }

    fn allows(&self, candidate: &Candidate) -> bool {
        let Evaluator { question, goal } = &self.evaluator;
        check_choices(question, candidate, goal.budget).is_ok()
    }

    /// Of candidates that differ in their kernels, the allowed one with the highest capacity.
    fn fastest(&self, all: impl Iterator<Item = Candidate<'a>>) -> Option<Candidate<'a>> {
        let capacity = |candidate: Candidate<'a>| {
            let system = candidate.system(Counts::new(1, PLENTY));
            let bound =
                ReuseSolver::new(&system, &self.evaluator.question.traffic).capacity_bound();
            (candidate, bound.0)
        };
        let allowed = all.filter(|&one| self.with_each_offload(one).next().is_some());
        // The first is the engine's default, and wins a tie.
        let fastest = allowed.map(capacity).min_by(|a, b| b.1.total_cmp(&a.1));
        fastest.map(|(candidate, _)| candidate)
    }

    /// Each behind the likeliest router that can be launched with it.
    fn with_each_offload(&self, plain: Candidate<'a>) -> impl Iterator<Item = Candidate<'a>> {
        self.offloads.iter().filter_map(move |&offload| {
            let behind = |&router: &Router| Candidate {
                router,
                offload,
                ..plain
            };
            self.routers.iter().map(behind).find(|one| self.allows(one))
        })
    }

    /// With the rating of its decode workers, if it has prefill workers and that is known.
    fn rated(&self, candidate: Candidate<'a>, decode: Option<Rating>) -> Option<Rated<'a>> {
        let own = self.rate(&candidate, candidate.prefilling().role)?;
        Some(Rated {
            candidate,
            decode: decode.unwrap_or(own),
            prefill: decode.map(|_| own),
        })
    }

    fn rate(&self, candidate: &Candidate, role: Role) -> Option<Rating> {
        let Evaluator { question, goal } = &self.evaluator;
        let room = goal.budget / candidate.prefilling().layout.gpus();
        let usual = room.clamp(1, USUAL_WORKERS);
        let (counts, workers) = match role {
            Role::Aggregated => (Counts::new(usual, 0), usual),
            Role::Prefill => (Counts::new(PLENTY, usual), usual),
            Role::Decode => (Counts::new(1, PLENTY), 1),
        };
        let (system, targets) = (
            candidate.system(counts),
            question.traffic.pooled_targets(&goal.targets),
        );
        let holds = |limit: Option<Seconds>, time| limit.is_none_or(|limit| time <= limit);
        let passes = |means: &Means| {
            let decodes_in_time = holds(targets.tpot, means.tpot) && holds(targets.e2e, means.e2e);
            (role == Role::Decode || holds(targets.ttft, means.ttft))
                && (role == Role::Prefill || decodes_in_time)
        };
        let found = ReuseSolver::new(&system, &question.traffic).highest_rate(passes)?;
        Some(Rating {
            rate: found.means.requests_per_s.0 / f64::from(workers),
            e2e: found.means.e2e,
        })
    }

    fn guess(&self, rated: Rated<'a>) -> Option<Guess<'a>> {
        let Evaluator { question, goal } = &self.evaluator;
        let (candidate, traffic, e2e) = (&rated.candidate, &question.traffic, rated.decode.e2e);
        let (sizing, cycle) = (
            Sizing::new(&self.evaluator, candidate),
            e2e + traffic.mean_pause(),
        );
        let least = sizing.at_least(Counts::new(1, 1))?;
        sizing.is_in_budget(least).then_some(())?;
        let most = sizing.most(least, f64::NEG_INFINITY)?;
        let guess =
            |counts, load, tokens| Solution::new(goal, candidate, counts, load, tokens, e2e);
        let (solution, promise) = if let Demand::Fixed(load) = goal.demand {
            let wanted = match load {
                Load::Rate(rate) => rate.0,
                Load::Concurrency(users) => f64::from(users) / cycle.0,
            };
            let gpus = wanted / rated.rate_per_gpu();
            (gpus <= f64::from(sizing.room.all) * SLACK && wanted <= rated.rate(most) * SLACK)
                .then_some(())?;
            let needed =
                |rating: Rating, most: u32| ((wanted / rating.rate).ceil() as u32).min(most);
            let prefills = rated
                .prefill
                .map_or(0, |rating| needed(rating, most.prefill_workers));
            let counts =
                sizing.at_least(Counts::new(needed(rated.decode, most.workers), prefills))?;
            let spares = goal.billed_gpus(candidate, least) - candidate.gpus(least);
            // Half of a last worker is idle, on the mean.
            let billed = (gpus + candidate.gpus(least) / 2.0).max(candidate.gpus(least)) + spares;
            (
                guess(counts, load, 0.0),
                -billed * goal.mean_unit_cost(candidate, counts),
            )
        } else {
            let counts = self.best_split(&rated, &sizing)?;
            let served = rated.rate(counts);
            let load = match goal.is_open() {
                true => rate(RATES.index(served)),
                false => Load::Concurrency(((served * cycle.0) as u32).max(1)),
            };
            let solution = guess(counts, load, served * traffic.mean_output());
            (solution, solution.score())
        };
        Some(Guess {
            rated,
            solution,
            promise,
        })
    }

    /// The counts within the budget that serve the most.
    fn best_split(&self, rated: &Rated, sizing: &Sizing) -> Option<Counts> {
        let (budget, gpus) = (sizing.room.all, rated.candidate.worker_gpus());
        if rated.prefill.is_none() {
            return Some(Counts::new(sizing.workers.at_most(budget / gpus)?, 0));
        }
        let balanced = (f64::from(budget) * rated.rate_per_gpu() / rated.decode.rate) as u32;
        let most = sizing.most_workers()?;
        let near = [
            sizing.workers.at_most(balanced.min(most)),
            sizing
                .workers
                .at_least(balanced + 1)
                .filter(|workers| *workers <= most),
        ];
        let splits = near.into_iter().flatten().filter_map(|workers| {
            let prefills = sizing.prefills.at_most(sizing.prefills_beside(workers))?;
            Some(Counts::new(workers, prefills))
        });
        splits.max_by(|&a, &b| rated.rate(a).total_cmp(&rated.rate(b)))
    }

    /// The `each` best candidates of the `top` best families.
    pub fn shortlists(&self, top: usize, each: usize, filter: Filter) -> Vec<Vec<Solution<'a>>> {
        let mut families: Vec<(Family, Vec<Guess>)> = Vec::new();
        for guess in &self.guesses {
            let (candidate, score) = (&guess.solution.candidate, guess.solution.score());
            let is_wanted = |wanted: &(dyn Fn(&_) -> bool + Sync)| {
                wanted(&candidate.deployment(guess.solution.counts))
            };
            let family = candidate.family();
            let known = families.iter().position(|(known, _)| *known == family);
            if known.map_or(families.len() >= top, |known| {
                families[known].1.len() >= each
            }) || score.max(guess.promise) + score.abs() * (SLACK - 1.0) < filter.floor
                || !(filter.family)(family)
                || !filter.deployment.is_none_or(is_wanted)
            {
                continue;
            }
            match known {
                Some(known) => families[known].1.push(*guess),
                None => families.push((family, vec![*guess])),
            }
        }
        let widened = |(_, mut guesses): (Family, Vec<Guess<'a>>)| {
            // The screen knows only means, so the budgets are left for the simulation to compare.
            let widest = if self.evaluator.question.scenario.exhaustive {
                each
            } else {
                1
            };
            let others = guesses
                .iter()
                .take(widest)
                .flat_map(|guess| self.other_budgets(guess));
            let others = Vec::from_iter(others);
            guesses.truncate(each.div_ceil(2));
            guesses.extend(others);
            guesses.sort_by(by_promise);
            Vec::from_iter(guesses.iter().take(each).map(|guess| guess.solution))
        };
        families.into_par_iter().map(widened).collect()
    }

    fn other_budgets(&self, guess: &Guess<'a>) -> impl Iterator<Item = Guess<'a>> {
        let Rated {
            candidate, decode, ..
        } = guess.rated;
        let (own, [variant, place, _]) = (candidate.prefilling(), candidate.place);
        let configs = candidate.variant.configs.iter().enumerate();
        let others = configs.filter(move |(_, other)| {
            let [mine, theirs] = [own, other].map(|config| &config.settings);
            (other.role, other.layout) == (own.role, own.layout)
                && (&mine.attention_kernel, &mine.moe_kernel)
                    == (&theirs.attention_kernel, &theirs.moe_kernel)
                && mine.max_batch_tokens != theirs.max_batch_tokens
        });
        others.filter_map(move |(other, _)| {
            let (place, prefill) = candidate
                .prefill
                .map_or((other, None), |_| (place, Some(other)));
            let placed = (variant, candidate.variant);
            let other = Candidate {
                router: candidate.router,
                offload: candidate.offload,
                ..Candidate::new(self.evaluator.question, placed, place, prefill)
            };
            self.allows(&other).then_some(())?;
            self.guess(self.rated(other, prefill.map(|_| decode))?)
        })
    }
}
