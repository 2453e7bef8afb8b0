//! A real etcd, kube-apiserver and kube-controller-manager on loopback. There are no nodes, so no pod runs.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use serde_json::json;

use super::process::{self, Process, free_port};
use super::{KubeApi, documents, tools};

/// It holds no connection, so tests on different runtimes can share one.
pub struct ControlPlane {
    controller_manager: OnceLock<Process>,
    pub api_server: Process,
    _etcd: Process,
    dir: PathBuf,
    url: String,
    pub(super) admin_token: String,
    _cleaner: Option<Child>,
}

impl ControlPlane {
    /// Starts with an empty store and no CRDs, keeping its files in `dir`.
    pub async fn start(dir: &Path) -> Result<Self> {
        let data = dir.join("etcd");
        if data.exists() {
            fs::remove_dir_all(&data)?;
        }
        fs::create_dir_all(dir)?;
        let admin_token = write_keys(dir)?;

        let [clients, peers] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = in_dir("etcd", dir)?;
        etcd.args(["--data-dir=etcd", "--unsafe-no-fsync"]).args([
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
        ]);

        let port = free_port();
        let mut api_server = in_dir("kube-apiserver", dir)?;
        api_server.args([format!("--etcd-servers={clients}"), format!("--secure-port={port}")]).args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            // As on OpenShift: an owner reference that blocks deletion needs a right to the owner's finalizers.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.0.0.0/24",
        ]);

        let plane = Self {
            controller_manager: OnceLock::new(),
            _etcd: Process::spawn(etcd, dir.join("etcd.log"))?,
            api_server: Process::spawn(api_server, dir.join("kube-apiserver.log"))?,
            dir: dir.to_owned(),
            url: format!("https://127.0.0.1:{port}"),
            admin_token,
            _cleaner: None,
        };
        plane.write_kubeconfig(&plane.kubeconfig(), &plane.admin_token, "default")?;
        plane.wait_until_ready().await?;
        Ok(plane)
    }

    /// Starts in a temporary folder, which is removed when this value or this process ends.
    pub async fn temporary() -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("aks-sandbox-").tempdir()?.keep();
        // The pause lets the servers die first.
        let cleaner = process::after_exit(r#"sleep 1; rm -rf "$1""#, dir.as_os_str());
        Ok(Self { _cleaner: Some(cleaner), ..Self::start(&dir).await? })
    }

    /// Applies `crds/`, then starts the controllers: the garbage collector is slow to notice kinds that come later.
    pub async fn install_crds(&self) -> Result<()> {
        let api = self.api().await?;
        let mut names = Vec::new();
        for file in fs::read_dir(tools::repository("crds")).context("reading crds/")? {
            for crd in documents(&fs::read_to_string(file?.path())?)? {
                if crd["kind"] == "CustomResourceDefinition" {
                    api.apply(&crd).await?;
                    names.extend(crd["spec"]["names"]["kind"].as_str().map(str::to_owned));
                }
            }
        }
        for kind in names {
            self.api_server.wait_until(async || api.list(&kind).await.is_ok()).await?;
        }
        self.start_controllers()
    }

    pub fn start_controllers(&self) -> Result<()> {
        let mut command = in_dir("kube-controller-manager", &self.dir)?;
        command.args(["--kubeconfig=admin.kubeconfig", "--leader-elect=false", "--secure-port=0"]);
        command.arg("--controllers=garbagecollector,namespace,serviceaccount,clusterrole-aggregation");
        let process = Process::spawn(command, self.dir.join("kube-controller-manager.log"))?;
        self.controller_manager.set(process).ok().context("the controllers run already")
    }

    /// Kills the API server, if it runs, and starts it again on the same port and store.
    pub async fn restart(&self) -> Result<()> {
        self.api_server.respawn()?;
        self.wait_until_ready().await
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("admin.kubeconfig")
    }

    pub async fn api(&self) -> Result<KubeApi> {
        KubeApi::connect(&self.kubeconfig(), "default").await
    }

    pub fn write_kubeconfig(&self, path: &Path, token: &str, namespace: &str) -> Result<()> {
        let cluster = json!({"server": self.url, "certificate-authority": self.dir.join("server.crt")});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}}],
            "current-context": "sandbox",
        });
        write_private(path, &config.to_string())
    }

    async fn wait_until_ready(&self) -> Result<()> {
        let api = self.api().await?;
        self.api_server.wait_until(async || api.fetch("/readyz").await.is_ok()).await.context("starting kube-apiserver")
    }
}

fn in_dir(program: &str, dir: &Path) -> Result<Command> {
    let mut command = process::command(tools::find(program)?);
    command.current_dir(dir);
    Ok(command)
}

/// Writes the API server's certificate and keys, and returns the administrator's token.
fn write_keys(dir: &Path) -> Result<String> {
    let server = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
    let accounts = rcgen::KeyPair::generate()?;
    let token = uuid::Uuid::new_v4().to_string();
    write_private(&dir.join("server.crt"), &server.cert.pem())?;
    write_private(&dir.join("server.key"), &server.signing_key.serialize_pem())?;
    write_private(&dir.join("accounts.pub"), &accounts.public_key_pem())?;
    write_private(&dir.join("accounts.key"), &accounts.serialize_pem())?;
    write_private(&dir.join("tokens.csv"), &format!("{token},admin,admin,system:masters\n"))?;
    Ok(token)
}

fn write_private(path: &Path, text: &str) -> Result<()> {
    let mut file = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    Ok(file.write_all(text.as_bytes())?)
}
