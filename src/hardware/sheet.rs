//! The TOML form of a GPU, the same for built-in GPUs and users' own.

use std::path::Path;

use serde::Deserialize;

use super::{Gpu, Link};
use crate::error::{Error, Result};
use crate::units::{Bytes, BytesPerSecond, FlopsPerSecond, Seconds, Watts};
use crate::{files, limits};

const FORMAT: u32 = 1;
const LONGEST_NAME: usize = 64;
/// In the unit of its field. A figure outside this range was given in another unit.
const FIGURES: std::ops::RangeInclusive<f64> = 1e-2..=1e7;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DataSheet {
    #[serde(default, rename = "format")]
    _format: u32,
    name: String,
    #[serde(default)]
    aliases: Vec<String>,
    pub like: Option<String>,
    pub sm: Option<u32>,
    memory_gib: f64,
    bandwidth_gb_s: f64,
    bf16_tflops: f64,
    fp8_tflops: Option<f64>,
    fp4_tflops: Option<f64>,
    gpus_per_node: Option<u32>,
    domain: Option<u32>,
    link_gb_s: f64,
    link_latency_us: Option<f64>,
    network_gb_s: Option<f64>,
    network_latency_us: Option<f64>,
    host_memory_gib: Option<f64>,
    host_link_gb_s: Option<f64>,
    power_w: Option<f64>,
}

impl DataSheet {
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        files::parse_toml(path, text, FORMAT)
    }

    /// `like` and `sm` are left for the caller, who knows the measured GPUs.
    pub fn to_gpu(&self) -> Result<Gpu> {
        let gpus_per_node = count("gpus_per_node", self.gpus_per_node.unwrap_or(8))?;
        let peak = |field, tflops| figure(field, tflops).map(teraflops);
        let optional = |field, tflops: Option<f64>| tflops.map(|t| peak(field, t)).transpose();
        Ok(Gpu {
            name: name(&self.name)?,
            source: self.name.clone(),
            aliases: self.aliases.clone(),
            like: None,
            original: None,
            sm: self.sm.unwrap_or_default(),
            memory: Bytes::from_gib(figure("memory_gib", self.memory_gib)?),
            bandwidth: gigabytes(figure("bandwidth_gb_s", self.bandwidth_gb_s)?),
            bf16_flops: peak("bf16_tflops", self.bf16_tflops)?,
            fp8_flops: optional("fp8_tflops", self.fp8_tflops)?,
            fp4_flops: optional("fp4_tflops", self.fp4_tflops)?,
            power: (self
                .power_w
                .map(|watts| figure("power_w", watts).map(Watts)))
            .transpose()?,
            gpus_per_node,
            domain: count("domain", self.domain.unwrap_or(gpus_per_node))?,
            link: link("link", self.link_gb_s, self.link_latency_us.unwrap_or(5.0))?,
            network: link(
                "network",
                self.network_gb_s.unwrap_or(50.0),
                self.network_latency_us.unwrap_or(10.0),
            )?,
            host_memory: Bytes::from_gib(match self.host_memory_gib {
                Some(gib) => figure("host_memory_gib", gib)?,
                None => 128.0 * f64::from(gpus_per_node),
            }),
            host_link: gigabytes(figure(
                "host_link_gb_s",
                self.host_link_gb_s.unwrap_or(64.0),
            )?),
        })
    }
}

pub(super) fn figure(field: &str, value: f64) -> Result<f64> {
    if FIGURES.contains(&value) {
        return Ok(value);
    }
    let (least, most) = FIGURES.into_inner();
    Err(Error::input(format!(
        "`{field}` is {value}; it must be from {least} to {most}, in the unit that its name ends in"
    )))
}

pub(super) fn gigabytes(gb_s: f64) -> BytesPerSecond {
    BytesPerSecond(gb_s * 1e9)
}

pub(super) fn teraflops(tflops: f64) -> FlopsPerSecond {
    FlopsPerSecond(tflops * 1e12)
}

fn link(which: &str, gb_s: f64, latency_us: f64) -> Result<Link> {
    Ok(Link {
        bandwidth: gigabytes(figure(&format!("{which}_gb_s"), gb_s)?),
        latency: Seconds::from_us(figure(&format!("{which}_latency_us"), latency_us)?),
    })
}

fn count(field: &str, value: u32) -> Result<u32> {
    if (1..=limits::GPUS).contains(&value) {
        return Ok(value);
    }
    Err(Error::input(format!(
        "`{field}` is {value}; it must be from 1 to {}",
        limits::GPUS
    )))
}

fn name(text: &str) -> Result<String> {
    let name = text.trim();
    let length = name.chars().count();
    if !(1..=LONGEST_NAME).contains(&length) || name.chars().any(char::is_control) {
        return Err(Error::input(format!(
            "`name` must be one line of 1 to {LONGEST_NAME} characters"
        )));
    }
    Ok(name.to_owned())
}
