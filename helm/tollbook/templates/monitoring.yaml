{{- $it := list . "gate" -}}
{{- $monitoring := .Values.monitoring -}}
{{- $metadata := merge (include "tollbook.metadata" $it | fromYaml) (dict "labels" $monitoring.labels) -}}
{{- if $monitoring.serviceMonitor -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "tollbook.selector" $it | nindent 6 }}
  endpoints:
    - {port: http-ops, path: /metrics, interval: {{ $monitoring.interval }}}
{{- end }}
{{- if $monitoring.alerts }}
{{- $release := printf "namespace=%q,service=%q" .Release.Namespace (include "tollbook.fullname" .) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "alerts.yaml" | replace "RELEASE" $release | nindent 2 }}
{{- end }}
