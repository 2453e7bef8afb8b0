//! Each new secret, key or `rotate` string reaches Azure once.

use aks_e2e::sandbox::CREDENTIAL_SECRET;
use aks_e2e::sim::{self, Failure};

use super::flow::{Flow, Upset};
use super::*;

const RESET: &str = "POST resetServicePrincipalProfile";
const REIMAGE_SYSTEM: &str = "POST agentPools/system/upgradeNodeImageVersion";
const REIMAGE_USER: &str = "POST agentPools/user/upgradeNodeImageVersion";

pub const SSH_KEY_FLOW: Flow = Flow {
    name: "ssh",
    manifests: |name, changed| {
        let key = ssh_key(if changed { "ssh-rsa AAAAnew0" } else { "ssh-rsa AAAAold0" });
        vec![cluster(name).properties(key), pool(name, "system"), pool(name, "user")]
    },
    shown: &["/linuxProfile/ssh/publicKeys/0/keyData"],
    script: &["PUT cluster ssh-rsa AAAAnew0", REIMAGE_SYSTEM, REIMAGE_USER, "PATCH cluster"],
    after: |upset, index| match (upset, index) {
        (Upset::Reverted, _) => Some([&["PUT cluster ssh-rsa AAAAold0"], &SSH_KEY_FLOW.script[1..]].concat()),
        // Azure does not show which key a node holds, so without status no pool is rolled unasked.
        (Upset::Wiped | Upset::Restored, 0..=2) => Some(vec![
            "approve system",
            "PUT agentPools/system",
            REIMAGE_SYSTEM,
            "approve user",
            "PUT agentPools/user",
            REIMAGE_USER,
            "PATCH cluster",
        ]),
        _ => None,
    },
    check: |t, name| {
        assert_eq!(t.live(&cluster_id(name))["tags"]["aks-operator-reimage"], Value::Null);
        assert_eq!(t.sim.stale_pools(&cluster_id(name)), [""; 0]);
    },
};

pub const ROTATION_FLOW: Flow = Flow {
    name: "rotate",
    manifests: |name, changed| {
        let (password, date) = if changed { ("new-secret", "february") } else { ("old-secret", "january") };
        let [secret, cluster] = with_service_principal(name, password);
        let rotate = json!({"rotate": {"certificates": date, "serviceAccountKeys": date}});
        let cluster = cluster.spec(rotate).properties("oidcIssuerProfile: {enabled: true}");
        vec![secret, cluster, pool(name, "system").spec(json!({"rotate": {"nodeImage": date}}))]
    },
    shown: &["/secret"],
    script: &[
        "POST resetServicePrincipalProfile new-secret",
        "POST rotateClusterCertificates",
        "POST rotateServiceAccountSigningKeys",
        REIMAGE_SYSTEM,
    ],
    after: |upset, _| match upset {
        // The old strings have run before. The old secret is not the one that Azure holds.
        Upset::Reverted => Some(vec!["POST resetServicePrincipalProfile old-secret"]),
        // With no record, today's values are the baseline.
        Upset::Wiped | Upset::Restored => Some(Vec::new()),
        Upset::Unanswered => Some(vec![REIMAGE_SYSTEM, "asks cluster"]),
        Upset::None | Upset::Killed => None,
    },
    check: |t, name| assert_eq!(t.sim.secret(&cluster_id(name), "servicePrincipal").unwrap(), "new-secret"),
};

fn signing_in(name: &str) -> Vec<Value> {
    [&with_service_principal(name, "first-secret")[..], &[pool(name, "system")]].concat()
}

#[tokio::test]
async fn a_secret_edit_wakes_its_cluster_without_a_sweep() {
    let t = &builder().flag("--sweep-interval", "1h").start().await;
    t.create(signing_in("prod")).await;
    t.apply(secret("prod-sp", "secret", "second-secret")).await;
    t.wrote(RESET).await;
}

#[tokio::test]
async fn a_new_secret_or_client_id_resets_the_service_principal_once() {
    let t = &start().await;
    t.create(signing_in("prod")).await;
    t.patch("secret/prod-sp", "{metadata: {labels: {team: a}}, stringData: {other: x, secret: \"first-secret\\n\"}}")
        .await;
    t.start_operator().await;
    t.expect_writes(&[]).await;

    t.patch("secret/prod-sp", "stringData: {secret: second-secret}").await;
    t.wrote(RESET).await;
    assert_eq!(t.body(RESET), json!({"clientId": PRINCIPAL_ID, "secret": "second-secret"}));
    t.all_ready().await;
    t.start_operator().await;
    t.expect_writes(&[RESET]).await;

    let other = "44444444-4444-4444-4444-444444444444";
    t.patch_properties("cluster/prod", json!({"servicePrincipalProfile": {"clientId": other}})).await;
    t.all_ready().await;
    assert_eq!(t.body(RESET), json!({"clientId": other, "secret": "second-secret"}));
    t.expect_writes(&[RESET]).await;

    let shown = json!([t.get("cluster/prod").await, t.events("cluster/prod").await, t.logs()]).to_string();
    assert!(!shown.contains("first-secret") && !shown.contains("second-secret"));
}

#[tokio::test]
async fn a_missing_secret_or_key_is_named_and_holds_every_change() {
    let t = &start().await;
    t.create(signing_in("prod")).await;
    t.delete("secret/prod-sp").await;
    t.patch_spec("cluster/prod", "tags: {team: a}").await;
    stalled_on(t, "cluster/prod", "SecretMissing", "spec.secrets.servicePrincipal: there is no Secret prod-sp").await;
    t.apply(secret("prod-sp", "password", "first-secret")).await;
    stalled_on(t, "cluster/prod", "SecretMissing", "the key secret of Secret prod-sp is missing").await;
    t.apply(secret("prod-sp", "secret", "")).await;
    stalled_on(t, "cluster/prod", "SecretMissing", "the key secret of Secret prod-sp is empty").await;
    t.expect_writes(&[]).await;
    t.apply(secret("prod-sp", "secret", "first-secret")).await;
    t.expect_writes(&["PATCH cluster"]).await;
}

#[tokio::test]
async fn adoption_takes_todays_secrets_and_strings_for_applied() {
    let t = &start().await;
    let profile = json!({"clientId": PRINCIPAL_ID, "secret": "unknown"});
    t.sim
        .create_cluster(
            &cluster_id("prod"),
            json!({"properties": {"dnsPrefix": "prod", "servicePrincipalProfile": profile}}),
        )
        .unwrap();
    let [secret, cluster] = with_service_principal("prod", "first-secret");
    t.apply([secret, cluster.spec("{origin: Adopt, rotate: {certificates: january}}")]).await;
    assert_says(&t.event("cluster/prod", "Baseline").await, &["secrets.servicePrincipal", "rotate.certificates"]);
    t.all_ready().await;
    t.expect_writes(&[]).await;
}

#[tokio::test]
async fn a_failed_rotation_is_repeated_as_itself_until_it_has_worked_once() {
    under_either_belief(async |t| {
        let manifests = |changed| (ROTATION_FLOW.manifests)("prod", changed);
        t.create(manifests(false)).await;
        for action in ["/reset", "/rotateCluster", "/rotateService", "/upgradeNodeImage"] {
            t.sim.fail_next(Failure::new(action, "InternalError", "Try again."));
        }
        let twice: Vec<_> = ROTATION_FLOW.script.iter().flat_map(|step| [*step; 2]).collect();
        t.apply(manifests(true)).await;
        expect_sent(t, "prod", &["/secret"], &twice).await;
        t.all_ready().await;
    })
    .await;
}

#[tokio::test]
async fn the_ssh_key_reaches_managed_linux_pools_and_status_names_the_rest() {
    let t = &start().await;
    t.create(with_windows("prod")).await;
    t.sim
        .put(&pool_id("prod", "portal"), json!({"properties": {"mode": "User", "count": 1, "vmSize": SMALL}}))
        .unwrap();
    t.sim.hold("/upgradeNodeImageVersion");
    t.patch_properties("cluster/prod", ssh_key("ssh-rsa AAAAnew0")).await;
    t.wrote(REIMAGE_SYSTEM).await;
    t.accepted("pool/prod-system").await;
    assert_says(&t.reconciling("cluster/prod", "Waiting").await, &["SSH key", "system"]);
    t.sim.release();

    let warnings = t.ready("cluster/prod").await["status"]["plan"]["warnings"].to_string();
    assert_says(&warnings, &["old SSH key", "portal"]);
    assert!(t.sim.writes()[0].url.ends_with("-preview"));
    t.expect_writes(&["PUT cluster", REIMAGE_SYSTEM, "PATCH cluster"]).await;
    assert_eq!(["system", "win", "portal"].map(|pool| rolls(t, "prod", pool)), [1, 0, 0]);
}

#[tokio::test]
async fn a_blocked_drain_holds_the_ssh_key_and_a_rotation_at_that_step() {
    under_either_belief(async |t| {
        t.create([&(SSH_KEY_FLOW.manifests)("key", false)[..], &plain("certs")].concat()).await;
        t.sim.configure(|config| config.offer.node_image = "202701.04.0".into());
        t.sim.configure(|config| config.switches.patch_replaces_tags = true);
        let blocked = async |cluster: &str, part: &str, failed: &[&str], rest: &[&str]| {
            stalled_on(t, &object(cluster, part), "OperationFailed", "PodDrainFailure").await;
            expect_sent(t, cluster, &[], failed).await;
            assert!(!t.get(&object(cluster, "cluster")).await.is("Ready"));
            t.sim.block_drain(&pool_id(cluster, "system"), false);
            retry(t, &object(cluster, part)).await;
            t.ready(&object(cluster, "cluster")).await;
            expect_sent(t, cluster, &[], &[failed, rest].concat()).await;
        };
        ["key", "certs"].iter().for_each(|cluster| t.sim.block_drain(&pool_id(cluster, "system"), true));
        t.apply((SSH_KEY_FLOW.manifests)("key", true)).await;
        t.patch_spec("cluster/certs", "rotate: {certificates: january}").await;
        let (key, rotate) = ([&["PUT cluster"][..], &[REIMAGE_SYSTEM; 4]].concat(), [ROTATION_FLOW.script[1]; 4]);
        tokio::join!(
            blocked("key", "system", &key, &SSH_KEY_FLOW.script[1..]),
            blocked("certs", "cluster", &rotate, &rotate[..1]),
        );
        t.all_ready().await;
    })
    .await;
}

#[tokio::test]
async fn the_ssh_keys_rollout_ends_even_if_a_patch_removes_no_tag() {
    let t = &contrary(builder()).start().await;
    t.create((SSH_KEY_FLOW.manifests)("prod", false)).await;
    t.apply((SSH_KEY_FLOW.manifests)("prod", true)).await;
    t.all_ready().await;
    t.expect_writes(&["PUT cluster", REIMAGE_SYSTEM, REIMAGE_USER, "PATCH cluster", "PUT cluster"]).await;
    // A known limit: if Azure skips pools that have the latest image, nothing in its answers says so.
    assert_eq!(t.sim.stale_pools(&cluster_id("prod")), ["system", "user"]);
}

#[tokio::test]
async fn the_operators_own_credential_reloads_without_a_restart() {
    let t = &start().await;
    t.create(plain("prod")).await;
    t.sim.set_client_secret(sim::CLIENT_ID, "rotated-secret");
    t.sim.expire_tokens();
    t.stalled("cluster/prod", "AuthenticationFailed").await;
    let (name, key) = CREDENTIAL_SECRET;
    t.operator_api().patch(&format!("secret/{name}"), &json!({"stringData": {key: "rotated-secret"}})).await.unwrap();
    t.all_ready().await;

    // The same client id with another way to sign in: the token that is still valid must not be used.
    let identity = json!({"tenantId": sim::TENANT_ID, "clientId": sim::CLIENT_ID});
    t.patch_credential(json!({"clientSecret": null, "workloadIdentity": identity})).await;
    let signed_in =
        async || t.sim.token_requests().iter().any(|asked| asked.grant == "assertion" && asked.status == 200);
    t.until("a federated sign-in", signed_in).await;
    t.patch_properties("pool/prod-user", "count: 3").await;
    t.expect_writes(&["PUT agentPools/user"]).await;
}

#[tokio::test]
async fn going_back_to_the_old_secret_after_a_failed_reset_resets_again() {
    let t = &start().await;
    t.create(signing_in("prod")).await;
    t.sim.fail_next(Failure::new("/reset", "InvalidServicePrincipal", "The secret is wrong.").times(4));
    t.apply(secret("prod-sp", "secret", "mistyped-secret")).await;
    stalled_on(t, "cluster/prod", "OperationFailed", "The secret is wrong.").await;
    t.expect_writes(&[RESET; 4]).await;
    t.apply(secret("prod-sp", "secret", "first-secret")).await;
    expect_sent(t, "prod", &["/secret"], &["POST resetServicePrincipalProfile first-secret"]).await;
    t.all_ready().await;
}
