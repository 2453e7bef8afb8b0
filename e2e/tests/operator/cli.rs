//! The commands against the simulator, the API server and the controller.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use aks_e2e::harness::*;
use aks_e2e::sandbox::{Output, tools};
use aks_e2e::sim::{self, Access};

async fn run(t: &Test, line: &str) -> Output {
    t.cli(&line.split(' ').collect::<Vec<_>>()).await
}

#[track_caller]
fn expect(output: &Output, code: i32, words: &[&str]) {
    let all = format!("{}{}", output.stdout, output.stderr);
    assert_eq!(output.code, code, "{all}");
    assert_says(&all, words);
}

fn subscription() -> String {
    format!("/subscriptions/{}", sim::SUBSCRIPTION_ID)
}

fn make_in_the_portal(t: &Test, group: &str, name: &str) -> Value {
    t.sim.create_cluster(&sim::cluster_id(group, name), json!({"properties": {"dnsPrefix": name}})).unwrap()
}

/// Imports `scope` to m.yaml, and clears the simulator's log.
async fn import(t: &Test, scope: &str) -> Vec<Value> {
    let manifests = run(t, &format!("import {scope}")).await.success();
    fs::write(t.path("m.yaml"), &manifests).unwrap();
    t.sim.clear_requests();
    manifests.documents()
}

/// The last part of each request's path, and its status.
fn reads(t: &Test) -> Vec<String> {
    let read = |request: &sim::Request| format!("{} {}", request.path().rsplit('/').next().unwrap(), request.status);
    assert_eq!(t.writes(), [""; 0]);
    t.sim.requests().iter().map(read).collect()
}

#[tokio::test]
async fn a_reader_imports_and_plans_200_clusters_from_the_list_alone() {
    let t = Test::builder().no_operator().start().await;
    let model = make_in_the_portal(&t, "rg", "c000").to_string();
    for n in 1..200 {
        t.sim.load_cluster(serde_json::from_str(&model.replace("c000", &format!("c{n:03}"))).unwrap()).unwrap();
    }
    t.sim.set_access(sim::CLIENT_ID, Access::Reader);
    assert_eq!(import(&t, &subscription()).await.len(), 400);
    let tokens = t.sim.token_requests().len();
    expect(&run(&t, "plan -f m.yaml").await, 0, &["400 NoChange"]);
    // Two full pages, and the empty one that a list may end with.
    assert_eq!(reads(&t), ["managedClusters 200"; 3]);
    assert_eq!(t.sim.token_requests().len(), tokens + 1);

    // One cluster does not pay for the whole list.
    import(&t, &cluster_id("c007")).await;
    expect(&run(&t, "plan -f m.yaml").await, 0, &["2 NoChange"]);
    assert_eq!(reads(&t), ["c007 200"]);
}

#[tokio::test]
async fn plan_reads_by_resource_group_without_rights_on_the_subscription() {
    let t = Test::builder().no_operator().start().await;
    ["a", "b", "c"].iter().for_each(|name| _ = make_in_the_portal(&t, "rg", name));
    let group = format!("{}/resourceGroups/rg", subscription());
    t.sim.set_access(sim::CLIENT_ID, Access::Scopes(vec![group.clone()]));
    let imported = import(&t, &group).await;
    t.file("new.yaml", plain("new"));
    expect(&run(&t, "plan -f m.yaml new.yaml").await, 2, &["create cluster new"]);
    assert_eq!(reads(&t), ["managedClusters 403", "managedClusters 200", "managedClusters 200", "new 404"]);

    // The operator's identity may well read the region's versions, so this one's lack of rights refuses nothing.
    t.file("up.yaml", imported[0].clone().properties("kubernetesVersion: '1.35'"));
    expect(&run(&t, "plan -f up.yaml").await, 2, &["a check was left out: HTTP 403", "Not evaluated"]);

    t.sim.deny(&group);
    expect(&run(&t, "plan -f m.yaml").await, 1, &["HTTP 403", "Reader role"]);
}

#[tokio::test]
async fn plan_asks_for_a_regions_versions_once_and_refuses_one_that_is_not_offered() {
    let t = Test::builder().no_operator().start().await;
    ["a", "b", "c"].iter().for_each(|name| _ = make_in_the_portal(&t, "rg", name));
    let mut clusters = import(&t, &subscription()).await;
    clusters.retain(|object| object["kind"] == "AksCluster");
    let at = |version| clusters.iter().map(move |one| one.clone().properties(json!({"kubernetesVersion": version})));
    t.file("m.yaml", at("1.35").collect::<Vec<_>>());
    let planned = run(&t, "plan -f m.yaml").await;
    expect(&planned, 2, &["3 InPlace"]);
    assert!(!planned.stdout.contains("Not evaluated"));
    assert_eq!(reads(&t).iter().filter(|read| *read == "kubernetesVersions 200").count(), 1);
    t.file("m.yaml", at("1.36").collect::<Vec<_>>());
    expect(&run(&t, "plan -f m.yaml").await, 1, &["Azure does not offer 1.36"]);
}

#[tokio::test]
async fn plan_signs_in_with_a_federated_token_or_the_az_login() {
    let t = Test::builder().no_operator().start().await;
    t.file("m.yaml", plain("prod"));
    let plan = async |variables: &[(&str, &str)]| {
        let mut command = t.cli_command().unwrap();
        command.args(["plan", "-f", "m.yaml"]).env_remove("AZURE_CLIENT_SECRET").envs(variables.iter().copied());
        Output::of(command, "").await.unwrap()
    };
    fs::write(t.path("token"), "assertion").unwrap();
    t.sim.set_federated_token("assertion");
    expect(&plan(&[("AZURE_FEDERATED_TOKEN_FILE", "token")]).await, 2, &["create cluster prod"]);

    let refused = plan(&[("AZURE_CLIENT_SECRET", "hunter2")]).await;
    expect(&refused, 1, &["could not get a token"]);
    assert!(!refused.stderr.contains("hunter2"));

    expect(&plan(&[]).await, 1, &["az login"]);
    let answer = json!({"accessToken": t.sim.token(), "expires_on": 4_000_000_000u64, "tokenType": "Bearer"});
    fs::create_dir_all(t.path("bin")).unwrap();
    fs::write(t.path("bin/az"), format!("#!/bin/sh\necho '{answer}'\n")).unwrap();
    fs::set_permissions(t.path("bin/az"), fs::Permissions::from_mode(0o755)).unwrap();
    expect(&plan(&[]).await, 2, &["create cluster prod"]);
}

#[tokio::test]
async fn an_imported_cluster_and_its_children_are_adopted_with_no_write() {
    let t = Test::builder().unthrottled().start().await;
    make_in_the_portal(&t, "rg", "Portal_1");
    let window = json!({"schedule": {"daily": {"intervalDays": 1}}, "durationHours": 4, "startTime": "22:00"});
    let vault = format!("{}/resourceGroups/rg/providers/Microsoft.DataProtection/backupVaults/vault", subscription());
    let children = [
        ("maintenanceConfigurations/aksManagedNodeOSUpgradeSchedule", json!({"maintenanceWindow": window})),
        (
            "trustedAccessRoleBindings/backup",
            json!({"sourceResourceId": vault, "roles": ["Microsoft.DataProtection/backupVaults/backup-operator"]}),
        ),
        ("managedNamespaces/web", json!({"labels": {"tier": "front"}})),
        ("providers/Microsoft.KubernetesConfiguration/extensions/flux", json!({"extensionType": "microsoft.flux"})),
    ];
    for (path, properties) in children {
        let location = path.starts_with("managedNamespaces").then_some("westeurope");
        let body = json!({"properties": properties}).with(json!({"location": location}));
        t.sim.put(&format!("{}/{path}", cluster_id("Portal_1")), body).unwrap();
    }
    assert_eq!(import(&t, &subscription()).await.len(), 2);
    assert_eq!(import(&t, &format!("{} --children", subscription())).await.len(), 6);
    let imported = import(&t, &cluster_id("Portal_1")).await;
    expect(&run(&t, "plan -f m.yaml").await, 0, &["6 NoChange"]);

    t.apply(imported.clone()).await;
    t.all_ready().await;
    t.expect_writes(&[]).await;
    let kinds = ["AksMaintenanceConfiguration", "AksTrustedAccessRoleBinding", "AksManagedNamespace", "AksExtension"];
    expect(&run(&t, "status portal-1").await, 0, &kinds);

    let edited = fs::read_to_string(t.path("m.yaml")).unwrap().replace("tier: front", "tier: back");
    fs::write(t.path("m.yaml"), edited.replace("azureName: flux", "azureName: other")).unwrap();
    expect(&run(&t, "plan -f m.yaml").await, 2, &["labels.tier: front -> back", "create AksExtension other"]);
}

#[tokio::test]
async fn the_token_and_the_requests_from_plan_are_the_controllers() {
    let t = Test::start().await;
    t.create(plain("prod")).await;
    let plan = async |manifests: &[Value; 3]| {
        t.file("m.yaml", manifests.clone());
        run(&t, &format!("plan -f m.yaml -o json -n {}", t.namespace())).await.json()["objects"][2].take()
    };
    let mut manifests = plain("prod");
    manifests[2] = pool("prod", "user").properties("count: 3");
    let scale = plan(&manifests).await;
    t.apply(manifests.clone()).await;
    t.wrote("PUT agentPools/user").await;
    assert_eq!(t.body("PUT agentPools/user"), scale["steps"][0]["body"]);
    t.all_ready().await;
    t.sim.clear_requests();

    manifests[2] = manifests[2].clone().properties("vmSize: Standard_D8s_v5");
    let resize = plan(&manifests).await;
    t.apply(manifests.clone()).await;
    assert_eq!(t.approval_token("pool/prod-user").await, resize["approvalToken"]);

    let annotations = json!({"aks-operator.io/approve": resize["approvalToken"]});
    manifests[2] = manifests[2].clone().with(json!({"metadata": {"annotations": annotations}}));
    assert_eq!(plan(&manifests).await["verdict"], "Replace");
    t.apply(manifests.clone()).await;
    t.wait_for("pool/prod-user", "the new size", |pool| pool["status"]["vmSize"] == "Standard_D8s_v5").await;
    t.all_ready().await;
    let foreseen = resize["stepsOnceApproved"].as_array().unwrap().iter();
    let foreseen: Vec<_> = foreseen.map(|step| format!("{} {}", text(&step["method"]), text(&step["url"]))).collect();
    let sent: Vec<_> = t.sim.writes().iter().map(|write| format!("{} {}", write.method, write.url)).collect();
    assert_eq!(sent, foreseen);
    assert_eq!(plan(&manifests).await["verdict"], "NoChange");
}

#[tokio::test]
async fn status_shows_what_waits_and_approve_asks_before_it_annotates() {
    let t = Test::start().await;
    expect(&run(&t, "status").await, 0, &["No AksCluster"]);
    t.create([plain("prod"), plain("test")].concat()).await;
    expect(&run(&t, "approve prod --yes").await, 1, &["nothing of prod waits"]);
    expect(&run(&t, "status missing").await, 1, &["no AksCluster missing"]);
    for pool in ["pool/prod-system", "pool/prod-user"] {
        t.patch_properties(pool, "vmSize: Standard_D8s_v5").await;
        t.approval_token(pool).await;
    }
    t.patch("cluster/test", "metadata: {labels: {stage: test}}").await;

    let rows = async |flags| -> Vec<String> {
        let table = run(&t, flags).await.success();
        let ours = table.lines().filter(|line| line.starts_with(&format!("{} ", t.namespace())));
        ours.map(|line| line.split_whitespace().skip(1).collect::<Vec<_>>().join(" ")).collect()
    };
    let version = t.status("cluster/prod").await["kubernetesVersion"].take();
    let stalled = format!("prod Stalled ApprovalRequired {} westeurope 0/2 4 NeedsApproval", text(&version));
    assert_eq!(rows("status").await[0], stalled);
    assert_eq!(rows("status -A").await.len(), 2);
    let selected = rows("status -l stage=test").await;
    assert!(selected.len() == 1 && selected[0].starts_with("test Ready Synced"), "{selected:?}");
    assert_eq!(run(&t, "status prod -o json").await.json()["objects"][2]["reason"], "ApprovalRequired");
    expect(&run(&t, "status --as nobody").await, 1, &["forbidden"]);

    let change = "properties.vmSize: Standard_D4s_v5 -> Standard_D8s_v5";
    expect(&run(&t, "status prod").await, 0, &[change, "prod-user", &cluster_id("prod")]);
    expect(&run(&t, "approve prod --yes").await, 1, &["several wait"]);
    let answer = async |answer| {
        let mut command = t.cli_command().unwrap();
        command.args(["approve", "aksnp/prod-user"]);
        Output::of(command, answer).await.unwrap()
    };
    for declined in ["", "no\n"] {
        expect(&answer(declined).await, 1, &[change, "not approved"]);
    }
    t.expect_writes(&[]).await;

    t.sim.hold("agentPools");
    expect(&answer("yes\n").await, 0, &[change, "Approved AksNodePool"]);
    t.wait_for("pool/prod-user", "a running step", |pool| pool["status"]["operation"].is_object()).await;
    expect(&run(&t, "status prod").await, 0, &["Running\n  create pool"]);
    assert_eq!(t.get("pool/prod-system").await["metadata"]["annotations"], Value::Null);
}

#[tokio::test]
async fn kubectl_runs_it_as_a_plugin() {
    let t = Test::builder().no_operator().start().await;
    t.apply(plain("prod")).await;
    fs::create_dir_all(t.path("plugins")).unwrap();
    symlink(tools::operator().unwrap(), t.path("plugins/kubectl-aks_operator")).unwrap();
    let kubectl = async |args: &[&str]| {
        let mut command = t.command("kubectl").unwrap();
        command.env("PATH", t.path("plugins")).arg("aks-operator").args(args);
        Output::of(command, "").await.unwrap()
    };
    expect(&kubectl(&["status", "-n", t.namespace()]).await, 0, &["prod", "NotSeenYet"]);
    expect(&kubectl(&["approve", "prod"]).await, 1, &["has not planned the latest spec"]);
    expect(&kubectl(&["status", "--help"]).await, 0, &["Usage: kubectl aks-operator status"]);
}

async fn doctor(t: &Test) -> Output {
    let (namespace, account) = (&t.install.operator_namespace, &t.install.release);
    run(t, &format!("doctor --operator-namespace {namespace} --service-account {account}")).await
}

#[tokio::test]
async fn doctor_names_a_missing_token_permission_or_rule() {
    let t = Test::start().await;
    t.create(plain("prod")).await;
    expect(&doctor(&t).await, 0, &["holds the Lease", "may manage clusters", "No fault found.\n"]);
    t.stop_operator().await;

    t.sim.set_access(sim::CLIENT_ID, Access::Reader);
    expect(&doctor(&t).await, 1, &["lacks Microsoft.ContainerService/managedClusters/write", "no operator holds"]);
    t.sim.set_client_secret(sim::CLIENT_ID, "rotated");
    let refused = doctor(&t).await;
    expect(&refused, 1, &["could not get a token"]);
    assert!(!refused.stdout.contains(sim::CLIENT_SECRET));

    let application = json!({"tenantId": sim::TENANT_ID, "clientId": sim::CLIENT_ID});
    t.patch_credential(json!({"clientSecret": null, "workloadIdentity": application})).await;
    expect(&doctor(&t).await, 1, &["gives it a token"]);
    t.sim.set_federated_token("another issuer's");
    t.patch_credential("allowedNamespaces: [other]").await;
    expect(&doctor(&t).await, 1, &["No matching federated identity", "allowedNamespaces does not list"]);
    t.delete(&format!("credential/{}", t.install.credential)).await;
    expect(&doctor(&t).await, 1, &["it does not exist, and AksCluster"]);

    t.run("kubectl", &["delete", "rolebinding", "--all"]).await.success();
    let rule = format!("may not update aksclusters/status (aks-operator.io) in namespace {}", t.namespace());
    t.until("the missing rule to be named", async || doctor(&t).await.stdout.contains(&rule)).await;
}

#[tokio::test]
async fn doctor_names_a_missing_or_outdated_crd() {
    let t = Test::builder().bare().start().await;
    expect(&doctor(&t).await, 1, &["CRDs are not installed here"]);
    let old = fs::read_to_string(repository("crds/aksextensions.yaml")).unwrap().replace("suspend:", "pause:");
    t.apply(old).await;
    let words =
        ["CRD aksclusters.aks-operator.io is missing", "aksextensions.aks-operator.io is older", "spec.suspend"];
    t.until("the CRD to be served", async || doctor(&t).await.stdout.contains("CRD")).await;
    expect(&doctor(&t).await, 1, &words);
    expect(&run(&t, "status").await, 1, &["CRDs are not installed here"]);
}

#[tokio::test]
async fn the_api_server_accepts_every_imported_recording() {
    let Some(corpus) = sim::corpus_dir() else { return skip("there are no recordings beside the repository") };
    let t = Test::builder().no_operator().start().await;
    let files = fs::read_dir(corpus.join("clusters")).unwrap().map(|file| file.unwrap().path());
    fs::create_dir(t.path("live")).unwrap();
    let mut clusters = 0;
    for file in files.filter(|file| !file.ends_with("INDEX.json")) {
        clusters += 1;
        let own = format!("/subscriptions/00000000-0000-0000-0000-{clusters:012}");
        let body =
            fs::read_to_string(file).unwrap().replace("/subscriptions/00000000-0000-0000-0000-000000000000", &own);
        fs::write(t.path(&format!("live/{clusters}.json")), body).unwrap();
    }
    let objects = import(&t, "--live live").await;
    let accepted =
        t.run("kubectl", &["create", "--dry-run=server", "--validate=strict", "-f", "m.yaml"]).await.success();
    assert_eq!(accepted.lines().filter(|line| line.starts_with("akscluster.")).count(), clusters);
    assert_eq!(accepted.lines().count(), objects.len());
    tell(&format!("corpus: the API server accepts all {} objects of {clusters} imported clusters", objects.len()));
}
