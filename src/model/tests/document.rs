use std::path::Path;

use super::*;
use crate::model::{BlockTrait, Part, catalogue};

pub const SMALL: &str = r#"format = 1
name = "me/small"
hidden = 100
vocabulary = 1000
max_context = 2048
layers = [{ repeat = 2, blocks = ["attention", "moe"] }]

[blocks.attention]
kind = "attention"
query_heads = 4
kv_heads = 2
head_size = 10

[blocks.moe]
kind = "moe"
experts = 8
top_k = 2
width = 50

[[checkpoints]]
id = "me/small-fp8"
quant = "fp8_tensor"
unquantised = ["router", "head"]
mixed = { experts = { nvfp4 = 0.75, bf16 = 0.25 } }
"#;

pub fn read_toml(text: &str) -> Result<Model> {
    Model::from_toml(Path::new("small.toml"), text)
}

pub fn assert_reads_back(model: &Model) {
    let mut again = read_toml(&model.to_toml().unwrap()).unwrap();
    again.name.clone_from(&model.name);
    assert_eq!(&again, model);
}

#[test]
fn a_small_model_is_counted_by_hand() {
    let model = read_toml(SMALL).unwrap();
    let (attention, router, expert) = (100.0 * (40.0 + 20.0 + 20.0 + 40.0), 800.0, 15_000.0);
    let count = |experts: f64| 2.0 * (attention + router + experts * expert) + 2.0 * 100_000.0;
    assert_eq!(model.parameters(), count(8.0));
    assert_eq!(model.active_parameters(), count(2.0));
    let bytes = model.checkpoints[0].bytes_per_weight(Part::Experts);
    assert_eq!(bytes.0, 0.75 * 0.5625 + 0.25 * 2.0);
}

#[test]
fn ungated_networks_have_two_matrices_and_a_layer_holds_any_number_of_blocks() {
    let text = SMALL
        .replace("\"moe\"] }", "\"moe\", \"mlp\", \"mlp\", \"mlp\"] }")
        .replace("width = 50", "width = 50\ngated = false");
    let model =
        read_toml(&(text + "[blocks.mlp]\nkind = 'mlp'\nwidth = 30\ngated = false")).unwrap();
    let layer = 12_000.0 + 800.0 + 8.0 * 10_000.0 + 3.0 * 6_000.0;
    assert_eq!(model.parameters(), 2.0 * layer + 200_000.0);
    assert_reads_back(&model);
}

#[test]
fn a_file_without_sinks_or_routing_keeps_its_shape_and_size() {
    for (name, line) in [
        ("gpt-oss-20b", "sinks = true"),
        ("glm-5", "routing = \"grouped_sigmoid\""),
    ] {
        let listed = Model::load(name).unwrap();
        let old = read_toml(&listed.to_toml().unwrap().replace(line, "")).unwrap();
        assert_ne!(old.layers, listed.layers);
        assert!(old.has_shape_of(&listed));
        assert_eq!(old.parameters(), listed.parameters());
    }
}

#[test]
fn a_model_has_the_traits_of_all_its_blocks() {
    let mut model = Model::load("deepseek-v3.2").unwrap();
    model.layers[0].blocks[0] = Model::load("qwen3.5-9b").unwrap().layers[0].blocks[0].clone();
    let traits = BlockTrait::ALL
        .iter()
        .filter(|one| model.traits().has(**one));
    let expected = [
        "latent",
        "sparse",
        "recurrent",
        "gdn",
        "experts",
        "shared_expert",
    ];
    assert_eq!(Vec::from_iter(traits.map(|one| one.name())), expected);
}

#[test]
fn a_written_model_reads_back() {
    for entry in catalogue::entries().unwrap() {
        assert_reads_back(&entry.model());
    }
    assert_reads_back(&model(&quantisation::mixed_precision()));
}

#[test]
fn a_bad_file_is_refused_with_the_cause() {
    let nested = format!("hidden = {}", "[".repeat(100_000));
    let many = "[[checkpoints]]\nid = \"a/b\"\n".repeat(256) + "[[checkpoints]]";
    let large = format!("x = [{}]", "{a=0},".repeat(400_000));
    for (from, to, cause) in [
        ("hidden = 100", large.as_str(), "limit of 2 MiB"),
        ("[[checkpoints]]", many.as_str(), "from 1 to 256"),
        ("format = 1", "format = 2", "newer"),
        ("hidden = 100", "hiden = 100", "line 3"),
        ("hidden = 100", "hidden = 0", "`hidden` must be from 1"),
        ("hidden = 100", &nested, "line 3"),
        ("repeat = 2", "repeat = 4000000000", "from 1 to 4096"),
        ("\"moe\"] }", "\"mo\"] }", "the nearest is `moe`"),
        (", \"moe\"] }", "] }", "`moe` is in no layer"),
        ("kind = \"moe\"", "kind = \"mamba\"", "mamba"),
        ("top_k = 2", "top_k = 9", "more than `experts`"),
        ("0.25", "0.5", "sum to 1"),
        ("0.25", "nan", "sum to 1"),
        ("\"router\"", "\"experts\"", "in both"),
        ("mixed =", "group_size = 128\nmixed =", "are for int4"),
        ("mixed =", "format = \"gguf\"\nmixed =", "checkpoint format"),
        (
            "mixed =",
            "parsers.vllm.reasoning = \"--x\"\nmixed =",
            "not a parser's name",
        ),
        (
            "[blocks.moe]",
            "[parsers]\nvllm.tool_call = \"$(id)\"\n[blocks.moe]",
            "not a parser's name",
        ),
        ("me/small-fp8", "--flag", "neither a Hub id nor a folder"),
    ] {
        let message = read_toml(&SMALL.replace(from, to)).unwrap_err().to_string();
        assert!(message.starts_with("small.toml: "), "{message}");
        assert!(message.contains(cause), "{message}");
    }
}
