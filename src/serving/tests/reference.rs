//! The simulation against a scheduler that visits every request in every step.

use std::collections::VecDeque;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

pub fn random_requests(seed: u64, count: usize) -> Vec<(f64, u32, u32)> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut time = 0.0;
    let mut next = || {
        let now = time;
        time += f64::from(random.random_range(1..20_000)) / 16.0;
        (
            now,
            random.random_range(1..300),
            random.random_range(1..120),
        )
    };
    (0..count).map(|_| next()).collect()
}

#[derive(Clone, Copy, Default)]
struct Job {
    sent: f64,
    ready: f64,
    first_token: Option<f64>,
    input: u32,
    output: u32,
    generated: u32,
    to_prefill: u32,
}

#[derive(Clone, Default)]
struct NaiveRank {
    waiting: VecDeque<Job>,
    admitted: Vec<Job>,
}

impl NaiveRank {
    fn decoding(&self) -> impl Iterator<Item = &Job> {
        self.admitted.iter().filter(|job| job.to_prefill == 0)
    }

    fn held(&self) -> u32 {
        self.admitted
            .iter()
            .map(|job| job.input + job.generated + u32::from(job.to_prefill > 0))
            .sum()
    }

    /// The prompt tokens that it computes in this step.
    fn schedule(&mut self, policy: &Policy) -> u32 {
        let cache = policy.cache_tokens as u32;
        let mut has_evicted = false;
        while self.held() + self.decoding().count() as u32 > cache {
            let newest = self
                .admitted
                .iter()
                .rposition(|job| job.to_prefill == 0)
                .unwrap();
            self.waiting.push_front(self.admitted.remove(newest));
            has_evicted = true;
        }
        let decoding = self.decoding().count() as u32;
        let budget = policy.token_budget
            - if policy.order == Order::Mixed {
                decoding
            } else {
                0
            };
        let wanted = |rank: &Self| rank.admitted.iter().map(|job| job.to_prefill).sum::<u32>();
        while let Some(&job) = self.waiting.front() {
            let needed = match policy.when_full {
                WhenFull::NoEvict => self
                    .admitted
                    .iter()
                    .chain([&job])
                    .map(|job| job.input + job.output)
                    .sum(),
                _ => self.held() + decoding + job.input + job.generated + 1,
            };
            if has_evicted
                || wanted(self) >= budget
                || self.admitted.len() == policy.max_running as usize
                || needed > cache
            {
                break;
            }
            self.admitted.push(Job {
                to_prefill: job.input + job.generated,
                ..job
            });
            self.waiting.pop_front();
        }
        wanted(self).min(budget)
    }
}

/// Each request's TTFT and end-to-end latency in ms. `users` makes it a closed loop.
fn naive(setup: &Setup, requests: &[(f64, u32, u32)], users: Option<usize>) -> [Vec<f64>; 2] {
    let Setup {
        policy,
        front_end,
        cost,
        ..
    } = setup;
    let mut unsent = requests.iter();
    let mut front_end_free = 0.0_f64;
    let mut send = |now: Option<f64>| {
        let &(time, input, output) = unsent.next()?;
        let sent = now.unwrap_or(time / 1e3);
        front_end_free = front_end_free.max(sent)
            + front_end.per_request.0
            + front_end.per_prompt_token.0 * f64::from(input);
        Some(Job {
            sent,
            ready: front_end_free + front_end.delay.0,
            input,
            output,
            ..Job::default()
        })
    };
    let mut inbox: VecDeque<Job> = (0..users.unwrap_or(requests.len()))
        .filter_map(|_| send(users.map(|_| 0.0)))
        .collect();
    let mut ranks = vec![NaiveRank::default(); policy.ranks as usize];
    let (mut now, mut last_step, mut unread_steps, mut dealt) = (0.0_f64, 0.0, 0, 0);
    let [mut ttft, mut e2e] = [Vec::new(), Vec::new()];
    while e2e.len() < requests.len() {
        if ranks
            .iter()
            .all(|rank| rank.waiting.is_empty() && rank.admitted.is_empty())
        {
            (now, last_step, unread_steps) = (now.max(inbox[0].ready), 0.0, 0);
        }
        let planned = now - last_step * front_end.lookahead_steps + 1e-9;
        while let Some(job) = inbox.pop_front_if(|job| unread_steps == 0 && job.ready <= planned) {
            ranks[dealt % policy.ranks as usize].waiting.push_back(job);
            dealt += 1;
        }
        let prompts: Vec<u32> = ranks.iter_mut().map(|rank| rank.schedule(policy)).collect();
        let mut step = Vec::new();
        for (rank, &tokens) in ranks.iter_mut().zip(&prompts) {
            let mut batch = Batch {
                chunk_tokens: tokens.into(),
                ..Batch::default()
            };
            let mut left = tokens;
            for job in &mut rank.admitted {
                if job.to_prefill > 0 {
                    let chunk = job.to_prefill.min(left);
                    (job.to_prefill, left) = (job.to_prefill - chunk, left - chunk);
                    job.generated += u32::from(job.to_prefill == 0);
                } else if tokens == 0 || policy.order == Order::Mixed {
                    batch.decoding += 1.0;
                    batch.context += f64::from(job.input + job.generated);
                    job.generated += 1;
                }
            }
            batch.context /= batch.decoding.max(1.0);
            step.push(Ranks { batch, count: 1.0 });
        }
        last_step = cost.time(&step).0;
        now += last_step;
        unread_steps = if prompts.iter().any(|&tokens| tokens > 0) {
            0
        } else {
            (unread_steps + 1) % policy.recv_interval
        };
        for rank in &mut ranks {
            rank.admitted.retain_mut(|job| {
                if job.generated > 0 && job.first_token.is_none() {
                    job.first_token = Some(now);
                    ttft.push((now - job.sent) * 1e3);
                }
                if job.generated == job.output {
                    e2e.push((now - job.sent) * 1e3);
                    inbox.extend(send(Some(now)));
                }
                job.generated < job.output
            });
        }
    }
    [ttft, e2e].map(|mut latencies| {
        latencies.sort_by(f64::total_cmp);
        latencies
    })
}

fn random_setup(seed: u64, cost: Fake, traffic: Traffic) -> Setup {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let order = [Order::PrefillFirst, Order::Mixed][random.random_range(0..2)];
    let mut setup = Setup::new(cost, order, traffic);
    setup.policy.when_full = [WhenFull::Preempt, WhenFull::NoEvict][random.random_range(0..2)];
    setup.policy.ranks = random.random_range(1..4);
    setup.policy.token_budget = random.random_range(40..500);
    setup.policy.max_running = random.random_range(2..20);
    setup.policy.cache_tokens = random.random_range(500..2500).into();
    setup.policy.recv_interval = [1, 1, 7][random.random_range(0..3)];
    if random.random() {
        setup.front_end = FrontEnd {
            per_chunk: Seconds::ZERO,
            ..FRONT_END
        };
    }
    setup
}

#[test]
fn every_latency_is_the_reference_s() {
    let cost = Fake {
        per_request: 0.37,
        per_prompt_token: 0.113,
        prefill_floor: 17.3,
        graph: 4.0,
        ..PLAIN
    };
    for seed in 0..120 {
        let requests = random_requests(seed, 60);
        let (traffic, on_time) = replay(&requests);
        let setup = random_setup(seed, cost, traffic);
        let users = (seed % 3 > 0).then_some(1 + seed as usize % 25);
        let outcome =
            setup.simulate(users.map_or(on_time, |users| Load::Concurrency(users as u32)));
        let [ttft, e2e] = naive(&setup, &requests, users);
        for (got, want) in [(&outcome.ttft, ttft), (&outcome.e2e, e2e)] {
            let differs = each_ms(got, 60)
                .iter()
                .zip(&want)
                .any(|(got, want)| (got / want - 1.0).abs() > 1e-5);
            assert!(
                !differs,
                "seed {seed}, {users:?} users, {:?}: {got:?}",
                setup.policy
            );
        }
    }
}

#[test]
fn timing_a_run_of_steps_at_its_middle_costs_little() {
    let cost = Fake {
        per_context_token: 0.01,
        per_prompt_token: 0.1,
        ..PLAIN
    };
    for seed in 0..10 {
        let requests = random_requests(seed, 200);
        let setup = Setup {
            front_end: FrontEnd {
                per_chunk: Seconds::ZERO,
                ..FRONT_END
            },
            ..Setup::new(cost, Order::Mixed, replay(&requests).0)
        };
        let [_, e2e] = naive(&setup, &requests, Some(8));
        assert_near(
            setup.simulate(Load::Concurrency(8)).e2e.mean.ms(),
            e2e.iter().sum::<f64>() / 200.0,
            0.005,
        );
    }
}
