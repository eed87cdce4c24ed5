//! A fleet's question, which is all in its document, and the changes that would make it fit.

use serde_json::{Value, json};

use super::OnCell;
use super::fault::{DOCUMENT, Fault};
use super::question::Question;
use crate::ask::ask_fleet;
use crate::error::Error;
use crate::fleet::{Addition, FleetFile, FleetPlan};
use crate::report::Answer;
use crate::resolve::Library;

pub const TASK: &str = "fleet";
pub const FILE: &str = "fleet.toml";

pub fn answer(
    question: &Question,
    library: &Library,
    warn: &mut dyn FnMut(String),
    on_service: OnCell,
) -> Result<Answer, Fault> {
    if !question.keys.is_empty() || !question.vary.is_empty() {
        let stray = Error::input("a link to a fleet holds only its `document` and its files");
        return Err(Fault::new(None, stray));
    }
    let in_document = |error| Fault::new(Some(DOCUMENT), error);
    let file = FleetFile::from_bytes(FILE, question.document.as_bytes()).map_err(in_document)?;
    let services = file.services.len();
    ask_fleet(&file, library, warn, &|| on_service(services)).map_err(in_document)
}

/// Each key is named with its table, as in `gpu.0.owned`.
pub fn remedies(plan: &FleetPlan, library: &Library) -> Vec<Value> {
    let owned = |addition: &Addition| {
        let is_it = |name: &str| {
            library
                .gpu(name, &[])
                .is_ok_and(|gpu| gpu.name == addition.gpu.name)
        };
        let place = plan.file.gpus.iter().position(|gpu| is_it(&gpu.name))?;
        let total = plan.file.gpus[place].inventory.owned + addition.gpus;
        Some([format!("gpu.{place}.owned"), total.to_string()])
    };
    let additions = plan.shortfall.iter().map(|shortfall| {
        json!({
            "words": format!("add {}", Addition::in_words(&shortfall.additions)),
            "keys": Vec::from_iter(shortfall.additions.iter().filter_map(owned)),
        })
    });
    let changes = plan
        .why
        .iter()
        .zip(plan.unplaceable)
        .flat_map(|(why, place)| {
            why.changes.iter().map(move |change| {
                let keys = change.keys.iter();
                let keys =
                    keys.map(|(key, value)| [format!("service.{place}.{key}"), value.clone()]);
                json!({"words": change.words, "keys": Vec::from_iter(keys)})
            })
        });
    additions.chain(changes).collect()
}
