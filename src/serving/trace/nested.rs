//! Traces that hold one conversation in each object, as Weka's do.
//!
//! Times count from the conversation's start, and hashes mean nothing outside it, but for those of
//! the tools and system prompt. A subagent is a conversation of its own, whose times start again.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::format::Field;
use super::json::{Fields, Item, Object};
use super::log::{Entry, Log};
use crate::error::Result;

fn requests_of(object: &Object) -> Option<&[Object]> {
    match object.get("requests")? {
        Item::List(_, requests) => Some(requests),
        _ => None,
    }
}

pub fn first_request(object: &Object) -> &Object {
    let first = requests_of(object).and_then(<[_]>::first);
    first.map_or(object, first_request)
}

fn read_field<T>(entry: Fields, name: &str, read: fn(&Item) -> Result<T>) -> Result<Option<T>> {
    let given = entry.object.get(name);
    let given = given.filter(|item| !matches!(item, Item::Null));
    let value = given.map(read).transpose();
    value.map_err(|cause| entry.error_in(name, cause))
}

fn word<'a>(entry: Fields<'a>, name: &str) -> std::borrow::Cow<'a, str> {
    entry.object.get(name).map(Item::text).unwrap_or_default()
}

pub fn read(log: &mut Log, entry: Fields) -> Result<()> {
    if let Some(block) = read_field(entry, "block_size", Item::whole)?
        && (block == 0 || *log.block_tokens.get_or_insert(block) != block)
    {
        let cause = "must be above 0, and the same in every conversation";
        return Err(entry.error_in("block_size", cause));
    }
    let (first, first_hash) = (log.requests.len(), log.hashes.len());
    let mut shared = FxHashMap::default();
    read_agent(log, entry, 0.0, &mut shared)?;
    if word(entry, "hash_id_scope") != "global" {
        for hash in &mut log.hashes[first_hash..] {
            let local = || FxBuildHasher.hash_one((first, *hash));
            *hash = shared.get(hash).copied().unwrap_or_else(local);
        }
    }
    log.trees.push(first..log.requests.len());
    Ok(())
}

/// `shared` gains the hashes that all agents of this kind begin with, each with its name among them.
fn read_agent(
    log: &mut Log,
    agent: Fields,
    start: f64,
    shared: &mut FxHashMap<u64, u64>,
) -> Result<()> {
    let requests = requests_of(agent.object);
    let requests = requests.ok_or_else(|| agent.error_in("requests", "is not a list"))?;
    let conversation = log.number_of(&format!("agent {}", log.id_count()));
    let mut preamble = 0;
    for name in ["tool_tokens", "system_tokens"] {
        preamble += read_field(agent, name, Item::whole)?.unwrap_or(0) as usize;
    }
    let mut preamble_blocks = log.block_tokens.map(|block| preamble / block as usize);
    for entry in requests.iter().map(|request| agent.of(request)) {
        if requests_of(entry.object).is_some() {
            let offset = entry.number(Field::Time)?.unwrap_or(0.0);
            read_agent(log, entry, start + offset, shared)?;
            continue;
        }
        let request = log.push(&entry)?;
        request.time += start;
        request.conversation = conversation;
        let (hashes, kind) = (entry.hashes()?, word(agent, "subagent_type"));
        let first_blocks = hashes.iter().take(preamble_blocks.take().unwrap_or(0));
        for (place, &hash) in first_blocks.enumerate() {
            let name = FxBuildHasher.hash_one((&kind, place));
            shared.entry(hash).or_insert(name);
        }
    }
    Ok(())
}

/// The files give no start times. Conversations start evenly over the mean one's length, so that
/// they overlap without arriving as one burst. Returns the time between two starts.
pub fn stagger(log: &mut Log) -> f64 {
    let last_time = |tree: &std::ops::Range<usize>| {
        let times = log.requests[tree.clone()].iter().map(|each| each.time);
        times.fold(0.0, f64::max)
    };
    let count = log.trees.len() as f64;
    let gap = log.trees.iter().map(last_time).sum::<f64>() / count / count;
    for (index, tree) in log.trees.iter().enumerate() {
        for request in &mut log.requests[tree.clone()] {
            request.time += gap * index as f64;
        }
    }
    gap
}
