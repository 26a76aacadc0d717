//! One PostgreSQL server, and what can befall it or the way to it.

use std::cell::Cell;

use crate::faults::rig::*;
use crate::support::*;

const GATE_SESSIONS: &str = "SELECT pid FROM pg_stat_activity WHERE usename = 'gate'";
const END_GATE_SESSIONS: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'gate'";

#[tokio::test(flavor = "multi_thread")]
async fn killed() {
    let rig = Rig::start().await;
    let postgres = &rig.stack.postgres;

    let kill = async || {
        postgres.kill().await;
        rig.refused_with("audit_unavailable").await;
        assert_eq!(rig.stack.envoy.get_anonymously("/ui/").await.status, 200);
        assert!(rig.stack.gate.is_ready().await, "an outage must not take the gate out of service");
    };
    rig.rounds(kill, async || postgres.restart().await).await;

    rig.check("PostgreSQL killed").await;
    rig.logged("the database is unavailable").await;
    rig.logged("connected to the database").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn cut_off_between_an_insert_and_its_reply() {
    let (rig, link) = Rig::behind_link(Stack::builder()).await;

    let cut = async || {
        link.set(LinkState::CuttingAfterInsert);
        for _ in 0..5 {
            rig.refused_with("audit_unavailable").await;
        }
    };
    rig.rounds(cut, async || link.set(LinkState::Open)).await;

    let history = rig.check("Connection cut after an INSERT").await;
    let allowed = history.allowed_requests();
    assert!(history.failures().iter().any(|it| allowed.contains(it.request_id())), "no cut came after a commit");
}

#[tokio::test(flavor = "multi_thread")]
async fn hung() {
    let rig = Rig::start().await;
    let postgres = &rig.stack.postgres;
    let first_sessions: Vec<i32> = postgres.column(GATE_SESSIONS, &[]).await;

    let hang = async || {
        postgres.freeze();
        rig.refused_with("audit_unavailable").await;
        for gate in rig.gates() {
            assert_eq!(http_status(&gate.check(check_with(USAGE, STATIC_TOKEN)).await), 503);
            gate.log_line("no answer").await;
        }
    };
    rig.rounds(hang, async || postgres.thaw()).await;

    let are_replaced =
        async || postgres.column(GATE_SESSIONS, &[]).await.iter().all(|pid| !first_sessions.contains(pid));
    eventually("the connections have been replaced", are_replaced).await;
    rig.check("PostgreSQL hangs").await;
    assert!(!rig.stack.envoy.process.log().contains("ext_authz_error"), "Envoy gave up before a gate answered");
}

#[tokio::test(flavor = "multi_thread")]
async fn behind_a_network_that_drops_everything() {
    let (rig, link) = Rig::behind_link(Stack::builder()).await;

    let silence = async || {
        link.set(LinkState::Silent);
        rig.refused_with("audit_unavailable").await;
    };
    rig.rounds(silence, async || link.set(LinkState::Open)).await;

    rig.check("Network drops every packet").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn read_only() {
    let rig = Rig::start().await;
    let postgres = &rig.stack.postgres;

    let forbid_writes = async || {
        postgres.set("default_transaction_read_only", "on").await;
        rig.refused_with("audit_unavailable").await;
    };
    rig.rounds(forbid_writes, async || postgres.set("default_transaction_read_only", "off").await).await;

    rig.check("PostgreSQL turns read-only").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn refusing_connections() {
    let (rig, link) = Rig::behind_link(Stack::builder()).await;
    let postgres = &rig.stack.postgres;

    let close_port = async || {
        link.set(LinkState::Refusing);
        rig.refused_with("audit_unavailable").await;
    };
    rig.rounds(close_port, async || link.set(LinkState::Open)).await;

    let use_up_slots = async || {
        postgres.execute("ALTER ROLE gate CONNECTION LIMIT 0").await;
        postgres.execute(END_GATE_SESSIONS).await;
        rig.refused_with("audit_unavailable").await;
    };
    rig.rounds(use_up_slots, async || postgres.execute("ALTER ROLE gate CONNECTION LIMIT -1").await).await;

    rig.check("Connections refused, or no slot free").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn unable_to_store_the_row() {
    let rig = Rig::start().await;
    let postgres = &rig.stack.postgres;
    // The trigger raises what a full disk does. It is made part of the expected catalog, since a
    // gate that noticed it would stop trying to insert.
    postgres
        .execute(
            "CREATE TABLE public.disk AS SELECT false AS is_full;
             CREATE FUNCTION public.fail_if_full() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
                 IF (SELECT is_full FROM public.disk) THEN RAISE disk_full USING MESSAGE = 'No space left on device'; END IF;
                 RETURN NULL;
             END $$;
             CREATE TRIGGER disk AFTER INSERT ON ql3.security_audit_events EXECUTE FUNCTION public.fail_if_full();
             INSERT INTO ql3.expected_catalog SELECT * FROM ql3.describe_catalog() ON CONFLICT DO NOTHING",
        )
        .await;

    let fill = async || {
        postgres.execute("UPDATE public.disk SET is_full = true").await;
        rig.refused_with("audit_unavailable").await;
        rig.logged("No space left on device (SQLSTATE 53100)").await;
    };
    rig.rounds(fill, async || postgres.execute("UPDATE public.disk SET is_full = false").await).await;

    let locker = postgres.connect(Role::Superuser).await;
    let lock = async || {
        locker.batch_execute("BEGIN; LOCK ql3.security_audit_events IN SHARE MODE").await.unwrap();
        rig.refused_with("audit_unavailable").await;
    };
    rig.rounds(lock, async || locker.batch_execute("ROLLBACK").await.unwrap()).await;

    rig.check("INSERT fails, or waits for a lock").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn not_there_at_start() {
    let rig = Rig::start().await;
    let postgres = &rig.stack.postgres;

    postgres.stop().await;
    for gate in rig.gates() {
        gate.kill().await;
    }
    let start_database_late = async {
        for gate in rig.gates() {
            let is_listening = async || tokio::net::TcpStream::connect(gate.ops_address).await.is_ok();
            eventually("the gate has started", is_listening).await;
            assert_eq!((gate.ops("/healthz").await.status, gate.ops("/readyz").await.status), (200, 503));
        }
        rig.refused_with("audit_unavailable").await;
        postgres.restart().await;
        rig.recover().await;
    };
    tokio::join!(rig.gates()[0].restart(), rig.gates()[1].restart(), start_database_late);

    rig.check("No database at start").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn given_a_new_password() {
    let (postgres, files) = (Postgres::start().await, scratch());
    let password = postgres.cluster.password.clone();
    let builder = Stack::builder()
        .env("TOLLBOOK_DATABASE_URL", postgres.url(Role::Runtime).replace(&format!(":{password}"), ""))
        .env("TOLLBOOK_DATABASE_PASSWORD_FILE", files.write("password", password));
    let rig = Rig::start_on(postgres, builder).await;
    let (postgres, version) = (&rig.stack.postgres, Cell::new(0));

    let change_on_server = async || {
        version.set(version.get() + 1);
        postgres.execute(&format!("ALTER ROLE gate PASSWORD 'p@ss/word {}'", version.get())).await;
        postgres.execute(END_GATE_SESSIONS).await;
        rig.refused_with("audit_unavailable").await;
    };
    let change_in_file = async || drop(files.write("password", format!("p@ss/word {}\n", version.get())));
    rig.rounds(change_on_server, change_in_file).await;

    rig.check("The password changes").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn behind_pgbouncer() {
    let postgres = Postgres::start().await;
    let pooler = PgBouncer::start(&postgres).await;
    let builder = Stack::builder().env("TOLLBOOK_DATABASE_URL", pooler.url(&postgres, Role::Runtime));
    let rig = Rig::administered_at(pooler.url(&postgres, Role::Admin), postgres, builder).await;
    let postgres = &rig.stack.postgres;

    rig.load.add(100, 200, None).await;
    assert!(!rig.load.any(|it| it.is_good() && !it.is_success()), "a request failed with nothing wrong");
    let kill = async || {
        postgres.kill().await;
        rig.refused_with("audit_unavailable").await;
    };
    rig.rounds(kill, async || postgres.restart().await).await;

    rig.check("PostgreSQL killed behind PgBouncer").await;
}
