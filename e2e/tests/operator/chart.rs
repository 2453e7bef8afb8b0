//! The Helm chart and its kustomize twin.

use std::fs;

use aks_e2e::harness::*;
use aks_e2e::sandbox::{Operator, Output, tools};
use aks_e2e::sim;

const NAMESPACE: &str = "aks-operator-system";

pub fn chart() -> String {
    repository("charts/aks-operator").display().to_string()
}

pub async fn template(t: &Test, values: impl Yaml) -> Output {
    let values = t.file("values.yaml", values);
    t.run("helm", &["template", "aks-operator", &chart(), "-n", t.namespace(), "-f", values.to_str().unwrap()]).await
}

async fn install(t: &Test, chart: &str, values: &Value) {
    t.file("values.yaml", values);
    t.run("helm", &["upgrade", "--install", "aks-operator", chart, "-n", NAMESPACE, "-f", "values.yaml"])
        .await
        .success();
}

/// Does the kubelet's job: runs each replica with the Deployment's own arguments, environment and tokens.
async fn run_pods(t: &Test) -> Vec<Operator> {
    let deployment = t.operator_api().get("deployment/aks-operator").await.unwrap().unwrap();
    let pod = &deployment["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    assert_eq!(pod["serviceAccountName"], t.install.release);
    let token = &pod["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"];
    let token_path = format!("{}/{}", text(&container["volumeMounts"][0]["mountPath"]), text(&token["path"]));
    t.sign_in(&[text(&token["audience"])]).await.unwrap();
    // Pods have an address each; these processes share one, so each is given a port of its own.
    let listen = format!("--listen=0.0.0.0:{}", container["ports"][0]["containerPort"]);
    let args = container["args"].as_array().unwrap();
    assert!(args.contains(&json!(listen)));

    let mut pods = Vec::new();
    for _ in 0..deployment["spec"]["replicas"].as_u64().unwrap() {
        let mut command = t.operator_command().unwrap();
        command.args(args.iter().map(text).filter(|arg| *arg != listen));
        for variable in container["env"].as_array().unwrap() {
            let value = match (variable["value"].as_str(), text(&variable["valueFrom"]["fieldRef"]["fieldPath"])) {
                (Some(path), _) if path == token_path => t.path("federated-token").display().to_string(),
                (None, "metadata.namespace") => NAMESPACE.to_owned(),
                (value, _) => value.unwrap().to_owned(),
            };
            command.env(text(&variable["name"]), value);
        }
        let operator = t.spawn(command).await.unwrap();
        for probe in ["livenessProbe", "readinessProbe"] {
            operator.fetch(text(&container[probe]["httpGet"]["path"])).await.unwrap();
        }
        pods.push(operator);
    }
    pods
}

async fn take_leader(t: &Test, pods: &mut Vec<Operator>) -> Operator {
    let leader =
        async || futures::future::join_all(pods.iter().map(Operator::leads)).await.iter().position(|leads| *leads);
    let index = t.eventually("a leader", leader).await;
    pods.remove(index)
}

/// Runs the shell block of a docs page that holds `marker`, as it stands.
async fn follow(t: &Test, page: &str, marker: &str) {
    let page = fs::read_to_string(repository(page)).unwrap();
    let block = page.split("```").filter_map(|block| block.strip_prefix("sh\n")).find(|block| block.contains(marker));
    let folder = |program| tools::find(program).unwrap().with_file_name("").display().to_string();
    let script = format!("PATH='{}:{}':$PATH\n{}", folder("helm"), folder("kubectl"), block.unwrap());
    t.run("cp", &["-r", repository("charts").to_str().unwrap(), repository("crds").to_str().unwrap(), "."])
        .await
        .success();
    t.run("bash", &["-eo", "pipefail", "-c", &script]).await.success();
}

#[tokio::test]
async fn install_upgrade_fail_over_and_uninstall() {
    let t = Test::builder().bare().start().await;
    let values = json!({
        "defaultCredential": {
            "workloadIdentity": {"tenantId": sim::TENANT_ID, "clientId": sim::CLIENT_ID},
            "endpoints": {"resourceManager": t.sim.url(), "authorityHost": t.sim.url()},
            "allowedNamespaces": ["default"],
            "allowedScopes": [format!("/subscriptions/{}", sim::SUBSCRIPTION_ID)],
        },
        "operator": {"pollInterval": "200ms", "sweepInterval": "1s", "leaseDuration": "10s"},
    });

    // The very first install, of an older chart whose pools have another short name.
    t.run("cp", &["-r", &chart(), "older"]).await.success();
    for crd in fs::read_dir(t.path("older/files/crds")).unwrap().map(|file| file.unwrap().path()) {
        fs::write(&crd, fs::read_to_string(&crd).unwrap().replace("aksnp", "older")).unwrap();
    }
    install(&t, "./older", &values).await;
    let short_name = async || {
        t.get("customresourcedefinition/aksnodepools.aks-operator.io").await["spec"]["names"]["shortNames"][0].take()
    };
    assert_eq!(short_name().await, "older");
    let credential = t.get("credential/default").await["metadata"]["uid"].take();
    let old_pods = run_pods(&t).await;
    assert_eq!(old_pods.len(), 2);
    t.create(plain("prod").map(|object| object.spec("deletionPolicy: Delete"))).await;

    // The upgrade changes the CRDs and the credential, and rolls the pods.
    let values = values.with("{defaultCredential: {allowAdminKubeconfig: true}, operator: {maxConcurrentRolls: 1}}");
    install(&t, &chart(), &values).await;
    assert_eq!(short_name().await, "aksnp");
    let upgraded = t.get("credential/default").await;
    assert_eq!((&upgraded["metadata"]["uid"], &upgraded["spec"]["allowAdminKubeconfig"]), (&credential, &json!(true)));
    let mut pods = run_pods(&t).await;
    for pod in old_pods {
        assert!(pod.stop().await.unwrap().success());
    }
    let leader = take_leader(&t, &mut pods).await;
    t.sweeps_of(&leader, 2).await;
    assert_eq!(t.writes(), [""; 0]);

    // The leader dies in the middle of an operation, and the standby sees it through.
    t.sim.hold("");
    t.patch_properties("pool/prod-user", "count: 5").await;
    t.accepted("pool/prod-user").await;
    leader.kill();
    let standby = take_leader(&t, &mut pods).await;
    t.sim.release();
    let pool = t.ready("pool/prod-user").await;
    assert_eq!(pool["status"]["writes"].as_array().unwrap().last().unwrap()["result"], "Succeeded");
    assert_eq!(t.writes(), ["PUT agentPools/user"]);
    t.sim.clear_requests();

    // Even objects that ask for deletion outlive the release, and a new release takes them up again.
    t.run("helm", &["uninstall", "aks-operator", "-n", NAMESPACE]).await.success();
    standby.stop().await.unwrap();
    assert_eq!(t.operator_api().get("deployment/aks-operator").await.unwrap(), None);
    let objects = t.api.aks_objects().await.unwrap();
    assert_eq!(objects.iter().filter(|object| object["metadata"]["deletionTimestamp"].is_null()).count(), 3);
    install(&t, &chart(), &values.with("replicas: 1")).await;
    let leader = take_leader(&t, &mut run_pods(&t).await).await;
    t.sweeps_of(&leader, 2).await;
    t.all_ready().await;
    assert!(leader.stop().await.unwrap().success());

    // A second release fits beside the first, and then everything goes.
    follow(&t, "docs/operations.md", "helm install west").await;
    assert!(t.operator_api().get("serviceaccount/west-aks-operator").await.unwrap().is_some());
    t.plane.start_controllers().unwrap();
    follow(&t, "docs/install.md", "helm uninstall").await;
    follow(&t, "docs/install.md", "kubectl delete -f crds").await;
    assert_eq!(t.api.list("customresourcedefinition").await.unwrap(), [Value::Null; 0]);
    assert_eq!((t.writes(), t.sim.cluster_ids().len()), (vec![], 1));
}

/// Client-side apply keeps a copy of the object in an annotation, which may hold 256 KiB.
#[test]
fn each_crd_is_small_enough_for_plain_kubectl_apply() {
    let sizes: Vec<_> =
        fs::read_dir(repository("crds")).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).collect();
    assert!(sizes.len() >= 7 && sizes.iter().all(|size| *size < 150_000), "{sizes:?}");
}

#[tokio::test]
async fn kustomize_installs_a_pod_that_meets_the_restricted_profile() {
    let t = Test::builder().bare().start().await;
    t.run("kubectl", &["apply", "-k", repository("config/default").to_str().unwrap()]).await.success();
    assert_eq!(t.api.list("customresourcedefinition").await.unwrap().len(), 7);

    let deployment = t.operator_api().get("deployment/aks-operator").await.unwrap().unwrap();
    let pod = deployment["spec"]["template"].clone().with("{apiVersion: v1, kind: Pod, metadata: {name: pod}}");
    assert_eq!(pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    let lax = t.operator_api().apply(&pod.clone().spec("securityContext: null")).await.unwrap_err();
    assert!(format!("{lax:#}").contains("violates PodSecurity"), "{lax:#}");
    t.operator_api().apply(&pod).await.unwrap();
}

#[tokio::test]
async fn mistaken_values_are_refused() {
    let t = Test::builder().no_operator().start().await;
    for (values, complaint) in [
        ("replica: 3", "replica"),
        ("operator: {sweepInterval: often}", "sweepInterval"),
        ("operator: {maxConcurrentRolls: 0}", "maxConcurrentRolls"),
        ("watchNamespaces: [Not_A_Name]", "watchNamespaces"),
        ("defaultCredential: {workloadIdentity: {tenantId: a, clientId: b}}", "allowedScopes"),
        ("defaultCredential: {allowedNamespaces: [a], allowedScopes: [/]}", "workloadIdentity"),
    ] {
        let output = template(&t, values).await;
        assert!(output.code != 0 && output.stderr.contains(complaint), "{values}: {}", output.stderr);
    }
}

#[tokio::test]
async fn every_option_renders_what_the_api_server_and_the_operator_accept() {
    let t = Test::builder().no_operator().start().await;
    let values = "
crds: {install: false}
image: {repository: registry.example.com/operator, tag: edge}
imagePullSecrets: [{name: pull}]
selector: 'shard in (a, b)'
instance: west
operator: {logFormat: text, logLevel: debug, apiVersion: '2026-05-01', previewApiVersion: 2026-05-02-preview,
  sweepInterval: 1m30s, childSweepInterval: 2h, pollInterval: 5s, retryDelay: 1m, leaseDuration: 20s,
  maxConcurrentRolls: 5, rateLimitFactor: 0.5}
serviceAccount: {annotations: {a: b}}
podAnnotations: {a: b}
podLabels: {a: b}
priorityClassName: system-cluster-critical
tolerations: [{operator: Exists}]
affinity: {nodeAffinity: {}}
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
extraEnv: [{name: SSL_CERT_FILE, value: /ca/ca.pem}]
extraVolumes: [{name: ca, configMap: {name: ca}}]
extraVolumeMounts: [{name: ca, mountPath: /ca}]
networkPolicy: {enabled: true, metricsFrom: [{podSelector: {}}], extraEgress: [{ports: [{port: 3128}]}]}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true, labels: {release: prometheus}}
grafanaDashboard: {enabled: true}";
    let objects = template(&t, values).await.success().documents();
    let (monitoring, native): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(|object| object["apiVersion"] == "monitoring.coreos.com/v1");
    assert_eq!(monitoring.iter().filter(|object| object["metadata"]["labels"]["release"] == "prometheus").count(), 2);
    t.file("all.yaml", native.clone());
    t.run("kubectl", &["apply", "--dry-run=server", "-f", "all.yaml"]).await.success();

    let of_kind = |kind: &str| native.iter().find(|object| object["kind"] == kind).unwrap();
    serde_json::from_str::<Value>(text(&of_kind("ConfigMap")["data"]["aks-operator.json"])).unwrap();
    let args = of_kind("Deployment")["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    assert!(args.contains(&json!("--rate-limit-factor=0.5")), "{args:?}");
    let mut command = t.operator_command().unwrap();
    command.args(args.iter().map(text).filter(|arg| !arg.starts_with("--listen=")));
    command.arg(format!("--watch-namespace={}", t.namespace())).env("POD_NAMESPACE", &t.install.operator_namespace);
    t.spawn(command).await.unwrap();
}

async fn can(t: &Test, user: &str, request: &str) -> bool {
    let args: Vec<_> = ["auth", "can-i", "--as", user].into_iter().chain(request.split(' ')).collect();
    match t.run("kubectl", &args).await {
        output if output.stdout.starts_with("yes") => true,
        output if output.stdout.starts_with("no") => false,
        output => panic!("{output:?}"),
    }
}

#[tokio::test]
async fn an_install_for_named_namespaces_has_no_rights_elsewhere() {
    let t = Test::builder().no_operator().start().await;
    let operator = format!("system:serviceaccount:{}:{}", t.install.operator_namespace, t.install.release);
    for (request, allowed) in [
        ("watch secrets", true),
        ("update aksclusters --subresource=status", true),
        ("get secrets -n kube-system", false),
        ("list aksclusters -A", false),
        ("delete aksclusters", false),
        ("patch akscredentials -A", false),
    ] {
        assert_eq!(can(&t, &operator, request).await, allowed, "{request}");
    }
}

#[tokio::test]
async fn editors_reach_neither_credentials_nor_status_and_viewers_only_read() {
    let t = Test::builder().no_operator().start().await;
    let objects = template(&t, "{fullnameOverride: users, crds: {install: false}}").await.success().documents();
    t.apply(objects.into_iter().filter(|object| object["kind"] == "ClusterRole").collect::<Vec<_>>()).await;
    for (user, role) in [("viewer", "view"), ("editor", "edit")] {
        t.run("kubectl", &["create", "rolebinding", user, "--user", user, "--clusterrole", role]).await.success();
    }
    t.until("the roles to be aggregated", async || can(&t, "editor", "create aksclusters").await).await;
    t.until("the roles to be aggregated", async || can(&t, "viewer", "list aksextensions").await).await;
    assert!(can(&t, "editor", "patch aksnodepools --subresource=scale").await);
    assert!(!can(&t, "editor", "update aksclusters --subresource=status").await);
    assert!(!can(&t, "editor", "create akscredentials -A").await);
    assert!(!can(&t, "viewer", "patch aksnodepools").await);
}

#[tokio::test]
async fn alerts_fire_when_they_should() {
    if tools::on_path("promtool").is_none() {
        return skip("promtool is not on PATH");
    }
    let t = Test::builder().no_operator().start().await;
    t.run("promtool", &["test", "rules", &format!("{}/tests/alerts.yaml", chart())]).await.success();
    let objects = template(&t, "{prometheusRule: {enabled: true}, crds: {install: false}}").await.success().documents();
    t.file("rules.yaml", &objects.iter().find(|object| object["kind"] == "PrometheusRule").unwrap()["spec"]);
    assert!(t.run("promtool", &["check", "rules", "rules.yaml"]).await.success().contains("8 rules found"));
}
