//! Azure's real clients against the simulator, and the operator beside them. `make conformance` runs these.

use aks_e2e::clients::{Az, Terraform};
use aks_e2e::harness::*;
use aks_e2e::sim::{self, Sim};

const PROD: &str = "--resource-group rg --name prod";
const IN_PROD: &str = "--resource-group rg --cluster-name prod";

/// Without a `Retry-After`, the clients wait 10 to 30 s for each operation.
fn paced(config: &mut sim::Config) {
    config.retry_after = Some(1);
    config.throttle = false;
}

/// A client may shrug off a refusal, so the simulator's log must show that it served every request itself.
#[track_caller]
fn assert_all_served(sim: &Sim) {
    let absent = |request: &sim::Request| request.status == 404 && request.path().contains("/managedClusters/");
    let refused = sim.requests().into_iter().filter(|request| request.status >= 400 && !absent(request));
    let refused: Vec<_> =
        refused.map(|request| format!("{} {} {}", request.method, request.url, request.status)).collect();
    assert_eq!(refused, [""; 0]);
}

/// Imports the cluster "prod" and applies the result, which must plan no change and cause no write.
async fn adopt(t: &Test) {
    assert_all_served(&t.sim);
    t.sim.clear_requests();
    let before = t.live(&cluster_id("prod"));
    let manifests = t.cli(&["import", &cluster_id("prod")]).await.success().documents();
    let file = t.file("imported.yaml", manifests.clone());
    let plan = t.cli(&["plan", "-f", file.to_str().unwrap(), "-o", "json"]).await;
    assert_eq!((plan.code, text(&plan.json()["verdict"])), (0, "NoChange"), "{}", plan.stdout);
    t.start_operator().await;
    t.apply(manifests).await;
    t.all_ready().await;
    t.expect_writes(&[]).await;
    assert_eq!(t.live(&cluster_id("prod")), before);
}

/// Waits until the operator has seen what a client did, and asserts all the writes, the client's and its own.
async fn settle(t: &Test, writes: &[&str]) {
    t.expect("the writes", || t.writes(), writes).await;
    t.all_ready().await;
    assert_all_served(&t.sim);
    t.expect_writes(writes).await;
}

#[tokio::test]
#[ignore = "installs the Azure CLI; run `make conformance`"]
async fn az_takes_a_cluster_through_its_life() {
    let mut config = sim::Config::default();
    paced(&mut config);
    let (sim, home) = (Sim::start(config).await.unwrap(), tempfile::tempdir().unwrap());
    let az = Az::login(&sim, home.path()).await.unwrap();
    let az = async |words: String| az.run(&words).await.unwrap();

    let made = az(format!("aks create {PROD} --location westeurope --kubernetes-version 1.33 --no-ssh-key")).await;
    assert_eq!(made["provisioningState"], "Succeeded");
    assert_eq!(az("aks list".into()).await.as_array().unwrap().len(), 1);
    let spot = az(format!("aks nodepool add {IN_PROD} --name spot --priority Spot --node-count 1")).await;
    assert_eq!(spot["scaleSetPriority"], "Spot");
    let scaled = az(format!("aks nodepool scale {IN_PROD} --name spot --node-count 2")).await;
    assert_eq!(scaled["count"], 2);

    let offered = az(format!("aks get-upgrades {PROD}")).await["controlPlaneProfile"]["upgrades"].take();
    let next = text(&offered[0]["kubernetesVersion"]);
    let upgraded = az(format!("aks upgrade {PROD} --kubernetes-version {next} --control-plane-only --yes")).await;
    assert_eq!(upgraded["currentKubernetesVersion"], next);
    assert_eq!(upgraded["agentPoolProfiles"][0]["currentOrchestratorVersion"], made["currentKubernetesVersion"]);
    let pool = az(format!("aks nodepool upgrade {IN_PROD} --name nodepool1 --kubernetes-version {next} --yes")).await;
    assert_eq!(pool["currentOrchestratorVersion"], next);

    az(format!("aks get-credentials {PROD} --file kubeconfig")).await;
    assert!(std::fs::read_to_string(home.path().join("kubeconfig")).unwrap().contains(text(&made["fqdn"])));
    az(format!("aks rotate-certs {PROD} --yes")).await;
    az(format!("aks stop {PROD}")).await;
    assert_eq!(az(format!("aks show {PROD}")).await["powerState"]["code"], "Stopped");
    az(format!("aks start {PROD}")).await;
    az(format!("aks nodepool delete {IN_PROD} --name spot")).await;
    assert_eq!(sim.get(&pool_id("prod", "spot")), None);
    az(format!("aks delete {PROD} --yes")).await;
    assert_eq!(sim.cluster_ids(), [""; 0]);
    assert_all_served(&sim);
}

#[tokio::test]
#[ignore = "installs the Azure CLI; run `make conformance`"]
async fn changes_made_with_az_are_kept_unless_declared() {
    let t = Test::builder().sim(paced).no_operator().start().await;
    let az = Az::login(&t.sim, &t.path("az")).await.unwrap();
    let az = async |words: String| az.run(&words).await.unwrap();
    let features = "--network-plugin azure --network-plugin-mode overlay --network-dataplane cilium --enable-aad \
                    --enable-oidc-issuer --enable-workload-identity --tier standard --zones 1 2 3 --tags team=a";
    az(format!("aks create {PROD} --location westeurope --no-ssh-key {features}")).await;
    az(format!("aks nodepool add {IN_PROD} --name user --node-count 2 --labels tier=web")).await;
    let autoscaled = "--priority Spot --enable-cluster-autoscaler --min-count 0 --max-count 5";
    az(format!("aks nodepool add {IN_PROD} --name spot {autoscaled}")).await;
    az(format!("aks maintenanceconfiguration add {IN_PROD} --name default --weekday Monday --start-hour 1")).await;
    adopt(&t).await;

    az(format!("aks enable-addons {PROD} --addons azure-policy")).await;
    az(format!("aks update {PROD} --tags team=a cost=7 --enable-keda")).await;
    az(format!("aks nodepool update {IN_PROD} --name user --labels tier=web extra=yes")).await;
    az(format!("aks nodepool add {IN_PROD} --name other --node-count 1")).await;
    settle(&t, &["PUT cluster", "PUT cluster", "PUT agentPools/user", "PUT agentPools/other"]).await;

    az(format!("aks nodepool scale {IN_PROD} --name user --node-count 1")).await;
    settle(&t, &["PUT agentPools/user", "PUT agentPools/user"]).await;
    az(format!("aks update {PROD} --tags team=b cost=7 --tier free")).await;
    settle(&t, &["PUT cluster", "PUT cluster"]).await;

    let cluster = az(format!("aks show {PROD}")).await;
    assert_eq!([&cluster["sku"]["tier"], &cluster["tags"]["team"], &cluster["tags"]["cost"]], ["Standard", "a", "7"]);
    assert_eq!(cluster["addonProfiles"]["azurepolicy"]["enabled"], true);
    assert_eq!(cluster["workloadAutoScalerProfile"]["keda"]["enabled"], true);
    assert_eq!(cluster["agentPoolProfiles"].as_array().unwrap().len(), 4);
    let user = az(format!("aks nodepool show {IN_PROD} --name user")).await;
    assert_eq!((&user["count"], &user["nodeLabels"]), (&json!(2), &json!({"tier": "web", "extra": "yes"})));
}

#[tokio::test]
#[ignore = "installs Terraform; run `make conformance`"]
async fn terraform_sees_only_what_the_operator_was_asked_to_change() {
    let t = Test::builder().sim(paced).no_operator().start().await;
    let terraform = Terraform::init(&t.sim, &t.path("terraform")).await.unwrap();
    let declare = |cluster: Value, user: Value| {
        let resources = json!({
            "azurerm_kubernetes_cluster": {"prod": cluster},
            "azurerm_kubernetes_cluster_node_pool": {"prod-user": user},
        });
        let features = json!({"resource": {"azurerm_kubernetes_cluster": {"prod": {
            "sku_tier": "Standard",
            "tags": {"team": "a"},
            "workload_identity_enabled": true,
            "key_vault_secrets_provider": {"secret_rotation_enabled": true},
            "network_profile": {"network_plugin": "azure", "network_plugin_mode": "overlay"},
        }}}});
        let configuration = Terraform::cluster("prod", &["user", "batch"]).with(features);
        terraform.write("prod", &configuration.with(json!({"resource": resources}))).unwrap();
    };
    declare(json!({}), json!({}));
    // The provider itself sends 0 here, which is below the schema's minimum.
    t.sim.exempt_from_schema("drainTimeoutInMinutes");
    terraform.run(&["apply", "-auto-approve"]).await.unwrap();
    assert_eq!(terraform.plan().await.unwrap(), [""; 0]);
    adopt(&t).await;

    t.patch_properties("pool/prod-user", "count: 4").await;
    settle(&t, &["PUT agentPools/user"]).await;
    assert_eq!(terraform.plan().await.unwrap(), ["update prod-user node_count"]);

    t.patch_properties("cluster/prod", "addonProfiles: {azurepolicy: {enabled: true}}").await;
    settle(&t, &["PUT cluster"]).await;
    // The first write to an adopted cluster adds the owner's tag.
    assert_eq!(
        terraform.plan().await.unwrap(),
        ["update prod azure_policy_enabled,tags", "update prod-user node_count"]
    );

    let owner = t.live(&cluster_id("prod"))["tags"]["aks-operator-owner"].take();
    declare(json!({"azure_policy_enabled": true, "tags": {"aks-operator-owner": owner}}), json!({"node_count": 4}));
    assert_eq!(terraform.plan().await.unwrap(), [""; 0]);
    settle(&t, &[]).await;
}
