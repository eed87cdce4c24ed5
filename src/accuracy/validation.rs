//! Predictions beside measurements, a row for each run.

use std::sync::Arc;

use rayon::prelude::*;

use super::case::Case;
use super::metric::Metrics;
use super::runs::{PREDICTED, REASON, Run, WARNING};
use crate::cost::Parameters;
use crate::error::{Error, Result};
use crate::predict::Estimate;
use crate::resolve::Library;
use crate::rows;
use crate::scenario::{Row, Scenario};

/// A run and its prediction.
#[derive(Clone)]
pub struct Compared<'a> {
    pub run: &'a Run,
    pub estimate: Estimate,
    pub predicted: Metrics,
}

impl<'a> Compared<'a> {
    pub fn new(run: &'a Run, estimate: Estimate) -> Self {
        Self {
            run,
            predicted: Metrics::of(&estimate.outcome, estimate.deployment.gpus()),
            estimate,
        }
    }

    pub fn row(&self) -> Row {
        row(
            self.run,
            rows::results(Some(&self.estimate)),
            None,
            self.warning(),
        )
    }

    /// A measured run did start, so breaking an engine rule earns it only a warning.
    pub fn warning(&self) -> Option<String> {
        let Estimate {
            deployment,
            traffic,
            outcome,
            ..
        } = &self.estimate;
        let broken = deployment.check(traffic).err().map(|rule| rule.detail);
        let overloaded = outcome
            .overloaded
            .then(|| "predicted to be overloaded, so its latencies are not scored".to_owned());
        let warnings = self.run.mismatches_with(deployment, traffic);
        let all = Vec::from_iter(warnings.chain(broken).chain(overloaded));
        (!all.is_empty()).then(|| all.join("; "))
    }
}

/// Each run's prediction, or why it has none.
pub struct Validation<'a> {
    pub runs: &'a [Run],
    pub predictions: Vec<Result<Compared<'a>>>,
}

impl<'a> Validation<'a> {
    /// `parameters` replace the built-in ones.
    pub fn of(
        runs: &'a [Run],
        defaults: &Scenario,
        library: &Library,
        parameters: Option<&Arc<Parameters>>,
    ) -> Self {
        let predict = |run| {
            let mut case = Case::resolve(run, defaults, library)?;
            if let Some(parameters) = parameters {
                case.question.predictor.parameters = parameters.clone();
            }
            let estimate = case.question.estimate(&case.deployment, case.load)?;
            Ok(Compared::new(run, estimate))
        };
        Self {
            runs,
            predictions: runs
                .par_iter()
                .with_max_len(8)
                .panic_fuse()
                .map(predict)
                .collect(),
        }
    }

    pub fn compared(&self) -> Vec<&Compared<'a>> {
        self.predictions.iter().flatten().collect()
    }

    pub fn refused(&self) -> impl Iterator<Item = (&Run, &Error)> {
        let each = self.runs.iter().zip(&self.predictions);
        each.filter_map(|(run, prediction)| Some((run, prediction.as_ref().err()?)))
    }

    pub fn rows(&self) -> Vec<Row> {
        let each = self.runs.par_iter().zip(&self.predictions);
        each.map(|(run, prediction)| match prediction {
            Ok(compared) => compared.row(),
            Err(reason) => row(run, rows::results(None), Some(reason.to_string()), None),
        })
        .collect()
    }
}

fn row(run: &Run, results: Row, reason: Option<String>, warning: Option<String>) -> Row {
    let mut row = run.cells.clone();
    for (name, value) in results {
        row.insert(format!("{PREDICTED}{name}"), value);
    }
    row.insert(REASON.to_owned(), reason.into());
    row.insert(WARNING.to_owned(), warning.into());
    row
}
