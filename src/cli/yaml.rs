//! YAML documents that remember their lines.

use std::fmt;

use anyhow::{Result, anyhow};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Spanned};

use super::input::MOST_BYTES;

const MOST_DEPTH: usize = 100;
/// In one document, which may be a List of a whole fleet.
const MOST_NODES: usize = 10_000_000;
/// What the aliases of one document may expand to.
const MOST_ALIASED: usize = 100_000;

pub enum Yaml {
    Scalar(Value),
    List(Vec<Entry>),
    Map(Vec<Entry>),
}

/// A member of a map, or an item of a list with an empty key.
pub struct Entry {
    key: String,
    line: u64,
    pub value: Yaml,
}

/// Hands `each` the documents of `text` one at a time, so that a long stream is never held whole.
pub fn documents(name: &str, text: &str, mut each: impl FnMut(&Yaml)) -> Result<()> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MOST_DEPTH,
            max_nodes: MOST_NODES,
            max_events: 2 * MOST_NODES,
            max_total_scalar_bytes: MOST_BYTES,
            max_recorded_anchor_events: MOST_ALIASED,
            max_documents: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_ALIASED },
        // Other kinds must not fail the stream, so `to_json` finds repeated keys, in ours alone.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        null_as_string: true,
        // As kubectl reads them.
        legacy_octal_numbers: true,
        emit_comments: false,
        // The stream may hold Secrets.
        with_snippet: false,
    };
    for document in serde_saphyr::read_with_options(&mut text.as_bytes(), options) {
        each(&document.map_err(|error| {
            let line = error.location().map(|at| format!(":{}", at.line())).unwrap_or_default();
            anyhow!("{name}{line}: {}", describe(&error, text))
        })?);
    }
    Ok(())
}

fn describe(error: &serde_saphyr::Error, text: &str) -> String {
    use serde_saphyr::{Error::Budget, budget::BudgetBreach};
    let line = error.location().map_or(0, |at| at.line() as usize);
    let mut nearby = text.lines().take(line + 1).skip(line.saturating_sub(2));
    match error {
        Budget { breach: BudgetBreach::Depth { .. }, .. } => format!("is nested more than {MOST_DEPTH} deep"),
        _ if nearby.any(|line| line.contains('\u{a0}')) => {
            "is not YAML, and there is a no-break space on or beside this line; make it a plain one".into()
        }
        _ => error.render_with_formatter(&serde_saphyr::UserMessageFormatter),
    }
}

impl Yaml {
    pub fn get(&self, key: &str) -> Option<&Yaml> {
        let Self::Map(entries) = self else { return None };
        entries.iter().rfind(|entry| entry.key == key).map(|entry| &entry.value)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        let Self::Scalar(value) = self.get(key)? else { return None };
        value.as_str()
    }

    /// As JSON without nulls, which kubectl drops. `repeated` gains the line and name of each key given twice.
    pub fn to_json<'a>(&'a self, repeated: &mut Vec<(u64, &'a str)>) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::List(items) => items.iter().map(|item| item.value.to_json(repeated)).collect(),
            Self::Map(entries) => {
                let mut map = Map::new();
                for Entry { key, line, value } in entries {
                    if map.insert(key.clone(), value.to_json(repeated)).is_some() {
                        repeated.push((*line, key));
                    }
                }
                map.retain(|_, value| !value.is_null());
                map.into()
            }
        }
    }

    pub fn first_line(&self) -> u64 {
        match self {
            Self::Map(entries) | Self::List(entries) => entries.first().map_or(1, |entry| entry.line),
            Self::Scalar(_) => 1,
        }
    }

    /// The line of the deepest part of the path that `message` begins with, as in `spec.zones[1]: is wrong`.
    pub fn line_of(&self, message: &str) -> Option<u64> {
        let (entry, rest) = match self {
            Self::Scalar(_) => return None,
            Self::List(items) => {
                let (index, rest) = message.strip_prefix('[')?.split_once(']')?;
                (items.get(index.parse::<usize>().ok()?)?, rest)
            }
            Self::Map(entries) => {
                let message = message.strip_prefix('.').unwrap_or(message);
                // A key may hold dots of its own, so the longest that fits is the one meant.
                let fits = entries.iter().filter_map(|entry| {
                    let (key, rest) = message.split_at_checked(entry.key.len())?;
                    let ends = rest.starts_with(['.', '[', ':', ' ']);
                    (ends && key.eq_ignore_ascii_case(&entry.key)).then_some((entry, rest, key == entry.key))
                });
                fits.max_by_key(|(entry, _, exact)| (entry.key.len(), *exact)).map(|(entry, rest, _)| (entry, rest))?
            }
        };
        entry.value.line_of(rest).or(Some(entry.line))
    }
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyNode)
    }
}

struct AnyNode;

macro_rules! scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Yaml, E> {
            Ok(Yaml::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for AnyNode {
    type Value = Yaml;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_str(&str), visit_string(String));

    /// kubectl sends 3.0 as 3, and the approval token is made from what the operator sees.
    fn visit_f64<E>(self, number: f64) -> Result<Yaml, E> {
        let whole = number as i32;
        Ok(Yaml::Scalar(if f64::from(whole) == number { whole.into() } else { number.into() }))
    }

    fn visit_unit<E>(self) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Yaml, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element::<Spanned<Yaml>>()? {
            items.push(Entry { key: String::new(), line: item.referenced.line(), value: item.value });
        }
        Ok(Yaml::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Yaml, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Yaml>()? {
            entries.push(Entry { line: key.defined.line(), key: key.value, value });
        }
        Ok(Yaml::Map(entries))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(rng: &mut fastrand::Rng, depth: usize) -> Value {
        const WORDS: [&str; 14] =
            ["a", "a.b", "A", "1.30", "010", "yes", "null", "", "é: #", "- x", "a\nb\n", " a", "<<", "12:30"];
        let word = |rng: &mut fastrand::Rng| WORDS[rng.usize(..WORDS.len())];
        match rng.u8(if depth == 0 { 0..4 } else { 0..8 }) {
            0 => rng.bool().into(),
            1 => rng.i32(..).into(),
            2 | 3 => word(rng).into(),
            4 => (0..rng.usize(..3)).map(|_| random(rng, depth - 1)).collect::<Vec<_>>().into(),
            _ => (0..rng.usize(..4)).map(|_| (word(rng), random(rng, depth - 1))).collect(),
        }
    }

    #[test]
    fn reads_back_what_import_writes_and_survives_any_damage_to_it() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..1000 {
            let value = serde_json::json!({"spec": random(&mut rng, 4)});
            let text = crate::cli::import::to_yaml(&value).unwrap();
            let mut read = Vec::new();
            documents("test", &text, |document| read.push(document.to_json(&mut Vec::new()))).unwrap();
            assert_eq!(read, [value], "{text}");

            let mut damaged: Vec<_> = text.chars().collect();
            damaged.insert(rng.usize(..damaged.len()), rng.choice(Vec::from_iter("\t\n:[{&*'\"|é".chars())).unwrap());
            let damaged = String::from_iter(damaged);
            let outcome = documents("test", &damaged, |document| {
                let line = document.line_of("spec.a.b[0].é: x");
                assert!(line.is_none_or(|line| line as usize <= damaged.lines().count()), "{damaged}");
            });
            assert!(outcome.is_ok() || outcome.is_err_and(|error| error.to_string().starts_with("test")));
        }
    }
}
