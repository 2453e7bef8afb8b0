//! End-to-end tests: the operator's binary, a real API server and the ARM simulator.
//!
//! They are one binary so that they share one control plane. `cargo build` first: they run the operator that it built.

mod availability;
mod azure_roles;
mod chart;
mod children;
mod cli;
mod day_two;
mod declaring;
mod exports;
mod faults;
mod gitops;
mod new_users;
mod observability;
mod samples;
mod sandbox;
mod subscription;
mod tenancy;
