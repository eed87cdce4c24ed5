//! `--save` reproduces its result, and touches only its own files.

use std::path::Path;

use super::{Folder, ONE, SEARCH};
use crate::support::{answer, command, refusal};

#[test]
fn the_saved_scenario_reproduces_the_result_from_any_folder() {
    let folder = Folder::new();
    folder.write(
        "next.toml",
        include_str!("../../../data/gpus/h200.toml").replace("name = \"h200\"", "name = \"next\""),
    );
    let own_gpu = SEARCH.replace("h100", "next.toml");
    for (task, flags) in [
        ("recommend", format!("{own_gpu} --ttft 1.1s")),
        ("estimate", ONE.into()),
        ("sweep", format!("{own_gpu} --vary ttft=0.5s,none")),
        (
            "plan",
            format!("{SEARCH} --concurrency 20 --headroom 15% --price h100=2.5"),
        ),
    ] {
        let mut save = command(&format!("{task} {flags} --save {task} --format json"));
        let result = save
            .current_dir(folder.at(""))
            .assert()
            .success()
            .get_output()
            .stdout
            .clone();
        assert_eq!(
            folder.read(&format!("{task}/result.json")).as_bytes(),
            result
        );
        let again = format!("{task} {}/scenario.toml --format json", folder.at(task));
        assert_eq!(answer(&again).as_bytes(), result, "{task}");
    }
}

#[test]
fn a_second_save_replaces_the_first_and_keeps_the_users_files() {
    let folder = Folder::new();
    let save = |top| {
        answer(&format!(
            "recommend {SEARCH} --top {top} --save {}",
            folder.at("")
        ))
    };
    let exists = |name| Path::new(&folder.at(name)).exists();
    folder.write("notes.txt", "mine");
    save(2);
    assert!(exists("launch/rank-2/serve.sh"));
    save(1);
    assert!(exists("launch/rank-1/serve.sh") && !exists("launch/rank-2"));
    save(2);
    folder.write("launch/rank-2/serve.sh", "edited");
    folder.write("launch/rank-2/run.log", "measured");
    save(1);
    assert!(!exists("launch/rank-2/bench.sh"));
    let kept = [
        "notes.txt",
        "launch/rank-2/serve.sh",
        "launch/rank-2/run.log",
    ]
    .map(|name| folder.read(name));
    assert_eq!(kept, ["mine", "edited", "measured"]);
}

fn assert_refused_untouched(folder: &Folder, cause: &str) {
    let before = folder.contents();
    let message = refusal(&format!(
        "estimate {ONE} --tp 2 --save {}",
        folder.at("out")
    ));
    assert!(message.contains(cause), "{message}");
    assert!(folder.contents() == before);
}

#[test]
fn nothing_is_saved_when_another_file_is_in_the_way() {
    for name in [
        "out/report.html",
        "out/launch",
        "out/launch/rank-1/serve.sh/inner",
    ] {
        let folder = Folder::new();
        folder.write(name, "mine");
        assert_refused_untouched(&folder, "was not written by inferplan");
    }
    let folder = Folder::new();
    folder.write("out", "mine");
    assert_refused_untouched(&folder, "is not a folder");
}

#[test]
fn an_edited_file_is_no_longer_ours() {
    let folder = Folder::new();
    answer(&format!("estimate {ONE} --save {}", folder.at("out")));
    folder.write(
        "out/ranked.csv",
        folder.read("out/ranked.csv") + "my note\n",
    );
    assert_refused_untouched(
        &folder,
        "ranked.csv: was not written by inferplan, or has been changed",
    );
    folder.write("out/.inferplan-files.toml", "format = 2");
    assert_refused_untouched(&folder, "upgrade inferplan");
}

#[cfg(unix)]
#[test]
fn links_in_the_folder_are_not_followed() {
    for (link, target) in [("out/result.json", "else/mine.txt"), ("out/launch", "else")] {
        let folder = Folder::new();
        folder.write("else/mine.txt", "mine");
        std::fs::create_dir(folder.at("out")).unwrap();
        std::os::unix::fs::symlink(folder.at(target), folder.at(link)).unwrap();
        assert_refused_untouched(&folder, "was not written by inferplan");
    }
}

#[test]
fn a_manifest_cannot_reach_outside_its_folder() {
    let folder = Folder::new();
    let save = format!("estimate {ONE} --save {}", folder.at("out"));
    answer(&save);
    let copy = folder.write("ranked.csv", folder.read("out/ranked.csv"));
    std::fs::remove_file(folder.at("out/ranked.csv")).unwrap();
    let manifest = "out/.inferplan-files.toml";
    folder.write(
        manifest,
        folder.read(manifest).replace("ranked.csv", "../ranked.csv"),
    );
    answer(&save);
    assert!(Path::new(&copy).exists());
}
