//! The release of each engine that a scenario's `engine_version` picks.

use crate::engine::Engine;
use crate::error::Result;
use crate::model::Model;
use crate::tables::Tables;

/// Each engine's releases, oldest first.
pub(super) type Releases = &'static [Engine];

/// Those named, each once, or else all.
pub(super) fn named(names: &[String]) -> Result<Vec<Releases>> {
    let mut all = Vec::from_iter(Engine::all_releases()?.filter(|_| names.is_empty()));
    for name in names {
        let releases = Engine::releases(name)?;
        if !all.iter().any(|known| known[0].name == releases[0].name) {
            all.push(releases);
        }
    }
    Ok(all)
}

/// Whether a version is meant for one of several engines. A number belongs to an engine that has
/// tables of it, or else to the one with the nearest release; a build without one, to any.
pub(super) fn is_meant_for(
    version: &str,
    own: Releases,
    all: &[Releases],
    tables: &Tables,
) -> bool {
    let remoteness = |releases: Releases| {
        let distance = releases
            .iter()
            .filter_map(|each| each.distance_to(version))
            .min();
        let is_known = distance == Some((0, 0)) || tables.has_version(&releases[0].name, version);
        (!is_known, distance)
    };
    all.iter().all(|other| remoteness(own) <= remoteness(other))
}

/// The nearest release to a version, and the newest without one. A build with no number was made
/// for a model that was new, so it takes the oldest release that serves the model.
pub(super) fn pick(releases: Releases, version: Option<&str>, model: &Model) -> &'static Engine {
    let picked = version.and_then(|version| {
        let fitting = releases
            .iter()
            .filter(|each| each.distance_to(version).is_some() || model.runs_on(each));
        fitting.min_by_key(|each| each.distance_to(version))
    });
    picked.unwrap_or(&releases[releases.len() - 1])
}
