//! GPU data sheets.

mod sheet;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::{Arc, LazyLock};

use include_dir::{Dir, include_dir};

use self::sheet::{DataSheet, figure, gigabytes, teraflops};
use crate::error::{Error, Result};
use crate::files::{Inputs, has_extension};
use crate::limits;
use crate::units::{Bytes, BytesPerSecond, FlopsPerSecond, Seconds, Watts};

#[derive(Clone, Debug, PartialEq)]
pub struct Gpu {
    pub name: String,
    /// What `--gpu` needs to find it again: the name, or the path of a user's file.
    pub source: String,
    /// Other names for it, such as the `device` of its kernel tables.
    pub aliases: Vec<String>,
    /// The built-in GPU whose kernel tables it borrows; none for a measured GPU.
    pub like: Option<String>,
    /// The CUDA compute capability, times ten.
    pub sm: u32,
    /// As CUDA reports it.
    pub memory: Bytes,
    pub bandwidth: BytesPerSecond,
    pub bf16_flops: FlopsPerSecond,
    pub fp8_flops: Option<FlopsPerSecond>,
    pub fp4_flops: Option<FlopsPerSecond>,
    pub gpus_per_node: u32,
    /// GPUs that reach each other over `link`.
    pub domain: u32,
    /// NVLink or PCIe.
    pub link: Link,
    pub network: Link,
    /// Of a whole node.
    pub host_memory: Bytes,
    /// From the host to one GPU, at its peak.
    pub host_link: BytesPerSecond,
    /// The most that it is rated to draw.
    pub power: Option<Watts>,
    /// The GPU as it was before `with_field` changed it.
    original: Option<Arc<Gpu>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// For one GPU, in one direction.
    pub bandwidth: BytesPerSecond,
    pub latency: Seconds,
}

static SHEETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/data/gpus");

static BUILT_IN: LazyLock<Result<Vec<Gpu>>> = LazyLock::new(|| {
    let read = |file: &include_dir::File| {
        DataSheet::parse(file.path(), file.contents_utf8().unwrap_or_default())?.to_gpu()
    };
    SHEETS.files().map(read).collect()
});

impl Gpu {
    pub fn load(name: &str) -> Result<Self> {
        Self::load_from(name, &Inputs::default())
    }

    /// By name or path.
    pub fn load_from(name: &str, inputs: &Inputs) -> Result<Self> {
        let name = name.trim();
        let measured = Self::measured()?;
        let path = Path::new(name);
        let is_toml = has_extension(path, "toml");
        if is_toml || (inputs.is_file(path) && !measured.iter().any(|gpu| gpu.answers_to(name))) {
            return Self::parse(path, &inputs.text(path, limits::DOCUMENT_BYTES)?);
        }
        let or_sheet = |unknown| {
            Error::input(format!(
                "{unknown}. Another GPU needs a data sheet, FILE.toml"
            ))
        };
        Self::named(name).cloned().map_err(or_sheet)
    }

    /// The built-in GPUs.
    pub fn measured() -> Result<&'static [Self]> {
        BUILT_IN.as_deref().map_err(Clone::clone)
    }

    /// A built-in GPU, by its name or an alias.
    pub fn named(name: &str) -> Result<&'static Self> {
        let measured = Self::measured()?;
        let found = measured.iter().find(|gpu| gpu.answers_to(name));
        found.ok_or_else(|| Error::unknown("GPU", name, measured.iter().map(|gpu| &gpu.name)))
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let sheet = DataSheet::parse(path, text)?;
        let mut gpu = Self::from_sheet(&sheet).map_err(|error| error.at(path.display()))?;
        gpu.source = path.display().to_string();
        Ok(gpu)
    }

    fn from_sheet(sheet: &DataSheet) -> Result<Self> {
        let mut gpu = sheet.to_gpu()?;
        let like = match &sheet.like {
            Some(name) => Self::named(name).map_err(|error| error.at("`like`"))?,
            None => gpu.nearest_measured()?[0],
        };
        gpu.like = Some(like.name.clone());
        gpu.sm = sheet.sm.unwrap_or(like.sm);
        if !(50..1000).contains(&gpu.sm) {
            return Err(Error::input(format!(
                "`sm` is {}; it is the compute capability times ten, such as 90",
                gpu.sm
            )));
        }
        Ok(gpu)
    }

    /// Names a figure so far from that of the nearest measured GPU that its unit is in doubt.
    pub fn unit_warning(&self) -> Option<String> {
        const FARTHEST: f64 = 50.0;
        let like = Self::named(self.like.as_ref()?).ok()?;
        let ratios = [
            ("memory_gib", self.memory / like.memory),
            ("bandwidth_gb_s", self.bandwidth / like.bandwidth),
            ("bf16_tflops", self.bf16_flops / like.bf16_flops),
            ("link_gb_s", self.link.bandwidth / like.link.bandwidth),
        ];
        let (field, _) = ratios
            .iter()
            .find(|(_, ratio)| ratio.ln().abs() > FARTHEST.ln())?;
        Some(format!(
            "{}: `{field}` differs from {}'s by over {FARTHEST} times; check its unit",
            self.source, like.name
        ))
    }

    /// Its name in prose: "H100", or a user's own as it was written.
    pub fn title(&self) -> String {
        match self.like {
            None => self.name.to_uppercase(),
            Some(_) => self.name.clone(),
        }
    }

    /// Letter case, punctuation and the maker's name do not count.
    pub fn answers_to(&self, name: &str) -> bool {
        fn plain(name: &str) -> impl Iterator<Item = char> {
            name.split(|letter: char| !letter.is_alphanumeric())
                .filter(|word| !word.eq_ignore_ascii_case("nvidia"))
                .flat_map(str::chars)
                .flat_map(char::to_lowercase)
        }
        let mut names = std::iter::once(&self.name).chain(&self.aliases);
        names.any(|known| plain(known).eq(plain(name)))
    }

    /// The built-in GPUs, most alike first.
    pub fn nearest_measured(&self) -> Result<Vec<&'static Self>> {
        let mut all: Vec<_> = Self::measured()?.iter().collect();
        all.sort_by(|a, b| self.distance(a).total_cmp(&self.distance(b)));
        Ok(all)
    }

    /// Kernels differ more between generations than between speeds.
    pub fn distance(&self, other: &Self) -> f64 {
        let apart = |ratio: f64| ratio.ln().abs();
        let differs = |mine: bool, theirs: bool| f64::from(mine != theirs);
        let generation = match self.sm {
            0 => 0.0,
            sm => f64::from(sm / 10 != other.sm / 10) + 0.1 * f64::from(sm != other.sm),
        };
        generation
            + differs(self.fp8_flops.is_some(), other.fp8_flops.is_some())
            + differs(self.fp4_flops.is_some(), other.fp4_flops.is_some())
            + apart(self.bandwidth / other.bandwidth)
            + apart(self.bf16_flops / other.bf16_flops)
            + 0.1 * apart(self.link.bandwidth / other.link.bandwidth)
    }

    /// The fields that `with_field` takes, each a key of the vocabulary.
    pub const FIELDS: &[&str] = &[
        "gpu_memory_gib",
        "gpu_bandwidth_gb_s",
        "gpu_bf16_tflops",
        "gpu_fp8_tflops",
        "gpu_fp4_tflops",
        "gpu_link_gb_s",
        "gpu_network_gb_s",
        "gpu_host_memory_gib",
        "gpu_host_link_gb_s",
    ];

    /// The GPU that its own kernel tables were measured on, whatever has been swept since.
    pub fn as_built(&self) -> &Self {
        self.original.as_deref().unwrap_or(self)
    }

    pub fn is_as_fast_as(&self, other: &Self) -> bool {
        let speeds = |gpu: &Self| {
            let arithmetic = (gpu.bf16_flops, gpu.fp8_flops, gpu.fp4_flops);
            (gpu.bandwidth, arithmetic, gpu.link, gpu.network)
        };
        speeds(self) == speeds(other)
    }

    /// The same data sheet, as if it had no tables and were like another GPU.
    pub fn unmeasured_like(&self, like: &str) -> Self {
        Self {
            name: format!("unmeasured {}", self.name),
            aliases: Vec::new(),
            like: Some(like.to_owned()),
            ..self.clone()
        }
    }

    /// This GPU with one figure changed.
    pub fn with_field(&self, field: &str, value: f64) -> Result<Self> {
        let value = figure(field, value)?;
        let mut gpu = self.clone();
        gpu.original.get_or_insert_with(|| Arc::new(self.clone()));
        let native = |peak: Option<FlopsPerSecond>| match peak {
            Some(_) => Ok(Some(teraflops(value))),
            None => Err(Error::input(format!(
                "`{field}` cannot be set: {} has no kernels of that type",
                self.name
            ))),
        };
        match field {
            "gpu_memory_gib" => gpu.memory = Bytes::from_gib(value),
            "gpu_bandwidth_gb_s" => gpu.bandwidth = gigabytes(value),
            "gpu_bf16_tflops" => gpu.bf16_flops = teraflops(value),
            "gpu_fp8_tflops" => gpu.fp8_flops = native(self.fp8_flops)?,
            "gpu_fp4_tflops" => gpu.fp4_flops = native(self.fp4_flops)?,
            "gpu_link_gb_s" => gpu.link.bandwidth = gigabytes(value),
            "gpu_network_gb_s" => gpu.network.bandwidth = gigabytes(value),
            "gpu_host_memory_gib" => gpu.host_memory = Bytes::from_gib(value),
            "gpu_host_link_gb_s" => gpu.host_link = gigabytes(value),
            _ => return Err(Error::unknown("GPU field", field, Self::FIELDS)),
        }
        Ok(gpu)
    }
}
