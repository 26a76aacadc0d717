//! Changes in the portal beside an access file.

use super::*;

#[tokio::test]
async fn a_revocation_outlasts_an_apply_and_a_misspelt_grantee_is_pointed_out() {
    let site = Site::start().await;
    let file = site.stack.admin(&["access", "export"]).await;
    let apply = || site.stack.postgres.tollbook(Role::Admin, &["access", "apply", "-"]).stdin(file.clone());
    apply().await.success();

    site.ok(&site.olga, "DELETE", "projects/shop/roles/user:sso:ada", json!({})).await;

    assert!(apply().await.failure(3).contains("user:sso:ada in shop: stays revoked"));
    assert_eq!(site.stack.get("/db/shop", &site.ada).await.status, 403);
    for (typed, meant) in [("user:soo:ada", "user:sso:ada"), ("group:sso:eng%C2%A0", "group:sso:eng")] {
        let path = format!("projects/shop/roles/{typed}");
        let granted = site.ok(&site.olga, "PUT", &path, json!({"role": "viewer"})).await;
        assert!(granted["notes"].to_string().contains(&format!("did you mean `{meant}`?")), "{granted}");
    }
}
