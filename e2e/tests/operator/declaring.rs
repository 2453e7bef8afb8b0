//! Creating, adopting, scaling, merging and refusing.

use aks_e2e::harness::*;
use aks_e2e::sim::{Effect, Fault, Request};

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

/// The pools of [`plain`] in a cluster's body.
fn profiles() -> [Value; 2] {
    [("system", "System"), ("user", "User")]
        .map(|(name, mode)| json!({"name": name, "mode": mode, "vmSize": "Standard_D4s_v5", "count": 2}))
}

/// Makes the cluster "prod" with the pools of [`plain`] as the portal would, and returns manifests that adopt it.
pub fn portal_cluster(t: &Test, properties: impl Yaml) -> [Value; 3] {
    let body = json!({"location": "westeurope", "properties": {"dnsPrefix": "prod", "agentPoolProfiles": profiles()}});
    t.sim.create_cluster(&cluster_id("prod"), body.with(json!({"properties": properties.document()}))).unwrap();
    let [cluster, system, user] = plain("prod");
    [cluster.spec("origin: Adopt"), system, user]
}

#[tokio::test]
async fn a_cluster_with_two_pools_is_made_with_one_request_and_then_only_listed() {
    let t = Test::builder().no_operator().start().await;
    t.apply(plain("prod")).await;
    t.start_operator().await;
    t.all_ready().await;

    let create = t.sim.writes().remove(0);
    assert_eq!(create.if_none_match.as_deref(), Some("*"));
    let expected = json!({
        "location": "westeurope",
        "identity": {"type": "SystemAssigned"},
        "tags": {"aks-operator-owner": format!("default/{}/prod", t.namespace())},
        "properties": {"dnsPrefix": "prod", "agentPoolProfiles": profiles()},
    });
    assert_eq!(create.body, expected);
    t.expect_writes(&["PUT cluster"]).await;

    let status = t.status("cluster/prod").await;
    assert_eq!(status["id"], cluster_id("prod"));
    assert_eq!(status["fqdn"], t.live(&cluster_id("prod"))["properties"]["fqdn"]);
    assert_eq!(status["writes"][0]["correlationId"], create.correlation_id);

    let before = t.api.aks_objects().await.unwrap();
    t.start_operator().await;
    t.sweeps(3).await;
    let requests = t.sim.requests();
    assert!(requests.iter().all(Request::lists_clusters), "{requests:?}");
    assert_eq!(t.api.aks_objects().await.unwrap(), before);
}

#[tokio::test]
async fn a_portal_cluster_is_adopted_without_a_write_whatever_azure_added() {
    let t = Test::start().await;
    let [cluster, system, _] = portal_cluster(&t, "networkProfile: {networkPlugin: azure}");
    let windows = json!({"adminUsername": "azureuser", "enableCSIProxy": true});
    t.sim.edit(&cluster_id("prod"), json!({"properties": {"windowsProfile": windows}}));
    assert_eq!(t.live(&cluster_id("prod"))["properties"]["linuxProfile"], Value::Null);

    t.apply([cluster.spec("location: West Europe"), system.properties("vmSize: standard_d4s_v5")]).await;
    t.all_ready().await;
    t.expect_writes(&[]).await;
    let status = t.status("cluster/prod").await;
    assert_eq!((&status["plan"]["verdict"], &status["unmanagedPools"]), (&json!("NoChange"), &json!(["user"])));
}

#[tokio::test]
async fn scaling_is_one_put_to_that_pool_and_the_autoscaler_is_never_fought() {
    let one_sweep = Test::builder().flag("--sweep-interval", "1h").no_operator();
    let t = one_sweep.sim(|config| config.switches.trailing_empty_page = false).start().await;
    t.apply(portal_cluster(&t, "{}")).await;
    t.start_operator().await;
    t.all_ready().await;
    t.sim.clear_requests();
    let before = t.live(&pool_id("prod", "user"));
    // A credential that nothing uses is no reason for a sweep.
    t.apply(t.credential("unused")).await;

    t.run("kubectl", &["scale", "aksnp/prod-user", "--replicas=5"]).await.success();
    t.wait_for("pool/prod-user", "five nodes", |pool| pool.is("Ready") && pool["status"]["count"] == 5).await;
    let requests: Vec<_> = t.sim.requests().iter().filter(|request| !request.is_poll()).map(summary).collect();
    assert_eq!(requests, ["GET cluster", "PUT agentPools/user", "GET cluster"]);
    let put = t.sim.writes().remove(0);
    assert_eq!(put.if_match, Some(format!("\"{}\"", text(&before["properties"]["eTag"]))));
    let sent = put.body["properties"].as_object().unwrap();
    let changed: Vec<_> = sent.iter().filter(|(key, value)| before["properties"][key] != **value).collect();
    assert_eq!(changed, [(&"count".to_owned(), &json!(5))]);

    t.patch_properties("pool/prod-user", "{enableAutoScaling: true, minCount: 1, maxCount: 9}").await;
    t.ready("pool/prod-user").await;
    t.sim.clear_requests();
    t.sim.autoscale(&pool_id("prod", "user"), 8).unwrap();
    t.patch_properties("pool/prod-user", "nodeLabels: {tier: web}").await;
    t.ready("pool/prod-user").await;
    assert_eq!(t.writes(), ["PUT agentPools/user"]);
    assert_eq!(t.live(&pool_id("prod", "user"))["properties"]["count"], 8);
}

#[tokio::test]
async fn the_autoscalers_count_is_reported_and_left_alone() {
    let t = Test::start().await;
    let [cluster, system, user] = plain("prod");
    t.create([cluster, system, user.properties("{enableAutoScaling: true, minCount: 1, maxCount: 9}")]).await;
    t.sim.autoscale(&pool_id("prod", "user"), 7).unwrap();
    t.wait_for("pool/prod-user", "seven nodes", |pool| pool["status"]["count"] == 7).await;
    t.expect_writes(&[]).await;
}

#[tokio::test]
async fn changing_one_addon_keeps_the_others_and_every_unknown_field() {
    let t = Test::start().await;
    t.sim.exempt_from_schema("/prod");
    t.sim.configure(|config| config.switches.omitted_addons_kept = false);
    let manifests = portal_cluster(&t, "addonProfiles: {azurepolicy: {enabled: true}}");
    let unknown = json!({"properties": {
        "addonProfiles": {"futureAddon": {"enabled": true, "config": {"mode": "on"}}},
        "futureProfile": {"levels": [{"deep": {"deeper": 1}}]},
        "networkProfile": {"loadBalancerProfile": {"futureKnob": 7}},
    }});
    t.sim.edit(&cluster_id("prod"), unknown.clone());
    t.create(manifests).await;

    t.patch_properties("cluster/prod", "addonProfiles: {azureKeyvaultSecretsProvider: {enabled: true}}").await;
    t.ready("cluster/prod").await;
    let sent = t.body("PUT cluster");
    assert_eq!(sent.clone().with(unknown), sent);
    assert_eq!(sent["properties"]["agentPoolProfiles"], Value::Null);
    t.expect_writes(&["PUT cluster"]).await;
    let addons = &t.live(&cluster_id("prod"))["properties"]["addonProfiles"];
    for addon in ["azurepolicy", "futureAddon", "azureKeyvaultSecretsProvider"] {
        assert_eq!(addons[addon]["enabled"], true, "{addon}");
    }
}

#[tokio::test]
async fn a_replacement_is_refused_with_its_reasons_and_nothing_beside_it_is_applied() {
    let t = Test::start().await;
    t.create(plain("prod")).await;

    t.patch_properties("pool/prod-user", "{vmSize: Standard_D8s_v5, count: 1}").await;
    let message = t.stalled("pool/prod-user", "ApprovalRequired").await;
    let token = t.approval_token("pool/prod-user").await;
    let command = format!(
        "kubectl annotate --overwrite -n {} aksnodepool/prod-user aks-operator.io/approve={token}",
        t.namespace()
    );
    assert_says(&message, &["properties.vmSize: Standard_D4s_v5 -> Standard_D8s_v5", "pods move twice", &command]);
    assert_eq!(t.event("pool/prod-user", "ApprovalRequired").await, message);
    let plan = t.status("pool/prod-user").await["plan"].take();
    assert_eq!(
        (&plan["steps"][2], &plan["disrupts"]),
        (&json!("drain pool user by scaling it to zero"), &json!({"user": 2}))
    );

    t.patch_properties("pool/prod-system", "count: 3").await;
    t.ready("pool/prod-system").await;
    t.expect_writes(&["PUT agentPools/system"]).await;

    t.patch_spec("cluster/prod", "{tags: {team: web}, properties: {dnsPrefix: other}}").await;
    let message = t.stalled("cluster/prod", "ApprovalRequired").await;
    assert_says(&message, &["properties.dnsPrefix: prod -> other", "workloads"]);
    t.approve_with("cluster/prod", "true").await;
    t.approve_with("pool/prod-user", "*").await;
    t.expect_writes(&[]).await;
}

#[tokio::test]
async fn a_disruptive_change_waits_for_the_rest_of_its_commit_and_more_nodes_do_not() {
    let t = Test::builder().flag("--poll-interval", "1h").start().await;
    t.create(portal_cluster(&t, "{}")).await;
    t.patch_properties("pool/prod-user", "count: 1").await;
    assert!(t.reconciling("pool/prod-user", "Waiting").await.starts_with("about to update pool user"));
    t.patch_spec("cluster/prod", "requireApprovalFor: Disruptive").await;
    t.stalled("pool/prod-user", "ApprovalRequired").await;
    t.patch_properties("pool/prod-system", "count: 3").await;
    t.expect_writes(&["PUT agentPools/system"]).await;
}

#[tokio::test]
async fn a_new_ssh_key_is_never_a_replacement() {
    let t = Test::start().await;
    let [cluster, system, user] = portal_cluster(&t, ssh_key(&format!("{KEY}A laptop")));
    t.create([cluster.spec("management: Observe").properties(ssh_key(&format!("{KEY}A desktop\n"))), system, user])
        .await;
    assert_eq!(t.status("cluster/prod").await["plan"]["verdict"], "NoChange");

    t.patch_properties("cluster/prod", ssh_key(&format!("{KEY}B"))).await;
    let plan = t.ready("cluster/prod").await["status"]["plan"].take();
    assert_eq!((&plan["verdict"], &plan["approvalToken"]), (&json!("Disruptive"), &Value::Null));
}

#[tokio::test]
async fn an_edit_between_our_read_and_our_write_is_not_overwritten() {
    let t = Test::start().await;
    t.create(plain("prod")).await;
    let patch = json!({"properties": {"nodeLabels": {"added": "meanwhile"}}});
    t.sim.inject(Fault::new(Effect::EditBefore { id: pool_id("prod", "user"), patch }).method("PUT"));

    t.patch_properties("pool/prod-user", "nodeLabels: {tier: web}").await;
    t.ready("pool/prod-user").await;
    t.expect_writes(&["PUT agentPools/user 412", "PUT agentPools/user"]).await;
    assert_eq!(
        t.live(&pool_id("prod", "user"))["properties"]["nodeLabels"],
        json!({"added": "meanwhile", "tier": "web"})
    );
}

#[tokio::test]
async fn drift_is_put_back_where_declared_and_only_declared_tags_are_removed() {
    let t = Test::start().await;
    let [cluster, system, user] = plain("prod");
    t.create([cluster.spec("tags: {team: web, tier: gold}"), system, user]).await;
    let tags = || t.live(&cluster_id("prod"))["tags"].clone().with("aks-operator-owner: null");

    t.sim.edit(&cluster_id("prod"), json!({"tags": {"team": "nobody", "cost": "42"}}));
    t.expect_writes(&["PATCH cluster"]).await;
    assert_eq!(tags(), json!({"team": "web", "tier": "gold", "cost": "42"}));

    t.patch_spec("cluster/prod", "tags: {tier: null}").await;
    t.ready("cluster/prod").await;
    t.expect_writes(&["PATCH cluster"]).await;
    assert_eq!(tags(), json!({"team": "web", "cost": "42"}));
}

#[tokio::test]
async fn applying_an_empty_map_removes_its_last_entry() {
    let t = Test::start().await;
    let [cluster, system, user] = plain("prod");
    t.create([cluster, system, user.clone().properties("nodeLabels: {tier: web}")]).await;

    t.apply(user.properties("nodeLabels: {}")).await;
    t.expect_writes(&["PUT agentPools/user"]).await;
    assert_eq!(t.live(&pool_id("prod", "user"))["properties"]["nodeLabels"], Value::Null);
}

#[tokio::test]
async fn a_tag_that_a_patch_does_not_remove_goes_with_a_put() {
    let t = Test::builder().sim(|config| config.switches.patch_replaces_tags = false).start().await;
    let [cluster, system, user] = plain("prod");
    t.create([cluster.spec("tags: {team: web, tier: gold}"), system, user]).await;

    t.patch_spec("cluster/prod", "tags: {tier: null}").await;
    t.ready("cluster/prod").await;
    t.expect_writes(&["PATCH cluster", "PUT cluster"]).await;
    assert_eq!(t.live(&cluster_id("prod"))["tags"].clone().with("aks-operator-owner: null"), json!({"team": "web"}));
}

#[tokio::test]
async fn observing_and_suspending_show_drift_and_write_nothing() {
    let t = Test::start().await;
    let [cluster, system, user] = portal_cluster(&t, "{}");
    t.create([cluster.spec("management: Observe"), system, user.properties("count: 3")]).await;
    assert!(t.condition("pool/prod-user", "Drifted", true, "Observed").await.contains("properties.count: 2 -> 3"));

    t.patch_spec("cluster/prod", "{management: Manage, suspend: true}").await;
    t.condition("pool/prod-user", "Drifted", true, "Suspended").await;
    t.sim.edit(&cluster_id("prod"), json!({"tags": {"aks-operator-suspend": ""}}));
    t.patch_spec("cluster/prod", "suspend: false").await;
    t.condition("cluster/prod", "Ready", true, "Suspended").await;
    t.expect_writes(&[]).await;

    t.sim.edit(&cluster_id("prod"), json!({"tags": {"aks-operator-suspend": null}}));
    t.condition("pool/prod-user", "Ready", true, "Synced").await;
    t.expect_writes(&["PUT agentPools/user"]).await;
    assert_eq!(t.get("pool/prod-user").await.condition("Drifted"), None);
}

#[tokio::test]
async fn origin_and_the_owner_tag_decide_whose_cluster_it_is() {
    let t = Test::start().await;
    let [adopting, ..] = portal_cluster(&t, "{}");
    t.apply([cluster("prod"), cluster("absent").spec("origin: Adopt"), cluster("poolless")]).await;
    assert!(t.stalled("cluster/prod", "AlreadyExists").await.contains("origin: Adopt"));
    t.stalled("cluster/absent", "NotFound").await;
    assert!(t.reconciling("cluster/poolless", "Waiting").await.contains("mode System"));

    t.apply(&adopting).await;
    t.ready("cluster/prod").await;
    t.apply(adopting.with("metadata: {name: twin}").spec("{azureName: prod, tags: {from: twin}}")).await;
    assert!(t.stalled("cluster/twin", "Conflict").await.contains("/prod manages the same cluster"));
    t.expect_writes(&[]).await;

    t.delete("cluster/prod").await;
    t.ready("cluster/twin").await;
    t.expect_writes(&["PATCH cluster"]).await;
    assert_eq!(t.live(&cluster_id("prod"))["tags"]["aks-operator-owner"], format!("default/{}/twin", t.namespace()));
}

#[tokio::test]
async fn what_names_the_azure_resource_cannot_be_changed_added_or_removed() {
    let t = Test::builder().no_operator().start().await;
    t.apply(plain("prod")).await;
    let edits = [
        ("cluster/prod", "resourceGroup: other"),
        ("cluster/prod", "subscriptionId: 99999999-0000-0000-0000-000000000000"),
        ("cluster/prod", "azureName: prod"),
        ("pool/prod-user", "azureName: null"),
        ("pool/prod-user", "clusterRef: {name: other}"),
    ];
    for (object, edit) in edits {
        let error = t.api.patch(object, &json!({"spec": edit.document()})).await.unwrap_err();
        assert!(format!("{error:#}").contains("is immutable"), "{edit}: {error:#}");
    }
}
