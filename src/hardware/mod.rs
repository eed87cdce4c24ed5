//! GPU data sheets.

use crate::error::Result;
use crate::units::{Bytes, BytesPerSecond, FlopsPerSecond, Seconds};

#[derive(Clone, Debug, PartialEq)]
pub struct Gpu {
    pub name: String,
    /// What `--gpu` needs to find it again: the name, or the path of a user's file.
    pub source: String,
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
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// For one GPU, in one direction.
    pub bandwidth: BytesPerSecond,
    pub latency: Seconds,
}

impl Gpu {
    /// By name or path.
    pub fn load(_name: &str) -> Result<Self> {
        unimplemented!()
    }

    pub fn built_in() -> Result<Vec<Self>> {
        unimplemented!()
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
    ];

    /// This GPU with one figure changed.
    pub fn with_field(&self, _field: &str, _value: f64) -> Result<Self> {
        unimplemented!()
    }
}
