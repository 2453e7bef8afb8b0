//! Kubernetes versions as AKS takes them: a patch, or a minor that any of its patches meets.

use std::fmt;

use serde_json::Value;

use crate::json::Json;

/// Where a cluster and a pool show the version that was last asked for, and the one that runs.
pub const PATHS: [(&str, &str); 2] = [
    ("properties.kubernetesVersion", "properties.currentKubernetesVersion"),
    ("properties.orchestratorVersion", "properties.currentOrchestratorVersion"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    major: u64,
    pub minor: u64,
    pub patch: Option<u64>,
}

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let plain = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        let parsed = semver::Comparator::parse(text).ok().filter(|_| plain)?;
        let version = Self { major: parsed.major, minor: parsed.minor?, patch: parsed.patch };
        (version.major == 1 && version.minor < 1000).then_some(version)
    }

    pub fn of(body: &Value, path: &str) -> Option<Self> {
        Self::parse(body.text(path)?)
    }

    /// What the control plane runs. `kubernetesVersion` only echoes the last request, even one that was ignored.
    pub fn of_cluster(cluster: &Value) -> Option<Self> {
        Self::running(cluster, PATHS[0])
    }

    pub fn of_pool(pool: &Value) -> Option<Self> {
        Self::running(pool, PATHS[1])
    }

    fn running(body: &Value, (asked, running): (&str, &str)) -> Option<Self> {
        Self::of(body, running).or_else(|| Self::of(body, asked))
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
            let tail: String =
                (0..rng.usize(0..6)).filter_map(|_| rng.choice(*b"0139..x*- v")).map(char::from).collect();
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
