//! Child processes that never outlive this one.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::AsyncWriteExt;

/// How long a process may take to come up, or to end.
const PATIENCE: Duration = Duration::from_secs(180);

/// Every child joins this shell's process group, which it kills when we are gone.
static REAPER: LazyLock<Child> = LazyLock::new(|| after_exit("kill -s KILL 0", OsStr::new("")));

/// Runs `script` once the returned child is dropped or this process ends, by SIGKILL too: either closes its input.
pub(super) fn after_exit(script: &str, argument: &OsStr) -> Child {
    Command::new("sh")
        .args(["-c", &format!("read -r _; {script}"), "sh"])
        .arg(argument)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("sh starts")
}

/// A command whose process dies with this one.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.process_group(REAPER.id() as i32);
    command
}

/// A loopback port to pass to a child. It lies below the ephemeral range, so no connection takes it meanwhile.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    std::iter::repeat_with(|| fastrand::u16(12_000..32_000))
        .take(1000)
        .find(|port| GIVEN.lock().unwrap().insert(*port) && TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("a loopback port is free")
}

/// A server whose output is appended to a log file. Dropping it kills it.
pub struct Process {
    command: Mutex<Command>,
    child: Mutex<Child>,
    log: PathBuf,
}

impl Process {
    pub fn spawn(mut command: Command, log: PathBuf) -> Result<Self> {
        let file = File::options().create(true).append(true).open(&log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let child = command.spawn().with_context(|| format!("starting {:?}", command.get_program()))?;
        Ok(Self { command: Mutex::new(command), child: Mutex::new(child), log })
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// How it ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().expect("it is our child")
    }

    /// Sends a signal, unless it has ended.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock().unwrap();
        if let Ok(None) = child.try_wait() {
            kill(Pid::from_raw(child.id() as i32), signal).expect("it is our child");
        }
    }

    /// Waits until it has ended.
    pub async fn ended(&self) -> Result<ExitStatus> {
        let status = super::poll(PATIENCE, async || self.exit_status()).await;
        status.with_context(|| format!("did not end; {}", self.log_tail(20)))
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn stop(&self) -> Result<ExitStatus> {
        self.signal(Signal::SIGTERM);
        self.ended().await
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&self) {
        self.signal(Signal::SIGKILL);
        self.child.lock().unwrap().wait().expect("it is our child");
    }

    /// Kills it if it runs, and runs the same command again.
    pub fn respawn(&self) -> Result<()> {
        self.kill();
        *self.child.lock().unwrap() = self.command.lock().unwrap().spawn()?;
        Ok(())
    }

    /// Waits until `is_up` holds. Fails, with the end of the log, if the process ends first.
    pub async fn wait_until(&self, mut is_up: impl AsyncFnMut() -> bool) -> Result<()> {
        let outcome = super::poll(PATIENCE, async || match self.exit_status() {
            Some(status) => Some(Err(status)),
            None => is_up().await.then_some(Ok(())),
        });
        match outcome.await {
            Some(Ok(())) => Ok(()),
            Some(Err(status)) => bail!("ended with {status}; {}", self.log_tail(20)),
            None => bail!("did not come up; {}", self.log_tail(20)),
        }
    }

    /// All its output, that of earlier runs included.
    pub fn log(&self) -> String {
        read_log(&self.log)
    }

    pub fn log_tail(&self, lines: usize) -> String {
        log_tail(&self.log, lines)
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub fn log_tail(path: &Path, lines: usize) -> String {
    let log = read_log(path);
    let all: Vec<_> = log.lines().collect();
    format!("the end of {}:\n{}", path.display(), all[all.len().saturating_sub(lines)..].join("\n"))
}

/// What a finished command printed.
#[derive(Debug)]
pub struct Output {
    /// The exit code; -1 after a signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Runs a command to its end, with `input` on its standard input.
    pub async fn of(command: Command, input: &str) -> Result<Self> {
        let program = command.get_program().to_owned();
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().with_context(|| format!("starting {program:?}"))?;
        let mut stdin = child.stdin.take().expect("it is piped");
        // A command may well end without reading its input.
        let (_, output) =
            tokio::join!(async move { stdin.write_all(input.as_bytes()).await }, child.wait_with_output());
        let output = output?;
        Ok(Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        })
    }

    /// Standard output, if the command succeeded.
    pub fn checked(self) -> Result<String> {
        ensure!(self.code == 0, "exit code {}:\n{}{}", self.code, self.stdout, self.stderr);
        Ok(self.stdout)
    }

    /// Standard output. Panics if the command failed.
    #[track_caller]
    pub fn success(self) -> String {
        self.checked().unwrap()
    }

    /// Standard output as JSON, whatever the exit code.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }
}
