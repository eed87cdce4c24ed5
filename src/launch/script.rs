//! `serve.sh`: places the workers on nodes, and starts them and their router.

use std::cmp::Reverse;
use std::fmt::Write;

use super::facts::{Place, PoolLaunch};
use super::template::{fill, quote};
use super::{ALLOW_SOCKETS, FRONT_PORT, heading_with_clients};
use crate::predict::Estimate;
use crate::text::clean;

const EXTRA_FLAGS: Option<&str> = Some("\"${EXTRA[@]}\"");

pub fn serve(estimate: &Estimate, plans: &[PoolLaunch]) -> String {
    let recipe = &estimate.deployment.engine.launch;
    let first = plans[0].facts(Place::Script);
    let routed = super::clients::has_router(estimate);
    if !routed && plans[0].worker.nodes() == 1 {
        let worker = first.statements(&recipe.worker, EXTRA_FLAGS, "");
        return fill(
            include_str!("shell/one-worker.sh"),
            &[
                ("heading", &heading_with_clients(estimate)),
                ("front_port", &FRONT_PORT),
                ("allow_sockets", &ALLOW_SOCKETS),
                ("worker", &worker.trim_end()),
            ],
        );
    }

    let function = |name: &str, body: String| format!("{name}() {{\n{body}}}\n");
    let mut functions = Vec::new();
    for plan in plans {
        let facts = plan.facts(Place::Script);
        let body = facts.statements(&recipe.worker, EXTRA_FLAGS, "  ");
        functions.push(function(plan.name(), body));
    }
    let node_sizes = plans.iter().map(|plan| plan.worker.gpu.gpus_per_node);
    let gpus_per_node = node_sizes.fold(1, u32::max);
    let is_mixed = estimate.deployment.other_prefill_gpu().is_some();
    let (mut starts, nodes, which_gpus) = place(plans, gpus_per_node.into(), is_mixed);
    if routed {
        functions.push(function(
            "router",
            first.statements(&recipe.router, None, "  "),
        ));
        starts += "if ((NODE == 0)); then\n  PORT=$FRONT_PORT router &\n  STARTED+=($!)\nfi\n";
    }
    let usage = match nodes {
        1 => "./serve.sh".to_owned(),
        _ => format!(
            "HOSTS=\"{nodes} ADDRESSES, SPACE-SEPARATED\" ./serve.sh N, on each node N from 0 to {}",
            nodes - 1
        ),
    };
    let worker_port = if routed {
        "$((20000 + 100 * gpu))"
    } else {
        "$FRONT_PORT"
    };
    fill(
        include_str!("shell/many-nodes.sh"),
        &[
            ("heading", &(heading_with_clients(estimate) + &which_gpus)),
            ("front_port", &FRONT_PORT),
            ("allow_sockets", &ALLOW_SOCKETS),
            ("quoted_usage", &quote(&format!("usage: {usage}"))),
            ("usage", &usage),
            ("nodes", &nodes),
            ("gpus_per_node", &gpus_per_node),
            ("worker_port", &worker_port),
            ("functions", &functions.join("\n")),
            ("starts", &starts),
        ],
    )
}

/// The lines that start each pool, the nodes that they take, and a comment on which has which GPUs
/// if the pools differ. Larger workers go first. GPUs are numbered `numbered` to a node.
fn place(plans: &[PoolLaunch], numbered: u64, is_mixed: bool) -> (String, u64, String) {
    let mut plans: Vec<_> = plans.iter().collect();
    plans.sort_by_key(|plan| Reverse(plan.worker.layout.gpus()));
    let (mut lines, mut next_gpu, mut comment) = (String::new(), 0_u64, String::new());
    for plan in plans {
        let (nodes, node_gpus) = (plan.worker.nodes(), plan.node_gpus());
        let gpus_per_node = u64::from(plan.worker.gpu.gpus_per_node);
        // A worker that fits in a node never straddles two.
        let stride = match nodes {
            1 => (node_gpus.into()..gpus_per_node)
                .find(|&share| gpus_per_node.is_multiple_of(share))
                .unwrap_or(gpus_per_node),
            _ => u64::from(nodes) * numbered,
        };
        let (role, mut left) = (plan.name(), u64::from(plan.worker.workers));
        let list = plan.list_name();
        // Smaller nodes leave gaps in the numbers, so each is started by itself.
        let at_once = if nodes == 1 && gpus_per_node < numbered {
            gpus_per_node / stride
        } else {
            left
        };
        let (first_node, mut assign) = (next_gpu.div_ceil(numbered), "=");
        while left > 0 {
            let first_gpu = next_gpu.next_multiple_of(if is_mixed {
                numbered
            } else {
                stride.min(numbered)
            });
            let workers = at_once.min(left);
            let _ = writeln!(
                lines,
                "start_pool {role} {workers} {first_gpu} {stride} {nodes} {node_gpus}\n\
                 {list}{assign}(\"${{POOL[@]}}\")"
            );
            (next_gpu, left, assign) = (first_gpu + stride * workers, left - workers, "+=");
        }
        let gpu = clean(&plan.worker.gpu.title());
        comment += &match next_gpu.div_ceil(numbered) - 1 {
            last if last == first_node => format!(" Node {last} has {gpu} GPUs."),
            last => format!(" Nodes {first_node} to {last} have {gpu} GPUs."),
        };
    }
    let comment = if is_mixed {
        format!("#{comment}\n")
    } else {
        String::new()
    };
    (lines, next_gpu.div_ceil(numbered), comment)
}
