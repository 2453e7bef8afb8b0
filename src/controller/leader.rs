//! Leader election. A replica that loses the lease exits, which is the surest way to stop writing.

use std::time::Duration;

use anyhow::{Context as _, anyhow};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1 as coordination;
use kube::Api;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use parking_lot::Mutex;
use tokio::{sync::watch, task::JoinHandle, time};

use super::Context;
use crate::metrics::METRICS;

/// Until when this replica is known to lead. The lease manager says nothing while it cannot reach the API server, nor
/// can it while the process is frozen, so each write checks this.
#[derive(Default)]
pub struct Lease(Mutex<Timestamp>);

impl Lease {
    pub fn is_held(&self) -> bool {
        Timestamp::now() < *self.0.lock()
    }
}

pub struct Election {
    identity: String,
    duration: Duration,
    leads: watch::Receiver<bool>,
    manager: JoinHandle<kube_lease_manager::Result<LeaseManager>>,
}

impl Election {
    pub async fn enter(context: &Context) -> anyhow::Result<Self> {
        let options = &context.options;
        let identity = format!("{}_{}", std::env::var("HOSTNAME").unwrap_or_default(), uuid::Uuid::new_v4());
        let seconds = options.lease_duration.as_secs().max(2);
        let manager = LeaseManagerBuilder::new(context.kube.clone(), &options.lease_name)
            .with_namespace(&options.operator_namespace)
            .with_identity(&identity)
            .with_duration(seconds)
            .with_grace(seconds * 2 / 3)
            .build()
            .await
            .with_context(|| format!("opening the Lease {}/{}", options.operator_namespace, options.lease_name))?;
        let (leads, manager) = manager.watch().await;
        Ok(Self { identity, duration: Duration::from_secs(seconds), leads, manager })
    }

    pub async fn won(&mut self, context: &Context) -> anyhow::Result<()> {
        self.leads.wait_for(|leads| *leads).await.context("the election has ended")?;
        self.confirm(context).await;
        METRICS.leader.set(1);
        Ok(())
    }

    pub async fn lost(&mut self, context: &Context) -> anyhow::Error {
        let deposed = async |leads: &mut watch::Receiver<bool>| _ = leads.wait_for(|leads| !leads).await;
        while time::timeout(self.duration / 6, deposed(&mut self.leads)).await.is_err() {
            self.confirm(context).await;
            if !context.lease.is_held() {
                break;
            }
        }
        anyhow!("lost the Lease {}; exiting so that only the new leader writes", context.options.lease_name)
    }

    /// Reads when the lease was last renewed. That time is from this replica's own clock.
    async fn confirm(&self, context: &Context) {
        let leases = Api::<coordination::Lease>::namespaced(context.kube.clone(), &context.options.operator_namespace);
        if let Ok(Ok(lease)) = time::timeout(self.duration / 3, leases.get(&context.options.lease_name)).await {
            let ours = lease.spec.filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity));
            let renewed = ours.and_then(|spec| spec.renew_time);
            *context.lease.0.lock() = renewed.map(|renewed| renewed.0 + self.duration).unwrap_or_default();
        }
    }

    /// Gives the lease up, so that a replica that starts next need not wait for it to expire.
    pub async fn resign(self) {
        drop(self.leads);
        _ = time::timeout(Duration::from_secs(5), self.manager).await;
    }
}
