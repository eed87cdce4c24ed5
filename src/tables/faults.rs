//! Finds the known faults in a user's table by their symptoms, and corrects them.
//!
//! A table is compared with the sound built-in lookup at its own sizes. One that is only slower or
//! faster differs by the same factor everywhere, so no symptom is a matter of level.

use std::collections::{BTreeMap, BTreeSet};

use super::kernel::{Kernel, Size};
use super::roofline::Roofline;
use super::rules::{Action, Rule};
use super::table::Table;
use super::{Site, Tables, Timings};
use crate::error::Result;
use crate::evidence::Latency;
use crate::hardware::Gpu;
use crate::units::Seconds;

/// Fewer times than this show no symptom.
pub const LEAST_POINTS: usize = 12;
/// A larger table is sampled.
const MOST_SHAPES: usize = 48;
/// How much slower than the rest of its table a part must be. Sound versions differ by up to 1.4.
const OUT_OF_LINE: f64 = 1.7;
/// No host takes longer to launch one module.
const HIGHEST_FLOOR: Seconds = Seconds(1.5e-3);
/// The multiple of a launch floor from which a time is the kernel's own.
const CLEAR_OF_FLOOR: f64 = 8.0;
const SWITCH: &str = "`tables_as_given` turns this off";

pub struct Fault {
    rule: &'static Rule,
    /// The table's level, relative to the built-in one, which the correction keeps.
    scale: f64,
    /// Longer times are left alone.
    below: Seconds,
}

/// One of the user's times, and the built-in lookup's.
struct Pair {
    size: Size,
    given: Seconds,
    sound: Seconds,
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    super::import::median(values.collect())
}

/// How many times slower than the built-in lookup some of the times are.
fn level(pairs: &[Pair], is_counted: impl Fn(&Pair) -> bool) -> Option<f64> {
    let counted = pairs.iter().filter(|pair| is_counted(pair));
    median(counted.map(|pair| pair.given / pair.sound))
}

/// The factor that best turns the other times into the given ones, and the mean error that is left.
fn fit(pairs: &[Pair], other: impl Iterator<Item = Seconds>) -> Option<(f64, f64)> {
    let logs =
        Vec::from_iter((pairs.iter().zip(other)).map(|(pair, time)| (pair.given / time).ln()));
    let centre = median(logs.iter().copied())?;
    let left: f64 = logs.iter().map(|log| (log - centre).abs()).sum();
    Some((centre.exp(), left / logs.len() as f64))
}

impl Fault {
    fn new(rule: &'static Rule, scale: f64) -> Self {
        let below = Seconds::from_us(rule.below_us.unwrap_or(f64::INFINITY));
        Self { rule, scale, below }
    }

    /// The table follows the curves of a faulty one far more closely than the sound ones.
    fn of_likeness(rule: &'static Rule, pairs: &[Pair], faulty: Vec<Seconds>) -> Option<Self> {
        const ROUNDING: f64 = 0.01;
        let (scale, from_faulty) = fit(pairs, faulty.into_iter())?;
        let (_, from_sound) = fit(pairs, pairs.iter().map(|pair| pair.sound))?;
        (from_sound > ROUNDING.max(2.0 * from_faulty)).then(|| Self::new(rule, scale))
    }

    /// The smallest kernels are slow, and the largest are not.
    fn of_floor(rule: &'static Rule, pairs: &[Pair]) -> Option<Self> {
        let sound = || pairs.iter().map(|pair| pair.sound);
        let (least, most) = (sound().reduce(Seconds::min)?, sound().reduce(Seconds::max)?);
        let is_small = |pair: &Pair| pair.sound < least * 2.0;
        let floor = median(
            pairs
                .iter()
                .filter(|pair| is_small(pair))
                .map(|pair| pair.given.0),
        )?;
        let below = Seconds(floor * CLEAR_OF_FLOOR);
        let clear = level(pairs, |pair| pair.given > below);
        let large = clear.or_else(|| level(pairs, |pair| pair.sound * 1.5 > most))?;
        let stands_out = level(pairs, is_small)? > OUT_OF_LINE * large.max(1.0);
        // A table that never clears its floor does not show its own level.
        let scale = clear.unwrap_or(1.0);
        (stands_out && floor < HIGHEST_FLOOR.0).then_some(Self { rule, scale, below })
    }

    /// The sizes that a rule drops from one version are slow, and the others are not.
    fn of_sizes(rule: &'static Rule, pairs: &[Pair]) -> Option<Self> {
        const SLOWER: f64 = 1.25;
        let is_suspect = |pair: &Pair| rule.is_for_size(pair.size);
        let scale = level(pairs, |pair| !is_suspect(pair))?;
        (level(pairs, is_suspect)? > SLOWER * scale).then(|| Self::new(rule, scale))
    }

    /// `sound` is the built-in lookup at the same sizes.
    pub fn correct(
        &self,
        given: &mut Timings,
        sound: &Timings,
        sizes: &[Size],
        roofline: &Roofline,
    ) {
        let scaled = |(time, &size): (&Latency, _)| {
            Latency::modelled(
                (time.total() * self.scale).max(roofline.at(roofline.kind.normalised(size))),
            )
        };
        let latencies = Vec::from_iter(sound.latencies.iter().zip(sizes).map(scaled));
        let is_wrong = |at: usize| {
            let time = given.latencies[at].total();
            let is_over = latencies[at].total() < time && time < self.below;
            self.rule.action == Action::Replace
                || (is_over && self.rule.is_for_size(roofline.kind.normalised(sizes[at])))
        };
        let is_wrong = Vec::from_iter((0..sizes.len()).map(is_wrong));
        let reason = &self.rule.reason;
        let notes = vec![format!(
            "A given table shows a known fault, and is corrected from the built-in ones ({SWITCH}). {reason}"
        )];
        given.fill_from(Timings { latencies, notes }, |at| is_wrong[at]);
    }
}

impl Tables {
    /// `gpu` is the one that a user's table was measured on.
    pub(super) fn fault_in<'a>(&self, table: &'a Table, gpu: &Gpu) -> Result<Option<&'a Fault>> {
        if self.as_given || table.counts.points < LEAST_POINTS {
            return Ok(None);
        }
        let found = table.fault.get_or_init(|| self.diagnose(table, gpu));
        found.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    /// One for each fault in the tables of built-in GPUs.
    pub(super) fn fault_warnings(&self) -> Result<Vec<String>> {
        let mut found: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
        for table in &self.users.tables {
            let Some(gpu) = table.sheet else { continue };
            if let Some(fault) = self.fault_in(table, gpu)? {
                let facts = ["engine", "type", "operator"].map(|name| table.label.fact(name));
                let words = facts.into_iter().flatten().filter(|word| !word.is_empty());
                let name = Vec::from_iter(words).join(" ");
                found.entry(&fault.rule.reason).or_default().insert(name);
            }
        }
        let warning = |(reason, names)| {
            let names = Vec::<String>::from_iter(names).join(", ");
            format!(
                "the given tables of {names} show a known fault, which is corrected ({SWITCH}). {reason}"
            )
        };
        Ok(found.into_iter().map(warning).collect())
    }

    fn diagnose(&self, table: &Table, gpu: &Gpu) -> Result<Option<Fault>> {
        let (label, body) = (&table.label, table.body()?);
        let site = Site {
            gpu,
            engine: &label.engine,
            engine_version: None,
        };
        let kernel =
            |shape: &[u32]| Kernel::new(label.kind, shape).with_backend(label.backend.clone());
        let stride = body.entries.len().div_ceil(MOST_SHAPES);
        let shapes = body.entries.iter().zip(body.all_series()).step_by(stride);
        let shapes = Vec::from_iter(shapes.map(|(entry, series)| {
            (
                kernel(&entry.shape),
                Vec::from_iter(series.grid.sizes()),
                series,
            )
        }));

        let any_query = self.query(site, &shapes[0].0, true);
        let suspects = self
            .built_in
            .serving(label.kind.operator)
            .iter()
            .filter_map(|other| {
                let is_alike = other.label.kind == label.kind && any_query.is_backends(other);
                let is_alike = is_alike && any_query.is_own(other);
                let mut rules = self.rules.for_table(other).iter().filter(|_| is_alike);
                let rule =
                    rules.find(|rule| matches!(rule.action, Action::Replace | Action::Cap))?;
                Some((other, *rule))
            });
        let suspects = Vec::from_iter(suspects);
        let mut rules = Vec::from_iter(self.rules.at_any_version(label));
        rules.retain(|rule| rule.action == Action::Floor || !rule.is_for_all_sizes());
        if suspects.is_empty() && rules.is_empty() {
            return Ok(None);
        }

        let mut pairs = Vec::new();
        for (kernel, sizes, series) in &shapes {
            let (sound, _) = self.read_built_in(self.query(site, kernel, false), sizes)?;
            let pair = |((size, given), sound): (_, &Latency)| Pair {
                size,
                given,
                sound: sound.total(),
            };
            pairs.extend(series.points().zip(&sound.latencies).map(pair));
        }
        for (suspect, rule) in suspects {
            let mut faulty = Vec::new();
            for (kernel, sizes, _) in &shapes {
                // As one of the user's, it is read with its fault.
                let query = self.query(site, kernel, true);
                let choice = query.choose(std::slice::from_ref(suspect))?;
                let times = query.read(choice.as_ref(), sizes)?.latencies;
                faulty.extend(times.iter().map(|time| time.total()));
            }
            if let Some(fault) = Fault::of_likeness(rule, &pairs, faulty) {
                return Ok(Some(fault));
            }
        }
        Ok(rules.into_iter().find_map(|rule| match rule.action {
            Action::Floor => Fault::of_floor(rule, &pairs),
            _ => Fault::of_sizes(rule, &pairs),
        }))
    }
}
