//! `tables`, `gpus`, and users' tables and GPUs in an estimate.

use std::fs;

use crate::support::{answer, refusal, rows, run};

const FOUNDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/tables/founding");
const DEEPSEEK: &str = "estimate --model deepseek-v3 --gpu b200 --engine sglang --tp 8 --kv bf16 \
    --isl 4000 --osl 500 --concurrency 32";

fn tpot(arguments: &str) -> f64 {
    rows(arguments)[0]["tpot_mean_ms"].as_f64().unwrap()
}

/// The founding MLA table of the B200, with every latency multiplied.
fn scaled_mla(factor: f64) -> String {
    let text =
        fs::read_to_string(format!("{FOUNDING}/mla-generation-b200-sglang-0.5.10.csv")).unwrap();
    let scale = |line: &str| {
        let (keys, latency) = line.rsplit_once(',').unwrap();
        latency.parse().map_or(format!("{line}\n"), |ms: f64| {
            format!("{keys},{}\n", ms * factor)
        })
    };
    text.lines().map(scale).collect()
}

#[test]
fn coverage_shows_each_operator_on_each_gpu() {
    insta::assert_snapshot!(answer("tables"));
    let tables = rows("tables --gpu a100 --engine vllm --operator gemm");
    assert_eq!(tables.len(), 1);
    assert_eq!(
        (&tables[0]["engine_version"], &tables[0]["type"]),
        (&"0.14.0".into(), &"bf16".into())
    );
    assert!(
        answer("tables --gpu l40s --format csv").starts_with("gpu,engine,engine_version,operator,")
    );
    assert!(refusal("tables --operator gem").contains("`gemm`"));
}

#[test]
fn gpus_lists_the_data_sheets() {
    insta::assert_snapshot!(answer("gpus"));
    assert!(refusal("gpus h300").contains("unknown GPU"));
}

#[test]
fn check_reports_cleaning_and_each_kind_of_error() {
    let found = rows("tables check --gpu h200 --engine vllm --operator experts");
    let check = |name: &str| found.iter().find(|row| row["check"] == name).unwrap();
    assert!(check("cleaning")["points"].as_u64().unwrap() > 10_000);
    for (name, most) in [
        ("interpolation", 0.05),
        ("hidden_shape", 0.15),
        ("other_gpu", 0.15),
    ] {
        let median = check(name)["median_error"].as_f64().unwrap();
        assert!(median > 0.0 && median <= most, "{name}: {median}");
    }
    let page = answer(&format!(
        "tables check '{FOUNDING}/gdn-h100-sglang-0.5.9.csv'"
    ));
    assert!(
        page.contains("no prefill scan") && page.contains("Interpolation error"),
        "{page}"
    );
}

#[test]
fn a_file_its_folder_and_its_pack_change_an_estimate_alike() {
    let folder = tempfile::tempdir().unwrap();
    let at = folder.path().display();
    fs::write(folder.path().join("slow.dat"), scaled_mla(3.0)).unwrap();
    fs::write(folder.path().join("meta.yaml"), "version: 1\n").unwrap();
    let slow = tpot(&format!("{DEEPSEEK} --tables {at}/slow.dat"));
    assert!(slow > 1.1 * tpot(DEEPSEEK));
    assert_eq!(tpot(&format!("{DEEPSEEK} --tables {at}")), slow);

    let import = || {
        answer(&format!("tables import {at} --out {at}/mine.pack"));
        fs::read(folder.path().join("mine.pack")).unwrap()
    };
    assert_eq!(import(), import());
    assert_eq!(tpot(&format!("{DEEPSEEK} --tables {at}/mine.pack")), slow);
}

#[test]
fn a_suspect_table_is_warned_of_and_a_broken_one_refused() {
    let folder = tempfile::tempdir().unwrap();
    let at = folder.path().display();
    assert!(refusal(&format!("{DEEPSEEK} --tables {at}")).contains("holds no kernel table"));

    let table = folder.path().join("mine.csv");
    fs::write(&table, scaled_mla(1000.0)).unwrap();
    let warned = run(&format!("{DEEPSEEK} --tables {at}"));
    assert!(
        warned.status == 0 && warned.stderr.contains("wrong unit"),
        "{}",
        warned.stderr
    );

    assert!(refusal(&format!("tables import {at} --out {at}/mine.csv")).contains("another file"));
    assert_eq!(fs::read_to_string(&table).unwrap(), scaled_mla(1000.0));

    fs::write(&table, scaled_mla(-1.0)).unwrap();
    let message = refusal(&format!("tables import {at} --out {at}/mine.pack"));
    assert!(
        message.contains("mine.csv: line 2, column `latency`"),
        "{message}"
    );
    assert!(!folder.path().join("mine.pack").exists());
}

#[test]
fn damaged_parquet_is_refused_without_a_panic() {
    for name in ["damaged-page", "huge-dictionary"] {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/tables");
        let message = refusal(&format!("tables check '{folder}/{name}.parquet'"));
        assert!(
            message.contains("is not a sound Parquet table") && !message.contains("panicked"),
            "{message}"
        );
    }
}

#[test]
fn a_data_sheet_is_predicted_near_the_gpu_that_it_describes() {
    let folder = tempfile::tempdir().unwrap();
    let sheet = folder.path().join("next.toml");
    let text = "name = 'next'\nlike = 'h100'\nmemory_gib = 140\nbandwidth_gb_s = 4800\n\
        bf16_tflops = 989\nfp8_tflops = 1978\nlink_gb_s = 450\n";
    fs::write(&sheet, text).unwrap();
    let on = |gpu: &str| {
        format!(
            "estimate --model qwen3-32b --gpu {gpu} --engine vllm --tp 2 --isl 1000 --osl 500 --concurrency 16"
        )
    };
    let next = on(&sheet.display().to_string());
    assert!((tpot(&next) / tpot(&on("h200")) - 1.0).abs() < 0.1);
    assert!(rows(&next)[0]["share_modelled"].as_f64().unwrap() > 0.99);
    assert_eq!(
        rows(&format!("gpus {}", sheet.display()))[0]["like"],
        "h100"
    );
}

#[test]
fn tables_and_versions_that_serve_nothing_get_a_warning() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, scaled_mla(1.0)).unwrap();
    let question = format!("{DEEPSEEK} --tables {}", file.path().display());
    assert_eq!(run(&question).stderr, "");
    let elsewhere = run(&question.replace("--gpu b200", "--gpu b300")).stderr;
    assert!(
        elsewhere.contains("tables for `b200` are not used"),
        "{elsewhere}"
    );
    let unknown = run(&format!("{DEEPSEEK} --engine-version 9.9")).stderr;
    assert!(
        unknown.contains("and another version's kernel tables"),
        "{unknown}"
    );
}

#[test]
fn only_your_own_tables_can_be_taken_as_given() {
    let message = refusal(&format!("{DEEPSEEK} --tables-as-given"));
    assert!(message.contains("needs `tables`"), "{message}");
}

#[test]
fn more_memory_leaves_a_gpu_measured() {
    let uncovered = |flag: &str| rows(&format!("{DEEPSEEK} {flag}"))[0]["uncovered"].clone();
    assert!(uncovered("--gpu-memory-gib 400").is_null());
    assert!(uncovered("--gpu-bandwidth-gb-s 12000").is_string());
}

#[test]
fn a_faster_gpu_is_no_slower_for_mla_on_vllm() {
    let question = DEEPSEEK.replace("sglang", "vllm");
    assert!(tpot(&question.replace("--gpu b200", "--gpu b300")) < 1.05 * tpot(&question));
}
