//! Each engine release starts what is planned for it, and refuses what it cannot serve.

mod sglang;
mod trtllm;
mod vllm;
