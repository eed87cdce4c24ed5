//! A fleet's demand, capacity and GPUs over time.

use super::super::charts::{Chart, MAX_SERIES, Point, Series, Style};
use super::super::{Block, Section, View};
use crate::fleet::{FleetPlan, GpuUse, ServicePlan};
use crate::text::{figure, grouped};

/// Each service's chart adds a point for every hour to the page.
const MAX_SERVICES: usize = 30;

/// A step for each hour, and a last point that closes the last step.
fn series(plan: &FleetPlan, name: &str, unit: &str, value: impl Fn(usize) -> f64) -> Series {
    let hours = plan.horizon.hours;
    let point = |x: usize| {
        let (hour, y) = (x.min(hours - 1), value(x.min(hours - 1)));
        let shown = if y.fract() == 0.0 {
            grouped(y)
        } else {
            figure(y)
        };
        Point {
            x: x as f64,
            y: crate::text::significant(y, 6),
            tip: vec![format!("{shown} {unit} in hour {hour}")],
            ..Point::default()
        }
    };
    Series {
        name: name.into(),
        points: (0..=hours).map(point).collect(),
        ..Series::default()
    }
}

fn overlay(series: Series) -> Series {
    Series {
        overlay: true,
        ..series
    }
}

fn stack(unit: &str, series: impl IntoIterator<Item = Series>) -> Block {
    let is_drawn = |own: &Series| own.points.iter().any(|point| point.y > 0.0);
    Block::Chart(Chart {
        x_label: "hour".into(),
        y_label: unit.into(),
        series: series.into_iter().filter(is_drawn).collect(),
        style: Style::Stacked,
        ..Chart::default()
    })
}

/// The largest first.
fn by_size(plan: &FleetPlan) -> Vec<&ServicePlan> {
    let mut services = Vec::from_iter(&plan.services);
    services.sort_by(|a, b| b.gpu_hours_per_month().total_cmp(&a.gpu_hours_per_month()));
    services
}

pub fn gpus(plan: &FleetPlan) -> Section {
    let gpus = |name: &str, count: &dyn Fn(usize) -> u32| {
        series(plan, name, "GPUs", |hour| count(hour).into())
    };
    let sum = |count: &dyn Fn(&GpuUse) -> u32| plan.gpus.iter().map(count).sum::<u32>();
    let services = by_size(plan);
    let named = if services.len() > MAX_SERIES {
        MAX_SERIES - 1
    } else {
        services.len()
    };
    let (named, rest) = services.split_at(named);
    let by_service = named
        .iter()
        .map(|own| gpus(&own.name, &|hour| own.gpus(hour)))
        .chain([
            gpus("the other services", &|hour| {
                rest.iter().map(|own| own.gpus(hour)).sum()
            }),
            overlay(gpus("owned", &|_| sum(&|own| own.inventory.owned))),
        ]);
    let by_type = plan
        .gpus
        .iter()
        .map(|own| gpus(&own.gpu.title(), &|hour| own.in_use(hour)));
    let by_payment = [
        gpus("owned", &|hour| sum(&|own| own.on_owned[hour])),
        gpus("reserved", &|hour| {
            sum(&|own| own.rented[hour].min(own.reserved))
        }),
        gpus("on demand", &|hour| sum(&|own| own.on_demand(hour))),
    ];
    let power = plan.kilowatts().map(|each| {
        let chart = Chart {
            x_label: "hour".into(),
            y_label: "kW, an upper bound".into(),
            series: vec![series(
                plan,
                "GPUs in use, at their rated power",
                "kW",
                |hour| each[hour],
            )],
            style: Style::Steps,
            ..Chart::default()
        };
        View::new("Power", [Block::Chart(chart)])
    });
    Section {
        title: "GPUs over time",
        views: [
            View::new("By service", [stack("GPUs", by_service)]),
            View::new("By type", [stack("GPUs", by_type)]),
            View::new("Owned and rented", [stack("GPUs", by_payment)]),
        ]
        .into_iter()
        .chain(power)
        .collect(),
    }
}

pub fn demand(plan: &FleetPlan) -> Section {
    const UNIT: &str = "requests/s";
    let view = |service: &ServicePlan| {
        let capacities = service.placements.iter().map(|placed| {
            let name = format!("capacity on {}", plan.gpus[placed.gpu].gpu.title());
            series(plan, &name, UNIT, |hour| placed.hours[hour].capacity)
        });
        let demand = overlay(series(plan, "demand", UNIT, |hour| {
            service.demand[hour].peak
        }));
        let used = (0..plan.horizon.hours)
            .map(|hour| service.demand[hour].mean)
            .sum::<f64>()
            / (0..plan.horizon.hours)
                .map(|hour| service.capacity(hour))
                .sum::<f64>();
        let note = format!(
            "Over all hours, demand uses {} of the capacity. The rest is headroom, spares and the steps between whole replicas.",
            crate::text::percent(used)
        );
        let omitted = Block::omitted(
            MAX_SERVICES,
            plan.services.len(),
            "services",
            "The CSV has them all.",
        );
        View::new(
            &service.name,
            [stack(UNIT, capacities.chain([demand])), Block::Aside(note)]
                .into_iter()
                .chain(omitted),
        )
    };
    Section {
        title: "Demand against capacity",
        views: by_size(plan)
            .into_iter()
            .take(MAX_SERVICES)
            .map(view)
            .collect(),
    }
}
