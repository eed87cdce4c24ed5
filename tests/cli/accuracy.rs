//! `validate`, `calibrate` and `fit`.

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{answer, refusal, rows, run};

const BENCHMARKS: &str = "tests/fixtures/benchmarks";
const LLAMA: &str = "--model llama-3.1-8b --gpu h100 --engine vllm";
const RUNS: &str = "\
id,model,gpu,engine,tp,input_tokens,output_tokens,concurrency,requests,ttft_mean_ms,tpot_mean_ms,by
a,llama-3.1-8b,h100,vllm,1,1000,100,2,20,70,9.4,=me
b,llama-3.1-8b,h100,vllm,1,1000,100,8,40,140,11.2,
c,llama-3.1-8b,h100,vllm,1,1000,100,32,160,300,19,
d,llama-3.1-8b,h200,vllm,1,1000,100,8,40,130,8.5,
blank,llama-3.1-8b,h100,vllm,2,1000,100,8,40,,,
unknown,no-such-model,h100,vllm,1,1000,100,8,40,100,9,
illegal,llama-3.1-8b,h100,sglang,3,1000,100,8,40,100,6,
";

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn file(&self, name: &str, text: &str) -> String {
        std::fs::write(self.path(name), text).unwrap();
        self.path(name)
    }
}

fn number(row: &Value, key: &str) -> f64 {
    row[key]
        .as_f64()
        .unwrap_or_else(|| panic!("no {key} in {row}"))
}

#[test]
fn validate_gives_every_run_a_row() {
    let folder = Folder::new();
    let found = rows(&format!("validate {}", folder.file("runs.csv", RUNS)));
    let [first, _, _, _, blank, unknown, illegal] = &found[..] else {
        panic!("{found:?}");
    };
    assert_eq!(first["by"], "=me");
    for row in [first, blank, illegal] {
        let tpot = number(row, "predicted_tpot_mean_ms");
        assert!(number(row, "predicted_tpot_low_ms") < tpot);
        assert!(tpot < number(row, "predicted_tpot_high_ms"));
    }
    assert!(unknown["predicted_tpot_mean_ms"].is_null());
    assert!(
        unknown["reason"]
            .as_str()
            .unwrap()
            .contains("no-such-model")
    );
    assert!(illegal["warning"].is_string() && first["warning"].is_null());
}

#[test]
fn a_prediction_is_that_of_estimate_whatever_was_measured() {
    let folder = Folder::new();
    let predicted = |runs: &str, flags: &str| {
        let path = folder.file("runs.csv", runs);
        number(
            &rows(&format!("validate {path} {flags}"))[0],
            "predicted_ttft_mean_ms",
        )
    };
    let traffic = "--isl 1000 --osl 100 --concurrency 2 --requests 20";
    let estimated = |flags: &str| {
        number(
            &rows(&format!("estimate {LLAMA} {traffic} {flags}"))[0],
            "ttft_mean_ms",
        )
    };
    assert_eq!(predicted(RUNS, ""), estimated(""));
    assert_eq!(
        predicted(&RUNS.replace("70,9.4", "700,94"), ""),
        estimated("")
    );
    assert_eq!(
        predicted(RUNS, "--method steady"),
        estimated("--method steady")
    );
}

#[test]
fn validate_reads_its_own_csv_again() {
    let folder = Folder::new();
    let plain = RUNS.replace("=me", "me");
    let once = answer(&format!(
        "validate {} --format csv",
        folder.file("runs.csv", &plain)
    ));
    assert!(once.starts_with(plain.lines().next().unwrap()));
    let twice = answer(&format!(
        "validate {} --format csv",
        folder.file("once.csv", &once)
    ));
    assert_eq!(once, twice);
}

#[test]
fn validate_sums_up_for_the_terminal() {
    let folder = Folder::new();
    let shown = run(&format!("validate {}", folder.file("runs.csv", RUNS)));
    for part in [
        "Predicted 6 of 7 runs",
        "h200",
        "sglang",
        "Worst runs",
        "measured tpot_mean_ms",
    ] {
        assert!(shown.stdout.contains(part), "{part}: {}", shown.stdout);
    }
    assert!(
        shown.stderr.contains("unknown: not predicted"),
        "{}",
        shown.stderr
    );
}

#[test]
fn bad_input_is_refused_and_loses_no_file() {
    let folder = Folder::new();
    let runs = folder.file("runs.csv", RUNS);
    let header = folder.file("header.csv", RUNS.lines().next().unwrap());
    let unmeasured = folder.file("none.csv", "isl,osl,concurrency\n10,10,1\n");
    let out = folder.path("out.toml");
    for (arguments, cause) in [
        (format!("validate {header}"), "holds no runs"),
        (
            format!("validate {BENCHMARKS}/vllm.json"),
            "no run gives `gpu`",
        ),
        (
            format!("validate {runs} --calibration {runs}"),
            "runs.csv: line 1",
        ),
        (format!("calibrate {runs} --out {runs}"), "would be lost"),
        (
            format!("calibrate {unmeasured} {LLAMA} --out {out}"),
            "no run can be used",
        ),
        (format!("fit {runs} --write"), "--parameters"),
    ] {
        let message = refusal(&arguments);
        assert!(message.contains(cause), "{arguments}: {message}");
    }
    assert_eq!(std::fs::read_to_string(runs).unwrap(), RUNS);
    assert!(!std::fs::exists(out).unwrap());
}

#[test]
fn calibrate_reports_the_error_that_validate_then_finds() {
    let folder = Folder::new();
    let first_group = Vec::from_iter(RUNS.lines().take(4)).join("\n");
    let (runs, out) = (
        folder.file("runs.csv", &first_group),
        folder.path("out.toml"),
    );
    let tpot = rows(&format!("calibrate {runs} --out {out}")).remove(0);
    assert_eq!(tpot["measurement"], "tpot_mean_ms");
    assert!(
        number(&tpot, "error_after") < number(&tpot, "error_before") / 2.0,
        "{tpot}"
    );

    let validated = answer(&format!(
        "validate {runs} --calibration {out} --format json"
    ));
    let validated: Value = serde_json::from_str(&validated).unwrap();
    assert_eq!(
        validated["summary"]["tpot_mean_ms"]["mean_error"],
        tpot["error_after"]
    );

    let estimate = format!("estimate --isl 500 --osl 50 --concurrency 4 --calibration {out}");
    assert!(answer(&format!("{estimate} {LLAMA}")).contains("Calibrated on 3 runs"));
    assert!(
        answer(&format!("{estimate} {}", LLAMA.replace("h100", "h200"))).contains("Not calibrated")
    );
}

#[test]
fn calibrate_reads_each_benchmark_tool() {
    let folder = Folder::new();
    let scenario = folder.file(
        "s.toml",
        "model = 'llama-3.1-8b'\ngpu = 'h100'\nengine = 'vllm'",
    );
    let files =
        ["vllm.json", "sglang.jsonl", "aiperf.json"].map(|name| format!("{BENCHMARKS}/{name}"));
    let (files, out) = (files.join(" "), folder.path("out.toml"));
    answer(&format!(
        "calibrate {files} --scenario {scenario} --out {out}"
    ));
    assert!(std::fs::read_to_string(out).unwrap().contains("runs = 4"));
}

#[test]
fn fit_writes_parameters_ranges_and_left_out_predictions() {
    let folder = Folder::new();
    let shipped = std::fs::read_to_string("data/parameters.toml").unwrap();
    let parameters = folder.file("parameters.toml", &shipped);
    let mut runs = "model,gpu,engine,isl,osl,concurrency,ttft_mean_ms,tpot_mean_ms\n".to_owned();
    for (gpu, tpot) in [("h100", 9), ("h200", 8)] {
        for users in 1..=5 {
            runs += &format!(
                "llama-3.1-8b,{gpu},vllm,1000,100,{users},{},{tpot}.{users}\n",
                70 + users
            );
        }
    }
    let (runs, left_out) = (folder.file("runs.csv", &runs), folder.path("left-out.csv"));
    let error = |flags: &str| {
        let json = answer(&format!("validate {runs} {flags} --format json"));
        number(
            &serde_json::from_str::<Value>(&json).unwrap()["summary"]["tpot_mean_ms"],
            "mean_error",
        )
    };
    let shown = answer(&format!(
        "fit {runs} --set shipped --parameters {parameters} --write --left-out {left_out}"
    ));
    assert!(shown.contains("each of 2 groups"), "{shown}");
    assert!(error(&format!("--parameters {parameters}")) < error("") / 2.0);
    assert_eq!(
        std::fs::read_to_string(left_out).unwrap().lines().count(),
        11
    );
    assert!(
        std::fs::read_to_string(folder.path("ranges.toml"))
            .unwrap()
            .contains("[unseen.tpot]")
    );
}

#[test]
fn a_finite_run_past_capacity_gets_latencies() {
    let folder = Folder::new();
    let runs =
        "input_tokens,output_tokens,request_rate,requests\n1000,200,500,100\n1000,200,500,1000\n";
    let found = rows(&format!(
        "validate {} {LLAMA}",
        folder.file("runs.csv", runs)
    ));
    let [few, many] = [0, 1].map(|run| number(&found[run], "predicted_ttft_mean_ms"));
    assert!(many > 5.0 * few, "{few} and {many}");
}

#[test]
fn latencies_in_seconds_give_no_calibration() {
    let folder = Folder::new();
    let runs =
        "input_tokens,output_tokens,concurrency,tpot_mean_ms\n1000,100,2,0.009\n1000,100,8,0.011\n";
    let (runs, out) = (
        folder.file("runs.csv", runs),
        folder.path("calibration.toml"),
    );
    let message = refusal(&format!("calibrate {runs} {LLAMA} --out {out}"));
    assert!(
        message.contains("tpot_mean_ms is over 10 times"),
        "{message}"
    );
    assert!(!std::path::Path::new(&out).exists());
}

#[test]
fn a_ranking_says_which_rows_are_calibrated() {
    let folder = Folder::new();
    let (runs, out) = (
        folder.file("runs.csv", RUNS),
        folder.path("calibration.toml"),
    );
    answer(&format!("calibrate {runs} --out {out}"));
    let question = format!(
        "recommend --model llama-3.1-8b --gpu h100 --gpus 1 --engine vllm --isl 1000 --osl 100 \
         --tpot 20 --calibration {out}"
    );
    for row in rows(&question) {
        assert_eq!(row["calibrated"], row["weights"] == "bf16");
        assert_eq!(
            row["calibrated_on_weights"] == "bf16",
            row["weights"] != "bf16"
        );
    }
    assert!(answer(&question).contains("† marks"));
    assert!(answer(&question.replace(" --engine vllm", " --top 30")).contains("does not cover"));
}

#[test]
fn a_calibration_passes_to_other_weights_with_a_wider_range() {
    let folder = Folder::new();
    let (runs, out) = (folder.file("runs.csv", RUNS), folder.path("out.toml"));
    answer(&format!("calibrate {runs} --out {out}"));
    let at = |flags: &str| {
        let row = &rows(&format!(
            "estimate {LLAMA} --isl 1000 --osl 100 --concurrency 8 {flags}"
        ))[0];
        let width = number(row, "tpot_high_ms") / number(row, "tpot_low_ms");
        (number(row, "tpot_mean_ms"), width)
    };
    let passed = at(&format!("--weights fp8 --calibration {out}"));
    assert!(
        passed.0 > at("--weights fp8").0 * 1.05,
        "the runs were slower than predicted"
    );
    assert!(passed.1 > at(&format!("--weights bf16 --calibration {out}")).1);
}

#[test]
fn a_fleet_near_capacity_is_unsure_however_loose_its_targets() {
    let at = |rate: f64| {
        let flags = "--isl 2000 --osl 50 --ttft 600s --tpot 10s";
        rows(&format!("estimate {LLAMA} {flags} --request-rate {rate}")).remove(0)
    };
    let capacity = number(&at(1000.0), "requests_per_s");
    assert!(number(&at(capacity * 0.95), "meet_probability") < 0.85);
    assert!(number(&at(capacity * 0.5), "meet_probability") > 0.98);
}
