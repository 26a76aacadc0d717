//! Neighbours that loop on refusals.

use crate::faults::rig::*;
use crate::support::*;

const BUDGET: usize = 10;

async fn noisy_rig() -> Rig {
    Rig::with_portal(Stack::builder().env("TOLLBOOK_FAILURES_PER_SOURCE", BUDGET)).await
}

/// Each kind of noise, 20 times, among requests that must be admitted.
async fn make_noise(rig: &Rig, round: usize) {
    for turn in 0..20 {
        rig.load.at_once(Caller::noisy(&rig.issuer, 20 * round + turn)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn they_hurt_nobody_and_fill_no_disk_and_are_all_counted() {
    let (rig, began) = (noisy_rig().await, std::time::Instant::now());
    let rounds = short_or_long(4, 100);
    for round in 0..rounds {
        make_noise(&rig, round).await;
    }
    let minutes = began.elapsed().as_secs() as usize / 60 + 2;

    let history = rig.check("Neighbours loop on refusals").await;
    assert!(history.failures().is_empty(), "{:#?}", history.failures());
    assert!(history.totals.iter().all(|total| total.gaps == "[]"), "{:#?}", history.totals);
    let is_noise = |row: &&Row| row.project_id.as_deref() == Some(NOISY_PROJECT) && row.outcome != "allowed";
    let rows = history.rows.iter().filter(is_noise).count();
    // Four kinds of noise, on two gates.
    assert!(rows <= 4 * 2 * BUDGET * minutes, "{rows} rows");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gate_is_killed_with_their_counts_and_the_reports_say_so() {
    let rig = noisy_rig().await;
    for round in 0..2 {
        make_noise(&rig, round).await;
    }
    rig.stack.gate.kill().await;
    rig.stack.gate.restart().await;
    rig.recover().await;

    let history = rig.check("Gate killed amid refusals").await;
    let mut of_refusals = history.totals.iter().filter(|total| total.report != "usage");
    assert!(of_refusals.all(|total| total.gaps.contains("1 gate stopped reporting")), "{:#?}", history.totals);
}
