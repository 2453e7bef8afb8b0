//! Files, folders and standard input, as text.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

/// What `az aks list` prints for 5,000 clusters is under half of this.
pub const MOST_BYTES: usize = 256 << 20;

/// Hands `each` the name and text of every input. `-` is standard input, and a folder is searched for `extensions`.
pub fn read(paths: &[PathBuf], extensions: &[&str], mut each: impl FnMut(&str, &str) -> Result<()>) -> Result<()> {
    let mut read = |name: &str, bytes: Result<Vec<u8>>| {
        let bytes = bytes.with_context(|| name.to_owned())?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!malformed && !text.contains('\0'), "{name}: is not text; save it as UTF-8");
        each(name, &text)
    };
    for path in paths {
        if is_stdin(path) {
            read("<stdin>", limited(io::stdin()))?;
        } else if path.is_dir() {
            for file in files_in(path, extensions)? {
                read(&file.display().to_string(), contents(&file))?;
            }
        } else {
            read(&path.display().to_string(), contents(path))?;
        }
    }
    Ok(())
}

pub fn is_stdin(path: &Path) -> bool {
    path == "-"
}

fn files_in(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible) {
        let entry = entry?;
        let extension = entry.path().extension().unwrap_or_default();
        if entry.file_type().is_file() && extensions.iter().any(|wanted| extension.eq_ignore_ascii_case(wanted)) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

fn contents(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    check_size(file.metadata()?.len())?;
    limited(file)
}

fn limited(source: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64).map(|()| bytes)
}

fn check_size(bytes: u64) -> Result<()> {
    ensure!(bytes <= MOST_BYTES as u64, "is larger than {} MiB; split it into several files", MOST_BYTES >> 20);
    Ok(())
}
