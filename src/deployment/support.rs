//! What an engine's release is known not to serve, and what an answer should say of the rest.

use super::{Deployed, Deployment, Violation, Worker};
use crate::engine::{Engine, Facts, Refusal, stage};
use crate::serving::Traffic;

/// What to do with a combination that no source confirms and no published recipe ran.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unverified {
    Allow,
    Refuse,
}

impl Worker<'_> {
    /// Whether the release lacks the model altogether, which no other type or layout would mend.
    pub(super) fn check_architecture(&self) -> Result<(), Violation> {
        let is_of_the_model =
            |refusal: &Refusal| !refusal.unverified && refusal.condition.stage() == stage::MODEL;
        check(&self.deployment.engine, self, is_of_the_model)
    }

    /// The release's certain refusals that concern one worker alone.
    pub(super) fn check_support(&self) -> Result<(), Violation> {
        check(&self.deployment.engine, self, is_certain_of_one_worker)
    }
}

fn is_certain_of_one_worker(refusal: &Refusal) -> bool {
    !refusal.unverified && refusal.condition.stage() < stage::DEPLOYMENT
}

impl Deployment {
    /// The refusals that each worker's own check leaves: of both pools together, of the traffic,
    /// and of what is unverified.
    pub fn check_support(
        &self,
        traffic: &Traffic,
        unverified: Unverified,
    ) -> Result<(), Violation> {
        let is_due = |refusal: &Refusal| match refusal.unverified {
            true => unverified == Unverified::Refuse,
            false => !is_certain_of_one_worker(refusal),
        };
        let mut workers = self.workers().map(|worker| Deployed { worker, traffic });
        workers.try_for_each(|worker| check(&self.engine, &worker, is_due))
    }

    /// What the release's profile has to say of this deployment, each in a sentence.
    pub(super) fn release_caveats(&self, traffic: &Traffic) -> Vec<String> {
        let engine = &*self.engine;
        let workers = Vec::from_iter(self.workers().map(|worker| Deployed { worker, traffic }));
        let unverified = engine.refusals.iter().filter(|refusal| refusal.unverified);
        let unverified = unverified.map(|refusal| (&refusal.condition, explain(engine, refusal)));
        let noted = engine
            .caveats
            .iter()
            .map(|each| (&each.condition, each.note.clone()));
        let applying = unverified.chain(noted);
        let applying = applying.filter(|(when, _)| workers.iter().any(|worker| when.holds(worker)));
        let other_release = (!engine.is_version(self.version())).then(|| {
            format!(
                "{} {} is not described, so the rules, flags and image are those of {}.",
                engine.title,
                self.version(),
                engine.version
            )
        });
        let sentences = applying.map(|(_, sentence)| sentence);
        other_release.into_iter().chain(sentences).collect()
    }
}

fn check(
    engine: &Engine,
    facts: &impl Facts,
    is_due: impl Fn(&Refusal) -> bool,
) -> Result<(), Violation> {
    let mut refusals = engine.refusals.iter().filter(|refusal| is_due(refusal));
    match refusals.find(|refusal| refusal.condition.holds(facts)) {
        None => Ok(()),
        Some(refusal) => Err(Violation {
            rule: refusal.rule.0,
            detail: match explain(engine, refusal) {
                text if refusal.unverified => text + " `explore` searches it all the same",
                text => text.trim_end_matches('.').to_owned(),
            },
        }),
    }
}

fn explain(engine: &Engine, refusal: &Refusal) -> String {
    let (title, version) = (&engine.title, &engine.version);
    let verdict = if refusal.unverified {
        "is not known to"
    } else {
        "cannot"
    };
    let mended = refusal.mended_in.as_ref().map(|other| {
        format!(" {title} {other} does not have this limit: give `engine_version` {other}.")
    });
    format!(
        "{title} {version} {verdict} serve this. {} (Source: {}.){}",
        refusal.reason,
        refusal.source.trim_end_matches('.'),
        mended.unwrap_or_default()
    )
}
