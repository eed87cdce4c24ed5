//! The fleet file: an inventory, and the services to place on it.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Table, Value};

use crate::error::{Error, Result};
use crate::files::{self, excerpt, normal_name};
use crate::limits;
use crate::placement::{Inventory, MAX_TYPES};
use crate::scenario::{Entries, Key, Kind, Scenario, VARY, line_of, number_of};

const FORMAT: u32 = 1;
const GROWTH: Kind = Kind::Share(0.0, 10.0);
const PRICE: Kind = Kind::Number(1e-4, 1e6);
const API_PRICE: Kind = Kind::Number(0.0, 1e6);
const LONGEST_NAME: usize = 64;

const GPU_KEYS: [&str; 4] = ["name", "owned", "price", "reserved_price"];
const SERVICE_KEYS: [&str; 7] = [
    "name",
    "demand",
    "requests_per_day",
    "start",
    "deadline",
    "api_input_price",
    "api_output_price",
];
/// Scenario keys that a service cannot have, with the reason.
const REFUSED_KEYS: [(&str, &str); 7] = [
    (
        "concurrency",
        "a fleet is planned for open arrivals; give `request_rate` or `demand`",
    ),
    (
        "requests",
        "a fleet is planned for the steady state; a batch service takes `requests_per_day`",
    ),
    ("price", "prices stand in each `[[gpu]]`"),
    (
        "prefill_gpu",
        "both pools of a replica run on one type of GPU",
    ),
    ("rank_by", "a fleet is always the cheapest"),
    ("top", "a fleet has one answer"),
    (VARY, "a fleet has one answer"),
];

/// GPUs that are owned or can be rented, and the services to place on them.
#[derive(Clone, Debug, PartialEq)]
pub struct FleetFile {
    pub(crate) path: PathBuf,
    /// A share, for each month.
    pub(crate) growth: Option<f64>,
    pub(crate) gpus: Vec<GpuEntry>,
    pub(crate) services: Vec<ServiceEntry>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GpuEntry {
    pub name: String,
    pub inventory: Inventory,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceEntry {
    pub name: String,
    pub scenario: Scenario,
    pub demand: Option<PathBuf>,
    pub batch: Option<Batch>,
    /// In dollars, for a million input tokens and for a million output tokens.
    pub api_prices: Option<[f64; 2]>,
}

/// A volume to serve every day, between two hours of the day.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Batch {
    pub requests_per_day: f64,
    pub start: usize,
    pub deadline: usize,
}

#[derive(Deserialize)]
struct Arrays {
    #[serde(default, alias = "GPU", alias = "Gpu")]
    gpu: Vec<Entries>,
    #[serde(default, alias = "SERVICE", alias = "Service")]
    service: Vec<Entries>,
}

/// The text of a file, for the lines in its messages.
#[derive(Clone, Copy)]
struct Source<'a>(&'a str);

impl FleetFile {
    /// Reads a fleet file. Paths in it are relative to the file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut file = Self::parse(path, &files::read_text(path, limits::DOCUMENT_BYTES)?)?;
        file.place_paths(path.parent().unwrap_or(Path::new("")))?;
        Ok(file)
    }

    /// Reads the bytes of a fleet file. `name` stands for it in messages.
    pub fn from_bytes(name: impl AsRef<Path>, bytes: &[u8]) -> Result<Self> {
        Self::parse(name.as_ref(), &files::decode_text(name.as_ref(), bytes)?)
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let top = files::parse_toml(path, text, FORMAT)?;
        let in_file = |error: Error| error.at(path.display());
        let (growth, defaults) = Source(text).top(top).map_err(in_file)?;
        let arrays = files::parse_toml(path, text, FORMAT)?;
        let (gpus, services) = Source(text).tables(arrays, &defaults).map_err(in_file)?;
        Ok(Self {
            path: path.to_owned(),
            growth,
            gpus,
            services,
        })
    }

    /// Takes each relative path to start from `folder`.
    pub(crate) fn place_paths(&mut self, folder: &Path) -> Result<()> {
        for gpu in &mut self.gpus {
            let mut named = Scenario::new();
            named.gpu = vec![gpu.name.clone()];
            named.place_paths(folder)?;
            gpu.name = named.gpu.concat();
        }
        for service in &mut self.services {
            service.scenario.place_paths(folder)?;
            service.demand = service.demand.take().map(|path| folder.join(path));
        }
        Ok(())
    }

    /// A fleet file that reads back as this one.
    pub fn to_toml(&self) -> String {
        let gpu = |GpuEntry { name, inventory }: &GpuEntry| {
            let owned = Some(inventory.owned.into()).filter(|_| inventory.owned > 0);
            let values = [
                Some(name.as_str().into()),
                owned,
                inventory.on_demand.map(Value::from),
                inventory.reserved.map(Value::from),
            ];
            Value::Table(table(GPU_KEYS, values))
        };
        let service = |own: &ServiceEntry| {
            let values = [
                Some(own.name.as_str().into()),
                own.demand
                    .as_ref()
                    .map(|path| path.to_string_lossy().as_ref().into()),
                own.batch.map(|batch| batch.requests_per_day.into()),
                own.batch.map(|batch| (batch.start as i64).into()),
                own.batch.map(|batch| (batch.deadline as i64).into()),
                own.api_prices.map(|[input, _]| input.into()),
                own.api_prices.map(|[_, output]| output.into()),
            ];
            let keys = own.scenario.to_toml().parse::<Table>().unwrap_or_default();
            let keys = keys.into_iter().filter(|(name, _)| name != "format");
            Value::Table(
                table(SERVICE_KEYS, values)
                    .into_iter()
                    .chain(keys)
                    .collect(),
            )
        };
        let values = [
            Some(FORMAT.into()),
            self.growth
                .map(|share| format!("{}%", crate::text::significant(share * 100.0, 14)).into()),
            Some(Value::Array(self.gpus.iter().map(gpu).collect())),
            Some(Value::Array(self.services.iter().map(service).collect())),
        ];
        table(["format", "growth", "gpu", "service"], values).to_string()
    }
}

fn table<const N: usize>(names: [&str; N], values: [Option<Value>; N]) -> Table {
    let pairs = names.into_iter().zip(values);
    pairs
        .filter_map(|(name, value)| Some((name.to_owned(), value?)))
        .collect()
}

impl Source<'_> {
    /// The growth, and the keys that every service inherits.
    fn top(self, entries: Entries) -> Result<(Option<f64>, Entries)> {
        let (mut growth, mut defaults) = (None, Entries::new());
        for (name, value) in entries {
            let fault = |cause: String| Error::input(cause).at(line_of(self.0, &name));
            let is_array = value
                .as_array()
                .is_some_and(|all| all.iter().all(Value::is_table));
            match normal_name(name.get_ref()).as_str() {
                "format" => {}
                "growth" => {
                    growth = Some(
                        number_of(GROWTH, &value)
                            .map_err(|cause| fault(format!("`growth`: {cause}")))?,
                    )
                }
                "gpu" | "service" if is_array => {}
                known @ ("gpu" | "gpus" | "service" | "services") => {
                    let one = known.trim_end_matches('s');
                    return Err(fault(format!(
                        "start each {one} with a line `[[{one}]]`, and give it a `name` below that"
                    )));
                }
                _ => {
                    self.check_key(&name, &["growth"])?;
                    defaults.insert(name, value);
                }
            }
        }
        Ok((growth, defaults))
    }

    fn tables(
        self,
        Arrays { gpu, service }: Arrays,
        defaults: &Entries,
    ) -> Result<(Vec<GpuEntry>, Vec<ServiceEntry>)> {
        for (table, count, most) in [
            ("gpu", gpu.len(), MAX_TYPES),
            ("service", service.len(), limits::SERVICES),
        ] {
            if !(1..=most).contains(&count) {
                let cause = format!(
                    "has {count} `[[{table}]]` tables; a fleet takes from 1 to the limit of {most}"
                );
                return Err(Error::input(cause));
            }
        }
        let gpu = gpu.into_iter().map(|mut own| {
            let name = self.name(&mut own, "gpu", text)?;
            let inventory = self
                .inventory(own)
                .map_err(|error| error.at(format!("gpu `{}`", excerpt(&name))))?;
            Ok(GpuEntry { name, inventory })
        });
        let mut services = Vec::<ServiceEntry>::new();
        for mut own in service {
            let name = self.name(&mut own, "service", service_name)?;
            if services.iter().any(|other| other.name == name) {
                return Err(Error::input(format!("two services have the name `{name}`")));
            }
            let read = self.service(name.clone(), own, defaults);
            services.push(read.map_err(|error| error.at(format!("service `{name}`")))?);
        }
        Ok((gpu.collect::<Result<_>>()?, services))
    }

    /// A key must be a scenario's that a service can have, if it is none of the table's `own`.
    fn check_key(self, name: &toml::Spanned<String>, own: &[&str]) -> Result<()> {
        let normal = normal_name(name.get_ref());
        let fault = match REFUSED_KEYS.iter().find(|(key, _)| *key == normal) {
            Some((key, reason)) => Error::input(format!("`{key}` has no place here: {reason}")),
            None if Scenario::is_key(&normal) => return Ok(()),
            None => {
                let known = Vec::from_iter(
                    Scenario::key_names()
                        .map(|key| key as &str)
                        .chain(own.iter().copied()),
                );
                Error::unknown("key", name.get_ref(), known)
            }
        };
        Err(fault.at(line_of(self.0, name)))
    }

    /// Takes a key out of a table, and reads it.
    fn take<T>(
        self,
        entries: &mut Entries,
        key: &str,
        read: impl Fn(&Value) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut found = entries.extract_if(.., |name, _| normal_name(name.get_ref()) == key);
        let (first, second) = (found.next(), found.next());
        if let Some((name, _)) = second {
            return Err(Error::input(format!("`{key}` is given twice")).at(line_of(self.0, &name)));
        }
        let read = |(name, value)| {
            read(&value).map_err(|error| error.at(format!("{}: `{key}`", line_of(self.0, &name))))
        };
        first.map(read).transpose()
    }

    fn name(
        self,
        entries: &mut Entries,
        table: &str,
        read: fn(&Value) -> Result<String>,
    ) -> Result<String> {
        let first = entries.keys().min_by_key(|name| name.span().start);
        let place = first.map_or(String::new(), |name| line_of(self.0, name) + ": ");
        let name = self.take(entries, "name", read)?;
        name.ok_or_else(|| Error::input(format!("{place}a `[[{table}]]` has no `name`")))
    }

    fn inventory(self, mut entries: Entries) -> Result<Inventory> {
        let mut number = |key, kind| self.take(&mut entries, key, |value| number_of(kind, value));
        let inventory = Inventory {
            owned: number("owned", Kind::Whole(0, limits::GPUS))?.unwrap_or(0.0) as u32,
            on_demand: number("price", PRICE)?,
            reserved: number("reserved_price", PRICE)?,
        };
        match entries.keys().next() {
            Some(key) => {
                Err(Error::unknown("key", key.get_ref(), GPU_KEYS).at(line_of(self.0, key)))
            }
            None => Ok(inventory),
        }
    }

    fn service(
        self,
        name: String,
        mut entries: Entries,
        defaults: &Entries,
    ) -> Result<ServiceEntry> {
        let fault = |cause: &str| Error::input(cause);
        let demand = self.take(&mut entries, "demand", text)?.map(PathBuf::from);
        let start = self.take(&mut entries, "start", hour_of_day)?;
        let deadline = self.take(&mut entries, "deadline", hour_of_day)?;
        let mut number = |key, kind| self.take(&mut entries, key, |value| number_of(kind, value));
        let volume = number(
            "requests_per_day",
            Kind::Number(1.0, limits::REQUEST_RATE * 86_400.0),
        )?;
        let api_prices = match (
            number("api_input_price", API_PRICE)?,
            number("api_output_price", API_PRICE)?,
        ) {
            (Some(input), Some(output)) => Some([input, output]),
            (None, None) => None,
            _ => {
                return Err(fault(
                    "give both `api_input_price` and `api_output_price`, for a million tokens",
                ));
            }
        };
        if volume.is_none() && (start.is_some() || deadline.is_some()) {
            return Err(fault(
                "`start` and `deadline` belong to a batch, which needs `requests_per_day`",
            ));
        }
        entries
            .keys()
            .try_for_each(|name| self.check_key(name, &SERVICE_KEYS))?;

        let key_of = |name: &str| Key::find(name).map_or(normal_name(name), |key| key.name.into());
        let mut settled = Vec::from_iter(entries.keys().map(|name| key_of(name.get_ref())));
        settled.extend(volume.map(|_| "spare".into()));
        let inherited = defaults
            .iter()
            .filter(|(name, _)| !settled.contains(&key_of(name.get_ref())));
        entries.extend(inherited.map(|(name, value)| (name.clone(), value.clone())));
        let scenario = Scenario::of_entries(self.0, entries)?;
        match [
            demand.is_some(),
            volume.is_some(),
            !scenario.request_rate.is_empty(),
        ]
        .iter()
        .filter(|given| **given)
        .count()
        {
            0 if scenario.trace.is_none() => Err(fault(
                "the demand is missing; give `demand`, `request_rate`, `requests_per_day` or `trace`",
            )),
            2.. => Err(fault(
                "`demand`, `request_rate` and `requests_per_day` each give the demand; keep one",
            )),
            _ if scenario.request_rate.len() > 1 => Err(fault(
                "`request_rate` takes one value; a rate for each hour goes in a `demand` file",
            )),
            _ if !scenario.gpus_by_type.is_empty() => Err(fault(
                "`gpus` takes one number here, over all types; `gpu` lists the types",
            )),
            _ if volume.is_some() && scenario.spare > Some(0) => Err(fault(
                "a batch has no `spare` replicas; `headroom` leaves room for failures",
            )),
            _ => Ok(()),
        }?;
        let batch = volume.map(|requests_per_day| Batch {
            requests_per_day,
            start: start.unwrap_or(0),
            deadline: deadline.or(start).unwrap_or(0),
        });
        Ok(ServiceEntry {
            name,
            scenario,
            demand,
            batch,
            api_prices,
        })
    }
}

fn text(value: &Value) -> Result<String> {
    match value.as_str().map(str::trim) {
        Some(text) if (1..=limits::NAME_BYTES).contains(&text.len()) => Ok(text.to_owned()),
        _ => Err(Error::input(format!(
            "must be text in quotes, of 1 to {} bytes",
            limits::NAME_BYTES
        ))),
    }
}

fn service_name(value: &Value) -> Result<String> {
    let name = text(value)?;
    if name.chars().count() > LONGEST_NAME || name.chars().any(char::is_control) {
        return Err(Error::input(format!(
            "must be one line of at most {LONGEST_NAME} characters"
        )));
    }
    Ok(name)
}

/// `6`, `"06:00"` or `"6h"`.
fn hour_of_day(value: &Value) -> Result<usize> {
    let spelled = value
        .as_str()
        .map_or(value.to_string(), |text| text.trim().to_owned());
    let digits = spelled.trim_end_matches(":00").trim_end_matches('h');
    match digits.parse::<usize>() {
        Ok(hour @ 0..=24) => Ok(hour % 24),
        _ => Err(Error::input(format!(
            "`{}` is not a whole hour of the day, such as 6 or \"06:00\"",
            excerpt(&spelled)
        ))),
    }
}
