//! The requests that decode on one rank, ordered by the decode step that ends each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::request::Id;

/// Every policy evicts a recent request. On a large rank, only so many of the latest are compared.
const LATEST: usize = 8;
const LARGE_RANK: usize = 64;

/// The step that ends a request, and the request.
pub type Entry = (u64, Id);

#[derive(Default)]
pub struct Running {
    heap: BinaryHeap<Reverse<Entry>>,
    /// Entries that stay in `heap` until they reach its top, as removing one sooner is slow.
    evicted: BinaryHeap<Reverse<Entry>>,
    /// In the order in which they started. Some may have ended.
    started: Vec<Entry>,
}

impl Running {
    pub fn len(&self) -> usize {
        self.heap.len() - self.evicted.len()
    }

    pub fn is_empty(&self) -> bool {
        self.heap.is_empty()
    }

    pub fn next_end(&self) -> Option<u64> {
        self.heap.peek().map(|&Reverse((end, _))| end)
    }

    pub fn push(&mut self, step: u64, entry: Entry) {
        if self.started.len() > 2 * self.len() + LARGE_RANK {
            self.started.retain(|&(end, _)| end > step);
        }
        self.started.push(entry);
        self.heap.push(Reverse(entry));
    }

    /// A request that has ended by this step.
    #[inline]
    pub fn pop_ended(&mut self, step: u64) -> Option<Id> {
        self.next_end().filter(|&end| end <= step)?;
        let Reverse((_, id)) = self.heap.pop()?;
        self.drop_evicted_top();
        Some(id)
    }

    /// Removes the entry that comes first by `order`, among those still running at this step.
    pub fn evict(
        &mut self,
        step: u64,
        order: impl Fn(&Entry, &Entry) -> std::cmp::Ordering,
    ) -> Option<Entry> {
        let compared = if self.len() > LARGE_RANK {
            LATEST
        } else {
            LARGE_RANK
        };
        let newest_first = self.started.iter().enumerate().rev();
        let running = newest_first
            .filter(|(_, (end, _))| *end > step)
            .take(compared);
        let (place, _) = running.min_by(|a, b| order(a.1, b.1))?;
        let victim = self.started.remove(place);
        self.evicted.push(Reverse(victim));
        self.drop_evicted_top();
        Some(victim)
    }

    fn drop_evicted_top(&mut self) {
        while !self.evicted.is_empty() && self.evicted.peek() == self.heap.peek() {
            self.evicted.pop();
            self.heap.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::request::{Request, Requests};
    use super::*;

    #[test]
    fn evicted_requests_never_end_and_all_others_do() {
        let (mut running, mut requests) = (Running::default(), Requests::default());
        let entries =
            Vec::from_iter((1..=200).map(|end| (end, requests.insert(Request::default()))));
        entries.iter().for_each(|&entry| running.push(0, entry));
        // Far more than the latest, and down to a small rank.
        for newest in entries[50..].iter().rev() {
            assert_eq!(running.evict(0, |a, b| b.cmp(a)), Some(*newest));
        }
        running.push(0, entries[50]);
        assert_eq!(running.len(), 51);
        let ended = Vec::from_iter(std::iter::from_fn(|| running.pop_ended(200)));
        assert!(ended.iter().eq(entries[..=50].iter().map(|(_, id)| id)));
        assert!(running.is_empty());
    }
}
