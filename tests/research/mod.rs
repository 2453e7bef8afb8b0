//! Recordings of Azure and other public files, which may lie beside the repository but are no part of it.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

/// Writes past the test runner, which hides the output of a passing test.
pub fn tell(text: &str) {
    writeln!(std::io::stderr(), "{text}").ok();
}

/// A file or folder. If it is not there, says that the test is skipped.
pub fn find(path: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(path);
    if !path.exists() {
        tell(&format!("SKIPPED {}: there is no {}", std::thread::current().name().unwrap(), path.display()));
    }
    path.exists().then_some(path)
}

/// The name and text of each recording in a folder, in order.
pub fn recordings(folder: &Path) -> Vec<(String, String)> {
    let paths = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let read = |path: PathBuf| (path.file_stem().unwrap().display().to_string(), fs::read_to_string(path).unwrap());
    let mut all: Vec<_> = paths.filter(|path| !path.ends_with("INDEX.json")).map(read).collect();
    assert!(!all.is_empty(), "{} is empty", folder.display());
    all.sort();
    all
}
