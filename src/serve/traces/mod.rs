//! One OpenTelemetry span for each check, set up by the standard `OTEL_*` variables.
//!
//! Spans leave through the SDK's bounded queue and its own thread, so a slow collector costs spans, never checks.

mod exporter;

use std::collections::HashMap;
use std::time::Duration;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, Key, KeyValue};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::resource::{ResourceDetector, SdkProvidedResourceDetector};
use opentelemetry_sdk::trace::{self as sdk, SdkTracer, SdkTracerProvider, SpanData};
use tonic::metadata::MetadataMap;

pub use self::exporter::unsupported_settings;
use crate::config::SettingError;
use crate::support::throttle::Throttle;

const SPAN_NAME: &str = "envoy.service.auth.v3.Authorization/Check";
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// The length that W3C Trace Context asks a vendor to carry. Clients can choose these headers.
const MAX_CONTEXT_HEADER_BYTES: usize = 512;

static FAILED_EXPORT: Throttle = Throttle::every(Duration::from_secs(60));

pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

impl Traces {
    /// `None` unless an OTLP endpoint or exporter is configured. Call it inside the runtime.
    pub fn from_env() -> Result<Option<Self>, SettingError> {
        for warning in unsupported_settings() {
            tracing::warn!("{warning}");
        }
        let Some(exporter) = exporter::from_env()? else { return Ok(None) };
        let provider =
            SdkTracerProvider::builder().with_batch_exporter(LogsFailures(exporter)).with_resource(resource()).build();
        Ok(Some(Self { tracer: provider.tracer("tollbook"), provider }))
    }

    /// An Envoy that traces sends its context with the call. One that does not still shows us the client's.
    pub fn start<'a>(&self, metadata: &MetadataMap, request_header: impl Fn(&str) -> Option<&'a str>) -> CheckSpan {
        let parent = remote_context(|name| metadata.get(name)?.to_str().ok())
            .or_else(|| remote_context(request_header))
            .unwrap_or_default();
        let builder = self.tracer.span_builder(SPAN_NAME).with_kind(SpanKind::Server);
        CheckSpan(builder.start_with_context(&self.tracer, &parent))
    }

    /// Sends what is queued, or gives up after two seconds.
    pub async fn shutdown(&self) {
        let provider = self.provider.clone();
        // Off this thread, which has to drive the gRPC exporter's connection meanwhile.
        let flushed = tokio::task::spawn_blocking(move || provider.shutdown_with_timeout(FLUSH_TIMEOUT)).await;
        if let Ok(Err(error)) = flushed {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}

pub struct CheckSpan(sdk::Span);

impl CheckSpan {
    /// A refusal is an answer; `is_error` is for a check that could not be decided.
    pub fn finish(mut self, attributes: &[(&'static str, &str)], is_error: bool) {
        if self.0.is_recording() {
            self.0.set_attributes(attributes.iter().map(|&(name, value)| KeyValue::new(name, value.to_owned())));
            if is_error {
                self.0.set_status(Status::error(""));
            }
        }
        self.0.end();
    }
}

fn remote_context<'a>(header: impl Fn(&str) -> Option<&'a str>) -> Option<Context> {
    let propagator = TraceContextPropagator::new();
    let headers: HashMap<String, String> = propagator
        .fields()
        .filter_map(|name| Some((name, header(name).filter(|value| value.len() <= MAX_CONTEXT_HEADER_BYTES)?)))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    Some(propagator.extract_with_context(&Context::new(), &headers)).filter(Context::has_active_span)
}

fn resource() -> Resource {
    let name = SdkProvidedResourceDetector.detect().get(&Key::new("service.name"));
    let name = name.filter(|name| !name.as_str().starts_with("unknown_service")).unwrap_or_else(|| "tollbook".into());
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    Resource::builder().with_service_name(name).with_attribute(version).build()
}

/// Logs failed exports, which the SDK would drop silently.
#[derive(Debug)]
struct LogsFailures(SpanExporter);

impl sdk::SpanExporter for LogsFailures {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.export(batch).await.inspect_err(|error| {
            if FAILED_EXPORT.is_due() {
                tracing::warn!(%error, "spans were dropped; check OTEL_EXPORTER_OTLP_ENDPOINT and _PROTOCOL");
            }
        })
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
