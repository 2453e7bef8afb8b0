//! `spec.exports`: the outputs, a kubeconfig and an Argo CD cluster Secret.

use aks_e2e::harness::*;
use base64::prelude::{BASE64_STANDARD, Engine};

const ALL: &str = "exports: {configMap: {name: outputs}, kubeconfig: {name: kubeconfig}, argoCd: {name: argo}}";
const ENTRA: &str = "{aadProfile: {managed: true, enableAzureRBAC: true}, disableLocalAccounts: true}";

async fn exporting(t: &Test, exports: &str, properties: &str) {
    t.create([cluster("prod").spec(exports).properties(properties), pool("prod", "system")]).await;
}

async fn value(t: &Test, secret: &str, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(&t.get(secret).await["data"][key])).unwrap()).unwrap()
}

async fn allow_admin(t: &Test, allow: bool) {
    t.patch_spec(&format!("AksCredential/{}", t.install.credential), json!({"allowAdminKubeconfig": allow})).await;
}

#[tokio::test]
async fn exports_exist_when_the_cluster_is_ready_cost_nothing_at_rest_and_go_with_their_field() {
    let t = Test::builder().flag("--child-sweep-interval", "1h").start().await;
    exporting(&t, ALL, "oidcIssuerProfile: {enabled: true}").await;
    let live = t.live(&cluster_id("prod"));
    let outputs = t.get("ConfigMap/outputs").await;
    let expected = [
        ("AKS_FQDN", "/properties/fqdn"),
        ("AKS_OIDC_ISSUER_URL", "/properties/oidcIssuerProfile/issuerURL"),
        ("AKS_NODE_RESOURCE_GROUP", "/properties/nodeResourceGroup"),
        ("AKS_CONTROL_PLANE_OBJECT_ID", "/identity/principalId"),
        ("AKS_KUBELET_CLIENT_ID", "/properties/identityProfile/kubeletidentity/clientId"),
    ];
    for (key, path) in expected {
        assert_eq!(outputs["data"].get(key), Some(live.pointer(path).unwrap()), "{key}");
    }
    assert_eq!(outputs["data"]["AKS_ID"], cluster_id("prod"));
    assert_eq!(outputs["metadata"]["ownerReferences"][0]["uid"], t.get("cluster/prod").await["metadata"]["uid"]);

    let kubeconfig = value(&t, "secret/kubeconfig", "value").await.document();
    let config = value(&t, "secret/argo", "config").await.document();
    assert_eq!(value(&t, "secret/argo", "server").await, kubeconfig["clusters"][0]["cluster"]["server"]);
    assert_eq!(text(&config["tlsClientConfig"]["keyData"]), kubeconfig["users"][0]["user"]["client-key-data"]);
    assert_eq!(t.get("secret/argo").await["metadata"]["labels"]["argocd.argoproj.io/secret-type"], "cluster");

    t.start_operator().await;
    t.sweeps(3).await;
    assert!(t.sim.requests().iter().all(|request| request.method == "GET"));

    let exported = t.get("secret/kubeconfig").await["data"].take();
    t.patch("secret/kubeconfig", "stringData: {value: edited}").await;
    t.wait_for("secret/kubeconfig", "the edit to be undone", |secret| secret["data"] == exported).await;
    t.delete("secret/kubeconfig").await;
    t.wait_for("secret/kubeconfig", "to be put back", |_| true).await;
    t.patch_spec("cluster/prod", "exports: {argoCd: null}").await;
    t.gone("secret/argo").await;
    t.delete("cluster/prod").await;
    t.gone("ConfigMap/outputs").await;
    t.gone("secret/kubeconfig").await;
}

#[tokio::test]
async fn exports_follow_a_rotation_of_the_certificates_and_a_replacement() {
    let t = Test::builder().flag("--child-sweep-interval", "1h").start().await;
    exporting(&t, ALL, "{}").await;
    let credentials =
        async || [value(&t, "secret/kubeconfig", "value").await, value(&t, "secret/argo", "config").await];
    let first = credentials().await;

    t.patch_spec("cluster/prod", "rotate: {certificates: now}").await;
    t.ready("cluster/prod").await;
    let second = credentials().await;
    assert!(first[0] != second[0] && first[1] != second[1]);

    t.patch_properties("cluster/prod", "dnsPrefix: other").await;
    t.approve("cluster/prod").await;
    t.ready("cluster/prod").await;
    assert!(value(&t, "secret/argo", "server").await.starts_with("https://other"));
    assert!(text(&t.get("ConfigMap/outputs").await["data"]["AKS_FQDN"]).starts_with("other"));
    assert_ne!(credentials().await[0], second[0]);
}

#[tokio::test]
async fn admin_credentials_need_the_credentials_leave_and_go_when_it_is_withdrawn() {
    let t = Test::start().await;
    allow_admin(&t, false).await;
    exporting(&t, "exports: {kubeconfig: {name: admin, role: Admin}}", "{}").await;
    assert!(t.condition("cluster/prod", "Exported", false, "ExportFailed").await.contains("allowAdminKubeconfig"));
    assert_eq!(t.api.get("secret/admin").await.unwrap(), None);

    allow_admin(&t, true).await;
    t.condition("cluster/prod", "Exported", true, "").await;
    assert!(value(&t, "secret/admin", "value").await.contains("clusterAdmin"));

    allow_admin(&t, false).await;
    t.gone("secret/admin").await;
}

#[tokio::test]
async fn without_local_accounts_the_user_credential_is_exported_and_admin_fails_on_its_own() {
    let t = Test::start().await;
    allow_admin(&t, true).await;
    exporting(&t, ALL, ENTRA).await;
    assert!(value(&t, "secret/kubeconfig", "value").await.contains("kubelogin"));
    assert_eq!(value(&t, "secret/argo", "config").await.document()["execProviderConfig"]["command"], "argocd-k8s-auth");

    t.patch_spec("cluster/prod", "exports: {kubeconfig: {role: Admin}}").await;
    assert!(t.condition("cluster/prod", "Exported", false, "ExportFailed").await.contains("local accounts disabled"));
    t.ready("cluster/prod").await;
}

#[tokio::test]
async fn an_object_that_is_not_ours_is_neither_overwritten_nor_deleted() {
    let t = Test::start().await;
    t.apply(secret("kubeconfig", "value", "someone else's")).await;
    exporting(&t, ALL, "{}").await;
    let message = t.condition("cluster/prod", "Exported", false, "ExportFailed").await;
    assert!(message.starts_with("Secret/kubeconfig: it exists and is not this AksCluster's"), "{message}");
    t.get("secret/argo").await;

    t.patch_spec("cluster/prod", "exports: null").await;
    assert_eq!(t.ready("cluster/prod").await.condition("Exported"), None);
    assert_eq!(value(&t, "secret/kubeconfig", "value").await, "someone else's");
}

#[tokio::test]
async fn a_deleted_config_map_is_put_back_without_a_request_about_the_cluster() {
    let t = Test::start().await;
    exporting(&t, "exports: {configMap: {name: outputs}}", "{}").await;
    t.expect_writes(&[]).await;
    t.delete("ConfigMap/outputs").await;
    t.wait_for("ConfigMap/outputs", "to be put back", |_| true).await;
    assert!(t.sim.requests().iter().all(|request| request.lists_clusters()));
}
