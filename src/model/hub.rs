//! Gets a checkpoint's configs, and nothing else, from the Hugging Face Hub or its local cache.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use hf_hub::api::sync::{ApiBuilder, ApiError};
use hf_hub::{Cache, Repo, RepoType};

use super::config::{CONFIG, QUANT_CONFIG};
use crate::limits::DOCUMENT_BYTES;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Why a file could not be had, as a clause of a message.
type Fetched<T> = std::result::Result<T, String>;

/// Whether `name` has the form `owner/model`.
pub fn is_id(name: &str) -> bool {
    const LONGEST: usize = 96;
    let is_word = |word: &str| {
        word.len() <= LONGEST
            && word.starts_with(|first: char| first.is_ascii_alphanumeric())
            && (word.bytes()).all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    name.split_once('/')
        .is_some_and(|(owner, model)| is_word(owner) && is_word(model))
}

/// The path of the config in the cache. Its quantisation config, if it has one, lies beside it.
pub fn fetch(id: &str) -> Fetched<PathBuf> {
    let cache = setting("HF_HUB_CACHE").map_or_else(home_cache, |path| Cache::new(path.into()));
    let offline = setting("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()));
    match (cache.model(id.to_owned()).get(CONFIG), offline) {
        (Some(config), true) => Ok(config),
        (None, true) => Err("it is not in the Hub cache, and HF_HUB_OFFLINE is set".to_owned()),
        (Some(config), false) => {
            complete(&cache, id, &config);
            Ok(config)
        }
        (None, false) => {
            // In this order a failure cannot leave a quantised checkpoint looking like BF16.
            let repo = Repo::model(id.to_owned());
            let quant_config = download(&cache, &repo, QUANT_CONFIG)?;
            let config = download(&cache, &repo, CONFIG)?.ok_or("the Hub has no config for it")?;
            if quant_config.is_none() {
                mark_absent(&config);
            }
            Ok(config)
        }
    }
}

/// Another tool may have cached the config alone. If the Hub cannot say, the cache stands.
fn complete(cache: &Cache, id: &str, config: &Path) {
    let Some((commit, mark)) = absence_mark(config) else {
        return;
    };
    if config.with_file_name(QUANT_CONFIG).exists() || mark.exists() {
        return;
    }
    let repo = Repo::with_revision(id.to_owned(), RepoType::Model, commit.to_owned());
    if download(cache, &repo, QUANT_CONFIG) == Ok(None) {
        mark_absent(config);
    }
}

/// The config's commit, and the file by which the cache records that it has no quantisation config.
fn absence_mark(config: &Path) -> Option<(&str, PathBuf)> {
    let snapshot = config.parent()?;
    let commit = snapshot.file_name()?.to_str()?;
    let folder = snapshot.parent()?.with_file_name(".no_exist").join(commit);
    Some((commit, folder.join(QUANT_CONFIG)))
}

/// A cache that cannot be written only costs a request next time.
fn mark_absent(config: &Path) {
    if let Some((_, mark)) = absence_mark(config) {
        let _ = mark.parent().map(std::fs::create_dir_all);
        let _ = std::fs::write(mark, "");
    }
}

/// `None` if the Hub has no such file. The client has no timeout, so it runs on its own thread.
fn download(cache: &Cache, repo: &Repo, file: &'static str) -> Fetched<Option<PathBuf>> {
    let timeout = setting("HF_HUB_DOWNLOAD_TIMEOUT")
        .and_then(|seconds| Duration::try_from_secs_f64(seconds.parse().ok()?).ok())
        .unwrap_or(TIMEOUT);
    let (client, repo) = (client(cache), repo.clone());
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(transfer(client, repo, file)));
    let outcome = receiver
        .recv_timeout(timeout)
        .map_err(|_| format!("the Hub timed out, with no answer in {timeout:?}"))?;
    match outcome {
        Ok(path) => Ok(Some(path)),
        Err(ApiError::RequestError(cause)) => match *cause {
            ureq::Error::StatusCode(404) => Ok(None),
            ureq::Error::StatusCode(status @ (401 | 403)) => Err(format!(
                "the Hub denied access (status {status}); a gated or private model needs HF_TOKEN"
            )),
            cause => Err(format!("the request to the Hub failed: {cause}")),
        },
        Err(cause) => Err(format!("the download from the Hub failed: {cause}")),
    }
}

/// Where Hugging Face's own tools keep the cache, beside their token.
fn home_cache() -> Cache {
    match setting("XDG_CACHE_HOME").filter(|_| setting("HF_HOME").is_none()) {
        Some(caches) => Cache::new(Path::new(&caches).join("huggingface/hub")),
        None => Cache::from_env(),
    }
}

fn client(cache: &Cache) -> ApiBuilder {
    let mut client = ApiBuilder::from_cache(home_cache())
        .with_cache_dir(cache.path().clone())
        .with_progress(false);
    if let Some(endpoint) = setting("HF_ENDPOINT") {
        client = client.with_endpoint(endpoint.trim_end_matches('/').to_owned());
    }
    match setting("HF_TOKEN") {
        Some(token) => client.with_token(Some(token)),
        None => client,
    }
}

fn transfer(client: ApiBuilder, repo: Repo, file: &str) -> Result<PathBuf, ApiError> {
    let api = client.build()?;
    let repo = api.repo(repo);
    if api.metadata(&repo.url(file))?.size() as u64 > DOCUMENT_BYTES {
        let limit = DOCUMENT_BYTES >> 20;
        let cause = format!("({file} is larger than the limit of {limit} MiB)");
        return Err(std::io::Error::other(cause).into());
    }
    repo.download(file)
}

fn setting(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
