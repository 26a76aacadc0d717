//! Replacing the pepper, step by step as the documentation says.

use super::*;
use crate::support::*;

async fn status_at(gate: &Gate, key: &str) -> i32 {
    http_status(&gate.check(check_request("GET", RUNS, &[("authorization", &format!("Bearer {key}"))])).await)
}

#[tokio::test]
async fn at_each_step_of_a_rotation_old_and_new_gates_admit_every_key() {
    let stack = Stack::start().await;
    let postgres = &stack.postgres;
    let new = tollbook(&["pepper", "generate"]).await.success();
    let (added, promoted) = (format!("{PEPPER},{new}"), format!("{new},{PEPPER}"));
    let holding = |peppers: &str, line: &str| admin(postgres, line).env("TOLLBOOK_PEPPER", peppers);
    let gate_holding =
        async |peppers: &str| Gate::start(&stack.variables.clone().with("TOLLBOOK_PEPPER", peppers)).await;
    let statuses = async || -> Value {
        serde_json::from_str(&holding(&promoted, "pepper status --json").await.success()).unwrap()
    };
    given(postgres, &["role grant default api_app:ci viewer", "key issue api_app:ci --id ended --expires 1ms"]).await;
    let oldest = stack.issue_key_with_id("api_app:ci", "oldest").await;

    let gate_with_added = gate_holding(&added).await;
    let during = holding(&added, "key issue api_app:ci --id during").await.success();
    for key in [&oldest, &during] {
        assert_eq!((stack.get(RUNS, key).await.status, status_at(&gate_with_added, key).await), (200, 200));
    }

    let gate_with_promoted = gate_holding(&promoted).await;
    let newest = holding(&promoted, "key issue api_app:ci --id newest").await.success();
    for key in [&oldest, &during, &newest] {
        assert_eq!((status_at(&gate_with_added, key).await, status_at(&gate_with_promoted, key).await), (200, 200));
    }

    let old = statuses().await[1].clone();
    assert_eq!((old["status"].as_str(), old["live_keys"].as_u64()), (Some("needed"), Some(2)));
    let list = format!("key list --pepper {}", old["fingerprint"].as_str().unwrap());
    assert_eq!(column(&json_of(postgres, &list).await, "credential_id"), ["during", "oldest"]);
    assert!(holding(&new, "pepper status").await.failure(3).contains(&list));

    let rotated = holding(&promoted, "key rotate oldest").await.success();
    given(postgres, &["key revoke during"]).await;
    assert_eq!(statuses().await[1]["status"], "retirable");
    holding(&new, "pepper status").await.success();

    let gate_with_new = gate_holding(&new).await;
    let envoy = Envoy::start(gate_with_new.address, stack.backend.address).await;
    for (key, status) in [(&newest, 200), (&rotated, 200), (&oldest, 401), (&during, 401)] {
        assert_eq!(i32::from(envoy.get(RUNS, key).await.status), status);
        assert_eq!(status_at(&gate_with_promoted, key).await, status);
    }
}
