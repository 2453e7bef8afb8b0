//! The custom roles in config/azure allow every call that the operator makes, and nothing that it does not.

use std::collections::BTreeSet;

use aks_e2e::harness::*;
use aks_e2e::sim::Request;

use crate::gitops::one_of_each_kind;

fn actions(role: &str) -> Vec<String> {
    let role = std::fs::read_to_string(repository(&format!("config/azure/{role}-role.json"))).unwrap().document();
    role["Actions"].as_array().unwrap().iter().map(|action| text(action).to_lowercase()).collect()
}

/// The action that ARM checks: the last provider, the types in the path after it, and a word for the method.
fn action_of(request: &Request) -> String {
    let path = request.path().to_lowercase();
    let (provider, rest) = path.rsplit_once("/providers/").unwrap().1.split_once('/').unwrap();
    let types: Vec<_> = rest.split('/').step_by(2).collect();
    let verb = match request.method.as_str() {
        "GET" => "read",
        "POST" => "action",
        "DELETE" => "delete",
        _ => "write",
    };
    format!("{provider}/{}/{verb}", types.join("/"))
}

fn allows(granted: &str, action: &str) -> bool {
    granted.strip_suffix('*').map_or(granted == action, |start| action.starts_with(start))
}

async fn use_every_feature(t: &Test) {
    let change = async |object: &str, spec: &str| {
        t.patch_spec(object, spec).await;
        t.ready(object).await;
    };
    t.patch_credential("allowAdminKubeconfig: true").await;
    let mut objects = one_of_each_kind();
    objects[0] =
        objects[0].take().spec(service_principal("principal", "value")).properties("kubernetesVersion: '1.33'");
    let objects: Vec<_> = objects.into_iter().map(|object| object.spec("deletionPolicy: Delete")).collect();
    t.apply(secret("principal", "value", "the-first-one")).await;
    t.apply(objects.clone()).await;
    t.all_ready().await;

    t.apply(secret("principal", "value", "the-second-one")).await;
    t.wrote("POST resetServicePrincipalProfile").await;
    change("cluster/prod", "properties: {kubernetesVersion: '1.34'}").await;
    // Azure promises only a Location to follow for these.
    t.sim.configure(|config| config.switches.actions_give_async_header = false);
    change("cluster/prod", "rotate: {certificates: one}").await;
    change("cluster/prod", "properties: {oidcIssuerProfile: {enabled: true}}").await;
    change("cluster/prod", "rotate: {serviceAccountKeys: one}").await;
    change("pool/prod-user", "rotate: {nodeImage: one}").await;
    change("cluster/prod", "powerState: Stopped").await;
    change("cluster/prod", "powerState: Running").await;
    change("cluster/prod", "exports: {kubeconfig: {name: user}, argoCd: {name: admin, role: Admin}}").await;
    t.condition("cluster/prod", "Exported", true, "").await;
    t.patch_properties("pool/prod-user", "vmSize: Standard_D8s_v5").await;
    t.approve("pool/prod-user").await;
    t.ready("pool/prod-user").await;
    for object in objects.iter().skip(2).chain(&objects[..1]).map(Value::reference) {
        t.remove(&object).await;
    }
}

#[tokio::test]
async fn the_roles_allow_exactly_the_calls_that_the_operator_makes() {
    let t = Test::builder().unthrottled().start().await;
    use_every_feature(&t).await;

    // The lookup role is for what lies outside any resource group. A subscription's list of clusters may be refused.
    let (managing, looking_up): (Vec<_>, Vec<_>) =
        t.sim.requests().into_iter().partition(|request| request.path().contains("/managedClusters"));
    for (role, requests) in [("operator", managing), ("lookup", looking_up)] {
        let (granted, used) = (actions(role), requests.iter().map(action_of).collect::<BTreeSet<_>>());
        let missing: Vec<_> = used.iter().filter(|used| !granted.iter().any(|granted| allows(granted, used))).collect();
        let unused: Vec<_> = granted.iter().filter(|granted| !used.iter().any(|used| allows(granted, used))).collect();
        assert!(missing.is_empty() && unused.is_empty(), "{role}: missing {missing:?}, unused {unused:?}");
    }
}
