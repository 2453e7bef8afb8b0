//! A namespace gets no further than its credential, its scopes and its own Secrets.

use aks_e2e::harness::*;
use aks_e2e::sim::{self, Effect, Fault};

#[track_caller]
fn assert_azure_was_not_asked(t: &Test) {
    assert_eq!((t.sim.token_requests().len(), t.sim.requests().len()), (0, 0));
}

/// The sandbox points `IDENTITY_ENDPOINT` at the simulator, so no metadata service is asked.
#[tokio::test]
async fn a_managed_identity_signs_in_and_manages_a_cluster() {
    let t = Test::builder().no_operator().start().await;
    let identity = json!({"clientId": sim::CLIENT_ID});
    t.patch_credential(json!({"clientSecret": null, "workloadIdentity": null, "managedIdentity": identity})).await;
    t.start_operator().await;
    t.create(plain("prod")).await;
    let tokens = t.sim.token_requests();
    assert!(!tokens.is_empty() && tokens.iter().all(|request| request.grant == "managed-identity"));
}

#[tokio::test]
async fn a_namespace_that_the_credential_does_not_list_gets_no_token() {
    let t = Test::builder().no_operator().start().await;
    t.patch_credential(json!({"allowedNamespaces": [format!("{}0", t.namespace()), "test"]})).await;
    t.start_operator().await;
    t.apply(plain("prod")).await;
    assert!(t.stalled("cluster/prod", "CredentialNotAllowed").await.contains("allowedNamespaces"));
    t.sweeps(2).await;
    assert_azure_was_not_asked(&t);

    t.patch_credential(json!({"allowedNamespaces": [t.namespace()]})).await;
    t.all_ready().await;
}

#[tokio::test]
async fn a_scope_that_the_credential_does_not_cover_gets_no_token() {
    let t = Test::builder().no_operator().start().await;
    t.patch_credential(
        json!({"allowedScopes": [format!("/subscriptions/{}/resourceGroups/team", sim::SUBSCRIPTION_ID)]}),
    )
    .await;
    t.start_operator().await;
    for (name, target) in [
        ("longer", "resourceGroup: team-b"),
        ("observer", "{management: Observe, origin: Adopt}"),
        ("elsewhere", "{resourceGroup: team, subscriptionId: 11111111-1111-1111-1111-111111111111}"),
    ] {
        t.apply([cluster(name).spec(target), pool(name, "system")]).await;
        assert!(t.stalled(&format!("cluster/{name}"), "CredentialNotAllowed").await.contains("allowedScopes"));
    }
    t.sweeps(2).await;
    assert_azure_was_not_asked(&t);
}

#[tokio::test]
async fn withdrawing_a_credential_stops_changes_and_deletions() {
    let t = Test::start().await;
    t.create(plain("prod").map(|object| object.spec("deletionPolicy: Delete"))).await;
    t.patch_credential(json!({"allowedNamespaces": ["someone-else"]})).await;
    t.stalled("cluster/prod", "CredentialNotAllowed").await;
    t.patch_properties("pool/prod-user", "count: 9").await;
    t.stalled("pool/prod-user", "").await;
    t.delete("cluster/prod").await;
    t.expect_writes(&[]).await;
}

#[tokio::test]
async fn secrets_and_clusters_of_another_namespace_are_out_of_reach() {
    let t = Test::builder().extra_namespace("other").start().await;
    let other = t.api.in_namespace(&format!("{}-other", t.namespace()));
    t.create(plain("prod")).await;

    // A pool finds no cluster of that name in its own namespace.
    other.apply(&pool("prod", "extra")).await.unwrap();
    let stalled = async || other.get("pool/prod-extra").await.unwrap()?.condition("Stalled").cloned();
    assert_eq!(t.eventually("the pool's condition", stalled).await["reason"], "ClusterUnavailable");

    // A Secret's name means this namespace, not a neighbour's and not the operator's.
    other.apply(&secret("theirs", "clientSecret", "not-yours")).await.unwrap();
    for name in ["theirs", aks_e2e::sandbox::CREDENTIAL_SECRET.0] {
        t.apply([cluster(name).spec(service_principal(name, "clientSecret")), pool(name, "system")]).await;
        t.stalled(&format!("cluster/{name}"), "SecretMissing").await;
    }
    let crossing = cluster("crossing").spec(service_principal("theirs", "clientSecret"));
    for reference in
        [json!({"namespace": other.namespace}), json!({"name": format!("../../{}/secrets/theirs", other.namespace)})]
    {
        let refused = t.try_apply(crossing.clone().spec(json!({"secrets": {"servicePrincipal": reference}}))).await;
        assert_says(&format!("{:#}", refused.unwrap_err()), &["spec.secrets.servicePrincipal.name"]);
    }
    t.expect_writes(&[]).await;
}

#[tokio::test]
async fn a_credential_reads_its_secret_only_in_the_operators_namespace() {
    let t = Test::builder().no_operator().start().await;
    t.apply(secret("planted", "clientSecret", sim::CLIENT_SECRET)).await;
    t.patch_credential(json!({"clientSecret": {"secretRef": {"name": "planted"}}})).await;
    t.start_operator().await;
    t.apply(plain("prod")).await;
    t.stalled("cluster/prod", "CredentialMissing").await;
    assert_azure_was_not_asked(&t);
}

#[tokio::test]
async fn an_odd_name_cannot_leave_its_path() {
    let t = Test::start().await;
    t.create(plain("prod")).await;
    let odd = ["..", ".", "../other", "a/stop", "a?x=", "a#", "%2e%2e", "a\\b", "a b", "a\nb"];
    let mut accepted = Vec::new();
    for (index, name) in odd.into_iter().enumerate() {
        let own = format!("odd{index}");
        let mut objects = vec![
            cluster(&own).spec(json!({"origin": "Adopt", "azureName": name})),
            cluster(&format!("{own}-group")).spec(json!({"origin": "Adopt", "resourceGroup": name})),
        ];
        objects.extend(
            aks_e2e::sandbox::AKS_KINDS[1..]
                .iter()
                .map(|kind| child(kind, "prod", &own).spec(json!({"azureName": name}))),
        );
        for object in objects {
            // The API server's refusal is as good as the operator's.
            if t.try_apply(&object).await.is_ok() {
                accepted.push(object.reference());
            }
        }
    }
    for object in accepted {
        let message = t.stalled(&object, "Invalid").await;
        assert!(message.contains("azureName") || message.contains("resourceGroup"), "{object}: {message}");
    }
    t.sweeps(2).await;
    for request in t.sim.requests() {
        let path = request.path();
        let known = ["/managedClusters", "/managedClusters/prod"].iter().any(|end| path.ends_with(end));
        assert!(request.method == "GET" && known, "{} {}", request.method, request.url);
    }
}

#[tokio::test]
async fn a_planted_secret_shows_nowhere_even_when_azure_echoes_it() {
    const PLANTED: &str = "Pl4nted-s3cret";
    let t = Test::builder().flag("--log-level", "trace").start().await;
    let secrets = |round: u32| {
        ["principal", "windows", "setting"].map(|name| secret(name, "value", &format!("{PLANTED}-{name}-{round}")))
    };
    let [cluster, system, user] = plain("prod");
    let cluster = cluster
        .spec(service_principal("principal", "value"))
        .spec("secrets: {windowsAdminPassword: {name: windows, key: value}}")
        .properties("{windowsProfile: {adminUsername: azureuser}, networkProfile: {networkPlugin: azure}}");
    let extension = child("AksExtension", "prod", "flux")
        .spec("{properties: {extensionType: microsoft.flux}, secrets: {protectedSettings: {token: {name: setting, key: value}}}}");
    t.apply(secrets(1)).await;
    t.apply([cluster, system, user, extension]).await;
    t.all_ready().await;

    // Statuses pass, so every version of them is kept: changes that wait for approval, then a refusal that quotes one.
    let mut shown = String::new();
    let mut look = async || shown += &json!(t.api.aks_objects().await.unwrap()).to_string();
    t.patch_spec("cluster/prod", "requireApprovalFor: Disruptive").await;
    t.ready("cluster/prod").await;
    t.kill_operator();
    t.apply(secrets(2)).await;
    t.start_operator().await;
    t.approval_token("cluster/prod").await;
    look().await;
    let message = format!("the secret {PLANTED}-principal-2 is not valid");
    let echo = Effect::Error { status: 400, code: "BadRequest".into(), message, shape: sim::Shape::Arm };
    t.sim.inject(Fault::new(echo).url("resetServicePrincipalProfile").always());
    t.patch_spec("cluster/prod", "requireApprovalFor: null").await;
    t.wait_for("cluster/prod", "Azure's error", |cluster| cluster["status"].to_string().contains("is not valid")).await;
    look().await;
    t.sim.clear_faults();
    t.apply(secrets(3)).await;
    let sent =
        |name: &str| t.sim.writes().iter().any(|write| write.body.to_string().contains(&format!("{PLANTED}-{name}-3")));
    t.until("the new values to reach Azure", async || sent("principal") && sent("windows") && sent("setting")).await;
    t.all_ready().await;
    look().await;

    let encoded = secret("", "value", &PLANTED[..12])["data"]["value"].take();
    for (place, contents) in [
        ("status", shown),
        ("Events", json!(t.api.list("event").await.unwrap()).to_string()),
        ("metrics", t.operator().fetch("/metrics").await.unwrap()),
        ("the log", t.operator().log()),
    ] {
        assert!(contents.len() > 500, "{place} is empty");
        for needle in [PLANTED, text(&encoded), "Bearer "] {
            assert!(
                !contents.contains(needle),
                "{place} holds {needle}: {:?}",
                contents.lines().find(|line| line.contains(needle))
            );
        }
    }
}

#[tokio::test]
async fn tokens_are_for_the_resource_manager_unless_the_credential_names_an_audience() {
    let t = Test::start().await;
    t.create(plain("prod")).await;
    let last_scope = || t.sim.token_requests().pop().unwrap().scope;
    assert_eq!(last_scope(), format!("{}/.default", t.sim.url()));
    t.patch_credential(json!({"endpoints": {"audience": "https://audience.invalid/"}})).await;
    t.until("a token for that audience", async || last_scope() == "https://audience.invalid/.default").await;
}
