//! The shipped configuration when a gate is down, slow or stopping.

use axum::Router;
use axum::routing::post;
use futures_util::future::join_all;

use crate::support::*;

const CHECK: &str = "/envoy.service.auth.v3.Authorization/Check";
const USAGE: &str = "/v1alpha1/usage";

#[tokio::test]
async fn with_the_gate_down_every_route_is_a_503() {
    let (no_gate, backend) = (free_port(), Backend::start().await);
    let envoy = Envoy::start(no_gate.address(), backend.address).await;

    for path in
        [USAGE, "/api/v3/projects/default/runs", "/ui", "/ui/", "/ui/app.js", "/ui/style.css", "/ui/auth/config"]
    {
        envoy.get(path, STATIC_TOKEN).await.assert_refused(503, "audit_unavailable");
    }
    let upgrade = envoy.raw("GET", "/socket", &["connection: upgrade", "upgrade: websocket"]).await;
    upgrade.assert_refused(503, "audit_unavailable");
    assert_eq!(backend.request_count(), 0);
}

#[tokio::test]
async fn a_gate_that_does_not_answer_is_a_503_until_it_does() {
    let stack = Stack::start().await;

    stack.gate.signal(Signal::SIGSTOP);
    stack.get(USAGE, STATIC_TOKEN).await.assert_refused(503, "audit_unavailable");
    assert_eq!(stack.backend.request_count(), 0);

    stack.gate.signal(Signal::SIGCONT);
    assert_eq!(stack.get(USAGE, STATIC_TOKEN).await.status, 200);
}

#[tokio::test]
async fn a_check_that_reached_no_gate_goes_to_another_and_leaves_one_row() {
    // Without health checks, only the retry can help.
    let builder =
        Stack::builder().replicas(2).patch_envoy(|config| config.cluster("tollbook")["health_checks"] = ().into());
    let stack = builder.start().await;
    stack.gate.kill().await;
    let rows_before = stack.audit_count().await;

    let replies = join_all((0..40).map(|_| stack.get(USAGE, STATIC_TOKEN))).await;

    assert_eq!(replies.iter().map(|reply| reply.status).collect::<Vec<_>>(), [200; 40]);
    assert_eq!(stack.audit_count().await - rows_before, 40);
}

#[tokio::test]
async fn a_check_that_a_gate_may_have_recorded_is_not_sent_again() {
    async fn hang_up() {
        std::panic::resume_unwind(Box::new("as if the gate had died"));
    }
    let unavailable = async || [("content-type", "application/grpc"), ("grpc-status", "14")];
    let backend = Backend::start().await;
    for answer in [post(hang_up), post(unavailable)] {
        let gate = Backend::serving(Router::new().route(CHECK, answer)).await;
        let envoy = Envoy::start(gate.address, backend.address).await;

        envoy.get(USAGE, STATIC_TOKEN).await.assert_refused(503, "audit_unavailable");

        assert_eq!(gate.requests().iter().filter(|request| request.path == CHECK).count(), 1);
    }
    assert_eq!(backend.request_count(), 0);
}

#[tokio::test]
async fn an_unready_gate_is_asked_only_when_none_is_ready() {
    let stack = Stack::start().await;
    let no_database = free_port();
    let unready =
        stack.variables.clone().with("TOLLBOOK_DATABASE_URL", format!("postgres://gate@{}/db", no_database.address()));
    let unready = [Gate::start_unready(&unready).await, Gate::start_unready(&unready).await];
    let builder = Envoy::builder().authz(unready[0].address).authz(unready[1].address).authz(stack.gate.address);
    let envoy = builder.start(stack.backend.address, stack.backend.address).await;
    let six_in_a_row = async |path, status| {
        join_all((0..6).map(|_| envoy.get(path, STATIC_TOKEN))).await.iter().all(|reply| reply.status == status)
    };

    eventually("only the ready gate is asked", async || six_in_a_row(USAGE, 200).await).await;

    stack.gate.kill().await;
    eventually("the unready gates admit a public route", async || six_in_a_row("/ui/", 200).await).await;
    assert!(six_in_a_row(USAGE, 503).await);
}
