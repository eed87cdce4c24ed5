//! Classes: kinds of traffic that share one endpoint, each with its own targets and results.

use super::traffic::Moments;
use super::{Conversations, Outcome, Reuse, Spread, Targets, Traffic};
use crate::units::Seconds;

#[derive(Clone, Debug)]
pub struct Class {
    pub name: String,
    /// Of requests.
    pub share: f64,
    /// A waiting request goes ahead of those with a lower one.
    pub priority: u8,
    /// None if it takes those of the question.
    pub targets: Option<Targets>,
    /// Of a trace's class, only the mean lengths.
    pub traffic: Traffic,
}

/// What the requests of one class met with.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassOutcome {
    /// The requests that the run measured.
    pub measured: usize,
    pub(super) latencies: [Spread; 3],
    pub(super) reuse: Reuse,
    pub(super) share: f64,
    pub(super) mean_output: f64,
    pub(super) targets: Option<Targets>,
}

fn held_to(own: Option<Targets>, common: &Targets) -> Targets {
    Targets {
        confidence: common.confidence,
        ..own.unwrap_or(*common)
    }
}

impl Class {
    /// `common` are the targets of the question.
    pub fn held_to(&self, common: &Targets) -> Targets {
        held_to(self.targets, common)
    }
}

fn mean_over(classes: &[Class], figure: impl Fn(&Traffic) -> f64) -> f64 {
    let each = classes.iter();
    each.map(|class| class.share * figure(&class.traffic)).sum()
}

/// The tokens of a mean prompt that a cache of unlimited size would hold.
fn reusable(traffic: &Traffic) -> f64 {
    (traffic.moments().reused).max(traffic.shared_prefix_tokens.into())
}

impl Traffic {
    /// The other fields describe a mean request, which is all that the solver sees of a mix.
    pub fn of_classes(classes: Vec<Class>) -> Self {
        let mean = |figure: fn(&Traffic) -> f64| mean_over(&classes, figure);
        let turns = 1.0 / mean(|own| 1.0 / own.conversations.map_or(1.0, |each| each.turns));
        let first_talker = classes.iter().find_map(|class| class.traffic.conversations);
        let prefixed = (classes.iter()).filter(|class| class.traffic.shared_prefix_tokens > 0);
        let prefixes: u32 = prefixed.map(|class| class.traffic.prefix_groups).sum();
        Self {
            input_tokens: mean(Self::mean_input).round() as u32,
            output_tokens: mean(Self::mean_output).round() as u32,
            length_floor: 1.0,
            shared_prefix_tokens: mean(|own| own.shared_prefix_tokens.into()).ceil() as u32,
            // A class's prefix is not one that every request begins with.
            prefix_groups: if prefixes > 0 { prefixes.max(2) } else { 1 },
            conversations: first_talker.map(|each| Conversations {
                turns,
                think_time: Seconds(mean(|own| own.mean_pause().0) / (1.0 - 1.0 / turns)),
                ..each
            }),
            classes: classes.clone().into(),
            ..classes[0].traffic.clone()
        }
    }

    /// The classes, if requests are drawn from them and not replayed from a trace.
    pub fn mix(&self) -> Option<&[Class]> {
        (!self.classes.is_empty() && self.trace.is_none()).then_some(&self.classes[..])
    }

    pub fn has_priorities(&self) -> bool {
        let mut pairs = self.classes.windows(2);
        pairs.any(|pair| pair[0].priority != pair[1].priority)
    }

    /// The order of a queue changes who waits, but not how many are served.
    pub(super) fn without_priorities(&self) -> Self {
        let mut classes = self.classes.to_vec();
        classes.iter_mut().for_each(|class| class.priority = 0);
        Self {
            classes: classes.into(),
            ..self.clone()
        }
    }

    /// The requests that each user of a closed loop sends until the queue has its final make-up.
    /// Users gather in the class that waits longest, as each comes to draw it.
    pub(super) fn requests_to_settle(&self) -> f64 {
        const DRAWS: f64 = 3.0;
        const MOST: f64 = 100.0;
        let lowest = self.classes.iter().map(|class| class.priority).min();
        let last = (self.classes.iter()).filter(|class| Some(class.priority) == lowest);
        match self.has_priorities() {
            true => (DRAWS / last.map(|class| class.share).sum::<f64>()).min(MOST),
            false => 0.0,
        }
    }

    /// Targets for the means over all classes, near which each class is likely to meet its own.
    /// They only guide a search.
    pub fn pooled_targets(&self, common: &Targets) -> Targets {
        /// A class with long requests is also slowed by what does not grow with them.
        const LEAST_SCALE: f64 = 0.5;
        /// The others may queue while a class that goes ahead of them does not.
        const WHEN_AHEAD: f64 = 4.0;
        let computed = |own: &Self| (own.mean_input() - reusable(own)).max(1.0);
        let tightest = |limit: &dyn Fn(&Class, Targets) -> Option<Seconds>| {
            let each = self.classes.iter();
            let limits = each.filter_map(|class| limit(class, class.held_to(common)));
            limits.reduce(Seconds::min)
        };
        let scale = |class: &Class, size: &dyn Fn(&Self) -> f64| {
            let is_ahead = (self.classes.iter()).any(|other| other.priority < class.priority);
            let ratio = mean_over(&self.classes, size) / size(&class.traffic);
            ratio.max(LEAST_SCALE) * if is_ahead { WHEN_AHEAD } else { 1.0 }
        };
        if self.classes.is_empty() {
            return *common;
        }
        Targets {
            ttft: tightest(&|class, own| Some(own.ttft? * scale(class, &computed))),
            // Requests that decode together take the same steps.
            tpot: tightest(&|_, own| own.tpot),
            e2e: tightest(&|class, own| Some(own.e2e? * scale(class, &Self::mean_output))),
            ..*common
        }
    }
}

pub(super) fn moments(classes: &[Class]) -> Moments {
    let mean = |figure: fn(Moments) -> f64| mean_over(classes, |own| figure(own.moments()));
    let (input, output) = (mean(|own| own.input), mean(|own| own.output));
    let input_square = mean(|own| own.input_variance + own.input * own.input);
    let output_square = mean(|own| own.output_variance + own.output * own.output);
    Moments {
        input,
        input_variance: (input_square - input * input).max(0.0),
        output,
        output_variance: (output_square - output * output).max(0.0),
        context: mean(|own| own.context * own.output) / output,
        reused: mean_over(classes, reusable),
    }
}

impl ClassOutcome {
    /// Of a class of which no request was measured.
    pub(super) fn empty() -> Self {
        Self {
            measured: 0,
            latencies: [(); 3].map(|()| Spread::of_mean(Seconds::ZERO)),
            reuse: Reuse::default(),
            share: 0.0,
            mean_output: 0.0,
            targets: None,
        }
    }
}

impl Outcome {
    /// Completes what a run measured of each class with what the traffic says of it.
    pub(super) fn with_classes_of(mut self, traffic: &Traffic) -> Self {
        (self.classes).resize_with(traffic.classes.len(), ClassOutcome::empty);
        for (measured, class) in self.classes.iter_mut().zip(traffic.classes.iter()) {
            measured.share = class.share;
            measured.mean_output = class.traffic.mean_output();
            measured.targets = class.targets;
        }
        self
    }

    /// Each class's targets and outcome. `common` are the targets of the question.
    pub fn by_class(&self, common: &Targets) -> impl Iterator<Item = (Targets, Self)> {
        self.classes.iter().map(move |class| {
            // A class that a short run has missed is judged by the others' latencies.
            let [ttft, tpot, e2e] = match self.overloaded || class.measured == 0 {
                true => [&self.ttft, &self.tpot, &self.e2e].map(Spread::clone),
                false => class.latencies.clone(),
            };
            let outcome = Self {
                requests_per_s: self.requests_per_s * class.share,
                output_tokens_per_s: self.requests_per_s * (class.share * class.mean_output),
                ttft,
                tpot,
                e2e,
                reuse: class.reuse,
                decode_steps: Vec::new(),
                prefill_steps: Vec::new(),
                classes: Vec::new(),
                ..*self
            };
            (held_to(class.targets, common), outcome)
        })
    }
}
