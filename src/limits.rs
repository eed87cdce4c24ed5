//! The most that each input may hold. Each is far above real use; `docs/limits.md` lists them.

pub const FILE_BYTES: u64 = 256 << 20;
/// For scenarios, models, GPUs and calibrations, which are parsed as one tree.
pub const DOCUMENT_BYTES: u64 = 8 << 20;
pub const ROWS: usize = 5_000_000;
pub const LAYERS: u32 = 4_096;
pub const GPUS: u32 = 1_000_000;
pub const TOKENS: u32 = 16_777_216;
pub const CONCURRENCY: u32 = 10_000_000;
pub const REQUESTS: u32 = 10_000_000;
pub const SWEEP_CELLS: usize = 100_000;
