mod options;
pub use options::Options;
pub fn run(_: Options) -> anyhow::Result<()> {
    anyhow::bail!("the controller is not built yet")
}
