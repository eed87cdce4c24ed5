//! A step's batches as the cost takes them, and the mean of many steps.

use crate::serving::{Batch, Ranks, TypicalStep};

/// Ranks and their batches, added up.
#[derive(Clone, Copy, Default)]
struct Sum {
    ranks: f64,
    decoding: f64,
    contexts: f64,
    chunks: f64,
    chunk_tokens: f64,
    prefixes: f64,
}

impl Sum {
    fn add(&mut self, batch: &Batch, ranks: f64) {
        self.ranks += ranks;
        self.decoding += batch.decoding * ranks;
        self.contexts += batch.decoding * batch.context * ranks;
        self.chunks += batch.chunks * ranks;
        self.chunk_tokens += batch.chunk_tokens * ranks;
        self.prefixes += batch.chunk_tokens * batch.chunk_prefix * ranks;
    }

    /// The mean rank of `steps` steps.
    fn mean(&self, steps: f64) -> Option<Ranks> {
        let ratio = |sum: f64, count: f64| if count > 0.0 { sum / count } else { 0.0 };
        (self.ranks > 0.0).then(|| Ranks {
            batch: Batch {
                decoding: self.decoding / self.ranks,
                context: ratio(self.contexts, self.decoding),
                chunks: self.chunks / self.ranks,
                chunk_tokens: self.chunk_tokens / self.ranks,
                chunk_prefix: ratio(self.prefixes, self.chunk_tokens),
            },
            count: self.ranks / steps,
        })
    }
}

/// Merges the ranks that cannot be the slowest into their mean, so that a wide worker's step
/// costs little more to time than a narrow one's.
pub fn merge_light_ranks(step: &mut Vec<Ranks>) {
    const NOT_WORTH_MERGING: usize = 3;
    if step.len() <= NOT_WORTH_MERGING {
        return;
    }
    let (mut most_requests, mut most_tokens) = ((0, 0.0), (0, 0.0));
    for (index, Ranks { batch, .. }) in step.iter().enumerate() {
        if batch.decoding > most_requests.1 {
            most_requests = (index, batch.decoding);
        }
        if batch.decoding * batch.context > most_tokens.1 {
            most_tokens = (index, batch.decoding * batch.context);
        }
    }
    // Which ranks stay is unpredictable, so this loop does not branch on it as `retain` would.
    let (mut light, mut kept) = (Sum::default(), 0);
    for index in 0..step.len() {
        let ranks = step[index];
        let may_be_slowest = (ranks.batch.chunk_tokens > 0.0)
            | (index == most_requests.0)
            | (index == most_tokens.0);
        light.add(&ranks.batch, ranks.count * f64::from(!may_be_slowest));
        step[kept] = ranks;
        kept += usize::from(may_be_slowest);
    }
    step.truncate(kept);
    step.extend(light.mean(1.0));
}

/// The steps of a run: those that only decode, and those that hold a prefill.
#[derive(Clone, Copy, Default)]
pub struct StepTotals([Kind; 2]);

#[derive(Clone, Copy, Default)]
struct Kind {
    steps: f64,
    /// Ranks that only decode, and those that prefill.
    ranks: [Sum; 2],
}

impl StepTotals {
    pub fn add(&mut self, step: &[Ranks], repeats: f64) {
        let prefills = |ranks: &Ranks| ranks.batch.chunk_tokens > 0.0;
        let kind = &mut self.0[usize::from(step.iter().any(prefills))];
        kind.steps += repeats;
        for ranks in step {
            kind.ranks[usize::from(prefills(ranks))].add(&ranks.batch, ranks.count * repeats);
        }
    }

    pub fn typical(&self, requests: f64) -> Vec<TypicalStep> {
        let typical = |kind: &Kind| TypicalStep {
            step: kind
                .ranks
                .iter()
                .filter_map(|sum| sum.mean(kind.steps))
                .collect(),
            per_request: kind.steps / requests,
        };
        self.0
            .iter()
            .filter(|kind| kind.steps > 0.0)
            .map(typical)
            .collect()
    }
}
