//! The deployment that pasted commands start.

use std::collections::BTreeSet;

use super::arguments::{is_same, typed};
use super::settings::Settings;
use super::{Command, Pasted, defaults};
use crate::deployment::{Deployment, Layout, Role, Serving};
use crate::engine::{Engine, Kernels, Setting};
use crate::error::{Error, Result};
use crate::model::BlockTrait;
use crate::predict::keys::{DEPLOYMENT, fill};
use crate::resolve::{Library, Question};
use crate::scenario::{Key, Row, Scenario};

/// Keys that say what no worker's command can.
pub(super) const BESIDE_COMMANDS: &[&str] = &[
    "engine_version",
    "serving",
    "router",
    "prefill_gpu",
    "workers",
    "prefill_workers",
    "prefill_tp",
    "prefill_dp",
    "prefill_pp",
    "prefill_ep",
];
/// Keys that only the command of a worker that prefills can give.
pub(super) const OF_PREFILL: &[&str] = &[
    "max_batch_tokens",
    "prefill_max_running",
    "prefix_cache",
    "offload_gib",
];
/// Keys that a command may leave to a checkpoint that is not at hand.
pub(super) const OF_THE_CHECKPOINT: &[&str] = &["model", "like", "weights", "kv", "drafter"];

#[derive(Clone)]
pub struct Reading {
    /// The command of the pool that decodes, and then that of the prefill pool if it was pasted.
    pub commands: Vec<Command>,
    /// Its scenario pins the deployment, with the engine's own value for each flag left out.
    pub question: Question,
    pub deployment: Deployment,
    /// The workers that the first command starts at once.
    pub replicas: u32,
    /// The largest batch of a rank that has a CUDA graph.
    pub graph_requests: Option<u32>,
    /// What had to be assumed.
    pub notes: Vec<String>,
    pub(super) given: Scenario,
    /// The paths that each command's settings were read from.
    pub(super) understood: Vec<BTreeSet<&'static str>>,
}

fn deployment_keys() -> impl Iterator<Item = &'static Key> {
    let names = DEPLOYMENT
        .iter()
        .map(|(name, _)| *name)
        .chain(["max_context"]);
    names.filter(|name| *name != "gpu").filter_map(Key::find)
}

/// The scenario with every key of a deployment cleared, but for its GPU and those that are `kept`.
pub fn without_deployment(scenario: &Scenario, kept: &[&str]) -> Scenario {
    let mut scenario = scenario.clone();
    for key in deployment_keys().filter(|key| !kept.contains(&key.name)) {
        key.clear(&mut scenario);
    }
    scenario
}

pub(super) fn deploy(scenario: &Scenario, library: &Library) -> Result<(Question, Deployment)> {
    let question = Question::resolve(scenario, library)?;
    let (deployment, _) = question.pinned()?;
    Ok((question, deployment))
}

/// The one command that a pool's workers share, counted once for each of them.
fn pool(commands: &[Command], roles: &[Role]) -> Result<Option<Command>> {
    let mut members = Vec::new();
    for settings in commands.iter().map(Settings::of) {
        if roles.contains(&settings.role()?) {
            members.push(settings);
        }
    }
    if !members.iter().all(Settings::is_follower) {
        members.retain(|settings| !settings.is_follower());
    }
    let Some(first) = members.first() else {
        return Ok(None);
    };
    let shared = first.command.engine.flags.settings.keys();
    let own = [Setting::NodeRank, Setting::Host, Setting::Port];
    for &setting in shared.filter(|setting| !own.contains(setting)) {
        if let Some(other) = members
            .iter()
            .find(|other| other.peek(setting) != first.peek(setting))
        {
            let named = if first.peek(setting).is_some() {
                first
            } else {
                other
            };
            return Err(named.fault(
                setting,
                "differs between two workers of one pool; review one kind of worker at a time",
            ));
        }
    }
    let copies = members.iter().map(|settings| settings.command.copies);
    Ok(Some(Command {
        copies: copies.fold(0, u32::saturating_add),
        ..first.command.clone()
    }))
}

/// The keys that are being read off the commands.
pub(super) struct Keys<'a> {
    pub scenario: Scenario,
    pub notes: Vec<String>,
    pub library: &'a Library,
    pub decode: &'a Settings<'a>,
    /// The command that prefills, which may be the same one. None if it was not pasted.
    pub prefill: Option<&'a Settings<'a>>,
}

impl Reading {
    /// `given` has the GPU and the traffic. Its keys of a deployment must agree with the commands.
    pub fn of(pasted: &Pasted, given: &Scenario, library: &Library) -> Result<Self> {
        let no_decode =
            || Error::input("the command is a prefill worker's; add that of a decode worker");
        let decode =
            pool(&pasted.commands, &[Role::Aggregated, Role::Decode])?.ok_or_else(no_decode)?;
        let commands = Vec::from_iter(
            [decode]
                .into_iter()
                .chain(pool(&pasted.commands, &[Role::Prefill])?),
        );
        let settings = Vec::from_iter(commands.iter().map(Settings::of));
        let is_split = settings[settings.len() - 1].role()? != Role::Aggregated
            || given.prefill_key().is_some()
            || given.serving == [Serving::Disaggregated];
        let mut kept = [BESIDE_COMMANDS, OF_THE_CHECKPOINT].concat();
        let lacks_prefill = is_split && settings.len() == 1;
        if lacks_prefill {
            kept.extend(OF_PREFILL);
        }
        let mut keys = Keys {
            scenario: without_deployment(given, &kept),
            notes: pasted.notes.clone(),
            library,
            decode: &settings[0],
            prefill: settings.last().filter(|_| !lacks_prefill),
        };
        keys.scenario.engine = vec![commands[0].engine.name.clone()];
        keys.scenario.engine_version = given.engine_version.clone().or(pasted.version.clone());
        keys.set("router", pasted.router.filter(|_| !given.is_set("router")))?;
        if !given.gives_load() {
            keys.scenario.concurrency = vec![1];
        }
        let replicas = keys.read(is_split)?;
        let graph_requests = defaults::fill(&mut keys)?;
        let (question, deployment) = deploy(&keys.scenario, library)?;
        check_agreement(given, &question.scenario, &deployment)?;
        Ok(Self {
            question,
            deployment,
            replicas,
            graph_requests,
            notes: keys.notes,
            given: given.clone(),
            understood: settings.iter().map(Settings::understood).collect(),
            commands: commands.clone(),
        })
    }
}

impl Keys<'_> {
    pub fn set(&mut self, key: &str, value: Option<impl ToString>) -> Result<()> {
        let set = value.map(|value| self.scenario.set(key, &value.to_string()));
        set.unwrap_or(Ok(()))
            .map_err(|error| error.at("in the command"))
    }

    /// Sets what the flags say outright. Returns the workers that one command starts.
    fn read(&mut self, is_split: bool) -> Result<u32> {
        let (decode, engine) = (self.decode, self.decode.command.engine);
        decode.role()?;
        let model = self.read_model()?;
        let has_experts = model.moe().is_some();
        let (layout, replicas) = decode.layout(has_experts, &*model)?;
        self.set_layout("", layout)?;
        self.set(
            "serving",
            Some(if is_split {
                Serving::Disaggregated
            } else {
                Serving::Aggregated
            }),
        )?;
        match self.prefill.filter(|_| is_split) {
            Some(prefill) => {
                let (layout, replicas) = prefill.layout(has_experts, &*model)?;
                self.set_layout("prefill_", layout)?;
                if self.scenario.prefill_workers.is_empty() {
                    self.set(
                        "prefill_workers",
                        Some(replicas.saturating_mul(prefill.command.copies)),
                    )?;
                }
                self.set("prefill_max_running", prefill.count(Setting::MaxRunning)?)?;
                self.notes.push(
                    "A prefill worker's memory is predicted under inferplan's own settings.".into(),
                );
                for setting in [
                    Setting::Model,
                    Setting::MemoryFraction,
                    Setting::StateSlots,
                    Setting::MaxContext,
                ] {
                    prefill.accept(setting);
                }
            }
            None if is_split && self.scenario.prefill_key().is_none() => {
                self.set_layout("prefill_", layout)?;
                self.notes.push("This is a decode worker, so one prefill worker of its layout is assumed. Add the prefill worker's command, or give `prefill_tp` and its like.".into());
            }
            None => {}
        }
        self.count_workers(layout, replicas)?;

        self.set("kv", decode.word(Setting::Kv)?)?;
        self.set(
            "state_dtype",
            decode
                .word(Setting::StateDtype)?
                .filter(|_| model.traits().has(BlockTrait::Recurrent)),
        )?;
        self.set(
            "attention_kernel",
            kernel(decode, Setting::AttentionKernel, &engine.attention)?,
        )?;
        self.set(
            "moe_kernel",
            kernel(decode, Setting::MoeKernel, &engine.moe)?.filter(|_| has_experts),
        )?;
        self.set("max_running", decode.count(Setting::MaxRunning)?)?;
        self.set("memory_fraction", decode.number(Setting::MemoryFraction)?)?;
        self.set("stream_interval", decode.count(Setting::StreamInterval)?)?;
        self.set("recv_interval", decode.count(Setting::RecvInterval)?)?;
        self.set(
            "trust_remote_code",
            decode.switch(Setting::TrustRemoteCode)?,
        )?;
        let context = decode.count(Setting::MaxContext)?;
        if context > Some(model.max_context) {
            decode.reject(Setting::MaxContext);
            self.notes.push(format!(
                "The command's context is above the model's {} tokens, which are taken. If it scales RoPE, give `model` a config.json that does too.",
                crate::text::grouped(model.max_context)
            ));
        }
        self.set(
            "max_context",
            context.map(|tokens| tokens.min(model.max_context)),
        )?;
        if let Some(prefill) = self.prefill {
            self.set("max_batch_tokens", prefill.count(Setting::MaxBatchTokens)?)?;
            // That turns chunked prefill off, where other limits take it to mean the default.
            if prefill.peek(Setting::MaxBatchTokens).as_deref() == Some("-1") {
                prefill.reject(Setting::MaxBatchTokens);
            }
        }
        self.read_speculation(&model)?;
        Ok(replicas)
    }

    fn set_layout(&mut self, prefix: &str, Layout { tp, dp, pp, ep }: Layout) -> Result<()> {
        let degrees = [("tp", tp), ("dp", dp), ("pp", pp), ("ep", ep)];
        (degrees.into_iter())
            .try_for_each(|(key, degree)| self.set(&format!("{prefix}{key}"), Some(degree)))
    }

    /// As given, or as many as fill `gpus`, or else those that the text starts.
    fn count_workers(&mut self, layout: Layout, replicas: u32) -> Result<()> {
        if let Some(workers) = self.scenario.workers.first() {
            return match workers.is_multiple_of(replicas) {
                true => Ok(()),
                false => Err(Error::input(format!(
                    "`workers` is {workers}, but each use of the command starts {replicas}"
                ))),
            };
        }
        let mut copies = self.decode.command.copies;
        let fitting = self.scenario.gpus.unwrap_or(0) / layout.gpus().saturating_mul(replicas);
        if fitting > copies && self.scenario.serving == [Serving::Aggregated] {
            copies = fitting;
            self.notes.push(format!("{copies} copies of the command fill `gpus`, so that many are taken to run; `workers` gives another number."));
        }
        self.set("workers", Some(copies.saturating_mul(replicas)))
    }
}

/// A kernel that the profile does not know is not modelled.
fn kernel(settings: &Settings, setting: Setting, kernels: &Kernels) -> Result<Option<String>> {
    let Some(word) = settings.word(setting)? else {
        return Ok(None);
    };
    let known = kernels
        .names()
        .find(|name| name.eq_ignore_ascii_case(&word));
    if known.is_none() {
        settings.reject(setting);
    }
    Ok(known.map(str::to_owned))
}

/// A key that the commands contradict would otherwise be ignored.
fn check_agreement(given: &Scenario, read: &Scenario, deployment: &Deployment) -> Result<()> {
    let mut row = Row::new();
    fill(&mut row, DEPLOYMENT, Some(deployment));
    for key in deployment_keys() {
        let mut own = key.spelled(read);
        own.extend(
            row.get(key.name)
                .filter(|value| !value.is_null())
                .map(typed),
        );
        for value in key.spelled(given) {
            let value = match key.name {
                "engine" => Engine::releases(&value)?[0].name.clone(),
                _ => value,
            };
            if !own.iter().any(|own| is_same(own, &value)) {
                return Err(Error::input(format!(
                    "`{}` is {}, but the command gives {}; leave the key out, or edit the command",
                    key.name,
                    crate::files::excerpt(&value),
                    own.first().map_or("none", String::as_str)
                )));
            }
        }
    }
    Ok(())
}
