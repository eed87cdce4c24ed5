//! Reads each quantiser's config into one rule: which module is stored how.

use super::fields::Fields;
use super::patterns::Patterns;
use crate::error::{Error, Result};
use crate::files::excerpt;
use crate::model::{CheckpointFormat, Int4Groups};
use crate::precision::Quant;

const EXCLUSION_KEYS: [&str; 4] = [
    "exclude_modules",
    "ignore",
    "ignored_layers",
    "modules_to_not_convert",
];

#[derive(Clone, Copy)]
pub struct Storage {
    pub quant: Quant,
    /// NVFP4 weights that are multiplied with BF16 activations.
    pub weight_only: bool,
}

impl From<Quant> for Storage {
    fn from(quant: Quant) -> Self {
        Self {
            quant,
            weight_only: false,
        }
    }
}

const WEIGHT_ONLY_NVFP4: Storage = Storage {
    quant: Quant::Nvfp4,
    weight_only: true,
};

pub struct Scheme {
    pub format: CheckpointFormat,
    pub int4_groups: Int4Groups,
    pub fp8_cache: bool,
    excluded: Patterns<()>,
    named: Patterns<Storage>,
    /// For a layer's matrices that are neither excluded nor named.
    others: Storage,
    /// In place of `others`, for routed experts.
    experts: Option<Storage>,
}

impl Scheme {
    /// From a `quantization_config`, or the `quantization` of a `hf_quant_config.json`.
    pub fn read(config: &Fields, layers: usize) -> Result<Self> {
        let mut builder = SchemeBuilder {
            format: CheckpointFormat::Modelopt,
            int4_groups: Int4Groups::default(),
            excluded: Vec::new(),
            named: Vec::new(),
            others: Quant::Bf16.into(),
        };
        for key in EXCLUSION_KEYS {
            for pattern in config.texts(key)?.unwrap_or_default() {
                builder.excluded.push((pattern.to_owned(), ()));
            }
        }
        builder.read(config)?;
        Ok(Self {
            format: builder.format,
            int4_groups: builder.int4_groups,
            fp8_cache: asks_for_fp8_cache(config),
            excluded: Patterns::new(&builder.excluded, layers)?,
            named: Patterns::new(&builder.named, layers)?,
            others: builder.others,
            experts: (builder.format == CheckpointFormat::W4afp8).then(|| Quant::W4a8.into()),
        })
    }

    /// A config's `expert_dtype` may keep the routed experts of an FP8 checkpoint in MXFP4.
    pub fn with_fp4_experts(mut self, are_fp4: bool) -> Self {
        self.experts = are_fp4.then(|| Quant::Mxfp4.into()).or(self.experts);
        self
    }

    /// Of a matrix that goes by any of these module names.
    pub fn storage(&self, names: &[String]) -> Storage {
        self.stated(names).unwrap_or(self.others)
    }

    pub fn expert_storage(&self, names: &[String]) -> Storage {
        self.stated(names).or(self.experts).unwrap_or(self.others)
    }

    /// Quantisers leave the output head alone unless they name it.
    pub fn head(&self) -> Storage {
        let stated = self.stated(&["lm_head".to_owned()]);
        stated.unwrap_or(Quant::Bf16.into())
    }

    fn stated(&self, names: &[String]) -> Option<Storage> {
        if names.iter().any(|name| self.excluded.find(name).is_some()) {
            return Some(Quant::Bf16.into());
        }
        names.iter().find_map(|name| self.named.find(name))
    }
}

/// A [`Scheme`] being read, before its patterns are compiled.
struct SchemeBuilder<'a> {
    format: CheckpointFormat,
    int4_groups: Int4Groups,
    excluded: Vec<(String, ())>,
    named: Vec<(&'a str, Storage)>,
    others: Storage,
}

impl<'a> SchemeBuilder<'a> {
    fn read(&mut self, config: &Fields<'a>) -> Result<()> {
        match config.text("quant_algo")? {
            Some("MIXED_PRECISION") => return self.read_mixed_precision(config),
            Some(_) => {
                self.others = self.read_model_opt(config)?;
                return Ok(());
            }
            None => {}
        }
        let Some(method) = config.text("quant_method")?.map(str::to_lowercase) else {
            // ModelOpt's way to say that only the cache is quantised.
            let cache_only = config.get("kv_cache_quant_algo").map(drop);
            return cache_only.ok_or_else(|| config.missing("quant_method"));
        };
        self.format = match method.as_str() {
            "fbgemm_fp8" => CheckpointFormat::Fp8,
            method => method.parse().unwrap_or(CheckpointFormat::Plain),
        };
        match self.format {
            CheckpointFormat::Fp8 if config.counts("weight_block_size")? == Some(vec![1, 32]) => {
                self.others = Quant::Mxfp8.into();
            }
            CheckpointFormat::Fp8 if config.get("weight_block_size").is_some() => {
                self.others = Quant::Fp8Block.into();
            }
            CheckpointFormat::Fp8 => self.others = Quant::Fp8Tensor.into(),
            CheckpointFormat::Mxfp4 => self.others = Quant::Mxfp4.into(),
            CheckpointFormat::Mxfp8 => self.others = Quant::Mxfp8.into(),
            CheckpointFormat::W8a8Int8 => self.others = Quant::Int8.into(),
            CheckpointFormat::W4afp8 => {
                self.others = Quant::Fp8Block.into();
                self.int4_groups = int4_groups(config, false)?;
            }
            CheckpointFormat::Awq | CheckpointFormat::Gptq => self.read_int4(config)?,
            CheckpointFormat::CompressedTensors => self.read_groups(config)?,
            CheckpointFormat::Plain | CheckpointFormat::Modelopt => {
                return Err(unmodelled(config, "quant_method", &method));
            }
        }
        Ok(())
    }

    fn read_model_opt(&mut self, config: &Fields) -> Result<Storage> {
        let storage = model_opt(config)?;
        if Int4Groups::apply_to(storage.quant) {
            let zero_points = config.flag("has_zero_point")? == Some(true);
            self.int4_groups = int4_groups(config, zero_points)?;
        }
        Ok(storage)
    }

    fn read_mixed_precision(&mut self, config: &Fields<'a>) -> Result<()> {
        // Made from a block FP8 checkpoint, whose other matrices stay as they were.
        if config.get("weight_block_size").is_some() {
            (self.format, self.others) = (CheckpointFormat::Fp8, Quant::Fp8Block.into());
            self.excluded.clear();
        }
        let Some(layers) = config.child("quantized_layers")? else {
            return self.read_groups(config);
        };
        for module in layers.keys() {
            let storage = self.read_model_opt(&layers.required_child(module)?)?;
            self.named.push((module, storage));
        }
        Ok(())
    }

    fn read_groups(&mut self, config: &Fields<'a>) -> Result<()> {
        let groups = config.required_child("config_groups")?;
        for name in groups.keys() {
            let group = groups.required_child(name)?;
            let storage = group_storage(&group)?;
            if Int4Groups::apply_to(storage.quant) {
                let weights = group.required_child("weights")?;
                let zero_points = weights.flag("symmetric")? == Some(false);
                self.int4_groups = int4_groups(&weights, zero_points)?;
            }
            for target in group.texts("targets")?.unwrap_or(vec!["Linear"]) {
                match target {
                    "Linear" => self.others = storage,
                    pattern => self.named.push((pattern, storage)),
                }
            }
        }
        Ok(())
    }

    fn read_int4(&mut self, config: &Fields<'a>) -> Result<()> {
        self.others = Quant::Int4.into();
        require_four_bits(config, config.size("bits")?)?;
        let zero_points = match self.format {
            CheckpointFormat::Awq => config.flag("zero_point")? != Some(false),
            _ => config.flag("sym")? == Some(false),
        };
        self.int4_groups = int4_groups(config, zero_points)?;
        if config.flag("lm_head")? == Some(true) {
            self.named.push(("lm_head", self.others));
        }
        let Some(overrides) = config.child("dynamic")? else {
            return Ok(());
        };
        for key in overrides.keys() {
            if let Some(expression) = key.strip_prefix("-:") {
                self.excluded.push((format!("re:{expression}"), ()));
            } else {
                let changed = overrides.required_child(key)?;
                require_four_bits(&changed, changed.optional_size("bits")?.unwrap_or(4))?;
            }
        }
        Ok(())
    }
}

/// ModelOpt names the type, and compressed-tensors describes it.
fn asks_for_fp8_cache(config: &Fields) -> bool {
    let mut stated = ["kv_cache_quant_algo", "kv_cache_scheme"].into_iter();
    stated.any(|key| {
        config.get(key).is_some_and(|cache| match cache.as_str() {
            Some(name) => name.eq_ignore_ascii_case("fp8"),
            None => cache["type"] == "float" && cache["num_bits"] == 8,
        })
    })
}

/// Every quantiser's default group is 128, and -1 means a whole channel.
fn int4_groups(config: &Fields, zero_points: bool) -> Result<Int4Groups> {
    let key = "group_size";
    let by_channel =
        config.number(key)? == Some(-1.0) || config.text("strategy")? == Some("channel");
    let size = match by_channel {
        true => 0,
        false => config.optional_size(key)?.unwrap_or(128),
    };
    Ok(Int4Groups { size, zero_points })
}

fn require_four_bits(config: &Fields, bits: u32) -> Result<()> {
    match bits {
        4 => Ok(()),
        _ => Err(unmodelled(config, "bits", &bits.to_string())),
    }
}

fn model_opt(config: &Fields) -> Result<Storage> {
    let key = "quant_algo";
    let algorithm = config.text(key)?.ok_or_else(|| config.missing(key))?;
    Ok(match algorithm.to_uppercase().as_str() {
        "FP8" | "FP8_PER_CHANNEL_PER_TOKEN" => Quant::Fp8Tensor.into(),
        "FP8_BLOCK_SCALES" | "FP8_PB_WO" => Quant::Fp8Block.into(),
        "NVFP4" | "NVFP4_AWQ" => Quant::Nvfp4.into(),
        "W4A16_NVFP4" => WEIGHT_ONLY_NVFP4,
        "MXFP4" | "W4A16_MXFP4" | "W4A8_MXFP4_FP8" | "W4A8_MXFP4_MXFP8" => Quant::Mxfp4.into(),
        "W4A16" | "W4A16_AWQ" | "W4A16_GPTQ" => Quant::Int4.into(),
        "W4A8_AWQ" => Quant::W4a8.into(),
        "MXFP8" => Quant::Mxfp8.into(),
        "INT8" | "W8A8_SQ_PER_CHANNEL" => Quant::Int8.into(),
        _ => return Err(unmodelled(config, key, algorithm)),
    })
}

/// Of a compressed-tensors group.
fn group_storage(group: &Fields) -> Result<Storage> {
    let weights = group.required_child("weights")?;
    let kind = weights.text("type")?.unwrap_or("int");
    let bits = weights.size("num_bits")?;
    let in_blocks = weights.text("strategy")? == Some("block");
    let group_size = weights.number("group_size")?;
    let inputs = group.child("input_activations")?;
    let input_kind = inputs
        .as_ref()
        .map(|inputs| inputs.text("type"))
        .transpose()?;
    let (activations, float_inputs) = (inputs.is_some(), input_kind.flatten() == Some("float"));
    Ok(match (kind, bits, activations) {
        ("float", 8, true) if group_size == Some(32.0) => Quant::Mxfp8.into(),
        ("int", 8, true) if group_size.is_none() && !in_blocks => Quant::Int8.into(),
        ("int", 4, true) if float_inputs => Quant::W4a8.into(),
        ("float", 8, true) if in_blocks => Quant::Fp8Block.into(),
        ("float", 8, true) if group_size.is_none() => Quant::Fp8Tensor.into(),
        ("float", 4, _) if group_size == Some(32.0) => Quant::Mxfp4.into(),
        ("float", 4, true) => Quant::Nvfp4.into(),
        ("float", 4, false) => WEIGHT_ONLY_NVFP4,
        ("int", 4, false) => Quant::Int4.into(),
        _ => {
            let grouped = group_size.map_or("", |_| " in groups");
            let inputs = match (activations, float_inputs) {
                (false, _) => "16-bit",
                (true, true) => "float",
                (true, false) => "integer",
            };
            let what = format!("{bits}-bit {kind}{grouped} with {inputs} activations");
            return Err(unmodelled(group, "weights", &what));
        }
    })
}

fn unmodelled(config: &Fields, key: &str, what: &str) -> Error {
    let cause = format!("is {}, a quantisation that is not modelled", excerpt(what));
    config.error(key, cause)
}
