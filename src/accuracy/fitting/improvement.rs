//! The error before and after calibrating, as rows and for the terminal.

use super::calibrate::{Calibrated, CalibratedGroup};
use crate::accuracy::metric::Metric;
use crate::accuracy::score::errors;
use crate::accuracy::summary::{or_blank, tenths};
use crate::accuracy::validation::Compared;
use crate::scenario::{Row, row};
use crate::text::{self, significant};

/// One measurement of one group.
struct Improvement {
    metric: Metric,
    runs: usize,
    /// Before, after and left out. Infinite if every run is predicted to be overloaded.
    errors: [Option<f64>; 3],
}

impl CalibratedGroup<'_> {
    fn improvements(&self) -> impl Iterator<Item = Improvement> {
        Metric::ALL.iter().filter_map(|&metric| {
            let measured = |compared: &&Compared| compared.run.measured[metric].is_some();
            let error = |runs: &Vec<Compared>| {
                let runs = Vec::from_iter(runs.iter().filter(measured));
                let mean = errors(&runs, metric).map(|found| found.mean);
                let overloaded = runs.iter().any(|run| run.estimate.outcome.overloaded);
                mean.or(overloaded.then_some(f64::INFINITY))
            };
            let errors = [&self.before, &self.after, &self.left_out].map(error);
            errors.iter().any(Option::is_some).then(|| Improvement {
                metric,
                runs: self.before.iter().filter(measured).count(),
                errors,
            })
        })
    }
}

impl Calibrated<'_> {
    /// One for each group and measurement. Errors are shares.
    pub fn rows(&self) -> Vec<Row> {
        let rows = self.groups.iter().flat_map(|learned| {
            learned.improvements().map(|found| {
                let [before, after, left_out] =
                    found.errors.map(|error| Some(significant(error?, 4)));
                row! {
                    "model": learned.group.model,
                    "gpu": learned.group.gpu,
                    "engine": learned.group.engine,
                    "weights": learned.group.weights,
                    "measurement": found.metric,
                    "runs": found.runs,
                    "error_before": before,
                    "error_after": after,
                    "error_left_out": left_out,
                }
            })
        });
        rows.collect()
    }

    pub fn render(&self) -> String {
        let cell = |error: Option<f64>| match error {
            Some(f64::INFINITY) => "overloaded".to_owned(),
            error => or_blank(error.map(tenths)),
        };
        let line = |found: Improvement| {
            let what = [found.metric.to_string(), found.runs.to_string()];
            what.into_iter().chain(found.errors.map(cell)).collect()
        };
        let group = |learned: &CalibratedGroup| {
            let headers = ["mean error in", "runs", "before", "after", "left out"];
            let table = text::table(&headers, &Vec::from_iter(learned.improvements().map(line)));
            text::prose(&learned.group.to_string()) + &table + "\n"
        };
        String::from_iter(self.groups.iter().map(group))
            + &text::prose(
                "\"After\" is on the runs that were learned from. \"Left out\" predicts each run \
                 from the others, and is the better guide to a new one.",
            )
    }
}
