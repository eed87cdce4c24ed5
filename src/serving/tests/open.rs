//! Open arrivals: queueing theory, overload, and what a search needs of a seed.

use super::*;

/// Serves one request at a time, in 100 ms.
fn single_server() -> Setup {
    Setup::new(PLAIN, Order::PrefillFirst, Traffic::fixed(90, 1))
        .with(|setup| setup.policy.token_budget = 90)
}

#[test]
fn one_server_is_an_m_d_1_queue() {
    for (load, tolerance) in [(0.2, 0.01), (0.5, 0.02), (0.8, 0.04)] {
        let wait = 100.0 * load / (2.0 * (1.0 - load));
        let simulated = single_server().screen(per_second(load * 10.0), 3.0);
        assert_near(simulated.ttft.mean.ms(), 100.0 + wait, tolerance);
        assert_near(
            single_server()
                .solve(per_second(load * 10.0))
                .ttft
                .mean
                .ms(),
            100.0 + wait,
            1e-3,
        );
        // Up to one service time, Erlang's formula is P(wait <= t) = (1 - load) e^(rate t).
        let within_half = 100.0 * (1.0 - load) * (load / 2.0_f64).exp();
        assert_near(
            simulated.ttft.percentile(within_half).unwrap().ms(),
            150.0,
            0.04,
        );
    }
}

#[test]
fn bursts_lengthen_the_queue_and_dealing_in_turn_shortens_it() {
    let wait = |burstiness, workers: u32| {
        let setup = single_server()
            .with(|setup| (setup.traffic.burstiness, setup.workers) = (burstiness, workers));
        setup
            .simulate(per_second(7.0 * f64::from(workers)))
            .ttft
            .mean
            .ms()
            - 100.0
    };
    // Kingman's formula gives 117 ms over the gamma shape, and is a little low for bursts.
    assert!((450.0..600.0).contains(&wait(0.25, 1)), "{}", wait(0.25, 1));
    assert!(wait(1.0, 4) < 30.0);
    assert_eq!(wait(0.25, 4), wait(1.0, 1));
}

#[test]
fn overload_is_reported_whatever_the_length() {
    for requests in [None, Some(50), Some(5000)] {
        let setup = single_server().with(|setup| setup.traffic.requests = requests);
        for rate in [10.0, 10.2, 1e6] {
            for outcome in [
                setup.screen(per_second(rate), 0.1),
                setup.solve(per_second(rate)),
            ] {
                assert!(outcome.overloaded && outcome.ttft.mean.0.is_infinite());
                assert_eq!(outcome.e2e.percentile(99.0), Some(Seconds(f64::INFINITY)));
                assert_near(outcome.requests_per_s.0, 10.0, 1e-3);
            }
        }
        assert!(!setup.screen(per_second(9.5), 0.1).overloaded);
    }
}

#[test]
fn a_rate_that_needs_more_hits_than_the_cache_keeps_is_an_overload() {
    let line = |index: u32| {
        let (time, hash) = (index * 100, index % 20 * 2);
        format!(
            r#"{{"timestamp": {time}, "input_length": 1024, "output_length": 1, "hash_ids": [{hash}, {}]}}"#,
            hash + 1
        )
    };
    let traffic = trace_of((0..400).map(line).collect());
    for (cache_tokens, is_overloaded) in [(3_000.0, true), (30_000.0, false)] {
        let setup = Setup::new(PLAIN, Order::Mixed, traffic.clone())
            .with(|setup| setup.policy.cache_tokens = cache_tokens);
        assert_eq!(setup.solve(per_second(2.0)).overloaded, is_overloaded);
        assert_eq!(setup.screen(per_second(2.0), 0.2).overloaded, is_overloaded);
    }
}

#[test]
fn a_trace_scales_to_any_rate_and_any_number_of_workers() {
    let (traffic, _) = replay(
        &(0..50)
            .map(|index| (f64::from(index) * 1e3, 90, 1))
            .collect::<Vec<_>>(),
    );
    for workers in [1, 3, 64] {
        let setup = single_server().with(|setup| {
            (setup.traffic, setup.workers) = (
                Traffic {
                    requests: None,
                    ..traffic.clone()
                },
                workers,
            )
        });
        let at = |rate: f64| setup.screen(per_second(rate * f64::from(workers)), 0.1);
        // Even gaps leave no queue, however near the capacity.
        assert_near(at(8.0).ttft.mean.ms(), 100.0, 0.02);
        assert!(at(10.5).overloaded);
    }
}

#[test]
fn a_seed_decides_the_run() {
    let setup = Setup::realistic(Order::Mixed, 2000, 200);
    let run = |seed| {
        simulate_with(
            &setup.system(),
            &setup.traffic,
            per_second(5.0),
            seed,
            Effort {
                share: 0.05,
                give_up: None,
                saturation: None,
            },
        )
    };
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
}

#[test]
fn common_random_numbers_show_a_small_difference() {
    let p99 = |speed: f64| {
        let setup = single_server().with(|setup| setup.cost.per_prompt_token = speed);
        setup.screen(per_second(7.0), 0.1).ttft.percentile(99.0)
    };
    assert!(p99(0.998) < p99(0.999) && p99(0.999) < p99(1.0) && p99(1.0) < p99(1.001));
}

#[test]
fn a_run_is_given_up_only_if_it_would_miss() {
    let setup = Setup::realistic(Order::PrefillFirst, 2000, 200);
    let full = setup.screen(per_second(6.0), 0.1);
    let p99 = full.ttft.percentile(99.0).unwrap();
    let within = |limit| {
        let give_up = Some(Tail {
            percent: 99.0,
            ttft: Some(limit),
            ..Tail::default()
        });
        simulate_with(
            &setup.system(),
            &setup.traffic,
            per_second(6.0),
            1,
            Effort {
                share: 0.1,
                give_up,
                saturation: None,
            },
        )
    };
    assert_eq!(within(p99), Some(full));
    assert_eq!(within(p99 * 0.8), None);
}

#[test]
fn another_seed_moves_a_tail_limited_rate_little() {
    let setup = Setup::realistic(Order::Mixed, 4000, 1000);
    let give_up = Some(Tail {
        percent: 99.0,
        ttft: Some(Seconds(2.0)),
        tpot: Some(Seconds(0.03)),
        e2e: None,
    });
    let highest_rate = |seed| {
        let (mut low, mut high) = (2.0, 3.0);
        for _ in 0..7 {
            let rate = f64::midpoint(low, high);
            match simulate_with(
                &setup.system(),
                &setup.traffic,
                per_second(rate),
                seed,
                Effort {
                    share: 1.0,
                    give_up,
                    saturation: None,
                },
            ) {
                Some(_) => low = rate,
                None => high = rate,
            }
        }
        low
    };
    let rates = [1, 2, 3].map(highest_rate);

    assert!(rates[0] > 2.1 && rates[0] < 2.9);
    rates
        .iter()
        .for_each(|&rate| assert_near(rate, rates[0], 0.03));
}

#[test]
fn the_rarest_arrivals_keep_their_latency() {
    let outcome = single_server().screen(per_second(1e-30), 0.1);
    assert_near(outcome.ttft.mean.ms(), 100.0, 1e-3);
    assert_eq!(outcome.requests_per_s, PerSecond(1e-30));
}

#[test]
fn work_grows_with_requests_and_not_with_their_tokens() {
    let steps_timed = |count, scale: u32| {
        let requests = reference::random_requests(1, count).into_iter();
        let scaled =
            requests.map(|(time, input, output)| (time * f64::from(scale), input, output * scale));
        let (traffic, load) = replay(&scaled.collect::<Vec<_>>());
        let setup = Setup::new(PLAIN, Order::Mixed, traffic);
        let recorder = Recorder(PLAIN, Mutex::default());
        simulate(&setup.system_on(&recorder), &setup.traffic, load, 1).unwrap();
        recorder.1.into_inner().unwrap().len() as f64
    };
    assert!(steps_timed(5000, 1) < 5000.0 * 4.0);
    assert!(steps_timed(5000, 1) < steps_timed(500, 1) * 10.5);
    // A run of steps is cut as its contexts grow by an eighth, so length costs its logarithm.
    assert!(steps_timed(500, 1000) < steps_timed(500, 1) * 25.0);
}

#[test]
fn a_huge_fleet_is_rounded_to_slices_and_a_huge_queue_is_refused() {
    let fleet = single_server().with(|setup| setup.workers = 999_983);
    // Twice the users wait for each other once.
    let outcome = fleet.screen(Load::Concurrency(1_999_993), 0.0);
    assert_near(outcome.ttft.mean.ms(), 200.0, 0.01);
    assert_near(outcome.requests_per_s.0, 9_999_830.0, 0.01);
    let one = single_server();
    let refusal = simulate(
        &one.system(),
        &one.traffic,
        Load::Concurrency(10_000_000),
        1,
    );
    assert!(refusal.unwrap_err().to_string().contains("limit of 500000"));
}

#[test]
fn the_front_end_is_named_when_it_is_the_limit() {
    for (per_request, is_bound) in [(0.02, true), (0.000_1, false)] {
        let setup = Setup::new(PLAIN, Order::Mixed, Traffic::fixed(2, 1))
            .with(|setup| (setup.workers, setup.front_end.per_request) = (2, Seconds(per_request)));
        let load = Load::Concurrency(16);
        for outcome in [setup.solve(load), setup.screen(load, 0.1)] {
            assert_near(outcome.front_end_capacity.0, 2.0 / per_request, 1e-9);
            assert_eq!(outcome.is_front_end_bound(), is_bound, "{outcome:?}");
        }
    }
}
