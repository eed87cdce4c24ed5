//! Bad input exits 2 with its cause, and prints no result.

use super::{Folder, ONE, SEARCH};
use crate::support::run;

fn check(cases: &[(String, &str)]) {
    for (arguments, cause) in cases {
        let run = run(arguments);
        assert_eq!(
            (run.status, run.stdout.as_str()),
            (2, ""),
            "{arguments}: {}",
            run.stderr
        );
        assert!(run.stderr.contains(cause), "{arguments}: {}", run.stderr);
    }
}

fn recommend(flags: &str) -> String {
    format!("recommend {SEARCH} {flags}")
}

fn estimate(flags: &str) -> String {
    format!("estimate {ONE} {flags}")
}

fn sweep(flags: &str) -> String {
    format!("sweep {SEARCH} {flags}")
}

#[test]
fn unknown_names_get_the_nearest_one() {
    check(&[
        (recommend("--ttfft 1s"), "--ttft"),
        (recommend("--kv fp88"), "the nearest is `fp8`"),
        (recommend("--gpu h10"), "the nearest is `h100`"),
        (recommend("--engine sglag"), "the nearest is `sglang`"),
        (recommend("--price h1000=2"), "the nearest is `h100`"),
        (
            recommend("--attention-kernel flash_atn"),
            "the nearest is `FLASH_ATTN`",
        ),
        (recommend("--format jsn"), "the nearest is `json`"),
        (sweep("--vary tfft=1,2"), "the nearest is `ttft`"),
        (sweep("--vary gpu=h100,b20"), "the nearest is `b200`"),
    ]);
}

#[test]
fn numbers_must_be_positive_finite_and_within_the_limits() {
    check(&[
        (recommend("--ttft -5ms"), "--ttft: `-5ms` is negative"),
        (recommend("--request-rate nan"), "not a finite number"),
        (recommend("--e2e inf"), "not a finite number"),
        (
            recommend("--tp 1..30 --dp 1..30 --ep 1..30"),
            "more layouts than the limit",
        ),
        (sweep("--vary ttft=1..1000:1 --top 1000"), "1,000,000 rows"),
        (estimate("--gpus 4000000000"), "above the limit"),
        (
            estimate("--requests 99999999999999999999999"),
            "above the limit",
        ),
        (
            estimate("--tp 65536 --dp 65536"),
            "above the limit of 1,000,000",
        ),
        (
            sweep("--vary ttft=1..1000:1 --vary e2e=1..1000:1 --vary seed=1..1000"),
            "above the limit of 100,000",
        ),
    ]);
}

#[test]
fn what_is_missing_is_named() {
    check(&[
        ("recommend".into(), "`model` is missing"),
        (format!("recommend {ONE}"), "`gpus` is missing"),
        (
            "estimate --model qwen3-8b --gpu h100 --isl 5".into(),
            "`output_tokens` is missing",
        ),
        (recommend("--ttft --e2e 3"), "--ttft: `--e2e` is not"),
        (recommend("--tp 1 2"), "`2` follows no flag"),
        (sweep(""), "nothing is varied"),
        (format!("plan {SEARCH}"), "the demand is missing"),
        (recommend("--draft-tokens 2"), "needs `accept_rate`"),
        (recommend("--rank-by cost"), "needs `price`"),
        (recommend("--rank-by cost --price b200=5"), "none for h100"),
        (estimate("--confidence 0.9"), "needs a target"),
    ]);
}

#[test]
fn no_key_is_accepted_and_ignored() {
    let folder = Folder::new();
    let trace = folder.write(
        "trace.csv",
        "TIMESTAMP,ContextTokens,GeneratedTokens\n0,9,9\n1,9,9\n",
    );
    check(&[
        (
            recommend("--spare 1"),
            "means nothing to `recommend`, only to plan",
        ),
        (recommend("--vary ttft=1,2"), "only to sweep, plan"),
        (estimate("--top 3"), "means nothing to `estimate`"),
        (estimate("--exhaustive"), "means nothing to `estimate`"),
        (sweep("--vary headroom=0.1,0.2"), "means nothing to `sweep`"),
        (
            "recommend configs/plan.toml --gpus 8".into(),
            "means nothing to `recommend`",
        ),
        (estimate("--request-rate 2"), "both give the load"),
        (estimate("--burstiness 0.5"), "needs `request_rate`"),
        (
            estimate(&format!("--trace {trace}")),
            "cannot go with `trace`",
        ),
        (
            estimate("--serving aggregated --prefill-tp 2"),
            "has no prefill workers",
        ),
        (
            estimate("--percentile 99 --method steady"),
            "needs the simulation",
        ),
        (
            estimate("--shared-prefix-tokens 1001"),
            "more than `input_tokens`",
        ),
        (estimate("--tp 1,2"), "`tp` has 2 values"),
        (estimate("--tp 4 --gpus 2"), "takes 4 GPUs"),
        (estimate("--price h100=2,H100=3"), "two prices"),
        ("completions bash --format csv".into(), "cannot print csv"),
    ]);
}

#[test]
fn an_illegal_layout_is_refused_with_its_rule() {
    check(&[
        (estimate("--tp 3"), "heads"),
        (estimate("--weights mxfp4"), "has no mxfp4 checkpoint"),
    ]);
}

#[test]
fn a_bad_file_is_named() {
    let folder = Folder::new();
    let file = |name, text: &[u8]| format!("estimate {}", folder.write(name, text));
    let nested = format!("tp = {}{}", "[".repeat(100_000), "]".repeat(100_000));
    check(&[
        (
            format!("estimate {}", folder.at("absent.toml")),
            "absent.toml: cannot be read",
        ),
        (format!("estimate {}", folder.at("")), "cannot be read"),
        (
            file("typo.toml", b"gpus = 8\nisl = -1"),
            "typo.toml: line 2: `input_tokens`",
        ),
        (
            file("grouped.csv", b"model,concurrency\na,\"1,328\"\n"),
            "line 2, column `concurrency`: `1,328` is ambiguous",
        ),
        (file("new.toml", b"format = 2"), "upgrade inferplan"),
        (file("binary.toml", b"\x7fELF\0\0"), "is not text"),
        (
            file("nested.toml", nested.as_bytes()),
            "nested.toml: line 1",
        ),
        (
            file("large.toml", &vec![b'\n'; 3 << 20]),
            "larger than the limit",
        ),
        (
            file("new.json", br#"{"schema": 2, "rows": []}"#),
            "upgrade inferplan",
        ),
        (
            file("config.json", br#"{"hidden_size": 2}"#),
            "not inferplan's JSON output",
        ),
        (
            file("rows.csv", b"model,tp\na,1\n") + " --row 2",
            "has no row 2; it has 1",
        ),
        (
            format!("plan {}", folder.at("rows.csv")),
            "only `estimate` reads a row",
        ),
    ]);
}

#[test]
fn a_message_carries_no_terminal_command() {
    let message = run(&recommend("--engine '\u{1b}[2J'")).stderr;
    assert!(
        message.contains("unknown engine") && !message.contains('\u{1b}'),
        "{message:?}"
    );
}
