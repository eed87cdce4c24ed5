//! What the search relies on.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

prop_compose! {
    fn policies()(
        order in select(&[Order::PrefillFirst, Order::Mixed][..]),
        when_full in select(&[WhenFull::Retract, WhenFull::Preempt, WhenFull::NoEvict][..]),
        ranks in select(&[1, 1, 2, 8, 32][..]),
        stages in select(&[1, 1, 2, 4][..]),
        token_budget in select(&[256, 2048, 8192, 32_768][..]),
        max_running in select(&[1, 24, 2048, 2048][..]),
        cache_tokens in select(&[3e4, 1e6, 1e8][..]),
        draft_tokens in select(&[0, 0, 3][..]),
        (recv_interval, balance_wait_steps) in select(&[(1, 0), (1, 0), (30, 0), (1, 50)][..]),
    ) -> Policy {
        let plain = Setup::realistic(order, 1, 1).policy;
        Policy {
            when_full, ranks, stages, token_budget, max_running, cache_tokens, draft_tokens, recv_interval,
            balance_wait_steps: if ranks > 1 { balance_wait_steps } else { 0 },
            prefix_cache: true,
            ..plain
        }
    }
}

prop_compose! {
    fn setups()(
        policy in policies(),
        input in prop_oneof![1..50_u32, 50..20_000_u32],
        output in prop_oneof![1..10_u32, 10..2_000_u32],
        length_floor in select(&[1.0, 0.8, 0.0][..]),
        shared_prefix_tokens in select(&[0, 0, 1000][..]),
        (workers, prefill_workers) in (1..4_u32, select(&[0, 0, 1, 3][..])),
        prefill_floor in select(&[0.0, 50.0][..]),
    ) -> Setup {
        let traffic = Traffic { length_floor, shared_prefix_tokens, accept_rate: Some(0.7), ..Traffic::fixed(input, output) };
        let cost = Fake { prefill_floor, ..REALISTIC };
        Setup { cost, policy, workers, prefill_workers, front_end: FRONT_END, router: Router::RoundRobin, offload: Bytes::ZERO, traffic }
    }
}

fn seeded(cases: u32) -> ProptestConfig {
    let cases = ProptestConfig::default().cases / 256 * cases;
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn is_sound(outcome: &Outcome) -> bool {
    let latencies = [&outcome.ttft, &outcome.tpot, &outcome.e2e].map(|spread| spread.mean.0);
    let steps = outcome.decode_steps.iter().chain(&outcome.prefill_steps);
    outcome.requests_per_s.0.is_finite()
        && outcome.requests_per_s.0 > 0.0
        && latencies
            .iter()
            .all(|&time| time >= 0.0 && time.is_finite() != outcome.overloaded)
        && steps
            .map(|typical| typical.per_request)
            .all(|count| count.is_finite() && count >= 0.0)
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn no_concurrency_beats_the_bound_of_its_range(
        setup in setups(),
        low in prop_oneof![1..20_u32, 1..5000_u32],
        width in prop_oneof![0..4_u32, 0..3000_u32],
        place in 0.0..1.0,
    ) {
        let solver = Solver::new(&setup.system(), &setup.traffic);
        let bound = solver.bound(low..=low + width);
        for users in [low, low + (f64::from(width) * place) as u32, low + width] {
            let means = solver.means(users);
            prop_assert!(
                means.requests_per_s <= bound.requests_per_s
                    && means.ttft >= bound.ttft
                    && means.tpot >= bound.tpot
                    && means.e2e >= bound.e2e,
                "{users} users: {means:?} beats {bound:?}"
            );
            prop_assert!(means.ttft >= solver.least_ttft(means.requests_per_s) * (1.0 - 1e-9));
        }
    }

    #[test]
    fn the_solver_gives_numbers_at_any_load(mut setup in setups(), users in 1..5000_u32, requests in 1..20_000_u32, share in 0.001..1.2) {
        let capacity = Solver::new(&setup.system(), &setup.traffic).capacity();
        let open = setup.solve(Load::Rate(capacity * share));
        prop_assert!(is_sound(&open) && open.overloaded == (share >= 1.0), "{open:?}");
        for requests in [None, Some(requests)] {
            setup.traffic.requests = requests;
            let closed = setup.solve(Load::Concurrency(users));
            prop_assert!(is_sound(&closed), "{closed:?}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    /// The simulation stops when no event is left, so a lost request would show in the rate.
    #[test]
    fn every_request_finishes_once(mut setup in setups(), users in 1..40_u32, requests in 1..100_u32) {
        (setup.traffic.requests, setup.traffic.length_floor, setup.policy.draft_tokens) = (Some(requests), 1.0, 0);
        (setup.traffic.shared_prefix_tokens, setup.policy.stages, setup.workers) = (0, 1, 1);
        setup.policy.when_full = WhenFull::NoEvict;
        let outcome = setup.simulate(Load::Concurrency(users));
        prop_assert!(is_sound(&outcome), "{outcome:?}");
        let total = |tokens: fn(&Batch) -> f64| -> f64 {
            let steps = outcome.decode_steps.iter().chain(&outcome.prefill_steps);
            steps.flat_map(|typical| typical.step.iter().map(|ranks| tokens(&ranks.batch) * ranks.count * typical.per_request)).sum()
        };
        assert_near(total(|batch| batch.chunk_tokens), setup.traffic.mean_input(), 1e-9);
        assert_near(total(|batch| batch.decoding), setup.traffic.mean_output() - 1.0, 1e-9);
    }

    #[test]
    fn the_simulation_gives_numbers_under_any_policy(setup in setups(), users in 1..40_u32) {
        let outcome = setup.screen(Load::Concurrency(users), 0.0);
        prop_assert!(is_sound(&outcome), "{outcome:?}");
    }
}

#[test]
fn the_bound_closes_on_the_solver() {
    for order in [Order::PrefillFirst, Order::Mixed] {
        let setup = Setup::realistic(order, 4000, 1000).with(|setup| setup.cost.graph = 1e-9);
        let solver = Solver::new(&setup.system(), &setup.traffic);
        let (means, point, range) = (
            solver.means(100),
            solver.bound(100..=100),
            solver.bound(100..=104),
        );
        assert_near(point.tpot.0, means.tpot.0, 1e-6);
        // A bound leaves out the chance queue at the front end.
        assert_near(point.ttft.0, means.ttft.0, 1e-3);
        assert_near(range.requests_per_s.0, means.requests_per_s.0, 0.05);
    }
}

#[test]
fn workers_with_equal_users_do_equally() {
    let one = Setup::realistic(Order::Mixed, 4000, 1000);
    let seven = one.clone().with(|setup| setup.workers = 7);
    for predict in [Setup::solve, |setup: &Setup, load| setup.screen(load, 0.1)] {
        let (one, seven) = (
            predict(&one, Load::Concurrency(20)),
            predict(&seven, Load::Concurrency(140)),
        );
        assert_eq!((one.ttft, one.tpot), (seven.ttft, seven.tpot));
        assert_near(seven.requests_per_s / one.requests_per_s, 7.0, 1e-12);
    }
}

#[test]
fn a_shared_prefix_takes_cache_once() {
    let setup = Setup::new(PLAIN, Order::Mixed, Traffic::fixed(900, 100)).with(|setup| {
        (
            setup.policy.cache_tokens,
            setup.policy.request_overhead_tokens,
        ) = (10_000.0, 50.0)
    });
    let fit = |setup: Setup| setup.policy.most_that_fit(&setup.traffic);
    assert_eq!(fit(setup.clone()), 9);
    assert_eq!(
        fit(setup.clone().with(|setup| setup.policy.max_running = 4)),
        4
    );
    assert_eq!(
        fit(setup
            .clone()
            .with(|setup| setup.policy.cache_tokens = 1049.0)),
        0
    );
    // 9,200 tokens are left, at 250 each.
    assert_eq!(
        fit(setup.with(|setup| (
            setup.policy.prefix_cache,
            setup.traffic.shared_prefix_tokens
        ) = (true, 800))),
        36
    );
}
