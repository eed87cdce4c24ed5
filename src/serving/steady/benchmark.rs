//! A finite benchmark on one worker: all users start at once, and stay in waves that slowly spread.
//! Derived under "A finite benchmark" in docs/internals/solver.md.

use std::f64::consts::PI;

use super::Means;
use super::aggregated::Aggregated;
use super::step_mix::Stall;
use crate::serving::{Batch, Ranks};
use crate::units::{PerSecond, Seconds};

/// Later waves are taken to be like the last of these.
const DISTINCT_WAVES: u32 = 12;

/// The first prompts, which all wait from the start.
struct Burst {
    mean_ttft: Seconds,
    /// What it takes from decoding, in all.
    stalled: Seconds,
    /// The decode steps that it spreads the users over.
    width: f64,
}

fn burst(worker: &Aggregated, users: f64) -> Burst {
    let Aggregated {
        decoder, prompts, ..
    } = worker;
    let decode = decoder.step(users / 2.0);
    let mixed = worker.stall == Stall::None;
    let time = |count: f64, decoding: f64| {
        let batch = Batch {
            decoding,
            context: decode.batch.context,
            ..prompts.batch((count / decoder.ranks).max(1.0))
        };
        decoder.clock.time(&[Ranks {
            batch,
            count: count.min(decoder.ranks),
        }])
    };
    // The first prompt runs alone, and the rest come through the front end meanwhile.
    let first = time(1.0, 0.0) * prompts.rounds;
    let rest = users - 1.0;
    let start = worker.delay + worker.intake;
    if rest <= 0.0 {
        return Burst {
            mean_ttft: start + first * (1.0 + prompts.drain(1.0) / prompts.rounds),
            stalled: Seconds::ZERO,
            width: 0.0,
        };
    }
    let decoding = if mixed { decode.batch.decoding } else { 0.0 };
    let full = (prompts.full_batch() * decoder.ranks).min(rest).max(1.0);
    // A slow front end keeps the batches small.
    let fed =
        |count: f64| (time(count, decoding) * prompts.rounds / worker.intake).clamp(1.0, full);
    let group = fed(fed(fed(1.0)));
    let group_time = time(group, decoding) * prompts.rounds;
    let groups = rest / group;
    let length = (group_time * groups).max(worker.intake * rest);
    let in_step =
        group_time / prompts.rounds * (1.0 - 1.0 / groups.max(1.0) / prompts.rounds / 2.0);
    let later =
        first + length / 2.0 + (group_time / groups.max(1.0)).max(in_step).min(length) / 2.0;
    let width = if mixed { groups * prompts.rounds } else { 0.0 };
    Burst {
        mean_ttft: start + (first + later * rest) / users,
        stalled: (length - decoder.clock.time(&[decode]) * width).max(Seconds::ZERO),
        width,
    }
}

/// How much denser than on average a user finds the others, when their places in the cycle have
/// this standard deviation, as a share of it.
fn density(deviation: f64) -> f64 {
    let wrapped = 1.0 + 2.0 * (-(2.0 * PI * deviation).powi(2)).exp();
    if deviation > 0.2 {
        wrapped
    } else {
        1.0 / (2.0 * PI.sqrt() * deviation)
    }
}

pub fn benchmark(worker: &Aggregated, users: f64, requests: f64) -> Means {
    let Aggregated { decoder, .. } = worker;
    let (served, users) = (users, users.max(1.0));
    let running = users.min(worker.most_running);
    let others = running - 1.0;
    let waves = (requests / served * users / running).max(1.0);
    let opening = burst(worker, running);
    let cycle = worker.cycle(users > running);
    let deviation = |wave: f64| {
        (worker.steps_variance * wave + opening.width.powi(2) / 12.0 + 0.25).sqrt() / cycle
    };

    let decode = worker.times(&worker.mix(users, 1.0)).decode;
    let (mut stalled, mut ttft, mut own) = (Seconds::ZERO, Seconds::ZERO, Seconds::ZERO);
    for wave in 1..=DISTINCT_WAVES {
        let left = waves - f64::from(wave);
        let weight = if wave == DISTINCT_WAVES {
            left
        } else {
            left.min(1.0)
        };
        if weight <= 0.0 {
            break;
        }
        let mut dense = density(deviation(f64::from(wave) + (weight - 1.0).max(0.0) / 2.0));
        if worker.stall == Stall::None {
            dense = dense.min(cycle / opening.width).max(1.0);
        }
        let times = worker.times(&worker.mix(users, dense));
        stalled += (times.interval - times.decode) * (decoder.steps / dense * weight);
        own += times.own * weight;
        ttft += worker.unqueued_ttft(users, &times) * weight;
    }
    // The last requests finish in a batch that shrinks.
    let ending = deviation(waves).min(1.0 / 12.0_f64.sqrt());
    let half_batch = decoder.clock.time(&[decoder.step(1.0 + others / 2.0)]);
    let ramp_down = (decode - half_batch) * (decoder.steps * 2.0 * ending / PI.sqrt());
    let decoding = decode * decoder.steps + (stalled + opening.stalled / 2.0 - ramp_down) / waves;
    let mut ttft = (ttft + opening.mean_ttft) / waves;
    // The last user ends some deviations after the mean one; fewer than if each had a fixed share.
    let straggling = (running.ln() / 2.5).min(2.0) * ending;
    let mut duration = (ttft + decoding) * waves + half_batch * (decoder.steps * straggling);
    if users > running {
        let in_slot = decoding + (own + opening.mean_ttft) / waves;
        let waiting = users / running - 1.0;
        // The queue drains over the last turns, and is shorter for the first.
        ttft = ttft
            .max(in_slot * (waiting * (1.0 - (waiting + 1.0) / waves / 2.0)) + in_slot - decoding);
        duration = in_slot * waves + half_batch * (decoder.steps * straggling);
    }
    let tpot = decoder.at_interval(running, decoding / decoder.steps).tpot;
    let duration = duration.max(worker.intake * (waves * running));
    Means {
        requests_per_s: PerSecond(waves * running * served / users / duration.0),
        ttft,
        tpot,
        e2e: ttft + decoding,
    }
}
