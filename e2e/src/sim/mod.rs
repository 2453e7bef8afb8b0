//! A stateful stand-in for Azure Resource Manager and Entra ID, served over HTTPS on loopback.
//!
//! It shares no code or table with the operator, so that one wrong belief about Azure cannot pass
//! on both sides. [`model`] says what a write does to a body; the rest is state, time and transport.

mod actions;
mod children;
mod clusters;
mod compute;
mod config;
mod controls;
mod entra;
mod faults;
mod json;
mod log;
mod model;
mod operations;
mod outcomes;
mod pools;
mod routes;
mod schema;
mod server;
mod throttle;
mod wire;
mod world;

use std::path::{Path, PathBuf};
use std::sync::{Arc, MutexGuard};

pub use config::{Config, Offer, Switches};
pub use entra::Access;
pub use faults::{Effect, Failure, Fault};
pub use log::{Event, EventKind, Request, TokenRequest};
pub use operations::{Action, Operation};
pub use wire::Shape;
use world::{SharedWorld, World};

pub const TENANT_ID: &str = "11111111-1111-1111-1111-111111111111";
pub const CLIENT_ID: &str = "22222222-2222-2222-2222-222222222222";
pub const CLIENT_SECRET: &str = "simulated-client-secret";
/// Any subscription exists; this is the one that [`cluster_id`] and the subscription list use.
pub const SUBSCRIPTION_ID: &str = "00000000-0000-0000-0000-000000000000";
/// The value that the managed identity endpoint expects in `X-IDENTITY-HEADER`.
pub const IDENTITY_HEADER: &str = "simulated-identity-header";
/// The principal behind [`Sim::token`].
const TEST_PRINCIPAL: &str = "tester";
/// The principal of changes made through [`Sim`]'s methods rather than over HTTP.
const OUTSIDE_PRINCIPAL: &str = "outside";

pub fn cluster_id(group: &str, name: &str) -> String {
    format!(
        "/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/{group}/providers/Microsoft.ContainerService/managedClusters/{name}"
    )
}

/// The folder of recorded ARM traffic and Microsoft's schemas, if it lies beside the repository.
pub fn corpus_dir() -> Option<PathBuf> {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/corpus");
    dir.is_dir().then_some(dir)
}

/// A handle on a running simulator, which stops when the last clone is dropped.
#[derive(Clone)]
pub struct Sim {
    server: Arc<server::Server>,
    world: SharedWorld,
}

impl Sim {
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        let world = SharedWorld::new(World::new(config));
        let server = Arc::new(server::Server::start(world.clone()).await?);
        Ok(Self { server, world })
    }

    /// The origin of both ARM and Entra ID, with no trailing slash.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub fn ca_pem(&self) -> &str {
        &self.server.ca_pem
    }

    /// A bearer token that never expires.
    pub fn token(&self) -> String {
        entra::TEST_TOKEN.to_owned()
    }

    /// The value for `IDENTITY_ENDPOINT`.
    pub fn identity_endpoint(&self) -> String {
        format!("{}{}", self.url(), entra::IDENTITY_PATH)
    }

    /// A client that trusts only the simulator's CA and sends [`Sim::token`].
    pub fn http(&self) -> reqwest::Client {
        let ca = reqwest::Certificate::from_pem(self.ca_pem().as_bytes()).expect("our own CA parses");
        let bearer = format!("Bearer {}", self.token()).parse().expect("the token is ASCII");
        reqwest::Client::builder()
            .tls_certs_only([ca])
            .no_proxy()
            .default_headers([(reqwest::header::AUTHORIZATION, bearer)].into_iter().collect())
            .build()
            .expect("a client with one root builds")
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }
}
