//! The routers and the sizes of offload that a question leaves open, and which a candidate allows.

use crate::deployment::{Role, Violation, check_host_memory};
use crate::error::{Error, Result};
use crate::resolve::Question;
use crate::search::candidate::{Candidate, Counts};
use crate::search::space::Space;
use crate::serving::Router;
use crate::units::Bytes;

/// The likeliest to win comes first.
pub fn routers(question: &Question) -> Vec<Router> {
    use Router::*;
    let (listed, traffic) = (&question.scenario.router, &question.traffic);
    let all = match (traffic.has_conversations(), traffic.has_many_prefixes()) {
        (true, _) => [Sticky, CacheAware, LeastLoaded, RoundRobin],
        (_, true) => [CacheAware, Sticky, LeastLoaded, RoundRobin],
        // Requests of very different sizes load workers unevenly when they are dealt in turn.
        _ if listed.is_empty() && !traffic.classes.is_empty() => {
            return vec![RoundRobin, LeastLoaded];
        }
        _ if listed.is_empty() => return vec![RoundRobin],
        _ => [LeastLoaded, RoundRobin, Sticky, CacheAware],
    };
    let is_open = |router: &Router| listed.is_empty() || listed.contains(router);
    all.into_iter().filter(is_open).collect()
}

/// The smallest first.
pub fn offloads(question: &Question) -> Vec<Bytes> {
    let mut listed = question.scenario.offload_gib.clone();
    listed.sort_by(f64::total_cmp);
    listed.extend(listed.is_empty().then_some(0.0));
    listed.into_iter().map(Bytes::from_gib).collect()
}

/// Whether the candidate's router and offload can be launched, on as many as `budget` GPUs.
pub fn check_choices(
    question: &Question,
    candidate: &Candidate,
    budget: u32,
) -> std::result::Result<(), Violation> {
    let config = candidate.prefilling();
    check_host_memory(&config.gpu, budget, candidate.offload)?;
    let worker = candidate.variant.worker(config);
    worker.check_host_pool(candidate.offload, &config.prepared.policy)?;
    question.check_support(&candidate.deployment(Counts::new(2, 2)))
}

/// Refuses an offload that no node has room for, and pins that no worker of the space allows.
pub fn check_pins(question: &Question, space: &Space, budget: u32) -> Result<()> {
    let offloads = offloads(question);
    for &offload in &offloads {
        let each = question.gpus.iter();
        let mut verdicts = each.map(|gpu| check_host_memory(gpu, budget, offload));
        if let (false, Some(Err(broken))) = (verdicts.clone().any(|it| it.is_ok()), verdicts.next())
        {
            return Err(Error::input(broken.detail));
        }
    }
    let (routers, mut first) = (routers(question), None);
    for (place, variant) in space.variants.iter().enumerate() {
        let of =
            |role| (0..variant.configs.len()).filter(move |&at| variant.configs[at].role == role);
        let pairs = of(Role::Decode).flat_map(|at| of(Role::Prefill).map(move |to| (at, Some(to))));
        for (decode, prefill) in of(Role::Aggregated).map(|at| (at, None)).chain(pairs) {
            let mut candidate = Candidate::new(question, (place, variant), decode, prefill);
            for &offload in &offloads {
                for &router in &routers {
                    (candidate.router, candidate.offload) = (router, offload);
                    match check_choices(question, &candidate, budget) {
                        Ok(()) => return Ok(()),
                        Err(violation) => first.get_or_insert(violation),
                    };
                }
            }
        }
    }
    first.map_or(Ok(()), |violation| Err(Error::input(violation.detail)))
}
