//! A service with its names resolved, its demand over the plan's hours, and its replicas.

use std::sync::Arc;

use rayon::prelude::*;

use super::bill;
use super::demand::{HOUR, Hour, Series, is_demand};
use super::file::{Batch, FleetFile, ServiceEntry};
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::hardware::Gpu;
use crate::limits;
use crate::placement::{self, Capacity, Replica, Window, Work};
use crate::resolve::{Library, Question};
use crate::scenario::Task;
use crate::search::{Need, Offer, efficient_replicas};
use crate::serving::TraceSource;
use crate::text::grouped;
use crate::units::{PerSecond, Seconds};

const DAY: usize = 24;
/// A service that will grow is offered the replicas for this many times its demand.
const GROWTH_REACH: f64 = 2.0;
/// The ways to pick one of a service's replicas on each type of GPU. The placement prices them all.
const MOST_CHOICES: usize = 81;

/// The hours of a plan, which repeat.
#[derive(Clone, Copy, Debug)]
pub struct Horizon {
    pub hours: usize,
    /// Hour 0, in hours since 1970, if any demand has dates.
    pub origin: Option<i64>,
}

pub struct Service {
    pub name: String,
    /// Its GPUs are those of the inventory that it may use.
    pub question: Question,
    /// Without headroom. A batch has none until it is scheduled.
    pub demand: Vec<Hour>,
    /// With headroom.
    pub work: Work,
    /// For each type of GPU, one replica of each kind that it is offered.
    pub replicas: Vec<Vec<Deployment>>,
}

fn in_service(name: &str) -> impl Fn(Error) -> Error {
    move |error| {
        // A fleet has no flags.
        let error = match error {
            Error::BadInput(cause) => {
                Error::input(cause.split("; give --").next().unwrap_or_default())
            }
            other => other,
        };
        error.at(format!("service `{name}`"))
    }
}

pub fn read_all(
    file: &FleetFile,
    gpus: &[Arc<Gpu>],
    library: &Library,
    warn: &mut dyn FnMut(String),
) -> Result<(Vec<Service>, Horizon)> {
    let mut read = Vec::new();
    for entry in &file.services {
        let mut warn = |warning| warn(format!("service `{}`: {warning}", entry.name));
        let resolved = resolve(entry, gpus, library, &mut warn);
        read.push(resolved.map_err(in_service(&entry.name))?);
    }
    let all = || read.iter().filter_map(|(_, series)| series.as_ref());
    let longest = all().map(|series| series.hours.len()).max().unwrap_or(1);
    let has_batch = file.services.iter().any(|entry| entry.batch.is_some());
    let horizon = Horizon {
        hours: longest.next_multiple_of(if has_batch { DAY } else { 1 }),
        origin: all()
            .filter(|series| series.is_dated)
            .map(|series| series.first)
            .min(),
    };
    if horizon.hours * read.len() > limits::SERVICE_HOURS {
        return Err(Error::input(format!(
            "{} services over {} hours are more than the limit of {} service-hours; plan a shorter time",
            read.len(),
            horizon.hours,
            grouped(limits::SERVICE_HOURS as f64)
        )));
    }
    let service = |(entry, (question, series)): (&ServiceEntry, (Question, Option<Series>))| {
        let own = series.as_ref().map_or(1, |series| series.hours.len());
        if !horizon.hours.is_multiple_of(own) && !own.is_multiple_of(DAY) {
            warn(format!(
                "service `{}`: its {own} hours of demand are repeated to fill the plan's {}, though they are not whole days",
                entry.name, horizon.hours
            ));
        }
        let demand = series.map(|series| series.over(horizon.origin.unwrap_or(0), horizon.hours));
        let demand = demand.unwrap_or_default();
        let work = match entry.batch {
            Some(batch) => Work::Batch(windows(batch, horizon)),
            None => Work::online(&Vec::from_iter(demand.iter().map(|hour| hour.peak))),
        };
        Service {
            name: entry.name.clone(),
            work: work.scaled(1.0 + question.scenario.headroom.unwrap_or(0.0)),
            question,
            demand,
            replicas: Vec::new(),
        }
    };
    Ok((
        file.services.iter().zip(read).map(service).collect(),
        horizon,
    ))
}

fn windows(batch: Batch, horizon: Horizon) -> Vec<Window> {
    let first = (batch.start as i64 - horizon.origin.unwrap_or(0)).rem_euclid(DAY as i64) as usize;
    let window = |start| Window {
        start,
        hours: (batch.deadline + DAY - 1 - batch.start) % DAY + 1,
        volume: batch.requests_per_day / HOUR,
    };
    (first..horizon.hours).step_by(DAY).map(window).collect()
}

fn resolve(
    entry: &ServiceEntry,
    gpus: &[Arc<Gpu>],
    library: &Library,
    warn: &mut dyn FnMut(String),
) -> Result<(Question, Option<Series>)> {
    let mut scenario = entry.scenario.clone();
    for name in &scenario.gpu {
        let gpu = library.gpu(name, &[])?;
        if gpus.iter().all(|listed| listed.name != gpu.name) {
            return Err(Error::input(format!(
                "`gpu`: no `[[gpu]]` table is for {}",
                gpu.name
            )));
        }
    }
    if scenario.gpu.is_empty() {
        scenario.gpu = gpus.iter().map(|gpu| gpu.source.clone()).collect();
    }
    let rate = scenario.request_rate.pop();
    // The search sets the load, but the checks want one.
    scenario.request_rate = vec![PerSecond(1.0)];
    scenario
        .check_for(Task::Plan, library)?
        .into_iter()
        .for_each(&mut *warn);
    if !scenario.gives_target() && entry.batch.is_none() {
        warn(
            "it has no `ttft`, `tpot` or `e2e`, so its replicas are loaded until requests queue"
                .into(),
        );
    }
    let mut question = Question::resolve(&scenario, library)?;
    let series = match (&entry.demand, rate, &question.traffic.trace) {
        (Some(path), ..) => {
            let text = library.inputs().text(path, limits::FILE_BYTES)?;
            let trace = (!is_demand(path, &text)).then(|| library.trace(&TraceSource::of(path)));
            Some(match trace {
                Some(Ok(trace)) => Series::of_trace(&trace, question.traffic.trace.is_some())?,
                _ => Series::parse(path, &text, warn)?,
            })
        }
        (_, Some(rate), _) => Some(Series::constant(rate.0)),
        (.., Some(trace)) if entry.batch.is_none() => Some(Series::of_trace(trace, true)?),
        _ => None,
    };
    if series
        .as_ref()
        .is_some_and(|series| series.hours.iter().all(|hour| hour.peak == 0.0))
    {
        return Err(Error::input("its `demand` is 0 in every hour"));
    }
    // The plan follows the swing between hours, so the replicas need only bear the bursts of one.
    if let Some(hour) = question
        .traffic
        .trace
        .as_ref()
        .and_then(|trace| trace.busiest(Seconds(HOUR)))
    {
        question.traffic.trace = Some(Arc::new(hour));
    }
    Ok((question, series))
}

impl Service {
    pub fn find_replicas(&mut self, gpus: &[Arc<Gpu>], grows: bool) -> Result<placement::Service> {
        let (peak, has_arrivals) = (self.work.peak(), !self.demand.is_empty());
        let is_constant = self
            .demand
            .windows(2)
            .all(|pair| pair[0].peak == pair[1].peak);
        let need = Need {
            peak: peak * if grows { GROWTH_REACH } else { 1.0 },
            constant: (has_arrivals && is_constant).then_some(peak),
            has_arrivals,
        };
        let on = |gpu: &Arc<Gpu>| {
            let mut question = self.question.clone();
            question.gpus.retain(|own| own.name == gpu.name);
            (!question.gpus.is_empty()).then(|| efficient_replicas(&question, need))
        };
        let found: Vec<_> = gpus.par_iter().with_max_len(1).map(on).collect();
        // A pin may suit only some of the GPUs, as NVFP4 weights do.
        if let Some(Err(error)) = found
            .iter()
            .flatten()
            .find(|own| own.is_ok())
            .or(found.iter().flatten().next())
        {
            return Err(in_service(&self.name)(error.clone()));
        }
        let mut offers = Vec::from_iter(
            found
                .into_iter()
                .map(|own| own.and_then(Result::ok).unwrap_or_default()),
        );
        while offers.iter().map(|own| own.len().max(1)).product::<usize>() > MOST_CHOICES
            && let Some(longest) = offers.iter_mut().max_by_key(|own| own.len())
        {
            longest.remove(longest.len() - 2);
        }
        let replicas = Vec::from_iter(
            offers
                .iter()
                .map(|own| Vec::from_iter(own.iter().map(replica))),
        );
        let gpus_at_peak = |replica: &Replica| {
            self.work.peak() / replica.capacity.lowest() * f64::from(replica.gpus)
        };
        let scenario = &self.question.scenario;
        let spare =
            |replica: &Replica| f64::from(scenario.spare.unwrap_or(0)) * f64::from(replica.gpus);
        if let Some(gpus) = replicas
            .iter()
            .flatten()
            .map(|own| gpus_at_peak(own) + spare(own))
            .reduce(f64::min)
            && gpus > f64::from(limits::GPUS)
        {
            let cause = format!(
                "its peak takes {} GPUs, above the limit of {}",
                grouped(gpus),
                grouped(limits::GPUS)
            );
            return Err(in_service(&self.name)(Error::input(cause)));
        }
        self.replicas = Vec::from_iter(
            offers
                .into_iter()
                .map(|own| Vec::from_iter(own.into_iter().map(|offer| offer.replica))),
        );
        Ok(placement::Service {
            replicas,
            work: self.work.clone(),
            spares: scenario.spare.unwrap_or(0),
            most_gpus: scenario.gpus.unwrap_or(u32::MAX),
        })
    }
}

/// The arrivals that each of `n` replicas sees spread as 1/√n, so its rate is interpolated in that.
fn replica(offer: &Offer) -> Replica {
    let spread = |replicas: u32| f64::from(replicas).sqrt().recip();
    let mut each = vec![offer.rates[0].1];
    for pair in offer.rates.windows(2) {
        let [(few, low), (many, high)] = [pair[0], pair[1]];
        let share = |replicas| (spread(few) - spread(replicas)) / (spread(few) - spread(many));
        each.extend((few + 1..=many).map(|replicas| low + (high - low) * share(replicas)));
    }
    Replica {
        gpus: bill::workers(&offer.replica)
            .map(|(size, count)| size * count)
            .sum(),
        capacity: Capacity::new(each),
    }
}
