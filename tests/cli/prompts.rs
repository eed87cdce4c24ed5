//! Requests with images, and requests for embeddings or scores.

use crate::support::{answer, refusal, rows, run};

const LOAD: &str = "--gpu h100 --engine vllm --concurrency 4";

fn estimate(flags: &str) -> String {
    format!("estimate {LOAD} --model {flags}")
}

fn bench_script(arguments: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    answer(&format!("{arguments} --save '{}'", folder.path().display()));
    std::fs::read_to_string(folder.path().join("launch/rank-1/bench.sh")).unwrap()
}

#[test]
fn images_cost_their_tokens_and_their_encoder() {
    let text = |tokens| estimate(&format!("qwen3-vl-8b --osl 100 --isl {tokens}"));
    let pictured = text(100) + " --images 2 --image-size 1024x768";
    let (row, as_text) = (
        rows(&pictured).remove(0),
        rows(&text(100 + 2 * 768)).remove(0),
    );
    assert_eq!(
        (&row["input_tokens"], &row["image_size"]),
        (&100.into(), &"1024x768".into())
    );
    assert!(row["ttft_mean_ms"].as_f64() > as_text["ttft_mean_ms"].as_f64());
    assert!(row["cache_gib"].as_f64() < as_text["cache_gib"].as_f64());
    assert!(row["launch"].as_str().unwrap().contains(r#"{"image":2,"#));
    let script = bench_script(&pictured);
    for flags in [
        "--endpoint-type chat",
        "--image-batch-size 2 --image-width-mean 1024",
        "--isl 100 ",
    ] {
        assert!(script.contains(flags), "{script}");
    }
    assert!(answer(&text(100)).contains("planned for text only"));
}

#[test]
fn an_embedding_has_one_token_and_may_be_limited_by_the_front_end() {
    let embedding =
        "estimate --gpu h100 --engine vllm --model qwen3-embedding-0.6b --isl 16 --concurrency 256";
    let row = rows(embedding).remove(0);
    assert!(row["output_tokens"] == 1 && row["tpot_mean_ms"].is_null());
    assert!(row["launch"].as_str().unwrap().contains("--runner pooling"));
    let said = Vec::from_iter(answer(embedding).split_whitespace()).join(" ");
    assert!(
        said.contains("front end limits it") && said.contains(" requests/s for 256"),
        "{said}"
    );
    assert!(bench_script(embedding).contains("--endpoint-type embeddings"));
    let misused = run(&format!("{embedding} --endpoint completions --osl 9"));
    assert!(misused.stderr.contains("may not serve completions"));
    let one_token = run(&estimate("qwen3-8b --isl 16 --osl 1 --tpot 20ms"));
    assert!(one_token.stderr.contains("has no TPOT"));
}

#[test]
fn what_cannot_go_together_is_refused() {
    for (flags, cause) in [
        (
            "qwen3-8b --osl 9 --images 1 --image-size 64x64",
            "has no vision encoder",
        ),
        (
            "llama-4-scout --osl 9 --images 1 --image-size 64x64",
            "text only",
        ),
        ("qwen3-vl-8b --osl 9 --images 1", "`image_size` is missing"),
        ("qwen3-vl-8b --osl 9 --image-size 64x64", "needs `images`"),
        (
            "qwen3-vl-8b --osl 9 --images 1 --image-size 1024",
            "such as 1024x768",
        ),
        (
            "qwen3-vl-8b --osl 9 --images 1 --image-size 0x64",
            "such as 1024x768",
        ),
        ("qwen3-8b --endpoint embeddings --osl 9", "one token long"),
        ("qwen3-reranker-4b --osl 9", "serves the rerank `endpoint`"),
        ("qwen3-8b --endpoint rerank --tpot 20ms", "one token long"),
        (
            "qwen3-8b --endpoint embeddings --prefill-tp 1",
            "nothing to hand",
        ),
        ("qwen3-8b --osl 9 --like llama", "already described"),
    ] {
        let message = refusal(&estimate(&format!("{flags} --isl 100")));
        assert!(message.contains(cause), "{flags}: {message}");
    }
}
