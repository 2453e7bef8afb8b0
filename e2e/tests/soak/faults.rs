//! Faults in Azure, and lost status.

use std::time::Duration;

use aks_e2e::harness::Value;
use aks_e2e::sim::{Effect, Failure, Fault, Shape};
use fastrand::Rng;
use jiff::Timestamp;

use crate::body::pool_name;
use crate::round::{Round, patiently};
use crate::tally::Group;

pub const FAILURE_CODE: &str = "SoakFailure";

impl Round<'_> {
    /// From now on about one read in three and two writes in five go wrong.
    pub fn start_request_faults(&self, rng: &mut Rng) {
        let error = |status, code: &str, shape| Effect::Error {
            status,
            code: code.into(),
            message: "Try again.".into(),
            shape,
        };
        let mut inject = |fault: Fault, chance| self.sandbox.sim.inject(fault.probability(chance, rng.u64(..)));
        for method in ["PUT", "PATCH", "POST", "DELETE"] {
            inject(Fault::new(Effect::LoseResponse).method(method), 0.1);
            inject(Fault::new(Effect::ErrorAfterAccepting { status: 504 }).method(method), 0.1);
        }
        inject(Fault::new(Effect::Throttle { retry_after: 0 }), 0.04);
        inject(Fault::new(Effect::Throttle { retry_after: 1 }), 0.01);
        inject(Fault::new(error(500, "InternalServerError", Shape::Aks)), 0.05);
        inject(Fault::new(error(503, "ServiceUnavailable", Shape::Arm)), 0.05);
        inject(Fault::new(error(502, "BadGateway", Shape::Html)), 0.07);
        inject(Fault::new(Effect::LoseResponse).method("GET"), 0.02);
        inject(Fault::new(Effect::StaleList), 0.3);
    }

    /// Makes the next operations on `id`, or under it, end badly: now and then more often than the operator tries.
    pub fn fail_operations(&self, id: &str, rng: &mut Rng) {
        let failure = Failure::new(id, FAILURE_CODE, "The operation did not end well.");
        let failure = failure.times(if rng.u8(..8) == 0 { 5 } else { 1 });
        self.sandbox.sim.fail_next(if rng.u8(..3) == 0 { failure.canceled() } else { failure });
    }

    pub fn block_drain(&self, id: &str, rng: &mut Rng) {
        if pool_name(id).is_some() {
            self.sandbox.sim.block_drain(id, rng.bool());
        }
    }

    /// Of one object or of a whole family, as a restore from Git does.
    pub async fn wipe_status(&mut self, id: &str, rng: &mut Rng) {
        for id in if rng.bool() { vec![id.to_owned()] } else { self.family(id) } {
            let reference = self.history.objects[&id].reference.clone();
            let wipe = async || match self.sandbox.api.get(&reference).await? {
                Some(_) => self.sandbox.api.patch_status(&reference, &Value::Null).await.map(|_| true),
                None => Ok(false),
            };
            if patiently(wipe).await {
                self.story(&id).wipes.push(Timestamp::now());
                self.tally.count(Group::FaultsInKubernetes, "wiped status");
            }
        }
    }

    pub fn stop_faults(&self) {
        self.sandbox.sim.clear_faults();
        self.sandbox.sim.release();
        self.sandbox.sim.configure(|config| config.operation_time = Duration::from_millis(100));
        self.history.objects.keys().for_each(|id| self.sandbox.sim.block_drain(id, false));
    }
}
