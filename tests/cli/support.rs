//! Runs the binary.

use assert_cmd::Command;
use serde_json::Value;

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// The binary with these arguments, split as a shell would. It never reaches the Hub.
pub fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_inferplan"));
    command
        .args(shlex::split(arguments).expect("balanced quotes"))
        .env("HF_HUB_OFFLINE", "1");
    command
}

pub fn run(arguments: &str) -> Run {
    let output = command(arguments).output().expect("the binary starts");
    Run {
        status: output.status.code().expect("the binary exits by itself"),
        stdout: String::from_utf8(output.stdout).expect("UTF-8 output"),
        stderr: String::from_utf8(output.stderr).expect("UTF-8 messages"),
    }
}

/// The output of a command that must succeed.
pub fn answer(arguments: &str) -> String {
    let run = run(arguments);
    assert_eq!(run.status, 0, "{arguments}: {}", run.stderr);
    run.stdout
}

pub fn rows(arguments: &str) -> Vec<Value> {
    let json: Value =
        serde_json::from_str(&answer(&format!("{arguments} --format json"))).expect("JSON");
    json["rows"].as_array().expect("rows").clone()
}

/// The message of a command that must be refused as bad input.
pub fn refusal(arguments: &str) -> String {
    let run = run(arguments);
    assert_eq!(run.status, 2, "{arguments}: {}", run.stderr);
    run.stderr
}
