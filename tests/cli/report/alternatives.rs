//! What leads an answer, and the alternatives beside it. Each equals the answer to its own question.

use serde_json::Value;

use super::{Saved, unwrapped};
use crate::support::{answer, rows, run};

/// Over PCIe, a pipeline is far faster than TP of the same size.
const PCIE: &str = "--model llama-3.3-70b --gpu l40s --engine vllm --weights bf16 --kv bf16 \
                    --serving aggregated --max-batch-tokens 4096 --isl 4000 --osl 50";
const HYBRID: &str = "--model qwen3.5-35b-a3b --gpu h200 --weights fp8 --kv bf16 \
                      --max-batch-tokens 8192 --isl 2000 --osl 500";

fn json(arguments: &str) -> Value {
    serde_json::from_str(&run(&format!("{arguments} --format json")).stdout).unwrap()
}

fn assert_same(row: &Value, other: &Value) {
    assert!(row.is_object());
    for key in [
        "launch",
        "workers",
        "prefill_workers",
        "concurrency",
        "output_tok_s",
    ] {
        assert_eq!(row[key], other[key], "{key}");
    }
}

#[test]
fn an_unbacked_layout_is_named_but_ranked_only_when_explored() {
    for question in ["recommend --gpus 4", "plan --concurrency 8 --tpot 500ms"] {
        let saved = Saved::new(&format!("{question} {PCIE}"));
        let plain = saved.json();
        assert!(
            plain["rows"]
                .as_array()
                .unwrap()
                .iter()
                .all(|row| row["pp"] == 1)
        );
        for text in [unwrapped(&saved.printed), saved.text("report.html")] {
            assert!(text.contains("needs a benchmark, as pipeline parallelism has only 1"));
        }
        let explored = json(&format!("{question} {PCIE} --explore"));
        assert_same(&plain["explored"], &explored["rows"][0]);
        assert!(explored["explored"].is_null());
        assert!(
            explored["cautions"]
                .to_string()
                .contains("benchmark this layout first")
        );
    }
}

#[test]
fn a_sweep_lists_the_cells_that_an_unbacked_layout_would_win() {
    let saved = Saved::new(&format!("sweep --vary gpus=1,4 {PCIE}"));
    let explored = saved.json()["explored"].as_array().unwrap().clone();
    assert_eq!((explored.len(), &explored[0]["gpus"]), (1, &4.into()));
    assert_same(
        &explored[0],
        &rows(&format!("sweep --vary gpus=4 {PCIE} --explore"))[0],
    );
    assert!(unwrapped(&saved.printed).contains("Another layout would win 1 cell. At gpus 4: "));
}

#[test]
fn an_unbacked_layout_is_searched_when_pinned_or_needed_to_fit() {
    let is_pipelined = |flags: &str| rows(&format!("recommend {flags}"))[0]["pp"] != 1;
    assert!(is_pipelined(&format!("{PCIE} --gpus 4 --pp 1,2")));
    assert!(is_pipelined(&format!("{PCIE} --gpus 4 --tp 2")));
    let mixed = rows(&format!(
        "recommend {HYBRID} --gpus 4 --engine sglang --serving aggregated --tp 4 --ep 2,4"
    ));
    assert!(mixed.iter().any(|row| row["ep"] == 2));
}

#[test]
fn an_infeasible_answer_offers_explore_only_where_that_works() {
    let question = |ttft| format!("recommend {PCIE} --gpus 4 --ttft {ttft}");
    let stuck = json(&question("3s"));
    assert!(stuck["remedy"].as_str().unwrap().contains("--explore"));
    assert_same(
        &stuck["explored"],
        &rows(&format!("{} --explore", question("3s")))[0],
    );
    assert!(
        !json(&question("10ms"))["remedy"]
            .as_str()
            .unwrap()
            .contains("--explore")
    );
}

#[test]
fn a_pipelined_prefill_worker_does_not_hide_a_plain_one() {
    let found = rows(
        "recommend --model qwen3-32b --gpu h100 --gpus 6 --engine sglang --weights fp8 --kv fp8 \
         --isl 8000 --osl 500 --tpot 20 --tp 4 --serving disaggregated --explore",
    );
    let pipelined = Vec::from_iter(found.iter().map(|row| row["prefill_pp"] != 1));
    assert!(
        pipelined.contains(&true) && pipelined.contains(&false),
        "{pipelined:?}"
    );
}

#[test]
fn ninety_percent_sure_and_speculation_are_answers_of_their_own() {
    let question = format!("recommend {HYBRID} --gpus 2 --engine sglang --ttft 1s --tpot 10ms");
    let saved = Saved::new(&question);
    let (found, text) = (saved.json(), unwrapped(&saved.printed));
    assert_same(
        &found["confident"],
        &rows(&format!("{question} --confidence 0.9"))[0],
    );

    let best = json(&format!("{question} --accept-rate typical"));
    let tokens = |row: &Value| row["output_tok_s"].as_f64().unwrap();
    let gained = tokens(&found["speculative"]);
    assert!(tokens(&found["rows"][0]) < gained && gained <= tokens(&best["rows"][0]));
    assert!(best["speculative"].is_null());

    let (top, _) = text.split_once(" Ranking ").unwrap();
    assert!(
        top.contains("90% sure") && top.contains("assuming 76% acceptance"),
        "{top}"
    );
}

#[test]
fn a_disaggregated_winner_comes_with_the_best_single_pool() {
    // Prefill in the same pool stalls decoding past this target at all but the lightest loads.
    let keys = "--model qwen3-32b --gpu h100 --engine sglang --weights fp8 --kv fp8 --tp 2 \
                --max-batch-tokens 8192 --isl 8000 --osl 200 --tpot 14ms";
    for question in ["recommend --gpus 8", "plan --concurrency 200"] {
        let saved = Saved::new(&format!("{question} {keys}"));
        let found = saved.json();
        assert_eq!(found["rows"][0]["serving"], "disaggregated");
        let single = rows(&format!("{question} {keys} --serving aggregated"));
        assert_same(&found["other_serving"], &single[0]);
        assert!(
            saved
                .printed
                .split("\nRanking\n")
                .next()
                .unwrap()
                .contains("\nSingle pool ")
        );
    }
}

#[test]
fn a_caution_names_the_engine_that_no_run_has_with_this_model() {
    let cautions = |engine| {
        json(&format!(
            "estimate {HYBRID} --concurrency 128 --engine {engine}"
        ))["cautions"]
            .to_string()
    };
    assert!(cautions("vllm").contains("gated delta net on vLLM"));
    assert!(!cautions("sglang").contains("gated delta net"));
}

#[test]
fn one_token_answers_have_no_tpot_and_name_the_front_end() {
    let saved = Saved::new(
        "recommend --model qwen3.5-0.8b --gpu b200 --gpus 1 --engine sglang --weights bf16 \
         --isl 256 --osl 1 --ttft 200ms",
    );
    let row = saved.json()["rows"][0].as_object().unwrap().clone();
    assert!(
        row.iter()
            .all(|(key, value)| !key.starts_with("tpot") || value.is_null())
    );
    let (text, _) = saved.printed.split_once("\nLaunch\n").unwrap();
    assert!(
        text.contains("front end limits it") && text.contains("mean TTFT, ms"),
        "{text}"
    );
    assert!(
        !text.contains("TPOT of") && !text.contains("0.000"),
        "{text}"
    );
}

#[test]
fn rows_that_a_calibration_does_not_cover_are_marked() {
    let folder = tempfile::tempdir().unwrap();
    let at = folder.path().display();
    let runs = "model,gpu,engine,weights,input_tokens,output_tokens,concurrency,tpot_mean_ms\n\
                qwen3-8b,h100,vllm,bf16,1000,100,8,11\n";
    std::fs::write(folder.path().join("runs.csv"), runs).unwrap();
    answer(&format!("calibrate {at}/runs.csv --out {at}/mine.toml"));
    for question in ["recommend", "sweep --vary weights=bf16,fp8"] {
        let text = answer(&format!(
            "{question} --model qwen3-8b --gpu h100 --gpus 1 --engine vllm --kv bf16 --isl 1000 \
             --osl 100 --tpot 30 --calibration {at}/mine.toml"
        ));
        assert!(
            text.contains(" fp8/bf16† ") && text.contains(" bf16/bf16 "),
            "{text}"
        );
        assert!(unwrapped(&text).contains("† marks what the calibration covers only by"));
    }
}
