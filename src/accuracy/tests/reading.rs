use std::path::Path;

use serde_json::{Value, json};

use super::{LIBRARY, assert_near, table};
use crate::accuracy::metric::Metric;
use crate::accuracy::{Case, ParameterFile, Run, bench};
use crate::files::fuzz;
use crate::scenario::Scenario;
use crate::serving::Load;
use crate::units::PerSecond;

const VLLM: &str = include_str!("../../../tests/fixtures/benchmarks/vllm.json");
const SGLANG: &str = include_str!("../../../tests/fixtures/benchmarks/sglang.jsonl");
const GUIDELLM: &str = include_str!("../../../tests/fixtures/benchmarks/guidellm.json");
const INFERENCE_PERF: &str = include_str!("../../../tests/fixtures/benchmarks/inference-perf.json");
const AIPERF: &str = include_str!("../../../tests/fixtures/benchmarks/aiperf.json");
const TABLE: &str = "id;Model;ISL;request rate;memory_fraction;tpot_mean_ms;predicted_x;note\n\
                     007;llama-3.1-8b;1000;2,5;90%;7,25;1;kept\n";

fn results(text: &str) -> Vec<Run> {
    bench::parse(Path::new("result.json"), text).unwrap()
}

fn changed(text: &str, changes: Value) -> String {
    let mut result: Value = serde_json::from_str(text).unwrap();
    let fields = result.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    result.to_string()
}

fn on_h100(more: &[(&str, &str)]) -> Scenario {
    let mut scenario = Scenario::default();
    for (key, value) in [("gpu", "h100"), ("engine", "vllm")].iter().chain(more) {
        scenario.set(key, value).unwrap();
    }
    scenario
}

#[test]
fn a_table_keeps_its_columns_and_types_its_numbers() {
    let run = table(TABLE).remove(0);
    let expected = json!({
        "id": "007", "model": "llama-3.1-8b", "input_tokens": 1000, "request_rate": 2.5,
        "memory_fraction": "90%", "tpot_mean_ms": 7.25, "note": "kept",
    });
    assert_eq!(Value::from(run.cells.clone()), expected);
    assert_eq!(run.measured[Metric::Tpot], Some(7.25));
}

#[test]
fn defaults_fill_blanks_and_no_more() {
    let run = table(TABLE).remove(0);
    let defaults = on_h100(&[
        ("input_tokens", "5"),
        ("output_tokens", "9"),
        ("concurrency", "3"),
    ]);
    let case = Case::resolve(&run, &defaults, &LIBRARY).unwrap();
    let traffic = &case.question.traffic;
    assert_eq!((traffic.input_tokens, traffic.output_tokens), (1000, 9));
    assert!(matches!(case.load, Load::Rate(rate) if rate.0 == 2.5));
    assert_eq!(case.deployment.pool.settings.memory_fraction, Some(0.9));
}

#[test]
fn a_bad_number_names_its_line_and_column() {
    for (cells, cause) in [
        ("four,7", "line 2, column `tp`: `four` is not a number"),
        (
            "4,-7",
            "column `tpot_mean_ms`: a measurement cannot be negative",
        ),
        ("4,inf", "not a finite number"),
    ] {
        let text = format!("tp,tpot_mean_ms\n{cells}\n");
        let error = Run::parse_table(Path::new("runs.csv"), text).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn vllm_gives_tpot_and_not_the_gap_between_chunks() {
    let run = results(VLLM).remove(0);
    assert_eq!(run.measured[Metric::Tpot], Some(9.5));
    let case = Case::resolve(&run, &on_h100(&[]), &LIBRARY).unwrap();
    assert_eq!(
        case.deployment.model.name,
        "meta-llama/Llama-3.1-8B-Instruct"
    );
    assert_eq!(case.load, Load::Concurrency(16));
    let traffic = &case.question.traffic;
    assert_eq!((traffic.input_tokens, traffic.output_tokens), (900, 180));
    assert_eq!(traffic.requests, Some(80));
}

#[test]
fn a_length_floor_from_the_user_keeps_the_counted_means() {
    let run = results(VLLM).remove(0);
    let case = Case::resolve(&run, &on_h100(&[("length_floor", "0.8")]), &LIBRARY).unwrap();
    let traffic = &case.question.traffic;
    assert_eq!((traffic.input_tokens, traffic.output_tokens), (1000, 200));
}

#[test]
fn pythons_words_for_nothing_are_blank() {
    let run = table("request_rate,tpot_mean_ms,ttft_mean_ms\ninf,NaN,40\n").remove(0);
    assert!(!run.gives("request_rate"));
    assert_eq!(run.measured[Metric::Tpot], None);
}

#[test]
fn the_load_is_whichever_limit_is_predicted_to_hold() {
    let load = |changes| {
        let run = results(&changed(VLLM, changes)).remove(0);
        Case::resolve(&run, &on_h100(&[]), &LIBRARY).unwrap().load
    };
    // A request takes under 2 s, so 16 users send about 10 a second.
    let slow = Load::Rate(PerSecond(2.0));
    assert_eq!(load(json!({"request_rate": 2})), slow);
    assert_eq!(
        load(json!({"request_rate": 2, "mean_tpot_ms": 900, "mean_e2el_ms": 1e5})),
        slow
    );
    assert_eq!(load(json!({"request_rate": 20})), Load::Concurrency(16));
    assert_eq!(
        load(json!({"max_concurrency": null})),
        Load::Concurrency(80)
    );
}

#[test]
fn a_file_that_contradicts_the_deployment_raises_a_doubt() {
    let warnings = |changes, given: &[(&str, &str)]| {
        let run = results(&changed(VLLM, changes)).remove(0);
        let case = Case::resolve(&run, &on_h100(given), &LIBRARY).unwrap();
        Vec::from_iter(run.mismatches_with(&case.deployment, &case.question.traffic)).join("; ")
    };
    let (fp8, qwen) = (
        json!({"model_id": "Qwen/Qwen3-32B-FP8"}),
        ("model", "qwen3-32b"),
    );
    assert!(warnings(fp8.clone(), &[qwen]).contains("fp8 weights were served, not bf16"));
    assert_eq!(warnings(fp8, &[qwen, ("weights", "fp8")]), "");
    assert!(warnings(json!({"spec_decode_acceptance_length": 2.4}), &[]).contains("speculated"));
    let two_gpus = json!({"server_info": {"tp_size": 2}});
    assert!(warnings(two_gpus.clone(), &[]).contains("is 2, but the layout given makes that 1"));
    assert_eq!(warnings(two_gpus, &[("tp", "2")]), "");
}

#[test]
fn sglang_lengths_run_from_its_range_ratio() {
    let runs = results(SGLANG);
    let shape = |run: &Run| {
        ["length_floor", "input_tokens", "output_tokens"].map(|key| run.number(key).unwrap())
    };
    assert_eq!(shape(&runs[0]), [1.0, 1000.0, 200.0]);
    assert_eq!(runs[0].number("concurrency"), Some(8.0));
    // The default ratio of zero halves the mean.
    assert_eq!(shape(&runs[1]), [0.01, 990.0, 198.0]);
    assert_eq!(runs[1].number("request_rate"), Some(4.0));
    assert_eq!(runs[1].measured[Metric::Tpot], None);
    assert_eq!(runs[1].measured[Metric::E2e], Some(840.0));
}

#[test]
fn aiperf_inter_token_latency_is_tpot_in_its_own_unit() {
    let run = results(AIPERF).remove(0);
    assert_eq!(run.measured[Metric::Tpot], Some(8.4));
    assert_near(run.measured[Metric::E2e].unwrap(), 1750.0, 1e-9);
    assert_eq!(run.number("concurrency"), Some(8.0));
    assert_eq!(run.number("input_tokens"), Some(1000.0));
}

#[test]
fn aiperf_gives_its_load_on_its_command_line() {
    let load = |flags: &str| {
        let command = json!({"cli_command": format!("aiperf profile {flags}")});
        let changes = json!({"input_config": command, "request_throughput": {"avg": 4.5}});
        let run = results(&changed(AIPERF, changes)).remove(0);
        ["concurrency", "request_rate", "burstiness", "requests"].map(|key| run.number(key))
    };
    let ramped = load("--concurrency 8 --concurrency-ramp-duration 2");
    assert_eq!(ramped, [Some(8.0), None, None, None]);
    let bursty = load("--request-rate=3 --arrival-pattern gamma --arrival-smoothness 0.5");
    assert_eq!(bursty, [None, Some(3.0), Some(0.5), Some(40.0)]);
    // The throughput is a measurement; the trace gives the rate.
    assert_eq!(load("--fixed-schedule")[1], None);
}

#[test]
fn guidellm_and_inference_perf_give_milliseconds_and_their_load() {
    let keys = "request_rate concurrency requests input_tokens output_tokens ttft_mean_ms \
                tpot_mean_ms e2e_mean_ms";
    let figures =
        |run: &Run| Vec::from_iter(keys.split(' ').map(|key| run.number(key).unwrap_or(0.0)));
    let (swept, stage) = (results(GUIDELLM), results(INFERENCE_PERF));
    assert_eq!(
        figures(&swept[0]),
        [2.0, 0.0, 100.0, 1000.0, 100.0, 40.0, 7.0, 750.0]
    );
    assert_eq!(
        figures(&swept[1]),
        [0.0, 8.0, 0.0, 1000.0, 100.0, 0.0, 8.0, 0.0]
    );
    assert_eq!(swept[1].warnings, ["some requests failed"]);
    assert_eq!(
        figures(&stage[0]),
        [5.0, 0.0, 100.0, 1000.0, 100.0, 40.0, 7.0, 750.0]
    );
    assert_eq!(stage[0].number("ttft_p50_ms"), Some(30.0));

    let users = json!({"load_summary": {"requested_rate": 100, "concurrency": 4}});
    assert_eq!(
        figures(&results(&changed(INFERENCE_PERF, users))[0])[..2],
        [0.0, 4.0]
    );
}

#[test]
fn failed_requests_and_another_model_give_warnings() {
    let run = results(&changed(VLLM, json!({"num_prompts": 90}))).remove(0);
    let case = Case::resolve(&run, &on_h100(&[("model", "qwen3-8b")]), &LIBRARY).unwrap();
    let warnings =
        Vec::from_iter(run.mismatches_with(&case.deployment, &case.question.traffic)).join("; ");
    assert!(
        warnings.contains("requests failed") && warnings.contains("Llama-3.1-8B"),
        "{warnings}"
    );
}

#[test]
fn a_broken_result_says_what_is_wrong() {
    for (text, cause) in [
        (
            changed(VLLM, json!({"completed": 0})),
            "run 1: `completed` is missing or zero",
        ),
        (
            changed(VLLM, json!({"mean_tpot_ms": -1})),
            "`mean_tpot_ms` is -1",
        ),
        ("{\"a\": 1}".to_owned(), "is not a result of"),
        (VLLM[..40].to_owned(), "at line"),
    ] {
        let error = bench::parse(Path::new("result.json"), &text)
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("result.json") && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn a_fit_rewrites_values_and_nothing_else() {
    let text = "# Kept.\nformat = 1\n[[parameter]]\nname = \"lockstep_ms\"\nvalue = 1 # Kept too.\n\
                prior = 1.0\nspread = 1.0\nmeaning = \"\"\nfitted_on = \"nothing\"\n";
    let file = ParameterFile::parse(Path::new("p.toml"), text.to_owned()).unwrap();
    let mut fitted = file.parameters.clone();
    fitted.all[0].value = 0.25;
    assert_eq!(
        file.with_values(&fitted),
        text.replace("value = 1 ", "value = 0.25 ")
    );
    let negative = text.replace("value = 1", "value = -1");
    assert!(ParameterFile::parse(Path::new("p.toml"), negative).is_err());
}

#[test]
fn no_mutation_of_a_file_of_runs_panics() {
    let defaults = on_h100(&[("model", "llama-3.1-8b")]);
    fuzz::text(
        &[VLLM, SGLANG, AIPERF, GUIDELLM, INFERENCE_PERF, TABLE],
        400,
        |text| {
            let path = Path::new("runs");
            let runs =
                bench::parse(path, text).or_else(|_| Run::parse_table(path, text.to_owned()));
            for run in runs.unwrap_or_default() {
                let _ = run.scenario(&defaults);
            }
        },
    );
}
