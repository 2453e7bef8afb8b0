//! Bad manifests, ids, change windows, and secrets that must not show.

use aks_operator::{
    api::{ChangeWindow, ClusterId, Kind, Reason, SERVICE_PRINCIPAL},
    json::Json,
    plan::{Lookup, Secret},
};
use serde_json::{Value, json};

use crate::{fixture::*, properties};

#[test]
fn a_bad_spec_names_the_field_and_the_remedy() {
    let extra = |extra: Value| json!({"extraProperties": extra});
    for (spec, words) in [
        (properties!("dnsPrefx": "a"), "spec.properties.dnsPrefx: is not a field; did you mean dnsPrefix?"),
        (
            json!({"sku": {"tier": "Standrd"}}),
            "spec.sku.tier: \"Standrd\" is not a known value; did you mean Standard?",
        ),
        (properties!("kubernetesVersion": 1.3), "put the value in quotes"),
        (properties!("kubernetesVersion": "v1.33"), "is not a version"),
        (properties!("networkProfile": {"podCidr": "10.0.0.0/40"}), "is not an address or a CIDR range"),
        (properties!("agentPoolProfiles": []), "Declare each pool as an AksNodePool"),
        (properties!("powerState": {"code": "Stopped"}), "Set with spec.powerState"),
        (json!({"tags": {"aks-operator-owner": "me"}}), "keeps for itself"),
        (json!({"tags": {"a": "1", "A": "2"}}), "given twice"),
        (extra(json!({"AgentPoolProfiles": []})), "spec.extraProperties.AgentPoolProfiles: is not set here"),
        (extra(json!({"fqdn": "a"})), "spec.extraProperties.fqdn: is not set here"),
        (extra(json!([])), "spec.extraProperties: must be an object"),
        (
            json!({"properties": {"dnsPrefix": "prod"}, "extraProperties": {"dnsPrefix": "prod"}}),
            "also set in spec.properties",
        ),
        (
            json!({"changeWindows": [{"start": "01:00", "end": "02:00", "timeZone": "CEST"}]}),
            "spec.changeWindows[0].timeZone",
        ),
    ] {
        assert_refused(&Fixture::new().cluster(spec).amend(CLUSTER, json!({"tags": {"fine": "1"}})).of(CLUSTER), words);
    }
    for (name, spec, words) in [
        ("work", properties!("count": 1001), "must be 0 to 1000"),
        ("work", properties!("count": "3"), "must be of type integer"),
        ("work", properties!("enableAutoScaling": true), "needs minCount and maxCount"),
        ("work", properties!("enableAutoScaling": true, "minCount": 7, "maxCount": 6), "must not be above maxCount"),
        ("work", properties!("nodeTaints": ["a=b"]), "is not key=value:Effect"),
        ("system", properties!("count": 0), "needs at least one node"),
        ("system", properties!("mode": "User"), "last System pool"),
        ("windows", properties!("osType": "Windows"), "at most 6 characters"),
        ("new", json!({"azureName": "../work"}), "spec.azureName"),
    ] {
        assert_refused(&Fixture::new().pool(name, spec).of(name), words);
    }
}

#[test]
fn a_missing_secret_stops_the_object_and_an_unread_one_is_not_evaluated() {
    let mut f = Fixture::new();
    f.cluster(json!({"tags": {"a": "b"}, "secrets": {"servicePrincipal": {"name": "sp", "key": "secret"}}}));
    assert_says(&f.of(CLUSTER).not_evaluated, "spec.secrets.servicePrincipal");
    f.object(CLUSTER).secrets.insert(SERVICE_PRINCIPAL.into(), Secret::Missing("there is no Secret sp".into()));
    assert_refused(&f.of(CLUSTER), "no Secret sp");
    assert_eq!(f.of(CLUSTER).problems[0].reason, Reason::SecretMissing);
}

/// Everything of a plan that people see.
fn shown(f: &Fixture) -> String {
    let shown = f.plan().objects.into_iter().map(|plan| {
        let steps: Vec<_> = plan.steps.iter().map(|step| (&step.summary, &step.url, step.shown_body())).collect();
        format!("{:?}", (&plan.changes, &plan.problems, &plan.warnings, &plan.record, steps))
    });
    shown.collect()
}

#[test]
fn a_proxys_password_is_sent_and_never_shown() {
    let proxy =
        |password: &str| properties!("httpProxyConfig": {"httpProxy": format!("http://me:{password}@proxy:3128")});
    let mut f = Fixture::new();
    f.live(proxy("hunter2-old")).cluster(proxy("hunter2-new"));
    assert!(f.body(CLUSTER).to_string().contains("hunter2-new"));
    assert!(shown(&f).contains("http://***@proxy") && !shown(&f).contains("hunter2"));

    let error = "cannot reach http://me:hunter2@proxy:3128";
    f.live(properties!("provisioningState": "Failed", "status": {"provisioningError": {"message": error}}));
    f.declare(Kind::Extension, "flux", json!({}))
        .world
        .answers
        .insert(Lookup::Child(Kind::Extension, "flux".into()), Err(error.into()));
    assert!(shown(&f).matches("cannot reach").count() == 2 && !shown(&f).contains("hunter2"));
}

#[test]
fn a_secret_in_a_manifest_is_refused_without_being_repeated() {
    let private = "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2";
    for (spec, words) in [
        (properties!("servicePrincipalProfile": {"secret": "hunter2"}), "Set with spec.secrets.servicePrincipal"),
        (json!({"extraProperties": {"windowsProfile": {"AdminPassword": "hunter2"}}}), "is a secret"),
        (properties!("linuxProfile": {"ssh": {"publicKeys": [{"keyData": private}]}}), "is a private key"),
    ] {
        let mut f = Fixture::new();
        assert_refused(&f.cluster(spec).of(CLUSTER), words);
        assert!(!shown(&f).contains("hunter2"));
    }
}

#[test]
fn a_secret_in_a_saved_body_is_not_sent_on() {
    let mut f = Fixture::new();
    f.live(
        properties!("windowsProfile": {"adminPassword": "hunter2"}, "servicePrincipalProfile": {"secret": "hunter2"}),
    );
    assert!(!f.cluster(json!({"sku": {"tier": "Standard"}})).body(CLUSTER).to_string().contains("hunter2"));
}

#[test]
fn a_protected_setting_stands_in_the_plan_as_the_mask() {
    let mut f = Fixture::new();
    f.declare(
        Kind::Extension,
        "flux",
        json!({"secrets": {"protectedSettings": {"git.token": {"name": "a", "key": "b"}}}}),
    );
    let path = "secrets.protectedSettings.git.token";
    assert_eq!(
        f.secret("flux", path, "key:1").body("flux").at("properties.configurationProtectedSettings"),
        &json!({"git.token": "***"})
    );
    assert_eq!(f.settle().len(), 1);
    assert_eq!(f.secret("flux", path, "key:2").settle().len(), 1);
    assert!(f.secret("flux", path, "another-key:3").settle().is_empty());
}

#[test]
fn an_id_is_read_in_any_letter_case_and_nothing_else_passes_for_one() {
    let id = ClusterId::new(SUBSCRIPTION, "RG", "Prod").unwrap();
    assert_eq!(ClusterId::parse(&id.to_string().to_lowercase()).unwrap().key(), id.key());
    let text = id.to_string();
    for other in [
        format!("{text}/agentPools/work"),
        format!("{text}?a=b"),
        text.replace("managedClusters", "snapshots"),
        text.replace("RG", ".."),
    ] {
        assert!(ClusterId::parse(&other).is_err(), "{other}");
    }
    assert!(ClusterId::new("prod", "rg", "prod").unwrap_err().starts_with("spec.subscriptionId"));
}

fn window(window: Value) -> impl Fn(&str) -> String {
    let window: ChangeWindow = serde_json::from_value(window).unwrap();
    move |now| window.next_open(now.parse().unwrap()).unwrap().to_string()
}

#[test]
fn a_window_is_daily_and_in_utc_unless_it_says_otherwise() {
    let opens = window(json!({"start": "09:00", "end": "10:00"}));
    assert_eq!(opens("2027-05-05T09:00:00Z"), "2027-05-05T09:00:00Z");
    assert_eq!(opens("2027-05-05T10:00:00Z"), "2027-05-06T09:00:00Z");
    let whole_sunday =
        window(json!({"days": ["Sunday"], "start": "00:00", "end": "00:00", "timeZone": "Pacific/Auckland"}));
    assert_eq!(whole_sunday("2027-05-09T11:59:00Z"), "2027-05-09T11:59:00Z");
    assert_eq!(whole_sunday("2027-05-09T12:00:00Z"), "2027-05-15T12:00:00Z");
}

#[test]
fn a_window_keeps_to_the_clock_across_daylight_saving() {
    let opens = window(json!({"days": ["Sunday"], "start": "01:00", "end": "04:00", "timeZone": "America/New_York"}));
    // Two hours long on 14 March, four on 7 November.
    assert_eq!(opens("2027-03-14T00:00:00Z"), "2027-03-14T06:00:00Z");
    assert_eq!(opens("2027-03-14T07:59:00Z"), "2027-03-14T07:59:00Z");
    assert_eq!(opens("2027-03-14T08:00:00Z"), "2027-03-21T05:00:00Z");
    assert_eq!(opens("2027-11-07T00:00:00Z"), "2027-11-07T05:00:00Z");
    assert_eq!(opens("2027-11-07T08:59:00Z"), "2027-11-07T08:59:00Z");
    assert_eq!(opens("2027-11-07T09:00:00Z"), "2027-11-14T06:00:00Z");
}
