use serde_json::{Value, json};

use super::App;
use super::dropped::{Dropped, recognise};
use super::question::Question;
use crate::resolve::Library;
use crate::scenario::{Scenario, keys};

/// `changes` are `name=value` words, over a question with few candidates.
fn question(changes: &str) -> String {
    let base = "model=qwen3-8b gpu=h100 gpus=1 engine=sglang weights=fp8 kv=fp8 input_tokens=500 output_tokens=50";
    let words = base.split(' ').chain(changes.split_whitespace());
    let keys = Value::from_iter(words.filter_map(|word| word.split_once('=')));
    json!({"task": "recommend", "keys": keys, "vary": [], "document": ""}).to_string()
}

fn ask(app: &mut App, changes: &str) -> Value {
    serde_json::from_str(&app.ask(&question(changes), &|_| ()).unwrap()).unwrap()
}

#[test]
fn the_form_has_every_key() {
    let form: Value = serde_json::from_str(&App::form().unwrap()).unwrap();
    let described = form["keys"].as_array().unwrap();
    assert!(
        described
            .iter()
            .map(|key| key["name"].as_str())
            .eq(keys().map(|key| Some(key.name)))
    );
}

#[test]
fn each_fault_names_its_field() {
    for (changes, fields) in [
        ("gpus=many tpot=soon", &["gpus", "tpot"][..]),
        ("model=qwen3-9z", &["model"]),
        ("gpu=h100,h900", &["gpu"]),
        ("output_tokens=", &["output_tokens"]),
        ("attention_kernel=fast", &["attention_kernel"]),
        ("calibration=mine.toml", &["calibration"]),
        ("shared_prefix_tokens=501", &["shared_prefix_tokens"]),
    ] {
        let reply = ask(&mut App::default(), changes);
        let faults = reply["faults"].as_array().unwrap();
        assert_eq!(
            Vec::from_iter(faults.iter().map(|fault| fault["field"].as_str().unwrap())),
            fields
        );
        assert!(
            !reply.to_string().contains("--"),
            "no flag is named: {reply}"
        );
    }
}

#[test]
fn each_remedy_makes_the_question_feasible() {
    let mut app = App::default();
    let reply = ask(&mut app, "tpot=1ms");
    let remedies = reply["remedies"].as_array().unwrap();
    assert!(!remedies.is_empty());
    for remedy in remedies {
        let keys: Vec<(String, String)> = serde_json::from_value(remedy["keys"].clone()).unwrap();
        let changes = String::from_iter(keys.iter().map(|(key, value)| format!(" {key}={value}")));
        let csv = app.csv(&question(&format!("tpot=1ms{changes}"))).unwrap();
        assert!(csv.lines().count() > 1, "{remedy}");
    }
}

#[test]
fn a_dropped_scenario_fills_the_form_and_asks_the_same() {
    for (text, task) in [
        (include_str!("../../configs/recommend.toml"), "recommend"),
        (include_str!("../../configs/sweep.toml"), "sweep"),
        (include_str!("../../configs/plan.toml"), "plan"),
    ] {
        let Dropped::Question(question) = recognise("a.toml", text.as_bytes()).unwrap() else {
            panic!("{text}");
        };
        let (found, scenario) = question.scenario(&Library::default()).unwrap();
        assert_eq!(found.name(), task);
        assert_eq!(
            scenario,
            Scenario::from_bytes("a.toml", text.as_bytes()).unwrap()
        );
    }
}

#[test]
fn other_files_are_told_apart() {
    for (name, text, key) in [
        (
            "a.toml",
            include_str!("../../models/qwen3-8b.toml"),
            "model",
        ),
        (
            "a.toml",
            include_str!("../../tests/fixtures/format-1/gpu.toml"),
            "gpu",
        ),
        (
            "a.toml",
            include_str!("../../tests/fixtures/format-1/calibration.toml"),
            "calibration",
        ),
        (
            "a.json",
            include_str!("../../tests/fixtures/models/awq-odd-width.json"),
            "model",
        ),
        ("a.csv", "timestamp,input_tokens,output_tokens", "trace"),
        ("a.csv", "hour,requests\n0,100", "demand"),
    ] {
        assert_eq!(recognise(name, text.as_bytes()), Ok(Dropped::Key(key)));
    }
}

#[test]
fn the_command_line_quotes_what_was_typed() {
    let question: Question =
        serde_json::from_str(&question("model=$(a)'b explore=true gpu=-x")).unwrap();
    let words = shlex::split(&question.command_line()).unwrap();
    assert_eq!(
        words[..5],
        ["inferplan", "recommend", "--model", "$(a)'b", "--gpu=-x"]
    );
    assert!(words.contains(&"--explore".into()));
}

#[test]
fn the_remedy_of_a_fleet_names_its_table_and_makes_it_fit() {
    let fleet = |owned: &str, tpot: &str| {
        let text = format!(
            "[[gpu]]\nname = 'h100'\nowned = {owned}\n[[service]]\nname = 'chat'\nmodel = 'qwen3-8b'\n\
             engine = 'sglang'\nweights = 'fp8'\nkv = 'fp8'\ntp = 1\nserving = 'aggregated'\nmethod = 'steady'\n\
             input_tokens = 4000\noutput_tokens = 50\nrequest_rate = 40\ntpot = '{tpot}'"
        );
        let Ok(Dropped::Question(question)) = recognise("a.toml", text.as_bytes()) else {
            panic!("{text}");
        };
        let reply = App::default().ask(&json!(question).to_string(), &|_| ());
        serde_json::from_str::<Value>(&reply.unwrap()).unwrap()
    };
    let first_change = |reply: Value| -> (String, String) {
        serde_json::from_value(reply["remedies"][0]["keys"][0].clone()).unwrap()
    };
    let (key, owned) = first_change(fleet("1", "30ms"));
    assert_eq!(key, "gpu.0.owned");
    let fitted = fleet(&owned, "30ms");
    assert!(fitted["html"].as_str().unwrap().contains("The fleet fits"));
    assert_eq!(fitted["command"], "inferplan fleet fleet.toml");
    assert_eq!(first_change(fleet("64", "1ms")).0, "service.0.tpot");
}
