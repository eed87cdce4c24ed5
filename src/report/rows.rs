//! Answers as flat rows, and what JSON holds beside them.

use serde_json::{Value, json};

use super::class_pools::Comparison;
use super::{Answer, brief};
use crate::deployment::{Deployment, Memory};
use crate::error::Result;
use crate::evidence::Evidence;
use crate::files::SavedFile;
use crate::launch;
use crate::predict::keys::{Columns, DEPLOYMENT, TARGETS, TRAFFIC, amount, exact, fill};
use crate::predict::{Estimate, Resized};
use crate::questions::{Cell, Fleet, Infeasible, Ranked, Recommendation, Sweep};
use crate::rows::{BILL, Bill, RESULTS, joined, ms, rounded};
use crate::scenario::{Axis, Row, Scenario};
use crate::serving::Load;

/// What a search ranks: a deployment, or a fleet of them.
pub(super) trait Entry {
    /// What a table calls the workers of one replica.
    const UNIT: &str = "layout";

    fn estimate(&self) -> &Estimate;

    fn bill(&self) -> Bill {
        Bill::of(self.estimate())
    }

    /// The replicas that the estimate is made of.
    fn live_replicas(&self) -> u32 {
        1
    }

    fn is_near_tie(&self) -> bool {
        false
    }

    fn launch_files(&self) -> Result<Vec<SavedFile>> {
        launch::files(self.estimate())
    }

    /// Appends the columns that only this kind has, blank for no entry.
    fn extend(_row: &mut Row, _entry: Option<&Self>) {}
}

impl Entry for Estimate {
    fn estimate(&self) -> &Estimate {
        self
    }
}

impl Entry for Ranked {
    fn estimate(&self) -> &Estimate {
        &self.estimate
    }

    fn is_near_tie(&self) -> bool {
        self.near_tie
    }

    fn extend(row: &mut Row, entry: Option<&Self>) {
        let near_tie = entry.map(|ranked| ranked.near_tie);
        row.insert("near_tie".into(), near_tie.into());
    }
}

impl Entry for Fleet {
    const UNIT: &str = "replica";

    fn estimate(&self) -> &Estimate {
        &self.estimate
    }

    fn bill(&self) -> Bill {
        Bill {
            gpus: self.gpus,
            sold_tokens_per_s: self.demand_tokens_per_s,
            ..Bill::of(&self.estimate)
        }
    }

    fn live_replicas(&self) -> u32 {
        (self.replicas - self.spares).max(1)
    }

    /// Starts the spares too. Each replica is set up, and benchmarked, for its load with them down.
    fn launch_files(&self) -> Result<Vec<SavedFile>> {
        let mut whole = self.estimate.clone();
        let Deployment { pool, prefill, .. } = &mut whole.deployment;
        for pool in prefill.iter_mut().chain([pool]) {
            pool.workers = pool.workers / self.live_replicas() * self.replicas;
        }
        let growth = f64::from(self.replicas) / f64::from(self.live_replicas());
        whole.load = match whole.load {
            Load::Concurrency(users) => Load::Concurrency((f64::from(users) * growth) as u32),
            Load::Rate(rate) => Load::Rate(rate * growth),
        };
        launch::files(&whole)
    }

    fn extend(row: &mut Row, entry: Option<&Self>) {
        fill(row, FLEET, entry);
        fill(row, BILL, entry.map(Entry::bill).as_ref());
    }
}

impl Answer {
    /// Made one at a time: a large sweep's rows take far more memory than its estimates.
    pub(super) fn each_row<'a>(
        &'a self,
        scenario: &'a Scenario,
    ) -> Box<dyn Iterator<Item = Row> + 'a> {
        match self {
            Self::Estimate(estimate) => Box::new([whole_row(scenario, estimate)].into_iter()),
            Self::Recommendation(found) => Box::new(
                (found.rows.iter().enumerate()).map(|entry| ranked_row(scenario, Some(entry))),
            ),
            Self::Review(review) => Box::new(
                (review.changes.iter().enumerate()).map(|entry| ranked_row(scenario, Some(entry))),
            ),
            Self::Fleet(plan) => Box::new(super::fleet::rows(plan)),
            Self::Sweep(sweep) => Box::new(sweep_rows(sweep, scenario)),
            Self::Plan(plan) => Box::new(sweep_rows(plan, scenario)),
        }
    }

    /// A row whose keys are the columns, even when there are no rows.
    pub(super) fn columns(&self, scenario: &Scenario) -> Row {
        // A blank row of a sweep does not know the results of each class.
        let has_classes = scenario.gives("class") || scenario.gives("trace");
        let filled = self
            .each_row(scenario)
            .find(|row| !has_classes || !row["engine_version"].is_null());
        (filled.or_else(|| self.each_row(scenario).next())).unwrap_or_else(|| match self {
            Self::Review(_) => ranked_row::<crate::review::Change>(scenario, None),
            Self::Fleet(_) => super::fleet::columns(),
            Self::Plan(_) => ranked_row::<Fleet>(scenario, None),
            _ => ranked_row::<Ranked>(scenario, None),
        })
    }

    pub(super) fn extras(&self, scenario: &Scenario) -> Row {
        let mut extra = Row::new();
        if let Some(why) = self.why() {
            extra.insert("why".into(), reason(why).into());
            extra.insert("remedy".into(), why.remedy.as_deref().into());
        }
        match self {
            Self::Estimate(_) | Self::Review(_) => {}
            Self::Recommendation(found) => extra.extend(of_recommendation(found, scenario)),
            Self::Fleet(plan) => extra.extend(super::fleet::extras(plan)),
            Self::Sweep(sweep) => extra.extend(of_sweep(sweep, scenario)),
            Self::Plan(plan) => extra.extend(of_sweep(plan, scenario)),
        }
        if let Some(winner) = self.winner() {
            extra.extend(breakdowns(winner));
            extra.extend(comparisons(winner));
        }
        if let Self::Review(review) = self {
            extra.extend(super::review::extras(review, scenario));
        }
        if let traces @ [_, ..] = &self.traces()[..] {
            let summaries = traces.iter().map(|trace| trace.summary_json());
            extra.insert("traces".into(), summaries.collect());
        }
        extra
    }
}

/// The limit and its remedy as one text.
pub(super) fn reason(why: &Infeasible) -> String {
    let sentences = [Some(why.limit.as_str()), why.remedy.as_deref()];
    Vec::from_iter(sentences.into_iter().flatten()).join(" ")
}

/// Appends every key and result. Without an estimate, only what the scenario fixes has a value.
fn describe(row: &mut Row, scenario: &Scenario, estimate: Option<&Estimate>) {
    fill(row, DEPLOYMENT, estimate.map(|found| &found.deployment));
    for (field, value) in &scenario.gpu_fields {
        row.insert((*field).to_owned(), exact(*value));
    }
    fill(row, TRAFFIC, estimate);
    let targets = estimate.map_or(&scenario.targets, |found| &found.targets);
    fill(row, TARGETS, Some(targets));
    let tables = Vec::from_iter(scenario.tables.iter().map(|path| path.to_string_lossy()));
    row.insert("tables".into(), joined(&tables, ","));
    let as_given = scenario.tables_as_given.then_some(true);
    row.insert("tables_as_given".into(), as_given.into());
    let calibration = scenario.calibration.as_ref();
    let calibration = calibration.map(|path| path.to_string_lossy());
    row.insert("calibration".into(), calibration.into());
    fill(row, RESULTS, estimate);
    row.extend(estimate.into_iter().flat_map(crate::rows::of_classes));
    if estimate.is_none() {
        row["model"] = scenario.model.as_deref().into();
        row["gpu"] = joined(&scenario.gpu, ",");
        row["input_tokens"] = scenario.input_tokens.into();
        row["output_tokens"] = scenario.output_tokens.into();
    }
}

pub(super) fn whole_row(scenario: &Scenario, estimate: &Estimate) -> Row {
    let mut row = Row::new();
    describe(&mut row, scenario, Some(estimate));
    row
}

/// The keys of a [`whole_row`], without its results.
pub(super) fn keys_of(scenario: &Scenario, estimate: &Estimate) -> Row {
    let mut row = whole_row(scenario, estimate);
    row.retain(|name, _| Scenario::is_key(name));
    row
}

/// An entry comes with its place in the list, from 0.
pub(super) fn ranked_row<E: Entry>(scenario: &Scenario, placed: Option<(usize, &E)>) -> Row {
    let (place, entry) = placed.unzip();
    let mut row = Row::new();
    row.insert("rank".into(), place.map(|place| place + 1).into());
    describe(&mut row, scenario, entry.map(Entry::estimate));
    E::extend(&mut row, entry);
    row
}

fn sweep_rows<'a, E: Entry>(
    sweep: &'a Sweep<E>,
    scenario: &'a Scenario,
) -> impl Iterator<Item = Row> + 'a {
    sweep.cells.iter().flat_map(move |cell| {
        let blank = (cell.rows.is_empty() && !sweep.axes.is_empty()).then_some(None);
        let entries = cell.rows.iter().enumerate().map(Some).chain(blank);
        entries.map(move |entry| cell_row(&sweep.axes, cell, scenario, entry))
    })
}

fn cell_row<E: Entry>(
    axes: &[Axis],
    cell: &Cell<E>,
    scenario: &Scenario,
    placed: Option<(usize, &E)>,
) -> Row {
    let mut rest = ranked_row(scenario, placed);
    let mut row = Row::new();
    for (axis, text) in axes.iter().zip(&cell.values) {
        // Headroom makes a fleet's load differ from the demand that was swept.
        let is_load = matches!(axis.key, "concurrency" | "request_rate");
        if let Some(demand) = rest.get_mut("demand").filter(|_| is_load) {
            *demand = axis_value(axis.key, text);
        }
        let found = rest.shift_remove(axis.key);
        let value = found.filter(|value| is_load && !value.is_null());
        let value = value.unwrap_or_else(|| axis_value(axis.key, text));
        row.insert(axis.key.to_owned(), value);
    }
    row.append(&mut rest);
    row.insert("why".into(), cell.why.as_ref().map(reason).into());
    row
}

/// An axis value as its column holds it: `2s` is 2000, like any other target.
pub(super) fn axis_value(key: &str, text: &str) -> Value {
    if let Some((_, target)) = TARGETS.iter().find(|(name, _)| *name == key) {
        let mut scenario = Scenario::default();
        if scenario.set(key, text).is_ok() {
            return target(&scenario.targets);
        }
    }
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() && key != "engine_version" => exact(number),
        _ => text.into(),
    }
}

fn of_sweep<E: Entry>(Sweep { axes, cells }: &Sweep<E>, scenario: &Scenario) -> Row {
    let axis = |axis: &Axis| json!({"key": axis.key, "values": axis.values});
    let axes_json = Vec::from_iter(axes.iter().map(axis));
    let row = |cell, entry: &Option<Box<E>>| {
        Some(cell_row(axes, cell, scenario, Some((0, entry.as_deref()?))))
    };
    if let ([], [cell]) = (&axes[..], &cells[..]) {
        let mut extra = object(json!({
            "axes": axes_json,
            "explored": row(cell, &cell.alternatives.explored),
            "other_serving": row(cell, &cell.alternatives.other_serving),
            "speculative": row(cell, &cell.alternatives.speculative),
        }));
        extra.extend(class_pools(cell, scenario));
        return extra;
    }
    let explored = (cells.iter()).filter_map(|cell| row(cell, &cell.alternatives.explored));
    object(json!({"axes": axes_json, "explored": Vec::from_iter(explored)}))
}

/// A row for each class on workers of its own, and whether those cost less than the first row.
fn class_pools<E: Entry>(cell: &Cell<E>, scenario: &Scenario) -> Row {
    let pools = &cell.alternatives.class_pools;
    let Some(comparison) = Comparison::of(cell.rows.first(), pools) else {
        return Row::new();
    };
    let rows = pools.iter().map(|pool| {
        let mut row = object(json!({"class_name": pool.name}));
        row.extend(ranked_row(
            scenario,
            pool.best.as_ref().ok().map(|best| (0, best)),
        ));
        row.insert("why".into(), pool.best.as_ref().err().cloned().into());
        row
    });
    object(json!({"class_pools": Vec::from_iter(rows), "cheaper": comparison.cheaper()}))
}

fn of_recommendation(found: &Recommendation, scenario: &Scenario) -> Row {
    let row = |estimate: &Estimate| whole_row(scenario, estimate);
    let others = &found.alternatives;
    let rejection = |(reason, count): &(String, u64)| json!({"reason": reason, "count": count});
    object(json!({
        "limit": found.limit,
        "confident": others.confident.as_deref().map(row),
        "backed": found.backed.as_ref().map(row),
        "other_serving": others.other_serving.as_deref().map(row),
        "speculative": others.speculative.as_deref().map(row),
        "explored": others.explored.as_deref().map(row),
        "best_by_weights": Vec::from_iter(found.best_by_weights.iter().map(row)),
        "nearest_run": found.nearest_run,
        "candidates": found.candidates,
        "rejections": Vec::from_iter(found.rejections.iter().map(rejection)),
    }))
}

/// The first row's workers under another router or offload, if its traffic has many prefixes.
fn comparisons(estimate: &Estimate) -> Option<(String, Value)> {
    let each = estimate.comparisons.iter().map(|other| {
        let (gpus, load) = match other.resized {
            Some(Resized::To { gpus, load }) => (Some(gpus), Some(amount(load))),
            _ => (None, None),
        };
        json!({
            "router": other.router,
            "offload_gib": exact(other.offload.gib()),
            "prefix_hit_rate": rounded(other.outcome.reuse.hit_rate),
            "output_tok_s": rounded(other.outcome.output_tokens_per_s.0),
            "overloaded": other.outcome.overloaded,
            "ttft_mean_ms": ms(other.outcome.ttft.mean),
            "tpot_mean_ms": ms(other.outcome.tpot.mean),
            "gpus_within_targets": gpus,
            "load_within_targets": load,
        })
    });
    (!estimate.comparisons.is_empty()).then(|| ("comparisons".into(), each.collect()))
}

fn breakdowns(estimate: &Estimate) -> Row {
    let time = estimate.time_by_operator.iter().map(|(operator, time)| {
        let mut row = object(json!({"operator": operator.name(), "ms": ms(time.total())}));
        for kind in Evidence::ALL {
            row.insert(format!("{}_ms", kind.name()), ms(time[kind]));
        }
        row
    });
    let parts = |memory: &Memory| -> Value {
        let parts = memory.parts.iter();
        (parts.map(|(part, size)| json!({"part": part, "gib": rounded(size.gib())}))).collect()
    };
    let cautions = brief::cautions([estimate]).into_iter();
    let notes = [&estimate.notes[..], &estimate.caveats].concat();
    object(json!({
        "time_by_operator": Vec::from_iter(time),
        "memory_by_part": parts(&estimate.memory),
        "prefill_memory_by_part": estimate.prefill_memory.as_ref().map(parts),
        "notes": notes,
        "cautions": Vec::from_iter(cautions.map(|(text, _)| text)),
        "caveats": estimate.caveats,
        "clients": launch::client_duties(estimate),
    }))
}

fn object(value: Value) -> Row {
    match value {
        Value::Object(fields) => fields,
        _ => unreachable!("every caller writes an object"),
    }
}

const FLEET: Columns<Fleet> = &[
    ("replicas", |fleet| fleet.replicas.into()),
    ("spares", |fleet| fleet.spares.into()),
    ("replica_gpus", |fleet| fleet.replica_gpus.into()),
    ("nodes", |fleet| fleet.nodes.into()),
    ("demand", |fleet| amount(fleet.demand)),
    ("capacity", |fleet| amount(fleet.capacity)),
    ("utilisation", |fleet| rounded(fleet.utilisation)),
    ("usd_per_million_demand_tokens", |fleet| {
        fleet.bill().per_million_sold().map(rounded).into()
    }),
];
