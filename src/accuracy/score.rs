//! How far predictions are from measurements, and whether they lead to good choices.

use statrs::statistics::{Data, Median, Statistics};

use super::metric::{Metric, Metrics};
use super::validation::Compared;
use crate::deployment::Deployment;
use crate::ranges::{Group, group_by};
use crate::serving::Load;

/// Absolute errors, as shares of the measurement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Errors {
    pub runs: usize,
    pub mean: f64,
    pub median: f64,
    /// The median of the signed errors: above zero, predictions are too high.
    pub bias: f64,
}

/// How many of some trials went well.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SuccessRate {
    pub good: usize,
    pub trials: usize,
}

impl SuccessRate {
    pub fn share(self) -> Option<f64> {
        (self.trials > 0).then(|| self.good as f64 / self.trials as f64)
    }
}

impl FromIterator<bool> for SuccessRate {
    fn from_iter<I: IntoIterator<Item = bool>>(trials: I) -> Self {
        trials.into_iter().fold(Self::default(), |rate, good| Self {
            good: rate.good + usize::from(good),
            trials: rate.trials + 1,
        })
    }
}

impl Compared<'_> {
    /// The prediction's excess over the measurement, as a share of it.
    pub fn error(&self, metric: Metric) -> Option<f64> {
        Some(self.predicted[metric]? / self.run.measured[metric]? - 1.0)
    }
}

pub fn errors(runs: &[&Compared], metric: Metric) -> Option<Errors> {
    let signed: Vec<f64> = runs.iter().filter_map(|run| run.error(metric)).collect();
    let absolute: Vec<f64> = signed.iter().map(|error| error.abs()).collect();
    (!signed.is_empty()).then(|| Errors {
        runs: signed.len(),
        mean: absolute.iter().mean(),
        median: Data::new(absolute).median(),
        bias: Data::new(signed).median(),
    })
}

/// How many measurements lie within their 80% range. The ranges are of mean TTFT and TPOT, and a
/// median's is scaled as its mean's is.
pub fn in_range(runs: &[&Compared], metric: Metric) -> SuccessRate {
    let holds = |compared: &&Compared| {
        let ranges = &compared.estimate.uncertainty;
        let (low, high) = match metric {
            Metric::Tpot | Metric::TpotP50 => ranges.tpot,
            Metric::Ttft | Metric::TtftP50 => ranges.ttft,
            _ => return None,
        };
        let as_mean = compared.predicted[metric.mean()]? / compared.predicted[metric]?;
        Some((low.ms()..=high.ms()).contains(&(compared.run.measured[metric]? * as_mean)))
    };
    runs.iter().filter_map(holds).collect()
}

/// A closed loop's TPOT, and the throughput for each GPU that Little's law gives it.
#[derive(Clone, Copy, Debug)]
pub(super) struct OperatingPoint {
    pub tpot: f64,
    pub throughput: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Choice {
    pub measured: OperatingPoint,
    pub predicted: OperatingPoint,
}

impl Choice {
    fn of(compared: &Compared) -> Option<Self> {
        let estimate = &compared.estimate;
        let (Load::Concurrency(users), None) = (estimate.load, &estimate.deployment.prefill) else {
            return None;
        };
        let users_per_gpu = f64::from(users) / f64::from(estimate.deployment.gpus());
        let tokens = estimate.traffic.mean_output();
        let operating = |figures: &Metrics| {
            let tpot = figures[Metric::Tpot]?;
            let latency = figures[Metric::Ttft]? + tpot * (tokens - 1.0);
            let throughput = users_per_gpu * tokens / latency;
            Some(OperatingPoint { tpot, throughput })
        };
        Some(Self {
            measured: operating(&compared.run.measured)?,
            predicted: operating(&compared.predicted)?,
        })
    }
}

/// Among runs of one group and one pair of lengths, picks the best by prediction under several
/// TPOT targets, and judges each pick by its measurements.
pub fn good_picks(runs: &[&Compared]) -> SuccessRate {
    picks(runs, Choice::of, |_| false)
}

/// As [`good_picks`], by median TPOT and measured throughput, so disaggregated runs take part.
pub fn layout_picks(runs: &[&Compared]) -> SuccessRate {
    let choice = |compared: &Compared| {
        let operating = |figures: &Metrics| {
            Some(OperatingPoint {
                tpot: figures[Metric::TpotP50]?,
                throughput: figures[Metric::TokensPerGpu]?,
            })
        };
        Some(Choice {
            measured: operating(&compared.run.measured)?,
            predicted: operating(&compared.predicted)?,
        })
    };
    picks(runs, choice, |deployment| deployment.draft_tokens > 0)
}

/// Runs for which `apart` differs are not compared.
fn picks(
    runs: &[&Compared],
    choice: impl Fn(&Compared) -> Option<Choice>,
    apart: fn(&Deployment) -> bool,
) -> SuccessRate {
    let questions = group_by(runs, |compared| {
        let (deployment, traffic) = (&compared.estimate.deployment, &compared.estimate.traffic);
        let lengths = (traffic.input_tokens, traffic.output_tokens);
        (Group::of(deployment), lengths, apart(deployment))
    });
    let judged = questions.into_values().flat_map(|runs| {
        let choices = runs.into_iter().filter_map(|run| choice(run));
        judge_picks(&Vec::from_iter(choices))
    });
    judged.collect()
}

pub(super) fn judge_picks(choices: &[Choice]) -> Vec<bool> {
    const FEWEST_CHOICES: usize = 5;
    const TARGET_QUANTILES: [f64; 4] = [0.2, 0.4, 0.6, 0.8];
    const MOST_OVER_TARGET: f64 = 1.1;
    const LEAST_OF_BEST: f64 = 0.9;

    if choices.len() < FEWEST_CHOICES {
        return Vec::new();
    }
    let mut tpots: Vec<f64> = choices.iter().map(|choice| choice.measured.tpot).collect();
    tpots.sort_by(f64::total_cmp);
    let is_good = |quantile: f64| {
        // Between two runs, so that no run sits exactly on the target.
        let below = (quantile * (tpots.len() - 1) as f64) as usize;
        let target = (tpots[below] * tpots[below + 1]).sqrt();
        let best_by = |view: fn(&Choice) -> OperatingPoint| {
            let allowed = choices
                .iter()
                .filter(|choice| view(choice).tpot <= target * (1.0 + 1e-9));
            let best = allowed.min_by(|a, b| view(b).throughput.total_cmp(&view(a).throughput));
            best.map(|choice| choice.measured)
        };
        let pick = best_by(|choice| choice.predicted);
        let truth = best_by(|choice| choice.measured);
        pick.zip(truth).is_some_and(|(pick, truth)| {
            pick.tpot <= MOST_OVER_TARGET * target
                && pick.throughput >= LEAST_OF_BEST * truth.throughput
        })
    };
    TARGET_QUANTILES.map(is_good).to_vec()
}
