//! Reviewing and deciding approvals over gRPC.

use tonic::Code;

use super::calls::answer;
use super::proto::Conditions;
use super::proto::access_service_client::AccessServiceClient;
use super::proto::approval_service_client::ApprovalServiceClient;
use super::*;
use crate::agents::{ROUTES, held, operator, post};

#[tokio::test]
async fn a_chat_bot_can_decide_for_a_person_but_not_for_the_one_who_asks() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let api = Api::start(&stack.postgres).await;
    let mut bot = ApprovalServiceClient::new(api.channel(Some(&api.certificates.sign(&with_uri(PORTAL)))));
    let mut reviewer = AccessServiceClient::new(api.channel(Some(&api.certificates.sign(&with_uri(PORTAL)))));
    let key = operator(&stack, "user:sso:ada").await;
    let id = held(&post(&stack, "/restore", &key, "{}").await);
    let decision = |person: &str| {
        let conditions = Conditions { on_behalf_of: person.into(), ..Default::default() };
        request!(DecideApprovalRequest { approval_id: id.clone(), conditions: conditions })
    };

    let listed = answer(bot.list_approvals(request!(ListApprovalsRequest { state: "pending" }))).await.approvals;
    assert_eq!(listed.iter().map(|it| (&it.approval_id, &*it.target)).collect::<Vec<_>>(), [(&id, "/restore")]);
    assert_eq!(answer(bot.get_approval(request!(GetApprovalRequest { approval_id: id.clone() }))).await.body, "{}");
    for ada in ["user:sso:ada", "user:mcp:ada"] {
        assert_eq!(bot.grant_approval(decision(ada)).await.unwrap_err().code(), Code::FailedPrecondition);
    }
    for (disabled, person) in [("user:sso:gone", "user:sso:gone"), (&format!("system:api:{PORTAL}"), "user:sso:bob")] {
        stack.admin(&["subject", "disable", disabled]).await;
        assert_eq!(
            bot.grant_approval(decision(person)).await.unwrap_err().message(),
            format!("{disabled} is disabled")
        );
        let read = bot.get_approval(request!(GetApprovalRequest { approval_id: id.clone() })).await;
        let review = reviewer.export_access(request!(ExportAccessRequest {})).await;
        let expected = disabled.starts_with("system:").then(|| format!("{disabled} is disabled"));
        for refusal in [read.err(), review.err()] {
            assert_eq!(refusal.map(|status| status.message().to_owned()), expected);
        }
        stack.admin(&["subject", "enable", disabled]).await;
    }
    assert_eq!(answer(bot.grant_approval(decision("user:sso:bob"))).await.decided_by, "user:sso:bob");
    assert_eq!(bot.deny_approval(decision("user:sso:eve")).await.unwrap_err().code(), Code::FailedPrecondition);

    assert_eq!(post(&stack, "/restore", &key, "{}").await.body, BACKEND_BODY);
}
