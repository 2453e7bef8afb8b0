//! Two replicas of the operator, restarted as the kubelet would.

use aks_e2e::harness::{Signal, json};
use aks_e2e::sandbox::{Operator, Sandbox};
use jiff::Timestamp;

use crate::round::{Round, patiently};
use crate::tally::Group;

pub const ROLL_CAP: usize = 3;

pub async fn start(sandbox: &Sandbox) -> [Operator; 2] {
    let flags = [
        ("--max-concurrent-rolls", &*ROLL_CAP.to_string()),
        ("--lease-duration", "15s"),
        ("--sweep-interval", "500ms"),
        ("--retry-delay", "200ms"),
        // Hours pass in seconds here, which no token bucket allows for.
        ("--rate-limit-factor", "10000"),
    ];
    [sandbox.spawn_operator(&flags).await.unwrap(), sandbox.spawn_operator(&flags).await.unwrap()]
}

impl Round<'_> {
    pub fn restart_ended_replicas(&mut self) {
        for replica in self.replicas.iter().filter(|replica| replica.exit_status().is_some()) {
            self.history.crashes.push(Timestamp::now());
            replica.respawn().unwrap();
        }
    }

    pub async fn leader(&self) -> Option<&Operator> {
        for replica in &self.replicas {
            if replica.leads().await {
                return Some(replica);
            }
        }
        None
    }

    pub async fn kill_leader(&mut self) {
        let Some(leader) = self.leader().await else { return };
        leader.kill();
        // As if the lease had run out, which saves the wait.
        let (api, past) = (self.sandbox.operator_api(), json!({"spec": {"renewTime": "2000-01-01T00:00:00.000000Z"}}));
        patiently(async || api.patch("lease/aks-operator", &past).await).await;
        self.tally.count(Group::FaultsInKubernetes, "SIGKILL");
    }

    pub async fn change_leader(&mut self) {
        let Some(leader) = self.leader().await else { return };
        leader.signal(Signal::SIGTERM);
        self.tally.count(Group::FaultsInKubernetes, "leader change");
    }

    pub async fn restart_api_server(&mut self) {
        self.sandbox.plane.restart().await.unwrap();
        self.history.crashes.push(Timestamp::now());
        self.tally.count(Group::FaultsInKubernetes, "API server restart");
    }
}
