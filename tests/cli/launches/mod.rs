//! Each engine release starts what is planned for it, and refuses what it cannot serve.

mod trtllm;
mod vllm;
