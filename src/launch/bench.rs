//! `bench.sh`: replays the planned traffic, and leaves a result that `calibrate` reads.

use serde_json::json;

use super::facts::{PoolLaunch, model_argument};
use super::template::{fill, quote};
use super::{FRONT_PORT, endpoint, heading, saved, unwritable};
use crate::error::Result;
use crate::files::SavedFile;
use crate::predict::Estimate;
use crate::predict::keys::planned_keys;
use crate::serving::{Load, Traffic};

pub const TRACE_FILE: &str = "trace.jsonl";
/// A steady run lasts this many requests' latencies, so that its start and end count for little.
const GENERATIONS: u32 = 20;
const LEAST_REQUESTS: u32 = 100;
const LEAST_OPEN_SECONDS: f64 = 300.0;

pub fn files(estimate: &Estimate) -> Result<Vec<SavedFile>> {
    let mut files = vec![
        saved("bench.sh", script(estimate)),
        saved("planned.toml", planned(estimate)?),
    ];
    if let Some(trace) = &estimate.traffic.trace {
        let rate = match estimate.load {
            Load::Rate(rate) => Some(rate),
            Load::Concurrency(_) => None,
        };
        let first = estimate
            .traffic
            .requests
            .map_or(usize::MAX, |count| count as usize);
        let lines = trace.json_lines(rate).take(first);
        files.push(saved(TRACE_FILE, lines.collect()));
    }
    Ok(files)
}

/// The deployment and traffic as a scenario. Each result brings its own load.
fn planned(estimate: &Estimate) -> Result<String> {
    const OF_THE_QUESTION: [&str; 4] = ["concurrency", "request_rate", "seed", "price"];
    let mut keys = planned_keys(estimate);
    // A benchmark may send more users than the server was launched for.
    keys["max_running"] = PoolLaunch::decoding(estimate).typed_running().into();
    if let Some(trace) = &estimate.traffic.trace {
        let is_timed = matches!(estimate.load, Load::Rate(_));
        keys["trace"] = TRACE_FILE.into();
        keys["trace_format"] = json!(null);
        keys["trace_time_unit"] = is_timed.then_some("ms").into();
        let has_hashes = trace
            .json_lines(None)
            .any(|line| line.contains("hash_ids\":[") && !line.contains("[]"));
        keys["trace_block_tokens"] = has_hashes.then(|| trace.block_tokens()).into();
    }
    keys.retain(|key, value| !value.is_null() && !OF_THE_QUESTION.contains(&key.as_str()));
    let keys = toml::to_string(&keys).map_err(unwritable)?;
    Ok(format!(
        "# What serve.sh starts and bench.sh sends, for `inferplan calibrate --scenario`.\n\
         format = 1\n{keys}"
    ))
}

fn script(estimate: &Estimate) -> String {
    let traffic = &estimate.traffic;
    let mut flags = vec![
        "aiperf profile".to_owned(),
        format!("--model {}", quote(&model_argument(estimate))),
        format!("--url \"${{URL:-http://localhost:{FRONT_PORT}}}\""),
    ];
    flags.extend(endpoint::flags(traffic));
    if estimate.deployment.trust_remote_code {
        flags.push("--tokenizer-trust-remote-code".to_owned());
    }
    let load = match estimate.load {
        Load::Concurrency(users) => closed_loop(estimate, users),
        Load::Rate(_) if traffic.trace.is_some() => LoadLines {
            flags: vec!["--fixed-schedule".to_owned()],
            ..LoadLines::default()
        },
        Load::Rate(rate) => open_loop(estimate, rate.0),
    };
    flags.extend(prompts(traffic));
    flags.extend(load.flags);
    // A seed of its own for each run, or the server's prefix cache would hold its prompts.
    flags.push("--random-seed \"$RANDOM\" --artifact-dir \"$RESULTS\" \"$@\"".to_owned());

    fill(
        include_str!("shell/bench.sh"),
        &[
            ("heading", &heading(estimate)),
            ("load_usage", &load.usage),
            ("settings", &load.settings),
            ("command", &flags.join(" \\\n  ")),
        ],
    )
}

#[derive(Default)]
struct LoadLines {
    usage: &'static str,
    /// Shell assignments.
    settings: String,
    flags: Vec<String>,
}

/// Infinite when overloaded.
fn request_seconds(estimate: &Estimate) -> Option<f64> {
    Some(estimate.outcome.e2e.mean.0).filter(|seconds| seconds.is_finite())
}

fn closed_loop(estimate: &Estimate, users: u32) -> LoadLines {
    let mut flags = vec!["--concurrency \"$CONCURRENCY\" --request-count \"$REQUESTS\"".to_owned()];
    let requests = match estimate.traffic.requests {
        Some(finite) => finite.to_string(),
        None => {
            // Users who join over one request's latency stay spread out: there is no opening burst.
            let ramp = request_seconds(estimate).unwrap_or(LEAST_OPEN_SECONDS);
            let ramp = (ramp * 10.0).ceil() / 10.0;
            flags.push(format!("--concurrency-ramp-duration {ramp}"));
            format!("$(({GENERATIONS} * CONCURRENCY + {LEAST_REQUESTS}))")
        }
    };
    LoadLines {
        usage: "[CONCURRENCY=N] [REQUESTS=N] ",
        settings: format!(
            "CONCURRENCY=${{CONCURRENCY:-{users}}}\nREQUESTS=${{REQUESTS:-{requests}}}\n"
        ),
        flags,
    }
}

fn open_loop(estimate: &Estimate, rate: f64) -> LoadLines {
    let traffic = &estimate.traffic;
    let seconds = request_seconds(estimate).unwrap_or(0.0) * f64::from(GENERATIONS);
    let steady = (rate * seconds.max(LEAST_OPEN_SECONDS)).ceil() as u32;
    let requests = traffic.requests.unwrap_or(steady.max(LEAST_REQUESTS));
    let arrivals = match traffic.burstiness {
        1.0 => "--arrival-pattern poisson".to_owned(),
        shape => format!("--arrival-pattern gamma --arrival-smoothness {shape}"),
    };
    LoadLines {
        usage: "[RATE=PER_SECOND] [REQUESTS=N] ",
        settings: format!("RATE=${{RATE:-{rate}}}\nREQUESTS=${{REQUESTS:-{requests}}}\n"),
        flags: vec![
            "--request-rate \"$RATE\" --request-count \"$REQUESTS\"".to_owned(),
            arrivals,
        ],
    }
}

fn prompts(traffic: &Traffic) -> Vec<String> {
    if let Some(trace) = &traffic.trace {
        return vec![format!(
            "--input-file {TRACE_FILE} --custom-dataset-type mooncake_trace --isl-block-size {}",
            trace.block_tokens()
        )];
    }
    if let Some(flags) = endpoint::pooled_prompts(traffic) {
        return flags;
    }
    // aiperf puts the prefix in front of `--isl` tokens.
    let prefix = traffic.shared_prefix_tokens.min(traffic.text_tokens() - 1);
    let (input, output) = (traffic.text_tokens() - prefix, traffic.output_tokens);
    let floor = traffic.length_floor;
    let mut flags = vec![if floor >= 1.0 {
        format!("--isl {input} --osl {output}")
    } else if prefix == 0 && floor > 0.0 {
        format!(
            "--isl {input} --osl {output} --random-range-ratio {floor} --random-corpus-style sglang"
        )
    } else {
        let least = |tokens: u32| f64::from(tokens) * floor;
        let input = centred(least(traffic.text_tokens()) - f64::from(prefix), input);
        let output = centred(least(output), output);
        let ratios = quote(&json!({ "input": input.1, "output": output.1 }).to_string());
        format!(
            "--isl {} --osl {} --random-range-ratio {ratios}",
            input.0, output.0
        )
    }];
    if prefix > 0 {
        flags.push(format!(
            "--num-prefix-prompts 1 --prefix-prompt-length {prefix}"
        ));
        // With the prefix cache on, a repeated prompt would be cached whole.
        flags.push("--num-dataset-entries \"$REQUESTS\"".to_owned());
    } else {
        flags.push("--num-dataset-entries 1000".to_owned());
    }
    flags
}

/// A range as its middle, and its half-width as a share of that.
fn centred(least: f64, most: u32) -> (f64, f64) {
    let most = f64::from(most);
    let middle = ((least.max(1.0) + most) / 2.0).round();
    (middle, ((most / middle - 1.0) * 1e4).floor() / 1e4)
}
