//! The release of each engine that a scenario's `engine_version` picks.

use super::Library;
use crate::engine::Engine;
use crate::error::Result;
use crate::model::Model;
use crate::scenario::Scenario;
use crate::tables::Tables;

/// Each engine's releases, oldest first.
pub(super) type Releases = &'static [Engine];

/// Those named, each once, or else all.
pub(super) fn named(names: &[String]) -> Result<Vec<Releases>> {
    if names.is_empty() {
        return Ok(Engine::all_releases()?.collect());
    }
    let mut all: Vec<Releases> = Vec::new();
    for name in names {
        let releases = Engine::releases(name)?;
        if !all.iter().any(|known| known[0].name == releases[0].name) {
            all.push(releases);
        }
    }
    Ok(all)
}

/// Whether the engine has kernel tables of the version, or a described release of its series.
pub(super) fn knows(releases: Releases, version: &str, tables: &Tables) -> bool {
    releases.iter().any(|each| each.is_of_series(version))
        || tables.has_version(&releases[0].name, version)
}

impl Scenario {
    /// The first of the scenario's engines that knows its `engine_version`.
    pub(crate) fn engine_of_version(&self, library: &Library) -> Result<Option<String>> {
        let Some(version) = &self.engine_version else {
            return Ok(None);
        };
        let predictor = library.predictor(self)?;
        let mut engines = named(&self.engine)?.into_iter();
        let found = engines.find(|releases| knows(releases, version, predictor.tables()));
        Ok(found.map(|releases| releases[0].name.clone()))
    }
}

/// The nearest release to a version, and the newest without one. A build with no number was made
/// for a model that was new, so it takes the oldest release that serves the model.
pub(super) fn pick(releases: Releases, version: Option<&str>, model: &Model) -> &'static Engine {
    let picked = version
        .filter(|version| !is_latest(version))
        .and_then(|version| {
            let fitting = releases
                .iter()
                .filter(|each| each.distance_to(version).is_some() || model.runs_on(each));
            fitting.min_by_key(|each| each.distance_to(version))
        });
    picked.unwrap_or(&releases[releases.len() - 1])
}

pub(super) fn is_latest(version: &str) -> bool {
    version.eq_ignore_ascii_case("latest")
}
