//! Whose cluster it is, and what deleting an object does.

use aks_operator::{
    api::{Action, Kind, Reason, Verdict},
    json::Json,
    plan::Rival,
};
use serde_json::{Value, json};

use crate::{fixture::*, properties};

const OWNER: &str = "tags.aks-operator-owner";

fn owned_by(owner: Value) -> Fixture {
    Fixture::new().live(json!({"tags": {"aks-operator-owner": owner}})).clone()
}

fn rival(older: bool) -> Vec<Rival> {
    vec![Rival { namespace: "other".into(), name: "prod".into(), older }]
}

fn reasons(f: &Fixture, name: &str) -> Vec<Reason> {
    f.of(name).problems.iter().map(|problem| problem.reason).collect()
}

fn delete() -> Value {
    json!({"deletionPolicy": "Delete"})
}

#[test]
fn a_create_bears_the_owner_tag_hashed_if_it_is_too_long() {
    let mut f = Fixture::empty();
    f.cluster(json!({"location": "westeurope", "identity": {"type": "SystemAssigned"}, "sku": {"name": "Automatic"}}));
    assert_eq!(f.body(CLUSTER).at(OWNER), "default/platform/prod");
    f.object(CLUSTER).namespace = "n".repeat(250);
    assert_eq!(f.body(CLUSTER).text(OWNER).unwrap().len(), 16);
    assert_eq!(f.settle().len(), 1);
    assert_eq!(f.verdict(), Verdict::NoChange);
}

#[test]
fn create_refuses_a_cluster_that_exists_and_adopt_one_that_does_not() {
    let mut f = owned_by(Value::Null);
    assert_eq!(reasons(&f, CLUSTER), [Reason::AlreadyExists]);
    assert!(f.pool("work", properties!("count": 9)).settle().is_empty());
    assert_eq!(reasons(Fixture::empty().cluster(json!({"origin": "Adopt"})), CLUSTER), [Reason::NotFound]);
}

#[test]
fn an_adopted_cluster_gains_the_tag_with_its_first_write_if_there_is_room() {
    let mut f = owned_by(Value::Null);
    assert!(f.cluster(json!({"origin": "Adopt"})).settle().is_empty());
    f.amend(CLUSTER, json!({"sku": {"tier": "Standard"}}));
    assert_eq!(f.body(CLUSTER).at(OWNER), "default/platform/prod");
    f.live(json!({"tags": (0..50).map(|n| (n.to_string(), "x")).collect::<Value>()}));
    assert!(!f.body(CLUSTER).has(OWNER));
    assert_refused(&f.amend(CLUSTER, json!({"tags": {"more": "x"}})).of(CLUSTER), "more than Azure's 50");
}

#[test]
fn a_removed_owner_tag_is_put_back_but_not_on_another_cluster_of_that_name() {
    let mut f = Fixture::new();
    f.settle();
    f.live(json!({"tags": null}));
    assert_eq!(reasons(f.clone().live(properties!("resourceUID": "second")), CLUSTER), [Reason::AlreadyExists]);
    assert_eq!(f.settle(), ["update cluster prod: tags.aks-operator-owner"]);
}

#[test]
fn a_cluster_of_another_owner_is_only_observed_until_approved() {
    let mut f = owned_by("old/platform/prod".into());
    f.cluster(json!({"origin": "Adopt", "deletionPolicy": "Delete"})).pool("work", properties!("count": 6));
    assert!(f.settle().is_empty() && !f.of(CLUSTER).holds_finalizer);
    assert!(f.clone().delete(CLUSTER).settle().is_empty());
    assert!(f.clone().amend("work", delete()).delete("work").settle().is_empty());
    f.approve(CLUSTER);
    assert_eq!(f.settle(), ["update cluster prod: tags.aks-operator-owner", "update pool work: count"]);
    f.live(json!({"tags": {"aks-operator-owner": "old/platform/prod"}}));
    assert_eq!(f.verdict(), Verdict::NeedsApproval);
}

#[test]
fn of_two_objects_the_tags_owner_wins_and_then_the_older() {
    for (owner, rival_is_older, wins) in [
        (json!("default/platform/prod"), true, true),
        (json!("default/other/prod"), false, false),
        (Value::Null, true, false),
        (Value::Null, false, true),
    ] {
        let mut f = owned_by(owner);
        f.cluster(json!({"origin": "Adopt"})).object(CLUSTER).rivals = rival(rival_is_older);
        assert_eq!(reasons(&f, CLUSTER), [Reason::Conflict][usize::from(wins)..]);
    }
    let mut f = Fixture::new();
    f.pool("twin", json!({"azureName": "work", "properties": {"count": 9}}));
    assert_eq!(reasons(&f, "twin"), [Reason::Conflict]);
    assert!(f.settle().is_empty());
}

#[test]
fn a_vanished_cluster_is_made_again_only_on_approval() {
    let mut f = Fixture::new();
    f.cluster(json!({"location": "westeurope", "identity": {"type": "SystemAssigned"}}))
        .pool("system", properties!("mode": "System", "count": 3))
        .settle();
    for _ in 0..2 {
        assert!(f.store(Kind::Cluster, CLUSTER, None).settle().is_empty());
        f.approve(CLUSTER);
        assert_eq!(f.settle(), ["create cluster prod"]);
    }
}

#[test]
fn observing_or_suspending_shows_the_plan_and_sends_nothing() {
    let pauses: [fn(&mut Fixture) -> &mut Fixture; 3] = [
        |f| f.amend(CLUSTER, json!({"management": "Observe"})),
        |f| f.amend(CLUSTER, json!({"suspend": true})),
        |f| f.live(json!({"tags": {"AKS-Operator-Suspend": ""}})),
    ];
    for pause in pauses {
        let mut f = Fixture::new();
        f.cluster(json!({"tags": {"a": "b"}}))
            .pool("system", properties!("count": 4))
            .pool("work", delete())
            .delete("work");
        assert!(pause(&mut f).settle().is_empty());
        assert_eq!((f.of(CLUSTER).verdict, f.of("system").verdict), (Verdict::InPlace, Verdict::InPlace));
    }
}

#[test]
fn only_a_managing_delete_policy_or_a_replacement_holds_a_finalizer() {
    let holds = |spec: Value| Fixture::new().pool("work", spec).of("work").holds_finalizer;
    assert!(holds(delete()));
    assert!(!holds(json!({})) && !holds(json!({"deletionPolicy": "Delete", "management": "Observe"})));
    let mut f = Fixture::new();
    assert!(!f.pool("work", properties!("vmSize": LARGE)).of("work").holds_finalizer);
    f.approve("work");
    while f.verdict() == Verdict::Replace {
        assert!(f.of("work").holds_finalizer && f.step());
    }
    assert!(!f.of("work").holds_finalizer);
}

#[test]
fn a_pool_is_drained_before_it_is_deleted() {
    let mut f = Fixture::new();
    f.live_pool(
        "work",
        properties!("mode": "System", "enableAutoScaling": true, "minCount": 1,
        "maxCount": 9, "scaleDownMode": "Deallocate"),
    );
    assert_eq!(f.pool("work", delete()).delete("work").verdict(), Verdict::Delete);
    assert_eq!(
        f.settle(),
        ["prepare pool work for removal", "drain pool work by scaling it to zero", "delete pool work"]
    );
    let prepared = &f.sent[0].body.as_ref().unwrap()["properties"];
    let settings = ["mode", "enableAutoScaling", "scaleDownMode", "count"].map(|key| &prepared[key]);
    assert_eq!(json!(settings), json!(["User", false, "Delete", 5]));
    assert!(!f.sent[2].url.contains("ignore-pod-disruption-budget") && !f.of("work").holds_finalizer);
}

#[test]
fn disruption_budgets_are_ignored_only_if_the_pool_says_so() {
    let mut f = Fixture::new();
    f.pool("work", delete()).amend("work", json!({"ignorePodDisruptionBudgets": true})).delete("work").settle();
    assert!(f.sent.last().unwrap().url.ends_with("&ignore-pod-disruption-budget=true"));
}

#[test]
fn a_failed_drain_never_falls_through_to_the_deletion() {
    let mut f = Fixture::new();
    f.pool("work", delete()).delete("work").step();
    f.live_pool("work", properties!("count": 0, "provisioningState": "Failed"));
    for f in [f.clone().failed("work", Action::Drain, true, "work-1"), f.wipe_status()] {
        let plan = f.of("work");
        assert!(plan.holds_finalizer && plan.next.unwrap().action == Action::Drain);
    }
}

#[test]
fn the_last_system_pool_stays_and_keep_releases_its_object() {
    let mut f = Fixture::new();
    f.pool("system", delete()).delete("system");
    assert_eq!(reasons(&f, "system"), [Reason::DeletionBlocked]);
    assert!(f.of("system").holds_finalizer && f.settle().is_empty());
    let mut both = f.clone();
    both.live_pool("work", properties!("mode": "System")).pool("work", json!({"extraProperties": {"mode": "User"}}));
    assert!(both.settle().is_empty());
    assert_eq!(f.clone().pool("next", properties!("mode": "System", "count": 2)).settle()[0], "create pool next");
    assert!(!f.pool("system", json!({})).of("system").holds_finalizer);
}

#[test]
fn no_member_is_deleted_when_its_cluster_object_is_going() {
    for (policy, steps) in [("Keep", vec![]), ("Delete", vec!["delete cluster prod"])] {
        let mut f = Fixture::new();
        f.declare(Kind::Extension, "flux", delete()).settle();
        f.cluster(json!({"deletionPolicy": policy}))
            .pool("work", delete())
            .delete(CLUSTER)
            .delete("work")
            .delete("flux");
        assert!(!f.of("work").holds_finalizer && !f.of("flux").holds_finalizer);
        assert_eq!(f.settle(), steps);
    }
}

#[test]
fn renaming_an_object_does_not_delete_its_resource() {
    for kind in [Kind::Pool, Kind::Extension] {
        let mut f = Fixture::new();
        f.declare(kind, "old", delete()).settle();
        f.delete("old").declare(kind, "new", json!({"azureName": "old"}));
        assert_eq!(f.verdict(), Verdict::NoChange);
        assert_says(&f.of("old").warnings, "is left to");
        assert!(!f.of("old").holds_finalizer && f.settle().is_empty());
        assert!(f.amend("new", json!({"management": "Observe"})).settle().last().unwrap().starts_with("delete"));
    }
    let mut f = Fixture::new();
    f.cluster(delete()).delete(CLUSTER).object(CLUSTER).rivals = rival(false);
    assert_eq!(reasons(&f, CLUSTER), [Reason::DeletionBlocked]);
    assert!(f.of(CLUSTER).holds_finalizer && f.settle().is_empty());
}

#[test]
fn an_invalid_spec_does_not_hold_up_a_deletion() {
    let mut f = Fixture::new();
    f.pool("work", properties!("mode": "Usr")).amend("work", delete()).delete("work");
    assert_eq!(f.settle().last().unwrap(), "delete pool work");
}
