//! Azure's real clients, at pinned versions, set up to talk to the simulator and nothing else.

mod az;
mod terraform;

use std::path::Path;
use std::process::Command;

use anyhow::Result;

pub use self::az::Az;
pub use self::terraform::Terraform;
use crate::sandbox::process;
use crate::sim::Sim;

const CA_FILE: &str = "simulator-ca.pem";

/// Makes a client's home folder.
fn make_home(dir: &Path, sim: &Sim) -> Result<()> {
    std::fs::create_dir_all(dir)?;
    Ok(std::fs::write(dir.join(CA_FILE), sim.ca_pem())?)
}

/// A command with nothing of the caller's environment or logins. Its proxy is the simulator, which forwards nothing,
/// so a request for any other host fails and shows in the simulator's log as a CONNECT.
fn confined(program: &Path, home: &Path, sim_url: &str) -> Command {
    let mut command = process::command(program);
    command.env_clear().current_dir(home).env("HOME", home).env("PATH", "/usr/bin:/bin");
    command.env("SSL_CERT_FILE", home.join(CA_FILE)).env("REQUESTS_CA_BUNDLE", home.join(CA_FILE));
    command.env("HTTPS_PROXY", sim_url).env("HTTP_PROXY", sim_url).env("NO_PROXY", "127.0.0.1");
    command
}
