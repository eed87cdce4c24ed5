mod answers;

use insta::assert_snapshot;
use proptest::prelude::*;
use textwrap::core::display_width;

use self::answers::{estimate, recommendation, scenario};
use super::{Answer, Format, terminal};
use crate::questions::Recommendation;
use crate::scenario::Scenario;
use crate::serving::{Load, Spread};
use crate::text::WIDTH;
use crate::units::{PerSecond, Seconds};

/// The terminal's text up to the launch command, which has tests of its own.
fn shown((answer, scenario): (Answer, Scenario)) -> String {
    let text = answer.render(&scenario, Format::Table, false).unwrap();
    for line in text.lines() {
        assert!(display_width(line) <= WIDTH, "too wide: {line}");
    }
    text.split("\nLaunch\n").next().unwrap().to_owned()
}

fn recommended(found: Recommendation, keys: &str) -> (Answer, Scenario) {
    (Answer::Recommendation(Box::new(found)), scenario(keys))
}

fn unwrapped(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn terminal_snapshots() {
    let one = Answer::Estimate(Box::new(estimate("tp=2", 64, 32.0)));
    assert_snapshot!("estimate", shown((one, scenario(""))));
    assert_snapshot!("recommend", shown(recommended(recommendation(), "gpus=8")));
    assert_snapshot!("sweep", shown(answers::sweep()));
    assert_snapshot!("plan", shown(answers::plan()));
    assert_snapshot!("growth", shown(answers::growth()));
}

#[test]
fn an_infeasible_answer_gives_the_limit_and_the_remedy() {
    let nothing = Recommendation {
        why: Some(answers::too_slow()),
        rejections: vec![("misses TPOT".into(), 12)],
        candidates: 12,
        ..Recommendation::default()
    };
    assert_snapshot!("infeasible", shown(recommended(nothing, "gpus=8")));
}

#[test]
fn overload_is_said_in_place_of_a_latency() {
    let mut swamped = estimate("tp=2", 64, 32.0);
    swamped.load = Load::Rate(PerSecond(50.0));
    let outcome = &mut swamped.outcome;
    outcome.overloaded = true;
    for spread in [&mut outcome.ttft, &mut outcome.tpot, &mut outcome.e2e] {
        *spread = Spread::of_mean(Seconds(f64::INFINITY));
    }
    let answer = Answer::Estimate(Box::new(swamped));
    let page = super::page::render(&answer, &scenario("")).unwrap();
    assert!(page.contains("is overloaded at") && !page.contains("data-chart="));
    let text = unwrapped(&shown((answer, scenario(""))));
    assert!(text.contains("overloaded at 50 requests/s: it finishes at most 3.90 requests/s"));
    assert!(!text.contains("Latency") && !text.contains("inf"));
}

#[test]
fn the_loser_is_compared_by_what_was_ranked() {
    let verdict = |keys, other| {
        let mut found = recommendation();
        found.alternatives.other_serving = Some(estimate(other, 200, 29.9).into());
        unwrapped(&shown(recommended(found, keys)))
    };
    assert!(verdict("", "tp=8").contains("Single pool 50% less throughput: "));
    assert!(verdict("rank_by=cost", "tp=8").contains("Single pool 100% more cost a token: "));
    assert!(verdict("concurrency=200", "tp=4 workers=3").contains("Single pool 4 more GPUs: "));
}

#[test]
fn a_long_wait_is_pointed_out_only_when_no_target_limits_it() {
    let with = |target| {
        let mut found = recommendation();
        let winner = &mut found.rows[0].estimate;
        (winner.outcome.ttft, winner.targets.ttft) = (Spread::of_mean(Seconds(30.0)), target);
        shown(recommended(found, ""))
    };
    assert!(with(None).contains("Mean TTFT reaches 30.0 s"));
    assert!(!with(Some(Seconds(60.0))).contains("Long wait"));
}

#[test]
fn caveats_stand_above_the_launch_command_and_rows_name_their_release() {
    let mut found = recommendation();
    found.rows[0].estimate.caveats = vec!["It needs <remote> code.".into()];
    let release = format!("sglang {}", found.rows[0].estimate.deployment.version());
    let (answer, scenario) = recommended(found, "gpus=8");
    let text = answer.render(&scenario, Format::Table, false).unwrap();
    assert!(text.contains("\nLaunch\nNote  It needs <remote> code.\n"));
    assert!(text.contains(&format!("2≈  {release}  ")), "{text}");
    let page = super::page::render(&answer, &scenario).unwrap();
    let (_, after) = page.split_once("It needs &#60;remote&#62; code.").unwrap();
    assert!(after.find("class=\"command\"") < after.find("<details"));
    assert!(page.contains(&format!("<td>{release}</td>")));
}

#[test]
fn colour_adds_only_escape_codes() {
    let (answer, scenario) = recommended(recommendation(), "gpus=8");
    let render = |colour| answer.render(&scenario, Format::Table, colour).unwrap();
    let (plain, coloured) = (render(false), render(true));
    assert!(!plain.contains('\x1b') && coloured.starts_with('\x1b'));
    let pieces = coloured.split('\x1b').skip(1);
    let stripped: String = pieces
        .map(|piece| piece.split_once('m').unwrap().1)
        .collect();
    assert_eq!(stripped, plain);
}

#[test]
fn a_wide_grid_is_cut_into_tables_that_fit() {
    let (Answer::Sweep(mut sweep), scenario) = answers::sweep() else {
        unreachable!()
    };
    sweep.axes[1].values = Vec::from_iter((10..40).map(|ms| format!("{ms}ms")));
    sweep.cells = vec![sweep.cells[1].clone(); 60];
    let text = shown((Answer::Sweep(sweep), scenario));
    assert_eq!(
        text.matches("7,729 A").count() + text.matches("15,459 A").count(),
        60
    );
}

#[test]
fn a_fleets_launch_files_start_its_spares() {
    let (plan, scenario) = answers::plan();
    let files = plan.saved_files(&scenario).unwrap();
    let manifests = files
        .iter()
        .filter(|file| file.path.starts_with("launch/rank-1"));
    assert_eq!(
        manifests
            .filter(|file| file.text.contains("replicas: 5"))
            .count(),
        ["Kubernetes", "Dynamo", "llm-d"].len()
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_wrapped_command_has_the_same_words(
        words in prop::collection::vec(r#"(--)?[a-c, '"$()\\-]{1,150}"#, 1..8)
    ) {
        let line = shlex::try_join(words.iter().map(String::as_str)).unwrap();
        let wrapped = terminal::command(&line);
        for line in wrapped.lines() {
            let words = shlex::split(line.trim_end_matches(" \\")).expect("no word is broken");
            prop_assert!(display_width(line) <= WIDTH || words.len() == 1, "{wrapped}");
        }
        prop_assert_eq!(shlex::split(&wrapped.replace(" \\\n  ", " ")), Some(words));
    }
}
