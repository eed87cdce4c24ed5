//! What a trace's prompts share, as one kind of hash whatever the file recorded.
//!
//! Hashes count up from zero, and each stands for its block with all that came before it.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::format::Format;
use super::log::{Log, Request};
use super::{Reading, Row, TraceSource};
use crate::error::{Error, Result};
use crate::text::{grouped, percent};

/// Where neither the file nor its format gives a size.
const USUAL_BLOCK_TOKENS: u32 = 512;
/// Made-up hashes start at this size, and are coarser where a trace would need more than so many.
const MADE_BLOCK_TOKENS: u32 = 64;
const MOST_MADE_HASHES: u64 = 8_000_000;

/// Leaves the log's requests, which are in order of time, with such hashes. Returns a block's tokens.
pub fn settle(
    log: &mut Log,
    format: &Format,
    source: &TraceSource,
    reading: &mut Reading,
) -> Result<u32> {
    follow_parents(log);
    if !log.hashes.is_empty() {
        let block = block_tokens(log, format, source, reading)?;
        chain(log);
        return Ok(block);
    }
    if source.block_tokens.is_some() {
        let cause = "has no `hash_ids`, so `trace_block_tokens` means nothing to it";
        return Err(Error::in_file(&source.path, cause));
    }
    let has_cached = log.requests.iter().any(|request| request.cached > 0);
    reading.prefixes = match () {
        _ if has_cached => "Cached tokens are taken to repeat the start of an earlier prompt.",
        _ if log.id_count() > 0 => {
            "A prompt is taken to start with its conversation's last one, unless it is shorter."
        }
        _ => return Ok(USUAL_BLOCK_TOKENS),
    }
    .into();
    Ok(make_hashes(log, has_cached))
}

/// Where each request has an id of its own, its conversation is that of the request that it follows.
fn follow_parents(log: &mut Log) {
    let mut root = Vec::from_iter(0..log.id_count() as u32);
    for request in &mut log.requests {
        if let Some(parent) = request.parent {
            let first = root[parent as usize];
            if let Some(own) = request.conversation.replace(first) {
                root[own as usize] = first;
            }
        }
    }
}

/// Formats differ on whether a last, partial block has a hash.
fn fits(request: &Request, block: u32) -> bool {
    let counts = request.input / block..=request.input.div_ceil(block);
    counts.contains(&(request.hashes.len() as u32))
}

fn block_tokens(
    log: &Log,
    format: &Format,
    source: &TraceSource,
    reading: &mut Reading,
) -> Result<u32> {
    let hashed = || log.requests.iter().filter(|each| !each.hashes.is_empty());
    let count = hashed().count();
    let fitting = |block| hashed().filter(|each| fits(each, block)).count();
    let (expected, why) = match (source.block_tokens, log.block_tokens, format.block_tokens) {
        (Some(given), ..) => (given, "as `trace_block_tokens` says".into()),
        (_, Some(stated), _) => (stated, "as the file says".into()),
        (.., Some(usual)) => (usual, format!("as in {} traces", format.title)),
        _ => (USUAL_BLOCK_TOKENS, "as is usual".to_owned()),
    };
    let mut say = |block: u32, why: &str| {
        reading.block_tokens = Some(block);
        reading.prefixes = format!("A hash stands for {} tokens, {why}.", grouped(block));
    };
    say(expected, &why);
    // A few odd rows do not unseat a size.
    let is_most = |requests: usize| requests * 10 >= count * 9;
    if is_most(fitting(expected)) {
        return Ok(expected);
    }
    let sizes = (0..=16).map(|power| 1 << power);
    let best = sizes.max_by_key(|&block| fitting(block));
    let best = best.filter(|&block| is_most(fitting(block)));
    // Some formats hash the answer too.
    let overflows = |each: &&Request| {
        each.hashes.len() as u32 > (each.input + each.output).div_ceil(expected) + 1
    };
    let too_many = hashed().find(overflows);
    let is_stated = source.block_tokens.or(log.block_tokens).is_some();
    match (too_many, best) {
        (Some(_), Some(block)) if !is_stated => {
            say(block, "as the prompts' lengths show");
            reading.doubts.push(format!(
                "it has too many hashes for blocks of {expected} tokens, so they are read as \
                 blocks of {block}, which fit its prompts; --trace-block-tokens sets the size"
            ));
            Ok(block)
        }
        (Some(request), _) => Err(log.error(
            request,
            format!(
                "{} hashes are too many for {} tokens in blocks of {expected}; give the size with \
                 --trace-block-tokens{}",
                request.hashes.len(),
                request.input,
                best.map(|block| format!(" {block}")).unwrap_or_default()
            ),
        )),
        (None, _) => {
            let (mut covered, mut all) = (0.0, 0.0);
            for request in hashed() {
                let tokens = request.hashes.len() as f64 * f64::from(expected);
                covered += tokens.min(request.input.into());
                all += f64::from(request.input);
            }
            let whole = best.map(|block| format!(", and blocks of {block} would cover all"));
            reading.doubts.extend((!is_stated).then(|| {
                format!(
                    "in blocks of {expected} tokens its hashes cover {} of the prompts{}; \
                     --trace-block-tokens sets the size",
                    percent(covered / all),
                    whole.unwrap_or_default()
                )
            }));
            Ok(expected)
        }
    }
}

/// Some formats hash each block alone, so that equal hashes may follow different starts.
fn chain(log: &mut Log) {
    let mut chained = FxHashMap::default();
    for request in &log.requests {
        let mut before = u32::MAX;
        for hash in &mut log.hashes[request.hashes.start as usize..request.hashes.end as usize] {
            let next = chained.len() as u32;
            before = *chained.entry((before, *hash)).or_insert(next);
            *hash = before.into();
        }
    }
}

/// Gives each prompt the first hashes of the one that it repeats, and new ones for the rest.
///
/// A count of cached tokens does not say whose they were. They are taken from the conversation's
/// last request, or else from the shortest earlier one that could hold them.
fn make_hashes(log: &mut Log, has_cached: bool) -> u32 {
    let tokens: u64 = log.requests.iter().map(|each| u64::from(each.input)).sum();
    let coarse = (tokens / MOST_MADE_HASHES).next_power_of_two() as u32;
    let block = coarse.max(MADE_BLOCK_TOKENS);
    let mut last_turn = vec![None; log.id_count()];
    let mut by_length = BTreeMap::new();
    let mut unused = 0..;
    for index in 0..log.requests.len() {
        let request = log.requests[index].clone();
        let own = request.conversation;
        let previous = own.and_then(|own| last_turn[own as usize].replace(index));
        let (repeated, shared) = if has_cached {
            let longer = by_length.range(request.cached..).next();
            let nearest = longer.or(by_length.last_key_value());
            let nearest = nearest.map(|(_, &index)| index);
            by_length.insert(request.input, index);
            (previous.or(nearest), request.cached)
        } else {
            let has_grown = |&last: &usize| log.requests[last].input <= request.input;
            (previous.filter(has_grown), request.input)
        };
        let start = log.hashes.len();
        if let Some(repeated) = repeated {
            let known = log.requests[repeated].hashes.clone();
            let end = known.end.min(known.start + shared / block);
            (log.hashes).extend_from_within(known.start as usize..end as usize);
        }
        let new = (request.input / block) as usize - (log.hashes.len() - start);
        log.hashes.extend(unused.by_ref().take(new));
        log.requests[index].hashes = start as u32..log.hashes.len() as u32;
    }
    block
}

/// Numbers the conversations, and returns the mean prefix that a cache of unlimited size would hold.
///
/// Without ids, a request continues the one that first sent its last known block. Each is continued
/// once, so a popular system prompt does not make one conversation of the whole trace.
pub fn link_conversations(rows: &mut [Row], log: &Log, block_tokens: u32) -> f64 {
    let mut first_sender: Vec<u32> = Vec::new();
    let mut continued = vec![false; rows.len()];
    let mut numbers = vec![None; log.id_count()];
    let (mut conversations, mut reused) = (0.., 0.0);
    for (index, request) in log.requests.iter().enumerate() {
        let hashes = rows[index].hashes_in(&log.hashes);
        let known = hashes.partition_point(|&hash| hash < first_sender.len() as u64);
        let parent = (hashes[..known].last()).map(|&hash| first_sender[hash as usize] as usize);
        first_sender.resize(first_sender.len() + hashes.len() - known, index as u32);
        let mut new = || conversations.next().unwrap_or_default();
        rows[index].conversation = match (request.conversation, parent) {
            (Some(id), _) => *numbers[id as usize].get_or_insert_with(new),
            (None, Some(parent))
                if numbers.is_empty() && !std::mem::replace(&mut continued[parent], true) =>
            {
                rows[parent].conversation
            }
            _ => new(),
        };
        reused += (known as f64 * f64::from(block_tokens))
            .max(request.shared_prefix.into())
            .min(f64::from(request.input - 1));
    }
    reused / rows.len() as f64
}
