//! `envoy.service.auth.v3.Authorization/Check`

use std::sync::Arc;

use tokio::time::Instant;
use tonic::{Request, Response, Status};

use super::incoming::Incoming;
use super::intake::Unread;
use super::outgoing;
use super::proto::authorization_server::Authorization;
use super::proto::{CheckRequest, CheckResponse};
use super::traces::{CheckSpan, Traces};
use crate::gate::{Answer, Gate, Handling};

pub struct CheckService {
    pub gate: Arc<Gate>,
    pub traces: Option<Arc<Traces>>,
    pub trusted_hops: u32,
}

#[tonic::async_trait]
impl Authorization for CheckService {
    /// Never an RPC error, which a proxy that is set to fail open would take for an allow.
    async fn check(&self, request: Request<CheckRequest>) -> Result<Response<CheckResponse>, Status> {
        let arrived = Instant::now();
        let (metadata, extensions, request) = request.into_parts();
        if let Some(Unread(refusal)) = extensions.get() {
            let (answer, handling) = self.gate.refuse_unread(*refusal);
            return Ok(Response::new(outgoing::response(&answer, &handling, &Default::default())));
        }
        drop(extensions);
        let mut incoming = Incoming::parse(request);
        let span = self.traces.as_ref().map(|traces| traces.start(&metadata, |name| incoming.headers.text(name)));
        let call = incoming.take_call(&metadata, arrived, self.trusted_hops);
        drop(metadata);
        let (answer, handling) = self.gate.check(incoming.line(), call).await;
        if let Some(span) = span {
            finish(span, &answer, &handling);
        }
        Ok(Response::new(outgoing::response(&answer, &handling, &incoming.headers)))
    }
}

fn finish(span: CheckSpan, answer: &Answer, handling: &Handling) {
    let (status, result) = match answer {
        Answer::Public | Answer::ResourceMetadata(_) => (200, "public"),
        Answer::Admitted(_) => (200, "allowed"),
        Answer::Refused(refusal, _) => refusal.on_the_wire(),
    };
    let event_id = answer.event_id().map(|id| id.to_string());
    let mut attributes =
        vec![("tollbook.result", result), ("tollbook.enforced", if handling.enforced { "true" } else { "false" })];
    attributes.extend(event_id.as_deref().map(|id| ("tollbook.event_id", id)));
    span.finish(&attributes, status >= 500);
}
