//! What `import` writes.

use serde_json::{Value, json};

use crate::support::*;

/// Imports `live`, and holds that the result plans as no change.
#[track_caller]
fn import(live: &Value, flags: &str) -> Output {
    let folder = Folder::new();
    let imported =
        folder.write("live.json", live.to_string()).run(&format!("import --live live.json {flags}")).exits(0);
    folder
        .pipe(&imported.stdout, "plan -f - --live live.json")
        .exits(0)
        .never_says("Warning")
        .never_says("Not evaluated");
    imported
}

fn names(output: &Output, kind: &str) -> Vec<Value> {
    output
        .documents()
        .iter()
        .filter(|found| found["kind"] == kind)
        .map(|found| found["metadata"]["name"].clone())
        .collect()
}

#[test]
fn leaves_out_what_azure_owns() {
    let output = import(&live(), "");
    assert_eq!((output.stdout.as_str(), output.stderr.as_str()), (MANIFESTS, ""));
}

#[test]
fn flags_set_the_namespace_the_credential_and_observation() {
    let documents = import(&live(), "--observe -n team --credential east").documents();
    assert!(documents.iter().all(|found| found["metadata"]["namespace"] == "team"));
    assert_eq!(documents[0]["spec"]["management"], "Observe");
    assert_eq!(documents[0]["spec"]["credentialRef"]["name"], "east");
}

#[test]
fn ids_choose_among_saved_clusters_and_names_never_collide() {
    let fleet =
        json!([live_named("a", "Web_1"), live_named("b", "web-1"), live_named("b", "web_1"), live_named("b", "db")]);
    let all = names(&import(&fleet, SUBSCRIPTION), "AksCluster");
    assert_eq!(all[..3], ["a-web-1", "db", "b-web-1"]);
    assert!(all[3].as_str().unwrap().starts_with("b-web-1-"));
    assert_eq!(
        names(&import(&fleet, &format!("/subscriptions/{SUBSCRIPTION}/resourcegroups/A/")), "AksCluster"),
        ["web-1"]
    );
    assert_eq!(names(&import(&fleet, &cluster_id("b", "db")), "AksCluster"), ["db"]);
    let folder = Folder::new();
    folder.pipe(LIVE, &format!("import --live - {}", cluster_id("rg", "other"))).exits(1).says("found no cluster");
}

#[test]
fn a_cluster_that_we_own_gets_its_object_back_and_anothers_is_warned_of() {
    let mut owned = live();
    owned["tags"]["aks-operator-owner"] = "default/team/main".into();
    let output = import(&owned, "").never_says("aks-operator-owner");
    assert_eq!(output.documents()[0]["metadata"], json!({"name": "main", "namespace": "team"}));
    Folder::new()
        .pipe(&owned.to_string(), "import --live - --instance west")
        .exits(0)
        .says("will plan as NeedsApproval");
}

#[test]
fn declares_nothing_that_would_act_later() {
    let stopped = LIVE.replace("Running", "Stopped").replace("\"count\": 3", "\"count\": 0");
    import(&serde_json::from_str(&stopped).unwrap(), "").never_says("count: 0").never_says("Stopped");

    let mut live = live();
    live["properties"]["kubernetesVersion"] = "1.31.2".into();
    live["properties"]["httpProxyConfig"] = json!({"httpProxy": "http://me:hunter2@proxy/"});
    live["properties"]["agentPoolProfiles"][0]["osSKU"] = "LinuxOfTomorrow".into();
    import(&live, "").says("kubernetesVersion: \"1.30.9\"").never_says("hunter2").never_says("osSKU");
    live["properties"]["autoUpgradeProfile"] = json!({"upgradeChannel": "patch"});
    import(&live, "").says("kubernetesVersion: \"1.30\"");
    live["properties"]["autoUpgradeProfile"] = json!({"upgradeChannel": "stable"});
    import(&live, "").never_says("kubernetesVersion").never_says("orchestratorVersion");
}

#[test]
fn saved_children_are_imported_in_either_form() {
    let id = |path| format!("{}/{path}", cluster_id("rg", "prod"));
    let extension = |name: &'static str| {
        format!("{}/providers/Microsoft.KubernetesConfiguration/extensions/{name}", cluster_id("rg", "prod"))
    };
    let window = json!({"schedule": {"daily": {"intervalDays": 1}}, "durationHours": 4, "startTime": "22:00", "startDate": "2026-01-01"});
    let saved = json!([
        live(),
        {"id": id("maintenanceConfigurations/aksManagedAutoUpgradeSchedule"), "maintenanceWindow": window, "resourceGroup": "rg"},
        {"id": id("trustedAccessRoleBindings/backup"), "properties": {"roles": ["a/b/c"], "provisioningState": "Succeeded"}},
        {"id": id("managedNamespaces/web"), "location": "westeurope", "properties": {"labels": {"a": "b"}, "deletePolicy": "Keep"}},
        {"id": extension("flux"), "properties": {"extensionType": "microsoft.flux", "autoUpgradeMinorVersion": true, "version": "1.2.3"}},
        {"id": extension("aks-managed-metrics"), "properties": {"extensionType": "microsoft.azuremonitor"}},
    ]);
    let output = import(&saved, "").says("startTime: \"22:00\"").never_says("startDate").never_says("1.2.3");
    assert_eq!(names(&output, "AksMaintenanceConfiguration"), ["prod-aksmanagedautoupgradeschedule"]);
    assert_eq!(names(&output, "AksTrustedAccessRoleBinding"), ["prod-backup"]);
    assert_eq!(names(&output, "AksManagedNamespace"), ["prod-web"]);
    assert_eq!(names(&output, "AksExtension"), ["prod-flux"]);
}

#[test]
fn out_dir_gets_a_file_per_cluster_and_loses_no_edit() {
    let folder = Folder::new();
    folder.write("live.json", json!([live(), live_named("rg", "test")]).to_string());
    let import = || folder.run("import --live live.json --out-dir out");
    assert_eq!(import().exits(0).says("2 files").stdout, "");
    assert_eq!(std::fs::read_to_string(folder.0.path().join("out/prod.yaml")).unwrap(), MANIFESTS);
    folder.run("plan -f out --live live.json").exits(0).says("6 NoChange");
    import().exits(0);
    folder.write("out/test.yaml", "# mine");
    import().exits(1).says("test.yaml exists");
}
