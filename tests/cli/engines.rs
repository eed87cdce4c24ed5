//! Engine rules and launch files, through the binary.

use crate::support::{answer, refusal, rows};

const TRAFFIC: &str = "--input-tokens 2000 --output-tokens 500 --concurrency 16";

#[test]
fn an_illegal_layout_is_refused_with_its_rule() {
    let message = refusal(&format!(
        "estimate --model deepseek-v3 --gpu b200 --engine vllm --tp 8 --ep 4 {TRAFFIC}"
    ));
    assert!(
        message.contains("vLLM does not mix EP with expert TP"),
        "{message}"
    );
}

#[test]
fn the_command_loads_the_checkpoint_of_the_weight_type() {
    let rows = rows(&format!(
        "estimate --model llama-3.3-70b --gpu b200 --engine vllm --weights nvfp4 {TRAFFIC}"
    ));
    let command = rows[0]["launch"].as_str().unwrap();
    assert!(
        command.starts_with("vllm serve nvidia/Llama-3.3-70B-Instruct-FP4 "),
        "{command}"
    );
}

#[test]
fn a_launch_folders_scenario_gives_its_row_again() {
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().display();
    let question = format!(
        "estimate --model qwen3-8b --gpu h100 --engine sglang --prefill-tp 2 \
         --attention-kernel triton --length-floor 0.8 {TRAFFIC}"
    );
    answer(&format!("{question} --save {saved}"));
    let again = format!("estimate {saved}/launch/rank-1/planned.toml --concurrency 16");
    assert_eq!(rows(&again), rows(&format!("{question} --max-running 16")));
}

#[test]
fn a_launch_folder_carries_its_trace_and_the_page_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let (log, saved) = (folder.path().join("log.csv"), folder.path().join("saved"));
    std::fs::write(
        &log,
        "arrival_s,input_tokens,output_tokens\n0,900,50\n1,700,50\n",
    )
    .unwrap();
    let (trace, out) = (log.display(), saved.display());
    answer(&format!(
        "estimate --model qwen3-8b --gpu h100 --engine vllm --trace {trace} --request-rate 4 --save {out}"
    ));
    std::fs::remove_file(&log).unwrap();
    assert_eq!(
        rows(&format!("estimate {out}/launch/rank-1/planned.toml"))[0]["request_rate"],
        4
    );
    let page = std::fs::read_to_string(saved.join("report.html")).unwrap();
    assert!(!page.contains("input_length"));
}
