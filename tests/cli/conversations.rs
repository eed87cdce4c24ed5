//! Conversations, routers and offload, on real models.

use serde_json::Value;

use crate::support::{answer, refusal, rows, run};

const AGENTS: &str = "--model qwen3-32b --gpu h100 --engine vllm --weights fp8 --kv fp8 --tp 1 \
    --max-batch-tokens 8192 --input-tokens 6000 --output-tokens 100 --turns 6 --turn-tokens 1500 \
    --think-time 60s";

fn number(row: &Value, name: &str) -> f64 {
    row[name].as_f64().expect(name)
}

fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn a_plan_says_what_its_router_and_offload_buy_and_can_be_estimated_again() {
    let plan = format!(
        "plan {AGENTS} --serving aggregated --concurrency 240 --offload-gib 0,150 --ttft 3s --tpot 40ms"
    );
    let json: Value = serde_json::from_str(&answer(&format!("{plan} --format json"))).unwrap();
    let best = &json["rows"][0];
    assert_eq!(number(best, "offload_gib"), 150.0);
    assert!(["sticky", "cache_aware"].contains(&best["router"].as_str().unwrap()));
    // A mean prompt has 10,667 tokens. At best it computes 6,000 once in six turns, and else 1,600.
    assert!((0.65..0.79).contains(&number(best, "prefix_hit_rate")));
    let others = json["comparisons"].as_array().unwrap();
    assert_eq!(others.len(), 2);
    for other in others {
        assert!(number(other, "prefix_hit_rate") < number(best, "prefix_hit_rate") - 0.1);
        assert!(number(other, "gpus_within_targets") > number(best, "gpus_used"));
    }
    let again = rows(&format!(
        "estimate {AGENTS} --concurrency 240 --offload-gib 150 --router {} --workers {}",
        best["router"], best["workers"]
    ));
    for name in ["ttft_mean_ms", "prefix_hit_rate", "offload_hit_rate"] {
        assert_eq!(again[0][name], best[name], "{name}");
    }
}

#[test]
fn an_estimate_names_the_router_and_the_offload_that_would_help() {
    let text = answer(&format!("estimate {AGENTS} --workers 2 --concurrency 60"));
    let (_, section) = text.split_once("Prefix reuse\n").unwrap();
    let section = one_line(section.split_once("\n\n").unwrap().0);
    let numbers = regex::Regex::new(r"(?-u)\b\d+([,.]\d+)*( m?s\b)?").unwrap();
    let outline = textwrap::fill(&numbers.replace_all(&section, "N"), 100);
    insta::assert_snapshot!("prefix_reuse", outline);
}

#[test]
fn offload_is_a_remedy_where_the_gpus_alone_hold_too_little() {
    let plan = run(&format!(
        "plan {AGENTS} --serving aggregated --router sticky --gpus 1 --concurrency 50 --ttft 1s --tpot 30ms"
    ));
    assert_eq!(plan.status, 3);
    let text = one_line(&(plan.stdout + &plan.stderr));
    assert!(text.contains("offload with `offload_gib` 1"), "{text}");
}

#[test]
fn a_hybrid_finds_its_earlier_turns_on_every_engine_but_loses_part_of_a_block() {
    for engine in ["sglang", "vllm", "vllm --engine-version 0.24.0", "trtllm"] {
        let row = &rows(&format!(
            "estimate --model qwen3.5-35b-a3b --gpu h200 --engine {engine} --input-tokens 20000 \
             --output-tokens 300 --turns 10 --turn-tokens 2000 --think-time 20s --concurrency 8 \
             --offload-gib 0"
        ))[0];
        // A mean prompt has 31,385 tokens, and computes at least 3,800.
        let hit_rate = number(row, "prefix_hit_rate");
        assert!((0.83..0.885).contains(&hit_rate), "{engine}: {hit_rate}");
    }
}

#[test]
fn impossible_conversations_and_offloads_are_refused() {
    let chat = "--input-tokens 6000 --output-tokens 100";
    #[rustfmt::skip]
    let cases = [
        ("--turns 30 --turn-tokens 1500", "after 30 turns it holds 52,500 tokens, but the model's context is 40,960"),
        ("--turns 6 --turn-tokens 1500 --max-context 10000", "but `max_context` is 10,000"),
        ("--turns 6", "`turns` needs `turn_tokens`"),
        ("--think-time 5s", "they need `turns`"),
        ("--prefix-groups 5", "`prefix_groups` needs `shared_prefix_tokens`"),
        ("--offload-gib 50", "this traffic reuses none"),
        ("--turns 6 --turn-tokens 1500 --offload-gib 300 --workers 8", "takes 2,400 GiB of a node"),
    ];
    for (flags, cause) in cases {
        for command in ["estimate", "plan"] {
            let message = one_line(&refusal(&format!(
                "{command} --model qwen3-32b --gpu h200 --concurrency 8 {chat} {flags}"
            )));
            assert!(message.contains(cause), "{command} {flags}: {message}");
        }
    }
}

#[test]
fn conversations_that_outgrow_the_context_are_counted() {
    // Six later turns fit, and a Poisson number of mean 5 is larger 23.8% of the time.
    let keys = "--concurrency 8 --max-context 16000 --offload-gib 0";
    let row = &rows(&format!("estimate {AGENTS} {keys}"))[0];
    assert!((number(row, "conversations_cut") - 0.238).abs() < 0.04);
}

#[test]
fn a_pause_that_was_meant_in_seconds_gets_a_warning() {
    let warnings = |pause: &str| {
        let keys = AGENTS.replace("60s", pause);
        let shown = run(&format!("estimate {keys} --concurrency 8 --method steady"));
        assert_eq!(shown.status, 0, "{}", shown.stderr);
        one_line(&shown.stderr)
    };
    assert!(warnings("30").contains("`think_time` is only 30 ms"));
    assert!(!warnings("1h").contains("think_time"));
}

#[test]
fn an_offload_smaller_than_the_gpu_s_cache_is_said_to_add_nothing() {
    let keys = "--concurrency 8 --offload-gib 5 --method steady";
    let text = one_line(&answer(&format!("estimate {AGENTS} {keys}")));
    assert!(text.contains("That adds no room"), "{text}");
    assert!(!text.contains("No measured run checks offload"), "{text}");
}

#[test]
fn an_offload_that_no_run_checks_is_named() {
    let keys = AGENTS.replace("vllm", "trtllm") + " --concurrency 8 --offload-gib 100";
    let text = one_line(&answer(&format!("estimate {keys} --method steady")));
    assert!(text.contains("checks offload on TensorRT-LLM."), "{text}");
}
