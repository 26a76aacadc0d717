//! Envoy, two gates, PostgreSQL, an issuer and a backend under load, with an administrator, a
//! follower and a sealer at work.

mod administrator;
mod agents;
mod callers;
mod checker;
mod commands;
mod follower;
mod history;
mod link;
mod load;
mod pgbouncer;
mod reports;
mod ruled;
mod sealer;
mod standby;
mod streams;
mod traffic;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use envoy_types::pb::envoy::service::auth::v3::CheckRequest;
use futures_util::future::join_all;
use tokio::sync::{Semaphore, SemaphorePermit};

pub use self::agents::{AgentViolation, Agents, Conduct};
pub use self::callers::{Caller, NOISY_PROJECT, Standing};
pub use self::checker::Violation;
use self::commands::Commands;
use self::follower::Follower;
pub use self::history::{History, Row};
pub use self::link::{Link, LinkState};
use self::load::Load;
pub use self::pgbouncer::PgBouncer;
use self::sealer::Sealer;
pub use self::standby::{Standby, copy_as_standby};
pub use self::streams::Streams;
pub use self::traffic::{Exchange, median};
use crate::support::local::postgres::{Cluster, DATABASE};
use crate::support::*;

pub const RUNS: &str = "/api/v3/projects/default/runs";
pub const USAGE: &str = "/v1alpha1/usage";

/// Where a request without a credential costs most.
const STRANGERS_ROUTES: &str = "
  - { operation: file, method: GET, path: '/files/{*key}', access: console,
      path_allows: [encoded_slash, semicolon, empty_segment] }
  - { operation: tools, path: /mcp, permission: run.read, project: default, mcp: { tools: { list: run.read, stop: run.stop, retry: run.retry } } }
";

/// So many good requests must succeed in a row for service to count as back.
const STREAK: usize = 6;

/// A rig's load does not slow down with the machine, so more than one to a core would starve each other.
static CORES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().unwrap().get()));

/// Chooses by `TOLLBOOK_FAULTS`, which `scripts/faults` sets to `long`.
pub fn short_or_long<T>(short: T, long: T) -> T {
    if std::env::var("TOLLBOOK_FAULTS").is_ok_and(|form| form == "long") { long } else { short }
}

/// The promise is 5 seconds. The short form shares its machine with other tests, and so allows more.
pub fn recovery_limit() -> Duration {
    Duration::from_secs(short_or_long(20, 5))
}

/// The database URL of `role`, by way of these hosts.
pub fn url_through(postgres: &Postgres, role: Role, hosts: &[std::net::SocketAddr]) -> String {
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    postgres.url(role).replace(&postgres.cluster.port.address().to_string(), &hosts.join(","))
}

/// A Check to send straight to a gate.
pub fn check_with(path: &str, bearer: &str) -> CheckRequest {
    check_request("GET", path, &[("authorization", &format!("Bearer {bearer}"))])
}

pub struct Rig {
    pub load: Load,
    pub follower: Arc<Follower>,
    pub sealer: Sealer,
    commands: Arc<Commands>,
    pub stack: Stack,
    pub issuer: Arc<TestIssuer>,
    portal: Option<(Process, Port)>,
    recoveries: std::sync::Mutex<Vec<Duration>>,
    _core: SemaphorePermit<'static>,
}

impl Rig {
    pub async fn start() -> Self {
        Self::start_on(Postgres::start().await, Stack::builder()).await
    }

    /// The checker then reads the portal's counts too, of the noisy project.
    pub async fn with_portal(builder: StackBuilder) -> Self {
        let port = free_port();
        let builder = builder.env("TOLLBOOK_PORTAL_LISTEN", port.address()).env("TOLLBOOK_PORTAL_ADMIN_GROUPS", "root");
        let rig = Self::start_on(Postgres::start().await, builder).await;
        let command = tollbook(&["portal"]).variables(&rig.stack.variables);
        let mut command = command.env("TOLLBOOK_DATABASE_URL", rig.commands.url(Role::Admin)).into_command();
        let log = rig.stack.files.path().join("portal.log");
        let portal = Process::spawn("the portal", &mut command, &log, Signal::SIGKILL).unwrap();
        portal.log_line("listening").await;
        Self { portal: Some((portal, port)), ..rig }
    }

    /// The gates and the follower reach the database through the link. The commands do not, and so
    /// go on revoking while the gates are cut off.
    pub async fn behind_link(builder: StackBuilder) -> (Self, Link) {
        let postgres = Postgres::start().await;
        let link = Link::to(&postgres).await;
        let builder = builder.env("TOLLBOOK_DATABASE_URL", link.url(&postgres));
        let (direct, linked) = (postgres.url(Role::Admin), url_through(&postgres, Role::Admin, &[link.address]));
        let rig = Self::administered_at(linked, postgres, builder).await;
        rig.administer_at(direct);
        (rig, link)
    }

    pub async fn start_on(postgres: Postgres, builder: StackBuilder) -> Self {
        let admin_url = postgres.url(Role::Admin);
        Self::administered_at(admin_url, postgres, builder).await
    }

    /// The follower and the sealer go the same way as the administrator.
    pub async fn administered_at(admin_url: String, postgres: Postgres, builder: StackBuilder) -> Self {
        let core = CORES.acquire().await.unwrap();
        let issuer = Arc::new(TestIssuer::start_with(SigningKey::generate("ES256", "first")).await);
        let routes = include_str!("../../../../src/registry/built_in.yaml")
            .replace("run.stop: { role: operator }", "run.stop: { role: operator, approval: agents }")
            .replace(
                "run.retry: { role: operator }",
                "run.retry: { role: operator, approval: agents, approval_wait: 80s }",
            )
            .replace("permissions:\n", ruled::PERMISSIONS)
            + STRANGERS_ROUTES
            + ruled::ROUTES;
        let builder = builder.variables(&Variables(issuer.variables())).routes(&routes).replicas(2);
        let (stack, commands) = (builder.start_on(postgres).await, Arc::new(Commands::new(admin_url)));
        let rig = Self {
            follower: Follower::start(commands.url(Role::Auditor)),
            load: Load::start(&stack, commands.clone(), issuer.clone()).await,
            sealer: Sealer::start(commands.clone()),
            commands,
            stack,
            issuer,
            portal: None,
            recoveries: Default::default(),
            _core: core,
        };
        rig.load.wait_for_tested_revocation().await;
        rig.sealer.wait_for_a_seal().await;
        rig.served_since(Instant::now()).await;
        rig
    }

    /// Points the administrator and the sealer elsewhere. The follower stays on its way.
    pub fn administer_at(&self, admin_url: String) {
        self.commands.point_at(admin_url);
    }

    pub fn portal_address(&self) -> std::net::SocketAddr {
        self.portal.as_ref().unwrap().1.address()
    }

    pub fn gates(&self) -> [&Gate; 2] {
        [&self.stack.gate, &self.stack.other_gates[0]]
    }

    /// Breaks and mends, once in the short form, and times each recovery.
    pub async fn rounds(&self, mut begin: impl AsyncFnMut(), mut end: impl AsyncFnMut()) {
        for round in 0..short_or_long(1, 3) {
            begin().await;
            // Of different lengths, so that faults end at different points of the gate's timeouts.
            tokio::time::sleep(Duration::from_millis(short_or_long(0, 700 + 650 * round))).await;
            end().await;
            self.recover().await;
        }
    }

    /// Waits until a good request gets a 503 with this error, which shows that a fault has bitten.
    pub async fn refused_with(&self, error: &str) {
        let since = Instant::now();
        let is_refused = |it: &Exchange| it.is_good() && it.began >= since && it.is_503(error);
        eventually(&format!("a good caller gets {error}"), async || self.load.any(is_refused)).await;
    }

    /// To be called as a fault ends. Waits until service is back, through Envoy and on each gate.
    pub async fn recover(&self) {
        let ended = Instant::now();
        let on_each_gate = join_all(self.gates().map(async |gate| {
            for Caller { path, bearer, .. } in self.load.good_callers() {
                let is_admitted = async || http_status(&gate.check(check_with(&path, &bearer)).await) == 200;
                eventually("each gate admits again", is_admitted).await;
            }
            Instant::now()
        }));
        let (on_each_gate, through_envoy) = tokio::join!(on_each_gate, self.served_since(ended));
        let back = on_each_gate.into_iter().fold(through_envoy, Instant::max);
        self.recoveries.lock().unwrap().push(back - ended);
    }

    /// Envoy sends a new gate nothing until a health check has passed.
    pub async fn wait_for_traffic_to(&self, gate: &Gate) {
        // The administrator asks the gates directly, but never about this operation.
        let decisions = async || gate.metric("tollbook_decisions_total", &[r#"operation="usage.read""#]).await;
        let before = decisions().await;
        eventually("Envoy asks the gate", async || decisions().await > before + 1.0).await;
    }

    /// When the first of a streak of good requests was answered.
    pub async fn served_since(&self, since: Instant) -> Instant {
        eventually_some("good callers are served", async || {
            let good = self.load.exchanges(|it| it.is_good() && it.began >= since);
            good.windows(STREAK).find(|streak| streak.iter().all(Exchange::is_success)).map(|streak| streak[0].ended)
        })
        .await
    }

    /// Ends the load, asserts that every promise was kept, and prints the scenario's figures.
    pub async fn check(&self, scenario: &str) -> History {
        self.check_on(&self.stack.postgres.cluster, scenario).await
    }

    /// The same, against the audit of a server that has taken over.
    pub async fn check_on(&self, primary: &Cluster, scenario: &str) -> History {
        self.load.wait_for_tested_revocation().await;
        self.load.wait_until_each_rule_is_tested().await;
        let history = self.history_on(primary).await;
        println!("scenario | {scenario} | {} |", history.figures());
        let mut by_kind = BTreeMap::<String, (usize, Violation)>::new();
        for violation in history.violations(recovery_limit()) {
            let kind = format!("{violation:?}").chars().take_while(char::is_ascii_alphabetic).collect();
            by_kind.entry(kind).or_insert((0, violation)).0 += 1;
        }
        assert!(by_kind.is_empty(), "how many violations there are of each kind, and the first: {by_kind:#?}");
        history
    }

    pub async fn history_on(&self, primary: &Cluster) -> History {
        let (exchanges, deeds) = self.load.stop().await;
        let seen = self.stack.backend.requests().into_iter().filter(|it| it.header(agents::CASE_HEADER).is_none());
        let forwarded = seen.map(|it| history::Forwarded::from(&it)).collect();
        let sql = "SELECT to_jsonb(e) FROM ql3.security_audit_events e ORDER BY occurred_at, event_id";
        let rows = primary.superuser(DATABASE).await.unwrap().query(sql, &[]).await.unwrap();
        let rows: Vec<Row> = rows.iter().map(|row| serde_json::from_value(row.get(0)).unwrap()).collect();
        let activity = self.portal.as_ref().map(|(_, port)| {
            let url = format!("http://{}/tollbook/v1/projects/{NOISY_PROJECT}/activity", port.address());
            let root = self.issuer.token_with("root", serde_json::json!({"groups": ["root"]}));
            http_client().build().unwrap().get(url).bearer_auth(root)
        });
        let (export, sealing, totals) = tokio::join!(
            self.follower.export_until(rows.last().unwrap()),
            self.sealer.finish(),
            reports::read(&self.commands, activity)
        );
        let (command_rows, rows) = rows.into_iter().partition(|row| row.operation_id.starts_with("admin."));
        let (failed_commands, recoveries) = (self.commands.take_failures(), self.recoveries.lock().unwrap().clone());
        let peak_heaps = self.gates().iter().filter_map(|gate| gate.peak_heap_bytes()).collect();
        History {
            exchanges,
            forwarded,
            rows,
            command_rows,
            deeds,
            failed_commands,
            export,
            sealing,
            totals,
            recoveries,
            peak_heaps,
        }
    }

    /// Waits for a line in either gate's log.
    pub async fn logged(&self, text: &str) {
        let has_line = async || self.gates().iter().any(|gate| gate.log().contains(text));
        eventually(&format!("a gate logs {text:?}"), has_line).await;
    }
}
