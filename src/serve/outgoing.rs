//! From the gate's answer to Envoy's `CheckResponse`.
//!
//! Envoy allows whenever `status.code` is zero, which is also its default, so a response is only
//! ever built by [`pass`] or [`deny`].

use bytes::{Bytes, BytesMut};
use serde_json::{Map, json};
use tonic::Code;
use uuid::Uuid;

use super::headers::HeaderChanges;
use super::proto::check_response::HttpResponse;
use super::proto::header_value_option::AppendAction;
use super::proto::metadata::{Field, Value};
use super::proto::{
    CheckResponse, DeniedHttpResponse, HeaderValue, HeaderValueOption, Metadata, OkHttpResponse, Status,
};
use super::{mcp_refusal, rate_limit, refusal_page};
use crate::domain::carrier::{STAND_IN_PROTOCOL, WEBSOCKET_PROTOCOL};
use crate::domain::headers::{Headers, strip_like};
use crate::domain::identity_field::IdentityField::{self, EventId, SubjectId};
use crate::gate::follow::TICKET_FIELD;
use crate::gate::{Answer, Handling, Refusal};
use crate::registry::Route;

/// Those clients show nothing of a refusal but `error.message`. The user agent would not do, since frameworks replace it.
const SENT_BY_OPENAI_CLIENTS: &str = "x-stainless-lang";

/// `sent` are the request's headers.
pub fn response(answer: &Answer, handling: &Handling, sent: &Headers) -> CheckResponse {
    let mut id_text = Uuid::encode_buffer();
    let event_id = answer.event_id().map(|id| &*id.hyphenated().encode_lower(&mut id_text));
    let mut response = match (answer, handling.enforced) {
        (Answer::Refused(refusal, _), true) => refuse(*refusal, handling, sent, event_id),
        (Answer::ResourceMetadata(json), _) => {
            deny(Code::PermissionDenied, 200, &[("access-control-allow-origin", "*".to_owned())], json.clone(), None)
        }
        (Answer::Admitted(admission), _) if admission.listing.is_some() => {
            let listing = admission.listing.clone().unwrap_or_default();
            deny(Code::PermissionDenied, 200, &cors_headers(handling, sent), listing, event_id)
        }
        (Answer::Public | Answer::Admitted(_), _) | (Answer::Refused(..), false) => {
            pass(&HeaderChanges::new(answer, handling, sent), handling, event_id)
        }
    };
    response.dynamic_metadata.take_if(|_| !handling.backend().metadata);
    if let Some(pass) = handling.pass.as_ref().filter(|_| matches!(answer, Answer::Admitted(_)) || !handling.enforced) {
        let value = Some(Value { string_value: Some(pass.ticket.clone().into()) });
        response.dynamic_metadata.get_or_insert_default().fields.push(Field { key: TICKET_FIELD.into(), value });
    }
    response
}

fn pass(changes: &HeaderChanges<'_>, handling: &Handling, event_id: Option<&str>) -> CheckResponse {
    let (mut text, backend) = (Text::new(), handling.backend());
    let identity = || changes.identity.iter().map(|(field, value)| (*field, &**value));
    // A request that shadow mode lets pass has an event, and no identity.
    let event_alone = event_id.filter(|_| changes.identity.is_empty()).map(|id| (EventId, id));
    let dynamic_metadata = backend.metadata.then(|| text.metadata(identity().chain(event_alone))).flatten();

    let mut headers = Vec::with_capacity(changes.identity.len() + changes.set.len());
    headers.extend(identity().filter(|(field, _)| backend.sets(*field)).map(|(field, value)| {
        text.own_header(field.header(), changes.id_alone.as_deref().filter(|_| field == SubjectId).unwrap_or(value))
    }));
    headers.extend(changes.set.iter().map(|(name, value)| text.header(name, value)));
    let stand_in = changes.answers_stand_in.then(|| HeaderValueOption {
        append_action: AppendAction::AddIfAbsent.into(),
        ..text.header(WEBSOCKET_PROTOCOL, STAND_IN_PROTOCOL)
    });
    let ok = OkHttpResponse {
        headers,
        headers_to_remove: changes.remove.iter().map(|name| text.add(name)).collect(),
        response_headers_to_add: event_id
            .map(|id| text.own_header(EventId.header(), id))
            .into_iter()
            .chain(stand_in)
            .chain(changes.for_caller.map(|(name, value)| text.own_header(name, value)))
            .chain(rate_limit::headers(&handling.quotas).map(|(name, list)| HeaderValueOption {
                append_action: AppendAction::AppendIfExistsOrAdd.into(),
                ..text.header(name, &list)
            }))
            .collect(),
    };
    CheckResponse {
        status: Some(status(Code::Ok)),
        dynamic_metadata,
        http_response: Some(HttpResponse::OkResponse(ok)),
    }
}

fn refuse(refusal: Refusal, handling: &Handling, sent: &Headers, event_id: Option<&str>) -> CheckResponse {
    let (http_status, error) = refusal.on_the_wire();
    let (route, mut headers) = (handling.route.as_deref(), cors_headers(handling, sent));
    let mut body = Map::from_iter([("error".to_owned(), json!(error))]);
    headers.extend(rate_limit::headers(&handling.quotas));
    match refusal {
        Refusal::AuthenticationRequired => {
            headers.extend(route.map(|route| ("www-authenticate", challenge(route, sent))))
        }
        Refusal::TooManyFailures { retry_after }
        | Refusal::LimitReached { retry_after }
        | Refusal::TooFast { retry_after } => {
            headers.push(("retry-after", retry_after.as_secs_f64().ceil().to_string()))
        }
        Refusal::Held { approval_id } => {
            headers.push(("x-tollbook-approval-id", approval_id.to_string()));
            body.insert("approval_id".to_owned(), json!(approval_id));
        }
        _ => {}
    }
    let unmet = handling.unmet.as_deref().filter(|_| refusal.can_be_a_rules());
    let past_cap = rate_limit::past_cap(&handling.quotas).filter(|_| matches!(refusal, Refusal::LimitReached { .. }));
    let told = unmet.map(|it| [it.condition.name.clone(), it.in_words()]);
    let told = told.or_else(|| past_cap.as_ref().map(|it| [it.rule.to_owned(), it.message.clone()]));
    if let Some([rule, message]) = &told {
        if matches!(refusal, Refusal::Forbidden) && sent.all(SENT_BY_OPENAI_CLIENTS).next().is_some() {
            body.insert("error".to_owned(), json!({"code": error, "message": message}));
        }
        body.extend([("rule".to_owned(), json!(rule)), ("message".to_owned(), json!(message))]);
    }
    if let serde_json::Value::Object(remark) = json!(handling.remark) {
        body.extend(remark);
    }
    let code = match http_status {
        400 => Code::InvalidArgument,
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        404 => Code::NotFound,
        429 => Code::ResourceExhausted,
        _ => Code::Unavailable,
    };
    if let Some(kind) = sent.text("content-type").and_then(|kind| strip_like(kind, "application/grpc")) {
        // Left to itself, a proxy turns 429 into UNAVAILABLE, which clients retry.
        let for_client = if code == Code::NotFound { Code::Unimplemented } else { code };
        headers.push(("grpc-status", i32::from(for_client).to_string()));
        // No proxy translates for gRPC-Web, whose clients take an answer of headers alone.
        if kind.starts_with("-web") {
            headers.push(("grpc-message", error.to_owned()));
            return deny(code, 200, &headers, String::new(), event_id);
        }
    }
    let rule = told.map(|[_, message]| message);
    if let Some(page) = route.and_then(|route| refusal_page::for_refusal(refusal, rule, route, sent, event_id)) {
        headers.extend(page.headers);
        return deny(code, page.status, &headers, page.body, event_id);
    }
    let for_mcp = handling
        .reply_to
        .as_ref()
        .and_then(|reply| mcp_refusal::answer(refusal, unmet, past_cap, handling.remark.as_ref(), reply));
    let (http_status, body) = for_mcp.unwrap_or_else(|| (http_status, json!(body).to_string()));
    deny(code, http_status, &headers, body, event_id)
}

fn cors_headers(handling: &Handling, sent: &Headers) -> Vec<(&'static str, String)> {
    let headers = handling.route.iter().flat_map(|route| route.cors_origins.headers_for(sent.text("origin")));
    headers.map(|(name, value)| (name, value.to_owned())).collect()
}

/// Envoy sends this to the client, whatever its HTTP status, and calls no backend.
fn deny(
    code: Code,
    http_status: u16,
    headers: &[(&str, String)],
    body: String,
    event_id: Option<&str>,
) -> CheckResponse {
    let mut text = Text::new();
    let is_json = !body.is_empty() && headers.iter().all(|(name, _)| *name != "content-type");
    let kind = is_json.then_some(("content-type", "application/json"));
    let usual = kind.into_iter().chain([("cache-control", "no-store")]);
    let headers = headers.iter().map(|(name, value)| (*name, value.as_str())).chain(usual);
    let headers = headers.chain(event_id.map(|id| (EventId.header(), id)));
    let headers = headers.map(|(name, value)| text.header(name, value)).collect();
    let denied = DeniedHttpResponse { status: Some(Status { code: http_status.into() }), headers, body };
    CheckResponse {
        status: Some(status(code)),
        dynamic_metadata: text.metadata(event_id.map(|id| (EventId, id))),
        http_response: Some(HttpResponse::DeniedResponse(denied)),
    }
}

fn challenge(route: &Route, sent: &Headers) -> String {
    let challenge = route.credentials.challenge(route.credentials.read(sent, None).was_sent());
    let metadata = route.mcp_resource().map(|resource| format!(r#", resource_metadata="{}""#, resource.metadata_url()));
    [challenge, metadata.as_deref().unwrap_or_default()].concat()
}

fn status(code: Code) -> Status {
    Status { code: code.into() }
}

/// One buffer for the strings of a response.
struct Text(BytesMut);

impl Text {
    fn new() -> Self {
        Self(BytesMut::with_capacity(512))
    }

    fn add(&mut self, text: &str) -> Bytes {
        self.0.extend_from_slice(text.as_bytes());
        self.0.split().freeze()
    }

    fn header(&mut self, name: &str, value: &str) -> HeaderValueOption {
        let name = self.add(name);
        self.own_header(name, value)
    }

    /// A name that is a constant needs no copy.
    fn own_header(&mut self, name: impl Into<Bytes>, value: &str) -> HeaderValueOption {
        HeaderValueOption {
            // Envoy ignores `raw_value` here.
            header: Some(HeaderValue { key: name.into(), value: self.add(value), raw_value: Bytes::new() }),
            append_action: AppendAction::OverwriteIfExistsOrAdd.into(),
        }
    }

    fn metadata<'a>(&mut self, fields: impl IntoIterator<Item = (IdentityField, &'a str)>) -> Option<Metadata> {
        let fields = fields.into_iter().map(|(field, value)| Field {
            key: field.as_str().into(),
            value: Some(Value { string_value: Some(self.add(value)) }),
        });
        Some(Metadata { fields: fields.collect() }).filter(|metadata| !metadata.fields.is_empty())
    }
}
