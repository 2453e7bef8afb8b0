//! Waiting on conditions. A wait that times out fails the test and prints what there is to know.

use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value;

use super::{Object, Test, text};
use crate::sandbox::{Operator, poll};

/// How long any one wait may take: `AKS_TEST_TIMEOUT` seconds.
static TIMEOUT: LazyLock<Duration> = LazyLock::new(|| {
    Duration::from_secs(std::env::var("AKS_TEST_TIMEOUT").map_or(240, |seconds| seconds.parse().expect("a number")))
});

impl Test {
    /// Waits until `ask` has an answer.
    pub async fn eventually<T>(&self, what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
        let answer = poll(*TIMEOUT, async || match ask().await {
            None => self.crash().map(Err),
            answer => answer.map(Ok),
        });
        match answer.await {
            Some(Ok(answer)) => answer,
            Some(Err(status)) => self.fail(&format!("the operator ended with {status} while waiting for {what}")).await,
            None => self.fail(&format!("timed out waiting for {what}")).await,
        }
    }

    pub async fn until(&self, what: &str, mut holds: impl AsyncFnMut() -> bool) {
        self.eventually(what, async || holds().await.then_some(())).await;
    }

    /// Waits until the object exists and passes `check`, and returns it.
    pub async fn wait_for(&self, object: &str, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        let passing = async || self.api.get(object).await.ok().flatten().filter(&check);
        self.eventually(&format!("{object}: {what}"), passing).await
    }

    /// Waits until the object's current generation is Ready, and returns the object.
    pub async fn ready(&self, object: &str) -> Value {
        self.wait_for(object, "Ready", |object| object.is("Ready")).await
    }

    /// Waits until every object of the operator's kinds in the namespace is Ready at the same time.
    pub async fn all_ready(&self) {
        for object in self.api.aks_objects().await.unwrap() {
            self.ready(&object.reference()).await;
        }
        let all = async || self.api.aks_objects().await.is_ok_and(|all| all.iter().all(|object| object.is("Ready")));
        self.until("all objects to be Ready", all).await;
    }

    /// Waits for a condition of the current generation, and returns its message. An empty `reason` takes any.
    pub async fn condition(&self, object: &str, kind: &str, status: bool, reason: &str) -> String {
        let status = if status { "True" } else { "False" };
        let matches = |found: &Value| found["status"] == status && (reason.is_empty() || found["reason"] == reason);
        let what = format!("{kind}={status} {reason}");
        let object = self.wait_for(object, &what, |object| object.condition(kind).is_some_and(matches)).await;
        text(&object.condition(kind).expect("it matched")["message"]).to_owned()
    }

    pub async fn stalled(&self, object: &str, reason: &str) -> String {
        self.condition(object, "Stalled", true, reason).await
    }

    pub async fn reconciling(&self, object: &str, reason: &str) -> String {
        self.condition(object, "Reconciling", true, reason).await
    }

    /// Waits until the current generation is stalled with an approval token, and returns the token.
    pub async fn approval_token(&self, object: &str) -> String {
        let token = |object: &Value| text(&object["status"]["plan"]["approvalToken"]).to_owned();
        token(
            &self.wait_for(object, "an approval token", |found| found.is("Stalled") && !token(found).is_empty()).await,
        )
    }

    /// Waits until status shows that Azure has accepted a write for the object.
    pub async fn accepted(&self, object: &str) {
        self.wait_for(object, "an accepted write", |found| found["status"]["operation"]["accepted"] == true).await;
    }

    pub async fn gone(&self, object: &str) {
        self.until(&format!("{object} to go"), async || matches!(self.api.get(object).await, Ok(None))).await;
    }

    /// Waits for an Event with this reason about the object, and returns its message.
    pub async fn event(&self, object: &str, reason: &str) -> String {
        let message = async || {
            let found = self.events(object).await.into_iter().rfind(|event| event["reason"] == reason)?;
            Some(text(&found["message"]).to_owned())
        };
        self.eventually(&format!("{object}: the Event {reason}"), message).await
    }

    /// Waits until the operator has finished `count` more sweeps. The first may have begun already.
    pub async fn sweeps(&self, count: usize) {
        self.sweeps_of(&self.operator(), count).await;
    }

    pub async fn sweeps_of(&self, operator: &Operator, count: usize) {
        let last = async || Some(operator.metrics().await.ok()?.sum("aks_operator_last_sweep_timestamp_seconds", &[]));
        let mut seen = self.eventually("metrics", last).await;
        for _ in 0..count {
            seen = self.eventually("a sweep", async || last().await.filter(|time| *time > seen)).await;
        }
    }

    /// Fails the test, after printing every object's status.
    pub async fn fail(&self, message: &str) -> ! {
        for object in self.api.aks_objects().await.unwrap_or_default() {
            let generation = &object["metadata"]["generation"];
            eprintln!("--- {} at generation {generation}: {}", object.reference(), object["status"]);
        }
        panic!("{message}");
    }
}
