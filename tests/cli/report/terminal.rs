use serde_json::Value;

use super::{ESTIMATE, PLAN, RECOMMEND, SMALL, SWEEP, Saved, unwrapped};
use crate::support::{answer, run};

/// The number just before `unit`, where it first occurs.
fn number_before(text: &str, unit: &str) -> f64 {
    let (before, _) = text
        .split_once(unit)
        .unwrap_or_else(|| panic!("no `{unit}` in {text}"));
    let word = before.split_whitespace().last().unwrap();
    word.replace([',', '$'], "").parse().unwrap()
}

fn assert_rounds(shown: f64, exact: &Value) {
    let exact = exact.as_f64().unwrap();
    assert!((shown / exact - 1.0).abs() < 0.006, "{shown} for {exact}");
}

/// The first paragraph with all that a refit may change masked, then the title of each section.
fn outline(text: &str) -> String {
    let (headline, rest) = text.split_once("\n\n").unwrap();
    let mut headline = unwrapped(headline);
    for (varying, mask) in [
        (r"(?-u)\b\d+([,.]\d+)*", "N"),
        (r"(?-u)\b(node|replica|worker)s?\b", "$1(s)"),
    ] {
        let varying = regex::Regex::new(varying).unwrap();
        headline = varying.replace_all(&headline, mask).into_owned();
    }
    let firsts = rest
        .split("\n\n")
        .filter_map(|paragraph| paragraph.lines().next());
    let titles = firsts.filter(|line| !line.contains(|letter: char| letter.is_ascii_digit()));
    textwrap::fill(&headline, 100) + "\n\n" + &Vec::from_iter(titles).join("\n")
}

#[test]
fn outlines_of_real_answers() {
    let pins = "--serving aggregated --tp 1 --weights fp8 --kv fp8";
    let commands = [
        ("estimate", ESTIMATE.to_owned()),
        ("recommend", format!("{RECOMMEND} {pins}")),
        (
            "sweep",
            format!("sweep --gpu h100 --vary gpus=1,2 --vary tpot=1,15 {pins}"),
        ),
        (
            "plan",
            format!("plan --gpu h100 --concurrency 400 --tpot 20ms {pins}"),
        ),
    ];
    for (name, command) in commands {
        insta::assert_snapshot!(name, outline(&answer(&format!("{command} {SMALL}"))));
    }
}

#[test]
fn every_answer_fits_100_columns_without_escape_codes() {
    let tails = "estimate --gpu h100 --prefill-tp 1 --request-rate 5 --percentile 95 --e2e 9s";
    for command in [RECOMMEND, ESTIMATE, SWEEP, PLAN, tails] {
        let text = answer(&format!("{command} {SMALL}"));
        assert!(!text.contains('\x1b'));
        for line in text.lines() {
            assert!(line.chars().count() <= 100, "{command}: {line}");
        }
    }
}

#[test]
fn the_sentence_and_the_command_are_the_first_rows() {
    let saved = Saved::small(RECOMMEND);
    let (json, text) = (saved.json(), unwrapped(&saved.printed));
    let winner = &json["rows"][0];
    assert_rounds(number_before(&text, "H100"), &winner["gpus_used"]);
    assert_rounds(
        number_before(&text, "output tokens/s"),
        &winner["output_tok_s"],
    );
    assert_rounds(number_before(&text, "concurrent"), &winner["concurrency"]);
    assert_rounds(number_before(&text, "an hour"), &winner["usd_per_hour"]);
    assert!(
        text.contains("that real hardware meets the targets") && text.contains("may cost quality")
    );

    let (_, launch) = saved.printed.split_once("\nLaunch\n").unwrap();
    let launch = launch.replace("\\\n", "");
    let command = shlex::split(launch.lines().next().unwrap());
    assert_eq!(command, shlex::split(winner["launch"].as_str().unwrap()));
}

#[test]
fn memory_by_part_adds_up_to_the_gpu() {
    let text = answer(&format!("{ESTIMATE} {SMALL}"));
    let (_, memory) = text.split_once("Memory of one GPU (").unwrap();
    let lines = memory.lines().take_while(|line| !line.is_empty());
    let sizes = Vec::from_iter(lines.map(|line| number_before(line, "GiB")));
    assert!(
        (sizes[1..].iter().sum::<f64>() - sizes[0]).abs() < 0.2,
        "{sizes:?}"
    );
}

#[test]
fn nothing_feasible_says_why_and_what_would_work() {
    let run = run(&format!("recommend --gpu h100 --gpus 1 --tpot 1ms {SMALL}"));
    assert_eq!(run.status, 3);
    assert!(run.stdout.starts_with("Nothing is feasible. "));
    assert!(run.stdout.contains("\nWhat would work\n"));
}
