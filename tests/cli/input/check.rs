//! `estimate --check`.

use super::ONE;
use crate::support::{refusal, rows, run};

#[test]
fn the_status_says_whether_the_targets_hold() {
    let tpot = rows(&format!("estimate {ONE}"))[0]["tpot_mean_ms"].as_f64();
    let (just_over, just_under) = (tpot.unwrap() * 1.01, tpot.unwrap() * 0.99);
    let swamped = ONE.replace("--concurrency 8", "--request-rate 500");
    for (flags, failure) in [
        (format!("{ONE} --tpot {just_over:.3}"), None),
        (format!("{ONE} --tpot 1s --confidence 0.9"), None),
        (
            format!("{ONE} --tpot {just_under:.3}"),
            Some("misses the TPOT target"),
        ),
        (
            format!("{ONE} --tpot 1s --e2e 10ms"),
            Some("misses the end-to-end latency target"),
        ),
        (
            format!("{ONE} --ttft 1ms --percentile 90"),
            Some("misses the TTFT target"),
        ),
        (
            format!("{ONE} --tpot {just_over:.3} --confidence 0.9"),
            Some("short of the 90% confidence"),
        ),
        (format!("{swamped} --tpot 1s"), Some("is overloaded")),
    ] {
        let plain = run(&format!("estimate {flags} --format json"));
        let checked = run(&format!("estimate {flags} --format json --check"));
        assert_eq!((plain.status, plain.stdout), (0, checked.stdout), "{flags}");
        assert_eq!(checked.status, failure.map_or(0, |_| 3), "{flags}");
        assert!(
            checked.stderr.contains(failure.unwrap_or("")),
            "{}",
            checked.stderr
        );
    }
}

#[test]
fn a_check_without_a_target_is_refused() {
    assert!(refusal(&format!("estimate {ONE} --check")).contains("--check needs a target"));
}
