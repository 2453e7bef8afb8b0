//! The four kinds that live under a cluster without being in its body.

use aks_e2e::harness::*;
use aks_e2e::sim::{Effect, Fault};

struct Case {
    kind: &'static str,
    /// The path under the cluster, as a write's summary has it, and the provider before that.
    path: &'static str,
    provider: &'static str,
    properties: &'static str,
    change: &'static str,
    update: &'static str,
    /// An undeclared value that the change must keep.
    outside: &'static str,
    immutable: Option<&'static str>,
}

const MAINTENANCE: Case = Case {
    kind: "AksMaintenanceConfiguration",
    path: "maintenanceConfigurations/aksManagedAutoUpgradeSchedule",
    provider: "",
    properties: "maintenanceWindow: {schedule: {weekly: {intervalWeeks: 1, dayOfWeek: Sunday}}, startTime: '01:00', durationHours: 4}",
    change: "maintenanceWindow: {durationHours: 6}",
    update: "PUT",
    outside: "maintenanceWindow: {utcOffset: '+02:00'}",
    immutable: None,
};

const TRUSTED_ACCESS: Case = Case {
    kind: "AksTrustedAccessRoleBinding",
    path: "trustedAccessRoleBindings/backup",
    provider: "",
    properties: "{sourceResourceId: /subscriptions/s/resourceGroups/rg/providers/Microsoft.DataProtection/backupVaults/a, roles: [reader]}",
    change: "roles: [reader, writer]",
    update: "PUT",
    outside: "{}",
    immutable: Some(
        "sourceResourceId: /subscriptions/s/resourceGroups/rg/providers/Microsoft.DataProtection/backupVaults/b",
    ),
};

const NAMESPACE: Case = Case {
    kind: "AksManagedNamespace",
    path: "managedNamespaces/web",
    provider: "",
    properties: "{labels: {team: web}, defaultResourceQuota: {cpuRequest: 500m, cpuLimit: 1000m, memoryRequest: 1Gi, memoryLimit: 2Gi}}",
    change: "defaultResourceQuota: {cpuLimit: 2000m}",
    update: "PUT",
    outside: "labels: {cost: '42'}",
    immutable: None,
};

const EXTENSION: Case = Case {
    kind: "AksExtension",
    path: "extensions/flux",
    provider: "providers/Microsoft.KubernetesConfiguration/",
    properties: "{extensionType: microsoft.flux, configurationSettings: {multiTenancy.enforce: 'true'}}",
    change: "configurationSettings: {multiTenancy.enforce: 'false'}",
    update: "PATCH",
    outside: "configurationSettings: {helm-controller.enabled: 'false'}",
    immutable: Some("extensionType: microsoft.dapr"),
};

impl Case {
    fn manifest(&self) -> Value {
        child(self.kind, "prod", self.path.split_once('/').unwrap().1).properties(self.properties)
    }

    fn id(&self) -> String {
        format!("{}/{}{}", cluster_id("prod"), self.provider, self.path)
    }

    fn write(&self, method: &str) -> String {
        format!("{method} {}", self.path)
    }

    async fn lives_its_whole_life(&self) {
        let t = Test::start().await;
        let (manifest, object) = (self.manifest(), self.manifest().reference());
        let holds = |properties: &str| {
            let live = t.live(&self.id())["properties"].take();
            assert_eq!(live.clone().with(properties), live);
        };
        t.apply([cluster("prod"), pool("prod", "system"), manifest.clone()]).await;
        t.all_ready().await;
        t.expect_writes(&["PUT cluster", &self.write("PUT")]).await;
        holds(self.properties);

        t.delete(&object).await;
        t.gone(&object).await;
        t.sim.edit(&self.id(), json!({"properties": self.outside.document()}));
        t.apply(manifest).await;
        t.ready(&object).await;
        t.expect_writes(&[]).await;

        t.patch_properties(&object, self.change).await;
        t.ready(&object).await;
        t.expect_writes(&[&self.write(self.update)]).await;
        holds(self.change);
        holds(self.outside);

        t.sim.edit(&self.id(), json!({"properties": self.properties.document()}));
        t.expect_writes(&[&self.write(self.update)]).await;
        holds(self.change);

        if let Some(edit) = self.immutable {
            t.patch_properties(&object, edit).await;
            assert!(t.stalled(&object, "Invalid").await.contains(edit.split(':').next().unwrap()));
            t.expect_writes(&[]).await;
        }

        t.patch_spec(&object, "deletionPolicy: Delete").await;
        t.wait_for(&object, "a finalizer", |found| found["metadata"]["finalizers"].is_array()).await;
        t.delete(&object).await;
        t.gone(&object).await;
        t.expect_writes(&[&self.write("DELETE")]).await;
        assert_eq!(t.sim.get(&self.id()), None);
    }
}

#[tokio::test]
async fn a_maintenance_configuration_is_created_adopted_changed_and_deleted() {
    MAINTENANCE.lives_its_whole_life().await;
}

#[tokio::test]
async fn a_trusted_access_binding_is_created_adopted_changed_refused_and_deleted() {
    TRUSTED_ACCESS.lives_its_whole_life().await;
}

#[tokio::test]
async fn a_managed_namespace_is_created_adopted_changed_and_deleted() {
    NAMESPACE.lives_its_whole_life().await;
}

#[tokio::test]
async fn an_extension_is_created_adopted_changed_refused_and_deleted() {
    EXTENSION.lives_its_whole_life().await;
}

#[tokio::test]
async fn a_new_kind_of_schedule_takes_the_place_of_the_old() {
    let t = Test::start().await;
    t.create([cluster("prod"), pool("prod", "system"), MAINTENANCE.manifest()]).await;
    let object = MAINTENANCE.manifest().reference();
    t.patch_properties(&object, "maintenanceWindow: {schedule: {weekly: null, daily: {intervalDays: 2}}}").await;
    t.ready(&object).await;
    assert_eq!(
        t.live(&MAINTENANCE.id())["properties"]["maintenanceWindow"]["schedule"],
        json!({"daily": {"intervalDays": 2}})
    );
}

#[tokio::test]
async fn a_start_date_that_is_still_to_come_survives_and_one_that_has_passed_is_not_sent() {
    let t = Test::builder().sim(|config| config.switches.past_start_date_refused = true).start().await;
    t.create([cluster("prod"), pool("prod", "system"), MAINTENANCE.manifest()]).await;
    let object = MAINTENANCE.manifest().reference();
    for (hours, date, sent) in [(5, "2999-01-01", json!("2999-01-01")), (6, "2001-01-01", Value::Null)] {
        t.sim.edit(&MAINTENANCE.id(), json!({"properties": {"maintenanceWindow": {"startDate": date}}}));
        t.patch_properties(&object, json!({"maintenanceWindow": {"durationHours": hours}})).await;
        t.ready(&object).await;
        assert_eq!(t.body(&MAINTENANCE.write("PUT"))["properties"]["maintenanceWindow"]["startDate"], sent);
    }
}

#[tokio::test]
async fn a_protected_setting_is_sent_once_for_each_value() {
    let t = Test::start().await;
    let extension = EXTENSION.manifest().spec("secrets: {protectedSettings: {git.token: {name: git, key: token}}}");
    t.apply([cluster("prod"), pool("prod", "system"), extension]).await;
    assert!(t.stalled("AksExtension/prod-flux", "SecretMissing").await.contains("no Secret git"));
    t.create(secret("git", "token", "first-value")).await;
    assert_eq!(t.sim.secret(&EXTENSION.id(), "git.token").as_deref(), Some("first-value"));

    t.apply(secret("git", "token", "second-value")).await;
    t.expect_writes(&["PATCH extensions/flux"]).await;
    t.ready("AksExtension/prod-flux").await;
    assert_eq!(t.sim.secret(&EXTENSION.id(), "git.token").as_deref(), Some("second-value"));
    assert!(!format!("{}{}", t.get("AksExtension/prod-flux").await, t.operator().log()).contains("-value"));
}

#[tokio::test]
async fn children_are_read_on_their_own_slow_sweep_and_not_for_other_work_or_a_restart() {
    let t = Test::builder().flag("--child-sweep-interval", "1h").start().await;
    t.create(
        [
            plain("prod").to_vec(),
            [MAINTENANCE, TRUSTED_ACCESS, NAMESPACE, EXTENSION].map(|case| case.manifest()).into(),
        ]
        .concat(),
    )
    .await;
    t.start_operator().await;
    t.patch_properties("pool/prod-user", "count: 3").await;
    t.ready("pool/prod-user").await;
    t.sweeps(2).await;
    let under_cluster = t.sim.requests().into_iter().filter(|request| request.url.contains("/prod/"));
    assert_eq!(Vec::from_iter(under_cluster.map(|request| summary(&request))), ["PUT agentPools/user"]);
}

#[tokio::test]
async fn the_list_serves_for_the_cluster_while_its_children_and_kubeconfig_wait_their_turn_and_rest() {
    let t = Test::builder().unthrottled().start().await;
    let manifests = [cluster("prod"), pool("prod", "system"), MAINTENANCE.manifest(), EXTENSION.manifest()];
    t.create(manifests).await;
    t.kill_operator();
    t.wipe_status().await;
    t.sim.edit(&cluster_id("prod"), json!({"tags": {"aks-operator-owner": null}}));
    t.patch_spec("cluster/prod", "{origin: Adopt, exports: {kubeconfig: {name: kubeconfig}}}").await;
    t.sim.clear_requests();
    t.sim.inject(Fault::new(Effect::Throttle { retry_after: 1 }).url("/maintenanceConfigurations/"));
    t.start_operator().await;
    t.all_ready().await;
    t.condition("cluster/prod", "Exported", true, "").await;

    let count = |request: &str| t.sim.requests().iter().filter(|seen| summary(seen) == request).count();
    let reads = [MAINTENANCE.write("GET"), EXTENSION.write("GET"), "POST listClusterUserCredential".into()];
    t.until("three rounds of reads", async || reads.iter().all(|read| count(read) >= 3)).await;
    assert_eq!((count(&format!("{} 429", reads[0])), count("GET cluster")), (1, 0));
}

#[tokio::test]
async fn drift_in_a_child_is_not_forgotten_when_the_read_of_its_cluster_fails() {
    let t = Test::builder().flag("--child-sweep-interval", "5s").flag("--sweep-interval", "300ms").unthrottled();
    let t = t.start().await;
    t.create([cluster("prod"), pool("prod", "system"), MAINTENANCE.manifest()]).await;
    t.expect_writes(&[]).await;
    t.sim.inject(Fault::new(Effect::error(503, "ServerBusy")).method("GET").url("/prod?"));
    t.sim.edit(&MAINTENANCE.id(), json!({"properties": MAINTENANCE.change.document()}));
    t.wrote(&MAINTENANCE.write("PUT")).await;

    // Were it forgotten, the next slow sweep would find it again, and read the cluster once more before the write.
    let requests = t.sim.requests().into_iter().filter(|request| !request.lists_clusters());
    let requests: Vec<_> =
        requests.map(|request| summary(&request)).skip_while(|seen| seen != "GET cluster 503").collect();
    assert_eq!(requests[1..4], ["GET cluster".into(), MAINTENANCE.write("GET"), MAINTENANCE.write("PUT")]);
}
