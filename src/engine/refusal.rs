//! What a release cannot do, and what an answer should say of what it can.

use serde::{Deserialize, Deserializer};

use super::{Condition, stage};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refusal {
    /// A few words, to count rejections by.
    pub rule: Rule,
    #[serde(rename = "if")]
    pub condition: Condition<{ stage::DEPLOYMENT }>,
    pub reason: String,
    /// Where in the engine's source, issues or recipes it was found.
    pub source: String,
    /// The releases affected; empty for all.
    #[serde(default)]
    pub(super) releases: Vec<String>,
    /// Support is unknown, and no published recipe ran it.
    #[serde(default)]
    pub unverified: bool,
    /// The next release that is not affected, or else the latest earlier one.
    #[serde(skip)]
    pub mended_in: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rule(pub &'static str);

/// Profiles are read once and kept for the life of the program.
impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input).map(|rule| Self(rule.leak()))
    }
}

impl Refusal {
    pub(super) fn affects(&self, release: &str) -> bool {
        self.releases.is_empty() || self.releases.iter().any(|listed| listed == release)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Caveat {
    #[serde(default, rename = "if")]
    pub condition: Condition<{ stage::DEPLOYMENT }>,
    pub note: String,
}
