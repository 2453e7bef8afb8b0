//! What has been measured, by name and by the fleet's size.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::usage;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Figure {
    pub value: f64,
    /// The machine's load average when it was taken.
    pub load: f64,
}

pub type ByName = BTreeMap<String, BTreeMap<usize, Figure>>;

/// They live in a file, so that a run that fails loses none, and a run of one row can add to those of another.
pub struct Figures(pub PathBuf);

impl Figures {
    pub fn read(&self) -> Result<ByName> {
        if !self.0.exists() {
            return Ok(ByName::new());
        }
        serde_json::from_slice(&fs::read(&self.0)?).with_context(|| format!("reading {}", self.0.display()))
    }

    pub fn note(&self, name: &str, size: usize, value: f64) -> Result<()> {
        let load = usage::load()?;
        eprintln!("{size:>5} clusters  {name} = {value:.3}  (load {load})");
        let mut all = self.read()?;
        all.entry(name.into()).or_default().insert(size, Figure { value, load });
        Ok(fs::write(&self.0, serde_json::to_string_pretty(&all)?)?)
    }
}

/// By nearest rank, so that it is a value that was seen.
pub fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent).div_ceil(100) - 1]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_value_of_its_nearest_rank() {
        assert_eq!(percentile((1..=200).rev().map(f64::from), 99), 198.0);
        assert_eq!(percentile((1..=10).map(f64::from), 99), 10.0);
        assert_eq!(median([9.0, 1.0, 2.0]), 2.0);
    }
}
