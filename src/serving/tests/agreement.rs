//! The solver against the simulation.

use super::*;

struct Case {
    setup: Setup,
    load: Load,
}

/// Both orders, over lengths and users, with each of these changes.
fn grid(changes: &[fn(&mut Setup)], users: &[u32]) -> Vec<Case> {
    let mut cases = Vec::new();
    for change in changes {
        for order in [Order::PrefillFirst, Order::Mixed] {
            for (input, output) in [(1024, 1024), (8192, 1024), (2000, 100)] {
                for users in users {
                    let setup = Setup::realistic(order, input, output).with(change);
                    let load = Load::Concurrency(users * setup.policy.ranks * setup.workers);
                    cases.push(Case { setup, load });
                }
            }
        }
    }
    cases
}

/// Asserts the median errors in TPOT, throughput and TTFT, and the worst in TPOT.
#[track_caller]
fn check(cases: &[Case], medians: [f64; 3], worst_tpot: f64) {
    let mut errors = [const { Vec::new() }; 3];
    for Case { setup, load } in cases {
        let (solved, simulated) = (setup.solve(*load), setup.screen(*load, 0.15));
        let ratios = [
            solved.tpot.mean / simulated.tpot.mean,
            solved.requests_per_s / simulated.requests_per_s,
            solved.ttft.mean / simulated.ttft.mean,
        ];
        for (errors, ratio) in errors.iter_mut().zip(ratios) {
            errors.push((ratio - 1.0).abs());
        }
    }
    errors
        .iter_mut()
        .for_each(|errors| errors.sort_by(f64::total_cmp));
    let found = errors.each_ref().map(|errors| errors[errors.len() / 2]);
    let worst = errors.each_ref().map(|errors| errors[errors.len() - 1]);
    println!(
        "{} cases: median {found:.3?}, worst {worst:.3?}",
        cases.len()
    );
    assert!(
        found
            .iter()
            .zip(medians)
            .all(|(found, most)| *found <= most),
        "medians of {found:?}"
    );
    assert!(worst[0] <= worst_tpot, "a TPOT error of {}", worst[0]);
}

const AGREED: [f64; 3] = [0.05, 0.05, 0.15];

#[test]
fn on_one_rank() {
    let changes: [fn(&mut Setup); 4] = [
        |_| {},
        |setup| setup.policy.token_budget = 2048,
        |setup| setup.traffic.length_floor = 1.0,
        |setup| setup.policy.recv_interval = 30,
    ];
    check(&grid(&changes, &[1, 4, 32, 256]), AGREED, 0.2);
}

#[test]
fn under_attention_dp() {
    let changes: [fn(&mut Setup); 2] = [
        |setup| (setup.policy.ranks, setup.policy.token_budget) = (8, 2048),
        |setup| (setup.policy.ranks, setup.policy.routing) = (4, Routing::LeastLoaded),
    ];
    check(&grid(&changes, &[1, 8, 48]), AGREED, 0.2);
}

#[test]
fn when_ranks_are_balanced() {
    let changes: [fn(&mut Setup); 2] = [
        |setup| (setup.policy.ranks, setup.policy.balance_wait_steps) = (8, 50),
        |setup| {
            setup.policy = Policy {
                ranks: 4,
                balance_wait_steps: 50,
                routing: Routing::LeastLoaded,
                max_running: 24,
                ..setup.policy
            }
        },
    ];
    check(&grid(&changes, &[1, 4, 32]), AGREED, 0.2);
}

#[test]
fn it_never_overstates_the_rate_of_one_token_answers() {
    for order in [Order::PrefillFirst, Order::Mixed] {
        for (stages, max_running, users) in [(1, 1024, 32), (2, 16, 32), (2, 1024, 64), (1, 4, 16)]
        {
            let setup = Setup::realistic(order, 8192, 1).with(|setup| {
                setup.policy = Policy {
                    stages,
                    max_running,
                    token_budget: 32_768,
                    ..setup.policy
                };
            });
            let load = Load::Concurrency(users);
            let solved = setup.solve(load);
            let ratio = solved.requests_per_s / setup.screen(load, 0.1).requests_per_s;
            assert!(
                (0.65..1.05).contains(&ratio),
                "{order:?}, {stages} stages, {max_running} running: {ratio}"
            );
        }
    }
}

#[test]
fn with_a_queue() {
    let changes: [fn(&mut Setup); 4] = [
        |setup| setup.policy.max_running = 48,
        |setup| setup.policy.cache_tokens = 80_000.0,
        |setup| (setup.policy.cache_tokens, setup.policy.when_full) = (80_000.0, WhenFull::Retract),
        |setup| (setup.policy.cache_tokens, setup.policy.when_full) = (80_000.0, WhenFull::NoEvict),
    ];
    // The solver leaves out the long waits of the few requests that are retracted.
    check(&grid(&changes, &[128]), AGREED, 0.45);
}

#[test]
fn with_pipelines_drafts_and_prefixes() {
    let changes: [fn(&mut Setup); 4] = [
        |setup| (setup.policy.stages, setup.policy.token_budget) = (4, 2048),
        |setup| (setup.policy.draft_tokens, setup.traffic.accept_rate) = (3, Some(0.7)),
        |setup| {
            (
                setup.policy.draft_tokens,
                setup.traffic.accept_rate,
                setup.policy.ranks,
            ) = (2, Some(0.8), 4)
        },
        |setup| {
            (
                setup.policy.prefix_cache,
                setup.traffic.shared_prefix_tokens,
            ) = (true, 700)
        },
    ];
    check(&grid(&changes, &[4, 64]), AGREED, 0.2);
}

#[test]
fn when_disaggregated() {
    let changes: [fn(&mut Setup); 3] = [
        |setup| setup.prefill_workers = 1,
        |setup| (setup.prefill_workers, setup.workers) = (3, 2),
        |setup| (setup.prefill_workers, setup.policy.ranks) = (1, 4),
    ];
    check(&grid(&changes, &[2, 16, 96]), AGREED, 0.2);
}

#[test]
fn in_finite_benchmarks() {
    let changes: [fn(&mut Setup); 6] = [
        |_| {},
        |setup| setup.policy.token_budget = 2048,
        |setup| (setup.policy.token_budget, setup.policy.recv_interval) = (32_768, 10),
        |setup| setup.policy.cache_tokens = 80_000.0,
        |setup| setup.policy.ranks = 2,
        |setup| setup.prefill_workers = 1,
    ];
    let mut cases = grid(&changes, &[4, 16, 128]);
    for Case { setup, load } in &mut cases {
        let Load::Concurrency(users) = load else {
            unreachable!()
        };
        setup.traffic.requests = Some(*users * 10);
    }
    check(&cases, [0.02, 0.05, 0.1], 0.2);
}

#[test]
fn under_open_arrivals() {
    let changes: [fn(&mut Setup); 4] = [
        |_| {},
        |setup| (setup.workers, setup.policy.max_running) = (4, 64),
        |setup| setup.policy.ranks = 4,
        |setup| setup.prefill_workers = 1,
    ];
    let mut cases = grid(&changes, &[1, 1]);
    for (Case { setup, load }, share) in cases.iter_mut().zip([0.3, 0.7].iter().cycle()) {
        *load = Load::Rate(Solver::new(&setup.system(), &setup.traffic).capacity() * *share);
    }
    // It is slow where nearly every step of an attention-DP worker holds a prefill.
    check(&cases, AGREED, 0.5);
}
