//! What real searches print and save. These tests hold whatever the fitted parameters are.

mod alternatives;
mod saved;
mod terminal;

use std::path::PathBuf;

use tempfile::TempDir;

use crate::support::answer;

const SMALL: &str = "--model qwen3-8b --engine sglang --isl 2000 --osl 200";
const RECOMMEND: &str = "recommend --gpu h100 --gpus 4 --ttft 1s --tpot 15ms --price h100=2.5";
const ESTIMATE: &str = "estimate --gpu h100 --tp 2 --concurrency 16 --tpot 30ms";
const SWEEP: &str = "sweep --gpu h100 --serving aggregated --vary gpus=1,2 --vary tpot=1,15,30";
const PLAN: &str = "plan --gpu h100,h200 --serving aggregated --tp 1,2 --concurrency 400 \
                    --tpot 20ms --spare 1 --price h100=2.5,h200=3.5";

fn unwrapped(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

struct Saved {
    folder: TempDir,
    printed: String,
}

impl Saved {
    fn new(arguments: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let path = shlex::try_quote(folder.path().to_str().unwrap()).unwrap();
        let printed = answer(&format!("{arguments} --save {path}"));
        Self { folder, printed }
    }

    fn small(command: &str) -> Self {
        Self::new(&format!("{command} {SMALL}"))
    }

    /// The model's file has a name that a shell, a page or a spreadsheet might obey.
    fn hostile() -> Self {
        let (folder, inputs) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let model = inputs.path().join(HOSTILE);
        std::fs::create_dir_all(model.parent().unwrap()).unwrap();
        std::fs::write(model, include_str!("../../../models/qwen3-8b.toml")).unwrap();
        let output = crate::support::command(SWEEP_OF_MODELS)
            .args(["--vary", &format!("model={HOSTILE},qwen3-8b"), "--save"])
            .arg(folder.path())
            .current_dir(inputs.path())
            .assert()
            .success();
        let printed = String::from_utf8_lossy(&output.get_output().stdout).into_owned();
        Self { folder, printed }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.text("result.json")).unwrap()
    }
}

const HOSTILE: &str = "=a\"b'$(true)</script><img src=x onerror=\"window.obeyed=1\">.toml";
const SWEEP_OF_MODELS: &str =
    "sweep --gpu h100 --gpus 1 --engine sglang --isl 500 --osl 100 --vary tpot=20,30";
