use super::{assert_near, case, run_with};
use crate::accuracy::describe_nearest_run;
use crate::evidence::{Evidence, Latency};
use crate::predict::Estimate;
use crate::ranges::{ErrorWidths, Residual, Widening, Width, bound_targets, is_covered};
use crate::serving::Targets;
use crate::units::Seconds;

fn estimate(changes: &str) -> Estimate {
    let run = run_with(changes);
    let case = case(&run);
    case.question.estimate(&case.deployment, case.load).unwrap()
}

fn tpot_width(estimate: &Estimate) -> f64 {
    estimate.uncertainty.tpot.1 / estimate.uncertainty.tpot.0
}

#[test]
fn a_target_at_the_prediction_is_even_odds_and_the_range_holds_80_percent() {
    let plain = estimate("");
    let chance = |target: Seconds| {
        let uncertainty = estimate(&format!("tpot={}", target.ms())).uncertainty;
        uncertainty.meet_probability.unwrap()
    };
    assert_eq!(plain.uncertainty.meet_probability, None);
    assert_near(chance(plain.outcome.tpot.mean), 0.5, 1e-4);
    assert_near(chance(plain.uncertainty.tpot.0), 0.1, 1e-4);
    assert_near(chance(plain.uncertainty.tpot.1), 0.9, 1e-4);
}

#[test]
fn two_targets_are_harder_than_one_but_miss_together() {
    let outcome = estimate("").outcome;
    let (ttft, tpot) = (outcome.ttft.mean.ms(), outcome.tpot.mean.ms());
    let both = estimate(&format!("ttft={ttft} tpot={tpot}")).uncertainty;
    assert!((0.2501..0.5).contains(&both.meet_probability.unwrap()));
}

#[test]
fn an_overloaded_deployment_meets_nothing() {
    let swamped = estimate("concurrency= request_rate=5000 method=steady tpot=10s");
    assert_eq!(swamped.uncertainty.meet_probability, Some(0.0));
}

#[test]
fn weak_evidence_widens_the_range() {
    let factor = |evidence| {
        Widening::of(Latency::new(Seconds(1.0), evidence), [])
            .tpot
            .factor
    };
    assert_eq!(factor(Evidence::Interpolated), 1.0);
    assert!(1.0 < factor(Evidence::Extrapolated));
    assert!(factor(Evidence::Extrapolated) < factor(Evidence::Modelled));
}

#[test]
fn what_no_run_covers_is_named_and_widens_the_range() {
    let backed = estimate("");
    assert!(is_covered(&backed.deployment) && backed.uncertainty.uncovered.is_empty());
    for changes in ["workers=40", "prefill_tp=4", "tp=16"] {
        assert!(is_covered(&estimate(changes).deployment), "{changes}");
    }
    for (changes, gap) in [
        (
            "gpu_bandwidth_gb_s=6000",
            "a GPU known only by its data sheet (h200)",
        ),
        ("pp=2", "pipeline parallelism"),
        ("model=qwen3.5-27b", "gated delta net on vllm"),
    ] {
        let found = estimate(changes);
        assert_eq!(found.uncertainty.uncovered, [gap]);
        assert!(!is_covered(&found.deployment), "{changes}");
        assert!(tpot_width(&found) > tpot_width(&backed), "{changes}");
    }
}

#[test]
fn a_new_model_and_a_new_release_widen_the_range() {
    let width = |changes| tpot_width(&estimate(changes));
    let measured = width("engine_version=0.20.1");
    assert!(width("engine_version=0.35.0") > measured);
    assert!(width("engine_version=0.20.1 model=llama-3.1-405b tp=8") > measured);
}

#[test]
fn the_ttft_range_widens_near_the_prefill_workers_capacity() {
    let at = |rate: f64| {
        estimate(&format!(
            "prefill_tp=2 workers=4 input_tokens=8000 concurrency= request_rate={rate} method=steady"
        ))
    };
    let capacity = at(0.1).outcome.prefill.unwrap().capacity.0;
    let above = |share: f64| {
        let found = at(capacity * share);
        found.uncertainty.ttft.1 / found.outcome.ttft.mean
    };
    assert!(above(0.9) > 2.0 * above(0.1));
}

#[test]
fn the_bound_never_rules_out_a_confident_deployment() {
    for changes in ["", "gpu=a100 weights=bf16", "pp=2"] {
        let run = run_with(changes);
        let case = case(&run);
        let evidence = estimate(changes).evidence;
        let widths = ErrorWidths::of(&case.deployment, case.conditions(), evidence, None);
        for (confidence, percentile) in [(0.6, None), (0.9, None), (0.99, Some(99.0))] {
            let targets = Targets {
                ttft: Some(Seconds(1.0)),
                tpot: Some(Seconds(0.03)),
                e2e: Some(Seconds(9.0)),
                percentile,
                confidence: Some(confidence),
            };
            let bound = bound_targets(&targets, None);
            assert!(bound.tpot < targets.tpot);
            for (slot, limit) in [bound.ttft, bound.tpot, bound.e2e].into_iter().enumerate() {
                let mut latencies = [Seconds(1e-9); 3];
                latencies[slot] = limit.unwrap() * 1.001;
                assert!(widths.chance(&targets, latencies, 0.1) < confidence);
            }
        }
    }
}

#[test]
fn a_width_holds_80_percent_of_misses_on_each_side() {
    let widening = Widening {
        factor: 2.0,
        added: 0.05,
    };
    let errors =
        Vec::from_iter((1..=100).flat_map(|n| [-0.002, 0.004].map(|by| by * f64::from(n))));
    let residuals = Vec::from_iter(errors.iter().map(|&error| Residual { error, widening }));
    let width = Width::holding(&residuals, 0.8).unwrap();
    let widened = widening.apply(width);
    assert_near(widened.below, 0.16, 0.02);
    assert_near(widened.above, 0.32, 0.02);
}

#[test]
fn the_nearest_run_is_of_the_same_group_layout_and_about_the_same_load() {
    let nearest = |changes| {
        let found = estimate(changes);
        describe_nearest_run(&found.deployment, &found.traffic, found.load)
    };
    let close = nearest("output_tokens=1000 concurrency=60 workers=2").unwrap();
    assert!(close.contains("tp4 worker with 32 users"), "{close}");
    assert_eq!(nearest("output_tokens=1000 concurrency=1000"), None);
    assert_eq!(nearest("output_tokens=1000 weights=bf16"), None);
}
