//! Runs of blocks against a cache that keeps each block by itself, and the rules worked by hand.

use std::collections::HashMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::serving::tests::plain_policy;

/// A block, or a snapshot, is named by all the tokens up to its end.
#[derive(Clone, PartialEq)]
enum Entry {
    Block(Vec<u64>),
    Snapshot(Vec<u64>),
}

#[derive(Default)]
struct Naive {
    users: HashMap<Vec<u64>, u32>,
    /// The oldest first.
    idle: Vec<Entry>,
}

const SNAPSHOT: f64 = 5.0;

fn tokens(path: &[Segment]) -> Vec<u64> {
    let mut tokens = Vec::new();
    for segment in path {
        tokens.resize(segment.end as usize, segment.key);
    }
    tokens
}

fn blocks(path: &[Segment], block: usize) -> Vec<Vec<u64>> {
    let tokens = tokens(path);
    Vec::from_iter((1..=tokens.len() / block).map(|count| tokens[..count * block].to_vec()))
}

impl Naive {
    fn renew(&mut self, entry: Entry) {
        self.idle.retain(|other| *other != entry);
        self.idle.push(entry);
    }

    fn pin(&mut self, blocks: &[Vec<u64>]) {
        for block in blocks {
            self.idle
                .retain(|idle| *idle != Entry::Block(block.clone()));
            *self.users.entry(block.clone()).or_default() += 1;
        }
    }

    fn release(&mut self, blocks: &[Vec<u64>]) {
        for block in blocks.iter().rev() {
            match self.users.remove(block) {
                Some(users @ 2..) => _ = self.users.insert(block.clone(), users - 1),
                _ => self.renew(Entry::Block(block.clone())),
            }
        }
    }

    fn evict_to(&mut self, room: f64, block: usize) {
        let size = |entry: &Entry| match entry {
            Entry::Block(_) => block as f64,
            Entry::Snapshot(_) => SNAPSHOT,
        };
        while self.idle.iter().map(size).sum::<f64>() > room {
            self.idle.remove(0);
        }
    }

    fn has(&self, block: &Vec<u64>) -> bool {
        self.users.contains_key(block) || self.idle.contains(&Entry::Block(block.clone()))
    }
}

#[test]
fn runs_of_blocks_behave_as_single_blocks_do() {
    let (mut hits, mut partial_hits, mut resumed) = (0, 0, 0);
    for seed in 0..24 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let block = [1, 3, 4, 8][seed as usize % 4];
        let (mut cache, mut naive) = (BlockCache::new(block as u32, false), Naive::default());
        // Conversations under two levels of shared prefixes, with whether each is running.
        let fresh = |key: u64| {
            let ends = [(key % 2, 7), (10 + key % 4, 13), (100 + key, 14)];
            (ends.map(|(key, end)| Segment { key, end }), false)
        };
        let mut conversations = Vec::from_iter((0..6).map(fresh));
        for step in 6..300 {
            let (path, is_running) = &mut conversations[random.random_range(0..6)];
            let before = path[2].end;
            path[2].end += random.random_range(0..6);
            let own = blocks(path, block);
            *is_running = !*is_running;
            if *is_running {
                let matched = own.iter().take_while(|each| naive.has(each)).count();
                assert_eq!(cache.matched(path) as usize, matched * block, "seed {seed}");
                let is_saved =
                    |each: &Vec<u64>| naive.idle.contains(&Entry::Snapshot(each.clone()));
                let saved = own[..matched].iter().rposition(is_saved);
                let saved = saved.map_or(0, |place| (place + 1) * block);
                let limit = (matched * block) as u32;
                assert_eq!(cache.last_snapshot(path, limit) as usize, saved);
                hits += usize::from(matched == before as usize / block);
                partial_hits += usize::from(matched > 0 && matched < before as usize / block);
                resumed += usize::from(saved > 0);

                let in_use = cache.in_use() + cache.needs(path);
                cache.pin(path);
                naive.pin(&own);
                assert_eq!(cache.in_use(), in_use);
                let place = random.random_range(0..own.len());
                cache.save(path, Snapshots::one(((place + 1) * block) as u32, SNAPSHOT));
                naive.renew(Entry::Snapshot(own[place].clone()));
            } else {
                cache.release(path);
                naive.release(&own);
                if path[2].end > 36 {
                    *path = fresh(step).0;
                }
            }
            assert_eq!(cache.in_use() as usize, naive.users.len() * block);
            let room = random.random_range(20.0..160.0);
            cache.evict_to(room, 0.0);
            naive.evict_to(room, block);
        }
    }
    assert!(hits.min(partial_hits).min(resumed) > 300);
}

/// Blocks of 100 tokens, chunks of 400, and snapshots that take the room of 50 tokens.
fn cache(saving: Option<Saving>, host_tokens: f64, change: fn(&mut CacheRules)) -> PrefixCache {
    let mut policy = Policy {
        prefix_block_tokens: 100,
        token_budget: 400,
        cache_tokens: 1_000.0,
        ..plain_policy()
    };
    policy.cache.resuming = saving.map(|saving| Resuming {
        saving,
        state: 50.0,
        per_window_token: 0.0,
        window: 0,
        own_pool: None,
    });
    change(&mut policy.cache);
    PrefixCache::new(&policy, host_tokens)
}

/// Serves a prompt that shares its first 550 tokens, and returns its hit.
fn serve(cache: &mut PrefixCache, key: u64, prompt: u32, answer: u32) -> Hit {
    let path = |end| [Segment { key: 0, end: 550 }, Segment { key, end }];
    let hit = cache.admit(&path(prompt));
    cache.release(&path(prompt + answer), prompt);
    hit
}

#[test]
fn a_hit_is_whole_blocks_short_of_the_last_token() {
    let mut cache = cache(None, 0.0, |_| {});
    let turns = [(1, 700, 0), (1, 700, 250), (1, 1_200, 0), (2, 900, 0)];
    let hits = turns.map(|(key, prompt, answer)| serve(&mut cache, key, prompt, answer).tokens);
    assert_eq!(hits, [0, 600, 900, 500]);
}

#[test]
fn a_hybrid_resumes_only_where_its_engine_took_a_snapshot() {
    let hits = |saving| {
        let mut cache = cache(Some(saving), 0.0, |_| {});
        // A conversation's first two turns, and then two others that share only its beginning.
        let turns = [(1, 1_050, 600), (1, 2_000, 0), (2, 900, 0), (3, 900, 0)];
        turns.map(|(key, prompt, answer)| serve(&mut cache, key, prompt, answer).tokens)
    };
    let with = |change: fn(&mut Saving)| {
        let mut saving = Saving::default();
        change(&mut saving);
        hits(saving)
    };
    assert_eq!(with(|_| {}), [0, 1_000, 0, 0]);
    assert_eq!(with(|it| it.at_chunk_ends = true), [0, 1_000, 400, 400]);
    assert_eq!(with(|it| it.at_forks = true), [0, 1_000, 0, 500]);
    assert_eq!(with(|it| it.answer_grain = 500), [0, 1_500, 0, 0]);
    assert_eq!(with(|it| it.prompt_grain = 300), [0, 900, 0, 0]);
    assert_eq!(with(|it| it.interval = 1), [0, 1_600, 500, 500]);
}

#[test]
fn snapshots_in_a_pool_of_their_own_give_way_to_running_requests() {
    let hit = |running| {
        let mut cache = cache(Some(Saving::default()), 0.0, |rules| {
            rules.resuming.as_mut().unwrap().own_pool = Some(OwnPool {
                tokens: 200.0,
                per_running: 100.0,
            });
        });
        serve(&mut cache, 1, 700, 0);
        cache.evict_to(700.0, running);
        serve(&mut cache, 1, 900, 0).tokens
    };
    assert_eq!([hit(1), hit(2)], [700, 0]);
}

#[test]
fn the_host_gives_what_the_gpu_has_evicted() {
    let hit = |host_tokens, change| {
        let mut cache = cache(None, host_tokens, change);
        serve(&mut cache, 1, 1_000, 300);
        cache.evict_to(600.0, 0);
        let Hit { tokens, from_host } = serve(&mut cache, 1, 2_000, 0);
        (tokens, from_host)
    };
    assert_eq!(hit(0.0, |_| {}), (600, 0));
    assert_eq!(hit(5_000.0, |_| {}), (1_000, 400));
    assert_eq!(
        hit(5_000.0, |it| it.offloading.stores_answers = true),
        (1_300, 700)
    );
    // A host that is written through must be larger than the GPU to add anything.
    assert_eq!(hit(500.0, |_| {}), (600, 0));
    assert_eq!(
        hit(500.0, |it| it.offloading.writes_back = true),
        (1_000, 400)
    );
}

#[test]
fn a_host_divides_its_memory_between_blocks_and_snapshots_as_the_gpu_does() {
    let hit = |others: u64| {
        // The host is twice the GPU, so it has room for four snapshots.
        let mut cache = cache(Some(Saving::default()), 2_000.0, |rules| {
            rules.resuming.as_mut().unwrap().own_pool = Some(OwnPool {
                tokens: 100.0,
                per_running: 0.0,
            });
        });
        for key in 1..=1 + others {
            serve(&mut cache, key, 700, 0);
            cache.evict_to(0.0, 0);
        }
        serve(&mut cache, 1, 900, 0)
    };
    assert_eq!((hit(3).tokens, hit(3).from_host), (700, 700));
    assert_eq!(hit(4).tokens, 0);
}

#[test]
fn a_cache_that_never_filled_still_evicts_the_least_recently_used() {
    let mut cache = BlockCache::new(1, false);
    let path = |key| [Segment { key, end: 10 }];
    for turn in 0..5_000 {
        cache.touch(&path(turn % 3));
        cache.evict_to(f64::INFINITY, 0.0);
    }
    cache.evict_to(15.0, 0.0);
    assert_eq!([2, 0, 1].map(|key| cache.matched(&path(key))), [0, 5, 10]);
}
