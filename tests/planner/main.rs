//! The planner through its public interface, with no server and no clock.

mod approval;
mod cases;
mod catalog;
mod differences;
mod fixture;
mod impacts;
mod input;
mod ownership;
mod properties;
mod replacement;
#[path = "../research/mod.rs"]
mod research;
mod upgrades;
