use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::observed::accept_rate;
use super::proposals::{may_cost_quality, topics};
use super::scrape::Observed;
use crate::command::tests::{LIBRARY, read, row};
use crate::command::{Reading, edits};
use crate::engine::Engine;
use crate::error::Result;
use crate::files::{Inputs, fuzz};
use crate::units::Seconds;

const BEFORE: &str = include_str!("../../tests/fixtures/review/before.prom");
const AFTER: &str = include_str!("../../tests/fixtures/review/after.prom");

fn observed(engine: &str, scrapes: &[&str]) -> Result<Observed> {
    let (mut inputs, mut paths) = (Inputs::default(), Vec::new());
    for (place, text) in scrapes.iter().enumerate() {
        paths.push(format!("{place}.prom").into());
        inputs.insert(format!("{place}.prom").into(), text.as_bytes().into());
    }
    Observed::read(&paths, &Engine::releases(engine)?[0], &inputs)
}

fn rounded_ms(time: Option<Seconds>) -> Option<f64> {
    time.map(|time| time.ms().round())
}

#[test]
fn means_are_over_the_requests_between_the_scrapes() {
    let seen = observed("vllm", &[BEFORE, AFTER]).unwrap();
    assert_eq!(seen.requests, 600.0);
    assert_eq!(
        seen.input_tokens.zip(seen.output_tokens),
        Some((1e3, 200.0))
    );
    assert_eq!(seen.hit_rate, Some(0.25));
    let times = [seen.ttft, seen.tpot, seen.e2e].map(rounded_ms);
    assert_eq!(times, [60.0, 11.0, 2250.0].map(Some));
    assert_eq!(seen.tokens_in_blocks, Some(400_000.0));
    let [before, after] =
        [BEFORE, AFTER].map(|text| text.replace("vllm:", "vllm_").replace('\n', "\r"));
    assert_eq!(observed("vllm", &[&before, &after]).unwrap(), seen);
}

#[test]
fn sglang_omits_zeros_and_repeats_gauges_on_each_gpu() {
    let scrape = "sglang:num_requests_total 10\nsglang:prompt_tokens_total 5000\n\
        sglang:num_running_reqs{dp_rank=\"0\",tp_rank=\"0\"} 3\n\
        sglang:num_running_reqs{dp_rank=\"0\",tp_rank=\"1\"} 3\n\
        sglang:num_running_reqs{dp_rank=\"1\",tp_rank=\"2\"} 4\n";
    let seen = observed("sglang", &[scrape]).unwrap();
    assert_eq!((seen.hit_rate, seen.running), (Some(0.0), 7.0));
}

#[test]
fn scrapes_that_cannot_be_subtracted_are_refused() {
    let cut = &AFTER[..AFTER.find("vllm:e2e").unwrap()];
    let two_models = AFTER.to_owned() + &AFTER.replace("Qwen3-8B", "Qwen3-32B");
    for (engine, scrapes, cause) in [
        ("vllm", [AFTER, BEFORE], "wrong order"),
        ("vllm", [AFTER, AFTER], "no finished request"),
        ("vllm", [BEFORE, cut], "cut short"),
        ("vllm", [BEFORE, &AFTER.repeat(2)], "twice"),
        ("vllm", [BEFORE, "vllm:a{ 1"], "1.prom: line 1"),
        ("vllm", [BEFORE, &two_models], "several values of"),
        ("sglang", [BEFORE, AFTER], "no `sglang:` metrics"),
        ("trtllm", [BEFORE, AFTER], "are not read"),
    ] {
        let message = observed(engine, &scrapes).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_mangled_scrape_never_panics() {
    fuzz::text(&[AFTER], 200, |after| {
        if let Ok(seen) = observed("vllm", &[BEFORE, after]) {
            assert!(seen.requests > 0.0);
        }
    });
}

#[test]
fn tokens_in_a_step_give_the_accept_rate() {
    assert_eq!(accept_rate(1.0 + 0.5 + 0.25, 2), 0.5);
    assert_eq!(accept_rate(0.9, 2), 0.0);
    assert_eq!(accept_rate(9.0, 2), 1.0);
}

fn edited(now: &Reading, key: &str, value: &str) -> Reading {
    now.with(&[(key, value.into())], &LIBRARY).unwrap()
}

#[test]
fn an_edit_keeps_the_users_other_flags() {
    let now = read("vllm serve Qwen/Qwen3-8B --port 80 --enable-lora", "");
    let cache = edited(&now, "kv", "fp8");
    let expected = "vllm serve Qwen/Qwen3-8B --port 80 --enable-lora --kv-cache-dtype fp8";
    assert!(cache.commands[0].to_string().starts_with(expected));
    let budget = edited(&now, "max_batch_tokens", "4096");
    let changed = edits(&now.commands[0], &budget.commands[0]);
    assert_eq!(changed, ["--max-num-batched-tokens 4096"]);
    let fewer = edited(&now, "max_running", "64");
    assert_eq!(
        edits(&now.commands[0], &fewer.commands[0]),
        ["--max-num-seqs 64"]
    );
    assert!(may_cost_quality(&now.deployment, &cache.deployment));
    assert!(!may_cost_quality(&now.deployment, &budget.deployment));
}

#[test]
fn ranks_prefill_together_only_if_the_command_says_so() {
    let text = "sglang serve --model-path deepseek-ai/DeepSeek-R1 --tp 8 --attn-dp-size 8";
    let now = read(text, "gpu=b200");
    let balanced = edited(&now, "unbalanced_prefills", "false");
    let waits = [&now, &balanced].map(|each| each.deployment.worker().balance_wait_steps() > 0);
    assert_eq!(waits, [false, true]);
    let command = balanced.commands[0].to_string();
    assert!(command.contains("--enable-prefill-delayer"), "{command}");
}

#[test]
fn prefill_without_chunks_is_not_modelled() {
    let text = "sglang serve --model-path Qwen/Qwen3-8B --chunked-prefill-size -1";
    let listed = read(text, "").unmodelled().unwrap();
    assert_eq!(listed.len(), 1);
    assert!(listed[0].setting.starts_with("--chunked-prefill-size"));
}

#[test]
fn clients_keep_their_name_for_another_checkpoint() {
    let fp8 = edited(
        &read("vllm serve Qwen/Qwen3-32B -tp 2", ""),
        "weights",
        "fp8",
    );
    let command = fp8.commands[0].to_string();
    assert!(
        command.starts_with("vllm serve Qwen/Qwen3-32B-FP8 "),
        "{command}"
    );
    assert!(command.contains("--served-model-name Qwen/Qwen3-32B"));
}

/// A seeded walk of changes, each made to the command that the one before gave.
#[test]
fn every_edited_command_reads_back_to_its_row() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let traffic = "gpu=b200 shared_prefix_tokens=256 accept_rate=0.7";
    for start in [
        "vllm serve Qwen/Qwen3-32B -tp 4 --no-enable-prefix-caching --api-key abcdef",
        "sglang serve --model-path Qwen/Qwen3.5-35B-A3B --tp 4 --mem-fraction-static 0.6",
        "trtllm-serve deepseek-ai/DeepSeek-R1 --tp_size 8 --max_batch_size 16",
    ] {
        let (mut now, mut made) = (read(start, traffic), 0);
        for _ in 0..6 {
            let topics = topics(&now).unwrap();
            let proposals = &topics[random.random_range(0..topics.len())].proposals;
            let proposal = &proposals[random.random_range(0..proposals.len())];
            let Ok(next) = now.with(&proposal.keys, &LIBRARY) else {
                continue;
            };
            let command = next.commands[0].to_string();
            let keys = format!("{traffic} workers={}", next.deployment.pool.workers);
            now = read(&command, &keys);
            assert_eq!(row(&now), row(&next), "{}: {command}", proposal.words);
            made += 1;
        }
        assert!(made >= 3, "{start}");
    }
}
