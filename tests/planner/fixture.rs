//! A cluster, its manifests, and just enough of Azure to carry a plan out step by step.

use aks_operator::{
    api::{Action, Failure, Kind, Spec, Verdict},
    json::{self, Json},
    plan::{self, Family, Lookup, Method, Object, ObjectPlan, Plan, Secret, Settings, Step, World},
};
use serde_json::{Value, json};

pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000000";
pub const CLUSTER: &str = "prod";
pub const POOLS: &str = "properties.agentPoolProfiles";
pub const SMALL: &str = "Standard_D2s_v5";
pub const LARGE: &str = "Standard_D8s_v5";

/// `{"properties": ...}`, which is where nearly every field is.
#[macro_export]
macro_rules! properties {
    ($($fields:tt)*) => { serde_json::json!({"properties": {$($fields)*}}) };
}

#[derive(Clone)]
pub struct Fixture {
    manifests: Vec<Value>,
    pub objects: Vec<Object>,
    pub world: World,
    /// Every write so far.
    pub sent: Vec<Step>,
}

impl Fixture {
    /// The object `prod`, which declares nothing, and no cluster in Azure.
    pub fn empty() -> Self {
        let mut fixture = Self { manifests: vec![], objects: vec![], world: World::default(), sent: vec![] };
        fixture.declare(Kind::Cluster, CLUSTER, json!({}));
        fixture
    }

    /// Our cluster at 1.32.4 with the pools `system` (3 nodes) and `work` (5), and objects that declare nothing.
    pub fn new() -> Self {
        let mut fixture = Self::empty();
        fixture.world.cluster = Some(json!({
            "location": "westeurope", "eTag": "cluster-0",
            "tags": {"aks-operator-owner": "default/platform/prod"},
            "identity": {"type": "SystemAssigned", "principalId": "principal"},
            "sku": {"name": "Base", "tier": "Free"},
            "properties": {
                "provisioningState": "Succeeded", "powerState": {"code": "Running"}, "resourceUID": "first",
                "kubernetesVersion": "1.32", "currentKubernetesVersion": "1.32.4",
                "dnsPrefix": "prod", "fqdn": "prod.example", "nodeResourceGroup": "MC_rg_prod_westeurope",
                "servicePrincipalProfile": {"clientId": "msi"},
                "networkProfile": {"networkPlugin": "azure", "networkPluginMode": "overlay"},
                "agentPoolProfiles": [],
            },
        }));
        fixture.live_pool("system", properties!("mode": "System", "count": 3)).live_pool("work", json!({}));
        fixture.pool("system", json!({})).pool("work", json!({}));
        fixture
    }

    /// Sets the whole spec of an object, apart from what names its target.
    pub fn declare(&mut self, kind: Kind, name: &str, spec: Value) -> &mut Self {
        let mut manifest = match kind {
            Kind::Cluster => json!({"subscriptionId": SUBSCRIPTION, "resourceGroup": "rg"}),
            _ => json!({"clusterRef": {"name": CLUSTER}}),
        };
        json::merge(&mut manifest, &spec);
        let spec = Spec::parse(kind, name, manifest.clone()).unwrap();
        match self.objects.iter().position(|object| object.name == name) {
            Some(index) => (self.manifests[index], self.objects[index].spec) = (manifest, spec),
            None => {
                self.manifests.push(manifest);
                self.objects.push(Object::new("platform", name, spec));
            }
        }
        self
    }

    pub fn cluster(&mut self, spec: Value) -> &mut Self {
        self.declare(Kind::Cluster, CLUSTER, spec)
    }

    pub fn pool(&mut self, name: &str, spec: Value) -> &mut Self {
        self.declare(Kind::Pool, name, spec)
    }

    /// Lays `more` over an object's spec.
    pub fn amend(&mut self, name: &str, more: Value) -> &mut Self {
        let index = self.index(name);
        let mut manifest = self.manifests[index].clone();
        json::merge(&mut manifest, &more);
        self.declare(self.objects[index].spec.kind, name, manifest)
    }

    pub fn forget(&mut self, name: &str) -> &mut Self {
        let index = self.index(name);
        self.manifests.remove(index);
        self.objects.remove(index);
        self
    }

    pub fn object(&mut self, name: &str) -> &mut Object {
        let index = self.index(name);
        &mut self.objects[index]
    }

    pub fn delete(&mut self, name: &str) -> &mut Self {
        self.object(name).deleting = true;
        self
    }

    pub fn secret(&mut self, name: &str, path: &str, hash: &str) -> &mut Self {
        self.object(name).secrets.insert(path.into(), Secret::Hash(hash.into()));
        self
    }

    /// Notes on the object that its own write left a resource Failed with `etag`.
    pub fn failed(&mut self, name: &str, action: Action, rolls: bool, etag: &str) -> &mut Self {
        let failure = json!({"action": action, "message": "no room", "leftAt": etag, "rolls": rolls, "attempts": 1,
            "at": "2027-01-01T00:00:00Z", "inputs": ""});
        self.object(name).failure = Some(serde_json::from_value::<Failure>(failure).unwrap());
        self
    }

    pub fn wipe_status(&mut self) -> &mut Self {
        self.objects.iter_mut().for_each(|object| object.record = None);
        self
    }

    /// Lays `more` over the cluster in Azure. Null removes.
    pub fn live(&mut self, more: Value) -> &mut Self {
        let cluster = self.world.cluster.as_mut().unwrap();
        json::merge(cluster, &more);
        json::drop_nulls(cluster);
        self
    }

    /// Lays `more` over a pool in Azure, which starts as a User pool of five nodes.
    pub fn live_pool(&mut self, name: &str, more: Value) -> &mut Self {
        let mut pool = self.find_pool(name).unwrap_or_else(|| {
            properties!("mode": "User", "count": 5, "vmSize": SMALL, "osType": "Linux", "eTag": format!("{name}-0"),
                "type": "VirtualMachineScaleSets", "provisioningState": "Succeeded", "nodeImageVersion": "image-1",
                "orchestratorVersion": "1.32", "currentOrchestratorVersion": "1.32.4")
        });
        json::merge(&mut pool, &more);
        json::drop_nulls(&mut pool);
        self.store(Kind::Pool, name, Some(pool))
    }

    pub fn azure(&self) -> &Value {
        self.world.cluster.as_ref().unwrap()
    }

    pub fn find_pool(&self, name: &str) -> Option<Value> {
        plan::pools(self.azure()).into_iter().find(|pool| pool.name == name).map(|pool| pool.body)
    }

    pub fn pool_names(&self) -> Vec<String> {
        plan::pools(self.azure()).into_iter().map(|pool| pool.name).collect()
    }

    pub fn load(&self, kind: Kind, name: &str) -> Option<Value> {
        match kind {
            Kind::Cluster => self.world.cluster.clone(),
            Kind::Pool => self.find_pool(name),
            _ => self.world.answers.get(&Lookup::Child(kind, name.into()))?.clone().ok().filter(Value::is_object),
        }
    }

    pub fn store(&mut self, kind: Kind, name: &str, body: Option<Value>) -> &mut Self {
        match kind {
            Kind::Cluster => self.world.cluster = body,
            Kind::Pool => {
                let mut pools = self.azure().items(POOLS).to_vec();
                pools.retain(|pool| !pool.is("name", name));
                pools.extend(body.map(|mut body| {
                    body.set("properties.name", name);
                    body["properties"].take()
                }));
                pools.sort_by_key(|pool| pool["name"].to_string());
                self.world.cluster.as_mut().unwrap().set(POOLS, pools);
            }
            _ => _ = self.world.answers.insert(Lookup::Child(kind, name.into()), Ok(body.unwrap_or_default())),
        }
        self
    }

    fn index(&self, name: &str) -> usize {
        self.objects.iter().position(|object| object.name == name).unwrap()
    }

    pub fn family(&self) -> Family {
        Family::new(self.objects[0].clone(), self.objects[1..].to_vec()).unwrap()
    }

    /// The plan, with each lookup that the test has not answered answered generously.
    pub fn plan(&self) -> Plan {
        let (family, mut world) = (self.family(), self.world.clone());
        loop {
            let plan = plan::plan(&family, &world, &Settings::default());
            if plan.lookups().is_empty() {
                return plan;
            }
            world.answers.extend(plan.lookups().into_iter().map(|lookup| (lookup.clone(), Ok(self.answer(lookup)))));
        }
    }

    pub fn of(&self, name: &str) -> ObjectPlan {
        self.plan().objects.swap_remove(self.index(name))
    }

    pub fn verdict(&self) -> Verdict {
        self.plan().verdict()
    }

    /// The body of the object's next write.
    pub fn body(&self, name: &str) -> Value {
        let plan = self.of(name);
        plan.next.as_ref().and_then(|step| step.body.clone()).unwrap_or_else(|| panic!("no body in {plan:#?}"))
    }

    /// What the plan foresees, in order.
    pub fn steps(&self) -> Vec<String> {
        let mut steps: Vec<_> = self.plan().objects.into_iter().flat_map(|object| object.steps).collect();
        steps.sort_by_key(|step| step.order);
        steps.into_iter().map(|step| step.summary).collect()
    }

    /// Sets the annotation to the token that the plan asks for, and gives it.
    #[track_caller]
    pub fn approve(&mut self, name: &str) -> String {
        let plan = self.of(name);
        assert_eq!(plan.verdict, Verdict::NeedsApproval, "{plan:#?}");
        self.object(name).approval = plan.approval_token.clone();
        plan.approval_token.unwrap()
    }

    /// One reconcile: keeps the records, and lets whatever may be sent succeed. Tells whether anything was.
    pub fn step(&mut self) -> bool {
        let mut plan = self.plan();
        for (object, planned) in self.objects.iter_mut().zip(&plan.objects) {
            object.record = Some(planned.record.clone());
        }
        self.world.saved.take_if(|_| plan.saved_body_is_stale);
        let picked = plan::runnable(&plan, |_| true);
        for index in &picked {
            let (step, object) = (plan.objects[*index].next.take().unwrap(), &mut self.objects[*index]);
            step.marks.iter().for_each(|(path, value)| object.record.as_mut().unwrap().mark(path, value));
            object.failure = None;
            let kind = object.spec.kind;
            self.send(kind, step);
        }
        !picked.is_empty()
    }

    /// Reconciles until nothing is sent, and gives what was.
    pub fn settle(&mut self) -> Vec<String> {
        let before = self.sent.len();
        while self.step() {
            assert!(self.sent.len() < before + 40, "it never settles: {:#?}", self.sent.last());
        }
        self.sent[before..].iter().map(|step| step.summary.clone()).collect()
    }

    /// A PUT replaces everything but Azure's own outputs, so a value that a body drops is lost.
    fn send(&mut self, kind: Kind, step: Step) {
        let name = step.resource.rsplit('/').next().unwrap();
        let (before, sent) = (self.load(kind, name).unwrap_or_default(), step.body.clone().unwrap_or_default());
        let mut after = before.clone();
        match (step.method, step.action) {
            (Method::Put, _) => {
                after = sent;
                let outputs = ["resourceUID", "agentPoolProfiles", "servicePrincipalProfile", "nodeImageVersion"];
                for path in outputs.map(|output| format!("properties.{output}")) {
                    if before.has(&path) && !after.has(&path) {
                        after.set(&path, before.at(&path).clone());
                    }
                }
            }
            (Method::Patch, Action::Tag) => after["tags"] = sent["tags"].clone(),
            (Method::Patch, _) => json::merge(&mut after, &sent),
            (_, Action::Start) => after.set("properties.powerState.code", "Running"),
            (_, Action::Stop) => after.set("properties.powerState.code", "Stopped"),
            (_, Action::ResetServicePrincipal) => after.set("properties.servicePrincipalProfile", sent),
            _ => {}
        }
        let etag = format!("{name}-{}", self.sent.len() + 1);
        succeed(&mut after["properties"]);
        after.set(if kind == Kind::Pool { "properties.eTag" } else { "eTag" }, etag.as_str());
        if kind == Kind::Cluster && before.is_null() {
            after.set("properties.resourceUID", etag);
        }
        if step.body.as_ref().is_some_and(|body| body.has(POOLS)) {
            after.at_mut(POOLS).unwrap().as_array_mut().unwrap().iter_mut().for_each(succeed);
        }
        self.world.saved = step.saves.clone().or(self.world.saved.take());
        self.store(kind, name, (step.method != Method::Delete).then_some(after));
        self.sent.push(step);
    }

    fn answer(&self, lookup: Lookup) -> Value {
        match lookup {
            Lookup::Child(..) => Value::Null,
            Lookup::Preview => self.azure().clone(),
            Lookup::Upgrades => {
                let running = self.azure().text("properties.currentKubernetesVersion").unwrap_or_default();
                let minor: u64 = running.split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or(0);
                let next = minor.saturating_add(1);
                upgrades(running, &[&format!("1.{minor}.9"), &format!("1.{next}.4"), &format!("1.{next}.9")])
            }
            Lookup::Versions(_) => versions(0),
            Lookup::Sizes(_, names) => names.iter().map(|name| size(name, &["1", "2", "3"])).collect(),
            Lookup::Quota(_) => quota(10_000),
        }
    }
}

/// A minor that is asked for runs as its patch 4.
fn succeed(properties: &mut Value) {
    properties.set("provisioningState", "Succeeded");
    for (asked, running) in
        [("kubernetesVersion", "currentKubernetesVersion"), ("orchestratorVersion", "currentOrchestratorVersion")]
    {
        if let Some(version) = properties.text(asked) {
            let patch = if version.split('.').count() == 2 { ".4" } else { "" };
            properties.set(running, format!("{version}{patch}"));
        }
    }
}

pub fn upgrades(running: &str, offered: &[&str]) -> Value {
    let offered: Value = offered.iter().map(|version| json!({"kubernetesVersion": version})).collect();
    properties!("controlPlaneProfile": {"kubernetesVersion": running, "upgrades": offered})
}

/// 1.29 to 1.36, of which the minors below `community_from` have only long-term support.
pub fn versions(community_from: u64) -> Value {
    let minor = |minor: u64| {
        let plans = &["KubernetesOfficial", "AKSLongTermSupport"][usize::from(minor < community_from)..];
        json!({"version": format!("1.{minor}"), "capabilities": {"supportPlan": plans},
            "patchVersions": {format!("1.{minor}.4"): {}, format!("1.{minor}.9"): {}}})
    };
    json!({"values": (29..=36).map(minor).collect::<Value>()})
}

/// A size of four vCPUs.
pub fn size(name: &str, zones: &[&str]) -> Value {
    json!({"name": name, "family": "dFamily", "locationInfo": [{"zones": zones}],
        "capabilities": [{"name": "vCPUs", "value": "4"}]})
}

pub fn quota(left: u64) -> Value {
    json!([{"name": {"value": "dFamily"}, "currentValue": 32, "limit": 32 + left}])
}

pub fn paths(plan: &ObjectPlan) -> Vec<&str> {
    plan.changes.iter().map(|change| change.path.as_str()).collect()
}

#[track_caller]
pub fn assert_says<T: AsRef<str> + std::fmt::Debug>(texts: &[T], words: &str) {
    assert!(texts.iter().any(|text| text.as_ref().contains(words)), "no {words:?} in {texts:#?}");
}

/// The plan sends nothing, for a reason that holds `words`.
#[track_caller]
pub fn assert_refused(plan: &ObjectPlan, words: &str) {
    assert_says(&plan.problems.iter().map(|problem| &problem.message).collect::<Vec<_>>(), words);
    assert!(plan.verdict == Verdict::Invalid && plan.next.is_none() && plan.steps.is_empty(), "{plan:#?}");
}
