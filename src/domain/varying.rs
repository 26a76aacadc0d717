//! The headers, cookies and keys of `_meta` that differ from one try of a request to the next. No approval binds them.
//!
//! A header goes by its name, a cookie by `cookie:NAME` and a key by `_meta:KEY`. A final `*` stands for any ending.

pub const COOKIE: &str = "cookie:";
pub const META: &str = "_meta:";

const BY_DEFAULT: &[&str] = &[
    // The transport, and what is bound in another way.
    ":*",
    "content-length",
    "expect",
    "host",
    "mcp-session-id",
    "transfer-encoding",
    "x-tollbook-*",
    // Tracing.
    "b3",
    "baggage",
    "correlation-context",
    "elastic-apm-traceparent",
    "grpc-trace-bin",
    "newrelic",
    "ot-tracer-*",
    "request-id",
    "sentry-trace",
    "sw8*",
    "traceparent",
    "tracestate",
    "uber-trace-id",
    "x-amzn-trace-id",
    "x-b3-*",
    "x-client-trace-id",
    "x-cloud-trace-context",
    "x-correlation-id",
    "x-datadog-*",
    "x-dynatrace",
    "x-instana-*",
    "x-ot-span-context",
    "x-request-id",
    // Proxies.
    "forwarded",
    "via",
    "x-amzn-oidc-*",
    "x-envoy-*",
    "x-forwarded-client-cert",
    "x-forwarded-for",
    "x-forwarded-port",
    "x-forwarded-proto",
    "x-forwarded-server",
    "x-goog-iap-jwt-assertion",
    "x-original-forwarded-for",
    "x-real-ip",
    "x-request-start",
    "cookie:AWSALB*",
    // CDNs.
    "akamai-*",
    "cdn-loop",
    "cf-*",
    "cloudfront-*",
    "fastly-*",
    "true-client-ip",
    "x-amz-cf-id",
    "x-azure-*",
    "x-timer",
    "x-varnish",
    "x-vercel-id",
    "cookie:__cf_bm",
    // What SDKs make anew for each try, or for each call.
    "amz-sdk-*",
    "date",
    "grpc-previous-rpc-attempts",
    "grpc-timeout",
    "idempotency-key",
    "x-amz-date",
    "x-client-request-id",
    "x-idempotency-key",
    "x-ms-client-request-id",
    "x-ms-date",
    "x-retry-count",
    "x-stainless-read-timeout",
    "x-stainless-retry-count",
    "x-stainless-timeout",
    "x-stripe-client-telemetry",
    // MCP's own, and the ids that editors give each turn.
    "_meta:baggage",
    "_meta:progressToken",
    "_meta:sentry-trace",
    "_meta:traceparent",
    "_meta:tracestate",
    "_meta:claudecode/toolUseId",
    "_meta:vscode.requestId",
    "_meta:x-codex-turn-metadata",
];

/// `further` are those that the route names.
pub fn varies(name: &str, further: &[String]) -> bool {
    let fits = |pattern: &str| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start));
    BY_DEFAULT.iter().copied().chain(further.iter().map(String::as_str)).any(fits)
}
