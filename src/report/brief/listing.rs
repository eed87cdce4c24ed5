//! Tables of deployments and fleets.

use self::Shown::{Always, Derived, IfItFits, PageOnly};
use super::alternatives::Objective;
use super::phrases::{self, chance, dollars, statistics};
use super::{Block, Opens, Section};
use crate::evidence::Evidence;
use crate::predict::Estimate;
use crate::questions::Fleet;
use crate::report::rows::Entry;
use crate::serving::{Load, Router};
use crate::text::{BLANK, figure, grouped, percent};

pub struct Table {
    pub columns: Vec<Column>,
    pub first_wins: bool,
    /// Whether the page offers a filter.
    pub filtered: bool,
    /// The columns that name a row. They stay in view, and head each part of a table that is split.
    pub labels: Vec<usize>,
    /// For each row, or empty.
    pub opens: Vec<Option<Opens>>,
}

pub struct Column {
    /// May hold a newline.
    pub header: String,
    pub when: Shown,
    pub cells: Vec<Cell>,
}

/// When the terminal shows a column. The page shows all.
#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    Always,
    IfItFits,
    /// Follows from other columns, so it is the first to go.
    Derived,
    PageOnly,
}

pub struct Cell {
    pub text: String,
    /// What the page sorts by, in place of the text.
    pub number: Option<f64>,
}

impl Table {
    pub fn height(&self) -> usize {
        self.columns.first().map_or(0, |column| column.cells.len())
    }
}

impl Column {
    pub fn is_numeric(&self) -> bool {
        self.cells.iter().any(|cell| cell.number.is_some())
    }
}

impl Cell {
    pub fn text(text: impl Into<String>) -> Option<Self> {
        let text = text.into();
        Some(Self { text, number: None })
    }

    pub fn number(value: f64, show: impl Fn(f64) -> String) -> Option<Self> {
        value.is_finite().then(|| Self {
            text: show(value),
            number: Some(value),
        })
    }

    fn load(load: Load) -> Option<Self> {
        match load {
            Load::Concurrency(users) => Self::number(users.into(), grouped),
            Load::Rate(rate) => Self::number(rate.0, figure),
        }
    }
}

/// A table being built, column by column. A row without an entry is blank.
pub struct Listing<'a, E> {
    entries: Vec<Option<&'a E>>,
    columns: Vec<Column>,
    labels: Vec<usize>,
    opens: Vec<Option<Opens>>,
}

impl<'a, E: Entry> Listing<'a, E> {
    pub fn new(entries: impl IntoIterator<Item = Option<&'a E>>) -> Self {
        Self {
            entries: Vec::from_iter(entries),
            columns: Vec::new(),
            labels: Vec::new(),
            opens: Vec::new(),
        }
    }

    /// Makes the columns with these headers the ones that name a row.
    pub fn label_by(&mut self, is_label: impl Fn(&str) -> bool) {
        let columns = self.columns.iter().enumerate();
        let labels = columns.filter(|(_, column)| is_label(&column.header));
        self.labels = labels.map(|(index, _)| index).collect();
    }

    /// Sets what a click on each row opens.
    pub fn open(&mut self, opens: impl IntoIterator<Item = Option<Opens>>) {
        self.opens = opens.into_iter().take(self.entries.len()).collect();
    }

    /// The rows open the views of the section of details, from this one on.
    pub fn open_details_from(&mut self, first: usize) {
        self.open((first..).map(|view| Some(Opens::Detail(view))));
    }

    /// Appends a column, unless it is wholly blank.
    pub fn cells(
        &mut self,
        header: &str,
        when: Shown,
        cells: impl IntoIterator<Item = Option<Cell>>,
    ) {
        let cells = Vec::from_iter(cells);
        if cells.iter().any(Option::is_some) {
            let or_blank = |cell: Option<Cell>| cell.or(Cell::text(BLANK));
            self.columns.push(Column {
                header: header.into(),
                when,
                cells: cells.into_iter().filter_map(or_blank).collect(),
            });
        }
    }

    fn column(&mut self, header: &str, when: Shown, cell: impl Fn(&E) -> Option<Cell>) {
        let cells = Vec::from_iter(self.entries.iter().map(|entry| cell((*entry)?)));
        self.cells(header, when, cells);
    }

    fn numbers(
        &mut self,
        header: &str,
        when: Shown,
        show: fn(f64) -> String,
        value: fn(&E) -> f64,
    ) {
        self.column(header, when, |entry| Cell::number(value(entry), show));
    }

    /// One column for each unit of load that occurs.
    fn loads(&mut self, prefix: &str, load: fn(&E) -> Load) {
        for unit in ["users", "req/s"] {
            self.column(&format!("{prefix}{unit}"), Always, |entry| {
                Cell::load(load(entry)).filter(|_| phrases::load_unit(load(entry)) == unit)
            });
        }
    }

    fn estimated(&mut self, header: &str, when: Shown, cell: impl Fn(&Estimate) -> Option<Cell>) {
        self.column(header, when, |entry| cell(entry.estimate()));
    }

    fn estimates(&self) -> impl Iterator<Item = &'a Estimate> {
        self.entries.iter().flatten().map(|entry| entry.estimate())
    }

    fn varies(&self, word: impl Fn(&Estimate) -> String) -> bool {
        let mut words = self.estimates().map(word);
        let first = words.next();
        words.any(|word| Some(&word) != first.as_ref())
    }

    pub fn ranks(&mut self, ranks: impl Iterator<Item = usize>) {
        let cells = ranks.zip(&self.entries).map(|(rank, entry)| {
            let mark = if (*entry)?.is_near_tie() { "≈" } else { " " };
            Cell::number(rank as f64, |rank| format!("{rank}{mark}"))
        });
        self.cells("#", Always, Vec::from_iter(cells));
    }

    /// What runs where. `shown` are the keys that already have a column.
    pub fn deployment(&mut self, shown: &[&str]) {
        // A sweep's headline does not name the GPU, so its table does.
        let varies = self.varies(|e| phrases::gpu(&e.deployment));
        if !shown.contains(&"gpu") && (varies || !shown.is_empty()) {
            let when = if varies { Always } else { IfItFits };
            self.estimated("GPU", when, |e| Cell::text(phrases::gpu(&e.deployment)));
        }
        let engine = |e: &Estimate| phrases::engine_keys(&e.deployment);
        let when = if self.varies(engine) {
            Always
        } else {
            IfItFits
        };
        if !shown.contains(&"engine") {
            self.estimated("engine", when, |e| Cell::text(engine(e)));
        } else {
            self.estimated("release", when, |e| Cell::text(e.deployment.version()));
        }
        self.column(E::UNIT, Always, |entry| {
            let deployment = &entry.estimate().deployment;
            Cell::text(phrases::pools(deployment, entry.live_replicas()))
        });
        self.estimated("weights\n/cache", Always, |e| {
            Cell::text(phrases::types(&e.deployment) + phrases::calibration_mark(e))
        });
        let router = |e: &Estimate| e.deployment.router.name().to_owned();
        let when = if self.varies(router) { Always } else { Derived };
        let is_routed = |e: &Estimate| {
            e.traffic.has_many_prefixes() || e.deployment.router != Router::RoundRobin
        };
        if !shown.contains(&"router") && self.estimates().any(is_routed) {
            self.estimated("router", when, |e| Cell::text(router(e)));
        }
        if !shown.contains(&"offload_gib")
            && self.estimates().any(|e| e.deployment.offload.gib() > 0.0)
        {
            self.numbers("host\nGiB", Always, grouped, |e| {
                e.estimate().deployment.offload.gib()
            });
        }
        self.estimated("draft\ntokens", PageOnly, |e| {
            let tokens = e.traffic.accept_rate.and(Some(e.deployment.draft_tokens));
            Cell::number(tokens?.into(), grouped)
        });
    }

    /// The throughput, latency and cost of deployments.
    pub fn deployment_results(&mut self) {
        self.numbers("GPUs\nused", Always, grouped, |e| e.bill().gpus.into());
        self.loads("", |e| e.estimate().load);
        self.estimated("output\ntok/s", Always, |e| {
            Cell::number(e.outcome.output_tokens_per_s.0, figure)
        });
        self.numbers("tok/s\n/GPU", Derived, figure, |e| {
            e.bill().tokens_per_gpu()
        });
        self.latency();
        self.cost(PageOnly, "$/M\ntokens");
    }

    fn latency(&mut self) {
        let statistic = |e: &Estimate| phrases::statistic(&e.targets);
        let mut names = Vec::from_iter(self.estimates().map(statistic));
        names.dedup();
        let unit = match &names[..] {
            [percentile] if percentile != "mean" => format!("{percentile} ms"),
            _ => "ms".into(),
        };
        for (index, name) in ["TTFT", "TPOT", "e2e"].into_iter().enumerate() {
            self.estimated(&format!("{name}\n{unit}"), Always, |e| {
                let latency = statistics(e)[index];
                let shown = latency.exists && (latency.range.is_some() || latency.target.is_some());
                Cell::number(latency.value.ms(), figure).filter(|_| shown)
            });
        }
        self.estimated("hit\nrate", IfItFits, |e| {
            Cell::number(e.outcome.reuse.hit_rate, percent)
                .filter(|_| e.traffic.has_many_prefixes())
        });
        self.estimated("chance", IfItFits, |e| {
            Cell::number(e.uncertainty.meet_probability?, chance)
        });
    }

    fn cost(&mut self, hourly: Shown, per_million: &str) {
        self.column("$/hour", hourly, |entry| {
            Cell::number(entry.bill().per_hour()?.0, dollars)
        });
        self.column(per_million, Always, |entry| {
            Cell::number(entry.bill().per_million_sold()?, dollars)
        });
    }

    pub fn evidence(&mut self) {
        self.estimated("from\ntables", PageOnly, |e| {
            let tabled = [Evidence::Measured, Evidence::Interpolated];
            let shares = tabled.map(|kind| e.evidence.share(kind));
            Cell::number(shares.iter().sum(), percent)
        });
        self.estimated("not in the\nfitted runs", PageOnly, |e| {
            let gaps = &e.uncertainty.uncovered;
            Cell::number(gaps.len() as f64, |gaps| phrases::count(gaps, "feature"))
        });
    }

    /// How to read the layouts and marks that occur.
    pub fn legend(&self) -> String {
        let disaggregated = self.estimates().any(|e| e.deployment.prefill.is_some());
        let tied = self.entries.iter().flatten().any(|e| e.is_near_tie());
        let parts = [
            Some("4×tp2 means four workers, each on two GPUs"),
            disaggregated.then_some("; → leads from prefill to decode"),
            Some("."),
            tied.then_some(" ≈ marks a near-tie."),
            Some(phrases::calibration_legend(self.estimates())),
        ];
        parts.into_iter().flatten().collect()
    }

    /// Names the engine if all rows share it, since a narrow terminal then drops its column.
    pub fn common_engine(&self) -> Option<String> {
        let engine = |e: &Estimate| phrases::engine(&e.deployment);
        let first = self.estimates().next().filter(|_| !self.varies(engine))?;
        Some(format!(" Every row runs {}.", engine(first)))
    }

    pub fn table(self, first_wins: bool, filtered: bool) -> Table {
        Table {
            columns: self.columns,
            first_wins,
            filtered,
            labels: if self.labels.is_empty() {
                vec![0]
            } else {
                self.labels
            },
            opens: self.opens,
        }
    }
}

impl Listing<'_, Fleet> {
    /// The size, capacity, latency and cost of fleets.
    pub fn fleet_results(&mut self) {
        self.column("replicas\n× GPUs", Always, |fleet| {
            let size = format!("{} × {}", grouped(fleet.replicas), fleet.replica_gpus);
            Cell::number(fleet.gpus.into(), |_| size.clone())
        });
        self.numbers("GPUs\nused", PageOnly, grouped, |fleet| fleet.gpus.into());
        self.numbers("nodes", IfItFits, grouped, |fleet| fleet.nodes.into());
        self.numbers("util.", Derived, percent, |fleet| fleet.utilisation);
        self.loads("most\n", |fleet| fleet.capacity);
        self.latency();
        self.cost(Always, "$/M out\nat demand");
    }
}

/// The ranked entries, each compared with the first. `footnote` follows the legend.
pub fn ranking<'a, E: Entry>(
    entries: &'a [E],
    results: fn(&mut Listing<'a, E>),
    objective: Objective,
    footnote: &str,
) -> Section {
    let mut listing = Listing::new(entries.iter().map(Some));
    listing.ranks(1..);
    listing.deployment(&[]);
    listing.label_by(|header| ["#", "GPU", E::UNIT].contains(&header));
    listing.open_details_from(0);
    results(&mut listing);
    listing.evidence();
    let compare = |entry: &E| Cell::text(objective.compare(&entries[0], entry));
    let others = entries[1..].iter().map(compare);
    listing.cells(
        "against the best",
        PageOnly,
        [None].into_iter().chain(others),
    );
    let legend = Block::Aside(listing.legend() + footnote);
    Section::new("Ranking", [Block::Table(listing.table(true, true)), legend])
}
