//! Nothing is broken, but one caller takes all that it can of the slots, the queues and the locks.

use std::time::{Duration, Instant};

use envoy_types::pb::envoy::config::core::v3::{Address, SocketAddress, address};
use envoy_types::pb::envoy::service::auth::v3::attribute_context::Peer;
use envoy_types::pb::envoy::service::auth::v3::authorization_client::AuthorizationClient;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio_postgres::Client;

use crate::faults::rig::*;
use crate::support::*;

/// Few, so that a small flood could fill them.
const SLOTS: u32 = 96;
const SHED: &[&str] = &[r#"cause="overloaded""#];
const HOG: &str = "api_app:hog";

fn with_few_slots() -> StackBuilder {
    Stack::builder().env("TOLLBOOK_MAX_IN_FLIGHT", SLOTS)
}

async fn member(stack: &Stack, subject: &str) -> Caller {
    stack.grant("default", subject, "operator").await;
    Caller::good(subject, RUNS, &stack.issue_key(subject).await)
}

/// With a limit that it never reaches.
async fn limited(stack: &Stack, subject: &str) -> Caller {
    let caller = member(stack, subject).await;
    stack.admin(&["limit", "set", subject, "1000000/mo"]).await;
    Caller { standing: Standing::Limited, ..caller }
}

async fn hog(stack: &Stack) -> Caller {
    limited(stack, HOG).await
}

/// As a gate would whose session hangs in mid-commit.
async fn hold_the_hogs_turn(postgres: &Postgres) -> Client {
    let holder = postgres.connect(Role::Superuser).await;
    holder.batch_execute(&format!("BEGIN; SELECT ql3.take_turns('{{{HOG}}}', NULL)")).await.unwrap();
    holder
}

async fn has_session_waiting_for(postgres: &Postgres, event: &str) -> bool {
    let sql = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE usename = $1 AND wait_event = $2)";
    postgres.value(sql, &[&Role::Runtime.login(), &event]).await
}

async fn assert_served(
    rig: &Rig,
    scenario: &str,
    noise_began: Instant,
    is_bystander: impl Fn(&Caller) -> bool,
) -> History {
    let noise_ended = Instant::now();
    let history = rig.check(scenario).await;
    let is_meanwhile = |it: &&Exchange| it.began > noise_began && it.began < noise_ended && is_bystander(&it.caller);
    assert!(history.exchanges.iter().filter(is_meanwhile).any(Exchange::is_success), "nobody else called");
    // A flood leaves 14 of the slots to new callers at one address. On a busy machine, the bystanders fill those.
    let is_crowded = |one: &Exchange| {
        one.is_503("overloaded")
            && history.beside(one).filter(|it| is_bystander(&it.caller)).count() > SLOTS as usize / 8
    };
    let unserved = history.unserved(|it| is_bystander(&it.caller) && !is_crowded(it));
    assert!(unserved.is_empty(), "{} were not served, such as {:#?}", unserved.len(), unserved.first());
    history
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_that_repeats_a_held_call_and_hangs_up_hurts_nobody_else() {
    let (rig, link) = Rig::behind_link(with_few_slots()).await;
    let (path, body) = (format!("{RUNS}/1/cancellation"), Some("{}".to_owned()));
    let agent = Caller { path, body, standing: Standing::Held, ..member(&rig.stack, "agent:loop").await };
    rig.load.at_once(vec![agent.clone(); 8]).await;

    // At one statement for each call, the gates could take a fifth of these.
    link.set(LinkState::Lagging(Duration::from_millis(30)));
    let began = Instant::now();
    rig.load.add_by(&agent, 300 * short_or_long(2, 15), 300, Some(Duration::from_millis(40))).await;
    link.set(LinkState::Open);

    assert_served(&rig, "A held call in a loop", began, |it| it.subject != agent.subject).await;
    let opened = "SELECT count(*) FROM ql3.approvals WHERE subject = 'agent:loop'";
    assert_eq!(rig.stack.postgres.value::<i64>(opened, &[]).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn strangers_at_many_addresses_who_name_a_good_key_take_nothing_from_known_callers() {
    let (rig, link) = Rig::behind_link(with_few_slots()).await;
    rig.recover().await;
    let (gate, forged) = (&rig.stack.gate, format!("ql3c_steady_{}", "A".repeat(43)));
    let client = AuthorizationClient::new(gate.channel().await);
    let knock = async |number: u32| {
        let mut check = check_with(RUNS, &forged);
        let socket = SocketAddress { address: format!("192.0.2.{}", number % 200), ..Default::default() };
        let address = Address { address: Some(address::Address::SocketAddress(socket)) };
        check.attributes.as_mut().unwrap().source = Some(Peer { address: Some(address), ..Default::default() });
        assert_ne!(http_status(client.clone().check(check).await.unwrap().get_ref()), 200);
    };

    link.set(LinkState::Lagging(Duration::from_millis(40)));
    let began = Instant::now();
    for _ in 0..short_or_long(8, 60) {
        join_all((0..2 * SLOTS).map(&knock)).await;
    }
    link.set(LinkState::Open);

    assert!(gate.metric("tollbook_unaudited_total", SHED).await > f64::from(SLOTS));
    let ended = Instant::now();
    let history = rig.check("A flood of forged keys").await;
    // The rig's other callers are new to the gate, and so strangers themselves.
    assert!(history.exchanges.iter().any(|it| it.is_good() && it.is_success() && (began..ended).contains(&it.began)));
    // Strangers leave a quarter of the slots. On a busy machine, the rig's own requests can pile up and fill that.
    let is_crowded = |one: &Exchange| one.is_503("overloaded") && history.beside(one).count() >= SLOTS as usize / 5;
    let unserved = history.unserved(|it| it.is_good() && !is_crowded(it));
    assert!(unserved.is_empty(), "{} were not served, such as {:#?}", unserved.len(), unserved.first());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_busy_limited_subject_whose_turn_is_stuck_stalls_no_other_caller() {
    let postgres = Postgres::start().await;
    let _standby = Standby::of(&postgres).await;
    // So long that a request ends only by being served or shed, however slow the machine is.
    let rig = Rig::start_on(postgres, with_few_slots().env("TOLLBOOK_CHECK_TIMEOUT", "60s")).await;
    let (postgres, hog) = (&rig.stack.postgres, hog(&rig.stack).await);
    // Turns are taken in the order of their names.
    let neighbours = [limited(&rig.stack, "api_app:earlier").await, limited(&rig.stack, "api_app:later").await];

    let began = Instant::now();
    rig.load.add_by(&hog, 100 * short_or_long(1, 10), 100, None).await;
    let holder = hold_the_hogs_turn(postgres).await;
    let stuck = Instant::now();
    let free_it = async {
        let is_shed = |it: &Exchange| it.caller.subject == HOG && it.began > stuck && it.is_503("overloaded");
        eventually("it has used up its share", async || rig.load.any(is_shed)).await;
        let full = Instant::now();
        for standing in [Standing::Good, Standing::Limited, Standing::Paying] {
            let is_served = |it: &Exchange| it.caller.standing == standing && it.began > full && it.is_success();
            eventually("the others are served meanwhile", async || rig.load.any(is_served)).await;
        }
        rig.load.at_once([neighbours.clone(), neighbours].concat()).await;
        let freed = Instant::now();
        holder.batch_execute("ROLLBACK").await.unwrap();
        freed
    };
    let ((), freed) = tokio::join!(rig.load.add_by(&hog, 3 * SLOTS, 300, None), free_it);

    let history = assert_served(&rig, "A limited subject's turn is stuck", began, |it| it.subject != HOG).await;
    let own = history.exchanges.iter().filter(|it| it.caller.subject == HOG);
    assert!(
        own.clone().all(|it| it.is_503("overloaded") || (it.is_success() && (it.began < stuck || it.ended > freed)))
    );
    let used: i64 =
        postgres.value("SELECT admitted[5]::bigint FROM ql3.limit_usage WHERE subject_id = 'hog'", &[]).await;
    assert_eq!(used as usize, own.filter(|it| it.is_success()).count());
    assert_eq!(used as usize, history.allowed_rows().filter(|row| row.subject().as_deref() == Some(HOG)).count());
}

#[tokio::test]
async fn a_commit_that_gives_up_a_stuck_turn_keeps_the_others_though_another_gate_waits_for_them() {
    let postgres = Postgres::start().await;
    postgres.execute("SELECT ql3.take_turns('{api_app:earlier,api_app:later}', NULL)").await;
    let _stuck = hold_the_hogs_turn(&postgres).await;
    let (one, other) = (postgres.connect(Role::Superuser).await, postgres.connect(Role::Superuser).await);
    let take = async |gate: &Client, patience: &str| -> Vec<String> {
        gate.batch_execute("BEGIN").await.unwrap();
        let sql = "SELECT ql3.take_turns('{api_app:earlier,api_app:hog,api_app:later,api_app:new}', $1, true)";
        gate.query_one(sql, &[&patience]).await.unwrap().get(0)
    };
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'transactionid'";

    let (missed, missed_by_other) = tokio::join!(take(&one, "2s"), async {
        eventually("one waits", async || postgres.value::<i64>(waiting, &[]).await == 1).await;
        take(&other, "2500ms").await
    });

    assert_eq!((missed, missed_by_other.len()), (vec![HOG.to_owned()], 4));
}

#[tokio::test]
async fn a_turn_ends_before_the_standby_answers_but_the_request_waits_for_it() {
    let stack = Stack::start().await;
    let (postgres, hog) = (&stack.postgres, hog(&stack).await);
    assert_eq!(stack.get(RUNS, &hog.bearer).await.status, 200);
    postgres.set("synchronous_standby_names", "absent").await;
    // Commits begin to wait only when the checkpointer has read that too.
    postgres.execute("CHECKPOINT").await;

    let look = async {
        eventually("the gate waits", async || has_session_waiting_for(postgres, "SyncRep").await).await;
        postgres.execute("BEGIN; SELECT FROM ql3.turns WHERE holder = 'api_app:hog' FOR UPDATE NOWAIT; ROLLBACK").await;
    };
    let (reply, ()) = tokio::join!(stack.get(RUNS, &hog.bearer), look);

    reply.assert_refused(503, "audit_unavailable");
    assert_eq!(stack.backend.request_count(), 1);
    let elsewhere = postgres.connect(Role::Runtime).await.batch_execute("SELECT ql3.await_standby(now())").await;
    assert!(format!("{elsewhere:?}").contains("changed before a commit was confirmed"));
}

#[tokio::test]
async fn a_key_that_is_revoked_while_its_request_waits_for_a_turn_is_refused() {
    let stack = Stack::builder().env("TOLLBOOK_CHECK_TIMEOUT", "30s").start().await;
    let (postgres, hog) = (&stack.postgres, hog(&stack).await);
    let holder = hold_the_hogs_turn(postgres).await;

    let revoke = async {
        eventually("the gate waits", async || has_session_waiting_for(postgres, "transactionid").await).await;
        stack.admin(&["subject", "disable", HOG]).await;
    };
    let (reply, ()) = tokio::join!(stack.get(RUNS, &hog.bearer), revoke);

    reply.assert_refused(401, "authentication_required");
    drop(holder);
}

#[tokio::test]
async fn a_subjects_report_counts_the_checks_that_were_shed_or_says_that_it_cannot() {
    let stack = Stack::builder().env("TOLLBOOK_MAX_IN_FLIGHT", 4).env("TOLLBOOK_CHECK_TIMEOUT", "30s").start().await;
    let (hog, other_key) = (hog(&stack).await, stack.issue_key(HOG).await);
    assert_eq!(stack.get(RUNS, &hog.bearer).await.status, 200);
    let holder = hold_the_hogs_turn(&stack.postgres).await;

    let overflow = async {
        eventually("its share is used up", async || stack.gate.metric("tollbook_in_flight", &[]).await == 3.0).await;
        // The first is shed unread, and the second once it is found to be the hog's.
        for key in [&hog.bearer, &other_key] {
            stack.get(RUNS, key).await.assert_refused(503, "overloaded");
        }
        holder.batch_execute("ROLLBACK").await.unwrap();
    };
    tokio::join!(join_all((0..3).map(|_| stack.get(RUNS, &hog.bearer))), overflow);

    let summary = async |filter: [&str; 2]| -> Value {
        let args = [&["audit", "summary", "--enforced", "--json"][..], &filter].concat();
        serde_json::from_str(&stack.admin(&args).await).unwrap()
    };
    let (own, all) = (summary(["--subject", HOG]).await, summary(["--project", "default"]).await);
    assert_eq!(json!([own["refused"], all["refused"], all["gaps"]]), json!([1, 2, []]));
    assert!(own["gaps"].to_string().contains("left out"), "{own}");
}

#[tokio::test]
async fn a_held_call_that_waits_for_its_turn_takes_one_row_from_its_budget() {
    let routes = "version: 1
permissions: {drop: {role: operator, approval: everyone}}
routes: [{operation: drop, method: POST, path: /drop, project: default, permission: drop}]";
    let stack = Stack::builder().routes(routes).env("TOLLBOOK_FAILURES_PER_SOURCE", 2);
    let stack = stack.env("TOLLBOOK_CHECK_TIMEOUT", "30s").start().await;
    let (postgres, agent) = (&stack.postgres, member(&stack, "agent:loop").await);
    let ask = async || stack.request("POST", "/drop").bearer_auth(&agent.bearer).body("{}").reply().await;
    assert!(ask().await.header("x-tollbook-approval-id").is_some());
    let holder = postgres.connect(Role::Superuser).await;
    holder.batch_execute("BEGIN; SELECT ql3.take_turns('{agent:loop}', NULL)").await.unwrap();

    let release = async {
        let lookups = async || stack.gate.metric("tollbook_batch_size_count", &[r#"statement="lookup""#]).await;
        let before = lookups().await;
        eventually("it has been decided again and again", async || lookups().await > before + 3.0).await;
        holder.batch_execute("ROLLBACK").await.unwrap();
    };
    let (repeat, ()) = tokio::join!(ask(), release);

    assert_eq!(stack.audit_row(repeat.event_id()).await.outcome, "approval_required");
}

/// The commit of one row of the hog's, with whatever else the batch needs.
fn commit_with(further: &Value) -> String {
    format!(
        "ql3.record_events_v2((SELECT stamp FROM ql3.fact_changes ORDER BY number DESC LIMIT 1), false,
            ARRAY[gen_random_uuid()], '{{NULL}}', '{{run.list}}', '{{default}}', '{{api_app}}', '{{hog}}', '{{test}}',
            '{{allowed}}', '{{role_grant}}', '{{1}}', '{{1}}', '{{t}}', ARRAY[NULL, '{further}'], '{{f}}', '{{NULL}}', '{{t}}')"
    )
}

/// The least of a few tries, since one may split a page.
async fn buffers_touched(session: &Client, call: &str) -> u64 {
    let mut least = u64::MAX;
    for _ in 0..5 {
        let explain = format!("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM {call}");
        let plan: Value = session.query_one(&explain, &[]).await.unwrap().get(0);
        let blocks = ["Shared Hit Blocks", "Shared Read Blocks"].map(|kind| plan[0]["Plan"][kind].as_u64().unwrap());
        least = least.min(blocks.iter().sum());
    }
    least
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_costs_no_more_however_many_came_before_it_during_a_backup() {
    let rig = Rig::start().await;
    let (postgres, began) = (&rig.stack.postgres, Instant::now());
    hog(&rig.stack).await;
    let backup = postgres.connect(Role::Owner).await;
    backup.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM ql3.limit_usage").await.unwrap();
    let gate = postgres.connect(Role::Runtime).await;
    // Each of these has expired by the next, which so opens another and drops the oldest.
    let approval = json!({
        "digest": "00", "lifetime_seconds": 0.000_001, "method": "POST", "host": "", "target": "/", "headers": "", "body": ""
    });

    for (further, count) in [(json!({}), 3_000), (json!({"conditions": [{"approval": approval}]}), 1_000)] {
        let call = commit_with(&further);
        let repeat = async |count: u32| {
            let sql = format!("DO $$ BEGIN FOR i IN 1..50 LOOP PERFORM {call}; END LOOP; END $$");
            for _ in 0..count / 50 {
                gate.batch_execute(&sql).await.unwrap();
            }
        };
        repeat(300).await;
        let at_first = buffers_touched(&gate, &call).await;
        repeat(count).await;
        let later = buffers_touched(&gate, &call).await;
        assert!(later <= at_first + at_first / 20 + 5, "{further}: {at_first} buffers at first, and then {later}");
    }

    assert_eq!(postgres.value::<i64>("SELECT count(*) FROM ql3.approvals WHERE subject = $1", &[&HOG]).await, 200);
    assert_served(&rig, "A limited subject during a backup", began, |_| true).await;
}
