//! The model, weight type and drafter that a command serves.

use std::sync::Arc;

use super::reading::Keys;
use super::settings::Settings;
use crate::engine::Setting;
use crate::error::{Error, Result};
use crate::files::excerpt;
use crate::model::{Model, catalogue};
use crate::precision::Weights;
use crate::resolve::Library;
use crate::text::percent;

impl Keys<'_> {
    /// Sets `model` and `weights`, where the scenario leaves them out.
    pub fn read_model(&mut self) -> Result<Arc<Model>> {
        let (settings, library) = (self.decode, self.library);
        let (scenario, notes) = (&mut self.scenario, &mut self.notes);
        settings.accept(Setting::Model);
        let typed = settings.peek(Setting::Model);
        let name = match &scenario.model {
            Some(given) => given.clone(),
            None => find(settings, typed.as_deref(), library, notes)?,
        };
        let model = library.model_in(scenario, &name)?;
        scenario.model = Some(name);

        let is_typed = |id: &str| {
            typed
                .as_ref()
                .is_some_and(|typed| typed.eq_ignore_ascii_case(id))
        };
        let mut checkpoints = model.checkpoints.iter();
        let stored = checkpoints.find(|each| !each.quantised_at_load && is_typed(&each.id));
        let stored = stored.unwrap_or(&model.checkpoints[0]).weights;
        // On a checkpoint that is quantised already, the flag only names its loader.
        let asked = settings
            .word(Setting::Weights)?
            .filter(|_| stored == Weights::Bf16);
        let weights = asked.map_or(Ok(stored), |word| word.parse())?;
        match model.checkpoint(weights) {
        _ if !scenario.weights.is_empty() => {}
        Some(checkpoint) => {
            if weights != stored && !checkpoint.quantised_at_load {
                notes.push(format!("The {weights} weights are predicted as those of {}.", checkpoint.id));
            }
            scenario.weights = vec![weights];
        }
        None => return Err(settings.fault(Setting::Weights, format!("{} has no {weights} checkpoint; give the quantised one's config.json as `model`", model.name))),
    }
        Ok(model)
    }

    /// Other methods than the model's own MTP layer and EAGLE3 are not modelled.
    pub fn read_speculation(&mut self, model: &Model) -> Result<()> {
        let decode = self.decode;
        let drafter = decode
            .peek(Setting::Drafter)
            .filter(|id| Some(id) != decode.peek(Setting::Model).as_ref());
        let is_modelled = match (decode.word(Setting::Speculation)?.as_deref(), drafter) {
            (Some("mtp"), None) => !model.draft.is_empty() && model.drafter.is_none(),
            (Some("eagle3"), id) => self.read_drafter(id, model)?,
            _ => false,
        };
        if !is_modelled {
            decode.reject(Setting::Speculation);
            return Ok(());
        }
        decode.accept(Setting::Drafter);
        let usual = decode
            .default(Setting::DraftTokens, model)
            .map(str::to_owned);
        self.set("draft_tokens", decode.word(Setting::DraftTokens)?.or(usual))?;
        if !self.scenario.is_set("accept_rate") {
            self.set("accept_rate", Some(model.typical_accept_rate()))?;
            self.notes.push(format!(
                "{} of draft tokens are taken to be accepted; `accept_rate` gives your own share.",
                percent(model.typical_accept_rate())
            ));
        }
        Ok(())
    }

    /// Whether the shape of the drafter is known, or at least that of another for this model.
    fn read_drafter(&mut self, id: Option<String>, model: &Model) -> Result<bool> {
        let own = model.drafter.as_ref().map(|own| &own.id);
        if self.scenario.is_set("drafter") || (own.is_some() && own == id.as_ref()) {
            return Ok(true);
        }
        let mut trial = self.scenario.clone();
        trial.drafter = id;
        let name = self.scenario.model.clone().unwrap_or_default();
        if trial.drafter.is_some() && self.library.model_in(&trial, &name).is_ok() {
            self.scenario = trial;
            return Ok(true);
        }
        let outcome = own.map_or("speculation is not modelled".into(), |own| {
            format!("it is predicted as {own}")
        });
        self.notes.push(format!(
            "The drafter's config cannot be read, so {outcome}; `drafter` gives its config.json."
        ));
        Ok(own.is_some())
    }
}

/// A checkpoint on another machine's disk is known by the name of one of its folders.
fn find(
    settings: &Settings,
    typed: Option<&str>,
    library: &Library,
    notes: &mut Vec<String>,
) -> Result<String> {
    let failure = match typed.map(|name| library.model(name)) {
        Some(Ok(_)) => return Ok(typed.unwrap_or_default().to_owned()),
        Some(Err(error)) => format!("{error}. Give the command's model as `model`"),
        None => "the command names no model that can be shown; give it as `model`".to_owned(),
    };
    let served = settings.peek(Setting::ServedName);
    let folders = typed
        .into_iter()
        .chain(served.as_deref())
        .flat_map(|path| path.rsplit('/'));
    // The Hub's cache spells `owner/name` as `models--owner--name`.
    for name in
        folders.filter_map(|folder| folder.rsplit("--").next().filter(|name| !name.is_empty()))
    {
        if let Some(model) = catalogue::find(name)? {
            notes.push(format!(
                "The checkpoint is taken to be {}, by the name {}; `model` gives another.",
                model.checkpoints[0].id,
                excerpt(name)
            ));
            return Ok(name.to_owned());
        }
    }
    Err(Error::input(failure))
}
