//! A pool of identical workers: its GPU, its layout and its settings.

use std::sync::Arc;

use crate::hardware::Gpu;

#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub gpu: Arc<Gpu>,
    pub layout: Layout,
    pub workers: u32,
    pub settings: Settings,
}

/// Each is as typed at launch. One that is left out is the engine's own, under the launch policy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub attention_kernel: Option<String>,
    pub moe_kernel: Option<String>,
    pub max_batch_tokens: Option<u32>,
    pub max_running: Option<u32>,
    pub memory_fraction: Option<f64>,
    pub recv_interval: Option<u32>,
    /// Whether a measured run dispatched tokens to their experts. No scenario sets it.
    pub all_to_all: Option<bool>,
}

impl Pool {
    /// One worker on one GPU, with every default.
    pub fn new(gpu: Arc<Gpu>) -> Self {
        Self {
            gpu,
            layout: Layout::ONE_GPU,
            workers: 1,
            settings: Settings::default(),
        }
    }

    pub fn with_layout(&self, layout: Layout) -> Self {
        Self {
            layout,
            ..self.clone()
        }
    }

    pub fn with_workers(&self, workers: u32) -> Self {
        Self {
            workers,
            ..self.clone()
        }
    }
}

/// How one worker spreads the model over its GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Layout {
    pub tp: u32,
    pub dp: u32,
    pub pp: u32,
    pub ep: u32,
}

impl Layout {
    pub const ONE_GPU: Self = Self {
        tp: 1,
        dp: 1,
        pp: 1,
        ep: 1,
    };

    pub fn gpus(self) -> u32 {
        self.stage_gpus().saturating_mul(self.pp)
    }

    pub fn stage_gpus(self) -> u32 {
        self.tp.saturating_mul(self.dp)
    }

    pub fn expert_tp(self) -> u32 {
        (self.stage_gpus() / self.ep).max(1)
    }
}

/// The values that each key of a pool is narrowed to. An empty list is searched.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pins<'a> {
    pub tp: &'a [u32],
    pub dp: &'a [u32],
    pub pp: &'a [u32],
    pub ep: &'a [u32],
    pub workers: &'a [u32],
}

impl<'a> Pins<'a> {
    pub fn by_name(self) -> [(&'static str, &'a [u32]); 5] {
        [
            ("tp", self.tp),
            ("dp", self.dp),
            ("pp", self.pp),
            ("ep", self.ep),
            ("workers", self.workers),
        ]
    }

    /// The pool's GPUs, when `pick` chooses among each key's values and a key without any is 1.
    pub fn gpus(self, pick: fn(u32, u32) -> u32) -> f64 {
        let picked = |values: &[u32]| f64::from(values.iter().copied().reduce(pick).unwrap_or(1));
        picked(self.tp) * picked(self.dp) * picked(self.pp) * picked(self.workers)
    }

    /// How many layouts the listed values make.
    pub fn combinations(self) -> usize {
        let counts = [self.tp, self.dp, self.pp, self.ep].map(|values| values.len().max(1));
        counts.into_iter().fold(1, usize::saturating_mul)
    }
}
