//! The commands that need no network, run as a user runs them.

mod corpus;
mod import;
mod inputs;
mod plan;
mod support;
mod usage;
