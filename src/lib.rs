//! Runs Azure Kubernetes Service declaratively. `docs/architecture.md` shows how the modules fit together.

pub mod api;
pub mod azure;
pub mod catalog;
pub mod cli;
pub mod controller;
pub mod json;
pub mod metrics;
pub mod plan;
pub mod redact;
mod secret;
