//! The library with its inputs as bytes. This also runs without the default features.

use inferplan::{Planner, Scenario};

const SCENARIO: &[u8] = b"\xEF\xBB\xBFmodel = 'given/model.toml'\r\ngpu = 'given/gpu.toml'\r\n\
    engine = 'vllm'\r\ntrace = 'given/trace.csv'\r\ntables = 'given/tables'\r\n\
    calibration = 'given/calibration.toml'\r\n";

fn planner() -> Planner {
    let trace = "timestamp,input_tokens,output_tokens\n0,100,10\n1,300,30\n2,200,20\n";
    Planner::new()
        .with_file(
            "given/model.toml",
            *include_bytes!("fixtures/format-1/hybrid-model.toml"),
        )
        .with_file(
            "given/gpu.toml",
            *include_bytes!("fixtures/format-1/gpu.toml"),
        )
        .with_file(
            "given/tables/own.pack",
            *include_bytes!("fixtures/format-1/tables.pack"),
        )
        .with_file(
            "given/calibration.toml",
            *include_bytes!("fixtures/format-1/calibration.toml"),
        )
        .with_file("given/trace.csv", trace)
}

#[test]
fn every_kind_of_input_can_be_bytes() {
    let scenario = Scenario::from_bytes("scenario.toml", SCENARIO).unwrap();
    let answer = planner().estimate(&scenario).unwrap();
    let row = &answer.rows()[0];
    assert!(row.text("launch").unwrap().contains("Qwen/Qwen3.5-35B-A3B"));
    assert_eq!(row.text("method"), Some("simulate"));
    assert_eq!(row.flag("calibrated"), Some(false));
    assert!(
        answer
            .warnings()
            .iter()
            .any(|warning| warning.contains("given/tables"))
    );
}

#[test]
fn a_missing_or_faulty_input_is_named() {
    let mut scenario = Scenario::from_bytes("scenario.toml", SCENARIO).unwrap();
    let faulty = planner().with_file("given/gpu.toml", "memory_gib = [");
    let message = faulty.estimate(&scenario).unwrap_err().to_string();
    assert!(message.starts_with("given/gpu.toml: line 1"), "{message}");
    scenario.set("trace", "other.csv").unwrap();
    let message = planner().estimate(&scenario).unwrap_err().to_string();
    assert!(message.starts_with("other.csv: "), "{message}");
}
