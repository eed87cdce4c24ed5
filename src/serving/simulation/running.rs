//! The requests that decode on one rank, ordered by the decode step that ends each.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::request::Id;

/// Every policy evicts a recent request. On a large rank, only so many of the latest are compared.
const LATEST: usize = 16;
const LARGE_RANK: usize = 64;

/// The step that ends a request, and the request.
pub type Entry = (u64, Id);

#[derive(Default)]
pub struct Running {
    heap: BinaryHeap<Reverse<Entry>>,
    /// Entries that stay in `heap` until they reach its top, as removing one sooner is slow.
    evicted: BinaryHeap<Reverse<Entry>>,
    /// Some of these may have ended.
    latest: VecDeque<Entry>,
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

    pub fn push(&mut self, entry: Entry) {
        self.heap.push(Reverse(entry));
        if self.latest.len() == LATEST {
            self.latest.pop_front();
        }
        self.latest.push_back(entry);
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
        let is_large = self.len() > LARGE_RANK;
        let latest = self
            .latest
            .iter()
            .copied()
            .filter(|&(end, _)| is_large && end > step);
        let victim = latest.min_by(&order).or_else(|| {
            self.drop_all_evicted();
            self.heap.iter().map(|&Reverse(entry)| entry).min_by(&order)
        })?;
        self.latest.retain(|&entry| entry != victim);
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

    fn drop_all_evicted(&mut self) {
        let mut evicted = std::mem::take(&mut self.evicted).into_sorted_vec();
        // A request that came back can have two equal entries, of which one stays.
        self.heap.retain(|entry| {
            evicted
                .binary_search(entry)
                .map(|at| evicted.remove(at))
                .is_err()
        });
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
        entries.iter().for_each(|&entry| running.push(entry));
        // Far more than the latest, and down to a small rank.
        for newest in entries[50..].iter().rev() {
            assert_eq!(running.evict(0, |a, b| b.cmp(a)), Some(*newest));
        }
        running.push(entries[50]);
        assert_eq!(running.len(), 51);
        let ended = Vec::from_iter(std::iter::from_fn(|| running.pop_ended(200)));
        assert!(ended.iter().eq(entries[..=50].iter().map(|(_, id)| id)));
        assert!(running.is_empty());
    }
}
