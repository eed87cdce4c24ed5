//! Classes of traffic, on made-up step costs.

use super::*;
use crate::serving::Class;

fn class(name: &str, share: f64, priority: u8, traffic: Traffic) -> Class {
    Class {
        name: name.into(),
        share,
        priority,
        targets: None,
        traffic,
    }
}

fn mix(classes: Vec<Class>) -> Setup {
    Setup::new(REALISTIC, Order::Mixed, Traffic::of_classes(classes))
}

fn by_class(outcome: &Outcome) -> Vec<Outcome> {
    let common = Targets::default();
    outcome.by_class(&common).map(|(_, own)| own).collect()
}

fn agent() -> Traffic {
    Traffic {
        conversations: Some(Conversations {
            turns: 10.0,
            turn_tokens: 400,
            think_time: Seconds(10.0),
            context: 100_000,
        }),
        ..Traffic::fixed(2_000, 100)
    }
}

#[test]
fn a_mix_has_the_moments_of_its_requests() {
    let traffic = Traffic::of_classes(vec![
        class("short", 0.75, 0, Traffic::fixed(100, 10)),
        class("long", 0.25, 0, Traffic::fixed(900, 50)),
    ]);
    let moments = traffic.moments();
    assert_eq!((moments.input, moments.output), (300.0, 20.0));
    assert_near(moments.input_variance, 0.75 * 0.25 * 800.0 * 800.0, 1e-9);
    // Five eighths of the output tokens are generated after the long prompts.
    assert_near(moments.context, 0.375 * 105.0 + 0.625 * 925.0, 1e-9);
    assert_eq!(traffic.longest_context(), 950);
}

#[test]
fn two_equal_classes_are_served_as_one() {
    let one = Traffic::fixed(1_000, 50);
    let halves = ["a", "b"].map(|name| class(name, 0.5, 0, one.clone()));
    let load = Load::Concurrency(16);
    let whole = Setup::new(REALISTIC, Order::Mixed, one).screen(load, 0.3);
    for half in by_class(&mix(halves.into()).screen(load, 0.3)) {
        assert_near(half.e2e.mean.0, whole.e2e.mean.0, 0.03);
        assert_near(half.requests_per_s.0, whole.requests_per_s.0 / 2.0, 0.03);
    }
}

#[test]
fn priority_moves_the_wait_to_the_other_class() {
    let waits = |priority| {
        let one = Traffic::fixed(1_000, 50);
        let classes = vec![
            class("a", 0.2, priority, one.clone()),
            class("b", 0.8, 0, one),
        ];
        let setup = mix(classes).with(|setup| setup.policy.max_running = 8);
        let outcome = setup.screen(Load::Concurrency(40), 0.3);
        let [a, b] = [0, 1].map(|place| by_class(&outcome)[place].ttft.mean.0);
        (a, b, outcome.ttft.mean.0)
    };
    let ((a, b, all), (urgent, rest, pooled)) = (waits(0), waits(3));
    assert_near(a, b, 0.05);
    assert!(urgent < a / 4.0 && rest > b, "{urgent} {rest} {a}");
    // The order of equal requests changes no mean over all of them.
    assert_near(pooled, all, 0.05);
}

#[test]
fn shares_count_requests_and_not_conversations() {
    let classes = vec![
        class("lone", 0.5, 0, Traffic::fixed(500, 100)),
        class("agent", 0.5, 0, agent()),
    ];
    let setup = mix(classes).with(|setup| (setup.workers, setup.router) = (2, Router::Sticky));
    assert_near(setup.traffic.mean_pause().0, 4.5, 1e-9);
    for load in [Load::Concurrency(60), Load::Rate(PerSecond(8.0))] {
        let outcome = setup.screen(load, 0.5);
        let counts = Vec::from_iter(outcome.classes.iter().map(|own| own.measured as f64));
        assert_near(counts[0], counts[1], 0.15);
        let hits = Vec::from_iter(by_class(&outcome).iter().map(|own| own.reuse.hit_rate));
        assert_eq!(hits[0], 0.0);
        assert_near(hits[1], 1.0 - (200.0 + 0.9 * 401.0) / 4_475.0, 0.02);
    }
}

#[test]
fn sessions_add_up_to_the_conversations() {
    let traffic = Traffic {
        shared_prefix_tokens: 1_500,
        prefix_groups: 3,
        ..agent()
    };
    let sessions = traffic.sessions(5_000, Some(PerSecond(5.0)), 1);
    let (firsts, later): (Vec<_>, Vec<_>) =
        sessions.turns.iter().partition(|turn| turn.time.is_some());
    assert_near(later.len() as f64 / firsts.len() as f64, 9.0, 0.06);
    assert!(
        firsts
            .iter()
            .all(|turn| (turn.new_tokens, turn.hashes.len()) == (2_000, 1))
    );
    assert!(
        later
            .iter()
            .all(|turn| turn.new_tokens == 400 && turn.hashes.is_empty())
    );
    let prefixes = std::collections::BTreeSet::from_iter(firsts.iter().map(|turn| turn.hashes[0]));
    assert_eq!((prefixes.len(), sessions.block_tokens), (3, 1_500));
    let pauses: Seconds = later.iter().filter_map(|turn| turn.pause).sum();
    assert_near(pauses.0 / later.len() as f64, 10.0, 0.06);
    // 5,000 requests at five a second.
    assert_near(firsts[firsts.len() - 1].time.unwrap().0, 1_000.0, 0.15);
}

#[test]
fn priority_does_not_change_what_a_full_queue_serves() {
    // Answers of fixed lengths would keep whatever lockstep a run began in.
    let varied = |input, output| Traffic {
        length_floor: 0.5,
        ..Traffic::fixed(input, output)
    };
    let served = |priority, load| {
        let classes = vec![
            class("short", 0.85, priority, varied(200, 20)),
            class("long", 0.15, 0, varied(4_000, 60)),
        ];
        let setup = mix(classes).with(|setup| setup.policy.max_running = 16);
        setup.screen(load, 0.5).requests_per_s.0
    };
    for load in [Load::Rate(PerSecond(10_000.0)), Load::Concurrency(400)] {
        assert_near(served(1, load), served(0, load), 0.05);
    }
}

#[test]
fn a_recorded_prompt_continues_a_session_only_if_it_extends_the_last() {
    let log = "arrival_s,isl,osl,conversation,think_time_s\n\
        0,640,20,a,\n1,900,30,b,\n2,1000,20,a,1.5\n3,1280,20,a,0.5\n4,128,20,a,2\n";
    let trace = Trace::parse(Path::new("log.csv"), log.into()).unwrap();
    let sessions = Traffic::of_trace(Arc::new(trace)).sessions(9, None, 0);
    let turns = sessions.turns.iter();
    let turns = turns.map(|turn| {
        (
            turn.session,
            turn.new_tokens,
            turn.pause.map(|pause| pause.0),
        )
    });
    assert_eq!(
        Vec::from_iter(turns),
        [
            (0, 640, None),
            (1, 900, None),
            (0, 340, Some(1.5)),
            (0, 260, Some(0.5)),
            (4, 128, None)
        ]
    );
}
