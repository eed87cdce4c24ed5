//! What a trace's times mean. A wrong unit is a load that is wrong a thousandfold.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::format::{Columns, Field};
use super::log::Log;
use super::{Reading, TraceSource, nested};
use crate::error::{Error, Result};
use crate::precision::words;
use crate::text::figure;
use crate::units::Seconds;

words! {
    TimeUnit, "time unit" {
        Seconds = "s" | "sec" | "seconds",
        Milliseconds = "ms" | "milliseconds",
        Microseconds = "us" | "µs" | "microseconds",
        Nanoseconds = "ns" | "nanoseconds",
        Minutes = "min" | "minutes",
        Hours = "h" | "hours",
        /// As a spreadsheet keeps dates.
        Days = "d" | "days",
    }
}

impl TimeUnit {
    const OF_CLOCKS: [Self; 4] = [
        Self::Seconds,
        Self::Milliseconds,
        Self::Microseconds,
        Self::Nanoseconds,
    ];

    fn in_a_second(self) -> f64 {
        match self {
            Self::Seconds => 1.0,
            Self::Milliseconds => 1e3,
            Self::Microseconds => 1e6,
            Self::Nanoseconds => 1e9,
            Self::Minutes => 1.0 / 60.0,
            Self::Hours => 1.0 / 3600.0,
            Self::Days => 1.0 / 86400.0,
        }
    }

    fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The unit in which this is a Unix time from 2001 to 2099.
    fn of_unix_time(time: f64) -> Option<Self> {
        let is_near_now = |unit: &Self| (1e9..4.1e9).contains(&(time / unit.in_a_second()));
        Self::OF_CLOCKS.into_iter().find(is_near_now)
    }

    fn of_name(name: &str) -> Option<Self> {
        let (_, suffix) = name.rsplit_once('_')?;
        suffix.trim_matches(['(', ')']).parse().ok()
    }
}

/// Why a unit was taken, from the surest reason down.
#[derive(Clone, Copy, PartialEq)]
enum Basis {
    Given,
    Dates,
    Named,
    UnixTime,
    Format,
    Assumed,
}

/// Mean rates, a second, outside which a unit is doubted, and outside which it is not believed.
const USUAL_RATES: (f64, f64) = (0.02, 500.0);
const CREDIBLE_RATES: (f64, f64) = (0.001, 10_000.0);
/// Fewer requests have no rate to speak of.
const ENOUGH_FOR_A_RATE: usize = 10;
/// A gap this long, and this many times the rest of the trace, follows a wrong time.
const STRAY_GAP: Seconds = Seconds(7.0 * 86400.0);
const STRAY_RATIO: f64 = 100.0;

/// Sorts the requests, and turns their times into seconds from the first. Returns its Unix time.
pub fn settle(
    log: &mut Log,
    columns: &Columns,
    source: &TraceSource,
    reading: &mut Reading,
) -> Result<Option<Seconds>> {
    let fault = |cause: String| Error::in_file(&source.path, cause);
    if source.time_unit.is_some() && log.has_dates != Some(false) {
        let cause = "has no times that are numbers, so `trace_time_unit` means nothing to it";
        return Err(fault(cause.into()));
    }
    let Some(name) = columns.time_name() else {
        draw_arrivals(log);
        reading.times = "It has no column of times, so arrivals are random (Poisson).".into();
        return Ok(None);
    };
    let gap = (log.trees.len() > 1).then(|| nested::stagger(log));
    log.requests.sort_by(|a, b| a.time.total_cmp(&b.time));
    let (unit, basis) = unit(log, columns, source, name)?;
    let (first, last) = (
        log.requests[0].time,
        log.requests[log.requests.len() - 1].time,
    );
    let span = (last - first) / unit.in_a_second();
    if !(1e-6..=1e12).contains(&span) {
        return Err(fault(format!(
            "its requests arrive over {span:e} s, which gives them no usable rate"
        )));
    }

    let (word, title) = (unit.word(), &columns.format.title);
    reading.time_unit = (basis != Basis::Dates).then_some(unit);
    reading.times = match basis {
        Basis::Given => format!("`{name}` is in {word}, as `trace_time_unit` says."),
        Basis::Dates => format!("`{name}` holds dates."),
        Basis::Named => format!("`{name}` is in {word}, as its name says."),
        Basis::UnixTime => format!("`{name}` is in {word}, as its values are Unix times."),
        Basis::Format => format!("`{name}` is in {word}, as in {title} traces."),
        Basis::Assumed => format!("`{name}` names no unit, and is taken to be in {word}."),
    };
    if let Some(gap) = gap {
        reading.times += &format!(
            " The conversations have no start times, so one starts every {} s.",
            figure(gap / unit.in_a_second())
        );
    }
    if !matches!(basis, Basis::Given | Basis::Dates) && log.trees.is_empty() {
        let doubt = doubt(log, columns, (unit, basis), span).map_err(fault)?;
        reading.doubts.extend(doubt);
    }
    for request in &mut log.requests {
        request.time = (request.time - first) / unit.in_a_second();
    }
    let is_unix = basis == Basis::Dates || TimeUnit::of_unix_time(first) == Some(unit);
    Ok(is_unix.then(|| Seconds(first / unit.in_a_second())))
}

fn unit(
    log: &Log,
    columns: &Columns,
    source: &TraceSource,
    name: &str,
) -> Result<(TimeUnit, Basis)> {
    let (format, requests) = (columns.format, &log.requests);
    let unix_unit = |index: usize| TimeUnit::of_unix_time(requests[index].time);
    let unix = unix_unit(requests.len() / 2);
    let stated = [
        (source.time_unit, Basis::Given),
        (
            log.has_dates
                .filter(|&dates| dates)
                .map(|_| TimeUnit::Seconds),
            Basis::Dates,
        ),
        (TimeUnit::of_name(name), Basis::Named),
    ];
    let stated = (stated.into_iter()).find_map(|(unit, basis)| Some((unit?, basis)));
    let usual = match format.time_unit {
        Some(unit) if columns.is_json || !format.time_unit_is_json_only => (unit, Basis::Format),
        Some(unit) if source.format.is_some() => (unit, Basis::Format),
        _ => (TimeUnit::Seconds, Basis::Assumed),
    };
    // Of a bare `time`, the format says nothing.
    let is_own_name = name == "timestamp" || !format.time_unit_is_json_only;
    let usual = if is_own_name {
        usual
    } else {
        (TimeUnit::Seconds, Basis::Assumed)
    };
    if log.trees.is_empty() {
        let likely = stated.map(|(unit, _)| unit).or(unix);
        check_strays(log, name, likely.unwrap_or(usual.0))?;
    }
    // Times that count from zero may grow as large as Unix times, but do not start there.
    let unix = unix.filter(|_| unix_unit(0) == unix);
    let cause = match (stated, unix) {
        (Some((unit, Basis::Named)), Some(unix)) if unix.in_a_second() > unit.in_a_second() => {
            format!(
                "`{name}` is too large for {}, and holds Unix times in {}; rename it, or give \
                 --trace-time-unit {unix}",
                unit.word(),
                unix.word()
            )
        }
        (Some(stated), _) => return Ok(stated),
        (None, Some(unix)) => return Ok((unix, Basis::UnixTime)),
        _ if is_own_name && format.time_unit.is_some() && usual.1 == Basis::Assumed => format!(
            "`{name}` is in ms in {}'s traces, and in seconds in other CSV; name the column \
             `arrival_ms` or `arrival_s`, or give --trace-time-unit",
            format.title
        ),
        _ => return Ok(usual),
    };
    Err(Error::in_file(&source.path, cause))
}

fn check_strays(log: &Log, name: &str, unit: TimeUnit) -> Result<()> {
    let requests = &log.requests;
    let seconds =
        |from: usize, to: usize| (requests[to].time - requests[from].time) / unit.in_a_second();
    let gaps = (1..requests.len()).map(|index| (index, seconds(index - 1, index)));
    let Some((after, gap)) = gaps.max_by(|a, b| a.1.total_cmp(&b.1)) else {
        return Ok(());
    };
    if gap
        < STRAY_GAP
            .0
            .max(STRAY_RATIO * (seconds(0, requests.len() - 1) - gap))
    {
        return Ok(());
    }
    let (stray, side) = match after <= requests.len() / 2 {
        true => (&requests[after - 1], "before"),
        false => (&requests[after], "after"),
    };
    let days = figure(gap / 86400.0);
    let cause = format!(
        "its `{name}` is {days} days {side} the other requests, which would decide the rate; \
         correct or remove that row"
    );
    Err(log.error(stray, cause))
}

/// A warning if the unit may be wrong, and an error if it must be.
fn doubt(
    log: &Log,
    columns: &Columns,
    (unit, basis): (TimeUnit, Basis),
    span: f64,
) -> std::result::Result<Option<String>, String> {
    let name = columns.time_name().unwrap_or_default();
    let rate = (log.requests.len() - 1) as f64 / span;
    let rate_in = |other: TimeUnit| rate * other.in_a_second() / unit.in_a_second();
    let is_within = |(least, most): (f64, f64)| least < rate && rate < most;
    let instead = |other: TimeUnit| {
        format!(
            "`{name}` in {} gives {} requests/s. It is likely in {}, which gives {}; give \
             --trace-time-unit {other}, or {unit} to confirm",
            unit.word(),
            figure(rate),
            other.word(),
            figure(rate_in(other))
        )
    };
    if basis == Basis::UnixTime {
        let is_unusual = columns.format.time_unit.is_some_and(|usual| usual != unit);
        return Ok(is_unusual
            .then(|| format!("`{name}` holds Unix times, and is read as {}", unit.word())));
    }
    if let Some(unix) = TimeUnit::of_unix_time(log.requests[0].time) {
        return Ok((unix != unit).then(|| instead(unix)));
    }
    if !is_within(USUAL_RATES) {
        let middle = (USUAL_RATES.0 * USUAL_RATES.1).sqrt();
        let distance = |other: &TimeUnit| (rate_in(*other) / middle).ln().abs();
        let others = TimeUnit::OF_CLOCKS.into_iter().chain([TimeUnit::Days]);
        let others = others.filter(|other| *other != unit);
        let likely = others.min_by(|a, b| distance(a).total_cmp(&distance(b)));
        let message = instead(likely.unwrap_or(unit));
        let is_refused = !is_within(CREDIBLE_RATES) && log.requests.len() >= ENOUGH_FOR_A_RATE;
        return if is_refused {
            Err(message)
        } else {
            Ok(Some(message))
        };
    }
    if (unit, basis) != (TimeUnit::Milliseconds, Basis::Format) {
        return Ok(None);
    }
    // Logs in milliseconds keep whole ones.
    if log.requests.iter().any(|each| each.time.fract() != 0.0) {
        return Ok(Some(instead(TimeUnit::Seconds)));
    }
    let is_plain = columns.is_json && columns.names(Field::Input).contains(&"input_tokens");
    Ok((is_plain && log.hashes.is_empty()).then(|| {
        format!(
            "`{name}` is read as milliseconds in JSON, but as seconds in a CSV of the same names; \
             give --trace-time-unit s, or ms to confirm"
        )
    }))
}

/// One a second on average, and the same for every reading.
fn draw_arrivals(log: &mut Log) {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut time = 0.0;
    for request in &mut log.requests {
        request.time = time;
        time -= (1.0 - random.random::<f64>()).ln();
    }
}
