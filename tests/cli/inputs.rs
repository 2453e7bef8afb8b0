//! Manifests and saved bodies as people have them.

use serde_json::{Value, json};

use crate::support::*;

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn validate(manifests: impl AsRef<[u8]>) -> Output {
    Folder::new().write("m.yaml", manifests).run("validate -f m.yaml")
}

#[test]
fn manifests_read_alike_however_they_are_saved() {
    let text = edited("count: 3", "count: 4");
    let documents: Vec<Value> = serde_saphyr::read(&mut text.as_bytes()).map(Result::unwrap).collect();
    let others =
        "---\nkind: ConfigMap\napiVersion: v1\ndata: {a: 1, a: .inf, 80: x, ~: y}\n---\n- op: add\n---\njust text\n";
    let anchored = text
        .replacen("clusterRef:", "clusterRef: &ref", 1)
        .replace("count: 4", "<<: {count: 9, mode: &m User}\n    count: 4");
    let forms = [
        text.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{text}").into_bytes(),
        utf16(&text.replace('\n', "\r\n")),
        text.replace("---\n", "---\n# Source: chart\n---\n\n--- # é\n").into_bytes(),
        format!("{others}{text}{others}").into_bytes(),
        anchored.into_bytes(),
        text.replace("count: 4", "count: 4.0").into_bytes(),
        text.replace("dnsPrefix: prod", "dnsPrefix: prod\n    aadProfile:\n    fqdn: null").into_bytes(),
        json!({"apiVersion": "v1", "kind": "List", "items": documents}).to_string().into_bytes(),
        format!("{:#}", json!(documents)).replace("  ", "\t").into_bytes(),
    ];
    let expected = plan(&text, "-o json").exits(2).stdout;
    for form in forms {
        assert_eq!(plan(&form, "-o json").exits(2).stdout, expected, "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn a_folder_is_searched_for_manifests_and_an_object_given_twice_is_refused() {
    let folder = Folder::new();
    folder.write("all/deep/prod.YML", MANIFESTS).write("all/README.md", "{{").write("all/.git/x.yaml", "{{");
    folder.write("all/kustomization.yaml", "resources: [deep/prod.YML]");
    folder.run("validate -f all").exits(0).says("3 objects");
    folder
        .pipe(MANIFESTS, "validate -f all -f -")
        .exits(1)
        .says("<stdin>:2: AksCluster prod is also at all/deep/prod.YML:2");
    folder.run("validate -f all/kustomization.yaml").exits(1).says("no object");
    folder.run("validate -f missing").exits(1).says("missing: No such file");
}

#[test]
fn each_fault_names_its_line_and_the_remedy() {
    let cases = [
        ("dnsPrefix:", "dnsPrefx:", "28: spec.properties.dnsPrefx: is not a field; did you mean dnsPrefix?"),
        ("origin: Adopt", "orign: Adopt", "9: spec.orign: is not a field; did you mean origin?"),
        ("origin: Adopt", "origin: adopt", "9: spec.origin: \"adopt\" is not a known value; did you mean Adopt?"),
        (
            "osDiskSizeGB",
            "osDiskSizeGb",
            "50: spec.properties.osDiskSizeGb: is not a field; did you mean osDiskSizeGB?",
        ),
        (
            "\"1.30\"",
            "1.30",
            "29: spec.properties.kubernetesVersion: must be a string, but reads as the number 1.3; put",
        ),
        ("- \"2\"", "- 2", "64: spec.properties.availabilityZones[1]: must be a string"),
        (
            "tier: batch",
            "tier: no",
            "70: spec.properties.nodeLabels.example.com/tier: must be a string, but reads as the boolean",
        ),
        ("count: 3", "count: \"3\"", "47: spec.properties.count: must be of type integer"),
        ("minCount: 0", "minCount: 21", "67: spec.properties.minCount: must not be above maxCount"),
        (
            "tier: Standard",
            "tier: Gold",
            "14: spec.sku.tier: \"Gold\" is not a known value; use one of Premium, Standard, Free\n",
        ),
        ("count: 3", "count: 3\n    count: 4", "48: count: is given twice"),
        ("  resourceGroup: rg\n", "", "6: spec.resourceGroup: is missing"),
        ("resourceGroup: rg", "resourceGroup: a/b", "8: spec.resourceGroup:"),
        ("subscriptionId: 0", "subscriptionId: x", "7: spec.subscriptionId:"),
        ("name: prod\n", "name: Prod\n", "5: metadata.name:"),
        (
            "name: prod\n",
            "name: prod\n  anotations: {}\n",
            "6: metadata.anotations: is not a field; did you mean annotations?",
        ),
        ("name: prod\n", "name: prod\n  labels: {a: 1}\n", "6: metadata.labels.a: must be a string"),
        ("apiVersion: ", "apiVersion:\u{a0}", "3: is not YAML, and there is a no-break space"),
        ("spec:", "specs:", "6: specs: is not a field; did you mean spec?"),
        ("v1alpha1", "v1", "2: apiVersion: must be aks-operator.io/v1alpha1"),
        ("AksNodePool", "AksNodepool", "39: kind: \"AksNodepool\" is not known; did you mean AksNodePool?"),
        ("    dnsPrefix", "\tdnsPrefix", "27: while scanning a plain scalar, found a tab"),
    ];
    for (old, new, error) in cases {
        validate(edited(old, new)).exits(1).says(&format!("m.yaml:{error}"));
    }
    let planned = plan(edited("\"1.30\"", "1.30"), "-o json").exits(1);
    assert!(planned.object("prod")["errors"][0].as_str().unwrap().starts_with("m.yaml:29:"));
    assert_eq!(planned.object("prod-spot")["verdict"], "NoChange");
    validate(edited("podCidr:", "dockerBridgeCidr:")).exits(0).says("warning: m.yaml:33:");
    validate(edited("azurepolicy:", "azurepolcy:")).exits(0).says("is no known addon; did you mean azurepolicy?");
    validate(edited("count: 3", "count: 0")).exits(0).says("at least one node; a new pool is refused");
}

#[test]
fn a_credential_is_held_to_its_rules() {
    let credential = |rest| {
        validate(format!(
            "apiVersion: aks-operator.io/v1alpha1\nkind: AksCredential\nmetadata: {{name: default}}\n\
             spec: {{allowedNamespaces: [a], {rest}}}"
        ))
    };
    credential("allowedScopes: [/], managedIdentity: {}").exits(0);
    credential("allowedScopes: [/]").exits(1).says("m.yaml:4: spec: set exactly one of");
    credential("allowedScopes: [rg], managedIdentity: {}").exits(1).says("spec.allowedScopes[0]");
}

#[test]
fn input_past_the_limits_is_refused() {
    validate(format!("a: {}{}", "[".repeat(200), "]".repeat(200))).exits(1).says("nested more than 100");
    let levels = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    validate(format!("a0: &a0 x\n{}", String::from_iter(levels))).exits(1).says("m.yaml:");
    validate(b"team: Z\xfcrich").exits(1).says("save it as UTF-8");

    let folder = Folder::new();
    std::fs::File::create(folder.0.path().join("big")).unwrap().set_len(257 << 20).unwrap();
    folder.run("validate -f big").exits(1).says("larger than 256 MiB");
    folder.run("import --live big").exits(1).says("larger than 256 MiB");
    let deep = LIVE.replace("{\"enabled\": true}", &format!("{}{}", "[".repeat(500), "]".repeat(500)));
    folder.pipe(&deep, "import --live -").exits(1).says("recursion limit");
}

/// `body` as `az aks show` prints it.
fn as_az_prints(body: &Value) -> String {
    let mut flat = body.clone();
    let properties = flat.as_object_mut().unwrap().remove("properties").unwrap();
    flat.as_object_mut().unwrap().extend(properties.as_object().unwrap().clone());
    flat["resourceGroup"] = "rg".into();
    flat["aadProfile"] = Value::Null;
    flat["agentPoolProfiles"][0]["kubeletConfig"] = Value::Null;
    let names = [
        ("osDiskSizeGB", "osDiskSizeGb"),
        ("enableRBAC", "enableRbac"),
        ("IPRanges", "IpRanges"),
        ("CSI", "Csi"),
        ("resourceUID", "resourceUid"),
        ("scan-interval", "scanInterval"),
        ("scale-down-unneeded-time", "scaleDownUnneededTime"),
    ];
    names.iter().fold(format!("{flat:#}"), |text, (arm, az)| text.replace(arm, az))
}

#[test]
fn saved_bodies_read_alike_in_every_form() {
    let (az, other) = (as_az_prints(&live()), live_named("rg", "other"));
    let forms = [
        json!([other, live()]).to_string().into_bytes(),
        json!({"value": [live()], "nextLink": null}).to_string().into_bytes(),
        format!("{}\n{}", json!({"value": [], "nextLink": "more"}), json!({"value": [live()]})).into_bytes(),
        az.clone().into_bytes(),
        utf16(&format!("[\r\n{az}]\r\n")),
        format!("\u{feff}{LIVE}").into_bytes(),
    ];
    // Its steps hold whole bodies, and its token the resourceUID.
    let changed = edited("count: 3", "count: 4\n    maxPods: 50").replace("30s", "20s").replace("D8s", "D2s");
    let expected = plan(&changed, "-o json").exits(4).stdout;
    for form in forms {
        let folder = Folder::new();
        folder.write("live.json", form);
        let planned = folder.pipe(&changed, "plan -f - --live live.json -o json");
        assert_eq!((planned.stdout, planned.stderr), (expected.clone(), String::new()));
        assert_eq!(folder.run(&format!("import --live live.json {}", cluster_id("rg", "prod"))).stdout, MANIFESTS);
    }
}

#[test]
fn saved_bodies_that_would_mislead_are_refused() {
    let id = cluster_id("rg", "prod");
    let cases = [
        (String::new(), "is empty"),
        ("Name  Location\n".into(), "is not JSON"),
        (LIVE[..500].into(), "is not JSON"),
        (json!([{"name": "prod"}]).to_string(), "has no id"),
        (json!({"id": id, "name": "prod"}).to_string(), "whole bodies"),
        (json!({"id": id, "kubernetesVersion": "1.30"}).to_string(), "whole bodies"),
        (json!([id]).to_string(), "expected a cluster"),
        (json!([live(), live()]).to_string(), "given twice"),
        (json!({"id": format!("{id}/agentPools/system")}).to_string(), "give the cluster's body"),
        (json!({"value": [], "nextLink": "more"}).to_string(), "later pages"),
    ];
    for (live, error) in cases {
        Folder::new().write("live.json", live).pipe(MANIFESTS, "plan -f - --live live.json").exits(1).says(error);
    }
}

#[test]
fn no_value_in_any_place_of_either_input_crashes_a_command() {
    fn places(value: &Value, pointer: String, all: &mut Vec<String>) {
        let members = value.as_object().into_iter().flatten().map(|(key, child)| (key.replace('/', "~1"), child));
        let items = value.as_array().into_iter().flatten().enumerate().map(|(index, child)| (index.to_string(), child));
        members.chain(items).for_each(|(key, child)| places(child, format!("{pointer}/{key}"), all));
        all.push(pointer);
    }
    let odd = [
        json!(null),
        json!(""),
        json!("é/.."),
        json!(-1),
        json!(1e30),
        json!(true),
        json!([]),
        json!([[1]]),
        json!({"é": {}}),
    ];
    let mut rng = fastrand::Rng::with_seed(7);
    let mut damage = |mut value: Value| {
        let mut all = Vec::new();
        places(&value, String::new(), &mut all);
        all.retain(|place| {
            !["", "/id", "/kind", "/apiVersion", "/metadata", "/metadata/name", "/properties"].contains(&place.as_str())
        });
        all.retain(|place| !place.ends_with("/provisioningState"));
        *value.pointer_mut(&rng.choice(all).unwrap()).unwrap() = rng.choice(&odd).unwrap().clone();
        value
    };
    let folder = Folder::new();
    let fleet: Vec<_> = (0..100).map(|n| live_named("rg", &format!("c{n}"))).collect();
    folder.write("live.json", json!(fleet).to_string());
    let manifests = folder.run("import --live live.json").exits(0).documents();
    folder.write("m.json", json!(manifests).to_string());
    folder.write("odd-m.json", Value::from_iter(manifests.into_iter().map(&mut damage)).to_string());
    folder.write("odd-live.json", Value::from_iter(fleet.into_iter().map(&mut damage)).to_string());
    folder.run("import --live odd-live.json").exits(0);
    for inputs in ["odd-m.json --base m.json --live live.json", "m.json --base odd-m.json --live odd-live.json"] {
        let planned = folder.run(&format!("plan -o json -f {inputs}")).json();
        assert!(planned["objects"].as_array().unwrap().len() >= 300);
    }
}
