{{- range .Values.istio.targets }}
{{- /* Ports are listed to be left out, never to be checked: a wrong number then closes a port and opens none. */}}
{{- $unchecked := .uncheckedPorts | default list }}
{{- if has .namespace (list $.Release.Namespace $.Values.istio.rootNamespace) }}
  {{- /* From these two namespaces a policy can reach the gate's pods, whatever labels they gain later. */}}
  {{- $unchecked = append $unchecked $.Values.gate.port }}
{{- end }}
{{- $operation := dict }}
{{- with $unchecked }}{{ $_ := set $operation "notPorts" (toStrings . | uniq) }}{{ end }}
{{- range .hosts }}
  {{- /* Istio compares the whole Host header, so a port in it would otherwise skip the check. */}}
  {{- $_ := set $operation "hosts" (concat ($operation.hosts | default list) (list . (print . ":*"))) }}
{{- end }}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {{- include "tollbook.policyMetadata" (list $ . "check") | nindent 2 }}
spec:
  {{- with .selector }}
  selector:
    matchLabels: {{- toYaml . | nindent 6 }}
  {{- end }}
  {{- with .targetRefs }}
  targetRefs:
    {{- range . }}
    - {group: {{ eq .kind "Service" | ternary "" "gateway.networking.k8s.io" | quote }}, kind: {{ .kind }}, name: {{ quote .name }}}
    {{- end }}
  {{- end }}
  action: CUSTOM
  provider:
    name: {{ quote $.Values.istio.provider }}
  rules:
    {{- with $operation }}
    - to:
        - operation: {{- toYaml . | nindent 12 }}
    {{- else }}
    - {}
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
