//! Dotted-path access to JSON that never panics, whatever shape a client sent.

use serde_json::{Map, Value};

pub trait Json {
    /// The value at `path`, or null.
    fn at(&self, path: &str) -> &Value;
    fn at_mut(&mut self, path: &str) -> Option<&mut Value>;
    /// The place for `path`, with objects made along the way.
    fn slot(&mut self, path: &str) -> &mut Value;
    fn remove(&mut self, path: &str) -> Option<Value>;

    fn has(&self, path: &str) -> bool {
        !self.at(path).is_null()
    }

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    fn is(&self, path: &str, text: &str) -> bool {
        self.text(path).eq_ignore_ascii_case(text)
    }

    fn on(&self, path: &str) -> bool {
        self.at(path) == true
    }

    fn number(&self, path: &str) -> Option<u64> {
        self.at(path).as_u64()
    }

    fn items(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    fn set(&mut self, path: &str, value: impl Into<Value>) {
        *self.slot(path) = value.into();
    }

    /// Sets `path` unless it has a value.
    fn fill(&mut self, path: &str, value: impl Into<Value>) {
        if !self.has(path) {
            self.set(path, value);
        }
    }
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        path.split('.').fold(self, |value, key| &value[key])
    }

    fn at_mut(&mut self, path: &str) -> Option<&mut Value> {
        path.split('.').try_fold(self, |value, key| value.get_mut(key))
    }

    fn slot(&mut self, path: &str) -> &mut Value {
        path.split('.').fold(self, |value, key| {
            if !value.is_object() {
                *value = Map::new().into();
            }
            &mut value[key]
        })
    }

    fn remove(&mut self, path: &str) -> Option<Value> {
        match path.rsplit_once('.') {
            Some((parent, key)) => self.at_mut(parent)?.as_object_mut()?.remove(key),
            None => self.as_object_mut()?.remove(path),
        }
    }
}

/// The members of an object; none for anything else.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The key of `object` that equals `key` but for case.
pub fn key_like(object: &Value, key: &str) -> Option<String> {
    members(object).map(|(name, _)| name).find(|name| name.eq_ignore_ascii_case(key)).cloned()
}

/// Null, false, or an empty string, list or object.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(is_blank),
        _ => false,
    }
}

/// Equality as Azure judges a change: case, list order and blank values do not count.
pub fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::String(a), Value::String(b)) => a.eq_ignore_ascii_case(b),
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            let within = |xs: &[Value], ys: &[Value]| xs.iter().all(|x| ys.iter().any(|y| same(x, y)));
            within(a, b) && within(b, a)
        }
        (Value::Object(x), Value::Object(y)) => x.keys().chain(y.keys()).all(|key| same(&a[key], &b[key])),
        _ => a == b || (is_blank(a) && is_blank(b)),
    }
}

/// Removes every member that is null, at any depth.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, member| !member.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

pub fn guid() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// `length` random hexadecimal digits, 32 at most.
pub fn random_hex(length: usize) -> String {
    uuid::Uuid::new_v4().simple().to_string()[..length].to_owned()
}
