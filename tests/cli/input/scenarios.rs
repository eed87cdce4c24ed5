//! Scenario files, flags over them, and rows read back.

use serde_json::Value;

use super::{Folder, ONE, SEARCH};
use crate::support::{answer, rows, run};

const FILE: &str = "model = \"qwen3-8b\"\ngpu = \"h100\"\nengine = \"vllm\"\n\
    input_tokens = 1000\noutput_tokens = 200\nconcurrency = 8\n";

#[test]
fn every_shipped_scenario_answers_the_command_in_its_header() {
    let mut count = 0;
    for entry in std::fs::read_dir("configs").unwrap() {
        let path = entry.unwrap().path();
        // The fleet takes too long unoptimised; src/fleet/tests.rs reads it.
        if path.to_str().unwrap().contains("fleet") {
            continue;
        }
        let text = std::fs::read_to_string(&path).unwrap();
        let command = text
            .lines()
            .find_map(|line| line.strip_prefix("#   inferplan "))
            .unwrap();
        assert!(command.ends_with(path.to_str().unwrap()));
        let top = if command.starts_with("estimate") {
            ""
        } else {
            "--top 1"
        };
        for row in rows(&format!("{command} {top}")) {
            assert!(
                row["output_tok_s"].as_f64().is_some_and(|rate| rate > 0.0),
                "{command}: {row}"
            );
        }
        count += 1;
    }
    assert_eq!(count, 6);
}

#[test]
fn a_file_gives_the_answer_of_its_flags_however_it_was_saved() {
    let expected = answer(&format!("estimate {ONE} --format json"));
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let folder = Folder::new();
    for bytes in [
        FILE.into(),
        format!("\u{feff}{}", FILE.replace('\n', "\r\n")).into_bytes(),
        utf16(&format!("\u{feff}{FILE}")),
        FILE.to_uppercase().into_bytes(),
        FILE.replace('_', "-")
            .replace(" = ", "\t=  ")
            .replace("\"\n", " \" \n\n")
            .into_bytes(),
        FILE.replace("input_tokens = 1000", "isl = '1 000'\nlength_floor = '1,0'")
            .into_bytes(),
    ] {
        let path = folder.write("scenario.toml", bytes);
        assert_eq!(answer(&format!("estimate {path} --format json")), expected);
    }
}

#[test]
fn flags_override_the_file() {
    let folder = Folder::new();
    let path = folder.write(
        "s.toml",
        format!("{FILE}tp = [1, 4]\ntop = 3\n[vary]\nkv = ['fp8']"),
    );
    let row = &rows(&format!(
        "estimate {path} --tp 2 --kv bf16 --top= --request-rate 1 --method steady"
    ))[0];
    assert_eq!((&row["tp"], &row["kv"]), (&2.into(), &"bf16".into()));
    assert_eq!(
        (&row["request_rate"], &row["concurrency"]),
        (&1.into(), &Value::Null)
    );
}

#[test]
fn a_ranked_row_estimates_to_itself_from_json_csv_flags_and_toml() {
    let folder = Folder::new();
    let search = format!("recommend {SEARCH} --price h100=2.5 --gpu-memory-gib 60");
    let json = folder.write("r.json", answer(&format!("{search} --format json")));
    let csv = folder.write("r.csv", answer(&format!("{search} --format csv")));
    let ranked = rows(&search).remove(1);
    let columns = ranked.as_object().unwrap();
    let keys = columns
        .iter()
        .skip(1)
        .take_while(|(name, _)| *name != "gpus_used");
    let flags = String::from_iter(keys.map(|(name, value)| match value {
        Value::Null => format!(" --{name}="),
        value => format!(" --{}={value}", name.replace('_', "-")),
    }));
    let filled = columns.iter().filter(|(_, value)| !value.is_null());
    let toml = folder.write(
        "r.toml",
        String::from_iter(filled.map(|(name, value)| format!("{name} = {value}\n"))),
    );
    for source in [
        format!("{json} --row 2"),
        format!("{csv} --row 2"),
        flags,
        toml,
    ] {
        for (name, value) in rows(&format!("estimate {source}"))[0].as_object().unwrap() {
            assert_eq!(value, &ranked[name], "{name} from {source}");
        }
    }
}

#[test]
fn a_varied_price_keeps_the_files_other_prices() {
    let folder = Folder::new();
    let path = folder.write(
        "s.toml",
        format!("{FILE}serving = 'aggregated'\n[price]\nh100 = 2\nh200 = 9"),
    );
    let rows = rows(&format!(
        "plan {path} --gpu h100,h200 --vary price=h200=1,h200=3"
    ));
    let winners = Vec::from_iter(
        rows.iter()
            .map(|row| (row["gpu"].as_str(), row["usd_per_hour"].as_f64())),
    );
    assert_eq!(
        winners,
        [(Some("h200"), Some(1.0)), (Some("h100"), Some(2.0))]
    );
}

#[test]
fn estimate_says_what_it_assumed() {
    let run = run(
        "estimate --model qwen3-8b --gpu h100 --gpus 8 --isl 9 --osl 9 --seed 2 --state-dtype bf16",
    );
    assert_eq!(run.status, 0, "{}", run.stderr);
    for warning in [
        "for sglang",
        "for one user",
        "1 of the 8",
        "`seed` changes nothing",
        "no recurrent state",
    ] {
        assert!(run.stderr.contains(warning), "{}", run.stderr);
    }
}

#[test]
fn an_estimate_that_does_not_fit_exits_3_with_a_why() {
    let run = run(
        "estimate --model deepseek-v3 --gpu h200 --engine sglang --tp 2 --isl 9 --osl 9 --concurrency 1 --format json",
    );
    assert_eq!(run.status, 3, "{}", run.stderr);
    let json: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(json["rows"], serde_json::json!([]));
    assert!(json["why"].as_str().unwrap().contains("weights"), "{json}");
}

#[test]
fn the_library_answers_as_the_command_line_does() {
    let folder = Folder::new();
    let path = folder.write("s.toml", format!("{FILE}gpus = 1"));
    let planner = inferplan::Planner::new();
    let found = planner
        .recommend(&inferplan::Scenario::read(&path).unwrap())
        .unwrap();
    assert_eq!(
        found.to_json().unwrap(),
        answer(&format!("recommend {path} --format json"))
    );
    assert_eq!(
        found.to_text().unwrap(),
        answer(&format!("recommend {path}"))
    );
    let best = &found.rows()[0];
    let again = &planner
        .estimate(&best.to_scenario().unwrap())
        .unwrap()
        .rows()[0];
    assert_eq!(
        (again.text("engine"), again.flag("overloaded")),
        (Some("vllm"), Some(false))
    );
    assert_eq!(
        again.number("tpot_mean_ms").unwrap(),
        best.number("tpot_mean_ms").unwrap()
    );
}
