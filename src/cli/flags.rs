//! The vocabulary as flags, laid over a scenario file.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, value_parser};

use crate::error::{Error, Result};
use crate::scenario::{GROUPS, Key, Kind, Scenario, Shape, Task, VARY, VARY_HELP, keys};

const FILE: &str = "scenario";
const ROW: &str = "row";

pub type ValidateFlags = Flags<{ Task::Validate as usize }>;
pub type CalibrateFlags = Flags<{ Task::Calibrate as usize }>;

/// The scenario file and flags of one command, given by its place among the [`Task`]s.
/// Values stay as typed until the scenario checks them, so that a flag and a file's key fail alike.
pub struct Flags<const TASK: usize> {
    pub file: Option<PathBuf>,
    row: Option<NonZeroUsize>,
    values: Vec<(&'static Key, Vec<String>)>,
    axes: Vec<String>,
}

impl<const TASK: usize> clap::Args for Flags<TASK> {
    fn augment_args(command: Command) -> Command {
        add_flags(command, Task::ALL[TASK])
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const TASK: usize> clap::FromArgMatches for Flags<TASK> {
    fn from_arg_matches(matches: &ArgMatches) -> clap::error::Result<Self> {
        let texts = |name| Some(matches.get_many::<String>(name)?.cloned().collect());
        let values = keys().filter_map(|key| Some((key, texts(key.name)?)));
        Ok(Self {
            file: matches.get_one(FILE).cloned(),
            row: matches.try_get_one(ROW).ok().flatten().copied(),
            values: values.collect(),
            axes: texts(VARY).unwrap_or_default(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> clap::error::Result<()> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl<const TASK: usize> Flags<TASK> {
    pub fn scenario(&self) -> Result<Scenario> {
        // A flag without its value makes the next word look like a file, so flags are checked first.
        let mut scenario = self.lay_over(Scenario::default())?;
        if let Some(path) = &self.file {
            scenario = self.lay_over(read_file(Task::ALL[TASK], path, self.row)?)?;
        }
        scenario.check_keys(Task::ALL[TASK])?;
        Ok(scenario)
    }

    fn lay_over(&self, mut scenario: Scenario) -> Result<Scenario> {
        for (key, texts) in &self.values {
            if texts.iter().any(|text| !text.trim().is_empty()) {
                scenario.make_way_for(key);
            }
        }
        let varied = |axis: &String| Key::find(axis.split_once('=')?.0);
        for key in self.axes.iter().filter_map(varied) {
            scenario.make_way_for_axis(key);
        }
        for (key, texts) in &self.values {
            let set = key.set_from_flags(&mut scenario, texts);
            set.map_err(|error| error.at(format!("--{}", key.flag())))?;
        }
        for axis in &self.axes {
            scenario.vary_by(axis).map_err(|error| error.at("--vary"))?;
        }
        Ok(scenario)
    }
}

pub(super) fn read_file(task: Task, path: &Path, row: Option<NonZeroUsize>) -> Result<Scenario> {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    let holds_rows = ["json", "csv", "tsv"].iter().any(|known| ending == *known);
    match (task, row) {
        (_, Some(place)) => Scenario::read_row(path, place.get()),
        (Task::Estimate, None) if holds_rows => Scenario::read_row(path, 1),
        _ if holds_rows => Err(Error::in_file(
            path,
            "is not a scenario, which is TOML; only `estimate` reads a row of JSON or CSV",
        )),
        _ if ending.is_empty() && !path.exists() => Err(Error::input(format!(
            "`{}` follows no flag, and no scenario file has that name; \
                 a flag takes one word, so a list is written as in --tp 1,2",
            path.display()
        ))),
        _ => Scenario::read(path),
    }
}

/// Flags that mean nothing to the command are hidden, so that their refusal can say who takes them.
fn add_flags(command: Command, task: Task) -> Command {
    let mut file = Arg::new(FILE)
        .value_name("SCENARIO.toml")
        .value_parser(value_parser!(PathBuf))
        .help("A scenario file; flags override it");
    if matches!(task, Task::Validate | Task::Calibrate) {
        file = file.long(FILE);
    }
    let row = (task == Task::Estimate).then(|| {
        Arg::new(ROW)
            .long(ROW)
            .value_name("N")
            .value_parser(value_parser!(NonZeroUsize))
            .requires(FILE)
            .help("The file is an answer in JSON or CSV: estimate this row of it [default: 1]")
    });
    let vary = Arg::new(VARY)
        .long(VARY)
        .value_name("KEY=A,B,C")
        .action(ArgAction::Append)
        .help(VARY_HELP)
        .hide(!Task::VARYING.contains(&task));
    let flags = GROUPS.iter().flat_map(|(heading, keys)| {
        keys.iter()
            .map(move |key| flag(key, task).help_heading(heading))
    });
    command.arg(file).args(row).arg(vary).args(flags)
}

fn flag(key: &'static Key, task: Task) -> Arg {
    let arg = Arg::new(key.name)
        .long(key.flag())
        .aliases(key.name.contains('_').then_some(key.name))
        .visible_aliases(key.aliases)
        .hide(!key.tasks.contains(&task))
        // So that a negative number is refused as one, and not as an unknown flag.
        .allow_hyphen_values(key.kind.bounds().is_some())
        .action(if key.shape == Shape::List {
            ArgAction::Append
        } else {
            ArgAction::Set
        })
        .help(key.help);
    let searches = matches!(task, Task::Recommend | Task::Sweep | Task::Plan);
    let named = |arg: Arg, name: &'static str| match key.shape {
        Shape::List if searches => arg.value_name(format!("{name},..")),
        _ => arg.value_name(name),
    };
    match key.kind {
        Kind::Whole(..) | Kind::Budget => named(arg, "N"),
        Kind::Number(..) | Kind::Percentile => named(arg, "X"),
        Kind::Share(..) | Kind::AcceptRate => named(arg, "SHARE"),
        Kind::Duration | Kind::Pause => named(arg, "TIME"),
        Kind::Word(words) => {
            named(arg, "WORD").help(format!("{} [{}]", key.help, words().join(", ")))
        }
        Kind::Name | Kind::NameOrPath(_) => named(arg, "NAME"),
        Kind::Path => named(arg, "PATH").value_hint(ValueHint::AnyPath),
        Kind::Price => named(arg, "GPU=USD"),
        Kind::Switch => (arg.value_name("BOOL").num_args(0..=1))
            .require_equals(true)
            .default_missing_value("true"),
    }
}
