//! Turns a chosen table into times, with their evidence and notes.

use super::Timings;
use super::choose::{Choice, Query};
use super::faults::LEAST_POINTS;
use super::kernel::Size;
use super::kernels::{Operator, combine_time};
use super::roofline::Roofline;
use super::rules::Action;
use super::surface::Surface;
use crate::error::Result;
use crate::evidence::{Evidence, Latency};
use crate::units::Seconds;

/// For work that no table times: a launch, and half of the roofline's rate.
const UNTABLED_LAUNCH: Seconds = Seconds(3e-6);
const UNTABLED_EFFICIENCY: f64 = 0.5;
/// The factor by which a user's table is extrapolated before a borrowed one takes over.
const FAR_PAST_THE_EDGE: f64 = 4.0;

pub fn untabled(roofline: Seconds) -> Latency {
    Latency::modelled(UNTABLED_LAUNCH + roofline / UNTABLED_EFFICIENCY)
}

impl Timings {
    /// Takes from `other` each size for which its table reaches further.
    pub(super) fn fill_from(&mut self, other: Self, reaches_further: impl Fn(usize) -> bool) {
        let mut filled = false;
        for (place, (own, theirs)) in self.latencies.iter_mut().zip(other.latencies).enumerate() {
            if reaches_further(place) {
                (*own, filled) = (theirs, true);
            }
        }
        if filled {
            self.notes.extend(other.notes);
        }
    }
}

impl Choice<'_> {
    /// Whether a size is so far outside this table that `other` knows it better.
    pub fn yields_to(&self, other: &Self, size: Size) -> bool {
        let (own, theirs) = (self.overshoot(size), other.overshoot(size));
        let is_as_good = theirs == 1.0 && other.gap <= self.gap;
        own > theirs * if is_as_good { 1.0 } else { FAR_PAST_THE_EDGE }
    }

    /// The factor by which a size lies outside the nearest series; 1 within it.
    fn overshoot(&self, size: Size) -> f64 {
        let Ok(body) = self.table.body() else {
            return f64::INFINITY;
        };
        let grid = body.series(self.neighbours.weights[0].0).grid;
        let outside = |value: f64, least: u32, most: u32| {
            f64::max(f64::from(least) / value, value / f64::from(most)).max(1.0)
        };
        let length = self.table.label.kind.normalised(size).length;
        let last = grid.rows.len() - 1;
        let row = grid.rows.partition_point(|row| f64::from(row.0) < length);
        let counts = &grid.counts[grid.rows[row.min(last)].1.clone()];
        outside(length, grid.rows[0].0, grid.rows[last].0)
            * outside(size.count, counts[0], counts[counts.len() - 1])
    }
}

impl Query<'_> {
    pub fn read(&self, choice: Option<&Choice>, sizes: &[Size]) -> Result<Timings> {
        let (kind, gpu) = (self.kernel.kind, self.site.gpu);
        let roofline = Roofline::new(kind, self.kernel.shape, gpu);
        let sizes = Vec::from_iter(sizes.iter().map(|&size| kind.normalised(size)));
        let whole_shapes = self.kernel.unrecorded.as_ref().map(|both| {
            both.each_ref().map(|figures| Roofline {
                unrecorded: Some(figures),
                ..roofline
            })
        });
        let words = kind.spec().in_words;
        let least: Vec<Seconds> = sizes.iter().map(|&size| roofline.at(size)).collect();
        let Some(choice) = choice else {
            let own = whole_shapes.map_or(roofline, |[own, _]| own);
            let phase = kind.phase.map(|phase| format!(" in {phase}"));
            return Ok(Timings {
                latencies: sizes.iter().map(|&size| untabled(own.at(size))).collect(),
                notes: vec![format!(
                    "No table times {words}{}; it is modelled from the roofline.",
                    phase.unwrap_or_default()
                )],
            });
        };
        let mut notes = Vec::new();

        let borrowed = self.borrowed(choice);
        let is_borrowed = borrowed.is_some();
        match choice.passed_over {
            Some(rule) => {
                let source = self.source(choice);
                notes.push(format!("{} Its times come from {source}.", rule.reason));
            }
            None => notes.extend(borrowed),
        }
        let calls_for = |action| self.rules.call_for(choice.table, action);
        let rules = self.rules.for_table(choice.table).iter();
        // Where a user's table is large enough, its symptoms count, and not its label.
        let is_examined = self.of_users && choice.table.counts.points >= LEAST_POINTS;
        let is_told = |action: Action| match action {
            Action::Replace => !is_examined,
            Action::AddCombine => !self.as_given,
            action => action.is_fault(),
        };
        let faults = rules.filter(|rule| is_told(rule.action));
        notes.extend(faults.map(|rule| rule.reason.clone()));
        let is_modelled = is_borrowed || calls_for(Action::OnRequest);
        let best = if is_modelled {
            Evidence::Modelled
        } else {
            choice.neighbours.evidence
        };
        let mut latencies = self.blend(choice, &sizes, &least, best)?;
        let is_scaled = |latency: &Latency| latency.share(Evidence::Modelled) > 0.0;
        if !is_modelled && latencies.iter().any(is_scaled) {
            notes.push(format!(
                "Kernel times are scaled by the roofline to the changed figures of {}.",
                gpu.name
            ));
        }
        if let Some([own, timed]) = whole_shapes {
            let fixed_cost = choice.table.fixed_cost.time();
            for (latency, &size) in latencies.iter_mut().zip(&sizes) {
                let factor = (fixed_cost + own.at(size)) / (fixed_cost + timed.at(size));
                *latency = Latency::modelled((latency.total() * factor).max(own.at(size)));
            }
            notes.push(format!(
                "The {words} tables time a block of another shape; they are scaled by the roofline."
            ));
        }
        if calls_for(Action::AddCombine) && !self.as_given {
            for (latency, size) in latencies.iter_mut().zip(&sizes) {
                *latency += untabled(combine_time(&roofline, size.count));
            }
        }
        Ok(Timings { latencies, notes })
    }

    /// Each neighbour's time is carried over at its own efficiency, with its fixed cost unscaled.
    fn blend(
        &self,
        choice: &Choice,
        sizes: &[Size],
        least: &[Seconds],
        best: Evidence,
    ) -> Result<Vec<Latency>> {
        let (table, kernel) = (choice.table, self.kernel);
        let rounds = Roofline::new(kernel.kind, kernel.shape, self.site.gpu).rounds();
        let fixed_cost = table.fixed_cost.time();
        let as_built = Some(self.site.gpu.as_built()).filter(|&gpu| gpu != self.site.gpu);
        let unswept = as_built.map(|gpu| Roofline::new(kernel.kind, kernel.shape, gpu));
        let mut blended = vec![(Seconds::ZERO, best); sizes.len()];
        for &(index, weight) in &choice.neighbours.weights {
            let series = table.body()?.series(index);
            let roofline = Roofline::new(table.label.kind, series.shape, choice.measured_on);
            let surface = Surface::new(table, series, roofline);
            let own_fixed_cost = fixed_cost * (rounds / roofline.rounds()).max(1.0);
            let mut best_efficiency = None;
            for ((sum, &size), &least) in blended.iter_mut().zip(sizes).zip(least) {
                let like = (kernel.kind.spec().borrowing.like_size)(kernel, size, series.shape);
                let (mut time, mut evidence) = surface.at(like);
                let their_least = roofline.at(like);
                if their_least != least {
                    time = time * ((own_fixed_cost + least) / (fixed_cost + their_least));
                    if unswept.is_some_and(|unswept| unswept.at(size) != least) {
                        evidence = Evidence::Modelled;
                    }
                }
                let differs = their_least != least || series.shape != kernel.shape;
                if best == Evidence::Modelled && differs {
                    let most = best_efficiency.get_or_insert_with(|| surface.best_efficiency());
                    time = time.max(least / *most);
                }
                *sum = (sum.0 + time * weight, sum.1.max(evidence));
            }
        }
        let latency =
            |((time, evidence), &least): ((Seconds, _), _)| Latency::new(time.max(least), evidence);
        Ok(blended.into_iter().zip(least).map(latency).collect())
    }

    /// Says what no table has, if the choice is not a measurement of what was asked for.
    fn borrowed(&self, choice: &Choice) -> Option<String> {
        let (asked, table) = (self.kernel.kind, choice.table);
        let measured = table.label.kind;
        let gpu = &self.site.gpu.name;
        if !self.is_gpus(table) && self.site.gpu.like.is_some() {
            return Some(format!(
                "Kernels that have no table for {gpu} are scaled by the roofline from {}'s.",
                table.label.gpu
            ));
        }
        let lacking = if asked.quant != measured.quant {
            format!(" in {}", asked.quant?)
        } else if asked.cache != measured.cache {
            let keeps_state = asked.spec().borrowing.keeps_state;
            let held = if keeps_state { "state" } else { "cache" };
            format!(" with the {held} in {}", asked.cache?)
        } else if asked.routing != measured.routing {
            format!(" with {} routing", asked.routing?)
        } else if self.is_engines(table) && !self.is_backends(table) {
            format!(" for the {} kernel at this shape", self.backend?)
        } else if choice.neighbours.evidence == Evidence::Modelled
            || asked.operator != measured.operator
            || !self.is_own(table)
        {
            " at this shape".to_owned()
        } else {
            return None;
        };
        let (engine, operator) = (self.site.engine, asked.operator.spec().in_words);
        let source = self.source(choice);
        Some(format!(
            "{engine} on {gpu} has no {operator} table{lacking}; it is modelled from {source}."
        ))
    }

    /// Names the table by how it differs from the one that was asked for.
    fn source(&self, choice: &Choice) -> String {
        let (asked, table) = (self.kernel.kind, choice.table);
        let label = &table.label;
        let (kind, is_engines) = (label.kind, self.is_engines(table));
        let fact = |differs: bool, name| {
            label
                .fact(name)
                .filter(|value| differs && !value.is_empty())
        };
        let stand_in = match asked.operator {
            Operator::UngatedExperts => "gated expert".to_owned(),
            _ => format!("plain {}", kind.spec().in_words),
        };
        let words = [
            fact(!self.is_gpus(table), "gpu"),
            fact(!is_engines, "engine"),
            fact(is_engines && choice.passed_over.is_some(), "version"),
            fact(is_engines && !self.is_backends(table), "backend"),
            fact(asked.quant != kind.quant, "type"),
            fact(asked.cache != kind.cache, "cache"),
            fact(asked.routing != kind.routing, "routing"),
            (asked.operator != kind.operator).then_some(&stand_in),
        ];
        let words = Vec::from_iter(words.into_iter().flatten());
        if words.is_empty() {
            "the nearest shapes".to_owned()
        } else {
            format!("the {} table", words.join(" "))
        }
    }
}
