//! Hub ids, against a server on this machine.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tempfile::TempDir;

use super::{CONFIG, QUANT_CONFIG};
use crate::support::command;

const COMMIT: &str = "0123abcd";
const TOKEN: &str = "made-up";

struct Hub {
    endpoint: String,
    home: TempDir,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Hub {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hub = Self {
            endpoint: format!("http://{}/", listener.local_addr().unwrap()),
            home: TempDir::new().unwrap(),
            requests: Arc::default(),
        };
        let requests = hub.requests.clone();
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let (path, authorised) = read_request(&stream);
                requests.lock().unwrap().push(path.clone());
                match reply(&path, authorised) {
                    Some(text) => drop(stream.write_all(text.as_bytes())),
                    None => unanswered.push(stream),
                }
            }
        });
        hub
    }

    /// The model's first row, or the message that refuses it.
    fn ask(&self, id: &str, settings: &[(&str, &str)]) -> Result<Value, String> {
        let output = command(&format!("models {id} --format json"))
            .env_clear()
            .env("HF_HOME", self.home.path())
            .env("HF_ENDPOINT", &self.endpoint)
            .envs(settings.iter().copied())
            .output()
            .unwrap();
        if output.status.code() == Some(2) {
            return Err(String::from_utf8(output.stderr).unwrap());
        }
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
        Ok(answer["rows"][0].clone())
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn read_request(stream: &TcpStream) -> (String, bool) {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let bearer = format!("authorization: bearer {TOKEN}");
    let authorised = head.iter().any(|line| line.to_lowercase() == bearer);
    (head[0].split(' ').nth(1).unwrap().to_owned(), authorised)
}

fn reply(path: &str, authorised: bool) -> Option<String> {
    let ["", _, model, "resolve", _, file] = Vec::from_iter(path.split('/'))[..] else {
        panic!("{path} is no file of a model");
    };
    let (status, body) = match (model, file) {
        ("silent", _) => return None,
        ("gated", _) if !authorised => (401, ""),
        ("flaky", "hf_quant_config.json") => (500, ""),
        ("fp8", "hf_quant_config.json") => (200, QUANT_CONFIG),
        ("huge", _) => (200, &*" ".repeat(9 << 20)),
        ("plain" | "gated" | "flaky" | "fp8", "config.json") => (200, CONFIG),
        _ => (404, ""),
    };
    let length = body.len();
    Some(format!(
        "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {length}\r\n\
         x-repo-commit: {COMMIT}\r\n\r\n{body}"
    ))
}

#[test]
fn only_configs_are_fetched_and_only_once() {
    let hub = Hub::start();
    for (id, weights) in [("me/plain", "bf16"), ("me/fp8", "fp8")] {
        let row = hub.ask(id, &[]).unwrap();
        assert_eq!(
            [&row["model"], &row["checkpoint"], &row["weights"]],
            [id, id, weights]
        );
        let requests = hub.take_requests();
        assert!(!requests.is_empty() && requests.iter().all(|path| path.ends_with("config.json")));
        assert_eq!(hub.ask(id, &[]).unwrap(), row);
        assert_eq!(hub.ask(id, &[("HF_HUB_OFFLINE", "1")]).unwrap(), row);
        assert!(hub.take_requests().is_empty());
    }
}

#[test]
fn offline_and_catalogue_names_make_no_request() {
    let hub = Hub::start();
    hub.ask("Qwen/Qwen3-8B", &[]).unwrap();
    hub.ask("qwen3-8c", &[]).unwrap_err();
    let message = hub.ask("me/plain", &[("HF_HUB_OFFLINE", "true")]);
    assert!(message.unwrap_err().contains("HF_HUB_OFFLINE"));
    assert!(hub.take_requests().is_empty());
}

#[test]
fn a_mistyped_id_gets_the_nearest_name() {
    let hub = Hub::start();
    for offline in ["0", "1"] {
        let message = hub.ask("Qwen/Qwen3.5-379B-A17B", &[("HF_HUB_OFFLINE", offline)]);
        assert!(message.unwrap_err().contains("`Qwen/Qwen3.5-397B-A17B`"));
    }
}

#[test]
fn a_gated_model_needs_the_token() {
    let hub = Hub::start();
    assert!(hub.ask("me/gated", &[]).unwrap_err().contains("HF_TOKEN"));
    hub.ask("me/gated", &[("HF_TOKEN", TOKEN)]).unwrap();
}

#[test]
fn a_config_that_another_tool_cached_gets_its_quantisation() {
    let hub = Hub::start();
    let cache = hub.home.path().join("elsewhere");
    let (repo, snapshot) = (cache.join("models--me--fp8"), format!("snapshots/{COMMIT}"));
    for (folder, file, text) in [("refs", "main", COMMIT), (&snapshot, "config.json", CONFIG)] {
        std::fs::create_dir_all(repo.join(folder)).unwrap();
        std::fs::write(repo.join(folder).join(file), text).unwrap();
    }
    let row = hub.ask("me/fp8", &[("HF_HUB_CACHE", cache.to_str().unwrap())]);
    assert_eq!(row.unwrap()["weights"], "fp8");
    let wanted = format!("/me/fp8/resolve/{COMMIT}/hf_quant_config.json");
    assert!(hub.take_requests().iter().all(|path| *path == wanted));
}

#[test]
fn a_failing_hub_is_an_error_each_time() {
    let hub = Hub::start();
    for (id, cause) in [
        ("me/flaky", "500"),
        ("me/flaky", "500"),
        ("me/huge", "limit"),
    ] {
        let message = hub.ask(id, &[]).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
    let message = hub.ask("me/silent", &[("HF_HUB_DOWNLOAD_TIMEOUT", "0.2")]);
    assert!(message.unwrap_err().contains("timed out"));
}
