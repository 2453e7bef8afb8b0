//! No rotation runs twice: each one that succeeds needs a value that has not run, or an approval that asked for it.

use std::collections::HashMap;

use aks_e2e::harness::text;
use aks_e2e::sim::Action;
use jiff::Timestamp;

use super::{Rule, Violation};
use crate::body::at;
use crate::history::{History, Story};
use crate::log::{Log, Run};

/// Each action, and the field of the spec whose new value asks for it.
pub const ROTATIONS: [(Action, &str); 3] = [
    (Action::RotateCertificates, "/rotate/certificates"),
    (Action::RotateSigningKeys, "/rotate/serviceAccountKeys"),
    (Action::UpgradeNodeImage, "/rotate/nodeImage"),
];

pub fn check(history: &History, log: &Log) -> Vec<Violation> {
    // When each value was planned the last time that it ran, by resource and field.
    let mut ran: HashMap<(String, &str, String), Timestamp> = HashMap::new();
    let mut violations = Vec::new();
    for run in log.runs().filter(|run| run.succeeded) {
        let Some((_, field)) = ROTATIONS.iter().find(|(action, _)| *action == run.operation.action) else {
            violations.extend(repeated_reset(history, log, &run));
            continue;
        };
        let Some(story) = history.objects.get(run.target()) else {
            violations.push(Violation::by(Rule::RepeatedRotation, &run, "reimages a pool that no object declares"));
            continue;
        };
        let mut values: Vec<_> =
            story.during(run.write.read_at, run.at).iter().map(|version| at(&version.spec, field)).collect();
        if run.operation.action == Action::UpgradeNodeImage {
            values.push(at(run.before, "/tags/aks-operator-reimage"));
        }
        let key = |value: &str| (run.target().to_owned(), *field, value.to_owned());
        let is_due = |value: &&str| {
            let forgotten = |since| is_forgotten(story, field, value, since, run.at);
            ran.get(&key(value)).is_none_or(|since| forgotten(*since) || approved_again(story, *since, &run))
        };
        let mut due: Vec<_> = values.iter().filter_map(|value| value.as_str()).filter(is_due).collect();
        due.dedup();
        match due[..] {
            [] => violations.push(Violation::by(Rule::RepeatedRotation, &run, &format!("repeats {values:?}"))),
            [value] => _ = ran.insert(key(value), run.write.read_at),
            // The log cannot say which of them ran.
            _ => {}
        }
    }
    violations
}

/// Status alone remembers the old strings, so one that comes back after a wipe is new.
fn is_forgotten(story: &Story, field: &str, value: &str, ran: Timestamp, now: Timestamp) -> bool {
    let mut wipes = story.wipes.iter().filter(|wipe| (ran..now).contains(*wipe));
    wipes.any(|wipe| story.during(*wipe, now).iter().any(|version| at(&version.spec, field) != value))
}

/// Whether a user has agreed to a one-off action whose earlier outcome was unknown.
fn approved_again(story: &Story, ran: Timestamp, run: &Run) -> bool {
    let given = story.approvals.iter().filter(|given| (ran..run.at).contains(&given.sent));
    given.flat_map(|given| given.changes.keys()).any(|path| is_one_off(path))
}

pub fn is_one_off(path: &str) -> bool {
    ["rotate.", "secrets.", "linuxProfile.ssh"].iter().any(|start| path.starts_with(start))
}

/// The last write that gave the cluster `id` its service principal's secret before `time`, and that secret.
pub fn held_secret<'a>(log: &'a Log, id: &str, time: Timestamp) -> Option<(Run<'a>, &'a str)> {
    log.runs().rev().filter(|run| run.target() == id && run.at < time).find_map(|run| {
        let secret = match run.operation.action {
            Action::Create => at(&run.write.request.body, "/properties/servicePrincipalProfile/secret"),
            Action::ResetServicePrincipal if run.succeeded => &run.write.request.body["secret"],
            _ => return None,
        };
        Some((run, text(secret)))
    })
}

fn repeated_reset(history: &History, log: &Log, run: &Run) -> Option<Violation> {
    let (earlier, held) =
        held_secret(log, run.target(), run.at).filter(|_| run.operation.action == Action::ResetServicePrincipal)?;
    let (story, since) = (&history.objects[run.target()], earlier.write.read_at);
    // After a wipe the operator takes another value of the Secret for the one that Azure holds.
    let misled = story.wipes.iter().any(|wipe| *wipe > since) && story.secrets.iter().any(|secret| secret != held);
    let repeats = run.write.request.body["secret"] == held && !misled && !approved_again(story, since, run);
    repeats.then(|| Violation::by(Rule::RepeatedRotation, run, "sends the secret that Azure holds"))
}
