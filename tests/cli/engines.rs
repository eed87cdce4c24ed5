//! Engine rules and launch files, through the binary.

use crate::support::{answer, refusal, rows, run};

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

#[test]
fn engine_version_picks_a_release_and_every_row_names_one() {
    let question = "--model qwen3-8b --gpu h100 --isl 1000 --osl 100 --concurrency 4";
    for (flags, named, entry_point, warning) in [
        ("", "1.0.1", "sglang serve", ""),
        ("--engine-version 0.5.14", "0.5.14", "python -m", ""),
        (
            "--engine-version v0.5.9",
            "v0.5.9",
            "python -m",
            "not a described release",
        ),
        (
            "--engine-version 1.2",
            "1.2",
            "sglang serve",
            "not a described release",
        ),
        (
            "--engine-version nightly",
            "nightly",
            "python -m",
            "not a described release",
        ),
    ] {
        let question = format!("estimate {question} --engine sglang {flags}");
        let row = &rows(&question)[0];
        assert_eq!(row["engine_version"], named);
        assert!(
            row["launch"].as_str().unwrap().starts_with(entry_point),
            "{flags}"
        );
        let stderr = run(&question).stderr;
        assert!(
            stderr.contains(warning) && stderr.is_empty() == warning.is_empty(),
            "{stderr}"
        );
    }
    // SGLang has such a version, which is no reason for silence on vLLM.
    let other = run(&format!(
        "estimate {question} --engine vllm --engine-version 0.5.9"
    ));
    assert!(
        other
            .stderr
            .contains("vLLM 0.5.9 is not a described release")
    );

    let ranked = rows(&format!(
        "recommend {question} --gpus 1 --engine-version 0.24.0"
    ));
    for (engine, version) in [("vllm", "0.24.0"), ("sglang", "1.0.1")] {
        let row = ranked.iter().find(|row| row["engine"] == engine).unwrap();
        assert_eq!(row["engine_version"], version);
    }
}

#[test]
fn a_search_does_not_give_up_the_context_for_a_token_budget() {
    let ranked = rows(
        "recommend --model qwen3.5-397b-a17b --gpu b200 --gpus 8 --engine sglang --isl 4000 \
         --osl 1000 --ttft 2s --tpot 30ms --top 3",
    );
    for row in ranked {
        assert!(row["max_context"].as_u64() >= Some(131_072), "{row}");
    }
}

#[test]
fn a_version_never_goes_to_another_engine() {
    let question = "--model qwen3-8b --gpu h100 --isl 1000 --osl 100 --concurrency 4";
    for (command, expected) in [
        ("estimate --engine-version 0.24.0", "vllm 0.24.0"),
        (
            "estimate --engine sglang --engine-version latest",
            "sglang 1.0.1",
        ),
        (
            "sweep --gpus 1 --vary engine=vllm,sglang --engine-version 0.24.0",
            "vllm 0.24.0, sglang 1.0.1",
        ),
    ] {
        let name = |row: &serde_json::Value| format!("{} {}", row["engine"], row["engine_version"]);
        let named = Vec::from_iter(rows(&format!("{command} {question}")).iter().map(name));
        assert_eq!(named.join(", ").replace('"', ""), expected, "{command}");
    }
    let unknown = run(&format!(
        "recommend {question} --gpus 1 --engine-version 0.11.0"
    ));
    assert!(unknown.stderr.contains("give one `engine`") && !unknown.stdout.contains("0.11.0"));
}

#[test]
fn a_small_prefill_worker_limits_the_context_only_on_request() {
    let question = "recommend --model llama-3.1-70b --gpu h100 --gpus 4 --engine sglang --isl 500 \
                    --osl 500 --ttft 500 --tpot 30 --serving disaggregated --top 1";
    assert!(rows(question)[0]["max_context"].as_u64() >= Some(32_768));
    let short = rows(&format!("{question} --max-context 2048 --prefill-tp 1"));
    assert_eq!(short[0]["max_context"], 2048);
}

#[test]
fn a_sweep_and_its_launch_folders_say_what_a_checkpoint_needs() {
    let folder = tempfile::tempdir().unwrap();
    let printed = run(&format!(
        "sweep --model kimi-k2.5 --gpu b200 --gpus 8 --tp 8 --engine vllm --isl 500 --osl 100 \
         --vary concurrency=1,2 --save '{}'",
        folder.path().display()
    ));
    let script = std::fs::read_to_string(folder.path().join("launch/cell-1/rank-1/serve.sh"));
    for text in [printed.stdout, script.unwrap()] {
        assert!(
            text.replace('-', "_").contains("trust_remote_code"),
            "{text}"
        );
    }
}
