//! Kubernetes versions as AKS takes them: a patch, or a minor that any of its patches meets.

use std::fmt;

use serde_json::Value;

use crate::json::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    major: u64,
    pub minor: u64,
    pub patch: Option<u64>,
}

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let parsed = semver::Comparator::parse(&format!("={text}")).ok()?;
        let version = Self { major: parsed.major, minor: parsed.minor?, patch: parsed.patch };
        (version.major == 1 && version.minor < 1000 && version.to_string() == text).then_some(version)
    }

    pub fn of(body: &Value, path: &str) -> Option<Self> {
        Self::parse(body.text(path)?)
    }

    /// What the control plane runs. `kubernetesVersion` only echoes the last request, even one that was ignored.
    pub fn of_cluster(cluster: &Value) -> Option<Self> {
        Self::of(cluster, "properties.currentKubernetesVersion").or(Self::of(cluster, "properties.kubernetesVersion"))
    }

    pub fn of_pool(pool: &Value) -> Option<Self> {
        Self::of(pool, "properties.currentOrchestratorVersion").or(Self::of(pool, "properties.orchestratorVersion"))
    }

    pub fn alias(self) -> Self {
        Self { patch: None, ..self }
    }

    pub fn next_minor(self) -> Self {
        Self { minor: self.minor + 1, ..self.alias() }
    }

    /// Whether this is certainly newer than `other`. A minor is neither above nor below its own patches.
    pub fn is_above(self, other: Self) -> bool {
        self.minor > other.minor || self.minor == other.minor && self.patch.zip(other.patch).is_some_and(|(a, b)| a > b)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_versions_parse_and_they_print_as_written() {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut parsed = 0;
        for _ in 0..20_000 {
            let tail: String = (0..rng.usize(0..6)).filter_map(|_| rng.choice("0139..x*- v".chars())).collect();
            let text = format!("1.{tail}");
            let plain = |part: &str| part.parse::<u64>().is_ok_and(|number| number.to_string() == part);
            let parts: Vec<_> = tail.split('.').collect();
            let expected = parts.len() <= 2 && parts.iter().all(|part| plain(part)) && parts[0].len() < 4;
            assert_eq!(Version::parse(&text).map(|version| version.to_string()), expected.then_some(text));
            parsed += usize::from(expected);
        }
        assert!(parsed > 1000);
    }
}
