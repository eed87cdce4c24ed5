//! `bench.sh`: replays the planned traffic, and leaves a result that `calibrate` reads.

use serde_json::json;

use super::clients::session_header;
use super::facts::{PoolLaunch, model_argument};
use super::replay::{self, SESSIONS_FILE, TRACE_FILE};
use super::template::{fill, quote};
use super::{FRONT_PORT, endpoint, heading, saved, unwritable};
use crate::error::Result;
use crate::files::SavedFile;
use crate::predict::Estimate;
use crate::predict::keys::planned_keys;
use crate::serving::{Load, Traffic};

/// A steady run lasts this many requests' latencies, so that its start and end count for little.
const GENERATIONS: u32 = 20;
/// The same for whole conversations.
const CONVERSATION_GENERATIONS: f64 = 3.0;
const LEAST_REQUESTS: u32 = 100;
const LEAST_OPEN_SECONDS: f64 = 300.0;

pub fn files(estimate: &Estimate) -> Result<Vec<SavedFile>> {
    let traffic = &estimate.traffic;
    let load = match estimate.load {
        Load::Concurrency(users) => closed_loop(estimate, users),
        Load::Rate(rate) => open_loop(estimate, rate.0),
    };
    let mut data = Vec::from_iter(
        traffic
            .trace
            .iter()
            .map(|trace| replay::trace_file(estimate, trace)),
    );
    let prompts = match (replay::plays_sessions(estimate), &traffic.trace) {
        (true, _) => {
            let (file, block_tokens) = replay::sessions_file(estimate, load.requests, load.unsent);
            data.push(file);
            replayed(SESSIONS_FILE, block_tokens)
        }
        (false, Some(trace)) => replayed(TRACE_FILE, trace.block_tokens()),
        (false, None) => prompts(traffic),
    };
    let mut files = vec![
        saved("bench.sh", script(estimate, prompts, load)),
        saved("planned.toml", planned(estimate)?),
    ];
    files.extend(data);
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
        keys["trace_class"] = json!(null);
        let has_hashes = trace
            .records(None)
            .any(|(fields, _)| fields.contains_key("hash_ids"));
        keys["trace_block_tokens"] = has_hashes.then(|| trace.block_tokens()).into();
    }
    // The result of a schedule does not record its rate.
    let scheduled = (replay::is_scheduled(estimate) && estimate.traffic.trace.is_none())
        .then(|| keys["request_rate"].clone());
    keys.retain(|key, value| !value.is_null() && !OF_THE_QUESTION.contains(&key.as_str()));
    keys.extend(scheduled.map(|rate| ("request_rate".to_owned(), rate)));
    let keys = toml::to_string(&keys).map_err(unwritable)?;
    Ok(format!(
        "# What serve.sh starts and bench.sh sends, for `inferplan calibrate --scenario`.\n\
         format = 1\n{keys}"
    ))
}

fn script(estimate: &Estimate, prompts: Vec<String>, load: LoadLines) -> String {
    let traffic = &estimate.traffic;
    let mut flags = vec![
        "aiperf profile".to_owned(),
        format!("--model {}", quote(&model_argument(estimate))),
        format!("--url \"${{URL:-http://localhost:{FRONT_PORT}}}\""),
    ];
    flags.extend(endpoint::flags(traffic, replay::plays_sessions(estimate)));
    flags.extend(session_header(estimate).map(|name| format!("--session-header {name}")));
    if estimate.deployment.trust_remote_code {
        flags.push("--tokenizer-trust-remote-code".to_owned());
    }
    flags.extend(prompts);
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
    /// At the planned load, and at most how many later turns of their conversations go unsent.
    requests: u32,
    unsent: u32,
}

/// Infinite when overloaded.
fn request_seconds(estimate: &Estimate) -> Option<f64> {
    Some(estimate.outcome.e2e.mean.0).filter(|seconds| seconds.is_finite())
}

/// How long a mean conversation lasts, in the class that has the longest. Zero without any.
fn conversation_seconds(traffic: &Traffic, request_seconds: f64) -> f64 {
    let Some(classes) = traffic.mix() else {
        let turns = traffic.conversations.map_or(0.0, |each| each.turns);
        return turns * (request_seconds + traffic.mean_pause().0);
    };
    let each = classes
        .iter()
        .map(|class| conversation_seconds(&class.traffic, request_seconds));
    each.fold(0.0, f64::max)
}

fn closed_loop(estimate: &Estimate, users: u32) -> LoadLines {
    let traffic = &estimate.traffic;
    let mut flags = vec!["--concurrency \"$CONCURRENCY\" --request-count \"$REQUESTS\"".to_owned()];
    let (count, requests) = match traffic.requests {
        Some(finite) => (finite.to_string(), finite),
        None => {
            let request = request_seconds(estimate).unwrap_or(LEAST_OPEN_SECONDS);
            let (cycle, whole) = (
                request + traffic.mean_pause().0,
                conversation_seconds(traffic, request),
            );
            // Users who join over one conversation, or one request, stay spread out: there is no
            // opening burst.
            let ramp = (whole.max(cycle) * 10.0).ceil() / 10.0;
            flags.push(format!("--concurrency-ramp-duration {ramp}"));
            let each = GENERATIONS.max((CONVERSATION_GENERATIONS * whole / cycle).round() as u32);
            let count = format!("$(({each} * CONCURRENCY + {LEAST_REQUESTS}))");
            (
                count,
                each.saturating_mul(users).saturating_add(LEAST_REQUESTS),
            )
        }
    };
    let unsent =
        conversation_seconds(traffic, 1.0) / (1.0 + traffic.mean_pause().0) * f64::from(users);
    LoadLines {
        usage: "[CONCURRENCY=N] [REQUESTS=N] ",
        settings: format!(
            "CONCURRENCY=${{CONCURRENCY:-{users}}}\nREQUESTS=${{REQUESTS:-{count}}}\n"
        ),
        flags,
        requests,
        unsent: unsent as u32,
    }
}

fn open_loop(estimate: &Estimate, rate: f64) -> LoadLines {
    let traffic = &estimate.traffic;
    if traffic.trace.is_some() {
        return LoadLines {
            flags: vec!["--fixed-schedule".to_owned()],
            ..LoadLines::default()
        };
    }
    let request = request_seconds(estimate).unwrap_or(0.0);
    let whole = conversation_seconds(traffic, request);
    let seconds = (request * f64::from(GENERATIONS)).max(whole * CONVERSATION_GENERATIONS);
    let steady = (rate * seconds.max(LEAST_OPEN_SECONDS)).ceil() as u32;
    let requests = traffic.requests.unwrap_or(steady.max(LEAST_REQUESTS));
    if replay::is_scheduled(estimate) {
        return LoadLines {
            flags: vec!["--fixed-schedule".to_owned()],
            requests,
            unsent: (2.0 * rate * whole) as u32,
            ..LoadLines::default()
        };
    }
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
        requests,
        unsent: 0,
    }
}

fn replayed(file: &str, block_tokens: u32) -> Vec<String> {
    vec![format!(
        "--input-file {file} --custom-dataset-type mooncake_trace --isl-block-size {block_tokens}"
    )]
}

fn prompts(traffic: &Traffic) -> Vec<String> {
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
            "--num-prefix-prompts {} --prefix-prompt-length {prefix}",
            traffic.prefix_groups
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
