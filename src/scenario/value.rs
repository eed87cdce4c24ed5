//! The kinds of value that keys take, read from text and spelled again.

use std::path::PathBuf;

use super::RankBy;
use crate::deployment::Serving;
use crate::error::{Error, Result};
use crate::files::{excerpt, parse_number, parse_whole};
use crate::limits;
use crate::precision::{KvType, StateType, Weights};
use crate::serving::{Endpoint, ImageSize, Method, Router, TimeUnit};
use crate::text::significant;
use crate::units::{PerSecond, Seconds, UsdPerHour};

/// Drops the noise of converting a unit or adding a step, and nothing that anyone would type.
pub(super) const TYPED_DIGITS: usize = 14;
const MS_PER_UNIT: [(&str, f64); 8] = [
    ("", 1.0),
    ("ms", 1.0),
    ("us", 1e-3),
    ("µs", 1e-3),
    ("s", 1e3),
    ("sec", 1e3),
    ("min", 6e4),
    ("h", 36e5),
];
const DURATIONS_MS: (f64, f64) = (1e-3, 864e5);
const PERCENTILES: (f64, f64) = (1.0, 99.99);
const PRICES: (f64, f64) = (1e-4, 1e6);
const TYPICAL: &str = "typical";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AcceptRate {
    Given(f64),
    /// The model's own figure.
    Typical,
}

/// Numeric kinds hold the least and the most that they allow.
#[derive(Clone, Copy)]
pub enum Kind {
    Whole(u32, u32),
    Number(f64, f64),
    /// `0.2` or `20%`.
    Share(f64, f64),
    /// A share, or `typical`.
    AcceptRate,
    Duration,
    /// A duration that may be zero.
    Pause,
    Percentile,
    Word(fn() -> Vec<&'static str>),
    Name,
    /// A model or GPU: a built-in name, or a path.
    NameOrPath(fn(&str) -> bool),
    Path,
    /// A number of GPUs, or `GPU=N` for each type.
    Budget,
    /// `GPU=USD`.
    Price,
    Switch,
}

/// One checked value. Durations are in milliseconds.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Atom {
    Number(f64),
    Text(String),
    Price(String, f64),
    Budgets(Vec<(String, u32)>),
    On,
}

impl Kind {
    pub fn bounds(self) -> Option<(f64, f64)> {
        match self {
            Self::Whole(least, most) => Some((least.into(), most.into())),
            Self::Number(least, most) | Self::Share(least, most) => Some((least, most)),
            Self::AcceptRate => Some((0.0, 1.0)),
            Self::Budget => super::budget::COUNT.bounds(),
            Self::Duration => Some(DURATIONS_MS),
            Self::Pause => Some((0.0, DURATIONS_MS.1)),
            Self::Percentile => Some(PERCENTILES),
            _ => None,
        }
    }

    pub fn is_path(self) -> bool {
        matches!(self, Self::Path | Self::NameOrPath(_))
    }

    /// Nothing for text that leaves the key unset.
    pub(super) fn parse(self, text: &str) -> Result<Option<Atom>> {
        let text = text.trim();
        let says = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        if text.len() > limits::NAME_BYTES {
            return Err(Error::input(format!(
                "`{}` is longer than the limit of {} bytes",
                excerpt(text),
                limits::NAME_BYTES
            )));
        }
        Ok(Some(match self {
            _ if text.is_empty() => return Ok(None),
            Self::Name | Self::NameOrPath(_) | Self::Path => Atom::Text(unguarded(text).into()),
            _ if says(&["none", "null"]) => return Ok(None),
            Self::Percentile if says(&["mean"]) => return Ok(None),
            Self::Switch if says(&["false", "no", "0"]) => return Ok(None),
            Self::Switch if says(&["true", "yes", "1"]) => Atom::On,
            Self::Switch => return Err(not_a(text, "`true` or `false`")),
            Self::Word(_) => Atom::Text(text.into()),
            Self::Price => price(text)?,
            Self::AcceptRate if says(&[TYPICAL]) => Atom::Text(TYPICAL.into()),
            Self::AcceptRate if text.starts_with(char::is_alphabetic) => {
                return Err(not_a(text, "a share such as 0.7, or `typical`"));
            }
            Self::AcceptRate => Atom::Number(Self::Share(0.0, 1.0).number(text)?),
            Self::Budget => super::budget::parse(text)?,
            _ => Atom::Number(self.number(text)?),
        }))
    }

    /// A quantity within this kind's bounds.
    pub(super) fn number(self, text: &str) -> Result<f64> {
        let number = self.quantity(text)?;
        if matches!(self, Self::Share(..)) && number > 1.0 && !text.ends_with('%') {
            return Err(Error::input(format!(
                "`{}` is above 1; write a share such as 0.2, or a percentage such as 20%",
                excerpt(text)
            )));
        }
        let spell = |bound| self.spell(&Atom::Number(bound));
        within(text, number, self.bounds().unwrap_or_default(), spell)
    }

    /// A number with its unit, whatever its size.
    pub(super) fn quantity(self, text: &str) -> Result<f64> {
        let text = text.trim();
        match (self, text.strip_suffix('%')) {
            (Self::Whole(..) | Self::Budget, _) => parse_whole(text),
            (Self::Duration | Self::Pause, _) => milliseconds(text),
            (Self::Share(..) | Self::AcceptRate, Some(percent)) => {
                Ok(significant(parse_number(percent)? / 100.0, TYPED_DIGITS))
            }
            (Self::Percentile, percent) => {
                parse_number(percent.unwrap_or(text).trim_start_matches(['p', 'P']))
            }
            _ => parse_number(text),
        }
    }

    /// Text that parses as this value.
    pub(super) fn spell(self, atom: &Atom) -> String {
        match (self, atom) {
            (Self::Duration | Self::Pause, Atom::Number(ms)) => format!("{ms}ms"),
            (Self::Share(..), Atom::Number(share)) if *share > 1.0 => {
                format!("{}%", significant(share * 100.0, TYPED_DIGITS))
            }
            (_, Atom::Number(number)) => number.to_string(),
            (_, Atom::Text(text)) => text.clone(),
            (_, Atom::Price(gpu, usd)) => format!("{gpu}={usd}"),
            (_, Atom::Budgets(parts)) => super::budget::spell(parts),
            (_, Atom::On) => "true".into(),
        }
    }
}

fn not_a(text: &str, wanted: &str) -> Error {
    Error::input(format!("`{}` is not {wanted}", excerpt(text)))
}

fn within(
    text: &str,
    number: f64,
    (least, most): (f64, f64),
    spell: impl Fn(f64) -> String,
) -> Result<f64> {
    let fault = match number {
        // Adding zero turns a negative zero into zero.
        _ if (least..=most).contains(&number) => return Ok(number + 0.0),
        ..0.0 => "negative",
        _ if number > most => "above the limit",
        _ => "too small",
    };
    Err(Error::input(format!(
        "`{}` is {fault}; it must be from {} to {}",
        excerpt(text),
        spell(least),
        spell(most)
    )))
}

fn milliseconds(text: &str) -> Result<f64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    if digits.trim_start_matches(['-', '+']).is_empty() {
        return parse_number(text);
    }
    let unit = text[digits.len()..].to_lowercase();
    let known = MS_PER_UNIT.iter().find(|(name, _)| *name == unit);
    let (_, scale) = known.ok_or_else(|| not_a(text, "a time such as 30ms or 2s"))?;
    Ok(significant(parse_number(digits)? * scale, TYPED_DIGITS))
}

fn price(text: &str) -> Result<Atom> {
    let parts = text.rsplit_once('=');
    let parts = parts.filter(|(gpu, _)| !gpu.trim().is_empty());
    let (gpu, usd) = parts.ok_or_else(|| not_a(text, "a GPU and its price, such as h100=2.50"))?;
    let number = parse_number(usd.trim().trim_start_matches('$'))?;
    let number = within(text, number, PRICES, |bound| bound.to_string())?;
    Ok(Atom::Price(unguarded(gpu.trim()).into(), number))
}

/// Our CSV puts an apostrophe before text that a spreadsheet would run as a formula.
fn unguarded(text: &str) -> &str {
    let bare = text.strip_prefix('\'');
    bare.filter(|bare| bare.starts_with(['=', '+', '-', '@']))
        .unwrap_or(text)
}

/// A type that a scenario keeps values in.
pub(super) trait Item: Sized {
    fn from_atom(atom: Atom) -> Result<Self>;

    fn to_atom(&self) -> Atom;
}

impl Item for AcceptRate {
    fn from_atom(atom: Atom) -> Result<Self> {
        Ok(match atom {
            Atom::Number(rate) => Self::Given(rate),
            _ => Self::Typical,
        })
    }

    fn to_atom(&self) -> Atom {
        match self {
            Self::Given(rate) => Atom::Number(*rate),
            Self::Typical => Atom::Text(TYPICAL.into()),
        }
    }
}

macro_rules! items {
    ($($type:ty: $atom:pat => $from:expr, $item:pat => $to:expr;)*) => {$(
        impl Item for $type {
            fn from_atom(atom: Atom) -> Result<Self> {
                match atom {
                    $atom => Ok($from),
                    other => Err(Error::Failed(format!("{other:?} is of the wrong kind"))),
                }
            }

            fn to_atom(&self) -> Atom {
                let $item = self;
                $to
            }
        }
    )*};
}

macro_rules! word_items {
    ($($type:ty),*) => {
        items!($($type: Atom::Text(text) => text.parse()?, word => Atom::Text(word.name().into());)*);
    };
}

items! {
    u32: Atom::Number(n) => n as u32, n => Atom::Number(f64::from(*n));
    u64: Atom::Number(n) => n as u64, n => Atom::Number(*n as f64);
    f64: Atom::Number(n) => n, n => Atom::Number(*n);
    PerSecond: Atom::Number(n) => PerSecond(n), rate => Atom::Number(rate.0);
    Seconds: Atom::Number(ms) => Seconds::from_ms(ms),
        time => Atom::Number(significant(time.ms(), TYPED_DIGITS));
    ImageSize: Atom::Text(text) => text.parse()?, size => Atom::Text(size.to_string());
    super::class::ClassKeys: Atom::Text(text) => text.parse()?, class => Atom::Text(class.to_string());
    String: Atom::Text(text) => text, text => Atom::Text(text.clone());
    PathBuf: Atom::Text(text) => text.into(), path => Atom::Text(path.to_string_lossy().into());
    (String, UsdPerHour): Atom::Price(gpu, usd) => (gpu, UsdPerHour(usd)),
        (gpu, usd) => Atom::Price(gpu.clone(), usd.0);
}

word_items!(Endpoint, crate::deployment::PrefixCache, Router);
word_items!(Weights, KvType, StateType, Serving, Method, RankBy);
word_items!(TimeUnit);
