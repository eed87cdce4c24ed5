//! A few efficient replicas for one type of GPU, and the open arrivals that they carry.

use std::collections::BTreeSet;

use super::candidate::Counts;
use super::goal::{Demand, Goal, amount};
use super::refine::{Fidelity, max_load, max_load_near};
use super::solution::Solution;
use super::space::Space;
use super::{Family, Filter, Search};
use crate::deployment::{Deployment, Role, Serving};
use crate::error::Result;
use crate::resolve::Question;
use crate::serving::Load;
use crate::units::PerSecond;

/// In GPUs: the replicas that are always searched, and the largest that ever are.
const SMALL_REPLICA: u32 = 8;
pub const LARGEST_REPLICA: u32 = 64;
/// A larger replica follows the demand less closely, so it must serve this much more on a GPU.
const CLEAR_LEAD: f64 = 1.04;
/// Two pools are coarser still, and less surely predicted.
const LEAD_OF_TWO_POOLS: f64 = 1.1;
/// Two pools are cut down to a smaller ratio of workers that keeps this share of their efficiency.
const KEPT_EFFICIENCY: f64 = 0.95;
/// Replicas above the small ones are searched if the peak takes at least so many of them.
const LARGE_REPLICAS_AT_PEAK: f64 = 4.0;
/// More replicas than this even out arrivals no further.
const MOST_POOLED: u32 = 64;

/// The smallest unit of a deployment that can be started and stopped by itself.
#[derive(Clone, Debug)]
pub struct Offer {
    pub replica: Deployment,
    /// Numbers of replicas behind one router, from one up, with the requests a second that each
    /// then carries within the targets.
    pub rates: Vec<(u32, f64)>,
}

/// What a service asks of its replicas, in requests a second.
#[derive(Clone, Copy)]
pub struct Need {
    /// The most that it may come to.
    pub peak: f64,
    /// Its demand, if that never changes.
    pub constant: Option<f64>,
    /// A batch has none, so only one replica alone is measured.
    pub has_arrivals: bool,
}

/// From the smallest to the most efficient, for a question with one GPU.
pub fn efficient_replicas(question: &Question, need: Need) -> Result<Vec<Offer>> {
    let scenario = &question.scenario;
    let [decode, prefill] =
        [Role::Decode, Role::Prefill].map(|role| scenario.pins(role).gpus(u32::max));
    let pinned = (decode + if prefill > 1.0 { prefill } else { 0.0 }) as u32;
    let most = (scenario.gpus.unwrap_or(u32::MAX)).min(LARGEST_REPLICA.max(pinned));
    let space = Space::new(question, most)?;
    let configs = space.variants.iter().flat_map(|variant| &variant.configs);
    let whole = configs.filter(|config| config.role == Role::Aggregated);
    let sizes = BTreeSet::from_iter(whole.map(|config| config.layout.gpus()));
    let gpus_at_peak =
        |found: &Solution| need.peak / amount(found.load) * found.candidate.gpus(found.counts);

    let (mut ladder, mut searched) = (Vec::<Solution>::new(), 0);
    let mut budget = SMALL_REPLICA.max(pinned).min(most);
    let search = loop {
        // With no price, the cheapest tokens are the most for each GPU.
        let goal = Goal {
            budget,
            spares: 0,
            is_replica: true,
            ..Goal::new(question, Demand::MaxRate, true)
        };
        let search = Search::new(question, &space, goal);
        for &size in sizes.range(searched + 1..=budget) {
            if ladder
                .last()
                .is_none_or(|best| f64::from(size) < 2.0 * gpus_at_peak(best))
            {
                let is_wanted = |family: Family| {
                    family.serving == Serving::Aggregated && family.layout.gpus() == size
                };
                ladder.extend(next_rung(&search, &is_wanted, ladder.last(), CLEAR_LEAD));
            }
        }
        let needed = ladder.last().map(gpus_at_peak);
        let next = needed.map_or(2 * budget, |gpus| {
            1 << ((gpus / LARGE_REPLICAS_AT_PEAK) as u32).max(1).ilog2()
        });
        let is_last = next.min(most) <= budget;
        if needed.is_none_or(|gpus| is_last && 2.0 * gpus >= f64::from(budget)) {
            let is_split = |family: Family| family.serving == Serving::Disaggregated;
            let found = next_rung(&search, &is_split, ladder.last(), LEAD_OF_TWO_POOLS);
            ladder.extend(found.map(|found| in_smaller_ratio(&search, &found).unwrap_or(found)));
        }
        if is_last || (needed.is_none() && !ladder.is_empty()) {
            break search;
        }
        (searched, budget) = (needed.map_or(0, |_| budget), next.min(most));
    };
    if ladder.len() > 3 {
        ladder.drain(1..ladder.len() - 2);
    }
    if let Some(fitted) = need
        .constant
        .and_then(|rate| as_planned(question, &space, rate))
    {
        let replica = |own: &Solution| (own.candidate.place, own.counts.of_one_replica());
        ladder.retain(|own| replica(own) != replica(&fitted));
        ladder.push(fitted);
    }
    let measured = |found| measure(&search, found, need);
    Ok(ladder.iter().filter_map(measured).collect())
}

/// What `plan` would run for one rate, under the most that it carries.
fn as_planned<'a>(question: &'a Question, space: &'a Space, rate: f64) -> Option<Solution<'a>> {
    let goal = Goal {
        is_replica: true,
        ..Goal::new(question, Demand::Fixed(Load::Rate(PerSecond(rate))), false)
    };
    let search = Search::new(question, space, goal);
    let fewest = search.best(1, Filter::ALTERNATIVE).pop()?;
    let most = max_load(&search.evaluator, &fewest, Fidelity::Coarse);
    Some(
        most.filter(|most| amount(most.load) > rate)
            .unwrap_or(fewest),
    )
}

/// The best of these families, if it has such a lead over the last on the ladder.
fn next_rung<'a>(
    search: &Search<'a>,
    family: &(dyn Fn(Family) -> bool + Sync),
    last: Option<&Solution>,
    lead: f64,
) -> Option<Solution<'a>> {
    let floor = last.map_or(f64::NEG_INFINITY, |last| last.score() * lead);
    let filter = Filter {
        family,
        floor,
        ..Filter::ALTERNATIVE
    };
    search
        .best(1, filter)
        .pop()
        .filter(|found| found.score() >= floor)
}

fn has_pinned_workers(search: &Search) -> bool {
    let scenario = &search.evaluator.question.scenario;
    !scenario.workers.is_empty() || !scenario.prefill_workers.is_empty()
}

/// The search fills its budget, so its counts seldom have a common factor. This takes each pool to
/// be fully used, which can only underrate another ratio.
fn in_smaller_ratio<'a>(search: &Search<'a>, found: &Solution<'a>) -> Option<Solution<'a>> {
    let (candidate, whole) = (&found.candidate, found.counts);
    let served = |counts: Counts| {
        let decoded = f64::from(counts.workers) / f64::from(whole.workers);
        decoded.min(f64::from(counts.prefill_workers) / f64::from(whole.prefill_workers))
    };
    let ratios = (1..=whole.workers).flat_map(|workers| {
        (1..=whole.prefill_workers).map(move |prefills| Counts::new(workers, prefills))
    });
    let efficient = ratios.filter(|&counts| {
        served(counts) / candidate.gpus(counts) >= KEPT_EFFICIENCY / candidate.gpus(whole)
    });
    let unit = efficient.min_by_key(|&counts| candidate.gpus(counts) as u32)?;
    (unit != whole.of_one_replica() && !has_pinned_workers(search)).then_some(())?;
    let counts = unit.times((candidate.gpus(whole) / candidate.gpus(unit)) as u32);
    let mut guess = found.with_counts(counts);
    guess.load = Load::Rate(PerSecond(amount(found.load) * served(counts)));
    max_load_near(&search.evaluator, &guess, Fidelity::Coarse)
}

fn measure<'a>(search: &Search<'a>, found: &Solution<'a>, need: Need) -> Option<Offer> {
    let unit = if has_pinned_workers(search) {
        found.counts
    } else {
        found.counts.of_one_replica()
    };
    let known = found.counts.workers / unit.workers;
    let each = amount(found.load) / f64::from(known);
    let among = |replicas: u32| {
        if replicas == known {
            return Some((replicas, each));
        }
        let mut guess = found.with_counts(unit.times(replicas));
        guess.load = Load::Rate(PerSecond(each * f64::from(replicas)));
        let most = max_load(&search.evaluator, &guess, Fidelity::Coarse)?;
        Some((replicas, amount(most.load) / f64::from(replicas)))
    };
    let at_peak = ((need.peak / each).ceil() as u32).min(MOST_POOLED);
    let mut counts = BTreeSet::from([1]);
    if need.has_arrivals {
        counts.insert(known);
        counts.extend((at_peak > 3 * known).then_some(at_peak));
    }
    Some(Offer {
        replica: found.candidate.deployment(unit),
        rates: counts.into_iter().map(among).collect::<Option<_>>()?,
    })
}
