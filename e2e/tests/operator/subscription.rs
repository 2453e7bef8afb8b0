//! `make e2e-azure`, with the simulator in Azure's place.

use std::process::Command;

use aks_e2e::sandbox::{Output, process};
use aks_e2e::sim::{self, Effect, Fault, Sim, Switches};
use nix::sys::signal::Signal;
use tempfile::TempDir;

struct Subscription {
    sim: Sim,
    dir: TempDir,
}

impl Subscription {
    async fn start() -> Self {
        let sim = Sim::start(sim::Config { throttle: false, ..Default::default() }).await.unwrap();
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("ca.pem"), sim.ca_pem()).unwrap();
        Self { sim, dir }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = process::command(env!("CARGO_BIN_EXE_aks-e2e-azure"));
        command.args(args).arg("--poll-millis=200").env("SSL_CERT_FILE", self.dir.path().join("ca.pem")).envs([
            ("ARM_URL", self.sim.url()),
            ("AZURE_AUTHORITY_HOST", self.sim.url()),
            ("AZURE_TENANT_ID", sim::TENANT_ID),
            ("AZURE_CLIENT_ID", sim::CLIENT_ID),
            ("AZURE_CLIENT_SECRET", sim::CLIENT_SECRET),
            ("AZURE_SUBSCRIPTION_ID", sim::SUBSCRIPTION_ID),
            ("AZURE_LOCATION", "westeurope"),
            ("NO_PROXY", "127.0.0.1"),
        ]);
        command
    }

    #[track_caller]
    fn assert_cleaned_up(&self) {
        let writes = self.sim.writes();
        let (first, last) = (&writes[0], &writes[writes.len() - 1]);
        assert_eq!((first.method.as_str(), last.method.as_str(), last.path()), ("PUT", "DELETE", first.path()));
        assert!(writes.iter().all(|write| write.path().starts_with(first.path())), "a write left the group");
        assert_eq!(self.sim.cluster_ids(), [""; 0]);
    }
}

#[tokio::test]
async fn the_core_scenarios_pass_and_leave_nothing_behind() {
    run_scenarios(Switches::default()).await;
}

/// All but one: the scenarios count writes, and a tag that a PATCH leaves costs one more.
#[tokio::test]
async fn the_core_scenarios_pass_if_our_beliefs_about_azure_are_wrong() {
    run_scenarios(Switches { patch_replaces_tags: true, ..Switches::opposite() }).await;
}

async fn run_scenarios(switches: Switches) {
    let azure = Subscription::start().await;
    azure.sim.configure(|config| config.switches = switches);
    let printed = Output::of(azure.command(&["--only=scenarios"]), "yes\n").await.unwrap().success();
    assert!(printed.contains("passed   delete_the_cluster"), "{printed}");
    assert_eq!(azure.sim.schema_violations(), [""; 0]);
    azure.assert_cleaned_up();
}

#[tokio::test]
async fn nothing_is_sent_without_an_endpoint_or_without_consent() {
    let azure = Subscription::start().await;
    let mut no_endpoint = azure.command(&["--yes"]);
    no_endpoint.env_remove("ARM_URL");
    let refused = Output::of(no_endpoint, "").await.unwrap();
    assert!(refused.code != 0 && refused.stderr.contains("--arm-url"), "{refused:?}");

    let unasked = Output::of(azure.command(&[]), "").await.unwrap();
    assert!(unasked.code != 0 && unasked.stdout.contains("Cost: "), "{unasked:?}");
    assert_eq!((azure.sim.request_count(), azure.sim.token_requests().len()), (0, 0));
}

#[tokio::test]
async fn the_group_is_deleted_after_a_failure() {
    let azure = Subscription::start().await;
    azure.sim.inject(Fault::new(Effect::error(403, "AuthorizationFailed")).url("/agentPools/"));
    let failed = Output::of(azure.command(&["--yes", "--only=probes"]), "").await.unwrap();
    assert!(failed.code != 0 && failed.stderr.contains("AuthorizationFailed"), "{failed:?}");
    azure.assert_cleaned_up();
}

#[tokio::test]
async fn the_group_is_deleted_after_an_interrupt() {
    let azure = Subscription::start().await;
    azure.sim.hold("");
    let run =
        process::Process::spawn(azure.command(&["--yes", "--only=probes"]), azure.dir.path().join("log")).unwrap();
    run.wait_until(async || !azure.sim.running().is_empty()).await.unwrap();
    run.signal(Signal::SIGINT);
    assert_eq!(run.ended().await.unwrap().code(), Some(1), "{}", run.log());
    azure.assert_cleaned_up();
}
