//! The PostgreSQL server that lives in an installation's directory.

use std::path::{Path, PathBuf};
use std::{fs, io, thread};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use tokio_postgres::{Config, NoTls};

use crate::config::database::DatabaseSettings;
use crate::local::directory::{Directory, for_sockets, shortcut};
use crate::local::orphans;
use crate::local::servers::port::Port;
use crate::local::servers::postgres::{Home, SUPERUSER};
use crate::local::servers::tools;
use crate::local::supervisor::{Program, Server};

const FOLDER: &str = "postgres";
/// With no TCP port, this only names the socket.
const SOCKET_NUMBER: u16 = 5432;
const SYNC_THREADS: usize = 64;
/// SIGQUIT ends every backend at once and, unlike SIGKILL, frees the shared memory.
const POSTGRES: Program = Program { title: "PostgreSQL", name: "postgres", kill_with: Signal::SIGQUIT };
const INITDB: Program = Program { title: "initdb", name: "initdb", kill_with: Signal::SIGTERM };

pub struct PrivateServer {
    pub server: Server,
    /// Logs in as the superuser.
    pub administrator: DatabaseSettings,
}

pub fn exists(directory: &Directory) -> bool {
    directory.file(FOLDER).join("data").exists()
}

/// The server's Unix socket, as the hosts of a URL.
pub fn socket(directory: &Directory, port: Option<u16>) -> Result<String> {
    let folder = for_sockets(&directory.file(FOLDER))?;
    let folder = percent_encoding::utf8_percent_encode(&folder.to_string_lossy(), percent_encoding::NON_ALPHANUMERIC)
        .to_string();
    Ok(format!("{folder}:{}", port.unwrap_or(SOCKET_NUMBER)))
}

impl PrivateServer {
    /// Without `port`, nothing reaches it but through the private directory.
    pub async fn start(directory: &Directory, port: Option<&Port>) -> Result<Self> {
        let home = open_home(directory)?;
        if !exists(directory) {
            initialize(directory, &home).await?;
        }
        let number = port.map(|port| port.address().port());
        remove_stale_locks(directory, &home, number.unwrap_or(SOCKET_NUMBER));
        let settings = [
            format!("--listen_addresses={}", port.map(|port| port.address().ip().to_string()).unwrap_or_default()),
            format!("--port={}", number.unwrap_or(SOCKET_NUMBER)),
            format!("--unix_socket_directories={}", home.home().display()),
            "--unix_socket_permissions=0700".to_owned(),
        ];
        let server = Server::start(POSTGRES, directory, move || {
            let mut command = home.command("postgres");
            command.args(&settings).current_dir("/");
            Ok(command)
        })?;
        let url = format!("postgres://{SUPERUSER}@{}/postgres?sslmode=disable", socket(directory, number)?);
        let login: Config = url.parse()?;
        server.process().wait_until("up", || async { login.connect(NoTls).await.is_ok() }).await?;
        Ok(Self { server, administrator: DatabaseSettings::from_url(&url, "--dir")? })
    }
}

fn open_home(directory: &Directory) -> Result<Home> {
    let folder = directory.folder(FOLDER)?;
    let written_by = fs::read_to_string(folder.join("data/PG_VERSION")).ok().and_then(|text| text.trim().parse().ok());
    let programs = tools::postgres_preferring(written_by)?;
    let (needed, found) = (written_by.unwrap_or(programs.major_version), programs.major_version);
    ensure!(
        needed == found,
        "the database in {} is PostgreSQL {needed}'s, and the programs in {} are version {found}. Install version \
         {needed} (in a checkout, `POSTGRES_VERSION={needed} scripts/tools postgres`) and point \
         TOLLBOOK_POSTGRES_BIN at it or unset that; or convert the data with pg_upgrade",
        folder.join("data").display(),
        programs.directory.display(),
    );
    // Root runs the server as another user, to whom the folders above are closed.
    Home::new(programs, shortcut(&folder)?)
}

/// Under another name until it is whole.
async fn initialize(directory: &Directory, home: &Home) -> Result<()> {
    let unfinished = home.home().join("unfinished");
    if unfinished.exists() {
        fs::remove_dir_all(&unfinished)?;
    }
    let initdb = INITDB.spawn(directory, home.initdb().arg("--no-sync").env("PGDATA", &unfinished).current_dir("/"));
    let initdb = initdb.with_context(|| {
        format!("PostgreSQL's user must be able to read and run {}", home.programs.directory.display())
    })?;
    ensure!(initdb.wait().await?.success(), "initdb failed: {}", initdb.log_tail());
    sync_tree(&unfinished).context("cannot write the new database to disk")?;
    fs::rename(unfinished, home.data_directory())?;
    Ok(fs::File::open(home.home())?.sync_all()?)
}

/// Many files at once, which share the file system's commits. `initdb` takes seconds over one at a time.
fn sync_tree(root: &Path) -> io::Result<()> {
    let (mut paths, mut folders) = (vec![root.to_owned()], vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            folders.extend(entry.file_type()?.is_dir().then(|| entry.path()));
            paths.push(entry.path());
        }
    }
    thread::scope(|scope| {
        let sync = |paths: &[PathBuf]| paths.iter().try_for_each(|path| fs::File::open(path)?.sync_all());
        let shares = paths.chunks(paths.len().div_ceil(SYNC_THREADS));
        let threads: Vec<_> = shares.map(|share| scope.spawn(move || sync(share))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into())))
    })
}

/// PostgreSQL would take a zombie, or whatever has that id since a reboot, for a server that still runs.
fn remove_stale_locks(directory: &Directory, home: &Home, socket_number: u16) {
    let is_stale = |lock: &Path| {
        let text = fs::read_to_string(lock).unwrap_or_default();
        text.lines().next().is_none_or(|pid| orphans::was_ours(directory, POSTGRES.name, pid))
    };
    let locks =
        [home.data_directory().join("postmaster.pid"), home.home().join(format!(".s.PGSQL.{socket_number}.lock"))];
    for lock in locks.iter().filter(|lock| is_stale(lock)) {
        drop(fs::remove_file(lock));
    }
}
