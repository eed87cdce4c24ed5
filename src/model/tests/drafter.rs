use super::*;
use crate::files::Inputs;

/// The shape of Llama-3.1-8B's drafter.
fn eagle3() -> Value {
    let own = json!({
        "architectures": ["LlamaForCausalLMEagle3"], "num_hidden_layers": 1, "draft_vocab_size": 32000,
    });
    with(dense(), own)
}

fn drafting(config: &Value) -> Result<Model> {
    let mut inputs = Inputs::default();
    inputs.insert("head/config.json".into(), config.to_string().into());
    model(&dense()).with_drafter("head", &inputs)
}

#[test]
fn a_drafter_is_read_from_either_layout_of_its_config() {
    let nested = json!({
        "architectures": ["Eagle3Speculator"], "draft_vocab_size": 32000,
        "transformer_layer_config": eagle3(),
    });
    for config in [eagle3(), nested] {
        let mut model = drafting(&config).unwrap();
        assert_eq!(model.draft, model.layers[0].blocks);
        assert_eq!(model.drafter_vocabulary(), Some(32_000));
        assert_eq!(model.draft_input(2).weights(), 3072.0 * 4096.0);
        assert!(model.checkpoints.iter().all(|c| !c.draft_quantised));
        model.drafter.as_mut().unwrap().given_as = None;
        document::assert_reads_back(&model);
    }
}

#[test]
fn what_cannot_draft_for_the_model_is_refused() {
    for (config, cause) in [
        (dense(), "not an EAGLE3 drafter"),
        (
            with(eagle3(), json!({"hidden_size": 2048})),
            "made for another model",
        ),
        (
            with(eagle3(), json!({"vocab_size": 151_936})),
            "is 151936, but the model's is 128256",
        ),
    ] {
        let message = drafting(&config).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
