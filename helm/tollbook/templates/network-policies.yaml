{{- /* Called with (list $ "COMPONENT" RULES). A rule with no peer is dropped: to Kubernetes it would mean everyone. */ -}}
{{- define "tollbook.ingressPolicy" -}}
{{- $it := initial . -}}
{{- $rules := list -}}
{{- range last . }}{{ if .from }}{{ $rules = append $rules . }}{{ end }}{{ end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "tollbook.metadata" $it | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "tollbook.selector" $it | nindent 6 }}
  policyTypes: [Ingress]
  ingress: {{- toYaml $rules | nindent 4 }}
{{- end -}}

{{- $frontEnvoy := list }}
{{- if .Values.frontEnvoy.enabled }}
  {{- $frontEnvoy = list (dict
    "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .Release.Namespace))
    "podSelector" (dict "matchLabels" (include "tollbook.selector" (list . "envoy") | fromYaml))) }}
{{- end }}

{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $checkPorts := list (dict "port" "grpc") }}
{{- /* In ambient mode a check arrives in a tunnel to this port. */}}
{{- if .Values.istio.enabled }}{{ $checkPorts = append $checkPorts (dict "port" 15008) }}{{ end }}
---
{{ include "tollbook.ingressPolicy" (list . "gate" (list
  (dict "from" (concat $policy.checkFrom $frontEnvoy) "ports" $checkPorts)
  (dict "from" $policy.metricsFrom "ports" (list (dict "port" "http-ops"))))) }}
{{- if .Values.adminApi.enabled }}
---
{{ include "tollbook.ingressPolicy" (list . "admin" (list
  (dict "from" $policy.adminFrom "ports" (list (dict "port" "tls-admin"))))) }}
{{- end }}
{{- end }}

{{- range .Values.backends }}
{{- /* One that lists only principals is left to Istio. */}}
{{- if or .from (not .principals) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "tollbook.policyMetadata" (list $ . "only-proxy") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{- concat (.from | default list) $frontEnvoy | toYaml | nindent 8 }}
{{- end }}
{{- end }}
