//! A PostgreSQL server of one test's own, with durable commits and password logins.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::Deserialize;
use tokio_postgres::Client;
use tokio_postgres::types::{FromSqlOwned, ToSql};
use uuid::Uuid;

use super::local::postgres::{self as local, Cluster};
use super::{Invocation, PEPPER, POLICY_WRITE_TOKEN, Process, STATIC_TOKEN, Variables};
use super::{eventually, free_port, tollbook};

/// Who logs in. The last four exist once the database is migrated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Superuser,
    /// Owns the database and migrates it; has CREATEROLE but is no superuser.
    Owner,
    Runtime,
    Admin,
    Auditor,
    Archivist,
}

impl Role {
    pub fn login(self) -> &'static str {
        match self {
            Self::Superuser => local::SUPERUSER,
            Self::Owner => local::OWNER_LOGIN,
            Self::Runtime => local::RUNTIME_LOGIN,
            Self::Admin => local::ADMIN_LOGIN,
            Self::Auditor => local::AUDITOR_LOGIN,
            Self::Archivist => local::ARCHIVIST_LOGIN,
        }
    }
}

pub struct Postgres {
    server: Mutex<Arc<Process>>,
    pub cluster: Cluster,
}

impl Postgres {
    /// A migrated database with a login for each role.
    pub async fn start() -> Self {
        let postgres = Self::unmigrated().await;
        postgres.migrate().await;
        postgres
    }

    /// An empty database and its owner.
    pub async fn unmigrated() -> Self {
        let cluster = Cluster::new(free_port()).unwrap();
        copy_tree(&template(&cluster).await, &cluster.data_directory(), &cluster);
        let server = Mutex::new(Arc::new(start_server(&cluster, &[]).await));
        let postgres = Self { server, cluster };
        let password = &postgres.cluster.password;
        let set_password = |role: Role| format!("ALTER ROLE {} PASSWORD '{password}';", role.login());
        postgres.execute(&[Role::Superuser, Role::Owner].map(set_password).concat()).await;
        postgres
    }

    /// Runs `tollbook migrate` for the first time, and makes the logins.
    pub async fn migrate(&self) {
        self.tollbook(Role::Owner, &["migrate"]).await.success();
        self.cluster.create_logins().await.unwrap();
    }

    pub fn url(&self, role: Role) -> String {
        self.cluster.url(role.login())
    }

    /// What a gate needs to take API keys and both static tokens from this database.
    pub fn gate_variables(&self) -> Variables {
        Variables::new()
            .with("TOLLBOOK_DATABASE_URL", self.url(Role::Runtime))
            .with("TOLLBOOK_PEPPER", PEPPER)
            .with("TOLLBOOK_TOKEN", STATIC_TOKEN)
            .with("TOLLBOOK_POLICY_WRITE_TOKEN", POLICY_WRITE_TOKEN)
    }

    /// A command with this role's database URL and the pepper.
    pub fn tollbook(&self, role: Role, args: &[&str]) -> Invocation {
        tollbook(args).env("TOLLBOOK_DATABASE_URL", self.url(role)).env("TOLLBOOK_PEPPER", PEPPER)
    }

    pub async fn connect(&self, role: Role) -> Client {
        local::connect(&self.url(role).parse().unwrap()).await.unwrap()
    }

    /// Runs statements as the superuser.
    pub async fn execute(&self, sql: &str) {
        self.superuser().await.batch_execute(sql).await.unwrap();
    }

    /// The one value that a query by the superuser gives.
    pub async fn value<T: FromSqlOwned>(&self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> T {
        self.superuser().await.query_one(sql, parameters).await.unwrap().get(0)
    }

    /// The first column of a query by the superuser.
    pub async fn column<T: FromSqlOwned>(&self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Vec<T> {
        let rows = self.superuser().await.query(sql, parameters).await.unwrap();
        rows.iter().map(|row| row.get(0)).collect()
    }

    /// The whole audit, oldest first. Changes made on the command line are in it too.
    pub async fn audit_rows(&self) -> Vec<AuditRow> {
        let sql = "SELECT to_jsonb(e) FROM ql3.security_audit_events e WHERE outcome <> 'result' ORDER BY occurred_at, event_id";
        let rows = self.column(sql, &[]).await;
        rows.into_iter().map(|row| serde_json::from_value(row).unwrap()).collect()
    }

    /// Asserts that exactly one row has this id.
    pub async fn audit_row(&self, event_id: Uuid) -> AuditRow {
        let sql = "SELECT to_jsonb(e) FROM ql3.security_audit_events e WHERE event_id = $1";
        serde_json::from_value(self.value(sql, &[&event_id]).await).unwrap()
    }

    /// Like [`Self::audit_rows`], it leaves out results, which are written some time after their requests.
    pub async fn audit_count(&self) -> i64 {
        self.value("SELECT count(*) FROM ql3.security_audit_events WHERE outcome <> 'result'", &[]).await
    }

    /// Changes a setting that needs no restart, and waits until new sessions have it. `value` must
    /// be spelt as `SHOW` prints it.
    pub async fn set(&self, name: &str, value: &str) {
        self.execute(&format!("ALTER SYSTEM SET {name} = '{value}'")).await;
        self.execute("SELECT pg_reload_conf()").await;
        eventually("the setting is in force", async || {
            self.value::<String>("SELECT current_setting($1)", &[&name]).await == value
        })
        .await;
    }

    /// Writes a file that only the server's user can read, such as a TLS key, and returns its path.
    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.cluster.home().join(name);
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        self.cluster.hand_over(&path).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// A clean shutdown that ends every session.
    pub async fn stop(&self) {
        self.process().signal(Signal::SIGINT);
        self.process().exited().await;
    }

    /// A crash: SIGKILL to the server and all its backends.
    pub async fn kill(&self) {
        let backends = self.signal_all(Signal::SIGKILL);
        self.process().exited().await;
        // A new server refuses to start while an old backend still has the shared memory.
        let has_memory = |pid: &Pid| fs::read(format!("/proc/{pid}/maps")).is_ok_and(|maps| !maps.is_empty());
        eventually("the backends have ended", async || !backends.iter().any(has_memory)).await;
    }

    /// Stops answering but keeps every connection open, until [`Self::thaw`].
    pub fn freeze(&self) {
        self.signal_all(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal_all(Signal::SIGCONT);
        self.process().signal(Signal::SIGCONT);
    }

    /// Starts again on the same port and data, stopping first if need be.
    pub async fn restart(&self) {
        self.restart_with(&[]).await;
    }

    /// The same, with further `postgresql.conf` settings.
    pub async fn restart_with(&self, settings: &[(&str, &str)]) {
        self.stop().await;
        let server = start_server(&self.cluster, settings).await;
        *self.server.lock().unwrap() = Arc::new(server);
    }

    /// The server's main process, for its log.
    pub fn process(&self) -> Arc<Process> {
        self.server.lock().unwrap().clone()
    }

    async fn superuser(&self) -> Client {
        self.cluster.superuser(local::DATABASE).await.unwrap()
    }

    /// Each backend leads a process group of its own, so they are signalled one by one, while the
    /// server is stopped and cannot start more.
    fn signal_all(&self, signal: Signal) -> Vec<Pid> {
        let server = self.process();
        server.signal(Signal::SIGSTOP);
        let backends = children(server.pid());
        for &backend in &backends {
            let _ = kill(backend, signal);
        }
        server.signal(signal);
        backends
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if self.process().exit_status().is_none() {
            self.thaw();
        }
    }
}

/// A row of `ql3.security_audit_events`.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct AuditRow {
    pub event_id: Uuid,
    pub occurred_at: jiff::Timestamp,
    pub request_id: String,
    pub operation_id: String,
    pub project_id: Option<String>,
    pub subject_type: Option<String>,
    pub subject_id: Option<String>,
    pub authentication_id: Option<String>,
    pub outcome: String,
    pub reasons: Vec<String>,
    pub project_version: Option<i64>,
    pub binding_version: Option<i64>,
    pub enforced: bool,
}

impl AuditRow {
    /// As `TYPE:ID`.
    pub fn subject(&self) -> Option<String> {
        Some(format!("{}:{}", self.subject_type.as_ref()?, self.subject_id.as_ref()?))
    }
}

/// The processes whose parent is `parent`.
pub fn children(parent: Pid) -> Vec<Pid> {
    let is_child = |pid: &i32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        status.contains(&format!("\nPPid:\t{parent}\n"))
    };
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let pids = processes.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(is_child).map(Pid::from_raw).collect()
}

async fn start_server(cluster: &Cluster, settings: &[(&str, &str)]) -> Process {
    let mut all = vec![
        ("shared_buffers", "16MB"),
        ("jit", "off"),
        // Kept in the data directory, so that a killed server leaves nothing in /dev/shm.
        ("dynamic_shared_memory_type", "mmap"),
    ];
    if cluster.programs.major_version >= 16 {
        // Thousands of rounds for each login are slow in a debug build.
        all.push(("scram_iterations", "2"));
    }
    all.extend(settings);
    cluster.start(&all).await.unwrap()
}

/// A data directory to copy, made once for each PostgreSQL version: `initdb` takes a second.
async fn template(like: &Cluster) -> PathBuf {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let template = cache.join(format!("postgresql-{}", like.programs.major_version));
    fs::create_dir_all(cache).unwrap();
    let lock = File::create(template.with_extension("lock")).unwrap();
    let _held = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await.unwrap().unwrap();
    if !template.exists() {
        let cluster = Cluster::new(free_port()).unwrap();
        cluster.initialize(&["--wal-segsize=1"]).await.unwrap();
        let server = cluster.start(&[("fsync", "off"), ("min_wal_size", "2MB")]).await.unwrap();
        cluster.create_database().await.unwrap();
        server.signal(Signal::SIGINT);
        assert!(server.exited().await.success());
        let unfinished = template.with_extension("unfinished");
        let _ = fs::remove_dir_all(&unfinished);
        copy_tree(&cluster.data_directory(), &unfinished, &cluster);
        fs::rename(unfinished, &template).unwrap();
    }
    template
}

fn copy_tree(from: &Path, to: &Path, owner: &Cluster) {
    if from.is_dir() {
        fs::create_dir(to).unwrap();
        fs::set_permissions(to, fs::Permissions::from_mode(0o700)).unwrap();
        for entry in fs::read_dir(from).unwrap() {
            let name = entry.unwrap().file_name();
            copy_tree(&from.join(&name), &to.join(&name), owner);
        }
    } else {
        fs::copy(from, to).unwrap();
    }
    owner.hand_over(to).unwrap();
}
