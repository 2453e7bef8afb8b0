//! What Argo CD, Flux, Helm and kubectl make of the objects.

use std::fs;

use aks_e2e::harness::*;
use aks_e2e::sandbox::AKS_KINDS;

use crate::chart;

fn lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => format!("\"{}\"", text.bytes().map(|byte| format!("\\{byte:03}")).collect::<String>()),
        Value::Array(items) => format!("{{{}}}", items.iter().map(lua).collect::<Vec<_>>().join(",")),
        Value::Object(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|(key, value)| format!("[{}]={}", lua(&json!(key)), lua(value))).collect();
            format!("{{{}}}", fields.join(","))
        }
        plain => plain.to_string(),
    }
}

/// The script's `STATUS MESSAGE` for a live object. Like Argo CD, this leaves it without Lua's libraries.
async fn health(t: &Test, object: &str) -> String {
    let object = t.get(object).await;
    let script = fs::read_to_string(repository("config/argocd/health.lua")).unwrap();
    let program = format!(
        "obj = {}\ngetmetatable('').__index, string, math, io, os = nil\nlocal health = (function()\n{script}\nend)()\n\
         print(health.status .. ' ' .. health.message)",
        lua(&object)
    );
    fs::write(t.path("health.lua"), program).unwrap();
    t.run("lua", &["health.lua"]).await.success()
}

async fn assert_health(t: &Test, object: &str, start: &str) {
    let health = health(t, object).await;
    assert!(health.starts_with(start), "{object}: expected {start}, got {health}");
}

pub fn one_of_each_kind() -> Vec<Value> {
    let vault = format!(
        "{}/providers/Microsoft.DataProtection/backupVaults/vault",
        cluster_id("prod").split("/providers").next().unwrap()
    );
    let mut objects = plain("prod").to_vec();
    objects.extend([
        child("AksMaintenanceConfiguration", "prod", "default")
            .properties("timeInWeek: [{day: Sunday, hourSlots: [2]}]"),
        child("AksTrustedAccessRoleBinding", "prod", "backup").properties(
            json!({"sourceResourceId": vault, "roles": ["Microsoft.DataProtection/backupVaults/backup-operator"]}),
        ),
        child("AksManagedNamespace", "prod", "team").properties(
            "defaultResourceQuota: {cpuRequest: 1000m, cpuLimit: 2000m, memoryRequest: 1Gi, memoryLimit: 2Gi}",
        ),
        child("AksExtension", "prod", "flux").properties("extensionType: microsoft.flux"),
    ]);
    objects
}

#[tokio::test]
async fn argo_cd_sees_every_kind_progress_become_healthy_pause_and_degrade() {
    let t = Test::builder().unthrottled().no_operator().start().await;
    let objects = one_of_each_kind();
    let names: Vec<_> = objects.iter().map(Value::reference).collect();
    let all_are = async |start| {
        for name in &names {
            assert_health(&t, name, start).await;
        }
    };
    t.apply(objects).await;
    all_are("Progressing Waiting for aks-operator").await;
    assert_health(&t, &format!("credential/{}", t.install.credential), "Healthy").await;

    t.start_operator().await;
    t.all_ready().await;
    all_are("Healthy Synced").await;

    t.patch_spec("cluster/prod", "suspend: true").await;
    for name in &names {
        t.condition(name, "Ready", true, "Suspended").await;
    }
    all_are("Suspended Suspended").await;

    t.patch_spec("cluster/prod", "{suspend: false, credentialRef: {name: absent}}").await;
    for name in &names {
        t.stalled(name, "").await;
    }
    all_are("Degraded").await;
}

#[tokio::test]
async fn argo_cd_tells_stale_working_and_awaiting_approval_apart() {
    let t = Test::start().await;
    t.create(plain("prod")).await;
    let pool = "pool/prod-user";

    t.kill_operator();
    t.patch_properties(pool, "count: 3").await;
    assert_health(&t, pool, "Progressing Waiting for aks-operator").await;

    t.sim.hold("");
    t.start_operator().await;
    t.reconciling(pool, "Applying").await;
    assert_health(&t, pool, "Progressing Applying").await;
    t.sim.release();
    t.ready(pool).await;

    t.patch_properties(pool, "vmSize: Standard_D8s_v5").await;
    let token = t.approval_token(pool).await;
    let health = health(&t, pool).await;
    assert!(health.starts_with("Suspended ApprovalRequired") && health.contains(&token), "{health}");

    t.apply(secret("taken", "value", "someone else's")).await;
    t.patch_spec("cluster/prod", "exports: {kubeconfig: {name: taken}}").await;
    t.condition("cluster/prod", "Exported", false, "").await;
    assert_health(&t, "cluster/prod", "Degraded").await;
}

#[tokio::test]
async fn the_argo_cd_component_registers_the_script_for_every_kind() {
    let t = Test::builder().no_operator().start().await;
    t.run("cp", &["-r", repository("config/argocd").to_str().unwrap(), "argocd"]).await.success();
    t.file("argocd-cm.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {url: kept}}");
    t.file("kustomization.yaml", "{resources: [argocd-cm.yaml], components: [argocd]}");
    let built = t.run("kubectl", &["kustomize", "."]).await.success().document();
    assert_eq!((text(&built["metadata"]["name"]), text(&built["data"]["url"])), ("argocd-cm", "kept"));
    let script = fs::read_to_string(repository("config/argocd/health.lua")).unwrap();
    for kind in AKS_KINDS.iter().chain(&["AksCredential"]) {
        assert_eq!(built["data"][format!("resource.customizations.health.aks-operator.io_{kind}")], script);
    }
}

#[tokio::test]
async fn the_flux_examples_fit_flux_and_the_chart() {
    let t = Test::builder().no_operator().start().await;
    let flux = t
        .run("flux", &["install", "--export", "--components=source-controller,kustomize-controller,helm-controller"])
        .await;
    let mut flux = flux.success().documents();
    let used = ["GitRepository", "Kustomization", "HelmRelease"];
    flux.retain(|object| object["kind"] == "Namespace" || used.contains(&text(&object["spec"]["names"]["kind"])));
    t.file("flux.yaml", flux);
    t.run("kubectl", &["apply", "--server-side", "-f", "flux.yaml"]).await.success();
    t.run("kubectl", &["wait", "--for=condition=Established", "crd", "--all"]).await.success();
    t.api.create_namespace("platform").await.unwrap();

    let examples = repository("config/flux");
    let applied = t.run("kubectl", &["apply", "--dry-run=server", "-f", examples.to_str().unwrap()]).await.success();
    assert_eq!(applied.lines().count(), 4, "{applied}");
    let release = fs::read_to_string(examples.join("operator.yaml")).unwrap().documents().pop().unwrap();
    assert!(chart::template(&t, &release["spec"]["values"]).await.success().contains("kind: AksCredential"));
}

/// Helm 4 waits with kstatus, the library that Flux uses.
#[tokio::test]
async fn helm_wait_is_neither_early_nor_stale() {
    let t = Test::builder().no_operator().start().await;
    fs::create_dir_all(t.path("fleet/templates")).unwrap();
    t.file("fleet/Chart.yaml", "{apiVersion: v2, name: fleet, version: 1.0.0}");
    let deploy = async |count: u32, timeout: &str| {
        let [cluster, system, user] = plain("prod");
        t.file("fleet/templates/prod.yaml", t.localized([cluster, system, user.properties(json!({"count": count}))]));
        t.run("helm", &["upgrade", "--install", "fleet", "./fleet", "--wait", "--timeout", timeout]).await
    };
    let times_out = async |count| {
        let output = deploy(count, "3s").await;
        assert!(output.code != 0 && output.stderr.contains("prod-user not ready"), "{output:?}");
    };
    let nodes = || t.live(&pool_id("prod", "user"))["properties"]["count"].take();

    // No status yet.
    times_out(2).await;
    t.start_operator().await;
    deploy(2, "2m").await.success();
    assert_eq!((nodes(), t.sim.running().len()), (json!(2), 0));

    // Ready, but for the generation before.
    t.kill_operator();
    times_out(3).await;

    // Azure has accepted the change and is still at work.
    t.sim.hold("");
    t.start_operator().await;
    t.reconciling("pool/prod-user", "Applying").await;
    times_out(3).await;
    t.sim.release();
    deploy(3, "2m").await.success();
    assert_eq!((nodes(), t.sim.running().len()), (json!(3), 0));
}

#[tokio::test]
async fn applying_again_shows_no_diff_and_causes_no_write() {
    let t = Test::builder().unthrottled().start().await;
    let manifests = one_of_each_kind().into_iter().map(|object| object.spec("deletionPolicy: Delete"));
    t.file("prod.yaml", t.localized(manifests.collect::<Vec<_>>()));
    t.run("kubectl", &["apply", "-f", "prod.yaml"]).await.success();
    t.all_ready().await;
    t.sim.clear_requests();

    for side in ["--server-side=false", "--server-side=true"] {
        t.run("kubectl", &["apply", side, "-f", "prod.yaml"]).await.success();
        t.expect_writes(&[]).await;
        assert_eq!(t.run("kubectl", &["diff", side, "-f", "prod.yaml"]).await.success(), "");
    }
    for object in t.api.aks_objects().await.unwrap() {
        assert_eq!(object["metadata"]["generation"], 1, "{}", object.reference());
    }
}
