//! A fleet's GPUs, services, replicas and hours as tables.

use super::super::Shown::{self, Always, Derived, IfItFits, PageOnly};
use super::super::listing::Cell;
use super::super::phrases::{self, chance, dollars, statistics};
use super::super::{Block, Column, Medium, Opens, Section, Table};
use crate::fleet::{FleetPlan, Placed};
use crate::text::{BLANK, figure, grouped, percent};

/// A table being built, with a row for each item. Its first column names the rows.
struct Builder<T>(Vec<T>, Vec<Column>);

impl<T: Copy> Builder<T> {
    fn new(items: impl IntoIterator<Item = T>) -> Self {
        Self(items.into_iter().collect(), Vec::new())
    }

    /// A column with no value is left out.
    fn column(mut self, header: &str, when: Shown, cell: impl Fn(T) -> Option<Cell>) -> Self {
        let cells = Vec::from_iter(self.0.iter().map(|item| cell(*item)));
        if cells.iter().any(Option::is_some) {
            let cells = cells
                .into_iter()
                .filter_map(|cell| cell.or(Cell::text(BLANK)))
                .collect();
            self.1.push(Column {
                header: header.into(),
                when,
                cells,
            });
        }
        self
    }

    fn table(self) -> Table {
        Table {
            columns: self.1,
            first_wins: false,
            filtered: false,
            labels: vec![0],
            opens: Vec::new(),
        }
    }
}

fn some(number: impl Into<f64>, show: fn(f64) -> String) -> Option<Cell> {
    let number = number.into();
    Cell::number(number, show).filter(|_| number > 0.0)
}

pub fn gpus(plan: &FleetPlan) -> Section {
    let table = Builder::new(&plan.gpus)
        .column("GPU", Always, |own| Cell::text(own.gpu.title()))
        .column("owned", Always, |own| some(own.inventory.owned, grouped))
        .column("owned\nin use", Always, |own| {
            Cell::number(own.owned_utilisation()?, percent)
        })
        .column("reserved", Always, |own| some(own.reserved, grouped))
        .column("on demand,\nat most", Always, |own| {
            some(own.most_on_demand(), grouped)
        })
        .column("on-demand GPU-\nhours a month", IfItFits, |own| {
            some(own.on_demand_hours_per_month(), grouped)
        })
        .column("a month", Always, |own| {
            Cell::number(own.usd_per_month, dollars)
        });
    Section::new("GPUs", [Block::Table(table.table())])
}

pub fn services(plan: &FleetPlan) -> Section {
    let (own, prices) = (
        |place: usize| &plan.services[place],
        |place: usize| plan.file.services[place].api_prices,
    );
    let peak = |place| {
        own(place)
            .demand
            .iter()
            .map(|hour| hour.peak)
            .fold(0.0, f64::max)
    };
    let table = Builder::new(0..plan.services.len())
        .column("service", Always, |place| Cell::text(&own(place).name))
        .column("model", PageOnly, |place| {
            Cell::text(&own(place).placements.first()?.replica.model.name)
        })
        .column("peak\nreq/s", IfItFits, |place| {
            Cell::number(peak(place), figure)
        })
        .column("GPU-hours\na month", Derived, |place| {
            Cell::number(own(place).gpu_hours_per_month(), grouped)
        })
        .column("a month", Always, |place| {
            Cell::number(own(place).usd_per_month(), dollars)
        })
        .column("a million\ninput", Always, |place| {
            Cell::number(own(place).usd_per_million()[0], dollars)
        })
        .column("a million\noutput", Always, |place| {
            Cell::number(own(place).usd_per_million()[1], dollars)
        })
        .column("API,\ninput", Always, |place| {
            Cell::number(prices(place)?[0], dollars)
        })
        .column("API,\noutput", Always, |place| {
            Cell::number(prices(place)?[1], dollars)
        })
        .column("API,\na month", Always, |place| {
            Cell::number(plan.api_usd_per_month(place)?, dollars)
        });
    let owned = if plan.owned_utilisation().is_some() {
        " Owned GPUs count as already paid for."
    } else {
        ""
    };
    let method = format!(
        "Services share the rent for a type of GPU by their hours on it. Input and output tokens share \
         a service's cost by the GPU time that they take.{owned}"
    );
    Section::new(
        "Services",
        [Block::Table(table.table()), Block::Aside(method)],
    )
}

pub fn placements(plan: &FleetPlan) -> Section {
    let latency = |placed: &Placed, which: usize| {
        let own = statistics(&placed.at_busiest)[which];
        Cell::number(own.value.ms(), figure).filter(|_| own.exists)
    };
    let replicas = |placed: &Placed| match placed.replicas() {
        (fewest, most) if fewest == most => Cell::number(most.into(), grouped),
        (fewest, most) => Cell::number(most.into(), |most| {
            format!("{}-{}", grouped(fewest), grouped(most))
        }),
    };
    let mut table = Builder::new(plan.placements())
        .column("service", Always, |(service, _)| Cell::text(&service.name))
        .column("GPU", Always, |(_, placed)| {
            Cell::text(phrases::gpu(&placed.replica))
        })
        .column("engine", Always, |(_, placed)| {
            Cell::text(phrases::engine_keys(&placed.replica))
        })
        .column("replica", Always, |(_, placed)| {
            Cell::text(phrases::pools(&placed.replica, 1))
        })
        .column("weights\n/cache", Always, |(_, placed)| {
            Cell::text(phrases::types(&placed.replica))
        })
        .column("GPUs\neach", Derived, |(_, placed)| {
            Cell::number(placed.replica_gpus.into(), grouped)
        })
        .column("replicas", Always, |(_, placed)| replicas(placed))
        .column("busiest\nhour", PageOnly, |(_, placed)| {
            Cell::number(placed.busiest_hour as f64, grouped)
        })
        .column("TTFT\nms", IfItFits, |(_, placed)| latency(placed, 0))
        .column("TPOT\nms", IfItFits, |(_, placed)| latency(placed, 1))
        .column("chance", IfItFits, |(_, placed)| {
            Cell::number(placed.at_busiest.uncertainty.meet_probability?, chance)
        })
        .table();
    table.labels = vec![0, 1];
    table.opens = (0..table.height())
        .map(|view| Some(Opens::Detail(view)))
        .collect();
    let note = "Latencies, and the chance of meeting the targets, are at the peak of each row's busiest hour.";
    Section::new(
        "What runs",
        [Block::Table(table), Block::Aside(note.into())],
    )
}

/// The terminal has room for a day, and for a few services.
pub fn hours(plan: &FleetPlan, medium: Medium) -> Section {
    const DAY: usize = 24;
    let all = plan.horizon.hours;
    let (most_columns, length) = if medium == Medium::Page {
        (40, all)
    } else {
        (12, DAY.min(all))
    };
    let in_use = |hour: usize| plan.gpus.iter().map(|gpu| gpu.in_use(hour)).sum::<u32>();
    let busiest = (0..all).rev().max_by_key(|hour| in_use(*hour)).unwrap_or(0);
    let first = (busiest / length * length).min(all - length);
    let mut table = Builder::new(first..first + length)
        .column("hour", Always, |hour| Cell::number(hour as f64, grouped));
    let placements = plan.placements().count();
    for (service, placed) in plan.placements().filter(|_| placements <= most_columns) {
        let header = format!("{}\n{}", service.name, phrases::gpu(&placed.replica));
        table = table.column(&header, Always, |hour| some(placed.gpus(hour), grouped));
    }
    for own in plan.gpus.iter().filter(|_| placements > most_columns) {
        table = table.column(&own.gpu.title(), Always, |hour| {
            some(own.in_use(hour), grouped)
        });
    }
    let on_demand = |hour: usize| plan.gpus.iter().map(|gpu| gpu.on_demand(hour)).sum::<u32>();
    let table = table
        .column("all", Derived, |hour| {
            Cell::number(in_use(hour).into(), grouped)
        })
        .column("on\ndemand", IfItFits, |hour| {
            some(on_demand(hour), grouped)
        });
    let day = if length < all {
        "This is the busiest day. "
    } else {
        ""
    };
    let note = format!(
        "{day}A replica holds its GPUs from the hour before it is needed. The rows of the CSV and JSON have every service and hour."
    );
    let blocks = [Block::Table(table.table()), Block::Aside(note)];
    Section::new("GPUs in each hour", blocks.into_iter().filter(|_| all > 1))
}
