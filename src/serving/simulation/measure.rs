//! What a load generator would record.

use super::fleet::{Finished, Logs};
use super::request::Request;
use crate::serving::classes::ClassOutcome;
use crate::serving::{Method, Outcome, Reuse, Spread};
use crate::units::{PerSecond, Seconds};

/// Limits on one percentile of the latencies.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tail {
    /// From 0 to 100.
    pub percent: f64,
    pub ttft: Option<Seconds>,
    pub tpot: Option<Seconds>,
    pub e2e: Option<Seconds>,
}

struct Samples {
    seconds: Vec<f32>,
    limit: Seconds,
    misses: usize,
}

impl Samples {
    fn add(&mut self, latency: Seconds) {
        self.seconds.push(latency.0 as f32);
        self.misses += usize::from(latency > self.limit);
    }
}

pub struct Measurements {
    /// TTFT, TPOT and end to end.
    latencies: [Samples; 3],
    /// With more misses than this, the percentile is over its limit whatever comes later.
    bearable_misses: usize,
    pub logs: Logs,
    /// Warm-up included.
    served: usize,
    pub output_tokens: f64,
    /// Of prompts: all, those found cached, and those loaded from the host.
    prompt_tokens: [f64; 3],
    /// Those that have ended, and those of them that the context limit ended.
    conversations: [u32; 2],
    /// Up to the last class that has had a request.
    classes: Vec<Self>,
}

impl Measurements {
    pub fn new(requests: usize, tail: Option<Tail>) -> Self {
        let Tail {
            percent,
            ttft,
            tpot,
            e2e,
        } = tail.unwrap_or_default();
        let samples = |limit: Option<Seconds>| Samples {
            seconds: Vec::with_capacity(requests),
            limit: limit.unwrap_or(Seconds(f64::INFINITY)),
            misses: 0,
        };
        Self {
            latencies: [ttft, tpot, e2e].map(samples),
            bearable_misses: (requests as f64 * (1.0 - percent / 100.0)).ceil() as usize + 1,
            logs: Logs::default(),
            served: 0,
            output_tokens: 0.0,
            prompt_tokens: [0.0; 3],
            conversations: [0; 2],
            classes: Vec::new(),
        }
    }

    pub fn add(&mut self, finished: &Finished) {
        let (request, at) = (&finished.request, finished.at);
        self.served += 1;
        if !request.is_measured {
            return;
        }
        if let Some(class) = request.class.map(usize::from) {
            let count = self.classes.len().max(class + 1);
            self.classes.resize_with(count, || Self::new(0, None));
            self.classes[class].record(request, at);
        }
        self.record(request, at);
    }

    fn record(&mut self, request: &Request, at: Seconds) {
        let first_token = request.first_token.unwrap_or(at);
        let [ttft, tpot, e2e] = &mut self.latencies;
        ttft.add(first_token - request.sent);
        e2e.add(at - request.sent);
        if request.output > 1 {
            tpot.add((at - first_token) / f64::from(request.output - 1));
        }
        self.output_tokens += f64::from(request.output);
        let tokens = [request.input, request.hit.tokens, request.hit.from_host];
        for (sum, tokens) in self.prompt_tokens.iter_mut().zip(tokens) {
            *sum += f64::from(tokens);
        }
    }

    pub fn end_conversation(&mut self, is_cut: bool) {
        self.conversations[0] += 1;
        self.conversations[1] += u32::from(is_cut);
    }

    /// Whether the last third of the requests took clearly longer than the first.
    pub fn is_slowing_down(&self) -> bool {
        const CLEARLY: f32 = 1.25;
        let all = &self.latencies[2].seconds;
        let (first, last) = (&all[..all.len() / 3], &all[all.len() - all.len() / 3..]);
        last.iter().sum::<f32>() > first.iter().sum::<f32>() * CLEARLY
    }

    pub fn count(&self) -> usize {
        self.latencies[0].seconds.len()
    }

    pub fn must_miss(&self) -> bool {
        self.latencies
            .iter()
            .any(|samples| samples.misses > self.bearable_misses)
    }

    fn into_class_outcome(self) -> ClassOutcome {
        let [prompts, cached, loaded] = self.prompt_tokens;
        ClassOutcome {
            measured: self.count(),
            latencies: (self.latencies).map(|samples| Spread::of_samples(samples.seconds)),
            reuse: Reuse {
                hit_rate: cached / prompts.max(1.0),
                offload_hit_rate: loaded / prompts.max(1.0),
                ..Reuse::default()
            },
            ..ClassOutcome::empty()
        }
    }

    /// `rate` is given the mean end-to-end latency.
    pub fn into_outcome(
        self,
        mean_output: f64,
        rate: impl FnOnce(Seconds) -> PerSecond,
    ) -> Outcome {
        let [ttft, tpot, e2e] = self
            .latencies
            .map(|samples| Spread::of_samples(samples.seconds));
        let [decode, prefill] = self.logs;
        let rate = rate(e2e.mean);
        let ([prompts, cached, loaded], [ended, cut]) = (self.prompt_tokens, self.conversations);
        Outcome {
            method: Method::Simulate,
            overloaded: false,
            utilisation: None,
            front_end_capacity: PerSecond(f64::INFINITY),
            prefill: None,
            requests_per_s: rate,
            output_tokens_per_s: rate * mean_output,
            ttft,
            tpot,
            e2e,
            running: decode.most_running as u32,
            prefill_running: prefill.most_running as u32,
            decode_steps: decode.steps.typical(self.served as f64),
            prefill_steps: prefill.steps.typical(self.served as f64),
            classes: Vec::from_iter(self.classes.into_iter().map(Self::into_class_outcome)),
            reuse: Reuse {
                hit_rate: cached / prompts.max(1.0),
                offload_hit_rate: loaded / prompts.max(1.0),
                cut_share: Some(f64::from(cut) / f64::from(ended.max(1))),
            },
        }
    }
}
