//! The saved page in headless Chromium: `$CHROMIUM`, or `chromium` on the path.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use assert_cmd::Command;
use serde_json::{Value, json};

use super::{ESTIMATE, HOSTILE, PLAN, RECOMMEND, SWEEP, Saved};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update --dump-dom";

/// What the named function of `probe.js` finds on the page; none where there is no browser.
fn probe(saved: &Saved, function: &str, width: u32) -> Option<Value> {
    let browser = std::env::var("CHROMIUM").unwrap_or("chromium".into());
    let version = std::process::Command::new(&browser)
        .arg("--version")
        .output();
    if version.is_err_and(|cause| cause.kind() == ErrorKind::NotFound) {
        // Unlike `eprintln!`, this is not captured.
        let notice = format!("skipped a browser test: no `{browser}`\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
        return None;
    }
    let listen = "<script>window.errors = []; onerror = (error) => errors.push(error)</script>";
    let script = include_str!("probe.js");
    let script = format!("<script type=\"module\">{script}\nreport({function})</script>");
    let page = saved
        .text("report.html")
        .replacen("<style>", &format!("{listen}<style>"), 1);
    std::fs::write(saved.path("probed.html"), page + &script).unwrap();

    let mut command = Command::new(browser);
    command
        .args(FLAGS.split_whitespace())
        .arg(format!("--window-size={width},900"))
        .arg(format!(
            "--user-data-dir={}",
            saved.path("profile").display()
        ))
        .timeout(Duration::from_secs(120));
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&saved.folder.path().metadata().unwrap()) == 0 {
        // Chromium's sandbox cannot start as root.
        command.arg("--no-sandbox");
    }
    let output = command.arg(saved.path("probed.html")).assert().success();
    let dom = String::from_utf8_lossy(&output.get_output().stdout);
    let (_, found) = dom.rsplit_once("<xmp>").expect("the probe ran");
    let found: Value = serde_json::from_str(found.split("</xmp>").next().unwrap()).unwrap();
    assert_eq!(found["errors"], json!([]));
    assert_eq!(found["overflows"], false, "the page scrolls sideways");
    Some(found["result"].clone())
}

#[test]
fn a_recommendation_sorts_filters_and_draws_its_frontier() {
    let saved = Saved::small(RECOMMEND);
    let Some(found) = probe(&saved, "recommendation", 1200) else {
        return;
    };
    let json = saved.json();
    let rows = json["rows"].as_array().unwrap();
    let numbers = |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(Value::as_f64));
    let (mut rising, falling) = (numbers(&found["rising"]), numbers(&found["falling"]));
    assert!(rising.is_sorted() && rising.len() == rows.len() && rising[0] < falling[0]);
    rising.reverse();
    assert_eq!(rising, falling);

    let split = rows
        .iter()
        .filter(|row| row["serving"] == "disaggregated")
        .count();
    assert_eq!(found["filtered"], json!([split, 0, rows.len()]));

    assert_eq!(found["series"], json!([rows.len(), rows.len() - 1]));
    assert_eq!(
        found["rules"],
        json!(["TPOT target, 15 ms", "TTFT target, 1 s"])
    );
    assert!(found["bandWidth"].as_f64() > Some(0.0));
    assert_eq!(found["winnerMeetsTarget"], true);
    let users = format!("{} concurrent", rows[0]["concurrency"]);
    assert!(
        found["tip"]
            .as_str()
            .unwrap()
            .replace(',', "")
            .contains(&users)
    );
    assert_eq!(
        found["copied"],
        json!([rows[0]["launch"], rows[1]["launch"]])
    );
}

#[test]
fn a_sweep_has_a_heat_map_that_fits_a_narrow_screen() {
    if let Some(found) = probe(&Saved::small(SWEEP), "overview", 500) {
        assert_eq!(found["tiles"], json!({"feasible": 4, "infeasible": 2}));
        assert!(found["shades"].as_u64() > Some(1));
    }
}

#[test]
fn a_plan_has_cost_curves_and_an_estimate_its_breakdowns() {
    if let Some(found) = probe(&Saved::small(PLAN), "overview", 500) {
        assert_eq!(
            found["charts"],
            json!(["dollars an hour against demand, users"])
        );
    }
    if let Some(found) = probe(&Saved::small(ESTIMATE), "overview", 500) {
        assert_eq!(found["bars"], 2);
    }
}

#[test]
fn a_hostile_name_is_shown_and_not_obeyed() {
    if let Some(found) = probe(&Saved::hostile(), "overview", 500) {
        assert_eq!(found["obeyed"], false);
        assert!(found["title"].as_str().unwrap().contains(HOSTILE));
    }
}
