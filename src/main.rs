fn main() -> std::process::ExitCode {
    tollbook::run()
}
