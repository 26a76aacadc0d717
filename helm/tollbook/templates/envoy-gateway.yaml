{{- /* Called with a target's `targetRefs`. */ -}}
{{- define "tollbook.gatewayRefs" -}}
{{- range . }}
- {group: gateway.networking.k8s.io, kind: {{ .kind }}, name: {{ quote .name }}{{ with .sectionName }}, sectionName: {{ quote . }}{{ end }}}
{{- end }}
{{- end -}}

{{- $otherNamespaces := list }}
{{- range $target := .Values.envoyGateway.targets }}
{{- $otherNamespaces = without (append $otherNamespaces .namespace | uniq) $.Release.Namespace }}
{{- /* Unless it is merged, a route's policy replaces its Gateway's. Envoy Gateway merges no other kind. */}}
{{- $merges := dig "merge" true . }}
{{- range .targetRefs }}{{ $merges = and $merges (ne .kind "Gateway") }}{{ end }}
{{- $hasMcp := $.Values.routesConfigMap }}
{{- $resources := list }}
{{- range include "tollbook.routes" $ | fromYamlArray }}
  {{- if and $target.sendBodies (kindIs "map" .mcp) (eq (.service | default "" | toString) ($target.service | default "")) }}
    {{- $hasMcp = true }}
    {{- $resources = append $resources .mcp.resource | compact }}
  {{- end }}
{{- end }}
{{- $checked := .targetRefs }}
{{- range include "tollbook.metadataRoutes" (list $ . $resources) | fromYaml }}
{{- $checked = append $checked (dict "kind" .kind "name" .metadata.name) }}
---
{{ toYaml . }}
{{- end }}
{{- if and .sendBodies $hasMcp (not .keepTimeout) }}
---
{{- /* Envoy's default of 15 seconds would cut off a slow tool, and every stream. */}}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata: {{- include "tollbook.policyMetadata" (list $ . "streams") | nindent 2 }}
spec:
  targetRefs: {{- include "tollbook.gatewayRefs" .targetRefs | trim | nindent 4 }}
  {{- if $merges }}
  mergeType: StrategicMerge
  {{- end }}
  timeout:
    http: {requestTimeout: 0s}
{{- end }}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata: {{- include "tollbook.policyMetadata" (list $ . "check") | nindent 2 }}
spec:
  targetRefs: {{- include "tollbook.gatewayRefs" $checked | trim | nindent 4 }}
  {{- if $merges }}
  mergeType: StrategicMerge
  {{- end }}
  {{- with .signInHost }}
  oidc: {{- include "tollbook.gatewaySignIn" (list $ .) | nindent 4 }}
  {{- end }}
  extAuth:
    failOpen: false
    timeout: {{ include (empty .sendBodies | ternary "tollbook.proxyTimeout" "tollbook.bodyTimeout") $ }}
    statusOnError: 503
    {{- /* Otherwise a rule that matches on an identity header is picked by the client's forged copy. */}}
    recomputeRoute: {{ dig "recomputeRoute" true . }}
    {{- if or .service .sendBodies }}
    contextExtensions:
    {{- end }}
      {{- with .service }}
      - {name: service, value: {{ quote . }}}
      {{- end }}
    {{- if .sendBodies }}
      - {name: body, value: buffered}
    bodyToExtAuth: {maxRequestBytes: {{ include "tollbook.bodyLimit" $ }}}
    {{- end }}
    grpc:
      backendRefs:
        - name: {{ include "tollbook.fullname" $ }}
          namespace: {{ quote $.Release.Namespace }}
          port: {{ $.Values.gate.port }}
{{- end }}

{{- with $otherNamespaces }}
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {{- include "tollbook.metadata" (list $ "gate") | nindent 2 }}
spec:
  from:
    {{- range . }}
    - {group: gateway.envoyproxy.io, kind: SecurityPolicy, namespace: {{ quote . }}}
    {{- if $.Values.followRequests }}
    - {group: gateway.envoyproxy.io, kind: EnvoyExtensionPolicy, namespace: {{ quote . }}}
    {{- end }}
    {{- end }}
  to:
    - {group: "", kind: Service, name: {{ include "tollbook.fullname" $ }}}
{{- end }}
