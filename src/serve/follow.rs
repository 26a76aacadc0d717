//! `envoy.service.ext_proc.v3.ExternalProcessor/Process`: the side stream that Envoy keeps open for a followed request.
//!
//! It carries headers, and no data but a tool's answer. Envoy ends the request when it is sent a response that it did
//! not ask for. If the side stream just ends, the request runs on unwatched.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use envoy_types::pb::envoy::config::core::v3::{HeaderMap, HeaderValue, HeaderValueOption};
use envoy_types::pb::envoy::extensions::filters::http::ext_proc::v3::ProcessingMode;
use envoy_types::pb::envoy::extensions::filters::http::ext_proc::v3::processing_mode::{BodySendMode, HeaderSendMode};
use envoy_types::pb::envoy::service::ext_proc::v3::external_processor_server::SERVICE_NAME;
use envoy_types::pb::envoy::service::ext_proc::v3::processing_request::Request as Seen;
use envoy_types::pb::envoy::service::ext_proc::v3::processing_response::Response as Reply;
use envoy_types::pb::envoy::service::ext_proc::v3::{
    CommonResponse, GrpcStatus, HeaderMutation, HeadersResponse, ImmediateResponse, ProcessingRequest,
    ProcessingResponse,
};
use envoy_types::pb::envoy::r#type::v3::HttpStatus;
use envoy_types::pb::google::protobuf::{Struct, Value, value};
use futures_util::future::{BoxFuture, Ready, ok};
use futures_util::stream::{BoxStream, StreamExt, unfold};
use tonic::body::Body;
use tonic::codec::{BufferSettings, Codec};
use tonic::codegen::Service;
use tonic::server::{Grpc, NamedService, StreamingService};
use tonic::{Code, Status, Streaming};
use tonic_prost::{ProstDecoder, ProstEncoder};

use super::long_messages::LongMessages;
use crate::domain::identity_field::IdentityField;
use crate::gate::follow::{KIND_HEADER, OpenRequest, Order, ResponseHead, SHADOW_MARK, TICKET_FIELD};
use crate::gate::{Gate, Refusal};

/// Where Envoy keeps what the check said.
const NAMESPACE: &str = "envoy.filters.http.ext_authz";
/// Only a chunk of a tool's answer can be longer, since Envoy sends all that it has buffered as one.
const MAX_MESSAGE_BYTES: usize = 2 * 1024 * 1024;

#[derive(Clone)]
pub struct FollowService(pub Arc<Gate>);

impl NamedService for FollowService {
    const NAME: &'static str = SERVICE_NAME;
}

impl Service<http::Request<Body>> for FollowService {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let (service, mut grpc) = (self.clone(), Grpc::new(SmallBuffers).max_decoding_message_size(MAX_MESSAGE_BYTES));
        let mut long = LongMessages::over(MAX_MESSAGE_BYTES);
        let request = request.map(|body| {
            let chunks = axum::body::Body::new(body).into_data_stream();
            axum::body::Body::from_stream(chunks.map(move |chunk| chunk.map(|chunk| long.empty_in(chunk))))
        });
        Box::pin(async move { Ok(grpc.streaming(service, request).await) })
    }
}

impl StreamingService<ProcessingRequest> for FollowService {
    type Response = ProcessingResponse;
    type ResponseStream = BoxStream<'static, Result<ProcessingResponse, Status>>;
    type Future = Ready<Result<tonic::Response<Self::ResponseStream>, Status>>;

    fn call(&mut self, request: tonic::Request<Streaming<ProcessingRequest>>) -> Self::Future {
        let side = Box::new(SideStream { inbound: request.into_inner(), state: State::New(self.0.clone()) });
        let replies = unfold(side, |mut side| async move { Some((side.next_reply().await?, side)) });
        ok(tonic::Response::new(replies.boxed()))
    }
}

/// The generated server would give each of thousands of idle streams 16 KiB.
struct SmallBuffers;

impl Codec for SmallBuffers {
    type Encode = ProcessingResponse;
    type Decode = ProcessingRequest;
    type Encoder = ProstEncoder<ProcessingResponse>;
    type Decoder = ProstDecoder<ProcessingRequest>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::new(128, 1))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::new(128, 1))
    }
}

struct SideStream {
    inbound: Streaming<ProcessingRequest>,
    state: State,
}

enum State {
    New(Arc<Gate>),
    Open(OpenRequest),
    Closed,
}

impl SideStream {
    async fn next_reply(&mut self) -> Option<Result<ProcessingResponse, Status>> {
        let open = match &mut self.state {
            State::New(gate) => {
                let gate = gate.clone();
                // Envoy Gateway sends every request of a route, and those with no ticket go their way.
                let ticket = ticket_in(self.inbound.message().await.ok()??)?;
                let Some(mut open) = Box::pin(gate.follow(&ticket)).await else {
                    let unread = Status::unavailable("the gate cannot read this request's ticket");
                    return (!ticket.starts_with(SHADOW_MARK)).then_some(Err(unread));
                };
                if let Some(order) = open.ordered_already() {
                    return self.obey(&open, order);
                }
                self.state = State::Open(open);
                return Some(Ok(accepted()));
            }
            State::Open(open) => open,
            // In case a proxy took no notice of the closing.
            State::Closed => return Some(Err(Status::aborted("the gate has closed this request"))),
        };
        let order = tokio::select! {
            biased;
            order = open.next_order() => order,
            message = self.inbound.message() => return Some(Ok(observe(open, message.ok()??.request))),
        };
        let State::Open(open) = std::mem::replace(&mut self.state, State::Closed) else { return None };
        self.obey(&open, order)
    }

    fn obey(&mut self, open: &OpenRequest, order: Order) -> Option<Result<ProcessingResponse, Status>> {
        self.state = State::Closed;
        let Order::Close(closing) = order else { return None };
        Some(Ok(reply(Reply::ImmediateResponse(refusal(open, Refusal::for_closing(closing))))))
    }
}

fn ticket_in(first: ProcessingRequest) -> Option<String> {
    match first.metadata_context?.filter_metadata.remove(NAMESPACE)?.fields.remove(TICKET_FIELD)?.kind? {
        value::Kind::StringValue(ticket) => Some(ticket),
        _ => None,
    }
}

fn accepted() -> ProcessingResponse {
    let one = |name: &str, kind| Struct { fields: [(name.to_owned(), Value { kind: Some(kind) })].into() };
    let no_ticket = one(TICKET_FIELD, value::Kind::NullValue(0));
    let header_mutation = Some(HeaderMutation { remove_headers: vec![KIND_HEADER.to_owned()], ..Default::default() });
    let changes = CommonResponse { header_mutation, ..Default::default() };
    ProcessingResponse {
        // Envoy Gateway cannot set the mode itself.
        mode_override: Some(mode(BodySendMode::None)),
        // It would only fill the access log.
        dynamic_metadata: Some(one(NAMESPACE, value::Kind::StructValue(no_ticket))),
        ..reply(Reply::RequestHeaders(HeadersResponse { response: Some(changes) }))
    }
}

/// While it waits for trailers, Envoy keeps the side stream open.
fn mode(body: BodySendMode) -> ProcessingMode {
    let send = HeaderSendMode::Send.into();
    ProcessingMode {
        response_header_mode: send,
        response_body_mode: body.into(),
        response_trailer_mode: send,
        ..Default::default()
    }
}

/// `seen` is `None` for a chunk that was too long to read.
fn observe(open: &mut OpenRequest, seen: Option<Seen>) -> ProcessingResponse {
    let Some(seen) = seen else {
        open.missed_body();
        return reply(Reply::ResponseBody(Default::default()));
    };
    match seen {
        Seen::ResponseHeaders(sent) => {
            let headers = sent.headers.unwrap_or_default();
            let wants_body = open.saw_head(ResponseHead {
                status: number(&headers, ":status"),
                grpc_status: number(&headers, "grpc-status"),
                content_type: text(&headers, "content-type").unwrap_or_default(),
                is_encoded: text(&headers, "content-encoding").is_some(),
                length: number(&headers, "content-length"),
            });
            let mode_override = wants_body.then(|| mode(BodySendMode::Streamed));
            ProcessingResponse { mode_override, ..reply(Reply::ResponseHeaders(Default::default())) }
        }
        Seen::ResponseBody(chunk) => {
            open.saw_body(&chunk.body, chunk.end_of_stream);
            reply(Reply::ResponseBody(Default::default()))
        }
        Seen::ResponseTrailers(sent) => {
            open.saw_trailers(number(&sent.trailers.unwrap_or_default(), "grpc-status"));
            reply(Reply::ResponseTrailers(Default::default()))
        }
        Seen::RequestHeaders(_) => reply(Reply::RequestHeaders(Default::default())),
        Seen::RequestBody(_) => reply(Reply::RequestBody(Default::default())),
        Seen::RequestTrailers(_) => reply(Reply::RequestTrailers(Default::default())),
    }
}

/// A client sees it only if the backend has not begun to answer. Otherwise Envoy resets the stream.
fn refusal(open: &OpenRequest, refusal: Refusal) -> ImmediateResponse {
    let (status, error) = refusal.on_the_wire();
    let code = match status {
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        _ => Code::Unavailable,
    };
    let plain = || (status, format!(r#"{{"error":"{error}"}}"#));
    let words = "This call was stopped, because you no longer have permission for it (forbidden). It may have taken \
                 effect. Do not retry it. Tell the user.";
    let for_mcp = open.reply_to().filter(|_| status == 403).map(|to| to.refuse(status, error, words));
    let (status, body) = for_mcp.unwrap_or_else(plain);
    let event_id = open.event_id().map(|id| id.to_string());
    let headers = [("content-type", "application/json"), ("cache-control", "no-store")].into_iter();
    let headers = headers.chain(event_id.as_deref().map(|id| (IdentityField::EventId.header(), id)));
    let header = |(key, value): (&str, &str)| HeaderValueOption {
        header: Some(HeaderValue { key: key.to_owned(), raw_value: value.into(), ..Default::default() }),
        ..Default::default()
    };
    ImmediateResponse {
        status: Some(HttpStatus { code: status.into() }),
        headers: Some(HeaderMutation { set_headers: headers.map(header).collect(), ..Default::default() }),
        body: body.into(),
        grpc_status: open.is_grpc().then_some(GrpcStatus { status: code as u32 }),
        details: "tollbook_closed".to_owned(),
    }
}

fn reply(reply: Reply) -> ProcessingResponse {
    ProcessingResponse { response: Some(reply), ..Default::default() }
}

fn text<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    str::from_utf8(&headers.headers.iter().find(|header| header.key == name)?.raw_value).ok()
}

fn number<T: std::str::FromStr>(headers: &HeaderMap, name: &str) -> Option<T> {
    text(headers, name)?.parse().ok()
}
