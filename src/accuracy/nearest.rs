//! The shipped run that is most like a deployment.

use std::path::Path;

use super::metric::Metric;
use super::runs::{Run, SHIPPED};
use super::summary::describe_layout;
use crate::deployment::{Deployment, Layout};
use crate::serving::{Load, Traffic};
use crate::text::{figure, grouped};

/// A run is close if its users and mean lengths are each within this factor.
const FARTHEST: f64 = 2.3;

/// A shipped run close to this deployment and load, in a sentence.
pub fn describe_nearest_run(
    deployment: &Deployment,
    traffic: &Traffic,
    load: Load,
) -> Option<String> {
    let (Load::Concurrency(users), None) = (load, &deployment.prefill) else {
        return None;
    };
    let wanted = [
        f64::from(users) / f64::from(deployment.pool.workers),
        traffic.mean_input(),
        traffic.mean_output(),
    ];
    let runs = runs_of_group(deployment);
    let close = runs.iter().filter_map(|run| {
        let layout = layout(run)?;
        let spread = |layout: Layout| (layout.tp, layout.dp, layout.pp);
        let is_alike = spread(layout) == spread(deployment.pool.layout)
            && run.number("draft_tokens")? == f64::from(deployment.draft_tokens);
        let had = load_and_lengths(run)?;
        let apart = [0, 1, 2].map(|axis| (had[axis] / wanted[axis]).ln().abs());
        let is_close = apart.iter().all(|apart| *apart <= FARTHEST.ln());
        let other_ep = f64::from(u8::from(layout != deployment.pool.layout));
        (is_alike && is_close).then(|| (apart.iter().sum::<f64>() + other_ep, run))
    });
    describe(close.min_by(|a, b| a.0.total_cmp(&b.0))?.1)
}

/// Parses only the lines that could match, because this runs within a search.
fn runs_of_group(deployment: &Deployment) -> Vec<Run> {
    let (model, gpu, engine) = (&deployment.model, &deployment.pool.gpu, &deployment.engine);
    let names = format!(",{},{},{},", model.name, gpu.name, engine.name);
    let mut lines = SHIPPED.split_inclusive('\n');
    let header = lines.next().into_iter();
    let text = String::from_iter(header.chain(lines.filter(|line| line.contains(&names))));
    let mut runs = Run::parse_table(Path::new(""), text).unwrap_or_default();
    runs.retain(|run| run.text("weights") == Some(deployment.weights.name()));
    runs
}

fn layout(run: &Run) -> Option<Layout> {
    let ways = |key| run.number(key).map(|ways| ways as u32);
    Some(Layout {
        tp: ways("tp")?,
        dp: ways("dp")?,
        pp: ways("pp").unwrap_or(1),
        ep: ways("ep")?,
    })
}

/// Users, then mean input and output tokens.
fn load_and_lengths(run: &Run) -> Option<[f64; 3]> {
    let mean = (1.0 + run.number("length_floor")?) / 2.0;
    Some([
        run.number("concurrency")?,
        run.number("input_tokens")? * mean,
        run.number("output_tokens")? * mean,
    ])
}

fn describe(run: &Run) -> Option<String> {
    let [users, input, output] = load_and_lengths(run)?.map(grouped);
    Some(format!(
        "On {} {}, one {} worker with {users} users, and a mean of {input} tokens in and {output} \
         out, measured a TPOT of {} ms and a TTFT of {} ms, opening burst included (run {}).",
        run.text("engine")?,
        run.text("engine_version")?,
        describe_layout(layout(run)?),
        figure(run.measured[Metric::Tpot]?),
        figure(run.measured[Metric::Ttft]?),
        run.label,
    ))
}
