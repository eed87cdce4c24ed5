fn main() -> std::process::ExitCode {
    inferplan::run_command_line()
}
