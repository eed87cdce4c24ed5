//! A review as rows, and the files that it saves.

use serde_json::{Value, json};

use super::brief::describe;
use super::rows::{Entry, ranked_row, whole_row};
use crate::command::Command;
use crate::error::Result;
use crate::files::SavedFile;
use crate::launch;
use crate::predict::Estimate;
use crate::review::{Change, Comparison, Kind, Review};
use crate::rows::{ms, results, rounded};
use crate::scenario::{Row, Scenario, row};

pub const CALIBRATION_FILE: &str = "calibration.toml";

pub(super) fn words(change: &Change) -> String {
    let deployment = describe(&change.estimate.deployment);
    match &change.kind {
        Kind::Single(words) => words.clone(),
        Kind::Best => format!("Best deployment: {deployment}"),
        Kind::BestOfSameTypes => format!("Best with today's types: {deployment}"),
    }
}

/// In place of the command that we would have launched it with.
fn set_commands(row: &mut Row, commands: &[Command]) {
    let line = |pool: usize| commands.get(pool).map(Command::to_string).into();
    row.insert("launch".into(), line(0));
    row.insert("prefill_launch".into(), line(1));
}

fn command_file(name: &str, commands: &[Command]) -> SavedFile {
    SavedFile {
        path: name.into(),
        text: commands
            .iter()
            .map(|command| format!("{command}\n"))
            .collect(),
        executable: false,
    }
}

impl Entry for Change {
    fn estimate(&self) -> &Estimate {
        &self.estimate
    }

    /// The usual folder starts the row with our own flags, so the user's are kept beside it.
    fn launch_files(&self) -> Result<Vec<SavedFile>> {
        let mut files = launch::files(&self.estimate)?;
        files.push(command_file("command.txt", &self.commands));
        Ok(files)
    }

    fn extend(row: &mut Row, change: Option<&Self>) {
        set_commands(row, change.map_or(&[], |change| &change.commands));
        let edits = change.map(|change| change.edits.join(", "));
        let first = row! {
            "change": change.map(words),
            "gain": change.map(|change| rounded(change.gain)),
            "may_cost_quality": change.map(|change| change.may_cost_quality),
            "edit": edits.filter(|edits| !edits.is_empty()),
        };
        for (place, (name, value)) in (1..).zip(first) {
            row.shift_insert(place, name, value);
        }
    }
}

/// What was observed, predicted and calibrated, under the same names.
pub(super) fn compared(review: &Review, comparison: &Comparison) -> [Row; 3] {
    let seen = &comparison.observed;
    let observed = row! {
        "ttft_mean_ms": seen.ttft.map(ms),
        "tpot_mean_ms": seen.tpot.map(ms),
        "e2e_mean_ms": seen.e2e.map(ms),
        "concurrency": comparison.in_flight().map(rounded),
        "cache_tokens": comparison.cache_tokens.map(rounded),
        "prefix_hit_rate": seen.hit_rate.map(rounded),
        "requests_per_s": comparison.rate.map(|rate| rate.0),
    };
    let [predicted, calibrated] = [&comparison.predicted, &review.current].map(|estimate| {
        let mut all = results(Some(estimate));
        let in_flight = estimate.outcome.requests_per_s.0 * estimate.outcome.e2e.mean.0;
        all.insert("concurrency".into(), rounded(in_flight));
        let same = |name: &String| (name.clone(), all.get(name).cloned().unwrap_or(Value::Null));
        observed.keys().map(same).collect()
    });
    let mut observed = observed;
    observed.extend(row! {
        "requests": seen.requests,
        "input_tokens": seen.input_tokens.map(rounded),
        "output_tokens": seen.output_tokens.map(rounded),
        "preemptions": seen.preemptions,
    });
    [observed, predicted, calibrated]
}

fn todays_row(review: &Review, scenario: &Scenario, estimate: &Estimate) -> Row {
    let mut row = whole_row(scenario, estimate);
    set_commands(&mut row, &review.commands);
    row
}

impl super::Answer {
    pub fn current(&self, scenario: &Scenario) -> Option<Row> {
        match self {
            Self::Review(review) => Some(todays_row(review, scenario, &review.current)),
            _ => None,
        }
    }
}

/// What JSON holds beside the rows.
pub(super) fn extras(review: &Review, scenario: &Scenario) -> Row {
    let todays = |estimate| todays_row(review, scenario, estimate);
    let best = review
        .best
        .as_ref()
        .map(|best| ranked_row(scenario, Some((0, best))));
    let compared = (review.comparison.as_ref()).map(|comparison| compared(review, comparison));
    let unmodelled = review.unmodelled.iter().map(|each| json!(each.setting));
    row! {
        "current": todays(&review.current),
        "baseline": todays(&review.baseline),
        "best": best,
        "without_gain": review.without_gain,
        "not_modelled": Vec::from_iter(unmodelled),
        "observed": compared.as_ref().map(|[observed, ..]| observed),
        "predicted": compared.as_ref().map(|[_, predicted, _]| predicted),
        "notes": ([&review.notes[..], &review.current.notes, &review.current.caveats].concat()),
    }
}

/// Today's command without its secrets, and the calibration that the rows were predicted with.
pub(super) fn files(review: &Review) -> Result<Vec<SavedFile>> {
    let mut files = vec![command_file("command.txt", &review.commands)];
    if let Some(calibration) = &review.calibration {
        files.push(SavedFile {
            path: CALIBRATION_FILE.into(),
            text: calibration.to_toml()?,
            executable: false,
        });
    }
    Ok(files)
}
