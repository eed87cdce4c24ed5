//! Engine profiles. Code asks a profile what it can do, never for its name.

mod execution;

pub use execution::Execution;

use crate::error::Result;

#[derive(Clone, Debug, PartialEq)]
pub struct Engine {
    pub name: String,
    pub execution: Execution,
}

impl Engine {
    pub fn load(_name: &str) -> Result<Self> {
        unimplemented!()
    }

    pub fn built_in() -> Result<Vec<Self>> {
        unimplemented!()
    }
}
