//! What `plan` says, and how it exits.

use serde_json::{Value, json};

use crate::support::*;

const SIZE: &str = "vmSize: Standard_D4s_v5";
const BIGGER: &str = "vmSize: Standard_D8s_v5";

fn approved(manifests: &str, name: &str, token: &Value) -> String {
    manifests.replacen(
        &format!("  name: {name}\n"),
        &format!("  name: {name}\n  annotations: {{aks-operator.io/approve: {token}}}\n"),
        1,
    )
}

fn without_the_spot_pool(manifests: &str) -> &str {
    &manifests[..manifests.rfind("---").unwrap()]
}

#[test]
fn each_verdict_has_its_exit_code() {
    plan(MANIFESTS, "").exits(0).says("Plan: NoChange (3 NoChange)");
    plan(edited("count: 3", "count: 4"), "").exits(2).says("properties.count: 3 -> 4");
    plan(edited("count: 3", "count: 2"), "").exits(3).says("Disrupts: 1 node of pool system");
    plan(edited("mode: System", "mode: Sistem"), "").exits(1).says("did you mean System?");
    let token = plan(edited(SIZE, BIGGER), "-o json").exits(4).object("prod-system")["approvalToken"].take();
    plan(approved(&edited(SIZE, BIGGER), "prod-system", &token), "").exits(5);
    // The token is for that change alone.
    plan(approved(&edited(SIZE, "vmSize: Standard_D16s_v5"), "prod-system", &token), "").exits(4);

    let folder = Folder::new();
    folder
        .write("base.yaml", edited("azureName: spot", "azureName: spot\n  deletionPolicy: Delete"))
        .write("live.json", LIVE);
    let removed = folder.pipe(without_the_spot_pool(MANIFESTS), "plan -f - --base base.yaml --live live.json");
    removed.exits(6).says("- AksNodePool default/prod-spot: Delete").says("delete pool spot");
}

#[test]
fn json_has_the_documented_shape() {
    let output = plan(edited("count: 3", "count: 4"), "-o json -n team").exits(2);
    assert_eq!((&output.json()["schemaVersion"], &output.json()["verdict"]), (&json!(1), &json!("InPlace")));
    let unchanged = json!({"kind": "AksCluster", "namespace": "team", "name": "prod", "verdict": "NoChange",
        "approvalToken": null, "warnings": [], "changes": [], "steps": []});
    assert_eq!(output.object("prod"), unchanged);
    let pool = output.object("prod-system");
    let change = &pool["changes"][0];
    assert_eq!(
        json!([change["path"], change["from"], change["to"], change["impact"]]),
        json!(["properties.count", 3, 4, "InPlace"])
    );
    let [step] = &pool["steps"].as_array().unwrap()[..] else { panic!("{pool}") };
    assert_eq!(step["method"], "PUT");
    assert_eq!(step["url"], format!("{}/agentPools/system?api-version=2026-09-01", cluster_id("rg", "prod")));
    assert_eq!(step["body"]["properties"]["count"], 4);
}

#[test]
fn a_plan_that_needs_approval_sends_nothing_and_shows_what_would_follow() {
    let pool = plan(edited(SIZE, BIGGER), "-o json").object("prod-system");
    assert_eq!(pool["steps"], json!([]));
    assert_eq!(pool["stepsOnceApproved"][0]["body"]["properties"]["vmSize"], "Standard_D8s_v5");
    let token = pool["approvalToken"].as_str().unwrap();
    plan(edited(SIZE, BIGGER), "")
        .says("Disrupts: 3 nodes of pool system")
        .says(&format!(
            "kubectl annotate --overwrite -n default aksnodepool/prod-system aks-operator.io/approve={token}"
        ))
        .says("Steps, once approved:\n    1. create pool")
        .never_says("\x1b");
}

#[test]
fn an_upgrade_is_one_way_and_its_steps_are_in_order() {
    plan(MANIFESTS.replace("\"1.30\"", "\"1.31\""), "")
        .exits(3)
        .says("Disruptive, one-way")
        .says("Not evaluated: whether Azure offers")
        .says("1. upgrade the control plane of cluster prod to 1.31\n    2. upgrade pool system to 1.31");
}

#[test]
fn a_cluster_that_is_not_in_azure_is_a_create_unless_it_is_to_be_adopted() {
    let folder = Folder::new();
    folder.write("none.json", "[]");
    folder.pipe(MANIFESTS, "plan -f - --live none.json").exits(1).says("to adopt");
    let new = edited("origin: Adopt", "origin: Create");
    let created = folder.pipe(&new, "plan -f - --live none.json -o json -n team --instance east").exits(2);
    assert_eq!(created.object("prod")["steps"][0]["body"]["tags"]["aks-operator-owner"], "east/team/prod");
}

#[test]
fn the_base_stands_in_for_status() {
    let untagged = edited("    team: platform\n", "");
    plan(&untagged, "").exits(0).says("Without --base");
    plan(&untagged, "--base base.yaml").exits(2).says("tags.team: platform -> (none)").never_says("Without --base");

    let rotating = edited("origin: Adopt", "origin: Adopt\n  rotate: {certificates: january}");
    plan(&rotating, "").exits(0).says("Not evaluated: spec.rotate.certificates");
    plan(&rotating, "--base base.yaml").exits(3).says("rotate the certificates");
    plan(&rotating, "--base m.yaml").exits(0).never_says("Not evaluated");

    plan(without_the_spot_pool(MANIFESTS), "--base base.yaml").exits(0).says("prod-spot").says("stays in Azure");
    plan("", "--base base.yaml").exits(0).says("3 NoChange");
    plan(edited("azureName: spot", "azureName: cheap"), "--base base.yaml").exits(1).says("azureName is immutable");
    // A pool's object may be renamed, since the old one is gone at once.
    plan(edited("name: prod-spot", "name: batch"), "--base base.yaml").exits(0);
}

#[test]
fn removing_a_cluster_deletes_it_only_by_its_own_policy() {
    let folder = Folder::new();
    folder.write("live.json", LIVE).write("none/.keep", "");
    let remove_all = |base: String| folder.pipe(&base, "plan -f none --base - --live live.json -o json");
    let deleted = remove_all(edited("origin: Adopt", "origin: Adopt\n  deletionPolicy: Delete")).exits(6);
    assert_eq!(deleted.object("prod")["steps"][0]["method"], "DELETE");
    remove_all(edited("azureName: spot", "azureName: spot\n  deletionPolicy: Delete")).exits(0);
}

#[test]
fn objects_that_do_not_fit_together_are_invalid() {
    let (cluster, pools) = MANIFESTS.split_at(MANIFESTS[1..].find("---").unwrap() + 1);
    plan(pools, "").exits(1).says("hold no AksCluster prod");
    plan(pools, "--base base.yaml").exits(1).says("hold no AksCluster prod");
    let twin = cluster.replace("name: prod", "name: twin").replace("origin:", "azureName: prod\n  origin:");
    let output =
        plan(format!("{twin}{MANIFESTS}"), "--base base.yaml -o json").exits(1).says("manages the same cluster");
    assert_eq!(output.object("prod")["verdict"], "NoChange");
}

#[test]
fn busy_and_stopped_stand_beside_the_verdict() {
    let folder = Folder::new();
    let against = |live: String| folder.write("live.json", live).pipe(MANIFESTS, "plan -f - --live live.json");
    against(LIVE.replacen("Succeeded", "Upgrading", 1)).exits(0).says("NoChange (busy: Upgrading)");
    against(LIVE.replace("Running", "Stopped").replace("\"count\": 3", "\"count\": 0")).exits(0).says("(Stopped");
}

#[test]
fn a_child_is_compared_with_its_saved_body_or_else_not_evaluated() {
    let binding = "---\napiVersion: aks-operator.io/v1alpha1\nkind: AksTrustedAccessRoleBinding\nmetadata: {name: backup}\n\
                   spec: {clusterRef: {name: prod}, properties: {roles: [Microsoft.DataProtection/backupVaults/backup-operator]}}\n";
    let manifests = format!("{MANIFESTS}{binding}");
    plan(&manifests, "").exits(0).says("Not evaluated: how it differs");
    let saved = json!({"id": cluster_id("rg", "prod") + "/trustedAccessRoleBindings/backup", "properties": {"roles": ["other"]}});
    let folder = Folder::new();
    folder.write("live/cluster.json", LIVE).write("live/binding.json", saved.to_string());
    folder.pipe(&manifests, "plan -f - --live live").exits(2).says("properties.roles");
}

#[test]
fn no_format_shows_a_secret() {
    let proxied = edited(
        "dnsPrefix: prod",
        "dnsPrefix: prod\n    httpProxyConfig: {httpProxy: \"http://me:hunter2@proxy:3128/\"}",
    );
    let inline = edited("dnsPrefix: prod", "dnsPrefix: prod\n    windowsProfile: {adminPassword: hunter2}");
    let broken = format!("{MANIFESTS}---\nkind: Secret\nstringData: {{password: hunter2, [\n");
    for format in ["text", "json", "markdown"] {
        let flags = format!("-o {format}");
        plan(&proxied, &flags).says("***@proxy").never_says("hunter2");
        plan(&inline, &flags).exits(1).says("is a secret").never_says("hunter2");
        plan(&broken, &flags).exits(1).never_says("hunter2");
    }
}

#[test]
fn text_from_a_manifest_stays_text() {
    let odd = edited("team: platform", r#""a|`b": "\e[2J\n```\n</details> @all""#);
    plan(&odd, "").exits(2).never_says("\x1b").says(r"\n```\n");
    let page = plan(&odd, "-o markdown").exits(2).says("| `tags.a??b` |").stdout;
    assert_eq!(page.lines().filter(|line| line.trim_start().starts_with("```")).count(), 2, "{page}");
    plan(edited("name: prod-system", "name: a; reboot").replace(SIZE, BIGGER), "").exits(1).never_says("kubectl");
}

#[test]
fn colours_follow_the_terminal_conventions() {
    let folder = Folder::new();
    let mut command = folder.write("live.json", LIVE).command("plan -f - --live live.json");
    Output::of(command.env("CLICOLOR_FORCE", "1"), &edited(SIZE, BIGGER)).says("\x1b[31mNeedsApproval");
}

#[test]
fn markdown_for_200_changed_clusters_fits_a_comment_with_the_worst_first() {
    let folder = Folder::new();
    folder.write("live.json", Value::from_iter((0..200).map(|n| live_named("rg", &format!("c{n:03}")))).to_string());
    let mut manifests = folder.run("import --live live.json").exits(0).stdout.replace("\"1.30\"", "\"1.31\"");
    let last = manifests.rfind(SIZE).unwrap();
    manifests.replace_range(last..last + SIZE.len(), BIGGER);
    let output = folder.write("m.yaml", manifests).run("plan -f m.yaml --live live.json -o markdown").exits(4);
    assert!(output.stdout.len() < 62_000, "{}", output.stdout.len());
    output
        .says("200 clusters: 1 NeedsApproval, 199 Disruptive, 200 InPlace, 200 NoChange")
        .says("|---|\n| `AksNodePool default/c199-system` | **NeedsApproval** | ")
        .says("aksnodepool/c199-system aks-operator.io/approve=")
        .says("Left out for length");
}

#[test]
fn the_kind_follows_the_sku() {
    let mut live = live();
    (live["kind"], live["sku"]["name"]) = ("Automatic".into(), "Automatic".into());
    let folder = Folder::new();
    folder.write("live.json", live.to_string());
    let planned = folder.pipe(&edited("tier: Standard", "name: Base"), "plan -f - --live live.json -o json");
    assert_eq!(planned.object("prod")["steps"][0]["body"]["kind"], "Base");
}

#[test]
fn a_takeover_hints_at_the_flags_that_name_the_owner() {
    let mut live: Value = serde_json::from_str(LIVE).unwrap();
    live["tags"]["aks-operator-owner"] = "default/team/prod".into();
    let folder = Folder::new();
    folder.write("live.json", live.to_string());
    folder.pipe(MANIFESTS, "plan -f - --live live.json").exits(4).says("check --instance and --namespace");
    folder.pipe(MANIFESTS, "plan -f - --live live.json --namespace team").exits(0);
}
