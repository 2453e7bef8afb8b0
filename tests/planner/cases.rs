//! Situations in which other tools have hurt their users.

use aks_operator::{
    api::{Action, Reason, SERVICE_PRINCIPAL, Verdict, WINDOWS_PASSWORD},
    json::Json,
    plan::{Lookup, Method, Precondition},
};
use serde_json::json;

use crate::{fixture::*, properties};

#[test]
fn resizing_the_system_pool_replaces_only_that_pool_and_only_on_approval() {
    let mut f = Fixture::new();
    f.pool("system", properties!("mode": "System", "count": 3, "vmSize": LARGE));
    assert_eq!((f.of(CLUSTER).verdict, f.of("system").verdict), (Verdict::NoChange, Verdict::NeedsApproval));
    assert!(f.settle().is_empty());
    f.approve("system");
    while f.step() {
        let serves = |pool: &serde_json::Value| pool.is("mode", "System") && pool.count("count") == Some(3);
        assert!(f.azure().items(POOLS).iter().any(serves), "{:#}", f.azure());
    }
    assert!(f.sent.iter().all(|step| step.resource.contains("/agentPools/sy")));
    assert_eq!(f.find_pool("system").unwrap()["properties"]["vmSize"], LARGE);
}

#[test]
fn kubenet_moves_to_overlay_in_place_but_not_back() {
    let mut f = Fixture::new();
    f.live(properties!("networkProfile": {"networkPlugin": "kubenet", "networkPluginMode": null,
        "podCidr": "10.9.0.0/16"}));
    f.cluster(properties!("networkProfile":
        {"networkPlugin": "azure", "networkPluginMode": "overlay", "podCidr": "10.9.0.0/16"}));
    let plan = f.of(CLUSTER);
    assert_eq!(plan.verdict, Verdict::Disruptive);
    assert!(plan.changes.iter().all(|change| change.effect.one_way && change.effect.why.contains("all nodes")));
    assert_eq!(plan.disrupts, [("system".into(), 3), ("work".into(), 5)].into());
    assert_eq!(f.settle().len(), 1);
    f.cluster(properties!("networkProfile": {"networkPlugin": "kubenet"}));
    assert_eq!(f.verdict(), Verdict::NeedsApproval);
}

#[test]
fn a_size_that_the_region_lacks_stops_an_approved_replacement_before_anything_is_deleted() {
    let mut f = Fixture::new();
    f.cluster(properties!("dnsPrefix": "other")).pool("system", properties!("vmSize": LARGE)).approve(CLUSTER);
    let sizes = Lookup::Sizes("westeurope".into(), vec![SMALL.to_lowercase(), LARGE.to_lowercase()]);
    f.world.answers.insert(sizes, Ok(json!([size(SMALL, &[])])));
    assert_refused(&f.of(CLUSTER), "spec.properties.vmSize: westeurope does not offer Standard_D8s_v5");
    assert!(f.settle().is_empty());
}

#[test]
fn another_dns_prefix_needs_a_new_cluster() {
    let mut f = Fixture::new();
    let plan = f.cluster(properties!("dnsPrefix": "other")).of(CLUSTER);
    assert_eq!((plan.verdict, paths(&plan)), (Verdict::NeedsApproval, vec!["properties.dnsPrefix"]));
    assert_says(&plan.losses, "OIDC issuer");
    assert!(f.settle().is_empty());
}

#[test]
fn the_oidc_issuer_disrupts_when_turned_on_and_cannot_be_turned_off() {
    let mut f = Fixture::new();
    assert_eq!(f.clone().cluster(properties!("oidcIssuerProfile": {"enabled": true})).verdict(), Verdict::Disruptive);
    assert_eq!(f.live(properties!("oidcIssuerProfile": {"enabled": true})).verdict(), Verdict::NoChange);
    f.cluster(properties!("oidcIssuerProfile": {"enabled": false}));
    assert_refused(&f.of(CLUSTER), "oidcIssuerProfile.enabled: true -> false: it cannot be turned off");
}

#[test]
fn a_cluster_is_not_created_until_it_has_a_system_pool() {
    let mut f = Fixture::empty();
    f.cluster(json!({"location": "westeurope", "identity": {"type": "SystemAssigned"}}))
        .pool("work", properties!("mode": "User", "count": 2));
    assert_refused(&f.of(CLUSTER), "mode System");
    assert_eq!(f.of(CLUSTER).problems[0].reason, Reason::Waiting);
    assert!(f.settle().is_empty());
    assert_eq!(f.pool("system", properties!("mode": "System", "count": 1)).verdict(), Verdict::InPlace);
    assert_eq!(f.settle(), ["create cluster prod"]);
    assert_eq!(f.pool_names(), ["system", "work"]);
}

#[test]
fn a_surge_that_azure_chose_is_no_difference_and_survives_a_write() {
    let mut f = Fixture::new();
    f.live_pool("work", properties!("upgradeSettings": {"maxSurge": "10%"}));
    assert_eq!(f.pool("work", properties!("count": 5)).verdict(), Verdict::NoChange);
    assert_eq!(f.pool("work", properties!("count": 6)).body("work").at("properties.upgradeSettings.maxSurge"), "10%");
}

#[test]
fn a_replacement_keeps_what_was_never_declared() {
    let mut f = Fixture::new();
    let undeclared = properties!("osSKU": "AzureLinux", "maxPods": 60, "availabilityZones": ["1", "3"],
        "nodeLabels": {"aks-operator-team": "a"}, "fromTheFuture": {"deep": [1]});
    f.live_pool("work", undeclared.clone()).pool("work", properties!("vmSize": LARGE)).approve("work");
    f.settle();
    let created: Vec<_> = f.sent.iter().filter(|step| step.action == Action::Create).collect();
    assert_eq!(created.len(), 2);
    for (key, value) in undeclared["properties"].as_object().unwrap() {
        created.iter().for_each(|step| assert_eq!(&step.body.as_ref().unwrap()["properties"][key], value));
    }
}

#[test]
fn the_autoscaler_is_not_fought() {
    let mut f = Fixture::new();
    f.live_pool("work", properties!("enableAutoScaling": true, "minCount": 2, "maxCount": 8));
    f.pool("work", properties!("enableAutoScaling": true, "minCount": 2, "maxCount": 8, "count": 2));
    assert_eq!(f.verdict(), Verdict::NoChange);
    assert_eq!(f.amend("work", properties!("maxCount": 9)).body("work").at("properties.count"), 5);
}

#[test]
fn a_version_below_the_running_one_is_a_warning_with_or_without_a_channel() {
    for channel in ["stable", "none"] {
        let mut f = Fixture::new();
        f.live(properties!("autoUpgradeProfile": {"upgradeChannel": channel}));
        let plan = f.cluster(properties!("kubernetesVersion": "1.31.9")).of(CLUSTER);
        assert_eq!(plan.verdict, Verdict::NoChange);
        assert_says(&plan.warnings, "1.32.4 is running");
        assert_eq!(
            f.amend(CLUSTER, json!({"sku": {"tier": "Standard"}})).body(CLUSTER).at("properties.kubernetesVersion"),
            "1.32"
        );
    }
}

#[test]
fn a_lower_version_that_azure_echoes_is_never_sent_back() {
    let mut f = Fixture::new();
    f.live(properties!("kubernetesVersion": "1.31.9")).cluster(json!({"sku": {"tier": "Standard"}}));
    f.live_pool("work", properties!("orchestratorVersion": "1.31")).pool("work", properties!("count": 6));
    assert_eq!(f.body(CLUSTER).at("properties.kubernetesVersion"), "1.32.4");
    assert_eq!(f.body("work").at("properties.orchestratorVersion"), "1.32.4");
}

#[test]
fn tags_that_azure_added_stay() {
    let mut f = Fixture::new();
    f.live(json!({"tags": {"team": "a", "billing": "7"}})).cluster(json!({"tags": {"team": "a"}}));
    assert_eq!(f.verdict(), Verdict::NoChange);
}

#[test]
fn a_new_service_principal_secret_is_one_reset() {
    let mut f = Fixture::new();
    f.live(json!({"identity": null, "properties": {"servicePrincipalProfile": {"clientId": "app"}}}));
    f.cluster(json!({"secrets": {"servicePrincipal": {"name": "sp", "key": "secret"}}}));
    assert!(f.secret(CLUSTER, SERVICE_PRINCIPAL, "key:1").settle().is_empty());
    assert_eq!(f.secret(CLUSTER, SERVICE_PRINCIPAL, "key:2").verdict(), Verdict::Disruptive);
    assert_eq!(f.settle(), ["reset the service principal of cluster prod"]);
    assert_eq!(f.sent[0].body, Some(json!({"clientId": "app", "secret": "***"})));
    assert!(f.sent[0].method == Method::Post && f.sent[0].url.contains("/resetServicePrincipalProfile?"));
    assert!(f.wipe_status().settle().is_empty());
}

#[test]
fn a_new_windows_password_names_the_pools_that_restart() {
    let mut f = Fixture::new();
    f.live(properties!("windowsProfile": {"adminUsername": "admin"}))
        .live_pool("win", properties!("osType": "Windows"));
    f.cluster(json!({"secrets": {"windowsAdminPassword": {"name": "win", "key": "password"}}}));
    f.secret(CLUSTER, WINDOWS_PASSWORD, "key:1").settle();
    let plan = f.secret(CLUSTER, WINDOWS_PASSWORD, "key:2").of(CLUSTER);
    assert_eq!((plan.verdict, plan.disrupts), (Verdict::Disruptive, [("win".into(), 5)].into()));
    assert!(plan.next.unwrap().rolls);
    assert_eq!(f.settle(), ["update cluster prod: the Windows password"]);
}

#[test]
fn the_control_plane_is_upgraded_without_naming_any_pool() {
    let mut f = Fixture::new();
    let version = properties!("orchestratorVersion": "1.33.4");
    f.cluster(properties!("kubernetesVersion": "1.33.4")).pool("work", version.clone()).pool("system", version);
    assert_eq!(f.verdict(), Verdict::Disruptive);
    assert!(!f.body(CLUSTER).has(POOLS));
    let steps = [
        "upgrade the control plane of cluster prod to 1.33.4",
        "upgrade pool system to 1.33.4",
        "upgrade pool work to 1.33.4",
    ];
    assert_eq!(f.settle(), steps);
}

#[test]
fn a_cluster_is_stopped_once_and_then_left_alone() {
    let mut f = Fixture::new();
    f.cluster(json!({"powerState": "Stopped"})).pool("work", properties!("count": 5));
    assert_eq!(f.verdict(), Verdict::Disruptive);
    assert_eq!(f.settle(), ["stop cluster prod"]);
    f.live_pool("work", properties!("count": 0, "powerState": {"code": "Stopped"}));
    assert_eq!(f.verdict(), Verdict::NoChange);
    f.amend(CLUSTER, json!({"tags": {"a": "b"}})).amend("work", properties!("mode": "System"));
    assert!(f.plan().objects.iter().all(|plan| plan.pause == Some(Reason::Stopped) && plan.problems.is_empty()));
    assert!(f.settle().is_empty());
}

#[test]
fn nothing_is_written_while_the_cluster_starts_or_upgrades() {
    for state in ["Starting", "Upgrading", "SomethingNew"] {
        let mut f = Fixture::new();
        f.live(properties!("provisioningState": state)).cluster(json!({"tags": {"a": "b"}}));
        f.pool("system", properties!("count": 4)).pool("work", json!({"deletionPolicy": "Delete"})).delete("work");
        assert_eq!(f.of(CLUSTER).busy.as_deref(), Some(state));
        assert!(f.settle().is_empty());
        assert!(!f.live(properties!("provisioningState": "Succeeded")).settle().is_empty());
    }
}

#[test]
fn a_failed_pool_is_sent_again_and_never_replaced() {
    let mut f = Fixture::new();
    f.live_pool("work", properties!("provisioningState": "Failed")).pool("work", properties!("count": 5));
    assert_eq!(f.verdict(), Verdict::NeedsApproval);
    assert_eq!(f.failed("work", Action::Update, false, "work-earlier").verdict(), Verdict::NeedsApproval);
    assert_eq!(f.failed("work", Action::Update, false, "work-0").settle(), ["send pool work again"]);
}

#[test]
fn a_create_bears_the_owner_so_a_failed_one_is_continued() {
    let mut f = Fixture::empty();
    f.cluster(json!({"location": "westeurope", "identity": {"type": "SystemAssigned"}}))
        .pool("system", properties!("mode": "System", "count": 1))
        .settle();
    assert_eq!(f.sent[0].precondition, Precondition::Absent);
    let error = json!({"provisioningError": {"message": "no quota"}});
    f.live(properties!("provisioningState": "Failed", "status": error)).wipe_status();
    let plan = f.failed(CLUSTER, Action::Create, false, "prod-1").of(CLUSTER);
    assert_says(&plan.warnings, "no quota");
    assert_eq!(plan.next.unwrap().precondition, Precondition::Match("prod-1".into()));
}

#[test]
fn a_pool_without_an_object_is_listed_and_left_alone() {
    let plan = Fixture::new().live_pool("gpu", json!({})).plan();
    assert_eq!((plan.verdict(), plan.unmanaged_pools), (Verdict::NoChange, vec!["gpu".into()]));
}

#[test]
fn pruning_and_applying_the_objects_again_changes_nothing() {
    let mut f = Fixture::new();
    f.cluster(json!({"rotate": {"certificates": "2027-01"}})).settle();
    let mut pruned = f.clone();
    pruned.delete("system").delete("work");
    for f in [pruned.clone(), pruned.delete(CLUSTER).clone(), f.wipe_status().clone()] {
        assert_eq!(f.verdict(), Verdict::NoChange);
        assert!(f.plan().objects.iter().all(|plan| !plan.holds_finalizer && plan.next.is_none()));
    }
}

#[test]
fn signing_keys_are_rotated_only_with_an_issuer() {
    let mut f = Fixture::new();
    f.step();
    let plan = f.cluster(json!({"rotate": {"serviceAccountKeys": "now"}})).of(CLUSTER);
    assert!(plan.problems[0].message.ends_with("set oidcIssuerProfile.enabled too"), "{plan:#?}");
    let sent = f.amend(CLUSTER, properties!("oidcIssuerProfile": {"enabled": true})).settle();
    assert!(sent.len() == 2 && sent[1].starts_with("rotate the service account keys"), "{sent:?}");
}

#[test]
fn a_create_goes_on_if_the_versions_may_not_be_read_even_with_an_approval_left_in_git() {
    let mut f = Fixture::empty();
    f.cluster(json!({"location": "westeurope", "identity": {"type": "SystemAssigned"}}));
    f.amend(CLUSTER, properties!("kubernetesVersion": "1.34")).pool("system", properties!("mode": "System"));
    f.object(CLUSTER).approval = Some("a0123456789a".into());
    f.world.answers.insert(aks_operator::plan::Lookup::Versions("westeurope".into()), Err("HTTP 403".into()));
    let plan = f.of(CLUSTER);
    assert_eq!(plan.verdict, Verdict::InPlace);
    assert_says(&plan.warnings, "could not check the Kubernetes version: HTTP 403");
}
