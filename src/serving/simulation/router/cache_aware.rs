//! The target that was last sent the longest prefix of the prompt, as in sglang-router and
//! vllm-router at their default thresholds. It does not know what the caches have evicted since.

use rustc_hash::FxHashMap;

use super::{Choice, Loads, Request, Segment};

/// A shorter match, as a share of the prompt, goes to the least loaded target.
const LEAST_MATCH: f64 = 0.3;
/// So does any request while the highest load exceeds the lowest by both of these.
const IMBALANCE_REQUESTS: u32 = 64;
const IMBALANCE_RATIO: f64 = 1.5;

#[derive(Default)]
pub struct CacheAware {
    /// For each segment, where it last went and where it then ended.
    sent: FxHashMap<u64, (usize, u32)>,
}

impl Choice for CacheAware {
    fn pick(&mut self, request: &Request, path: &[Segment], loads: &mut Loads) -> usize {
        let range = |(low, high): (u32, u32), &load: &u32| (low.min(load), high.max(load));
        let (low, high) = loads.in_flight.iter().fold((u32::MAX, 0), range);
        let is_balanced =
            high - low <= IMBALANCE_REQUESTS || f64::from(high) <= f64::from(low) * IMBALANCE_RATIO;
        let longest = path.iter().rev().find_map(|segment| {
            let &(target, end) = self.sent.get(&segment.key)?;
            Some((target, f64::from(end.min(segment.end))))
        });
        let target = match longest {
            Some((target, tokens))
                if is_balanced && tokens > f64::from(request.input) * LEAST_MATCH =>
            {
                target
            }
            _ => loads.least(),
        };
        let known = path.iter().map(|each| (each.key, (target, each.end)));
        self.sent.extend(known);
        // Nothing will match the end of a conversation's last prompt.
        if let (Some(last), 0) = (path.last(), request.turns_left) {
            self.sent.remove(&last.key);
        }
        target
    }

    fn reads_prompts(&self) -> bool {
        true
    }
}
