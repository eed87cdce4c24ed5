use std::path::Path;
use std::sync::Arc;

use nalgebra::DVector;

use super::least_squares::minimise;
use super::problem::{FreeParameter, Observation};
use crate::accuracy::metric::Metric;
use crate::accuracy::score::{Choice, OperatingPoint, errors, good_picks, in_range, judge_picks};
use crate::accuracy::tests::{LIBRARY, assert_near, case, run_with};
use crate::accuracy::{Compared, Refit, Run, Validation, calibrate};
use crate::cost::{FittedOn, Parameters};
use crate::evidence::Latency;
use crate::files::fuzz;
use crate::ranges::{Calibration, ErrorWidths};
use crate::scenario::Scenario;

/// The built-in parameters, with every value of one name multiplied.
fn scaled(name: &str, factor: f64) -> Parameters {
    let mut parameters = Parameters::built_in().unwrap();
    let named = parameters.all.iter_mut().filter(|known| known.name == name);
    named.for_each(|parameter| parameter.value *= factor);
    parameters
}

/// Runs that measured just what `truth` predicts.
fn runs_under(truth: &Parameters, each: &[&str]) -> Vec<Run> {
    let measure = |changes: &&str| {
        let mut run = run_with(changes);
        run.measured = case(&run).metrics(&Arc::new(truth.clone()), None).unwrap();
        run
    };
    each.iter().map(measure).collect()
}

fn slow_calibration() -> Calibration {
    let loads = ["concurrency=2", "concurrency=16", "concurrency=64"];
    let runs = runs_under(&scaled("decode_scale", 1.3), &loads);
    calibrate(&Vec::from_iter(runs.iter().map(case)))
        .unwrap()
        .calibration
}

fn tpot(changes: &str, calibration: Option<&Calibration>) -> f64 {
    let run = run_with(changes);
    let mut case = case(&run);
    case.question.predictor.calibration = calibration.cloned().map(Arc::new);
    let estimate = case.question.estimate(&case.deployment, case.load).unwrap();
    estimate.outcome.tpot.mean.ms()
}

#[test]
fn accuracy_on_the_shipped_runs_holds() {
    let runs = Run::shipped().unwrap();
    let validation = Validation::of(&runs, &Scenario::default(), &LIBRARY, None);
    let compared = validation.compared();
    assert_eq!(compared.len(), 871);
    for (metric, most) in [(Metric::Tpot, 0.069), (Metric::Ttft, 0.177)] {
        let error = errors(&compared, metric).unwrap().mean;
        assert!(error <= most, "{metric}: {error}");
        let held = in_range(&compared, metric).share().unwrap();
        assert!((0.75..=0.9).contains(&held), "{metric}: {held} in range");
    }
    let picks = good_picks(&compared).share().unwrap();
    assert!(picks >= 0.77, "{picks}");
}

#[test]
fn a_pick_is_good_only_within_a_tenth_of_target_and_best() {
    let judge = |slower: f64| {
        let at = |tpot: f64, throughput| OperatingPoint { tpot, throughput };
        let choices = [1.0, 2.0, 4.0, 8.0, 16.0].map(|size| Choice {
            measured: at(size, size),
            predicted: at(size * slower, size),
        });
        judge_picks(&choices)
    };
    // Targets fall at 1.41 times a run's TPOT, so each mistake is a whole doubling.
    assert_eq!(judge(1.4), [true; 4]);
    assert_eq!(judge(1.5), [false; 4]);
    assert_eq!(judge(0.7), [false; 4]);
}

#[test]
fn the_loss_shrinks_to_the_prior_and_resists_an_outlier() {
    let best = |errors: &[f64], noise: f64| {
        let seen = errors.iter().map(|&error| Observation {
            case: 0,
            error,
            noise,
            weight: 1.0,
            slopes: vec![(0, 1.0)],
        });
        let free = [FreeParameter {
            index: 0,
            prior: 1.0,
            spread: 1.0,
        }];
        minimise(&Vec::from_iter(seen), &free, &DVector::zeros(1))[0]
    };
    assert_near(best(&[-0.02], 1.0), 0.01, 0.02);
    assert_near(best(&[-0.2, -0.2, -0.2, -0.2, -5.0], 0.01), 0.2, 0.02);
}

#[test]
fn a_fit_recovers_a_parameter_and_a_fold_never_sees_its_own_runs() {
    let mut truth = Parameters::built_in().unwrap();
    for parameter in &mut truth.all {
        match parameter.fitted_on {
            FittedOn::DisaggregatedRuns if parameter.name == "transfer_setup_ms" => {
                parameter.value = parameter.prior * 3.0;
            }
            FittedOn::DisaggregatedRuns => parameter.value = parameter.prior,
            _ => {}
        }
    }
    let mut runs = runs_under(
        &truth,
        &[
            "prefill_tp=4 concurrency=1",
            "prefill_tp=4 concurrency=2",
            "prefill_tp=2 concurrency=1",
            "prefill_tp=4 concurrency=1 gpu=h100",
            "prefill_tp=4 concurrency=2 gpu=h100",
        ],
    );
    let left_out_ttft = |runs: &[Run]| {
        let cases = Vec::from_iter(runs.iter().map(case));
        let present = Parameters::built_in().unwrap();
        let refit = Refit::new(&cases, &present, &[FittedOn::DisaggregatedRuns], false).unwrap();
        let cross = refit.cross_validate(false).unwrap();
        let on_h100 = |run: &&Compared| run.estimate.deployment.pool.gpu.name == "h100";
        let left_out = cross.left_out.iter().find(on_h100).unwrap();
        let uncovered = &left_out.estimate.uncertainty.uncovered;
        assert!(uncovered.iter().any(|gap| gap == "the h100 GPU"));
        left_out.predicted[Metric::Ttft].unwrap()
    };
    let true_ttft = runs[3].measured[Metric::Ttft].unwrap();
    let unseen = left_out_ttft(&runs);
    // The prior holds back part of the way.
    assert_near(unseen, true_ttft, 0.08);
    for run in &mut runs[3..] {
        run.measured[Metric::Ttft] = Some(true_ttft * 1.5);
    }
    assert_near(left_out_ttft(&runs), unseen, 0.01);
}

#[test]
fn a_calibration_carries_to_other_layouts_versions_and_weights_and_no_further() {
    let calibration = slow_calibration();
    let change = |changes| tpot(changes, Some(&calibration)) / tpot(changes, None);
    let elsewhere = "tp=2 concurrency=4 engine_version=0.20.0";
    assert_near(change(elsewhere), 1.3, 0.06);
    assert!(change("weights=bf16") > 1.1);
    for other in ["gpu=h100", "engine=sglang", "model=llama-3.1-70b"] {
        assert_eq!(change(other), 1.0, "{other}");
    }
}

#[test]
fn a_calibration_leaves_each_kind_of_deployment_its_own_scale() {
    let calibration = slow_calibration();
    let above = |changes: &str, calibration: Option<&Calibration>| {
        let run = run_with(&format!("engine_version=0.20.1 {changes}"));
        let case = case(&run);
        let evidence = Latency::default();
        let widths = ErrorWidths::of(&case.deployment, case.conditions(), evidence, calibration);
        widths.0.tpot.above
    };
    let ratio = |own: Option<&Calibration>| above("prefill_tp=4", own) / above("", own);
    assert_near(ratio(Some(&calibration)), ratio(None), 1e-9);
}

#[test]
fn a_calibration_file_outlives_a_refit_and_a_retired_parameter() {
    let calibration = slow_calibration();
    let (path, text) = (Path::new("c.toml"), calibration.to_toml().unwrap());
    let refitted = Calibration::parse(path, &text, &scaled("layer_kernels_us", 2.0)).unwrap();
    assert_eq!(tpot("", Some(&refitted)), tpot("", Some(&calibration)));

    let built_in = Parameters::built_in().unwrap();
    let read = |text: String| Calibration::parse(path, &text, &built_in).map_err(|e| e.to_string());
    let stray = text.replace("[group.values]", "[group.values]\nretired_us = 1.0");
    assert!(
        read(stray.clone())
            .unwrap_err()
            .contains("unknown parameter `retired_us`")
    );
    assert!(read(stray.replace(env!("CARGO_PKG_VERSION"), "0.0.1")).is_ok());
    assert!(
        read(text.replace("format = 1", "format = 2"))
            .unwrap_err()
            .contains("newer")
    );
    let negative = text.replace("decode_scale = ", "decode_scale = -");
    assert!(read(negative).unwrap_err().contains("`decode_scale` is -"));
    fuzz::text(&[&text], 200, |text| drop(read(text.to_owned())));
}

#[test]
fn runs_that_disagree_keep_the_range_wide() {
    let width = |factors: [f64; 4]| {
        let loads = [
            "concurrency=8",
            "concurrency=9",
            "concurrency=10",
            "concurrency=11",
        ];
        let mut runs = runs_under(&Parameters::built_in().unwrap(), &loads);
        for (run, factor) in runs.iter_mut().zip(factors) {
            run.measured[Metric::Tpot] = run.measured[Metric::Tpot].map(|tpot| tpot * factor);
        }
        let cases = Vec::from_iter(runs.iter().map(case));
        let (low, high) = calibrate(&cases).unwrap().groups[0].after[0]
            .estimate
            .uncertainty
            .tpot;
        high / low
    };
    let run = run_with("concurrency=8");
    let plain = case(&run);
    let (low, high) = plain
        .question
        .estimate(&plain.deployment, plain.load)
        .unwrap()
        .uncertainty
        .tpot;
    assert!(width([1.1; 4]) < high / low);
    assert!(width([0.7, 1.4, 0.7, 1.4]) > high / low);
}
