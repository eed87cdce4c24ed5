//! Measured runs, as a file gives them.

use std::path::Path;

use serde_json::Value;

use super::bench::{self, SERVED_MODEL};
use super::metric::{Metric, Metrics};
use crate::error::{Error, Result};
use crate::files::{self, Column, Record, Sheet};
use crate::limits;
use crate::scenario::{AcceptRate, Key, Kind, REPLACED_BY_TRACE, Row, Scenario, Task};

pub(super) const SHIPPED: &str = include_str!("../../data/runs.csv");

/// Keys that change the predictor, and say nothing of what was run.
const NOT_OF_A_RUN: [&str; 3] = ["tables", "tables_as_given", "calibration"];
pub(super) const PREDICTED: &str = "predicted_";
/// A limit on users beside a `request_rate`.
pub(super) const MAX_CONCURRENCY: &str = "max_concurrency";
pub(super) const REASON: &str = "reason";
pub(super) const WARNING: &str = "warning";

#[derive(Clone, Debug)]
pub struct Run {
    /// Its `id`, or else where it stands in its file.
    pub label: String,
    /// Every column, with numbers typed where the vocabulary has numbers.
    pub cells: Row,
    pub measured: Metrics,
    /// What the run's own file says that makes it less reliable.
    pub(super) warnings: Vec<String>,
    /// Input and output tokens, where a benchmark counted them.
    pub(super) mean_lengths: Option<[f64; 2]>,
}

impl Run {
    /// From a table in the vocabulary, or a benchmark tool's result file.
    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        let text = files::read_text(path, limits::FILE_BYTES)?;
        let runs = if text.trim_start().starts_with(['{', '[']) {
            bench::parse(path, &text)?
        } else {
            Self::parse_table(path, text)?
        };
        if runs.is_empty() {
            return Err(Error::in_file(path, "holds no runs"));
        }
        Ok(runs)
    }

    pub fn shipped() -> Result<Vec<Self>> {
        Self::parse_table(Path::new("the shipped runs"), SHIPPED.to_owned())
    }

    pub(super) fn parse_table(path: &Path, text: String) -> Result<Vec<Self>> {
        let metrics = Metric::ALL.iter().map(|metric| metric.name());
        let keys = Scenario::key_names();
        let sheet = Sheet::parse(path, text, &Vec::from_iter(keys.chain(metrics)))?;
        let mut columns: Vec<(&str, Column, Cell)> = Vec::new();
        let is_validated = sheet.columns().any(|(name, _)| name.starts_with(PREDICTED));
        for (name, column) in sheet.columns() {
            let name = match name {
                REASON | WARNING if is_validated => continue,
                REASON => "given_reason",
                WARNING => "given_warning",
                name => Key::find(name).map_or(name, |key| key.name),
            };
            if columns.len() == limits::RUN_COLUMNS {
                let cause = format!("has more columns than the limit of {}", columns.len());
                return Err(Error::in_file(path, cause));
            }
            if columns.iter().any(|(known, ..)| *known == name) {
                let cause = format!("has two `{}` columns", files::excerpt(name));
                return Err(Error::in_file(path, cause));
            }
            if !name.starts_with(PREDICTED) {
                columns.push((name, column, Cell::named(name)));
            }
        }
        let mut runs = Vec::new();
        sheet.for_each(|record| {
            if runs.len() == limits::RUNS {
                return Err(too_many(path));
            }
            let (mut cells, mut measured) = (Row::new(), Metrics::default());
            for (name, column, cell) in &columns {
                let value = cell.read(record, *column)?;
                if let Cell::Measurement(metric) = cell {
                    measured.set(*metric, value.as_f64());
                }
                cells.insert((*name).to_owned(), value);
            }
            let id = cells.get("id").and_then(Value::as_str);
            runs.push(Self {
                label: id.map_or_else(|| place(path, runs.len()), files::excerpt),
                cells,
                measured,
                warnings: Vec::new(),
                mean_lengths: None,
            });
            Ok(())
        })?;
        Ok(runs)
    }

    /// A benchmark tool counts mean lengths, but a trace, conversations or classes say more.
    pub(super) fn replays(&self, defaults: &Scenario) -> bool {
        let says_more = ["trace", "turns", "class"]
            .iter()
            .any(|key| defaults.is_set(key));
        self.mean_lengths.is_some() && says_more
    }

    /// The keys that the run gives, over those of `defaults`.
    pub(super) fn scenario(&self, defaults: &Scenario) -> Result<Scenario> {
        let mut scenario = defaults.clone();
        let replays = self.replays(defaults);
        if self.gives("input_tokens") && !replays {
            scenario.trace = None;
            scenario.class.clear();
        }
        let served = self.text(SERVED_MODEL).map(str::to_owned);
        scenario.model = scenario.model.or(served);
        let given = self.cells.iter().filter(|(name, value)| {
            !(value.is_null() || replays && REPLACED_BY_TRACE.contains(&name.as_str()))
        });
        let given =
            Vec::from_iter(given.filter_map(|(name, value)| Some((key_of_a_run(name)?, value))));
        for (key, _) in &given {
            scenario.make_way_for(key);
        }
        for (key, value) in given {
            scenario.set_cell(key.name, value)?;
        }
        // Not every tool records how it spread the lengths, so the user's `length_floor` wins.
        if let Some((means, floor)) = self
            .mean_lengths
            .zip(defaults.length_floor)
            .filter(|_| !replays)
        {
            let [input, output] = means.map(|mean| Some(bench::longest(mean, floor) as u32));
            (scenario.input_tokens, scenario.output_tokens) = (input, output);
            scenario.length_floor = Some(floor);
        }
        // The server's count of a prompt includes its images, whose tokens are added again later.
        if self.mean_lengths.is_some() && defaults.images > Some(0) {
            scenario.input_tokens = defaults.input_tokens.or(scenario.input_tokens);
        }
        if scenario.draft_tokens.iter().any(|drafted| *drafted > 0) {
            scenario.accept_rate.get_or_insert(AcceptRate::Typical);
        }
        scenario.method = defaults.method.or(scenario.method);
        scenario.seed = defaults.seed.or(scenario.seed);
        Ok(scenario)
    }

    /// Refuses a file in which no run gives a key that every run needs.
    pub fn check_complete(runs: &[Self], defaults: &Scenario) -> Result<()> {
        let needs: [&[&str]; 6] = [
            &["model", SERVED_MODEL],
            &["gpu"],
            &["engine"],
            &["input_tokens", "trace"],
            &["output_tokens", "trace"],
            &["concurrency", "request_rate", "trace"],
        ];
        let is_given = |name: &&str| {
            Key::find(name).is_some_and(|key| key.is_set(defaults))
                || runs.iter().any(|run| run.gives(name))
        };
        match needs.iter().find(|any_of| !any_of.iter().any(is_given)) {
            Some([name, ..]) => Err(Error::input(format!(
                "no run gives `{name}`; add that column, or give --{} or --scenario",
                name.replace('_', "-")
            ))),
            _ => Ok(()),
        }
    }

    /// Whether the run makes a flag idle. A benchmark's own counts are expected to replace flags.
    pub fn overrides(&self, key: &str) -> bool {
        self.gives(key) && self.mean_lengths.is_none()
    }

    pub fn gives(&self, key: &str) -> bool {
        self.cells.get(key).is_some_and(|value| !value.is_null())
    }

    pub(super) fn number(&self, key: &str) -> Option<f64> {
        self.cells.get(key)?.as_f64()
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.cells.get(key)?.as_str()
    }
}

fn key_of_a_run(name: &str) -> Option<&'static Key> {
    let key = Key::find(name)?;
    (key.tasks.contains(&Task::Validate) && !NOT_OF_A_RUN.contains(&key.name)).then_some(key)
}

pub(super) fn place(path: &Path, index: usize) -> String {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    format!("{file}, run {}", index + 1)
}

pub(super) fn too_many(path: &Path) -> Error {
    let cause = format!("has more runs than the limit of {}", limits::RUNS);
    Error::in_file(path, cause)
}

enum Cell {
    Count,
    Decimal,
    Rate,
    /// A number that may have a unit, such as `90%` or `30ms`.
    Quantity,
    Measurement(Metric),
    Text,
}

impl Cell {
    fn named(name: &str) -> Self {
        if let Some(metric) = Metric::ALL.iter().find(|metric| metric.name() == name) {
            return Self::Measurement(*metric);
        }
        match key_of_a_run(name).map(|key| key.kind) {
            _ if ["gpus", MAX_CONCURRENCY].contains(&name) => Self::Count,
            _ if name == "request_rate" => Self::Rate,
            Some(Kind::Whole(..) | Kind::Budget) => Self::Count,
            Some(Kind::Number(..)) => Self::Decimal,
            Some(
                Kind::Share(..)
                | Kind::AcceptRate
                | Kind::Duration
                | Kind::Pause
                | Kind::Percentile,
            ) => Self::Quantity,
            _ => Self::Text,
        }
    }

    fn read(&self, record: &Record, column: Column) -> Result<Value> {
        // Python's words for a missing measurement and, in benchmark clients, for no limit on rate.
        let spells = |word: &str| record.text(column).eq_ignore_ascii_case(word);
        Ok(match self {
            Self::Measurement(_) if spells("nan") => Value::Null,
            Self::Rate if spells("inf") => Value::Null,
            Self::Count => record.whole(column)?.into(),
            Self::Decimal | Self::Rate => record.number(column)?.map(plain_number).into(),
            Self::Quantity => match record.number(column) {
                Ok(number) => number.map(plain_number).into(),
                Err(_) => Self::Text.read(record, column)?,
            },
            Self::Measurement(_) => match record.number(column)? {
                Some(value) if value < 0.0 => {
                    return Err(record.error(column, "a measurement cannot be negative"));
                }
                value => value.map(plain_number).into(),
            },
            Self::Text => Some(record.text(column))
                .filter(|text| !text.is_empty())
                .into(),
        })
    }
}

/// A whole number is written back without a decimal point.
pub(super) fn plain_number(value: f64) -> Value {
    if value == f64::from(value as u32) {
        (value as u32).into()
    } else {
        value.into()
    }
}
