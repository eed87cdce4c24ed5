//! Read, clean, pack and interpolate kernel tables. Knows no model.

mod kernel;

use std::path::PathBuf;

pub use kernel::{Collective, Experts, Kernel, Phase, Routing, Size};

use crate::error::Result;
use crate::evidence::Latency;
use crate::hardware::Gpu;

/// The built-in tables under the user's. Decodes each when first touched; shared across threads.
pub struct Tables;

/// Whose measurements to read.
#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    pub gpu: &'a Gpu,
    pub engine: &'a str,
    pub engine_version: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub struct Timings {
    /// One for each size asked for.
    pub latencies: Vec<Latency>,
    /// What was missing, borrowed or faulty, in words for the user.
    pub notes: Vec<String>,
}

impl Tables {
    pub fn open(_user_paths: &[PathBuf]) -> Result<Self> {
        unimplemented!()
    }

    /// About the user's tables, such as a suspect unit.
    pub fn warnings(&self) -> &[String] {
        unimplemented!()
    }

    /// Always answers, at worst from the roofline. Only a broken table is an error.
    pub fn lookup(&self, _site: Site, _kernel: &Kernel, _sizes: &[Size]) -> Result<Timings> {
        unimplemented!()
    }

    /// Whether this engine's own tables hold this kind of kernel, at any shape.
    pub fn covers(&self, _site: Site, _kernel: &Kernel) -> Result<bool> {
        unimplemented!()
    }

    /// The flag values of the backends measured for this shape and type; its own is ignored.
    pub fn measured_backends(&self, _site: Site, _kernel: &Kernel) -> Result<Vec<String>> {
        unimplemented!()
    }
}
