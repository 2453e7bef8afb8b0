//! The watches: our kinds, AksCredentials, and the metadata of Secrets, of which nothing is kept.

use std::{
    collections::HashSet,
    fmt::Debug,
    sync::{Arc, atomic::Ordering},
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, PartialObjectMeta},
    runtime::{
        WatchStreamExt,
        watcher::{Config, Event, watcher},
    },
};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tracing::warn;

use super::{
    Context,
    cache::{Entry, Key, Source},
};
use crate::api::{AksCredential, Kind};

/// Small pages keep the peak of memory low.
const PAGE: u32 = 50;

/// Starts every watch, and returns when each has delivered its first list.
pub async fn start(context: &Arc<Context>) {
    let options = &context.options;
    let mut scopes: HashSet<_> = options.watch_namespaces.iter().cloned().map(Some).collect();
    if scopes.is_empty() {
        scopes.insert(None);
    }
    let mut first_lists = vec![credentials(context)];
    for scope in &scopes {
        first_lists.extend(Kind::ALL.iter().map(|kind| objects(context, *kind, scope.clone())));
    }
    if !scopes.contains(&None) {
        scopes.insert(Some(options.operator_namespace.clone()));
    }
    first_lists.extend(scopes.into_iter().map(|scope| secrets(context, scope)));
    futures::future::join_all(first_lists).await;
    context.synced.store(true, Ordering::Relaxed);
}

fn objects(context: &Arc<Context>, kind: Kind, namespace: Option<String>) -> oneshot::Receiver<()> {
    let api = match &namespace {
        Some(namespace) => Api::namespaced_with(context.kube.clone(), namespace, &kind.api_resource()),
        None => Api::all_with(context.kube.clone(), &kind.api_resource()),
    };
    let label_selector = context.options.selector.clone().filter(|_| kind == Kind::Cluster);
    let mut listed = HashSet::new();
    spawn(context, api, Config { label_selector, ..Config::default() }, move |context, event: Event<DynamicObject>| {
        let cache = &context.cache;
        let put = |object, source| {
            let entry = Entry::new(kind, object);
            // The last reconcile judged what to save by a status that was not the real one.
            if cache.reports_otherwise(&entry) {
                context.queue.forget_listing(&entry.key);
            }
            cache.put(entry.into(), source)
        };
        let woken = match event {
            Event::Apply(object) => put(object, Source::Watch),
            Event::Delete(object) => cache.remove(&Entry::new(kind, object)),
            Event::Init => return listed.clear(),
            Event::InitApply(object) => {
                listed.extend(object.uid());
                put(object, Source::List)
            }
            Event::InitDone => {
                let gone = cache.missing_from(&std::mem::take(&mut listed), kind, namespace.as_deref());
                gone.iter().flat_map(|entry| cache.remove(entry)).collect()
            }
        };
        wake(context, woken);
    })
}

fn credentials(context: &Arc<Context>) -> oneshot::Receiver<()> {
    let api = Api::all_with(context.kube.clone(), &ApiResource::erase::<AksCredential>(&()));
    let mut listed = HashSet::new();
    spawn(context, api, Config::default(), move |context, event: Event<DynamicObject>| {
        let changed = match event {
            Event::Apply(object) => context.credentials.put(object),
            Event::Delete(object) => context.credentials.remove_if(|name| name == object.name_any()),
            Event::Init => return listed.clear(),
            Event::InitApply(object) => {
                listed.insert(object.name_any());
                context.credentials.put(object)
            }
            Event::InitDone => context.credentials.remove_if(|name| !listed.contains(name)),
        };
        sweep_users_of(context, &changed);
    })
}

fn secrets(context: &Arc<Context>, scope: Option<String>) -> oneshot::Receiver<()> {
    let api: Api<PartialObjectMeta<Secret>> = match &scope {
        Some(namespace) => Api::namespaced(context.kube.clone(), namespace),
        None => Api::all(context.kube.clone()),
    };
    spawn(context, api, Config::default(), move |context, event| {
        let is_gone = matches!(event, Event::Delete(_));
        let (namespace, name) = match event {
            Event::Apply(secret) | Event::Delete(secret) => (secret.metadata.namespace, secret.metadata.name),
            // Any Secret may have changed while the watch was broken.
            Event::InitDone => (scope.clone(), None),
            Event::Init | Event::InitApply(_) => return,
        };
        let is_there = |other: &str| namespace.as_ref().is_none_or(|namespace| namespace == other);
        let is_named = |other: &str| name.as_ref().is_none_or(|name| name == other);
        context.cache.each_family(|key, entries| {
            let reads = entries.iter().flat_map(|entry| &entry.secrets).any(|name| is_named(name));
            let exports = entries.iter().flat_map(|entry| &entry.exports).any(|name| is_named(name));
            match () {
                _ if !is_there(&key.namespace) => {}
                _ if reads => context.queue.edited(key.clone()),
                _ if exports && is_gone => context.queue.wake(key.clone()),
                // Most changes to an exported Secret are our own writes, which are not worth a GET of the cluster.
                _ if exports => context.queue.forget_listing(key),
                _ => {}
            }
        });
        if is_there(&context.options.operator_namespace) {
            sweep_users_of(context, &context.credentials.reload(is_named));
        }
    })
}

fn wake(context: &Context, families: Vec<Key>) {
    families.into_iter().for_each(|key| context.queue.edited(key));
}

/// A whole fleet can share a credential, so it is looked at again with a list and not with a GET for each cluster.
fn sweep_users_of(context: &Context, credentials: &[String]) {
    let uses_one = |entry: &Entry| entry.target.as_ref().is_some_and(|target| credentials.contains(&target.credential));
    let users = context.cache.families_with(uses_one);
    users.iter().for_each(|key| context.queue.forget_listing(key));
    if !users.is_empty() {
        context.sweep_now.notify_one();
    }
}

/// Runs a watch for ever. The receiver hears when its first list has been handled.
fn spawn<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static>(
    context: &Arc<Context>,
    api: Api<K>,
    config: Config,
    mut handle: impl FnMut(&Context, Event<K>) + Send + 'static,
) -> oneshot::Receiver<()> {
    let (listed, first_list) = oneshot::channel();
    let (context, url, mut listed) = (context.clone(), api.resource_url().to_owned(), Some(listed));
    let mut events = watcher(api, config.page_size(PAGE)).default_backoff().boxed();
    tokio::spawn(async move {
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => {
                    let ends_list = matches!(event, Event::InitDone);
                    handle(&context, event);
                    listed.take_if(|_| ends_list).map(|listed| listed.send(()));
                }
                Err(error) => warn!(url, %error, "a watch failed and will be tried again"),
            }
        }
    });
    first_list
}
