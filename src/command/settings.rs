//! A command's flags as the settings that every engine has.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::Command;
use super::arguments::{is_same, spell_name, typed};
use super::shell::MARK;
use crate::deployment::{Layout, Role};
use crate::engine::{Facts, Setting};
use crate::error::{Error, Result};

/// Remembers which flags it has understood.
pub struct Settings<'a> {
    pub command: &'a Command,
    understood: RefCell<BTreeSet<&'static str>>,
}

/// A count as the engines take it: `32k` is 32,000 and `32K` is 32,768.
fn whole(text: &str) -> Option<u32> {
    let units = [
        ('k', 1e3),
        ('m', 1e6),
        ('K', 1024.0),
        ('M', 1024.0 * 1024.0),
    ];
    let scaled = units
        .iter()
        .find_map(|(unit, size)| Some((text.strip_suffix(*unit)?, *size)));
    let (digits, size) = scaled.unwrap_or((text, 1.0));
    let number = digits.replace('_', "").parse::<f64>().ok()? * size;
    ((number - f64::from(number.round() as u32)).abs() < 1e-6).then_some(number.round() as u32)
}

impl<'a> Settings<'a> {
    pub fn of(command: &'a Command) -> Self {
        Self {
            command,
            understood: RefCell::default(),
        }
    }

    pub fn understood(&self) -> BTreeSet<&'static str> {
        self.understood.borrow().clone()
    }

    /// The path that gives a setting, and its value as typed.
    fn given(&self, setting: Setting) -> Option<(&'static str, String)> {
        let source = self.command.engine.flags.settings.get(&setting)?;
        source.from.iter().find_map(|signed| {
            let path = signed.trim_start_matches('!');
            let value = match self.command.arguments.at(path)? {
                Json::Null => return None,
                Json::Array(values) => typed(values.first()?),
                value if path != signed => (*value != true).to_string(),
                value => typed(value),
            };
            Some((path, value))
        })
    }

    /// An error about the flag that gives a setting. It quotes no value.
    pub fn fault(&self, setting: Setting, cause: impl std::fmt::Display) -> Error {
        let path = self.given(setting).map_or("", |(path, _)| path);
        Error::input(cause).at(spell_name(&Vec::from_iter(path.split('.'))))
    }

    /// The value as typed, without counting as understood. None if it is a variable.
    pub fn peek(&self, setting: Setting) -> Option<String> {
        let (_, value) = self.given(setting)?;
        Some(value).filter(|value| !value.contains(MARK))
    }

    /// Counts a setting's flags as understood. Those that the first one overrides do nothing.
    pub fn accept(&self, setting: Setting) {
        let flags = &self.command.engine.flags;
        if flags
            .settings
            .get(&setting)
            .is_some_and(|source| !source.in_part)
        {
            self.understood.borrow_mut().extend(flags.paths(setting));
        }
    }

    /// Lists a setting's flags as not modelled after all.
    pub fn reject(&self, setting: Setting) {
        let flags = &self.command.engine.flags;
        (self.understood.borrow_mut()).retain(|path| flags.paths(setting).all(|own| own != *path));
    }

    /// In our words. None if it is left to the engine, or is not modelled.
    pub fn word(&self, setting: Setting) -> Result<Option<String>> {
        let flags = &self.command.engine.flags;
        for (flag, _) in flags.paths(setting).filter_map(|path| path.split_once('.')) {
            if self.command.arguments.at(flag).is_some_and(Json::is_string) {
                return Err(Error::input(format!("--{flag}: is not valid JSON")));
            }
        }
        let Some((_, value)) = self.given(setting) else {
            return Ok(None);
        };
        if value.contains(MARK) {
            return Err(self.fault(
                setting,
                "its value is a variable, or looks like a secret; write the value in its place",
            ));
        }
        let word = match value.as_str() {
            "auto" | "AUTO" | "-1" if flags.settings[&setting].words.is_empty() => Some(""),
            value => flags.settings[&setting].translate(value),
        };
        if word.is_some() {
            self.accept(setting);
        }
        Ok(word.filter(|word| !word.is_empty()).map(str::to_owned))
    }

    pub fn count(&self, setting: Setting) -> Result<Option<u32>> {
        let count =
            |word: String| whole(&word).ok_or_else(|| self.fault(setting, "needs a whole number"));
        self.word(setting)?.map(count).transpose()
    }

    pub fn number(&self, setting: Setting) -> Result<Option<f64>> {
        let number = |word: String| {
            word.parse()
                .ok()
                .filter(|number: &f64| number.is_finite() && *number >= 0.0)
                .ok_or_else(|| self.fault(setting, "needs a number"))
        };
        self.word(setting)?.map(number).transpose()
    }

    pub fn switch(&self, setting: Setting) -> Result<Option<bool>> {
        Ok(self.word(setting)?.map(|word| is_same(&word, "true")))
    }

    /// The engine's own default, where its profile lists one.
    pub fn default(&self, setting: Setting, facts: &impl Facts) -> Option<&'static str> {
        let source = self.command.engine.flags.settings.get(&setting)?;
        source.default(facts)
    }

    pub fn role(&self) -> Result<Role> {
        Ok(match self.word(Setting::Role)?.as_deref() {
            Some("prefill") => Role::Prefill,
            Some("decode") => Role::Decode,
            _ if self.peek(Setting::HandsOver).is_none() => Role::Aggregated,
            _ if self.switch(Setting::NoOverlap)? == Some(true) => Role::Prefill,
            _ => Role::Decode,
        })
    }

    pub fn is_follower(&self) -> bool {
        let rank = self.peek(Setting::NodeRank);
        rank.is_some_and(|rank| rank != "0" && rank != "false")
    }

    /// The layout of a worker, and how many such workers the command starts.
    pub fn layout(&self, has_experts: bool, facts: &impl Facts) -> Result<(Layout, u32)> {
        let degree = |setting| match self.count(setting)? {
            Some(count) if count == 0 || count > crate::limits::GPUS => {
                Err(self.fault(setting, "must be from 1 to 1,000,000"))
            }
            count => Ok(count),
        };
        let (stage, mut replicas) = (degree(Setting::StageGpus)?, degree(Setting::DataParallel)?);
        let by_default = self.default(Setting::AttentionDp, facts).is_some();
        let counts_ranks =
            (self.command.engine.flags.settings).contains_key(&Setting::DataParallel);
        let dp = match (
            degree(Setting::AttentionRanks)?,
            self.switch(Setting::AttentionDp)?.unwrap_or(by_default),
        ) {
            (Some(ranks), _) => ranks,
            (None, true) if counts_ranks => replicas.take().unwrap_or(1),
            (None, true) => stage.unwrap_or(1),
            (None, false) => 1,
        };
        let tp = match degree(Setting::Tp)? {
            Some(tp) => tp,
            None if self
                .command
                .engine
                .flags
                .settings
                .contains_key(&Setting::Tp) =>
            {
                1
            }
            None if stage.unwrap_or(1).is_multiple_of(dp) => stage.unwrap_or(1) / dp,
            None => {
                return Err(Error::input(format!(
                    "{dp} attention-DP ranks do not divide the {} GPUs of a stage",
                    stage.unwrap_or(1)
                )));
            }
        };
        let (pp, ep) = (
            degree(Setting::Pp)?.unwrap_or(1),
            degree(Setting::Ep)?.unwrap_or(1),
        );
        let ep = match self.switch(Setting::WholeExperts)? {
            _ if !has_experts => 1,
            Some(true) => tp.saturating_mul(dp),
            _ => ep,
        };
        Ok((Layout { tp, dp, pp, ep }, replicas.unwrap_or(1)))
    }
}
