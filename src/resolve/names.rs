//! The models, GPUs, engines, kernels, files and prices that a scenario's cells name.

use std::path::Path;
use std::sync::Arc;

use super::{Library, engines};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::hardware::Gpu;
use crate::model::{BlockTrait, Endpoint};
use crate::scenario::{Key, RankBy, Scenario, Task, refuse_if};
use crate::serving::Trace;
use crate::tables::Tables;
use crate::units::UsdPerHour;

impl Scenario {
    /// All that can be refused before any cell is searched. Returns warnings.
    pub(crate) fn check_for(&self, task: Task, library: &Library) -> Result<Vec<String>> {
        self.check_keys(task)?;
        let mut warnings = self.check_names(library)?;
        self.check_complete(task, self.pools() || self.models_pool(library)?)?;
        self.check_useful(task)?;
        self.check_rows()?;
        warnings.extend(self.check_prices(task, library)?);
        for key in self.vary.iter().map(|axis| axis.key) {
            if key != "price" && self.is_set(key) {
                warnings.push(format!("`{key}` is varied, so its own value is not used"));
            }
        }
        warnings.extend(self.keys_that_classes_replace());
        warnings.extend(self.short_pause_warning());
        let simulates = [
            "class",
            "requests",
            "request_rate",
            "trace",
            "percentile",
            "method",
        ];
        // A search checks its first row against the targets by simulation.
        let is_checked =
            task != Task::Estimate && ["ttft", "tpot", "e2e"].iter().any(|key| self.gives(key));
        if self.gives("seed") && !is_checked && !simulates.iter().any(|key| self.gives(key)) {
            warnings
                .push("`seed` changes nothing here: the steady-state solver has no noise".into());
        }
        Ok(warnings)
    }

    pub(super) fn price_of(&self, gpu: &Gpu) -> Option<UsdPerHour> {
        let price = self.price.iter().find(|(name, _)| is_called(gpu, name));
        price.map(|(_, usd)| *usd)
    }

    /// Each value that the key takes in any cell.
    fn values_in_cells(&self, key: &str) -> Vec<String> {
        match self.axis(key) {
            Some(axis) => axis.values.clone(),
            None => Key::find(key)
                .map(|key| key.spelled(self))
                .unwrap_or_default(),
        }
    }

    /// Whether `endpoint` is left to the models, and each of them embeds or reranks.
    fn models_pool(&self, library: &Library) -> Result<bool> {
        let mut all = !self.gives("endpoint");
        for name in self.values_in_cells("model") {
            all &= library.model_in(self, &name)?.endpoint != Endpoint::Completions;
        }
        Ok(all)
    }

    /// Loads everything that any cell names, so that a misspelling is bad input and not a blank cell.
    fn check_names(&self, library: &Library) -> Result<Vec<String>> {
        let (mut has_state, mut warnings) = (false, Vec::new());
        for name in self.values_in_cells("model") {
            let model = library.model_in(self, &name)?;
            warnings.extend(model.like_warnings());
            if self.like.is_some() && model.like.is_none() {
                warnings.push("`like` changes nothing here: the model is of that family".into());
            }
            if let Some(asked) = self.endpoint
                && ![asked, Endpoint::Completions].contains(&model.endpoint)
            {
                warnings.push(format!(
                    "{} is made for the {} `endpoint`, so it may not serve {asked}",
                    model.name, model.endpoint
                ));
            }
            has_state |= model.traits().has(BlockTrait::Recurrent);
        }
        let gpus = self.gpus_in_cells(library)?;
        self.check_kernels()?;
        let predictor = library.predictor(self)?;
        let tables = predictor.tables();
        warnings.extend_from_slice(tables.warnings());
        warnings.extend(gpus.iter().filter_map(|gpu| gpu.unit_warning()));
        warnings.extend(tables.unused_devices(&gpus).map(|device| {
            format!(
                "the given tables for `{device}` are not used: no GPU here has that name or alias"
            )
        }));
        warnings.extend(self.check_versions(tables)?);
        for trace in self.traces_in_cells(library)? {
            warnings.extend(trace.doubts());
        }
        for axis in self
            .axis("tables")
            .into_iter()
            .chain(self.axis("calibration"))
        {
            let mut cell = self.clone();
            for value in &axis.values {
                cell.set_varied(axis, value)?;
                warnings.extend_from_slice(library.predictor(&cell)?.tables().warnings());
            }
        }
        if self.gives("state_dtype") && !has_state {
            warnings.push(
                "`state_dtype` changes nothing here: the model has no recurrent state".into(),
            );
        }
        if let (Some(longest), Some(floor), Some(shared)) = (
            self.input_tokens,
            self.length_floor,
            self.shared_prefix_tokens,
        ) && f64::from(longest) * floor < f64::from(shared)
        {
            warnings.push(
                "some prompts are shorter than `shared_prefix_tokens`, and count as wholly cached"
                    .into(),
            );
        }
        if self.output_tokens == Some(1) && self.gives("tpot") {
            warnings.push("`tpot` changes nothing here: an answer of one token has no TPOT".into());
        }
        warnings.dedup();
        Ok(warnings)
    }

    /// Warns of each version that is no described release, or is not that of every engine.
    fn check_versions(&self, tables: &Tables) -> Result<Vec<String>> {
        let named = engines::named(&self.values_in_cells("engine"))?;
        let mut warnings = Vec::new();
        for version in self.values_in_cells("engine_version") {
            if engines::is_latest(&version) {
                continue;
            }
            let is_meant = |releases: &&engines::Releases| {
                named.len() == 1 || engines::knows(releases, &version, tables)
            };
            let meant = Vec::from_iter(named.iter().filter(is_meant));
            if meant.is_empty() {
                warnings.push(format!("`engine_version` {version} is not known for any of the engines, so their newest releases are planned; give one `engine` with it"));
            }
            for releases in meant {
                if releases.iter().any(|each| each.is_version(&version)) {
                    continue;
                }
                let Engine { name, title, .. } = &releases[0];
                let described =
                    Vec::from_iter(releases.iter().map(|each| &*each.version)).join(", ");
                let taken = match releases[0].distance_to(&version) {
                    Some(_) => "the nearest",
                    None => "the oldest that serves the model",
                };
                let whose = if tables.has_version(name, &version) {
                    "its own"
                } else {
                    "another version's"
                };
                warnings.push(format!("{title} {version} is not a described release ({described}), so it takes the rules and flags of {taken}, and {whose} kernel tables"));
            }
        }
        Ok(warnings)
    }

    /// A kernel must be one that some engine of the question has.
    fn check_kernels(&self) -> Result<()> {
        let engines = engines::named(&self.values_in_cells("engine"))?;
        let engines = Vec::from_iter(engines.into_iter().flatten());
        let attention = Vec::from_iter(engines.iter().flat_map(|engine| engine.attention.names()));
        let moe = Vec::from_iter(engines.iter().flat_map(|engine| engine.moe.names()));
        for (key, known) in [("attention_kernel", attention), ("moe_kernel", moe)] {
            for name in self.values_in_cells(key) {
                if !known.iter().any(|known| known.eq_ignore_ascii_case(&name)) {
                    return Err(Error::unknown(key, &name, &known));
                }
            }
        }
        Ok(())
    }

    /// Each trace that a cell reads, in each way that it is read.
    pub(crate) fn traces_in_cells(&self, library: &Library) -> Result<Vec<Arc<Trace>>> {
        let mut cells = vec![self.clone()];
        for axis in self
            .vary
            .iter()
            .filter(|axis| axis.key.starts_with("trace"))
        {
            let mut varied = Vec::new();
            for cell in &cells {
                for value in &axis.values {
                    varied.push_mut(cell.clone()).set_varied(axis, value)?;
                }
            }
            cells = varied;
        }
        let sources = cells.iter().filter_map(Self::trace_source);
        sources.map(|source| library.trace(&source)).collect()
    }

    fn gpus_in_cells(&self, library: &Library) -> Result<Vec<Arc<Gpu>>> {
        let mut names = self.values_in_cells("gpu");
        if names.is_empty() {
            names.extend(self.gpus_by_type.iter().map(|(name, _)| name.clone()));
        }
        for name in self.values_in_cells("prefill_gpu") {
            names.extend((!names.contains(&name)).then_some(name));
        }
        names.iter().map(|name| library.gpu(name, &[])).collect()
    }

    fn check_prices(&self, task: Task, library: &Library) -> Result<Vec<String>> {
        let rankings = self.values_in_cells("rank_by");
        let by_cost = rankings.iter().any(|word| word == RankBy::Cost.name());
        refuse_if(
            by_cost && !self.gives("price"),
            "ranking by cost needs `price`, such as h100=2.50",
        )?;
        if let Some(axis) = self.axis("price") {
            let mut base = self.clone();
            base.vary
                .retain(|other| matches!(other.key, "gpu" | "prefill_gpu" | "rank_by"));
            for value in &axis.values {
                let mut cell = base.clone();
                cell.set_varied(axis, value)?;
                cell.check_prices(task, library)?;
            }
            return Ok(Vec::new());
        }
        if self.price.is_empty() {
            return Ok(Vec::new());
        }
        let gpus = self.gpus_in_cells(library)?;
        let mut priced: Vec<&str> = Vec::new();
        for (name, _) in &self.price {
            let gpu = match gpus.iter().find(|gpu| is_called(gpu, name)) {
                Some(gpu) => gpu,
                None => Gpu::named(name).map_err(|error| error.at("`price`"))?,
            };
            if priced.contains(&gpu.source.as_str()) {
                return Err(Error::input(format!(
                    "`price`: {} has two prices",
                    gpu.name
                )));
            }
            priced.push(&gpu.source);
        }
        let mut warnings = Vec::new();
        for gpu in gpus.iter().filter(|gpu| self.price_of(gpu).is_none()) {
            let lacks = format!("`price` has none for {}", gpu.name);
            if by_cost || task == Task::Plan {
                return Err(Error::input(lacks + ", so it cannot be ranked by cost"));
            }
            warnings.push(lacks + ", so its costs are blank");
        }
        Ok(warnings)
    }
}

pub(super) fn is_called(gpu: &Gpu, name: &str) -> bool {
    gpu.answers_to(name) || Path::new(&gpu.source).ends_with(name)
}
