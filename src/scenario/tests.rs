//! Keys, lists, ranges and files.

use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::files::fuzz;
use crate::hardware::Gpu;
use crate::units::Seconds;

/// A value for every key.
const EVERY_KEY: &str = r#"format = 1
model = "Qwen/Qwen3-8B"
like = "llama"
gpu = ["h100", "b200"]
gpus = 8
engine = "sglang"
engine_version = "0.20"
input_tokens = 4000
output_tokens = 1000
length_floor = 0.8
shared_prefix_tokens = 0
prefix_groups = 3
turns = 4.5
turn_tokens = 200
think_time = "30000ms"
images = 2
image_size = "1024x768"
endpoint = "rerank"
accept_rate = 0.7
concurrency = [8, 16]
request_rate = 2.5
burstiness = 0.5
trace = "hour.csv"
trace_format = "vidur"
trace_time_unit = "ms"
trace_block_tokens = 16
trace_class = "chat"
requests = 640
ttft = "1100ms"
tpot = "0.25ms"
e2e = "60000ms"
percentile = 99.9
confidence = 0.9
serving = "disaggregated"
tp = [1, 2]
dp = 2
pp = 3
ep = 4
workers = 5
prefill_gpu = "h200"
prefill_workers = 6
prefill_tp = 7
prefill_dp = 8
prefill_pp = 9
prefill_ep = 10
weights = ["fp8", "nvfp4"]
kv = "fp8"
state_dtype = "bf16"
attention_kernel = "fa3"
moe_kernel = "CUTLASS"
max_batch_tokens = 8192
max_running = 64
prefill_max_running = 4
max_context = 32768
prefix_cache = "on"
memory_fraction = 0.85
draft_tokens = [0, 2]
drafter = "me/eagle3"
stream_interval = 30
recv_interval = 10
router = "sticky"
offload_gib = [0, 150]
unbalanced_prefills = true
trust_remote_code = true
top = 3
price = ["h100=2.5", "b200=5.5"]
rank_by = "cost"
spare = 1
headroom = "150%"
explore = true
exhaustive = true
method = "simulate"
seed = 7
tables = ["a,b.csv"]
tables_as_given = true
calibration = "mine.toml"
gpu_memory_gib = 96
gpu_bandwidth_gb_s = 4000
gpu_bf16_tflops = 1000
gpu_fp8_tflops = 2000
gpu_fp4_tflops = 4000
gpu_link_gb_s = 450
gpu_network_gb_s = 12.5
gpu_host_memory_gib = 256
gpu_host_link_gb_s = 64

[[class]]
name = "chat"
share = 0.7
priority = 1
ttft = "500ms"
tpot = "none"

[vary]
tpot = ["20ms", "none"]
gpus = [8, 16]
"#;

fn parse(text: &str) -> Result<Scenario> {
    Scenario::parse(Path::new("s.toml"), text)
}

/// The values that the key holds after it is set, or the refusal.
fn outcome(key: &str, text: &str) -> String {
    let mut scenario = Scenario::new();
    match scenario.set(key, text) {
        Err(error) => error.to_string(),
        Ok(()) if key == VARY => scenario.vary[0].values.join(" "),
        Ok(()) => Key::named(key).unwrap().spelled(&scenario).join(" "),
    }
}

#[test]
fn every_key_is_written_as_it_was_read() {
    let scenario = parse(EVERY_KEY).unwrap();
    assert_eq!(
        keys()
            .find(|key| !key.is_set(&scenario))
            .map(|key| key.name),
        None
    );
    assert_eq!(scenario.to_toml(), EVERY_KEY);
    assert_eq!(scenario.targets.ttft, Some(Seconds(1.1)));
    assert_eq!(
        (scenario.headroom, scenario.prefill_pp.as_slice()),
        (Some(1.5), &[9][..])
    );
}

#[test]
fn a_blank_clears_every_key() {
    let mut scenario = parse(EVERY_KEY).unwrap();
    for key in Scenario::key_names().chain([VARY]) {
        scenario.set(key, " ").unwrap();
    }
    assert_eq!(scenario, Scenario::new());
}

#[test]
fn every_gpu_field_is_a_key() {
    assert!(Gpu::FIELDS.iter().all(|field| Scenario::is_key(field)));
}

#[test]
fn values_are_read_as_people_type_them() {
    for (key, text, expected) in [
        ("ttft", "2s", "2000ms"),
        ("ttft", "1.1 S", "1100ms"),
        ("ttft", "0,5s", "500ms"),
        ("ttft", "1e3", "1000ms"),
        ("tpot", "30", "30ms"),
        ("tpot", "500us", "0.5ms"),
        ("e2e", "2min", "120000ms"),
        ("e2e", "None", ""),
        ("ISL", "4 000", "4000"),
        ("Output-Tokens", "1000.0", "1000"),
        ("headroom", "20%", "0.2"),
        ("headroom", "-0", "0"),
        ("confidence", "0,9", "0.9"),
        ("percentile", "p99", "99"),
        ("percentile", "mean", ""),
        ("tp", " 1, 2,2, 4,", "1 2 4"),
        ("tp", "1..8:x2", "1 2 4 8"),
        ("request_rate", "0,5; 1,5", "0.5 1.5"),
        ("weights", "FP8,bfloat16", "fp8 bf16"),
        ("price", "h100=$2.50, b200 = 5", "h100=2.5 b200=5"),
        ("model", "'=a,b", "=a,b"),
        ("exhaustive", "TRUE", "true"),
        ("vary", "gpus=2..4", "2 3 4"),
        ("vary", "isl=1000:4500:1000", "1000 2000 3000 4000"),
        (
            "vary",
            "ttft=500ms..2s:x2,2000,none",
            "500ms 1000ms 2000ms none",
        ),
        ("vary", "accept-rate=0.1..0.3:0.1", "0.1 0.2 0.3"),
        ("vary", "headroom=50%..150%:50%", "0.5 1 150%"),
        ("vary", "price=h100=2,h100=3", "h100=2 h100=3"),
        ("vary", "model=../a,b:c", "../a b:c"),
    ] {
        assert_eq!(outcome(key, text), expected, "{key} = {text}");
    }
}

#[test]
fn bad_values_are_refused_with_their_cause() {
    for (key, text, cause) in [
        ("input_token", "1", "the nearest is `input_tokens`"),
        ("weights", "fp9", "the nearest is `fp8`"),
        ("gpus", "-8", "`gpus`: `-8` is negative"),
        ("gpus", "0", "too small; it must be from 1 to 1000000"),
        ("gpus", "4000000000", "above the limit"),
        ("gpus", "2.5", "not a whole number"),
        ("gpus", "8,16", "takes one value"),
        ("isl", "4,000", "without commas"),
        ("tpot", "20,30", "takes one value"),
        ("isl", "4.000", "ambiguous"),
        ("concurrency", "1,024", "looks like thousands"),
        ("max_batch_tokens", "8,192", "`8` is too small"),
        ("ttft", "-2s", "negative"),
        ("ttft", "NaN", "not a finite number"),
        ("ttft", "inf", "not a finite number"),
        ("ttft", "1e308min", "above the limit"),
        ("ttft", "2 weeks", "not a time"),
        ("request_rate", "1e999", "not a finite number"),
        ("confidence", "90", "a percentage such as"),
        ("confidence", "100%", "above the limit"),
        ("percentile", "0.99", "too small"),
        ("price", "2.50", "such as h100=2.50"),
        ("price", "h100=-1", "negative"),
        ("tp", "1..2000", "limit of 1,024"),
        ("vary", "gpus", "KEY=A,B,C"),
        ("vary", "gpus=", "no values"),
        ("vary", "top=1,2", "cannot be varied"),
        ("vary", "gpus=8..4", "ends below its start"),
        ("vary", "gpus=1..8:0", "step above 0"),
        ("vary", "gpus=1..8:x1", "factor above 1"),
        ("vary", "gpus=2..9:x1.5", "`4.5` is not a whole number"),
        ("vary", "tpot=20..50", "needs a step"),
        ("vary", "tpot=1..1000:1e-9", "limit of 100,000"),
    ] {
        let refusal = outcome(key, text);
        assert!(refusal.contains(cause), "{key} = {text}: {refusal}");
    }
}

#[test]
fn bad_files_are_refused_with_their_place() {
    for (text, cause) in [
        (
            "gpus = 8\n\nmodle = 'x'",
            "s.toml: line 3: unknown key `modle`; the nearest is `model`",
        ),
        (
            "isl = 1\ninput_tokens = 2",
            "line 2: `input_tokens` is given twice",
        ),
        ("ttft = nan", "line 1: `ttft`: `NaN` is not a finite number"),
        ("gpus = [8, 16]", "takes one value"),
        ("gpus = 1979-05-27", "cannot hold a TOML datetime"),
        ("engine_version = 0.20", "must be in quotes"),
        ("[targets]\nttft = 1", "unknown table `[targets]`"),
        ("vary = 3", "must be a table"),
        ("[vary]\nisl = [1]\ninput_tokens = [2]", "varied twice"),
        (
            "[vary]\nisl = '1..1000'\nosl = '1..1000'",
            "1,000,000 cells",
        ),
        ("format = 2\nfuture = 1", "format 2, which is newer"),
        ("gpus = ", "line 1, column 8"),
        ("ttft_mean_ms = 500", "the nearest is `ttft`"),
        (
            "gpus_used = 1\noutput_tok_s = 9\ntpp = 2",
            "the nearest is `tp`",
        ),
    ] {
        let refusal = parse(text).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{text}: {refusal}");
    }
}

#[test]
fn a_pasted_row_keeps_its_keys_and_drops_its_results() {
    let row = "rank = 1\ntp = 2\nmoe_kernel = ''\ngpus_used = 2\noutput_tok_s = 9.5\nnodes = 1";
    assert_eq!(parse(row), parse("tp = 2"));
}

#[test]
fn a_cell_changes_one_price_and_keeps_the_others() {
    let mut cell = parse("[price]\nh100 = 2\nb200 = 5\n[vary]\nprice = ['b200=4']").unwrap();
    let axis = cell.vary.remove(0);
    cell.set_varied(&axis, &axis.values[0]).unwrap();
    assert_eq!(Ok(cell), parse("price = 'b200=4,h100=2'"));
}

#[test]
fn paths_start_from_the_file_and_names_stay_names() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name).to_string_lossy().into_owned();
    for name in ["mine", "qwen3-8b", "h100"] {
        std::fs::create_dir(at(name)).unwrap();
    }
    let text = "gpu = 'h100,next.toml'\ntrace = 'hour.csv'\ntables = '/tables'\n\
        [vary]\nmodel = ['mine', 'qwen3-8b', 'org/name']";
    std::fs::write(at("s.toml"), text).unwrap();
    let scenario = Scenario::read(at("s.toml")).unwrap();
    assert_eq!(scenario.gpu, ["h100".into(), at("next.toml")]);
    assert_eq!(scenario.trace, Some(at("hour.csv").into()));
    assert_eq!(scenario.tables, [Path::new("/tables")]);
    assert_eq!(
        scenario.vary[0].values,
        [at("mine"), "qwen3-8b".into(), "org/name".into()]
    );
}

#[test]
fn a_mutated_file_is_refused_or_is_written_as_it_was_read() {
    let samples = [
        EVERY_KEY,
        include_str!("../../configs/plan.toml"),
        include_str!("../../configs/sweep.toml"),
    ];
    let mut accepted = 0;
    fuzz::text(&samples, 600, |text| {
        if let Ok(scenario) = parse(text) {
            accepted += 1;
            let _ = scenario.check_values();
            assert_eq!(parse(&scenario.to_toml()), Ok(scenario));
        }
    });
    assert!(
        accepted > 50,
        "only {accepted} mutations got past the reader"
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_flag_is_refused_or_survives_saving(
        key in proptest::sample::select(Vec::from_iter(Scenario::key_names())),
        text in r#"[0-9]{1,3}(\.\.|[.,:;e-]|[0-9]|ms|s|%|x){0,5}|[a-c'"\\=$\n ,;é0-9]{0,8}"#,
        varied: bool,
    ) {
        let mut scenario = Scenario::new();
        let set = if varied { scenario.set(VARY, &format!("{key}={text}")) } else { scenario.set(key, &text) };
        match set {
            Ok(()) => prop_assert_eq!(parse(&scenario.to_toml()), Ok(scenario)),
            Err(error) => prop_assert!(matches!(error, crate::Error::BadInput(_))),
        }
    }
}
