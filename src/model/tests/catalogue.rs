use crate::model::{Model, Part, catalogue};
use crate::precision::{Quant, Weights};

fn load(name: &str) -> Model {
    Model::load(name).unwrap()
}

fn offered(name: &str) -> Vec<Weights> {
    load(name).checkpoints.iter().map(|c| c.weights).collect()
}

#[test]
fn counted_parameters_are_within_2_percent_of_the_published() {
    for entry in catalogue::entries().unwrap() {
        let model = entry.model();
        let ratio = model.parameters() / entry.published_parameters.unwrap();
        assert!((ratio - 1.0).abs() < 0.02, "{}: {ratio}", model.name);
    }
}

#[test]
fn active_parameters_count_only_the_routed_experts() {
    for (name, published) in [("deepseek-v3", 37e9), ("mixtral-8x7b", 12.9e9)] {
        let ratio = load(name).active_parameters() / published;
        assert!((ratio - 1.0).abs() < 0.02, "{name}: {ratio}");
    }
    let dense = load("qwen3-8b");
    assert_eq!(dense.active_parameters(), dense.parameters());
}

#[test]
fn every_name_finds_its_own_entry_in_any_letter_case() {
    for entry in catalogue::entries().unwrap() {
        for name in entry.names() {
            for spelling in [name, &name.to_uppercase(), name.rsplit('/').next().unwrap()] {
                let found = load(spelling);
                assert!(entry.names().any(|own| own == found.name), "{spelling}");
            }
        }
    }
}

#[test]
fn a_checkpoint_comes_first_when_asked_for_and_is_found_again() {
    for entry in catalogue::entries().unwrap() {
        for checkpoint in &entry.checkpoints {
            let model = load(&checkpoint.id);
            assert_eq!(&model.checkpoints[0], checkpoint);
            let again = load(&model.name);
            assert_eq!(again.checkpoint(checkpoint.weights), Some(checkpoint));
        }
    }
}

#[test]
fn fp8_at_load_is_offered_only_from_bf16_and_without_an_fp8_checkpoint() {
    use Weights::*;
    assert_eq!(offered("qwen3.5-9b"), [Bf16, Fp8]);
    assert_eq!(offered("gpt-oss-120b"), [Mxfp4]);
    assert_eq!(offered("kimi-k2.5"), [Int4, Nvfp4]);
    assert_eq!(offered("deepseek-r1"), [Fp8, Nvfp4]);
    let at_load = &load("qwen3.5-9b").checkpoints[1];
    assert!(at_load.quantised_at_load);
    assert_eq!(at_load.id, "Qwen/Qwen3.5-9B");
    assert_eq!(at_load.quant(Part::Mlp), Quant::Fp8Tensor);
    assert_eq!(at_load.quant(Part::Head), Quant::Bf16);
    assert!(!load("qwen3-32b").checkpoints[1].quantised_at_load);
}

#[test]
fn an_unknown_name_is_refused_with_the_nearest() {
    for (name, nearest) in [
        ("qwen3.5-397b", "Qwen/Qwen3.5-397B-A17B"),
        ("deepsek-r1", "deepseek-ai/DeepSeek-R1"),
        ("gpt-oss-120", "openai/gpt-oss-120b"),
    ] {
        let message = Model::load(name).unwrap_err().to_string();
        assert!(message.contains(&format!("`{nearest}`")), "{message}");
    }
}

#[test]
fn every_drafter_has_a_typical_acceptance() {
    for model in catalogue::entries()
        .unwrap()
        .iter()
        .map(|entry| entry.model())
    {
        assert_eq!(
            model.acceptance.is_some(),
            !model.draft.is_empty(),
            "{}",
            model.name
        );
    }
}
