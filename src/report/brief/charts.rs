//! Charts as data. The terminal plots them in dots, and the page's script draws them.

use serde::Serialize;

use super::phrases::{self, chance, statistics};
use super::{Block, Section, View};
use crate::predict::Estimate;
use crate::units::Seconds;

/// Ranked rows beyond these would only crowd the chart.
pub const MAX_SERIES: usize = 10;

/// A latency this many times its target is off the chart.
const FAR_PAST: f64 = 3.0;

#[derive(Default, Serialize)]
pub struct Chart {
    pub x_label: String,
    pub y_label: String,
    pub series: Vec<Series>,
    pub rule: Option<Rule>,
    pub style: Style,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Style {
    #[default]
    Lines,
    /// Each value holds until the next point.
    Steps,
    /// Steps, as areas on top of each other. The series have the same `x` values.
    Stacked,
}

#[derive(Default, Serialize)]
pub struct Series {
    pub name: String,
    /// Joined by a line, in this order.
    pub points: Vec<Point>,
    /// In a stacked chart, a line over the stack.
    pub overlay: bool,
    /// The indices of its colour and its dash pattern, where its place is not to choose them.
    pub stroke: Option<(usize, usize)>,
}

#[derive(Default, Serialize)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    /// The range of `x`.
    pub band: Option<(f64, f64)>,
    /// One of the answer's rows.
    pub marked: bool,
    /// Lines to show on hover.
    pub tip: Vec<String>,
    /// Written beside the point.
    pub label: Option<String>,
    /// The view of the section of details that a click opens.
    pub detail: Option<usize>,
}

/// A vertical line.
#[derive(Serialize)]
pub struct Rule {
    pub x: f64,
    pub label: String,
    pub shade: Option<Shade>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shade {
    Left,
    Right,
}

/// Throughput against each latency, for each ranked row and its deployment at other loads.
/// The first row is the winner.
pub fn frontier(rows: &[(&Estimate, &[Estimate])]) -> Section {
    let all = rows.len();
    let rows = &rows[..all.min(MAX_SERIES)];
    let (winner, _) = rows[0];
    let gpu = |row: &Estimate| phrases::gpu(&row.deployment);
    let names_gpus = rows.iter().any(|(row, _)| gpu(row) != gpu(winner));
    let latencies = statistics(winner);
    let statistic = phrases::statistic(&winner.targets);
    let view = |name: &str, x_label: String, axis: LatencyAxis, missed: Shade| {
        let latency = latencies[axis.latency];
        let chart = Chart {
            x_label,
            y_label: "output tokens/s".into(),
            series: rows
                .iter()
                .enumerate()
                .map(|row| axis.series(row, names_gpus))
                .collect(),
            rule: latency.target.map(|target| Rule {
                x: (axis.to_x)(target),
                label: format!("{} target, {}", latency.name, phrases::target(target)),
                shade: Some(missed),
            }),
            ..Chart::default()
        };
        let drawn = chart.series.iter().any(|series| !series.points.is_empty());
        let omitted = Block::omitted(MAX_SERIES, all, "rows", "The ranking has them all.");
        drawn.then(|| View::new(name, [Block::Chart(chart)].into_iter().chain(omitted)))
    };
    let in_ms = |name: &str, latency: usize| {
        let x_label = format!("{statistic} {}, ms", latencies[latency].name);
        let to_x = Seconds::ms;
        view(name, x_label, LatencyAxis { latency, to_x }, Shade::Right)
    };
    let per_user = LatencyAxis {
        latency: 1,
        to_x: |tpot| 1.0 / tpot.0,
    };
    let speed = format!("output tokens/s for each user (1 / {statistic} TPOT)");
    let views = [
        view("Speed for each user", speed, per_user, Shade::Left),
        in_ms("TPOT", 1),
        in_ms("TTFT", 0),
        winner.targets.e2e.and_then(|_| in_ms("End to end", 2)),
    ];
    Section {
        title: "Throughput against latency",
        views: views.into_iter().flatten().collect(),
    }
}

struct LatencyAxis {
    /// An index into [`statistics`].
    latency: usize,
    to_x: fn(Seconds) -> f64,
}

impl LatencyAxis {
    fn series(
        &self,
        (place, (row, curve)): (usize, &(&Estimate, &[Estimate])),
        names_gpus: bool,
    ) -> Series {
        let others = curve.iter().filter(|other| other.load != row.load);
        let mut loads = Vec::from_iter(others.chain([*row]));
        loads.sort_by(|a, b| phrases::amount(a.load).total_cmp(&phrases::amount(b.load)));
        let deployment = &row.deployment;
        let point = |at: &&Estimate| {
            let marked = at.load == row.load;
            Some(Point {
                label: (marked && names_gpus).then(|| phrases::gpu(deployment)),
                detail: Some(place),
                ..self.point(at, marked)?
            })
        };
        let (hardware, label) = (phrases::hardware(deployment), phrases::label(deployment));
        Series {
            name: format!("{}. {hardware}, {label}", place + 1),
            points: loads.iter().filter_map(point).collect(),
            ..Series::default()
        }
    }

    fn point(&self, estimate: &Estimate, marked: bool) -> Option<Point> {
        let latency = statistics(estimate)[self.latency];
        let far = (latency.target).is_some_and(|target| latency.value > target * FAR_PAST);
        let x = (self.to_x)(latency.value);
        if estimate.outcome.overloaded || !latency.exists || !x.is_finite() || (far && !marked) {
            return None;
        }
        // A percentile has no range of its own, so it takes the mean's, in proportion.
        let end = |end: Seconds| (self.to_x)(end * (latency.value / latency.mean));
        let band = latency.range.map(|(low, high)| (end(low), end(high)));
        let meets = estimate.uncertainty.meet_probability;
        let meets = meets.map(|p| format!("{} chance of meeting the targets", chance(p)));
        let tip = [
            phrases::load(estimate.load),
            format!("{} output tokens/s", phrases::throughput(estimate)),
            phrases::sentence(&phrases::latencies(estimate)),
        ];
        Some(Point {
            x,
            y: estimate.outcome.output_tokens_per_s.0,
            band: band.filter(|(a, b)| a.is_finite() && b.is_finite()),
            marked,
            tip: tip.into_iter().chain(meets).collect(),
            ..Point::default()
        })
    }
}
