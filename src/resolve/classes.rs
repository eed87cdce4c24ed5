//! The classes of a scenario or of its trace, as traffic.

use crate::error::{Error, Result};
use crate::scenario::Scenario;
use crate::scenario::class::{ClassKeys, TARGET_KEYS};
use crate::serving::{Class, Traffic};

/// `of_one_kind` gives the traffic of a scenario without classes.
pub fn traffic(
    scenario: &Scenario,
    of_one_kind: impl Fn(&Scenario) -> Result<Traffic>,
) -> Result<Traffic> {
    if scenario.class.is_empty() || scenario.trace.is_some() {
        return with_recorded_classes(of_one_kind(scenario)?, scenario);
    }
    let sum: f64 = scenario.class.iter().filter_map(ClassKeys::share).sum();
    let classes = scenario.class.iter().map(|keys| {
        let share = keys.share().unwrap_or_default() / sum;
        class(scenario, &keys.name, share, &of_one_kind)
    });
    Ok(Traffic::of_classes(classes.collect::<Result<_>>()?))
}

fn with_recorded_classes(mut traffic: Traffic, scenario: &Scenario) -> Result<Traffic> {
    let Some(trace) = traffic.trace.clone() else {
        return Ok(traffic);
    };
    let mut names = scenario.class.iter().map(|keys| &keys.name);
    if let Some(name) = names.find(|name| !trace.classes.contains(name)) {
        let cause = match trace.classes.is_empty() {
            true => Error::input(format!(
                "has no `class` column to find the class `{name}` in"
            )),
            false => Error::unknown("class", name, &trace.classes),
        };
        return Err(cause.at(trace.source.path.display()));
    }
    if trace.classes.len() > 1 || !scenario.class.is_empty() {
        let each = trace.classes.iter().zip(trace.class_means());
        let classes =
            each.map(|(name, (share, means))| class(scenario, name, share, |_| Ok(means)));
        traffic.classes = classes.collect::<Result<_>>()?;
    }
    Ok(traffic)
}

fn class(
    scenario: &Scenario,
    name: &str,
    share: f64,
    traffic: impl FnOnce(&Scenario) -> Result<Traffic>,
) -> Result<Class> {
    let (alone, keys) = (scenario.of_class(name)?, scenario.class_named(name));
    let has_targets = keys.is_some_and(|keys| TARGET_KEYS.iter().any(|key| keys.mentions(key)));
    let traffic = alone.check_values().and_then(|()| traffic(&alone));
    Ok(Class {
        name: name.to_owned(),
        share,
        priority: keys.map_or(0, ClassKeys::priority),
        targets: has_targets.then_some(alone.targets),
        traffic: traffic.map_err(|error| error.at(format!("the class `{name}`")))?,
    })
}
