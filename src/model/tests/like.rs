use super::*;
use crate::files::Inputs;

/// DeepSeek-V3's shape under a new name, with a part that no family has.
fn novel() -> Value {
    let own =
        json!({"architectures": ["NovaForCausalLM"], "memory_slots": 64, "rms_norm_eps": 1e-6});
    with(latent(), own)
}

fn read_like(config: &Value, like: &str, stored: Option<f64>) -> Result<Model> {
    let mut inputs = Inputs::default();
    inputs.insert("new/config.json".into(), config.to_string().into());
    if let Some(bytes) = stored {
        let index = json!({"metadata": {"total_size": bytes}, "weight_map": {}});
        inputs.insert(
            "new/model.safetensors.index.json".into(),
            index.to_string().into(),
        );
    }
    Model::load_like("new", Some(like), &inputs)
}

#[test]
fn the_refusal_suggests_the_family_that_understands_the_most_keys() {
    let message = refusal(&novel());
    assert!(
        message.contains("all but 1 of its keys; --like deepseek_v3"),
        "{message}"
    );
    let next = with(dense(), json!({"architectures": ["Llama5ForCausalLM"]}));
    assert!(
        refusal(&next).contains("--like llama "),
        "{}",
        refusal(&next)
    );
    let own = json!({"architectures": ["NovaForCausalLM"], "vocab_size": 151_936});
    assert!(refusal(&with(dense(), own)).contains("--like qwen3 "));
    let alien = json!({"architectures": ["AlienForCausalLM"], "d_model": 8});
    assert!(refusal(&alien).contains("No known family"));
}

#[test]
fn a_family_is_named_by_type_architecture_or_catalogue_model() {
    for like in [
        "deepseek_v3",
        "DeepSeek-V3",
        "DeepseekV3ForCausalLM",
        "deepseek-r1",
    ] {
        let read = read_like(&novel(), like, None).unwrap();
        assert!(read.has_shape_of(&model(&latent())), "{like}");
        assert_eq!(read.like.unwrap().unread, ["memory_slots"]);
    }
    let message = read_like(&novel(), "lama", None).unwrap_err().to_string();
    assert!(message.contains("`llama`"), "{message}");
    assert!(
        read_like(&latent(), "deepseek_v3", None)
            .unwrap()
            .like
            .is_none()
    );
}

#[test]
fn the_weights_are_checked_against_the_index() {
    let said = |stored| match read_like(&novel(), "deepseek_v3", stored) {
        Ok(model) => model.like_warnings().join(" "),
        Err(error) => error.to_string(),
    };
    // 671B weights and an 11B draft layer, in BF16.
    let size = 2.0 * 682.5e9;
    assert!(said(None).contains("unchecked"));
    assert!(said(Some(size)).contains("which agrees"));
    assert!(said(Some(size * 1.15)).contains("probably wrong"));
    assert!(said(Some(size * 2.0)).contains("Try another family"));
}

#[test]
fn only_what_was_found_wrong_is_repeated_in_an_answer() {
    let doubts = |stored| {
        read_like(&novel(), "deepseek_v3", stored)
            .unwrap()
            .like_doubts()
    };
    let keys = "Read as deepseek_v3, these keys of its config were not understood: `memory_slots`.";
    assert_eq!(doubts(Some(1365e9)), [keys]);
    assert!(doubts(Some(1570e9))[1].contains("13% apart"));
}

#[test]
fn an_index_may_state_the_size_from_before_quantisation() {
    let scheme = json!({"quant_method": "fp8", "weight_block_size": [128, 128]});
    let config = with(novel(), json!({"quantization_config": scheme}));
    let said = |stored| {
        read_like(&config, "deepseek_v3", Some(stored))
            .unwrap()
            .like_warnings()
            .remove(1)
    };
    for (stored, is_stale) in [(688e9, false), (1369e9, true)] {
        let said = said(stored);
        assert!(said.contains("which agrees"), "{said}");
        assert_eq!(said.contains("before quantisation"), is_stale, "{said}");
    }
}

#[test]
fn an_index_need_not_state_a_size_but_may_not_garble_it() {
    let stored = |index: &str| {
        let mut model = read_like(&novel(), "deepseek_v3", None).unwrap();
        model.check_against_index(index)?;
        Ok::<_, crate::error::Error>(model.like.unwrap().stored.map(|size| size.0))
    };
    for index in [
        r#"{"weight_map": {}}"#,
        r#"{"metadata": null}"#,
        r#"{"metadata": {"total_size": 0}}"#,
    ] {
        assert_eq!(stored(index).unwrap(), None, "{index}");
    }
    let as_text = stored(r#"{"metadata": {"total_size": "1365000000000"}}"#);
    assert_eq!(as_text.unwrap(), Some(1365e9));
    for index in [
        r#"{"metadata": {"total_size": "1.3 TB"}}"#,
        r#"{"metadata": {"total_size": -1}}"#,
        "{",
    ] {
        assert!(stored(index).is_err(), "{index}");
    }
}
