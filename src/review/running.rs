//! What is known of a running deployment, beside a scenario's keys.

use std::path::{Path, PathBuf};

use crate::command::Text;
use crate::error::{Error, Result, excerpt};
use crate::files::{Inputs, normal_name, parse_number};
use crate::limits;
use crate::units::Seconds;

/// A running deployment: the commands that start it, and any scrapes of its metrics.
#[derive(Clone, Default)]
pub struct Running {
    commands: Vec<String>,
    pub(super) configs: Vec<PathBuf>,
    pub(super) metrics: Vec<PathBuf>,
    pub(super) interval: Option<Seconds>,
}

impl Running {
    /// The names that [`Running::set`] takes.
    pub const KEYS: &[&str] = &["command", "config", "metrics", "interval"];

    /// With no command yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes a value as the flag of that name would.
    ///
    /// - `command` adds a command line or script, or the path of a file that holds one.
    /// - `config` adds the path of a YAML file, to stand for the next one that a command names.
    /// - `metrics` adds the paths of Prometheus scrapes, as `BEFORE,AFTER`.
    /// - `interval` is the time between them, such as `5m`. A bare number is seconds.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        match normal_name(key).as_str() {
            "command" => self.commands.push(value.to_owned()),
            "config" => self.configs.push(value.into()),
            "metrics" => (self.metrics).extend(value.split(',').map(|path| path.trim().into())),
            "interval" => {
                self.interval = Some(interval(value).map_err(|error| error.at("`interval`"))?)
            }
            _ => return Err(Error::unknown("key", key, Self::KEYS)),
        }
        Ok(())
    }

    /// A command has at least two words, so one word is always a path.
    pub(super) fn texts(&self, inputs: &Inputs) -> Result<Vec<Text>> {
        if self
            .commands
            .iter()
            .all(|command| command.trim().is_empty())
        {
            return Err(Error::input(
                "`command` is missing; give --command with the server's command line, or a file that holds it",
            ));
        }
        let text = |(number, command): (usize, &String)| {
            let path = Path::new(command.trim());
            let place = match self.commands.len() {
                1 => "`command`".to_owned(),
                _ => format!("`command` {number}"),
            };
            if command.len() as u64 > limits::COMMAND_BYTES {
                Err(Error::input("is longer than the limit of 1 MiB").at(place))
            } else if inputs.is_file(path) {
                Ok(Text {
                    place: path.display().to_string(),
                    text: inputs.text(path, limits::COMMAND_BYTES)?,
                    folder: path.parent().map(Path::to_owned),
                })
            } else if command.split_whitespace().nth(1).is_none() {
                Err(Error::input(
                    "is neither a file nor a command line; put a whole command in quotes",
                )
                .at(place))
            } else {
                Ok(Text {
                    place,
                    text: command.clone(),
                    folder: None,
                })
            }
        };
        (1..).zip(&self.commands).map(text).collect()
    }
}

/// Leaves the commands out, as they may hold secrets.
impl std::fmt::Debug for Running {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut out = out.debug_struct("Running");
        out.field("metrics", &self.metrics).finish_non_exhaustive()
    }
}

fn interval(text: &str) -> Result<Seconds> {
    const UNITS: &[(&str, f64)] = &[
        ("ms", 1e-3),
        ("s", 1.0),
        ("min", 60.0),
        ("m", 60.0),
        ("h", 3600.0),
        ("d", 86_400.0),
        ("", 1.0),
    ];
    let lower = text.trim().to_ascii_lowercase();
    let seconds = UNITS
        .iter()
        .find_map(|(unit, size)| Some(parse_number(lower.strip_suffix(unit)?.trim()).ok()? * size));
    let seconds = seconds.filter(|seconds| seconds.is_finite() && *seconds > 0.0);
    let cause = || {
        Error::input(format!(
            "`{}` is not a time above zero, such as 300s or 5m",
            excerpt(text)
        ))
    };
    seconds.map(Seconds).ok_or_else(cause)
}
