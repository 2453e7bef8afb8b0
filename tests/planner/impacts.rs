//! Changes whose impact depends on the old and the new value.

use aks_operator::{
    api::Verdict::{self, *},
    json::Json,
    plan::runnable,
};
use serde_json::{Value, json};

use crate::{fixture::*, properties};

#[track_caller]
fn pool(live: Value, declared: Value, verdict: Verdict) {
    let plan = Fixture::new()
        .live_pool("work", json!({"properties": live}))
        .pool("work", json!({"properties": declared}))
        .of("work");
    assert_eq!(plan.verdict, verdict, "{plan:#?}");
}

#[track_caller]
fn cluster(path: &str, live: Value, declared: Value, verdict: Verdict) {
    let [live, declared] = [live, declared].map(|value| {
        let mut body = json!({});
        body.set(path, value);
        body
    });
    let plan = Fixture::new().live(live).cluster(declared).of(CLUSTER);
    assert_eq!(plan.verdict, verdict, "{plan:#?}");
}

#[test]
fn whatever_takes_nodes_away_is_disruptive() {
    let autoscaled = || json!({"enableAutoScaling": true, "minCount": 1, "maxCount": 9});
    pool(json!({}), json!({"count": 6}), InPlace);
    pool(json!({}), json!({"count": 4}), Disruptive);
    pool(json!({}), json!({"count": 0}), Disruptive);
    pool(json!({}), autoscaled(), InPlace);
    pool(json!({}), json!({"enableAutoScaling": true, "minCount": 1, "maxCount": 4}), Disruptive);
    pool(autoscaled(), json!({"maxCount": 5}), InPlace);
    pool(autoscaled(), json!({"maxCount": 4}), Disruptive);
    pool(autoscaled(), json!({"enableAutoScaling": false}), InPlace);
    pool(autoscaled(), json!({"enableAutoScaling": false, "count": 5}), InPlace);
    pool(autoscaled(), json!({"enableAutoScaling": false, "count": 4}), NeedsApproval);
    pool(json!({}), json!({"powerState": {"code": "Stopped"}}), Disruptive);
    let shrunk = Fixture::new().pool("work", properties!("count": 2)).of("work");
    assert_eq!(shrunk.disrupts, [("work".into(), 3)].into());
}

#[test]
fn turning_autoscaling_off_keeps_the_nodes_and_drops_the_bounds() {
    let mut f = Fixture::new();
    f.live_pool("work", properties!("enableAutoScaling": true, "minCount": 1, "maxCount": 9));
    let body = f.pool("work", properties!("enableAutoScaling": false)).body("work");
    assert!(body["properties"]["count"] == 5 && !body.has("properties.minCount") && !body.has("properties.maxCount"));
}

#[test]
fn a_virtual_machines_pool_is_judged_across_its_manual_and_autoscaled_sizes() {
    let manual = |size: &str, count: u64| json!({"manual": [{"size": size, "count": count}]});
    let auto = |size: &str, most: u64| json!({"autoscale": [{"size": size, "minCount": 1, "maxCount": most}]});
    for (live, declared, verdict) in [
        (manual(SMALL, 5), manual(SMALL, 6), InPlace),
        (manual(SMALL, 5), manual(SMALL, 4), Disruptive),
        (manual(SMALL, 5), manual(LARGE, 5), Disruptive),
        (manual(SMALL, 5), auto(SMALL, 5), InPlace),
        (manual(SMALL, 5), auto(SMALL, 4), Disruptive),
        (manual(SMALL, 5), auto(LARGE, 9), Disruptive),
        (auto(SMALL, 9), auto(SMALL, 5), InPlace),
        (auto(SMALL, 9), auto(SMALL, 4), Disruptive),
        (auto(SMALL, 9), manual(SMALL, 5), InPlace),
        (auto(SMALL, 9), manual(SMALL, 4), NeedsApproval),
        (json!({"autoscale": auto(SMALL, 9)["autoscale"][0]}), manual(SMALL, 4), NeedsApproval),
    ] {
        let live = json!({"type": "VirtualMachines", "count": null, "vmSize": "",
            "virtualMachinesProfile": {"scale": live},
            "virtualMachineNodesStatus": [{"size": SMALL, "count": 5}]});
        pool(live, json!({"virtualMachinesProfile": {"scale": declared}}), verdict);
    }
}

#[test]
fn only_a_new_no_execute_taint_evicts() {
    let taints = |taints: &[&str]| json!({"nodeTaints": taints});
    pool(json!({}), taints(&["a=1:NoSchedule"]), InPlace);
    pool(json!({}), taints(&["a=1:NoExecute"]), Disruptive);
    pool(json!({}), taints(&["a=1:NoExecute "]), Disruptive);
    pool(taints(&["a=1:NoExecute"]), taints(&["a=2:NoExecute"]), Disruptive);
    pool(taints(&["a=1:NoExecute"]), taints(&["a=1:NoExecute", "b=1:NoSchedule"]), InPlace);
}

#[test]
fn pool_settings_roll_on_linux_and_replace_on_windows() {
    pool(json!({"osSKU": "Ubuntu"}), json!({"osSKU": "AzureLinux"}), Disruptive);
    pool(json!({"osType": "Windows", "osSKU": "Windows2019"}), json!({"osSKU": "Windows2022"}), NeedsApproval);
    pool(json!({}), json!({"enableFIPS": true}), Disruptive);
    pool(json!({"osType": "Windows"}), json!({"enableFIPS": true}), NeedsApproval);
    pool(json!({}), json!({"mode": "System"}), InPlace);
    pool(json!({}), json!({"mode": "Gateway"}), NeedsApproval);
    pool(json!({}), json!({"kubeletConfig": {"failSwapOn": false}}), NeedsApproval);
    pool(json!({"type": "AvailabilitySet"}), json!({"type": "VirtualMachines"}), Invalid);
}

#[test]
fn network_moves_follow_what_azure_can_migrate() {
    let network = |live, declared, verdict| cluster("properties.networkProfile", live, declared, verdict);
    let cilium = || json!({"networkDataplane": "cilium", "networkPolicy": "cilium"});
    network(json!({}), cilium(), Disruptive);
    network(cilium(), json!({"networkDataplane": "azure"}), NeedsApproval);
    network(json!({}), json!({"networkPolicy": "cilium"}), Invalid);
    network(json!({}), json!({"networkPolicy": "calico"}), Disruptive);
    network(json!({"networkPolicy": "azure"}), json!({"networkPolicy": "calico"}), Invalid);
    network(json!({"podCidr": "10.8.0.0/16"}), json!({"podCidr": "10.8.0.0/15"}), Disruptive);
    network(json!({"podCidr": "10.8.0.0/16"}), json!({"podCidr": "10.9.0.0/16"}), NeedsApproval);
    network(json!({}), json!({"ipFamilies": ["IPv6", "IPv4"]}), Disruptive);
    network(json!({"ipFamilies": ["IPv4", "IPv6"]}), json!({"ipFamilies": ["IPv4"]}), NeedsApproval);
    network(json!({"podCidrs": ["10.8.0.0/16", "fd00::/64"]}), json!({"podCidrs": ["10.8.0.0/16"]}), NoChange);
    network(json!({}), json!({"outboundType": "managedNATGateway"}), Disruptive);
    network(json!({}), json!({"outboundType": "userDefinedRouting"}), NeedsApproval);
    network(json!({"loadBalancerSku": "Basic"}), json!({"loadBalancerSku": "standard"}), Disruptive);
    network(json!({"loadBalancerSku": "Standard"}), json!({"loadBalancerSku": "basic"}), NeedsApproval);
}

#[test]
fn overlay_and_cilium_are_sent_one_after_the_other() {
    let mut f = Fixture::new();
    f.live(properties!("networkProfile": {"networkPluginMode": null}));
    f.cluster(properties!("networkProfile": {"networkPluginMode": "overlay", "networkDataplane": "cilium"}));
    let steps =
        ["networkPluginMode", "networkDataplane"].map(|key| format!("update cluster prod: networkProfile.{key}"));
    assert_eq!(f.settle(), steps);
}

#[test]
fn one_way_settings_do_not_go_back() {
    let access = |live, declared, verdict| cluster("properties.apiServerAccessProfile", live, declared, verdict);
    access(json!({}), json!({"enablePrivateCluster": true}), NeedsApproval);
    access(json!({"enableVnetIntegration": true}), json!({"enablePrivateCluster": true}), Disruptive);
    access(json!({"enableVnetIntegration": true}), json!({"enableVnetIntegration": false}), NeedsApproval);
    access(json!({"enablePrivateCluster": true}), json!({"privateDNSZone": "none"}), Disruptive);
    cluster("identity.type", json!("SystemAssigned"), json!("None"), Invalid);
    cluster("properties.servicePrincipalProfile.clientId", json!("msi"), json!("app"), Invalid);
    cluster("properties.aadProfile.managed", json!(true), json!(false), Invalid);
    cluster("properties.linuxProfile.adminUsername", json!("ops"), json!("other"), NeedsApproval);
    cluster("properties.linuxProfile.adminUsername", Value::Null, json!("ops"), Invalid);
    let channel = |live: &str, declared: &str, verdict| {
        cluster("properties.autoUpgradeProfile.nodeOSUpgradeChannel", live.into(), declared.into(), verdict)
    };
    channel("NodeImage", "SecurityPatch", InPlace);
    channel("NodeImage", "Unmanaged", Disruptive);
    for (key, verdict) in [("https://vault/keys/k/1", InPlace), ("https://vault/keys/k", Invalid)] {
        let live = json!({"enabled": true, "keyId": key});
        cluster("properties.securityProfile.azureKeyVaultKms", live, json!({"enabled": false}), verdict);
    }
    let mesh = |revisions: &[&str]| json!({"mode": "Istio", "istio": {"revisions": revisions}});
    cluster("properties.serviceMeshProfile", mesh(&["a"]), mesh(&["a", "b"]), InPlace);
    cluster("properties.serviceMeshProfile", mesh(&["a"]), mesh(&["b"]), Invalid);
}

#[test]
fn more_nodes_come_first_and_apart_from_a_roll() {
    let mut f = Fixture::new();
    f.pool("work", properties!("count": 7, "nodeTaints": ["a=1:NoExecute"], "enableFIPS": true));
    f.cluster(json!({"rotate": {"certificates": "1"}})).object(CLUSTER).record = Some(Default::default());
    assert!(f.of("work").next.unwrap().grows);
    let rotation = "rotate the certificates of cluster prod";
    assert_eq!(
        f.settle(),
        ["update pool work: count", rotation, "update pool work: nodeTaints", "update pool work: enableFIPS"]
    );
}

#[test]
fn pools_are_written_side_by_side_but_rolled_one_at_a_time() {
    let mut f = Fixture::new();
    f.pool("system", properties!("count": 4)).pool("work", properties!("count": 6));
    assert_eq!(runnable(&f.plan(), |_| true), [1, 2]);
    f.pool("system", properties!("enableFIPS": true)).pool("work", properties!("enableFIPS": true));
    assert_eq!(runnable(&f.plan(), |_| true), [1]);
    assert_eq!(runnable(&f.plan(), |index| index != 1), [2]);
    f.live_pool("theirs", properties!("provisioningState": "UpgradingNodeImageVersion"));
    assert!(runnable(&f.plan(), |_| true).is_empty());
}

#[test]
fn start_comes_first_and_stop_last() {
    let mut f = Fixture::new();
    f.cluster(json!({"powerState": "Stopped", "tags": {"a": "1"}})).pool("work", properties!("nodeLabels": {"a": "1"}));
    assert_eq!(f.settle(), ["update cluster prod: tags.a", "update pool work: nodeLabels.a", "stop cluster prod"]);
    assert!(f.cluster(json!({"tags": {"a": "2"}})).settle().is_empty());
    assert_eq!(
        f.amend(CLUSTER, json!({"powerState": "Running"})).settle(),
        ["start cluster prod", "update cluster prod: tags.a"]
    );
}

#[test]
fn a_rotation_runs_once_for_each_new_string_and_never_on_adoption() {
    let mut f = Fixture::new();
    let rotate = |text: &str| json!({"rotate": {"nodeImage": text}});
    assert_eq!(f.pool("work", rotate("january")).of("work").baseline, ["rotate.nodeImage"]);
    assert!(f.settle().is_empty());
    assert_eq!(f.pool("work", rotate("february")).settle(), ["reimage pool work"]);
    assert!(f.pool("work", rotate("january")).settle().is_empty());
}
