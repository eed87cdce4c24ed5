//! What the app in the browser asks of the core, as JSON. `web/app/protocol.ts` has the same types.
//! Not a stable interface.

mod dropped;
mod fault;
mod fleet;
mod form;
mod question;
#[cfg(test)]
mod tests;

use serde::Serialize;
use serde_json::{Value, json};

use self::fault::Fault;
use self::question::Question;
use crate::ask::ask;
use crate::error::{Error, Result};
use crate::report::{Answer, Format};
use crate::resolve::Library;
use crate::scenario::Scenario;

/// Answers one question at a time, and keeps the last answer for its details and files.
#[derive(Default)]
pub struct App {
    library: Library,
    last: Option<Answered>,
}

struct Answered {
    question: Question,
    scenario: Scenario,
    answer: Answer,
    warnings: Vec<String>,
    remedies: Vec<Value>,
}

/// Hears that one more of this many cells, or of a fleet's services, is done.
pub type OnCell<'a> = &'a (dyn Fn(usize) + Sync);

impl App {
    /// The keys in their groups, with their help and choices.
    pub fn form() -> Result<String> {
        Ok(form::describe()?.to_string())
    }

    /// Hands over a file that questions may name.
    pub fn give(&mut self, path: &str, bytes: Vec<u8>) {
        self.library = std::mem::take(&mut self.library).with_input(path.into(), bytes);
        self.last = None;
    }

    /// What a dropped file is: a whole question, or the value of a key.
    pub fn recognise(name: &str, bytes: &[u8]) -> Result<String> {
        to_json(&dropped::recognise(name, bytes)?)
    }

    /// The answer as HTML, with what stands around it; or the faults, each with its field.
    pub fn ask(&mut self, question: &str, on_cell: OnCell) -> Result<String> {
        let Answered {
            question,
            scenario,
            answer,
            warnings,
            remedies,
        } = match self.answer(question, on_cell) {
            Ok(answered) => answered,
            Err(faults) => return Ok(json!({ "faults": faults }).to_string()),
        };
        let reply = json!({
            "html": answer.html(scenario)?,
            "command": question.command_line(),
            "warnings": warnings,
            "remedies": remedies,
        });
        Ok(reply.to_string())
    }

    /// The HTML of one row's details.
    pub fn detail(&mut self, question: &str, index: usize) -> Result<Option<String>> {
        self.answered(question)?.answer.detail_html(index)
    }

    pub fn csv(&mut self, question: &str) -> Result<String> {
        let Answered {
            scenario, answer, ..
        } = self.answered(question)?;
        answer.render(scenario, Format::Csv, false)
    }

    /// What `--save` writes.
    pub fn saved_files(&mut self, question: &str) -> Result<String> {
        let Answered {
            scenario, answer, ..
        } = self.answered(question)?;
        let files = answer.saved_files(scenario)?.into_iter().map(|file| {
            json!({"path": file.path.to_string_lossy(), "text": file.text, "executable": file.executable})
        });
        Ok(Value::from_iter(files).to_string())
    }

    fn answered(&mut self, question: &str) -> Result<&Answered> {
        let first = |faults: Vec<Fault>| Error::input(&faults[0].message);
        self.answer(question, &|_| ()).map_err(first)
    }

    fn answer(
        &mut self,
        json: &str,
        on_cell: OnCell,
    ) -> std::result::Result<&Answered, Vec<Fault>> {
        let question: Question = serde_json::from_str(json)
            .map_err(|cause| vec![Fault::new(None, Error::input(cause))])?;
        if let Some(last) = self.last.take().filter(|last| last.question == question) {
            return Ok(self.last.insert(last));
        }
        let mut warnings = Vec::new();
        let mut warn = |warning| warnings.push(warning);
        let (scenario, answer) = if question.task == fleet::TASK {
            let answer = fleet::answer(&question, &self.library, &mut warn, on_cell);
            (Scenario::default(), answer)
        } else {
            let (task, scenario) = question.scenario(&self.library)?;
            let cells = scenario.cell_count();
            let answer = ask(task, &scenario, &self.library, &mut warn, &|| {
                on_cell(cells)
            });
            (
                scenario,
                answer.map_err(|error| Fault::placed(error, &question)),
            )
        };
        let answer = answer.map_err(|fault| vec![fault])?;
        let remedies = self.remedies(&answer);
        Ok(self.last.insert(Answered {
            question,
            scenario,
            answer,
            warnings,
            remedies,
        }))
    }

    fn remedies(&self, answer: &Answer) -> Vec<Value> {
        if let Answer::Fleet(plan) = answer {
            return fleet::remedies(plan, &self.library);
        }
        let changes = answer.why().into_iter().flat_map(|why| &why.changes);
        Vec::from_iter(changes.map(|change| json!({"words": change.words, "keys": change.keys})))
    }
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|cause| Error::Failed(cause.to_string()))
}
