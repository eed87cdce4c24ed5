//! The brief of a grid of questions, whose answers are deployments or fleets.

use super::alternatives::{self, Objective};
use super::assurance::{self, OPTIMUM_AT_TARGET, SAFE_CHANCE};
use super::grid::WinnerMap;
use super::listing::{Cell, Listing, Shown};
use super::phrases::{self, chance, count, dollars};
use super::{Block, Brief, Fact, Figure, Medium, Section, best_gpu, detail, trend};
use crate::error::Result;
use crate::predict::Estimate;
use crate::questions::{Ranked, Sweep};
use crate::report::rows::{Entry, axis_value, reason};
use crate::rows::Bill;
use crate::scenario::Scenario;
use crate::text::{figure, grouped};

/// A browser slows down past this; the CSV holds every row.
const MAX_PAGE_ROWS: usize = 2_000;

/// A longer key breaks at its underscores.
const HEADER_WIDTH: usize = 11;

/// A number to compare cells by.
#[derive(Clone, Copy)]
pub struct Metric {
    pub name: &'static str,
    pub value: fn(&Estimate, Bill) -> Option<f64>,
    pub show: fn(f64) -> String,
    pub more_is_better: bool,
}

impl Metric {
    const THROUGHPUT: Self = Self {
        name: "output tokens/s",
        value: |estimate, _| Some(estimate.outcome.output_tokens_per_s.0),
        show: figure,
        more_is_better: true,
    };
    const PER_GPU: Self = Self {
        name: "tokens/s for each GPU",
        value: |_, bill| Some(bill.tokens_per_gpu()),
        ..Self::THROUGHPUT
    };
    pub const GPUS: Self = Self {
        name: "GPUs",
        value: |_, bill| Some(bill.gpus.into()),
        show: grouped,
        more_is_better: false,
    };
    pub const PER_MILLION: Self = Self {
        name: "dollars a million output tokens",
        value: |_, bill| bill.per_million_sold(),
        show: dollars,
        more_is_better: false,
    };

    pub fn of(&self, entry: &impl Entry) -> Option<f64> {
        (self.value)(entry.estimate(), entry.bill()).filter(|value| value.is_finite())
    }

    pub fn is_cost(&self) -> bool {
        self.unit() != self.name
    }

    /// The unit after a shown value, which has its own dollar sign.
    pub fn unit(&self) -> &'static str {
        self.name.trim_start_matches("dollars ")
    }
}

/// What differs between a sweep of deployments and one of fleets.
pub struct Subject<E> {
    /// The headline's subject and verb.
    pub lead: &'static str,
    /// The headline uses the first that has a value.
    pub metrics: Vec<Metric>,
    pub results: fn(&mut Listing<E>),
    /// Whether the terminal plots it too.
    pub plotted: bool,
    pub objective: Objective,
}

pub fn of_winners(sweep: &Sweep<Ranked>, scenario: &Scenario, medium: Medium) -> Result<Brief> {
    use Metric as M;
    let objective = Objective::of(scenario);
    let (lead, metrics) = match objective {
        Objective::Throughput => (
            "the winner serves",
            [M::THROUGHPUT, M::PER_GPU, M::PER_MILLION],
        ),
        Objective::FewestGpus | Objective::HourlyCost => {
            ("the winner takes", [M::GPUS, M::PER_GPU, M::PER_MILLION])
        }
        Objective::TokenCost => (
            "the winner costs",
            [M::PER_MILLION, M::THROUGHPUT, M::PER_GPU],
        ),
    };
    let subject = Subject {
        lead,
        metrics: metrics.into(),
        results: |listing| listing.deployment_results(),
        plotted: false,
        objective,
    };
    brief(sweep, &subject, scenario, medium)
}

pub fn brief<E: Entry>(
    sweep: &Sweep<E>,
    subject: &Subject<E>,
    scenario: &Scenario,
    medium: Medium,
) -> Result<Brief> {
    let map = WinnerMap::new(sweep);
    let mut metrics = subject.metrics.clone();
    metrics.retain(|metric| map.extremes(metric).is_some());
    let table = table(&map, subject, medium);
    let gpus = best_gpu::section(&map, &metrics, scenario, medium);
    let changes = map.changes();
    let trust = trust(&map, subject.objective);
    let sections = match medium {
        Medium::Terminal => {
            let lead = &metrics[..metrics.len().min(1)];
            let curve = subject.plotted.then(|| trend::section(&map, lead, medium));
            let grid = (sweep.axes.len() == 2).then(|| map.grids(lead));
            let sections = [trust, gpus, table].into_iter().chain(curve).chain(grid);
            sections.chain([changes]).collect()
        }
        Medium::Page => {
            let (grids, curves) = (map.grids(&metrics), trend::section(&map, &metrics, medium));
            let details = detail::section(map.entries())?;
            vec![gpus, trust, grids, changes, curves, table, details]
        }
    };
    let extremes = metrics.first().and_then(|metric| {
        let ends = map.extremes(metric)?;
        let end = |(at, value)| Figure::new((metric.show)(value), metric.unit(), map.name(at));
        Some(ends.map(end))
    });
    let headline = headline(&map, subject.lead, extremes.as_ref());
    let (feasible, cells) = (map.winners().count(), sweep.cells.len());
    let feasible = format!("{} of {}", grouped(feasible as f64), grouped(cells as f64));
    let feasible = Figure::new(feasible, "cells", "have an answer");
    Ok(Brief {
        headline,
        figures: extremes.into_iter().flatten().chain([feasible]).collect(),
        sections,
        ..Brief::default()
    })
}

fn headline<E: Entry>(map: &WinnerMap<E>, lead: &str, extremes: Option<&[Figure; 2]>) -> String {
    let Sweep { axes, cells } = map.sweep;
    let keys = phrases::list(&Vec::from_iter(axes.iter().map(|axis| axis.key)));
    let all = count(cells.len() as f64, "cell");
    let Some([low, high]) = extremes else {
        return format!("Nothing is feasible in {all} over {keys}.");
    };
    let span = if low.value == high.value {
        format!("{} {}", low.value, low.label)
    } else {
        let (from, to) = (&low.note, &high.note);
        format!(
            "from {} {} ({from}) to {} ({to})",
            low.value, low.label, high.value
        )
    };
    let infeasible = match cells.len() - map.winners().count() {
        0 => String::new(),
        blank => format!(" Nothing is feasible in {}.", count(blank as f64, "cell")),
    };
    format!("In {all} over {keys}, {lead} {span}.{infeasible}")
}

/// Drops the rows that a page has no room for, and says so.
pub fn cut_rows<T>(rows: &mut Vec<T>, medium: Medium) -> Option<Block> {
    if medium == Medium::Terminal {
        return None;
    }
    let omitted = Block::omitted(MAX_PAGE_ROWS, rows.len(), "rows", "The CSV has them all.");
    rows.truncate(MAX_PAGE_ROWS);
    omitted
}

/// Appends a column with the value that each of the cells has on an axis.
pub fn axis_column<E: Entry>(
    listing: &mut Listing<E>,
    sweep: &Sweep<E>,
    axis: usize,
    cells: impl Iterator<Item = usize>,
) {
    let key = sweep.axes[axis].key;
    let cells = cells.map(|at| {
        let text = sweep.cells[at].values[axis].clone();
        let number = axis_value(key, &text).as_f64();
        Some(Cell { text, number })
    });
    let header = textwrap::fill(&key.replace('_', "_ "), HEADER_WIDTH).replace(' ', "");
    listing.cells(&header, Shown::Always, cells);
}

fn table<E: Entry>(map: &WinnerMap<E>, subject: &Subject<E>, medium: Medium) -> Section {
    let sweep = map.sweep;
    let mut rows = Vec::from_iter(sweep.cells.iter().enumerate().flat_map(|(at, cell)| {
        let places = 0..cell.rows.len().max(1);
        places.map(move |place| (at, place))
    }));
    let omitted = cut_rows(&mut rows, medium);
    let mut listing = Listing::new(
        rows.iter()
            .map(|(at, place)| sweep.cells[*at].rows.get(*place)),
    );
    for axis in 0..sweep.axes.len() {
        axis_column(&mut listing, sweep, axis, rows.iter().map(|(at, _)| *at));
    }
    if rows.iter().any(|(_, place)| *place > 0) {
        listing.ranks(rows.iter().map(|(_, place)| place + 1));
    }
    listing.label_by(|_| true);
    listing.open(rows.iter().map(|(at, place)| map.opens(*at, *place)));
    listing.deployment(&Vec::from_iter(sweep.axes.iter().map(|axis| axis.key)));
    (subject.results)(&mut listing);
    listing.evidence();

    let mut footnotes = Vec::new();
    let limit = if medium == Medium::Page { 100 } else { 12 };
    let notes = rows.iter().map(|(at, _)| {
        let why = sweep.cells[*at].why.as_ref()?;
        Cell::text(footnote(&mut footnotes, limit, reason(why)))
    });
    listing.cells("why\nnot", Shown::Always, notes);
    let legend = listing.legend() + &listing.common_engine().unwrap_or_default();
    let legend = (sweep.cells.iter().any(|cell| !cell.rows.is_empty())).then_some(legend);
    let blocks = omitted
        .into_iter()
        .chain([Block::Table(listing.table(false, true))]);
    let blocks = blocks.chain(legend.map(Block::Aside));
    Section::new("Every cell", blocks.chain(Block::facts(footnotes)))
}

/// The mark of the footnote that gives `reason`. Reasons past the limit share one last footnote.
fn footnote(notes: &mut Vec<Fact>, limit: usize, reason: String) -> String {
    if let Some(note) = notes.iter().find(|note| note.text == reason) {
        return note.label.clone();
    }
    if notes.len() < limit {
        notes.push(Fact::new(format!("[{}]", notes.len() + 1), reason));
    } else if notes.len() == limit {
        let rest = "The `why` column of the CSV and JSON has the other reasons.";
        notes.push(Fact::new("[+]", rest));
    }
    notes[notes.len() - 1].label.clone()
}

fn trust<E: Entry>(map: &WinnerMap<E>, objective: Objective) -> Section {
    let winners = Vec::from_iter(map.winners().map(|(_, entry)| entry.estimate()));
    let chance_of = |winner: &&Estimate| winner.uncertainty.meet_probability;
    let chances = || winners.iter().filter_map(chance_of);
    let span = chances().reduce(f64::min).zip(chances().reduce(f64::max));
    let meets = span.map(|(least, most)| {
        let mut span = vec![chance(least), chance(most)];
        span.dedup();
        let mut text = span.join(" to ") + " that real hardware meets the targets.";
        if least < SAFE_CHANCE {
            text += &format!(" {OPTIMUM_AT_TARGET} --confidence 0.9 leaves a margin.");
        }
        Fact::new("Chance", text).caution(least < SAFE_CHANCE)
    });
    let cautions = super::cautions(winners.iter().copied()).into_iter();
    let cautions = cautions.map(|(text, cells)| format!("{text} ({})", count(cells, "cell")));
    let facts = (meets.into_iter())
        .chain(Fact::list("Caution", cautions).map(|fact| fact.caution(true)))
        .chain(launch_notes(&winners))
        .chain(assurance::long_wait(winners.iter().copied()))
        .chain(assurance::calibration(&winners))
        .chain(explored(map, objective));
    Section::new("How sure this is", Block::facts(facts))
}

/// The commonest of the winners' caveats. Each launch folder has all of its own.
fn launch_notes(winners: &[&Estimate]) -> impl Iterator<Item = Fact> + use<> {
    const MOST: usize = 4;
    let all = winners.iter().flat_map(|winner| &winner.caveats);
    let mut counted = Vec::from_iter(crate::ranges::group_by(all, |caveat| *caveat));
    counted.sort_by_key(|(_, cells)| std::cmp::Reverse(cells.len()));
    let notes = counted
        .iter()
        .take(MOST)
        .map(|(text, cells)| format!("{text} ({})", count(cells.len() as f64, "cell")));
    let more = counted.len().checked_sub(MOST).filter(|more| *more > 0);
    let more =
        more.map(|more| format!("The launch files hold {}.", count(more as f64, "more note")));
    Vec::from_iter(Fact::list("Note", notes.chain(more)).map(|fact| fact.caution(true))).into_iter()
}

/// The cells that an unbacked layout would win, and the one where it leads most.
fn explored<E: Entry>(map: &WinnerMap<E>, objective: Objective) -> Option<Fact> {
    let leads = Vec::from_iter(map.winners().filter_map(|(at, winner)| {
        let other = map.sweep.cells[at].alternatives.explored.as_deref()?;
        Some((at, winner, other))
    }));
    let lead = |(_, winner, other): &&(usize, &E, &E)| {
        other.bill().tokens_per_gpu() / winner.bill().tokens_per_gpu()
    };
    let &(at, winner, other) = leads.iter().max_by(|a, b| lead(a).total_cmp(&lead(b)))?;
    let text = format!(
        "Another layout would win {}. At {}: {}",
        count(leads.len() as f64, "cell"),
        map.name(at),
        alternatives::unproven(objective, winner, other)
    );
    Some(Fact::new("Unproven", text))
}
