//! Reading and editing ARM bodies, which stay JSON so that fields unknown to this release survive.

use serde_json::{Map, Value};

/// Access by dotted path. Keys ignore case, as ARM's do, and an edit keeps the spelling that it finds.
pub trait Json {
    /// The value at `path`, or null.
    fn at(&self, path: &str) -> &Value;
    fn at_mut(&mut self, path: &str) -> Option<&mut Value>;
    /// Sets `path`, making the objects above it.
    fn set(&mut self, path: &str, value: impl Into<Value>);
    fn unset(&mut self, path: &str) -> Option<Value>;

    fn has(&self, path: &str) -> bool {
        !self.at(path).is_null()
    }

    /// The string at `path`, unless it is empty.
    fn text(&self, path: &str) -> Option<&str> {
        self.at(path).as_str().filter(|text| !text.is_empty())
    }

    /// Whether the string at `path` is `word`, in any case.
    fn is(&self, path: &str, word: &str) -> bool {
        self.text(path).is_some_and(|text| text.eq_ignore_ascii_case(word))
    }

    fn flag(&self, path: &str) -> bool {
        self.at(path) == true
    }

    fn count(&self, path: &str) -> Option<u64> {
        self.at(path).as_u64()
    }

    fn items(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        segments(path).try_fold(self, |value, key| Some(entry(value, key)?.1)).unwrap_or(&Value::Null)
    }

    fn at_mut(&mut self, path: &str) -> Option<&mut Value> {
        segments(path).try_fold(self, |value, key| {
            let key = spelling(value, key);
            value.get_mut(key)
        })
    }

    fn set(&mut self, path: &str, value: impl Into<Value>) {
        let place = segments(path).fold(self, |value, key| {
            let key = spelling(value, key);
            object(value).entry(key).or_insert(Value::Null)
        });
        *place = value.into();
    }

    fn unset(&mut self, path: &str) -> Option<Value> {
        let (above, key) = path.rsplit_once('.').unwrap_or(("", path));
        let parent = self.at_mut(above)?;
        let key = spelling(parent, key);
        parent.as_object_mut()?.remove(&key)
    }
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('.').filter(|key| !key.is_empty())
}

/// Whether `path` is `above`, or lies below it.
pub fn is_under(path: &str, above: &str) -> bool {
    path.strip_prefix(above).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The entry of an object under `key`, or else under another spelling of it.
pub fn entry<'a>(value: &'a Value, key: &str) -> Option<(&'a String, &'a Value)> {
    let map = value.as_object()?;
    map.get_key_value(key).or_else(|| map.iter().find(|(other, _)| same_word(other, key)))
}

/// How `value` spells `key`.
pub fn spelling(value: &Value, key: &str) -> String {
    entry(value, key).map_or(key, |(found, _)| found).to_owned()
}

pub fn same_word(a: &str, b: &str) -> bool {
    if a.is_ascii() { a.eq_ignore_ascii_case(b) } else { a.to_lowercase() == b.to_lowercase() }
}

/// The entries of an object; none for any other value.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// `value` as an object; anything else gives way to an empty one.
pub fn object(value: &mut Value) -> &mut Map<String, Value> {
    if !value.is_object() {
        *value = Map::new().into();
    }
    value.as_object_mut().expect("made an object above")
}

/// Lays `over` on `base`: objects merge, anything else replaces.
pub fn merge(base: &mut Value, over: &Value) {
    match over {
        Value::Object(map) => {
            object(base);
            for (key, value) in map {
                merge(object(base).entry(key).or_insert(Value::Null), value);
            }
        }
        other => *base = other.clone(),
    }
}

pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, child| !child.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// Whether this is one of the values that Azure does not echo: null, `false`, 0, or nothing but such values.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(is_blank),
    }
}

/// A short, stable digest. Objects serialise with sorted keys, so equal values give equal digests.
pub fn digest(value: &impl serde::Serialize) -> String {
    use sha2::Digest;
    let bytes = serde_json::to_vec(value).expect("plain data serialises");
    hex::encode(&sha2::Sha256::digest(bytes)[..8])
}
