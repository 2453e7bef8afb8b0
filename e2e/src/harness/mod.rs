//! End-to-end tests in a few lines.
//!
//! Tests of one process share a control plane. Each has its own namespaces, simulator, AksCredential and operator.
//! Objects are named `KIND/NAME`, as in `cluster/prod`, `pool/prod-user` or `secret/password`. Methods panic on an
//! error; `Test::api` has the same calls with a `Result`.

mod arm;
mod manifests;
mod waits;

use std::io::Write;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
pub use nix::sys::signal::Signal;
pub use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub use self::arm::summary;
pub use self::manifests::*;
use crate::sandbox::process::{log_tail, read_log};
pub use crate::sandbox::tools::repository;
use crate::sandbox::{ControlPlane, Install, Metrics, Operator, Output, Sandbox};
use crate::sim;

#[derive(Default)]
pub struct Builder {
    flags: Vec<(String, String)>,
    sim: sim::Config,
    plane: Plane,
    extra_namespaces: Vec<String>,
    no_operator: bool,
}

#[derive(Default, PartialEq)]
enum Plane {
    #[default]
    Shared,
    Private,
    Bare,
}

impl Builder {
    /// Sets a flag of the operator, such as `("--max-concurrent-rolls", "1")`.
    pub fn flag(mut self, flag: &str, value: &str) -> Self {
        self.flags.push((flag.to_owned(), value.to_owned()));
        self
    }

    pub fn sim(mut self, configure: impl FnOnce(&mut sim::Config)) -> Self {
        configure(&mut self.sim);
        self
    }

    /// Lifts Azure's request allowance on both sides. Children that are read every second soon use it up.
    pub fn unthrottled(self) -> Self {
        self.sim(|config| config.throttle = false).flag("--rate-limit-factor", "1000")
    }

    /// Also makes and watches the namespace `NAMESPACE-SUFFIX`.
    pub fn extra_namespace(mut self, suffix: &str) -> Self {
        self.extra_namespaces.push(suffix.to_owned());
        self
    }

    /// Leaves the operator for [`Test::start_operator`].
    pub fn no_operator(mut self) -> Self {
        self.no_operator = true;
        self
    }

    /// A control plane of its own, which costs seconds, with the default names and every namespace watched.
    pub fn private(mut self) -> Self {
        self.plane = Plane::Private;
        self
    }

    /// A private control plane with nothing installed and no operator.
    pub fn bare(mut self) -> Self {
        self.plane = Plane::Bare;
        self.no_operator()
    }

    pub async fn start(self) -> Test {
        self.try_start().await.expect("the sandbox starts")
    }

    async fn try_start(self) -> Result<Test> {
        static SHARED: OnceCell<Arc<ControlPlane>> = OnceCell::const_new();
        static STARTED: AtomicUsize = AtomicUsize::new(0);

        let new_plane = async || {
            let plane = ControlPlane::temporary().await?;
            if self.plane != Plane::Bare {
                plane.install_crds().await?;
            }
            anyhow::Ok(Arc::new(plane))
        };
        let name = format!("test-{}", STARTED.fetch_add(1, Ordering::Relaxed));
        let (plane, mut install) = match self.plane {
            Plane::Shared => (SHARED.get_or_try_init(new_plane).await?.clone(), isolated(&name)),
            Plane::Private | Plane::Bare => (new_plane().await?, Install::default()),
        };
        let extra: Vec<_> =
            self.extra_namespaces.iter().map(|suffix| format!("{}-{suffix}", install.namespace)).collect();
        if self.plane == Plane::Shared {
            install.watch_namespaces.extend(extra.clone());
        }

        let dir = plane.dir().join(name);
        let sandbox = Sandbox::new(plane, &dir, install, self.sim).await?;
        for namespace in &extra {
            sandbox.api.create_namespace(namespace).await?;
        }
        if self.plane != Plane::Bare {
            sandbox.grant_access().await?;
        }
        let test = Test { operator: Mutex::default(), running: AtomicBool::new(false), sandbox, flags: self.flags };
        if !self.no_operator {
            test.start_operator().await;
        }
        Ok(test)
    }
}

fn isolated(name: &str) -> Install {
    Install {
        release: name.to_owned(),
        operator_namespace: format!("{name}-system"),
        namespace: name.to_owned(),
        watch_namespaces: vec![name.to_owned()],
        credential: name.to_owned(),
    }
}

/// A [`Sandbox`] with its operator.
///
/// When dropped, it fails the test if a request broke Azure's schema, or the operator panicked or logged its secret.
pub struct Test {
    operator: Mutex<Option<Arc<Operator>>>,
    /// Whether the operator is meant to run.
    running: AtomicBool,
    sandbox: Sandbox,
    flags: Vec<(String, String)>,
}

impl Deref for Test {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Test {
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    pub fn builder() -> Builder {
        Builder::default()
    }

    pub fn namespace(&self) -> &str {
        &self.install.namespace
    }

    /// Applies objects, server-side. An AksCluster that names no credential gets the test's own.
    pub async fn apply(&self, manifests: impl Yaml) {
        self.try_apply(manifests).await.unwrap();
    }

    pub async fn try_apply(&self, manifests: impl Yaml) -> Result<()> {
        for object in self.localized(manifests) {
            self.api.apply(&object).await?;
        }
        Ok(())
    }

    /// The manifests as [`Self::apply`] sends them.
    pub fn localized(&self, manifests: impl Yaml) -> Vec<Value> {
        let mut objects = manifests.documents();
        for object in &mut objects {
            if object["kind"] == "AksCluster" && object["spec"]["credentialRef"].is_null() {
                object["spec"]["credentialRef"] = json!({"name": self.install.credential});
            }
        }
        objects
    }

    /// Applies objects, waits until all are Ready, and clears the simulator's request log.
    pub async fn create(&self, manifests: impl Yaml) {
        self.apply(manifests).await;
        self.all_ready().await;
        self.sim.clear_requests();
    }

    /// A JSON merge patch of the whole object.
    pub async fn patch(&self, object: &str, patch: impl Yaml) {
        self.api.patch(object, &patch.document()).await.unwrap();
    }

    pub async fn patch_spec(&self, object: &str, patch: impl Yaml) {
        self.patch(object, json!({"spec": patch.document()})).await;
    }

    pub async fn patch_properties(&self, object: &str, patch: impl Yaml) {
        self.patch_spec(object, json!({"properties": patch.document()})).await;
    }

    /// Patches the spec of the test's own AksCredential.
    pub async fn patch_credential(&self, patch: impl Yaml) {
        self.patch_spec(&format!("credential/{}", self.install.credential), patch).await;
    }

    pub async fn get(&self, object: &str) -> Value {
        self.api.get(object).await.unwrap().unwrap_or_else(|| panic!("{object} does not exist"))
    }

    pub async fn status(&self, object: &str) -> Value {
        self.get(object).await["status"].take()
    }

    /// Asks for the deletion; [`Self::gone`] waits for it.
    pub async fn delete(&self, object: &str) {
        self.api.delete(object).await.unwrap();
    }

    /// Deletes the object, and waits until it is gone.
    pub async fn remove(&self, object: &str) {
        self.delete(object).await;
        self.gone(object).await;
    }

    /// Waits for the object's approval token, sets it as the annotation, and returns it.
    pub async fn approve(&self, object: &str) -> String {
        let token = self.approval_token(object).await;
        self.approve_with(object, &token).await;
        token
    }

    pub async fn approve_with(&self, object: &str, token: &str) {
        self.patch(object, json!({"metadata": {"annotations": {"aks-operator.io/approve": token}}})).await;
    }

    /// Removes the status of every object in the namespace, as a restore from Git would.
    pub async fn wipe_status(&self) {
        for object in self.api.aks_objects().await.unwrap() {
            self.api.patch_status(&object.reference(), &Value::Null).await.unwrap();
        }
    }

    /// The Events about an object so far, each with `type`, `reason` and `message`.
    pub async fn events(&self, object: &str) -> Vec<Value> {
        let (api, name) = self.api.locate(object).unwrap();
        let mut events = self.api.list("Event").await.unwrap();
        events.retain(|event| {
            let about = &event["involvedObject"];
            let same_kind = |kind: kube::Api<_>| kind.resource_url() == api.resource_url();
            about["name"] == name && self.api.kind(text(&about["kind"])).is_ok_and(same_kind)
        });
        events.sort_by(|a, b| text(&a["eventTime"]).cmp(text(&b["eventTime"])));
        events
    }

    pub fn operator(&self) -> Arc<Operator> {
        self.operator.lock().unwrap().clone().expect("the operator has been started")
    }

    /// Starts the operator, after killing it if it runs. The old Lease is removed, so it leads at once.
    pub async fn start_operator(&self) {
        let earlier = self.operator.lock().unwrap().clone();
        if let Some(operator) = earlier {
            self.kill_operator();
            for lease in self.operator_api().list("Lease").await.unwrap() {
                self.operator_api().delete(&lease.reference()).await.unwrap();
            }
            operator.respawn().unwrap();
            operator.wait_until_ready().await.unwrap();
        } else {
            let flags: Vec<_> = self.flags.iter().map(|(flag, value)| (flag.as_str(), value.as_str())).collect();
            let operator = self.spawn_operator(&flags).await.unwrap();
            *self.operator.lock().unwrap() = Some(Arc::new(operator));
        }
        self.running.store(true, Ordering::Relaxed);
    }

    /// SIGKILL.
    pub fn kill_operator(&self) {
        self.running.store(false, Ordering::Relaxed);
        self.operator().kill();
    }

    /// SIGTERM, and a wait for the end.
    pub async fn stop_operator(&self) -> ExitStatus {
        self.running.store(false, Ordering::Relaxed);
        self.operator().stop().await.unwrap()
    }

    /// How the operator ended, if it was meant to run.
    fn crash(&self) -> Option<ExitStatus> {
        self.running.load(Ordering::Relaxed).then(|| self.operator().exit_status()).flatten()
    }

    /// The operator's log so far, across restarts: those lines that are JSON.
    pub fn logs(&self) -> Vec<Value> {
        self.operator().log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub async fn metrics(&self) -> Metrics {
        self.operator().metrics().await.unwrap()
    }

    /// Runs `aks-operator ARGS` in the test's folder, with access to the simulator and the API server.
    pub async fn cli(&self, args: &[&str]) -> Output {
        let mut command = self.cli_command().unwrap();
        command.args(args);
        Output::of(command, "").await.unwrap()
    }

    /// Runs a program, such as kubectl or helm, as the administrator in the test's namespace and folder.
    pub async fn run(&self, program: &str, args: &[&str]) -> Output {
        let mut command = self.command(program).unwrap();
        command.args(args);
        Output::of(command, "").await.unwrap()
    }

    /// Writes manifests, as they are, to a file in the test's folder.
    pub fn file(&self, name: &str, manifests: impl Yaml) -> PathBuf {
        let documents: Vec<_> = manifests.documents().iter().map(|document| format!("{document:#}\n")).collect();
        let path = self.path(name);
        // kubectl takes a file that starts with a brace for JSON, which has no separators.
        let start = if documents.len() > 1 { "---\n" } else { "" };
        std::fs::write(&path, format!("{start}{}", documents.join("---\n"))).unwrap();
        path
    }
}

impl Drop for Test {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- writes to ARM: {:?}\n--- the last requests:", self.writes());
            let requests = self.sim.requests();
            for request in &requests[requests.len().saturating_sub(15)..] {
                eprintln!("{} {} -> {}", request.method, request.path(), request.status);
            }
            self.operator_logs().iter().for_each(|log| eprintln!("--- {}", log_tail(log, 15)));
            return;
        }
        assert_eq!(self.sim.schema_violations(), [""; 0], "requests broke Azure's schema");
        let log: String = self.operator_logs().iter().map(|log| read_log(log)).collect();
        assert!(!log.contains("panicked at"), "the operator panicked:\n{log}");
        assert!(!log.contains(sim::CLIENT_SECRET), "the operator logged its client secret");
    }
}

#[track_caller]
pub fn assert_says(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "no {part:?} in:\n{message}");
    }
}

/// Writes past the test runner, which hides the output of a passing test.
pub fn tell(text: &str) {
    writeln!(std::io::stderr(), "{text}").expect("standard error is open");
}

/// Says that a test cannot run here.
pub fn skip(why: &str) {
    tell(&format!("SKIPPED {}: {why}", std::thread::current().name().unwrap_or_default()));
}
