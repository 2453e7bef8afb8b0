//! `aks-sandbox up`, as a person at a shell uses it.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use aks_e2e::harness::Signal;
use aks_e2e::sandbox::process::{Process, command};
use aks_e2e::sandbox::{Output, poll};

const SANDBOX: &str = env!("CARGO_BIN_EXE_aks-sandbox");

async fn shell(dir: &Path, script: &str) -> Output {
    let mut shell = command("sh");
    shell.current_dir(dir).args(["-ec", &format!(". ./env; {script}")]);
    Output::of(shell, "").await.unwrap()
}

fn children_of(pid: u32) -> Vec<String> {
    let listed = Command::new("pgrep").args(["-P", &pid.to_string()]).output().unwrap();
    String::from_utf8(listed.stdout).unwrap().lines().map(str::to_owned).collect()
}

fn runs(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
    !matches!(state.trim_ascii().first(), None | Some(b'Z'))
}

#[tokio::test]
async fn up_serves_kubectl_and_curl_and_leaves_no_process_when_killed() {
    let temporary = tempfile::tempdir().unwrap();
    let dir = temporary.path().join("it's a sandbox");
    let up = || {
        let mut up = command(SANDBOX);
        up.args(["up", "--no-operator", "--dir"]).arg(&dir);
        up
    };
    let sandbox = Process::spawn(up(), temporary.path().join("log")).unwrap();
    sandbox.wait_until(async || dir.join("env").exists()).await.unwrap();

    let credentials = shell(&dir, "kubectl get akscredentials -o name").await.success();
    assert_eq!(credentials, "akscredential.aks-operator.io/default\n");
    shell(&dir, r#"curl -fsS -d '{"name": "loaded"}' "$ARM_URL/_sim/clusters""#).await.success();
    let list =
        "/subscriptions/00000000-0000-0000-0000-000000000000/providers/Microsoft.ContainerService/managedClusters";
    let curl = format!(r#"curl -fsS -H "Authorization: Bearer $ARM_TOKEN" "$ARM_URL{list}?api-version=2026-09-01""#);
    assert_eq!(shell(&dir, &curl).await.json()["value"][0]["name"], "loaded");
    assert_eq!(shell(&dir, r#"curl -fsS "$ARM_URL/_sim/requests""#).await.json()[0]["status"], 200);
    assert!(Output::of(up(), "").await.unwrap().stderr.contains("another sandbox uses"));

    let children = children_of(sandbox.pid());
    assert!(children.len() >= 3, "{children:?}");
    sandbox.signal(Signal::SIGKILL);
    let all_gone = poll(Duration::from_secs(30), async || (!children.iter().any(|pid| runs(pid))).then_some(()));
    all_gone.await.expect("the children end with their parent");
}

#[tokio::test]
async fn without_programs_or_conda_one_message_says_what_to_install() {
    let empty = tempfile::tempdir().unwrap();
    let mut which = command(SANDBOX);
    which.args(["which", "etcd"]).env_clear().env("PATH", empty.path()).env("HOME", empty.path());
    let output = Output::of(which, "").await.unwrap();
    assert_eq!(output.code, 1);
    assert!(output.stderr.contains("Install micromamba, mamba or conda"), "{output:?}");
}

#[tokio::test]
async fn the_demo_shows_what_each_step_sent() {
    let dir = tempfile::tempdir().unwrap();
    let mut demo = command(SANDBOX);
    demo.args(["demo", "--dir"]).arg(dir.path());
    let printed = Output::of(demo, "").await.unwrap().success();
    let methods = |step: &str| {
        let sent = step.split_once("Sent to Azure:").unwrap().1;
        sent.lines().filter_map(|line| line.split_whitespace().next()).collect::<Vec<_>>().join(" ")
    };
    let steps: Vec<_> = printed.split("\n== ").skip(1).map(methods).collect();
    let replacement = "PUT PUT PUT DELETE PUT PUT PUT DELETE";
    assert_eq!(steps, ["PUT", "PUT", "PUT", "nothing", replacement, "nothing", "POST"], "{printed}");
    assert!(printed.contains("addonProfiles.azurepolicy.enabled=true"), "{printed}");
}
