//! The order of a replacement's steps, and what stops one.

use aks_operator::{
    api::{Action, Kind, Verdict},
    json::Json,
    plan::{Lookup, node_count},
};
use serde_json::{Value, json};

use crate::{fixture::*, properties};

fn approved(live: Value) -> Fixture {
    let mut f = Fixture::new();
    f.live_pool("work", live).pool("work", properties!("vmSize": LARGE)).approve("work");
    f
}

fn stand_in(f: &Fixture) -> Option<String> {
    f.pool_names().into_iter().find(|name| name != "system" && name != "work")
}

fn after(steps: usize) -> Fixture {
    let mut f = approved(json!({}));
    (0..steps).for_each(|_| assert!(f.step()));
    f
}

fn work(f: &Fixture) -> Value {
    f.find_pool("work").unwrap()["properties"].take()
}

#[test]
fn a_pool_is_replaced_in_eight_steps_that_the_plan_foresees() {
    let name = stand_in(&after(1)).unwrap();
    assert_eq!(name.len(), 6);
    let retire = |pool: &str| {
        [
            format!("prepare pool {pool} for removal"),
            format!("drain pool {pool} by scaling it to zero"),
            format!("delete pool {pool}"),
        ]
    };
    let create = [format!("create pool {name} to stand in for work"), "create pool work anew".into()];
    let steps = [&create[..1], &retire("work"), &create[1..], &retire(&name)].concat();
    let mut f = after(0);
    ["twice", "data on the nodes", "select on the pool name", "new name"]
        .iter()
        .for_each(|loss| assert_says(&f.of("work").losses, loss));
    assert_eq!((f.verdict(), f.steps()), (Verdict::Replace, steps.clone()));
    assert_eq!(f.settle(), steps);
    assert_eq!(work(&f)["tags"], json!({"aks-operator-approved": f.object("work").approval}));
}

#[test]
fn every_sort_of_pool_keeps_its_nodes_throughout_and_its_settings_afterwards() {
    let spot = "kubernetes.azure.com/scalesetpriority";
    for live in [
        json!({"mode": "System"}),
        json!({"osType": "Windows", "osSKU": "Windows2022"}),
        json!({"enableAutoScaling": true, "minCount": 1, "maxCount": 9, "scaleDownMode": "Deallocate"}),
        json!({"scaleSetPriority": "Spot", "spotMaxPrice": 0.5, "nodeLabels": {spot: "spot", "a": "b"}}),
    ] {
        let mut f = approved(json!({"properties": live}));
        while f.step() {
            let nodes =
                |name: Option<String>| name.and_then(|name| f.find_pool(&name)).map_or(0, |pool| node_count(&pool));
            assert!(nodes(Some("work".into())).max(nodes(stand_in(&f))) == 5, "{:#}", f.azure());
        }
        // Azure adds its own label to a new Spot pool.
        let mut expected = live;
        expected.at_mut("nodeLabels").map(|labels| labels.as_object_mut().unwrap().remove(spot));
        expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&work(&f)[key], value, "{key}"));
        assert_eq!((&work(&f)["vmSize"], &work(&f)["count"]), (&json!(LARGE), &json!(5)));
    }
}

#[test]
fn the_stand_in_has_the_live_size_whatever_the_new_pool_will_have() {
    let mut f = approved(json!({}));
    assert_eq!(f.amend("work", properties!("count": 2)).body("work").at("properties.count"), 5);
    f.settle();
    assert_eq!(work(&f)["count"], 2);
    let autoscaled = approved(properties!("enableAutoScaling": true, "minCount": 1, "maxCount": 9));
    assert_eq!(autoscaled.body("work").at("properties.minCount"), 5);
}

#[test]
fn a_virtual_machines_pool_gets_a_stand_in_of_its_live_size_too() {
    let scale = json!({"autoscale": [{"size": SMALL, "minCount": 1, "maxCount": 9}]});
    let mut f = Fixture::new();
    f.live_pool(
        "work",
        properties!("type": "VirtualMachines", "count": null, "vmSize": "",
        "virtualMachinesProfile": {"scale": scale}, "virtualMachineNodesStatus": [{"size": SMALL, "count": 7}]),
    );

    let mut retyped = f.clone();
    assert_refused(&retyped.pool("work", properties!("type": "VirtualMachineScaleSets")).of("work"), "has no size");
    retyped.amend("work", properties!("vmSize": LARGE)).approve("work");
    retyped.settle();
    assert_eq!((&work(&retyped)["vmSize"], &work(&retyped)["count"]), (&json!(LARGE), &json!(7)));
    assert_refused(&retyped.pool("work", properties!("type": "VirtualMachines")).of("work"), "has no size");

    f.pool("work", properties!("enableUltraSSD": true)).approve("work");
    assert_eq!(node_count(&f.body("work")), 7);
    assert_eq!(f.settle().len(), 8);
    assert_eq!(work(&f)["virtualMachinesProfile"]["scale"], scale);
}

#[test]
fn it_goes_on_from_azures_state_alone() {
    let all = after(0).steps();
    for done in 1..all.len() {
        let mut f = after(done);
        f.wipe_status().object("work").approval = None;
        assert_eq!(f.settle(), all[done..]);
    }
}

#[test]
fn a_revert_before_the_old_pool_is_touched_retires_the_stand_in_and_spends_the_token() {
    let mut f = after(1);
    f.pool("work", properties!("vmSize": SMALL)).settle();
    assert_eq!((f.pool_names(), &work(&f)["vmSize"]), (vec!["system".into(), "work".into()], &json!(SMALL)));
    assert!(f.sent.iter().all(|step| !step.resource.ends_with("/work") || step.action == Action::Tag));
    assert_eq!(f.pool("work", properties!("vmSize": LARGE)).wipe_status().verdict(), Verdict::NeedsApproval);
}

#[test]
fn a_later_revert_finishes_first_and_then_asks_again() {
    let all = after(0).steps();
    for done in 2..all.len() {
        let mut f = after(done);
        assert_eq!(f.pool("work", properties!("vmSize": SMALL)).settle(), all[done..]);
        assert_eq!(f.verdict(), Verdict::NeedsApproval);
    }
}

#[test]
fn deleting_the_object_midway_leaves_one_whole_pool() {
    for done in 1..8 {
        let mut f = after(done);
        f.delete("work").settle();
        assert_eq!((stand_in(&f), &work(&f)["count"]), (None, &json!(5)));
        assert!(!f.of("work").holds_finalizer);
    }
}

#[test]
fn the_old_pool_is_not_drained_while_the_stand_in_is_failed_busy_or_short() {
    for done in [1, 2] {
        let name = stand_in(&after(done)).unwrap();
        let next = |live: Value| {
            let mut f = after(done);
            f.live_pool(&name, live).step().then(|| f.sent.pop().unwrap().summary)
        };
        assert_eq!(next(properties!("provisioningState": "Failed")), Some(format!("send pool {name} again")));
        assert_eq!(next(properties!("provisioningState": "Creating")), None);
        assert_eq!(next(properties!("count": 3)), Some(format!("fill pool {name} to 5 nodes")));
    }
}

#[test]
fn the_stand_in_stays_while_the_new_pool_is_failed() {
    let mut f = after(5);
    assert_eq!(f.live_pool("work", properties!("provisioningState": "Failed")).steps()[0], "send pool work again");
}

#[test]
fn a_pool_that_only_bears_a_stand_ins_tag_is_not_one() {
    let mut f = Fixture::new();
    f.live_pool("copy", properties!("tags": {"aks-operator-stand-in-for": "work"}));
    assert_eq!(f.plan().unmanaged_pools, ["copy"]);
    assert!(f.settle().is_empty());
}

#[test]
fn two_pools_are_replaced_one_after_the_other() {
    let mut f = after(1);
    f.pool("system", properties!("vmSize": LARGE)).approve("system");
    let steps = f.settle();
    assert!(steps.len() == 15 && steps[7].ends_with("to stand in for system"), "{steps:#?}");
}

#[test]
fn zones_and_quota_are_checked_first() {
    let refused = |lookup: Lookup, answer: Result<Value, String>, words: &str| {
        let mut f = approved(properties!("availabilityZones": ["1", "2"]));
        f.world.answers.insert(lookup, answer);
        assert_refused(&f.of("work"), words);
    };
    let sizes = Lookup::Sizes("westeurope".into(), vec![SMALL.to_lowercase(), LARGE.to_lowercase()]);
    refused(sizes, Ok(json!([size(LARGE, &["1"])])), "in zone \"2\"");
    refused(Lookup::Quota("westeurope".into()), Ok(quota(19)), "needs 20 more vCPUs of the quota dFamily");
    refused(Lookup::Quota("westeurope".into()), Err("403".into()), "could not check the vCPU quota");
}

#[test]
fn a_cluster_is_rebuilt_from_its_saved_body_less_what_azure_made() {
    let mut f = Fixture::new();
    let kubelet =
        json!({"kubeletidentity": {"resourceId": "/subscriptions/s/resourcegroups/MC_rg_prod_westeurope/kubelet"}});
    f.live(properties!("future": 1, "identityProfile": kubelet)).live_pool("theirs", properties!("maxPods": 60));
    f.cluster(json!({"location": "northeurope"})).approve(CLUSTER);
    assert_eq!(f.steps(), ["delete cluster prod to replace it", "create cluster prod"]);
    f.step();
    assert!(f.world.saved.is_some() && f.world.cluster.is_none());
    f.wipe_status().object(CLUSTER).approval = None;
    assert_eq!(f.settle(), ["create cluster prod"]);
    let body = f.sent[1].body.as_ref().unwrap();
    assert_eq!((&body["location"], body.at("properties.future")), (&json!("northeurope"), &json!(1)));
    assert!(!body.has("properties.identityProfile") && !body.has("properties.nodeResourceGroup"));
    assert_eq!(f.pool_names(), ["system", "theirs", "work"]);
    assert_eq!(f.find_pool("theirs").unwrap()["properties"]["maxPods"], 60);
    assert!(f.world.saved.is_none());
}

#[test]
fn a_cluster_is_not_deleted_if_its_successor_could_not_be_made() {
    let refused = |edit: fn(&mut Fixture), words: &str| {
        let mut f = Fixture::new();
        f.cluster(properties!("dnsPrefix": "other")).approve(CLUSTER);
        edit(&mut f);
        assert_refused(&f.of(CLUSTER), words);
    };
    refused(|f| _ = f.live_pool("win", properties!("osType": "Windows")), "needs the Windows password");
    refused(
        |f| _ = f.live(json!({"identity": null, "properties": {"servicePrincipalProfile": {"clientId": "app"}}})),
        "needs the service principal's secret",
    );
    refused(
        |f| _ = f.world.answers.insert(Lookup::Versions("westeurope".into()), Ok(versions(33))),
        "1.32 needs supportPlan AKSLongTermSupport",
    );
    refused(
        |f| {
            _ = f.live_pool(
                "work",
                properties!("vnetSubnetID": "/subscriptions/s/resourceGroups/MC_rg_prod_westeurope/subnet"),
            )
        },
        "deleted with the cluster",
    );
}

#[test]
fn a_saved_body_alone_deletes_nothing() {
    let mut f = Fixture::new();
    f.cluster(properties!("dnsPrefix": "other")).approve(CLUSTER);
    f.world.saved = f.of(CLUSTER).next.unwrap().saves;
    assert!(f.cluster(json!({})).settle().is_empty() && f.world.saved.is_none());
    assert_eq!(f.store(Kind::Cluster, CLUSTER, None).of(CLUSTER).next.map(|step| step.summary), None);
}

#[test]
fn a_pool_that_is_being_retired_does_not_hold_up_its_clusters_replacement() {
    let mut f = Fixture::new();
    f.pool("work", json!({"deletionPolicy": "Delete"})).delete("work").step();
    f.cluster(properties!("dnsPrefix": "other")).approve(CLUSTER);
    assert_eq!(f.settle()[0], "delete cluster prod to replace it");
    assert_eq!(f.pool_names(), ["system"]);
}
