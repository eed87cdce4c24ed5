//! Classes of traffic, from their keys to their results and launch files.

use serde_json::Value;

use super::Folder;
use crate::support::{answer, refusal, rows, run};

const MIX: &str = r#"model = "qwen3-8b"
gpu = "h100"
engine = "vllm"
tp = 1
weights = "bf16"
kv = "bf16"
serving = "aggregated"
max_batch_tokens = 8192
request_rate = 6
requests = 300
tpot = "40ms"

[[class]]
name = "chat"
share = "80%"
priority = 2
isl = 500
osl = 40
ttft = "300ms"

[[class]]
name = "batch"
share = 0.2
input_tokens = 8000
output_tokens = 20
tpot = "none"
"#;

fn number(row: &Value, column: &str) -> f64 {
    row[column].as_f64().unwrap_or_else(|| panic!("{column}"))
}

#[test]
fn each_class_has_its_results_and_a_row_pins_them() {
    let folder = Folder::new();
    let (mix, saved) = (folder.write("mix.toml", MIX), folder.at("saved"));
    let row = &rows(&format!("estimate {mix} --save {saved}"))[0];
    let [chat, batch, all] =
        ["chat.", "batch.", ""].map(|class| number(row, &format!("{class}ttft_mean_ms")));
    assert!(batch > 3.0 * chat, "{batch} {chat}");
    assert!(((0.8 * chat + 0.2 * batch) / all - 1.0).abs() < 0.05);
    assert!(row["batch.meet_probability"].is_null());
    assert_eq!(row["meet_probability"], row["chat.meet_probability"]);
    for file in ["ranked.csv", "result.json", "scenario.toml"] {
        assert_eq!(&rows(&format!("estimate {saved}/{file}"))[0], row, "{file}");
    }
    let serve = folder.read("saved/launch/rank-1/serve.sh");
    assert!(
        serve.contains("--scheduling-policy priority")
            && serve.contains("-2 for chat, 0 for batch")
    );
    let sessions = folder.read("saved/launch/rank-1/sessions.jsonl");
    assert!(sessions.contains(r#""input_length":500,"output_length":40,"extra":{"priority":-2}"#));
}

#[test]
fn a_target_holds_for_each_class_and_not_for_their_mean() {
    let folder = Folder::new();
    let mix = folder.write("mix.toml", MIX);
    assert_eq!(run(&format!("estimate {mix} --check")).status, 0);
    // The mean over all requests is within this, but that of `batch` is not.
    let missed = run(&format!("estimate {mix} --check --ttft 150ms"));
    assert_eq!(missed.status, 3);
    assert!(
        missed.stderr.contains("misses the TTFT target for `batch`"),
        "{}",
        missed.stderr
    );
}

#[test]
fn a_plan_compares_one_pool_with_a_pool_for_each() {
    let folder = Folder::new();
    let (mix, saved) = (folder.write("mix.toml", MIX), folder.at("saved"));
    let shown = answer(&format!("plan {mix} --top 1 --save {saved}"));
    let words = Vec::from_iter(shown.split_whitespace()).join(" ");
    assert!(
        words.contains("One shared pool is cheaper: 1 GPU, against 2 GPUs"),
        "{shown}"
    );
    let plan: Value = serde_json::from_str(&folder.read("saved/result.json")).unwrap();
    assert_eq!(plan["cheaper"], "shared");
    let pools = plan["class_pools"].as_array().unwrap();
    let pinned = |key| Vec::from_iter(pools.iter().map(|pool| number(pool, key)));
    assert_eq!(
        (pinned("request_rate"), pinned("input_tokens")),
        (vec![4.8, 1.2], vec![500.0, 8000.0])
    );
    assert!(pools[1]["tpot"].is_null());
    assert!(
        !folder
            .read("saved/launch/class-chat/serve.sh")
            .contains("priority")
    );
}

#[test]
fn the_class_whose_target_cannot_be_met_is_named() {
    let folder = Folder::new();
    let mix = folder.write("mix.toml", MIX.replace("300ms", "3ms").replace("300", "60"));
    let shown = run(&format!("recommend {mix} --gpus 1"));
    let words = Vec::from_iter(shown.stdout.split_whitespace()).join(" ");
    assert!(
        words.contains("The class `chat` is the limit") && words.contains("for `chat`"),
        "{words}"
    );
}

#[test]
fn a_trace_brings_its_classes() {
    let folder = Folder::new();
    let line = |second: u32| match second % 4 {
        0 => format!("{second},6000,20,docs\n"),
        _ => format!("{second},300,20,chat\n"),
    };
    let lines = String::from_iter((0..40).map(line));
    let trace = folder.write("log.csv", format!("arrival_s,isl,osl,class\n{lines}"));
    let worker =
        format!("estimate --model qwen3-8b --gpu h100 --engine vllm --trace {trace} --requests 40");
    let row = &rows(&format!("{worker} --class 'chat: priority=1 ttft=1s'"))[0];
    assert_eq!(row["class"], "chat: priority=1 ttft=1000ms");
    let share = number(row, "docs.requests_per_s") / number(row, "requests_per_s");
    assert!((share - 0.25).abs() < 1e-4);
    let alone = &rows(&format!("{worker} --trace-class docs"))[0];
    assert_eq!(alone["request_rate"], 0.25);
    assert!((number(alone, "ttft_mean_ms") / number(row, "docs.ttft_mean_ms") - 1.0).abs() < 0.05);
    assert!(
        refusal(&format!("{worker} --class 'chats: ttft=1s'")).contains("the nearest is `chat`")
    );
    assert!(refusal(&format!("{worker} --class 'chat: share=1'")).contains("from the trace"));
}

#[test]
fn faulty_classes_are_refused_by_name() {
    let folder = Folder::new();
    for (old, new, cause) in [
        (
            "0.2",
            "0.3",
            "shares must sum to 1, but they sum to 1.1 (chat 0.8, batch 0.3)",
        ),
        ("share = 0.2\n", "", "the class `batch` needs a `share`"),
        ("\"batch\"", "\"chat\"", "the class `chat` is given twice"),
        ("name = \"batch\"\n", "", "each needs a `name`"),
        ("\"batch\"", "\"a.b\"", "`a.b` cannot name a class"),
        (
            "osl = 40\n",
            "",
            "the class `chat`: `output_tokens` is missing",
        ),
        ("osl = 40", "gpus = 8", "`gpus` holds for all classes"),
        ("osl = 40", "input_tokens = 9", "is given twice"),
        (
            "priority = 2",
            "priority = -1",
            "`priority`: `-1` is negative",
        ),
        (
            "requests = 300",
            "method = \"steady\"",
            "`class` needs the simulation",
        ),
    ] {
        let file = folder.write("mix.toml", MIX.replace(old, new));
        let message = refusal(&format!("estimate {file}"));
        assert!(message.contains(cause), "{message}");
    }
}
