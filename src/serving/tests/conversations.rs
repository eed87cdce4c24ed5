//! Conversations, routers and offload, on made-up step costs.

use super::*;
use crate::serving::cache::{Homing, Loading};

/// Ten turns that each add 400 tokens and an answer of 100, ten seconds apart, on four workers.
fn chat(router: Router) -> Setup {
    let traffic = Traffic {
        conversations: Some(Conversations {
            turns: 10.0,
            turn_tokens: 400,
            think_time: Seconds(10.0),
            context: 100_000,
        }),
        ..Traffic::fixed(2_000, 100)
    };
    Setup::new(REALISTIC, Order::Mixed, traffic).with(|setup| {
        (setup.workers, setup.router) = (4, router);
        setup.policy.cache.placement.picks_rank = true;
    })
}

const USERS: Load = Load::Concurrency(120);
/// A mean prompt has 2,000 + 4.95 x 500 tokens. It computes 2,000 once in ten turns, and else 401.
const BEST_HIT_RATE: f64 = 1.0 - (200.0 + 0.9 * 401.0) / 4_475.0;

fn hit_rate(setup: &Setup, load: Load) -> f64 {
    setup.screen(load, 0.4).reuse.hit_rate
}

#[test]
fn affinity_finds_every_earlier_turn_and_blind_routers_do_not() {
    assert_near(chat(Router::Sticky).traffic.mean_input(), 4_475.0, 1e-9);
    for router in [Router::Sticky, Router::CacheAware] {
        assert_near(hit_rate(&chat(router), USERS), BEST_HIT_RATE, 0.01);
    }
    for router in [Router::RoundRobin, Router::LeastLoaded] {
        assert!((0.4..0.6).contains(&hit_rate(&chat(router), USERS)));
    }
}

#[test]
fn users_who_think_send_fewer_requests() {
    let outcome = chat(Router::Sticky).screen(USERS, 0.4);
    let cycle = outcome.e2e.mean.0 + 9.0;
    assert_near(outcome.requests_per_s.0, 120.0 / cycle, 1e-6);
    // The same rate of open arrivals meets the same latency.
    let open = chat(Router::Sticky).screen(Load::Rate(outcome.requests_per_s), 0.4);
    assert_near(open.e2e.mean.0, outcome.e2e.mean.0, 0.03);
    assert_near(open.reuse.hit_rate, BEST_HIT_RATE, 0.01);
}

#[test]
fn a_hash_places_conversations_less_evenly_than_turns_do() {
    let slowest = |homing| {
        let setup = chat(Router::Sticky).with(|setup| setup.policy.cache.placement.homing = homing);
        let outcome = setup.screen(Load::Concurrency(400), 0.3);
        outcome.e2e.percentile(90.0).unwrap()
    };
    assert!(slowest(Homing::Hashed) > slowest(Homing::InTurn));
}

#[test]
fn each_rank_has_its_own_cache() {
    let ranked = |picks_rank| {
        chat(Router::Sticky).with(|setup| {
            (setup.workers, setup.policy.ranks) = (1, 4);
            setup.policy.cache.placement.picks_rank = picks_rank;
        })
    };
    assert_near(hit_rate(&ranked(true), USERS), BEST_HIT_RATE, 0.01);
    assert!(hit_rate(&ranked(false), USERS) < 0.6);
}

#[test]
fn a_prefill_worker_computes_the_last_answer_again() {
    let setup = chat(Router::Sticky).with(|setup| setup.prefill_workers = 2);
    let expected = 1.0 - (200.0 + 0.9 * 500.0) / 4_475.0;
    assert_near(hit_rate(&setup, USERS), expected, 0.01);
}

#[test]
fn a_few_workers_stand_in_for_many_under_any_router() {
    let sized = |router, workers| {
        let setup = chat(router).with(|setup| setup.workers = workers);
        setup.screen(Load::Concurrency(20 * workers), 0.3)
    };
    let (few, many) = (sized(Router::Sticky, 8), sized(Router::Sticky, 8_000));
    assert_near(many.requests_per_s / few.requests_per_s, 1_000.0, 1e-6);
    // Among 64 workers a turn finds one of its 4.95 earlier ones about 7% of the time.
    assert!((0.04..0.07).contains(&sized(Router::RoundRobin, 64).reuse.hit_rate));
}

#[test]
fn offload_wins_back_the_hits_of_a_small_cache_and_the_solver_agrees() {
    let small = chat(Router::Sticky).with(|setup| setup.policy.cache_tokens = 120_000.0);
    let offloading = small.clone().with(|setup| setup.offload = Bytes(2e6));
    let [without, with] = [&small, &offloading].map(|setup| setup.screen(USERS, 0.4).reuse);
    assert!(without.hit_rate < 0.7 && without.offload_hit_rate == 0.0);
    assert_near(with.hit_rate, BEST_HIT_RATE, 0.03);
    assert_near(with.hit_rate - with.offload_hit_rate, without.hit_rate, 0.1);
    assert_near(small.solve(USERS).reuse.hit_rate, without.hit_rate, 0.1);
    assert_near(offloading.solve(USERS).reuse.hit_rate, with.hit_rate, 0.03);
}

#[test]
fn only_a_router_that_reads_prompts_keeps_a_prefix_on_one_worker() {
    let grouped = |router| {
        let mut setup = chat(router);
        setup.traffic = Traffic {
            shared_prefix_tokens: 1_800,
            prefix_groups: 100,
            ..Traffic::fixed(2_000, 20)
        };
        setup.policy.cache_tokens = 90_000.0;
        hit_rate(&setup, per_second(20.0))
    };
    assert!(grouped(Router::CacheAware) > 0.85);
    assert!(grouped(Router::Sticky) < 0.5);
}

#[test]
fn conversations_that_outgrow_the_context_are_ended_and_counted() {
    let mut setup = chat(Router::Sticky);
    // Room for 11 later turns. A Poisson number of mean 9 is larger 19.7% of the time.
    setup.traffic.conversations.as_mut().unwrap().context = 2_100 + 11 * 500;
    assert_eq!(setup.traffic.longest_context(), 7_600);
    assert_near(setup.simulate(USERS).reuse.cut_share.unwrap(), 0.197, 0.2);
    assert_eq!(
        chat(Router::Sticky).screen(USERS, 0.1).reuse.cut_share,
        Some(0.0)
    );
}

#[test]
fn a_rate_that_thrashes_the_cache_is_an_overload() {
    let setup = chat(Router::Sticky).with(|setup| setup.policy.cache_tokens = 120_000.0);
    let [light, heavier] = [2.5, 5.0].map(|rate| setup.screen(per_second(rate), 0.2));
    assert!(!heavier.overloaded);
    assert_near(
        heavier.utilisation.unwrap(),
        2.0 * light.utilisation.unwrap(),
        1e-9,
    );
    let flooded = setup.screen(per_second(60.0), 0.2);
    assert!(flooded.overloaded && flooded.reuse.hit_rate < 0.3);
}

#[test]
fn a_load_from_the_host_takes_the_time_that_its_engine_gives_it() {
    // The second prompt pushes the first out of the GPU, and the third repeats 1,024 tokens of it.
    let line = |ms, hashes| {
        format!(
            r#"{{"timestamp": {ms}, "input_length": 1100, "output_length": 1, "hash_ids": {hashes}}}"#
        )
    };
    let text = [(0, "[1,2,3]"), (5_000, "[4,5,6]"), (10_000, "[1,2,7]")];
    let traffic = Traffic {
        requests: Some(3),
        ..trace_of(text.map(|(ms, hashes)| line(ms, hashes)).join("\n"))
    };
    let ttft = |loading| {
        let mut setup = Setup::new(PLAIN, Order::Mixed, traffic.clone());
        (setup.policy.cache_tokens, setup.offload) = (1_101.0, Bytes(1e4));
        setup.policy.cache.offloading.loading = loading;
        setup.policy.cache.load_per_token = Seconds::from_ms(0.125);
        let outcome = setup.simulate(per_second(0.2));
        assert_near(outcome.reuse.offload_hit_rate, 1_024.0 / 3_300.0, 1e-9);
        each_ms(&outcome.ttft, 3)[0]
    };
    // Loading takes 128 ms, and the step for the other 76 tokens 86 ms.
    assert_near(ttft(Loading::Aside), 214.0, 1e-5);
    assert_near(ttft(Loading::BeforeStep), 214.0, 1e-5);
    assert_near(ttft(Loading::Overlapped), 128.0, 1e-5);
}

#[test]
fn the_tree_of_a_trace_shares_exactly_the_common_hashes() {
    let prompts = [
        [1, 2, 3, 4],
        [1, 2, 5, 6],
        [1, 7, 8, 9],
        [1, 2, 5, 10],
        [1, 2, 3, 4],
    ];
    let lines = (0..).zip(prompts).map(|(ms, hashes)| {
        format!(r#"{{"timestamp": {ms}, "input_length": 2000, "output_length": 1, "hash_ids": {hashes:?}}}"#)
    });
    let traffic = trace_of(Vec::from_iter(lines).join("\n"));
    let tree = traffic.prefix_tree().unwrap();
    let paths = [0, 1, 2, 3, 4].map(|row| {
        let mut path = Vec::new();
        tree.add_path(row, 0, 2_000, &mut path);
        path
    });
    let shared = |a: usize, b: usize| {
        let common = paths[a].iter().zip(&paths[b]).take_while(|(a, b)| a == b);
        common.last().map_or(0, |(segment, _)| segment.end)
    };
    assert_eq!(
        [(0, 1), (0, 2), (1, 3), (0, 4)].map(|(a, b)| shared(a, b)),
        [1_024, 512, 1_536, 2_000]
    );
    assert_near(
        tree.reused_within(1e6),
        (1_024.0 + 512.0 + 1_536.0 + 2_000.0) / 5.0,
        1e-9,
    );
    assert!(tree.reused_within(3_000.0) < tree.reused_within(1e6));
}
