//! The public library: the command line's four questions, in the same vocabulary.

use crate::ask::{ask, ask_fleet, ask_review};
use crate::error::Result;
use crate::fleet::FleetFile;
use crate::report::{self, Format};
use crate::resolve::Library;
use crate::review::Running;
use crate::scenario::{Scenario, Task};

/// Answers scenarios.
///
/// It loads each model, table and trace once and keeps what it compiles from them, so later
/// questions are faster than the first. Threads can share one. Make a new one to see a changed file.
#[derive(Default)]
pub struct Planner {
    library: Library,
}

impl Planner {
    /// A planner that has loaded nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Hands over the bytes of a file that scenarios may name: a model, a data sheet, a trace,
    /// kernel tables or a calibration. They are used in place of any file at that path.
    #[must_use]
    pub fn with_file(self, path: impl Into<std::path::PathBuf>, bytes: impl Into<Vec<u8>>) -> Self {
        let library = self.library.with_input(path.into(), bytes.into());
        Self { library }
    }

    /// The best deployments within `gpus`.
    pub fn recommend(&self, scenario: &Scenario) -> Result<Answer> {
        self.ask(Task::Recommend, scenario)
    }

    /// The one deployment that the scenario pins.
    pub fn estimate(&self, scenario: &Scenario) -> Result<Answer> {
        self.ask(Task::Estimate, scenario)
    }

    /// The winner of each cell of the scenario's `vary` axes.
    pub fn sweep(&self, scenario: &Scenario) -> Result<Answer> {
        self.ask(Task::Sweep, scenario)
    }

    /// The cheapest fleets that carry the scenario's load.
    pub fn plan(&self, scenario: &Scenario) -> Result<Answer> {
        self.ask(Task::Plan, scenario)
    }

    /// Changes to a running deployment, the largest gain first. The scenario has its GPU, and its
    /// traffic unless there are scrapes. Files that `running` names may come from [`Planner::with_file`].
    pub fn review(&self, scenario: &Scenario, running: &Running) -> Result<Answer> {
        let mut warnings = Vec::new();
        let mut warn = |warning| warnings.push(warning);
        let (found, scenario) = ask_review(running, scenario, &self.library, &mut warn)?;
        Ok(Answer {
            found,
            scenario,
            warnings,
        })
    }

    /// The cheapest placement of many services on one inventory, with a row for each service, hour
    /// and type of GPU. Files that `file` names may come from [`Planner::with_file`].
    pub fn fleet(&self, file: &FleetFile) -> Result<Answer> {
        let mut warnings = Vec::new();
        let mut warn = |warning| warnings.push(warning);
        let found = ask_fleet(file, &self.library, &mut warn, &|| ())?;
        Ok(Answer {
            found,
            scenario: Scenario::default(),
            warnings,
        })
    }

    fn ask(&self, task: Task, scenario: &Scenario) -> Result<Answer> {
        let mut warnings = Vec::new();
        let mut warn = |warning| warnings.push(warning);
        let found = ask(task, scenario, &self.library, &mut warn, &|| ())?;
        Ok(Answer {
            found,
            scenario: scenario.clone(),
            warnings,
        })
    }
}

impl std::fmt::Debug for Planner {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Planner").finish_non_exhaustive()
    }
}

/// What a [`Planner`] found. "Nothing is feasible" is an answer too: see [`Answer::why`].
pub struct Answer {
    found: report::Answer,
    scenario: Scenario,
    warnings: Vec<String>,
}

impl Answer {
    /// The rows of the JSON and CSV output, best first.
    pub fn rows(&self) -> Vec<Row> {
        self.found
            .rows(&self.scenario)
            .into_iter()
            .map(Row)
            .collect()
    }

    /// In a review, the row of the deployment as it runs today.
    pub fn current(&self) -> Option<Row> {
        self.found.current(&self.scenario).map(Row)
    }

    /// The limit that binds, when nothing is feasible.
    pub fn why(&self) -> Option<&str> {
        self.found.why().map(|why| why.limit.as_str())
    }

    /// What the command line would print to standard error.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// As the command line prints it, without colour.
    pub fn to_text(&self) -> Result<String> {
        self.found.render(&self.scenario, Format::Table, false)
    }

    /// As `--format json` prints it, with the breakdowns and alternatives that rows leave out.
    pub fn to_json(&self) -> Result<String> {
        self.found.render(&self.scenario, Format::Json, false)
    }

    /// As `--format csv` prints it.
    pub fn to_csv(&self) -> Result<String> {
        self.found.render(&self.scenario, Format::Csv, false)
    }
}

impl std::fmt::Debug for Answer {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut out = out.debug_struct("Answer");
        out.field("rows", &self.rows())
            .field("why", &self.why())
            .finish_non_exhaustive()
    }
}

/// One deployment under one load, with its results. Its columns have the vocabulary's names.
#[derive(Clone, Debug, PartialEq)]
pub struct Row(crate::scenario::Row);

impl Row {
    /// A numeric column, such as `tp` or `tpot_mean_ms`; `None` if it is blank, text or unknown.
    pub fn number(&self, column: &str) -> Option<f64> {
        self.0.get(column)?.as_f64()
    }

    /// A column of text, such as `engine` or `launch`; `None` if it is blank, numeric or unknown.
    pub fn text(&self, column: &str) -> Option<&str> {
        self.0.get(column)?.as_str()
    }

    /// A yes-or-no column, such as `overloaded`; `None` if it is blank, of another kind or unknown.
    pub fn flag(&self, column: &str) -> Option<bool> {
        self.0.get(column)?.as_bool()
    }

    /// The scenario that pins this row, to estimate it again or with a change.
    pub fn to_scenario(&self) -> Result<Scenario> {
        Scenario::of_row(&self.0)
    }
}
