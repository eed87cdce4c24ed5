//! Reads the built-in profiles, one for each release of each engine, and picks among them.

use std::sync::{LazyLock, OnceLock};

use include_dir::{Dir, File, include_dir};
use toml::Table;

use super::Engine;
use super::overlay::overlay;
use super::version::numbers;
use crate::error::{Error, Result};

pub(super) static PROFILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/data/engines");

/// Each engine's releases, oldest first. One is read only when it is needed, as that takes milliseconds.
static BUILT_IN: LazyLock<Vec<Profile>> = LazyLock::new(|| {
    let unread = |folder| Profile(folder, OnceLock::new());
    PROFILES.dirs().map(unread).collect()
});

struct Profile(&'static Dir<'static>, OnceLock<Result<Vec<Engine>>>);

impl Profile {
    /// An engine's folder has its name.
    fn named(name: &str) -> Option<&'static Self> {
        BUILT_IN
            .iter()
            .find(|each| each.0.path().as_os_str() == name)
    }

    fn releases(&self) -> Result<&[Engine]> {
        let read = self.1.get_or_init(|| read_releases(self.0));
        (read.as_deref()).map_err(|error| Error::Failed(error.to_string()))
    }
}

fn read_releases(folder: &Dir) -> Result<Vec<Engine>> {
    let mut profile = Table::new();
    folder
        .files()
        .try_for_each(|file| lay(&mut profile, file))?;
    let mut files = Vec::from_iter(folder.dirs().flat_map(Dir::files).map(|file| {
        let version = file.path().file_stem().unwrap_or_default();
        (version.to_string_lossy().into_owned(), file)
    }));
    files.sort_by_key(|(version, _)| numbers(version));
    let mut releases = Vec::new();
    for (version, file) in files {
        lay(&mut profile, file)?;
        profile.insert("version".into(), version.into());
        let release = profile.clone().try_into::<Engine>();
        releases.push(release.map_err(|cause| Error::in_file(file.path(), cause))?);
    }
    check_names(&releases, folder).map_err(|error| error.at(folder.path().display()))?;
    keep_own_refusals(&mut releases);
    Ok(releases)
}

fn lay(profile: &mut Table, file: &File) -> Result<()> {
    let changes = toml::from_slice(file.contents()).map_err(Error::input);
    let laid = changes.and_then(|changes| overlay(profile, changes));
    laid.map_err(|error| error.at(file.path().display()))
}

/// A condition or refusal with a misspelt kernel or release would silently never hold.
fn check_names(releases: &[Engine], folder: &Dir) -> Result<()> {
    let check = |what, word: &str, known: &[&str]| match known.contains(&word) {
        true => Ok(()),
        false => Err(Error::unknown(what, word, known)),
    };
    let versions = Vec::from_iter(releases.iter().map(|release| release.version.as_str()));
    let refusals = releases.iter().flat_map(|release| &release.refusals);
    for version in refusals.flat_map(|refusal| &refusal.releases) {
        check("release", version, &versions)?;
    }
    let kernels = releases
        .iter()
        .flat_map(|each| [&each.attention, &each.moe]);
    let mut kernels = Vec::from_iter(kernels.flat_map(|kernels| kernels.names()));
    kernels.push("peer_attention_kernel");
    for fact in ["attention_kernel", "moe_kernel"] {
        compared_with(fact, folder).try_for_each(|word| check("kernel", word, &kernels))?;
    }
    Ok(())
}

/// The words that any condition in an engine's folder compares a fact with.
pub(super) fn compared_with<'a>(fact: &'a str, folder: &'a Dir) -> impl Iterator<Item = &'a str> {
    let files = folder.files().chain(folder.dirs().flat_map(Dir::files));
    let terms = files
        .filter_map(File::contents_utf8)
        .flat_map(|text| text.split([' ', '"']));
    let operands = terms.filter_map(move |term| {
        term.strip_prefix(fact)?
            .trim_start_matches('!')
            .strip_prefix('=')
    });
    operands.flat_map(|words| words.split('|'))
}

fn keep_own_refusals(releases: &mut [Engine]) {
    let versions = Vec::from_iter(releases.iter().map(|release| release.version.clone()));
    for (place, release) in releases.iter_mut().enumerate() {
        release
            .refusals
            .retain(|each| each.affects(&versions[place]));
        for refusal in &mut release.refusals {
            let mut others = versions[place..]
                .iter()
                .chain(versions[..place].iter().rev());
            refusal.mended_in = others.find(|other| !refusal.affects(other)).cloned();
        }
    }
}

impl Engine {
    /// Each engine's releases, oldest first.
    pub fn all_releases() -> Result<impl Iterator<Item = &'static [Self]> + Clone> {
        let all: Result<Vec<_>> = BUILT_IN.iter().map(Profile::releases).collect();
        all.map(Vec::into_iter)
    }

    /// An engine's own name, and not an alias.
    pub fn is_name(name: &str) -> bool {
        Profile::named(name).is_some()
    }

    /// The name may be an alias, in any letter case.
    pub fn releases(name: &str) -> Result<&'static [Self]> {
        if let Some(own) = Profile::named(name) {
            return own.releases();
        }
        let all = Self::all_releases()?;
        let found = all.clone().find(|releases| {
            let mut names = std::iter::once(&releases[0].name).chain(&releases[0].aliases);
            names.any(|known| known.eq_ignore_ascii_case(name.trim()))
        });
        found.ok_or_else(|| Error::unknown("engine", name, all.map(|each| &each[0].name)))
    }

    /// The newest release.
    pub fn load(name: &str) -> Result<Self> {
        Self::releases(name).map(|releases| releases[releases.len() - 1].clone())
    }

    /// The newest release of each engine.
    pub fn built_in() -> Result<Vec<Self>> {
        Ok(Self::all_releases()?
            .filter_map(|each| each.last().cloned())
            .collect())
    }

    /// Orders releases by how far they are from a version; none if that has no number.
    pub fn distance_to(&self, version: &str) -> Option<(u64, u32)> {
        let place = |[major, minor, patch, _]: [u32; 4]| {
            (u64::from(major) * 1000 + u64::from(minor)) * 1000 + u64::from(patch)
        };
        let (own, asked) = (numbers(&self.version)?, numbers(version)?);
        Some((place(own).abs_diff(place(asked)), own[3].abs_diff(asked[3])))
    }

    /// Whether the version has this release's major and minor numbers.
    pub fn is_of_series(&self, version: &str) -> bool {
        let series = |version| numbers(version).map(|[major, minor, ..]| (major, minor));
        series(version) == series(&self.version)
    }

    /// Whether the version is this release, however it is spelt: `v0.24` is 0.24.0.
    pub fn is_version(&self, version: &str) -> bool {
        self.distance_to(version) == Some((0, 0))
    }
}
