//! Version names, and their order.

use chrono::NaiveDate;
use serde::Deserialize;

use crate::error::{Error, Result};

/// The major, minor and patch numbers, and then that of a release candidate. None for a build such
/// as `nightly-20260216`.
pub(super) fn numbers(version: &str) -> Option<[u32; 4]> {
    let (major, rest) = version
        .trim()
        .trim_start_matches(['v', 'V'])
        .split_once('.')?;
    let (rest, candidate) = rest.split_once("rc").unwrap_or((rest, ""));
    let leading = |text: &str| {
        text.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    let patch = rest.split('.').nth(1).and_then(leading).unwrap_or(0);
    let candidate = leading(candidate).unwrap_or(u32::MAX);
    Some([major.parse().ok()?, leading(rest)?, patch, candidate])
}

/// Where a build stands among its engine's releases.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Build {
    Release(Version),
    /// Such as `nightly-20260216`.
    Nightly(NaiveDate),
}

impl Build {
    /// None for a name that has neither a number nor a date.
    pub fn of(name: &str) -> Option<Self> {
        let date = |word: &str| NaiveDate::parse_from_str(word, "%Y%m%d").ok();
        let dated = || {
            name.split('-')
                .filter(|word| word.len() == 8)
                .find_map(date)
        };
        let numbered = numbers(name).map(|numbers| Self::Release(Version(numbers)));
        numbered.or_else(|| dated().map(Self::Nightly))
    }
}

/// A numbered release. A post-release is the same as the release that it mends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Version([u32; 4]);

impl Version {
    pub fn of(name: &str) -> Option<Self> {
        numbers(name).map(Self)
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.0 {
            [major, minor, patch, u32::MAX] => write!(out, "{major}.{minor}.{patch}"),
            [major, minor, patch, candidate] => write!(out, "{major}.{minor}.{patch}rc{candidate}"),
        }
    }
}

impl TryFrom<String> for Version {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        Self::of(&name).ok_or_else(|| Error::input("needs a version number, such as 0.5.12"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_ordered_by_number_and_nightlies_by_date() {
        let ordered = ["0.5.9", "v0.5.10.post1", "1.3.0rc9", "1.3.0rc20", "1.3.0"];
        assert!(ordered.map(Version::of).is_sorted_by(|a, b| a < b));
        let day = NaiveDate::from_ymd_opt(2026, 2, 16).unwrap();
        assert_eq!(Build::of("nightly-20260216"), Some(Build::Nightly(day)));
        assert_eq!(Build::of("glm5-hopper"), None);
    }
}
