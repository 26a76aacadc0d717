//! Keys are revoked while the gates that watch their streams are well, dead, frozen or cut off.

use std::time::Duration;

use crate::faults::rig::*;
use crate::support::*;

const EVENTS: &str = "text/event-stream";

#[tokio::test(flavor = "multi_thread")]
async fn no_stream_outlives_its_right() {
    let (rig, link) = Rig::behind_link(Stack::builder()).await;
    let streams = Streams::start(&rig).await;
    // The short form shares its machine with other tests, and so allows more.
    let within = |seconds: u64| Duration::from_secs(seconds + short_or_long(20, 0));
    let signal = |signal| rig.gates().iter().for_each(|gate| gate.signal(signal));

    streams.revoke_during("well", EVENTS, within(2), async || {}).await;
    streams.revoke_during("one-killed", EVENTS, within(2), async || rig.stack.gate.kill().await).await;
    rig.stack.gate.restart().await;
    rig.recover().await;
    if short_or_long(false, true) {
        streams.revoke_during("frozen", EVENTS, within(10), async || signal(Signal::SIGSTOP)).await;
        signal(Signal::SIGCONT);
        rig.recover().await;
        for (key, state) in [("refused", LinkState::Refusing), ("cut-off", LinkState::Silent)] {
            streams.revoke_during(key, EVENTS, within(10), async || link.set(state)).await;
            link.set(LinkState::Open);
            rig.recover().await;
        }
    }
    rig.check("Streams lose their right during a fault").await;
    assert!(streams.violations().is_empty(), "{:#?}", streams.violations());

    // The checker can fail: these are not followed.
    streams.revoke_during("unfollowed", "*/*", Duration::from_secs(2), async || {}).await;
    assert!(streams.violations().iter().any(|it| it.key == "unfollowed"));
}
