//! No secret is left in a command, and no text of one is run.

use super::{pasted, read, try_read};
use crate::files::Inputs;

const SECRET: &str = "Zq81xv0Lm";

/// Everything that can be shown of a text, or its refusal.
fn shown(text: &str) -> String {
    match try_read(text, "", &Inputs::default()) {
        Ok(reading) => {
            let lines = Vec::from_iter(reading.commands.iter().map(ToString::to_string));
            let (unmodelled, scenario) = (reading.unmodelled(), &reading.question.scenario);
            format!("{lines:?} {unmodelled:?} {:?} {scenario:?}", reading.notes)
        }
        Err(error) => error.to_string(),
    }
}

#[test]
fn a_secret_is_hidden_wherever_it_stands() {
    for text in [
        "VLLM --api-key SECRET",
        "VLLM --api-key=SECRET",
        "VLLM --api_key first SECRET --port 1",
        "VLLM --api-k SECRET",
        "VLLM --api-key -SECRET",
        "VLLM --api-key=a SECRET",
        "VLLM --api-key 'SECRET",
        "VLLM --api-kye SECRET",
        "VLLM --hf-token SECRET",
        "VLLM --api-key SECRET --served-model-name my-SECRET",
        "VLLM --otlp-traces-endpoint https://user:SECRET@collector.example",
        "VLLM --chat-template https://files.example/t?sig=SECRET",
        r#"VLLM --model-loader-extra-config '{"s3": "SECRET"}'"#,
        r#"VLLM --kv-transfer-config '{"kv_connector_extra_config": {"a": ["SECRET"]}}'"#,
        r#"VLLM --kv-transfer-config '{"password": "SECRET"'"#,
        "HF_TOKEN=SECRET VLLM",
        "export VLLM_API_KEY=SECRET MINE=SECRET\nVLLM",
        "KEY=SECRET\nVLLM --root-path /$KEY",
        "VLLM --api-key ${KEY:-SECRET}",
        "docker run -e HF_TOKEN=SECRET --env=AWS_SECRET=SECRET vllm/vllm-openai Qwen/Qwen3-8B",
        "VLLM --config /dev/stdin <<< 'api-key: SECRET'",
        "VLLM --config /dev/stdin <<< 'api-key: [SECRET'",
        "vllm serve https://user:SECRET@models.example/qwen",
        "sglang serve --model-path Qwen/Qwen3-8B --admin-api-key SECRET --ssl-keyfile-password SECRET",
        "trtllm-serve Qwen/Qwen3-8B --config /dev/stdin <<< 'env_overrides: {A: SECRET}'",
        "curl -H 'Authorization: Bearer SECRET' server",
    ] {
        let text = text.replace("VLLM ", "vllm serve Qwen/Qwen3-8B ");
        let text = match text.strip_suffix("VLLM") {
            Some(start) => format!("{start}vllm serve Qwen/Qwen3-8B"),
            None => text,
        };
        let shown = shown(&text.replace("SECRET=", "S=").replace("SECRET", SECRET));
        assert!(!shown.contains(SECRET), "{text}: {shown}");
    }
}

#[test]
fn a_server_does_not_start_without_its_key() {
    let reading = read("vllm serve Qwen/Qwen3-8B --api-key abc --port 80", "");
    let expected = r#"vllm serve Qwen/Qwen3-8B --api-key "${API_KEY:?}" --port 80"#;
    assert_eq!(reading.commands[0].to_string(), expected);
    assert_eq!(read(expected, "").commands[0].to_string(), expected);
}

#[test]
fn substitutions_are_neither_run_nor_passed_on() {
    let text = "vllm serve m --host $(hostname) --port `cat port` --root-path '$(date); ls'";
    let pasted = pasted(text, None, &Inputs::default()).unwrap();
    assert_eq!(
        pasted.commands[0].to_string(),
        r#"vllm serve m --host "${VALUE:?}" --port "${VALUE:?}" --root-path '$(date); ls'"#
    );
}
