//! Lists with ranges in them, and the axes of a sweep.

use rustc_hash::FxHashSet;

use super::value::{Atom, Kind, TYPED_DIGITS};
use super::{Axis, Key, Scenario};
use crate::error::{Error, Result};
use crate::files::{excerpt, parse_number};
use crate::limits;
use crate::text::{grouped, significant};

pub const VARY: &str = "vary";
pub const VARY_HELP: &str = "A key to sweep and its values: a list (gpu=h100,b200), a range with \
    a step (tpot=20..50:10) or with a factor (gpus=8..64:x2)";

/// How an axis says that its key is left out.
const UNSET: &str = "none";

impl Scenario {
    pub(crate) fn cell_count(&self) -> usize {
        self.vary.iter().map(|axis| axis.values.len()).product()
    }

    pub(crate) fn axis(&self, key: &str) -> Option<&Axis> {
        self.vary.iter().find(|axis| axis.key == key)
    }

    /// Takes one of an axis's values. A price replaces that GPU's, and keeps the others.
    pub(crate) fn set_varied(&mut self, axis: &Axis, value: &str) -> Result<()> {
        let key = Key::named(axis.key)?;
        let earlier = matches!(key.kind, Kind::Price).then(|| std::mem::take(&mut self.price));
        key.set(self, &[value])?;
        if let (Some(mut others), Some((gpu, _))) = (earlier, self.price.first()) {
            others.retain(|(other, _)| !other.eq_ignore_ascii_case(gpu));
            self.price.append(&mut others);
        }
        Ok(())
    }

    /// Adds an axis written as `KEY=A,B,C`. Blank text drops every axis.
    pub(crate) fn vary_by(&mut self, text: &str) -> Result<()> {
        if text.trim().is_empty() {
            self.vary.clear();
            return Ok(());
        }
        let Some((name, values)) = text.split_once('=') else {
            let cause = format!("`{}` is not of the form KEY=A,B,C", excerpt(text));
            return Err(Error::input(cause));
        };
        let key = Key::named(name)?;
        self.add_axis(key, &key.split_list(values))
    }

    pub(super) fn add_axis(&mut self, key: &'static Key, texts: &[impl AsRef<str>]) -> Result<()> {
        let refuse = |cause: String| Err(Error::input(format!("`{}` {cause}", key.name)));
        if key.name == super::class::CLASS {
            return refuse("cannot be varied; vary a key that the classes leave out".into());
        }
        if !key.can_vary() {
            return refuse("cannot be varied: it changes no cell's winner".into());
        }
        if self.axis(key.name).is_some() {
            return refuse("is varied twice".into());
        }
        let values =
            axis_values(key, texts).map_err(|error| error.at(format!("`{}`", key.name)))?;
        if values.is_empty() {
            return refuse("has no values".into());
        }
        let cells = self.cell_count() as f64 * values.len() as f64;
        if cells > limits::SWEEP_CELLS as f64 {
            return refuse(format!(
                "brings the sweep to {} cells, above the limit of {}",
                grouped(cells),
                grouped(limits::SWEEP_CELLS as f64)
            ));
        }
        self.vary.push(Axis {
            key: key.name,
            values,
        });
        Ok(())
    }
}

/// Each value once, in its one spelling.
fn axis_values(key: &Key, texts: &[impl AsRef<str>]) -> Result<Vec<String>> {
    let mut scratch = Scenario::default();
    let mut seen = FxHashSet::default();
    let mut values = Vec::new();
    for atom in expand(key.kind, texts, limits::SWEEP_CELLS)? {
        (key.write)(&mut scratch, Vec::from_iter(atom))?;
        let value = key.spelled(&scratch).pop().unwrap_or_else(|| UNSET.into());
        if seen.insert(value.clone()) {
            values.push(value);
        }
    }
    Ok(values)
}

/// The values of a list, with its ranges spelled out. `none` gives a value that is not there.
pub(super) fn expand(
    kind: Kind,
    texts: &[impl AsRef<str>],
    most: usize,
) -> Result<Vec<Option<Atom>>> {
    let too_many = || {
        let most = grouped(most as f64);
        Error::input(format!("has more values than the limit of {most}"))
    };
    if texts.len() > most {
        return Err(too_many());
    }
    let mut atoms = Vec::new();
    let texts = texts.iter().map(|text| text.as_ref().trim());
    for (index, text) in texts.enumerate().filter(|(_, text)| !text.is_empty()) {
        if index > 0 && kind.bounds().is_some() && is_group_of_thousands(text) {
            return Err(Error::input(format!(
                "`,{text}` looks like thousands, but a comma parts the values of a list; \
                 write the number without it"
            )));
        }
        let range = Range::parse(kind, text)?;
        if atoms.len() as f64 + range.as_ref().map_or(1.0, Range::count) > most as f64 {
            return Err(too_many());
        }
        match range {
            Some(range) => {
                for value in range.values() {
                    atoms.push(kind.parse(&kind.spell(&Atom::Number(value)))?);
                }
            }
            None => atoms.push(kind.parse(text)?),
        }
    }
    Ok(atoms)
}

fn is_group_of_thousands(text: &str) -> bool {
    text.len() == 3 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `FIRST..LAST:STEP` or `FIRST:LAST:STEP`, both ends included.
struct Range {
    first: f64,
    last: f64,
    step: Step,
}

enum Step {
    Add(f64),
    Times(f64),
}

impl Range {
    fn parse(kind: Kind, text: &str) -> Result<Option<Self>> {
        let parts = text.split_once("..").or_else(|| text.split_once(':'));
        let Some((first, rest)) = parts.filter(|_| kind.bounds().is_some() && !text.contains('='))
        else {
            return Ok(None);
        };
        let refuse = |cause: &str| Error::input(format!("the range `{}` {cause}", excerpt(text)));
        let (last, step) = match (rest.split_once(':'), kind) {
            (Some(parts), _) => parts,
            (None, Kind::Whole(..) | Kind::Budget) => (rest, "1"),
            (None, _) => return Err(refuse("needs a step, as in 20..50:10 or 1..8:x2")),
        };
        let (first, last) = (kind.number(first.trim())?, kind.number(last.trim())?);
        let step = match step.trim().strip_prefix(['x', 'X', '*']) {
            Some(factor) => Step::Times(parse_number(factor)?),
            None => Step::Add(kind.quantity(step)?),
        };
        match step {
            _ if last < first => Err(refuse("ends below its start")),
            Step::Add(step) if step <= 0.0 => Err(refuse("needs a step above 0")),
            Step::Times(factor) if factor <= 1.0 || first == 0.0 => {
                Err(refuse("needs a factor above 1 and a start above 0"))
            }
            _ => Ok(Some(Self { first, last, step })),
        }
    }

    fn count(&self) -> f64 {
        /// Keeps the last value of a range such as 0.1..0.3:0.1.
        const SLACK: f64 = 1e-9;
        let steps = match self.step {
            Step::Add(step) => (self.last - self.first) / step,
            Step::Times(factor) => (self.last / self.first).log(factor),
        };
        (steps + SLACK).floor() + 1.0
    }

    fn values(&self) -> impl Iterator<Item = f64> {
        (0..self.count() as i32).map(|index| {
            let value = match self.step {
                Step::Add(step) => self.first + step * f64::from(index),
                Step::Times(factor) => self.first * factor.powi(index),
            };
            significant(value.min(self.last), TYPED_DIGITS)
        })
    }
}
