//! The most that each input may hold. Each is far above real use; `docs/limits.md` lists them.

pub const FILE_BYTES: u64 = 256 << 20;
/// For TOML and JSON, which are parsed as one tree.
pub const DOCUMENT_BYTES: u64 = 8 << 20;
/// A parsed TOML file can take 300 times its size in memory.
pub const TOML_BYTES: usize = 2 << 20;
/// A pack of kernel tables, once decompressed.
pub const PACK_BYTES: usize = 64 << 20;
/// Kernel tables in one pack or import: one for each GPU, engine, version, operator and type.
pub const TABLES: usize = 50_000;
/// A pasted command or script, and an engine's YAML file.
pub const COMMAND_BYTES: u64 = 1 << 20;
/// Workers' commands in one review, and words in each.
pub const COMMANDS: usize = 256;
pub const COMMAND_WORDS: usize = 2_000;
pub const SCRAPE_BYTES: u64 = 64 << 20;
pub const ROWS: usize = 5_000_000;
/// Prefix hashes in one trace.
pub const TRACE_HASHES: usize = 50_000_000;
/// Of traffic, in a scenario or a trace.
pub const CLASSES: usize = 32;
/// A run measures a few thousand requests, and would miss a rarer class.
pub const LEAST_CLASS_SHARE: f64 = 0.001;
pub const PRIORITY: u32 = 100;
/// In one file of measured runs.
pub const RUNS: usize = 100_000;
pub const RUN_COLUMNS: usize = 1_000;
/// For `calibrate` and `fit`, over all files.
pub const FITTED_RUNS: usize = 10_000;
pub const LAYERS: u32 = 4_096;
pub const GPUS: u32 = 1_000_000;
pub const TOKENS: u32 = 16_777_216;
pub const CONCURRENCY: u32 = 10_000_000;
pub const REQUESTS: u32 = 10_000_000;
/// Ranks and requests in flight, in the one slice of a deployment that is simulated.
pub const SIMULATED_AT_ONCE: u32 = 500_000;
pub const SWEEP_CELLS: usize = 100_000;
/// In one comma list.
pub const LIST_VALUES: usize = 1_024;
/// Combinations of the values listed for tp, dp, pp and ep.
pub const LISTED_LAYOUTS: usize = 10_000;
/// For a name or path in a scenario.
pub const NAME_BYTES: usize = 4_096;
pub const TOP: u32 = 10_000;
pub const REQUEST_RATE: f64 = 1e7;
pub const DRAFT_TOKENS: u32 = 16;
pub const TURNS: f64 = 10_000.0;
pub const PREFIX_GROUPS: u32 = 10_000_000;
pub const OFFLOAD_GIB: f64 = 1e6;
/// In one request, and the pixels along a side of each.
pub const IMAGES: u32 = 999;
pub const IMAGE_SIDE: u32 = 32_768;
/// A safetensors index names every tensor.
pub const INDEX_BYTES: u64 = 128 << 20;
/// In one fleet file.
pub const SERVICES: usize = 200;
/// Of a fleet's demand: 31 days.
pub const FLEET_HOURS: usize = 744;
/// A fleet's services times its hours.
pub const SERVICE_HOURS: usize = 40_000;
