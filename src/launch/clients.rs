//! What clients must send, for the router and the scheduler to act as predicted.

use super::facts::{Place, PoolLaunch};
use crate::predict::Estimate;
use crate::serving::Router;
use crate::text::significant;

/// Whether a router process stands in front of the workers.
pub fn has_router(estimate: &Estimate) -> bool {
    let deployment = &estimate.deployment;
    let picks_rank = deployment.router != Router::RoundRobin
        && deployment.engine.cache.router.picks_rank
        && deployment.pool.layout.dp > 1;
    deployment.prefill.is_some() || deployment.pool.workers > 1 || picks_rank
}

/// Whether any balancer that deals requests in turn, such as a Service, would not do.
pub fn needs_own_router(estimate: &Estimate) -> bool {
    let deployment = &estimate.deployment;
    has_router(estimate)
        && (deployment.prefill.is_some() || deployment.router != Router::RoundRobin)
}

/// The header that names a request's conversation, if the router goes by one.
pub fn session_header(estimate: &Estimate) -> Option<String> {
    let deployment = &estimate.deployment;
    let names = &deployment.engine.launch.clients.session_header;
    let is_sticky = deployment.router == Router::Sticky && has_router(estimate);
    let plan = PoolLaunch::decoding(estimate);
    is_sticky.then(|| plan.facts(Place::Script).lines(names).concat())
}

/// A class's priority as the engine's requests give it, if the classes have different ones.
pub fn priority_field(estimate: &Estimate, priority: u8) -> Option<serde_json::Value> {
    let scale = estimate.deployment.engine.launch.clients.priority;
    let value = significant(scale.lowest + scale.step * f64::from(priority), 12);
    (estimate.traffic.has_priorities()).then(|| crate::predict::keys::exact(value))
}

/// Each in a sentence.
pub fn client_duties(estimate: &Estimate) -> Vec<String> {
    let header = session_header(estimate).map(|name| {
        format!(
            "Send the header `{name}` with every request: one value throughout a conversation, and \
             a new one for each conversation or lone request. Without it the router cannot keep \
             a conversation with its cache."
        )
    });
    let values = estimate.traffic.classes.iter().filter_map(|class| {
        let value = priority_field(estimate, class.priority)?;
        Some(format!("{value} for {}", class.name))
    });
    let values = Vec::from_iter(values).join(", ");
    let priority = (!values.is_empty())
        .then(|| format!("Set the field `priority` in the body of each request: {values}."));
    header.into_iter().chain(priority).collect()
}
