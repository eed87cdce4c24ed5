//! What only traffic of several classes is asked: a pool for each, and whose targets cannot be met.

use rayon::prelude::*;

use super::infeasible::{explain, is_feasible};
use super::{Cell, ClassPool, Fleet, Infeasible, Remedy};
use crate::error::{Error, Result};
use crate::resolve::{Library, Question};
use crate::scenario::Scenario;
use crate::scenario::class::{CLASS, ClassKeys, TARGET_KEYS};
use crate::search::{Goal, Space};
use crate::serving::{Class, Load, Targets};
use crate::text::significant;
use crate::units::PerSecond;

/// The cheapest fleet for each class alone. `shared` is that for all together.
pub fn pools(
    question: &Question,
    shared: Option<&Fleet>,
    library: &Library,
    plan: impl Fn(&Question) -> Result<Cell<Fleet>> + Sync,
) -> Result<Vec<ClassPool<Fleet>>> {
    let classes = &question.traffic.classes;
    if classes.len() < 2 {
        return Ok(Vec::new());
    }
    let demands = demands(classes, question.pinned_load()?, shared);
    let pool = |(class, demand): (&Class, Load)| {
        let alone = alone(question, class, demand, library);
        let best = match alone.and_then(|alone| plan(&alone)) {
            Ok(cell) => (cell.rows.into_iter().next()).ok_or(cell.why.unwrap_or_default().limit),
            Err(Error::BadInput(cause)) => Err(format!("{cause}.")),
            Err(failure) => return Err(failure),
        };
        let name = class.name.clone();
        Ok(ClassPool { name, demand, best })
    };
    classes.par_iter().zip(demands).map(pool).collect()
}

/// Users are split as they are in the shared pool: by how long each class's requests keep them.
fn demands(classes: &[Class], demand: Load, shared: Option<&Fleet>) -> Vec<Load> {
    let mut weights = Vec::from_iter(classes.iter().map(|class| class.share));
    let users = match demand {
        Load::Concurrency(users) => f64::from(users),
        Load::Rate(rate) => {
            let part = |share: f64| Load::Rate(PerSecond(significant(rate.0 * share, 6)));
            return weights.into_iter().map(part).collect();
        }
    };
    let served = shared.iter().flat_map(|fleet| fleet.estimate.by_class());
    for (weight, (class, estimate)) in weights.iter_mut().zip(served) {
        *weight *= (estimate.outcome.e2e.mean + class.traffic.mean_pause()).0;
    }
    let sum: f64 = weights.iter().sum();
    let part = |weight: f64| Load::Concurrency(((users * weight / sum).round() as u32).max(1));
    weights.into_iter().map(part).collect()
}

fn alone(question: &Question, class: &Class, demand: Load, library: &Library) -> Result<Question> {
    let mut scenario = question.scenario.of_class(&class.name)?;
    match demand {
        Load::Concurrency(users) => scenario.concurrency = vec![users],
        Load::Rate(rate) => scenario.request_rate = vec![rate],
    }
    let part = |requests: u32| (f64::from(requests) * class.share).ceil() as u32;
    scenario.requests = scenario.requests.map(part);
    let offloads = std::mem::take(&mut scenario.offload_gib);
    let mut alone = Question::resolve(&scenario, library)?;
    if alone.traffic.shares_prefixes() {
        alone.scenario.offload_gib = offloads;
    }
    Ok(alone)
}

/// Names the class whose targets stand in the way, if there is one.
pub fn explain_class(
    question: &Question,
    space: &Space,
    goal: &Goal,
) -> Result<Option<Infeasible>> {
    let classes = &question.traffic.classes;
    // The class takes the goal's targets, which the general explanation knows how to loosen.
    let focused = |place: usize, keeps_others: bool| {
        let mut each = classes.to_vec();
        for (index, class) in each.iter_mut().enumerate() {
            let kept = keeps_others.then(|| class.held_to(&goal.targets));
            class.targets = (index != place).then(|| kept.unwrap_or_default());
        }
        let mut focused = question.clone();
        focused.traffic.classes = each.into();
        let targets = classes[place].held_to(&goal.targets);
        (focused, Goal { targets, ..*goal })
    };
    let has_targets = |&place: &usize| {
        let own = classes[place].held_to(&goal.targets);
        own.limit_latency()
    };
    let places = || (0..classes.len()).filter(has_targets);
    let is_feasible_without = |question: &Question, goal: &Goal| {
        let targets = Targets {
            confidence: goal.targets.confidence,
            ..Targets::default()
        };
        is_feasible(question, space, &Goal { targets, ..*goal })
    };
    for place in places() {
        let (focused, goal) = focused(place, true);
        if is_feasible_without(&focused, &goal) {
            let why = explain(&focused, space, &goal, false)?;
            return of_class(why, &classes[place].name, &question.scenario).map(Some);
        }
    }
    // Several classes miss, so that no change to one would be enough.
    for place in places() {
        let (focused, goal) = focused(place, false);
        if is_feasible_without(&focused, &goal) && !is_feasible(&focused, space, &goal) {
            let limit = explain(&focused, space, &goal, false)?.limit;
            let name = &classes[place].name;
            return Ok(Some(Infeasible {
                limit: format!("The class `{name}` is one of several that miss. {limit}"),
                ..Infeasible::default()
            }));
        }
    }
    Ok(None)
}

/// Turns each change of a target into one of the class's own.
fn of_class(why: Infeasible, name: &str, scenario: &Scenario) -> Result<Infeasible> {
    let change = |remedy: Remedy| {
        let is_target = |(key, _): &(&str, String)| TARGET_KEYS.contains(key);
        let (targets, mut keys): (Vec<_>, Vec<_>) = remedy.keys.into_iter().partition(is_target);
        if targets.is_empty() {
            let words = remedy.words;
            return Ok(Remedy { words, keys });
        }
        let mut classes = scenario.class.clone();
        if scenario.class_named(name).is_none() {
            classes.push(ClassKeys::named(name)?);
        }
        for class in classes.iter_mut().filter(|class| class.name == name) {
            (targets.iter()).try_for_each(|(key, value)| class.set(key, value))?;
        }
        let spelled = Vec::from_iter(classes.iter().map(ClassKeys::to_string));
        keys.push((CLASS, spelled.join("; ")));
        let words = format!("{} for `{name}`", remedy.words);
        Ok(Remedy { words, keys })
    };
    let changes = why.changes.into_iter().map(change).collect::<Result<_>>()?;
    let limit = format!("The class `{name}` is the limit. {}", why.limit);
    Ok(Infeasible::with_changes(limit, changes))
}
