//! When two values mean the same.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use super::{Absent, Field, Type};
use crate::json;

/// How a field's values compare. For a list or a map it applies to each value, and a list's order does not count.
#[derive(Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Compare {
    Exact,
    /// In any letter case.
    Fold,
    /// `West Europe` is `westeurope`.
    Location,
    /// Azure renamed `Paid` to `Standard` and `Basic` to `Base`.
    Sku,
    /// The comment and white space do not count.
    Ssh,
    /// As instants.
    Time,
    /// A bare address is a range of one.
    Cidr,
    /// Ranges whose order counts.
    Ordered,
    /// White space does not count.
    Base64,
    /// Left to the upgrade planner, which knows the running version.
    Version,
    /// Entries of ours beside those of others; keys in any case.
    Tags,
    /// Entries of ours beside those of others.
    Labels,
    /// Entries of ours beside those of others, known by key and effect.
    Taints,
    /// An addon's settings: keys, resource ids and booleans in any case.
    Config,
    /// Azure may add what the cluster itself must reach.
    Proxy,
    /// A map whose keys are resource ids and whose values are Azure's.
    Ids,
    /// A list of objects that these members identify.
    #[strum(disabled)]
    Keyed(Vec<&'static str>),
}

impl Compare {
    /// Whether an entry is removed once the spec no longer declares it.
    pub fn is_remembered(&self) -> bool {
        matches!(self, Self::Tags | Self::Labels | Self::Taints)
    }

    pub fn same_scalar(&self, a: &Value, b: &Value) -> bool {
        match (a, b) {
            (Value::String(a), Value::String(b)) => self.same_text(a, b),
            // Spot prices have five decimals, and pass through a 32-bit float in Azure.
            (Value::Number(a), Value::Number(b)) => {
                a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| (a - b).abs() < 5e-6)
            }
            _ => a == b,
        }
    }

    pub fn same_text(&self, a: &str, b: &str) -> bool {
        match self {
            Self::Fold => json::same_word(a, b),
            _ => a == b || self.meaning(a) == self.meaning(b),
        }
    }

    /// Whether a live list may hold `item` although the declared one does not.
    pub fn tolerates(&self, item: &Value) -> bool {
        const REACHED: [&str; 5] = ["localhost", "127.0.0.1", "168.63.129.16", "169.254.169.254", "konnectivity"];
        *self == Self::Proxy
            && item.as_str().is_some_and(|host| REACHED.contains(&host) || host.ends_with(".azmk8s.io"))
    }

    fn meaning(&self, text: &str) -> String {
        let folded = || text.to_lowercase();
        match self {
            Self::Fold | Self::Proxy | Self::Ids => folded(),
            Self::Location => folded().split_whitespace().collect(),
            Self::Sku => folded().replace("paid", "standard").replace("basic", "base"),
            // Azure takes keys in a BEGIN and END frame too, whose first words are always the same.
            Self::Ssh if text.trim_start().starts_with('-') => text.split_whitespace().collect(),
            Self::Ssh => text.split_whitespace().take(2).collect::<Vec<_>>().join(" "),
            Self::Time => text.parse::<jiff::Timestamp>().map_or_else(|_| folded(), |instant| instant.to_string()),
            Self::Cidr | Self::Ordered => range(text).map_or_else(folded, |range| range.to_string()),
            Self::Base64 => text.split_whitespace().collect(),
            Self::Config => Some(folded())
                .filter(|folded| folded.starts_with("/subscriptions/") || folded == "true" || folded == "false")
                .unwrap_or_else(|| text.into()),
            // `key:Effect` and `key=:Effect` are one taint.
            Self::Taints => text.trim().replace("=:", ":"),
            Self::Exact | Self::Version | Self::Tags | Self::Labels | Self::Keyed(_) => text.into(),
        }
    }
}

impl Field {
    /// The value that holds when Azure reports `live`.
    pub fn effective<'a>(&'a self, live: &'a Value) -> &'a Value {
        match &self.absent {
            Absent::Is(default) if live.is_null() || live == "" => default,
            _ => live,
        }
    }

    /// Whether `declared` leaves the choice to Azure.
    pub fn declares_nothing(&self, declared: &Value) -> bool {
        match self.absent {
            Absent::Chosen => json::is_blank(declared) && !declared.is_boolean(),
            Absent::Is(_) => declared == "",
            Absent::Blank | Absent::Unset => declared == "" && matches!(self.value_type, Type::Enum(_)),
        }
    }
}

/// A CIDR range, or a bare address as a range of one.
pub fn range(text: &str) -> Option<IpNet> {
    text.trim().parse().ok().or_else(|| text.trim().parse::<IpAddr>().ok().map(IpNet::from))
}

/// `key:Effect`, of which a node has at most one taint.
pub fn taint_key(taint: &str) -> String {
    let (pair, effect) = taint.trim().rsplit_once(':').unwrap_or((taint, ""));
    format!("{}:{effect}", pair.split_once('=').map_or(pair, |(key, _)| key))
}
