//! What an approval is bound to beyond its request's text, in words for its approver.

use uuid::Uuid;

use super::AdminError;
use super::session::Session;
use crate::support::terminal;

const TERMS: &str = "SELECT encode(a.session, 'hex') AS session, a.is_first_call, a.differs, a.earlier_rounds, a.follows, \
                     (SELECT f.tool FROM ql3.approvals f WHERE f.approval_id = a.follows) AS followed_tool \
                     FROM ql3.approvals a WHERE a.approval_id = $1";

pub async fn read(session: &Session, id: Uuid) -> Result<Vec<String>, AdminError> {
    let (row, mut terms) = (session.row(TERMS, &[&id]).await?, Vec::new());
    if let Some(call) = row.try_get::<_, Option<Uuid>>("follows")? {
        let tool = row.try_get::<_, Option<&str>>("followed_tool")?.unwrap_or("a call");
        terms.push(format!(
            "This is the client's answer to a question from the server, after {tool} began to run with approval {call}. \
             The gate does not see the question. The client waits a few minutes at most, and will not answer again."
        ));
    }
    if let Some(rounds) = row.try_get::<_, Option<Vec<Uuid>>>("earlier_rounds")? {
        terms
            .push("This repeats a call with what its server asked for. The gate does not see the question.".to_owned());
        terms.extend(rounds.iter().map(|round| {
            format!(
                "Its client may have to start over, so a grant also lets the round of approval {round} run once more."
            )
        }));
    }
    if let Some(hash) = row.try_get::<_, Option<&str>>("session")? {
        terms.push(match row.try_get("is_first_call")? {
            true => format!("It is the first call of MCP session {hash}, and also fits the first call of another."),
            false => format!("It fits only MCP session {hash}."),
        });
    }
    if let Some(parts) = row.try_get::<_, Option<Vec<&str>>>("differs")? {
        terms.push(format!("An earlier approval did not fit, because these differed: {}.", parts.join(", ")));
    }
    Ok(terms.iter().map(|term| terminal::safe(term).to_string()).collect())
}
