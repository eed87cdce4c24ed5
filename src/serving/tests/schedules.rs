//! Schedules worked by hand. A step takes 10 ms, and 1 ms more for each prompt token.

use super::*;

/// Replays requests, and asserts their TTFTs and end-to-end latencies in ms, each in rising order.
#[track_caller]
fn check(
    order: Order,
    change: impl FnOnce(&mut Setup),
    requests: &[(f64, u32, u32)],
    ttft: &[f64],
    e2e: &[f64],
) {
    // A last request, far later, keeps the rate low enough to be no overload.
    let requests = [requests, &[(1e6, 1, 1)]].concat();
    let (mut traffic, load) = replay(&requests);
    traffic.requests = Some(ttft.len() as u32);
    let outcome = Setup::new(PLAIN, order, traffic)
        .with(change)
        .simulate(load);
    let rounded = |spread| {
        each_ms(spread, ttft.len())
            .iter()
            .map(|ms| (ms * 100.0).round() / 100.0)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (&rounded(&outcome.ttft)[..], &rounded(&outcome.e2e)[..]),
        (ttft, e2e)
    );
}

const TWO: [(f64, u32, u32); 2] = [(0.0, 20, 6), (45.0, 100, 2)];

#[test]
fn prefill_first_stalls_decoding() {
    // Prefill to 30, decode to 50, the second's prefill to 160, then three steps for the first.
    check(
        Order::PrefillFirst,
        |_| {},
        &TWO,
        &[30.0, 115.0],
        &[125.0, 190.0],
    );
}

#[test]
fn a_mixed_step_decodes_too() {
    check(Order::Mixed, |_| {}, &TWO, &[30.0, 115.0], &[125.0, 180.0]);
}

#[test]
fn chunks_follow_the_budget() {
    let budget = |setup: &mut Setup| setup.policy.token_budget = 50;
    // From 50: chunks of 50 and 50, to 170.
    check(
        Order::PrefillFirst,
        budget,
        &TWO,
        &[30.0, 125.0],
        &[135.0, 200.0],
    );
    // Decoding takes a token of each step: 49, 49 and 2, to 180, which ends the first request.
    check(Order::Mixed, budget, &TWO, &[30.0, 135.0], &[145.0, 180.0]);
}

#[test]
fn max_running_makes_a_queue() {
    // The second starts when the first ends, at 80.
    check(
        Order::Mixed,
        |setup| setup.policy.max_running = 1,
        &TWO,
        &[30.0, 145.0],
        &[80.0, 155.0],
    );
}

#[test]
fn the_scheduler_reads_every_recv_interval() {
    // It reads after the fourth decode step, at 70.
    check(
        Order::PrefillFirst,
        |setup| setup.policy.recv_interval = 4,
        &TWO,
        &[30.0, 135.0],
        &[145.0, 190.0],
    );
}

#[test]
fn a_step_planned_ahead_misses_a_request() {
    // The step at 50 was planned at 40.
    check(
        Order::PrefillFirst,
        |setup| setup.front_end.lookahead_steps = 1.0,
        &TWO,
        &[30.0, 125.0],
        &[135.0, 190.0],
    );
}

#[test]
fn the_front_end_takes_one_request_at_a_time() {
    let front_end = |setup: &mut Setup| {
        setup.front_end = FrontEnd {
            delay: Seconds(0.007),
            per_request: Seconds(0.03),
            per_prompt_token: Seconds(0.001),
            ..FrontEnd::default()
        };
    };
    check(
        Order::Mixed,
        front_end,
        &[(0.0, 10, 1), (0.0, 10, 1)],
        &[67.0, 107.0],
        &[67.0, 107.0],
    );
}

#[test]
fn streaming_less_often_shortens_steps() {
    for (stream_interval, e2e) in [(1, 76.0), (4, 64.0)] {
        let streaming = |setup: &mut Setup| {
            (setup.front_end.per_chunk, setup.policy.stream_interval) =
                (Seconds(0.004), stream_interval);
        };
        check(Order::Mixed, streaming, &[(0.0, 10, 5)], &[20.0], &[e2e]);
    }
}

#[test]
fn each_policy_meets_a_full_cache_in_its_own_way() {
    let requests = [(0.0, 10, 10), (0.0, 10, 10)];
    let full = |when_full, tokens| {
        move |setup: &mut Setup| {
            (setup.policy.when_full, setup.policy.cache_tokens) = (when_full, tokens)
        }
    };
    // Both hold 15 tokens at 70. The second recomputes them once the first has ended, at 120.
    check(
        Order::Mixed,
        full(WhenFull::Preempt, 30.0),
        &requests,
        &[30.0, 30.0],
        &[120.0, 185.0],
    );
    check(
        Order::Mixed,
        full(WhenFull::NoEvict, 39.0),
        &requests,
        &[20.0, 130.0],
        &[110.0, 220.0],
    );
    // Admission wants 22 + 9 + 0.7 x 9 tokens. Both hold 19 at 110, one step from their end.
    check(
        Order::PrefillFirst,
        full(WhenFull::Retract, 38.0),
        &requests,
        &[30.0, 30.0],
        &[120.0, 149.0],
    );
    check(
        Order::PrefillFirst,
        full(WhenFull::Retract, 37.0),
        &requests,
        &[20.0, 130.0],
        &[110.0, 220.0],
    );
}

#[test]
fn a_state_slot_takes_cache() {
    let slots = |setup: &mut Setup| {
        (
            setup.policy.cache_tokens,
            setup.policy.request_overhead_tokens,
        ) = (1000.0, 500.0)
    };
    check(
        Order::Mixed,
        slots,
        &[(0.0, 10, 2), (0.0, 10, 2)],
        &[20.0, 50.0],
        &[30.0, 60.0],
    );
}

#[test]
fn ranks_step_together() {
    let ranks = |setup: &mut Setup| setup.policy.ranks = 2;
    // The short prompt takes as long as the long one.
    check(
        Order::PrefillFirst,
        ranks,
        &[(0.0, 10, 2), (0.0, 90, 2)],
        &[100.0, 100.0],
        &[110.0, 110.0],
    );
    // The first request decodes beside the other rank's prefill.
    check(
        Order::PrefillFirst,
        ranks,
        &TWO,
        &[30.0, 115.0],
        &[125.0, 180.0],
    );
    // Not with drafts, here all rejected.
    let drafting = |setup: &mut Setup| (setup.policy.ranks, setup.policy.draft_tokens) = (2, 2);
    check(
        Order::PrefillFirst,
        drafting,
        &TWO,
        &[30.0, 115.0],
        &[125.0, 190.0],
    );
}

#[test]
fn a_prompt_s_chunks_follow_each_other_through_a_pipeline() {
    // The second chunk of 50 leaves one stage time, 30 ms, after the first.
    let pipeline = |setup: &mut Setup| (setup.policy.stages, setup.policy.token_budget) = (2, 50);
    check(Order::Mixed, pipeline, &[(0.0, 100, 1)], &[90.0], &[90.0]);
}

#[test]
fn accepted_drafts_save_steps() {
    let drafting =
        |setup: &mut Setup| (setup.policy.draft_tokens, setup.traffic.accept_rate) = (3, Some(1.0));
    check(Order::Mixed, drafting, &[(0.0, 10, 41)], &[20.0], &[120.0]);
    // A step gives 1 + 0.5 + 0.25 tokens.
    let setup = Setup::new(PLAIN, Order::Mixed, Traffic::fixed(10, 2000))
        .with(|setup| (setup.policy.draft_tokens, setup.traffic.accept_rate) = (2, Some(0.5)));
    for outcome in [
        setup.solve(Load::Concurrency(1)),
        setup.screen(Load::Concurrency(1), 0.1),
    ] {
        assert_near(outcome.tpot.mean.ms(), 10.0 / 1.75, 0.002);
    }
}

#[test]
fn a_shared_prefix_is_computed_once() {
    let shared = |setup: &mut Setup| {
        (
            setup.policy.prefix_cache,
            setup.traffic.shared_prefix_tokens,
        ) = (true, 80)
    };
    check(
        Order::Mixed,
        shared,
        &[(0.0, 100, 1), (500.0, 100, 1)],
        &[30.0, 110.0],
        &[30.0, 110.0],
    );
}

#[test]
fn hashed_prefixes_hit_until_they_are_pushed_out() {
    let line = |time, hashes| {
        format!(
            r#"{{"timestamp": {time}, "input_length": 1500, "output_length": 1, "hash_ids": {hashes}}}"#
        )
    };
    let lines = [
        line(0, "[1, 2, 3]"),
        line(100_000, "[7, 8, 9]"),
        line(200_000, "[1, 2, 4]"),
    ];
    let traffic = Traffic {
        requests: Some(3),
        ..trace_of(lines.join("\n"))
    };
    // The second request takes 1,501 tokens, and leaves the head of the first in the rest.
    for (cache_tokens, hit) in [(10_000.0, 1024.0), (2_000.0, 499.0), (1_501.0, 0.0)] {
        let fastest = 10.0 + 1500.0 - hit;
        let setup = Setup::new(PLAIN, Order::Mixed, traffic.clone())
            .with(|setup| setup.policy.cache_tokens = cache_tokens);
        assert_near(
            each_ms(&setup.simulate(per_second(0.01)).ttft, 3)[0],
            fastest,
            1e-6,
        );
    }
}

#[test]
fn transfers_queue_for_their_link() {
    // One step prefills both, to 410. Each holds the link for 2 ms, and arrives 5 ms later, at 417
    // and 419; the second waits for the first's decode step.
    let disaggregated = |setup: &mut Setup| setup.prefill_workers = 1;
    check(
        Order::Mixed,
        disaggregated,
        &[(0.0, 200, 3), (0.0, 200, 3)],
        &[417.0, 427.0],
        &[437.0, 447.0],
    );
}

#[test]
fn one_user_waits_for_nobody() {
    for order in [Order::PrefillFirst, Order::Mixed] {
        for requests in [None, Some(10)] {
            let setup = Setup::new(
                PLAIN,
                order,
                Traffic {
                    requests,
                    ..Traffic::fixed(90, 11)
                },
            );
            for outcome in [
                setup.solve(Load::Concurrency(1)),
                setup.screen(Load::Concurrency(1), 0.0),
            ] {
                assert_near(outcome.ttft.mean.ms(), 100.0, 1e-6);
                assert_near(outcome.tpot.mean.ms(), 10.0, 1e-6);
                assert_near(outcome.output_tokens_per_s.0, 55.0, 1e-6);
            }
        }
    }
}

#[test]
fn the_cache_never_overflows() {
    for when_full in [WhenFull::Retract, WhenFull::Preempt, WhenFull::NoEvict] {
        for order in [Order::PrefillFirst, Order::Mixed] {
            let (traffic, _) = replay(&reference::random_requests(3, 300));
            let setup = Setup::new(PLAIN, order, traffic).with(|setup| {
                let policy = &mut setup.policy;
                (
                    policy.when_full,
                    policy.cache_tokens,
                    policy.request_overhead_tokens,
                ) = (when_full, 2000.0, 10.0);
            });
            let recorder = Recorder(PLAIN, Mutex::default());
            simulate(
                &setup.system_on(&recorder),
                &setup.traffic,
                Load::Concurrency(50),
                1,
            )
            .unwrap();
            // The first step that is timed is the solver's.
            let steps = recorder
                .1
                .into_inner()
                .unwrap()
                .into_iter()
                .skip(1)
                .flatten();
            let held = steps.map(|Ranks { batch, .. }| {
                batch.decoding * (batch.context + 11.0) + batch.chunk_tokens + batch.chunks * 11.0
            });
            let most = held.fold(0.0, f64::max);
            assert!(
                (1700.0..=2000.001).contains(&most),
                "{when_full:?}, {order:?}: {most}"
            );
        }
    }
}

#[test]
fn balancing_holds_a_prompt_for_the_other_ranks_or_its_timer() {
    let balancing =
        |setup: &mut Setup| (setup.policy.ranks, setup.policy.balance_wait_steps) = (2, 5);
    let requests = [(0.0, 10, 9), (0.0, 10, 9), (25.0, 40, 1), (35.0, 40, 1)];
    // The first prefill ends at 20, and four more steps pass before the timer lets one in.
    check(
        Order::Mixed,
        balancing,
        &requests[..3],
        &[20.0, 20.0, 85.0],
        &[85.0, 140.0, 140.0],
    );
    // At 40 both ranks have one.
    check(
        Order::Mixed,
        balancing,
        &requests,
        &[20.0, 20.0, 55.0, 65.0],
        &[55.0, 65.0, 140.0, 140.0],
    );
}

#[test]
fn a_prompt_that_does_not_fit_does_not_end_the_hold() {
    let balancing = |setup: &mut Setup| {
        (setup.policy.ranks, setup.policy.balance_wait_steps) = (2, 5);
        setup.policy.cache_tokens = 60.0;
    };
    // The last has no room until the second ends at 140, so the third waits for the timer, at 90.
    check(
        Order::Mixed,
        balancing,
        &[(0.0, 10, 9), (0.0, 40, 9), (55.0, 10, 1), (55.0, 40, 1)],
        &[50.0, 50.0, 55.0, 135.0],
        &[55.0, 135.0, 140.0, 140.0],
    );
}
