//! A tour: ordinary kubectl commands, each followed by what the operator sent to Azure.

use std::time::Duration;

use aks_e2e::harness::{Object, Yaml, pool, text};
use aks_e2e::sandbox::{Output, Sandbox, poll, tools};
use aks_e2e::sim;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub async fn run(sandbox: &Sandbox) -> Result<()> {
    let demo = Demo(sandbox);
    let minimal = std::fs::read_to_string(tools::repository("config/samples/minimal.yaml"))?;
    let apps = serde_saphyr::to_string(&pool("minimal", "apps"))?;
    std::fs::write(sandbox.path("cluster.yaml"), format!("{minimal}---\n{apps}"))?;
    let cluster = sim::cluster_id("rg-aks", "minimal");

    heading("Create a cluster with two pools");
    demo.shell("kubectl apply -f cluster.yaml").await?;
    demo.ready("-f cluster.yaml").await?;
    demo.shell("kubectl get aksclusters,aksnodepools").await?;
    demo.sent(&[
        "/properties/dnsPrefix",
        "/properties/agentPoolProfiles/0/name",
        "/properties/agentPoolProfiles/1/name",
    ]);

    heading("Scale a pool: one request, to that pool alone");
    demo.shell("kubectl scale aksnodepool minimal-apps --replicas=5").await?;
    demo.ready("aksnodepool/minimal-apps").await?;
    demo.sent(&["/properties/count"]);

    heading("Enable an addon: the one that Azure Policy enabled behind our back stays");
    sandbox.sim.edit(&cluster, json!({"properties": {"addonProfiles": {"azurepolicy": {"enabled": true}}}}));
    demo.patch("akscluster minimal", "addonProfiles: {azureKeyvaultSecretsProvider: {enabled: true}}").await?;
    demo.ready("akscluster/minimal").await?;
    demo.sent(&[
        "/properties/addonProfiles/azureKeyvaultSecretsProvider/enabled",
        "/properties/addonProfiles/azurepolicy/enabled",
    ]);

    heading("Change a pool's VM size: Azure cannot do that in place, so nothing is sent");
    demo.patch("aksnodepool minimal-apps", "vmSize: Standard_D8s_v5").await?;
    let stalled = demo.until("pool/minimal-apps", |pool| pool.is("Stalled")).await?;
    println!("\n  Stalled: {}", text(&stalled.condition("Stalled").context("it is stalled")?["message"]));
    ensure!(sandbox.sim.writes().is_empty(), "a refused change was sent");
    demo.sent(&[]);

    heading("Approve it: a stand-in takes the pods before the old pool goes");
    let token = text(&stalled["status"]["plan"]["approvalToken"]);
    demo.shell(&format!("kubectl annotate aksnodepool minimal-apps aks-operator.io/approve={token}")).await?;
    demo.ready("aksnodepool/minimal-apps").await?;
    demo.sent(&["/properties/vmSize", "/properties/count"]);

    heading("Adopt a cluster from the portal that signs in with a service principal");
    std::fs::write(sandbox.path("legacy.yaml"), made_in_the_portal(sandbox)?)?;
    demo.shell("kubectl create secret generic legacy --from-literal=secret=the-old-one").await?;
    demo.shell("kubectl apply -f legacy.yaml").await?;
    demo.ready("akscluster/legacy").await?;
    demo.sent(&[]);

    heading("Rotate its credential: edit the Secret, and Azure's reset runs once");
    demo.shell("kubectl patch secret legacy -p 'stringData: {secret: the-new-one}'").await?;
    demo.until("cluster/legacy", |cluster| cluster["status"]["writes"].is_array() && cluster.is("Ready")).await?;
    demo.sent(&["/clientId"]);
    println!();
    Ok(())
}

/// Makes the cluster in the simulator, and returns the manifest that adopts it.
fn made_in_the_portal(sandbox: &Sandbox) -> Result<String> {
    let principal = "11111111-1111-1111-1111-111111111111";
    let body = format!(
        "location: westeurope
properties:
  dnsPrefix: legacy
  servicePrincipalProfile: {{clientId: {principal}, secret: the-old-one}}
  agentPoolProfiles: [{{name: system, mode: System, vmSize: Standard_D4s_v5, count: 3}}]"
    );
    sandbox.sim.create_cluster(&sim::cluster_id("rg-aks", "legacy"), body.document())?;
    Ok(format!(
        "apiVersion: aks-operator.io/v1alpha1
kind: AksCluster
metadata: {{name: legacy}}
spec:
  subscriptionId: {}
  resourceGroup: rg-aks
  origin: Adopt
  secrets:
    servicePrincipal: {{name: legacy, key: secret}}
  properties:
    servicePrincipalProfile: {{clientId: {principal}}}
",
        sim::SUBSCRIPTION_ID
    ))
}

fn heading(title: &str) {
    println!("\n== {title}\n");
}

struct Demo<'a>(&'a Sandbox);

impl Demo<'_> {
    async fn shell(&self, line: &str) -> Result<()> {
        println!("  $ {line}");
        self.quietly(line).await?.lines().for_each(|line| println!("  {line}"));
        Ok(())
    }

    async fn quietly(&self, line: &str) -> Result<String> {
        let mut shell = self.0.command("sh")?;
        shell.args(["-c", &format!(". ./env && {line}")]);
        Output::of(shell, "").await?.checked().with_context(|| line.to_owned())
    }

    async fn patch(&self, object: &str, properties: &str) -> Result<()> {
        self.shell(&format!("kubectl patch {object} --type=merge -p 'spec: {{properties: {{{properties}}}}}'")).await
    }

    async fn ready(&self, objects: &str) -> Result<()> {
        self.quietly(&format!("kubectl wait --for=condition=Ready --timeout=2m {objects}")).await.map(drop)
    }

    async fn until(&self, object: &str, check: impl Fn(&Value) -> bool) -> Result<Value> {
        let passing = poll(Duration::from_secs(120), async || self.0.api.get(object).await.ok()?.filter(&check));
        passing
            .await
            .with_context(|| format!("{object} did not get there; see {}", self.0.path("operator.log").display()))
    }

    /// Prints the writes since the last call, each with those of `fields` that its body has.
    fn sent(&self, fields: &[&str]) {
        let writes = self.0.sim.writes();
        println!("\n  Sent to Azure:{}", if writes.is_empty() { " nothing" } else { "" });
        for write in writes {
            let path = write.path();
            let resource = path.split_once("/Microsoft.ContainerService/").map_or(path, |(_, rest)| rest);
            let shown = fields.iter().filter_map(|pointer| {
                let name = pointer.trim_start_matches("/properties").trim_start_matches('/').replace('/', ".");
                Some(format!("  {name}={}", write.body.pointer(pointer)?))
            });
            println!("    {:<6} {resource}{}", write.method, shown.collect::<String>());
        }
        self.0.sim.clear_requests();
    }
}
