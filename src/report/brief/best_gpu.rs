//! Which type of GPU does best, and which is cheapest, at each setting of a sweep's other axes.

use super::grid::WinnerMap;
use super::listing::{Cell, Listing, Shown};
use super::sweep::{Metric, axis_column, cut_rows};
use super::{Block, Fact, Medium, Section, phrases};
use crate::ranges::group_by;
use crate::report::rows::Entry;
use crate::scenario::Scenario;
use crate::text::grouped;

const TITLE: &str = "Which GPU to choose";

/// The cell that does best by a metric, among those that differ only in their GPU.
struct Leader {
    at: usize,
    /// Every GPU that does as well is named too.
    gpu: String,
    value: f64,
    /// The next GPU and its value.
    next: Option<(String, f64)>,
}

pub fn section<E: Entry>(
    map: &WinnerMap<E>,
    metrics: &[Metric],
    scenario: &Scenario,
    medium: Medium,
) -> Section {
    let sweep = map.sweep;
    let gpu_axis = (sweep.axes.iter()).position(|axis| axis.key == "gpu" && axis.values.len() > 1);
    let first = |is_cost| metrics.iter().find(|metric| metric.is_cost() == is_cost);
    // Where the search chose the GPU, it is known to lead only by what the search ranked.
    let (mut starts, compared) = match gpu_axis {
        _ if metrics.is_empty() => return Section::new(TITLE, []),
        Some(axis) => (
            Vec::from_iter(map.starts(axis)),
            [first(false), first(true)],
        ),
        None if scenario.gpu.len() > 1 => (
            Vec::from_iter(0..sweep.cells.len()),
            [metrics.first(), None],
        ),
        None => return Section::new(TITLE, []),
    };
    let leader_from = |start: &usize, metric: &Metric| match gpu_axis {
        Some(axis) => leader(map, map.along(*start, axis), metric),
        None => leader(map, [*start].into_iter(), metric),
    };
    let compared = Vec::from_iter(compared.into_iter().flatten().map(|metric| {
        (
            metric,
            Vec::from_iter(starts.iter().map(|start| leader_from(start, metric))),
        )
    }));
    let verdicts = compared
        .iter()
        .map(|(metric, leaders)| verdict(metric, leaders));
    let mut blocks = Vec::from_iter(Block::facts(verdicts));

    // The terminal's table of cells already names the GPU that a search chose.
    if gpu_axis.is_some() || medium == Medium::Page {
        blocks.extend(cut_rows(&mut starts, medium));
        let mut listing = Listing::<E>::new(starts.iter().map(|_| None));
        for axis in (0..sweep.axes.len()).filter(|axis| Some(*axis) != gpu_axis) {
            axis_column(&mut listing, sweep, axis, starts.iter().copied());
        }
        listing.label_by(|_| true);
        for (metric, leaders) in &compared {
            columns(&mut listing, metric, &leaders[..starts.len()]);
        }
        let rows = compared[compared.len() - 1].1.iter().zip(&starts);
        listing.open(
            rows.map(|(leader, start)| map.opens(leader.as_ref().map_or(*start, |it| it.at), 0)),
        );
        blocks.push(Block::Table(listing.table(false, false)));
    }
    if gpu_axis.is_none() && first(true).is_some() && !metrics[0].is_cost() {
        let hint = "To see the cheapest too, vary `gpu` or set `rank_by` to cost.";
        blocks.push(Block::Aside(hint.into()));
    }
    Section::new(TITLE, blocks)
}

fn leader<E: Entry>(
    map: &WinnerMap<E>,
    cells: impl Iterator<Item = usize>,
    metric: &Metric,
) -> Option<Leader> {
    let mut rivals = Vec::from_iter(cells.filter_map(|at| {
        let winner = map.sweep.cells[at].rows.first()?;
        Some((
            at,
            phrases::gpu(&winner.estimate().deployment),
            metric.of(winner)?,
        ))
    }));
    let sign = if metric.more_is_better { -1.0 } else { 1.0 };
    rivals.sort_by(|a, b| (sign * a.2).total_cmp(&(sign * b.2)));
    let &(at, _, value) = rivals.first()?;
    let (tied, behind) = rivals.split_at(rivals.partition_point(|rival| rival.2 == value));
    Some(Leader {
        at,
        gpu: Vec::from_iter(tied.iter().map(|(_, gpu, _)| gpu.as_str())).join(" or "),
        value,
        next: behind.first().map(|(_, gpu, value)| (gpu.clone(), *value)),
    })
}

/// "Cheapest: B200 at 30 of 36 settings and H100 at 6, by dollars an hour."
fn verdict(metric: &Metric, leaders: &[Option<Leader>]) -> Fact {
    let mut wins = Vec::from_iter(group_by(leaders.iter().flatten(), |leader| {
        leader.gpu.clone()
    }));
    wins.sort_by_key(|(_, won)| std::cmp::Reverse(won.len()));
    let all = phrases::count(leaders.len() as f64, "setting");
    let each = wins.iter().enumerate().map(|(place, (gpu, won))| {
        match (place, grouped(won.len() as f64)) {
            _ if won.len() == leaders.len() => format!("{gpu} at every setting"),
            (0, won) => format!("{gpu} at {won} of {all}"),
            (_, won) => format!("{gpu} at {won}"),
        }
    });
    let text = format!(
        "{}, by {}.",
        phrases::list(&Vec::from_iter(each)),
        metric.name
    );
    Fact::new(if metric.is_cost() { "Cheapest" } else { "Best" }, text)
}

fn columns<E: Entry>(listing: &mut Listing<E>, metric: &Metric, leaders: &[Option<Leader>]) {
    let mut column = |header: &str, when, cell: &dyn Fn(&Leader) -> Option<Cell>| {
        listing.cells(
            header,
            when,
            leaders.iter().map(|leader| cell(leader.as_ref()?)),
        );
    };
    let role = if metric.is_cost() { "cheapest" } else { "best" };
    column(role, Shown::Always, &|leader| Cell::text(&leader.gpu));
    let name = textwrap::fill(metric.name, 17);
    column(&name, Shown::Always, &|leader| {
        Cell::number(leader.value, metric.show)
    });
    column(&format!("next\n{role}"), Shown::IfItFits, &|leader| {
        let (gpu, value) = leader.next.as_ref()?;
        Cell::text(format!("{gpu}, {}", phrases::change(leader.value, *value)))
    });
}
