//! The operator's core promises, with a local API server and the given Azure.

use aks_e2e::harness::*;
use aks_e2e::sandbox::{CREDENTIAL_SECRET, Operator};
use anyhow::{Result, ensure};

use crate::arm::{Arm, pools};
use crate::lab::{Lab, random_key};

const CLUSTER: &str = "cluster/core";
const USER: &str = "pool/core-user";

struct Run<'a> {
    t: Test,
    operator: Operator,
    /// The cluster that the operator makes, for looking at it and changing it from outside.
    azure: Lab<'a>,
}

pub async fn run(arm: &Arm, group: &str) -> Result<()> {
    let t = Test::builder().private().no_operator().start().await;
    let operator = start_operator(&t, arm, group).await?;
    let run = Run { t, operator, azure: Lab::at(arm, group, "core") };
    let place = json!({
        "subscriptionId": arm.options.subscription_id,
        "resourceGroup": group.rsplit('/').next(),
        "location": arm.options.location,
    });
    let sized = json!({"vmSize": arm.options.vm_size, "count": 1});
    let manifests = [
        cluster("core").spec(place).properties(random_key()),
        pool("core", "system").properties(&sized),
        pool("core", "user").properties(&sized),
    ];
    macro_rules! scenario {
        ($($name:ident($($argument:expr)?)),* $(,)?) => {$(
            run.$name($($argument)?).await.map_err(|error| error.context(stringify!($name)))?;
            println!("passed   {}", stringify!($name));
        )*};
    }
    scenario! {
        create_and_rest(manifests),
        scale_a_pool(),
        merge_an_addon(),
        put_drift_back(),
        refuse_a_new_dns_prefix(),
        replace_a_pool_on_approval(),
        change_the_ssh_key(),
        forget_and_adopt_again(),
        delete_the_cluster(),
    }
    Ok(())
}

/// Points the sandbox's credential at the given Azure, for this one group.
async fn start_operator(t: &Test, arm: &Arm, group: &str) -> Result<Operator> {
    let options = &arm.options;
    t.operator_api().apply(&secret(CREDENTIAL_SECRET.0, CREDENTIAL_SECRET.1, &options.client_secret)).await?;
    let credential = t.credential(&t.install.credential).spec(json!({
        "clientSecret": {"tenantId": options.tenant_id, "clientId": options.client_id},
        "endpoints": {"resourceManager": options.arm_url, "authorityHost": options.authority_host},
        "allowedScopes": [group],
    }));
    t.api.apply(&credential).await?;
    let mut command = t.operator_command()?;
    // The sandbox keeps its operator from Azure. This one gets the caller's trust and proxy instead.
    for name in ["SSL_CERT_FILE", "ALL_PROXY", "HTTPS_PROXY", "NO_PROXY"] {
        command.env_remove(name).envs(std::env::var_os(name).map(|value| (name, value)));
    }
    let every = format!("{}ms", options.poll_millis);
    command.args(["run", "--operator-namespace", &t.install.operator_namespace, "--lease-duration", "60s"]);
    command.args(["--api-version", &options.api_version, "--poll-interval", &every, "--sweep-interval", &every]);
    t.spawn(command).await
}

impl Run<'_> {
    /// How many of the operator's writes Azure has accepted, once all is Ready and two whole sweeps have passed.
    async fn writes(&self) -> Result<f64> {
        self.t.all_ready().await;
        self.t.sweeps_of(&self.operator, 3).await;
        let metrics = self.operator.metrics().await?;
        let count =
            |method, code| metrics.sum("aks_operator_arm_requests_total", &[("method", method), ("code", code)]);
        let accepted = |method| ["200", "201", "202", "204"].map(|code| count(method, code));
        Ok(["PUT", "PATCH", "POST", "DELETE"].map(accepted).iter().flatten().sum())
    }

    async fn expect_writes(&self, expected: u32, change: impl Future<Output = Result<()>>) -> Result<()> {
        let before = self.writes().await?;
        change.await?;
        let sent = self.writes().await? - before;
        ensure!(sent == f64::from(expected), "the operator sent {sent} writes, not {expected}");
        Ok(())
    }

    async fn declare(&self, object: &str, properties: Value) -> Result<()> {
        self.t.patch_properties(object, properties).await;
        Ok(())
    }

    async fn create_and_rest(&self, manifests: [Value; 3]) -> Result<()> {
        self.t.apply(manifests).await;
        self.expect_writes(0, async { Ok(()) }).await?;
        ensure!(pools(&self.azure.get().await?).len() == 2, "the cluster lacks a pool");
        Ok(())
    }

    async fn scale_a_pool(&self) -> Result<()> {
        self.expect_writes(1, self.declare(USER, json!({"count": 2}))).await?;
        ensure!(self.azure.pool("user").await?["count"] == 2, "the pool was not scaled");
        Ok(())
    }

    async fn merge_an_addon(&self) -> Result<()> {
        self.azure.put_addon("azureKeyvaultSecretsProvider").await?;
        self.expect_writes(1, self.declare(CLUSTER, json!({"addonProfiles": {"azurepolicy": {"enabled": true}}})))
            .await?;
        let addons = self.azure.get().await?["properties"]["addonProfiles"].take();
        let both = ["azureKeyvaultSecretsProvider", "azurepolicy"].iter().all(|name| addons[name]["enabled"] == true);
        ensure!(both, "an addon is off: {addons}");
        Ok(())
    }

    async fn put_drift_back(&self) -> Result<()> {
        let drift = async {
            self.azure.change_pool("user", json!({"count": 1, "nodeLabels": {"outside": "yes"}})).await?.accepted()?;
            let mended = |pool: &Value| pool["count"] == 2 && pool["nodeLabels"]["outside"] == "yes";
            self.azure
                .arm
                .wait_for(&self.azure.pool_id("user"), |reply| mended(&reply.body["properties"]))
                .await
                .map(drop)
        };
        self.expect_writes(1, drift).await
    }

    async fn refuse_a_new_dns_prefix(&self) -> Result<()> {
        let there_and_back = async {
            self.declare(CLUSTER, json!({"dnsPrefix": "other"})).await?;
            self.t.stalled(CLUSTER, "ApprovalRequired").await;
            self.declare(CLUSTER, json!({"dnsPrefix": "core"})).await
        };
        self.expect_writes(0, there_and_back).await
    }

    async fn replace_a_pool_on_approval(&self) -> Result<()> {
        let size = &self.azure.arm.options.other_vm_size;
        self.declare(USER, json!({"vmSize": size})).await?;
        self.t.approve(USER).await;
        self.t.all_ready().await;
        let pool = self.azure.pool("user").await?;
        ensure!(pool["vmSize"] == *size && pool["nodeLabels"]["outside"] == "yes", "the new pool is {pool}");
        ensure!(pools(&self.azure.get().await?).len() == 2, "the stand-in is still there");
        Ok(())
    }

    /// One PUT, a reimage of each pool, and a PATCH of the tag that says that pools lack the key.
    async fn change_the_ssh_key(&self) -> Result<()> {
        let (key, before) = (random_key(), self.azure.get().await?["properties"].take());
        self.expect_writes(4, self.declare(CLUSTER, key.clone())).await?;
        let after = self.azure.get().await?["properties"].take();
        ensure!(after["linuxProfile"]["ssh"] == key["linuxProfile"]["ssh"], "the key did not change");
        ensure!(after["resourceUID"] == before["resourceUID"], "the cluster was replaced");
        Ok(())
    }

    async fn forget_and_adopt_again(&self) -> Result<()> {
        let round_trip = async {
            let mut manifests = Vec::new();
            for object in self.t.api.aks_objects().await? {
                self.t.remove(&object.reference()).await;
                let name = object["metadata"]["name"].clone();
                manifests.push(object.with("{metadata: null, status: null}").with(json!({"metadata": {"name": name}})));
            }
            self.t.try_apply(manifests).await
        };
        self.expect_writes(0, round_trip).await
    }

    async fn delete_the_cluster(&self) -> Result<()> {
        self.t.patch_spec(CLUSTER, "deletionPolicy: Delete").await;
        self.t.ready(CLUSTER).await;
        self.t.remove(CLUSTER).await;
        ensure!(
            self.azure.arm.call("GET", &self.azure.id, Value::Null).await?.refused(404)?,
            "the cluster is still there"
        );
        Ok(())
    }
}
