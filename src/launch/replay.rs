//! The requests that `bench.sh` replays, as JSON Lines in aiperf's variant of Mooncake's format.

use serde_json::{Map, Value, json};

use super::clients::{priority_field, session_header};
use super::saved;
use crate::files::SavedFile;
use crate::predict::Estimate;
use crate::serving::{Load, Trace, Turn};
use crate::units::{PerSecond, Seconds};

/// Whole prompts, as `calibrate` also reads them.
pub const TRACE_FILE: &str = "trace.jsonl";
/// Only what each request adds to its session.
pub const SESSIONS_FILE: &str = "sessions.jsonl";
/// aiperf starts again from the top of a file that ends before the run does.
const MOST_DRAWN_REQUESTS: u32 = 100_000;

fn rate(estimate: &Estimate) -> Option<PerSecond> {
    match estimate.load {
        Load::Rate(rate) => Some(rate),
        Load::Concurrency(_) => None,
    }
}

/// Whether aiperf's flags cannot describe the traffic, or its trace must be sent by conversation.
pub fn plays_sessions(estimate: &Estimate) -> bool {
    let traffic = &estimate.traffic;
    match traffic.trace {
        Some(_) => {
            let pauses = rate(estimate).is_none() && traffic.has_conversations();
            pauses || session_header(estimate).is_some() && traffic.has_many_prefixes()
        }
        None => traffic.conversations.is_some() || traffic.mix().is_some(),
    }
}

/// Whether the file says when requests are sent. aiperf's own rate would count every turn, and so
/// start far too many conversations at first.
pub fn is_scheduled(estimate: &Estimate) -> bool {
    let traffic = &estimate.traffic;
    rate(estimate).is_some() && (traffic.trace.is_some() || traffic.conversations.is_some())
}

fn line(estimate: &Estimate, mut fields: Map<String, Value>, priority: u8) -> String {
    if let Some(priority) = priority_field(estimate, priority) {
        fields.insert("extra".into(), json!({ "priority": priority }));
    }
    format!("{}\n", Value::Object(fields))
}

fn recorded_requests(estimate: &Estimate) -> usize {
    let requests = estimate.traffic.requests;
    requests.map_or(usize::MAX, |count| count as usize)
}

pub fn trace_file(estimate: &Estimate, trace: &Trace) -> SavedFile {
    let records = trace
        .records(rate(estimate))
        .take(recorded_requests(estimate));
    let lines = records.map(|(fields, class)| {
        let class = estimate.traffic.classes.get(class);
        line(estimate, fields, class.map_or(0, |class| class.priority))
    });
    saved(TRACE_FILE, lines.collect())
}

/// aiperf plays a schedule to its end, so only the requests that are sent first are kept in it.
fn keep_earliest(turns: &mut Vec<Turn>, requests: usize, latency: Seconds) {
    let mut sent = Seconds::ZERO;
    let times = Vec::from_iter(turns.iter().map(|turn| {
        sent = (turn.time).unwrap_or(sent + latency + turn.pause.unwrap_or_default());
        sent.0
    }));
    let mut sorted = times.clone();
    sorted.sort_by(f64::total_cmp);
    let first_unsent = sorted.get(requests).copied().unwrap_or(f64::INFINITY);
    let mut times = times.into_iter();
    turns.retain(|_| times.next().is_some_and(|time| time < first_unsent));
}

/// For a run of so many requests, which leaves up to `unsent` later turns. Also returns the tokens
/// that one hash stands for.
pub fn sessions_file(estimate: &Estimate, requests: u32, unsent: u32) -> (SavedFile, u32) {
    let (traffic, requests) = (
        &estimate.traffic,
        requests.min(MOST_DRAWN_REQUESTS) as usize,
    );
    let drawn = match traffic.trace {
        Some(_) => recorded_requests(estimate),
        None => requests + unsent.min(MOST_DRAWN_REQUESTS) as usize,
    };
    let rate = rate(estimate).filter(|_| is_scheduled(estimate));
    let mut sessions = traffic.sessions(drawn, rate, estimate.seed);
    if rate.is_some() && traffic.trace.is_none() {
        let latency = Some(estimate.outcome.e2e.mean).filter(|mean| mean.0.is_finite());
        keep_earliest(&mut sessions.turns, requests, latency.unwrap_or_default());
    }
    let lines = sessions.turns.into_iter().map(|turn| {
        let ms = |time: Seconds| Value::from(time.ms().round() as u64);
        let fields = [
            ("session_id", Some(turn.session.to_string().into())),
            ("timestamp", turn.time.map(ms)),
            ("delay", turn.pause.map(ms)),
            ("input_length", Some(turn.new_tokens.into())),
            ("output_length", Some(turn.output.into())),
            (
                "hash_ids",
                (!turn.hashes.is_empty()).then(|| turn.hashes.into()),
            ),
        ];
        let given = (fields.into_iter()).filter_map(|(name, value)| Some((name.into(), value?)));
        line(estimate, given.collect(), turn.priority)
    });
    (saved(SESSIONS_FILE, lines.collect()), sessions.block_tokens)
}
