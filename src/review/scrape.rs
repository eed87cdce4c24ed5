//! What a server did between two Prometheus scrapes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use prometheus_scraper::borrowed::MetricValue;
use prometheus_scraper::{TextFormat, text_parse_family};

use crate::engine::{Engine, MetricNames, Series};
use crate::error::{Error, Result};
use crate::files::Inputs;
use crate::limits;
use crate::units::Seconds;

type Labels = BTreeMap<String, String>;

const MODEL_LABEL: &str = "model_name";

/// The samples of one engine, by name without its prefix.
#[derive(Default)]
struct Scrape(BTreeMap<String, Vec<(Labels, f64)>>);

impl Scrape {
    /// Errors quote no line, as labels may hold anything.
    fn read(path: &Path, engine: &Engine, names: &MetricNames, inputs: &Inputs) -> Result<Self> {
        let (text, mut scrape) = (inputs.text(path, limits::SCRAPE_BYTES)?, Self::default());
        let lines = text.lines().flat_map(|line| line.split('\r'));
        for (number, line) in (1..).zip(lines.map(str::trim)) {
            // Some exporters and collectors turn the prefix's colon into an underscore.
            let name = line
                .strip_prefix(&names.prefix)
                .and_then(|rest| rest.strip_prefix([':', '_']));
            let Some(name) = name.and_then(|rest| rest.split(['{', ' ', '\t']).next()) else {
                continue;
            };
            if name.ends_with("_bucket") {
                continue;
            }
            let line = format!("{line}\n");
            let family = text_parse_family(&line, TextFormat::Prometheus).ok();
            let metric = family.and_then(|family| family.metric.into_iter().next());
            let Some((labels, MetricValue::Untyped(value))) =
                metric.map(|one| (one.label, one.value))
            else {
                return Err(Error::in_file(
                    path,
                    format!("line {number}: is not a Prometheus sample"),
                ));
            };
            let labels = labels
                .into_iter()
                .map(|pair| (pair.name.into(), pair.value.into()));
            let samples = scrape.0.entry(name.to_owned()).or_default();
            samples.push((labels.collect(), value.as_f64()));
        }
        if scrape.0.is_empty() {
            let cause = format!(
                "has no `{}:` metrics, so it is no scrape of the command's {} server",
                names.prefix, engine.title
            );
            return Err(Error::in_file(path, cause));
        }
        if scrape.models().len() > 1 {
            let cause = format!("has several values of `{MODEL_LABEL}`; keep one model's series");
            return Err(Error::in_file(path, cause));
        }
        for (name, samples) in &scrape.0 {
            if BTreeSet::from_iter(samples.iter().map(|(labels, _)| labels)).len() < samples.len() {
                let name = crate::files::excerpt(name);
                return Err(Error::in_file(
                    path,
                    format!(
                        "has a series of `{name}` twice; save each scrape in a file of its own"
                    ),
                ));
            }
        }
        Ok(scrape)
    }

    fn models(&self) -> BTreeSet<&String> {
        let samples = self.0.values().flatten();
        (samples.filter_map(|(labels, _)| labels.get(MODEL_LABEL))).collect()
    }

    fn total(&self, name: &str) -> Option<f64> {
        let total: f64 = self.0.get(name)?.iter().map(|(_, value)| value).sum();
        total.is_finite().then_some(total)
    }

    /// One value for each rank.
    fn gauge(&self, names: &MetricNames, series: Series) -> Option<Vec<f64>> {
        names.series.get(&series)?.iter().find_map(|name| {
            let (name, label) = name
                .split_once('/')
                .map_or((&**name, None), |(name, label)| (name, Some(label)));
            let mut ranks = BTreeMap::new();
            for (labels, value) in self.0.get(name)? {
                let value = label.map_or(Some(*value), |label| labels.get(label)?.parse().ok())?;
                let rank = labels
                    .iter()
                    .filter(|(label, _)| !names.repeating_labels.contains(label));
                ranks.entry(Vec::from_iter(rank)).or_insert(value);
            }
            Some(Vec::from_iter(ranks.into_values()))
                .filter(|values| values.iter().all(|value| value.is_finite()))
        })
    }
}

/// Means over the requests that ended between the scrapes.
#[derive(Clone, Debug, PartialEq)]
pub struct Observed {
    pub requests: f64,
    /// The name that the server gives its model.
    pub model: Option<String>,
    /// How many servers the scrapes cover.
    pub servers: u32,
    pub input_tokens: Option<f64>,
    pub output_tokens: Option<f64>,
    pub hit_rate: Option<f64>,
    pub ttft: Option<Seconds>,
    pub tpot: Option<Seconds>,
    pub e2e: Option<Seconds>,
    /// The tokens that a step gives a request that speculates.
    pub tokens_per_step: Option<f64>,
    pub preemptions: Option<f64>,
    /// At the moments of the scrapes, the lower of the two.
    pub running: f64,
    pub waiting: f64,
    /// Of one rank, as the engine states it, and as its blocks multiply out.
    pub cache_tokens: Option<f64>,
    pub tokens_in_blocks: Option<f64>,
}

impl Observed {
    /// With one file, since the server started.
    pub fn read(paths: &[PathBuf], engine: &Engine, inputs: &Inputs) -> Result<Self> {
        let unread = || {
            Error::input(format!(
                "`metrics`: scrapes of {} are not read; give the traffic by its keys",
                engine.title
            ))
        };
        let names = engine.metrics.as_ref().ok_or_else(unread)?;
        let read = |path: &PathBuf| Scrape::read(path, engine, names, inputs);
        let (before, after, path) = match paths {
            [only] => (None, read(only)?, only),
            [before, after] => (Some(read(before)?), read(after)?, after),
            _ => return Err(Error::input("`metrics` takes two scrapes, as BEFORE,AFTER")),
        };
        let earlier = |name: &str| before.as_ref().and_then(|before| before.total(name));
        let growth = |name: &str| Some(after.total(name)? - earlier(name).unwrap_or(0.0));
        let named = |series| names.series.get(&series).into_iter().flatten();
        let cumulative = names
            .series
            .range(..Series::Running)
            .flat_map(|(_, names)| names);
        for name in cumulative
            .flat_map(|name| [name.clone(), format!("{name}_sum"), format!("{name}_count")])
        {
            if earlier(&name).is_some() && after.total(&name).is_none() {
                return Err(Error::in_file(
                    path,
                    format!(
                        "lacks `{name}`, which the first scrape has; it is cut short, or the server restarted"
                    ),
                ));
            } else if growth(&name).is_some_and(|growth| growth < 0.0) {
                return Err(Error::in_file(
                    path,
                    format!(
                        "`{name}` is lower than in the first scrape; the files are in the wrong order, or the server restarted"
                    ),
                ));
            }
        }
        let counter = |series| named(series).find_map(|name| growth(name));
        let ratio = |sum: Option<f64>, count: Option<f64>| {
            Some(sum? / count?).filter(|ratio| ratio.is_finite())
        };
        let mean = |series| {
            let of = |name| {
                ratio(
                    growth(&format!("{name}_sum")),
                    growth(&format!("{name}_count")),
                )
            };
            named(series).find_map(of).filter(|mean| *mean > 0.0)
        };
        let none_ended = || {
            Error::in_file(
                path,
                "counts no finished request since the scrape before; scrape while the server is busy",
            )
        };
        let requests = counter(Series::Requests)
            .filter(|count| *count > 0.0)
            .ok_or_else(none_ended)?;
        // Releases from before the first of these names counted no cached tokens at all.
        let counter_of_requests = named(Series::Requests)
            .next()
            .and_then(|name| after.0.get(name));
        let or_zero = |count: Option<f64>| {
            count.or((names.omits_zeros && counter_of_requests.is_some()).then_some(0.0))
        };
        let instances = counter_of_requests
            .into_iter()
            .flatten()
            .map(|(labels, _)| labels.get("instance"));
        let least = |series| {
            let sums = before
                .iter()
                .chain([&after])
                .filter_map(|scrape| scrape.gauge(names, series));
            sums.map(|ranks| ranks.iter().sum())
                .reduce(f64::min)
                .unwrap_or(0.0)
        };
        let size = |series| {
            after
                .gauge(names, series)?
                .into_iter()
                .reduce(f64::min)
                .filter(|size| *size > 0.0)
        };
        let (prompts, outputs) = (counter(Series::PromptTokens), counter(Series::OutputTokens));
        Ok(Self {
            requests,
            model: after.models().into_iter().next().cloned(),
            servers: BTreeSet::from_iter(instances).len().max(1) as u32,
            input_tokens: mean(Series::PromptLength).or(ratio(prompts, Some(requests))),
            output_tokens: mean(Series::OutputLength).or(ratio(outputs, Some(requests))),
            hit_rate: ratio(or_zero(counter(Series::CachedTokens)), prompts)
                .map(|share| share.min(1.0)),
            ttft: mean(Series::Ttft).map(Seconds),
            tpot: mean(Series::Tpot).map(Seconds),
            e2e: mean(Series::E2e).map(Seconds),
            tokens_per_step: ratio(
                outputs.map(|tokens| tokens - requests),
                counter(Series::DraftSteps),
            ),
            preemptions: or_zero(counter(Series::Preemptions)),
            running: least(Series::Running),
            waiting: least(Series::Waiting),
            cache_tokens: size(Series::CacheTokens),
            tokens_in_blocks: size(Series::CacheBlocks)
                .zip(size(Series::BlockTokens))
                .map(|(blocks, tokens)| blocks * tokens),
        })
    }
}
