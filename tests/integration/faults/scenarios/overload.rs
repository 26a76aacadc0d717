//! More checks than the gates can serve. A slow database sets what they can, so that the test
//! need not use up the machine.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use crate::faults::rig::*;
use crate::support::*;

/// Envoy's default circuit breaker trips at this number, and would answer for the gate.
const CROWD: usize = 1_024;
/// Of which the strangers at one address may have the crowd's number.
const SLOTS: usize = 1_820;

#[tokio::test(flavor = "multi_thread")]
async fn at_ten_times_their_capacity_the_gates_shed_quickly_and_serve_the_rest() {
    let (max_in_flight, delay_ms, seconds) = (short_or_long(4, 10), 400, short_or_long(3, 15));
    // At most, since each check holds its slot for the delay or longer.
    let capacity = 2 * max_in_flight * 1_000 / delay_ms;
    let (rig, link) = Rig::behind_link(Stack::builder().env("TOLLBOOK_MAX_IN_FLIGHT", max_in_flight)).await;

    link.set(LinkState::Slow(Duration::from_millis(delay_ms.into())));
    let began = Instant::now();
    rig.load.add(10 * capacity * seconds, 10 * capacity, None).await;
    let ended = Instant::now();
    link.set(LinkState::Open);
    rig.recover().await;

    let history = rig.check("Ten times the capacity").await;
    let flood = || history.exchanges.iter().filter(|it| it.is_good() && it.began > began && it.ended < ended);
    let served: Vec<_> = flood().filter(|it| it.is_success()).collect();
    let shed: Vec<_> = flood().filter(|it| it.is_503("overloaded")).collect();
    assert_eq!(served.len() + shed.len(), flood().count(), "a check that was taken on must be served");
    assert!(shed.len() > 5 * served.len(), "{} were shed and {} served", shed.len(), served.len());
    assert!(served.iter().any(|it| it.began > began + (ended - began) / 2), "service stopped");
    let allowed = history.allowed_requests();
    assert!(!shed.iter().any(|it| allowed.contains(it.request_id())));
    let [to_serve, to_shed] = [&served, &shed].map(|group| median(group.iter().map(|it| it.duration())));
    assert!(to_shed < to_serve / short_or_long(1, 10), "shedding took {to_shed:?} and serving {to_serve:?}");
    println!(
        "note | In {seconds} s at ten times the capacity or more, {} good requests were served (median {to_serve:.0?}) \
         and {} shed (median {to_shed:.1?}).",
        served.len(),
        shed.len()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn with_a_large_share_used_up_it_is_the_gate_that_sheds_and_its_memory_stays_flat() {
    let postgres = Postgres::start().await;
    let link = Link::to(&postgres).await;
    let stack = Stack::builder()
        .env("TOLLBOOK_DATABASE_URL", link.url(&postgres) + "?connect_timeout=90")
        .env("TOLLBOOK_CHECK_TIMEOUT", "60s")
        .env("TOLLBOOK_FAILURES_PER_SOURCE", CROWD)
        .env("TOLLBOOK_MAX_IN_FLIGHT", SLOTS)
        .start_on(postgres)
        .await;
    // The token is good but opens no project, so that no backend has to take the crowd.
    let clients = [(); 2].map(|()| http_client().http2_prior_knowledge().build().unwrap());
    let request = |client: usize| clients[client].get(stack.envoy.url(RUNS)).bearer_auth(STATIC_TOKEN);
    let gauge = async |name, labels: &[&str]| stack.gate.metric(name, labels).await as usize;

    link.set(LinkState::Holding);
    let is_waiting = async || stack.gate.is_ready().await && gauge("tollbook_pool_connections", &[]).await == 0;
    eventually("the gate has noticed", is_waiting).await;
    let held = tokio::spawn(join_all((0..CROWD).map(|number| request(number % 2).reply())));
    eventually("the share is used up", async || gauge("tollbook_in_flight", &[]).await == CROWD).await;

    // If the gate kept these, each thousand would cost it 16 MiB.
    let padding = "p".repeat(16 * 1024);
    let flood = async |count| {
        let replies = stream::iter(0..count).map(|_| stack.request("GET", RUNS).bearer_auth(&padding).reply());
        replies.buffer_unordered(8).for_each(async |reply| reply.assert_refused(503, "overloaded")).await;
    };
    let count = short_or_long(1_000, 10 * CROWD);
    flood(100).await;
    let before = resident_kib(&stack.gate);
    flood(count).await;
    let after = resident_kib(&stack.gate);
    assert!(after < before + 4 * 1024, "memory grew from {before} to {after} KiB");
    assert_eq!(gauge("tollbook_unaudited_total", &[r#"cause="overloaded""#]).await, 100 + count);

    link.set(LinkState::Open);
    held.await.unwrap().iter().for_each(|reply| reply.assert_refused(403, "forbidden"));
    assert_eq!(stack.audit_count().await, CROWD as i64);
    println!(
        "note | With {CROWD} checks waiting, a gate shed {count} more of 16 KiB each; \
         its resident memory went from {before} to {after} KiB."
    );
}

fn resident_kib(gate: &Gate) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", gate.process().pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}
