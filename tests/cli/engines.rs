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
    assert_eq!(rows(&again), rows(&question));
}
