//! Tables of deployments and fleets.

use super::phrases::{self, chance, dollars, statistics};
use crate::evidence::Evidence;
use crate::predict::Estimate;
use crate::questions::Fleet;
use crate::report::rows::Entry;
use crate::serving::Load;
use crate::text::{BLANK, figure, grouped, percent};

pub struct Table {
    pub columns: Vec<Column>,
    pub first_wins: bool,
    /// Whether the page offers a filter.
    pub filtered: bool,
}

pub struct Column {
    /// May hold a newline.
    pub header: String,
    pub need: Need,
    pub cells: Vec<Cell>,
}

/// When the terminal shows a column. The page shows all.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Always,
    IfRoom,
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
    pub columns: Vec<Column>,
}

impl<'a, E: Entry> Listing<'a, E> {
    pub fn new(entries: impl IntoIterator<Item = Option<&'a E>>) -> Self {
        Self {
            entries: Vec::from_iter(entries),
            columns: Vec::new(),
        }
    }

    /// Appends a column, unless it is wholly blank.
    pub fn cells(&mut self, header: &str, need: Need, cells: impl Iterator<Item = Option<Cell>>) {
        let cells = Vec::from_iter(cells);
        if cells.iter().any(Option::is_some) {
            let or_blank = |cell: Option<Cell>| cell.or(Cell::text(BLANK));
            self.columns.push(Column {
                header: header.into(),
                need,
                cells: cells.into_iter().filter_map(or_blank).collect(),
            });
        }
    }

    pub fn column(&mut self, header: &str, need: Need, cell: impl Fn(&E) -> Option<Cell>) {
        let cells = Vec::from_iter(self.entries.iter().map(|entry| cell((*entry)?)));
        self.cells(header, need, cells.into_iter());
    }

    fn estimated(&mut self, header: &str, need: Need, cell: impl Fn(&Estimate) -> Option<Cell>) {
        self.column(header, need, |entry| cell(entry.estimate()));
    }

    fn estimates(&self) -> impl Iterator<Item = &'a Estimate> {
        self.entries.iter().flatten().map(|entry| entry.estimate())
    }

    fn varies(&self, word: impl Fn(&Estimate) -> String) -> bool {
        let mut words = self.estimates().map(word);
        let first = words.next();
        words.any(|word| Some(&word) != first.as_ref())
    }

    pub fn ranks(&mut self, ranks: impl Iterator<Item = Option<usize>>) {
        let cells = ranks.zip(&self.entries).map(|(rank, entry)| {
            let mark = if (*entry)?.is_near_tie() { "≈" } else { " " };
            Cell::number(rank? as f64, |rank| format!("{rank}{mark}"))
        });
        self.cells("#", Need::Always, Vec::from_iter(cells).into_iter());
    }

    /// What runs where. `shown` are the keys that already have a column.
    pub fn deployment(&mut self, shown: &[&str]) {
        // Beside a grid's axes, no headline has named the GPU.
        let varies = self.varies(|e| e.deployment.pool.gpu.name.clone());
        if !shown.contains(&"gpu") && (varies || !shown.is_empty()) {
            let need = if varies { Need::Always } else { Need::IfRoom };
            self.estimated("GPU", need, |e| {
                Cell::text(phrases::gpu(&e.deployment.pool.gpu))
            });
        }
        let engine = |e: &Estimate| phrases::engine_keys(&e.deployment);
        let need = if self.varies(engine) {
            Need::Always
        } else {
            Need::IfRoom
        };
        if !shown.contains(&"engine") {
            self.estimated("engine", need, |e| Cell::text(engine(e)));
        } else {
            self.estimated("release", need, |e| Cell::text(e.deployment.version()));
        }
        self.column(E::UNIT, Need::Always, |entry| {
            let deployment = &entry.estimate().deployment;
            Cell::text(phrases::pools(deployment, entry.live_replicas()))
        });
        self.estimated("weights\n/cache", Need::Always, |e| {
            Cell::text(phrases::types(&e.deployment) + phrases::calibration_mark(e))
        });
        self.estimated("draft\ntokens", Need::PageOnly, |e| {
            let tokens = e.traffic.accept_rate.and(Some(e.deployment.draft_tokens));
            Cell::number(tokens?.into(), grouped)
        });
    }

    pub fn throughput(&mut self) {
        self.column("GPUs\nused", Need::Always, |entry| {
            Cell::number(entry.bill().gpus.into(), grouped)
        });
        for unit in ["users", "req/s"] {
            self.estimated(unit, Need::Always, |e| {
                Cell::load(e.load).filter(|_| phrases::load_unit(e.load) == unit)
            });
        }
        self.estimated("output\ntok/s", Need::Always, |e| {
            Cell::number(e.outcome.output_tokens_per_s.0, figure)
        });
        self.column("tok/s\n/GPU", Need::Derived, |entry| {
            Cell::number(entry.bill().tokens_per_gpu(), figure)
        });
    }

    pub fn latency(&mut self) {
        let statistic = |e: &Estimate| phrases::statistic(&e.targets);
        let mut names = Vec::from_iter(self.estimates().map(statistic));
        names.dedup();
        let unit = match &names[..] {
            [percentile] if percentile != "mean" => format!("{percentile} ms"),
            _ => "ms".into(),
        };
        for (index, name) in ["TTFT", "TPOT", "e2e"].into_iter().enumerate() {
            self.estimated(&format!("{name}\n{unit}"), Need::Always, |e| {
                let latency = statistics(e)[index];
                let shown = latency.exists && (latency.range.is_some() || latency.target.is_some());
                Cell::number(latency.value.ms(), figure).filter(|_| shown)
            });
        }
        self.estimated("chance", Need::IfRoom, |e| {
            Cell::number(e.uncertainty.meet_probability?, chance)
        });
    }

    pub fn cost(&mut self, hourly: Need) {
        self.column("$/hour", hourly, |entry| {
            Cell::number(entry.bill().per_hour()?.0, dollars)
        });
        self.column("$/M\ntokens", Need::Always, |entry| {
            Cell::number(entry.bill().per_million()?, dollars)
        });
    }

    pub fn evidence(&mut self) {
        self.estimated("from\ntables", Need::PageOnly, |e| {
            let tabled = [Evidence::Measured, Evidence::Interpolated];
            let shares = tabled.map(|kind| e.evidence.share(kind));
            Cell::number(shares.iter().sum(), percent)
        });
        self.estimated("not in the\nfitted runs", Need::PageOnly, |e| {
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
            (self.estimates().any(|e| e.calibrated == Some(false)))
                .then_some(phrases::CALIBRATION_LEGEND),
        ];
        parts.into_iter().flatten().collect()
    }

    /// For a table that no headline speaks for, and that may have no room for the engine's column.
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
        }
    }
}

impl Listing<'_, Fleet> {
    pub fn fleet(&mut self) {
        self.column("replicas\n× GPUs", Need::Always, |fleet| {
            let size = format!("{} × {}", grouped(fleet.replicas), fleet.replica_gpus);
            Cell::number(fleet.gpus.into(), |_| size.clone())
        });
        self.column("GPUs\nused", Need::PageOnly, |fleet| {
            Cell::number(fleet.gpus.into(), grouped)
        });
        self.column("nodes", Need::IfRoom, |fleet| {
            Cell::number(fleet.nodes.into(), grouped)
        });
        self.column("util.", Need::Derived, |fleet| {
            Cell::number(fleet.utilisation, percent)
        });
        for unit in ["users", "req/s"] {
            self.column(&format!("most\n{unit}"), Need::Always, |fleet| {
                Cell::load(fleet.capacity).filter(|_| phrases::load_unit(fleet.capacity) == unit)
            });
        }
    }
}
