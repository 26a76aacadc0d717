{{/* Names and labels. A template that takes a list is called with (list $ "COMPONENT"). */}}

{{/* 43 characters leave room for "-maintain" in a CronJob's 52. */}}
{{- define "tollbook.fullname" -}}
{{- $fromRelease := contains "tollbook" .Release.Name | ternary .Release.Name (print .Release.Name "-tollbook") -}}
{{- .Values.fullnameOverride | default $fromRelease | replace "." "-" | trunc 43 | trimSuffix "-" -}}
{{- end -}}

{{- define "tollbook.name" -}}
{{- $root := first . -}}
{{- include "tollbook.fullname" $root }}{{ if ne (last .) "gate" }}-{{ last . }}{{ end -}}
{{- end -}}

{{- define "tollbook.host" -}}
{{ include "tollbook.fullname" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{/* It also runs for the portal alone, whose page a mesh's proxy cannot serve. */}}
{{- define "tollbook.hasEnvoy" -}}
{{- if or .Values.frontEnvoy.enabled (.Values.portal).enabled }}true{{ end -}}
{{- end -}}

{{- define "tollbook.selector" -}}
app.kubernetes.io/name: tollbook
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "tollbook.labels" -}}
{{- $root := first . -}}
{{ include "tollbook.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end -}}

{{- define "tollbook.metadata" -}}
name: {{ include "tollbook.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "tollbook.labels" . | nindent 2 }}
{{- end -}}

{{/* For a policy in a target's or a backend's namespace: (list $ ENTRY "SUFFIX"). */}}
{{- define "tollbook.policyMetadata" -}}
{{- $root := first . -}}
{{- $entry := index . 1 -}}
name: {{ include "tollbook.fullname" $root }}-{{ $entry.name }}-{{ last . }}
namespace: {{ $entry.namespace | quote }}
labels: {{- include "tollbook.labels" (list $root "policy") | nindent 2 }}
{{- if $root.Values.keepPolicies }}
annotations:
  helm.sh/resource-policy: keep
{{- end }}
{{- end -}}

{{/* Longer than the gate's own, so that the client gets the gate's answer and not the proxy's. */}}
{{- define "tollbook.proxyTimeout" -}}
{{ add .Values.gate.checkTimeoutSeconds 2 }}s
{{- end -}}

{{/* Where bodies are sent, the gate may first keep a request open for an approval, for up to 4 minutes. */}}
{{- define "tollbook.bodyTimeout" -}}
{{ add .Values.gate.checkTimeoutSeconds 2 (include "tollbook.mayWait" . | empty | ternary 0 240) }}s
{{- end -}}

{{/* The drain, the last checks, their audit writes and the last spans, with time to spare. */}}
{{- define "tollbook.graceSeconds" -}}
{{ add .Values.gate.drainSeconds .Values.gate.checkTimeoutSeconds 10 }}
{{- end -}}

{{/* Istio sends bodies for a whole provider or not at all, so those requests have one of their own. */}}
{{- define "tollbook.bodyProvider" -}}
bodies-{{ .Values.istio.provider }}
{{- end -}}

{{- define "tollbook.gateIsOpen" -}}
{{- if not (or .Values.istio.callers .Values.networkPolicy.enabled (.Values.gate.tls).clientCa) }}true{{ end -}}
{{- end -}}
