//! The POST actions on clusters and pools.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::children::Kind;
use super::json::Json;
use super::model::{self, pool};
use super::operations::{Work, is_terminal};
use super::wire::{Answer, Call, Refusal, Reply, require};
use super::world::{Address, Target, World, missing_part};
use super::{Action, Failure, TENANT_ID};

impl World {
    pub fn action(&mut self, call: &Call, at: &Address, name: &str) -> Answer {
        self.cluster(at)?.etag(at).ok_or_else(|| missing_part(at))?;
        match (&at.target, name) {
            (Target::Cluster, "start") => self.power(call, at, Action::Start),
            (Target::Cluster, "stop") => self.power(call, at, Action::Stop),
            (Target::Cluster | Target::Pool(_), "abort") => self.abort(call, at),
            (Target::Cluster, "resetserviceprincipalprofile") => self.reset_service_principal(call, at),
            (Target::Cluster, "rotateclustercertificates") => self.rotate(
                call,
                at,
                Work::new(Action::RotateCertificates, "RotatingClusterCertificates", self.state_of(at)),
            ),
            (Target::Cluster, "rotateserviceaccountsigningkeys") => {
                require(
                    self.cluster(at)?.body.on("properties.oidcIssuerProfile.enabled"),
                    "oidcIssuerProfile",
                    "the OIDC issuer is not enabled",
                )?;
                self.rotate(call, at, Work::new(Action::RotateSigningKeys, "Updating", self.state_of(at)))
            }
            (Target::Cluster, "listclusteradmincredential") => self.credential(at, "clusterAdmin"),
            (Target::Cluster, "listclusterusercredential") | (Target::Child(Kind::Namespace, _), "listcredential") => {
                self.credential(at, "clusterUser")
            }
            (Target::Cluster, "listclustermonitoringusercredential") => self.credential(at, "clusterMonitoringUser"),
            (Target::Pool(pool), "upgradenodeimageversion") => self.upgrade_node_image(call, at, pool),
            (Target::Pool(_), "deletemachines") => self.delete_machines(call, at),
            _ => Err(Refusal::no_route(call)),
        }
    }

    fn accept_action(&mut self, call: &Call, at: &Address, work: Work) -> Answer {
        let mut reply = self.begin(call, at, work)?.accepted();
        if !self.config.switches.actions_give_async_header {
            reply.headers.retain(|(name, _)| *name != "azure-asyncoperation");
        }
        Ok(reply)
    }

    fn power(&mut self, call: &Call, at: &Address, action: Action) -> Answer {
        self.ensure_idle(at, action)?;
        let before = self.state_of(at);
        let stop = action == Action::Stop;
        let (from, to, state) =
            if stop { ("Running", "Stopped", "Stopping") } else { ("Stopped", "Running", "Starting") };
        // A start or stop that failed can be sent again.
        let failed = matches!(before.text("properties.provisioningState"), "Failed" | "Canceled");
        if before.is("properties.powerState.code", "Stopped") == stop && !failed {
            return Err(self.wrong_power_state(from));
        }
        require(
            !(stop && before.is("properties.nodeProvisioningProfile.mode", "Auto")),
            "nodeProvisioningProfile.mode",
            "clusters with node auto-provisioning cannot be stopped",
        )?;
        let report_zero = self.config.switches.stopped_pools_report_zero;
        let cluster = self.cluster_mut(at)?;
        cluster.body.set("properties.powerState.code", to);
        for body in model::pools_mut(&mut cluster.body) {
            body.set("powerState.code", to);
            let nodes = cluster.nodes.entry(body.text("name").to_lowercase()).or_default();
            pool::follow_power_state(body, &mut nodes.parked, report_zero);
        }
        self.accept_action(call, at, Work { drains: false, ..Work::new(action, state, before) })
    }

    fn abort(&mut self, call: &Call, at: &Address) -> Answer {
        let (shown, before) = (self.show(call, at)?, self.state_of(at));
        if is_terminal(shown.text("properties.provisioningState")) {
            return Err(Refusal::aks(
                409,
                "OperationNotAllowed",
                "Cancel operation is not allowed: the latest operation has already ended.",
            ));
        }
        let running = self
            .operations
            .running
            .iter_mut()
            .find(|running| running.operation.resource == at.key() && running.work.action != Action::Abort);
        let state = running.map_or("Canceled", |running| {
            running.aborted = true;
            running.work.failure = Some(Failure::new("", "Canceled", "Operation is being canceled by user").canceled());
            "Canceling"
        });
        self.cluster_mut(at)?
            .properties_mut(at)
            .into_iter()
            .for_each(|properties| properties.set("provisioningState", state));
        Ok(self.begin(call, at, Work::new(Action::Abort, state, before))?.accepted().json(&shown))
    }

    fn reset_service_principal(&mut self, call: &Call, at: &Address) -> Answer {
        let before = self.state_of(at);
        if model::has_managed_identity(&before) {
            return Err(Refusal::bad_request(
                "Updating the service principal profile is not allowed on a cluster with a managed identity.",
            ));
        }
        let (client, secret) = (call.body.text("clientId"), call.body.text("secret"));
        require(
            !client.is_empty() && !secret.is_empty(),
            "servicePrincipalProfile",
            "clientId and secret are required",
        )?;
        self.ensure_writable(at, Action::ResetServicePrincipal)?;
        self.cluster_mut(at)?.body.set("properties.servicePrincipalProfile.clientId", client);
        let secrets = vec![("servicePrincipal".into(), secret.into())];
        self.rotate(
            call,
            at,
            Work { secrets, ..Work::new(Action::ResetServicePrincipal, "RefreshingServicePrincipalProfile", before) },
        )
    }

    fn rotate(&mut self, call: &Call, at: &Address, work: Work) -> Answer {
        self.ensure_writable(at, work.action)?;
        if work.action != Action::RotateSigningKeys {
            self.cluster_mut(at)?.nodes.values_mut().for_each(|nodes| nodes.roll_owed = true);
        }
        self.accept_action(call, at, work)
    }

    fn upgrade_node_image(&mut self, call: &Call, at: &Address, name: &str) -> Answer {
        self.ensure_writable(at, Action::Update)?;
        let (before, config) = (self.state_of(at), self.config.clone());
        let cluster = self.cluster_mut(at)?;
        let outdated = cluster
            .pool(name)
            .is_some_and(|body| !body.is("nodeImageVersion", &pool::latest_image(body, &config.offer)));
        let nodes = cluster.nodes_of(name);
        nodes.roll_owed |= outdated || (nodes.stale && config.switches.reimage_when_latest);
        let links = self.begin(call, at, Work::new(Action::UpgradeNodeImage, "UpgradingNodeImageVersion", before))?;
        Ok(links.accepted().json(&self.show(call, at)?))
    }

    fn delete_machines(&mut self, call: &Call, at: &Address) -> Answer {
        self.ensure_writable(at, Action::Update)?;
        let (before, machines) = (self.state_of(at), call.body.items("machineNames").len() as u64);
        let pool = self.cluster_mut(at)?.properties_mut(at).ok_or_else(|| missing_part(at))?;
        let count = pool.number("count").unwrap_or_default();
        require((1..=count).contains(&machines), "machineNames", "name at least one machine of the pool")?;
        pool.set("count", count - machines);
        Ok(self
            .begin(call, at, Work { drains: false, ..Work::new(Action::DeleteMachines, "Updating", before) })?
            .accepted())
    }

    fn credential(&self, at: &Address, role: &str) -> Answer {
        let cluster = self.cluster(at)?;
        let properties = cluster.body.at("properties");
        if role == "clusterAdmin" && properties.on("disableLocalAccounts") {
            return Err(Refusal::bad_request(
                "Getting static credential is not allowed because this cluster is set to disable local accounts.",
            ));
        }
        let fake = |label| pem(label, &format!("{role} {}", cluster.certificate));
        let user: Value = if role == "clusterUser" && properties.has("aadProfile") {
            let args = [
                "get-token",
                "--environment",
                "AzurePublicCloud",
                "--server-id",
                "6dae42f8-4368-4678-94ff-3960e28e3630",
                "--client-id",
                "80faf920-1908-4b52-b5ef-a8e7bedfc67a",
                "--tenant-id",
                TENANT_ID,
                "--login",
                "devicecode",
            ];
            json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "kubelogin", "args": args, "env": null, "provideClusterInfo": false}})
        } else {
            json!({"client-certificate-data": fake("CERTIFICATE"), "client-key-data": fake("RSA PRIVATE KEY"), "token": format!("{role}-{}", cluster.certificate)})
        };
        let (name, user_name) = (&cluster.address.name, format!("{role}_{}_{}", at.group, at.name));
        let host = ["privateFQDN", "fqdn"]
            .into_iter()
            .find_map(|field| properties[field].as_str())
            .unwrap_or("cluster.invalid");
        let authority = pem("CERTIFICATE", &cluster.certificate);
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {"server": format!("https://{host}:443"), "certificate-authority-data": authority}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": user_name}}],
            "current-context": name,
            "users": [{"name": user_name, "user": user}],
        });
        let yaml = serde_saphyr::to_string(&kubeconfig).expect("JSON values serialise");
        Ok(Reply::ok(&json!({"kubeconfigs": [{"name": role, "value": STANDARD.encode(yaml)}]})))
    }
}

/// A PEM block as a kubeconfig holds it.
fn pem(label: &str, contents: &str) -> String {
    STANDARD.encode(format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", STANDARD.encode(contents)))
}
