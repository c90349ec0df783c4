fn main() -> std::process::ExitCode {
    saltline::cli::main()
}
