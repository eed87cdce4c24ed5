//! The models, GPUs, engines, kernels, files and prices that a scenario's cells name.

use std::path::Path;
use std::sync::Arc;

use super::Library;
use crate::error::{Error, Result};
use crate::hardware::Gpu;
use crate::model::Block;
use crate::scenario::{Key, RankBy, Scenario, Task, refuse_if};
use crate::units::UsdPerHour;

impl Scenario {
    /// All that can be refused before any cell is searched. Returns warnings.
    pub(crate) fn check_for(&self, task: Task, library: &Library) -> Result<Vec<String>> {
        self.check_keys(task)?;
        let mut warnings = self.check_names(library)?;
        self.check_complete(task)?;
        self.check_useful(task)?;
        self.check_rows()?;
        warnings.extend(self.check_prices(task, library)?);
        for axis in self
            .vary
            .iter()
            .filter(|axis| axis.key != "price" && self.is_set(axis.key))
        {
            warnings.push(format!(
                "`{}` is varied, so its own value is not used",
                axis.key
            ));
        }
        let simulates = ["requests", "request_rate", "trace", "percentile", "method"];
        if self.gives("seed") && !simulates.iter().any(|key| self.gives(key)) {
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

    /// Loads everything that any cell names, so that a misspelling is bad input and not a blank cell.
    fn check_names(&self, library: &Library) -> Result<Vec<String>> {
        let mut has_state = false;
        for name in self.values_in_cells("model") {
            let model = library.model(&name)?;
            has_state |= model
                .blocks()
                .any(|(block, _)| matches!(block, Block::Gdn(_)));
        }
        let gpus = self.gpus_in_cells(library)?;
        self.check_kernels(library)?;
        for path in self.values_in_cells("trace") {
            library.trace(Path::new(&path))?;
        }
        let predictor = library.predictor(self)?;
        let tables = predictor.tables();
        let mut warnings = tables.warnings().to_vec();
        warnings.extend(gpus.iter().filter_map(|gpu| gpu.unit_warning()));
        warnings.extend(tables.unused_devices(&gpus).map(|device| {
            format!(
                "the given tables for `{device}` are not used: no GPU here has that name or alias"
            )
        }));
        let versions = self.values_in_cells("engine_version").into_iter();
        warnings.extend(
            versions
                .filter(|version| !tables.has_version(version))
                .map(|version| {
                    format!(
                        "no kernel table is of version {version}, so the default version's serve"
                    )
                }),
        );
        for axis in ["tables", "calibration"]
            .map(|key| self.axis(key))
            .into_iter()
            .flatten()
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
        let shortest = self
            .input_tokens
            .zip(self.length_floor)
            .map(|(most, floor)| f64::from(most) * floor);
        if shortest
            .zip(self.shared_prefix_tokens)
            .is_some_and(|(least, shared)| least < shared.into())
        {
            warnings.push(
                "some prompts are shorter than `shared_prefix_tokens`, and count as wholly cached"
                    .into(),
            );
        }
        warnings.dedup();
        Ok(warnings)
    }

    /// A kernel must be one that some engine of the question has.
    fn check_kernels(&self, library: &Library) -> Result<()> {
        let engines = match self.values_in_cells("engine").as_slice() {
            [] => library.all_engines()?,
            names => names
                .iter()
                .map(|name| library.engine(name))
                .collect::<Result<_>>()?,
        };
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

    fn gpus_in_cells(&self, library: &Library) -> Result<Vec<Arc<Gpu>>> {
        let names = self.values_in_cells("gpu");
        names.iter().map(|name| library.gpu(name, &[])).collect()
    }

    fn check_prices(&self, task: Task, library: &Library) -> Result<Vec<String>> {
        let by_cost = self
            .values_in_cells("rank_by")
            .iter()
            .any(|word| word == RankBy::Cost.name());
        refuse_if(
            by_cost && !self.gives("price"),
            "ranking by cost needs `price`, such as h100=2.50",
        )?;
        if let Some(axis) = self.axis("price") {
            let base = Self {
                vary: self
                    .vary
                    .iter()
                    .filter(|other| matches!(other.key, "gpu" | "rank_by"))
                    .cloned()
                    .collect(),
                ..self.clone()
            };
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
        let mut unpriced = gpus.iter().filter(|gpu| self.price_of(gpu).is_none());
        let lacks = |gpu: &Arc<Gpu>| format!("`price` has none for {}", gpu.name);
        if !by_cost && task != Task::Plan {
            return Ok(unpriced
                .map(|gpu| lacks(gpu) + ", so its costs are blank")
                .collect());
        }
        match unpriced.next() {
            Some(gpu) => Err(Error::input(
                lacks(gpu) + ", so it cannot be ranked by cost",
            )),
            None => Ok(Vec::new()),
        }
    }
}

fn is_called(gpu: &Gpu, name: &str) -> bool {
    gpu.answers_to(name) || Path::new(&gpu.source).ends_with(name)
}
