//! A real nginx, in one process that writes only to a directory of its own.

use std::process::Command;

use tokio::net::TcpStream;

use super::{Port, Process, Scratch, Signal, scratch, tool};

pub struct Nginx {
    _process: Process,
    _files: Scratch,
}

impl Nginx {
    /// `http` is the inside of that block, and listens on `port`.
    pub async fn start(http: &str, port: &Port) -> Self {
        let files = scratch();
        let paths =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path {it};")).concat();
        let config =
            format!("daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {paths}\n{http}\n}}");
        let mut command = Command::new(tool("nginx"));
        command.args(["-e", "stderr", "-p", &files.file(""), "-c", &files.write("nginx.conf", config)]);
        let process = Process::spawn("nginx", &mut command, &files.path().join("log"), Signal::SIGKILL).unwrap();
        process.wait_until("listening", || async { TcpStream::connect(port.address()).await.is_ok() }).await.unwrap();
        Self { _process: process, _files: files }
    }
}
