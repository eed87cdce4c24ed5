//! Calibrates on the mean latencies of a server in use.

use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::ranges::Calibration;
use crate::resolve::Question;
use crate::serving::Load;
use crate::units::Seconds;

/// As `calibrate` on one run, with a remark if that leaves much unexplained. The correction holds
/// for every weight type, or else a change of type would gain by escaping it.
#[cfg(feature = "fitting")]
pub fn calibrate_on_means(
    question: &Question,
    deployment: &Deployment,
    load: Load,
    ttft: Option<Seconds>,
    tpot: Option<Seconds>,
) -> Result<(Calibration, Option<String>)> {
    use super::metric::{Metric, Metrics};
    use super::{Case, Run, calibrate};
    use crate::ranges::Correction;

    let mut measured = Metrics::default();
    measured.set(Metric::Ttft, ttft.map(Seconds::ms));
    measured.set(Metric::Tpot, tpot.map(Seconds::ms));
    if measured == Metrics::default() {
        return Err(Error::input("no latency was observed"));
    }
    let run = Run {
        label: "the scrapes".into(),
        cells: crate::scenario::Row::new(),
        measured,
        warnings: Vec::new(),
        mean_lengths: None,
    };
    let cases = [Case {
        run: &run,
        question: question.clone(),
        deployment: deployment.clone(),
        load,
    }];
    let calibrated = calibrate(&cases)?;
    let (group, correction) = (
        &calibrated.groups[0],
        &calibrated.calibration.corrections[0],
    );
    group.check_plausible()?;
    let checkpoints = deployment.model.checkpoints.iter();
    let corrections = checkpoints.map(|checkpoint| Correction {
        weights: checkpoint.weights,
        ..correction.clone()
    });
    Ok((
        Calibration::new(corrections.collect())?,
        group.unexplained(),
    ))
}

#[cfg(not(feature = "fitting"))]
pub fn calibrate_on_means(
    _: &Question,
    _: &Deployment,
    _: Load,
    _: Option<Seconds>,
    _: Option<Seconds>,
) -> Result<(Calibration, Option<String>)> {
    Err(Error::input("this build lacks the `fitting` feature"))
}
