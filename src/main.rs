fn main() -> std::process::ExitCode {
    kubeletcfg::run(std::env::args_os())
}
