//! The brief of a capacity plan.

use super::alternatives::{self, Objective};
use super::charts::{Chart, MAX_SERIES, Point, Rule, Series};
use super::listing::{self, Listing};
use super::phrases::{self, amount, count, dollars};
use super::sweep::{self, Metric, Subject};
use super::{Block, Brief, Fact, Figure, Medium, Section, assurance, classes, detail, payer};
use crate::error::Result;
use crate::fleet::HOURS_A_MONTH;
use crate::questions::{Fleet, Sweep};
use crate::report::rows::Entry;
use crate::scenario::Scenario;
use crate::text::{figure, grouped, percent};

const HOURLY: Metric = Metric {
    name: "dollars an hour",
    value: |_, bill| Some(bill.per_hour()?.0),
    show: dollars,
    more_is_better: false,
};

pub fn brief(plan: &Sweep<Fleet>, scenario: &Scenario, medium: Medium) -> Result<Brief> {
    let objective = Objective::HourlyCost;
    if !plan.axes.is_empty() {
        let monthly = (medium == Medium::Page).then_some(payer::MONTHLY);
        let metrics = monthly
            .into_iter()
            .chain([HOURLY, Metric::GPUS, Metric::PER_MILLION]);
        let subject = Subject {
            lead: "the best fleet takes",
            metrics: metrics.collect(),
            results: |listing| listing.fleet_results(),
            plotted: true,
            objective,
        };
        let mut brief = sweep::brief(plan, &subject, scenario, medium)?;
        if medium == Medium::Page {
            brief.sections.insert(0, payer::of_grid(plan));
        }
        return Ok(brief);
    }
    let cell = &plan.cells[0];
    let fleets = &cell.rows[..];
    let pools = &cell.alternatives.class_pools;
    let separate = classes::pools(fleets.first(), pools, scenario.gpus);
    let Some(best) = fleets.first() else {
        let mut brief = Brief::infeasible(cell.why.as_ref());
        brief.sections.push(separate);
        return Ok(brief);
    };
    let others = alternatives::section(best, &cell.alternatives, objective, scenario);
    let footnote = " Results are with any headroom added and spares down, but the cost of a million output tokens is at the demand.";
    let ranking = listing::ranking(fleets, Listing::fleet_results, objective, footnote);
    let mut sections = vec![
        trust(fleets, medium),
        classes::section(&best.estimate),
        separate,
        super::reuse::section(best, Some(best.capacity)),
        others,
        ranking,
        about(best, scenario),
    ];
    let headline = match medium {
        Medium::Terminal => {
            sections.push(detail::launch(&best.estimate));
            headline(best)
        }
        Medium::Page => {
            let what_runs = Section::new("What to run", [Block::Prose(headline(best))]);
            sections.splice(..0, [payer::section(fleets), what_runs]);
            sections.extend([
                cost_curves(fleets),
                detail::section(detail::ranked(fleets))?,
            ]);
            payer::headline(best)
        }
    };
    let verdict = classes::verdict(Some(best), pools).map(|verdict| format!(" {verdict}"));
    Ok(Brief {
        headline: headline + &verdict.unwrap_or_default(),
        figures: figures(best),
        sections,
        ..Brief::default()
    })
}

fn headline(fleet: &Fleet) -> String {
    let deployment = &fleet.estimate.deployment;
    let hourly = fleet.bill().per_hour();
    let cost = hourly.map(|usd| format!(" It costs {} an hour.", dollars(usd.0)));
    let spares = (fleet.spares > 0).then(|| format!(" ({} spare)", fleet.spares));
    format!(
        "To serve {} for {}, run {} on {}: {}{}, each {}.{}",
        deployment.model.name,
        phrases::load(fleet.demand),
        phrases::billed_hardware(deployment, fleet.gpus),
        count(fleet.nodes, "node"),
        count(fleet.replicas, "replica"),
        spares.unwrap_or_default(),
        phrases::workers(deployment, fleet.live_replicas()),
        cost.unwrap_or_default(),
    )
}

fn figures(fleet: &Fleet) -> Vec<Figure> {
    let gpus = format!("{} GPUs", phrases::gpu(&fleet.estimate.deployment));
    let size = Figure::new(grouped(fleet.gpus), gpus, count(fleet.nodes, "node"));
    let cost = fleet.bill().per_hour().map(|hourly| {
        let note = format!("{} an hour", dollars(hourly.0));
        Figure::new(dollars(hourly.0 * HOURS_A_MONTH), "a month", note)
    });
    let capacity = format!("of {}", phrases::load(fleet.capacity));
    let used = Figure::new(percent(fleet.utilisation), "utilisation", capacity);
    let latencies = assurance::latency_figures(&fleet.estimate);
    let figures = cost.into_iter().chain([size, used]);
    figures.chain(latencies).collect()
}

fn about(fleet: &Fleet, scenario: &Scenario) -> Section {
    let estimate = &fleet.estimate;
    let down = (fleet.spares > 0).then(|| format!(" with {} down", count(fleet.spares, "replica")));
    let down = down.unwrap_or_default();
    let capacity = format!(
        "Up to {} within the targets{down}; the demand uses {} of it.",
        phrases::load(fleet.capacity),
        percent(fleet.utilisation)
    );
    let headroom = scenario.headroom.filter(|share| *share > 0.0);
    let headroom = headroom.map(|share| format!(" ({} headroom)", percent(share)));
    let latency = format!(
        "{} at {}{}{down}",
        phrases::latencies(estimate),
        phrases::load(estimate.load),
        headroom.unwrap_or_default()
    );
    let facts = [
        Fact::new("Capacity", capacity),
        Fact::new("Latency", phrases::sentence(&latency)),
    ];
    let settings = [detail::settings(estimate)];
    let facts = facts.into_iter().chain(cost(fleet)).chain(settings);
    Section::new("About the winner", Block::facts(facts))
}

fn cost(fleet: &Fleet) -> Option<Fact> {
    let (hourly, per_million) = (fleet.bill().per_hour()?, fleet.bill().per_million()?);
    let headroom = amount(fleet.estimate.load) / amount(fleet.demand);
    let in_use =
        (headroom > 1.0).then(|| format!(" ({} with the headroom in use)", dollars(per_million)));
    let text = format!(
        "{} a month. A million output tokens cost {} at the demand{}.",
        dollars(hourly.0 * HOURS_A_MONTH),
        dollars(fleet.bill().per_million_sold()?),
        in_use.unwrap_or_default()
    );
    Some(Fact::new("Cost", text))
}

fn trust(fleets: &[Fleet], medium: Medium) -> Section {
    let estimate = &fleets[0].estimate;
    let probability = estimate.uncertainty.meet_probability.unwrap_or(1.0);
    let remark = if probability < assurance::SAFE_CHANCE && estimate.targets.confidence.is_none() {
        "--confidence 0.9 sizes a safer fleet."
    } else {
        ""
    };
    let rows = Vec::from_iter(fleets.iter().map(Entry::estimate));
    assurance::section(&rows, remark, medium)
}

/// What each fleet would cost at up to twice the demand, in whole replicas.
fn cost_curves(fleets: &[Fleet]) -> Section {
    const MAX_CURVES: usize = MAX_SERIES / 2;
    let best = &fleets[0];
    let priced = fleets.iter().all(|fleet| fleet.bill().price.is_some());
    let curve = |(rank, fleet)| cost_curve(rank, fleet, priced);
    let chart = Chart {
        x_label: format!("demand, {}", phrases::load_unit(best.demand)),
        y_label: if priced { HOURLY } else { Metric::GPUS }.name.into(),
        series: (1..).zip(fleets).take(MAX_CURVES).map(curve).collect(),
        rule: Some(Rule {
            x: amount(best.demand),
            label: format!("demand, {}", phrases::load(best.demand)),
            shade: None,
        }),
        ..Chart::default()
    };
    let caveat = "Only the marked points are searched. The steps scale each fleet by its capacity \
                  for one replica; --vary request_rate=... searches every demand.";
    let blocks = [Block::Chart(chart), Block::Aside(caveat.into())];
    let omitted = Block::omitted(
        MAX_CURVES,
        fleets.len(),
        "fleets",
        "The ranking has them all.",
    );
    Section::new("Cost as demand grows", blocks.into_iter().chain(omitted))
}

fn cost_curve(rank: usize, fleet: &Fleet, priced: bool) -> Series {
    const MAX_STEPS: u32 = 40;
    let (live, demand) = (fleet.live_replicas(), amount(fleet.demand));
    let headroom = amount(fleet.estimate.load) / demand;
    let each = amount(fleet.capacity) / headroom / f64::from(live);
    let price = fleet.bill().price.filter(|_| priced);
    let point = |x: f64, replicas: u32, marked: bool| {
        let replicas = replicas + fleet.spares;
        let gpus = f64::from(replicas) * f64::from(fleet.replica_gpus);
        let hourly = price.map(|price| price.0 * gpus);
        let tip = [
            format!("{} {}", figure(x), phrases::load_unit(fleet.demand)),
            format!("{}, {}", count(replicas, "replica"), count(gpus, "GPU")),
        ];
        let cost = hourly.map(|usd| format!("{} an hour", dollars(usd)));
        Point {
            x,
            y: hourly.unwrap_or(gpus),
            detail: Some(rank - 1),
            marked,
            tip: tip.into_iter().chain(cost).collect(),
            ..Point::default()
        }
    };
    let mut points = vec![point(demand, live, true)];
    let sizes = (1..=2 * live).step_by((2 * live).div_ceil(MAX_STEPS) as usize);
    for replicas in sizes {
        let (from, to) = (f64::from(replicas - 1) * each, f64::from(replicas) * each);
        let ends = [from, to.min(2.0 * demand)].into_iter();
        let ends = ends.filter(|_| from < 2.0 * demand);
        points.extend(ends.map(|x| point(x, replicas, false)));
    }
    points.sort_by(|a, b| a.y.total_cmp(&b.y).then(a.x.total_cmp(&b.x)));
    let deployment = &fleet.estimate.deployment;
    let (gpu, shape) = (phrases::gpu(deployment), phrases::shape(deployment));
    Series {
        name: format!("{rank}. {gpu} {shape}"),
        points,
        ..Series::default()
    }
}
