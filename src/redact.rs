//! Keeps secrets out of everything that people or their tools read.

use serde_json::Value;

pub const MASK: &str = "***";

/// `text` with the credentials of any URL in it masked: a proxy's password lives in its URL.
pub fn text(text: &str) -> String {
    let mask = |word: &str| {
        let start = word.find("://")? + 3;
        let end = start + word[start..].rfind('@')?;
        Some(format!("{}{MASK}{}", &word[..start], &word[end..]))
    };
    text.split_inclusive(char::is_whitespace).map(|word| mask(word).unwrap_or_else(|| word.to_owned())).collect()
}

/// [`text`] for every string in `value`.
pub fn value(value: &Value) -> Value {
    match value {
        Value::String(string) => text(string).into(),
        Value::Array(items) => items.iter().map(self::value).collect(),
        Value::Object(map) => Value::Object(map.iter().map(|(key, child)| (key.clone(), self::value(child))).collect()),
        other => other.clone(),
    }
}

/// At most `limit` bytes of `text`.
pub fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit { text.to_owned() } else { format!("{}...", &text[..text.floor_char_boundary(limit - 3)]) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_the_credentials_of_a_url_and_nothing_else() {
        assert_eq!(text("via http://me:p@ss@proxy:3128/ now"), "via http://***@proxy:3128/ now");
        assert_eq!(text("https://proxy:3128/ for me@example.com"), "https://proxy:3128/ for me@example.com");
    }

    #[test]
    fn shortens_on_a_character_boundary() {
        assert_eq!(shorten("ééééé", 8), "éé...");
    }
}
