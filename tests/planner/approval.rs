//! A token fits one set of changes to one resource, once.

use aks_operator::{
    api::{Kind, ROTATE_CERTIFICATES, SERVICE_PRINCIPAL, Verdict},
    json::Json,
    plan::{Family, Settings, World},
};
use serde_json::json;

use crate::{fixture::*, properties};

fn gated() -> Fixture {
    let mut f = Fixture::new();
    f.cluster(json!({"requireApprovalFor": "Disruptive"})).settle();
    f
}

#[test]
fn nothing_of_an_unapproved_plan_is_sent_while_other_objects_go_on() {
    let mut f = Fixture::new();
    f.pool("work", properties!("vmSize": LARGE, "count": 2, "nodeLabels": {"a": "b"}))
        .pool("system", properties!("count": 4));
    assert_eq!(f.settle(), ["update pool system: count"]);
    let plan = f.of("work");
    let token = plan.approval_token.as_ref().unwrap();
    let command = format!("kubectl annotate --overwrite -n platform aksnodepool/work aks-operator.io/approve={token}");
    assert_eq!(plan.approve_command(), Some(command));
    assert_says(
        &plan.changes.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "vmSize: Standard_D2s_v5 -> Standard_D8s_v5",
    );
}

#[test]
fn pools_wait_for_a_cluster_that_awaits_replacement() {
    let mut f = Fixture::new();
    assert!(f.cluster(properties!("dnsPrefix": "other")).pool("work", properties!("count": 6)).settle().is_empty());
    assert_eq!(f.of("work").waits_for.unwrap(), "the cluster's replacement");
}

#[test]
fn only_the_token_approves() {
    let mut f = Fixture::new();
    let token = f.pool("work", properties!("vmSize": LARGE)).approve("work");
    for wrong in ["true", "*", "", &token[..11], &token.to_uppercase(), &format!("{token},{token}")] {
        f.object("work").approval = Some(wrong.into());
        assert_says(&f.of("work").warnings, "does not hold this plan's token");
        assert!(f.settle().is_empty(), "{wrong}");
    }
}

#[test]
fn a_token_fits_one_change_to_one_resource_of_one_cluster() {
    let mut f = Fixture::new();
    let token = f.pool("work", properties!("vmSize": LARGE)).approve("work");
    let fits = |f: &Fixture, name| f.of(name).approval_token.unwrap() == token;
    assert!(!fits(f.clone().pool("work", properties!("vmSize": "Standard_D16s_v5")), "work"));
    assert!(!fits(f.clone().amend("work", properties!("enableUltraSSD": true)), "work"));
    assert!(!fits(f.clone().live_pool("work", properties!("vmSize": "Standard_D4s_v5")), "work"));
    assert!(!fits(f.clone().live(properties!("resourceUID": "second")), "work"));
    assert!(!fits(f.clone().pool("system", properties!("vmSize": LARGE)), "system"));
    assert!(fits(f.clone().amend("work", properties!("nodeLabels": {"a": "b"})), "work"));
    assert!(fits(f.clone().live_pool("work", properties!("count": 7, "eTag": "later")), "work"));
}

#[test]
fn a_plan_without_status_or_network_prints_the_controllers_token() {
    let mut f = Fixture::new();
    f.pool("work", properties!("vmSize": LARGE)).approve("work");
    f.settle();
    let token = f.pool("work", properties!("vmSize": SMALL)).approve("work");
    let family: Family = f.wipe_status().family();
    let world = World { cluster: f.world.cluster, ..World::default() };
    let offline = aks_operator::plan::plan(&family, &world, &Settings::default());
    assert_eq!(offline.objects[2].approval_token, Some(token));
    assert_says(&offline.objects[2].not_evaluated, "quota");
}

#[test]
fn a_token_left_in_git_never_approves_again() {
    let mut f = gated();
    let token = f.pool("work", properties!("count": 2)).approve("work");
    assert_eq!(f.settle(), ["update pool work: count"]);
    assert_eq!(f.find_pool("work").unwrap().at("properties.tags.aks-operator-approved"), &token);
    f.live_pool("work", properties!("count": 5));
    assert!(f.clone().settle().is_empty() && f.clone().wipe_status().settle().is_empty());
    // As `az aks nodepool update --tags` does.
    assert!(f.live_pool("work", properties!("tags": null)).settle().is_empty());
    assert_ne!(f.approve("work"), token);
    assert_eq!(f.settle().len(), 1);
}

#[test]
fn an_approval_that_has_waited_does_not_cover_a_change_that_has_grown() {
    let mut f = gated();
    f.pool("work", properties!("count": 4)).approve("work");
    f.object("work").record = Some(f.of("work").record);
    assert_eq!(f.live_pool("work", properties!("count": 50)).verdict(), Verdict::NeedsApproval);
}

#[test]
fn the_wider_gate_holds_disruptive_changes_and_no_others() {
    let mut f = gated();
    assert_eq!(f.pool("work", properties!("count": 6)).verdict(), Verdict::InPlace);
    assert_eq!(f.pool("work", properties!("count": 4)).verdict(), Verdict::NeedsApproval);
    assert_eq!(f.cluster(json!({})).verdict(), Verdict::Disruptive);
    assert_eq!(f.amend("work", json!({"requireApprovalFor": "Disruptive"})).verdict(), Verdict::NeedsApproval);
}

#[test]
fn one_approval_lasts_through_every_step_until_it_is_withdrawn() {
    let mut f = gated();
    f.pool("work", properties!("count": 4, "enableFIPS": true)).approve("work");
    f.step();
    let mut withdrawn = f.clone();
    withdrawn.object("work").approval = None;
    assert!(withdrawn.settle().is_empty());
    assert!(f.clone().amend("work", properties!("osSKU": "AzureLinux", "count": 1)).settle().is_empty());
    assert_eq!(f.settle(), ["update pool work: enableFIPS"]);
}

#[test]
fn an_action_spends_its_token_in_a_write_of_its_own_first() {
    let mut f = gated();
    f.amend(CLUSTER, json!({"rotate": {"certificates": "1"}})).approve(CLUSTER);
    let rotate = "rotate the certificates of cluster prod";
    assert_eq!(f.settle(), [format!("spend the approval to {rotate}"), rotate.into()]);
    assert!(f.amend(CLUSTER, json!({"rotate": {"certificates": "2"}})).settle().is_empty());
}

#[test]
fn an_action_that_may_have_run_needs_a_new_approval_each_time() {
    let mut f = Fixture::new();
    f.settle();
    f.cluster(json!({"rotate": {"certificates": "1"}}));
    for _ in 0..2 {
        f.object(CLUSTER).record.as_mut().unwrap().doubt(ROTATE_CERTIFICATES, "1");
        assert!(f.settle().is_empty());
        f.approve(CLUSTER);
        assert!(f.step());
    }
    assert_eq!(f.settle(), ["rotate the certificates of cluster prod"]);
}

#[test]
fn an_approved_secret_does_not_cover_the_one_after_it() {
    let mut f = gated();
    f.live(json!({"identity": null, "properties": {"servicePrincipalProfile": {"clientId": "app"}}}));
    f.amend(CLUSTER, json!({"secrets": {"servicePrincipal": {"name": "sp", "key": "secret"}}}));
    f.secret(CLUSTER, SERVICE_PRINCIPAL, "key:1").settle();
    f.secret(CLUSTER, SERVICE_PRINCIPAL, "key:2").approve(CLUSTER);
    assert!(f.step() && f.step());
    assert_eq!(f.secret(CLUSTER, SERVICE_PRINCIPAL, "key:3").verdict(), Verdict::NeedsApproval);
}

#[test]
fn each_failure_of_others_needs_its_own_approval_even_where_there_are_no_tags() {
    for (kind, name) in [(Kind::Cluster, CLUSTER), (Kind::Pool, "work"), (Kind::TrustedAccess, "ml")] {
        let mut f = Fixture::new();
        f.declare(Kind::TrustedAccess, "ml", json!({})).settle();
        for state in ["Failed", "Canceled", "Failed"] {
            let mut body = f.load(kind, name).unwrap();
            body.set("properties.provisioningState", state);
            assert!(f.store(kind, name, Some(body)).settle().is_empty());
            f.approve(name);
            assert_eq!(f.settle().len(), 1);
        }
    }
}
