//! Scores the simulator's settled bodies against Azure's.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

/// Fields whose values Azure makes up, or a recorder masks. Only their presence is compared.
const GENERATED: &[&str] = &[
    "eTag",
    "etag",
    "clientId",
    "objectId",
    "principalId",
    "tenantId",
    "tenantID",
    "resourceUID",
    "fqdn",
    "privateFQDN",
    "azurePortalFQDN",
    "issuerURL",
    "nodeImageVersion",
    "effectiveOutboundIPs",
    "effectiveNoProxy",
    "systemData",
];

/// Lists that Azure returns now in one order and now in another.
const UNORDERED: [&str; 3] = ["/agentPoolProfiles", "/availabilityZones", "/virtualMachineNodesStatus"];

#[derive(Default)]
pub struct Score {
    hits: usize,
    pub all: usize,
    /// For each field that missed: how often, and an example.
    misses: BTreeMap<String, (usize, String)>,
}

impl Score {
    pub fn note(&mut self, hit: bool, field: &str, example: impl FnOnce() -> String) {
        self.all += 1;
        self.hits += usize::from(hit);
        if !hit {
            let without_indices = field.replace(|c: char| c.is_ascii_digit(), "");
            self.misses.entry(without_indices).or_insert_with(|| (0, example())).0 += 1;
        }
    }

    pub fn missed(&self) -> Vec<(&str, usize)> {
        self.misses.iter().map(|(field, (count, _))| (field.as_str(), *count)).collect()
    }

    pub fn percent(&self) -> f64 {
        100.0 * self.hits as f64 / self.all as f64
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{} of {} ({:.1}%)", self.hits, self.all, self.percent())?;
        let mut misses: Vec<_> = self.misses.iter().collect();
        misses.sort_by_key(|(_, (count, _))| std::cmp::Reverse(count));
        misses
            .iter()
            .take(40)
            .try_for_each(|(field, (count, example))| writeln!(f, "  {count:4} {field}  {example:.260}"))
    }
}

#[derive(Default)]
pub struct Tally {
    pub answers: Score,
    pub requested: Score,
    pub returned: Score,
    equal: Score,
    real: Score,
}

impl Tally {
    pub fn add_bodies(&mut self, name: &str, sent: &Value, real: &Value, simulated: &Value) {
        let [sent, real, simulated] = [sent, real, simulated].map(leaves);
        let agree = |path: &String| match (real.get(path), simulated.get(path)) {
            (Some(_), Some(_)) if path.split('/').any(|key| GENERATED.contains(&key)) => true,
            (Some(Value::Number(real)), Some(Value::Number(simulated))) => real.as_f64() == simulated.as_f64(),
            (real, simulated) => real == simulated,
        };
        let example = |path: &String| {
            let [sent, real, simulated] =
                [&sent, &real, &simulated].map(|body| body.get(path).unwrap_or(&&Value::Null));
            format!("{name}: sent {sent}, Azure {real}, simulator {simulated}")
        };
        // An empty string or a disk size of zero asks Azure to choose.
        let sets =
            |(path, value): &(&String, &&Value)| **value != "" && !(path.ends_with("/osDiskSizeGB") && **value == 0);
        for (path, _) in sent.iter().filter(sets) {
            self.requested.note(agree(path), path, || example(path));
        }
        for path in real.keys() {
            self.returned.note(simulated.contains_key(path), path, || example(path));
            if simulated.contains_key(path) {
                self.equal.note(agree(path), path, || example(path));
            }
        }
        for path in simulated.keys() {
            self.real.note(real.contains_key(path), path, || example(path));
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "* same status and async headers: {}", self.answers)?;
        write!(f, "* fields that the request set, same outcome: {}", self.requested)?;
        write!(f, "* Azure's fields that the simulator returns: {}", self.returned)?;
        write!(f, "* of those, with the same value: {}", self.equal)?;
        write!(f, "* the simulator's fields that Azure returned: {}", self.real)
    }
}

/// Every string, number and boolean, by path.
fn leaves(body: &Value) -> BTreeMap<String, &Value> {
    let (mut found, mut open) = (BTreeMap::new(), vec![(String::new(), body)]);
    while let Some((path, value)) = open.pop() {
        match value {
            Value::Null => {}
            Value::Object(members) => {
                open.extend(members.iter().map(|(key, member)| (format!("{path}/{key}"), member)))
            }
            Value::Array(items) => {
                let mut items: Vec<_> = items.iter().collect();
                if UNORDERED.iter().any(|list| path.ends_with(list)) {
                    items.sort_by_key(|item| item.as_str().or(item["name"].as_str()).or(item["size"].as_str()));
                }
                open.extend(items.into_iter().enumerate().map(|(index, item)| (format!("{path}/{index}"), item)));
            }
            _ => drop(found.insert(path, value)),
        }
    }
    found
}
