//! Finds the programs that the sandbox and the checks run: on PATH, or else pinned builds from conda-forge.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};

/// Each conda-forge package, with the programs that we take from it.
const PACKAGES: &[(&str, &[&str])] = &[
    ("etcd=3.4.16", &["etcd"]),
    ("kubernetes-server=1.34.3", &["kube-apiserver", "kube-controller-manager"]),
    ("kubernetes-client=1.34.3", &["kubectl"]),
    ("kubernetes-helm=4.2.0", &["helm"]),
    ("actionlint=1.7.12", &["actionlint"]),
    ("cargo-deny=0.19.0", &["cargo-deny"]),
    ("flux=2.8.8", &["flux"]),
    ("lua=5.1.5", &["lua"]),
    ("shellcheck=0.11.0", &["shellcheck"]),
];

/// The path of `program`, which is installed first if need be.
pub fn find(program: &str) -> Result<PathBuf> {
    if let Some(path) = on_path(program) {
        return Ok(path);
    }
    let Some((package, _)) = PACKAGES.iter().find(|(_, programs)| programs.contains(&program)) else {
        bail!("{program} is not on PATH");
    };
    Ok(install(package)?.join("bin").join(program))
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(program)).find(|path| path.is_file())
}

/// The operator under test: `AKS_OPERATOR_BIN`, or else the one that cargo built beside this executable.
pub fn operator() -> Result<PathBuf> {
    if let Some(path) = env::var_os("AKS_OPERATOR_BIN") {
        return fs::canonicalize(&path).with_context(|| format!("AKS_OPERATOR_BIN is {path:?}"));
    }
    // Tests run from target/PROFILE/deps, binaries from target/PROFILE.
    let this = env::current_exe()?;
    let built = this.ancestors().skip(1).take(2).map(|dir| dir.join("aks-operator")).find(|path| path.is_file());
    built.context("the aks-operator binary is missing: run `cargo build`, or set AKS_OPERATOR_BIN")
}

/// A file or folder of this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// A pinned package's folder in the cache, which `build` fills the first time.
pub fn cached(package: &str, build: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.context("neither XDG_CACHE_HOME nor HOME is set")?.join("aks-operator");
    let prefix = cache.join(package.replace('=', "-"));
    let complete = prefix.join(".complete");
    if complete.exists() {
        return Ok(prefix);
    }

    // A prefix cannot be moved, so it is built in place, under a lock, and marked when whole.
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    if complete.exists() {
        return Ok(prefix);
    }
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    eprintln!("Installing {package} into {}", prefix.display());
    build(&prefix)?;
    File::create(complete)?;
    Ok(prefix)
}

/// The prefix of a pinned package from conda-forge.
pub fn install(package: &str) -> Result<PathBuf> {
    cached(package, |prefix| {
        let Some(installer) = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path) else {
            bail!(
                "{package} is missing. Install micromamba, mamba or conda, and it will be fetched into {}. Or put the \
                 programs on PATH yourself: the sandbox needs etcd, kube-apiserver, kube-controller-manager, kubectl and \
                 Helm 4.",
                prefix.display()
            );
        };
        let status = Command::new(&installer)
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge", "--prefix"])
            .arg(prefix)
            .arg(package)
            .stdout(io::stderr())
            .status()?;
        ensure!(status.success(), "{} could not install {package}", installer.display());
        Ok(())
    })
}
