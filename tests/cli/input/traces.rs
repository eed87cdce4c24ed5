//! Traces as people keep them, and the answer's account of what it read.

use serde_json::Value;

use super::{Folder, SEARCH};
use crate::support::{answer, refusal, rows, run};

const WORKER: &str = "estimate --model qwen3-8b --gpu h100 --engine vllm";

fn json(flags: &str) -> Value {
    serde_json::from_str(&answer(&format!("{WORKER} {flags} --format json"))).unwrap()
}

#[test]
fn the_answer_says_what_was_read() {
    let folder = Folder::new();
    let line =
        |time| format!(r#"{{"timestamp": {time}, "input_length": 400, "output_length": 20}}"#);
    let epoch = folder.write("epoch.jsonl", line(1750000000) + "\n" + &line(1750000010));
    let shown = run(&format!("{WORKER} --trace {epoch}"));
    assert!(
        shown
            .stdout
            .contains("Mooncake JSON: 2 requests over 10.0 s, or 0.100 requests/s")
    );
    assert!(
        shown
            .stderr
            .contains("holds Unix times, and is read as seconds")
    );
    let read = &json(&format!("--trace {epoch}"))["traces"][0];
    assert_eq!(
        (&read["time_unit"], &read["span_s"]),
        (&"s".into(), &10.0.into())
    );
}

#[test]
fn overrides_stay_with_the_row_and_the_launch() {
    let folder = Folder::new();
    let log = folder.write("log.csv", "time,isl,osl\n0,400,20\n500,800,40\n");
    let (saved, planned) = (folder.at("saved"), "launch/rank-1/planned.toml");
    answer(&format!(
        "{WORKER} --trace {log} --trace-time-unit ms --save {saved}"
    ));
    for file in ["ranked.csv", "scenario.toml", planned] {
        assert_eq!(
            rows(&format!("estimate {saved}/{file}"))[0]["request_rate"],
            2,
            "{file}"
        );
    }
    let idle = refusal(&format!("{WORKER} --isl 9 --osl 9 --trace-time-unit ms"));
    assert!(idle.contains("`trace_time_unit` says how to read a `trace`, but there is none"));
}

#[test]
fn lengths_without_times_need_a_load() {
    let folder = Folder::new();
    let lengths = folder.write("lengths.csv", "isl,osl\n400,20\n800,40\n600,30\n");
    assert!(refusal(&format!("{WORKER} --trace {lengths}")).contains("has no column of times"));
    for load in ["--concurrency 2", "--request-rate 2"] {
        let row = &json(&format!("--trace {lengths} {load}"))["rows"][0];
        let per_request =
            row["output_tok_s"].as_f64().unwrap() / row["requests_per_s"].as_f64().unwrap();
        assert!((per_request - 30.0).abs() < 1.0, "{per_request}");
    }
}

#[test]
fn small_blocks_do_not_pass_for_large_ones() {
    let folder = Folder::new();
    let line = |id: u32| {
        let hashes = Vec::from_iter((0..8).chain(1000 * id..1000 * id + 248));
        format!(
            "{{\"chat_id\": {id}, \"parent_chat_id\": -1, \"timestamp\": {id}0, \"input_length\": 4096, \
             \"output_length\": 9, \"hash_ids\": {hashes:?}}}\n"
        )
    };
    let hashed = folder.write("bailian.jsonl", String::from_iter((1..4).map(line)));
    let plain = folder.write(
        "plain.csv",
        "time,isl,osl\n0,4096,9\n10,4096,9\n20,4096,9\n",
    );
    let [hashed, plain] = [hashed, plain].map(|trace| {
        let row = &json(&format!("--trace {trace} --requests 3"))["rows"][0];
        row["ttft_p50_ms"].as_f64().unwrap()
    });
    assert!((0.9..1.0).contains(&(hashed / plain)), "{hashed} {plain}");
}

#[test]
fn a_row_of_units_does_not_shift_the_ranks() {
    let folder = Folder::new();
    let ranked = answer(&format!("recommend {SEARCH} --top 2 --format csv"));
    let (header, body) = ranked.split_once('\n').unwrap();
    let unit = |name: &str| if name.ends_with("_ms") { "ms" } else { "" };
    let units = Vec::from_iter(header.split(',').map(unit)).join(",");
    let with_units = folder.write("units.csv", format!("{header}\n{units}\n{body}"));
    let clean = folder.write("clean.csv", &ranked);
    let second = |file: &str| rows(&format!("estimate {file} --row 2"));
    assert_eq!(second(&with_units), second(&clean));
}
