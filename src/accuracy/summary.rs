//! Errors summed up, for the terminal and for JSON.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::metric::Metric;
use super::score::{errors, good_picks, in_range, layout_picks};
use super::validation::Compared;
use crate::deployment::{Deployment, Layout, Pool};
use crate::predict::Estimate;
use crate::ranges::{DeploymentKind, group_by};
use crate::scenario::{Row, row};
use crate::serving::Load;
use crate::text::plot::Plot;
use crate::text::{self, BLANK, figure, percent, significant};

const WORST_SHOWN: usize = 10;

pub type Facet = (&'static str, fn(&Deployment) -> &str);

pub const BY_MODEL: Facet = ("model", |deployment| &deployment.model.name);
pub const BY_KIND: Facet = ("kind", |deployment| DeploymentKind::of(deployment).name());
const FACETS: [Facet; 4] = [
    BY_MODEL,
    ("gpu", |deployment| &deployment.pool.gpu.name),
    ("engine", |deployment| &deployment.engine.name),
    BY_KIND,
];

pub(super) fn tenths(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

fn signed(share: f64) -> String {
    format!("{:+.1}%", share * 100.0)
}

pub(super) fn or_blank(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| BLANK.to_owned())
}

/// Everything that `validate` shows of the runs that it could predict.
pub fn in_full(runs: &[&Compared]) -> String {
    let Some(&lead) = leading_metrics(runs).first() else {
        let lead = text::prose("No run has a measurement to compare with; these are predictions.");
        return format!("{lead}\n{}", predictions(runs));
    };
    let facets = FACETS.map(|facet| by_facet(runs, facet));
    let parts = [overall(runs)].into_iter().chain(facets);
    Vec::from_iter(parts.chain([worst(runs, lead), plot(runs, lead)])).join("\n")
}

/// The two measurements that the most runs have, of TPOT and TTFT if possible.
pub fn leading_metrics(runs: &[&Compared]) -> Vec<Metric> {
    let count = |metric: &Metric| runs.iter().filter_map(|run| run.error(*metric)).count();
    let rates = [Metric::TokensPerGpu, Metric::Tokens, Metric::Requests];
    let families: [&[Metric]; 4] = [&Metric::TPOT, &Metric::TTFT, &Metric::E2E, &rates];
    let commonest = |family: &[Metric]| family.iter().copied().rev().max_by_key(count);
    let found = families.into_iter().filter_map(commonest);
    found.filter(|metric| count(metric) > 0).take(2).collect()
}

pub fn overall(runs: &[&Compared]) -> String {
    let line = |metric: &Metric| {
        let found = errors(runs, *metric)?;
        Some(vec![
            metric.to_string(),
            found.runs.to_string(),
            tenths(found.mean),
            tenths(found.median),
            signed(found.bias),
            or_blank(in_range(runs, *metric).share().map(percent)),
        ])
    };
    let headers = [
        "",
        "runs",
        "mean error",
        "median error",
        "median bias",
        "in 80% range",
    ];
    let mut shown = text::table(
        &headers,
        &Vec::from_iter(Metric::ALL.iter().filter_map(line)),
    );
    let overloaded = runs.iter().filter(|run| run.estimate.outcome.overloaded);
    if let count @ 1.. = overloaded.count() {
        shown += "\n";
        shown += &text::prose(&format!(
            "Predicted to be overloaded, and so left out of the errors in latency: {count} of {}.",
            runs.len()
        ));
    }
    let picks = good_picks(runs);
    if let Some(share) = picks.share() {
        shown += "\n";
        shown += &text::prose(&format!(
            "Good picks: {} of {}. The run predicted to be best under a TPOT target is good if it \
             measured within 10% of both the target and the best throughput.",
            percent(share),
            picks.trials,
        ));
    }
    let picks = layout_picks(runs);
    if let Some(share) = picks.share() {
        shown += "\n";
        shown += &text::prose(&format!(
            "Layout picks: {} of {}. These go by median TPOT and measured throughput, across \
             aggregated and disaggregated runs.",
            percent(share),
            picks.trials,
        ));
    }
    shown
}

fn split<'a, 'b>(
    runs: &[&'a Compared<'b>],
    facet: Facet,
) -> BTreeMap<String, Vec<&'a Compared<'b>>> {
    let name = |run: &&Compared| facet.1(&run.estimate.deployment).to_owned();
    group_by(runs.iter().copied(), name)
}

pub fn by_facet(runs: &[&Compared], facet: Facet) -> String {
    let metrics = leading_metrics(runs);
    let mut headers = vec![format!("\n{}", facet.0), "\nruns".to_owned()];
    for metric in &metrics {
        headers.extend([format!("{metric}\nmean error"), "\nbias".to_owned()]);
    }
    headers.push("good\npicks".to_owned());
    let line = |(name, runs): (String, Vec<&Compared>)| {
        let mut cells = vec![name, runs.len().to_string()];
        for found in metrics.iter().map(|metric| errors(&runs, *metric)) {
            cells.push(or_blank(found.map(|found| tenths(found.mean))));
            cells.push(or_blank(found.map(|found| signed(found.bias))));
        }
        cells.push(or_blank(good_picks(&runs).share().map(percent)));
        cells
    };
    text::table(
        &headers,
        &Vec::from_iter(split(runs, facet).into_iter().map(line)),
    )
}

fn worst(runs: &[&Compared], metric: Metric) -> String {
    let scored = runs
        .iter()
        .filter_map(|run| Some((*run, run.error(metric)?)));
    let mut scored = Vec::from_iter(scored);
    scored.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    let line = |(compared, error): &(&Compared, f64)| {
        vec![
            compared.run.label.clone(),
            describe(&compared.estimate),
            or_blank(compared.run.measured[metric].map(figure)),
            or_blank(compared.predicted[metric].map(figure)),
            signed(*error),
        ]
    };
    let lines = Vec::from_iter(scored.iter().take(WORST_SHOWN).map(line));
    let headers = [
        "run",
        "deployment and load",
        "measured",
        "predicted",
        "error",
    ];
    format!("Worst runs in {metric}\n{}", text::table(&headers, &lines))
}

fn predictions(runs: &[&Compared]) -> String {
    let metrics = [Metric::Ttft, Metric::Tpot, Metric::Tokens];
    let line = |compared: &&Compared| {
        let what = [compared.run.label.clone(), describe(&compared.estimate)];
        let figures = metrics.map(|metric| or_blank(compared.predicted[metric].map(figure)));
        what.into_iter().chain(figures).collect()
    };
    let headers = ["run", "deployment and load"].into_iter();
    let headers = Vec::from_iter(headers.chain(metrics.map(Metric::name)));
    text::table(&headers, &Vec::from_iter(runs.iter().map(line)))
}

fn plot(runs: &[&Compared], metric: Metric) -> String {
    let point = |run: &&Compared| Some((run.run.measured[metric]?, run.predicted[metric]?));
    let dots = Vec::from_iter(runs.iter().filter_map(point));
    let values = dots.iter().flat_map(|&(x, y)| [x, y]);
    let low = values.clone().fold(f64::INFINITY, f64::min);
    let high = values.fold(0.0, f64::max);
    Plot {
        x_label: &format!("measured {metric}"),
        y_label: &format!("predicted {metric}; on the line, a prediction is exact"),
        logarithmic: true,
        lines: vec![vec![(low, low), (high, high)]],
        dots,
        ..Plot::default()
    }
    .render()
}

/// Such as `tp4 ep4`.
pub(super) fn describe_layout(Layout { tp, dp, pp, ep }: Layout) -> String {
    let others = [("dp", dp), ("pp", pp), ("ep", ep)].into_iter();
    let others = others.filter(|(_, ways)| *ways > 1);
    others.fold(format!("tp{tp}"), |text, (name, ways)| {
        format!("{text} {name}{ways}")
    })
}

fn describe(estimate: &Estimate) -> String {
    let (deployment, traffic) = (&estimate.deployment, &estimate.traffic);
    let pool = |pool: &Pool| match pool.workers {
        1 => describe_layout(pool.layout),
        workers => format!("{workers} x {}", describe_layout(pool.layout)),
    };
    let prefill = deployment
        .prefill
        .as_ref()
        .map(|prefill| pool(prefill) + " > ");
    let load = match estimate.load {
        Load::Concurrency(users) => format!("x{users}"),
        Load::Rate(rate) => format!("at {}/s", figure(rate.0)),
    };
    format!(
        "{} {} {} {} {}{} {}/{} {load}",
        deployment.model.name.rsplit('/').next().unwrap_or_default(),
        deployment.weights,
        deployment.pool.gpu.name,
        deployment.engine.name,
        prefill.unwrap_or_default(),
        pool(&deployment.pool),
        traffic.input_tokens,
        traffic.output_tokens,
    )
}

/// Shares, not percentages: overall, then by model, GPU, engine and kind of deployment.
pub fn as_json(runs: &[&Compared]) -> Value {
    let mut summary = scores(runs);
    for facet in FACETS {
        let parts = split(runs, facet).into_iter();
        let parts = parts.map(|(name, runs)| (name, scores(&runs).into()));
        summary.insert(format!("by_{}", facet.0), Row::from_iter(parts).into());
    }
    summary.into()
}

fn scores(runs: &[&Compared]) -> Row {
    let short = |share: f64| significant(share, 4);
    let mut scores = row! {"runs": runs.len()};
    for metric in Metric::ALL {
        if let Some(found) = errors(runs, *metric) {
            let score = json!({
                "runs": found.runs,
                "mean_error": short(found.mean),
                "median_error": short(found.median),
                "median_bias": short(found.bias),
                "in_range": in_range(runs, *metric).share().map(short),
            });
            scores.insert(metric.to_string(), score);
        }
    }
    let picks = good_picks(runs).share().map(short);
    scores.insert("good_picks".to_owned(), picks.into());
    let picks = layout_picks(runs).share().map(short);
    scores.insert("layout_picks".to_owned(), picks.into());
    scores
}
