//! Placements against brute force, and against cases worked by hand.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::lattice::Lattice;
use super::layouts::Layouts;
use super::*;

fn replica(gpus: u32, rate: f64) -> Replica {
    let capacity = Capacity::new(vec![rate]);
    Replica { gpus, capacity }
}

fn service(replicas: Vec<Vec<Replica>>, work: Work) -> Service {
    Service {
        replicas,
        work,
        spares: 0,
        most_gpus: u32::MAX,
    }
}

fn kind(owned: u32, on_demand: Option<f64>, reserved: Option<f64>) -> Inventory {
    Inventory {
        owned,
        on_demand,
        reserved,
    }
}

fn held(solved: &Solved, service: usize, gpu: usize) -> Vec<u32> {
    let hours = solved.placement.schedules[service].held.iter();
    hours.map(|counts| counts[gpu]).collect()
}

#[test]
fn replicas_start_ahead_ride_out_dips_and_are_reserved_where_that_pays() {
    let rates = [1.0, 1.0, 1.0, 1.0, 1.0, 3.0, 1.0, 1.0, 3.0, 1.0];
    let problem = Problem {
        hours: 10,
        inventory: vec![kind(0, Some(3.0), Some(2.0))],
        services: vec![service(vec![vec![replica(2, 1.0)]], Work::online(&rates))],
    };
    let solved = solve(&problem, Effort::FULL, None);
    assert_eq!(held(&solved, 0, 0), [1, 1, 1, 1, 3, 3, 3, 3, 3, 1]);
    // Two GPUs reserved for ten hours, and four on demand for five.
    assert_eq!(
        (solved.placement.reserved[0], solved.placement.cost),
        (2.0, 100.0)
    );
    assert!(solved.bound > 100.0 - 1e-6);
}

#[test]
fn owned_gpus_go_to_the_service_that_saves_most_on_them() {
    let on = |owned, rented| {
        service(
            vec![vec![replica(1, owned)], vec![replica(1, rented)]],
            Work::online(&[4.0]),
        )
    };
    let problem = Problem {
        hours: 1,
        inventory: vec![kind(2, None, None), kind(0, Some(1.0), None)],
        services: vec![on(2.0, 4.0), on(2.0, 1.0)],
    };
    let solved = solve(&problem, Effort::FULL, None);
    assert_eq!(
        (held(&solved, 0, 1), held(&solved, 1, 0)),
        (vec![1], vec![2])
    );
}

#[test]
fn a_batch_fills_idle_hours_before_its_deadline() {
    let rates = [1.0, 1.0, 1.0, 1.0, 1.0, 4.0, 4.0, 4.0];
    let window = Window {
        start: 0,
        hours: 7,
        volume: 9.0,
    };
    let on = |work| service(vec![vec![replica(1, 1.0)]], work);
    let problem = Problem {
        hours: 8,
        inventory: vec![kind(4, Some(1.0), None)],
        services: vec![on(Work::online(&rates)), on(Work::Batch(vec![window]))],
    };
    let solved = solve(&problem, Effort::FULL, None);
    assert_eq!(solved.placement.cost, 0.0);
    assert_eq!(held(&solved, 1, 0), [3, 3, 3, 3, 0, 0, 0, 0]);
}

#[test]
fn the_bounds_hold_for_a_day_that_is_too_large_to_solve_whole() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let mut one = |_| {
        let mut offer = |gpus: u32| replica(gpus, f64::from(gpus) * random.random_range(1.0..1.4));
        let replicas = vec![vec![offer(1), offer(4)], vec![offer(1)], vec![offer(2)]];
        let busiest = random.random_range(0.0..24.0);
        let rate = |hour: u32| 40.0 + 25.0 * ((f64::from(hour) - busiest) / 3.82).cos();
        service(replicas, Work::online(&Vec::from_iter((0..24).map(rate))))
    };
    let problem = Problem {
        hours: 24,
        inventory: vec![
            kind(16, None, None),
            kind(0, Some(3.0), Some(2.0)),
            kind(0, Some(3.2), None),
        ],
        services: (0..3).map(&mut one).collect(),
    };
    let placement = solve(&problem, Effort::QUICK, None).placement;
    let Ascent { prices, splits, .. } = prices::ascend(&problem, 60);
    let share = starts::bound(&problem, &prices, &splits) / placement.cost;
    assert!(
        placement.excess == 0 && (0.97..=1.0).contains(&share),
        "{share}"
    );
    let mut pairs = placement.schedules.iter().zip(&problem.services);
    assert!(pairs.all(|(own, service)| own.serves(service)));
}

#[test]
fn branching_on_layouts_alone_never_passes_brute_force() {
    let mut random = ChaCha8Rng::seed_from_u64(3);
    for _ in 0..5 {
        let problem = small_problem(&mut random);
        let plain = |service| schedule::Schedule::plain(&problem, service);
        let placement = Placement::new(&problem, problem.services.iter().map(plain).collect());
        let Solved { placement, bound } = branching::improve(
            &problem,
            Solved {
                placement,
                bound: 0.0,
            },
        );
        let least = brute_force(&problem);
        assert!(
            bound < least + 1e-6 && (placement.cost - least).abs() <= least * NEAR_ENOUGH,
            "{problem:?}"
        );
        let mut pairs = placement.schedules.iter().zip(&problem.services);
        assert!(pairs.all(|(own, service)| own.serves(service)));
    }
}

fn small_problem(random: &mut ChaCha8Rng) -> Problem {
    let hours = random.random_range(1..=4);
    let mut inventory = Vec::new();
    for gpu in 0..2 {
        let price = f64::from(random.random_range(2..6));
        let on_demand = (gpu == 1 || random.random_bool(0.5)).then_some(price);
        let reserved = random.random_bool(0.5).then_some(price * 0.6);
        inventory.push(kind(random.random_range(0..5), on_demand, reserved));
    }
    let mut services = Vec::new();
    for _ in 0..2 {
        let mut offer = |gpus: u32| replica(gpus, f64::from(gpus) * random.random_range(1.0..1.6));
        let replicas = vec![vec![offer(1), offer(2)], vec![offer(1)]];
        let mut own = service(replicas, Work::Batch(Vec::new()));
        if random.random_bool(0.25) {
            let (start, volume) = (random.random_range(0..hours), random.random_range(0.5..2.9));
            own.work = Work::Batch(vec![Window {
                start,
                hours: hours.min(3),
                volume,
            }]);
        } else {
            own.spares = random.random_bool(0.3).into();
            let peak = 2.9 - f64::from(own.spares);
            own.work = Work::online(&Vec::from_iter(
                (0..hours).map(|_| random.random_range(0.0..peak)),
            ));
        }
        services.push(own);
    }
    Problem {
        hours,
        inventory,
        services,
    }
}

/// Every tuple of so many digits below `base`.
fn tuples(base: u32, digits: usize) -> impl Iterator<Item = Vec<u32>> {
    let spell = move |code: u32| {
        (0..digits as u32)
            .map(|place| code / base.pow(place) % base)
            .collect()
    };
    (0..base.pow(digits as u32)).map(spell)
}

/// The GPUs by type and hour of every schedule that keeps the rules and has no replica to spare.
/// It is written from the rules, and shares no code with the solver.
fn every_usage(service: &Service, hours: usize) -> Vec<Vec<u32>> {
    let (before, after) = (|hour| (hour + hours - 1) % hours, |hour| (hour + 1) % hours);
    let is_steady =
        |up: &Vec<u32>| (0..hours).all(|hour| up[hour] >= up[before(hour)].min(up[after(hour)]));
    let steady = Vec::from_iter(tuples(4, hours).filter(is_steady));
    let mut all: Vec<Vec<u32>> = Vec::new();
    for first in &service.replicas[0] {
        let replicas = [first, &service.replicas[1][0]];
        for up in steady
            .iter()
            .flat_map(|a| steady.iter().map(move |b| [a, b]))
        {
            let carried = |hour: usize| {
                let ready = [0, 1].map(|gpu| up[gpu][hour].min(up[gpu][before(hour)]));
                let rates = replicas.map(|replica| replica.capacity.highest());
                let largest = [0, 1].map(|gpu| rates[gpu] * f64::from(ready[gpu].min(1)));
                rates[0] * f64::from(ready[0]) + rates[1] * f64::from(ready[1])
                    - f64::from(service.spares) * largest[0].max(largest[1])
            };
            let serves = match &service.work {
                Work::Online(rates) => (0..hours).all(|hour| carried(hour) >= rates[hour]),
                Work::Batch(windows) => {
                    windows[0].each_hour(hours).map(carried).sum::<f64>() >= windows[0].volume
                }
            };
            let usage = || {
                [0, 1]
                    .into_iter()
                    .flat_map(|gpu| up[gpu].iter().map(move |n| n * replicas[gpu].gpus))
            };
            if serves
                && !all
                    .iter()
                    .any(|other| other.iter().zip(usage()).all(|(a, b)| *a <= b))
            {
                all.push(usage().collect());
            }
        }
    }
    all
}

fn brute_force(problem: &Problem) -> f64 {
    let hours = problem.hours;
    let [first, second] = [0, 1].map(|place| every_usage(&problem.services[place], hours));
    let bill = |a: &[u32], b: &[u32], gpu: usize| {
        let kind = problem.inventory[gpu];
        let charge = |gpus: u32, price: Option<f64>| match gpus {
            0 => 0.0,
            _ => f64::from(gpus) * price.unwrap_or(f64::INFINITY),
        };
        let with = |reserved: u32| {
            let beyond = |at: usize| (a[at] + b[at]).saturating_sub(kind.owned + reserved);
            let on_demand = (gpu * hours..(gpu + 1) * hours).map(beyond).sum();
            charge(reserved * hours as u32, kind.reserved) + charge(on_demand, kind.on_demand)
        };
        (0..=12).map(with).fold(f64::INFINITY, f64::min)
    };
    let pairs = first
        .iter()
        .flat_map(|a| second.iter().map(move |b| (a, b)));
    pairs
        .map(|(a, b)| bill(a, b, 0) + bill(a, b, 1))
        .fold(f64::INFINITY, f64::min)
}

#[test]
fn small_cases_match_brute_force_and_no_bound_is_above_it() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..25 {
        let problem = small_problem(&mut random);
        let (least, solved) = (brute_force(&problem), solve(&problem, Effort::QUICK, None));
        let Placement {
            cost,
            excess,
            schedules,
            ..
        } = &solved.placement;
        assert!(
            (cost - least).abs() < 1e-6 && *excess == 0,
            "{cost} for {least}: {problem:?}"
        );
        assert!(
            solved.bound > least - 1e-4,
            "{} for {least}: {problem:?}",
            solved.bound
        );
        assert!(
            schedules
                .iter()
                .zip(&problem.services)
                .all(|(own, service)| own.serves(service))
        );
        // A large problem has only these bounds.
        let first = prices::ascend(&problem, 60);
        let with_starts = starts::bound(&problem, &first.prices, &first.splits);
        let (second, _) = repricing::ascend(&problem, &first, 2, |_| false).unwrap();
        assert!(
            first.bound.max(with_starts).max(second) < least + 1e-6,
            "{problem:?}"
        );
    }
}

/// The cheapest way round the hours for one service that pays for the more of each two counts in a
/// row. It tries every pair of counts below five, and shares no code with the solver.
fn cheapest_cycle(service: &Service, rates: &[f64], prices: &[Vec<f64>]) -> f64 {
    let replicas = Vec::from_iter(service.replicas.iter().map(|offered| &offered[0]));
    let carried = |counts: &[u32]| -> f64 {
        let mut left = counts.to_vec();
        for _ in 0..service.spares {
            let size = |gpu: usize| replicas[gpu].capacity.highest();
            let used = (0..left.len()).filter(|&gpu| left[gpu] > 0);
            if let Some(largest) = used.max_by(|&a, &b| size(a).total_cmp(&size(b))) {
                left[largest] -= 1;
            }
        }
        let each = replicas.iter().zip(left);
        each.map(|(replica, count)| replica.capacity.of(count))
            .sum()
    };
    let covers = |&rate: &f64| {
        let all = Vec::from_iter(tuples(5, replicas.len()).filter(|own| carried(own) >= rate));
        let is_within = |a: &Vec<u32>, b: &Vec<u32>| a != b && a.iter().zip(b).all(|(a, b)| a <= b);
        let is_least = |own: &&Vec<u32>| !all.iter().any(|other| is_within(other, own));
        Vec::from_iter(all.iter().filter(is_least).cloned())
    };
    let covers = Vec::from_iter(rates.iter().map(covers));
    let from = |first: &Vec<u32>| {
        let mut paths = vec![(first, 0.0)];
        for hour in 0..rates.len() {
            let held = |now: &[u32], next: &[u32]| -> f64 {
                let gpus = |gpu: usize| f64::from(now[gpu].max(next[gpu]) * replicas[gpu].gpus);
                (0..now.len())
                    .map(|gpu| gpus(gpu) * prices[gpu][hour])
                    .sum()
            };
            let to = |next: &[u32]| {
                let ways = paths.iter().map(|(now, cost)| cost + held(now, next));
                ways.fold(f64::INFINITY, f64::min)
            };
            let next = covers[(hour + 1) % rates.len()].iter();
            paths = next.map(|next| (next, to(next))).collect();
        }
        paths.iter().find(|(last, _)| *last == first).unwrap().1
    };
    covers[0].iter().map(from).fold(f64::INFINITY, f64::min)
}

#[test]
fn a_path_through_the_lattice_is_never_above_the_cheapest_cycle_and_seldom_far_below() {
    let mut random = ChaCha8Rng::seed_from_u64(4);
    let (mut cycles, mut bounds) = (0.0, [0.0; 2]);
    for _ in 0..60 {
        let (hours, types) = (random.random_range(1..=30), random.random_range(1..=4));
        let mut pooled = |_| {
            let gpus = random.random_range(1..=2);
            let each = f64::from(gpus) * random.random_range(1.0..1.4);
            let capacity = Capacity::new(vec![each, each * random.random_range(1.0..1.2)]);
            vec![Replica { gpus, capacity }]
        };
        let replicas = (0..types).map(&mut pooled).collect();
        let spares = random.random_range(0..=2);
        let peak = f64::from(4 - spares);
        let rates = Vec::from_iter((0..hours).map(|_| random.random_range(-0.3..peak).max(0.0)));
        let mut own = service(replicas, Work::Online(rates.clone()));
        own.spares = spares;
        let mut day = |_| Vec::from_iter((0..hours).map(|_| random.random_range(0.5..2.0)));
        let prices = Vec::from_iter((0..types).map(&mut day));
        let problem = Problem {
            hours,
            inventory: Vec::from_iter(prices.iter().map(|own| kind(0, Some(own[0]), None))),
            services: Vec::new(),
        };
        let (least, layouts) = (
            cheapest_cycle(&own, &rates, &prices),
            &Layouts::all(&own)[0],
        );
        cycles += least;
        // With fillers, and with every type counted.
        for (sum, exact) in bounds.iter_mut().zip([0, usize::MAX]) {
            let lattice = Lattice::new(&problem, layouts, exact).unwrap();
            let path = lattice.cheapest(&rates, &prices).unwrap();
            assert!(path.bound < least + 1e-9, "{own:?} at {prices:?}");
            let mut pairs = path.serving.iter().zip(&rates);
            assert!(pairs.all(|(counts, rate)| layouts.carry(counts, *rate)));
            *sum += path.bound;
        }
    }
    let shares = bounds.map(|sum| sum / cycles);
    assert!(shares[0] > 0.98 && shares[1] > 0.998, "{shares:?}");
}

#[test]
fn a_splice_takes_the_cheaper_hours_and_leaves_no_batch_short() {
    let on_either = |work| service(vec![vec![replica(1, 1.0)]; 2], work);
    let window = Window {
        start: 0,
        hours: 12,
        volume: 2.0,
    };
    let problem = Problem {
        hours: 12,
        inventory: vec![kind(0, Some(1.0), None), kind(0, Some(5.0), None)],
        services: vec![
            on_either(Work::online(&[1.0; 12])),
            on_either(Work::Batch(vec![window])),
        ],
    };
    // Each hour names the type of GPU that serves in it.
    let placement = |hours: [&str; 2]| {
        let counts =
            |name: char| std::array::from_fn(|gpu| (name.to_digit(10) == Some(gpu as u32)).into());
        let schedule = |hours: &str| {
            schedule::Schedule::new([0; MAX_TYPES], hours.chars().map(counts).collect())
        };
        Placement::new(&problem, hours.map(schedule).into())
    };
    let own = placement(["001110000000", "........00.."]);
    let other = placement(["000000001110", "..00........"]);
    // `other` has no batch in hours 8 and 9, so taking those alone would seem to save something.
    let spliced = splice::splice(&problem, &own, &other).unwrap();
    assert!(spliced.schedules[0].held.iter().all(|held| held[1] == 0));
    let mut pairs = spliced.schedules.iter().zip(&problem.services);
    assert!(pairs.all(|(own, service)| own.serves(service)));
    let best = placement(["000000000000", "........00.."]);
    assert!(splice::splice(&problem, &best, &other).is_none());
}

#[test]
fn the_second_ascent_narrows_the_gap_of_small_services_with_spares() {
    let mut random = ChaCha8Rng::seed_from_u64(5);
    let mut one = |_| {
        let mut offer = |gpus: u32| replica(gpus, f64::from(gpus) * random.random_range(1.0..1.4));
        let replicas = vec![vec![offer(1)], vec![offer(3)]];
        let busiest = random.random_range(0.0..24.0);
        let rate = |hour: u32| 12.0 + 7.0 * ((f64::from(hour) - busiest) / 3.82).cos();
        Service {
            spares: 1,
            ..service(replicas, Work::online(&Vec::from_iter((0..72).map(rate))))
        }
    };
    let problem = Problem {
        hours: 72,
        inventory: vec![kind(15, Some(3.0), None), kind(9, Some(2.6), Some(1.8))],
        services: (0..5).map(&mut one).collect(),
    };
    let gap = |rounds: usize| {
        let effort = Effort {
            rounds,
            reheats: 2,
            programs: 0,
            branches: false,
            ..Effort::FULL
        };
        let Solved { placement, bound } = solve(&problem, effort, None);
        let mut pairs = placement.schedules.iter().zip(&problem.services);
        assert!(placement.excess == 0 && pairs.all(|(own, service)| own.serves(service)));
        1.0 - bound / placement.cost
    };
    let (without, with) = (gap(0), gap(4));
    // A bound above the cost would be cut to it, and leave no gap at all.
    assert!(
        0.0 < with && with < without.min(0.02),
        "{with} for {without}"
    );
}
