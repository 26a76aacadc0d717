//! What each release stored opens whole after the migrations. Each sample's README says how it was made.

use std::fs;
use std::io::read_to_string;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::support::*;

const RUNS: &str = "/api/v3/projects/default/runs";

/// By the version of its schema.
#[derive(Clone, Copy)]
pub struct Sample(pub u8);

impl Sample {
    fn path(self, name: &str) -> String {
        format!("{}/tests/integration/database/schema-{}/{name}", env!("CARGO_MANIFEST_DIR"), self.0)
    }

    pub fn text(self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn steps(self, name: &str) -> Vec<Value> {
        self.text(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Not yet migrated, with a login in each role.
    pub async fn restore(self) -> Postgres {
        let postgres = Postgres::unmigrated().await;
        let dump = read_to_string(GzDecoder::new(fs::File::open(self.path("dump.sql.gz")).unwrap())).unwrap();
        let roles = ["runtime", "admin", "auditor", "archivist"].map(|role| format!("CREATE ROLE tollbook_{role};"));
        postgres.connect(Role::Owner).await.batch_execute(&(roles.concat() + &dump)).await.unwrap();
        postgres.cluster.create_logins().await.unwrap();
        postgres
    }
}

pub async fn migrate(postgres: &Postgres) {
    postgres.tollbook(Role::Owner, &["migrate"]).await.success();
}

pub async fn status(gate: &Gate, path: &str, token: &str) -> i32 {
    let bearer = format!("Bearer {}", token.trim());
    http_status(&gate.check(check_request("GET", path, &[("authorization", &bearer)])).await)
}

/// Today's answer may have further fields.
#[track_caller]
fn assert_includes(found: &Value, kept: &Value, place: &str) {
    match (found, kept) {
        (_, Value::Object(kept)) => {
            kept.iter().for_each(|(name, kept)| assert_includes(&found[name], kept, &format!("{place}.{name}")));
        }
        (Value::Array(found), Value::Array(kept)) if found.len() == kept.len() => {
            found.iter().zip(kept).for_each(|(found, kept)| assert_includes(found, kept, place));
        }
        _ => assert_eq!(found, kept, "{place}"),
    }
}

async fn assert_the_audit_and_a_key_work(sample: Sample, postgres: &Postgres) {
    let audit = |args: &[&str]| postgres.tollbook(Role::Archivist, &["audit"]).args(args);
    let (rows, kept, files) = (sample.text("export.jsonl"), sample.text("seal.txt"), scratch());

    assert_eq!(audit(&["export"]).await.stdout, rows);
    assert_eq!(audit(&["export", "--format", "csv"]).await.stdout, sample.text("export.csv"));
    let cursor = files.write("cursor", sample.text("export.cursor"));
    let rest = audit(&["export", "--cursor-file", &cursor]).await.success();
    assert_eq!(rest.lines().collect::<Vec<_>>(), rows.lines().skip(6).collect::<Vec<_>>());
    let archived = audit(&["verify", "--archive", &sample.path("archive")]).await.success();
    assert!(archived.starts_with("Intact: 3 rows"), "{archived}");

    let gate = Gate::start(&postgres.gate_variables()).await;
    assert_eq!(status(&gate, RUNS, &sample.text("key.txt")).await, 200);
    postgres.tollbook(Role::Admin, &["key", "revoke", "ci"]).await.success();
    assert_eq!(status(&gate, RUNS, &sample.text("key.txt")).await, 401);
    audit(&["seal"]).await.success();
    let verified =
        audit(&["verify", "--against", &kept]).env("TOLLBOOK_ARCHIVE", sample.path("archive")).await.success();
    assert!(verified.starts_with(&format!("Intact: {} rows", rows.lines().count() + 6)), "{verified}");

    postgres.execute("UPDATE ql3.change_ledger SET actor = 'user:somebody' WHERE change_id = 2").await;
    let tampered = audit(&["verify"]).await;
    assert!(tampered.code == 3 && tampered.stdout.contains("change 2 is not what"), "{tampered:?}");
}

#[tokio::test]
async fn schema_1_has_its_audit_its_key_and_its_idempotency_key() {
    let postgres = Sample(1).restore().await;
    migrate(&postgres).await;

    postgres.execute("UPDATE ql3.idempotency_keys SET actor = 'system:db:admin'").await;
    let repeat = ["role", "grant", "default", "api_app:ci", "viewer", "--idempotency-key", "sample", "--json"];
    assert!(postgres.tollbook(Role::Admin, &repeat).await.success().contains("replayed"));
    assert_the_audit_and_a_key_work(Sample(1), &postgres).await;
}

/// A gate and a portal with the settings that schema 2's sample was written under.
struct Servers {
    gate: Gate,
    issuer: TestIssuer,
    variables: Variables,
    _portal: Process,
    port: Port,
    _files: Scratch,
}

impl Servers {
    async fn start(binary: &str, postgres: &Postgres) -> Self {
        let (issuer, port, files) = (TestIssuer::start().await, free_port(), scratch());
        let mut variables = postgres
            .gate_variables()
            .with("TOLLBOOK_ROUTES", Sample(2).path("routes.yaml"))
            .with("TOLLBOOK_IMPORTED_KEY_PATTERN", "^sk_")
            .with("TOLLBOOK_PORTAL_LISTEN", port.address())
            .with("TOLLBOOK_PORTAL_ADMIN_GROUPS", "security");
        variables.0.extend(issuer.variables());
        let gate = Gate::start_binary(binary, &variables).await;
        let variables = variables.with("TOLLBOOK_DATABASE_URL", postgres.url(Role::Admin));
        let mut portal = tollbook(&["portal"]).variables(&variables).with_binary(binary).into_command();
        let portal = Process::spawn("the portal", &mut portal, &files.path().join("log"), Signal::SIGKILL).unwrap();
        portal.log_line("listening").await;
        Self { gate, issuer, variables, _portal: portal, port, _files: files }
    }

    /// Runs a command, or makes a person's call to the portal.
    async fn answer(&self, binary: &str, step: &Value) -> Value {
        let text = |name: &str| step[name].as_str().unwrap_or_default();
        let Some((method, path)) = text("call").split_once(' ') else {
            let command = tollbook(&text("command").split(' ').collect::<Vec<_>>()).variables(&self.variables);
            let output = command.with_binary(binary).current_dir(Sample(2).path("")).await;
            return serde_json::from_str(&output.success()).unwrap();
        };
        let groups = if text("by") == "root" { json!(["security"]) } else { json!([]) };
        let url = format!("http://{}/tollbook/v1/{path}", self.port.address());
        let request = http_client().build().unwrap().request(method.parse().unwrap(), url).json(&step["body"]);
        let request = request.bearer_auth(self.issuer.token_with(text("by"), json!({"groups": groups})));
        let reply = request.header("idempotency-key", text("idempotency_key")).reply().await;
        assert_eq!(reply.status, 200, "{step}: {reply:?}");
        reply.json()
    }

    /// The status of a request that needs an approval.
    async fn ask(&self, token: &str, table: &str) -> i32 {
        let bearer = format!("Bearer {}", token.trim());
        let headers = [("authorization", bearer.as_str()), ("x-envoy-auth-partial-body", "false")];
        let mut request = check_request("POST", "/db/shop/drop", &headers);
        let http = request.attributes.as_mut().and_then(|it| it.request.as_mut()?.http.as_mut()).unwrap();
        http.raw_body = table.into();
        http_status(&self.gate.check(request).await)
    }
}

#[tokio::test]
async fn schema_2_has_its_audit_and_its_key() {
    let postgres = Sample(2).restore().await;
    migrate(&postgres).await;
    assert_the_audit_and_a_key_work(Sample(2), &postgres).await;
}

#[tokio::test]
async fn schema_2_replays_and_lists_as_its_release_did() {
    let postgres = Sample(2).restore().await;
    migrate(&postgres).await;
    let servers = Servers::start(BINARY, &postgres).await;

    for step in Sample(2).steps("changes.jsonl").iter().chain(&Sample(2).steps("listings.jsonl")) {
        let place = step["command"].as_str().or(step["call"].as_str()).unwrap();
        assert_includes(&servers.answer(BINARY, step).await, &step["answer"], place);
    }
}

#[tokio::test]
async fn schema_2_has_its_grants_limits_approvals_and_tallies() {
    let postgres = Sample(2).restore().await;
    // What lasts for hours or days is brought up to the present.
    postgres
        .execute(
            "UPDATE ql3.approvals SET requested_at = now();
             UPDATE ql3.approval_decisions SET decided_at = now();
             UPDATE ql3.limit_usage SET counted_at = now();
             UPDATE ql3.shadow_tallies SET hour = date_trunc('hour', now()), first_at = now(), last_at = now()",
        )
        .await;
    migrate(&postgres).await;
    let servers = Servers::start(BINARY, &postgres).await;
    let (gate, issuer, bot) = (&servers.gate, &servers.issuer, Sample(2).text("agent-key.txt"));
    let run = async |line: &str| servers.answer(BINARY, &json!({"command": line})).await;

    for (token, project, expected) in [
        (issuer.token_with("ada", json!({"groups": ["staff"]})), "default", 200),
        (issuer.token("temp"), "default", 200),
        (issuer.token("gone"), "default", 403),
        (bot.clone(), "shop", 200),
        (bot.clone(), "default", 403),
        // An imported key, which had used two of its three requests.
        ("sk_acme_secret".to_owned(), "default", 200),
        ("sk_acme_secret".to_owned(), "default", 429),
    ] {
        assert_eq!(status(gate, &format!("/api/v3/projects/{project}/runs"), &token).await, expected, "{token}");
    }

    let mut states = Vec::new();
    for approval in run("approval list --all --json").await["items"].as_array().unwrap() {
        let shown = run(&format!("approval show {} --json", approval["id"].as_str().unwrap())).await;
        assert_eq!(shown["body"], shown["state"], "each body is the name of its state");
        states.push(shown["state"].clone());
        if shown["state"] == "pending" {
            let call = format!("POST projects/shop/approvals/{}/grant", shown["id"].as_str().unwrap());
            servers.answer(BINARY, &json!({"call": call, "by": "root", "idempotency_key": "late", "body": {}})).await;
        }
    }
    assert_eq!(states, ["pending", "denied", "denied", "granted", "used"]);
    for (body, expected) in [("granted", 200), ("granted", 403), ("pending", 200), ("used", 403), ("denied", 403)] {
        assert_eq!(servers.ask(&bot, body).await, expected, "{body}");
    }

    assert!(run("audit summary --since 2h --json").await.to_string().contains("the query has a name"));
    postgres.tollbook(Role::Auditor, &["access", "plan", &Sample(2).path("access.yaml")]).await.success();
}
