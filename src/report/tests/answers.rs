//! Answers of real deployments with made-up predictions, so that refitting changes no test here.

use crate::cost::Operator;
use crate::evidence::{Evidence, Latency};
use crate::predict::Estimate;
use crate::questions::{Alternatives, Cell, Fleet, Infeasible, Ranked, Recommendation, Sweep};
use crate::ranges::Uncertainty;
use crate::report::Answer;
use crate::resolve::{Library, Question};
use crate::scenario::{Axis, Scenario};
use crate::serving::{Load, Spread};
use crate::units::{Bytes, PerSecond, Seconds};

/// `keys` are `name=value` words, over a small question with targets and a price.
pub fn scenario(keys: &str) -> Scenario {
    let base = "model=qwen3-32b gpu=h100 input_tokens=2000 output_tokens=500 ttft=1s tpot=30ms";
    let mut scenario = Scenario::default();
    for word in format!("{base} price=h100=2.50 {keys}").split_whitespace() {
        let (key, value) = word.split_once('=').unwrap();
        scenario.set(key, value).unwrap();
    }
    scenario
}

/// TTFT is 400 ms, so each user gets a token in about `tpot_ms`.
pub fn estimate(keys: &str, users: u32, tpot_ms: f64) -> Estimate {
    thread_local!(static LIBRARY: Library = Library::default());
    let pins = "engine=sglang weights=fp8 kv=fp8 attention_kernel=fa3 max_batch_tokens=8192";
    let scenario = scenario(&format!("{pins} concurrency={users} {keys}"));
    let question = LIBRARY.with(|library| Question::resolve(&scenario, library).unwrap());
    let (deployment, load) = question.pinned().unwrap();
    let mut estimate = question.estimate(&deployment, load).unwrap();

    let (ttft, tpot) = (Seconds(0.4), Seconds::from_ms(tpot_ms));
    let e2e = ttft + tpot * 500.0;
    let outcome = &mut estimate.outcome;
    [outcome.ttft, outcome.tpot, outcome.e2e] = [ttft, tpot, e2e].map(Spread::of_mean);
    outcome.requests_per_s = PerSecond(f64::from(users) / e2e.0);
    outcome.output_tokens_per_s = outcome.requests_per_s * 500.0;
    outcome.running = users / deployment.pool.workers;
    estimate.uncertainty = Uncertainty {
        classes: Vec::new(),
        ttft: (ttft * 0.75, ttft * 1.5),
        tpot: (tpot * 0.9, tpot * 1.15),
        meet_probability: Some((0.5 + (30.0 - tpot_ms) / 10.0).clamp(0.0, 1.0)),
        uncovered: Vec::from_iter(
            deployment
                .prefill
                .as_ref()
                .map(|_| "disaggregated serving".into()),
        ),
    };
    let time = |ms, evidence| Latency::new(Seconds::from_ms(ms), evidence);
    estimate.time_by_operator = vec![
        (Operator::Attention, time(60.0, Evidence::Measured)),
        (Operator::Mlp, time(120.0, Evidence::Interpolated)),
        (Operator::Host, time(20.0, Evidence::Modelled)),
    ];
    estimate.evidence = (estimate.time_by_operator.iter().map(|(_, time)| *time)).sum();
    let [weights, cache, rest] = [16.0, 56.0, 8.0].map(Bytes::from_gib);
    for memory in estimate
        .prefill_memory
        .iter_mut()
        .chain([&mut estimate.memory])
    {
        memory.parts = vec![("weights", weights), ("cache", cache), ("reserve", rest)];
        (memory.weights, memory.cache) = (weights, cache);
    }
    estimate.cache_tokens = 900_000.0;
    estimate.notes = vec!["The output head borrows a near shape".into()];
    estimate
}

const SPLIT: &str = "tp=4 prefill_tp=2 prefill_workers=2";
const WHOLE: &str = "tp=2 workers=4";

fn ranked(estimate: Estimate, near_tie: bool) -> Ranked {
    Ranked { estimate, near_tie }
}

pub fn too_slow() -> Infeasible {
    Infeasible {
        limit: "The lowest TPOT that can be reached is 6.1 ms.".into(),
        remedy: Some("A TPOT target of 6.1 ms would do.".into()),
        ..Infeasible::default()
    }
}

pub fn recommendation() -> Recommendation {
    let (winner, second) = (estimate(SPLIT, 400, 29.9), estimate(WHOLE, 380, 29.5));
    let third = estimate("tp=4 workers=2 weights=bf16", 240, 29.0);
    let loads = [(8, 10.0), (100, 14.0), (300, 25.0), (500, 36.0)];
    let curve = loads.map(|(users, tpot)| estimate(SPLIT, users, tpot));
    Recommendation {
        why: None,
        limit: Some("The TPOT target binds.".into()),
        best_by_weights: vec![winner.clone(), third.clone()],
        alternatives: Alternatives {
            confident: Some(estimate(WHOLE, 300, 25.0).into()),
            other_serving: Some(second.clone().into()),
            speculative: None,
            explored: Some(estimate("pp=4 workers=2", 440, 29.9).into()),
            class_pools: Vec::new(),
        },
        backed: Some(second.clone()),
        nearest_run: Some("A run at tp4 with 256 users measured a TPOT of 31 ms.".into()),
        curves: vec![curve.into()],
        rejections: vec![
            ("weights do not fit".into(), 10),
            ("misses TPOT".into(), 30),
        ],
        candidates: 43,
        rows: vec![
            ranked(winner, false),
            ranked(second, true),
            ranked(third, false),
        ],
    }
}

fn axis(key: &'static str, values: &[&str]) -> Axis {
    let values = values.iter().map(|value| value.to_string()).collect();
    Axis { key, values }
}

fn cell<Row>(values: &[&str], row: Option<Row>) -> Cell<Row> {
    Cell {
        values: values.iter().map(|value| value.to_string()).collect(),
        why: row.is_none().then(too_slow),
        rows: Vec::from_iter(row),
        alternatives: Alternatives::default(),
    }
}

pub fn sweep() -> (Answer, Scenario) {
    let winner = |keys, users, tpot| Some(ranked(estimate(keys, users, tpot), false));
    let axes = vec![
        axis("input_tokens", &["1000", "8000"]),
        axis("tpot", &["5ms", "20ms", "30ms"]),
    ];
    let mut cells = vec![
        cell(&["1000", "5ms"], None),
        cell(&["1000", "20ms"], winner(WHOLE, 320, 19.9)),
        cell(&["1000", "30ms"], winner(WHOLE, 600, 29.9)),
        cell(&["8000", "5ms"], None),
        cell(&["8000", "20ms"], winner(WHOLE, 60, 19.8)),
        cell(&["8000", "30ms"], winner(SPLIT, 120, 29.7)),
    ];
    cells[4].alternatives.explored = winner("pp=4 workers=2", 72, 19.8).map(Box::new);
    let mut scenario = scenario("gpus=8");
    scenario.vary = axes.clone();
    (Answer::Sweep(Sweep { axes, cells }), scenario)
}

/// With one spare, and 100 users for each replica that is up.
pub fn fleet(tp: u32, live: u32) -> Fleet {
    let (replicas, users) = (live + 1, live * 90);
    let estimate = estimate(&format!("tp={tp} workers={live}"), users, 28.0);
    Fleet {
        demand_tokens_per_s: estimate.outcome.output_tokens_per_s.0,
        estimate,
        replicas,
        spares: 1,
        replica_gpus: tp,
        gpus: tp * replicas,
        nodes: (tp * replicas).div_ceil(8),
        demand: Load::Concurrency(users),
        capacity: Load::Concurrency(live * 100),
        utilisation: 0.9,
    }
}

pub fn plan() -> (Answer, Scenario) {
    let mut only = cell(&[], Some(fleet(2, 4)));
    only.rows.push(fleet(4, 4));
    let (axes, cells) = (Vec::new(), vec![only]);
    (Answer::Plan(Sweep { axes, cells }), scenario("spare=1"))
}

pub fn growth() -> (Answer, Scenario) {
    let axes = vec![axis("concurrency", &["90", "360", "720"])];
    let cells = vec![
        cell(&["90"], Some(fleet(2, 1))),
        cell(&["360"], Some(fleet(2, 4))),
        cell(&["720"], Some(fleet(2, 8))),
    ];
    let mut scenario = scenario("spare=1");
    scenario.vary = axes.clone();
    (Answer::Plan(Sweep { axes, cells }), scenario)
}
