//! Keys checked against each other and against the command, so that none is silently ignored.

use super::value::Kind;
use super::{Scenario, Task, keys};
use crate::deployment::{Pins, Role, Serving};
use crate::error::{Error, Result};
use crate::limits;
use crate::serving::Method;
use crate::text::{grouped, significant};

pub(crate) const REPLACED_BY_TRACE: &[&str] = &[
    "input_tokens",
    "output_tokens",
    "length_floor",
    "shared_prefix_tokens",
    "prefix_groups",
    "turns",
    "turn_tokens",
    "think_time",
    "burstiness",
];

pub(crate) fn missing(key: &str) -> Error {
    let flag = key.replace('_', "-");
    Error::input(format!(
        "`{key}` is missing; give --{flag}, or set it in a scenario file"
    ))
}

pub(crate) fn refuse_if(fault: bool, cause: &str) -> Result<()> {
    if fault {
        Err(Error::input(cause))
    } else {
        Ok(())
    }
}

impl Scenario {
    /// What the keys of a worker's pool are narrowed to.
    pub(crate) fn pins(&self, role: Role) -> Pins<'_> {
        match role {
            Role::Aggregated | Role::Decode => Pins {
                tp: &self.tp,
                dp: &self.dp,
                pp: &self.pp,
                ep: &self.ep,
                workers: &self.workers,
            },
            Role::Prefill => Pins {
                tp: &self.prefill_tp,
                dp: &self.prefill_dp,
                pp: &self.prefill_pp,
                ep: &self.prefill_ep,
                workers: &self.prefill_workers,
            },
        }
    }

    /// The first key of the prefill pool that has a value.
    pub(crate) fn prefill_key(&self) -> Option<String> {
        if !self.prefill_gpu.is_empty() {
            return Some("prefill_gpu".into());
        }
        let mut keys = self.pins(Role::Prefill).by_name().into_iter();
        let key = keys
            .find(|(_, values)| !values.is_empty())
            .map(|(key, _)| key);
        let key = key.or(self.prefill_max_running.map(|_| "max_running"))?;
        Some(format!("prefill_{key}"))
    }

    /// Whether the key has a value, or takes its values from an axis.
    pub(crate) fn gives(&self, key: &str) -> bool {
        self.is_set(key) || self.axis(key).is_some()
    }

    /// The checks that hold for every question, and so for each cell of a sweep.
    pub(crate) fn check_values(&self) -> Result<()> {
        if self.trace.is_some()
            && let Some(key) = REPLACED_BY_TRACE.iter().find(|key| self.is_set(key))
        {
            return Err(Error::input(format!(
                "`{key}` cannot go with `trace`, which brings its own lengths and arrivals"
            )));
        }
        if self.serving == [Serving::Aggregated]
            && let Some(key) = self.prefill_key()
        {
            return Err(Error::input(format!(
                "`{key}` cannot go with aggregated `serving`, which has no prefill workers"
            )));
        }
        refuse_if(
            !self.concurrency.is_empty() && !self.request_rate.is_empty(),
            "`concurrency` and `request_rate` both give the load; keep one",
        )?;
        refuse_if(
            self.input_tokens.is_some() && self.shared_prefix_tokens > self.input_tokens,
            "`shared_prefix_tokens` is more than `input_tokens`, which includes it",
        )?;
        refuse_if(
            self.accept_rate.is_none() && self.draft_tokens.iter().any(|drafted| *drafted > 0),
            "`draft_tokens` needs `accept_rate`, the chance that each next draft token is accepted; `typical` takes the model's own",
        )?;
        refuse_if(
            self.method == Some(Method::Steady) && self.targets.percentile.is_some(),
            "`percentile` needs the simulation; `method` steady knows only means",
        )?;
        refuse_if(
            self.tables_as_given && self.tables.is_empty(),
            "`tables_as_given` needs `tables`; the built-in ones are always corrected",
        )?;
        self.check_prompts()?;
        self.check_classes()?;
        self.check_size()
    }

    fn check_size(&self) -> Result<()> {
        let (decode, prefill) = (self.pins(Role::Decode), self.pins(Role::Prefill));
        if decode.combinations().max(prefill.combinations()) > limits::LISTED_LAYOUTS {
            return Err(Error::input(format!(
                "the lists for tp, dp, pp and ep make more layouts than the limit of {}; leave a key out to search it",
                grouped(limits::LISTED_LAYOUTS as f64)
            )));
        }
        let gpus = decode.gpus(u32::max).max(prefill.gpus(u32::max));
        if gpus > f64::from(limits::GPUS) {
            return Err(Error::input(format!(
                "tp x dp x pp x workers is {} GPUs, above the limit of {}",
                grouped(gpus),
                grouped(limits::GPUS)
            )));
        }
        Ok(())
    }

    /// Refuses a key that means nothing to the command.
    pub(crate) fn check_keys(&self, task: Task) -> Result<()> {
        let foreign = keys().find(|key| !key.tasks.contains(&task) && self.gives(key.name));
        let (name, tasks) = match foreign {
            Some(key) => (key.name, key.tasks),
            None if self.vary.is_empty() || Task::VARYING.contains(&task) => return Ok(()),
            None => (super::VARY, Task::VARYING),
        };
        let takers = Vec::from_iter(tasks.iter().map(|task| task.name())).join(", ");
        Err(Error::input(format!(
            "`{name}` means nothing to `{task}`, only to {takers}; leave it out, or clear a file's value with --{}=",
            name.replace('_', "-")
        )))
    }

    /// With `pools`, requests ask for embeddings or scores, so they need no `output_tokens`.
    pub(crate) fn check_complete(&self, task: Task, pools: bool) -> Result<()> {
        let needed = [
            ("model", true),
            ("gpu", task != Task::Plan && self.gpus_by_type.is_empty()),
            ("gpus", matches!(task, Task::Recommend | Task::Sweep)),
            (
                "input_tokens",
                !self.gives("trace") && self.class.is_empty(),
            ),
            (
                "output_tokens",
                !pools && !self.gives("trace") && self.class.is_empty(),
            ),
        ];
        for (key, is_needed) in needed {
            if is_needed && !self.gives(key) {
                return Err(missing(key));
            }
        }
        refuse_if(
            task == Task::Sweep && self.vary.is_empty(),
            "nothing is varied; give --vary KEY=A,B,C, or a `[vary]` table in a scenario file",
        )?;
        refuse_if(
            task == Task::Plan && !self.gives_load(),
            "the demand is missing; give --request-rate, --concurrency or --trace",
        )
    }

    pub(crate) fn check_rows(&self) -> Result<()> {
        let rows = self.cell_count() as f64 * f64::from(self.top.unwrap_or(1));
        if rows > limits::SWEEP_CELLS as f64 {
            return Err(Error::input(format!(
                "`top` in every cell makes up to {} rows, above the limit of {}",
                grouped(rows),
                grouped(limits::SWEEP_CELLS as f64)
            )));
        }
        Ok(())
    }

    /// People think of pauses in seconds, and one a thousand times too short buys far too many GPUs.
    pub(crate) fn short_pause_warning(&self) -> Option<String> {
        const KEY: &str = "think_time";
        const USUAL_LEAST_MS: f64 = 200.0;
        let own = self.think_time.map(|time| significant(time.ms(), 9));
        let varied = self.axis(KEY).into_iter().flat_map(|axis| &axis.values);
        let varied = varied.filter_map(|text| Kind::Pause.quantity(text).ok());
        let of_classes = self.class.iter().filter_map(|class| class.number(KEY));
        let mut pauses = own.into_iter().chain(varied).chain(of_classes);
        let ms = pauses.find(|&ms| 0.0 < ms && ms < USUAL_LEAST_MS)?;
        Some(format!(
            "`{KEY}` is only {ms} ms. A bare number is ms, so for seconds write {ms}s"
        ))
    }

    pub(crate) fn gives_load(&self) -> bool {
        self.gives("concurrency") || self.gives("request_rate") || self.gives("trace")
    }

    pub(crate) fn gives_target(&self) -> bool {
        ["ttft", "tpot", "e2e"]
            .iter()
            .any(|key| self.gives_for_a_class(key))
    }

    /// Whether the key is given for all requests, or for those of some class.
    pub(crate) fn gives_for_a_class(&self, key: &str) -> bool {
        self.gives(key) || self.class.iter().any(|class| class.gives(key))
    }

    pub(crate) fn check_useful(&self, task: Task) -> Result<()> {
        if let Some(key) = keys().find(|key| key.name.starts_with("trace_") && self.gives(key.name))
        {
            let cause = format!(
                "`{}` says how to read a `trace`, but there is none",
                key.name
            );
            refuse_if(!self.gives("trace"), &cause)?;
        }
        let searches_rate = task != Task::Estimate
            && self.gives_for_a_class("percentile")
            && !self.gives("concurrency");
        let is_poisson =
            self.axis("burstiness").is_none() && self.burstiness.is_none_or(|shape| shape == 1.0);
        refuse_if(
            !is_poisson && !self.gives("request_rate") && !searches_rate && !self.gives("trace"),
            "`burstiness` shapes open arrivals, so it needs `request_rate`, or a search under `percentile`",
        )?;
        refuse_if(
            self.gives("drafter") && !self.gives("accept_rate"),
            "`drafter` needs `accept_rate`, the chance that each next draft token is accepted",
        )?;
        refuse_if(
            self.gives("confidence") && !self.gives_target(),
            "`confidence` needs a target: `ttft`, `tpot` or `e2e`",
        )?;
        refuse_if(
            self.gives("concurrency") && self.gives("request_rate"),
            "`concurrency` and `request_rate` both give the load; keep one",
        )
    }
}
