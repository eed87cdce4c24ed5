//! Turns the names in a scenario into the models, GPUs, engines and files that they stand for.

mod classes;
mod conversations;
mod engines;
mod gpus;
mod images;
mod library;
mod names;
mod question;

pub use library::Library;
pub use question::Question;
