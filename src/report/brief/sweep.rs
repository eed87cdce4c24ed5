//! The brief of a grid of questions, whose answers are deployments or fleets.

use super::alternatives::{self, Objective};
use super::assurance::{self, COMFORTABLE, OPTIMUM_MISSES};
use super::grid::Map;
use super::listing::{Cell, Listing, Need};
use super::phrases::{self, chance, count, dollars};
use super::{Block, Brief, Fact, Figure, Medium, Section, detail};
use crate::error::Result;
use crate::predict::Estimate;
use crate::questions::{Ranked, Sweep};
use crate::report::rows::{Entry, axis_value, reason};
use crate::rows::Bill;
use crate::scenario::Scenario;
use crate::text::{figure, grouped};

/// A browser slows down past this; the CSV holds every row.
const MOST_PAGE_ROWS: usize = 2_000;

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
        value: |_, bill| bill.per_million(),
        show: dollars,
        more_is_better: false,
    };

    pub fn of(&self, entry: &impl Entry) -> Option<f64> {
        (self.value)(entry.estimate(), entry.bill()).filter(|value| value.is_finite())
    }

    /// The unit after a shown value, which has its own dollar sign.
    pub fn unit(&self) -> &'static str {
        self.name.trim_start_matches("dollars ")
    }
}

/// What differs between a sweep of deployments and one of fleets.
pub struct Subject<E> {
    pub lead: &'static str,
    /// The first that has a value leads.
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
        results: |listing| {
            listing.throughput();
            listing.latency();
            listing.cost(Need::PageOnly);
        },
        plotted: false,
        objective,
    };
    brief(sweep, &subject, medium)
}

pub fn brief<E: Entry>(sweep: &Sweep<E>, subject: &Subject<E>, medium: Medium) -> Result<Brief> {
    let map = Map::new(sweep);
    let mut metrics = subject.metrics.clone();
    metrics.retain(|metric| map.extremes(metric).is_some());
    let table = table(sweep, subject, medium);
    let changes = map.changes();
    let trust = trust(&map, subject.objective);
    let sections = match medium {
        Medium::Terminal => {
            let lead = &metrics[..metrics.len().min(1)];
            let curve = subject.plotted.then(|| map.curves(lead));
            let grid = (sweep.axes.len() == 2).then(|| map.grids(lead));
            let sections = [trust, table].into_iter().chain(curve).chain(grid);
            sections.chain([changes]).collect()
        }
        Medium::Page => {
            let named = map.winners().map(|(at, entry)| (map.name(at), entry));
            let (grids, curves) = (map.grids(&metrics), map.curves(&metrics));
            vec![
                trust,
                grids,
                changes,
                curves,
                table,
                detail::section(named)?,
            ]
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

fn headline<E: Entry>(map: &Map<E>, lead: &str, extremes: Option<&[Figure; 2]>) -> String {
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

fn table<E: Entry>(sweep: &Sweep<E>, subject: &Subject<E>, medium: Medium) -> Section {
    let mut rows = Vec::from_iter(sweep.cells.iter().flat_map(|cell| {
        let places = 0..cell.rows.len().max(1);
        places.map(move |place| (cell, place))
    }));
    let cut = medium == Medium::Page && rows.len() > MOST_PAGE_ROWS;
    if cut {
        rows.truncate(MOST_PAGE_ROWS);
    }
    let mut listing = Listing::new(rows.iter().map(|(cell, place)| cell.rows.get(*place)));
    for (index, axis) in sweep.axes.iter().enumerate() {
        let cells = rows.iter().map(|(cell, _)| {
            let text = cell.values[index].clone();
            let number = axis_value(axis.key, &text).as_f64();
            Some(Cell { text, number })
        });
        let header = textwrap::fill(&axis.key.replace('_', "_ "), HEADER_WIDTH).replace(' ', "");
        listing.cells(&header, Need::Always, cells);
    }
    if rows.iter().any(|(_, place)| *place > 0) {
        listing.ranks(rows.iter().map(|(_, place)| Some(place + 1)));
    }
    listing.deployment(&Vec::from_iter(sweep.axes.iter().map(|axis| axis.key)));
    (subject.results)(&mut listing);
    listing.evidence();

    let mut reasons = Reasons::new(medium);
    let notes = rows.iter().map(|(cell, _)| {
        let why = cell.why.as_ref()?;
        Cell::text(reasons.mark(reason(why)))
    });
    listing.cells("why\nnot", Need::Always, notes);
    let mut legend = listing.legend() + &listing.common_engine().unwrap_or_default();
    if cut {
        let shown = grouped(MOST_PAGE_ROWS as f64);
        legend += &format!(" These are the first {shown} rows; ranked.csv holds them all.");
    }
    let legend = (sweep.cells.iter().any(|cell| !cell.rows.is_empty())).then_some(legend);
    let blocks = [Block::Table(listing.table(false, true))].into_iter();
    let blocks = blocks.chain(legend.map(Block::Aside));
    Section::new("Every cell", blocks.chain(Block::facts(reasons.notes)))
}

/// Why cells are infeasible, as numbered notes under the table.
struct Reasons {
    notes: Vec<Fact>,
    most: usize,
}

impl Reasons {
    fn new(medium: Medium) -> Self {
        let most = if medium == Medium::Page { 100 } else { 12 };
        let notes = Vec::new();
        Self { notes, most }
    }

    fn mark(&mut self, reason: String) -> String {
        if let Some(note) = self.notes.iter().find(|note| note.text == reason) {
            return note.label.clone();
        }
        match self.notes.len() {
            taken if taken < self.most => {
                self.notes
                    .push(Fact::new(format!("[{}]", taken + 1), reason));
            }
            taken if taken == self.most => {
                let rest = "The `why` column of the CSV and JSON has the other reasons.";
                self.notes.push(Fact::new("[+]", rest));
            }
            _ => {}
        }
        self.notes[self.notes.len() - 1].label.clone()
    }
}

fn trust<E: Entry>(map: &Map<E>, objective: Objective) -> Section {
    let winners = Vec::from_iter(map.winners().map(|(_, entry)| entry.estimate()));
    let chances = || {
        winners
            .iter()
            .filter_map(|winner| winner.uncertainty.meet_probability)
    };
    let span = chances().reduce(f64::min).zip(chances().reduce(f64::max));
    let meets = span.map(|(least, most)| {
        let mut span = vec![chance(least), chance(most)];
        span.dedup();
        let mut text = format!(
            "{} that real hardware meets the targets.",
            span.join(" to ")
        );
        if least < COMFORTABLE {
            text += &format!(" {OPTIMUM_MISSES} --confidence 0.9 leaves a margin.");
        }
        Fact::new("Chance", text).caution(least < COMFORTABLE)
    });
    let cautions = super::cautions(winners.iter().copied()).into_iter();
    let cautions = cautions.map(|(text, cells)| format!("{text} ({})", count(cells, "cell")));
    let facts = (meets.into_iter())
        .chain(Fact::list("Caution", cautions).map(|fact| fact.caution(true)))
        .chain(assurance::long_wait(winners.iter().copied()))
        .chain(assurance::calibration(&winners))
        .chain(explored(map, objective));
    Section::new("How sure this is", Block::facts(facts))
}

/// The cells that an unbacked layout would win, and the one where it leads most.
fn explored<E: Entry>(map: &Map<E>, objective: Objective) -> Option<Fact> {
    let leads = Vec::from_iter(map.winners().filter_map(|(at, winner)| {
        Some((
            at,
            winner,
            map.sweep.cells[at].alternatives.explored.as_deref()?,
        ))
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
