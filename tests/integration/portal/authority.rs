//! A change is made only on a right that holds when its turn comes, and nobody turns a passing right into a lasting one.

use futures_util::future::join;

use super::*;

const OWNER: &str = r#"{"role": "owner"}"#;

impl Site {
    async fn put_role(&self, bearer: &str, grantee: &str, role: &str) -> Reply {
        self.send(bearer, "PUT", &format!("projects/shop/roles/{grantee}"), json!({"role": role})).await
    }

    /// The token of a new program that is an owner.
    async fn owning_program(&self, maker: &str, name: &str) -> String {
        successful(self.put_role(maker, name, "owner").await);
        self.issue(maker, "shop", name).await.token
    }

    async fn has_role(&self, grantee: &str) -> bool {
        !self.list(&self.root, &format!("projects/shop/roles?subject={grantee}"), "role").await.is_empty()
    }
}

#[tokio::test]
async fn a_right_that_is_taken_away_while_the_body_is_on_its_way_changes_nothing() {
    let site = Site::start().await;
    let endings: [(&[&str], u16); 4] = [
        (&["key", "revoke", "k0"], 401),
        (&["subject", "disable", "api_app:p1"], 401),
        (&["role", "grant", "shop", "api_app:p2", "admin"], 403),
        (&["project", "archive", "shop"], 403),
    ];
    for (number, (ending, status)) in endings.into_iter().enumerate() {
        let program = format!("api_app:p{number}");
        let token = site.stack.issue_key_with_id(&program, &format!("k{number}")).await;
        site.grant("shop", &program, "owner").await;
        let (address, path) = (site.stack.envoy.address, "projects/shop/roles/user:sso:eve");
        let mut socket = begin_request(address, &token, "PUT", path, OWNER.len()).await;
        let admitted =
            "SELECT EXISTS (SELECT FROM ql3.security_audit_events WHERE subject_id = $1 AND outcome = 'allowed')";
        let id = format!("p{number}");
        eventually("the gate admits it", async || site.stack.postgres.value(admitted, &[&id]).await).await;
        site.stack.admin(ending).await;
        socket.write_all(OWNER.as_bytes()).await.unwrap();
        assert_eq!(status_of(&mut socket).await, status, "{ending:?}");
    }
    assert!(!site.has_role("user:sso:eve").await);
}

#[tokio::test]
async fn a_change_that_waits_for_the_lock_sees_the_revocation_that_held_it() {
    let site = Site::start().await;
    let revoker = site.stack.postgres.connect(Role::Superuser).await;
    let revoke = "BEGIN; LOCK ql3.change_lock; UPDATE ql3.project_role_bindings SET state = 'revoked' \
                  WHERE subject_id = 'sso:olga'";
    revoker.batch_execute(revoke).await.unwrap();
    let commit = async {
        let waiting =
            "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND relation = 'ql3.change_lock'::regclass)";
        eventually("the change waits", async || site.stack.postgres.value(waiting, &[]).await).await;
        revoker.batch_execute("COMMIT").await.unwrap();
    };
    let (refused, ()) = join(site.put_role(&site.olga, "user:sso:eve", "owner"), commit).await;
    assert_problem(&refused, 403, "may not");
    assert!(!site.has_role("user:sso:eve").await);
}

#[tokio::test]
async fn no_chain_of_programs_makes_a_groups_role_ones_own() {
    let site = Site::start().await;
    site.grant("shop", "group:sso:leads", "owner").await;
    let mia = site.issuer.token_with("mia", json!({"groups": ["leads"]}));
    let first = site.owning_program(&mia, "api_app:first").await;
    let second = site.owning_program(&first, "api_app:second").await;
    let third = site.owning_program(&second, "api_app:third").await;
    // A program whose key somebody else issued, and whose role is granted again by another.
    let lent = site.issue(&site.ada, "shop", "api_app:lent").await.token;
    successful(site.put_role(&mia, "api_app:lent", "viewer").await);
    successful(site.put_role(&site.olga, "api_app:lent", "owner").await);
    for bearer in [&mia, &first, &second, &third, &lent] {
        let why = if *bearer == mia { "comes from a group" } else { "user:sso:mia handed out" };
        for name in ["user:sso:mia", "user:web:mia", "user:mia", "agent:mcp:mia"] {
            assert_problem(&site.put_role(bearer, name, "owner").await, 403, why);
        }
        successful(site.put_role(bearer, "user:sso:newcomer", "viewer").await);
    }
    assert!(!site.has_role("user:sso:mia").await);

    // Nor does a key that was issued for a lesser program raise its issuer later.
    assert_problem(&site.put_role(&lent, "user:sso:ada", "owner").await, 403, "user:sso:ada handed out");
    successful(site.put_role(&lent, "user:sso:ada", "operator").await);
    successful(site.put_role(&lent, "agent:mcp:olga", "owner").await);
    successful(site.put_role(&site.olga, "user:sso:mia", "owner").await);

    let keys = site.list(&site.olga, "projects/shop/keys?subject=api_app:second", "issued_by").await;
    let roles = site.list(&site.olga, "projects/shop/roles?subject=api_app:first", "granted_by").await;
    assert_eq!([keys, roles], [["api_app:first"], ["user:sso:mia"]]);
}

#[tokio::test]
async fn an_mcp_client_cannot_get_round_its_approvals_with_a_programs_key() {
    let site = Site::start().await;
    site.issue(&site.olga, "shop", "api_app:till").await;
    let client = site.owning_program(&site.olga, "mcp_client:editor").await;
    let refused = site.try_issue(&client, "shop", "api_app:till").await;
    assert_eq!(site.stack.audit_row(refused.event_id()).await.reasons, ["credential_kind_refused"]);
    assert_eq!(site.list(&client, "projects/shop/keys?subject=api_app:till", "subject").await.len(), 1);
    assert_eq!(site.stack.get("/db/shop", &client).await.status, 200);
}
