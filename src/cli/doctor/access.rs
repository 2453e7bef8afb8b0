//! Whether the operator's service account has the Kubernetes rights that it needs.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::{Api, Client};

use super::{Args, Finding};
use crate::{
    api::{GROUP, Kind},
    cli::azure::AT_ONCE,
};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rule<'a> {
    /// Nothing, for what is cluster-scoped.
    namespace: Option<&'a str>,
    group: &'static str,
    resource: String,
    verbs: &'static str,
    /// Only `spec.exports` needs it, and the chart can leave it out.
    for_exports: bool,
}

fn rules<'a>(own: &'a str, watched: &BTreeSet<&'a str>) -> Vec<Rule<'a>> {
    let rule = |namespace, group, resource: &str, verbs| Rule {
        namespace,
        group,
        resource: resource.into(),
        verbs,
        for_exports: false,
    };
    let mut rules = vec![
        rule(None, GROUP, "akscredentials", "get list watch"),
        rule(Some(own), "coordination.k8s.io", "leases", "get create update patch"),
        rule(Some(own), "", "secrets", "get list watch create update delete"),
    ];
    for namespace in watched.iter().copied().map(Some) {
        for plural in Kind::ALL.iter().map(|kind| kind.api_resource().plural) {
            rules.push(rule(namespace, GROUP, &plural, "get list watch patch"));
            rules.extend(
                ["status", "finalizers"].map(|part| rule(namespace, GROUP, &format!("{plural}/{part}"), "update")),
            );
        }
        rules.push(rule(namespace, "events.k8s.io", "events", "create patch"));
        rules.push(rule(namespace, "", "namespaces", "get"));
        rules.push(rule(namespace, "", "secrets", "get list watch"));
        let exports =
            ["secrets", "configmaps"].map(|resource| rule(namespace, "", resource, "get create update delete"));
        rules.extend(exports.map(|rule| Rule { for_exports: true, ..rule }));
    }
    rules
}

pub async fn check(client: &Client, args: &Args, watched: &BTreeSet<&str>) -> Vec<Finding> {
    let (own, name) = (&args.operator_namespace, &args.service_account);
    let rules = rules(own, watched);
    let asks = rules.iter().flat_map(|rule| rule.verbs.split(' ').map(move |verb| (rule, verb)));
    let answers =
        stream::iter(asks).map(async |(rule, verb)| Ok((rule, verb, allows(client, args, rule, verb).await?)));
    let answers: Vec<_> = match answers.buffered(AT_ONCE).try_collect().await {
        Ok(answers) => answers,
        Err(error) => return vec![Finding::unchecked("the operator's RBAC", error)],
    };
    let mut denied = BTreeMap::<_, Vec<_>>::new();
    for (rule, verb, _) in answers.into_iter().filter(|(.., allowed)| !allowed) {
        denied.entry(rule).or_default().push(verb);
    }
    if denied.is_empty() {
        return vec![Finding::Fine(format!("the service account {own}/{name} has the RBAC rules that it needs"))];
    }
    let finding = |(rule, verbs): (&Rule, Vec<&str>)| {
        let place = rule.namespace.map_or("cluster-wide".into(), |namespace| format!("in namespace {namespace}"));
        let group = if rule.group.is_empty() { String::new() } else { format!(" ({})", rule.group) };
        let lack = format!("{own}/{name} may not {} {}{group} {place}", verbs.join(", "), rule.resource);
        match rule.for_exports {
            true => Finding::Unchecked(format!("spec.exports cannot work, since {lack}")),
            false => Finding::Fault(format!("{lack}; the chart's roles grant that in its watchNamespaces")),
        }
    };
    denied.into_iter().map(finding).collect()
}

async fn allows(client: &Client, args: &Args, rule: &Rule<'_>, verb: &str) -> kube::Result<bool> {
    let own = &args.operator_namespace;
    let (resource, subresource) = rule.resource.split_once('/').unwrap_or((&rule.resource, ""));
    let groups =
        ["system:authenticated".into(), "system:serviceaccounts".into(), format!("system:serviceaccounts:{own}")];
    let spec = SubjectAccessReviewSpec {
        user: Some(format!("system:serviceaccount:{own}:{}", args.service_account)),
        groups: Some(groups.into()),
        resource_attributes: Some(ResourceAttributes {
            namespace: rule.namespace.map(String::from),
            group: Some(rule.group.into()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            verb: Some(verb.into()),
            ..Default::default()
        }),
        ..Default::default()
    };
    let review = SubjectAccessReview { spec, ..Default::default() };
    let answer = Api::all(client.clone()).create(&Default::default(), &review).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
