//! A top-level module imports only from those below it, so there is no cycle.

use std::path::Path;

/// From the ground up, as docs/architecture.md lists them.
const MODULES: &str = "units limits cancel error precision evidence text files placement \
    hardware model tables serving engine deployment scenario cost ranges predict launch rows \
    resolve search accuracy questions fleet command review report ask api app cli internals main lib";

/// The top-level modules that source text names.
fn imported(source: &str) -> Vec<&str> {
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let paths = source.split("crate::").skip(1);
    let heads = paths.flat_map(|path| match path.strip_prefix('{') {
        Some(list) => Vec::from_iter(list.split('}').next().unwrap().split(',')),
        None => vec![path],
    });
    let is_end = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
    Vec::from_iter(heads.filter_map(|head| head.trim().split(is_end).next()))
}

#[test]
fn each_module_imports_only_from_lower_ones() {
    let floor = |module: &str| MODULES.split_whitespace().position(|known| known == module);
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut faults = Vec::new();
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
        if !name.ends_with(".rs") || name.contains("tests") {
            continue;
        }
        let own = name.split(['/', '\\', '.']).next().unwrap();
        let own = floor(own).unwrap_or_else(|| panic!("{name} is on no floor"));
        for module in imported(&std::fs::read_to_string(&path).unwrap()) {
            if floor(module).is_none_or(|other| other > own) {
                faults.push(format!("{name} imports {module}"));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}
