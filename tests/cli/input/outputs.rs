//! A flag that names an output file replaces only a file of its own format.

use super::Folder;
use crate::support::{answer, refusal};

const RUNS: &str = "\
model,gpu,engine,input_tokens,output_tokens,concurrency,ttft_mean_ms,tpot_mean_ms
llama-3.1-8b,h100,vllm,1000,100,2,70,9.4
llama-3.1-8b,h200,vllm,1000,100,2,65,8.1
";
const TABLE: &str = "\
framework,version,device,op_name,kernel_source,gemm_dtype,m,n,k,latency
VLLM,0.19.0,NVIDIA H100 80GB HBM3,gemm,default,float16,1,4096,4096,0.02
VLLM,0.19.0,NVIDIA H100 80GB HBM3,gemm,default,float16,64,4096,4096,0.03
";

/// Each command, up to the name of its output.
fn commands(runs: &str, table: &str) -> [String; 3] {
    [
        format!("calibrate {runs} --out"),
        format!("tables import {table} --out"),
        format!("fit {runs} --set shipped --quick --left-out"),
    ]
}

#[test]
fn a_file_of_another_format_is_replaced_only_by_force() {
    let folder = Folder::new();
    let (runs, table) = (
        folder.write("runs.csv", RUNS),
        folder.write("gemm.csv", TABLE),
    );
    let out = folder.write("out", "");
    for command in commands(&runs, &table) {
        // The first of these is what the command before wrote.
        let earlier = std::fs::read(&out).unwrap();
        let others = [
            &earlier[..],
            b"model = \"qwen3-8b\"\n",
            RUNS.as_bytes(),
            b"\0\xff",
        ];
        for other in others.into_iter().filter(|bytes| !bytes.is_empty()) {
            folder.write("out", other);
            assert!(
                refusal(&format!("{command} {out}")).contains("--force"),
                "{command}"
            );
            assert_eq!(std::fs::read(&out).unwrap(), other);
        }
        answer(&format!("{command} {out} --force"));
        answer(&format!("{command} {out}"));
    }
}

#[test]
fn the_output_is_checked_before_the_input_is_read() {
    let folder = Folder::new();
    let (notes, absent) = (folder.write("notes.txt", "mine"), folder.at("absent/file"));
    for command in commands("no-runs.csv", "no-table.csv") {
        assert!(refusal(&format!("{command} {notes}")).contains("notes.txt: exists"));
        assert!(refusal(&format!("{command} {absent}")).contains("cannot be written"));
        assert!(refusal(&format!("{command} {} --force", folder.at(""))).contains("is a folder"));
    }
}

#[test]
fn force_never_replaces_an_input() {
    let folder = Folder::new();
    let (runs, table) = (
        folder.write("runs.csv", RUNS),
        folder.write("gemm.csv", TABLE),
    );
    let before = folder.contents();
    for (command, input) in commands(&runs, &table).iter().zip([&runs, &table, &runs]) {
        refusal(&format!("{command} {input} --force"));
    }
    assert!(folder.contents() == before);
}

#[test]
fn a_fit_keeps_another_file_named_as_its_ranges() {
    let folder = Folder::new();
    let parameters = folder.write(
        "parameters.toml",
        include_str!("../../../data/parameters.toml"),
    );
    let runs = folder.write("runs.csv", RUNS);
    folder.write("ranges.toml", "ports = [8000, 8100]\n");
    let before = folder.contents();
    let message = refusal(&format!("fit {runs} --parameters {parameters} --write"));
    assert!(message.contains("ranges.toml: exists"), "{message}");
    assert!(folder.contents() == before);
}
