//! A command with its arguments, as `python/inferplan/_questions.py` sends it.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::reply::{Found, Reply};
use crate::ask::{ask, ask_fleet, ask_review};
use crate::cli::{Context, calibrate, flags, gpus, models, save, validate};
use crate::error::{Error, Result};
use crate::fleet::FleetFile;
use crate::resolve::Library;
use crate::review::Running;
use crate::scenario::{Row, Scenario, Task, to_toml};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Call {
    Estimate(Keys),
    Recommend(Keys),
    Sweep(Keys),
    Plan(Keys),
    Review {
        keys: Keys,
        /// Each of `Running::KEYS` that is given, with a value.
        running: Vec<(String, String)>,
    },
    Fleet(Fleet),
    Validate {
        keys: Keys,
        runs: Vec<PathBuf>,
        parameters: Option<PathBuf>,
    },
    Calibrate {
        keys: Keys,
        runs: Vec<PathBuf>,
        out: PathBuf,
        force: bool,
    },
    Models,
    Gpus(Vec<String>),
}

#[derive(Deserialize)]
pub struct Keys {
    file: Option<PathBuf>,
    row: Option<NonZeroUsize>,
    /// Each overrides the file and those before it.
    layers: Vec<Row>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fleet {
    File(PathBuf),
    /// What the file would hold.
    Keys(Value),
}

impl Call {
    pub fn answer(self, library: &Library) -> Result<Reply> {
        let context = Context::embedded();
        let question = |task, keys: Keys| -> Result<Found> {
            let scenario = keys.scenario(task)?;
            let mut warn = |warning| context.warn(warning);
            let answer = ask(task, &scenario, library, &mut warn, &|| ())?;
            Ok(Found::Answer(answer, Box::new(scenario)))
        };
        let found = match self {
            Self::Estimate(keys) => question(Task::Estimate, keys)?,
            Self::Recommend(keys) => question(Task::Recommend, keys)?,
            Self::Sweep(keys) => question(Task::Sweep, keys)?,
            Self::Plan(keys) => question(Task::Plan, keys)?,
            Self::Review { keys, running } => {
                let (scenario, mut known) = (keys.scenario(Task::Review)?, Running::new());
                for (key, value) in &running {
                    known.set(key, value)?;
                }
                let mut warn = |warning| context.warn(warning);
                let (answer, scenario) = ask_review(&known, &scenario, library, &mut warn)?;
                Found::Answer(answer, Box::new(scenario))
            }
            Self::Fleet(fleet) => {
                let mut file = fleet.file()?;
                file.place_paths(&save::current_folder()?)?;
                let mut warn = |warning| context.warn(warning);
                let answer = ask_fleet(&file, library, &mut warn, &|| ())?;
                Found::Answer(answer, Box::default())
            }
            Self::Validate {
                keys,
                runs,
                parameters,
            } => {
                let defaults = keys.scenario(Task::Validate)?;
                let parameters = parameters.as_deref();
                Found::Findings(validate::findings(&runs, parameters, &defaults, &context)?)
            }
            Self::Calibrate {
                keys,
                runs,
                out,
                force,
            } => {
                let defaults = keys.scenario(Task::Calibrate)?;
                let file = calibrate::out_file(&out, force, runs.iter().chain(&keys.file))?;
                Found::Findings(calibrate::findings(&runs, &defaults, &file, &context)?)
            }
            Self::Models => Found::Findings(models::list()?),
            Self::Gpus(names) => Found::Findings(gpus::findings(&names)?),
        };
        let warnings = context.into_warnings();
        Ok(Reply { found, warnings })
    }
}

impl Keys {
    fn scenario(&self, task: Task) -> Result<Scenario> {
        let mut scenario = match &self.file {
            Some(path) => flags::read_file(task, path, self.row)?,
            None => Scenario::default(),
        };
        for layer in &self.layers {
            scenario.lay_over(layer)?;
        }
        scenario.check_keys(task)?;
        // The answer may be saved later, and from another folder.
        scenario.place_paths(&save::current_folder()?)?;
        Ok(scenario)
    }
}

impl Fleet {
    fn file(&self) -> Result<FleetFile> {
        match self {
            Self::File(path) => FleetFile::read(path),
            Self::Keys(keys) => {
                let text = toml::to_string(&to_toml(keys)).map_err(Error::input)?;
                FleetFile::from_bytes("the fleet", text.as_bytes())
            }
        }
    }
}
