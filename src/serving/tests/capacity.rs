//! The simulation near its capacity, and on fleets too large to run whole.

use super::*;

fn pools(prefill_workers: u32, workers: u32) -> Setup {
    Setup::realistic(Order::Mixed, 1000, 40).with(|setup| {
        (setup.prefill_workers, setup.workers) = (prefill_workers, workers);
    })
}

#[test]
fn every_seed_agrees_on_what_is_an_overload() {
    let setup = pools(2, 1);
    let under = |rate, seed| {
        let effort = Effort {
            share: 0.1,
            ..Effort::FULL
        };
        simulate_with(
            &setup.system(),
            &setup.traffic,
            per_second(rate),
            seed,
            effort,
        )
        .unwrap()
    };
    let capacity = under(1e4, 1).requests_per_s.0;
    // Two workers each prefill 900 tokens a request, at 0.03 ms a token.
    assert_near(capacity, 2.0 / (900.0 * 0.03e-3), 0.05);
    for seed in 2..6 {
        assert!(!under(capacity * 0.979, seed).overloaded);
        assert!(under(capacity * 0.981, seed).overloaded);
    }
}

#[test]
fn a_replayed_trace_does_not_deal_one_decode_worker_all_its_long_answers() {
    let mut text = "arrival_ms,input_tokens,output_tokens\n".to_owned();
    for row in 0..4 {
        let output = if row == 0 { 50 } else { 2 };
        writeln!(text, "{},10,{output}", row * 100).unwrap();
    }
    // A worker runs one request at a time. A long answer takes 490 ms, and one comes every 400.
    let setup = Setup::new(PLAIN, Order::Mixed, trace_of(text)).with(|setup| {
        (
            setup.prefill_workers,
            setup.workers,
            setup.policy.max_running,
        ) = (1, 4, 1);
    });
    let outcome = setup.screen(per_second(10.0), 0.2);
    assert!(outcome.ttft.mean.ms() < 500.0, "{outcome:?}");
}

#[test]
fn a_small_slice_of_nearly_the_same_proportions_stands_for_a_large_fleet() {
    let (fleet, load) = (pools(45, 23), per_second(1400.0));
    let sliced = fleet.screen(load, 0.5);
    // A finite benchmark of this size runs every worker.
    let whole = fleet.with(|setup| setup.traffic.requests = Some(40_001));
    let whole = whole.simulate(load);
    assert_near(sliced.requests_per_s.0, 1400.0, 1e-9);
    assert_near(sliced.ttft.mean.0, whole.ttft.mean.0, 0.05);
    assert_near(sliced.tpot.mean.0, whole.tpot.mean.0, 0.02);
    let capacity = |setup: Setup| setup.screen(per_second(1e5), 0.2).requests_per_s.0;
    assert_near(
        capacity(pools(45, 23)) / 45.0,
        capacity(pools(2, 1)) / 2.0,
        0.005,
    );
}
