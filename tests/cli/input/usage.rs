//! Help, completions, the schema and the manual.

use serde_json::Value;

use crate::support::answer;

/// The help of a command and of each of its subcommands.
fn helps(command: &str) -> Vec<(String, String)> {
    let help = answer(&format!("{command} --help"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with("   "));
    let names = listed
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help");
    let mut all = Vec::from_iter(names.flat_map(|name| helps(&format!("{command} {name}"))));
    all.push((command.to_owned(), help));
    all
}

#[test]
fn every_help_has_examples_and_fits_the_terminal() {
    let helps = helps("");
    assert!(helps.len() > 12);
    for (command, help) in helps {
        let examples = help.split_once("\nExample").map(|(_, examples)| examples);
        assert!(
            examples.is_some_and(|text| text.contains(&format!("inferplan{command}"))),
            "{help}"
        );
        assert!(
            help.lines().all(|line| line.chars().count() <= 100),
            "{help}"
        );
    }
}

#[test]
fn help_lists_only_the_flags_that_a_command_takes() {
    assert!(answer("plan --help").contains("--headroom <"));
    assert!(!answer("recommend --help").contains("--headroom"));
}

#[test]
fn completions_know_flags_and_their_values() {
    for shell in ["bash", "zsh", "fish"] {
        let script = answer(&format!("completions {shell}"));
        for word in ["recommend", "prefill-workers", "rtx-pro-6000", "nvfp4"] {
            assert!(script.contains(word), "{shell} lacks {word}");
        }
    }
}

#[test]
fn the_schema_bounds_each_key_and_the_manual_lists_it() {
    let schema: Value = serde_json::from_str(&answer("schema")).unwrap();
    let keys = &schema["properties"];
    assert_eq!(keys["gpus"]["anyOf"][0]["maximum"], 1_000_000);
    assert_eq!(
        keys["kv"]["anyOf"][0]["enum"],
        serde_json::json!(["bf16", "fp8"])
    );
    let forms = keys["vary"]["properties"]["gpus"]["anyOf"]
        .as_array()
        .unwrap();
    assert!(forms.iter().any(|form| form["type"] == "array"));
    let manual = include_str!("../../../docs/scenarios.md");
    for key in keys.as_object().unwrap().keys() {
        assert!(
            manual.contains(&format!("`{key}`")),
            "docs/scenarios.md lacks `{key}`"
        );
    }
}
