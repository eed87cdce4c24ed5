//! The effects in a closed loop that an even flow of prompts would miss.

use super::*;

/// A dense model on one GPU, where a prefill takes as long as many decode steps.
const DENSE: Fake = Fake {
    step: 4.0,
    per_request: 0.02,
    per_context_token: 1e-5,
    per_prompt_token: 0.012,
    ..PLAIN
};

fn dense(order: Order, input: u32, output: u32, length_floor: f64) -> Setup {
    let traffic = Traffic {
        length_floor,
        ..Traffic::fixed(input, output)
    };
    let front_end = FrontEnd {
        delay: Seconds(0.009),
        per_request: Seconds(0.000_9),
        per_prompt_token: Seconds(3.5e-6),
        lookahead_steps: 1.6,
        ..FRONT_END
    };
    Setup {
        front_end,
        ..Setup::new(DENSE, order, traffic)
    }
}

/// A load that the solver puts at its targets must meet them within 5% when simulated. Caution
/// costs throughput, so the rate must also be near.
#[track_caller]
fn assert_holds(setup: &Setup, users: &[u32]) {
    for &users in users {
        let load = Load::Concurrency(users);
        let (solved, simulated) = (setup.solve(load), setup.screen(load, 0.3));
        let ttft = simulated.ttft.mean / solved.ttft.mean;
        let tpot = simulated.tpot.mean / solved.tpot.mean;
        let rate = simulated.requests_per_s / solved.requests_per_s;
        assert!(
            ttft <= 1.05 && tpot <= 1.05 && (0.95..1.25).contains(&rate),
            "{users} users: simulated over solved is {ttft:.2} in TTFT, {tpot:.2} in TPOT and {rate:.2} in rate"
        );
    }
}

#[test]
fn users_with_short_equal_answers_wait_in_convoys() {
    let setup = dense(Order::Mixed, 8000, 16, 1.0).with(|setup| setup.policy.token_budget = 16_384);
    assert_holds(&setup, &[4, 7, 10]);
}

#[test]
fn a_new_request_waits_for_steps_that_hold_prefills() {
    assert_holds(&dense(Order::Mixed, 500, 64, 0.5), &[200, 400]);
}

#[test]
fn decoding_pushes_a_prompt_into_another_chunk() {
    let setup =
        dense(Order::Mixed, 2000, 2000, 0.99).with(|setup| setup.policy.token_budget = 2048);
    assert_holds(&setup, &[120]);
}

#[test]
fn short_answers_decode_in_the_batches_that_prefill_made() {
    let setup = dense(Order::Mixed, 1000, 4, 0.8).with(|setup| {
        (setup.prefill_workers, setup.policy.token_budget) = (3, 16_384);
        setup.cost.per_request = 0.2;
    });
    assert_holds(&setup, &[100, 300]);
}

#[test]
fn a_prompt_shorter_than_the_shared_prefix_computes_one_token() {
    // Of the 201 lengths, 800 to 900 leave one token each, and the rest leave 1 to 100.
    let traffic = dense(Order::Mixed, 1000, 10, 0.8).traffic;
    let (mean, variance) = traffic.tokens_beyond(900.0);
    assert_near(mean, (101.0 + 5050.0) / 201.0, 1e-12);
    assert_near(variance, (101.0 + 338_350.0) / 201.0 - mean * mean, 1e-12);
}

#[test]
fn a_prefix_is_reused_in_whole_blocks() {
    let traffic = Traffic {
        shared_prefix_tokens: 250,
        ..Traffic::fixed(300, 2)
    };
    for (block, computed) in [(1, 50.0), (100, 100.0), (256, 300.0)] {
        let setup = Setup::new(PLAIN, Order::Mixed, traffic.clone())
            .with(|setup| setup.policy.prefix_block_tokens = block);
        let load = Load::Concurrency(1);
        for outcome in [setup.solve(load), setup.screen(load, 0.1)] {
            assert_near(outcome.ttft.mean.ms(), 10.0 + computed, 1e-6);
        }
    }
}
