//! End-to-end tests: scenarios, flags, saving and faults.

mod check;
mod classes;
mod faults;
mod outputs;
mod refusals;
mod saving;
mod scenarios;
mod traces;
mod usage;

/// Small questions, which an unoptimised build answers quickly.
const SEARCH: &str = "--model qwen3-8b --gpu h100 --gpus 2 --engine vllm --serving aggregated \
    --weights bf16 --isl 1000 --osl 200 --tpot 20ms";
const ONE: &str = "--model qwen3-8b --gpu h100 --engine vllm --isl 1000 --osl 200 --concurrency 8";

/// A scratch folder.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn at(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Returns the file's path.
    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
        self.at(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.at(name)).unwrap()
    }

    /// Every file and folder inside, with each file's bytes.
    fn contents(&self) -> Vec<(std::path::PathBuf, Option<Vec<u8>>)> {
        let entries = walkdir::WalkDir::new(self.0.path())
            .sort_by_file_name()
            .into_iter();
        let paths = entries.map(|entry| entry.unwrap().into_path());
        paths
            .map(|path| (path.clone(), std::fs::read(path).ok()))
            .collect()
    }
}
