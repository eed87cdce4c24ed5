//! A fleet's plan as flat rows, what JSON holds beside them, and its saved files.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::rows::{Entry, keys_of, whole_row};
use super::saved::folders;
use crate::error::Result;
use crate::files::SavedFile;
use crate::fleet::{Addition, FleetPlan, GpuUse, Placed, ServicePlan};
use crate::launch;
use crate::predict::Estimate;
use crate::rows::rounded;
use crate::scenario::{Row, Scenario, row};

impl Entry for Placed {
    fn estimate(&self) -> &Estimate {
        &self.at_busiest
    }

    /// Starts the most replicas of any hour, each set up for all that it may be sent.
    fn launch_files(&self) -> Result<Vec<SavedFile>> {
        launch::files(&self.at_capacity)
    }
}

/// The columns that come before the keys of a row's deployment.
pub fn columns() -> Row {
    let names = "service hour gpu replicas starting gpus_used demand peak_demand capacity";
    names
        .split(' ')
        .map(|name| (name.to_owned(), Value::Null))
        .collect()
}

/// For each service and hour, a row for each type of GPU that the service ever uses.
pub fn rows(plan: &FleetPlan) -> impl Iterator<Item = Row> + '_ {
    // Services differ in their keys, and CSV has one header.
    let keys = Vec::from_iter(plan.services.iter().zip(&plan.file.services).map(
        |(service, entry)| {
            Vec::from_iter(
                service
                    .placements
                    .iter()
                    .map(|placed| keys_of(&entry.scenario, &placed.at_capacity)),
            )
        },
    ));
    let mut blank = columns();
    blank.extend(
        keys.iter()
            .flatten()
            .flat_map(Row::keys)
            .map(|name| (name.clone(), Value::Null)),
    );
    plan.services
        .iter()
        .zip(keys)
        .flat_map(move |(service, keys)| {
            let blank = blank.clone();
            let count = service.placements.len();
            (0..service.demand.len() * count).map(move |index| {
                let mut row = blank.clone();
                row.extend(keys[index % count].clone());
                row.extend(of_hour(
                    service,
                    &service.placements[index % count],
                    index / count,
                ));
                row
            })
        })
}

fn of_hour(service: &ServicePlan, placed: &Placed, hour: usize) -> Row {
    let (running, replica) = (placed.hours[hour], &placed.replica);
    let workers = |each: u32| (running.replicas > 0).then_some(each * running.replicas);
    row! {
        "service": service.name,
        "hour": hour,
        "replicas": running.replicas,
        "starting": running.replicas - running.ready,
        "gpus_used": placed.gpus(hour),
        "demand": rounded(service.demand[hour].mean),
        "peak_demand": rounded(service.demand[hour].peak),
        "capacity": rounded(running.capacity),
        "workers": workers(replica.pool.workers),
        "prefill_workers": replica.prefill.as_ref().and_then(|pool| workers(pool.workers)),
        "request_rate": (running.load > 0.0).then(|| rounded(running.load)),
    }
}

fn additions(all: &[Addition]) -> Value {
    all.iter()
        .map(|own| json!({"gpu": own.gpu.name, "gpus": own.gpus}))
        .collect()
}

fn cents(usd: f64) -> f64 {
    (usd * 100.0).round() / 100.0
}

pub fn extras(plan: &FleetPlan) -> Row {
    if plan.why.is_some() {
        let shortfall = plan.shortfall.as_ref();
        return row! {
            "shortfall": shortfall.map(|own| json!({"service": own.service, "hour": own.hour, "add": additions(&own.additions)})),
        };
    }
    let gpu = |own: &GpuUse| {
        row! {
            "gpu": own.gpu.name,
            "owned": own.inventory.owned,
            "owned_utilisation": own.owned_utilisation().map(rounded),
            "reserved": own.reserved,
            "most_on_demand": own.most_on_demand(),
            "on_demand_gpu_hours_per_month": rounded(own.on_demand_hours_per_month()),
            "usd_per_month": cents(own.usd_per_month),
            "owned_by_hour": own.on_owned,
            "on_demand_by_hour": Vec::from_iter((0..plan.horizon.hours).map(|hour| own.on_demand(hour))),
        }
    };
    let service = |(place, own): (usize, &ServicePlan)| {
        let prices = plan.file.services[place].api_prices;
        row! {
            "service": own.name,
            "requests_per_month": rounded(own.requests_per_month),
            "gpu_hours_per_month": rounded(own.gpu_hours_per_month()),
            "usd_per_month": cents(own.usd_per_month()),
            "usd_per_million_input_tokens": rounded(own.usd_per_million()[0]),
            "usd_per_million_output_tokens": rounded(own.usd_per_million()[1]),
            "api_input_price": prices.map(|[input, _]| input),
            "api_output_price": prices.map(|[_, output]| output),
            "api_usd_per_month": plan.api_usd_per_month(place).map(cents),
        }
    };
    let scenarios = plan.services.iter().zip(&plan.file.services);
    let scenarios =
        scenarios.flat_map(|(service, entry)| service.placements.iter().map(|_| &entry.scenario));
    let placement = |((service, placed), scenario): ((&ServicePlan, &Placed), &Scenario)| {
        let mut row = row! {
            "service": service.name,
            "hour": placed.busiest_hour,
            "replica_gpus": placed.replica_gpus,
            "folder": folder(placed).to_string_lossy(),
        };
        row.extend(whole_row(scenario, &placed.at_busiest));
        row["launch"] = launch::command(&placed.at_capacity).into();
        row.insert("caveats".into(), placed.at_capacity.caveats.clone().into());
        row
    };
    let outlook = plan.outlook.as_ref();
    let to_add = outlook.iter().flat_map(|own| &own.additions);
    row! {
        "hours": plan.horizon.hours,
        "usd_per_month": cents(plan.usd_per_month()),
        "lower_bound_usd_per_month": cents(plan.bound),
        "optimality_gap": rounded(plan.optimality_gap()),
        "owned_utilisation": plan.owned_utilisation().map(rounded),
        "power_upper_bound_kw": plan.power().map(|(peak, _)| rounded(peak)),
        "energy_upper_bound_kwh_per_month": plan.power().map(|(_, energy)| rounded(energy)),
        "runs_out_month": outlook.and_then(|own| own.runs_out_month),
        "to_add": Vec::from_iter(to_add.map(|(month, all)| json!({"month": month, "add": additions(all)}))),
        "gpus": Vec::from_iter(plan.gpus.iter().map(gpu)),
        "services": Vec::from_iter(plan.services.iter().enumerate().map(service)),
        "placements": Vec::from_iter(plan.placements().zip(scenarios).map(placement)),
    }
}

fn folder(placed: &Placed) -> PathBuf {
    Path::new("launch").join(&placed.name)
}

pub fn launch_folders(plan: &FleetPlan) -> Result<Vec<SavedFile>> {
    let mut files = Vec::new();
    for (_, placed) in plan.placements() {
        files.extend(folders([(folder(placed), placed)].into_iter())?);
    }
    Ok(files)
}
