//! The command line itself.

use crate::support::*;

#[test]
fn a_usage_error_exits_1_since_2_means_in_place() {
    let folder = Folder::new();
    for line in
        ["", "plan", "plan -f x -o yaml", "plan -f x -n Team", "import", "import prod", "approve pod/x", "nonsense"]
    {
        folder.run(line).exits(1);
    }
    folder.run("plan -f - --live -").exits(1).says("only one input");
    folder.run("plan --help").exits(0).says("4 NeedsApproval");
    folder.run("--version").exits(0).says(env!("CARGO_PKG_VERSION"));
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        Folder::new().run(&format!("completion {shell}")).exits(0).says("out-dir");
    }
}

#[test]
fn half_a_sign_in_is_refused_before_any_request() {
    let folder = Folder::new();
    Output::of(folder.command("plan -f -").env("AZURE_CLIENT_SECRET", "hunter2"), MANIFESTS)
        .exits(1)
        .says("AZURE_TENANT_ID must be too")
        .never_says("hunter2");
}
