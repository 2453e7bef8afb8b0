//! What tests the operator from outside: a simulated Azure, a sandbox around it, and a test harness.

pub mod clients;
pub mod harness;
pub mod sandbox;
pub mod sim;
