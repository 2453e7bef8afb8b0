//! What counts as a difference, and what a write carries.

use aks_operator::{
    api::{Kind, Record, Verdict},
    json::Json,
    plan::{Method, Precondition},
};
use serde_json::{Value, json};

use crate::{fixture::*, properties};

const KEY: &str = "ssh-ed25519 AAAAfirst";

fn key(key: &str) -> Value {
    properties!("linuxProfile": {"adminUsername": "ops", "ssh": {"publicKeys": [{"keyData": key}]}})
}

#[test]
fn values_compare_by_meaning() {
    let addon =
        |name: &str, key: &str, id: &str| properties!("addonProfiles": {name: {"enabled": true, "config": {key: id}}});
    let ranges = |ranges: Value| properties!("apiServerAccessProfile": {"authorizedIPRanges": ranges});
    let until = |time: &str| properties!("upgradeSettings": {"overrideSettings": {"until": time}});
    let identity =
        |id: &str, value: Value| json!({"identity": {"type": "UserAssigned", "userAssignedIdentities": {id: value}}});
    for (live, declared) in [
        (json!({}), json!({"location": "West Europe"})),
        (json!({"sku": {"name": "Basic", "tier": "Paid"}}), json!({"sku": {"name": "base", "tier": "Standard"}})),
        (json!({"tags": {"Team": "a"}}), json!({"tags": {"team": "a"}})),
        (addon("omsAgent", "ID", "/subscriptions/a/RG"), addon("omsagent", "id", "/subscriptions/a/rg")),
        (ranges(json!(["10.0.0.1/32", "10.1.0.0/16"])), ranges(json!(["10.1.0.0/16", "10.0.0.1"]))),
        (until("2027-02-01T10:00:00Z"), until("2027-02-01T11:00:00.000+01:00")),
        (identity("/a/RG/b", json!({"clientId": "c"})), identity("/a/rg/b", json!({}))),
        (key(&format!("{KEY} me@old\n")), key(&format!(" {} me@new", KEY.replace(' ', "  ")))),
        (json!({}), properties!("kubernetesVersion": "1.32")),
        (
            json!({}),
            properties!("kubernetesVersion": "", "disableLocalAccounts": false, "supportPlan": "KubernetesOfficial"),
        ),
        (json!({}), properties!("addonProfiles": {"azurepolicy": {"enabled": false}}, "dnsPrefix": null)),
        (json!({}), properties!("networkProfile": {"networkPluginMode": ""}, "autoScalerProfile": {})),
        (properties!("windowsProfile": {"adminUsername": "azureuser"}), json!({})),
    ] {
        let plan = Fixture::new().live(live).cluster(declared.clone()).of(CLUSTER);
        assert!(plan.verdict == Verdict::NoChange && plan.warnings.is_empty(), "{declared}: {plan:#?}");
    }
    for (live, declared) in [
        (json!({}), properties!("vmSize": SMALL.to_lowercase(), "mode": "user")),
        (properties!("availabilityZones": ["1", "2"]), properties!("availabilityZones": ["2", "1"])),
        (
            json!({}),
            properties!("scaleSetPriority": "Regular", "nodeTaints": [], "enableFIPS": false, "spotMaxPrice": -1),
        ),
        (properties!("osDiskSizeGB": 128), properties!("osDiskSizeGB": 0, "orchestratorVersion": "", "vmSize": "")),
        (properties!("nodeTaints": ["a=:NoExecute"]), properties!("nodeTaints": ["a:NoExecute"])),
        (properties!("scaleSetPriority": "Spot", "spotMaxPrice": 0.050_000_000_7), properties!("spotMaxPrice": 0.05)),
    ] {
        let plan = Fixture::new().live_pool("work", live).pool("work", declared.clone()).of("work");
        assert!(plan.verdict == Verdict::NoChange && plan.warnings.is_empty(), "{declared}: {plan:#?}");
    }
}

#[test]
fn letter_case_counts_in_a_tag_value_and_a_label_key() {
    let mut f = Fixture::new();
    f.live(json!({"tags": {"team": "a"}})).cluster(json!({"tags": {"team": "A"}}));
    f.live_pool("work", properties!("nodeLabels": {"Tier": "a"}))
        .pool("work", properties!("nodeLabels": {"tier": "a"}));
    assert_eq!(paths(&f.of(CLUSTER)), ["tags.team"]);
    assert_eq!(f.body("work").at("properties.nodeLabels"), &json!({"Tier": "a", "tier": "a"}));
}

#[test]
fn a_write_keeps_every_addon_in_azures_spelling_and_every_unknown_field() {
    let mut f = Fixture::new();
    f.live(properties!("future": {"deep": [{"er": 1}]}, "addonProfiles": {
        "azurePolicy": {"enabled": true, "config": {"Version": "v2"}, "identity": {"clientId": "c"}},
        "unheardOf": {"enabled": true, "extra": 1},
    }));
    let body = f.cluster(properties!("addonProfiles": {"azurepolicy": {"enabled": false}})).body(CLUSTER);
    let addons = json!({"azurePolicy": {"enabled": false, "config": {"Version": "v2"}},
        "unheardOf": {"enabled": true, "extra": 1}});
    assert_eq!(body["properties"]["addonProfiles"], addons);
    assert_eq!(body["properties"]["future"], json!({"deep": [{"er": 1}]}));
    for stripped in [POOLS, "eTag", "properties.fqdn", "properties.servicePrincipalProfile", "identity.principalId"] {
        assert!(!body.has(stripped), "{stripped}");
    }
    assert_eq!(f.of(CLUSTER).next.unwrap().precondition, Precondition::Match("cluster-0".into()));
}

#[test]
fn a_pool_is_written_at_its_own_url_without_its_node_image() {
    let mut f = Fixture::new();
    let step = f.pool("work", properties!("count": 6)).of("work").next.unwrap();
    assert!(step.url.ends_with("/managedClusters/prod/agentPools/work?api-version=2026-09-01"), "{}", step.url);
    assert_eq!(step.precondition, Precondition::Match("work-0".into()));
    assert!(!step.body.unwrap().has("properties.nodeImageVersion"));
    assert_eq!(f.settle(), ["update pool work: count"]);
}

#[test]
fn tags_alone_are_a_patch_of_the_merged_tags() {
    let step = Fixture::new()
        .live(json!({"tags": {"theirs": "1"}}))
        .cluster(json!({"tags": {"a.b": "2"}}))
        .of(CLUSTER)
        .next
        .unwrap();
    let tags = json!({"tags": {"aks-operator-owner": "default/platform/prod", "theirs": "1", "a.b": "2"}});
    assert_eq!((step.method, step.body), (Method::Patch, Some(tags)));
}

#[test]
fn only_the_entries_that_a_spec_declared_are_removed() {
    let mut f = Fixture::new();
    let theirs =
        properties!("tags": {"theirs": "1"}, "nodeLabels": {"theirs": "1"}, "nodeTaints": ["theirs=1:NoSchedule"]);
    f.live_pool("work", theirs.clone());
    f.pool(
        "work",
        properties!("count": 6, "tags": {"Ours": "1"}, "nodeLabels": {"ours": "1"},
        "nodeTaints": ["ours=1:NoSchedule"]),
    );
    f.settle();
    let before = f.object("work").spec.clone();
    assert_eq!(f.pool("work", json!({})).clone().wipe_status().verdict(), Verdict::NoChange);
    let mut with_base = f.clone();
    with_base.object("work").record = Some(Record::after(&before));
    assert_eq!(with_base.body("work"), f.body("work"));
    f.settle();
    let pool = f.find_pool("work").unwrap();
    ["tags", "nodeLabels", "nodeTaints"]
        .iter()
        .for_each(|key| assert_eq!(pool["properties"][key], theirs["properties"][key]));
    assert_eq!(pool["properties"]["count"], 6);
    assert_eq!(f.live_pool("work", properties!("nodeLabels": {"ours": "now theirs"})).verdict(), Verdict::NoChange);
}

#[test]
fn a_label_may_begin_as_the_operators_tags_do() {
    let mut f = Fixture::new();
    f.pool("work", properties!("nodeLabels": {"aks-operator-team": "a"}));
    assert_eq!(paths(&f.of("work")), ["properties.nodeLabels.aks-operator-team"]);
}

#[test]
fn any_other_list_is_whole_and_an_empty_one_clears_it() {
    let ranges = |ranges: Value| properties!("apiServerAccessProfile": {"authorizedIPRanges": ranges});
    let mut f = Fixture::new();
    f.live(ranges(json!(["10.0.0.1/32", "10.1.0.0/16"])));
    for (declared, sent) in
        [(json!(["10.0.0.1", "10.2.0.0/16"]), json!(["10.0.0.1/32", "10.2.0.0/16"])), (json!([]), json!([]))]
    {
        assert_eq!(
            f.cluster(ranges(declared)).body(CLUSTER).at("properties.apiServerAccessProfile.authorizedIPRanges"),
            &sent
        );
    }
    assert_eq!(f.cluster(ranges(Value::Null)).verdict(), Verdict::NoChange);
    assert_refused(&f.cluster(ranges(json!([""]))).of(CLUSTER), "authorizedIPRanges[0]: is empty");
}

#[test]
fn fields_that_mirror_each_other_change_together() {
    let addon = |on: bool| properties!("addonProfiles": {"omsagent": {"enabled": on}});
    let insights = |on: bool| properties!("azureMonitorProfile": {"containerInsights": {"enabled": on}});
    for declared in [addon(false), insights(false)] {
        let body = Fixture::new().live(addon(true)).live(insights(true)).cluster(declared).body(CLUSTER);
        assert_eq!(body.at("properties.addonProfiles.omsagent.enabled"), false);
        assert_eq!(body.at("properties.azureMonitorProfile.containerInsights.enabled"), false);
    }
    assert_refused(&Fixture::new().cluster(addon(true)).amend(CLUSTER, insights(false)).of(CLUSTER), "mirrors it");
}

#[test]
fn an_edit_without_effect_is_a_warning() {
    let balancer = |profile: Value| properties!("networkProfile": {"loadBalancerProfile": profile});
    for (live, declared, warning) in [
        (json!({}), properties!("networkProfile": {"dockerBridgeCidr": "172.17.0.1/16"}), "never sent"),
        (json!({"tags": {"theirs": "1"}}), json!({"tags": {}}), "the empty tags has no effect"),
        (json!({}), properties!("httpProxyConfig": {"enabled": false}), "no proxy"),
        (json!({}), properties!("addonProfiles": {"omsagent": {"config": {"a": "b"}}}), "not enabled"),
        (json!({}), properties!("apiServerAccessProfile": {"privateDNSZone": "none"}), "not private"),
        (json!({}), properties!("enableRBAC": true), "does not report"),
        (
            properties!("networkProfile": {"networkPluginMode": null}),
            properties!("networkProfile": {"podCidr": "10.9.0.0/16"}),
            "without overlay",
        ),
        (
            balancer(json!({"outboundIPs": {"publicIPs": [{"id": "a"}]}})),
            balancer(json!({"outboundIPs": {"publicIPs": []}})),
            "empty list",
        ),
        (json!({}), json!({"secrets": {"servicePrincipal": {"name": "a", "key": "b"}}}), "managed identity"),
    ] {
        let plan = Fixture::new().live(live).cluster(declared).of(CLUSTER);
        assert_says(&plan.warnings, warning);
        assert_eq!(plan.verdict, Verdict::NoChange, "{warning}");
    }
    assert_says(
        &Fixture::new().pool("work", properties!("maxCount": 9)).of("work").warnings,
        "enableAutoScaling is off",
    );
}

#[test]
fn setting_one_alternative_takes_the_other_out_and_declaring_both_is_invalid() {
    let balancer = |profile: Value| properties!("networkProfile": {"loadBalancerProfile": profile});
    let (own, managed) =
        (json!({"outboundIPs": {"publicIPs": [{"id": "a"}]}}), json!({"managedOutboundIPs": {"count": 2}}));
    let mut f = Fixture::new();
    let body = f.live(balancer(own.clone())).cluster(balancer(managed.clone())).body(CLUSTER);
    assert_eq!(body.at("properties.networkProfile.loadBalancerProfile"), &managed);
    assert_refused(
        &f.amend(CLUSTER, balancer(own)).of(CLUSTER),
        "outboundIPs: Azure takes either this or managedOutboundIPs",
    );
}

#[test]
fn a_new_ssh_key_is_sent_at_the_preview_version_and_then_reaches_each_managed_linux_pool() {
    let framed = |text: &str| key(&format!("---- BEGIN SSH2 PUBLIC KEY ----\n{text}\n---- END SSH2 PUBLIC KEY ----"));
    for (live, declared) in
        [(key(KEY), key("ssh-ed25519 AAAAsecond")), (json!({}), key(KEY)), (framed("A"), framed("B"))]
    {
        let mut f = Fixture::new();
        f.live(live)
            .live_pool("theirs", json!({}))
            .live_pool("win", properties!("osType": "Windows"))
            .pool("win", json!({}));
        let plan = f.cluster(declared).of(CLUSTER);
        assert_eq!(
            (plan.verdict, plan.disrupts),
            (Verdict::Disruptive, [("system".into(), 3), ("work".into(), 5)].into())
        );
        let foreseen = f.steps();
        assert_eq!(f.settle(), foreseen);
        assert!(f.sent[0].url.ends_with("-preview"));
        assert_eq!(foreseen[1..3], ["reimage pool system", "reimage pool work"]);
        assert!(foreseen.len() == 4 && !f.azure().has("tags.aks-operator-reimage"));
        assert_says(&f.of(CLUSTER).warnings, "hold the old SSH key until they are reimaged: theirs");
    }
}

#[test]
fn no_pool_is_reimaged_for_a_key_whose_write_failed() {
    let mut f = Fixture::new();
    f.cluster(key(KEY)).step();
    let plan = f.live(properties!("provisioningState": "Failed")).of("work");
    assert!(plan.next.is_none() && plan.waits_for.unwrap().contains("failed"));
}

#[test]
fn extra_properties_are_disruptive_unless_the_catalog_knows_them() {
    let mut f = Fixture::new();
    let plan = f.cluster(json!({"extraProperties": {"future": {"mode": "On"}}})).of(CLUSTER);
    assert_eq!((plan.verdict, paths(&plan)), (Verdict::Disruptive, vec!["properties.future.mode"]));
    assert_eq!(f.live(properties!("future": {"mode": "on", "more": 1})).verdict(), Verdict::NoChange);
    assert_eq!(f.cluster(json!({"extraProperties": {"disableLocalAccounts": true}})).verdict(), Verdict::InPlace);
    assert_eq!(f.cluster(json!({"extraProperties": {"DNSprefix": "other"}})).verdict(), Verdict::NeedsApproval);
    let body = f.cluster(json!({"extraProperties": {"supportPlan": "Forever"}})).body(CLUSTER);
    assert_eq!(body["properties"]["supportPlan"], "Forever");
}

#[test]
fn a_child_resource_is_created_changed_and_refused_where_it_is_fixed() {
    let mut f = Fixture::new();
    f.declare(Kind::TrustedAccess, "ml", properties!("sourceResourceId": "/a", "roles": ["reader"]));
    assert_eq!(f.settle(), ["create AksTrustedAccessRoleBinding ml"]);
    assert_eq!(
        f.amend("ml", properties!("roles": ["writer"])).settle(),
        ["update AksTrustedAccessRoleBinding ml roles"]
    );
    assert_refused(&f.amend("ml", properties!("sourceResourceId": "/b")).of("ml"), "fixed at creation");
}

#[test]
fn an_extension_is_patched_with_its_merged_settings_and_loses_its_pin_with_auto_upgrade() {
    let mut f = Fixture::new();
    let live = properties!("extensionType": "microsoft.flux", "autoUpgradeMinorVersion": false, "version": "1.0",
        "configurationSettings": {"theirs": "1"});
    f.store(Kind::Extension, "flux", Some(live));
    f.declare(
        Kind::Extension,
        "flux",
        properties!("autoUpgradeMinorVersion": true, "configurationSettings": {"a.b": "2"}),
    );
    let step = f.of("flux").next.unwrap();
    let sent = properties!("autoUpgradeMinorVersion": true, "configurationSettings": {"theirs": "1", "a.b": "2"});
    assert_eq!((step.method, step.body), (Method::Patch, Some(sent)));
}
