//! Runs the binary in a folder of its own, with no way to reach Azure or Kubernetes.

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000000";

pub struct Folder(pub TempDir);

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_aks-operator"));
        // With no `az` on the PATH there is no token, and so no request.
        command.args(line.split_whitespace()).current_dir(self.0.path()).env_clear().env("PATH", self.0.path());
        command.env("AKS_OPERATOR_ARM_URL", "https://127.0.0.1:1").env("AZURE_AUTHORITY_HOST", "https://127.0.0.1:1");
        command
    }

    pub fn run(&self, line: &str) -> Output {
        self.pipe("", line)
    }

    pub fn pipe(&self, input: &str, line: &str) -> Output {
        Output::of(&mut self.command(line), input)
    }
}

impl Output {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A command may end without reading.
        _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(all.contains(words), "no {words:?} in:\n{all}");
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(!all.contains(words), "{words:?} in:\n{all}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }

    /// The object `name` of a plan.
    #[track_caller]
    pub fn object(&self, name: &str) -> Value {
        self.json()["objects"].as_array().unwrap().iter().find(|object| object["name"] == name).unwrap().clone()
    }

    pub fn documents(&self) -> Vec<Value> {
        serde_saphyr::read(&mut self.stdout.as_bytes()).map(Result::unwrap).collect()
    }
}

pub fn cluster_id(group: &str, name: &str) -> String {
    format!(
        "/subscriptions/{SUBSCRIPTION}/resourceGroups/{group}/providers/Microsoft.ContainerService/managedClusters/{name}"
    )
}

pub const LIVE: &str = include_str!("fixtures/cluster.json");
/// What `import` prints for [`LIVE`].
pub const MANIFESTS: &str = include_str!("fixtures/cluster.yaml");

pub fn live() -> Value {
    serde_json::from_str(LIVE).unwrap()
}

/// [`LIVE`] under another name.
pub fn live_named(group: &str, name: &str) -> Value {
    let mut live = live();
    live["id"] = json!(cluster_id(group, name));
    live["name"] = json!(name);
    live
}

/// [`MANIFESTS`] with one piece of text replaced.
#[track_caller]
pub fn edited(old: &str, new: &str) -> String {
    assert!(MANIFESTS.contains(old), "{old}");
    MANIFESTS.replacen(old, new, 1)
}

/// Plans `manifests`, as m.yaml, against [`LIVE`], with [`MANIFESTS`] at hand as base.yaml.
pub fn plan(manifests: impl AsRef<[u8]>, flags: &str) -> Output {
    let folder = Folder::new();
    folder.write("m.yaml", manifests).write("base.yaml", MANIFESTS).write("live.json", LIVE);
    folder.run(&format!("plan -f m.yaml --live live.json {flags}"))
}
