//! From the gate's answer to Envoy's `CheckResponse`.
//!
//! Envoy allows whenever `status.code` is zero, which is also its default, so a response is only
//! ever built by [`pass`] or [`refuse`].

use envoy_types::pb::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use envoy_types::pb::envoy::config::core::v3::{HeaderValue, HeaderValueOption};
use envoy_types::pb::envoy::service::auth::v3::check_response::HttpResponse;
use envoy_types::pb::envoy::service::auth::v3::{CheckResponse, DeniedHttpResponse, OkHttpResponse};
use envoy_types::pb::envoy::r#type::v3::HttpStatus;
use envoy_types::pb::google::protobuf::{Struct, Value, value::Kind};
use envoy_types::pb::google::rpc::Status;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tonic::Code;

use crate::admission::{Admission, Answer, Refusal, Ruling};
use crate::domain::subject::SubjectType;

/// A header for the backend, and its name in Envoy's dynamic metadata.
type Field = (&'static str, &'static str);

const SUBJECT_TYPE: Field = ("x-tollbook-subject-type", "subject_type");
const SUBJECT_ID: Field = ("x-tollbook-subject-id", "subject_id");
const ASSURANCE: Field = ("x-tollbook-assurance", "assurance");
const OPERATION: Field = ("x-tollbook-operation", "operation");
const EVENT_ID: Field = ("x-tollbook-event-id", "event_id");
const EXPIRES_AT: Field = ("x-tollbook-expires-at", "expires_at");
const PROJECT: Field = ("x-tollbook-project", "project");
const ROLE: Field = ("x-tollbook-role", "role");
const FIELDS: [Field; 8] = [SUBJECT_TYPE, SUBJECT_ID, ASSURANCE, OPERATION, EVENT_ID, EXPIRES_AT, PROJECT, ROLE];

/// With one of these, a backend would run another method than the one that was authorized.
const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

const OUTSIDE_VISIBLE_ASCII: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

/// Whether a client may not send this lower-case header. Many backends read `_` as `-`.
pub fn is_reserved(name: &str) -> bool {
    is_identity_header(name) || METHOD_OVERRIDES.iter().any(|o| o.len() == name.len() && starts_like(name, o))
}

fn is_identity_header(name: &str) -> bool {
    starts_like(name, "x-tollbook-")
}

fn starts_like(name: &str, prefix: &str) -> bool {
    // CGI-style servers turn every other punctuation mark into `_` as well.
    name.len() >= prefix.len()
        && name.bytes().zip(prefix.bytes()).all(|(a, b)| a == b || (b == b'-' && !a.is_ascii_alphanumeric()))
}

/// `reserved_headers` are those that the request had.
pub fn response(answer: &Answer, reserved_headers: Vec<String>) -> CheckResponse {
    let event_id = match &answer.ruling {
        Ruling::Admitted(Admission { receipt, .. }) | Ruling::Refused(_, Some(receipt)) => {
            Some(receipt.event_id().to_string())
        }
        Ruling::Public | Ruling::Refused(_, None) => None,
    };
    let identity = match (&answer.ruling, &event_id) {
        (Ruling::Refused(refusal, _), _) if answer.enforced => return refuse(*refusal, event_id),
        (Ruling::Admitted(admission), Some(event_id)) => identity(admission, event_id),
        _ => Vec::new(),
    };
    let removed = headers_to_remove(answer, &identity, reserved_headers);
    pass(identity, removed, event_id)
}

fn identity(admission: &Admission, event_id: &str) -> Vec<(Field, String)> {
    let subject = &admission.principal.actor().subject;
    let assurance = if subject.kind() == SubjectType::User { "single_factor" } else { "service" };
    let mut fields = Vec::with_capacity(FIELDS.len());
    fields.extend([
        (SUBJECT_TYPE, subject.kind().as_str().to_owned()),
        (SUBJECT_ID, utf8_percent_encode(subject.id(), OUTSIDE_VISIBLE_ASCII).collect()),
        (ASSURANCE, assurance.to_owned()),
        (OPERATION, admission.operation.as_str().to_owned()),
        (EVENT_ID, event_id.to_owned()),
        (EXPIRES_AT, format!("{:.0}", admission.principal.expires_at())),
    ]);
    if let Some((project, role)) = &admission.grant {
        fields.extend([(PROJECT, project.as_str().to_owned()), (ROLE, role.as_str().to_owned())]);
    }
    fields
}

fn headers_to_remove(answer: &Answer, identity: &[(Field, String)], mut seen: Vec<String>) -> Vec<String> {
    // In shadow mode the request passes as it came, but for a forged identity.
    seen.retain(|name| answer.enforced || is_identity_header(name));
    // Named whether seen or not, because Envoy can be told to show the gate only some headers.
    seen.retain(|name| !FIELDS.iter().any(|field| field.0 == name));
    // Envoy removes after it sets, so a header that is set must not be named here.
    let unset = FIELDS.iter().filter(|field| !identity.iter().any(|(set, _)| set == *field)).map(|field| field.0);
    let overrides = METHOD_OVERRIDES.into_iter().filter(|_| answer.enforced);
    let authorization = (answer.enforced && !answer.forward_authorization).then_some("authorization");
    seen.extend(unset.chain(overrides).chain(authorization).map(str::to_owned));
    seen
}

fn pass(identity: Vec<(Field, String)>, headers_to_remove: Vec<String>, event_id: Option<String>) -> CheckResponse {
    let dynamic_metadata = metadata(identity.iter().cloned().chain(event_id.clone().map(|id| (EVENT_ID, id))));
    let ok = OkHttpResponse {
        headers: identity.into_iter().map(|(field, value)| header(field.0, value)).collect(),
        headers_to_remove,
        response_headers_to_add: event_id.map(|id| header(EVENT_ID.0, id)).into_iter().collect(),
        ..OkHttpResponse::default()
    };
    CheckResponse {
        status: Some(status(Code::Ok)),
        dynamic_metadata,
        http_response: Some(HttpResponse::OkResponse(ok)),
    }
}

fn refuse(refusal: Refusal, event_id: Option<String>) -> CheckResponse {
    let (http_status, error) = refusal.on_the_wire();
    let mut headers = vec![header("content-type", "application/json"), header("cache-control", "no-store")];
    headers.extend(event_id.clone().map(|id| header(EVENT_ID.0, id)));
    match refusal {
        Refusal::AuthenticationRequired => headers.push(header("www-authenticate", "Bearer")),
        Refusal::RateLimited { retry_after } => {
            headers.push(header("retry-after", retry_after.as_secs_f64().ceil().to_string()))
        }
        _ => {}
    }
    let code = match http_status {
        400 => Code::InvalidArgument,
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        404 => Code::NotFound,
        429 => Code::ResourceExhausted,
        _ => Code::Unavailable,
    };
    let denied = DeniedHttpResponse {
        status: Some(HttpStatus { code: http_status.into() }),
        headers,
        body: format!(r#"{{"error":"{error}"}}"#),
    };
    CheckResponse {
        status: Some(status(code)),
        dynamic_metadata: metadata(event_id.map(|id| (EVENT_ID, id))),
        http_response: Some(HttpResponse::DeniedResponse(denied)),
    }
}

fn status(code: Code) -> Status {
    Status { code: code.into(), ..Status::default() }
}

fn header(name: &str, value: impl Into<String>) -> HeaderValueOption {
    HeaderValueOption {
        // Envoy ignores `raw_value` here.
        header: Some(HeaderValue { key: name.to_owned(), value: value.into(), raw_value: Vec::new() }),
        append_action: HeaderAppendAction::OverwriteIfExistsOrAdd.into(),
        ..HeaderValueOption::default()
    }
}

fn metadata(fields: impl IntoIterator<Item = (Field, String)>) -> Option<Struct> {
    let fields =
        fields.into_iter().map(|(field, text)| (field.1.to_owned(), Value { kind: Some(Kind::StringValue(text)) }));
    Some(Struct { fields: fields.collect() }).filter(|metadata| !metadata.fields.is_empty())
}
