//! Neighbours in the portal, which shares its database with the gates.

use futures_util::future::join_all;
use serde_json::json;

use crate::faults::rig::*;
use crate::portal::begin_request;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn they_hold_up_neither_the_gates_nor_an_administrator() {
    let rig = Rig::with_portal(Stack::builder()).await;
    let (address, idler) = (rig.portal_address(), rig.issuer.token("idler"));
    let [hoarder, root] = ["hoarder", "root"].map(|name| rig.issuer.token_with(name, json!({"groups": ["root"]})));
    for round in 0..short_or_long(2, 20) {
        let noise = [
            (&idler, "GET", "me", 9),
            (&idler, "GET", "me/events", 0),
            (&hoarder, "GET", "export", 0),
            (&hoarder, "PUT", "projects/x", 9),
        ];
        let noise = noise
            .repeat(40)
            .into_iter()
            .map(|(who, method, path, length)| begin_request(address, who, method, path, length));
        let _open = join_all(noise).await;
        let url = format!("http://{address}/tollbook/v1/subjects/user:sso:leaver{round}/disable");
        let disabled = http_client().build().unwrap().post(url).bearer_auth(&root).reply().await;
        assert_eq!(disabled.status, 200, "{disabled:?}");
    }

    let history = rig.check("Neighbours crowd the portal").await;
    assert!(history.failures().is_empty(), "{:#?}", history.failures());
}
