//! The `completions` and `schema` commands, which describe the keys to shells and editors.

use clap::builder::PossibleValuesParser;
use clap::{Command, CommandFactory};

use super::CommandLine;
use crate::engine::Engine;
use crate::error::Result;
use crate::hardware::Gpu;
use crate::scenario::{Key, Kind, json_schema};

pub const COMPLETIONS_HELP: &str = "\
Examples:
  inferplan completions bash > ~/.local/share/bash-completion/completions/inferplan
  inferplan completions fish > ~/.config/fish/completions/inferplan.fish";

pub const SCHEMA_HELP: &str = "\
Examples:
  inferplan schema > scenario.schema.json

Editors that use Taplo then check any scenario that starts with `#:schema ./scenario.schema.json`.";

pub fn completions(shell: clap_complete::Shell) -> Result<String> {
    let gpus = Vec::from_iter(Gpu::measured()?.iter().map(|gpu| gpu.name.clone()));
    let engines = Vec::from_iter(Engine::built_in()?.into_iter().map(|engine| engine.name));
    let with_values = |command: Command| {
        command.mut_args(|arg| {
            let key = Key::find(arg.get_id().as_str()).filter(|_| !arg.is_positional());
            let words = match key.map(|key| (key.name, key.kind)) {
                Some((_, Kind::Word(words))) => words().into_iter().map(String::from).collect(),
                Some(("gpu", _)) => gpus.clone(),
                Some(("engine", _)) => engines.clone(),
                _ => return arg,
            };
            arg.value_parser(PossibleValuesParser::new(words))
        })
    };
    let mut command = CommandLine::command().mut_subcommands(with_values);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, env!("CARGO_PKG_NAME"), &mut script);
    Ok(String::from_utf8_lossy(&script).into_owned())
}

pub fn schema() -> String {
    format!("{:#}\n", json_schema())
}
