//! Traffic and scheduling, from the command line.

use serde_json::Value;

use crate::support::{refusal, rows};

const WORKER: &str = "estimate --model qwen3-8b --gpu h100";

fn estimate(flags: &str) -> Value {
    rows(&format!("{WORKER} {flags}")).remove(0)
}

fn figure(row: &Value, name: &str) -> f64 {
    row[name]
        .as_f64()
        .unwrap_or_else(|| panic!("no {name} in {row}"))
}

fn trace(text: &str) -> (tempfile::NamedTempFile, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let flag = format!("--engine vllm --trace '{}'", file.path().display());
    (file, flag)
}

#[test]
fn the_two_methods_agree_on_real_step_costs() {
    for engine in ["sglang", "vllm", "trtllm"] {
        for length in ["", "--requests 640"] {
            let flags = format!(
                "--engine {engine} --isl 2000 --osl 500 --length-floor 0.8 --concurrency 64 {length}"
            );
            let [steady, simulated] = ["steady", "simulate"]
                .map(|method| estimate(&format!("{flags} --method {method}")));
            for (name, tolerance) in [
                ("tpot_mean_ms", 0.05),
                ("output_tok_s", 0.05),
                ("ttft_mean_ms", 0.15),
            ] {
                let ratio = figure(&steady, name) / figure(&simulated, name);
                assert!(
                    (ratio - 1.0).abs() < tolerance,
                    "{flags}: {name} is {ratio} of the simulation's"
                );
            }
        }
    }
}

#[test]
fn the_solver_sees_convoys_of_long_prompts_with_short_answers() {
    let [steady, simulated] = ["steady", "simulate"].map(|method| {
        let row = rows(&format!(
            "estimate --model qwen3-8b --gpu b200 --engine trtllm --weights fp8 --kv fp8 --isl 8000 \
             --osl 16 --max-batch-tokens 32768 --concurrency 16 --method {method}"
        ));
        figure(&row[0], "ttft_mean_ms")
    });
    assert!(
        (steady / simulated - 1.0).abs() < 0.15,
        "{steady} ms solved, {simulated} ms simulated"
    );
}

#[test]
fn each_setting_has_its_effect() {
    let with = |flags: &str| {
        estimate(&format!(
            "--engine sglang --isl 2000 --osl 200 --request-rate 5 --requests 600 {flags}"
        ))
    };
    let plain = with("");
    for (flags, name, rises) in [
        ("--recv-interval 30", "ttft_mean_ms", true),
        ("--stream-interval 30", "tpot_mean_ms", false),
        ("--burstiness 0.2", "ttft_p99_ms", true),
        ("--shared-prefix-tokens 1500", "ttft_mean_ms", false),
        ("--max-running 16", "ttft_p99_ms", true),
    ] {
        let change = figure(&with(flags), name) - figure(&plain, name);
        assert!(
            if rises { change > 0.0 } else { change < 0.0 },
            "{flags} moves {name} by {change}"
        );
    }
}

#[test]
fn an_overloaded_deployment_has_no_latency() {
    let row = estimate("--engine vllm --isl 2000 --osl 200 --request-rate 500");
    assert_eq!(
        (&row["overloaded"], &row["ttft_mean_ms"]),
        (&Value::Bool(true), &Value::Null)
    );
    assert!(figure(&row, "requests_per_s") < 50.0);
}

#[test]
fn a_trace_is_replayed_at_its_own_rate_or_another() {
    let (_file, flag) = trace(
        "TIMESTAMP,ContextTokens,GeneratedTokens\n\
         2024-01-01 10:00:00.0,3000,100\n2024-01-01 10:00:00.1,1000,300\n2024-01-01 10:00:04.0,2000,200\n",
    );
    let (own, faster) = (
        estimate(&flag),
        estimate(&format!("{flag} --request-rate 5")),
    );
    assert_eq!(
        (
            figure(&own, "output_tok_s"),
            figure(&faster, "output_tok_s")
        ),
        (100.0, 1000.0)
    );
    assert!(figure(&faster, "tpot_mean_ms") > figure(&own, "tpot_mean_ms"));
}

#[test]
fn prefix_hashes_shorten_prefill() {
    let ttft = |last_hashes: &str| {
        let line = |time, hashes| {
            format!(
                "{{\"timestamp\": {time}, \"input_length\": 4000, \"output_length\": 20, \"hash_ids\": [{hashes}]}}\n"
            )
        };
        let (_file, flag) = trace(&(line(0, "1,2,3,4,5,6,7,8") + &line(5000, last_hashes)));
        figure(&estimate(&format!("{flag} --requests 2")), "ttft_mean_ms")
    };
    assert!(ttft("1,2,3,4,5,6,7,9") < 0.8 * ttft("11,12,13,14,15,16,17,18"));
}

#[test]
fn a_broken_trace_is_refused_with_its_line() {
    let (_file, flag) = trace("arrival_s,input_tokens,output_tokens\n0,10,10\n1,ten,10\n");
    let message = refusal(&format!("{WORKER} {flag}"));
    assert!(
        message.contains("line 3, column `input_tokens`: `ten` is not a number"),
        "{message}"
    );
}

#[test]
fn a_cache_crosses_the_network_once_the_fleet_outgrows_a_node() {
    let ttft = |workers: u32, network: f64| {
        let flags = format!(
            "--engine vllm --isl 8000 --osl 100 --prefill-workers 1 --workers {workers} \
             --concurrency 1 --method simulate --gpu-network-gb-s {network}"
        );
        figure(&estimate(&flags), "ttft_mean_ms")
    };
    assert_eq!(ttft(7, 1.0), ttft(7, 50.0));
    // 8,000 tokens of 144 KiB take 1.18 s at 1 GB/s, and 24 ms at 50.
    let added = ttft(8, 1.0) - ttft(8, 50.0);
    assert!((1100.0..1300.0).contains(&added), "{added}");
}

#[test]
fn sglang_graphs_the_prefills_of_a_plain_worker_alone() {
    let ttft = |layout: &str| {
        let flags = format!("--engine sglang --isl 128 --osl 10 --concurrency 1 {layout}");
        figure(&estimate(&flags), "ttft_mean_ms")
    };
    assert!(ttft("") < 30.0);
    assert!(ttft("--pp 2") > 60.0);
}

#[test]
fn a_prefix_that_a_whole_trace_shares_saves_memory() {
    let log = String::from_iter((0..50).map(|at| format!("{at},8000,100,7000\n")));
    let (_file, by_trace) = trace(&format!(
        "arrival_s,input_tokens,output_tokens,shared_prefix_tokens\n{log}"
    ));
    let by_flags = "--engine vllm --isl 8000 --osl 100 --shared-prefix-tokens 7000";
    let [traced, flagged] = [by_trace.as_str(), by_flags]
        .map(|traffic| estimate(&format!("{traffic} --concurrency 150 --method steady")));
    assert_eq!(traced["ttft_mean_ms"], flagged["ttft_mean_ms"]);
}

#[test]
fn a_mooncake_trace_as_csv_must_name_the_unit_of_its_times() {
    let log = "input_length,output_length\n0,100,10\n500,100,10\n";
    let (_file, flag) = trace(&format!("timestamp,{log}"));
    assert!(refusal(&format!("{WORKER} {flag}")).contains("`arrival_ms` or `arrival_s`"));
    let (_file, flag) = trace(&format!("arrival_ms,{log}"));
    assert_eq!(estimate(&flag)["request_rate"], 2);
}

#[test]
fn a_row_holds_the_percentile_that_was_judged() {
    let row = estimate("--engine vllm --isl 1000 --osl 100 --request-rate 10 --percentile 95");
    let judged = figure(&row, "ttft_percentile_ms");
    assert!(figure(&row, "ttft_p90_ms") < judged && judged < figure(&row, "ttft_p99_ms"));
}
