//! A real PgBouncer in transaction mode.

use std::net::SocketAddr;

use tokio::net::TcpStream;

use super::url_through;
use crate::support::*;

pub struct PgBouncer {
    address: SocketAddr,
    _server: Process,
    _files: Scratch,
    _port: Port,
}

impl PgBouncer {
    /// Each login has two server connections, which its clients' transactions take in turn.
    pub async fn start(postgres: &Postgres) -> Self {
        let (port, files, cluster) = (free_port(), scratch(), &postgres.cluster);
        let address = port.address();
        let logins = [Role::Owner, Role::Runtime, Role::Admin, Role::Auditor, Role::Archivist];
        let logins = logins.map(|role| format!("\"{}\" \"{}\"\n", role.login(), cluster.password)).concat();
        let settings = format!(
            "[databases]\n\
             tollbook = host=127.0.0.1 port={}\n\
             [pgbouncer]\n\
             listen_addr = 127.0.0.1\n\
             listen_port = {}\n\
             unix_socket_dir =\n\
             auth_type = md5\n\
             auth_file = {}\n\
             pool_mode = transaction\n\
             default_pool_size = 2\n\
             server_round_robin = 1\n\
             server_login_retry = 1\n",
            cluster.port.address().port(),
            address.port(),
            postgres.write_file("logins.txt", logins),
        );
        let mut command = cluster.command(tool("pgbouncer"));
        command.arg(postgres.write_file("pgbouncer.ini", settings));
        let server = Process::spawn("PgBouncer", &mut command, &files.path().join("log"), Signal::SIGKILL).unwrap();
        server.wait_until("listening", || async move { TcpStream::connect(address).await.is_ok() }).await.unwrap();
        Self { address, _server: server, _files: files, _port: port }
    }

    pub fn url(&self, postgres: &Postgres, role: Role) -> String {
        url_through(postgres, role, &[self.address])
    }
}
