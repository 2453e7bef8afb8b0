//! `validate`: manifests alone, with no network.

use anyhow::{Result, ensure};

use super::{
    manifests::{Manifests, Sources},
    terminal::{self, counted},
};

pub fn run(sources: &Sources) -> Result<()> {
    let Manifests { objects, credentials, errors, .. } = Manifests::load(&sources.files, &sources.namespace)?;
    objects.iter().flat_map(|object| &object.warnings).for_each(terminal::warn);
    let errors: Vec<_> = errors.iter().chain(objects.iter().flat_map(|object| &object.errors)).collect();
    terminal::fail_on(&errors)?;
    let count = objects.len() + credentials;
    ensure!(count > 0, "the manifests hold no object of {}", crate::api::GROUP);
    terminal::print(&format!("Valid: {}.\n", counted(count, "object")))
}
