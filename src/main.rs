fn main() -> std::process::ExitCode {
    aks_operator::cli::main()
}
