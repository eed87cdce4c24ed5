//! Edits pasted commands to change some keys.
//!
//! The launch recipe already knows the flags of any deployment. So an edit is the difference between
//! its commands before and after, applied to the user's. The result is read like any pasted command,
//! and that reading is what gets predicted.

use std::collections::BTreeSet;

use super::arguments::{Arguments, spell, spell_name};
use super::reading::{BESIDE_COMMANDS, OF_PREFILL, OF_THE_CHECKPOINT, deploy, without_deployment};
use super::settings::Settings;
use super::{Command, Pasted, Reading, Text};
use crate::deployment::Deployment;
use crate::engine::Setting::{self, *};
use crate::error::{Error, Result};
use crate::files::Inputs;
use crate::launch;
use crate::predict::Estimate;
use crate::predict::keys::{DEPLOYMENT, fill};
use crate::resolve::{Library, Question};
use crate::scenario::{Key, Row, Scenario};
use crate::serving::{Conditions, Load, Method, Targets};

/// Settings whose flags mean something only together, and so are replaced together.
const TOGETHER: &[&[Setting]] = &[
    &[
        Tp,
        StageGpus,
        Pp,
        Ep,
        WholeExperts,
        DataParallel,
        AttentionDp,
        AttentionRanks,
    ],
    &[Speculation, Drafter, DraftTokens],
    &[Offloads, OffloadRatio, OffloadGb],
];
/// What clients rely on, and so outlasts a change of everything else.
const OF_CLIENTS: &[Setting] = &[ServedName, Host, Port, ApiKey];
/// Our launch sizes these for its running limit. The engine sizes them for its own.
const SIZED_BY_RUNNING: &[Setting] = &[GraphRequests, GraphTokens, GraphPrefillTokens, StateSlots];

fn read(lines: Vec<String>, version: &str) -> Result<Pasted> {
    let text = |text| Text {
        place: "an edited command".into(),
        text,
        folder: None,
    };
    let texts = Vec::from_iter(lines.into_iter().map(text));
    Pasted::read(&texts, &[], Some(version), &Inputs::default())
}

/// What the launch recipe writes for each pool. The load does not matter, as the limits are pinned.
fn recipe_commands(question: &Question, deployment: &Deployment) -> Result<Vec<Command>> {
    let conditions = Conditions {
        method: Some(Method::Steady),
        targets: &Targets::default(),
        ..question.conditions(Load::Concurrency(1))
    };
    let estimate = question.estimate_under(deployment, conditions)?;
    Ok(read(launch::pool_commands(&estimate), &deployment.engine.version)?.commands)
}

fn keys_of(path: &str) -> Vec<&str> {
    path.split('.').collect()
}

impl Command {
    fn value(&self, setting: Setting) -> Option<&serde_json::Value> {
        let mut paths = self.engine.flags.paths(setting);
        paths.find_map(|path| self.arguments.at(path))
    }

    /// Whether clients must show a key.
    pub fn has_api_key(&self) -> bool {
        self.value(ApiKey).is_some()
    }

    /// Takes over another command's name, address and key, as far as this engine has flags for them.
    fn keep_clients_of(&mut self, old: &Self) {
        let renamed = old
            .value(Model)
            .filter(|name| Some(*name) != self.value(Model));
        for &setting in OF_CLIENTS {
            let value = old
                .value(setting)
                .or(renamed.filter(|_| setting == ServedName));
            // Only some engines take several names or keys.
            let value = value.map(|value| match old.engine.name == self.engine.name {
                true => value,
                false => value.get(0).unwrap_or(value),
            });
            if let Some((path, value)) = self.engine.flags.paths(setting).next().zip(value) {
                self.arguments.set(&keys_of(path), value.clone());
            }
        }
    }

    /// Does to this command what turns `before` into `after`. Graphs that cover the new running
    /// limit are left alone.
    fn patch(&mut self, before: &Arguments, after: &Arguments, graphs_suffice: bool) {
        let flags = &self.engine.flags;
        let (old, new) = (before.leaves(), after.leaves());
        let added = new.iter().filter(|leaf| !old.contains(leaf));
        let dropped = old.iter().filter(|(path, _)| after.get(path).is_none());
        let mut changed = BTreeSet::new();
        for (path, _) in dropped.chain(added) {
            let settings = Vec::from_iter(flags.settings_at(&path.join(".")));
            match after.get(path) {
                _ if !settings.is_empty() => changed.extend(settings),
                Some(value) => self.arguments.set(path, value.clone()),
                None => self.arguments.remove(path),
            }
        }
        for group in TOGETHER {
            if group.iter().any(|setting| changed.contains(setting)) {
                changed.extend(*group);
            }
        }
        let own = Settings::of(self);
        if !changed.contains(&MaxRunning) && own.peek(MaxRunning).is_none() {
            changed.retain(|setting| !SIZED_BY_RUNNING.contains(setting));
        }
        if graphs_suffice {
            changed.retain(|setting| *setting == StateSlots || !SIZED_BY_RUNNING.contains(setting));
        }
        // Clients ask for a model by name, which must outlast a change of checkpoint.
        let served = own.peek(Model).filter(|_| own.peek(ServedName).is_none());
        if changed.contains(&Model) {
            changed.extend([Weights, Revision]);
            if let Some((path, name)) = flags.paths(ServedName).next().zip(served) {
                self.arguments.set(&keys_of(path), name.into());
            }
        }
        for path in changed.iter().flat_map(|setting| flags.paths(*setting)) {
            match after.at(path) {
                Some(value) => self.arguments.set(&keys_of(path), value.clone()),
                None => self.arguments.remove(&keys_of(path)),
            }
        }
    }
}

impl Reading {
    pub(super) fn own_commands(&self) -> Result<Vec<Command>> {
        recipe_commands(&self.question, &self.deployment)
    }

    /// The reading of these commands once they are edited to give the keys these values.
    pub fn with(&self, keys: &[(&str, String)], library: &Library) -> Result<Self> {
        let mut wanted = self.question.scenario.clone();
        (keys.iter()).try_for_each(|(key, value)| wanted.set(key, value))?;
        let (question, target) = deploy(&wanted, library)?;
        let legal = target.check_legal(&question.traffic);
        legal.map_err(|broken| Error::input(broken.detail))?;
        let (before, after) = (self.own_commands()?, recipe_commands(&question, &target)?);
        let mut commands = self.commands.clone();
        let graphs_suffice = target.draft_tokens == self.deployment.draft_tokens
            && self.graph_requests >= target.worker().pinned_running();
        for ((command, before), after) in commands.iter_mut().zip(&before).zip(&after) {
            command.patch(&before.arguments, &after.arguments, graphs_suffice);
        }
        if target.pool.layout != self.deployment.pool.layout {
            self.spread(&mut commands[0], &target);
        }

        // The keys that told of the old checkpoint do not hold for a new one.
        let lacks_prefill = commands.len() < target.workers().count();
        let of_prefill = if lacks_prefill { OF_PREFILL } else { &[] };
        let mut given = without_deployment(&wanted, &[BESIDE_COMMANDS, of_prefill].concat());
        let is_same_checkpoint = target.checkpoint().id == self.deployment.checkpoint().id;
        for key in OF_THE_CHECKPOINT.iter().filter_map(|name| Key::find(name)) {
            if keys.iter().all(|(name, _)| *name != key.name)
                && (is_same_checkpoint || ["like", "kv", "drafter"].contains(&key.name))
            {
                key.set_from_flags(&mut given, &key.spelled(&self.given))?;
            }
        }
        let lines = commands.iter().map(Command::to_string).collect();
        let reading = self.read_again(lines, &given, library)?;
        let got = |key: &Key| key.spelled(&reading.question.scenario) == key.spelled(&wanted);
        match keys.iter().all(|(key, _)| Key::find(key).is_some_and(got)) {
            true => Ok(reading),
            false => Err(Error::input("no edit of the command gives that")),
        }
    }

    /// Lets one command start all the workers of a new layout, if it started all the old ones.
    fn spread(&self, command: &mut Command, target: &Deployment) {
        let (pool, flags) = (&target.pool, &command.engine.flags);
        let makes_ranks = Settings::of(command)
            .default(AttentionDp, &*target.model)
            .is_some();
        let can_replicate = self.replicas == self.deployment.pool.workers
            && pool.workers > 1
            && pool.layout.dp == 1
            && target.prefill.is_none()
            && target.gpus() <= pool.gpu.gpus_per_node
            && !makes_ranks;
        match flags.paths(DataParallel).next().filter(|_| can_replicate) {
            Some(path) => command.arguments.set(&keys_of(path), pool.workers.into()),
            None if pool.layout.gpus() == self.deployment.pool.layout.gpus() * self.replicas => {}
            None => command.arguments.remove(&["$CUDA_VISIBLE_DEVICES"]),
        }
    }

    /// The reading of our own commands for another deployment of this model.
    pub fn of_launch(&self, estimate: &Estimate, library: &Library) -> Result<Self> {
        let mut given = without_deployment(&self.question.scenario, &["model", "like", "drafter"]);
        let mut row = Row::new();
        fill(&mut row, DEPLOYMENT, Some(&estimate.deployment));
        row.retain(|key, _| BESIDE_COMMANDS.contains(&key.as_str()) || key == "weights");
        (row.iter()).try_for_each(|(key, value)| given.set_cell(key, value))?;
        let mut commands = read(
            launch::pool_commands(estimate),
            estimate.deployment.version(),
        )?
        .commands;
        for command in &mut commands {
            command.keep_clients_of(&self.commands[0]);
        }
        self.read_again(
            commands.iter().map(Command::to_string).collect(),
            &given,
            library,
        )
    }

    fn read_again(&self, lines: Vec<String>, given: &Scenario, library: &Library) -> Result<Self> {
        let version = given.engine_version.as_deref().unwrap_or("latest");
        let mut reading = Self::of(&read(lines, version)?, given, library)?;
        reading.question.predictor = self.question.predictor.clone();
        Ok(reading)
    }
}

/// What to add, change and remove in one command to get another, in a few words.
pub fn edits(old: &Command, new: &Command) -> Vec<String> {
    let is_changed = |(path, value): &(Vec<&str>, &serde_json::Value)| {
        let was = old.arguments.get(path).map(super::arguments::typed);
        was.is_none_or(|was| was != super::arguments::typed(value))
    };
    let changed = new.arguments.leaves().into_iter().filter(is_changed);
    let gone = old.arguments.leaves().into_iter();
    let gone = gone.filter(|(path, _)| new.arguments.get(path).is_none());
    let changed = changed.map(|(path, value)| spell(&path, value, new.engine));
    changed
        .chain(gone.map(|(path, _)| format!("without {}", spell_name(&path))))
        .collect()
}
