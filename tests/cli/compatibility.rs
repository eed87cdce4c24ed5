//! What was written against a release keeps working. The fixtures are those of commit 1a457de,
//! the release of every format's version 1, and are never regenerated.

use std::cell::LazyCell;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::command;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
const TRAFFIC: &str = "--isl 500 --osl 100 --concurrency 2";

fn stored(name: &str) -> String {
    std::fs::read_to_string(format!("{FOLDER}/{name}")).unwrap()
}

/// The output of a command that is run among the fixtures. Exit 3 is an answer too.
fn output(arguments: &str) -> String {
    let output = command(arguments).current_dir(FOLDER).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        matches!(output.status.code(), Some(0 | 3)),
        "{arguments}: {stderr}"
    );
    String::from_utf8(output.stdout).unwrap()
}

fn json(arguments: &str) -> Value {
    serde_json::from_str(&output(&format!("{arguments} --format json"))).unwrap()
}

fn first_row(arguments: &str) -> Value {
    let row = json(arguments)["rows"][0].take();
    assert!(row.is_object(), "{arguments}");
    row
}

/// Each command with its space-separated names.
fn listed(name: &str) -> BTreeMap<String, String> {
    serde_json::from_str(&stored(name)).unwrap()
}

/// Whether `now` holds every key of `then`, with the same value.
fn holds(now: &toml::Value, then: &toml::Value) -> bool {
    match (now, then) {
        (toml::Value::Table(now), toml::Value::Table(then)) => then
            .iter()
            .all(|(key, then)| now.get(key).is_some_and(|now| holds(now, then))),
        (toml::Value::Array(now), toml::Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        _ => now == then,
    }
}

fn assert_whole(written_again: &str, name: &str) {
    let [now, then] = [written_again, &stored(name)].map(|text| toml::from_str(text).unwrap());
    assert!(holds(&now, &then), "{name} became\n{written_again}");
}

#[test]
fn every_flag_remains() {
    for (name, flags) in listed("flags.json") {
        let help = output(&format!("{name} --help"));
        let words = Vec::from_iter(help.split([' ', '\n', ',', '[', '=']));
        for flag in flags.split(' ') {
            assert!(words.contains(&flag), "{name} has lost {flag}");
        }
    }
}

#[test]
fn every_json_field_remains() {
    for (arguments, fields) in listed("fields.json") {
        let answer = json(&arguments);
        assert_eq!(answer["schema"], 1);
        // The released winner may have had a prefill pool, and today's may not.
        let disaggregated = LazyCell::new(|| json(&format!("{arguments} --serving disaggregated")));
        for field in fields.split(' ') {
            assert!(
                answer.pointer(field).is_some()
                    || field.contains("prefill_") && disaggregated.pointer(field).is_some(),
                "{arguments} has lost {field}"
            );
        }
    }
}

#[test]
fn scenarios_open_whole() {
    for name in ["scenario.toml", "sweep.toml", "plan.toml"] {
        let scenario = inferplan::Scenario::read(format!("{FOLDER}/{name}")).unwrap();
        assert_whole(&scenario.to_toml(), name);
    }
}

#[test]
fn stored_rows_pin_the_same_deployment() {
    let then = &serde_json::from_str::<Value>(&stored("result.json")).unwrap()["rows"][0];
    let load = format!("planned.toml --concurrency {}", then["concurrency"]);
    for source in ["result.json", "ranked.csv", &load] {
        let now = first_row(&format!("estimate {source}"));
        let keys = "model gpu engine serving tp dp pp ep workers prefill_workers prefill_tp weights \
                    kv attention_kernel max_batch_tokens input_tokens length_floor concurrency";
        for key in keys.split(' ') {
            assert_eq!(now[key], then[key], "{source}: {key}");
        }
    }
}

#[test]
fn models_open_whole() {
    for name in [
        "hybrid-model.toml",
        "sparse-model.toml",
        "windowed-model.toml",
    ] {
        assert_whole(&output(&format!("models import {name}")), name);
    }
}

#[test]
fn a_data_sheet_opens_whole() {
    let sheet: toml::Table = toml::from_str(&stored("gpu.toml")).unwrap();
    let row = first_row("gpus gpu.toml");
    assert_eq!(row["gpu"], "my-gpu");
    let listed =
        "sm memory_gib bandwidth_gb_s bf16_tflops fp8_tflops domain link_gb_s network_gb_s";
    for (key, value) in listed.split(' ').map(|key| (key, &sheet[key])) {
        let number = value
            .as_float()
            .or(value.as_integer().map(|whole| whole as f64));
        assert_eq!(row[key].as_f64(), number, "{key}");
    }
}

#[test]
fn a_pack_holds_the_same_tables() {
    let now = json("tables --tables tables.pack --gpu l40s,h100");
    let own = now["rows"].as_array().unwrap().iter();
    let own = Vec::from_iter(own.filter(|row| row["source"] == "user"));
    let listing = stored("tables-listed.csv");
    let mut then = csv::Reader::from_reader(listing.as_bytes());
    let then = Vec::from_iter(then.deserialize::<BTreeMap<String, String>>());
    assert_eq!(own.len(), then.len());
    for (now, then) in own.into_iter().zip(then) {
        for (key, value) in then.unwrap() {
            assert_eq!(
                now[&key].to_string().replace("null", "").trim_matches('"'),
                value,
                "{key}"
            );
        }
    }
}

#[test]
fn a_calibration_and_parameters_still_apply() {
    let question =
        format!("estimate --model llama-3.3-70b --gpu h200 --engine vllm --weights fp8 {TRAFFIC}");
    let calibrated = first_row(&format!("{question} --calibration calibration.toml"));
    assert_eq!(calibrated["calibrated"], true);
    assert_ne!(
        calibrated["tpot_mean_ms"],
        first_row(&question)["tpot_mean_ms"]
    );
    let run = first_row("validate runs.csv --parameters parameters.toml");
    assert!(run["tpot_mean_ms"].is_number());
}

#[test]
fn a_saved_folder_is_saved_over() {
    let folder = tempfile::tempdir().unwrap();
    for name in [".inferplan-files.toml", "scenario.toml"] {
        std::fs::write(folder.path().join(name), stored(&format!("saved/{name}"))).unwrap();
    }
    let place = folder.path().display();
    output(&format!(
        "estimate --model qwen3-32b --gpu h200 {TRAFFIC} --save '{place}'"
    ));
    let scenario = std::fs::read_to_string(folder.path().join("scenario.toml")).unwrap();
    assert!(scenario.contains("qwen3-32b"));
}
