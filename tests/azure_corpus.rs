//! Recorded answers of Azure, and what the client makes of each. Without the recordings, the tests say so and pass.

mod research;

use aks_operator::azure::{Class, Error, Page, Progress};
use serde_json::Value;

struct Recording {
    name: String,
    status: u16,
    json: Value,
    bytes: Vec<u8>,
}

fn recordings(folder: &str) -> Vec<Recording> {
    let Some(folder) = research::find(&format!("corpus/{folder}")) else { return Vec::new() };
    let read = |(name, text): (String, String)| {
        let file: Value = text.parse().unwrap();
        let bytes = match &file["body"] {
            Value::Null => Vec::new(),
            Value::String(html) => html.clone().into(),
            json => json.to_string().into(),
        };
        Recording { name, status: file["status"].as_u64().unwrap() as u16, json: file["body"].clone(), bytes }
    };
    research::recordings(&folder).into_iter().map(read).collect()
}

/// Whether a message passes on Azure's code and the start of its words, from either shape of error.
fn explains(message: &str, body: &Value) -> bool {
    let error = body.get("error").unwrap_or(body);
    let opening: String = error["message"].as_str().unwrap().chars().take(15).collect();
    message.contains(error["code"].as_str().unwrap()) && message.contains(&opening)
}

#[test]
fn each_error_is_classed_and_explained() {
    for Recording { name, status, json, bytes } in recordings("errors").into_iter().filter(|file| file.status >= 400) {
        let Error { class, message, .. } = Error::from_reply(status, None, &bytes);
        match status {
            400 => assert_eq!(class, Class::Refused, "{name}"),
            403 => assert_eq!(class, Class::Forbidden, "{name}"),
            404 => assert_eq!(class, Class::NotFound, "{name}"),
            409 => assert_eq!(class, Class::Conflict, "{name}"),
            429 => assert!(matches!(class, Class::Throttled(pause) if !pause.is_zero()), "{name}: {class:?}"),
            500.. => assert_eq!(class, Class::Unanswered, "{name}"),
            _ => panic!("{name}: say how a {status} is classed"),
        }
        if json.is_string() {
            assert_eq!(message, format!("HTTP {status}"), "{name}: a web page is no message");
        } else {
            assert!(explains(&message, &json), "{name}: {message}");
        }
    }
}

#[test]
fn an_operation_that_ended_badly_says_how_and_why() {
    for Recording { name, status, json, bytes } in recordings("errors").into_iter().filter(|file| file.status < 400) {
        match (Progress::from_reply(status, None, &bytes), json["status"].as_str()) {
            (Progress::Failed(why), Some("Failed")) | (Progress::Canceled(why), Some("Canceled")) => {
                assert!(explains(&why, &json), "{name}: {why}");
            }
            other => panic!("{name}: {other:?}"),
        }
    }
}

/// Among them: progress in free text, a running operation with an `endTime`, and a success with an `error`.
#[test]
fn an_operation_runs_until_azure_says_that_it_succeeded() {
    for Recording { name, status, bytes, .. } in recordings("operations") {
        let ended = name.starts_with("200-succeeded-") || name.starts_with("204-");
        let expected = if ended { Progress::Succeeded } else { Progress::Running(None) };
        assert_eq!(Progress::from_reply(status, None, &bytes), expected, "{name}");
    }
}

/// One resource must never pass for an empty list, which would read as "there are none".
#[test]
fn lists_are_read_whole_and_nothing_else_is_taken_for_one() {
    for Recording { name, json, bytes, .. } in recordings("other") {
        let page = serde_json::from_slice::<Page>(&bytes).ok();
        let items =
            page.as_ref().map(|page| page.value.iter().map(|item| item.get().parse::<Value>().unwrap()).collect());
        assert_eq!(items, json["value"].as_array().cloned(), "{name}");
        assert_eq!(page.and_then(|page| page.next_link).as_deref(), json["nextLink"].as_str(), "{name}");
    }
}
