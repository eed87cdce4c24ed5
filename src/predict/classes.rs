//! An estimate's classes: each as an estimate of its own, and all as the key that pins them.

use super::Estimate;
use super::keys::{exact, typed_ms};
use crate::scenario::class::UNSET;
use crate::serving::{Class, Targets};
use crate::text::significant;

impl Estimate {
    /// The whole deployment, as the requests of each class find it. Empty without a simulation.
    pub fn by_class(&self) -> impl Iterator<Item = (&Class, Self)> {
        let outcomes = self.outcome.by_class(&self.targets);
        let each = (self.traffic.classes.iter().zip(outcomes)).zip(&self.uncertainty.classes);
        each.map(|((class, (targets, outcome)), uncertainty)| {
            let estimate = Self {
                traffic: class.traffic.clone(),
                targets,
                outcome,
                uncertainty: uncertainty.clone(),
                ..self.clone()
            };
            (class, estimate)
        })
    }

    /// The value of `class`. A trace's own classes need none unless they have priorities or targets.
    pub(super) fn class_key(&self) -> Option<String> {
        let is_drawn = self.traffic.trace.is_none();
        let each = self.traffic.classes.iter().filter_map(|class| {
            let mut pairs = if is_drawn { lengths(class) } else { Vec::new() };
            pairs.extend((class.priority > 0).then(|| format!("priority={}", class.priority)));
            pairs.extend(
                class
                    .targets
                    .iter()
                    .flat_map(|own| targets(own, &self.targets)),
            );
            (!pairs.is_empty()).then(|| format!("{}: {}", class.name, pairs.join(" ")))
        });
        Some(Vec::from_iter(each).join("; ")).filter(|text| !text.is_empty())
    }
}

fn lengths(class: &Class) -> Vec<String> {
    let own = &class.traffic;
    let mut pairs = vec![format!(
        "share={} input_tokens={} output_tokens={}",
        significant(class.share, 14),
        own.input_tokens,
        own.output_tokens
    )];
    pairs.extend((own.length_floor < 1.0).then(|| format!("length_floor={}", own.length_floor)));
    pairs.extend((own.shared_prefix_tokens > 0).then(|| {
        let (tokens, groups) = (own.shared_prefix_tokens, own.prefix_groups);
        format!("shared_prefix_tokens={tokens} prefix_groups={groups}")
    }));
    pairs.extend(own.conversations.map(|each| {
        let (turns, tokens, pause) = (each.turns, each.turn_tokens, typed_ms(each.think_time));
        format!("turns={turns} turn_tokens={tokens} think_time={pause}ms")
    }));
    pairs
}

/// A target that only the question has is unset, or the class would take it.
fn targets(own: &Targets, common: &Targets) -> impl Iterator<Item = String> + use<> {
    let spelled = |targets: &Targets| {
        let limits = [targets.ttft, targets.tpot, targets.e2e];
        let [ttft, tpot, e2e] = limits.map(|limit| limit.map(|ms| format!("{}ms", typed_ms(ms))));
        [
            ttft,
            tpot,
            e2e,
            targets.percentile.map(|at| exact(at).to_string()),
        ]
    };
    let values = spelled(own).into_iter().zip(spelled(common));
    let keys = crate::scenario::class::TARGET_KEYS.into_iter().zip(values);
    keys.filter_map(|(key, (own, common))| {
        let value = own.or(common.map(|_| UNSET.to_owned()))?;
        Some(format!("{key}={value}"))
    })
}
