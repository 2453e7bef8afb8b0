//! The commands that need no network, run as a user runs them.

mod corpus;
mod import;
mod inputs;
mod plan;
#[path = "../research/mod.rs"]
mod research;
mod support;
mod usage;
