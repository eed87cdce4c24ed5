//! A closed pipe, a full disk and Ctrl-C.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use super::{Folder, ONE, SEARCH};

/// Through a shell, which sets limits that then hold for the binary alone.
fn after(setup: &str, arguments: &str) -> Command {
    let mut command = Command::new("sh");
    let script = format!("{setup}\nexec \"$0\" {arguments}");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_inferplan")]);
    command.env("HF_HUB_OFFLINE", "1");
    command
}

fn closed_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

#[test]
fn a_closed_pipe_is_no_fault_and_the_folder_is_still_saved() {
    let folder = Folder::new();
    let save = format!("estimate {ONE} --gpus 2 --save {}", folder.at(""));
    for arguments in [
        &save,
        "models",
        "gpus",
        "schema",
        "completions zsh",
        "--help",
    ] {
        let mut command = after("", arguments);
        let status = command
            .stdout(closed_pipe())
            .stderr(closed_pipe())
            .status()
            .unwrap();
        assert_eq!(status.code(), Some(0), "{arguments}");
    }
    assert!(folder.read("ranked.csv").contains("tpot_mean_ms"));
}

#[test]
fn output_to_a_full_disk_exits_1() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let output = after("", "gpus").stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        output
            .stderr
            .starts_with(b"error: standard output cannot be written")
    );
}

#[test]
fn a_save_that_runs_out_of_room_leaves_what_was_there() {
    let folder = Folder::new();
    crate::support::answer(&format!("estimate {ONE} --save {}", folder.at("old")));
    let before = folder.contents();
    for name in ["old", "new/deeper"] {
        let save = format!("estimate {ONE} --tp 2 --save {}", folder.at(name));
        let output = after("trap '' XFSZ; ulimit -f 8", &save).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{message}");
        assert!(message.contains("cannot be written"), "{message}");
        assert!(folder.contents() == before, "{name}");
    }
}

#[test]
fn ctrl_c_ends_a_sweep_and_leaves_no_file() {
    let folder = Folder::new();
    let grid = "--vary isl=1000..1299 --vary ttft=500..799:1";
    let mut sweep = after(
        "",
        &format!("sweep {SEARCH} {grid} --save {}", folder.at("out")),
    );
    let mut child = sweep
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // The warning that `isl` is varied shows that the sweep has begun.
    let mut messages = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(messages.next().unwrap().unwrap().starts_with("warning:"));
    let interrupt = format!("kill -INT {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &interrupt])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(messages.count(), 0);
    assert_eq!(folder.contents().len(), 1);
}
