//! What a process uses, from Linux's /proc.

use std::fs;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// A size in /proc/PID/status, in MiB.
fn mebibytes(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(value.with_context(|| format!("process {pid} has ended"))?.trim().parse::<f64>()? / 1024.0)
}

/// Resident memory in MiB, the pages of the executable included.
fn resident(pid: u32) -> Result<f64> {
    mebibytes(pid, "VmRSS:")
}

/// Heap and stacks in MiB. The kernel reclaims the executable's idle pages, which would hide a leak in [`resident`].
pub fn anonymous(pid: u32) -> Result<f64> {
    mebibytes(pid, "RssAnon:")
}

/// The most that [`resident`] has ever been.
pub fn peak(pid: u32) -> Result<f64> {
    mebibytes(pid, "VmHWM:")
}

/// The seconds that the process's live threads have spent on a core.
pub fn cpu(pid: u32) -> Result<f64> {
    let nanoseconds = |text: String| text.split(' ').next()?.parse::<f64>().ok();
    Ok(of_each_thread(pid, "schedstat")?.filter_map(nanoseconds).sum::<f64>() / 1e9)
}

fn of_each_thread(pid: u32, file: &str) -> Result<impl Iterator<Item = String>> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    Ok(threads.filter_map(move |thread| fs::read_to_string(thread.path().join(file)).ok()))
}

/// Terraform's provider is a process of its own.
fn resident_with_children(pid: u32) -> Result<f64> {
    let children = of_each_thread(pid, "children")?.collect::<String>();
    let children = children.split_whitespace().filter_map(|child| resident(child.parse().ok()?).ok());
    Ok(resident(pid)? + children.sum::<f64>())
}

/// The machine's load average over the last minute.
pub fn load() -> Result<f64> {
    Ok(fs::read_to_string("/proc/loadavg")?.split(' ').next().unwrap_or_default().parse()?)
}

/// One run of a command: seconds and MiB, its children included.
pub struct Run {
    pub began: Timestamp,
    pub wall: f64,
    pub cpu: f64,
    pub peak: f64,
}

/// Runs a command that has to succeed. No other child of ours may end meanwhile, or its CPU time is counted too.
pub fn run(mut command: Command) -> Result<Run> {
    let log = tempfile::NamedTempFile::new()?;
    command.stdin(Stdio::null()).stdout(log.as_file().try_clone()?).stderr(log.as_file().try_clone()?);
    let (cpu_before, began, clock) = (cpu_of_children()?, Timestamp::now(), Instant::now());
    let mut child = command.spawn()?;
    let (pid, ended) = (child.id(), AtomicBool::new(false));
    // The kernel's own maximum for a child starts from the size of its parent, which here holds all of Azure.
    let watch = || {
        let mut most = 0.0_f64;
        while !ended.load(Ordering::Relaxed) {
            most = [peak(pid), resident_with_children(pid)].into_iter().flatten().fold(most, f64::max);
            std::thread::sleep((clock.elapsed() / 100).clamp(Duration::from_millis(1), Duration::from_millis(50)));
        }
        most
    };
    let (status, wall, peak) = std::thread::scope(|scope| {
        let watcher = scope.spawn(watch);
        let (status, wall) = (child.wait(), clock.elapsed());
        ended.store(true, Ordering::Relaxed);
        (status, wall.as_secs_f64(), watcher.join().expect("it does not panic"))
    });
    ensure!(
        status?.success(),
        "{:?} failed; {}",
        command.get_args(),
        aks_e2e::sandbox::process::log_tail(log.path(), 40)
    );
    Ok(Run { began, wall, cpu: cpu_of_children()? - cpu_before, peak })
}

fn cpu_of_children() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}
