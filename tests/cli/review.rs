//! `review`, from a pasted command to the ranked changes.

use std::path::Path;

use serde_json::Value;

use crate::support::{answer, refusal, rows, run};

const SLOW: &str = "vllm serve Qwen/Qwen3-8B --max-num-seqs 8 --enforce-eager";
const TRAFFIC: &str = "--gpu h100 --input-tokens 1000 --output-tokens 200";
const SCRAPES: &str = "tests/fixtures/review/before.prom,tests/fixtures/review/after.prom";

fn json(arguments: &str) -> Value {
    serde_json::from_str(&answer(&format!("review {arguments} --format json"))).unwrap()
}

fn number(row: &Value, column: &str) -> f64 {
    row[column].as_f64().unwrap_or_else(|| panic!("{column}"))
}

fn all_text(folder: &Path) -> String {
    let read = |entry: std::io::Result<std::fs::DirEntry>| match entry.unwrap().path() {
        inner if inner.is_dir() => all_text(&inner),
        file => std::fs::read_to_string(file).unwrap(),
    };
    folder.read_dir().unwrap().map(read).collect()
}

#[test]
fn a_low_running_limit_is_found_and_no_output_has_the_key() {
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("saved");
    let run = run(&format!(
        "review --command 'HF_TOKEN=hunter2x {SLOW} --api-key hunter2y' {TRAFFIC} --tpot 20ms \
         --engine vllm --save {}",
        saved.display()
    ));
    assert_eq!(run.status, 0, "{}", run.stderr);
    assert!(!(all_text(&saved) + &run.stdout + &run.stderr).contains("hunter2"));
    insta::assert_snapshot!(run.stdout);

    let result = saved.join("result.json");
    let found: Value = serde_json::from_slice(&std::fs::read(&result).unwrap()).unwrap();
    assert_eq!(
        found["not_modelled"],
        serde_json::json!(["--enforce-eager"])
    );
    let changes = found["rows"].as_array().unwrap();
    assert!(changes.is_sorted_by_key(|row| -number(row, "gain")));
    for row in changes {
        assert!(row["launch"].as_str().unwrap().contains("--api-key"));
    }
    let raised = changes.iter().position(|row| {
        let edit = row["edit"].as_str().unwrap_or_default();
        edit.starts_with("--max-num-seqs")
    });
    let (place, row) = raised.map(|place| (place, &changes[place])).unwrap();
    assert!(number(row, "gain") > 1.0 && number(row, "tpot_mean_ms") <= 20.0);
    assert_eq!(row["may_cost_quality"], false);
    let again = rows(&format!(
        "estimate {} --row {}",
        result.display(),
        place + 1
    ));
    assert_eq!(again[0]["output_tok_s"], row["output_tok_s"]);
}

#[test]
fn without_targets_todays_latency_is_held() {
    let found = json(&format!(
        "--command 'sglang serve --model-path Qwen/Qwen3-8B' {TRAFFIC} --concurrency 16 --engine sglang"
    ));
    let (current, changes) = (&found["current"], found["rows"].as_array().unwrap());
    assert!(changes.iter().any(|row| row["may_cost_quality"] == true));
    for row in changes {
        for latency in ["ttft_mean_ms", "tpot_mean_ms"] {
            assert!(number(row, latency) <= number(current, latency) * 1.002);
        }
        let gain = number(row, "output_tok_s") / number(&found["baseline"], "output_tok_s") - 1.0;
        assert!((gain - number(row, "gain")).abs() < 1e-3);
        assert_eq!(row["gpus_used"], 1);
    }
}

#[test]
fn scrapes_give_the_traffic_and_calibrate_the_prediction() {
    let found = json(&format!(
        "--command 'vllm serve Qwen/Qwen3-8B' --gpu h100 --metrics {SCRAPES} --interval 1m --method steady"
    ));
    let current = &found["current"];
    let traffic = [
        "input_tokens",
        "output_tokens",
        "shared_prefix_tokens",
        "request_rate",
    ];
    assert_eq!(
        traffic.map(|key| number(current, key)),
        [1e3, 200.0, 250.0, 10.0]
    );
    assert_eq!(number(&found["observed"], "tpot_mean_ms"), 11.0);
    let error = |row: &Value| (number(row, "tpot_mean_ms") / 11.0 - 1.0).abs();
    assert!(error(current) < error(&found["predicted"]).min(0.05));
    assert_eq!(current["calibrated"], true);
}

#[test]
fn pools_on_two_types_of_gpu_stay_on_them() {
    let worker = "sglang serve --model-path Qwen/Qwen3-8B --disaggregation-mode";
    let found = json(&format!(
        "--command '{worker} decode' --command '{worker} prefill' --gpu h200 --prefill-gpu h100 \
         --input-tokens 1000 --output-tokens 200 --tpot 20ms --engine sglang"
    ));
    let changes = found["rows"].as_array().unwrap();
    assert!(changes.iter().any(|row| row["edit"].is_null()));
    for row in changes {
        assert_eq!([&row["gpu"], &row["prefill_gpu"]], ["h200", "h100"]);
        assert_eq!(row["gpus_used"], 2);
    }
}

#[test]
fn scrapes_of_another_server_are_doubted() {
    let found = json(&format!(
        "--command 'vllm serve meta-llama/Llama-3.1-8B-Instruct' --gpu h100 \
         --metrics {SCRAPES} --interval 1m --method steady --engine vllm"
    ));
    assert!(found["notes"].to_string().contains("`model_name`"));
}

#[test]
fn what_is_missing_is_named() {
    for (arguments, cause) in [
        (TRAFFIC.to_owned(), "`command` is missing"),
        (format!("--command serve.sh {TRAFFIC}"), "neither a file"),
        (format!("--command '{SLOW}'"), "`gpu` is missing"),
        (format!("--command '{SLOW}' --gpu h100"), "`input_tokens`"),
        (
            format!("--command '{SLOW}' --gpu h100 --metrics {SCRAPES}"),
            "`interval` is missing",
        ),
    ] {
        let message = refusal(&format!("review {arguments}"));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_command_that_cannot_fit_is_an_answer() {
    let command = "vllm serve deepseek-ai/DeepSeek-R1";
    let run = run(&format!("review --command '{command}' {TRAFFIC}"));
    assert_eq!(run.status, 3, "{}", run.stderr);
}
