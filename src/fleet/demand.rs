//! Demand hour by hour, from a monitoring tool's CSV or from the arrivals of a trace.

use std::path::Path;

use crate::error::{Error, Result};
use crate::files::{Column, Record, Sheet, could_be_thousands, excerpt, parse_date_time};
use crate::limits;
use crate::serving::Trace;
use crate::text::significant;

pub const HOUR: f64 = 3600.0;
/// An hour's peak is the mean of its busiest stretch of this many seconds. Shorter bursts are the
/// arrivals' own, which the simulation has.
const BUSY_STRETCH: f64 = 600.0;
/// A sample may be off its place by this share of a step.
const JITTER: f64 = 0.1;

const HOURS: [&str; 2] = ["hour", "hours"];
const TIMES: [&str; 6] = [
    "timestamp",
    "time",
    "datetime",
    "date_time",
    "_time",
    "@timestamp",
];
const COUNTS: [&str; 3] = ["requests", "request_count", "count"];
/// With the seconds that the rate is for.
const RATES: [(&str, f64); 7] = [
    ("request_rate", 1.0),
    ("requests_per_s", 1.0),
    ("requests_per_second", 1.0),
    ("rps", 1.0),
    ("qps", 1.0),
    ("requests_per_minute", 60.0),
    ("rpm", 60.0),
];

/// In requests a second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hour {
    pub mean: f64,
    pub peak: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// The first hour's place: since 1970 if the series `is_dated`, and otherwise in the plan.
    pub first: i64,
    pub is_dated: bool,
    pub hours: Vec<Hour>,
}

/// Whether a CSV starts with the columns of demand.
pub fn is_demand(path: &Path, text: &str) -> bool {
    sheet(path, text).is_ok_and(|sheet| columns(path, &sheet).is_ok())
}

fn sheet(path: &Path, text: &str) -> Result<Sheet> {
    let known = ["hour", "requests", "request_rate", "date"].into_iter();
    let known = known
        .chain(TIMES)
        .chain(HOURS)
        .chain(COUNTS)
        .chain(RATES.map(|(name, _)| name));
    let mut distinct = Vec::new();
    for name in known {
        if !distinct.contains(&name) {
            distinct.push(name);
        }
    }
    Sheet::parse(path, text, &distinct)
}

struct Columns {
    time: Column,
    is_in_hours: bool,
    /// Dates that go with hours or times of day.
    day: Option<Column>,
    value: Column,
    /// The seconds that a value is for; none where it counts the requests of a step.
    seconds: Option<f64>,
}

/// Whether a query is a plain rate of requests. A histogram's `_count` is one, whatever it measures.
fn is_request_rate(query: &str) -> bool {
    const OTHER_UNITS: [&str; 5] = ["token", "bytes", "seconds", "_sum", "_bucket"];
    let metric = query.split_once("rate(").map(|(_, rest)| rest);
    let metric = metric.and_then(|rest| rest.split(['{', '[']).next());
    let counts_requests = |metric: &str| {
        metric.ends_with("_count") || !OTHER_UNITS.iter().any(|unit| metric.contains(unit))
    };
    metric.is_some_and(counts_requests) && !query.contains(['*', '/'])
}

fn columns(path: &Path, sheet: &Sheet) -> Result<Columns> {
    let find = |names: &[&str]| names.iter().find_map(|name| sheet.column(name));
    let day = sheet.column("date");
    let dates = find(&TIMES).or(day.filter(|_| find(&HOURS).is_none()));
    let time = (dates.or(find(&HOURS))).map_or_else(|| sheet.require("hour"), Ok)?;
    let unit = |(name, column): (&str, Column)| {
        let rate = RATES.iter().find(|(known, _)| *known == name);
        // Grafana heads a column with its query, and PromQL's rates are for a second.
        let query = is_request_rate(name).then_some(1.0);
        let seconds = rate.map(|(_, seconds)| *seconds).or(query);
        (seconds.is_some() || COUNTS.contains(&name)).then(|| (name.to_owned(), column, seconds))
    };
    match &Vec::from_iter(sheet.columns().filter_map(unit))[..] {
        &[(_, value, seconds)] => Ok(Columns {
            time,
            is_in_hours: dates.is_none(),
            day: day.filter(|day| *day != time),
            value,
            seconds,
        }),
        [(one, ..), (other, ..), ..] => Err(Error::in_file(
            path,
            format!(
                "has both `{}` and `{}` columns; keep one",
                excerpt(one),
                excerpt(other)
            ),
        )),
        [] => {
            let names = Vec::from_iter(sheet.columns().map(|(name, _)| name));
            let cause = format!(
                "has no column of demand among `{}`; name it `requests` if it counts the requests of each \
                 row's time, or `request_rate` if it holds requests a second",
                excerpt(&names.join(", "))
            );
            Err(Error::in_file(path, cause))
        }
    }
}

struct Sample {
    seconds: f64,
    value: Option<f64>,
    line: usize,
}

impl Columns {
    /// In seconds, and whether that is a Unix time.
    fn time_of(&self, record: &Record) -> Result<(f64, bool)> {
        match (self.read(record, self.time)?, self.day) {
            ((seconds, false), Some(day)) => Ok((self.read(record, day)?.0 + seconds, true)),
            (whole, _) => Ok(whole),
        }
    }

    fn read(&self, record: &Record, column: Column) -> Result<(f64, bool)> {
        let is_in_hours = self.is_in_hours && column == self.time;
        const UNIX_SECONDS: std::ops::Range<f64> = 1e8..1e11;
        let text = record.text(column);
        let wrong = |cause: &str| record.error(column, format!("`{}` {cause}", excerpt(text)));
        if text.contains(':') || text.matches(['-', '/', '.']).count() > 1 {
            let clock = || Some((parse_date_time(&format!("1970-01-01 {text}"))?.0, false));
            let date =
                parse_date_time(text).or_else(|| parse_date_time(&format!("{text} 00:00:00")));
            let found = date.map(|unix| (unix.0, true)).or_else(clock);
            return found
                .ok_or_else(|| wrong("is not a date and time such as 2025-03-03 14:00:00"));
        }
        let number = record
            .number(column)?
            .ok_or_else(|| record.error(column, "is blank"))?;
        let mut units = [1.0, 1e3, 1e6, 1e9].into_iter().map(|each| number / each);
        match units.find(|seconds| UNIX_SECONDS.contains(seconds)) {
            Some(unix) => Ok((unix, true)),
            None if is_in_hours && (0.0..1e8).contains(&number) => Ok((number * HOUR, false)),
            None if is_in_hours => Err(wrong("is not an hour, counted from 0")),
            None => Err(wrong(
                "is neither a date nor a Unix time; for hours counted from 0, name the column `hour`",
            )),
        }
    }
}

impl Series {
    pub fn constant(rate: f64) -> Self {
        Self {
            first: 0,
            is_dated: false,
            hours: vec![Hour {
                mean: rate,
                peak: rate,
            }],
        }
    }

    pub fn parse(path: &Path, text: &str, warn: &mut dyn FnMut(String)) -> Result<Self> {
        let sheet = sheet(path, text)?;
        let columns = columns(path, &sheet)?;
        let (mut samples, mut dated) = (Vec::new(), None);
        // Counts may have fractions, so `28.504` is in doubt unless another cell shows a decimal point.
        let (mut doubt, mut has_fractions) = (None, columns.seconds.is_some());
        sheet.for_each(|record| {
            let (seconds, is_dated) = columns.time_of(record)?;
            if *dated.get_or_insert(is_dated) != is_dated {
                return Err(record.error(
                    columns.time,
                    "is not like the first row's; use dates or hours throughout",
                ));
            }
            // Prometheus has no number for a step in which it scraped nothing.
            let is_missing =
                ["nan", "undefined"].contains(&&*record.text(columns.value).to_lowercase());
            // Grafana writes a panel's unit into each cell.
            let bare = record.text(columns.value).strip_suffix("req/s");
            let rate = bare.and_then(|rate| rate.trim().parse::<f64>().ok());
            let value = if is_missing {
                None
            } else if rate.is_some_and(f64::is_finite) && columns.seconds == Some(1.0) {
                rate
            } else {
                record.number(columns.value)?
            };
            if value.is_some_and(|value| value < 0.0) {
                return Err(record.error(columns.value, "is negative"));
            }
            if value.is_some_and(|value| value.fract() != 0.0) && !has_fractions {
                match record.whole(columns.value) {
                    Err(error) if could_be_thousands(record.text(columns.value), '.') => {
                        doubt.get_or_insert(error);
                    }
                    _ => has_fractions = true,
                }
            }
            samples.push(Sample {
                seconds,
                value,
                line: record.line(),
            });
            Ok(())
        })?;
        doubt.filter(|_| !has_fractions).map_or(Ok(()), Err)?;
        samples.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let is_dated = dated.ok_or_else(|| Error::in_file(path, "has no rows"))?;
        let step = step(&samples).map_err(|error| error.at(path.display()))?;
        let values = Vec::from_iter(samples.iter().filter_map(|sample| sample.value));
        if columns.seconds.is_none() && values.len() > 12 && values.is_sorted_by(|a, b| a < b) {
            warn(format!(
                "{}: `requests` rises in every row, as a running total would; it is read as the requests of each row's time",
                path.display()
            ));
        }
        let seconds = columns.seconds.unwrap_or(step);
        let series = Self::of_samples(&samples, step, seconds, is_dated, warn);
        series.map_err(|error| error.at(path.display()))
    }

    fn of_samples(
        samples: &[Sample],
        step: f64,
        seconds: f64,
        is_dated: bool,
        warn: &mut dyn FnMut(String),
    ) -> Result<Self> {
        // Samples take their places on the step's grid, so that jitter spills into no other hour.
        let start = samples[0].seconds;
        let start = if step >= HOUR {
            (start / HOUR + JITTER).floor() * HOUR
        } else {
            start.round()
        };
        let from =
            |sample: &Sample| start + ((sample.seconds - samples[0].seconds) / step).round() * step;
        let first = (start / HOUR).floor();
        let count = ((from(&samples[samples.len() - 1]) + step) / HOUR - 1e-9).ceil() - first;
        check_length(count)?;
        let stretches = (HOUR / BUSY_STRETCH) as usize;
        // The requests and the seconds that are known, in each stretch.
        let mut sums = vec![(0.0, 0.0); count as usize * stretches];
        for (sample, value) in samples
            .iter()
            .filter_map(|sample| Some((sample, sample.value?)))
        {
            let rate = value / seconds;
            if rate > limits::REQUEST_RATE {
                let cause = format!(
                    "{} requests a second are above the limit of {}",
                    significant(rate, 3),
                    limits::REQUEST_RATE
                );
                return Err(Error::input(cause).at(format!("line {}", sample.line)));
            }
            let from = from(sample) - first * HOUR;
            let touched = sums
                .iter_mut()
                .enumerate()
                .skip((from / BUSY_STRETCH) as usize);
            for (place, (requests, known)) in touched {
                let opens = place as f64 * BUSY_STRETCH;
                let overlap = (from + step).min(opens + BUSY_STRETCH) - from.max(opens);
                if overlap <= 0.0 {
                    break;
                }
                (*requests, *known) = (*requests + rate * overlap, *known + overlap);
            }
        }
        let hour = |stretches: &[(f64, f64)]| {
            let (requests, known) = stretches
                .iter()
                .fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
            let rates = stretches.iter().filter(|(_, known)| *known > 0.0);
            let peak = rates
                .map(|(requests, known)| requests / known)
                .reduce(f64::max)?;
            Some(Hour {
                mean: significant(requests / known, 12),
                peak: significant(peak, 12),
            })
        };
        let hours = Vec::from_iter(sums.chunks(stretches).map(hour));
        let line_after = |hour: usize| {
            let later = samples
                .iter()
                .find(|sample| from(sample) >= (first + hour as f64) * HOUR);
            later.unwrap_or(&samples[samples.len() - 1]).line
        };
        if let Some(missing) = hours.iter().position(Option::is_none) {
            let cause = format!(
                "the file's hour {missing} has no value, nor do {} more; write 0 where there were no requests",
                hours.iter().filter(|hour| hour.is_none()).count() - 1
            );
            return Err(Error::input(cause.replace(", nor do 0 more", ""))
                .at(format!("near line {}", line_after(missing))));
        }
        let expected =
            ((samples[samples.len() - 1].seconds - samples[0].seconds) / step).round() as usize + 1;
        let missing = expected
            - samples
                .iter()
                .filter(|sample| sample.value.is_some())
                .count();
        if missing > 0 {
            warn(format!(
                "{missing} of {expected} steps of a `demand` file have no value, and take the mean of their hour"
            ));
        }
        // People count hours from 1 as often as from 0.
        let first = if !is_dated && first == 1.0 {
            0
        } else {
            first as i64
        };
        Ok(Self {
            first,
            is_dated,
            hours: hours.into_iter().flatten().collect(),
        }
        .in_whole_days())
    }

    /// Where the trace is `replayed` too, its bursts are in the replicas' capacity, and not in the peaks.
    pub fn of_trace(trace: &Trace, is_replayed: bool) -> Result<Self> {
        trace.recorded_rate()?;
        let span = trace.arrivals().last().unwrap_or_default().0;
        let count = (span / HOUR).round().max(1.0);
        check_length(count).map_err(|error| error.at(trace.source.path.display()))?;
        let last = count as usize - 1;
        let mut stretches = vec![Vec::<f64>::new(); last + 1];
        for time in trace.arrivals().skip(1) {
            let hour = ((time.0 / HOUR) as usize).min(last);
            let place = ((time.0 - hour as f64 * HOUR) / BUSY_STRETCH) as usize;
            let own = &mut stretches[hour];
            own.resize(own.len().max(place + 1), 0.0);
            own[place] += 1.0;
        }
        let hour = |(place, requests): (usize, &Vec<f64>)| {
            let seconds = if place == last {
                span - last as f64 * HOUR
            } else {
                HOUR
            };
            let mean = requests.iter().sum::<f64>() / seconds;
            let busiest = requests
                .iter()
                .filter(|_| !is_replayed)
                .map(|count| count / BUSY_STRETCH);
            Hour {
                mean,
                peak: busiest.fold(mean, f64::max),
            }
        };
        let start = trace.start.filter(|_| last > 0);
        let series = Self {
            first: start.map_or(0, |unix| (unix.0 / HOUR).round() as i64),
            is_dated: start.is_some(),
            hours: stretches.iter().enumerate().map(hour).collect(),
        };
        Ok(series.in_whole_days())
    }

    /// An export of whole days often has both its ends. The last hour is then the first again.
    fn in_whole_days(mut self) -> Self {
        if let ([first, .., last], 1, true) =
            (&self.hours[..], self.hours.len() % 24, self.is_dated)
        {
            self.hours[0] = Hour {
                mean: first.mean.midpoint(last.mean),
                peak: first.peak.max(last.peak),
            };
            self.hours.pop();
        }
        self
    }

    /// The series repeats. `origin` is the plan's hour 0, in hours since 1970.
    pub fn over(&self, origin: i64, hours: usize) -> Vec<Hour> {
        let first = self.first - if self.is_dated { origin } else { 0 };
        let at = |hour: usize| {
            self.hours[(hour as i64 - first).rem_euclid(self.hours.len() as i64) as usize]
        };
        (0..hours).map(at).collect()
    }
}

fn check_length(hours: f64) -> Result<()> {
    if hours > (limits::FLEET_HOURS + 1) as f64 {
        return Err(Error::input(format!(
            "spans {} hours, above the limit of {}; keep a typical week, or the busiest",
            significant(hours, 6),
            limits::FLEET_HOURS
        )));
    }
    Ok(())
}

/// The usual time between samples, of which every other must be a multiple.
fn step(samples: &[Sample]) -> Result<f64> {
    let gap = |pair: &[Sample]| pair[1].seconds - pair[0].seconds;
    let fault = |pair: &[Sample], cause: String| {
        Err(Error::input(cause).at(format!("lines {} and {}", pair[0].line, pair[1].line)))
    };
    if let Some(pair) = samples.windows(2).find(|pair| gap(pair) < 0.5) {
        return fault(pair, "both have the same time; a file holds one series, and where clocks change it must be in UTC".into());
    }
    let mut gaps = Vec::from_iter(samples.windows(2).map(gap));
    gaps.sort_by(f64::total_cmp);
    let usual = gaps
        .get(gaps.len().saturating_sub(1) / 2)
        .map_or(HOUR, |gap| gap.round());
    let step = if usual >= 55.0 && (usual / 60.0 - (usual / 60.0).round()).abs() < JITTER {
        (usual / 60.0).round() * 60.0
    } else {
        usual
    };
    let is_off =
        |pair: &&[Sample]| (gap(pair) / step - (gap(pair) / step).round().max(1.0)).abs() > JITTER;
    match samples.windows(2).find(is_off) {
        Some(pair) => fault(
            pair,
            format!(
                "these are {} s apart, but most rows are {step} s apart; the step must be regular",
                significant(gap(pair), 6)
            ),
        ),
        None => Ok(step),
    }
}
