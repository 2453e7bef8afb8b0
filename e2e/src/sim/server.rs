//! The HTTPS server, and the path of a request through authentication, faults and the log.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, Shutdown};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, State};
use axum::http::request::Parts;
use axum::response::Response;
use axum::serve::{IncomingStream, Listener};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::server::TlsStream;
use tokio_rustls::{Accept, TlsAcceptor};
use url::form_urlencoded;

use super::json::{drop_nulls, guid};
use super::wire::{Answer, Call, Refusal, Reply};
use super::world::{SharedWorld, World};
use super::{Effect, Request, entra, throttle};

pub struct Server {
    pub url: String,
    pub ca_pem: String,
    _stop_on_drop: oneshot::Sender<()>,
}

impl Server {
    /// Serves from a thread of its own, so that a test which blocks does not stall Azure too.
    pub async fn start(world: SharedWorld) -> anyhow::Result<Self> {
        let (ca_pem, acceptor) = certificates()?;
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?.into_std()?;
        let url = format!("https://{}", socket.local_addr()?);
        let app = axum::Router::new().fallback(serve).with_state(world);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            runtime.block_on(async {
                let socket = TcpListener::from_std(socket).expect("the socket came from tokio");
                let listener = TlsListener { socket, acceptor, handshakes: FuturesUnordered::new() };
                tokio::spawn(axum::serve(listener, app.into_make_service_with_connect_info::<Peer>()).into_future());
                stopped.await.ok();
            });
        });
        Ok(Self { url, ca_pem, _stop_on_drop: stop })
    }
}

fn certificates() -> anyhow::Result<(String, TlsAcceptor)> {
    let mut ca = CertificateParams::default();
    ca.distinguished_name.push(DnType::CommonName, format!("ARM simulator {}", guid()));
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
    let mut leaf = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let chain = vec![leaf.signed_by(&key, &ca)?.der().clone()];
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
    Ok((ca.pem(), Arc::new(config).into()))
}

struct TlsListener {
    socket: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: FuturesUnordered<Accept<TcpStream>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = ();

    async fn accept(&mut self) -> (Self::Io, ()) {
        loop {
            tokio::select! {
                (stream, _) = Listener::accept(&mut self.socket) => {
                    stream.set_nodelay(true).ok();
                    self.handshakes.push(self.acceptor.accept(stream));
                }
                Some(handshake) = self.handshakes.next() => {
                    if let Ok(stream) = handshake {
                        return (stream, ());
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<()> {
        Ok(())
    }
}

/// A second handle on a connection's socket, with which a handler can cut it.
#[derive(Clone)]
struct Peer(Arc<io::Result<std::net::TcpStream>>);

impl Connected<IncomingStream<'_, TlsListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TlsListener>) -> Self {
        let socket = std::os::fd::AsFd::as_fd(stream.io().get_ref().0);
        Self(Arc::new(socket.try_clone_to_owned().map(Into::into)))
    }
}

async fn serve(
    State(world): State<SharedWorld>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    parts: Parts,
    body: Bytes,
) -> Response {
    let (reply, effect) = world.lock().dispatch(&parts, &body);
    match (effect, &*peer.0) {
        (Some(Effect::LoseResponse), Ok(socket)) => drop(socket.shutdown(Shutdown::Both)),
        (Some(Effect::Delay { millis }), _) => tokio::time::sleep(Duration::from_millis(millis)).await,
        _ => {}
    }
    let response = reply
        .headers
        .into_iter()
        .fold(Response::builder().status(reply.status), |response, (name, value)| response.header(name, value));
    response.body(Body::from(reply.body)).expect("statuses and headers are well formed")
}

impl World {
    fn dispatch(&mut self, parts: &Parts, body: &[u8]) -> (Reply, Option<Effect>) {
        let header = |name: &str| parts.headers.get(name).and_then(|value| value.to_str().ok());
        let mut call = Call {
            method: parts.method.to_string(),
            path: format!("/{}", parts.uri.path().trim_matches('/')),
            query: form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
            body: serde_json::from_slice(body).unwrap_or(Value::Null),
            if_match: header("if-match").map(Into::into),
            if_none_match: header("if-none-match").map(Into::into),
            correlation_id: header("x-ms-correlation-request-id").map_or_else(guid, Into::into),
            origin: format!("https://{}", header("host").unwrap_or_default()),
            ..Call::default()
        };
        let path = call.path.clone();
        let reply = match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            // These two are for people at a shell, and need no token.
            ["_sim", "requests"] if call.method == "GET" => Reply::ok(&self.requests),
            ["_sim", "clusters"] if call.method == "POST" => {
                self.load(call.body).map_or_else(Reply::from, |id| Reply::empty(201).json(&json!({"id": id})))
            }
            ["metadata", "endpoints"] => Reply::ok(&entra::cloud_metadata(&call.origin)),
            [tenant, "v2.0", ".well-known", "openid-configuration"] => {
                Reply::ok(&entra::openid_configuration(&call.origin, tenant))
            }
            [tenant, "oauth2", "v2.0", "token"] => {
                let form: HashMap<_, _> = form_urlencoded::parse(body).into_owned().collect();
                self.entra.token(tenant, &form)
            }
            _ if path == entra::IDENTITY_PATH => self.entra.identity_token(&call, header("x-identity-header")),
            _ => {
                let url = parts.uri.path_and_query().map_or("/", |url| url.as_str());
                return self.arm_request(&mut call, url, header("authorization"));
            }
        };
        (reply, None)
    }

    fn arm_request(&mut self, call: &mut Call, url: &str, authorization: Option<&str>) -> (Reply, Option<Effect>) {
        let (time, body) = (Timestamp::now(), call.body.clone());
        let mut effect = None;
        let answer = self.entra.authenticate(authorization).and_then(|principal| {
            call.principal = principal;
            self.check_schema(call);
            effect = self.faults.for_request(call, url);
            self.under_fault(call, effect.as_ref())
        });
        let mut reply = answer.unwrap_or_else(Reply::from);
        self.requests.push(Request {
            method: call.method.clone(),
            url: url.into(),
            status: reply.status,
            body,
            if_match: call.if_match.clone(),
            if_none_match: call.if_none_match.clone(),
            principal: call.principal.clone(),
            time,
            correlation_id: call.correlation_id.clone(),
            fault: effect.clone(),
        });
        if let Some(Effect::ErrorAfterAccepting { status }) = effect {
            reply = Refusal::arm(status, "GatewayTimeout", "The gateway did not receive a response in time.").into();
        }
        if reply.status == 401 {
            let challenge =
                format!(r#"Bearer authorization_uri="{}/{}", error="invalid_token""#, call.origin, super::TENANT_ID);
            reply = reply.header("www-authenticate", challenge);
        }
        (reply.header("x-ms-correlation-request-id", &call.correlation_id).header("x-ms-request-id", guid()), effect)
    }

    fn under_fault(&mut self, call: &mut Call, effect: Option<&Effect>) -> Answer {
        match effect {
            Some(Effect::Error { status, code, message, shape }) => {
                return Err(Refusal { shape: *shape, ..Refusal::arm(*status, code, message) });
            }
            Some(Effect::Throttle { retry_after }) => return Err(throttle::throttled(*retry_after)),
            Some(Effect::StaleList) => call.stale = true,
            Some(Effect::ForeignLinks { origin }) => call.origin.clone_from(origin),
            Some(Effect::EditBefore { id, patch }) => self.edit(id, patch)?,
            Some(Effect::IgnoreField { pointer }) => {
                let live = self.read(&call.path).unwrap_or_default();
                if let Some(field) = call.body.pointer_mut(pointer) {
                    *field = live.pointer(pointer).cloned().unwrap_or_default();
                    drop_nulls(&mut call.body);
                }
            }
            _ => {}
        }
        self.admit(call)
    }
}
