//! How an engine reads its command line: the `[flags]` table of a profile.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Condition, Facts, stage};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flags {
    /// The ways to start a worker. The first is also the entry point of `images`.
    pub programs: Vec<String>,
    /// Container images that start a worker by themselves.
    #[serde(default)]
    pub images: Vec<String>,
    /// The ways to start a router or front end, which is no worker.
    pub routers: Vec<String>,
    /// Their policies in our words, by the value of `--policy`. A blank stands for no such flag.
    #[serde(default)]
    pub policies: BTreeMap<String, String>,
    /// Keys within a plug-in's free-form options whose values are no secret.
    #[serde(default)]
    pub plain_keys: Vec<String>,
    pub model_is_positional: bool,
    /// Any prefix that only one flag has stands for that flag.
    pub abbreviates: bool,
    /// `--no-NAME` turns a switch off.
    pub negates: bool,
    /// So does `--disable-NAME` for `--enable-NAME`, and the reverse.
    #[serde(default)]
    has_opposites: bool,
    /// Flags that may affect speed, and those that cannot, in blocks of words. A flag's spellings
    /// are joined by `|`, and end in `=` for one value, `=?` for one at most and `=+` for several.
    speed: Vec<String>,
    harmless: Vec<String>,
    /// Those of the above that this release has dropped.
    #[serde(default)]
    removed: Vec<String>,
    /// The starts of the names of environment variables that may affect speed.
    pub variables: Vec<String>,
    /// Values that ask for what is predicted anyway, by path. `*` is any value.
    pub as_predicted: BTreeMap<String, Vec<String>>,
    pub settings: BTreeMap<Setting, Source>,
    pub running_from_cache: Option<RunningFromCache>,
    pub assumptions: Vec<Assumption>,
    /// What a flag does that is not modelled and is known to be slow, by path.
    pub slow: BTreeMap<String, String>,
}

/// What a flag can say, in terms that no engine owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    Model,
    ServedName,
    Host,
    Port,
    ApiKey,
    Revision,
    Weights,
    /// Of attention, where the engine counts that and not the GPUs of a pipeline stage.
    Tp,
    StageGpus,
    Pp,
    Ep,
    /// Every expert is whole on one GPU.
    WholeExperts,
    /// Attention-DP ranks under `AttentionDp`, and otherwise whole workers.
    DataParallel,
    /// Without `DataParallel`, every GPU of a stage is a rank.
    AttentionDp,
    AttentionRanks,
    Role,
    /// Where no flag names the role: a worker that hands caches over decodes, unless it has the
    /// overlap of scheduling and steps off, as prefill workers must.
    HandsOver,
    NoOverlap,
    /// Anything but 0 or false marks a further node of a worker that another command leads.
    NodeRank,
    MaxBatchTokens,
    MaxRunning,
    /// The default token budget and running limit are twice the usual.
    DoubleLimits,
    MaxContext,
    MemoryFraction,
    Kv,
    StateDtype,
    StateSlots,
    /// The pool of recurrent states over that of the KV cache.
    StateRatio,
    PrefixCache,
    /// Where a switch turns the host's cache on, and its size over that of the GPU's by default.
    Offloads,
    OffloadRatio,
    /// Its size, for all the GPUs of a rank or else for each GPU.
    OffloadGibOfRank,
    OffloadBytesOfRank,
    OffloadGb,
    OffloadBytes,
    AttentionKernel,
    MoeKernel,
    /// `mtp` or `eagle3`.
    Speculation,
    Drafter,
    DraftTokens,
    StreamInterval,
    RecvInterval,
    /// Attention-DP ranks hold prompts until each has one.
    BalancesPrefills,
    TrustRemoteCode,
    /// The largest decode batch of one rank that has a CUDA graph.
    GraphRequests,
    GraphTokens,
    /// Where graphs of prefills have a limit of their own.
    GraphPrefillTokens,
}

/// Where a setting comes from.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// Paths: a flag, and the keys or places within its JSON or YAML, joined by dots. The first that is given
    /// applies. `!` negates a switch.
    pub from: Vec<String>,
    /// The engine's values in ours. A blank leaves the default, and a leading `*` matches any start.
    /// A value that is not listed is not modelled.
    #[serde(default)]
    pub words: BTreeMap<String, String>,
    /// An ending that names a variant of the same thing, and is dropped.
    pub variant: Option<String>,
    /// The flag does more than this, so it is still listed as not modelled.
    #[serde(default)]
    pub in_part: bool,
    /// The engine's own default, where the rest of the profile does not give it.
    #[serde(default)]
    default: Vec<Choice>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Choice {
    #[serde(default, rename = "if")]
    condition: Condition<{ stage::DEPLOYMENT }>,
    value: String,
}

/// A default running limit, for one rank, that grows with the longest requests that its cache holds.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunningFromCache {
    pub per_context: f64,
    pub least: u32,
    pub most: u32,
}

/// Something that predictions take for granted, and the engine does only when told to.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Assumption {
    #[serde(default, rename = "if")]
    pub condition: Condition<{ stage::DEPLOYMENT }>,
    /// Paths, of which any one tells it to.
    pub unless: Vec<String>,
    pub note: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arity {
    Switch,
    One,
    AtMostOne,
    Several,
}

/// One flag of a release.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flag<'a> {
    spellings: &'a str,
    pub arity: Arity,
    pub affects_speed: bool,
}

/// What a spelling stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Match<'a> {
    Flag(Flag<'a>),
    Negated(Flag<'a>),
    Ambiguous(Vec<&'a str>),
    Unknown,
}

impl<'a> Flag<'a> {
    fn parse(entry: &'a str, affects_speed: bool) -> Self {
        let (spellings, arity) = match entry.split_once('=') {
            None => (entry, Arity::Switch),
            Some((spellings, "?")) => (spellings, Arity::AtMostOne),
            Some((spellings, "+")) => (spellings, Arity::Several),
            Some((spellings, _)) => (spellings, Arity::One),
        };
        Self {
            spellings,
            arity,
            affects_speed,
        }
    }

    /// Its usual spelling, without dashes in front.
    pub fn name(self) -> &'a str {
        self.spellings.split('|').next().unwrap_or_default()
    }

    fn is_spelt(self, test: impl Fn(&str) -> bool) -> bool {
        self.spellings.split('|').any(test)
    }
}

/// Hyphens and underscores count alike.
fn starts_alike(spelling: &str, start: &str) -> bool {
    let plain = |byte: u8| if byte == b'_' { b'-' } else { byte };
    let mut pairs = spelling.bytes().zip(start.bytes());
    spelling.len() >= start.len() && pairs.all(|(a, b)| plain(a) == plain(b))
}

impl Flags {
    /// A later entry replaces an earlier one of its name.
    pub fn all(&self) -> impl Iterator<Item = Flag<'_>> {
        let kinds = [(&self.speed, true), (&self.harmless, false)].into_iter();
        kinds.flat_map(|(blocks, affects_speed)| {
            let entries = blocks
                .iter()
                .flat_map(|block| block.split_ascii_whitespace());
            entries.map(move |entry| Flag::parse(entry, affects_speed))
        })
    }

    fn spelt(&self, test: impl Fn(&str) -> bool) -> impl Iterator<Item = Flag<'_>> {
        self.all().filter(move |flag| {
            let mut removed =
                (self.removed.iter()).flat_map(|block| block.split_ascii_whitespace());
            flag.is_spelt(&test) && !removed.any(|name| name == flag.name())
        })
    }

    /// By a whole spelling. A long one has no dashes in front, and a short one keeps its own.
    pub fn named(&self, name: &str) -> Option<Flag<'_>> {
        let is_it = |spelling: &str| spelling.len() == name.len() && starts_alike(spelling, name);
        self.spelt(is_it).last()
    }

    /// By any spelling that the release accepts.
    pub fn find(&self, name: &str) -> Match<'_> {
        if let Some(flag) = self.named(name) {
            return Match::Flag(flag);
        }
        let name = name.replace('_', "-");
        let positive = match name.split_once('-') {
            Some(("no", rest)) if self.negates => Some(rest.to_owned()),
            Some(("disable", rest)) if self.has_opposites => Some(format!("enable-{rest}")),
            Some(("enable", rest)) if self.has_opposites => Some(format!("disable-{rest}")),
            _ => None,
        };
        let negated = positive.and_then(|positive| self.named(&positive));
        if let Some(flag) = negated.filter(|flag| flag.arity == Arity::Switch) {
            return Match::Negated(flag);
        }
        if !self.abbreviates || name.is_empty() || name.starts_with('-') {
            return Match::Unknown;
        }
        let longer = self.spelt(|spelling| starts_alike(spelling, &name));
        let mut names = Vec::from_iter(longer.map(Flag::name));
        names.sort_unstable();
        names.dedup();
        match names[..] {
            [] => Match::Unknown,
            [only] => self.named(only).map_or(Match::Unknown, Match::Flag),
            _ => Match::Ambiguous(names),
        }
    }

    /// The paths that a setting comes from.
    pub fn paths(&self, setting: Setting) -> impl Iterator<Item = &str> {
        let paths = self.settings.get(&setting).into_iter();
        (paths.flat_map(|source| &source.from)).map(|path| path.trim_start_matches('!'))
    }

    /// The settings that come from a path.
    pub fn settings_at<'a>(&'a self, path: &'a str) -> impl Iterator<Item = Setting> + 'a {
        let settings = self.settings.keys().copied();
        settings.filter(move |setting| self.paths(*setting).any(|own| own == path))
    }
}

impl Source {
    /// One of the engine's values in our words, if it is modelled.
    pub fn translate<'a>(&'a self, value: &'a str) -> Option<&'a str> {
        if self.words.is_empty() {
            let variant = self.variant.as_deref().unwrap_or_default();
            return Some(value.strip_suffix(variant).unwrap_or(value));
        }
        let value = value.to_ascii_lowercase();
        let ends_it = |word: &str| {
            word.strip_prefix('*')
                .is_some_and(|end| value.ends_with(end))
        };
        let by_ending = || self.words.iter().find(|(word, _)| ends_it(word));
        let found = self.words.get_key_value(&value).or_else(by_ending);
        found.map(|(_, ours)| ours.as_str())
    }

    pub fn default(&self, facts: &impl Facts) -> Option<&str> {
        let mut choices = self.default.iter();
        let found = choices.find(|choice| choice.condition.holds(facts));
        found.map(|choice| choice.value.as_str())
    }
}

/// What an engine exports to Prometheus: the `[metrics]` table of a profile.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MetricNames {
    pub prefix: String,
    /// Counters appear only once they have counted something.
    pub omits_zeros: bool,
    /// Labels that tell apart the GPUs of one rank, each of which may repeat its gauges.
    pub repeating_labels: Vec<String>,
    /// The first name that a scrape has applies. `NAME/LABEL` is the number in a label.
    pub series: BTreeMap<Series, Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Series {
    // Counters.
    Requests,
    PromptTokens,
    OutputTokens,
    CachedTokens,
    Preemptions,
    /// Steps of one request that verified a draft.
    DraftSteps,
    // Histograms.
    PromptLength,
    OutputLength,
    Ttft,
    Tpot,
    E2e,
    // Gauges.
    Running,
    Waiting,
    CacheTokens,
    CacheBlocks,
    BlockTokens,
}
