//! `recommend`, `sweep` and `plan`.

use serde_json::Value;

use crate::support::{refusal, rows, run};

const DENSE: &str =
    "--model Qwen/Qwen3-8B --gpu h100 --engine sglang --input-tokens 2000 --output-tokens 200";

fn number(row: &Value, key: &str) -> f64 {
    row[key]
        .as_f64()
        .unwrap_or_else(|| panic!("no {key} in {row}"))
}

/// The JSON of a question that nothing answers.
fn infeasible(arguments: &str) -> Value {
    let run = run(&format!("{arguments} --format json"));
    assert_eq!(run.status, 3, "{}", run.stderr);
    let json: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(json["rows"], Value::Array(Vec::new()));
    json
}

/// The first number after `lead` in the remedy.
fn remedy_after(json: &Value, lead: &str) -> f64 {
    let remedy = json["remedy"].as_str().unwrap();
    let (_, rest) = remedy
        .split_once(lead)
        .unwrap_or_else(|| panic!("{remedy}"));
    let digits = rest
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .next()
        .unwrap();
    digits.trim_end_matches('.').parse().unwrap()
}

#[test]
fn estimating_a_row_gives_the_same_numbers() {
    let keys = "model gpu engine serving tp dp pp ep workers prefill_workers prefill_tp prefill_dp prefill_pp prefill_ep \
        weights kv attention_kernel moe_kernel max_batch_tokens draft_tokens accept_rate input_tokens output_tokens concurrency ttft tpot";
    let listed = rows(
        "recommend --model Qwen/Qwen3.5-35B-A3B --gpu h200 --gpus 4 --engine sglang --weights fp8 --accept-rate 0.7 \
         --draft-tokens 0,2 --input-tokens 4000 --output-tokens 500 --ttft 1s --tpot 15ms --top 20",
    );
    let first = |serving: &str| listed.iter().find(|row| row["serving"] == serving).unwrap();
    for row in [first("aggregated"), first("disaggregated")] {
        let given = keys.split_whitespace().filter(|key| !row[key].is_null());
        let flags: String = given
            .map(|key| format!(" --{} {}", key.replace('_', "-"), row[key]))
            .collect();
        for (key, value) in rows(&format!("estimate{flags}"))[0].as_object().unwrap() {
            assert_eq!(&row[key], value, "{key}");
        }
    }
}

#[test]
fn each_layout_is_listed_once_and_the_best_first() {
    let listed = rows(&format!("recommend {DENSE} --gpus 4 --tpot 20 --top 50"));
    assert!(listed.is_sorted_by(|a, b| number(a, "output_tok_s") >= number(b, "output_tok_s")));
    let family = |row: &Value| {
        ["serving", "tp", "dp", "pp", "ep", "weights"].map(|key| row[key].to_string())
    };
    assert_eq!(
        listed
            .iter()
            .map(family)
            .collect::<std::collections::HashSet<_>>()
            .len(),
        listed.len()
    );
}

#[test]
fn a_pinned_load_takes_the_fewest_gpus() {
    let question = format!("recommend {DENSE} --concurrency 200 --tpot 15 --ttft 500");
    let best = &rows(&format!("{question} --gpus 16"))[0];
    let used = number(best, "gpus_used");
    assert_eq!(best["concurrency"], 200);
    let short = infeasible(&format!("{question} --gpus {}", used - 1.0));
    assert_eq!(remedy_after(&short, "use "), used);
    assert!(remedy_after(&short, "`concurrency` to ") < 200.0);
}

#[test]
fn ranking_by_cost_can_prefer_the_slower_gpu() {
    let question = "recommend --model Qwen/Qwen3-8B --gpu h100,b200 --gpus 2 --engine sglang --input-tokens 2000 \
        --output-tokens 200 --tpot 30 --price h100=1,b200=9";
    assert_eq!(rows(question)[0]["gpu"], "b200");
    let cheapest = rows(&format!("{question} --rank-by cost"));
    assert_eq!(cheapest[0]["gpu"], "h100");
    assert!(cheapest.is_sorted_by_key(|row| number(row, "usd_per_million_output_tokens")));
}

#[test]
fn weights_that_do_not_fit_say_how_many_gpus_would_do() {
    let question = "recommend --model deepseek-ai/DeepSeek-V3 --gpu h200 --engine sglang --input-tokens 4000 --output-tokens 1000";
    let json = infeasible(&format!("{question} --gpus 2"));
    assert!(
        json["why"]
            .as_str()
            .unwrap()
            .contains("the weights do not fit")
    );
    let enough = remedy_after(&json, "use ");
    assert!(!rows(&format!("{question} --gpus {enough} --top 1")).is_empty());
    infeasible(&format!("{question} --gpus {}", enough - 1.0));
}

#[test]
fn a_target_out_of_reach_says_what_can_be_reached() {
    let question = format!("recommend {DENSE} --gpus 2");
    let reachable = remedy_after(&infeasible(&format!("{question} --tpot 1ms")), "`tpot` to ");
    assert!(!rows(&format!("{question} --tpot {reachable}")).is_empty());
    infeasible(&format!("{question} --tpot {}", reachable * 0.98));

    let both = infeasible(&format!("{question} --tpot 1ms --ttft 1ms"));
    let (ttft, tpot) = (
        remedy_after(&both, "`ttft` to "),
        remedy_after(&both, "`tpot` to "),
    );
    assert!(!rows(&format!("{question} --tpot {tpot} --ttft {ttft}")).is_empty());
}

#[test]
fn a_context_too_long_for_the_model_is_infeasible() {
    let json = infeasible(
        "recommend --model Qwen/Qwen3-8B --gpu h100 --gpus 8 --input-tokens 500000 --output-tokens 10",
    );
    assert!(json["why"].as_str().unwrap().contains("context"));
}

#[test]
fn an_illegal_pinned_layout_is_bad_input() {
    for (pins, rule) in [
        ("--tp 3", "must divide"),
        ("--tp 2 --ep 2", "dense"),
        ("--tp 4 --workers 4", "needs 16 GPUs"),
        ("--attention-kernel trtllm_mla", "does not run"),
    ] {
        let message = refusal(&format!("recommend {DENSE} --gpus 8 {pins}"));
        assert!(message.contains(rule), "{message}");
    }
}

#[test]
fn a_refusal_by_every_engine_is_not_blamed_on_one() {
    let asked = "recommend --model deepseek-v4-flash --gpu a100 --gpus 8 --isl 2000 --osl 500";
    let is_of_all = |arguments: &str| refusal(arguments).contains("each engine searched");
    assert!(is_of_all(&format!("{asked} --tpot 30ms")));
    assert!(!is_of_all(&format!("{asked} --tpot 30ms --engine sglang")));
}

#[test]
fn a_cell_is_what_recommend_gives() {
    let cells = rows(&format!(
        "sweep {DENSE} --gpus 4 --vary tp=1,3 --vary tpot=1ms,20ms"
    ));
    let why = Vec::from_iter(cells.iter().map(|cell| cell["why"].as_str()));
    assert!(
        why[0].unwrap().contains("TPOT")
            && why[1].is_none()
            && why[3].unwrap().contains("must divide")
    );
    for (key, value) in rows(&format!("recommend {DENSE} --gpus 4 --tp 1 --tpot 20ms"))[0]
        .as_object()
        .unwrap()
    {
        assert_eq!(&cells[1][key], value, "{key}");
    }
}

#[test]
fn a_plan_grows_with_demand_and_pays_for_its_spares() {
    let question = "plan --model Qwen/Qwen3-8B --engine vllm --input-tokens 2000 --output-tokens 200 --tpot 20 --ttft 500 \
        --price h100=2.5,b200=5.5 --serving aggregated --method steady";
    let growth = rows(&format!(
        "{question} --spare 1 --vary request_rate=50,500,5000"
    ));
    assert!(growth.is_sorted_by(|a, b| number(a, "usd_per_hour") < number(b, "usd_per_hour")));
    for row in growth {
        let price = if row["gpu"] == "h100" { 2.5 } else { 5.5 };
        assert_eq!(number(&row, "replicas"), number(&row, "workers") + 1.0);
        assert_eq!(
            number(&row, "usd_per_hour"),
            price * number(&row, "replicas") * number(&row, "replica_gpus")
        );
    }
}

#[test]
fn a_lower_demand_that_is_offered_works_with_headroom_and_spares() {
    let question = format!(
        "plan {DENSE} --gpus 4 --serving aggregated --weights fp8 --kv fp8 --tpot 20ms --spare 1 --headroom 20% --method steady"
    );
    let why = infeasible(&format!("{question} --request-rate 500"));
    let rate = remedy_after(&why, "`request_rate` to ");
    assert!(!rows(&format!("{question} --request-rate {rate}")).is_empty());
    infeasible(&format!("{question} --request-rate {}", rate * 1.03));
}

#[test]
fn an_illegal_kernel_is_not_blamed_on_memory() {
    let message = refusal(
        "recommend --model qwen3-32b --gpu h100 --gpus 8 --isl 4000 --osl 1000 --attention-kernel trtllm_mha \
         --engine-version 0.5.14",
    );
    assert!(message.contains("trtllm_mha does not run"), "{message}");
}

#[test]
fn a_trace_that_starts_unlike_its_rest_has_one_winner_at_any_top() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let row = |at: u32| {
        format!(
            "{at},{},20\n",
            if at < 400 { 200 } else { 200 + at * 37 % 6000 }
        )
    };
    let log = String::from_iter((0..2000).map(row));
    std::fs::write(
        &file,
        format!("arrival_s,input_tokens,output_tokens\n{log}"),
    )
    .unwrap();
    let question = format!(
        "recommend --model qwen3-8b --gpu h100 --gpus 2 --engine vllm --weights fp8 --kv fp8 --tpot 30ms \
         --ttft 400ms --percentile 99 --max-batch-tokens 8192 --trace '{}'",
        file.path().display()
    );
    assert_eq!(rows(&format!("{question} --top 1"))[0], rows(&question)[0]);
}

#[test]
fn a_winner_whose_users_form_convoys_is_backed_off_until_the_simulation_agrees() {
    let traffic = "--model qwen3-8b --gpu b200 --engine trtllm --isl 12000 --osl 64";
    let question = format!("recommend {traffic} --gpus 1 --ttft 600 --tpot 100");
    let winner = &rows(&format!("{question} --top 1"))[0];
    assert_eq!(winner, &rows(&question)[0]);
    let keys = ["weights", "kv", "max_batch_tokens", "concurrency"];
    let flags = keys.map(|key| format!("--{} {}", key.replace('_', "-"), winner[key]));
    let estimate = format!("estimate {traffic} {} --method simulate", flags.join(" "));
    assert!(number(&rows(&estimate)[0], "ttft_mean_ms") <= 630.0);
}
