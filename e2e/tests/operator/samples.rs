//! Every sample in config/samples is accepted as it stands, comes up, and then causes no write.

use aks_e2e::harness::*;

#[tokio::test]
async fn every_sample_becomes_ready_and_rests() {
    let t = Test::start().await;
    let samples = repository("config/samples");
    t.run("kubectl", &["apply", "--dry-run=server", "-f", samples.to_str().unwrap()]).await.success();

    t.apply(secret("windows-admin", "password", "Aa1-long-enough-for-Windows")).await;
    let files: Vec<_> = std::fs::read_dir(samples).unwrap().map(|file| file.unwrap().path()).collect();
    for file in &files {
        t.apply(std::fs::read_to_string(file).unwrap()).await;
    }
    t.all_ready().await;
    assert_eq!(t.sim.cluster_ids().len(), files.len());
    t.sim.clear_requests();
    t.expect_writes(&[]).await;
    for object in t.api.aks_objects().await.unwrap() {
        assert_eq!(object["status"]["plan"]["warnings"], Value::Null, "{}", object.reference());
    }
}
