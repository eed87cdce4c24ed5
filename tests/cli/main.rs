//! The product through its binary, as users run it.

mod accuracy;
mod compatibility;
mod conversations;
mod engines;
mod fleet;
mod floors;
mod input;
mod launches;
mod models;
mod prompts;
mod report;
mod review;
mod search;
mod serving;
mod support;
mod tables;
