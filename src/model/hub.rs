//! Gets a checkpoint's configs and index, and nothing else, from the Hugging Face Hub or its local cache.

use std::path::PathBuf;
use std::time::Duration;

use super::config::{CONFIG, INDEX, QUANT_CONFIG};
use crate::files;
use crate::limits::{DOCUMENT_BYTES, INDEX_BYTES};

const ENDPOINT: &str = "https://huggingface.co";
const TIMEOUT: Duration = Duration::from_secs(10);

/// Why a file could not be had, as a clause of a message.
type Fetched<T> = std::result::Result<T, String>;

/// A model on the Hub, and its folder in the cache that Hugging Face's own tools keep.
struct Repository<'a> {
    id: &'a str,
    folder: PathBuf,
}

/// The config, and the quantisation config if there is one.
pub fn fetch(id: &str) -> Fetched<(Vec<u8>, Option<Vec<u8>>)> {
    let (repository, offline) = (Repository::of(id), is_offline());
    if let Some((commit, config)) = repository.cached_config() {
        // Another tool may have cached the config alone. If the Hub cannot say, the cache stands.
        let quant_config = repository.optional(QUANT_CONFIG, &commit, offline);
        return Ok((config, quant_config.unwrap_or_default()));
    }
    if offline {
        return Err("it is not in the Hub cache, and HF_HUB_OFFLINE is set".to_owned());
    }
    let found = repository.download("main", CONFIG)?;
    let (commit, config) = found.ok_or("the Hub has no config for it")?;
    // Stored in this order, a failure cannot leave a quantised checkpoint looking like BF16.
    let quant_config = repository.optional(QUANT_CONFIG, &commit, false)?;
    repository.store(&format!("snapshots/{commit}/{CONFIG}"), &config);
    repository.store("refs/main", commit.as_bytes());
    Ok((config, quant_config))
}

/// The safetensors index of the revision whose config was fetched, if it can be had.
pub fn fetch_index(id: &str) -> Option<Vec<u8>> {
    let repository = Repository::of(id);
    let commit = repository
        .cached_config()
        .map_or("main".to_owned(), |(commit, _)| commit);
    repository.optional(INDEX, &commit, is_offline()).ok()?
}

fn is_offline() -> bool {
    env_var("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()))
}

fn most_bytes(file: &str) -> u64 {
    if file.ends_with(INDEX) {
        INDEX_BYTES
    } else {
        DOCUMENT_BYTES
    }
}

impl<'a> Repository<'a> {
    fn of(id: &'a str) -> Self {
        let cache = env_var("HF_HUB_CACHE").map_or_else(|| home().join("hub"), PathBuf::from);
        let folder = cache.join(format!("models--{}", id.replace('/', "--")));
        Self { id, folder }
    }

    fn cached(&self, name: &str) -> Option<Vec<u8>> {
        files::disk::read_bytes(&self.folder.join(name), most_bytes(name)).ok()
    }

    /// A cache that cannot be written only costs a request next time.
    fn store(&self, name: &str, bytes: &[u8]) {
        let path = self.folder.join(name);
        let _ = path.parent().map(std::fs::create_dir_all);
        let _ = files::write_atomically(&path, bytes);
    }

    /// With its commit.
    fn cached_config(&self) -> Option<(String, Vec<u8>)> {
        let commit = commit(str::from_utf8(&self.cached("refs/main")?).ok()?)?;
        let config = self.cached(&format!("snapshots/{commit}/{CONFIG}"))?;
        Some((commit, config))
    }

    fn optional(&self, file: &str, commit: &str, offline: bool) -> Fetched<Option<Vec<u8>>> {
        let [present, absent] =
            ["snapshots", ".no_exist"].map(|folder| format!("{folder}/{commit}/{file}"));
        let cached = self.cached(&present);
        if cached.is_some() || offline || self.cached(&absent).is_some() {
            return Ok(cached);
        }
        let found = self.download(commit, file)?.map(|(_, bytes)| bytes);
        match &found {
            Some(bytes) => self.store(&present, bytes),
            None => self.store(&absent, b""),
        }
        Ok(found)
    }

    /// The file with its commit, or `None` if the Hub has no such file.
    fn download(&self, revision: &str, file: &str) -> Fetched<Option<(String, Vec<u8>)>> {
        let timeout = env_var("HF_HUB_DOWNLOAD_TIMEOUT")
            .and_then(|seconds| Duration::try_from_secs_f64(seconds.parse().ok()?).ok())
            .unwrap_or(TIMEOUT);
        let explain = |cause| match cause {
            ureq::Error::Timeout(_) => format!("the Hub timed out, with no answer in {timeout:?}"),
            ureq::Error::StatusCode(status @ (401 | 403)) => format!(
                "the Hub denied access (status {status}); a gated or private model needs HF_TOKEN"
            ),
            ureq::Error::BodyExceedsLimit(limit) => {
                format!("its {file} is larger than the limit of {} MiB", limit >> 20)
            }
            cause => format!("the request to the Hub failed: {cause}"),
        };
        let endpoint = env_var("HF_ENDPOINT").unwrap_or(ENDPOINT.to_owned());
        let endpoint = endpoint.trim_end_matches('/');
        let mut request =
            agent(timeout).get(format!("{endpoint}/{}/resolve/{revision}/{file}", self.id));
        if let Some(token) =
            env_var("HF_TOKEN").or_else(|| files::read_text(&home().join("token"), 4096).ok())
        {
            request = request.header("authorization", format!("Bearer {}", token.trim()));
        }
        let mut response = match request.call() {
            Err(ureq::Error::StatusCode(404)) => return Ok(None),
            response => response.map_err(explain)?,
        };
        let header = response.headers().get("x-repo-commit");
        let commit = header.and_then(|header| commit(header.to_str().ok()?));
        let commit = commit.ok_or("the Hub's answer names no commit")?;
        let body = response.body_mut().with_config().limit(most_bytes(file));
        Ok(Some((commit, body.read_to_vec().map_err(explain)?)))
    }
}

fn agent(timeout: Duration) -> ureq::Agent {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds in seconds"
    )]
    let ring = rustls::crypto::ring::default_provider();
    let tls = ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(ring.into());
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(timeout))
        .redirect_auth_headers(ureq::config::RedirectAuthHeaders::SameHost);
    config.build().into()
}

/// A commit becomes the name of a folder, so it may hold only hexadecimal digits.
fn commit(text: &str) -> Option<String> {
    let is_hash =
        |text: &&str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    Some(text.trim()).filter(is_hash).map(str::to_owned)
}

/// Where Hugging Face's own tools keep their cache and token.
fn home() -> PathBuf {
    let caches = env_var("XDG_CACHE_HOME").map(PathBuf::from);
    let caches = caches.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"));
    env_var("HF_HOME").map_or(caches.join("huggingface"), PathBuf::from)
}

fn env_var(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
