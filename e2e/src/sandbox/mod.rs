//! The operator between a real Kubernetes API server and the ARM simulator, all on loopback.

mod api;
mod control_plane;
mod operator;
pub mod process;
pub mod tools;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use serde_json::{Value, json};

pub use self::api::{AKS_KINDS, API_VERSION, KubeApi, documents};
pub use self::control_plane::ControlPlane;
pub use self::operator::{Metrics, Operator};
pub use self::process::Output;
use crate::sim::{self, Sim};

/// The Secret, in the operator's namespace, and its key that hold the client secret of the sandbox's credential.
pub const CREDENTIAL_SECRET: (&str, &str) = ("azure-credential", "clientSecret");

/// The simulator answers in milliseconds, so the operator need not wait as it would for Azure.
const QUICK_FLAGS: [(&str, &str); 6] = [
    ("--poll-interval", "200ms"),
    ("--sweep-interval", "1s"),
    ("--child-sweep-interval", "1s"),
    ("--retry-delay", "1s"),
    // Long, so that a busy machine does not cost the operator its lease.
    ("--lease-duration", "30s"),
    ("--log-format", "json"),
];

/// The names of one install. Installs with different names can share a control plane.
#[derive(Clone)]
pub struct Install {
    /// The Helm release, and so the ServiceAccount.
    pub release: String,
    pub operator_namespace: String,
    /// Where objects go unless they say otherwise.
    pub namespace: String,
    /// Empty: all of them.
    pub watch_namespaces: Vec<String>,
    /// The AksCredential, which is open to every namespace and scope.
    pub credential: String,
}

impl Default for Install {
    fn default() -> Self {
        Self {
            release: "aks-operator".into(),
            operator_namespace: "aks-operator-system".into(),
            namespace: "default".into(),
            watch_namespaces: Vec::new(),
            credential: "default".into(),
        }
    }
}

/// Everything that an operator needs around it.
pub struct Sandbox {
    pub sim: Sim,
    pub api: KubeApi,
    pub install: Install,
    pub plane: Arc<ControlPlane>,
    dir: PathBuf,
    operators_started: AtomicUsize,
}

impl Sandbox {
    /// Starts a simulator and makes the namespaces. Its files go in `dir`.
    pub async fn new(plane: Arc<ControlPlane>, dir: &Path, install: Install, config: sim::Config) -> Result<Self> {
        let sim = Sim::start(config).await?;
        fs::create_dir_all(dir)?;
        fs::write(dir.join("ca.pem"), sim.ca_pem())?;
        plane.write_kubeconfig(&dir.join("kubeconfig"), &plane.admin_token, &install.namespace)?;
        let api = plane.api().await?.in_namespace(&install.namespace);
        for namespace in [&install.namespace, &install.operator_namespace].into_iter().chain(&install.watch_namespaces)
        {
            api.create_namespace(namespace).await?;
        }
        Ok(Self { sim, api, install, plane, dir: dir.to_owned(), operators_started: AtomicUsize::new(0) })
    }

    /// The default install on a control plane of its own, ready for an operator.
    pub async fn installed(plane: ControlPlane, dir: &Path, config: sim::Config) -> Result<Self> {
        plane.install_crds().await?;
        let sandbox = Self::new(Arc::new(plane), dir, Install::default(), config).await?;
        sandbox.grant_access().await?;
        Ok(sandbox)
    }

    /// As [`Self::installed`], in a temporary folder.
    pub async fn temporary(config: sim::Config) -> Result<Self> {
        let plane = ControlPlane::temporary().await?;
        let dir = plane.dir().join("sandbox");
        Self::installed(plane, &dir, config).await
    }

    /// Applies the chart's ServiceAccount and roles, and a credential for the simulator.
    pub async fn grant_access(&self) -> Result<()> {
        let Install { release, operator_namespace, watch_namespaces, credential, .. } = &self.install;
        let mut helm = self.command("helm")?;
        helm.args(["template", release]).arg(tools::repository("charts/aks-operator"));
        helm.args(["--namespace", operator_namespace, "--show-only=templates/rbac.yaml", "--values=-"]);
        let values =
            json!({"fullnameOverride": release, "watchNamespaces": watch_namespaces, "crds": {"install": false}});
        for object in documents(&Output::of(helm, &values.to_string()).await?.checked()?)? {
            self.api.apply(&object).await?;
        }
        let (name, key) = CREDENTIAL_SECRET;
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {key: sim::CLIENT_SECRET},
        });
        self.operator_api().apply(&secret).await?;
        self.api.apply(&self.credential(credential)).await?;
        self.sign_in(&["api://AzureADTokenExchange"]).await
    }

    /// Gives later operators what the kubelet gives a pod: tokens of its ServiceAccount, for Kubernetes and for Entra.
    pub async fn sign_in(&self, entra_audiences: &[&str]) -> Result<()> {
        let Install { release, operator_namespace, .. } = &self.install;
        let api = self.operator_api();
        fs::write(self.path("federated-token"), api.token(release, entra_audiences).await?)?;
        let kubeconfig = self.path("operator.kubeconfig");
        self.plane.write_kubeconfig(&kubeconfig, &api.token(release, &[]).await?, operator_namespace)?;
        // The authorizer learns of new roles a moment after they are stored.
        let client = KubeApi::connect(&kubeconfig, operator_namespace).await?.client;
        let leases = kube::Api::<Lease>::default_namespaced(client);
        self.plane.api_server.wait_until(async || leases.get_opt(release).await.is_ok()).await
    }

    /// An AksCredential for the simulator, open to every namespace and scope.
    pub fn credential(&self, name: &str) -> Value {
        let secret = json!({"name": CREDENTIAL_SECRET.0, "key": CREDENTIAL_SECRET.1});
        json!({
            "apiVersion": API_VERSION,
            "kind": "AksCredential",
            "metadata": {"name": name},
            "spec": {
                "clientSecret": {"tenantId": sim::TENANT_ID, "clientId": sim::CLIENT_ID, "secretRef": secret},
                "endpoints": {"resourceManager": self.sim.url(), "authorityHost": self.sim.url()},
                "allowedNamespaces": ["*"],
                "allowedScopes": ["/"],
            },
        })
    }

    /// The administrator's client in the operator's namespace.
    pub fn operator_api(&self) -> KubeApi {
        self.api.in_namespace(&self.install.operator_namespace)
    }

    /// Starts one more operator under the chart's ServiceAccount, with quick timings that `flags` override.
    pub async fn spawn_operator(&self, flags: &[(&str, &str)]) -> Result<Operator> {
        let mut command = self.operator_command()?;
        command.arg("run").env("POD_NAMESPACE", &self.install.operator_namespace);
        command.env("AZURE_FEDERATED_TOKEN_FILE", self.path("federated-token"));
        command.args(self.install.watch_namespaces.iter().map(|namespace| format!("--watch-namespace={namespace}")));
        let flags: BTreeMap<_, _> = QUICK_FLAGS.iter().chain(flags).copied().collect();
        command.args(flags.iter().map(|(flag, value)| format!("{flag}={value}")));
        self.spawn(command).await
    }

    /// The operator's binary with no arguments, signed in as its ServiceAccount. Pass it to [`Self::spawn`].
    pub fn operator_command(&self) -> Result<Command> {
        let mut command = self.confined()?;
        command.env("KUBECONFIG", self.path("operator.kubeconfig"));
        Ok(command)
    }

    pub async fn spawn(&self, command: Command) -> Result<Operator> {
        Operator::start(command, self.operator_log(self.operators_started.fetch_add(1, Ordering::Relaxed))).await
    }

    /// The log file of every operator started so far.
    pub fn operator_logs(&self) -> Vec<PathBuf> {
        (0..self.operators_started.load(Ordering::Relaxed)).map(|index| self.operator_log(index)).collect()
    }

    fn operator_log(&self, index: usize) -> PathBuf {
        if index == 0 { self.path("operator.log") } else { self.path(&format!("operator-{}.log", index + 1)) }
    }

    /// The operator's binary as a user runs it: as the administrator, with a client secret for the simulator.
    pub fn cli_command(&self) -> Result<Command> {
        let mut command = self.confined()?;
        command.envs(self.user_env());
        Ok(command)
    }

    /// A program such as kubectl or helm, as the administrator, in the sandbox's folder.
    pub fn command(&self, program: &str) -> Result<Command> {
        let mut command = process::command(tools::find(program)?);
        command.current_dir(&self.dir).env("KUBECONFIG", self.path("kubeconfig"));
        command.env("KUBECACHEDIR", self.path("kube-cache"));
        Ok(command)
    }

    /// What kubectl, curl and the CLI need to reach the sandbox.
    pub fn user_env(&self) -> Vec<(&'static str, String)> {
        let mut env = self.azure_endpoints();
        env.extend([
            ("KUBECONFIG", self.path("kubeconfig").display().to_string()),
            ("ARM_URL", self.sim.url().to_owned()),
            ("ARM_TOKEN", self.sim.token()),
            ("CURL_CA_BUNDLE", self.path("ca.pem").display().to_string()),
            ("AZURE_TENANT_ID", sim::TENANT_ID.to_owned()),
            ("AZURE_CLIENT_ID", sim::CLIENT_ID.to_owned()),
            ("AZURE_CLIENT_SECRET", sim::CLIENT_SECRET.to_owned()),
        ]);
        env
    }

    /// A file in the sandbox's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// The operator's binary, with nothing of the caller's environment and no way to reach Azure.
    fn confined(&self) -> Result<Command> {
        let mut command = process::command(tools::operator()?);
        command.current_dir(&self.dir).env_clear().envs(self.azure_endpoints());
        // An AksCredential can name a real cloud. The simulator is no proxy, so such a request fails there.
        command.env("ALL_PROXY", self.sim.url()).env("NO_PROXY", "127.0.0.1,localhost");
        // Without a PATH, the default one could lead to a real `az`.
        command.env("PATH", self.path("bin"));
        Ok(command)
    }

    fn azure_endpoints(&self) -> Vec<(&'static str, String)> {
        vec![
            ("SSL_CERT_FILE", self.path("ca.pem").display().to_string()),
            ("AZURE_AUTHORITY_HOST", self.sim.url().to_owned()),
            ("AKS_OPERATOR_ARM_URL", self.sim.url().to_owned()),
            ("IDENTITY_ENDPOINT", self.sim.identity_endpoint()),
            ("IDENTITY_HEADER", sim::IDENTITY_HEADER.to_owned()),
        ]
    }
}

/// Asks until there is an answer, or `limit` has passed.
pub async fn poll<T>(limit: Duration, mut ask: impl AsyncFnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let answer = ask().await;
        if answer.is_some() || start.elapsed() > limit {
            return answer;
        }
        tokio::time::sleep((start.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(200))).await;
    }
}
