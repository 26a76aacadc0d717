{{- /* Called with (list $ RUNS_ON). The same filter as `tollbook envoy-config` writes. */ -}}
{{- define "tollbook.followFilter" -}}
{{- $root := first . -}}
{{- $host := printf "%s.%s.svc.%s" (include "tollbook.name" (list $root "follow")) $root.Release.Namespace $root.Values.clusterDomain -}}
action:
  name: follow
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.composite.v3.ExecuteFilterAction
    typed_config:
      name: ext_proc
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
        grpc_service:
          envoy_grpc:
            cluster_name: outbound|{{ $root.Values.gate.port }}||{{ $host }}
            authority: {{ $host }}
          retry_policy:
            retry_on: connect-failure,refused-stream,reset-before-request
            num_retries: 3
            retry_back_off: {base_interval: 0.01s, max_interval: {{ include "tollbook.proxyTimeout" $root }}}
        failure_mode_allow: {{ last . }}
        message_timeout: {{ include "tollbook.proxyTimeout" $root }}
        processing_mode: {request_header_mode: SEND, response_header_mode: SEND, response_trailer_mode: SEND}
        allow_mode_override: true
        forward_rules:
          allowed_headers:
            patterns: [exact: ":status", exact: grpc-status, exact: content-type, exact: content-length, exact: content-encoding]
        metadata_options:
          forwarding_namespaces: {untyped: [envoy.filters.http.ext_authz]}
          receiving_namespaces: {untyped: [envoy.filters.http.ext_authz]}
{{- end -}}

{{- /* Called with (list $ TARGET). It is never kept, since it would fail requests once its gates had gone. */ -}}
{{- define "tollbook.followMetadata" -}}
{{- omit (include "tollbook.policyMetadata" (append . "follow") | fromYaml) "annotations" | toYaml -}}
{{- end -}}

{{- if .Values.followRequests }}
{{- if .Values.istio.targets }}
{{- /* Istio makes a cluster for each Service, so open streams never crowd out checks. */}}
apiVersion: v1
kind: Service
metadata:
  {{- include "tollbook.metadata" (list . "follow") | nindent 2 }}
    istio.io/use-waypoint: none
spec:
  selector: {{- include "tollbook.selector" (list . "gate") | nindent 4 }}
  ports:
    - {name: grpc, appProtocol: grpc, port: {{ .Values.gate.port }}, targetPort: grpc}
{{- end }}

{{- /* A waypoint takes no EnvoyFilter. */}}
{{- range .Values.istio.targets }}
{{- if ne .at "waypoint" }}
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {{- include "tollbook.followMetadata" (list $ .) | nindent 2 }}
spec:
  {{- with .selector }}
  workloadSelector:
    labels: {{- toYaml . | nindent 6 }}
  {{- end }}
  {{- with .targetRefs }}
  targetRefs: {{- include "tollbook.gatewayRefs" . | trim | nindent 4 }}
  {{- end }}
  configPatches:
    - applyTo: HTTP_FILTER
      match:
        context: {{ eq .at "sidecar" | ternary "SIDECAR_INBOUND" "GATEWAY" }}
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter: {name: envoy.filters.http.router}
      patch:
        operation: INSERT_BEFORE
        value:
          name: tollbook_follow
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.common.matching.v3.ExtensionWithMatcher
            extension_config:
              name: composite
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.http.composite.v3.Composite
            xds_matcher:
              matcher_tree:
                input:
                  name: kind
                  typed_config:
                    "@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                    header_name: x-tollbook-follow
                exact_match_map:
                  map:
                    stream: {{- include "tollbook.followFilter" (list $ false) | nindent 22 }}
                    call: {{- include "tollbook.followFilter" (list $ true) | nindent 22 }}
{{- end }}
{{- end }}

{{- range .Values.envoyGateway.targets }}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata: {{- include "tollbook.followMetadata" (list $ .) | nindent 2 }}
spec:
  targetRefs: {{- include "tollbook.gatewayRefs" .targetRefs | trim | nindent 4 }}
  extProc:
    - backendRefs:
        - name: {{ include "tollbook.fullname" $ }}
          namespace: {{ quote $.Release.Namespace }}
          port: {{ $.Values.gate.port }}
      backendSettings:
        circuitBreaker: {maxParallelRequests: 50000, maxPendingRequests: 50000}
      failOpen: false
      messageTimeout: {{ include "tollbook.proxyTimeout" $ }}
      processingMode: {request: {}, response: {}, allowModeOverride: true}
      metadata:
        accessibleNamespaces: [envoy.filters.http.ext_authz]
{{- end }}
{{- end }}
