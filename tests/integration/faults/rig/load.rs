//! All that goes on in a scenario apart from its faults.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use super::administrator::{Administrator, Deeds};
use super::callers::{self, Caller, ChangeKind, Standing};
use super::commands::Commands;
use super::traffic::{Exchange, Traffic};
use super::{RUNS, USAGE, ruled, short_or_long};
use crate::support::*;

pub struct Load {
    administrator: Arc<Administrator>,
    good_callers: Arc<Mutex<Vec<Caller>>>,
    tasks: Mutex<JoinSet<()>>,
}

impl Load {
    pub async fn start(stack: &Stack, commands: Arc<Commands>, issuer: Arc<TestIssuer>) -> Self {
        let key = stack.issue_key_with_id("api_app:steady", "steady").await;
        stack.admin(&["role", "grant", "default", "api_app:steady", "viewer"]).await;
        stack.admin(&["role", "grant", "default", "group:sso:readers", "viewer"]).await;
        callers::create(&stack.postgres).await;
        for callers::Limit { name, requests, unit, .. } in callers::limits() {
            stack.admin(&["limit", "set", &format!("api_app:{name}"), &format!("{requests}/{unit}")]).await;
        }
        stack
            .admin(&["limit", "set", &format!("project:{}", ruled::PLAN_PROJECT), &format!("{}/s", ruled::PLAN)])
            .await;
        let good_callers = Arc::new(Mutex::new(vec![
            Caller::good("api_app:steady", RUNS, &key),
            Caller::good("system:static-token", USAGE, STATIC_TOKEN),
            Caller::in_group(&issuer, "mover", "readers", Standing::Good),
        ]));
        let administrator = Arc::new(Administrator {
            traffic: Traffic::through(&stack.envoy),
            commands,
            issuer,
            gates: [stack.gate.address, stack.other_gates[0].address],
            deeds: Mutex::default(),
            next_change: AtomicUsize::new(0),
            tested_revocations: AtomicUsize::new(0),
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(call_steadily(administrator.clone(), good_callers.clone()));
        tasks.spawn(race_steadily(administrator.clone()));
        tasks.spawn(administrator.clone().change_steadily());
        tasks.spawn(administrator.clone().grant_temporarily());
        tasks.spawn(administrator.clone().approve_steadily());
        Self { administrator, good_callers, tasks: Mutex::new(tasks) }
    }

    pub fn good_callers(&self) -> Vec<Caller> {
        self.good_callers.lock().unwrap().clone()
    }

    /// Adds a console user to the good callers, or gives that user a new token.
    pub fn sign_in(&self) {
        let alice = Caller::good("user:sso:alice", USAGE, &self.administrator.issuer.token("alice"));
        let mut callers = self.good_callers.lock().unwrap();
        callers.retain(|caller| caller.subject != alice.subject);
        callers.push(alice);
    }

    /// Further requests by a good caller at this pace, each of which gives up after `patience`.
    pub async fn add(&self, count: u32, per_second: u32, patience: Option<Duration>) {
        self.add_by(&self.good_callers().remove(0), count, per_second, patience).await;
    }

    pub async fn add_by(&self, caller: &Caller, count: u32, per_second: u32, patience: Option<Duration>) {
        let (mut requests, mut pace) = (Vec::new(), pace(per_second));
        for _ in 0..count {
            pace.tick().await;
            requests.push(self.administrator.traffic.begin(caller.clone(), patience).await);
        }
        join_all(requests).await;
    }

    pub async fn at_once(&self, callers: Vec<Caller>) -> Vec<Exchange> {
        self.administrator.traffic.at_once(callers).await
    }

    /// One more revocation, now. Its caller, who is returned, calls as soon as it has committed.
    pub async fn revoke_one(&self) -> Caller {
        let administrator = &self.administrator;
        let change = eventually_some("a revocation has committed", async || {
            let change = administrator.next_change.fetch_add(1, Relaxed);
            (!ChangeKind::of(change).gives_access() && administrator.change(change).await).then_some(change)
        })
        .await;
        administrator.call_twice(change).await.remove(0).caller
    }

    /// Without one, the checker would have nothing to say about revocations.
    pub async fn wait_for_tested_revocation(&self) {
        let tested = || self.administrator.tested_revocations.load(Relaxed);
        let before = tested();
        eventually("a caller is admitted, revoked and refused", async || tested() > before).await;
    }

    /// The same for the other rules: each must have been seen to admit and to refuse.
    pub async fn wait_until_each_rule_is_tested(&self) {
        let is_tested = |is_ruled: fn(Standing) -> bool| {
            let first_admitted =
                self.exchanges(|it| is_ruled(it.caller.standing) && it.is_success()).into_iter().next();
            first_admitted.is_some_and(|first| {
                self.any(|it| is_ruled(it.caller.standing) && it.began > first.began && it.is_refusal())
            })
        };
        eventually("a grant has ended", async || is_tested(|it| matches!(it, Standing::Temporary(_)))).await;
        eventually("a limit is reached", async || is_tested(|it| it == Standing::Limited)).await;
        // A gate with few slots can shed the same racers in every round, so these go one at a time.
        let in_turn = async |standing| {
            if !self.any(|it| it.caller.standing == standing && it.is_refusal()) {
                for caller in ruled::round(&self.administrator.issuer, 0) {
                    self.at_once(vec![caller]).await;
                }
            }
        };
        eventually("a budget is spent", async || {
            in_turn(Standing::Paying).await;
            is_tested(|it| it == Standing::Paying)
        })
        .await;
        eventually("a use is held against a sender", async || {
            in_turn(Standing::Sending).await;
            is_tested(|it| it == Standing::Sending)
        })
        .await;
        eventually("an approval is used up", async || is_tested(|it| it == Standing::Held)).await;
        let is_out = |it: &Exchange| it.caller.standing == Standing::OutOfGroup && it.is_refusal();
        eventually("a user who left the group is refused", async || self.any(is_out)).await;
    }

    pub fn any(&self, is_wanted: impl Fn(&Exchange) -> bool) -> bool {
        self.administrator.traffic.any(is_wanted)
    }

    /// Those that have ended, in the order in which they began.
    pub fn exchanges(&self, is_wanted: impl Fn(&Exchange) -> bool) -> Vec<Exchange> {
        self.administrator.traffic.exchanges(is_wanted)
    }

    /// Ends with a question to each gate about every change, in case a later fault has lost one.
    pub async fn stop(&self) -> (Vec<Exchange>, Deeds) {
        let (administrator, mut tasks) = (&self.administrator, std::mem::take(&mut *self.tasks.lock().unwrap()));
        while let Some(ended) = tasks.try_join_next() {
            ended.unwrap();
        }
        tasks.shutdown().await;
        administrator.traffic.stop().await;
        let changes: Vec<_> = administrator.deeds.lock().unwrap().changes.keys().copied().collect();
        let probe = |change| eventually("each gate answers", async move || administrator.probe(change).await);
        stream::iter(changes).for_each_concurrent(2, probe).await;
        (self.exchanges(|_| true), administrator.deeds.lock().unwrap().clone())
    }
}

/// Never waits for an answer, as real traffic does not.
async fn call_steadily(administrator: Arc<Administrator>, good_callers: Arc<Mutex<Vec<Caller>>>) {
    let (issuer, mut pace) = (&administrator.issuer, pace(short_or_long(36, 120)));
    // What a stall has missed is not made up for, so that a slow machine can catch up.
    pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
    // The same user as a good caller, so that the gates remember both tokens' groups.
    let out_of_group = Caller::in_group(issuer, "mover", "others", Standing::OutOfGroup);
    let limited = callers::limits().map(|limit| Caller::with_key("api_app", limit.name, Standing::Limited));
    let mut good_turn = 0;
    for turn in 0_usize.. {
        pace.tick().await;
        let latest = administrator.next_change.load(Relaxed).saturating_sub(1);
        let caller = match turn % 12 {
            0 => Caller::changing(issuer, latest),
            // An earlier change, which a fault might have lost.
            6 => Caller::changing(issuer, turn / 12 % (latest + 1)),
            2 => out_of_group.clone(),
            4 | 10 => limited[0].clone(),
            8 => limited[1].clone(),
            _ => {
                let good = good_callers.lock().unwrap();
                good_turn += 1;
                good[good_turn % good.len()].clone()
            }
        };
        administrator.traffic.begin(caller, None).await;
    }
}

async fn race_steadily(administrator: Arc<Administrator>) {
    let mut pace = pace(short_or_long(1, 4));
    pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
    for round in 0.. {
        pace.tick().await;
        for caller in ruled::round(&administrator.issuer, round) {
            administrator.traffic.begin(caller, None).await;
        }
    }
}

fn pace(per_second: u32) -> tokio::time::Interval {
    tokio::time::interval(Duration::from_secs(1) / per_second)
}
