{{- /* Called with (list $ TARGET "SUFFIX" "PROVIDER" OPERATION). With no provider, it denies. */ -}}
{{- define "tollbook.targetPolicy" -}}
{{- $target := index . 1 -}}
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {{- include "tollbook.policyMetadata" (slice . 0 3) | nindent 2 }}
spec:
  {{- with $target.selector }}
  selector:
    matchLabels: {{- toYaml . | nindent 6 }}
  {{- end }}
  {{- with $target.targetRefs }}
  targetRefs:
    {{- range . }}
    - {group: gateway.networking.k8s.io, kind: {{ .kind }}, name: {{ quote .name }}}
    {{- end }}
  {{- end }}
  {{- with index . 3 }}
  action: CUSTOM
  provider:
    name: {{ quote . }}
  {{- else }}
  action: DENY
  {{- end }}
  rules:
    {{- with last . }}
    - to:
        - operation: {{- toYaml . | nindent 12 }}
    {{- else }}
    - {}
    {{- end }}
{{- end -}}

{{- range .Values.istio.targets }}
{{- $unchecked := .uncheckedPorts | default list }}
{{- if has .namespace (list $.Release.Namespace $.Values.istio.rootNamespace) }}
  {{- /* From these two namespaces a policy can reach the gate's pods, whatever labels they gain later. */}}
  {{- $unchecked = append $unchecked $.Values.gate.port }}
{{- end }}
{{- $operation := dict }}
{{- with $unchecked }}{{ $_ := set $operation "notPorts" (toStrings . | uniq) }}{{ end }}
{{- /* On a TCP or passthrough port Istio drops `hosts` from the rule, so only ports can spare those. */}}
{{- with .ports }}{{ $_ := set $operation "ports" (toStrings . | uniq) }}{{ end }}
{{- range .hosts }}
  {{- /* Istio compares the whole Host header, so a port in it would otherwise skip the check. */}}
  {{- $_ := set $operation "hosts" (concat ($operation.hosts | default list) (list . (print . ":*"))) }}
{{- end }}
{{- if ($.Values.portal).enabled }}
---
{{- /* The gate judges these paths by the portal's routes, and leaves the caller's credential on them. */}}
{{ include "tollbook.targetPolicy" (list $ . "not-portal" "" (merge (dict "paths" (list "/tollbook" "/tollbook/*")) $operation)) }}
{{- end }}
{{- $provider := $.Values.istio.provider }}
{{- if has "*" (.bodyPaths | default list) }}
  {{- $provider = include "tollbook.bodyProvider" $ }}
{{- else if .bodyPaths }}
---
{{ include "tollbook.targetPolicy" (list $ . "bodies" (include "tollbook.bodyProvider" $) (merge (dict "paths" .bodyPaths) $operation)) }}
  {{- $_ := set $operation "notPaths" .bodyPaths }}
{{- end }}
---
{{ include "tollbook.targetPolicy" (list $ . "check" $provider $operation) }}
{{- if eq .at "sidecar" }}
---
{{- /*
ztunnel drops a CUSTOM policy, so an ambient pod would be open. At a sidecar this rule matches no real request. ztunnel
leaves its method out, and so refuses every connection. It skips a rule with nothing left, so a port is always named.
*/}}
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {{- include "tollbook.policyMetadata" (list $ . "needs-sidecar") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  action: DENY
  rules:
    - to:
        - operation:
            methods: [TOLLBOOK-NEEDS-A-SIDECAR]
            notPorts: {{ $operation.notPorts | default (list "15021") | toJson }}
{{- end }}
{{- end }}

{{- /* These two are DENY policies, because any other ALLOW policy would widen an ALLOW. */}}
{{- range .Values.backends }}
{{- if .principals }}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {{- include "tollbook.policyMetadata" (list $ . "only-proxy") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  action: DENY
  rules:
    - from:
        - source:
            notPrincipals: {{- toYaml .principals | nindent 14 }}
{{- end }}
{{- end }}

{{- with .Values.istio.callers }}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {{- include "tollbook.metadata" (list $ "callers") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "tollbook.selector" (list $ "gate") | nindent 6 }}
  action: DENY
  rules:
    - from:
        - source:
            notPrincipals: {{- toYaml . | nindent 14 }}
      to:
        - operation:
            ports: [{{ quote $.Values.gate.port }}]
{{- end }}
