//! The commands as calls within another program, for the Python module. Not a stable interface.

mod call;
mod job;
mod reply;
mod vocabulary;

pub use job::Job;
pub use reply::Reply;
pub use vocabulary::vocabulary;

pub use super::run_arguments;
