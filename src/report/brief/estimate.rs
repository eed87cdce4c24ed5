//! The brief of one deployment under one load.

use super::listing::{Cell, Listing, Shown, Table};
use super::phrases::{self, Statistic, duration, statistics};
use super::{Block, Brief, Fact, Medium, Section, assurance, charts, detail};
use crate::error::Result;
use crate::predict::Estimate;
use crate::questions::front_end_limit;
use crate::rows::Bill;
use crate::text::{figure, significant};
use crate::units::Seconds;

pub fn brief(estimate: &Estimate, medium: Medium) -> Result<Brief> {
    let latency = (!estimate.outcome.overloaded).then(|| Block::Table(latency_table(estimate)));
    let facts = rates(estimate).chain([detail::settings(estimate), detail::cache(estimate)]);
    let trust = (assurance::meets(estimate, "").into_iter())
        .chain(assurance::cautions(estimate))
        .chain([assurance::evidence(estimate)])
        .chain(assurance::notes(estimate));
    let mut sections = vec![
        Section::new("Latency", latency),
        super::classes::section(estimate),
        Section::new("Deployment", Block::facts(facts)),
        super::reuse::section(estimate, None),
        Section::new("How sure this is", Block::facts(trust)),
        Section::new("Time and memory", detail::breakdowns(estimate)),
    ];
    match medium {
        Medium::Terminal => sections.push(detail::launch(estimate)),
        Medium::Page => {
            sections.insert(1, charts::frontier(&[(estimate, &[])]));
            sections.push(Section::new("Launch", detail::launch_files(estimate)?));
        }
    }
    Ok(Brief {
        headline: headline(estimate),
        figures: assurance::figures(estimate),
        sections,
        ..Brief::default()
    })
}

fn headline(estimate: &Estimate) -> String {
    let deployment = &estimate.deployment;
    let subject = format!(
        "{} on {}, as {},",
        deployment.model.name,
        phrases::hardware(deployment),
        phrases::workers(deployment, 1)
    );
    let (load, tokens) = (phrases::load(estimate.load), phrases::throughput(estimate));
    if estimate.outcome.overloaded {
        let most = figure(estimate.outcome.requests_per_s.0);
        return format!(
            "{subject} is overloaded at {load}: it finishes at most {most} requests/s \
             ({tokens} output tokens/s), so its queue and latency grow without end."
        );
    }
    let latencies = phrases::latencies(estimate);
    let verdict = match shortfall(estimate) {
        Some(shortfall) => format!(" That {shortfall}."),
        None if estimate.uncertainty.meet_probability.is_none() => String::new(),
        None => " That is within the targets.".into(),
    };
    let served = phrases::served(estimate);
    format!("{subject} serves {served} for {load}, at {latencies}.{verdict}")
}

pub fn shortfall(estimate: &Estimate) -> Option<String> {
    let latencies = statistics(estimate);
    let missed = |latency: &&Statistic| latency.target.is_some_and(|limit| latency.value > limit);
    let missed = Vec::from_iter(latencies.iter().filter(missed).map(|latency| latency.name));
    match missed[..] {
        _ if estimate.outcome.overloaded => Some("is overloaded".into()),
        [] if !estimate.outcome.classes.is_empty() => {
            let each = estimate.by_class().filter_map(|(class, own)| {
                Some(format!("{} for `{}`", shortfall(&own)?, class.name))
            });
            Some(Vec::from_iter(each).join(", and ")).filter(|text| !text.is_empty())
        }
        [] => {
            let asked = estimate.targets.confidence?;
            let chance = estimate.uncertainty.meet_probability?;
            let (shown, level) = (phrases::chance(chance), significant(asked * 100.0, 6));
            (chance < asked).then(|| {
                format!("has a chance of {shown} of meeting the targets, short of the {level}% confidence asked for")
            })
        }
        [one] => Some(format!("misses the {one} target")),
        _ => Some(format!("misses the {} targets", phrases::list(&missed))),
    }
}

fn rates(estimate: &Estimate) -> impl Iterator<Item = Fact> {
    let bill = Bill::of(estimate);
    let rates = format!(
        "{} requests/s, and {} output tokens/s for each GPU (method: {}).",
        figure(estimate.outcome.requests_per_s.0),
        figure(bill.tokens_per_gpu()),
        estimate.outcome.method,
    );
    let cost = phrases::cost(bill).map(|cost| Fact::new("Cost", cost + "."));
    let limit = front_end_limit(&estimate.outcome).map(|limit| Fact::new("Limit", limit));
    let rates = Fact::new("Throughput", rates);
    [Some(rates), limit, cost].into_iter().flatten()
}

fn latency_table(estimate: &Estimate) -> Table {
    let outcome = &estimate.outcome;
    let latencies = statistics(estimate);
    let spreads = [&outcome.ttft, &outcome.tpot, &outcome.e2e];
    let time = |time: Option<Seconds>| Cell::number(time?.0, |time| duration(Seconds(time)));
    let mut listing = Listing::<Estimate>::new([]);
    let mut column = |header: &str, cells: [Option<Cell>; 3]| {
        let rows = latencies.iter().zip(cells);
        let cells = rows.filter_map(|(latency, cell)| latency.exists.then_some(cell));
        listing.cells(header, Shown::Always, cells);
    };
    column("", ["TTFT", "TPOT", "End to end"].map(Cell::text));
    column("mean", latencies.map(|latency| time(Some(latency.mean))));
    let ranges = latencies.map(|latency| latency.range);
    column("80%\nlow", ranges.map(|range| time(range.unzip().0)));
    column("80%\nhigh", ranges.map(|range| time(range.unzip().1)));
    let mut percentiles = vec![50.0, 90.0, 99.0];
    percentiles.extend(estimate.targets.percentile);
    percentiles.sort_by(f64::total_cmp);
    percentiles.dedup();
    for at in percentiles {
        let cells = spreads.map(|spread| time(spread.percentile(at)));
        column(&format!("p{at}"), cells);
    }
    let target =
        |latency: Statistic| Cell::number(latency.target?.0, |s| phrases::target(Seconds(s)));
    let header = format!("target\n({})", phrases::statistic(&estimate.targets));
    column(&header, latencies.map(target));
    listing.table(false, false)
}
