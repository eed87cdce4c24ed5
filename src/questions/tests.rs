//! Properties of the search, on real tables and small spaces.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::select;

use super::{Fleet, Ranked, plan, recommend};
use crate::predict::Estimate;
use crate::resolve::{Library, Question};
use crate::scenario::Scenario;
use crate::search::{Target, amount};
use crate::serving::Load;

static LIBRARY: LazyLock<Library> = LazyLock::new(Library::default);

/// From `key=value key=value`. A later value replaces an earlier one.
fn scenario(keys: &str) -> Scenario {
    let mut scenario = Scenario::default();
    for (key, value) in keys
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='))
    {
        scenario.set(key, value).unwrap();
    }
    scenario
}

fn question(keys: &str) -> Question {
    Question::resolve(&scenario(keys), &LIBRARY).unwrap()
}

fn rows(keys: &str) -> Vec<Estimate> {
    let rows = recommend::cell(&question(keys), 5).unwrap().rows;
    rows.into_iter()
        .map(|Ranked { estimate, .. }| estimate)
        .collect()
}

fn throughput(keys: &str) -> f64 {
    rows(keys)
        .first()
        .map_or(0.0, |best| best.outcome.output_tokens_per_s.0)
}

/// What tells one row from another.
fn identities<'a>(rows: impl IntoIterator<Item = &'a Estimate>) -> Vec<String> {
    let identity = |Estimate {
                        deployment: d,
                        load,
                        outcome,
                        ..
                    }: &Estimate| {
        let settings = (d.weights, d.kv, d.draft_tokens);
        format!(
            "{} {:?} {:?} {settings:?} {load:?} {:?}",
            d.engine.name,
            shape(&d.pool),
            d.prefill.as_ref().map(shape),
            outcome.output_tokens_per_s
        )
    };
    rows.into_iter().map(identity).collect()
}

fn meets_targets(row: &Estimate) -> bool {
    !row.outcome.overloaded
        && !Target::ALL
            .iter()
            .any(|target| target.is_missed(&row.targets, &row.outcome))
}

/// The worst of a row's latencies over its target, when the row is simulated.
fn simulated_share_of_targets(keys: &str, row: &Estimate) -> f64 {
    let simulating = question(&format!("{keys} method=simulate"));
    let run = simulating.estimate(&row.deployment, row.load).unwrap();
    let share = |target: &Target| {
        Some(target.achieved(&run.targets, &run.outcome) / target.of(&run.targets)?)
    };
    Target::ALL.iter().filter_map(share).fold(0.0, f64::max)
}

/// Spaces small enough to search without bounds in an unoptimised build.
fn small_spaces() -> impl Strategy<Value = String> {
    let space = select(vec![
        "model=qwen3-8b gpu=h100 gpus=3 weights=fp8 kv=bf16 max_batch_tokens=2048,16384 max_running=40",
        "model=qwen3.5-27b gpu=h100 gpus=8 weights=bf16 kv=fp8 tp=2,4 pp=1 prefill_tp=2 serving=aggregated,disaggregated max_batch_tokens=8192 max_running=20",
        "model=qwen3-30b-a3b gpu=b200 gpus=3 weights=fp8 kv=fp8 pp=1 max_batch_tokens=4096 max_running=24",
        "model=qwen3.5-35b-a3b gpu=h200 gpus=2 weights=fp8 kv=bf16 accept_rate=0.7 draft_tokens=0,2 max_batch_tokens=8192 max_running=32",
        "model=qwen3-32b gpu=h100 gpus=2 weights=fp8 serving=aggregated",
    ]);
    let traffic = select(vec![
        "input_tokens=4000 output_tokens=1000",
        "input_tokens=12000 output_tokens=100",
        "input_tokens=3000 output_tokens=300 length_floor=0.5 shared_prefix_tokens=1000",
    ]);
    let targets = select(vec![
        "",
        "tpot=9",
        "tpot=14 ttft=900",
        "ttft=400",
        "e2e=6s",
        "tpot=25 ttft=2s confidence=0.9",
    ]);
    let engine = select(vec!["sglang", "vllm", "trtllm"]);
    (space, traffic, targets, engine).prop_map(|(space, traffic, targets, engine)| {
        format!("{space} {traffic} {targets} engine={engine}")
    })
}

fn rankings() -> impl Strategy<Value = &'static str> {
    select(vec![
        "",
        "",
        "",
        "concurrency=21",
        "concurrency=6,17,30",
        "rank_by=cost price=h100=2,h200=3,b200=5",
    ])
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn bounds_change_no_row(space in small_spaces(), ranking in rankings()) {
        let keys = format!("{space} {ranking}");
        prop_assert_eq!(identities(&rows(&keys)), identities(&rows(&format!("{keys} exhaustive=true"))));
    }

    #[test]
    fn every_row_is_sound(space in small_spaces(), ranking in rankings()) {
        let keys = format!("{space} {ranking}");
        let Scenario { gpus, targets, .. } = scenario(&keys);
        for row in rows(&keys) {
            prop_assert!(meets_targets(&row));
            prop_assert!(row.uncertainty.meet_probability >= targets.confidence);
            prop_assert!(Some(row.deployment.gpus()) <= gpus);
            prop_assert_eq!(row.deployment.check(&row.traffic), Ok(()));
            let own = row.traffic.mean_input() + row.traffic.mean_output() - f64::from(row.traffic.shared_prefix_tokens);
            prop_assert!(f64::from(row.outcome.running) * own <= row.cache_tokens);
        }
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn the_winner_is_within_5_percent_of_its_targets_when_simulated(space in small_spaces(), ranking in rankings()) {
        let keys = format!("{space} {ranking} max_running=");
        if let Some(winner) = rows(&keys).first() {
            prop_assert!(simulated_share_of_targets(&keys, winner) <= 1.05);
        }
    }

    #[test]
    fn a_looser_target_or_larger_budget_never_gives_less(space in small_spaces(), tpot in 6..30, gpus in 4..40) {
        // The check by simulation backs a winner off only past a margin, so it is not monotone.
        let at = |tpot, gpus| throughput(&format!("{space} tpot={tpot} gpus={gpus} method=steady"));
        let base = at(tpot, gpus);
        prop_assert!(at(tpot + 1, gpus) >= base);
        prop_assert!(at(tpot, gpus + 1) >= base);
    }
}

const SMALL: &str =
    "model=qwen3-8b gpu=h100 engine=vllm weights=fp8 input_tokens=1000 output_tokens=50";

#[test]
fn a_winner_does_not_rest_on_a_seed_that_spares_it_convoys() {
    let keys = "model=llama-3.1-8b gpu=h100 gpus=8 engine=vllm weights=fp8 input_tokens=16000 \
        output_tokens=300 ttft=300 tpot=20";
    let winner = &rows(keys)[0];
    for seed in [2, 3, 99] {
        let share = simulated_share_of_targets(&format!("{keys} seed={seed}"), winner);
        assert!(share <= 1.05, "{seed}: {share}");
    }
}

#[test]
fn the_thread_count_changes_nothing() {
    let question = question(&format!("{SMALL} gpus=8 engine= tpot=12 ttft=300"));
    let with = |threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        let found = pool.install(|| recommend(&question)).unwrap();
        let rows = found.rows.iter().map(|row| &row.estimate);
        let others = &found.alternatives;
        let others = [&others.other_serving, &others.confident, &others.explored];
        (
            identities(rows.chain(others.into_iter().filter_map(Option::as_deref))),
            found.rejections,
            found.limit,
        )
    };
    assert_eq!(with(1), with(5));
}

#[test]
fn the_alternatives_are_what_narrower_searches_give() {
    let keys = format!("{SMALL} gpus=4 weights= tpot=12 ttft=500 top=1");
    let found = recommend(&question(&keys)).unwrap();
    let best_with = |pin: String| identities(&rows(&format!("{keys} {pin}"))[..1]);
    assert_eq!(found.best_by_weights.len(), 2);
    for best in &found.best_by_weights {
        assert_eq!(
            identities([best]),
            best_with(format!("weights={}", best.deployment.weights))
        );
    }
    let (winner, other) = (
        &found.rows[0].estimate,
        *found.alternatives.other_serving.unwrap(),
    );
    assert_ne!(other.deployment.serving(), winner.deployment.serving());
    assert_eq!(
        identities([&other]),
        best_with(format!("serving={}", other.deployment.serving()))
    );
    let confident = *found.alternatives.confident.unwrap();
    assert!(confident.uncertainty.meet_probability >= Some(0.9));
    assert_eq!(identities([&confident]), best_with("confidence=0.9".into()));
    assert_eq!(
        found.rejections.iter().map(|(_, count)| count).sum::<u64>() + 1,
        found.candidates
    );
}

const TAILS: &str = "gpus=1 kv=fp8 output_tokens=4 tpot=40 ttft=250 percentile=99";

#[test]
fn the_screen_comes_close_to_simulating_everything() {
    let keys = format!("{SMALL} {TAILS} gpus=2 pp=1 max_batch_tokens=2048,8192 requests=600");
    let screened = &rows(&keys)[0];
    assert!(meets_targets(screened) && matches!(screened.load, Load::Rate(_)));
    let all = throughput(&format!("{keys} exhaustive=true"));
    assert!(screened.outcome.output_tokens_per_s.0 >= 0.98 * all);
}

#[test]
fn another_seed_hardly_moves_the_winner() {
    let [one, other] = [1, 2].map(|seed| {
        throughput(&format!(
            "{SMALL} {TAILS} max_batch_tokens=8192 seed={seed}"
        ))
    });
    assert!((one / other - 1.0).abs() < 0.03, "{one} and {other}");
}

#[test]
fn a_percentile_winner_at_its_capacity_is_stable_for_longer_and_under_other_seeds() {
    let keys = format!(
        "{SMALL} gpus=1 kv=fp8 output_tokens=4 max_batch_tokens=8192 ttft=30s percentile=99"
    );
    let winner = &rows(&keys)[0];
    let under = |change: &str| {
        let changed = question(&format!("{keys} {change}"));
        changed.estimate(&winner.deployment, winner.load).unwrap()
    };
    assert!(
        ["seed=2", "seed=3"]
            .iter()
            .all(|seed| meets_targets(&under(seed)))
    );
    // A queue that grew without end would wait ten times as long.
    assert!(under("requests=204800").outcome.ttft.mean < winner.outcome.ttft.mean * 2.0);
}

fn fleets(keys: &str) -> Vec<Fleet> {
    plan(&scenario(keys), &LIBRARY, &|| ())
        .unwrap()
        .cells
        .remove(0)
        .rows
}

#[test]
fn a_fleet_works_and_one_replica_fewer_does_not() {
    for demand in [
        "request_rate=400 top=1 tp=1 pp=1 kv=fp8 serving=aggregated",
        "request_rate=4000 method=steady spare=2",
        "concurrency=3000 headroom=10%",
    ] {
        let keys = format!("{SMALL} tpot=15 ttft=250 {demand}");
        let fleets = fleets(&keys);
        assert!(!fleets.is_empty() && fleets.is_sorted_by_key(|fleet| fleet.gpus));
        for Fleet {
            estimate,
            replicas,
            spares,
            replica_gpus,
            gpus,
            capacity,
            ..
        } in fleets
        {
            assert!(meets_targets(&estimate) && amount(capacity) >= amount(estimate.load));
            assert_eq!(
                (gpus, estimate.deployment.gpus()),
                (replicas * replica_gpus, (replicas - spares) * replica_gpus)
            );
            let mut fewer = estimate.deployment.clone();
            for pool in fewer.prefill.iter_mut().chain([&mut fewer.pool]) {
                pool.workers -= pool.workers / (replicas - spares);
            }
            assert!(
                fewer.pool.workers == 0
                    || !meets_targets(&question(&keys).estimate(&fewer, estimate.load).unwrap())
            );
        }
    }
}

#[test]
fn headroom_adds_to_the_demand() {
    let fleet = &fleets(&format!(
        "{SMALL} tpot=15 concurrency=100 headroom=10% top=1"
    ))[0];
    assert_eq!(
        (fleet.demand, fleet.estimate.load),
        (Load::Concurrency(100), Load::Concurrency(110))
    );
    assert_eq!(fleet.utilisation, 100.0 / amount(fleet.capacity));
}

fn shape(pool: &crate::deployment::Pool) -> impl std::fmt::Debug {
    (pool.layout, pool.workers, &pool.settings)
}
