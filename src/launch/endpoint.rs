//! The flags by which `bench.sh` sends images, or asks for embeddings or scores.

use crate::serving::{Endpoint, Traffic};

/// aiperf keeps the history of a session only on the chat endpoint, and draws no images for one.
pub fn flags(traffic: &Traffic, plays_sessions: bool) -> Vec<String> {
    let streamed = |endpoint: &str| {
        vec![
            format!("--endpoint-type {endpoint} --streaming --use-server-token-count"),
            "--extra-inputs ignore_eos:true".to_owned(),
        ]
    };
    match (traffic.endpoint, traffic.images) {
        (Endpoint::Embeddings, _) => vec!["--endpoint-type embeddings".to_owned()],
        (Endpoint::Rerank, _) => vec!["--endpoint-type cohere_rankings".to_owned()],
        (Endpoint::Completions, _) if plays_sessions => streamed("chat"),
        (Endpoint::Completions, None) => streamed("completions"),
        (Endpoint::Completions, Some(images)) => {
            let mut flags = streamed("chat");
            flags.push(format!(
                "--image-batch-size {} --image-width-mean {} --image-height-mean {} \
                 --image-source noise --image-format jpeg",
                images.count, images.size.width, images.size.height
            ));
            flags
        }
    }
}

/// A request is one text to embed, or one query with one passage, of the mean length.
pub fn pooled_prompts(traffic: &Traffic) -> Option<Vec<String>> {
    const QUERY_TOKENS: u32 = 32;
    let tokens = traffic.mean_input().round() as u32;
    let prefix = traffic.shared_prefix_tokens.min(tokens - 1);
    let lengths = match traffic.endpoint {
        Endpoint::Completions => return None,
        Endpoint::Embeddings if prefix > 0 => format!(
            "--isl {} --num-prefix-prompts {} --prefix-prompt-length {prefix}",
            tokens - prefix,
            traffic.prefix_groups
        ),
        Endpoint::Embeddings => format!("--isl {tokens}"),
        Endpoint::Rerank => {
            let query = QUERY_TOKENS.min(tokens.div_ceil(2));
            format!(
                "--rankings-query-prompt-token-mean {query} --rankings-passages-mean 1 \
                 --rankings-passages-prompt-token-mean {}",
                (tokens - query).max(1)
            )
        }
    };
    let entries = if prefix > 0 { "\"$REQUESTS\"" } else { "1000" };
    Some(vec![lengths, format!("--num-dataset-entries {entries}")])
}
